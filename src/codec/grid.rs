//! How a field is cut into chunks, which decode alone, and tiles, which one warp or one thread codes.

use crate::{Layout, Region};

/// Cells in a row of a tile, one for each lane.
pub const LANES: usize = 32;
/// The most rows in a tile.
pub const MAX_ROWS: usize = 1024;
const CHUNK_CELLS: usize = 1 << 21;
const CHUNK_TILES: usize = 1024;

/// A position or extent as (z, y, x). Lanes run along x.
pub type Triple = [usize; 3];

/// A box of whole tiles that is coded together: a chunk, or a part of one in a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// The first tile, counted in tiles.
    pub first: Triple,
    pub tiles: Triple,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The field's extents, padded with ones.
    pub shape: Triple,
    /// The field's axis that serves as each of z, y and x.
    pub axes: Triple,
    /// Whether the field is a single line, which is folded into rows.
    pub line: bool,
    pub extent: Triple,
    /// The extents of every tile but the last along each axis.
    pub tile: Triple,
    /// The extents of a chunk, in tiles.
    pub chunk: Triple,
}

pub fn volume(extents: Triple) -> usize {
    extents.iter().product()
}

/// Every position in a box, with x fastest.
pub fn positions([nz, ny, nx]: Triple) -> impl Iterator<Item = Triple> + Clone {
    (0..nz * ny * nx).map(move |i| [i / (ny * nx), i / nx % ny, i % nx])
}

pub fn per_axis<T>(value: impl FnMut(usize) -> T) -> [T; 3] {
    std::array::from_fn(value)
}

/// The size of the parts when `n` is cut evenly into parts of at most `most`.
fn even_part(n: usize, most: usize) -> usize {
    n.div_ceil(n.div_ceil(most))
}

impl Grid {
    /// Follows the order of the axes in memory, unless that would leave many lanes idle.
    pub fn for_layout(layout: &Layout) -> Self {
        let shape = per_axis(|a| layout.shape().get(a).copied().unwrap_or(1));
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&a| (shape[a] > 1, std::cmp::Reverse(layout.strides().get(a).map(|s| s.unsigned_abs()))));
        let width = |a: usize| even_part(shape[a], LANES);
        let widest = (0..3).map(width).max().unwrap_or(1);
        let lanes = axes.iter().rposition(|&a| 4 * width(a) > 3 * widest).unwrap_or(2);
        axes[lanes..].rotate_left(1);
        if shape[axes[1]] < shape[axes[0]].min(LANES / 2) {
            axes.swap(0, 1);
        }
        Self::new(shape, axes)
    }

    pub fn new(shape: Triple, axes: Triple) -> Self {
        let [nz, ny, nx] = axes.map(|a| shape[a]);
        let line = nz == 1 && ny == 1;
        let extent = if line { [1, nx.div_ceil(LANES), nx.min(LANES)] } else { [nz, ny, nx] };
        let most = [LANES, if nz == 1 { MAX_ROWS } else { LANES }, LANES];
        let tile = per_axis(|a| even_part(extent[a], most[a]));
        let mut grid = Self { shape, axes, line, extent, tile, chunk: [1; 3] };
        grid.chunk = grid.box_of(CHUNK_CELLS);
        grid
    }

    /// The extents, in tiles, of a roughly cubic box of at most this many cells.
    pub fn box_of(&self, cells: usize) -> Triple {
        let (all, mut tiles) = (self.tiles(), [1; 3]);
        while let Some(axis) = (0..3).rev().filter(|&a| tiles[a] < all[a]).min_by_key(|&a| tiles[a] * self.tile[a]) {
            let grown = per_axis(|a| if a == axis { (2 * tiles[a]).min(all[a]) } else { tiles[a] });
            if volume(grown) * volume(self.tile) > cells || volume(grown) > CHUNK_TILES {
                break;
            }
            tiles = grown;
        }
        tiles
    }

    /// Whether the field is one cell deep, so that its tiles are long strips.
    pub fn flat(&self) -> bool {
        self.extent[0] == 1
    }

    /// The extents of the transform. It sees a strip as a stack of squares.
    pub fn cube(&self) -> Triple {
        let [_, height, width] = self.tile;
        if self.flat() { [height.div_ceil(LANES), even_part(height, LANES), width] } else { self.tile }
    }

    /// The rows that a plane holds for each tile.
    pub fn rows(&self) -> usize {
        self.cube()[0] * self.cube()[1]
    }

    /// Tiles along each axis.
    pub fn tiles(&self) -> Triple {
        per_axis(|a| self.extent[a].div_ceil(self.tile[a]))
    }

    /// A tile's place among all the field's tiles.
    pub fn tile_index(&self, [z, y, x]: Triple) -> usize {
        let [_, ny, nx] = self.tiles();
        (z * ny + y) * nx + x
    }

    /// The cells along each axis of a block.
    pub fn extent_of(&self, block: Block) -> Triple {
        per_axis(|a| (block.tiles[a] * self.tile[a]).min(self.extent[a] - block.first[a] * self.tile[a]))
    }

    /// The field's cells in a block; a line's last row may be short.
    pub fn cells_in(&self, block: Block) -> usize {
        let before = if self.line { block.first[1] * self.tile[1] * LANES } else { 0 };
        volume(self.extent_of(block)).min(volume(self.shape) - before)
    }

    pub fn chunk_count(&self) -> usize {
        volume(per_axis(|a| self.tiles()[a].div_ceil(self.chunk[a])))
    }

    /// The chunks, in the stream's order.
    pub fn chunks(&self) -> impl Iterator<Item = Block> + Clone + use<> {
        Block { first: [0; 3], tiles: self.tiles() }.split(self.chunk)
    }

    /// The extents of a chunk along the field's own axes.
    pub fn chunk_shape(&self) -> Triple {
        let chunk = Block { first: [0; 3], tiles: self.chunk };
        let extent = if self.line { [1, 1, self.cells_in(chunk)] } else { self.extent_of(chunk) };
        let mut shape = [1; 3];
        (0..3).for_each(|a| shape[self.axes[a]] = extent[a]);
        shape
    }

    /// A region's first cell and its end, as (z, y, x) before any folding.
    pub fn window(&self, region: &Region) -> [Triple; 2] {
        let start = self.axes.map(|a| region.start.get(a).copied().unwrap_or(0));
        [start, per_axis(|a| start[a] + region.shape.get(self.axes[a]).copied().unwrap_or(1))]
    }

    pub fn touches(&self, block: Block, region: &Region) -> bool {
        let [mut start, mut end] = self.window(region);
        if self.line {
            (start, end) = ([0, start[2] / LANES, 0], [1, end[2].div_ceil(LANES), LANES]);
        }
        let extent = self.extent_of(block);
        (0..3).all(|a| block.first[a] * self.tile[a] < end[a] && start[a] < block.first[a] * self.tile[a] + extent[a])
    }
}

impl Block {
    /// Cuts the block into blocks of at most these extents.
    pub fn split(self, most: Triple) -> impl Iterator<Item = Block> + Clone {
        positions(per_axis(move |a| self.tiles[a].div_ceil(most[a]))).map(move |at| Block {
            first: per_axis(|a| self.first[a] + at[a] * most[a]),
            tiles: per_axis(|a| most[a].min(self.tiles[a] - at[a] * most[a])),
        })
    }

    /// Each tile, as a block of its own.
    pub fn each_tile(self) -> impl Iterator<Item = Block> + Clone {
        self.split([1; 3])
    }
}
