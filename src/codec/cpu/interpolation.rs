//! One stage of interpolation. A row of the coder holds two lines of the lattice.

use super::Job;
use super::coder::{level, levels};
use super::isa::Isa;
use super::lanes::{Row, Words, lanes, prefetch};
use super::lattice::{HALF, Half, Line, Part, Shared};
use super::vector::{Floats, Ints};
use crate::codec::backend::mode;
use crate::codec::contexts::{IDLE, STAGE_MISS, STAGE_ROW};
use crate::codec::grid::LANES;
use crate::codec::mapping::PLANE_LIMIT;
use crate::codec::model::interpolation::*;

impl Part<'_> {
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
