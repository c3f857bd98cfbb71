//! The predictor's wavefront. At step t lane x holds row t - x, and history is kept by step, so that each
//! neighbour of all the lanes is one run of memory. An empty row lies between planes.

use std::collections::HashMap;

use super::Job;
use super::coder::levels;
use super::isa::{GROUP, Isa};
use super::lanes::{Row, lanes, unrolled};
use super::scratch::Aligned;
use super::vector::{Floats, Ints};
use crate::codec::contexts::{CONTEXT_SHIFT, LEANING_LEVELS, LEANING_MISS, MISS};
use crate::codec::grid::{LANES, Triple};
use crate::codec::mapping::PLANE_LIMIT;
use crate::codec::model::predictor::{
    CLASSES, CORNER, EARLIER_PLANE_TAPS, FACES, NEAR, OWN, OWN_TAPS, Weights, class_of, lorenzo,
};
use crate::codec::model::{Offset, radius2};

/// A row of history has zeros before its lanes, which are also those after the last row's.
const PITCH: usize = LANES + GROUP;
const NO_CLASS: u8 = u8::MAX;
/// How quickly a cell turns from the fitted filter to Lorenzo's, and the misses below which it hardly does.
const TRUST: f32 = 2.0;
const CALM: f32 = 0.3;
/// The share of each neighbour's advantage that a cell's own keeps.
const MEMORY: f32 = 0.25;
/// The share of the gap between the two predictors that adds to the expected miss.
const DISAGREEMENT: f32 = 0.1;

/// Each lane's weights at each step of a tile of one size. Few groups of lanes differ, so they stay in cache.
pub struct Plan {
    size: Triple,
    style: u32,
    period: usize,
    /// The (z, y) of each row, with the empty ones between planes.
    rows: Vec<Option<[u16; 2]>>,
    distances: [isize; OWN_TAPS],
    steps: Vec<[u32; LANES / GROUP]>,
    groups: Aligned,
    /// For each class of row, each reference, (dz, dy) and dx: the weight of each lane's cell in its neighbour's guess.
    references: Aligned,
}

impl Plan {
    pub fn new(weights: &Weights, size @ [depth, height, width]: Triple, style: u32) -> Self {
        let first_class = style as usize * CLASSES;
        let period = (height + 1).max(4);
        let across: [usize; LANES] = lanes!(|x| if x < width { class_of([0, 0, x], size) } else { 0 });
        let rows: Vec<_> = (0..depth * period)
            .map(|r| (r % period < height).then(|| [(r / period) as u16, (r % period) as u16]))
            .collect();
        let row_classes: Vec<_> =
            rows.iter().map(|row| row.map(|[z, y]| class_of([z.into(), y.into(), 0], size))).collect();
        let (mut known, mut steps) = (HashMap::new(), Vec::<[u32; LANES / GROUP]>::new());
        let row_class = |step: usize, lane: usize| *row_classes.get(step.checked_sub(lane)?)?;
        let mut repeated = 0;
        for step in 0..(depth - 1) * period + height + LANES - 1 {
            // Away from the ends, a step is like that of the plane before; in a strip, like the last.
            let back = if depth > 1 { period } else { 1 };
            repeated = if step >= back && row_class(step, 0) == row_class(step, back) { repeated + 1 } else { 0 };
            steps.push(if repeated >= LANES {
                steps[step - back]
            } else {
                lanes!(|g| {
                    let classes: [u8; GROUP] = lanes!(|i| {
                        let row = row_class(step, g * GROUP + i).filter(|_| g * GROUP + i < width);
                        row.map_or(NO_CLASS, |row| (row + across[g * GROUP + i]) as u8)
                    });
                    let next = known.len() as u32;
                    *known.entry(u64::from_le_bytes(classes)).or_insert(next)
                })
            });
        }
        let mut groups = Aligned::new(known.len() * (OWN_TAPS + 1) * GROUP);
        for (classes, index) in known {
            let table = &mut groups.rows_mut::<GROUP>()[index as usize * (OWN_TAPS + 1)..];
            for (lane, class) in classes.to_le_bytes().into_iter().enumerate().filter(|&(_, class)| class != NO_CLASS) {
                table
                    .iter_mut()
                    .zip(weights.own[first_class + usize::from(class)])
                    .for_each(|(row, weight)| row[lane] = weight);
            }
        }
        let used = weights.references.len();
        let mut references = Aligned::new(20 * used * 27 * LANES);
        for (index, row) in references.rows_mut::<LANES>()[..20 * used * 27].iter_mut().enumerate() {
            let (class, reference, tap) = (5 * (index / (27 * used)), index / 27 % used, index % 27);
            let weights = &weights.references[reference][first_class + class..];
            // A cell's part goes to the cell on its right, to itself, or to the one on its left.
            let (skipped, kinds) = (usize::from(tap % 3 == 2), &across[..width][usize::from(tap % 3 == 0)..]);
            row[skipped..width].iter_mut().zip(kinds).for_each(|(weight, &kind)| *weight = weights[kind][tap]);
        }
        let plan = Self { size, style, period, rows, distances: [0; OWN_TAPS], steps, groups, references };
        Self { distances: OWN.map(|offset| plan.distance(offset)), ..plan }
    }

