//! Picks the parts of a field on which codecs are fitted and compared.

use crate::Effort;
use crate::codec::grid::{Block, volume};
use crate::codec::plan::Plan;

/// Interpolation needs room to show what it can do, so a block of the sample has several tiles.
const BLOCK_CELLS: usize = 1 << 17;
/// A field of up to this many blocks is its own sample.
const FEWEST_BLOCKS: usize = 4;

pub struct Sample {
    pub blocks: Vec<Block>,
    /// The field's busy tiles over the sample's.
    pub scale: f64,
}

/// A chunk's blocks that have anything to code, each with its number of busy tiles.
pub fn candidates(plan: &Plan, chunk: Block, effort: Effort) -> Vec<(Block, usize)> {
    let extents = plan.field.grid.box_of(if effort == Effort::Best {
        2 * BLOCK_CELLS
    } else {
        BLOCK_CELLS * crate::codec::knob(50, 1.0) as usize
    });
    chunk.split(extents).map(|block| (block, plan.busy_tiles(block))).filter(|&(_, busy)| busy > 0).collect()
}

/// `count` of some items, one from each equal stretch, at places that do not line up with a grid.
pub fn spread<T: Copy>(items: &[T], count: usize, seed: usize) -> impl Iterator<Item = T> {
    let count = count.min(items.len());
    super::probes::numbers(seed).zip(0..count).map(move |(number, nth)| {
        let (start, end) = (nth * items.len() / count, (nth + 1) * items.len() / count);
        items[start + number as usize % (end - start)]
    })
}

impl Sample {
    /// None if there is nothing to code. The sample is never larger than a chunk, and so needs no more memory.
    pub fn new(plan: &Plan, effort: Effort) -> Option<Self> {
        let grid = &plan.field.grid;
        let all: Vec<_> = grid.chunks().flat_map(|chunk| candidates(plan, chunk, effort)).collect();
        let room = volume(grid.chunk) / all.iter().map(|(block, _)| volume(block.tiles)).max()?;
        if grid.chunk_count() == 1 && (all.len() <= FEWEST_BLOCKS || effort == Effort::Best) {
            return Some(Self { blocks: grid.chunks().collect(), scale: 1.0 });
        }
        let wanted = if effort == Effort::Best { room } else { (all.len() / 16).clamp(FEWEST_BLOCKS, 8).min(room) };
        let picked: Vec<_> = spread(&all, wanted, crate::codec::knob(51, 0.0) as usize).collect();
        let busy = |blocks: &[(Block, usize)]| blocks.iter().map(|&(_, busy)| busy).sum::<usize>() as f64;
        let blocks = picked.iter().map(|&(block, _)| block).collect();
        Some(Self { blocks, scale: busy(&all) / busy(&picked) })
    }
}
