//! The predictor's wavefront. At step t lane x holds row t - x, and history is kept by step, so that each
//! neighbour of all the lanes is one run of memory. An empty row lies between planes.

use std::collections::HashMap;

use super::Job;
use super::lanes::{Floats, Row, Words, add_scaled, lanes, pinned, truncate};
use crate::codec::contexts::{IDLE, LEANING_LEVELS, LEANING_MISS, MISS, level};
use crate::codec::exact::{clamp, unzigzag, zigzag};
use crate::codec::grid::{LANES, Triple};
use crate::codec::mapping::PLANE_LIMIT;
use crate::codec::model::predictor::{
    CLASSES, CORNER, EARLIER_PLANE_TAPS, FACES, NEAR, OWN, OWN_TAPS, Weights, class_of,
};
use crate::codec::model::{Offset, radius2};

const GROUP: usize = 8;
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
    groups: Floats,
    /// For each class of row, each reference, (dz, dy) and dx: the weight of each lane's cell in its neighbour's guess.
    references: Floats,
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
            steps.push(if repeated >= LANES { steps[step - back] } else { lanes!(|g| {
                let classes: [u8; GROUP] = lanes!(|i| {
                    let row = row_class(step, g * GROUP + i).filter(|_| g * GROUP + i < width);
                    row.map_or(NO_CLASS, |row| (row + across[g * GROUP + i]) as u8)
                });
                let next = known.len() as u32;
                *known.entry(u64::from_le_bytes(classes)).or_insert(next)
            })});
        }
        let mut groups = Floats::new(known.len() * (OWN_TAPS + 1) * GROUP);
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
        let mut references = Floats::new(20 * used * 27 * LANES);
        for (index, row) in references.rows_mut::<LANES>()[..20 * used * 27].iter_mut().enumerate() {
            let (class, reference, tap) = (5 * (index / (27 * used)), index / 27 % used, index % 27);
            let guessed = |x: usize| (x + 1).checked_sub(tap % 3).filter(|&guessed| guessed < width && x < width);
            let weights = &weights.references[reference][first_class + class..];
            let weights: [f32; 5] = lanes!(|kind| weights[kind][tap]);
            *row = lanes!(|x| guessed(x).map_or(0.0, |guessed| weights[across[guessed]]));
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
    fn guess(&self, references: &[&[Row]], z: usize, y: usize) -> Row {
        let [depth, height, _] = self.size;
        let weights = &self.references.rows::<LANES>()[class_of([z, y, 0], self.size) / 5 * references.len() * 27..];
        let (mut left, mut middle, mut right) = ([0.0f32; LANES], [0.0f32; LANES], [0.0f32; LANES]);
        for (reference, weights) in references.iter().zip(weights.as_chunks::<27>().0) {
            for (index, [to_left, to_middle, to_right]) in weights.as_chunks::<3>().0.iter().enumerate() {
                // Rows outside the tile have no weight, so any row can stand for them.
                let (z, y) = ((z + index / 3).clamp(1, depth) - 1, (y + index % 3).clamp(1, height) - 1);
                let row = &reference[z * height + y];
                left = lanes!(|x| to_left[x].mul_add(row[x], left[x]));
                middle = lanes!(|x| to_middle[x].mul_add(row[x], middle[x]));
                right = lanes!(|x| to_right[x].mul_add(row[x], right[x]));
            }
        }
        let sides = [[0.0; LANES], left, right, [0.0; LANES]];
        let sides = pinned(&sides).as_flattened();
        lanes!(|x| sides[LANES - 1 + x] + sides[2 * LANES + 1 + x] + middle[x])
    }
}

/// The latest rows of a sequence, contiguous in memory.
struct Tape {
    _rows: Floats,
    kept: usize,
    /// The first lane of the first row, and of the row to be written next.
    first: *mut f32,
    next: *mut f32,
}

impl Tape {
    const SPARE: usize = 128;

    fn new(kept: usize) -> Self {
        let mut rows = Floats::new((kept + Self::SPARE + 1) * PITCH);
        let first = rows.rows_mut::<1>().as_mut_ptr().cast::<f32>().wrapping_add(GROUP);
        Self { _rows: rows, kept, first, next: first.wrapping_add(kept * PITCH) }
    }

