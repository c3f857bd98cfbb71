//! Quantises and codes a tile's coefficients, a row at a time, and then the moves that mend its misses.

use super::Job;
use super::cells::places;
use super::coder::{level, levels};
use super::isa::Isa;
use super::lanes::{Row, Words, lanes, lanes_where, pinned, set_bits, truncate};
use super::rows::Rows;
use super::scratch::Aligned;
use super::vector::{Floats, Ints};
use crate::Element;
use crate::codec::contexts::{COEFFICIENT, EXTENT, FIX_COUNT, FIX_GAP, FIX_MOVE, IDLE, LEVELS, raw_bits};
use crate::codec::grid::LANES;
use crate::codec::mapping::class;
use crate::codec::model::transform::{BANDS, Gains};

/// Coefficients round up from one less this, which puts the middle of a bin just above its whole number.
const ROUNDING: f32 = 0.45;
const BIN_MIDDLE: f32 = 0.08;
/// Around this scale and below, a coefficient decodes to as much as `SHRINKING` less than that middle.
const CROWDED: f32 = 0.25;
const SHRINKING: f32 = 0.24;
/// The last rows of a plane are dropped unless one of their coefficients is this large.
const WORTH_A_ROW: f32 = 0.7;

/// The sum of each lane's two neighbours. The lanes at the ends stand in for those that they lack.
#[inline(always)]
fn sides<S: Isa>(row: Floats<S>, [first, last]: [Ints<S>; 2]) -> Floats<S> {
    let [before, after] = row.neighbours();
    row.or_else(first, before) + row.or_else(last, after)
}

#[inline(always)]
pub fn code<S: Isa>(isa: S, job: &mut Job, step: f32, gains: Option<&Gains>) {
    let ([nz, ny, nx], encoding, inverse) = (job.room.cube.map(|n| n as usize), job.coder.encoding, 1.0 / step);
    let (zero, lane) = (Floats::<S>::splat(isa, 0.0), Ints::<S>::indices(isa));

    // From here the second extra plane holds the guess as it is believed, and the values what it leaves, in steps.
    let (mut extents, mut believed) = ([0; LANES], (std::ptr::null(), [0.0; LANES]));
    for (z, extent) in extents.iter_mut().enumerate().take(if encoding || gains.is_some() { nz } else { 0 }) {
        for (y, row) in (z * ny..(z + 1) * ny).enumerate() {
            let mut guess = zero;
            if let Some(Gains { gains, bands }) = gains {
                let gains = &gains.as_chunks::<BANDS>().0[usize::from(bands[0][z]) * BANDS + usize::from(bands[1][y])];
                if believed.0 != gains.as_ptr() {
                    believed = (gains.as_ptr(), lanes!(|x| gains[usize::from(bands[2][x]) % BANDS]));
                }
                guess = Floats::load(isa, &job.extra[1][row]) * Floats::load(isa, &believed.1);
                job.extra[1][row] = guess.array();
            }
            if encoding {
                let steps = (Floats::load(isa, &job.values[row]) - guess) * inverse;
                job.values[row] = steps.array();
                let large = Floats::splat(isa, WORTH_A_ROW.next_down()).less(steps.abs());
                *extent = if large.ballot() != 0 { y as u32 + 1 } else { *extent };
            }
        }
    }
    let extents = Ints::<S>::load(isa, &extents);
    let changes = (extents.neighbours()[0].only(!lane.equal(0)) - extents).zigzag();
    let contexts = Ints::splat(isa, EXTENT.at(0, 3)).or_else(lane.equal(0), EXTENT.at(0, 0)).only(lane.less(nz as u32));
    let changes: Words = job.coder.row(isa, contexts, changes).unzigzag().array();
    // The first row has no neighbours, so its size and length are sent.
    let first = &job.values[0];
    let size = level(isa, 0.25 * (first[1].abs() + first[2].abs()) + 0.25 * (first[3].abs() + first[4].abs()));
    let length = 32 - lanes_where!(|x| first[x].abs() >= 1.0).leading_zeros();
    let head = job.coder.numbers(
        &lanes!(|x| if x < 2 { EXTENT.at(1, 2) } else { IDLE }),
        &lanes!(|x| if x == 0 { size / 2 } else { length }),
    );
    let (top, length) = ((2 * head[0].min(LEVELS) + 8) as f32, head[1].max(1) as f32);
    let falling = (lane.to_floats() / length).sqrt().mul_add((28.0 - top).min(-8.0), top);
    let first_levels = falling.or_else(!lane.equal(0), top + 8.0).clamp(0.0, (LEVELS - 1) as f32).to_ints();

    // Sizes in this plane and the two before, with an empty row at each end.
    let mut history = Aligned::new(2 * (ny + 2) * LANES);
    let (mut now, mut last) = history.rows_mut::<LANES>().split_at_mut(ny + 2);
    let (inside, ends) = (lane.less(nx as u32), [lane.equal(0), lane.equal(nx as u32 - 1)]);
    let mut extent = 0i32;
    for z in 0..nz {
        extent = extent.wrapping_sub(changes[z] as i32).clamp(0, ny as i32);
        let (mut above, mut older) = (zero, zero);
        for (y, row) in (z * ny..(z + 1) * ny).enumerate() {
            let (mut decoded, mut sizes) = (zero, zero);
            if y < extent as usize {
                let direct = above + Floats::load(isa, &last[y + 1]);
                let diagonal = Floats::<S>::load(isa, &last[y]) + Floats::load(isa, &last[y + 2]);
                let beside = sides(direct.mul_add(1.5, diagonal), ends);
                let in_plane = 6 * u32::from(y > 0) + 2 * u32::from(y > 1) + 2 * u32::from(z > 1);
                let behind = [[0.0; 2], [9.5, 13.0]][z.min(1)][y.min(1)];
                let far = (older + Floats::load(isa, &now[y + 1])).mul_add(2.0, diagonal.mul_add(1.5, beside));
                let scale = direct.mul_add(3.0, far) * (1.0 / (in_plane as f32 + behind).max(1.0));
                // Small coefficients crowd toward zero, so they decode to less than the middle of their bin.
                let crowding = Floats::splat(isa, CROWDED) / (scale.clamp(0.0, 1e6) + CROWDED);
                let (levels, crowding) = if row == 0 { (first_levels, zero) } else { (levels(scale), crowding) };
                let exact = Floats::load(isa, &job.values[row]);
                let codes = (exact + exact.signing(ROUNDING)).truncate().zigzag();
                let codes = job.coder.row(isa, COEFFICIENT.at_levels(levels).only(inside), codes);
                let steps = codes.unzigzag().to_floats();
                sizes = steps.abs();
                decoded =
                    (steps.signing(sizes + crowding.mul_add(-SHRINKING, BIN_MIDDLE)) * step).only(!codes.equal(0));
                if row == 0 {
                    // The tile's mean says nothing of its neighbours.
                    sizes = sizes.neighbours()[1].or_else(ends[0], sizes);
                }
            }
            if gains.is_some() {
                decoded = decoded + Floats::load(isa, &job.extra[1][row]);
            }
            (older, above, now[y + 1], job.values[row]) = (above, sizes, sizes.array(), decoded.array());
        }
        (now, last) = (last, now);
    }
}

