//! Codes each cell's class: which cells are masked, and under a logarithm, which are negative.

use std::hint::select_unpredictable;

use super::Job;
use super::cells::classes_of;
use super::lanes::{Words, lanes, pinned};
use super::rows::Rows;
use crate::Element;
use crate::codec::backend::mode;
use crate::codec::contexts::CLASS;
use crate::codec::grid::LANES;
use crate::codec::mapping::class;

type Classes = [u8; LANES];

/// A symbol is 0 for the class in the row above, 1 for the class that the lane had before that, or else 2 + class.
#[inline(always)]
pub fn code<T: Element>(job: &mut Job) {
    let (tile, mapping, [_, height, width]) = (job.tile, &job.pass.mapping, job.tile.extents());
    let start = [tile.coding.class as u8; LANES];
    let mut other = [mapping.second_class(start[0]); LANES];
    let (mut above, mut earlier_above) = (start, start);
    let mut rows = Rows::<T>::new(&job.pass.cells, tile);
    let inside: Words = lanes!(|x| u32::from(x < width).wrapping_neg());
    let (inside, mut padded) = (pinned(&inside), [0; 3 * LANES]);
    for (row, y) in (0..tile.rows()).zip((0..height).cycle()) {
        let behind = row.checked_sub(height).map(|row| job.classes[row]);
        // The plane still holds the classes of the last component from this row on.
        let earlier = if tile.follows_mixed != 0 { job.classes[row] } else { start };
        if y == 0 {
            above = behind.unwrap_or(start);
            earlier_above = if row == 0 { start } else { earlier };
        }
        let behind_above = if y > 0 && row > height { job.classes[row - height - 1] } else { behind.unwrap_or(above) };
        let behind = behind.unwrap_or(above);
        padded[LANES..2 * LANES].copy_from_slice(&above);
        (padded[LANES - 1], padded[LANES + width.min(LANES)]) = (above[0], padded[LANES + (width - 1) % LANES]);
        let (padded, [up, behind, behind_above, before_above, before]) =
            (pinned(&padded), *pinned(&[above, behind, behind_above, earlier_above, earlier]));
        let clues: Classes = lanes!(|x| {
            u8::from(padded[LANES - 1 + x] != up[x]) << 5
                | u8::from(padded[LANES + 1 + x] != up[x]) << 4
                | u8::from(up[x] != class::ORDINARY) << 3
                | u8::from(behind[x] != up[x]) << 2
                | u8::from(behind[x] != behind_above[x]) << 1
                | u8::from(before[x] != before_above[x])
        });
        let clues = pinned(&clues);
        let contexts: Words = lanes!(|x| CLASS.at(clues[x].into(), 0) & inside[x]);
        let mut symbols = [0; LANES];
        if job.coder.encoding {
            let now = &classes_of(mapping, rows.read(row));
            let (now, up, other) = (pinned(now), pinned(&above), pinned(&other));
            symbols = lanes!(|x| {
                let changed = select_unpredictable(now[x] == u32::from(other[x]), 1, 2 + now[x]);
                select_unpredictable(now[x] == u32::from(up[x]), 0, changed)
            });
        }
        let symbols = job.coder.numbers(&contexts, &symbols);
        let symbols: &Classes = &lanes!(|x| symbols[x].min(2 + u32::from(class::OTHER_SPECIAL)) as u8);
        let (symbols, up, before) = (pinned(symbols), *pinned(&above), *pinned(&other));
        let now: Classes = lanes!(|x| {
            let changed = select_unpredictable(symbols[x] == 1, before[x], symbols[x].wrapping_sub(2));
            select_unpredictable(symbols[x] == 0, up[x], changed)
        });
        let now = *pinned(&now);
        other = *pinned(&lanes!(|x| select_unpredictable(now[x] == up[x], before[x], up[x])));
        (above, earlier_above, job.classes[row]) = (now, earlier, now);
        if tile.coding.mode != mode::CONSTANT {
            let places = if job.coder.encoding { &job.values[row] } else { &[0.0; LANES] };
            let masked = |x: usize| u32::from(now[x]) & inside[x] >= class::ZERO.into();
            job.values[row] = *pinned(&lanes!(|x| select_unpredictable(masked(x), f32::NAN, places[x])));
        }
    }
}
