//! A tile's part of one of interpolation's lattices, and the moves between it and the tile's planes.

use std::ops::Range;

use super::isa::Isa;
use super::lanes::{Row, forgotten, lanes};
use super::vector::{Floats, Ints};
use crate::codec::backend::{Room, Tile};
use crate::codec::grid::{LANES, per_axis};
use crate::codec::model::interpolation::{RINGS, Stage};

pub const HALF: usize = LANES / 2;
pub type Half<S> = Floats<S, 2>;

/// The lattices of every block. In a stage, each tile writes its own cells of one lattice and reads the others.
#[derive(Clone, Copy)]
pub struct Shared(pub *mut f32);

// SAFETY: see above; no cell is both written and read, or written twice.
unsafe impl Sync for Shared {}

/// The part of a lattice that a tile holds.
pub struct Part<'a> {
    pub stage: &'a Stage,
    pub tile: &'a Tile,
    lattice: *mut f32,
    /// Every lattice has the extents of the largest, so the last tile may hold cells past the end of its block.
    pub cells: [Range<usize>; 3],
    real: [usize; 3],
    pub extents: [usize; 3],
    /// The lane of the tile that holds each line's first cell.
    first_lane: usize,
}

/// One row of a part.
#[derive(Clone, Copy)]
pub struct Line {
    pub z: usize,
    pub y: usize,
    /// The row of the tile's plane, and how many of the line's cells are in it.
    pub row: usize,
    pub real: usize,
    pub first: *mut f32,
}

impl<'a> Part<'a> {
    #[inline(always)]
    pub fn new(room: &Room, tile: &'a Tile, stage: &'a Stage, shared: Shared) -> Self {
        let index = |cell: u32, parity: u32| (cell.div_ceil(1 << stage.level) + 1 - parity) as usize / 2;
        let extents = tile.block_size.map(|n| index(n, 0));
        let ends = per_axis(|a| tile.offset[a] + tile.size[a]);
        let real = per_axis(|a| index(ends[a], stage.parity[a]));
        let cells = per_axis(|a| {
            index(tile.offset[a], stage.parity[a])..if ends[a] == tile.block_size[a] { extents[a] } else { real[a] }
        });
        let lattice = shared.0.wrapping_add(tile.block as usize * room.lattices as usize + stage.first as usize);
        let part = Self { stage, tile, lattice, cells, real, extents, first_lane: 0 };
        Self { first_lane: part.position(2, part.cells[2].start), ..part }
    }

    #[inline(always)]
    pub fn lines(&self) -> usize {
        if self.cells[2].is_empty() { 0 } else { self.cells[0].len() * self.cells[1].len() }
    }

    /// A lattice cell's position in the tile, or the nearest one there.
    #[inline(always)]
    fn position(&self, axis: usize, cell: usize) -> usize {
        let in_block = (2 * cell + self.stage.parity[axis] as usize) << self.stage.level;
        (in_block - self.tile.offset[axis] as usize).min(self.tile.size[axis] as usize - 1)
    }

    #[inline(always)]
    pub fn line(&self, index: usize) -> Line {
        let (within, height) = (index.min(self.lines() - 1) as u32, self.cells[1].len() as u32);
        let (z, y) =
            (self.cells[0].start + (within / height) as usize, self.cells[1].start + (within % height) as usize);
        let real = index < self.lines() && z < self.real[0] && y < self.real[1];
        let [plane, row] = self.stage.pitch.map(|pitch| pitch as usize);
        Line {
            z,
            y,
            row: self.position(0, z) * self.tile.size[1] as usize + self.position(1, y),
            real: if real { self.real[2] - self.cells[2].start } else { 0 },
            first: self.lattice.wrapping_add(z * plane + y * row + self.cells[2].start),
        }
    }

    /// Distances from a line to the rows that the line in the next plane will be the first to touch.
    /// A block's lattices are far larger than the cache, and the hardware cannot follow so many short runs.
    pub fn ahead(&self) -> Vec<isize> {
        let (stage, mut furthest) = (self.stage, [[None; 8]; 2]);
        if stage.level > 0 || stage.halo[0] == 0 {
            return Vec::new();
        }
        for (furthest, taps) in furthest.iter_mut().zip([stage.taps as usize, RINGS[2]]) {
            for &offset in [0].iter().chain(&stage.offsets[..taps]) {
                let lattice = &mut furthest[(stage.first.wrapping_add_signed(offset) / (stage.sizes / 8)) as usize];
                *lattice = Some(offset).max(*lattice);
            }
        }
        let each = |(part, furthest): (u32, [Option<i32>; 8])| {
            furthest.into_iter().flatten().map(move |offset| (offset + (part + stage.pitch[0]) as i32) as isize)
        };
        [0, stage.sizes].into_iter().zip(furthest).flat_map(each).collect()
    }

