//! One stage of interpolation in one tile. A row of the coder holds two rows of the lattice.

use std::ops::Range;

use super::Job;
use super::coder::{level, levels};
use super::isa::Isa;
use super::lanes::{Row, Words, forgotten, lanes, prefetch};
use super::vector::{Floats, Ints};
use crate::codec::backend::{Room, Tile, mode};
use crate::codec::contexts::{IDLE, STAGE_MISS, STAGE_ROW};
use crate::codec::grid::{LANES, per_axis};
use crate::codec::mapping::PLANE_LIMIT;
use crate::codec::model::interpolation::*;

const HALF: usize = LANES / 2;
type Half<S> = Floats<S, 2>;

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
    /// The lane of the tile that holds each line's first cell.
    first_lane: usize,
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
        let part = Self { stage, tile, lattice, cells, real, extents, first_lane: 0 };
        Self { first_lane: part.position(2, part.cells[2].start), ..part }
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
    fn pick<S: Isa>(&self, isa: S, plane: &[Row], line: &Line) -> Half<S> {
        let (row, first, width) = (&plane[line.row], self.first_lane, self.tile.size[2] as usize);
        if self.stage.level == 0 && first < 2 && width == LANES {
            return Floats::load(isa, row).alternate(first as u32);
        }
        let cells: [f32; HALF] = lanes!(|i| row[(first + (i << (self.stage.level + 1))).min(width - 1) % LANES]);
        Half::load(isa, &cells)
    }

    #[inline(always)]
    fn pick_both<S: Isa>(&self, isa: S, plane: &[Row], [upper, lower]: &[Line; 2]) -> Floats<S> {
        Floats::joined(self.pick(isa, plane, upper), self.pick(isa, plane, lower))
    }

    #[inline(always)]
    fn place<S: Isa>(&self, isa: S, plane: &mut [Row], line: &Line, values: Half<S>) {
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
    fn tap<S: Isa>(&self, isa: S, lines: &[Line; 2], distance: i32) -> Floats<S> {
        // SAFETY: taps stay within the halo of earlier lattices, which have room for a whole row after them.
        let half = |line: &Line| unsafe { &*line.first.offset(distance as isize).cast::<[f32; HALF]>() };
        Floats::joined(Half::load(isa, half(&lines[0])), Half::load(isa, half(&lines[1])))
    }

    #[inline(always)]
    fn base<S: Isa>(&self, isa: S, lines: &[Line; 2]) -> Floats<S> {
        (self.tap(isa, lines, self.stage.offsets[0]) + self.tap(isa, lines, self.stage.offsets[1])) * 0.5
    }

    /// What a polynomial along the axis of the base's pair adds to the base.
    #[inline(always)]
    fn polynomial<S: Isa>(&self, isa: S, lines: &[Line; 2], base: Floats<S>) -> Floats<S> {
        let (stage, mut lift) = (self.stage, Floats::splat(isa, 0.0));
        let axis = stage.parity.iter().rposition(|&parity| parity == 1).unwrap_or(0);
        let (before, pitch) = (stage.offsets[0].min(stage.offsets[1]), *stage.pitch.get(axis).unwrap_or(&1) as i32);
        let cells = match axis {
            0 => by_line(isa, [lines[0].z, lines[1].z]),
            1 => by_line(isa, [lines[0].y, lines[1].y]),
            _ => (Ints::indices(isa) & (HALF as u32 - 1)) + self.cells[2].start as u32,
        };
        let last = Ints::splat(isa, self.extents[axis] as u32 - 1);
        let kinds = cells.min(1) * 3 + (last - cells.min(last)).min(2);
        for tap in 0..4 {
            let weights = lanes!(|kind| POLYNOMIALS.as_flattened().get(kind).map_or(0, |own| own[tap].to_bits()));
            let weights = Floats::new(isa, lanes!(|g| isa.permute(weights, kinds.groups[g])));
            lift = (self.tap(isa, lines, before + (tap as i32 - 1) * pitch) - base).mul_add(weights, lift);
        }
        lift
    }

    /// Predicts two lines' cells, and hands over each clue but the last, in order.
    #[inline(always)]
    fn forecast<S: Isa>(
        &self,
        isa: S,
        lines: &[Line; 2],
        extra: [&[Row]; 2],
        mut clue: impl FnMut(usize, Floats<S>),
    ) -> Floats<S> {
        let (stage, zero) = (self.stage, Floats::splat(isa, 0.0));
        if stage.taps == 0 {
            return zero;
        }
        for ring in 0..RINGS.len() {
            let mut sum = zero;
            for &offset in &stage.offsets[if ring == 0 { 0 } else { RINGS[ring - 1] }..RINGS[ring]] {
                sum = sum + self.tap(isa, lines, offset + stage.sizes as i32);
            }
            clue(ring, sum);
        }
        let (base, mut lift, mut spread) = (self.base(isa, lines), zero, zero);
        for tap in 0..RINGS[1] {
            let value = self.tap(isa, lines, stage.offsets[tap]) - base;
            (lift, spread) = (value.mul_add(stage.weights[2 + tap], lift), spread + value.abs());
        }
        clue(3, spread);
        if stage.cubic != 0 {
            lift = self.polynomial(isa, lines, base);
        }
        for tap in RINGS[1]..MAX_TAPS.min(stage.taps as usize) {
            lift = (self.tap(isa, lines, stage.offsets[tap]) - base).mul_add(stage.weights[2 + tap], lift);
        }
        for back in 0..2.min(self.tile.follows as usize) {
            let earlier = self.pick_both(isa, extra[back], lines);
            lift = earlier.mul_add(stage.weights[back], lift);
            if back == 0 {
                clue(4, earlier.abs());
            }
        }
        clue(5, lift.abs());
        (base + lift).clamp(-PLANE_LIMIT, PLANE_LIMIT)
    }
}

