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

#[derive(Clone, Copy, Default)]
struct Symbol {
    /// Multiplying by this and shifting by 47 divides a state by the frequency exactly.
    reciprocal: u64,
    start: u32,
    frequency: u32,
}

/// The tables, arranged for the CPU.
pub struct Lookup {
    /// Each token's last slot.
    ends: Box<[[i16; TOKENS]; SLOTS]>,
    symbols: Box<[Symbol; SLOTS * TOKENS]>,
}

impl Default for Lookup {
    fn default() -> Self {
        let symbols = vec![Symbol::default(); SLOTS * TOKENS].try_into().unwrap_or_else(|_| unreachable!());
        Self { ends: bytemuck::zeroed_box(), symbols }
    }
}

impl Lookup {
    pub fn set(&mut self, tables: &Tables) {
        for (context, sums) in tables.0.iter().enumerate() {
            for token in 0..TOKENS {
                let (start, frequency) = (u32::from(sums[token]), u32::from(sums[token + 1] - sums[token]));
                let reciprocal = (1u64 << 47).div_ceil(frequency.max(1).into());
                self.symbols[context * TOKENS + token] = Symbol { reciprocal, start, frequency };
                self.ends[context][token] = (sums[token + 1] - 1) as i16;
            }
        }
    }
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
    ways: usize,
    pub packed: Packed,
}

impl State {
    pub fn start_writing(&mut self) {
        self.records.clear();
        (self.weight, self.packed) = (0, Packed::default());
    }

