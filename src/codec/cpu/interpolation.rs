//! One stage of interpolation in one tile. A row of the coder holds two rows of the lattice.

use std::ops::Range;

use super::Job;
use super::lanes::{Row, Words, add_scaled, ballot, lanes, truncate};
use crate::codec::backend::{Room, Tile, mode};
use crate::codec::contexts::{IDLE, STAGE_MISS, STAGE_ROW, level};
use crate::codec::exact::{clamp, unzigzag, zigzag};
use crate::codec::grid::{LANES, per_axis};
use crate::codec::knob;
use crate::codec::mapping::PLANE_LIMIT;
use crate::codec::model::interpolation::*;

const HALF: usize = LANES / 2;

/// The lattices of every block. In a stage, each tile writes its own cells of one lattice and reads the others.
#[derive(Clone, Copy)]
pub struct Shared(pub *mut f32);

// SAFETY: see above; no cell is both written and read, or written twice.
unsafe impl Sync for Shared {}

/// The part of a lattice that a tile holds.
struct Part<'a> {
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

/// What is known of two lines' cells before they are coded.
struct Forecast {
    base: Row,
    prediction: Row,
    earlier: [Row; 2],
    clues: [Row; CLUES],
}

impl<'a> Part<'a> {
    #[inline(always)]
    fn new(room: &Room, tile: &'a Tile, stage: &'a Stage, shared: Shared) -> Self {
        let index = |cell: u32, parity: u32| (cell.div_ceil(1 << stage.level) + 1 - parity) as usize / 2;
        let extents = tile.block_size.map(|n| index(n, 0));
        let ends = per_axis(|a| tile.offset[a] + tile.size[a]);
        let real = per_axis(|a| index(ends[a], stage.parity[a]));
        let cells = per_axis(|a| index(tile.offset[a], stage.parity[a])..if ends[a] == tile.block_size[a] { extents[a] } else { real[a] });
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
        let (z, y) = (self.cells[0].start + (within / height) as usize, self.cells[1].start + (within % height) as usize);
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
        for (i, &value) in values.iter().enumerate().take(line.real) {
            row[(first + (i << (self.stage.level + 1))) % LANES] = value;
        }
    }