    #[inline(always)]
    fn row(&self, index: usize) -> Option<[usize; 2]> {
        (*self.rows.get(index)?).map(|[z, y]| [z.into(), y.into()])
    }

    /// How far back in history a neighbour is, in floats.
    #[inline(always)]
    fn distance(&self, [z, y, x]: Offset) -> isize {
        (z as isize * self.period as isize + (y + x) as isize) * PITCH as isize + x as isize
    }

    /// The references' part in the predictions of one row.
    #[inline(always)]
    fn guess<S: Isa>(&self, isa: S, references: &[&[Row]], z: usize, y: usize) -> Floats<S> {
        let [depth, height, _] = self.size;
        let weights = &self.references.rows::<LANES>()[class_of([z, y, 0], self.size) / 5 * references.len() * 27..];
        let [mut left, mut middle, mut right] = [Floats::<S>::splat(isa, 0.0); 3];
        // Rows outside the tile have no weight, so any row can stand for them.
        let (zs, ys) = ([z.max(1) - 1, z, (z + 1).min(depth - 1)], [y.max(1) - 1, y, (y + 1).min(height - 1)]);
        for (reference, weights) in references.iter().zip(weights.as_chunks::<27>().0) {
            for (z, weights) in zs.into_iter().zip(weights.as_chunks::<9>().0) {
                for (y, [to_left, to_middle, to_right]) in ys.into_iter().zip(weights.as_chunks::<3>().0) {
                    let row = Floats::load(isa, &reference[z * height + y]);
                    left = row.mul_add(Floats::load(isa, to_left), left);
                    middle = row.mul_add(Floats::load(isa, to_middle), middle);
                    right = row.mul_add(Floats::load(isa, to_right), right);
                }
            }
        }
        let lane = Ints::indices(isa);
        left.neighbours()[0].only(!lane.equal(0)) + right.neighbours()[1].only(lane.less(LANES as u32 - 1)) + middle
    }
}

/// The latest rows of a sequence, contiguous in memory.
struct Tape<S> {
    isa: S,
    _rows: Aligned,
    kept: usize,
    /// The first lane of the first row, and of the row to be written next.
    first: *mut f32,
    next: *mut f32,
}

impl<S: Isa> Tape<S> {
    const SPARE: usize = 128;

    fn new(isa: S, kept: usize) -> Self {
        let mut rows = Aligned::new((kept + Self::SPARE + 1) * PITCH);
        let first = rows.rows_mut::<1>().as_mut_ptr().cast::<f32>().wrapping_add(GROUP);
        Self { isa, _rows: rows, kept, first, next: first.wrapping_add(kept * PITCH) }
    }

