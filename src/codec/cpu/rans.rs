//! Up to 32 rANS states that take turns on one stream of 16-bit words.
//!
//! Few states are too short a vector to hide SIMD's latencies, so lanes go one by one, with no branch on the data.

use std::hint::select_unpredictable;

use super::lanes::{Words, ballot, lanes, pinned, set_bits};
use crate::codec::backend::{Counts, Packed, ways_log2};
use crate::codec::contexts::*;
use crate::codec::grid::LANES;
use crate::codec::model::tables::Tables;

/// States stay at or above this.
const LOW: u32 = 1 << 16;
/// Every context that a record can name, so that look-ups need no checks.
const SLOTS: usize = 1 << (32 - CONTEXT_SHIFT);
/// The most words that one row moves, and one that is touched but not moved.
const ROW_WORDS: usize = 2 * LANES + 1;
/// A state times a frequency is below `2^RECIPROCAL_SHIFT`, which makes a product with a reciprocal divide exactly.
const RECIPROCAL_SHIFT: u32 = 32 + PRECISION;
/// After a row with fewer tokens than this above zero, it pays to bet on zeros.
const FEW_TOKENS: u32 = 3;

/// The tables, arranged for the CPU.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(64))]
pub struct Lookup {
    /// Each token's last slot.
    ends: [[i16; TOKENS]; SLOTS],
    /// Each token's first slot and frequency.
    symbols: [[u16; 2]; SLOTS * TOKENS],
    reciprocals: [u64; SLOTS * TOKENS],
}

impl Lookup {
    pub fn set(&mut self, tables: &Tables) {
        for (context, sums) in tables.0.iter().enumerate() {
            let ends = lanes!(|token| (sums[token + 1] - 1) as i16);
            // Most contexts keep their prior from one stream to the next.
            if std::mem::replace(&mut self.ends[context], ends) != ends {
                for token in 0..TOKENS {
                    let (symbol, frequency) = (context * TOKENS + token, sums[token + 1] - sums[token]);
                    self.symbols[symbol] = [sums[token], frequency];
                    self.reciprocals[symbol] = (1u64 << RECIPROCAL_SHIFT).div_ceil(frequency.max(1).into());
                }
            }
        }
    }

    /// Takes a token out of a state.
    #[inline(always)]
    fn take(&self, context: u32, state: &mut u32, cursor: &mut Cursor) -> u32 {
        let (context, slot) = (context as usize % SLOTS, *state & ((1 << PRECISION) - 1));
        let token = self.ends[context].iter().map(|&end| u16::from(end < slot as i16)).sum::<u16>();
        let symbol = &self.symbols[context * TOKENS + usize::from(token) % TOKENS];
        *state = cursor.refill(u32::from(symbol[1]) * (*state >> PRECISION) + (slot - u32::from(symbol[0])));
        token.into()
    }

