//! Checks every decoded value against its original, and codes what is needed where the plane's value will not do.
//! That is a rare cell under most bounds, and nearly every cell without loss.

use std::hint::select_unpredictable;

use super::Job;
use super::cells::widen;
use super::lanes::{Words, ballot, lanes, lanes_where, pinned, set_bits};
use super::rows::Rows;
use crate::Element;
use crate::codec::backend::SQUARE_UNITS;
use crate::codec::contexts::{DETAIL_KIND, DETAIL_OFFSET, DETAIL_ROW, IDLE};
use crate::codec::exact::{clamp, exponent};
use crate::codec::grid::{LANES, MAX_ROWS};
use crate::codec::mapping::{Mapping, class, test};

const KEEP: u32 = 0;
/// The plane's value plus a number of units.
const OFFSET: u32 = 1;
const AS_ABOVE: u32 = 2;
const AS_BEHIND: u32 = 3;
const AS_LEFT: u32 = 4;
/// All the value's bits.
const WHOLE: u32 = 5;
const NEGATED: u32 = 6;

/// Adding this to a whole number puts it in the low bits, which is quicker than a cast.
const WHOLE_IN_LOW_BITS: f64 = (1u64 << 52) as f64;

/// A row after its details.
#[derive(Clone, Copy)]
struct Detailed {
    kinds: Words,
    bits: [u64; LANES],
}

const PLAIN: Detailed = Detailed { kinds: [KEEP; LANES], bits: [0; LANES] };

/// The lanes whose decoded value will not do.
#[inline(always)]
fn rejected<T: Element>(job: &Job, row: usize, decoded: &[T; LANES], originals: &[T; LANES]) -> u32 {
    let (mapping, inside) = (&job.pass.mapping, u32::MAX >> (32 - job.tile.size[2]));
    let mut exact = if mapping.test == test::SAME_BITS { inside } else { 0 };
    if job.has_other_classes() {
        let classes = job.classes_in(row);
        exact |= inside & lanes_where!(|x| classes[x] >= class::SPECIAL);
    }
    let mut doubted = inside & !exact;
    if mapping.test == test::ABSOLUTE {
        // Most cells pass by a margin that covers the rounding of a test in their own type.
        let (margin, fill) = (T::from_f64(0.999999 * mapping.bound), T::from_f64(mapping.fill));
        doubted &= !lanes_where!(|x| ((decoded[x] - originals[x]).abs() < margin) & (decoded[x] != fill));
    }
    if doubted != 0 {
        doubted &= !lanes_where!(|x| mapping.accepts(decoded[x], originals[x]));
    }
    if exact != 0 {
        exact &= lanes_where!(|x| decoded[x].bits() != originals[x].bits());
    }
    doubted | exact
}

#[inline(always)]
fn offset_value<T: Element>(mapping: &Mapping, decoded: T, units: f64, unit: f64) -> T {
    T::from_f64(clamp(units.mul_add(unit, decoded.into()), mapping.min, mapping.max))
}

#[inline(always)]
fn measure<T: Element>(job: &mut Job, row: usize, count: usize, decoded: &[T; LANES], originals: &[T; LANES]) {
    let (decoded, originals, classes) = (widen(decoded), widen(originals), job.classes_in(row));
    let counted = lanes_where!(|x| classes[x] < class::SPECIAL) & u32::MAX >> (LANES - count);
    let errors: &[f64; LANES] = &lanes!(|x| {
        let error = (decoded[x] - originals[x]).abs();
        select_unpredictable((u64::from(counted) & 1 << x != 0) & (error > 0.0), error, 0.0)
    });
    let (errors, bound) = (pinned(errors), job.pass.mapping.bound);
    let squares: &[f64; LANES] = &lanes!(|x| {
        let share = select_unpredictable(errors[x] > 0.0, errors[x] / bound, 0.0);
        (share * share * SQUARE_UNITS).ceil() + WHOLE_IN_LOW_BITS
    });
    let packed = &mut job.coder.state.packed;
    // Errors are not negative, so their bits are in their order.
    packed.max_error = f64::from_bits(errors.iter().fold(packed.max_error.to_bits(), |most, e| most.max(e.to_bits())));
    packed.squares += pinned(squares).iter().map(|square| square.to_bits() - WHOLE_IN_LOW_BITS.to_bits()).sum::<u64>();
    packed.unmasked += counted.count_ones();
}

