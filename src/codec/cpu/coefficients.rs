//! Quantises and codes a tile's coefficients, a row at a time, and then the moves that mend its misses.

use super::Job;
use super::cells::places;
use super::lanes::{Row, Words, lanes, lanes_where, pinned, set_bits, truncate};
use super::rows::Rows;
use crate::Element;
use crate::codec::contexts::{COEFFICIENT, EXTENT, FIX_COUNT, FIX_GAP, FIX_MOVE, IDLE, LEVELS, level};
use crate::codec::exact::{clamp, unzigzag, zigzag};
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
fn sides(row: &Row, width: usize) -> Row {
    let mut padded = [0.0; LANES + 2];
    padded[1..=LANES].copy_from_slice(row);
    (padded[0], padded[width.min(LANES) + 1]) = (row[0], row[(width - 1) % LANES]);
    lanes!(|x| padded[x] + padded[x + 2])
}

#[inline(always)]
pub fn code(job: &mut Job, step: f32, gains: Option<&Gains>) {
    let ([nz, ny, nx], encoding, inverse) = (job.room.cube.map(|n| n as usize), job.coder.encoding, 1.0 / step);

    // From here the second extra plane holds the guess as it is believed, and the values what it leaves, in steps.
    let (mut extents, mut believed) = ([0; LANES], (std::ptr::null(), [0.0; LANES]));
    for row in 0..if encoding || gains.is_some() { nz * ny } else { 0 } {
        let mut guess = [0.0; LANES];
        if let Some(Gains { gains, bands }) = gains {
            let gains = &gains.as_chunks::<BANDS>().0
                [usize::from(bands[0][row / ny]) * BANDS + usize::from(bands[1][row % ny])];
            if believed.0 != gains.as_ptr() {
                believed = (gains.as_ptr(), lanes!(|x| gains[usize::from(bands[2][x]) % BANDS]));
            }
            guess = lanes!(|x| job.extra[1][row][x] * believed.1[x]);
            job.extra[1][row] = guess;
        }
        if encoding {
            job.values[row] = lanes!(|x| (job.values[row][x] - guess[x]) * inverse);
            if lanes_where!(|x| job.values[row][x].abs() >= WORTH_A_ROW) != 0 {
                extents[row / ny] = (row % ny + 1) as i32;
            }
        }
    }
    let changes = lanes!(|z| zigzag(extents[z.max(1) - 1] * i32::from(z > 0) - extents[z]));
    let changes =
        job.coder.numbers(&lanes!(|z| if z < nz { EXTENT.at(0, if z == 0 { 3 } else { 0 }) } else { IDLE }), &changes);
    // The first row has no neighbours, so its size and length are sent.
    let first = &job.values[0];
    let size = level(0.25 * (first[1].abs() + first[2].abs()) + 0.25 * (first[3].abs() + first[4].abs()));
    let length = 32 - lanes_where!(|x| first[x].abs() >= 1.0).leading_zeros();
    let head = job.coder.numbers(
        &lanes!(|x| if x < 2 { EXTENT.at(1, 2) } else { IDLE }),
        &lanes!(|x| if x == 0 { size / 2 } else { length }),
    );
    let (top, length) = ((2 * head[0].min(LEVELS) + 8) as f32, head[1].max(1) as f32);

    // Sizes in this plane and the two before, with an empty row at each end.
    let mut history = vec![[[0.0; LANES]; LANES + 2]; 2];
    let mut extent = 0i32;
    for z in 0..nz {
        extent = extent.wrapping_sub(unzigzag(changes[z])).clamp(0, ny as i32);
        let [now, last] = history.get_disjoint_mut([z % 2, 1 - z % 2]).unwrap_or_else(|_| unreachable!());
        let (mut above, mut older) = ([0.0; LANES], [0.0; LANES]);
        for y in 0..ny {
            let row = z * ny + y;
            let (mut decoded, mut sizes) = ([0.0; LANES], [0.0; LANES]);
            if y < extent as usize {
                let (direct, diagonal): (Row, Row) =
                    (lanes!(|x| above[x] + last[y + 1][x]), lanes!(|x| last[y][x] + last[y + 2][x]));
                let beside = sides(&lanes!(|x| direct[x].mul_add(1.5, diagonal[x])), nx);
                let weight = 6 * u32::from(y > 0) + 2 * u32::from(y > 1) + 2 * u32::from(z > 1);
                let norm = 1.0
                    / (weight as f32
                        + if z == 0 {
                            0.0
                        } else if y > 0 {
                            13.0
                        } else {
                            9.5
                        })
                    .max(1.0);
                let scale: Row = lanes!(|x| norm
                    * direct[x]
                        .mul_add(3.0, (older[x] + now[y + 1][x]).mul_add(2.0, diagonal[x].mul_add(1.5, beside[x]))));
                let mut levels: Words = lanes!(|x| level(scale[x]));
                if row == 0 {
                    let falling = |x: usize| ((28.0 - top).min(-8.0)).mul_add((x as f32 / length).sqrt(), top);
                    levels = lanes!(|x| truncate(clamp(
                        if x == 0 { top + 8.0 } else { falling(x) },
                        0.0,
                        (LEVELS - 1) as f32
                    )) as u32);
                }
                // Small coefficients crowd toward zero, so they decode to less than the middle of their bin.
                let crowding: Row =
                    lanes!(|x| if row == 0 { 0.0 } else { CROWDED / (CROWDED + clamp(scale[x], 0.0, 1e6)) });
                let exact = &job.values[row];
                let codes = lanes!(|x| zigzag(truncate(exact[x] + ROUNDING.copysign(exact[x]))));
                let codes =
                    job.coder.numbers(&lanes!(|x| if x < nx { COEFFICIENT.at_level(levels[x]) } else { IDLE }), &codes);
                let steps: Row = lanes!(|x| unzigzag(codes[x]) as f32);
                decoded = lanes!(|x| if codes[x] == 0 {
                    0.0
                } else {
                    step * (steps[x].abs() + crowding[x].mul_add(-SHRINKING, BIN_MIDDLE)).copysign(steps[x])
                });
                sizes = lanes!(|x| steps[x].abs());
                if row == 0 {
                    // The tile's mean says nothing of its neighbours.
                    sizes[0] = sizes[1];
                }
            }
            job.values[row] = if gains.is_some() { lanes!(|x| decoded[x] + job.extra[1][row][x]) } else { decoded };
            (older, above, now[y + 1]) = (above, sizes, sizes);
        }
    }
}

