//! The row coder: up to 32 rANS states that take turns on one stream of 16-bit words.

use super::lanes::{Words, ballot, lanes, set_bits};
use crate::codec::backend::{Counts, Packed, ways_log2};
use crate::codec::contexts::*;
use crate::codec::grid::LANES;
use crate::codec::model::tables::Tables;
use crate::device::Cpu;

/// States stay at or above this.
const LOW: u32 = 1 << 16;
const TOKEN_MASK: u32 = TOKENS as u32 - 1;
const LAST_TOKEN: u32 = TOKEN_MASK;
/// Every context that a record can name, so that look-ups need no checks.
const SLOTS: usize = 1 << (32 - CONTEXT_SHIFT);

/// The tables, arranged for the CPU.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(64))]
pub struct Lookup {
    /// Each token's last slot.
    ends: [[i16; TOKENS]; SLOTS],
    /// Each token's `frequency << 16 | first slot`.
    symbols: [u32; SLOTS * TOKENS],
}

impl Lookup {
    pub fn set(&mut self, tables: &Tables) {
        for ((own, end), symbol) in self.symbols.iter_mut().zip(self.ends.as_flattened_mut()).zip(tables.symbols()) {
            (*own, *end) = (symbol, ((symbol >> 16) + (symbol & 0xffff) - 1) as i16);
        }
    }
}

/// Calls a function that is generic over the number of states.
macro_rules! by_ways {
    ($ways_log2:expr, $receiver:ident.$method:ident $arguments:tt) => {
        match $ways_log2 {
            0 => $receiver.$method::<1> $arguments,
            1 => $receiver.$method::<2> $arguments,
            2 => $receiver.$method::<4> $arguments,
            3 => $receiver.$method::<8> $arguments,
            4 => $receiver.$method::<16> $arguments,
            _ => $receiver.$method::<32> $arguments,
        }
    };
}

/// Moves the low word of each state that is `full` to the stream, last lane first.
#[inline(always)]
fn spill<const WAYS: usize>(states: [u32; WAYS], full: [u32; WAYS], words: &mut Vec<u16>) -> [u32; WAYS] {
    let mut mask = ballot(&full);
    while mask != 0 {
        words.push(states[mask.ilog2() as usize % WAYS] as u16);
        mask ^= 1 << mask.ilog2();
    }
    lanes!(|way| if full[way] != 0 { states[way] >> 16 } else { states[way] })
}

/// One tile's coder: records on their way to [`State::pack`], or a stream being read.
#[derive(Default)]
pub struct State {
    records: Vec<Words>,
    /// A rough size of the records in bits, which is zero if all of them are.
    weight: u32,
    pub words: Vec<u16>,
    position: usize,
    states: Words,
    ways_log2: u32,
    pub packed: Packed,
}

impl State {
    pub fn start_writing(&mut self, records: usize) {
        self.records.clear();
        self.records.reserve_exact(records);
        self.words.clear();
        (self.weight, self.packed) = (0, Packed::default());
    }

