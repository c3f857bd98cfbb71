//! The row coder's static tables: how they are chosen from counts, stored, and expanded.

use std::sync::LazyLock;

use crate::Result;
use crate::codec::backend::Counts;
use crate::codec::contexts::{FAMILIES, Family, PRECISION, Prior, TOKENS, raw_bits, scale_of};
use crate::codec::exact::log2;
use crate::codec::format::bits::{Bits, History, expect};

type Shares = [f64; TOKENS];
const TOTAL: u32 = 1 << PRECISION;
const MAX_NORM: u32 = 400;

/// Each context's cumulative frequencies, from 0 to `2^PRECISION`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tables(pub Vec<[u16; TOKENS + 1]>);

/// How a context's table is given.
#[derive(Clone, Debug, Default, PartialEq)]
enum Code {
    /// The geometric distribution that the context implies.
    #[default]
    Prior,
    /// That of a context before it.
    Parent,
    /// The square roots of the tokens' shares, times `norm`, as changes from the parent's.
    Roots { norm: u32, changes: Vec<i32> },
}

/// The codes of each family's contexts. Those past the last have their prior.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableCodes([Vec<Code>; FAMILIES.len()]);

fn normalised(mut shares: Shares) -> Shares {
    let total: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= total);
    shares
}

/// Each context's prior, and the table that it gives. The idle context has one token, which costs nothing.
static PRIORS: LazyLock<(Vec<Shares>, Tables)> = LazyLock::new(|| {
    let each = FAMILIES.into_iter().flat_map(|family| (0..family.count as usize).map(move |i| geometric(family, i)));
    let shares: Vec<_> = [[0.0; TOKENS]].into_iter().chain(each).collect();
    let idle = std::array::from_fn(|token| if token == 0 { 0 } else { TOTAL as u16 });
    let tables = Tables([idle].into_iter().chain(shares[1..].iter().map(cumulative)).collect());
    (shares, tables)
});

fn prior(family: Family, index: usize) -> Shares {
    PRIORS.0[family.first as usize + index]
}

fn geometric(family: Family, index: usize) -> Shares {
    let mean = match family.prior {
        Prior::Levels => 2.0 * scale_of(index as u32) / f64::from(1 << raw_bits(index as u32)),
        Prior::Mean(mean) => mean,
    };
    let (ratio, mut beyond) = (mean / (1.0 + mean), 1.0);
    normalised(std::array::from_fn(|token| {
        let share = if token + 1 < TOKENS { beyond * (1.0 - ratio) } else { beyond };
        beyond *= ratio;
        share + 1e-3 * ratio
    }))
}

/// The table most like that of the next context in a family. Levels with raw bits repeat every octave.
fn parent(family: Family, earlier: &[Shares]) -> Shares {
    let index = earlier.len();
    let back = if family.prior == Prior::Levels && raw_bits(index as u32) > 0 { 4 } else { 1 };
    index.checked_sub(back).map_or_else(|| prior(family, index), |parent| earlier[parent])
}

fn root(share: f64, norm: u32) -> i32 {
    (share.sqrt() * f64::from(norm)).round_ties_even() as i32
}

impl Code {
    fn shares(&self, family: Family, earlier: &[Shares]) -> Shares {
        match self {
            Self::Prior => prior(family, earlier.len()),
            Self::Parent => parent(family, earlier),
            Self::Roots { norm, changes } => {
                let parent = parent(family, earlier);
                normalised(std::array::from_fn(|token| {
                    let root =
                        f64::from(root(parent[token], *norm)) + f64::from(changes.get(token).copied().unwrap_or(0));
                    root * root + 0.03
                }))
            }
        }
    }

    fn roots(counts: &[u32; TOKENS], parent: &Shares) -> Self {
        let total: f64 = counts.iter().map(|&count| f64::from(count)).sum();
        // Rounding to this precision costs about as much as the counts' own noise.
        let norm = ((0.5 * total.sqrt()) as u32).clamp(1, MAX_NORM).next_power_of_two();
        let change = |token: usize| root(f64::from(counts[token]) / total, norm) - root(parent[token], norm);
        let used = (0..TOKENS).rposition(|token| change(token) != 0).map_or(0, |last| last + 1);
        Self::Roots { norm, changes: (0..used).map(change).collect() }
    }

    fn bits(&self) -> f64 {
        match self {
            Self::Roots { changes, .. } => f64::from(10 + History::expecting(2).cost(changes.iter().copied())),
            _ => 2.0,
        }
    }