/// A move is this much less than a whole number of times twice the reach, since most misses are slight.
const PULL: f32 = 0.25;

/// Lists the cells that miss, by the gaps between them, and moves each back within reach.
#[inline(always)]
pub fn fix<T: Element>(job: &mut Job) {
    let (tile, mapping, width) = (job.tile, &job.pass.mapping, job.tile.size[2]);
    let (span, mut fixes) = (2.0 * mapping.reach, Vec::new());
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
            let extra = truncate((misses[x].abs() / span + (PULL - 0.5)).min(1e8)) as u32;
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
        let gaps = job.coder.numbers(&live(FIX_GAP.at_level(level(0.25 * (mean + recent)))), &gaps);
        let moves = job.coder.numbers(&live(FIX_MOVE.at(0, 1)), &lanes!(|i| fix(i).1));
        let start = next;
        for i in 0..LANES.min(count - first) {
            let cell = next + gaps[i].min(cells);
            let size = span * ((moves[i] >> 1) as f32 + (1.0 - PULL));
            if cell < cells {
                job.values[(cell / width) as usize][(cell % width) as usize] +=
                    if moves[i] & 1 == 1 { -size } else { size };
            }
            next = cell + 1;
        }
        recent = (next - start) as f32 / LANES as f32;
    }
}