    /// The same, but only if the token is zero and the state then needs no word.
    #[inline(always)]
    fn take_zero(&self, context: u32, state: &mut u32) -> bool {
        let frequency = u32::from(self.symbols[context as usize % SLOTS * TOKENS][1]);
        let slot = *state & ((1 << PRECISION) - 1);
        let next = frequency * (*state >> PRECISION) + slot;
        let taken = slot < frequency && next >= LOW;
        if taken {
            *state = next;
        }
        taken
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

/// The lanes of a row that have a token, and those that have raw bits.
#[inline(always)]
fn duties(row: &Words) -> [u32; 2] {
    [
        ballot(&lanes!(|lane| row[lane] >> CONTEXT_SHIFT)),
        ballot(&lanes!(|lane| row[lane] & 15 << COUNT_SHIFT)),
    ]
}

#[inline(always)]
fn in_turn<const WAYS: usize>(lanes: u32, turn: usize) -> bool {
    lanes >> (turn * WAYS) & u32::MAX >> (LANES - WAYS) != 0
}

/// A place in the stream, with room for [`ROW_WORDS`] after it.
struct Cursor(*mut u16);

impl Cursor {
    /// Moves the low word of a state that is `full` to the stream.
    #[inline(always)]
    fn spill(&mut self, state: u32, full: bool) -> u32 {
        // SAFETY: a row stays within its room.
        unsafe { self.0.write(state as u16) };
        self.0 = self.0.wrapping_add(full.into());
        select_unpredictable(full, state >> 16, state)
    }

    #[inline(always)]
    fn refill(&mut self, state: u32) -> u32 {
        // SAFETY: a row stays within its room.
        let filled = state << 16 | u32::from(unsafe { self.0.read() });
        self.0 = self.0.wrapping_add((state < LOW).into());
        select_unpredictable(state < LOW, filled, state)
    }

    fn words_since(&self, first: *const u16) -> usize {
        (self.0.addr() - first.addr()) / 2
    }
}

/// One tile's coder: records on their way to [`State::pack`], or a stream being read.
#[derive(Default)]
pub struct State {
    records: Vec<Words>,
    /// Each lane's part in a rough size of the records in bits, which is zero if all of them are.
    weights: Words,
    /// When reading, [`ROW_WORDS`] zeros follow the `length` of the stream.
    pub words: Vec<u16>,
    length: usize,
    position: usize,
    states: Words,
    ways_log2: u32,
    calm: bool,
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
        self.words.reserve_exact(bytes.len() / 2 + ROW_WORDS);
        self.words.extend(bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)));
        (self.ways_log2, self.position, self.length) = (ways_log2, 2 << ways_log2, self.words.len());
        self.words.extend([0; ROW_WORDS]);
        self.states = lanes!(|way| u32::from(self.words[2 * way]) | u32::from(self.words[2 * way + 1]) << 16);
    }

    /// Whether the stream is that of a tile of zeros.
    #[inline(always)]
    pub fn is_blank(&self) -> bool {
        self.length == 0
    }

    #[inline(always)]
    pub fn record(&mut self, records: &Words) {
        let records = pinned(records);
        self.weights = lanes!(|lane| {
            let has = |mask: u32| records[lane] & mask != 0;
            let raw = if has((1 << COUNT_SHIFT) - 1) { records[lane] >> COUNT_SHIFT & 15 } else { 0 };
            self.weights[lane] + raw + if has(15 << TOKEN_SHIFT) { 4 } else { 0 }
        });
        self.records.push(*records);
    }

    fn weight(&self) -> u32 {
        self.weights.iter().sum()
    }

    #[inline(always)]
    pub fn count(&self, counts: &mut Counts) {
        let (counts, mut raw) = (counts.as_flattened_mut(), 0);
        for row in if self.weight() > 0 { &self.records[..] } else { &[] } {
            raw += row.iter().map(|record| record >> COUNT_SHIFT & 15).sum::<u32>();
            for lane in set_bits(duties(row)[0]) {
                counts[(row[lane] >> TOKEN_SHIFT) as usize] += 1;
            }
        }
        counts[0] = counts[0].saturating_add(raw);
    }

    /// Turns the records into words. A tile of zeros takes none.
    #[inline(always)]
    pub fn pack(&mut self, lookup: &Lookup, max_turns: u32) {
        if self.weight() > 0 {
            let ways_log2 = ways_log2(self.weight(), self.records.len() as u32, max_turns);
            self.words = by_ways!(ways_log2, self.encode(lookup));
            (self.packed.bytes, self.packed.ways_log2) = (2 * self.words.len() as u32, ways_log2);
        }
    }

    /// Goes from the last record to the first, since the decoder undoes the last step first.
    #[inline(always)]
    fn encode<const WAYS: usize>(&self, lookup: &Lookup) -> Vec<u16> {
        let (mut states, mut words) = ([LOW; WAYS], Vec::<u16>::with_capacity(self.weight() as usize / 12));
        for row in self.records.iter().rev() {
            words.reserve(ROW_WORDS);
            let (mut cursor, [tokens, raw]) = (Cursor(words.as_mut_ptr().wrapping_add(words.len())), duties(row));
            for (turn, records) in row.as_chunks::<WAYS>().0.iter().enumerate().rev() {
                if in_turn::<WAYS>(raw, turn) {
                    for (state, record) in states.iter_mut().zip(records).rev() {
                        let count = record >> COUNT_SHIFT & 15;
                        let full = u64::from(*state) << count > u32::MAX.into();
                        *state = cursor.spill(*state, full) << count | record & ((1 << COUNT_SHIFT) - 1);
                    }
                }
                if in_turn::<WAYS>(tokens, turn) {
                    for (state, record) in states.iter_mut().zip(records).rev() {
                        let symbol = (record >> TOKEN_SHIFT) as usize;
                        let [first, frequency] = [0, 1].map(|part| u32::from(lookup.symbols[symbol][part]));
                        let kept = cursor.spill(*state, *state >> (32 - PRECISION) >= frequency);
                        let quotient = ((u64::from(kept) * lookup.reciprocals[symbol]) >> RECIPROCAL_SHIFT) as u32;
                        *state = kept + first + quotient * ((1 << PRECISION) - frequency);
                    }
                }
            }
            // SAFETY: the cursor has written every word before it.
            unsafe { words.set_len(cursor.words_since(words.as_ptr())) };
        }
        words.extend(states.iter().rev().flat_map(|&state| [(state >> 16) as u16, state as u16]));
        words.reverse();
        words
    }

    /// Reads a token and its raw bits for each lane, and returns them as `token << count | bits`.
    /// In an escape the token says how many bits follow, and `count` is the most that can.
    #[inline(always)]
    pub fn read_row(&mut self, lookup: &Lookup, contexts: &Words, escape: bool) -> Words {
        by_ways!(self.ways_log2, self.decode(lookup, contexts, escape))
    }

    #[inline(always)]
    fn decode<const WAYS: usize>(&mut self, lookup: &Lookup, contexts: &Words, escape: bool) -> Words {
        let (mut tokens, mut bits, [with_token, with_raw]) = ([0; LANES], [0; LANES], duties(contexts));
        let counts: Words = lanes!(|lane| contexts[lane] >> COUNT_SHIFT & 15);
        let tables: Words = lanes!(|lane| contexts[lane] >> CONTEXT_SHIFT);
        // Damage can lead past the end, where there are only zeros.
        let mut cursor = Cursor(self.words[self.position.min(self.length)..][..ROW_WORDS].as_mut_ptr());
        let ([counts, tables], states, calm) = ([pinned(&counts), pinned(&tables)], &mut self.states, self.calm);
        for turn in 0..LANES / WAYS {
            let lanes = turn * WAYS..(turn + 1) * WAYS;
            match (in_turn::<WAYS>(with_token, turn), calm) {
                (true, true) => {
                    for (way, lane) in lanes.clone().enumerate() {
                        if !lookup.take_zero(tables[lane], &mut states[way]) {
                            tokens[lane] = lookup.take(tables[lane], &mut states[way], &mut cursor);
                        }
                    }
                }
                (true, false) => {
                    for (way, lane) in lanes.clone().enumerate() {
                        tokens[lane] = lookup.take(tables[lane], &mut states[way], &mut cursor);
                    }
                }
                (false, _) => {}
            }
            if in_turn::<WAYS>(with_raw, turn) {
                for (way, lane) in lanes.enumerate() {
                    let count = if escape { tokens[lane].min(counts[lane]) } else { counts[lane] };
                    bits[lane] = states[way] & ((1 << count) - 1);
                    states[way] = cursor.refill(states[way] >> count);
                }
            }
        }
        self.position = cursor.words_since(self.words.as_ptr());
        self.calm = ballot(&tokens).count_ones() < FEW_TOKENS;
        let (tokens, bits) = (pinned(&tokens), pinned(&bits));
        lanes!(|lane| tokens[lane] << counts[lane] | bits[lane])
    }
}