    /// Writes a line to the lattice, `distance` floats on, and to the halo if it is at an edge.
    #[inline(always)]
    fn publish(&self, line: &Line, distance: u32, values: &[f32; HALF]) {
        let reach = |axis: usize, cells: Range<usize>| {
            let halo = self.stage.halo[axis] as isize;
            (if cells.start == 0 { -halo } else { 0 }, if cells.end == self.extents[axis] { halo } else { 0 })
        };
        let (zs, ys, xs) = (reach(0, line.z..line.z + 1), reach(1, line.y..line.y + 1), reach(2, self.cells[2].clone()));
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
    fn forecast(&self, lines: &[Line; 2], extra: [&[Row]; 2]) -> Forecast {
        let (stage, zero) = (self.stage, [0.0; LANES]);
        let mut forecast = Forecast { base: zero, prediction: zero, earlier: [zero; 2], clues: [zero; CLUES] };
        forecast.clues[CLUES - 1] = [1.0; LANES];
        if stage.taps == 0 {
            return forecast;
        }
        let (before, after) = (self.tap(lines, stage.offsets[0]), self.tap(lines, stage.offsets[1]));
        let base: Row = lanes!(|x| 0.5 * (before[x] + after[x]));
        let (mut lift, mut spread) = (zero, zero);
        for ((earlier, plane), &weight) in forecast.earlier.iter_mut().zip(extra).zip(&stage.weights).take(self.tile.follows as usize) {
            *earlier = self.pick_both(plane, lines);
            add_scaled(&mut lift, weight, earlier);
        }
        for (&offset, &weight) in stage.offsets.iter().zip(&stage.weights[2..]).take(stage.taps as usize) {
            let value = self.tap(lines, offset);
            add_scaled(&mut lift, weight, &lanes!(|x| value[x] - base[x]));
        }
        for &offset in &stage.offsets[..RINGS[1]] {
            let value = self.tap(lines, offset);
            spread = lanes!(|x| spread[x] + (value[x] - base[x]).abs());
        }
        for ring in 0..RINGS.len() {
            let mut sum = zero;
            for &offset in &stage.offsets[if ring == 0 { 0 } else { RINGS[ring - 1] }..RINGS[ring]] {
                let size = self.tap(lines, offset + stage.sizes as i32);
                sum = lanes!(|x| sum[x] + size[x]);
            }
            forecast.clues[ring] = sum;
        }
        forecast.clues[3] = spread;
        forecast.clues[4] = lanes!(|x| lift[x].abs());
        forecast.clues[5] = lanes!(|x| forecast.earlier[0][x].abs());
        Forecast { base, prediction: lanes!(|x| clamp(base[x] + lift[x], -PLANE_LIMIT, PLANE_LIMIT)), ..forecast }
    }
}

#[inline(always)]
fn is_real(lines: &[Line; 2], lane: usize) -> bool {
    lane % HALF < if lane < HALF { lines[0].real } else { lines[1].real }
}

/// The whole number of steps that brings a miss within `reach`, or none if none is needed.
#[inline(always)]
fn quantise(miss: f32, inverse: f32, rounding: f32) -> i32 {
    truncate(miss.mul_add(inverse, rounding.copysign(miss)))
}

#[inline(always)]
fn rounding(stage: &Stage) -> f32 {
    (1.0 - 0.5 / stage.step).max(knob(11, 0.4))
        .min(0.5)
        .max(1.0 - 0.5 / stage.step)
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
    let step = 2.0 * job.pass.mapping.reach * stage.step;
    let (inverse, rounding) = (1.0 / step, rounding(stage));
    let reads = job.coder.encoding || job.tile.coding.mixed != 0;
    let (mut predictions, mut contexts, mut codes) = ([[0.0; LANES]; LANES], [[IDLE; LANES]; LANES], [[0; LANES]; LANES]);
    for first in (0..rows).step_by(LANES) {
        let (count, mut row_contexts, mut busy) = (LANES.min(rows - first), [IDLE; LANES], [0; LANES]);
        for row in 0..count {
            let lines = [part.line(2 * (first + row)), part.line(2 * (first + row) + 1)];
            let forecast = part.forecast(&lines, [job.extra[0], job.extra[1]]);
            let mut scale = [0.0; LANES];
            for (&weight, clue) in stage.clues.iter().zip(&forecast.clues) {
                add_scaled(&mut scale, weight, clue);
            }
            let source = if reads { part.pick_both(job.values, &lines) } else { [0.0; LANES] };
            let live: Words = lanes!(|x| u32::from(is_real(&lines, x) & !source[x].is_nan()));
            contexts[row] = lanes!(|x| if live[x] != 0 { STAGE_MISS.at_level(level(scale[x])) } else { IDLE });
            let total: i32 = (0..LANES).map(|x| live[x] as i32 * truncate(256.0 * clamp(scale[x], 0.0, 8.0))).sum();
            if ballot(&live) != 0 {
                row_contexts[row] = STAGE_ROW.at((level(total as f32 / 4096.0) / 2).min(STAGE_ROW.count - 1), 0);
            }
            predictions[row] = forecast.prediction;
            if job.coder.encoding {
                codes[row] = lanes!(|x| live[x] * zigzag(quantise(source[x] - forecast.prediction[x], inverse, rounding)));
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
                let line = part.line(2 * (first + row) + half);
                part.place(job.values, &line, &values[half]);
                part.place(job.extra[1], &line, &misses[half]);
                part.publish(&line, 0, &values[half]);
                part.publish(&line, stage.sizes, &lanes!(|i| misses[half][i].abs()));
            }
        }
    }
}

/// Fills one probe's samples, from every fourth lane of a row, before the stage is coded.
#[inline(always)]
pub fn sample(room: &Room, tile: &Tile, stage: &Stage, reach: f32, planes: [&[Row]; 3], shared: Shared, number: u32, samples: &mut [f32]) {
    let part = Part::new(room, tile, stage, shared);
    samples.fill(f32::NAN);
    let Some(row) = (number as usize / 4).checked_rem(part.lines().div_ceil(2)) else { return };
    let lines = [part.line(2 * row), part.line(2 * row + 1)];
    let (forecast, source) = (part.forecast(&lines, [planes[1], planes[2]]), part.pick_both(planes[0], &lines));
    let lanes = (number as usize % 4..LANES).step_by(4);
    let samples = samples.as_chunks_mut::<SAMPLE_COLUMNS>().0;
    for (tap, &offset) in stage.offsets.iter().enumerate() {
        let value = part.tap(&lines, offset);
        samples.iter_mut().zip(lanes.clone()).for_each(|(sample, x)| sample[2 + tap] = value[x] - forecast.base[x]);
    }
    for (sample, x) in samples.iter_mut().zip(lanes) {
        sample[..2].copy_from_slice(&forecast.earlier.map(|earlier| earlier[x]));
        sample[INPUTS] = source[x] - forecast.base[x];
        sample[INPUTS + 1..][..CLUES].iter_mut().zip(&forecast.clues).for_each(|(slot, clue)| *slot = clue[x]);
        let steps = quantise(source[x] - forecast.prediction[x], 1.0 / (2.0 * reach * stage.step), rounding(stage));
        sample[SAMPLE_COLUMNS - 1] = steps.abs() as f32;
        if !is_real(&lines, x) || source[x].is_nan() {
            sample.fill(f32::NAN);
        }
    }
}