    #[inline(always)]
    fn push(&mut self, row: Floats<S>) {
        // SAFETY: `next` stays within the `kept + SPARE` rows that there are.
        unsafe {
            self.next.cast::<Row>().write(row.array());
            self.next = self.next.add(PITCH);
            if self.next == self.first.add((self.kept + Self::SPARE) * PITCH) {
                self.first.copy_from(self.first.add(Self::SPARE * PITCH), self.kept * PITCH);
                self.next = self.first.add(self.kept * PITCH);
            }
        }
    }

    /// Reads around the next row. A distance may lead back under `kept` rows, and aside by under `GROUP` lanes.
    #[inline(always)]
    fn at(&self, distance: isize) -> Floats<S> {
        // SAFETY: by the limits on the distance, the row lies in the tape.
        Floats::load(self.isa, unsafe { &*self.next.offset(distance).cast::<Row>() })
    }

    /// Lane x of the row `back(x)` before the last.
    #[inline(always)]
    fn diagonal(&self, back: impl Fn(usize) -> usize) -> Floats<S> {
        let (mut row, within) = (Floats::splat(self.isa, 0.0), Ints::indices(self.isa) & 7);
        // Blends of whole groups are quicker than single lanes.
        unrolled!(i < GROUP, {
            let groups = lanes!(|g| self.at(-(((back(g * GROUP + i) + 1) * PITCH) as isize)).groups[g]);
            row = Floats::new(self.isa, groups).or_else(within.equal(i as u32), row);
        });
        row
    }

    /// Rows of a tile become a step.
    #[inline(always)]
    fn skewed(&self) -> Floats<S> {
        self.diagonal(|x| x)
    }

    /// Steps become the row of the tile that the last lane has just finished.
    #[inline(always)]
    fn straightened(&self) -> Floats<S> {
        self.diagonal(|x| LANES - 1 - x)
    }

    /// A weighted sum over a fixed stencil. A tile that is one plane deep leaves out the other planes.
    #[inline(always)]
    fn sum<const N: usize>(&self, plan: &Plan, stencil: &[Offset; N], weight: impl Fn(Offset) -> f32) -> Floats<S> {
        let mut sums = Floats::splat(self.isa, 0.0);
        unrolled!(tap < N, {
            if stencil[tap][0] == 0 || plan.size[0] > 1 {
                sums = self.at(plan.distance(stencil[tap])).mul_add(weight(stencil[tap]), sums);
            }
        });
        sums
    }

    /// Continues sums with the lanes' own weights on [`OWN`], from the tap `first`.
    #[inline(always)]
    fn filter(
        &self,
        plan: &Plan,
        first: usize,
        groups: &[&Weighting; LANES / GROUP],
        mut sums: Floats<S>,
    ) -> Floats<S> {
        for tap in first..OWN_TAPS {
            sums = self.at(plan.distances[tap]).mul_add(weights_on(self.isa, groups, tap), sums);
        }
        sums
    }
}

/// A group of lanes' [`Weights::own`].
type Weighting = [[f32; GROUP]; OWN_TAPS + 1];

#[inline(always)]
fn weights_on<S: Isa>(isa: S, groups: &[&Weighting; LANES / GROUP], tap: usize) -> Floats<S> {
    Floats::new(isa, lanes!(|g| bytemuck::cast(groups[g][tap])))
}

/// History keeps only the upper half of a float, so that it takes little of a GPU's shared memory.
#[inline(always)]
fn upper_half<S: Isa>(values: Floats<S>) -> Floats<S> {
    (values.bits::<u32>() & 0xffff_0000).bits()
}

#[inline(always)]
fn nearness(offset: Offset) -> f32 {
    1.0 / radius2(offset) as f32
}

