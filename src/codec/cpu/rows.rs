//! The rows of a tile, where they lie in the caller's memory.

use super::lanes::prefetch;
use crate::Element;
use crate::codec::backend::{Cells, Tile};
use crate::codec::grid::LANES;

/// A row's number times a tile's height is below `2^SHIFT`, so a product with a reciprocal divides exactly.
const SHIFT: usize = 20;

pub struct Rows<'a, T> {
    cells: &'a Cells,
    /// The tile's first cell, as (z, y, x) before any folding, and where it would lie in a whole field.
    origin: [i64; 3],
    first: *mut T,
    /// From one plane, row and lane of the tile to the next.
    strides: [isize; 3],
    height: usize,
    reciprocal: usize,
    width: usize,
    count: usize,
    /// Whether the memory holds every cell of the tile.
    whole: bool,
    /// Whether it holds none.
    pub outside: bool,
    spare: [T; LANES],
}

impl<'a, T: Element> Rows<'a, T> {
    pub fn new(cells: &'a Cells, tile: &Tile) -> Self {
        let ([z, y, x], [depth, height, width]) = (tile.origin.map(|i| i as i64), tile.extents());
        let [along_z, along_y, along_x] = cells.strides.map(|stride| stride as isize);
        let (origin, extents, strides) = match cells.line != 0 {
            true => ([0, 0, y * LANES as i64], [1, 1, tile.cells as usize], [0, along_x * LANES as isize, along_x]),
            false => ([z, y, x], [depth, height, width], [along_z, along_y, along_x]),
        };
        let inside = |a: usize| cells.start[a] <= origin[a] && origin[a] + extents[a] as i64 <= cells.end[a];
        Self {
            cells,
            origin,
            first: address(cells, origin),
            strides,
            height,
            reciprocal: (1usize << SHIFT).div_ceil(height),
            width,
            count: tile.cells as usize,
            whole: cells.shift == 0 && (0..3).all(inside),
            outside: (0..3).any(|a| cells.end[a] <= origin[a] || origin[a] + extents[a] as i64 <= cells.start[a]),
            spare: [T::zeroed(); LANES],
        }
    }

    /// The field's cells in a row; a line's last may be short.
    #[inline(always)]
    pub fn length(&self, row: usize) -> usize {
        self.width.min(self.count - row * self.width)
    }

    #[inline(always)]
    fn place(&self, row: usize) -> [usize; 2] {
        let z = (row * self.reciprocal) >> SHIFT;
        [z, row - z * self.height]
    }

    #[inline(always)]
    fn start(&self, row: usize) -> *mut T {
        let [z, y] = self.place(row);
        let start = self.first.wrapping_offset(z as isize * self.strides[0] + y as isize * self.strides[1]);
        // A tile's rows are too short for the hardware to see them coming.
        let flat = self.count <= self.height * self.width;
        let ahead = start.wrapping_offset(if flat { 16 * self.strides[1] } else { self.strides[0] });
        for line in 0..=LANES * size_of::<T>() / 64 {
            prefetch(ahead.wrapping_byte_add(64 * line));
        }
        start
    }

    /// A row of a whole field. Lanes past its end repeat its last value.
    #[inline(always)]
    pub fn read(&mut self, row: usize) -> &[T; LANES] {
        let (start, length) = (self.start(row), self.length(row));
        if self.strides[2] == 1 && length == LANES {
            // SAFETY: a whole field holds the row.
            return unsafe { &*start.cast() };
        }
        self.gather(start, length)
    }

    #[inline(never)]
    fn gather(&mut self, start: *const T, length: usize) -> &[T; LANES] {
        for (lane, value) in self.spare.iter_mut().enumerate() {
            // SAFETY: a whole field holds the first `length` lanes, and at least one.
            *value = unsafe { start.offset(lane.min(length - 1) as isize * self.strides[2]).read() };
        }
        &self.spare
    }

    /// Whether the memory holds any of a row.
    #[inline(always)]
    pub fn holds(&self, row: usize) -> bool {
        self.whole || self.held(row).2 > 0
    }

    /// Writes the lanes that the memory holds.
    #[inline(always)]
    pub fn write(&self, row: usize, values: &[T; LANES]) {
        if self.whole && self.strides[2] == 1 && self.length(row) == LANES {
            // SAFETY: the field is writable, holds these cells, and no other tile has them.
            return unsafe { self.start(row).cast::<[T; LANES]>().write(*values) };
        }
        self.scatter(row, values);
    }

    #[inline(never)]
    fn scatter(&self, row: usize, values: &[T; LANES]) {
        let (start, first, count) = if self.whole { (self.start(row), 0, self.length(row)) } else { self.held(row) };
        for index in 0..count {
            let value = values[(first + (index << self.cells.shift)) % LANES];
            // SAFETY: as in `write`.
            unsafe { start.offset(index as isize * self.strides[2]).write(value) };
        }
    }

    /// The part of a row that the memory holds: its address, its first lane, and how many lanes, `2^shift` apart.
    fn held(&self, row: usize) -> (*mut T, usize, usize) {
        let (cells, [z, y]) = (self.cells, self.place(row).map(|i| i as i64));
        let steps = if cells.line != 0 { [0, 0, y * LANES as i64] } else { [z, y, 0] };
        let [z, y, x] = [0, 1, 2].map(|a| self.origin[a] + steps[a]);
        let between = (1 << cells.shift) - 1;
        let held = |i: i64, axis: usize| (cells.start[axis]..cells.end[axis]).contains(&i) && i & between == 0;
        let (first, end) = ((x.max(cells.start[2]) + between) & !between, cells.end[2].min(x + self.width as i64));
        let count = if held(z, 0) && held(y, 1) { (end - first + between).max(0) >> cells.shift } else { 0 };
        (address(cells, [z, y, first]), (first - x) as usize, count as usize)
    }
}

fn address<T>(cells: &Cells, cell: [i64; 3]) -> *mut T {
    let steps = |a: usize| ((cell[a] - cells.start[a]) >> cells.shift).wrapping_mul(cells.strides[a]);
    let offset = steps(0).wrapping_add(steps(1)).wrapping_add(steps(2));
    std::ptr::with_exposed_provenance_mut::<T>(cells.address as usize).wrapping_offset(offset as isize)
}
