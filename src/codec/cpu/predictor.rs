//! The predictor's wavefront. At step t lane x holds row t - x, and history is kept by step, so that each
//! neighbour of all the lanes is one run of memory. An empty row lies between planes.

use std::collections::HashMap;

use super::Job;
use super::lanes::{Floats, Row, Words, add_scaled, lanes, truncate};
use crate::codec::contexts::{COUNT_SHIFT, IDLE, LEANING_LEVELS, LEANING_MISS, MISS, level, raw_bits};
use crate::codec::exact::{clamp, unzigzag, zigzag};
use crate::codec::grid::{LANES, Triple};
use crate::codec::knob;
use crate::codec::mapping::PLANE_LIMIT;
use crate::codec::model::predictor::{NEAR, OWN, OWN_TAPS, Weights, class_of};
use crate::codec::model::{Offset, radius2};

const GROUP: usize = 8;
/// A row of history has zeros before its lanes, which are also those after the last row's.
const PITCH: usize = LANES + GROUP;
const NO_CLASS: u8 = u8::MAX;

/// Each lane's weights at each step of a tile of one size. Few groups of lanes differ, so they stay in cache.
pub struct Plan {
    size: Triple,
    period: usize,
    steps: Vec<[u32; LANES / GROUP]>,
    groups: Floats,
    /// For each class of row, each reference, (dz, dy) and dx: the weight of each lane's cell in its neighbour's guess.
    references: Floats,
}

impl Plan {
    pub fn new(weights: &Weights, size @ [depth, height, width]: Triple) -> Self {
        let period = (height + 1).max(4);
        let across: [usize; LANES] = lanes!(|x| if x < width { class_of([0, 0, x], size) } else { 0 });
        let rows = (0..depth * period).map(|r| (r % period < height).then(|| class_of([r / period, r % period, 0], size)));
        let rows: Vec<_> = rows.collect();
        let mut known = HashMap::new();
        let mut group = |step: usize, first: usize| {
            let classes: [u8; GROUP] = lanes!(|i| {
                let row = step.checked_sub(first + i).and_then(|row| *rows.get(row)?).filter(|_| first + i < width);
                row.map_or(NO_CLASS, |row| (row + across[first + i]) as u8)
            });
            let next = known.len() as u32;
            *known.entry(u64::from_le_bytes(classes)).or_insert(next)
        };
        let steps = (0..(depth - 1) * period + height + LANES - 1).map(|step| lanes!(|g| group(step, g * GROUP))).collect();
        let mut groups = Floats::new(known.len() * (OWN_TAPS + 1) * GROUP);
        for (classes, index) in known {
            let table = &mut groups.rows_mut::<GROUP>()[index as usize * (OWN_TAPS + 1)..];
            for (lane, class) in classes.to_le_bytes().into_iter().enumerate().filter(|&(_, class)| class != NO_CLASS) {
                table.iter_mut().zip(weights.own[usize::from(class)]).for_each(|(row, weight)| row[lane] = weight);
            }
        }
        let used = weights.references.len();
        let mut references = Floats::new(20 * used * 27 * LANES);
        for (index, row) in references.rows_mut::<LANES>()[..20 * used * 27].iter_mut().enumerate() {
            let (class, reference, tap) = (5 * (index / (27 * used)), index / 27 % used, index % 27);
            let guessed = |x: usize| (x + 1).checked_sub(tap % 3).filter(|&guessed| guessed < width && x < width);
            *row = lanes!(|x| guessed(x).map_or(0.0, |guessed| weights.references[reference][class + across[guessed]][tap]));
        }
        Self { size, period, steps, groups, references }
    }

    /// How far back in history a neighbour is, in floats.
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
        lanes!(|x| (if x > 0 { left[x - 1] } else { 0.0 }) + (if x + 1 < LANES { right[x + 1] } else { 0.0 }) + middle[x])
    }
}

/// The latest rows of a sequence, contiguous in memory.
struct Tape {
    rows: Floats,
    kept: usize,
    /// The row to be written next.
    next: usize,
}

impl Tape {
    const SPARE: usize = 96;

    fn new(kept: usize) -> Self {
        Self { rows: Floats::new((kept + Self::SPARE + 1) * PITCH), kept, next: kept }
    }

    #[inline(always)]
    fn push(&mut self, row: &Row) {
        let rows = self.rows.rows_mut::<PITCH>();
        rows[self.next][GROUP..].copy_from_slice(row);
        self.next += 1;
        if self.next == self.kept + Self::SPARE {
            rows.copy_within(Self::SPARE..self.next, 0);
            self.next = self.kept;
        }
    }