#[inline(always)]
pub fn code<S: Isa>(isa: S, job: &mut Job, weights: &Weights, plans: &[Plan]) {
    let Some(plan) = plans.iter().find(|plan| (plan.size, plan.style) == (job.tile.extents(), job.tile.coding.style))
    else {
        return;
    };
    let ([depth, height, _], zero) = (plan.size, Floats::<S>::splat(isa, 0.0));
    let (encoding, mixed, fitted) = (job.coder.encoding, job.tile.coding.mixed != 0, weights.fitted);
    let references = &job.references[..weights.references.len()];
    let kept = if depth > 1 { 2 * plan.period + 4 } else { 0 }.max(LANES + 1);
    let [mut values, mut sizes, mut advantages] = [kept; 3].map(|kept| Tape::new(isa, kept));
    let [mut sources, mut guesses] = [LANES + 1; 2].map(|kept| Tape::new(isa, kept));
    let table = plan.groups.rows::<GROUP>().as_chunks::<{ OWN_TAPS + 1 }>().0;

    // Each row enters a step early, so that its stores have landed when the step needs them.
    for step in 0..=plan.steps.len() {
        let (mut source, mut smooth, mut advantage) = (zero, zero, zero);
        if encoding || mixed {
            source = sources.skewed();
            sources.push(match plan.row(step) {
                Some([z, y]) => Floats::load(isa, &job.values[z * height + y]),
                None => zero,
            });
        }
        if !references.is_empty() {
            smooth = guesses.skewed();
            guesses.push(match plan.row(step) {
                Some([z, y]) => plan.guess(isa, references, z, y),
                None => zero,
            });
        }
        let Some(&[a, b, c, d]) = step.checked_sub(1).map(|step| &plan.steps[step]) else { continue };
        let groups = [&table[a as usize], &table[b as usize], &table[c as usize], &table[d as usize]];
        let norm = weights_on(isa, &groups, OWN_TAPS);

        if fitted {
            smooth = values.filter(plan, if depth > 1 { 0 } else { EARLIER_PLANE_TAPS }, &groups, smooth);
        }
        let plain = values.sum(plan, &CORNER, lorenzo);
        let size_sum = sizes.sum(plan, &NEAR, nearness);
        let (mut prediction, mut scale) = (plain, size_sum * norm);
        if fitted {
            (smooth, advantage) = (smooth.clamp(-PLANE_LIMIT, PLANE_LIMIT), advantages.sum(plan, &FACES, |_| 1.0));
            // Each cell leans on whichever of the two predictors has missed less around it.
            let trust = (advantage / (size_sum + CALM)).mul_add(TRUST, 1.0).clamp(0.0, 1.0);
            prediction = trust.mul_add(smooth - plain, plain);
            scale = (smooth - plain).abs().mul_add(DISAGREEMENT, scale);
        }
        let prediction = prediction.clamp(-PLANE_LIMIT, PLANE_LIMIT);

        let nearest = prediction.round();
        let (sign, levels) = ((prediction - nearest).signing(1.0), levels(scale));
        let lean = ((prediction - nearest).abs() * 8.0).ceil().to_ints();
        let leaning = (lean * LEANING_LEVELS + levels + (LEANING_MISS[0].first - LEANING_LEVELS)) << CONTEXT_SHIFT;
        let live = zero.less(norm) & source.equal(source);
        let contexts = leaning.or_else(levels.less(LEANING_LEVELS) & !lean.equal(0), MISS.at_levels(levels)).only(live);
        let misses = job.coder.row(isa, contexts, ((source - nearest) * sign).truncate().zigzag());
        let value = if encoding { source } else { misses.unzigzag().to_floats().mul_add(sign, nearest) };

        // A masked cell continues its neighbours.
        let filler = if mixed { (values.sum(plan, &NEAR, nearness) * norm).round() } else { zero };
        values.push(value.or_else(live, filler));
        sizes.push(upper_half((value - prediction).abs().or_else(live, size_sum * norm)));
        if fitted {
            // The advantage remembers some of its own past, which widens its neighbourhood at no cost.
            let gain = (value - plain).abs() - (value - smooth).abs();
            advantages.push(upper_half(advantage.mul_add(MEMORY, gain * (1.0 - 3.0 * MEMORY))).only(live));
        }
        if let Some([z, y]) = step.checked_sub(LANES).and_then(|row| plan.row(row)).filter(|_| !encoding || mixed) {
            job.values[z * height + y] = values.straightened().array();
        }
    }
}
