//! A list of weights, as a stream stores it.

use crate::Result;
use crate::codec::exact::power_of_two;
use crate::codec::format::bits::{Bits, History};

pub const MAX_PRECISION: u32 = 24;

/// Weights that are multiples of `2^-precision`. Those past the last are zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub precision: u32,
    pub multiples: Vec<i32>,
}

impl Filter {
    pub fn rounded(weights: impl IntoIterator<Item = f64>, precision: u32) -> Self {
        let multiples = weights.into_iter().map(|w| (w * power_of_two(precision as i32)).round_ties_even() as i32);
        Self { precision, multiples: multiples.collect() }
    }

    pub fn weights(&self) -> impl Iterator<Item = f64> + Clone {
        self.multiples.iter().map(|&m| f64::from(m) * power_of_two(-(self.precision as i32)))
    }

    pub fn transfer(&mut self, bits: &mut Bits, most: usize) -> Result<()> {
        self.precision = bits.fixed(self.precision.into(), 5)? as u32;
        let mut history = History::expecting(self.precision);
        bits.list(&mut self.multiples, most, |bits, m| bits.signed(*m, &mut history).map(|read| *m = read))
    }

    /// About the bits that it takes.
    pub fn bits(&self) -> f64 {
        f64::from(16 + History::expecting(self.precision).cost(self.multiples.iter().copied()))
    }
}
