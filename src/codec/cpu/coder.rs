//! The row coder: turns each lane's number into tokens and raw bits, and back.

use super::isa::{Isa, simd};
use super::lanes::{Words, ballot, lanes, lanes_where, set_bits};
use super::rans::{Lookup, State};
use super::vector::{Floats, Ints};
use crate::codec::contexts::*;
use crate::codec::grid::LANES;
use crate::device::Cpu;

const LAST_TOKEN: u32 = TOKENS as u32 - 1;

/// The level of each expected size.
#[inline(always)]
pub fn levels<S: Isa, const G: usize>(scales: Floats<S, G>) -> Ints<S, G> {
    ((scales + FLOOR).clamp(FLOOR, CEILING).bits::<u32>() >> 21) - (FLOOR.to_bits() >> 21)
}

#[inline(always)]
pub fn level<S: Isa>(isa: S, scale: f32) -> u32 {
    levels(Floats::<S, 1>::splat(isa, scale)).groups[0][0]
}

impl Family {
    /// The contexts of these levels, with their [`raw_bits`].
    #[inline(always)]
    pub(super) fn at_levels<S: Isa>(self, levels: Ints<S>) -> Ints<S> {
        ((levels + self.first) << CONTEXT_SHIFT) | (((levels >> 2).max(8) - 8).min(MAX_RAW_BITS) << COUNT_SHIFT)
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
        simd!(self.cpu, |isa| if self.encoding { self.write(isa, contexts, values) } else { self.read(isa, contexts) })
    }

    /// The same, for vectors.
    #[inline(always)]
    pub fn row<S: Isa>(&mut self, isa: S, contexts: Ints<S>, values: Ints<S>) -> Ints<S> {
        Ints::load(isa, &self.numbers(&contexts.array(), &values.array()))
    }

    /// Codes one number.
    pub fn number(&mut self, context: u32, value: u32) -> u32 {
        self.numbers(&lanes!(|lane| if lane == 0 { context } else { IDLE }), &[value; LANES])[0]
    }

    /// Codes the low `counts` bits of each lane's value as they are.
    #[inline(always)]
    pub fn bits(&mut self, counts: &Words, values: &[u64; LANES]) -> [u64; LANES] {
        let (mut coded, mut done) = ([0; LANES], 0);
        while lanes_where!(|lane| counts[lane] > done) != 0 {
            let raw: Words = lanes!(|lane| counts[lane].saturating_sub(done).min(MAX_RAW_BITS));
            let part: Words = lanes!(|lane| (values[lane] >> done) as u32 & ((1 << raw[lane]) - 1));
            let part = self.numbers(&lanes!(|lane| raw[lane] << COUNT_SHIFT), &part);
            coded = lanes!(|lane| coded[lane] | u64::from(part[lane]) << done);
            done += MAX_RAW_BITS;
        }
        coded
    }

    #[inline(always)]
    fn write<S: Isa>(&mut self, isa: S, contexts: &Words, values: &Words) -> Words {
        let contexts = Ints::<S>::load(isa, contexts);
        let (values, raw) = (Ints::load(isa, values).only(!contexts.equal(IDLE)), contexts >> COUNT_SHIFT & 15);
        let high = values >> raw;
        let tokens = high.min(LAST_TOKEN);
        self.state.record(isa, contexts | tokens << TOKEN_SHIFT | (values - (high << raw)));
        if tokens.equal(LAST_TOKEN).ballot() != 0 {
            self.write_escapes(isa, &high.array());
        }
        values.array()
    }

    /// What the last token leaves is coded as its length and the bits below its leading one, in parts.
    #[inline(always)]
    fn write_escapes<S: Isa>(&mut self, isa: S, high: &Words) {
        let mut rest: Words = lanes!(|lane| high[lane].saturating_sub(LAST_TOKEN - 1));
        while let escaping @ 1.. = ballot(&rest) {
            let mut records = [IDLE; LANES];
            for lane in set_bits(escaping) {
                let token = rest[lane].ilog2().min(LAST_TOKEN);
                let raw = token.min(MAX_RAW_BITS);
                records[lane] = ESCAPE.at(0, raw) | token << TOKEN_SHIFT | rest[lane] & ((1 << raw) - 1);
                rest[lane] = if token == LAST_TOKEN { rest[lane] >> raw } else { 0 };
            }
            self.state.record(isa, Ints::load(isa, &records));
        }
    }

    #[inline(always)]
    fn read<S: Isa>(&mut self, isa: S, contexts: &Words) -> Words {
        if self.state.is_blank() {
            return [0; LANES];
        }
        let mut values = self.read_row(contexts, false);
        let raw = Ints::<S>::load(isa, contexts) >> COUNT_SHIFT & 15;
        let mut escaping = (Ints::load(isa, &values) >> raw).equal(LAST_TOKEN).ballot();
        for round in 0..if escaping != 0 { 3 } else { 0 } {
            let mut escapes = [IDLE; LANES];
            set_bits(escaping).for_each(|lane| escapes[lane] = ESCAPE.at(0, MAX_RAW_BITS));
            let parts = self.read_row(&escapes, true);
            for lane in set_bits(escaping) {
                let (token, mut part) = (parts[lane] >> MAX_RAW_BITS, parts[lane] & ((1 << MAX_RAW_BITS) - 1));
                if token < LAST_TOKEN {
                    part |= 1 << token;
                    escaping &= !(1 << lane);
                }
                let rest = (part << (round * MAX_RAW_BITS)).wrapping_sub((round == 0).into());
                values[lane] = values[lane].wrapping_add(rest << (contexts[lane] >> COUNT_SHIFT & 15));
            }
            if escaping == 0 {
                break;
            }
        }
        values
    }

    #[inline(never)]
    fn read_row(&mut self, contexts: &Words, escape: bool) -> Words {
        simd!(self.cpu, |isa| self.state.read_row(isa, self.lookup, contexts, escape))
    }
}