/// One number for the lanes of each of a row's two lines.
#[inline(always)]
fn by_line<S: Isa>(isa: S, [upper, lower]: [usize; 2]) -> Ints<S> {
    Ints::joined(Ints::splat(isa, upper as u32), Ints::splat(isa, lower as u32))
}

/// The lanes that have a cell to code.
#[inline(always)]
fn live<S: Isa>(isa: S, lines: &[Line; 2], source: Floats<S>) -> Ints<S> {
    (Ints::indices(isa) & (HALF as u32 - 1)).less(by_line(isa, [lines[0].real, lines[1].real])) & source.equal(source)
}

/// A row between its forecast and its coding.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Pending {
    predictions: Row,
    contexts: Words,
    codes: Words,
    lines: [Line; 2],
}

/// One tile's way through a stage. Rows are forecast and coded [`LANES`] at a time.
struct Walk<'a, 'b> {
    job: &'a mut Job<'b>,
    part: Part<'a>,
    rows: Vec<Pending>,
    /// Each row's context, and whether it has a miss. Rows without are skipped, so quiet regions take little time.
    contexts: Words,
    busy: Words,
}

impl Walk<'_, '_> {
    fn keeps_misses(&self) -> bool {
        self.part.stage.level > 0 || self.job.pass.followed != 0
    }

    #[inline(always)]
    fn forecast<S: Isa>(&mut self, isa: S, row: usize, ahead: &[isize]) {
        let (job, part, stage) = (&*self.job, &self.part, self.part.stage);
        let lines = [part.line(2 * row), part.line(2 * row + 1)];
        let planes = if job.tile.follows > 0 { 3 } else { 1 + usize::from(self.keeps_misses()) };
        for line in &lines {
            ahead.iter().for_each(|&distance| prefetch(line.first.wrapping_offset(distance + HALF as isize)));
            for plane in [&*job.values, job.extra[1], job.extra[0]].into_iter().take(planes) {
                let row = plane.as_ptr().wrapping_add(line.row + 2 * job.tile.size[1] as usize).cast::<[f32; HALF]>();
                (0..2).for_each(|half| prefetch(row.wrapping_add(half)));
            }
        }
        let mut scale = Floats::splat(isa, stage.clues[CLUES - 1]);
        let prediction = part.forecast(
            isa,
            &lines,
            [job.extra[0], job.extra[1]],
            #[inline(always)]
            |clue, row| scale = row.mul_add(stage.clues[clue], scale),
        );
        let reads = job.coder.encoding || job.tile.coding.mixed != 0;
        let source = if reads { part.pick_both(isa, job.values, &lines) } else { prediction };
        let live = live(isa, &lines, source);
        let total = (scale.clamp(0.0, 8.0) * 256.0).to_ints().only(live).sum();
        if live.ballot() != 0 {
            let index = (level(isa, total as f32 / 4096.0) / 2).min(STAGE_ROW.count - 1);
            self.contexts[row % LANES] = STAGE_ROW.at(index, 0);
        }
        let steps = (source - prediction) * (1.0 / stage.quantum(job.pass.mapping.reach));
        let (contexts, codes) = (STAGE_MISS.at_levels(levels(scale)), steps.round().truncate().zigzag().only(live));
        self.busy[row % LANES] = u32::from(codes.equal(0).ballot() != u32::MAX);
        let contexts = contexts.only(live).array();
        self.rows.push(Pending { predictions: prediction.array(), contexts, codes: codes.array(), lines });
    }