#[inline(always)]
pub fn code<T: Element>(job: &mut Job, measuring: bool) {
    let (tile, rows, height) = (job.tile, job.tile.rows(), job.tile.size[1] as usize);
    let mut wanted = [[0; LANES]; MAX_ROWS / LANES];
    let mut field = Rows::<T>::new(&job.pass.cells, tile);
    if job.coder.encoding {
        for row in 0..rows {
            let (decoded, length) = (&job.decoded(row), field.length(row));
            let (decoded, originals) = (pinned(decoded), field.read(row));
            wanted[row / LANES][row % LANES] = rejected(job, row, decoded, originals);
            if measuring && wanted[row / LANES][row % LANES] == 0 {
                measure(job, row, length, decoded, originals);
            }
        }
        job.coder.state.packed.has_detail = wanted.iter().any(|group| ballot(group) != 0).into();
    }
    if job.coder.state.packed.has_detail | tile.coding.has_detail == 0 {
        return;
    }
    // The last plane's rows, by y; a strip needs only its last row.
    let mut recent = vec![PLAIN; LANES];
    for first in (0..rows).step_by(LANES) {
        let wanted = &wanted[first / LANES];
        let contexts = lanes!(|i| if first + i < rows { DETAIL_ROW.at(0, 0) } else { IDLE });
        let flags = job.coder.numbers(&contexts, &lanes!(|i| u32::from(wanted[i] != 0)));
        for row in first..rows.min(first + LANES) {
            let y = row % height;
            if flags[row - first] == 0 {
                recent[y % LANES].kinds = PLAIN.kinds;
                continue;
            }
            let above = (y > 0).then(|| (&recent[(y - 1) % LANES], row - 1));
            let behind = (row >= height).then(|| (&recent[y % LANES], row - height));
            recent[y % LANES] = code_row(job, &mut field, row, [above, behind], wanted[row - first], measuring);
        }
    }
}

