//! The kernels that read across the tiles of a block: the divergence, and the filter that removes it.

use super::lanes::{Floats, Row, add_scaled, lanes};
use crate::codec::backend::{Room, Tile};
use crate::codec::grid::{LANES, per_axis};
use crate::codec::model::transform::{DIFFERENCES, Divergence, PROJECTION_REACH, Tap};

const REACH: usize = DIFFERENCES.len();
const PITCH: usize = LANES + 2 * REACH;

/// A tile's place in its block.
pub struct Place<'a> {
    pub room: &'a Room,
    pub tile: &'a Tile,
}

impl Place<'_> {
    /// The row at (z, y) of this tile, `across` tiles further along x. It may lie in another tile, or outside the block.
    #[inline(always)]
    fn row<'p>(&self, plane: &'p [Row], z: i32, y: i32, across: i32) -> Option<&'p Row> {
        let (Room { tile: whole, rows, .. }, Tile { offset, block_size, .. }) = (self.room, self.tile);
        let at = per_axis(|a| offset[a].wrapping_add_signed([z, y, across * whole[2] as i32][a]));
        if (0..3).any(|a| at[a] >= block_size[a]) {
            return None;
        }
        let (tile, tiles) = (per_axis(|a| at[a] / whole[a]), per_axis(|a| block_size[a].div_ceil(whole[a])));
        let height = whole[1].min(block_size[1] - tile[1] * whole[1]);
        let index = self.tile.block_start + (tile[0] * tiles[1] + tile[1]) * tiles[2] + tile[2];
        Some(&plane[index as usize * *rows as usize + (at[0] % whole[0] * height + at[1] % whole[1]) as usize])
    }

    /// A row with the cells on either side of it, and zeros outside the block.
    #[inline(always)]
    fn wide_row(&self, plane: &[Row], z: i32, y: i32) -> [f32; PITCH] {
        let (mut wide, width, whole) = ([0.0; PITCH], self.tile.size[2] as usize, self.room.tile[2] as usize);
        let Some(row) = self.row(plane, z, y, 0) else { return wide };
        wide[REACH..][..LANES].copy_from_slice(&lanes!(|x| if x < width { row[x] } else { 0.0 }) as &Row);
        // Tiles that have a neighbour along x are over half as wide as a row.
        if let Some(left) = self.row(plane, z, y, -1) {
            wide[..REACH].copy_from_slice(&left[whole - REACH..whole]);
        }
        if let Some(right) = self.row(plane, z, y, 1) {
            let cells = (self.tile.block_size[2] - self.tile.offset[2]) as usize - whole;
            wide[REACH + whole..][..REACH].copy_from_slice(&lanes!(|x| if x < cells { right[x] } else { 0.0 }) as &[f32; REACH]);
        }
        wide
    }

    /// The weights of a derivative at a position in the tile, for offsets from `-REACH` to `REACH`.
    #[inline(always)]
    fn stencil(&self, axis: usize, position: usize) -> [f32; 2 * REACH + 1] {
        let before = self.tile.offset[axis] as usize + position;
        let after = (self.tile.block_size[axis] as usize - 1).saturating_sub(before);
        let mut weights = [0.0; 2 * REACH + 1];
        match (before, after) {
            (0, 2..) => weights[REACH..][..3].copy_from_slice(&[-1.5, 2.0, -0.5]),
            (2.., 0) => weights[REACH - 2..][..3].copy_from_slice(&[0.5, -2.0, 1.5]),
            (1.., 1..) => {
                for (i, &weight) in DIFFERENCES[before.min(after).min(REACH) - 1].iter().enumerate() {
                    (weights[REACH - 1 - i], weights[REACH + 1 + i]) = (-weight, weight);
                }
            }
            _ => {}
        }
        weights
    }

    #[inline(always)]
    pub fn divergence(&self, planes: &[Floats], divergence: &Divergence, sums: &mut [Row]) {
        let [depth, height, width] = self.tile.extents();
        sums.fill([0.0; LANES]);
        for term in 0..divergence.terms as usize {
            let (plane, axis) = (planes[divergence.planes[term] as usize].rows::<LANES>(), divergence.axes[term] as usize);
            let stencils: [_; LANES] = lanes!(|position| self.stencil(axis, position));
            let factor = divergence.factors[term];
            if axis == 2 {
                let weights: [Row; 2 * REACH + 1] = lanes!(|tap| lanes!(|x| if x < width { stencils[x][tap] } else { 0.0 }));
                for (row, sum) in sums.iter_mut().enumerate().take(depth * height) {
                    let (wide, mut slope) = (self.wide_row(plane, (row / height) as i32, (row % height) as i32), [0.0f32; LANES]);
                    for (tap, weights) in weights.iter().enumerate() {
                        slope = lanes!(|x| weights[x].mul_add(wide[x + tap], slope[x]));
                    }
                    add_scaled(sum, factor, &slope);
                }
                continue;
            }
            let (length, lines) = if axis == 0 { (depth, height) } else { (height, depth) };
            for line in 0..lines {
                let cell = |position: i32| if axis == 0 { (position, line as i32) } else { (line as i32, position) };
                let mut rows = [&[0.0; LANES]; PITCH];
                for (index, row) in rows.iter_mut().enumerate().take(length + 2 * REACH) {
                    let (z, y) = cell(index as i32 - REACH as i32);
                    *row = self.row(plane, z, y, 0).unwrap_or(row);
                }
                for position in 0..length {
                    let (mut slope, (z, y)) = ([0.0; LANES], cell(position as i32));
                    for (&weight, row) in stencils[position].iter().zip(&rows[position..]) {
                        add_scaled(&mut slope, weight, row);
                    }
                    add_scaled(&mut sums[z as usize * height + y as usize], factor, &slope);
                }
            }
        }
    }

    #[inline(always)]
    pub fn project(&self, divergence: &[Row], taps: &[Tap], values: &mut [Row]) {
        const SIDE: usize = 2 * PROJECTION_REACH as usize + 1;
        let [depth, height, _] = self.tile.extents();
        // The planes around the current one, each at its z modulo their number.
        let mut window = Floats::new(SIDE * (LANES + SIDE) * PITCH);
        let start = |z: i32, y: i32| z.rem_euclid(SIDE as i32) as usize * (LANES + SIDE) + (y + PROJECTION_REACH) as usize;
        for z in -2 * PROJECTION_REACH..depth as i32 {
            for y in -PROJECTION_REACH..height as i32 + PROJECTION_REACH {
                window.rows_mut::<PITCH>()[start(z + PROJECTION_REACH, y)] = self.wide_row(divergence, z + PROJECTION_REACH, y);
            }
            if z < 0 {
                continue;
            }
            let place = |[dz, dy, dx]: [i32; 3]| (start(z + dz, dy) * PITCH + REACH).wrapping_add_signed(dx as isize);
            let taps: Vec<_> = taps.iter().map(|tap| (place(tap.offset), place(tap.offset.map(|o| -o)), tap.weight)).collect();
            for (y, row) in values[z as usize * height..][..height].iter_mut().enumerate() {
                let (floats, mut lift) = (&window.rows::<PITCH>().as_flattened()[y * PITCH..], [0.0; LANES]);
                for &(ahead, behind, weight) in &taps {
                    let (ahead, behind) = (&floats[ahead..][..LANES], &floats[behind..][..LANES]);
                    add_scaled(&mut lift, weight, &lanes!(|x| ahead[x] - behind[x]));
                }
                *row = lanes!(|x| row[x] + lift[x]);
            }
        }
    }
}
