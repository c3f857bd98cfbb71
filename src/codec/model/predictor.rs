//! The predictor's stencils, and its filters for the inside and the faces of a tile.
//!
//! Lane x runs one row behind lane x - 1, so a cell's earlier neighbours are those of earlier planes, and those
//! of its own plane with dy + dx < 0. `cuda/codec/predictor.cu` walks the same stencils in the same order.

use std::sync::LazyLock;

use super::filter::Filter;
use super::{Offset, ball, radius2};
use crate::Result;
use crate::codec::format::bits::Bits;
use crate::codec::grid::{Triple, per_axis, positions};
use crate::codec::texture::STYLES;

pub const OWN_TAPS: usize = 39;
/// Those of them that lie in earlier planes.
pub const EARLIER_PLANE_TAPS: usize = 30;
pub const REFERENCE_TAPS: usize = 27;
/// A cell's class is its distance to the tile's faces: 4 kinds along z, and 5 along y and x.
pub const CLASSES: usize = 100;

/// The earlier neighbours within a squared distance, oldest plane first, then by x, then by y.
const fn earlier<const N: usize>(limit: i32) -> [Offset; N] {
    let (mut offsets, mut found, mut index) = ([[0; 3]; N], 0, 0);
    while index < 75 {
        let offset = [index / 25 - 2, index % 5 - 2, index / 5 % 5 - 2];
        if radius2(offset) <= limit && (offset[0] < 0 || offset[1] + offset[2] < 0) {
            offsets[found] = offset;
            found += 1;
        }
        index += 1;
    }
    assert!(found == N);
    offsets
}

pub const OWN: [Offset; OWN_TAPS] = earlier(6);
/// The neighbours whose misses give a cell's scale, each weighted by one over its squared distance.
pub const NEAR: [Offset; 12] = earlier(3);
pub const FACES: [Offset; 3] = earlier(1);
/// Lorenzo's neighbours.
pub const CORNER: [Offset; 7] =
    [[-1, -1, -1], [-1, 0, -1], [-1, -1, 0], [-1, 0, 0], [0, -1, -1], [0, 0, -1], [0, -1, 0]];

/// One input of a filter: a cell of the component itself (source 0) or of one before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tap {
    pub source: usize,
    pub offset: Offset,
}

/// Every tap, nearest first, so that a short filter keeps the ones that matter.
pub static TAPS: LazyLock<Vec<Tap>> = LazyLock::new(|| {
    let own = ball(2).into_iter().filter(|offset| OWN.contains(offset)).map(|offset| Tap { source: 0, offset });
    let references = (1..3).flat_map(|source| ball(1).into_iter().map(move |offset| Tap { source, offset }));
    let mut taps: Vec<_> = own.chain(references).collect();
    taps.sort_by_key(|tap| radius2(tap.offset) * if tap.source == 0 { 2 } else { 5 });
    taps
});

/// The place of each of [`CORNER`] among the taps, and its weight.
static LORENZO: LazyLock<[(usize, f64); 7]> = LazyLock::new(|| {
    let place = |offset| TAPS.iter().position(|&tap| tap == Tap { source: 0, offset }).unwrap_or(0);
    CORNER.map(|offset| (place(offset), lorenzo(offset).into()))
});

/// Neighbours across an edge count against the others.
#[inline(always)]
pub fn lorenzo(offset: Offset) -> f32 {
    if radius2(offset) == 2 { -1.0 } else { 1.0 }
}

#[inline(always)]
pub fn class_of([z, y, x]: Triple, [depth, height, width]: Triple) -> usize {
    let side = |i: usize, n: usize| if i < 2 { i } else { 4 - (n - 1 - i).min(2) };
    25 * (if z < 2 { z } else { 2 + usize::from(z + 1 == depth) }) + 5 * side(y, height) + side(x, width)
}

/// The cells of a tile that are equally placed toward its faces.
#[derive(Clone, Debug)]
pub struct Class {
    pub index: usize,
    /// One such cell.
    pub cell: Triple,
    pub cells: usize,
    /// A bit for each of [`TAPS`] that lies in the tile.
    pub present: u128,
}

impl Class {
    /// The classes of a whole tile, those with the fewest taps first.
    pub fn list(tile: Triple, references: usize) -> Vec<Self> {
        // Along an axis, the third cell stands for all that are away from both ends.
        let ends = [1, 2, 2];
        let kinds = per_axis(|a| tile[a].min(3 + ends[a]));
        let place = |a: usize, kind: usize| if kind <= 2 { kind } else { tile[a] - (kinds[a] - kind) };
        let within =
            |a: usize, i: usize| taps_where(|tap| tap.source <= references && stays(i, tap.offset[a], tile[a]));
        let within = per_axis(|a| (0..kinds[a]).map(|kind| within(a, place(a, kind))).collect::<Vec<_>>());
        let classes = positions(kinds).map(|kind| {
            let cell = per_axis(|a| place(a, kind[a]));
            let cells = (0..3).map(|a| if kind[a] == 2 { tile[a] - kinds[a] + 1 } else { 1 }).product();
            let present = (0..3).fold(u128::MAX, |present, a| present & within[a][kind[a]]);
            Self { index: class_of(cell, tile), cell, cells, present }
        });
        let mut classes: Vec<_> = classes.collect();
        // In a thin tile no cell has every tap, and only those of the fullest class are sampled.
        let fullest = classes.iter().map(|class| class.present).max_by_key(|present| present.count_ones()).unwrap_or(0);
        classes.iter_mut().for_each(|class| class.present &= fullest);
        classes.sort_by_key(|class| class.present.count_ones());
        classes
    }

