//! The positional encoding: the smoothest eigenvectors of the grid's Laplacian, which are products of cosines.

use std::f64::consts::PI;

use crate::Result;
use crate::device::zeroed;
use crate::reconstruct::team::Block;

pub const EIGENVECTORS: usize = 20;

/// Their values at a block's cells. They have unit norm over the whole grid; a grid with too few has zeros for the rest.
pub fn laplacian(own: Block, whole: Block) -> Result<Vec<f32>> {
    let (sides, cells) = (whole.extents(), whole.cells() as u128);
    let candidates = Block { start: [0; 3], shape: whole.shape.map(|n| n.min(EIGENVECTORS as i32 + 1)) };
    let mut modes: Vec<_> = (1..candidates.cells() as u32).map(|mode| candidates.position(mode)).collect();
    modes.sort_by_key(|mode| (0..3).map(|a| (mode[a] as u128 * cells / sides[a] as u128).pow(2)).sum::<u128>());
    let mut values = zeroed(own.cells() * EIGENVECTORS)?;
    for (column, mode) in modes.iter().take(EIGENVECTORS).enumerate() {
        let waves = [0, 1, 2].map(|a| {
            let (side, first) = (sides[a] as f64, own.start[a] - whole.start[a]);
            let height = (if mode[a] == 0 { 1.0 } else { 2.0 } / side).sqrt();
            let wave = |i: i32| height * (f64::from(mode[a]) * (f64::from(i) + 0.5) * PI / side).cos();
            (first..first + own.shape[a]).map(wave).collect::<Vec<_>>()
        });
        for (row, cell) in values.chunks_mut(EIGENVECTORS).zip(0..) {
            let at = Block { start: [0; 3], ..own }.position(cell);
            row[column] = (0..3).map(|a| waves[a][at[a] as usize]).product::<f64>() as f32;
        }
    }
    Ok(values)
}
