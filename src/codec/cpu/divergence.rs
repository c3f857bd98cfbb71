//! The kernels that read across the tiles of a block: the divergence, and the filter that removes it.

use super::isa::Isa;
use super::lanes::{Row, lanes};
use super::scratch::{Aligned, Plane};
use super::vector::Floats;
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
    /// The rows from (z, y) of this tile to the end of their plane, `across` tiles further along x.
    /// They may lie in another tile; outside the block there are none.
    #[inline(always)]
    fn rows<'p>(&self, plane: &'p [Row], z: i32, y: i32, across: i32) -> &'p [Row] {
        let (Room { tile: whole, rows, .. }, Tile { offset, block_size, .. }) = (self.room, self.tile);
        let at = per_axis(|a| offset[a].wrapping_add_signed([z, y, across * whole[2] as i32][a]));
        if (0..3).any(|a| at[a] >= block_size[a]) {
            return &[];
        }
        let (tile, tiles) = (per_axis(|a| at[a] / whole[a]), per_axis(|a| block_size[a].div_ceil(whole[a])));
        let height = whole[1].min(block_size[1] - tile[1] * whole[1]);
        let index = self.tile.block_start + (tile[0] * tiles[1] + tile[1]) * tiles[2] + tile[2];
        &plane[index as usize * *rows as usize + (at[0] % whole[0] * height) as usize..]
            [(at[1] % whole[1]) as usize..height as usize]
    }

    /// Rows of one tile from (z, y), with the cells on either side of them, and zeros outside the block.
    #[inline(always)]
    fn wide_rows(&self, plane: &[Row], z: i32, y: i32, wide: &mut [[f32; PITCH]]) {
        let (width, whole, zero) = (self.tile.size[2] as usize, self.room.tile[2] as usize, &[0.0; LANES]);
        let [left, middle, right] = [-1, 0, 1].map(|across| self.rows(plane, z, y, across));
        let beyond = (self.tile.block_size[2] - self.tile.offset[2]) as usize - width;
        for (index, wide) in wide.iter_mut().enumerate() {
            let (left, middle, right) =
                (left.get(index).unwrap_or(zero), middle.get(index).unwrap_or(zero), right.get(index).unwrap_or(zero));
            // Tiles that have a neighbour along x are over half as wide as a row.
            wide[..REACH].copy_from_slice(&left[whole.max(REACH) - REACH..][..REACH]);
            wide[REACH..][..LANES].copy_from_slice(middle);
            wide[REACH + width..][..REACH]
                .copy_from_slice(&lanes!(|x| if x < beyond { right[x] } else { 0.0 }) as &[f32; REACH]);
        }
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
    pub fn divergence<S: Isa>(&self, isa: S, planes: &[Plane], divergence: &Divergence, sums: &mut [Row]) {
        let [depth, height, width] = self.tile.extents();
        let zero = Floats::<S>::splat(isa, 0.0);
        sums.fill([0.0; LANES]);
        for term in 0..divergence.terms as usize {
            let (plane, axis) = (planes[divergence.planes[term] as usize].rows(), divergence.axes[term] as usize);
            let stencils: [_; LANES] = lanes!(|position| self.stencil(axis, position));
            let factor = divergence.factors[term];
            if axis == 2 {
                let weights: [Row; 2 * REACH + 1] =
                    lanes!(|tap| lanes!(|x| if x < width { stencils[x][tap] } else { 0.0 }));
                let mut wide = [[0.0; PITCH]; LANES];
                for (z, sums) in sums.chunks_mut(height).enumerate().take(depth) {
                    self.wide_rows(plane, z as i32, 0, &mut wide[..height]);
                    for (wide, sum) in wide.iter().zip(sums) {
                        let mut slope = zero;
                        for (tap, weights) in weights.iter().enumerate() {
                            slope = Floats::load(isa, &wide[tap..]).mul_add(Floats::load(isa, weights), slope);
                        }
                        *sum = slope.mul_add(factor, Floats::load(isa, sum)).array();
                    }
                }
                continue;
            }
            for z in 0..depth {
                // Along z each tap has a plane of its own; along y the taps slide over one run of rows.
                let mut rows = [&[0.0; LANES]; PITCH];
                let planes: [&[Row]; 2 * REACH + 1] = std::array::from_fn(|tap| {
                    if axis == 0 { self.rows(plane, (z + tap) as i32 - REACH as i32, 0, 0) } else { &[] }
                });
                for (first, count) in
                    [(0, REACH), (REACH, height), (REACH + height, REACH)].into_iter().filter(|_| axis == 1)
                {
                    let run = self.rows(plane, z as i32, first as i32 - REACH as i32, 0);
                    rows[first..][..count].iter_mut().zip(run).for_each(|(slot, row)| *slot = row);
                }
                for (y, sum) in sums[z * height..][..height].iter_mut().enumerate() {
                    let mut slope = zero;
                    for (tap, &weight) in stencils[if axis == 0 { z } else { y }].iter().enumerate() {
                        slope = Floats::load(isa, planes[tap].get(y).unwrap_or(rows[y + tap])).mul_add(weight, slope);
                    }
                    *sum = slope.mul_add(factor, Floats::load(isa, sum)).array();
                }
            }
        }
        // Near the faces of a block the stencils are too crude to tell error from flow.
        if divergence.margin > 0 {
            let Tile { offset, block_size, .. } = self.tile;
            let inside = |axis: usize, i: usize| {
                (divergence.margin..block_size[axis].saturating_sub(divergence.margin))
                    .contains(&(offset[axis] + i as u32))
            };
            let across: Row = lanes!(|x| f32::from(u8::from(inside(2, x))));
            for (z, sums) in sums.chunks_mut(height).enumerate().take(depth) {
                for (y, sum) in sums.iter_mut().enumerate() {
                    let kept = Floats::<S>::load(isa, sum) * Floats::load(isa, &across);
                    *sum = if inside(0, z) && inside(1, y) { kept } else { zero }.array();
                }
            }
        }
    }

    #[inline(always)]
    pub fn project<S: Isa>(&self, isa: S, divergence: &[Row], taps: &[Tap], values: &mut [Row]) {
        const SIDE: usize = 2 * PROJECTION_REACH as usize + 1;
        let [depth, height, _] = self.tile.extents();
        // The planes around the current one, each at its z modulo their number.
        let mut window = Aligned::new(SIDE * (LANES + SIDE) * PITCH);
        let start =
            |z: i32, y: i32| z.rem_euclid(SIDE as i32) as usize * (LANES + SIDE) + (y + PROJECTION_REACH) as usize;
        for z in -2 * PROJECTION_REACH..depth as i32 {
            for (y, count) in [(-PROJECTION_REACH, SIDE / 2), (0, height), (height as i32, SIDE / 2)] {
                self.wide_rows(
                    divergence,
                    z + PROJECTION_REACH,
                    y,
                    &mut window.rows_mut()[start(z + PROJECTION_REACH, y)..][..count],
                );
            }
            if z < 0 {
                continue;
            }
            let place = |[dz, dy, dx]: [i32; 3]| (start(z + dz, dy) * PITCH + REACH).wrapping_add_signed(dx as isize);
            let taps: Vec<_> =
                taps.iter().map(|tap| (place(tap.offset), place(tap.offset.map(|o| -o)), tap.weight)).collect();
            for (y, row) in values[z as usize * height..][..height].iter_mut().enumerate() {
                let (floats, mut lift) =
                    (&window.rows::<PITCH>().as_flattened()[y * PITCH..], Floats::<S>::splat(isa, 0.0));
                for &(ahead, behind, weight) in &taps {
                    lift = (Floats::load(isa, &floats[ahead..]) - Floats::load(isa, &floats[behind..]))
                        .mul_add(weight, lift);
                }
                *row = (Floats::load(isa, row) + lift).array();
            }
        }
    }
}