    pub fn start_reading(&mut self, bytes: &[u8], ways_log2: u32) {
        self.words.extend(bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)));
        (self.ways_log2, self.position) = (ways_log2, 2 << ways_log2);
        let word = |index: usize| u32::from(self.words.get(index).copied().unwrap_or(0));
        self.states = lanes!(|way| word(2 * way) | word(2 * way + 1) << 16);
    }

    #[inline(always)]
    pub fn count(&self, counts: &mut Counts) {
        let (counts, mut raw) = (counts.as_flattened_mut(), 0);
        for row in self.records.iter().filter(|_| self.weight > 0) {
            raw += row.iter().map(|record| record >> COUNT_SHIFT & 15).sum::<u32>();
            for lane in set_bits(ballot(&lanes!(|lane| row[lane] >> CONTEXT_SHIFT) as &Words)) {
                counts[(row[lane] >> TOKEN_SHIFT) as usize] += 1;
            }
        }
        counts[0] = counts[0].saturating_add(raw);
    }

    /// Turns the records into words. A tile of zeros takes none.
    #[inline(always)]
    pub fn pack(&mut self, lookup: &Lookup, max_turns: u32) {
        if self.weight > 0 {
            let ways_log2 = ways_log2(self.weight, self.records.len() as u32, max_turns);
            self.words = by_ways!(ways_log2, self.encode(lookup));
            (self.packed.bytes, self.packed.ways_log2) = (2 * self.words.len() as u32, ways_log2);
        }
    }

    /// Goes from the last record to the first, since the decoder undoes the last step first.
    #[inline(always)]
    fn encode<const WAYS: usize>(&self, lookup: &Lookup) -> Vec<u16> {
        let (mut states, mut words) = ([LOW; WAYS], Vec::with_capacity(self.weight as usize / 12 + 2 * LANES));
        for records in self.records.as_flattened().as_chunks::<WAYS>().0.iter().rev() {
            let any = records.iter().fold(0, |any, record| any | record);
            if any & 15 << COUNT_SHIFT != 0 {
                let raw: [u32; WAYS] = lanes!(|way| records[way] >> COUNT_SHIFT & 15);
                states = spill(states, lanes!(|way| states[way] >> 16 >> (16 - raw[way])), &mut words);
                states = lanes!(|way| states[way] << raw[way] | records[way] & ((1 << COUNT_SHIFT) - 1));
            }
            if any >> CONTEXT_SHIFT != IDLE {
                let symbols: [u32; WAYS] = lanes!(|way| lookup.symbols[(records[way] >> TOKEN_SHIFT) as usize]);
                let frequencies: [u32; WAYS] = lanes!(|way| symbols[way] >> 16);
                states = spill(
                    states,
                    lanes!(|way| u32::from(states[way] >> (32 - PRECISION) >= frequencies[way])),
                    &mut words,
                );
                states = lanes!(|way| {
                    let quotient = if WAYS < 8 {
                        states[way] / frequencies[way].max(1)
                    } else {
                        divide(states[way], frequencies[way])
                    };
                    states[way] + quotient * ((1 << PRECISION) - frequencies[way]) + (symbols[way] & 0xffff)
                });
            }
        }
        words.extend(states.iter().rev().flat_map(|&state| [(state >> 16) as u16, state as u16]));
        words.reverse();
        words
    }

    #[inline(always)]
    fn refill<const WAYS: usize>(&mut self, mut states: [u32; WAYS]) -> [u32; WAYS] {
        for way in set_bits(ballot::<WAYS>(&lanes!(|way| u32::from(states[way] < LOW)))) {
            states[way % WAYS] =
                states[way % WAYS] << 16 | u32::from(self.words.get(self.position).copied().unwrap_or(0));
            self.position += 1;
        }
        states
    }

    /// Reads a token and its raw bits for each lane, and returns them as `token << count | bits`.
    /// In an escape the token says how many bits follow, and `count` is the most that can.
    #[inline(always)]
    fn decode<const WAYS: usize>(&mut self, lookup: &Lookup, contexts: &Words, escape: bool) -> Words {
        let (mut values, mut states): (Words, [u32; WAYS]) = ([0; LANES], lanes!(|way| self.states[way]));
        for (contexts, values) in contexts.as_chunks::<WAYS>().0.iter().zip(values.as_chunks_mut::<WAYS>().0) {
            let any = contexts.iter().fold(0, |any, context| any | context);
            if any >> CONTEXT_SHIFT != IDLE {
                let slots: [u32; WAYS] = lanes!(|way| states[way] & ((1 << PRECISION) - 1));
                let mut symbols: [u32; WAYS] = lanes!(|way| lookup.symbols[(contexts[way] >> TOKEN_SHIFT) as usize]);
                // The first token is the likeliest by far where ratios are high, so only the others are searched for.
                for way in set_bits(ballot::<WAYS>(&lanes!(|way| u32::from(slots[way] >= symbols[way] >> 16)))) {
                    let (context, slot) = ((contexts[way % WAYS] >> CONTEXT_SHIFT) as usize, slots[way % WAYS] as i16);
                    let token = lookup.ends[context].iter().map(|&end| u16::from(end < slot)).sum::<u16>();
                    (values[way % WAYS], symbols[way % WAYS]) =
                        (token.into(), lookup.symbols[context * TOKENS + usize::from(token) % TOKENS]);
                }
                states = self
                    .refill(lanes!(|way| (symbols[way] >> 16) * (states[way] >> PRECISION)
                        + (slots[way] - (symbols[way] & 0xffff))));
            }
            if any & 15 << COUNT_SHIFT != 0 {
                let counts: [u32; WAYS] = lanes!(|way| contexts[way] >> COUNT_SHIFT & 15);
                let raw: [u32; WAYS] = lanes!(|way| if escape { values[way].min(counts[way]) } else { counts[way] });
                *values = lanes!(|way| values[way] << counts[way] | states[way] & ((1 << raw[way]) - 1));
                states = self.refill(lanes!(|way| states[way] >> raw[way]));
            }
        }
        self.states[..WAYS].copy_from_slice(&states);
        values
    }
}

/// Divides in doubles, which SIMD can. The quotient is below 2^17, so rounding cannot reach the next integer.
#[inline(always)]
fn divide(state: u32, frequency: u32) -> u32 {
    let wide = f64::from((state ^ 1 << 31) as i32) + 2147483648.0;
    // SAFETY: no frequency that is used is zero.
    unsafe { (wide / f64::from(frequency as i32)).to_int_unchecked::<i32>() as u32 }
}

