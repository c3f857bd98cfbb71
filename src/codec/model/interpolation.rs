//! The stages of interpolation, and their stencils.
//!
//! Each level halves the spacing. Its cells fall into eight lattices, named by parity; the first is the level
//! above, and each of the others is predicted, in parallel, from those before it. Kernels keep the lattices apart,
//! with their edge cells repeated into a halo, so that a tap is a fixed distance in memory.

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use super::filter::Filter;
use super::{Offset, ball, radius2};
use crate::Result;
use crate::codec::format::bits::Bits;
use crate::codec::grid::{Block, Grid, Triple, per_axis, volume};

pub const LEVELS: u32 = 5;
/// Coarser levels have too few cells for filters, and take cubics.
pub const FITTED_LEVELS: u32 = 3;
pub const MAX_TAPS: usize = 56;
/// The taps whose misses hint at a cell's own, in three rings.
pub const RINGS: [usize; 3] = [2, 10, 26];
/// Besides its taps, a filter weighs the misses of the two components before.
pub const INPUTS: usize = 2 + MAX_TAPS;
/// The three rings of misses, the taps' spread, the last component's miss, the filter's own term, and one.
pub const CLUES: usize = 7;
/// A sample holds the inputs, the value, the clues and the size of the miss.
pub const SAMPLE_COLUMNS: usize = INPUTS + CLUES + 2;
/// The samples that a probe yields.
pub const SAMPLES_PER_PROBE: usize = 8;
/// Lattice cells before the first and after the last.
pub const HALO: usize = 3;
/// Each lattice's parity along (z, y, x), in coding order.
const LATTICES: [Offset; 8] = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1]];

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Stage {
    pub level: u32,
    pub parity: [u32; 3],
    /// The lattice's first cell, and the distance between its planes and its rows, in a block's lattices.
    pub first: u32,
    pub pitch: [u32; 2],
    /// From a value to the size of its miss.
    pub sizes: u32,
    /// The halo along each axis: none where the field is one cell thick.
    pub halo: [u32; 3],
    /// Whether the cells are copied from the level above.
    pub known: u32,
    /// The taps that have weights. With none, the prediction is zero.
    pub taps: u32,
    /// Whether the prediction is instead a polynomial through four cells of a line, or those of them that exist.
    pub cubic: u32,
    /// The quantiser's step, as a share of the largest that meets the bound.
    pub step: f32,
    /// Nearest first; the first two are a pair on either side, and their mean is the base.
    pub offsets: [i32; MAX_TAPS],
    pub weights: [f32; INPUTS],
    pub clues: [f32; CLUES],
}

impl Stage {
    /// The quantiser's step in the plane.
    pub fn quantum(&self, reach: f32) -> f32 {
        2.0 * reach * self.step
    }
}

/// A polynomial's weights on the cells 3 before, 1 before, 1 after and 3 after, as differences from the base.
/// By whether there is a cell 3 before, and by how many there are after.
pub const POLYNOMIALS: [[[f32; 4]; 3]; 2] = [
    [[0.0, 1.0, 0.0, 0.0], [0.0; 4], [0.0, 0.375, 0.75, -0.125]],
    [[-0.5, 1.5, 0.0, 0.0], [-0.125, 0.75, 0.375, 0.0], [-0.0625, 0.5625, 0.5625, -0.0625]],
];

/// The filter and the square roots of the clues' weights for each fitted stage, finest level first.
#[derive(Clone, Debug, Default)]
pub struct Filters(pub Vec<[Filter; 2]>);

impl Filters {
    pub const STAGES: usize = 7 * FITTED_LEVELS as usize;

    pub fn transfer(&mut self, bits: &mut Bits) -> Result<()> {
        bits.list(&mut self.0, Self::STAGES, |bits, [filter, clues]| {
            filter.transfer(bits, INPUTS)?;
            clues.transfer(bits, CLUES)
        })
    }
}

/// The layout of a block's lattices, and the taps of each.
#[derive(Clone, Debug)]
pub struct Lattices {
    /// For the coarsest level, unweighted.
    stages: Vec<(usize, Stage)>,
    /// Floats for each block.
    pub floats: usize,
}

