//! Up to 32 rANS states that take turns on one stream of 16-bit words.
//!
//! Eight states or more step as vectors. Fewer would only wait on a vector's latency, so they go one by one;
//! their tiles have few bits, which makes branches easy to predict.

use super::isa::{GROUP, Group, Isa};
use super::lanes::{Words, lanes, set_bits};
use super::vector::{Floats, Ints};
use crate::codec::backend::{Counts, Packed, ways_log2};
use crate::codec::contexts::*;
use crate::codec::grid::LANES;
use crate::codec::model::tables::Tables;

/// States stay at or above this.
const LOW: u32 = 1 << 16;
const TOTAL: u32 = 1 << PRECISION;
const RAW_MASK: u32 = (1 << COUNT_SHIFT) - 1;
/// Every context that a record can name, so that look-ups need no checks.
const SLOTS: usize = 1 << (32 - CONTEXT_SHIFT);
/// The most words that one row moves, and a group that is touched but not moved.
const ROW_WORDS: usize = 2 * LANES + GROUP;
/// A state times a frequency is below `2^RECIPROCAL_SHIFT`, which makes a product with a reciprocal divide exactly.
const RECIPROCAL_SHIFT: u32 = 32 + PRECISION;

/// For each set of a group's lanes: its members, last first; and how many members come before each lane.
static ORDERS: [[Group; 256]; 2] = {
    let (mut orders, mut index) = ([[[0; GROUP]; 256]; 2], 0);
    while index < 256 * GROUP {
        let (set, lane) = (index / GROUP, index % GROUP);
        if set >> lane & 1 == 1 {
            orders[0][set][(set >> (lane + 1)).count_ones() as usize] = lane as u32;
            orders[1][set][lane] = (set % (1 << lane)).count_ones();
        }
        index += 1;
    }
    orders
};

/// The tables, arranged for the CPU.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(64))]
pub struct Lookup {
    /// The slot after each token's last.
    ends: [[u16; TOKENS]; SLOTS],
    /// Each token's `frequency << 16 | first slot`.
    symbols: [u32; SLOTS * TOKENS],
    reciprocals: [u64; SLOTS * TOKENS],
}

impl Lookup {
    pub fn set(&mut self, tables: &Tables) {
        for (context, [_, ends @ ..]) in tables.0.iter().enumerate() {
            // Most contexts keep their prior from one stream to the next.
            if std::mem::replace(&mut self.ends[context], *ends) != *ends {
                for (index, symbol) in (context * TOKENS..).zip(tables.symbols_of(context)) {
                    self.symbols[index] = symbol;
                    self.reciprocals[index] = (1u64 << RECIPROCAL_SHIFT).div_ceil((symbol >> 16).max(1).into());
                }
            }
        }
    }
}

/// The lanes of a row that have a token, and those that have raw bits.
#[inline(always)]
fn duties<S: Isa>(row: Ints<S>) -> [u32; 2] {
    [!(row >> CONTEXT_SHIFT).equal(IDLE).ballot(), !(row & 15 << COUNT_SHIFT).equal(0).ballot()]
}

#[inline(always)]
fn any_among(lanes: u32, first: usize, count: usize) -> bool {
    lanes >> first & u32::MAX >> (LANES - count) != 0
}

/// A place in the stream, whose words are widened, with room for [`ROW_WORDS`] after it.
struct Cursor(*mut u32);

// SAFETY, in each method: a row stays within its room.
impl Cursor {
    /// Moves the low word of a state that is `full` to the stream.
    #[inline(always)]
    fn spill(&mut self, state: &mut u32, full: bool) {
        if full {
            unsafe { self.0.write(*state) };
            (self.0, *state) = (self.0.wrapping_add(1), *state >> 16);
        }
    }

    #[inline(always)]
    fn spill_group<S: Isa>(&mut self, isa: S, states: Ints<S, 1>, full: Ints<S, 1>) -> Ints<S, 1> {
        let set = full.ballot() as u8;
        unsafe { self.0.cast::<Group>().write(isa.permute(states.groups[0], ORDERS[0][usize::from(set)])) };
        self.0 = self.0.wrapping_add(set.count_ones() as usize);
        states >> (full & 16)
    }

    #[inline(always)]
    fn refill(&mut self, state: &mut u32) {
        if *state < LOW {
            *state = *state << 16 | unsafe { self.0.read() };
            self.0 = self.0.wrapping_add(1);
        }
    }