    /// The filter's inputs: each present tap but the first of its source, paired with that first one.
    /// Working in these differences makes a filter blind to constant offsets.
    pub fn differences(&self) -> Vec<[usize; 2]> {
        let mut firsts = [None; 3];
        let present = (0..TAPS.len()).filter(|tap| self.present >> tap & 1 == 1);
        let pairs = present.map(|tap| [tap, *firsts[TAPS[tap].source].get_or_insert(tap)]);
        pairs.filter(|[tap, first]| tap != first).collect()
    }

    /// The tap from which the prediction starts.
    pub fn base(&self) -> Option<usize> {
        (0..TAPS.len()).find(|&tap| self.present >> tap & 1 == 1 && TAPS[tap].source == 0)
    }

    /// A filter's weight on each of [`TAPS`].
    pub fn expand(&self, filter: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut weights = vec![0.0; TAPS.len()];
        if let Some(base) = self.base() {
            weights[base] = 1.0;
        }
        for ([tap, first], weight) in self.differences().into_iter().zip(filter) {
            weights[tap] += weight;
            weights[first] -= weight;
        }
        weights
    }

    /// The weights of a class that has no filter: those of the last earlier class that has one and whose taps
    /// are all present, or else Lorenzo's.
    pub fn inherited(&self, earlier: &[(u128, Vec<f64>)]) -> Vec<f64> {
        match earlier.iter().rev().find(|(present, _)| present & !self.present == 0) {
            Some((_, weights)) => weights.clone(),
            None => {
                let mut weights = vec![0.0; TAPS.len()];
                for &(tap, weight) in LORENZO.iter().filter(|(tap, _)| self.present >> tap & 1 == 1) {
                    weights[tap] = weight;
                }
                weights
            }
        }
    }
}

/// A bit for each of [`TAPS`] that passes a test.
fn taps_where(test: impl Fn(&Tap) -> bool) -> u128 {
    TAPS.iter().rev().fold(0, |bits, tap| bits << 1 | u128::from(test(tap)))
}

/// Whether a step from cell `i` of `n` ends on one of them.
fn stays(i: usize, step: i32, n: usize) -> bool {
    i.checked_add_signed(step as isize).is_some_and(|i| i < n)
}

/// The filters of one component and style, in the order of [`Class::list`].
#[derive(Clone, Debug, Default)]
pub struct Filters(pub Vec<Option<Filter>>);

/// Filters as kernels take them.
#[derive(Clone, Debug)]
pub struct Weights {
    /// Without any filter, only Lorenzo's predictor runs.
    pub fitted: bool,
    /// For each style and class, the weights on [`OWN`], then one over the weight of the present part of [`NEAR`].
    pub own: Vec<[f32; OWN_TAPS + 1]>,
    /// For each reference that is used, and each style and class, the weights by (dz, dy, dx).
    pub references: Vec<Vec<[f32; REFERENCE_TAPS]>>,
}

impl Filters {
    pub fn transfer(&mut self, bits: &mut Bits) -> Result<()> {
        bits.list(&mut self.0, CLASSES, |bits, filter| match bits.flag(filter.is_some())? {
            true => filter.get_or_insert_default().transfer(bits, TAPS.len()),
            false => Ok(()),
        })
    }
}

impl Weights {
    pub fn new(styles: &[Filters], tile: Triple, references: usize) -> Self {
        let fitted = styles.iter().any(|filters| !filters.0.is_empty());
        let mut weights = Self { fitted, own: Vec::new(), references: vec![Vec::new(); 2] };
        let classes = Class::list(tile, references);
        for style in 0..STYLES {
            if style < styles.len().max(1) {
                weights.add(styles.get(style).unwrap_or(&Filters::default()), &classes, tile);
            } else {
                weights.own.extend_from_within(..CLASSES);
                weights.references.iter_mut().for_each(|reference| reference.extend_from_within(..CLASSES));
            }
        }
        while weights.references.last().is_some_and(|weights| weights.as_flattened().iter().all(|&w| w == 0.0)) {
            weights.references.pop();
        }
        weights
    }

    fn add(&mut self, filters: &Filters, classes: &[Class], tile: Triple) {
        let mut own = vec![[0.0; OWN_TAPS + 1]; CLASSES];
        let mut others = vec![vec![[0.0; REFERENCE_TAPS]; CLASSES]; 2];
        let slots: Vec<_> = TAPS.iter().map(|tap| OWN.iter().position(|&o| o == tap.offset).unwrap_or(0)).collect();
        let mut earlier = Vec::new();
        for (order, class) in classes.iter().enumerate() {
            let filter = filters.0.get(order).and_then(Option::as_ref);
            let weights = filter.map_or_else(|| class.inherited(&earlier), |filter| class.expand(filter.weights()));
            for ((tap, &slot), &weight) in TAPS.iter().zip(&slots).zip(&weights).filter(|(_, weight)| **weight != 0.0) {
                match (tap.source, tap.offset) {
                    (0, _) => own[class.index][slot] = weight as f32,
                    (source, [z, y, x]) => {
                        others[source - 1][class.index][(9 * z + 3 * y + x + 13) as usize] = weight as f32
                    }
                }
            }
            let near = NEAR.iter().filter(|&&offset| (0..3).all(|a| stays(class.cell[a], offset[a], tile[a])));
            own[class.index][OWN_TAPS] = 1.0 / near.map(|&offset| 1.0 / radius2(offset) as f32).sum::<f32>().max(1.0);
            earlier.extend(filter.map(|_| (class.present, weights)));
        }
        self.own.extend(own);
        self.references.iter_mut().zip(others).for_each(|(reference, weights)| reference.extend(weights));
    }
}