    fn transfer(&mut self, bits: &mut Bits) -> Result<()> {
        if bits.flag(*self == Self::Prior)? {
            return Ok(());
        }
        if bits.flag(*self == Self::Parent)? {
            *self = Self::Parent;
            return Ok(());
        }
        let (norm, mut changes) =
            if let Self::Roots { norm, changes } = self { (*norm, std::mem::take(changes)) } else { (1, vec![]) };
        let norm = 1 << bits.fixed(norm.ilog2().into(), 4)?;
        let (used, mut history) =
            (bits.fixed((changes.len().max(1) - 1) as u64, 4)? as usize + 1, History::expecting(2));
        bits.items(&mut changes, used, |bits, change| bits.signed(*change, &mut history).map(|read| *change = read))?;
        *self = Self::Roots { norm, changes };
        expect(norm <= 2 * MAX_NORM, "a table is too fine")
    }
}

fn cumulative(shares: &Shares) -> [u16; TOKENS + 1] {
    let mut frequencies = shares.map(|share| ((share * f64::from(TOTAL - TOKENS as u32)) as u32).max(1));
    let top = (0..TOKENS).max_by_key(|&token| frequencies[token]).unwrap_or(0);
    frequencies[top] += TOTAL - frequencies.iter().sum::<u32>();
    let mut sums = [0; TOKENS + 1];
    (0..TOKENS).for_each(|token| sums[token + 1] = sums[token] + frequencies[token] as u16);
    sums
}

fn token_bits(counts: &[u32; TOKENS], sums: &[u16; TOKENS + 1]) -> f64 {
    let bits = |token: usize| f64::from(PRECISION) - log2(f64::from(sums[token + 1] - sums[token]));
    (0..TOKENS).filter(|&token| counts[token] > 0).map(|token| f64::from(counts[token]) * bits(token)).sum()
}

impl TableCodes {
    /// The cheapest codes for a field that has `scale` times these counts.
    pub fn fit(counts: &Counts, scale: f64) -> Self {
        Self(FAMILIES.map(|family| {
            let counts = &counts[family.first as usize..][..family.count as usize];
            let used = counts.iter().rposition(|tokens| tokens != &[0; TOKENS]).map_or(0, |last| last + 1);
            let mut earlier = Vec::new();
            let codes = counts[..used].iter().map(|tokens| {
                let cost = |code: &Code| {
                    // A table of its own fits the sample better than it will fit the rest.
                    let flattery =
                        if let Code::Roots { changes, .. } = code { changes.len() as f64 * (scale - 1.0) } else { 0.0 };
                    scale * token_bits(tokens, &cumulative(&code.shares(family, &earlier))) + code.bits() + flattery
                };
                let mut best = Code::Prior;
                if tokens != &[0; TOKENS] {
                    let codes = [Code::Prior, Code::Parent, Code::roots(tokens, &parent(family, &earlier))];
                    best = codes
                        .map(|code| (cost(&code), code))
                        .into_iter()
                        .min_by(|a, b| a.0.total_cmp(&b.0))
                        .map_or(best, |c| c.1);
                }
                earlier.push(best.shares(family, &earlier));
                best
            });
            codes.collect()
        }))
    }

    pub fn expand(&self) -> Tables {
        let mut tables = PRIORS.1.clone();
        for (family, codes) in FAMILIES.into_iter().zip(&self.0) {
            let mut earlier = Vec::with_capacity(codes.len());
            for (code, table) in codes.iter().zip(&mut tables.0[family.first as usize..]) {
                let shares = code.shares(family, &earlier);
                if *code != Code::Prior {
                    *table = cumulative(&shares);
                }
                earlier.push(shares);
            }
        }
        tables
    }

    pub fn transfer(&mut self, bits: &mut Bits) -> Result<()> {
        let mut families = FAMILIES.iter().zip(&mut self.0);
        families
            .try_for_each(|(family, codes)| bits.list(codes, family.count as usize, |bits, code| code.transfer(bits)))
    }
}

impl Tables {
    /// Each token's `frequency << 16 | first slot`, context by context.
    pub fn symbols(&self) -> impl Iterator<Item = u32> {
        (0..self.0.len()).flat_map(|context| self.symbols_of(context))
    }

    pub fn symbols_of(&self, context: usize) -> impl Iterator<Item = u32> {
        self.0[context].windows(2).map(|pair| u32::from(pair[1] - pair[0]) << 16 | u32::from(pair[0]))
    }

    /// The bits that these symbols take.
    pub fn bits(&self, counts: &Counts) -> f64 {
        f64::from(counts[0][0])
            + counts.iter().zip(&self.0).skip(1).map(|(tokens, sums)| token_bits(tokens, sums)).sum::<f64>()
    }
}