/// Each lattice's nearest known cells, for each set of axes that a field may be thick along.
static NEAREST: LazyLock<Vec<Vec<Offset>>> = LazyLock::new(|| {
    let ball = ball(5);
    let nearest = |(thick, lattice): (usize, usize)| {
        let known = |offset: &&Offset| {
            let reached = per_axis(|a| (LATTICES[lattice][a] + offset[a]) & 1);
            LATTICES[..lattice].contains(&reached) && (0..3).all(|a| offset[a] == 0 || thick >> a & 1 == 1)
        };
        let mut offsets: Vec<Offset> = ball.iter().filter(known).take(2 * MAX_TAPS).copied().collect();
        // Opposite cells come in pairs, and x comes first.
        offsets.sort_by_key(|&o| (radius2(o), o.min(o.map(|i| -i)).map(|i| -i)));
        offsets.truncate(MAX_TAPS);
        offsets
    };
    (0..64).map(|index| (index / 8, index % 8)).map(nearest).collect()
});

impl Lattices {
    /// For blocks of at most this many tiles.
    pub fn new(grid: &Grid, tiles: Triple) -> Self {
        let extent = grid.extent_of(Block { first: [0; 3], tiles });
        let thick = grid.extent.map(|n| n > 1);
        let halo = thick.map(|thick| if thick { HALO } else { 0 });
        let padded = per_axis(|a| extent[a].div_ceil(2) + 2 * halo[a]);
        let pitch = [padded[1] * padded[2], padded[2], 1];
        let used: Vec<_> = (0..8).filter(|&l| (0..3).all(|a| thick[a] || LATTICES[l][a] == 0)).collect();
        // Kernels read whole rows of lanes, so the lattices are kept apart by more than a row.
        let each = volume(padded) + 16;
        let place = |cell: Offset| {
            let lattice = used.iter().position(|&l| LATTICES[l] == cell.map(|i| i & 1)).unwrap_or(0);
            (lattice * each) as i32 + (0..3).map(|a| (halo[a] as i32 + (cell[a] >> 1)) * pitch[a] as i32).sum::<i32>()
        };
        let stage = |&lattice: &usize| {
            let (parity, first) = (LATTICES[lattice], place(LATTICES[lattice]));
            let nearest = &NEAREST[8 * (0..3).map(|a| usize::from(thick[a]) << a).sum::<usize>() + lattice];
            let offset = |tap: usize| {
                nearest.get(tap % nearest.len().max(1)).map_or(0, |o| place(per_axis(|a| parity[a] + o[a])) - first)
            };
            let stage = Stage {
                parity: parity.map(|p| p as u32),
                first: first as u32,
                pitch: [pitch[0] as u32, pitch[1] as u32],
                sizes: (used.len() * each) as u32,
                halo: halo.map(|n| n as u32),
                offsets: std::array::from_fn(offset),
                ..Stage::zeroed()
            };
            (lattice, stage)
        };
        Self { stages: used.iter().map(stage).collect(), floats: 2 * used.len() * each }
    }

    /// The level and lattice of each stage in coding order, down to the level `finest`.
    pub fn order(&self, finest: u32) -> impl Iterator<Item = (u32, usize)> + use<> {
        let count = self.stages.len();
        (finest..LEVELS).rev().flat_map(move |level| (0..count).map(move |index| (level, index)))
    }

    /// Where a stage's filters are in [`Filters`], if it has taps.
    pub fn slot(&self, level: u32, index: usize) -> Option<usize> {
        self.stages[index].0.checked_sub(1).map(|lattice| 7 * level as usize + lattice)
    }

    pub fn stage(&self, level: u32, index: usize, filters: &Filters) -> Stage {
        let mut stage = Stage { level, ..self.stages[index].1 };
        // Coarse cells feed many others, so they are kept closer; the more so in a field too smooth to need filters.
        let closer = if filters.0.is_empty() { 0.7 } else { 0.9 };
        stage.step = (0..level.min(3)).fold(1.0, |step, _| step * closer);
        let Some(slot) = self.slot(level, index) else {
            stage.known = (level + 1 < LEVELS).into();
            stage.clues[CLUES - 1] = 64.0;
            return stage;
        };
        (stage.taps, stage.clues) = (2, [0.1, 0.03, 0.01, 0.0, 0.0, 0.1, 0.0]);
        match filters.0.get(slot).filter(|[_, clues]| !clues.multiples.is_empty()) {
            Some([filter, clues]) => {
                stage.taps = filter.multiples.len().saturating_sub(2).max(2) as u32;
                stage.weights.iter_mut().zip(filter.weights()).for_each(|(slot, weight)| *slot = weight as f32);
                stage.clues.iter_mut().zip(clues.weights()).for_each(|(slot, root)| *slot = (root * root) as f32);
            }
            None => stage.cubic = 1,
        }
        stage
    }
}