#[inline(always)]
fn code_row<T: Element>(
    job: &mut Job,
    field: &mut Rows<T>,
    row: usize,
    near: [Option<(&Detailed, usize)>; 2],
    wanted: u32,
    measuring: bool,
) -> Detailed {
    let (mapping, width, places) = (&job.pass.mapping, job.tile.size[2] as usize, job.values[row]);
    let (decoded, classes) = (*pinned(&job.decoded::<T>(row)), job.classes_in(row));
    let (mut units, mut spans) = ([0.0; LANES], [0.0; LANES]);
    for x in 0..LANES {
        (units[x], spans[x]) = mapping.detail_unit(decoded[x]);
    }
    let lengths: Words = lanes!(|x| if classes[x] < class::ZERO { exponent(spans[x]).max(0) as u32 } else { 0 });
    // A neighbour can be repeated only if it has a detail, and is worth repeating only at the same place.
    let [(above, above_row), (behind, behind_row)] =
        [near[0].unwrap_or((&PLAIN, row)), near[1].unwrap_or((&PLAIN, row))];
    let same_above: Words = lanes!(|x| u32::from((above.kinds[x] != KEEP) & (job.values[above_row][x] == places[x])));
    let same_behind: Words =
        lanes!(|x| u32::from((behind.kinds[x] != KEEP) & (job.values[behind_row][x] == places[x])));
    let same_left: Words = lanes!(|x| u32::from(x > 0 && places[x.saturating_sub(1)] == places[x]));
    let contexts: Words = lanes!(|x| {
        let repeats = u32::from((AS_ABOVE..=AS_LEFT).contains(&above.kinds[x]));
        let index = 16 * lengths[x].min(3) + 8 * repeats + 4 * same_above[x] + 2 * same_behind[x] + same_left[x];
        if x < width { DETAIL_KIND.at(index, 0) } else { IDLE }
    });

    let (mut kinds, mut numbers) = ([KEEP; LANES], [0u64; LANES]);
    let originals = if job.coder.encoding { *field.read(row) } else { decoded };
    if job.coder.encoding {
        let offsets: [f64; LANES] =
            lanes!(|x| ((originals[x].into() - decoded[x].into()) / units[x]).round_ties_even());
        let moved: [T; LANES] = lanes!(|x| offset_value(mapping, decoded[x], offsets[x], units[x]));
        let short: Words = lanes!(|x| {
            let fits =
                (classes[x] < class::ZERO) & (lengths[x] <= T::MANTISSA.min(48)) & (offsets[x].abs() <= spans[x] + 2.0);
            u32::from(fits & mapping.accepts(moved[x], originals[x]))
        });
        let results: [u64; LANES] = lanes!(|x| if short[x] != 0 { moved[x].bits() } else { originals[x].bits() });
        for x in set_bits(wanted) {
            // Repeating a neighbour saves little where offsets are short anyway.
            let worth = lengths[x] > 2 || short[x] == 0;
            kinds[x] = match results[x] {
                bits if worth && same_above[x] != 0 && above.bits[x] == bits => AS_ABOVE,
                bits if worth && same_behind[x] != 0 && behind.bits[x] == bits => AS_BEHIND,
                bits if worth && same_left[x] != 0 && wanted >> (x - 1) & 1 == 1 && results[x - 1] == bits => AS_LEFT,
                _ if short[x] != 0 => OFFSET,
                bits if bits == negated(decoded[x]) => NEGATED,
                _ => WHOLE,
            };
            let offset = offsets[x] as i64;
            numbers[x] =
                if kinds[x] == OFFSET { ((offset << 1 ^ offset >> 63) as u64).saturating_sub(1) } else { results[x] };
        }
    }
    let kinds = job.coder.numbers(&contexts, &kinds);
    let raw: Words = lanes!(|x| match kinds[x] {
        OFFSET => lengths[x].saturating_sub(2).min(48),
        WHOLE => 8 * size_of::<T>() as u32,
        _ => 0,
    });
    let contexts: Words = lanes!(|x| {
        let index = 4 * lengths[x].min(2) + (spans[x].to_bits() >> 50 & 3) as u32;
        if kinds[x] == OFFSET { DETAIL_OFFSET.at(index, 0) } else { IDLE }
    });
    let high = job.coder.numbers(&contexts, &lanes!(|x| (numbers[x] >> (raw[x] & 63)) as u32));
    let low = job.coder.bits(&raw, &numbers);

    let mut values: [T; LANES] = lanes!(|x| {
        let code = (u64::from(high[x]) << (raw[x] & 63) | low[x]).wrapping_add(1);
        offset_value(mapping, decoded[x], ((code >> 1) as i64 ^ -((code & 1) as i64)) as f64, units[x])
    });
    for x in set_bits(ballot(&lanes!(|x| kinds[x] ^ OFFSET))) {
        values[x] = match kinds[x] {
            AS_ABOVE if above.kinds[x] != KEEP => T::with_bits(above.bits[x]),
            AS_BEHIND if behind.kinds[x] != KEEP => T::with_bits(behind.bits[x]),
            AS_LEFT if x > 0 => values[x - 1],
            WHOLE => T::with_bits(low[x]),
            NEGATED => T::with_bits(negated(decoded[x])),
            _ => decoded[x],
        };
    }
    if !job.coder.encoding {
        field.write(row, &values);
    } else if measuring {
        measure(job, row, field.length(row), &values, &originals);
    }
    Detailed { kinds, bits: lanes!(|x| values[x].bits()) }
}

#[inline(always)]
fn negated<T: Element>(value: T) -> u64 {
    value.bits() ^ 1 << (8 * size_of::<T>() - 1)
}