    /// A line's cells in a plane.
    #[inline(always)]
    pub fn pick<S: Isa>(&self, isa: S, plane: &[Row], line: &Line) -> Half<S> {
        let (row, first, width) = (&plane[line.row], self.first_lane, self.tile.size[2] as usize);
        if self.stage.level == 0 && first < 2 && width == LANES {
            return Floats::load(isa, row).alternate(first as u32);
        }
        let cells: [f32; HALF] = lanes!(|i| row[(first + (i << (self.stage.level + 1))).min(width - 1) % LANES]);
        Half::load(isa, &cells)
    }

    #[inline(always)]
    pub fn pick_both<S: Isa>(&self, isa: S, plane: &[Row], [upper, lower]: &[Line; 2]) -> Floats<S> {
        Floats::joined(self.pick(isa, plane, upper), self.pick(isa, plane, lower))
    }

    #[inline(always)]
    pub fn place<S: Isa>(&self, isa: S, plane: &mut [Row], line: &Line, values: Half<S>) {
        let (row, first) = (&mut plane[line.row], self.first_lane);
        if self.stage.level == 0 && first < 2 && line.real == HALF {
            let own = (Ints::indices(isa) & 1).equal(first as u32);
            let merged = Floats::doubled(values).or_else(own, Floats::load(isa, row));
            return *forgotten(row) = merged.array();
        }
        for (i, value) in values.array::<HALF>().into_iter().enumerate().take(line.real) {
            row[(first + (i << (self.stage.level + 1))) % LANES] = value;
        }
    }

    /// Writes a line to the lattice, `distance` floats on, and to the halo if it is at an edge.
    #[inline(always)]
    pub fn publish(&self, line: &Line, distance: u32, values: &[f32; HALF]) {
        if self.cells[2].len() == HALF
            && self.cells[2].start > 0
            && self.cells[2].end < self.extents[2]
            && (1..self.extents[0] - 1).contains(&line.z)
            && (1..self.extents[1] - 1).contains(&line.y)
        {
            // SAFETY: these cells are this tile's alone.
            return unsafe { line.first.add(distance as usize).cast::<[f32; HALF]>().write(*values) };
        }
        let reach = |axis: usize, cells: Range<usize>| {
            let halo = self.stage.halo[axis] as isize;
            (if cells.start == 0 { -halo } else { 0 }, if cells.end == self.extents[axis] { halo } else { 0 })
        };
        let (zs, ys, xs) =
            (reach(0, line.z..line.z + 1), reach(1, line.y..line.y + 1), reach(2, self.cells[2].clone()));
        let (count, [plane, row]) = (self.cells[2].len().min(HALF), self.stage.pitch.map(|pitch| pitch as isize));
        for dz in zs.0..zs.1 + 1 {
            for dy in ys.0..ys.1 + 1 {
                // SAFETY: these cells, and the halo beside those at an edge, are this tile's alone.
                unsafe {
                    let first = line.first.add(distance as usize).offset(dz * plane + dy * row);
                    if count == HALF {
                        first.cast::<[f32; HALF]>().write(*values);
                    } else {
                        first.copy_from_nonoverlapping(values.as_ptr(), count);
                    }
                    (xs.0..0).for_each(|dx| first.offset(dx).write(values[0]));
                    (0..xs.1).for_each(|dx| first.add(count).offset(dx).write(values[count - 1]));
                }
            }
        }
    }

    #[inline(always)]
    pub fn tap<S: Isa>(&self, isa: S, lines: &[Line; 2], distance: i32) -> Floats<S> {
        // SAFETY: taps stay within the halo of earlier lattices, which have room for a whole row after them.
        let half = |line: &Line| unsafe { &*line.first.offset(distance as isize).cast::<[f32; HALF]>() };
        Floats::joined(Half::load(isa, half(&lines[0])), Half::load(isa, half(&lines[1])))
    }
}