    #[inline(always)]
    fn refill_group<S: Isa>(&mut self, isa: S, states: Ints<S, 1>) -> Ints<S, 1> {
        let low = (states >> 16).equal(0);
        let set = low.ballot() as u8;
        let words = isa.permute(unsafe { self.0.cast::<Group>().read() }, ORDERS[1][usize::from(set)]);
        self.0 = self.0.wrapping_add(set.count_ones() as usize);
        (states << 16 | Ints::new(isa, [words])).or_else(low, states)
    }

    fn words_since(&self, first: *const u32) -> usize {
        (self.0.addr() - first.addr()) / size_of::<u32>()
    }

    /// Goes from a row's last record to its first, since the decoder undoes the last step first.
    #[inline(always)]
    fn write_singly<const WAYS: usize>(&mut self, lookup: &Lookup, row: &Words, duties: [u32; 2], all: &mut Words) {
        let mut states: [u32; WAYS] = lanes!(|way| all[way]);
        for (turn, records) in row.as_chunks::<WAYS>().0.iter().enumerate().rev() {
            if any_among(duties[1], turn * WAYS, WAYS) {
                for way in (0..WAYS).rev() {
                    let (state, count) = (&mut states[way], records[way] >> COUNT_SHIFT & 15);
                    self.spill(state, *state >> 16 >> (16 - count) != 0);
                    *state = *state << count | records[way] & RAW_MASK;
                }
            }
            if any_among(duties[0], turn * WAYS, WAYS) {
                for way in (0..WAYS).rev() {
                    let (state, index) = (&mut states[way], (records[way] >> TOKEN_SHIFT) as usize);
                    let (frequency, first) = (lookup.symbols[index] >> 16, lookup.symbols[index] & 0xffff);
                    self.spill(state, *state >> (32 - PRECISION) >= frequency);
                    let quotient = ((u64::from(*state) * lookup.reciprocals[index]) >> RECIPROCAL_SHIFT) as u32;
                    *state += first + quotient * (TOTAL - frequency);
                }
            }
        }
        all[..WAYS].copy_from_slice(&states);
    }

    #[inline(always)]
    fn write_groups<S: Isa>(&mut self, isa: S, lookup: &Lookup, row: &Words, duties: [u32; 2], states: &mut [Group]) {
        let ways = states.len() * GROUP;
        let symbols: Words = lanes!(|lane| lookup.symbols[(row[lane] >> TOKEN_SHIFT) as usize]);
        let mut start = LANES;
        while let Some(earlier) = start.checked_sub(ways) {
            start = earlier;
            if any_among(duties[1], start, ways) {
                for (index, group) in states.iter_mut().enumerate().rev() {
                    let (states, records) = (Ints::new(isa, [*group]), Ints::load(isa, &row[start + index * GROUP..]));
                    let counts = records >> COUNT_SHIFT & 15;
                    let kept = self.spill_group(isa, states, !(states << counts >> counts).equal(states));
                    [*group] = (kept << counts | records & RAW_MASK).groups;
                }
            }
            if any_among(duties[0], start, ways) {
                for (index, group) in states.iter_mut().enumerate().rev() {
                    let (states, symbols) =
                        (Ints::new(isa, [*group]), Ints::load(isa, &symbols[start + index * GROUP..]));
                    let frequencies = symbols >> 16;
                    let kept = self.spill_group(isa, states, !(states >> (32 - PRECISION)).less(frequencies));
                    // The quotient is below 2^17, so floats find it or the number before it.
                    let wide = (kept >> 16).to_floats().mul_add(65536.0, (kept & 0xffff).to_floats());
                    let quotients = wide.mul_add(Floats::splat(isa, 1.0) / frequencies.to_floats(), -0.1).to_ints();
                    let rest = kept - quotients * frequencies;
                    let carry = (!frequencies + (TOTAL + 1)).only(!rest.less(frequencies));
                    [*group] = ((quotients << PRECISION) + (symbols & 0xffff) + rest + carry).groups;
                }
            }
        }
    }
}

/// One row on its way out of the stream.
struct Reading<'a> {
    cursor: Cursor,
    lookup: &'a Lookup,
    contexts: &'a Words,
    duties: [u32; 2],
    /// In an escape the token says how many bits follow, and the context how many can.
    escape: bool,
    tokens: Words,
    bits: Words,
}

