//! One stage of interpolation in one tile. A row of the coder holds two rows of the lattice.

use std::ops::Range;

use super::Job;
use super::lanes::{Row, Words, add_scaled, ballot, lanes, prefetch, truncate};
use crate::codec::backend::{Room, Tile, mode};
use crate::codec::contexts::{IDLE, STAGE_MISS, STAGE_ROW, level};
use crate::codec::exact::{clamp, unzigzag, zigzag};
use crate::codec::grid::{LANES, per_axis};
use crate::codec::mapping::PLANE_LIMIT;
use crate::codec::model::interpolation::*;

const HALF: usize = LANES / 2;

/// The lattices of every block. In a stage, each tile writes its own cells of one lattice and reads the others.
#[derive(Clone, Copy)]
pub struct Shared(pub *mut f32);

// SAFETY: see above; no cell is both written and read, or written twice.
unsafe impl Sync for Shared {}

/// The part of a lattice that a tile holds.
pub struct Part<'a> {
    stage: &'a Stage,
    tile: &'a Tile,
    lattice: *mut f32,
    /// Every lattice has the extents of the largest, so the last tile may hold cells past the end of its block.
    cells: [Range<usize>; 3],
    real: [usize; 3],
    extents: [usize; 3],
}

/// One row of a part.
#[derive(Clone, Copy)]
struct Line {
    z: usize,
    y: usize,
    /// The row of the tile's plane, and how many of the line's cells are in it.
    row: usize,
    real: usize,
    first: *mut f32,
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
        Self { stage, tile, lattice, cells, real, extents }
    }

    #[inline(always)]
    fn lines(&self) -> usize {
        if self.cells[2].is_empty() { 0 } else { self.cells[0].len() * self.cells[1].len() }
    }

    /// A lattice cell's position in the tile, or the nearest one there.
    #[inline(always)]
    fn position(&self, axis: usize, cell: usize) -> usize {
        let in_block = (2 * cell + self.stage.parity[axis] as usize) << self.stage.level;
        (in_block - self.tile.offset[axis] as usize).min(self.tile.size[axis] as usize - 1)
    }

    #[inline(always)]
    fn line(&self, index: usize) -> Line {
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
    fn ahead(&self) -> Vec<isize> {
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
    fn pick(&self, plane: &[Row], line: &Line) -> [f32; HALF] {
        let (row, first) = (&plane[line.row], self.position(2, self.cells[2].start));
        match (self.stage.level, first, self.tile.size[2] as usize) {
            (0, 0, LANES) => lanes!(|i| row[2 * i]),
            (0, 1, LANES) => lanes!(|i| row[2 * i + 1]),
            (level, _, width) => lanes!(|i| row[(first + (i << (level + 1))).min(width - 1) % LANES]),
        }
    }

    #[inline(always)]
    fn pick_both(&self, plane: &[Row], [upper, lower]: &[Line; 2]) -> Row {
        bytemuck::cast([self.pick(plane, upper), self.pick(plane, lower)])
    }

    #[inline(always)]
    fn place(&self, plane: &mut [Row], line: &Line, values: &[f32; HALF]) {
        let (row, first) = (&mut plane[line.row], self.position(2, self.cells[2].start));
        match (self.stage.level, first, line.real) {
            (0, 0, HALF) => *row = lanes!(|x| if x % 2 == 0 { values[x / 2] } else { row[x] }),
            (0, 1, HALF) => *row = lanes!(|x| if x % 2 == 1 { values[x / 2] } else { row[x] }),
            (level, ..) => (0..line.real.min(HALF)).for_each(|i| row[(first + (i << (level + 1))) % LANES] = values[i]),
        }
    }

    /// Writes a line to the lattice, `distance` floats on, and to the halo if it is at an edge.
    #[inline(always)]
    fn publish(&self, line: &Line, distance: u32, values: &[f32; HALF]) {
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
    fn tap(&self, lines: &[Line; 2], distance: i32) -> Row {
        // SAFETY: taps stay within the halo of earlier lattices, which have room for a whole row after them.
        let half = |line: &Line| unsafe { line.first.offset(distance as isize).cast::<[f32; HALF]>().read() };
        bytemuck::cast([half(&lines[0]), half(&lines[1])])
    }

    #[inline(always)]
    fn base(&self, lines: &[Line; 2]) -> Row {
        let (before, after) = (self.tap(lines, self.stage.offsets[0]), self.tap(lines, self.stage.offsets[1]));
        lanes!(|x| 0.5 * (before[x] + after[x]))
    }

    /// What a polynomial along the axis of the base's pair adds to the base.
    #[inline(always)]
    fn polynomial(&self, lines: &[Line; 2], base: &Row) -> Row {
        let (stage, mut lift) = (self.stage, [0.0f32; LANES]);
        let axis = stage.parity.iter().rposition(|&parity| parity == 1).unwrap_or(0);
        let (before, pitch) = (stage.offsets[0].min(stage.offsets[1]), *stage.pitch.get(axis).unwrap_or(&1) as i32);
        let kinds: Words = lanes!(|x| {
            let cell = [lines[x / HALF].z, lines[x / HALF].y, self.cells[2].start + x % HALF][axis] as u32;
            3 * cell.min(1) + (self.extents[axis] as u32).saturating_sub(cell + 1).min(2)
        });
        for tap in 0..4 {
            let (value, weights) = (self.tap(lines, before + (tap as i32 - 1) * pitch), POLYNOMIALS.as_flattened());
            let weight: Row = if kinds == [5; LANES] {
                [weights[5][tap]; LANES]
            } else {
                lanes!(|x| weights[kinds[x] as usize][tap])
            };
            lift = lanes!(|x| weight[x].mul_add(value[x] - base[x], lift[x]));
        }
        lift
    }

    /// Predicts two lines' cells, and hands over each clue but the last, in order.
    #[inline(always)]
    fn forecast(&self, lines: &[Line; 2], extra: [&[Row]; 2], mut clue: impl FnMut(usize, &Row)) -> Row {
        let (stage, zero) = (self.stage, [0.0; LANES]);
        if stage.taps == 0 {
            return zero;
        }
        for ring in 0..RINGS.len() {
            let mut sum = zero;
            for &offset in &stage.offsets[if ring == 0 { 0 } else { RINGS[ring - 1] }..RINGS[ring]] {
                let size = self.tap(lines, offset + stage.sizes as i32);
                sum = lanes!(|x| sum[x] + size[x]);
            }
            clue(ring, &sum);
        }
        let (base, mut lift, mut spread) = (self.base(lines), zero, zero);
        for tap in 0..RINGS[1] {
            let value = self.tap(lines, stage.offsets[tap]);
            add_scaled(&mut lift, stage.weights[2 + tap], &lanes!(|x| value[x] - base[x]));
            spread = lanes!(|x| spread[x] + (value[x] - base[x]).abs());
        }
        clue(3, &spread);
        if stage.cubic != 0 {
            lift = self.polynomial(lines, &base);
        }
        for tap in RINGS[1]..MAX_TAPS.min(stage.taps as usize) {
            let value = self.tap(lines, stage.offsets[tap]);
            add_scaled(&mut lift, stage.weights[2 + tap], &lanes!(|x| value[x] - base[x]));
        }
        for back in 0..2.min(self.tile.follows as usize) {
            let earlier = self.pick_both(extra[back], lines);
            add_scaled(&mut lift, stage.weights[back], &earlier);
            if back == 0 {
                clue(4, &lanes!(|x| earlier[x].abs()));
            }
        }
        clue(5, &lanes!(|x| lift[x].abs()));
        lanes!(|x| clamp(base[x] + lift[x], -PLANE_LIMIT, PLANE_LIMIT))
    }
}

#[inline(always)]
fn is_real(lines: &[Line; 2], lane: usize) -> bool {
    lane % HALF < if lane < HALF { lines[0].real } else { lines[1].real }
}

#[inline(always)]
pub fn code(job: &mut Job, stage: &Stage, shared: Shared) {
    let part = Part::new(job.room, job.tile, stage, shared);
    let (interpolated, rows) = (job.tile.coding.mode == mode::INTERPOLATION, part.lines().div_ceil(2));
    if stage.known != 0 || !interpolated {
        for line in (0..part.lines()).map(|index| part.line(index)) {
            let misses = if interpolated { part.pick(job.extra[1], &line) } else { [0.0; HALF] };
            part.publish(&line, 0, &part.pick(job.values, &line));
            part.publish(&line, stage.sizes, &lanes!(|i| misses[i].abs()));
        }
        return;
    }
    let step = stage.quantum(job.pass.mapping.reach);
    let (inverse, ahead) = (1.0 / step, part.ahead());
    let keeps_misses = stage.level > 0 || job.pass.followed != 0;
    let reads = job.coder.encoding || job.tile.coding.mixed != 0;
    let (mut predictions, mut contexts, mut codes) =
        ([[0.0; LANES]; LANES], [[IDLE; LANES]; LANES], [[0; LANES]; LANES]);
    let mut known_lines = [[Line { z: 0, y: 0, row: 0, real: 0, first: part.lattice }; 2]; LANES];
    for first in (0..rows).step_by(LANES) {
        let (count, mut row_contexts, mut busy) = (LANES.min(rows - first), [IDLE; LANES], [0; LANES]);
        for row in 0..count {
            let lines = [part.line(2 * (first + row)), part.line(2 * (first + row) + 1)];
            for line in &lines {
                for &distance in &ahead {
                    (0..2).for_each(|half| prefetch(line.first.wrapping_offset(distance + 16 * half)));
                }
                for plane in [&*job.values, job.extra[1], job.extra[0]].into_iter().take(if job.tile.follows > 0 {
                    3
                } else {
                    1 + usize::from(keeps_misses)
                }) {
                    let row =
                        plane.as_ptr().wrapping_add(line.row + 2 * job.tile.size[1] as usize).cast::<[f32; HALF]>();
                    (0..2).for_each(|half| prefetch(row.wrapping_add(half)));
                }
            }
            known_lines[row] = lines;
            let mut scale = [stage.clues[CLUES - 1]; LANES];
            let prediction = part.forecast(
                &lines,
                [job.extra[0], job.extra[1]],
                #[inline(always)]
                |clue, row| add_scaled(&mut scale, stage.clues[clue], row),
            );
            let source = if reads { part.pick_both(job.values, &lines) } else { [0.0; LANES] };
            let live: Words = lanes!(|x| u32::from(is_real(&lines, x) & !source[x].is_nan()));
            contexts[row] = lanes!(|x| if live[x] != 0 { STAGE_MISS.at_level(level(scale[x])) } else { IDLE });
            let total: i32 = (0..LANES).map(|x| live[x] as i32 * truncate(256.0 * clamp(scale[x], 0.0, 8.0))).sum();
            if ballot(&live) != 0 {
                row_contexts[row] = STAGE_ROW.at((level(total as f32 / 4096.0) / 2).min(STAGE_ROW.count - 1), 0);
            }
            predictions[row] = prediction;
            if job.coder.encoding {
                codes[row] =
                    lanes!(|x| live[x] * zigzag(truncate(((source[x] - prediction[x]) * inverse).round_ties_even())));
                busy[row] = u32::from(ballot(&codes[row]) != 0);
            }
        }
        // Rows without a miss are skipped, so that quiet regions take little time.
        let busy = job.coder.numbers(&row_contexts, &busy);
        for row in 0..count {
            let codes = if busy[row] != 0 { job.coder.numbers(&contexts[row], &codes[row]) } else { [0; LANES] };
            let misses: Row = lanes!(|x| unzigzag(codes[x]) as f32 * step);
            let values: Row = lanes!(|x| predictions[row][x] + misses[x]);
            let (values, misses) = (values.as_chunks::<HALF>().0, misses.as_chunks::<HALF>().0);
            for half in (0..2).filter(|half| 2 * (first + row) + half < part.lines()) {
                let line = known_lines[row][half];
                part.place(job.values, &line, &values[half]);
                if keeps_misses {
                    part.place(job.extra[1], &line, &misses[half]);
                }
                part.publish(&line, 0, &values[half]);
                part.publish(&line, stage.sizes, &lanes!(|i| misses[half][i].abs()));
            }
        }
    }
}

/// Fills one probe's samples, from every fourth lane of a row, before the stage is coded.
#[inline(always)]
pub fn sample(part: &Part, reach: f32, planes: [&[Row]; 3], number: u32, samples: &mut [f32]) {
    let (tile, stage) = (part.tile, part.stage);
    let Some(row) = (number as usize / 4).checked_rem(part.lines().div_ceil(2)) else { return samples.fill(f32::NAN) };
    let (lines, mut clues) = ([part.line(2 * row), part.line(2 * row + 1)], [[0.0; LANES]; CLUES]);
    clues[CLUES - 1] = [1.0; LANES];
    let prediction = part.forecast(&lines, [planes[1], planes[2]], |clue, row| clues[clue] = *row);
    let (base, source, inverse) = (part.base(&lines), part.pick_both(planes[0], &lines), 1.0 / stage.quantum(reach));
    let earlier = [1, 2]
        .map(|back| if back <= tile.follows { part.pick_both(planes[back as usize], &lines) } else { [0.0; LANES] });
    for (sample, x) in samples.as_chunks_mut::<SAMPLE_COLUMNS>().0.iter_mut().zip((number as usize % 4..).step_by(4)) {
        if !is_real(&lines, x) || source[x].is_nan() {
            sample.fill(f32::NAN);
            continue;
        }
        let cell = lines[x / HALF].first.wrapping_add(x % HALF);
        sample[..2].copy_from_slice(&[earlier[0][x], earlier[1][x]]);
        for (slot, &offset) in sample[2..].iter_mut().zip(&stage.offsets) {
            // SAFETY: as in `tap`.
            *slot = unsafe { cell.offset(offset as isize).read() } - base[x];
        }
        sample[INPUTS] = source[x] - base[x];
        sample[INPUTS + 1..].iter_mut().zip(&clues).for_each(|(slot, clue)| *slot = clue[x]);
        sample[SAMPLE_COLUMNS - 1] = ((source[x] - prediction[x]) * inverse).round_ties_even().abs();
    }
}