    pub fn start_reading(&mut self, bytes: &[u8], ways_log2: u32) {
        self.words.clear();
        self.words.extend(bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)));
        self.ways = if bytes.is_empty() { 0 } else { 1 << ways_log2 };
        self.position = 2 * self.ways;
        // A row may read two words a lane, also from a stream that lies about its contents.
        self.words.extend([0; 4 * LANES]);
        self.states = lanes!(|way| u32::from(self.words[2 * way]) | u32::from(self.words[2 * way + 1]) << 16);
    }

    pub fn count(&self, counts: &mut Counts) {
        for &record in self.records.as_flattened().iter().filter(|_| self.weight > 0) {
            counts[0][0] += record >> COUNT_SHIFT & 15;
            if record >> CONTEXT_SHIFT != IDLE {
                counts[(record >> CONTEXT_SHIFT) as usize][(record >> TOKEN_SHIFT & TOKEN_MASK) as usize] += 1;
            }
        }
    }

    /// Encodes the records, last to first. A tile of zeros takes no bytes.
    #[inline(always)]
    pub fn pack(&mut self, lookup: &Lookup, max_turns: u32) -> Vec<u16> {
        if self.weight == 0 {
            return Vec::new();
        }
        let ways_log2 = ways_log2(self.weight, self.records.len() as u32, max_turns);
        let (way_mask, mut states) = ((1 << ways_log2) - 1, [LOW; LANES]);
        let mut words: Vec<u16> = Vec::with_capacity(self.weight as usize / 8 + 4 * LANES);
        for row in self.records.iter().rev() {
            let (mut spilt, mut count) = ([0; 4 * LANES], 0);
            let mut spill = |state: u32, full: bool| {
                spilt[count % (4 * LANES)] = state as u16;
                count += usize::from(full);
                std::hint::select_unpredictable(full, state >> 16, state)
            };
            let has_raw = row.iter().fold(0, |any, record| any | record) & 15 << COUNT_SHIFT != 0;
            for lane in set_bits(ballot(row).reverse_bits()).map(|lane| LANES - 1 - lane) {
                let (record, mut state) = (row[lane], states[lane & way_mask]);
                if has_raw {
                    let raw = record >> COUNT_SHIFT & 15;
                    state = spill(state, u64::from(state) << raw >> 32 != 0) << raw | record & ((1 << COUNT_SHIFT) - 1);
                }
                let symbol = &lookup.symbols[(record >> TOKEN_SHIFT) as usize];
                state = spill(state, state >> (32 - PRECISION) >= symbol.frequency);
                let quotient = ((u64::from(state) * symbol.reciprocal) >> 47) as u32;
                states[lane & way_mask] = state + quotient * ((1 << PRECISION) - symbol.frequency) + symbol.start;
            }
            words.extend_from_slice(&spilt[..count]);
        }
        words.extend(states[..=way_mask].iter().rev().flat_map(|&state| [(state >> 16) as u16, state as u16]));
        words.reverse();
        (self.packed.bytes, self.packed.ways_log2) = (2 * words.len() as u32, ways_log2);
        words
    }

    /// Reads a token and its raw bits for each lane of `live`, and returns them as `token << count | bits`.
    #[inline(always)]
    fn read<const RAW: bool, const ESCAPED: bool>(&mut self, lookup: &Lookup, contexts: &Words, live: u32) -> Words {
        let (mut values, way_mask) = ([0; LANES], (self.ways - 1) % LANES);
        let start = self.position.min(self.words.len() - 4 * LANES);
        let words: &[u16; 4 * LANES] = self.words[start..].first_chunk().unwrap_or(&[0; 4 * LANES]);
        let mut used = 0;
        let mut refill = |state: u32| {
            let (low, longer) = (state < LOW, state << 16 | u32::from(words[used % (4 * LANES)]));
            used += usize::from(low);
            std::hint::select_unpredictable(low, longer, state)
        };
        for lane in set_bits(live) {
            let (context, state) = ((contexts[lane] >> CONTEXT_SHIFT) as usize, self.states[lane & way_mask]);
            let slot = state & ((1 << PRECISION) - 1);
            let mut token = lookup.ends[context].iter().map(|&end| u16::from(end < slot as i16)).sum::<u16>() as u32;
            let symbol = &lookup.symbols[context * TOKENS + token as usize % TOKENS];
            let mut state = refill((symbol.frequency * (state >> PRECISION) + slot).wrapping_sub(symbol.start));
            if RAW {
                let raw = if ESCAPED { token.min(MAX_RAW_BITS) } else { contexts[lane] >> COUNT_SHIFT & 15 };
                token = token << if ESCAPED { MAX_RAW_BITS } else { raw } | state & ((1 << raw) - 1);
                state = refill(state >> raw);
            }
            (self.states[lane & way_mask], values[lane]) = (state, token);
        }
        self.position = start + used;
        values
    }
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
            (if has((1 << COUNT_SHIFT) - 1) { record >> COUNT_SHIFT & 15 } else { 0 }) + 4 * u32::from(has(TOKEN_MASK << TOKEN_SHIFT))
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
        if self.state.ways == 0 {
            return [0; LANES];
        }
        let raw: Words = lanes!(|lane| contexts[lane] >> COUNT_SHIFT & 15);
        let mut values = match ballot(&raw) {
            0 => self.state.read::<false, false>(self.lookup, contexts, ballot(contexts)),
            _ => self.state.read::<true, false>(self.lookup, contexts, ballot(contexts)),
        };
        let mut escaping = ballot(&lanes!(|lane| u32::from(values[lane] >> raw[lane] == LAST_TOKEN)));
        for done in [0, MAX_RAW_BITS, 2 * MAX_RAW_BITS] {
            if escaping == 0 {
                break;
            }
            let parts = self.state.read::<true, true>(self.lookup, &[ESCAPE.at(0, 0); LANES], escaping);
            for lane in set_bits(escaping) {
                let (token, mut part) = (parts[lane] >> MAX_RAW_BITS, parts[lane] & ((1 << MAX_RAW_BITS) - 1));
                if token < LAST_TOKEN {
                    part |= 1 << token;
                    escaping &= !(1 << lane);
                }
                values[lane] = values[lane].wrapping_add((part << done).wrapping_sub((done == 0).into()) << raw[lane]);
            }
        }
        values
    }
}
