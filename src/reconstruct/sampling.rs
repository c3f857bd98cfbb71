//! Which cells a sample keeps. The choice depends only on the seed and on a cell's place in the whole grid.

use super::team::Block;
use super::tree::Position;
use crate::Result;
use crate::error::require;

/// The side of the cubes that [`Pattern::Clustered`] keeps or leaves empty.
const CLUSTER_CELLS: i32 = 8;

/// How the known cells are spread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pattern {
    /// Each cell is known by the same chance.
    #[default]
    Random,
    /// Cubes of 8 cells a side are either empty or three times as densely known.
    Clustered,
    /// Whole lines along the last axis are known.
    Lines,
}

/// A random choice of cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// The share of the cells that is kept, on average.
    pub known: f64,
    pub pattern: Pattern,
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { known: 0.1, pattern: Pattern::Random, seed: 0 }
    }
}

/// The output function of SplitMix64. `cuda/steered.cu` has it too.
#[inline]
pub fn hash(seed: u64, counter: u64) -> u64 {
    let z = seed.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

/// A number in [0, 1) for each place.
pub fn uniform(seed: u64, [x, y, z]: Position) -> f64 {
    (hash(seed, (x as u64) << 32 | (y as u64) << 16 | z as u64) >> 11) as f64 / (1u64 << 53) as f64
}

impl Sampling {
    pub(super) fn check(&self) -> Result<()> {
        let known = self.known;
        require!(known > 0.0 && known <= 1.0, "the share of known cells must be above 0 and at most 1, not {known}");
        Ok(())
    }

    /// Whether each of a block's cells is kept.
    pub(super) fn choose(&self, block: Block, whole: Block) -> impl Iterator<Item = bool> {
        let [seed, cluster_seed] = [0, 1].map(|stream| hash(self.seed, stream));
        let (last_axis, dense) = (whole.shape.iter().rposition(|&n| n > 1).unwrap_or(0), (3.0 * self.known).min(1.0));
        (0..block.cells() as u32).map(move |cell| {
            let mut at = block.position(cell);
            match self.pattern {
                Pattern::Random => uniform(seed, at) < self.known,
                Pattern::Clustered => {
                    uniform(cluster_seed, at.map(|i| i / CLUSTER_CELLS)) < self.known / dense
                        && uniform(seed, at) < dense
                }
                Pattern::Lines => {
                    at[last_axis] = 0;
                    uniform(seed, at) < self.known
                }
            }
        })
    }
}
