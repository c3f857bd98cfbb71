//! Picks the parts of a field on which codecs are fitted and compared. Most of a field's bits may lie in a small
//! part of it, so blocks are drawn in proportion to their mass.

use crate::Effort;
use crate::codec::grid::{Block, volume};
use crate::codec::plan::Plan;
use crate::codec::texture::{GROUPS, STYLES};

/// Interpolation needs room to show what it can do, so a block of the sample has several tiles.
const BLOCK_CELLS: usize = 1 << 17;
/// A field of up to this many blocks is its own sample.
const FEWEST_BLOCKS: usize = 4;

pub struct Sample {
    pub blocks: Vec<Block>,
    /// The field's mass over the sample's.
    pub scale: f64,
    /// The field's and the sample's mass in each group.
    pub masses: [[f64; GROUPS]; 2],
    /// Whether the field has enough tiles of several styles to give each its own filters.
    pub styled: bool,
}

impl Sample {
    /// None if there is nothing to code. The sample is never larger than a chunk, and so needs no more memory.
    pub fn new(plan: &Plan, effort: Effort) -> Option<Self> {
        let grid = &plan.field.grid;
        let all: Vec<_> = grid.chunks().flat_map(|chunk| chunk.split(grid.box_of(BLOCK_CELLS))).collect();
        let mass_of = |block: Block| plan.textures_in(block).map(|texture| texture.mass).sum::<f64>();
        let masses: Vec<_> = all.iter().map(|&block| mass_of(block)).collect();
        let total = Some(masses.iter().sum::<f64>()).filter(|&total| total > 0.0)?;
        let mut styles = [0.0; STYLES];
        all.iter()
            .flat_map(|&block| plan.textures_in(block))
            .for_each(|texture| styles[texture.style as usize] += texture.mass);
        let styled = styles.iter().all(|&mass| mass < 0.9 * total) && all.len() > FEWEST_BLOCKS;

        let room = volume(grid.chunk) / volume(all[0].tiles);
        let blocks: Vec<_> = if grid.chunk_count() == 1 && (all.len() <= FEWEST_BLOCKS || effort == Effort::Best) {
            grid.chunks().collect()
        } else {
            let most = if styled { 12 } else { 6 };
            let wanted = if effort == Effort::Best {
                room
            } else {
                (all.len() * most / 128).clamp(FEWEST_BLOCKS, most).min(room)
            };
            draw(&masses, total, wanted).into_iter().map(|index| all[index]).collect()
        };
        let by_group = |blocks: &[Block]| {
            let mut masses = [0.0; GROUPS];
            blocks
                .iter()
                .flat_map(|&block| plan.textures_in(block))
                .for_each(|texture| masses[texture.group as usize] += texture.mass);
            masses
        };
        let masses = [by_group(&all), by_group(&blocks)];
        Some(Self { blocks, scale: total / masses[1].iter().sum::<f64>(), masses, styled })
    }
}

/// Up to `count` indices, one from each equal stretch of the mass, at places that do not line up with a grid.
fn draw(masses: &[f64], total: f64, count: usize) -> Vec<usize> {
    let ends: Vec<_> = masses.iter().scan(0.0, |sum, mass| Some(*sum + mass).inspect(|&end| *sum = end)).collect();
    let places = super::probes::numbers(0)
        .zip(0..count)
        .map(|(number, nth)| (nth as f64 + f64::from(number as u16) / 65536.0) / count as f64);
    let mut indices: Vec<_> =
        places.map(|place| ends.partition_point(|&end| end <= place * total).min(masses.len() - 1)).collect();
    indices.dedup();
    indices
}
