//! The encoder's first looks at a field: its extremes and special values, and how rough each tile is.

use std::hint::select_unpredictable;

use super::cells::{classes_of, places, suspects};
use super::lanes::{Row, forgotten, lanes, lanes_where, pinned, truncate};
use super::rows::Rows;
use crate::Element;
use crate::codec::backend::{Cells, Tile};
use crate::codec::exact::clamp;
use crate::codec::grid::LANES;
use crate::codec::mapping::{Mapping, Survey, class, is_special};
use crate::codec::texture::{GLANCES, Roughness, glanced_row};

/// Notes a row's special values, and replaces them with NaN, for which no comparison holds.
#[inline(always)]
fn without_specials<T: Element>(values: &[T; LANES], suspects: u32, fill: f64, survey: &mut Survey) -> [T; LANES] {
    let (mut left, mut special) = (suspects, 0);
    while left != 0 {
        let value = values[left.trailing_zeros() as usize % LANES];
        let (wide, bits): (f64, _) = (value.into(), value.bits());
        let same = lanes_where!(|lane| values[lane].bits() == bits);
        left &= !same;
        if is_special(wide, fill) {
            survey.specials = [survey.specials[0].min(bits), survey.specials[1].max(bits)];
            survey.non_finite |= u32::from(!wide.is_finite() && wide != fill);
            special |= same;
        }
    }
    lanes!(|lane| select_unpredictable(special & 1 << lane != 0, T::from_f64(f64::NAN), values[lane]))
}

#[inline(always)]
fn lesser<T: PartialOrd + Copy>(new: T, old: T) -> T {
    select_unpredictable(new < old, new, old)
}

/// The weight of the lowest set bit of a positive number.
#[inline(always)]
fn lowest_bit<T: Element>(size: T) -> T {
    let bits = size.bits();
    size - T::with_bits(select_unpredictable(bits & ((1 << T::MANTISSA) - 1) == 0, 0, bits & bits.wrapping_sub(1)))
}

/// Each lane's extremes so far.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Extremes<T> {
    min: [T; LANES],
    max: [T; LANES],
    least_size: [T; LANES],
}

impl<T: Element> Extremes<T> {
    #[inline(always)]
    fn add(&mut self, values: &[T; LANES]) {
        let (old, new) = (*self, forgotten(self));
        new.min = lanes!(|x| lesser(values[x], old.min[x]));
        new.max = lanes!(|x| select_unpredictable(values[x] > old.max[x], values[x], old.max[x]));
        new.least_size = lanes!(|x| lesser(values[x].abs(), old.least_size[x]));
    }
}

/// What a thorough survey adds, for each lane. Zeros are left out.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Finest<T> {
    smallest: [T; LANES],
    quantum: [T; LANES],
    set_bits: [T; LANES],
}

impl<T: Element> Finest<T> {
    #[inline(always)]
    fn add(&mut self, values: &[T; LANES]) {
        let (old, new, zero) = (*self, forgotten(self), T::zeroed());
        let sizes: &[T; LANES] =
            &lanes!(|x| select_unpredictable(values[x].abs() > zero, values[x].abs(), T::from_f64(f64::INFINITY)));
        let sizes = pinned(sizes);
        new.smallest = lanes!(|x| lesser(sizes[x], old.smallest[x]));
        new.quantum = lanes!(|x| lesser(lowest_bit(sizes[x]), old.quantum[x]));
        new.set_bits = lanes!(|x| T::with_bits(
            old.set_bits[x].bits() | select_unpredictable(values[x].abs() > zero, values[x], zero).bits()
        ));
    }
}

/// Surveys tiles that lie side by side.
#[inline(always)]
pub fn extremes<T: Element>(tiles: &[Tile], cells: &Cells, fill: f64, thorough: bool) -> Vec<Survey> {
    let [high, low, set_bits] = [f64::INFINITY, f64::NEG_INFINITY, 0.0].map(|end| [T::from_f64(end); LANES]);
    let start = |tile| {
        let extremes = Extremes { min: high, max: low, least_size: high };
        (Rows::<T>::new(cells, tile), extremes, Finest { smallest: high, quantum: high, set_bits }, Survey::EMPTY)
    };
    let mut each: Vec<_> = tiles.iter().map(start).collect();
    for row in 0..tiles[0].rows() {
        for (rows, extremes, finest, survey) in &mut each {
            let (mut values, cleaned) = (rows.read(row), &mut [T::zeroed(); LANES]);
            if let suspects @ 1.. = suspects(values, fill) {
                *cleaned = without_specials(values, suspects, fill, survey);
                values = cleaned;
            }
            extremes.add(values);
            if thorough {
                finest.add(values);
            }
        }
    }
    let total = |(_, lanes, finest, survey): &(_, Extremes<T>, Finest<T>, Survey)| {
        let lane = |x: usize| Survey {
            min: lanes.min[x].into(),
            max: lanes.max[x].into(),
            smallest: finest.smallest[x].into(),
            quantum: finest.quantum[x].into(),
            set_bits: finest.set_bits[x].bits(),
            has_zero: (lanes.least_size[x] == T::zeroed()).into(),
            ..Survey::EMPTY
        };
        (0..LANES).fold(*survey, |survey, x| survey.merge(&lane(x)))
    };
    each.iter().map(total).collect()
}

#[inline(always)]
pub fn roughness<T: Element>(tile: &Tile, cells: &Cells, mapping: &Mapping) -> Roughness {
    let ([depth, height, width], mut found) = (tile.extents(), Roughness::default());
    let size = |difference: f32| clamp(difference.abs(), 0.0, 1048576.0);
    let bits = |difference: f32| (size(difference).to_bits() >> 23).saturating_sub(126);
    let mut field = Rows::<T>::new(cells, tile);
    for nth in 0..GLANCES {
        let ([z, y], mut rows) = (glanced_row(nth, depth, height), [[0.0; LANES]; 4]);
        for (corner, row) in rows.iter_mut().enumerate().filter(|(corner, _)| corner / 2 <= z && corner % 2 <= y) {
            let values = field.read((z - corner / 2) * height + y - corner % 2);
            let (places, classes) = (places(mapping, values, true), classes_of(mapping, values));
            *row = lanes!(|x| select_unpredictable(classes[x] < class::ZERO.into(), places[x], f32::NAN));
        }
        let [own, above, behind, both] = rows;
        let mixed: Row = lanes!(|x| (own[x] - above[x]) - (behind[x] - both[x]));
        for x in 1..width.min(LANES) {
            let slopes = [
                if z > 0 { own[x] - behind[x] } else { 0.0 },
                if y > 0 { own[x] - above[x] } else { 0.0 },
                own[x] - own[x - 1],
            ];
            found.miss_bits += bits(mixed[x] - mixed[x - 1]);
            for axis in 0..3 {
                found.slope_bits += bits(slopes[axis]);
                found.slopes[axis] += truncate(8.0 * size(slopes[axis]).sqrt()) as u32;
            }
        }
    }
    found
}