impl Reading<'_> {
    #[inline(always)]
    fn singly<const WAYS: usize>(&mut self, all: &mut Words) {
        let mut states: [u32; WAYS] = lanes!(|way| all[way]);
        for start in (0..LANES).step_by(WAYS) {
            if any_among(self.duties[0], start, WAYS) {
                for way in 0..WAYS {
                    let (state, context) = (&mut states[way], (self.contexts[start + way] >> CONTEXT_SHIFT) as usize);
                    let (ends, slot) = (&self.lookup.ends[context], *state % TOTAL);
                    let mut symbol = u32::from(ends[0]) << 16;
                    if slot >= symbol >> 16 {
                        let token = ends.iter().map(|&end| u16::from(end <= slot as u16)).sum::<u16>() % 16;
                        self.tokens[start + way] = token.into();
                        symbol = self.lookup.symbols[context * TOKENS + usize::from(token)];
                    }
                    *state = (symbol >> 16) * (*state >> PRECISION) + (slot - (symbol & 0xffff));
                    self.cursor.refill(state);
                }
            }
            if any_among(self.duties[1], start, WAYS) {
                for way in 0..WAYS {
                    let (state, most) = (&mut states[way], self.contexts[start + way] >> COUNT_SHIFT & 15);
                    let count = if self.escape { self.tokens[start + way].min(most) } else { most };
                    (self.bits[start + way], *state) = (*state & ((1 << count) - 1), *state >> count);
                    self.cursor.refill(state);
                }
            }
        }
        all[..WAYS].copy_from_slice(&states);
    }

    #[inline(always)]
    fn groups<S: Isa>(&mut self, isa: S, states: &mut [Group]) {
        let (ways, contexts) = (states.len() * GROUP, self.contexts.as_chunks::<GROUP>().0);
        let (tokens, bits) = (self.tokens.as_chunks_mut::<GROUP>().0, self.bits.as_chunks_mut::<GROUP>().0);
        let mut start = 0;
        while start < LANES {
            if any_among(self.duties[0], start, ways) {
                for (group, index) in states.iter_mut().zip(start / GROUP..LANES / GROUP) {
                    let (states, mut ends) = (Ints::new(isa, [*group]), [&self.lookup.ends[0]; GROUP]);
                    for (ends, context) in ends.iter_mut().zip(&contexts[index]) {
                        *ends = &self.lookup.ends[(context >> CONTEXT_SHIFT) as usize];
                    }
                    let found = isa.find(ends, (states & (TOTAL - 1)).groups[0]);
                    let next =
                        (states >> PRECISION) * Ints::new(isa, [found.frequencies]) + Ints::new(isa, [found.places]);
                    ([*group], tokens[index]) = (self.cursor.refill_group(isa, next).groups, found.tokens);
                }
            }
            if any_among(self.duties[1], start, ways) {
                for (group, index) in states.iter_mut().zip(start / GROUP..LANES / GROUP) {
                    let (states, most) =
                        (Ints::new(isa, [*group]), Ints::new(isa, [contexts[index]]) >> COUNT_SHIFT & 15);
                    let counts = if self.escape { most.min(Ints::new(isa, [tokens[index]])) } else { most };
                    [bits[index]] = (states - (states >> counts << counts)).groups;
                    [*group] = self.cursor.refill_group(isa, states >> counts).groups;
                }
            }
            start += ways;
        }
    }
}

/// One tile's coder: records on their way to [`State::pack`], or a stream being read.
#[derive(Default)]
pub struct State {
    records: Vec<Words>,
    /// Each lane's part in a rough size of the records in bits, which is zero if all of them are.
    weights: Words,
    /// The words being read, widened, and then [`ROW_WORDS`] zeros.
    stream: Vec<u32>,
    position: usize,
    states: Words,
    ways_log2: u32,
    /// The words that have been packed, or those of a verbatim tile.
    pub words: Vec<u16>,
    pub packed: Packed,
}

impl State {
    pub fn start_writing(&mut self, records: usize) {
        self.records.clear();
        self.records.reserve_exact(records);
        self.words.clear();
        (self.weights, self.packed) = ([0; LANES], Packed::default());
    }

