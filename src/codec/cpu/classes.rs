//! Codes each cell's class: which cells are masked, and under a logarithm, which are negative.

use super::Job;
use super::cells::{Run, is_suspect};
use super::lanes::{Words, lanes};
use crate::Element;
use crate::codec::backend::mode;
use crate::codec::contexts::{CLASS, IDLE};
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
    for row in 0..tile.rows() {
        let y = row % height;
        let behind = row.checked_sub(height).map(|row| job.classes[row]);
        // The plane still holds the classes of the last component from this row on.
        let earlier = if tile.follows_mixed != 0 { job.classes[row] } else { start };
        if y == 0 {
            above = behind.unwrap_or(start);
            earlier_above = if row == 0 { start } else { earlier };
        }
        let behind_above = if y > 0 && row > height { job.classes[row - height - 1] } else { behind.unwrap_or(above) };
        let behind = behind.unwrap_or(above);
        let contexts: Words = lanes!(|x| {
            let clues = [
                above[x.saturating_sub(1)] != above[x],
                above[(x + 1).min(width - 1) % LANES] != above[x],
                above[x] != class::ORDINARY,
                behind[x] != above[x],
                behind[x] != behind_above[x],
                earlier[x] != earlier_above[x],
            ];
            if x < width { CLASS.at(clues.iter().fold(0, |bits, &clue| 2 * bits + u32::from(clue)), 0) } else { IDLE }
        });
        let mut symbols = [0; LANES];
        if job.coder.encoding {
            let values = Run::<T>::new(&job.pass.cells, tile, row).read();
            let plain = mapping.masks_zero == 0 && !is_suspect(&values, mapping.fill);
            let now: Classes = if plain { [class::ORDINARY; LANES] } else { lanes!(|x| mapping.class_of(values[x])) };
            symbols = lanes!(|x| if now[x] == above[x] {
                0
            } else if now[x] == other[x] {
                1
            } else {
                2 + u32::from(now[x])
            });
        }
        let symbols = job.coder.numbers(&contexts, &symbols);
        let now: Classes = lanes!(|x| match symbols[x] {
            0 => above[x],
            1 => other[x],
            named => (named - 2).min(class::OTHER_SPECIAL.into()) as u8,
        });
        other = lanes!(|x| if now[x] == above[x] { other[x] } else { above[x] });
        (above, earlier_above, job.classes[row]) = (now, earlier, now);
        if tile.coding.mode != mode::CONSTANT {
            let places = if job.coder.encoding { job.values[row] } else { [0.0; LANES] };
            job.values[row] = lanes!(|x| if x < width && now[x] >= class::ZERO { f32::NAN } else { places[x] });
        }
    }
}