    #[inline(always)]
    fn push(&mut self, row: &Row) {
        // SAFETY: `next` stays within the `kept + SPARE` rows that there are.
        unsafe {
            self.next.cast::<Row>().write(*row);
            self.next = self.next.add(PITCH);
            if self.next == self.first.add((self.kept + Self::SPARE) * PITCH) {
                self.first.copy_from(self.first.add(Self::SPARE * PITCH), self.kept * PITCH);
                self.next = self.first.add(self.kept * PITCH);
            }
        }
    }

    /// Reads around the next row. A distance may lead back under `kept` rows, and aside by under `GROUP` lanes.
    #[inline(always)]
    fn at(&self, distance: isize) -> &Row {
        // SAFETY: by the limits on the distance, the row lies in the tape.
        unsafe { &*self.next.offset(distance).cast() }
    }

    /// Lane x of the row `back(x)` before the last.
    #[inline(always)]
    fn diagonal(&self, back: impl Fn(usize) -> usize) -> Row {
        // Blends of whole groups are quicker than single lanes.
        let groups: [[f32; GROUP]; LANES / GROUP] = lanes!(|g| {
            let mut group = [0.0; GROUP];
            for i in 0..GROUP {
                let row = self.at(-(((back(g * GROUP + i) + 1) * PITCH) as isize));
                group = lanes!(|lane| if lane == i { row[g * GROUP + lane] } else { group[lane] });
            }
            group
        });
        bytemuck::cast(groups)
    }

    /// Rows of a tile become a step.
    #[inline(always)]
    fn skewed(&self) -> Row {
        self.diagonal(|x| x)
    }

    /// Steps become the row of the tile that the last lane has just finished.
    #[inline(always)]
    fn straightened(&self) -> Row {
        self.diagonal(|x| LANES - 1 - x)
    }

    /// A weighted sum over a fixed stencil. A tile that is one plane deep leaves out the other planes.
    #[inline(always)]
    fn sum<const N: usize>(&self, plan: &Plan, stencil: &[Offset; N], weight: impl Fn(Offset) -> f32) -> Row {
        let mut sums = [0.0; LANES];
        // Written out, so that each distance and weight is a constant.
        macro_rules! taps {
            ($($tap:literal)*) => {$(
                if let Some(&offset) = stencil.get($tap).filter(|offset| offset[0] == 0 || plan.size[0] > 1) {
                    add_scaled(&mut sums, weight(offset), self.at(plan.distance(offset)));
                }
            )*};
        }
        const { assert!(N <= 12) };
        taps!(0 1 2 3 4 5 6 7 8 9 10 11);
        sums
    }

    /// Continues sums with the lanes' own weights on some of [`OWN`].
    #[inline(always)]
    fn filter(
        &self,
        plan: &Plan,
        taps: std::ops::Range<usize>,
        groups: &[&[[f32; GROUP]; OWN_TAPS + 1]; 4],
        sums: Row,
    ) -> Row {
        let mut sums: [[f32; GROUP]; 4] = bytemuck::cast(sums);
        for tap in taps {
            let row = self.at(plan.distances[tap]);
            for g in 0..4 {
                sums[g] = lanes!(|i| groups[g][tap][i].mul_add(row[g * GROUP + i], sums[g][i]));
            }
        }
        bytemuck::cast(sums)
    }
}

/// History keeps only the upper half of a float, so that it takes little of a GPU's shared memory.
#[inline(always)]
fn upper_half(value: f32) -> f32 {
    f32::from_bits(value.to_bits() & 0xffff_0000)
}

#[inline(always)]
fn nearness(offset: Offset) -> f32 {
    1.0 / radius2(offset) as f32
}