    /// Reads around the next row. A distance may lead back `kept` rows, and to either side by under `GROUP` lanes.
    #[inline(always)]
    fn reader<'a>(&'a self) -> impl Fn(isize) -> &'a Row {
        let floats = self.rows.rows::<PITCH>().as_flattened();
        let next = floats[self.next * PITCH + GROUP..][..PITCH].as_ptr().addr() - floats.as_ptr().addr();
        // SAFETY: by the limits on the distance, the row lies within `floats`.
        #[inline(always)]
        move |distance| unsafe { &*floats.as_ptr().byte_add(next).offset(distance).cast() }
    }

    /// Lane x of the row that is x before the last: rows of a tile become a step.
    #[inline(always)]
    fn skewed(&self) -> Row {
        let rows = &self.rows.rows::<PITCH>()[self.next - LANES..][..LANES];
        lanes!(|x| rows[LANES - 1 - x][GROUP + x])
    }

    /// Steps become the row of the tile that the last lane has just finished.
    #[inline(always)]
    fn straightened(&self) -> Row {
        let rows = &self.rows.rows::<PITCH>()[self.next - LANES..][..LANES];
        lanes!(|x| rows[x][GROUP + x])
    }
}

#[inline(always)]
fn weighted<'a>(taps: &[(isize, f32)], history: impl Fn(isize) -> &'a Row) -> Row {
    let mut sums = [0.0; LANES];
    for &(distance, weight) in taps {
        add_scaled(&mut sums, weight, history(distance));
    }
    sums
}

#[inline(always)]
fn filtered<'a>(distances: &[isize], groups: [&[[f32; GROUP]]; 4], history: impl Fn(isize) -> &'a Row) -> Row {
    let mut sums = [[0.0f32; GROUP]; 4];
    let groups = [0, 1, 2, 3].map(|g| &groups[g][..distances.len()]);
    for (tap, &distance) in distances.iter().enumerate() {
        let row = history(distance);
        for g in 0..4 {
            sums[g] = lanes!(|i| groups[g][tap][i].mul_add(row[g * GROUP + i], sums[g][i]));
        }
    }
    bytemuck::cast(sums)
}