    pub fn start_reading(&mut self, bytes: &[u8], ways_log2: u32) {
        self.stream.clear();
        self.stream.reserve_exact(bytes.len() / 2 + ROW_WORDS);
        self.stream.extend(bytes.as_chunks().0.iter().map(|&pair| u32::from(u16::from_le_bytes(pair))));
        self.stream.extend([0; ROW_WORDS]);
        (self.ways_log2, self.position) = (ways_log2, 2 << ways_log2);
        self.states = lanes!(|way| self.stream[2 * way] | self.stream[2 * way + 1] << 16);
    }

    /// Whether the stream is that of a tile of zeros.
    #[inline(always)]
    pub fn is_blank(&self) -> bool {
        self.stream.len() == ROW_WORDS
    }

    #[inline(always)]
    pub fn record<S: Isa>(&mut self, isa: S, records: Ints<S>) {
        let raw = (records >> COUNT_SHIFT & 15).only(!(records & RAW_MASK).equal(0));
        let tokens = !(records & 15 << TOKEN_SHIFT).equal(0) & 4;
        self.weights = (Ints::load(isa, &self.weights) + raw + tokens).array();
        self.records.push(records.array());
    }

    fn weight(&self) -> u32 {
        self.weights.iter().sum()
    }

    #[inline(always)]
    pub fn count<S: Isa>(&self, isa: S, counts: &mut Counts) {
        let (counts, mut raw) = (counts.as_flattened_mut(), Ints::<S>::splat(isa, 0));
        for row in if self.weight() > 0 { &self.records[..] } else { &[] } {
            let records = Ints::load(isa, row);
            raw = raw + (records >> COUNT_SHIFT & 15);
            for lane in set_bits(duties(records)[0]) {
                counts[(row[lane] >> TOKEN_SHIFT) as usize] += 1;
            }
        }
        counts[0] = counts[0].saturating_add(raw.sum());
    }

    /// Turns the records into words. A tile of zeros takes none.
    #[inline(always)]
    pub fn pack<S: Isa>(&mut self, isa: S, lookup: &Lookup, max_turns: u32) {
        if self.weight() == 0 {
            return;
        }
        let ways_log2 = ways_log2(self.weight(), self.records.len() as u32, max_turns);
        let (mut states, mut words) = ([LOW; LANES], Vec::<u32>::with_capacity(self.weight() as usize / 12));
        for row in self.records.iter().rev() {
            words.reserve(ROW_WORDS);
            let (mut cursor, duties) =
                (Cursor(words.as_mut_ptr().wrapping_add(words.len())), duties(Ints::load(isa, row)));
            match 1 << ways_log2 {
                1 => cursor.write_singly::<1>(lookup, row, duties, &mut states),
                2 => cursor.write_singly::<2>(lookup, row, duties, &mut states),
                4 => cursor.write_singly::<4>(lookup, row, duties, &mut states),
                ways => cursor.write_groups(isa, lookup, row, duties, states[..ways].as_chunks_mut().0),
            }
            // SAFETY: the cursor has written every word before it.
            unsafe { words.set_len(cursor.words_since(words.as_ptr())) };
        }
        words.extend(states[..1 << ways_log2].iter().rev().flat_map(|&state| [state >> 16, state]));
        self.words = words.iter().rev().map(|&word| word as u16).collect();
        (self.packed.bytes, self.packed.ways_log2) = (2 * self.words.len() as u32, ways_log2);
    }

    /// Reads a token and its raw bits for each lane, and returns them as `token << count | bits`.
    #[inline(always)]
    pub fn read_row<S: Isa>(&mut self, isa: S, lookup: &Lookup, contexts: &Words, escape: bool) -> Words {
        // Damage can lead past the end, where there are only zeros.
        let position = self.position.min(self.stream.len() - ROW_WORDS);
        let (cursor, row) = (Cursor(self.stream[position..].as_mut_ptr()), Ints::load(isa, contexts));
        let (tokens, bits) = ([0; LANES], [0; LANES]);
        let mut reading = Reading { cursor, lookup, contexts, duties: duties(row), escape, tokens, bits };
        match 1 << self.ways_log2 {
            1 => reading.singly::<1>(&mut self.states),
            2 => reading.singly::<2>(&mut self.states),
            4 => reading.singly::<4>(&mut self.states),
            ways => reading.groups(isa, self.states[..ways].as_chunks_mut().0),
        }
        self.position = reading.cursor.words_since(self.stream.as_ptr());
        (Ints::load(isa, &reading.tokens) << (row >> COUNT_SHIFT & 15) | Ints::load(isa, &reading.bits)).array()
    }
}