/// A tile's coder in a kernel. Each method takes the values to encode, and returns those encoded or decoded,
/// so that one walk over a tile serves both directions.
pub struct Coder<'a> {
    pub state: &'a mut State,
    pub lookup: &'a Lookup,
    pub cpu: &'a Cpu,
    pub encoding: bool,
}

impl Coder<'_> {
    /// Codes a number below 2^31 for each lane whose context is not idle. Idle lanes give zero.
    #[inline(never)]
    pub fn numbers(&mut self, contexts: &Words, values: &Words) -> Words {
        self.cpu.simd(
            #[inline(always)]
            || if self.encoding { self.write(contexts, values) } else { self.read(contexts) },
        )
    }

    /// Codes one number.
    pub fn number(&mut self, context: u32, value: u32) -> u32 {
        self.numbers(&lanes!(|lane| if lane == 0 { context } else { IDLE }), &[value; LANES])[0]
    }

    /// Codes the low `counts` bits of each lane's value as they are.
    pub fn bits(&mut self, counts: &Words, values: &[u64; LANES]) -> [u64; LANES] {
        let mut coded = [0; LANES];
        for done in (0..counts.iter().fold(0, |most, &count| count.max(most))).step_by(MAX_RAW_BITS as usize) {
            let raw: Words = lanes!(|lane| counts[lane].saturating_sub(done).min(MAX_RAW_BITS));
            let part: Words = lanes!(|lane| (values[lane] >> done) as u32 & ((1 << raw[lane]) - 1));
            let part = self.numbers(&lanes!(|lane| raw[lane] << COUNT_SHIFT), &part);
            coded = lanes!(|lane| coded[lane] | u64::from(part[lane]) << done);
        }
        coded
    }

    #[inline(always)]
    fn record(&mut self, records: Words) {
        let weight = |record: &u32| {
            let has = |mask: u32| record & mask != 0;
            (if has((1 << COUNT_SHIFT) - 1) { record >> COUNT_SHIFT & 15 } else { 0 })
                + 4 * u32::from(has(TOKEN_MASK << TOKEN_SHIFT))
        };
        self.state.weight += records.iter().map(weight).sum::<u32>();
        self.state.records.push(records);
    }

    #[inline(always)]
    fn write(&mut self, contexts: &Words, values: &Words) -> Words {
        let values: Words = lanes!(|lane| if contexts[lane] == IDLE { 0 } else { values[lane] });
        let raw: Words = lanes!(|lane| contexts[lane] >> COUNT_SHIFT & 15);
        let high: Words = lanes!(|lane| values[lane] >> raw[lane]);
        self.record(lanes!(|l| contexts[l] | high[l].min(LAST_TOKEN) << TOKEN_SHIFT | values[l] & ((1 << raw[l]) - 1)));
        // What the last token leaves is coded as its length and the bits below its leading one, in parts.
        let mut rest: Words = lanes!(|lane| high[lane].saturating_sub(LAST_TOKEN - 1));
        while let escaping @ 1.. = ballot(&rest) {
            let mut records = [IDLE; LANES];
            for lane in set_bits(escaping) {
                let token = rest[lane].ilog2().min(LAST_TOKEN);
                let raw = token.min(MAX_RAW_BITS);
                records[lane] = ESCAPE.at(0, raw) | token << TOKEN_SHIFT | rest[lane] & ((1 << raw) - 1);
                rest[lane] = if token == LAST_TOKEN { rest[lane] >> raw } else { 0 };
            }
            self.record(records);
        }
        values
    }

    #[inline(always)]
    fn read(&mut self, contexts: &Words) -> Words {
        if self.state.words.is_empty() {
            return [0; LANES];
        }
        let raw: Words = lanes!(|lane| contexts[lane] >> COUNT_SHIFT & 15);
        let (mut values, mut contexts, mut escaping, state) = ([0; LANES], *contexts, 0, &mut *self.state);
        for round in 0..4 {
            let parts = by_ways!(state.ways_log2, state.decode(self.lookup, &contexts, round > 0));
            if round == 0 {
                (values, escaping) =
                    (parts, ballot::<LANES>(&lanes!(|lane| u32::from(parts[lane] >> raw[lane] == LAST_TOKEN))));
            }
            for lane in set_bits(if round > 0 { escaping } else { 0 }) {
                let (token, mut part) = (parts[lane] >> MAX_RAW_BITS, parts[lane] & ((1 << MAX_RAW_BITS) - 1));
                if token < LAST_TOKEN {
                    part |= 1 << token;
                    escaping &= !(1 << lane);
                }
                let rest = (part << ((round - 1) * MAX_RAW_BITS)).wrapping_sub((round == 1).into());
                values[lane] = values[lane].wrapping_add(rest << raw[lane]);
            }
            if escaping == 0 {
                break;
            }
            contexts = lanes!(|lane| if escaping >> lane & 1 == 1 { ESCAPE.at(0, MAX_RAW_BITS) } else { IDLE });
        }
        values
    }
}