#[inline(always)]
pub fn code(job: &mut Job, weights: &Weights, plans: &[Plan]) {
    let Some(plan) = plans.iter().find(|plan| plan.size == job.tile.extents()) else { return };
    let ([depth, height, _], period) = (plan.size, plan.period);
    let (encoding, mixed, fitted) = (job.coder.encoding, job.tile.coding.mixed != 0, weights.fitted);
    let (hinted, hinting) = (fitted && job.tile.follows > 0, fitted && job.pass.followed != 0);
    let references = &job.references[..weights.references.len()];

    let reachable = |offset: &&Offset| depth > 1 || offset[0] == 0;
    let near: Vec<_> = NEAR.iter().filter(reachable).map(|&o| (plan.distance(o), 1.0 / radius2(o) as f32)).collect();
    let corner = NEAR.iter().filter(reachable).filter(|o| o[1] <= 0 && o[2] <= 0);
    let lorenzo: Vec<_> = corner.map(|&o| (plan.distance(o), if radius2(o) == 2 { -1.0 } else { 1.0 })).collect();
    let distances = OWN.map(|offset| plan.distance(offset));
    let in_plane = OWN.iter().position(|offset| offset[0] == 0).unwrap_or(0);
    let kept = if depth > 1 { 2 * period + 4 } else { 0 }.max(LANES);
    let [mut values, mut sizes, mut advantages] = [kept; 3].map(Tape::new);
    let [mut sources, mut guesses, mut hints, mut surprises] = [LANES; 4].map(Tape::new);
    let row_at = |step: usize| (step % period < height && step / period < depth).then(|| (step / period, step % period));
    let (k0, k1, k2, k3, k4, k5, k6, k7) = (knob(0, 0.7), knob(1, 1.0), knob(2, 0.02), knob(3, 0.3), knob(4, 0.2), knob(5, 0.2), knob(6, 0.3), knob(7, 0.0));

    for (step, groups) in plan.steps.iter().enumerate() {
        let entering = row_at(step);
        if encoding || mixed {
            sources.push(entering.map_or(&[0.0; LANES], |(z, y)| &job.values[z * height + y]));
        }
        if !references.is_empty() {
            guesses.push(&match entering {
                Some((z, y)) => plan.guess(references, z, y),
                None => [0.0; LANES],
            });
        }
        if hinted {
            hints.push(entering.map_or(&[0.0; LANES], |(z, y)| &job.extra[0][z * height + y]));
        }
        let groups = groups.map(|group| &plan.groups.rows::<GROUP>()[group as usize * (OWN_TAPS + 1)..][..OWN_TAPS + 1]);
        let norm: Row = bytemuck::cast(groups.map(|group| group[OWN_TAPS]));

        let plain = weighted(&lorenzo, values.reader());
        let size_sum = weighted(&near, sizes.reader());
        let mut scale: Row = lanes!(|x| size_sum[x] * norm[x]);
        let (mut smooth, mut prediction, mut advantage) = (plain, plain, [0.0; LANES]);
        if fitted {
            let mut far = if references.is_empty() { [0.0; LANES] } else { guesses.skewed() };
            if depth > 1 {
                let older = filtered(&distances[..in_plane], groups, values.reader());
                far = lanes!(|x| older[x] + far[x]);
            }
            let close = filtered(&distances[in_plane..], groups.map(|group| &group[in_plane..]), values.reader());
            smooth = lanes!(|x| clamp(close[x] + far[x], -PLANE_LIMIT, PLANE_LIMIT));
            // Each cell leans on whichever of the two predictors has missed less around it.
            advantage = weighted(&near, advantages.reader());
            prediction = lanes!(|x| {
                let trust = clamp((advantage[x] / (size_sum[x] + k2)).mul_add(k1, k0), 0.0, 1.0);
                trust.mul_add(smooth[x] - plain[x], plain[x])
            });
        }
        let prediction: Row = lanes!(|x| clamp(prediction[x], -PLANE_LIMIT, PLANE_LIMIT));
        let mut expected: Row = lanes!(|x| k7.mul_add((smooth[x] - plain[x]).abs(), scale[x]));
        if hinted {
            let hint = hints.skewed();
            expected = lanes!(|x| (k4 * (expected[x] + k5)).mul_add(hint[x], expected[x]));
        }

        let nearest: Row = lanes!(|x| prediction[x].round_ties_even());
        let sign: Row = lanes!(|x| if prediction[x] < nearest[x] { -1.0 } else { 1.0 });
        let source = if encoding || mixed { sources.skewed() } else { [0.0; LANES] };
        let contexts: Words = lanes!(|x| {
            let (level, lean) = (level(expected[x]), truncate((8.0 * (prediction[x] - nearest[x]).abs()).ceil()) as u32);
            let leaning = LEANING_MISS[0].at(lean.wrapping_sub(1).wrapping_mul(LEANING_LEVELS).wrapping_add(level), 0);
            let context = if level < LEANING_LEVELS && lean > 0 { leaning } else { MISS.at(level, 0) };
            if norm[x] > 0.0 && !source[x].is_nan() { context | raw_bits(level) << COUNT_SHIFT } else { IDLE }
        });
        let misses = job.coder.numbers(&contexts, &lanes!(|x| zigzag(truncate((source[x] - nearest[x]) * sign[x]))));
        let mut value: Row = lanes!(|x| (unzigzag(misses[x]) as f32).mul_add(sign[x], nearest[x]));
        let size: Row = lanes!(|x| (value[x] - prediction[x]).abs());
        let gain: Row = lanes!(|x| (value[x] - plain[x]).abs() - (value[x] - smooth[x]).abs());
        // A masked cell continues its neighbours.
        let filler = if mixed { weighted(&near, values.reader()) } else { [0.0; LANES] };
        value = lanes!(|x| if contexts[x] != IDLE { value[x] } else { (filler[x] * norm[x]).round_ties_even() });
        values.push(&value);
        if hinting {
            surprises.push(&lanes!(|x| if contexts[x] != IDLE { clamp((size[x] - scale[x]) / (scale[x] + k5), -1.0, knob(8, 8.0)) } else { 0.0 }));
        }
        // History remembers a little of its own history, which widens the neighbourhood at no cost.
        scale = lanes!(|x| if contexts[x] != IDLE { k3.mul_add(scale[x] - size[x], size[x]) } else { scale[x] });
        sizes.push(&scale);
        if fitted {
            advantages.push(&lanes!(|x| if contexts[x] != IDLE { k6.mul_add(advantage[x] * norm[x] - gain[x], gain[x]) } else { 0.0 }));
        }

        if let Some((z, y)) = step.checked_sub(LANES - 1).and_then(row_at) {
            if !encoding || mixed {
                job.values[z * height + y] = values.straightened();
            }
            if hinting {
                job.extra[1][z * height + y] = surprises.straightened();
            }
        }
    }
}