/// A move is this much less than a whole number of units, since most misses are slight.
const PULL: f32 = 0.25;

/// Lists the cells that miss, by the gaps between them, and moves each back within reach.
#[inline(always)]
pub fn fix<T: Element>(isa: impl Isa, job: &mut Job, step: f32) {
    let (tile, mapping, width) = (job.tile, &job.pass.mapping, job.tile.size[2]);
    let (unit, mut fixes) = (2.0 * mapping.reach * step, Vec::new());
    let mut rows = Rows::<T>::new(&job.pass.cells, tile);
    for row in 0..if job.coder.encoding { tile.rows() } else { 0 } {
        let exact = places(mapping, rows.read(row), false);
        let misses: &Row = &lanes!(|x| exact[x] - job.values[row][x]);
        let misses = pinned(misses);
        let mut missed = lanes_where!(|x| misses[x].abs() > mapping.reach);
        if job.has_other_classes() {
            let classes = job.classes_in(row);
            missed &= lanes_where!(|x| classes[x] < class::ZERO);
        }
        for x in set_bits(missed & u32::MAX >> (32 - width)) {
            let extra = truncate((misses[x].abs() / unit + (PULL - 0.5 / step)).min(1e8)) as u32;
            fixes.push((row as u32 * width + x as u32, 2 * extra + u32::from(misses[x] < 0.0)));
        }
    }
    let cells = tile.rows() as u32 * width;
    let count = job.coder.number(FIX_COUNT.at(0, 6), fixes.len() as u32).min(cells) as usize;
    let (mean, mut next) = (cells as f32 / (count + 1) as f32, 0u32);
    let mut recent = mean;
    for first in (0..count).step_by(LANES) {
        let live = |context: u32| -> Words { lanes!(|i| if first + i < count { context } else { IDLE }) };
        let fix = |i: usize| fixes.get(first + i).copied().unwrap_or((0, 0));
        let gaps = lanes!(|i| fix(i).0.wrapping_sub(if i == 0 { next } else { fix(i - 1).0 + 1 }));
        let level = level(isa, 0.25 * (mean + recent));
        let gaps = job.coder.numbers(&live(FIX_GAP.at(level, raw_bits(level))), &gaps);
        let moves = job.coder.numbers(&live(FIX_MOVE.at(0, 1)), &lanes!(|i| fix(i).1));
        let start = next;
        for i in 0..LANES.min(count - first) {
            let cell = next + gaps[i].min(cells);
            let size = unit * ((moves[i] >> 1) as f32 + (1.0 - PULL));
            if cell < cells {
                job.values[(cell / width) as usize][(cell % width) as usize] +=
                    if moves[i] & 1 == 1 { -size } else { size };
            }
            next = cell + 1;
        }
        recent = (next - start) as f32 / LANES as f32;
    }
}