#[inline(always)]
pub fn code(job: &mut Job, weights: &Weights, plans: &[Plan]) {
    let Some(plan) = plans.iter().find(|plan| (plan.size, plan.style) == (job.tile.extents(), job.tile.coding.style))
    else {
        return;
    };
    let ([depth, height, _], zero) = (plan.size, [0.0; LANES]);
    let (encoding, mixed, fitted) = (job.coder.encoding, job.tile.coding.mixed != 0, weights.fitted);
    let references = &job.references[..weights.references.len()];
    let kept = if depth > 1 { 2 * plan.period + 4 } else { 0 }.max(LANES + 1);
    let [mut values, mut sizes, mut advantages] = [kept; 3].map(Tape::new);
    let [mut sources, mut guesses] = [LANES + 1; 2].map(Tape::new);
    let (mut source, mut guess) = (zero, zero);

    // Each row enters a step early, so that its stores have landed when the step needs them.
    for step in 0..=plan.steps.len() {
        if encoding || mixed {
            source = sources.skewed();
            sources.push(plan.row(step).map_or(&zero, |[z, y]| &job.values[z * height + y]));
        }
        if !references.is_empty() {
            guess = guesses.skewed();
            guesses.push(&match plan.row(step) {
                Some([z, y]) => plan.guess(references, z, y),
                None => zero,
            });
        }
        let Some(groups) = step.checked_sub(1).map(|step| &plan.steps[step]) else { continue };
        let table = plan.groups.rows::<GROUP>().as_chunks::<{ OWN_TAPS + 1 }>().0;
        let groups = [
            &table[groups[0] as usize],
            &table[groups[1] as usize],
            &table[groups[2] as usize],
            &table[groups[3] as usize],
        ];
        let norm: Row =
            bytemuck::cast([groups[0][OWN_TAPS], groups[1][OWN_TAPS], groups[2][OWN_TAPS], groups[3][OWN_TAPS]]);

        let (mut smooth, mut advantage) = (guess, zero);
        if fitted {
            if depth > 1 {
                smooth = values.filter(plan, 0..EARLIER_PLANE_TAPS, &groups, smooth);
            }
            smooth = values.filter(plan, EARLIER_PLANE_TAPS..OWN_TAPS, &groups, smooth);
            advantage = advantages.sum(plan, &FACES, |_| 1.0);
        }
        let plain = values.sum(plan, &CORNER, |offset| if radius2(offset) == 2 { -1.0 } else { 1.0 });
        let size_sum = sizes.sum(plan, &NEAR, nearness);
        let smooth: Row = if fitted { lanes!(|x| clamp(smooth[x], -PLANE_LIMIT, PLANE_LIMIT)) } else { plain };
        // Each cell leans on whichever of the two predictors has missed less around it.
        let prediction: Row = lanes!(|x| {
            let trust = clamp((advantage[x] / (size_sum[x] + CALM)).mul_add(TRUST, 1.0), 0.0, 1.0);
            clamp(trust.mul_add(smooth[x] - plain[x], plain[x]), -PLANE_LIMIT, PLANE_LIMIT)
        });
        let scale: Row = lanes!(|x| DISAGREEMENT.mul_add((smooth[x] - plain[x]).abs(), size_sum[x] * norm[x]));

        let nearest: Row = lanes!(|x| prediction[x].round_ties_even());
        let sign: Row = lanes!(|x| 1f32.copysign(prediction[x] - nearest[x]));
        let contexts: Words = lanes!(|x| {
            let (level, lean) = (level(scale[x]), truncate((8.0 * (prediction[x] - nearest[x]).abs()).ceil()) as u32);
            let leaning = LEANING_MISS[0].at(lean.wrapping_sub(1).wrapping_mul(LEANING_LEVELS).wrapping_add(level), 0);
            let context = if (level < LEANING_LEVELS) & (lean > 0) { leaning } else { MISS.at_level(level) };
            if (norm[x] > 0.0) & !source[x].is_nan() { context } else { IDLE }
        });
        let mut value = source;
        if encoding {
            job.coder.numbers(&contexts, &lanes!(|x| zigzag(truncate((source[x] - nearest[x]) * sign[x]))));
        } else {
            let misses = job.coder.numbers(&contexts, &contexts);
            value = lanes!(|x| (unzigzag(misses[x]) as f32).mul_add(sign[x], nearest[x]));
        }
        // A masked cell continues its neighbours.
        let filler = if mixed { values.sum(plan, &NEAR, nearness) } else { zero };
        values.push(&lanes!(|x| if contexts[x] != IDLE { value[x] } else { (filler[x] * norm[x]).round_ties_even() }));
        sizes.push(&lanes!(|x| upper_half(if contexts[x] != IDLE {
            (value[x] - prediction[x]).abs()
        } else {
            size_sum[x] * norm[x]
        })));
        if fitted {
            // The advantage remembers some of its own past, which widens its neighbourhood at no cost.
            let gain: Row = lanes!(|x| (value[x] - plain[x]).abs() - (value[x] - smooth[x]).abs());
            advantages.push(&lanes!(|x| if contexts[x] != IDLE {
                upper_half(MEMORY.mul_add(advantage[x], (1.0 - 3.0 * MEMORY) * gain[x]))
            } else {
                0.0
            }));
        }
        if let Some([z, y]) = step.checked_sub(LANES).and_then(|row| plan.row(row)).filter(|_| !encoding || mixed) {
            job.values[z * height + y] = values.straightened();
        }
    }
}