    /// Codes the pending rows, of which `first` is the first.
    #[inline(always)]
    fn code<S: Isa>(&mut self, isa: S, first: usize) {
        let (keeps_misses, job, part) = (self.keeps_misses(), &mut *self.job, &self.part);
        let step = part.stage.quantum(job.pass.mapping.reach);
        let busy = job.coder.numbers(&self.contexts, &self.busy);
        for (index, row) in self.rows.iter().enumerate() {
            let codes = if busy[index] != 0 { job.coder.numbers(&row.contexts, &row.codes) } else { [0; LANES] };
            let misses = Ints::load(isa, &codes).unzigzag().to_floats() * step;
            let (values, misses) = ((Floats::load(isa, &row.predictions) + misses).halves(), misses.halves());
            for half in 0..2.min(part.lines() - 2 * (first + index)) {
                let line = &row.lines[half];
                part.place(isa, job.values, line, values[half]);
                if keeps_misses {
                    part.place(isa, job.extra[1], line, misses[half]);
                }
                part.publish(line, 0, &values[half].array());
                part.publish(line, part.stage.sizes, &misses[half].abs().array());
            }
        }
        self.rows.clear();
        self.contexts = [IDLE; LANES];
    }
}

/// Runs a stage on tiles that lie side by side, whose taps share cache lines.
#[inline(always)]
pub fn code<S: Isa>(isa: S, jobs: &mut [Job], stage: &Stage, shared: Shared) {
    let mut walks = Vec::with_capacity(jobs.len());
    for job in jobs {
        let (part, interpolated) =
            (Part::new(job.room, job.tile, stage, shared), job.tile.coding.mode == mode::INTERPOLATION);
        if stage.known == 0 && interpolated {
            let rows = Vec::with_capacity(LANES.min(part.lines()));
            walks.push(Walk { job, part, rows, contexts: [IDLE; LANES], busy: [0; LANES] });
            continue;
        }
        for index in 0..part.lines() {
            let line = part.line(index);
            let misses = if interpolated { part.pick(isa, job.extra[1], &line) } else { Half::splat(isa, 0.0) };
            part.publish(&line, 0, &part.pick(isa, job.values, &line).array());
            part.publish(&line, stage.sizes, &misses.abs().array());
        }
    }
    walks.retain(|walk| walk.part.lines() > 0);
    let Some(part) = walks.first().map(|walk| &walk.part) else { return };
    let (rows, ahead) = (part.lines().div_ceil(2), part.ahead());
    for first in (0..rows).step_by(LANES) {
        for row in first..rows.min(first + LANES) {
            for walk in &mut walks {
                walk.forecast(isa, row, &ahead);
            }
        }
        for walk in &mut walks {
            walk.code(isa, first);
        }
    }
}

/// Fills one probe's samples, from every fourth lane of a row, before the stage is coded.
#[inline(always)]
pub fn sample<S: Isa>(isa: S, part: &Part, reach: f32, planes: [&[Row]; 3], number: u32, samples: &mut [f32]) {
    let (tile, stage) = (part.tile, part.stage);
    let Some(row) = (number as usize / 4).checked_rem(part.lines().div_ceil(2)) else { return samples.fill(f32::NAN) };
    let (lines, mut clues) = ([part.line(2 * row), part.line(2 * row + 1)], [[0.0; LANES]; CLUES]);
    clues[CLUES - 1] = [1.0; LANES];
    let prediction = part.forecast(
        isa,
        &lines,
        [planes[1], planes[2]],
        #[inline(always)]
        |clue, row| clues[clue] = row.array(),
    );
    let (base, source) = (part.base(isa, &lines), part.pick_both(isa, planes[0], &lines));
    let sizes: Row = ((source - prediction) * (1.0 / stage.quantum(reach))).round().abs().array();
    let (live, target, base): (_, Row, Row) =
        (live(isa, &lines, source).ballot(), (source - base).array(), base.array());
    let mut earlier = [[0.0; LANES]; 2];
    for back in 0..2.min(tile.follows as usize) {
        earlier[back] = part.pick_both(isa, planes[1 + back], &lines).array();
    }
    for (sample, x) in samples.as_chunks_mut::<SAMPLE_COLUMNS>().0.iter_mut().zip((number as usize % 4..).step_by(4)) {
        if live >> x & 1 == 0 {
            sample.fill(f32::NAN);
            continue;
        }
        let cell = lines[x / HALF].first.wrapping_add(x % HALF);
        sample[..2].copy_from_slice(&[earlier[0][x], earlier[1][x]]);
        for (slot, &offset) in sample[2..].iter_mut().zip(&stage.offsets) {
            // SAFETY: as in `tap`.
            *slot = unsafe { cell.offset(offset as isize).read() } - base[x];
        }
        sample[INPUTS] = target[x];
        sample[INPUTS + 1..].iter_mut().zip(&clues).for_each(|(slot, clue)| *slot = clue[x]);
        sample[SAMPLE_COLUMNS - 1] = sizes[x];
    }
}
