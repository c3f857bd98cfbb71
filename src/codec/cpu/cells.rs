//! The kernels that touch the caller's memory a row at a time: survey, load, store and verbatim copies.

use std::hint::select_unpredictable;

use super::Job;
use super::lanes::{Row, Words, lanes, lanes_where, pinned, set_bits, truncate};
use super::rows::Rows;
use crate::Element;
use crate::codec::backend::{Cells, Span, Tile, mode};
use crate::codec::exact::clamp;
use crate::codec::grid::LANES;
use crate::codec::mapping::{Mapping, SMALLEST_FILL, Survey, class, is_special};
use crate::codec::texture::{GLANCES, Roughness, glanced_row};

#[inline(always)]
pub fn widen<T: Element>(values: &[T; LANES]) -> [f64; LANES] {
    lanes!(|lane| values[lane].into())
}

/// The lanes that may hold a special value.
#[inline(always)]
fn suspects<T: Element>(values: &[T; LANES], fill: f64) -> u32 {
    let (least, fill) = (T::from_f64(SMALLEST_FILL), T::from_f64(fill));
    !lanes_where!(|lane| (values[lane].abs() < least) & (values[lane] != fill))
}

/// [`Mapping::class_of`] for a row. Nearly all special values are the first one, which takes no search.
#[inline(always)]
pub fn classes_of<T: Element>(mapping: &Mapping, values: &[T; LANES]) -> Words {
    let (suspects, zero, special) = (suspects(values, mapping.fill), T::zeroed(), T::with_bits(mapping.specials[0]));
    let when = |flag: u32, class: u8| u32::from(if flag != 0 { class } else { class::ORDINARY });
    let (of_zero, of_negative) = (when(mapping.masks_zero, class::ZERO), when(mapping.logarithmic, class::NEGATIVE));
    let mut classes: Words = lanes!(|x| {
        select_unpredictable(values[x] == zero, of_zero, select_unpredictable(values[x] < zero, of_negative, 0))
    });
    if suspects != 0 {
        let known = suspects & lanes_where!(|x| values[x].bits() == special.bits());
        classes = lanes!(|x| select_unpredictable(known & 1 << x != 0, class::SPECIAL.into(), classes[x]));
        set_bits(suspects & !known).for_each(|x| classes[x] = mapping.class_of(values[x]).into());
    }
    classes
}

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
    let (bits, zero) = (size.bits(), T::zeroed());
    let fraction = T::with_bits(bits & ((1 << T::MANTISSA) - 1));
    size - select_unpredictable(fraction.bits() == 0, zero, T::with_bits(bits & bits.wrapping_sub(1)))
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
        let old = *self;
        // Unless it forgets what is here, the compiler makes slow masked stores of the choices below.
        std::hint::black_box(&mut *self);
        self.min = lanes!(|x| lesser(values[x], old.min[x]));
        self.max = lanes!(|x| select_unpredictable(values[x] > old.max[x], values[x], old.max[x]));
        self.least_size = lanes!(|x| lesser(values[x].abs(), old.least_size[x]));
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
        let (old, zero) = (*self, T::zeroed());
        std::hint::black_box(&mut *self);
        let sizes: &[T; LANES] =
            &lanes!(|x| select_unpredictable(values[x].abs() > zero, values[x].abs(), T::from_f64(f64::INFINITY)));
        let sizes = pinned(sizes);
        self.smallest = lanes!(|x| lesser(sizes[x], old.smallest[x]));
        self.quantum = lanes!(|x| lesser(lowest_bit(sizes[x]), old.quantum[x]));
        self.set_bits = lanes!(|x| T::with_bits(old.set_bits[x].bits() | select_unpredictable(values[x].abs() > zero, values[x], zero).bits()));
    }
}

/// Surveys tiles that lie side by side.
#[inline(always)]
pub fn survey<T: Element>(tiles: &[Tile], cells: &Cells, fill: f64, thorough: bool) -> Vec<Survey> {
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

/// A row's places in the plane. Those of masked cells mean nothing.
#[inline(always)]
pub fn places<T: Element>(mapping: &Mapping, values: &[T; LANES], whole: bool) -> Row {
    let wide = widen(values);
    match (mapping.logarithmic != 0, whole) {
        (true, _) => lanes!(|lane| mapping.place(wide[lane], true, whole)),
        (false, true) => lanes!(|lane| mapping.place(wide[lane], false, true)),
        (false, false) => lanes!(|lane| mapping.place(wide[lane], false, false)),
    }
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

#[inline(always)]
pub fn load<T: Element>(job: &mut Job) {
    let (tile, width) = (job.tile, job.tile.size[2] as usize);
    if job.coder.encoding && tile.coding.mode != mode::CONSTANT {
        let mut rows = Rows::<T>::new(&job.pass.cells, tile);
        for (row, own) in job.values[..tile.rows()].iter_mut().enumerate() {
            *own = *pinned(&places(&job.pass.mapping, rows.read(row), tile.coding.mode == mode::PREDICTOR));
            if width < LANES {
                *own = lanes!(|lane| select_unpredictable((lane as u32) < width as u32, own[lane], 0.0));
            }
        }
    } else if matches!(tile.coding.mode, mode::CONSTANT | mode::INTERPOLATION) {
        job.values.fill([tile.coding.level; LANES]);
    }
}

impl Job<'_> {
    #[inline(always)]
    pub fn classes_in(&self, row: usize) -> [u8; LANES] {
        if self.tile.coding.mixed != 0 { self.classes[row] } else { [self.tile.coding.class as u8; LANES] }
    }

    #[inline(always)]
    pub fn has_other_classes(&self) -> bool {
        self.tile.coding.mixed | self.tile.coding.class != 0
    }

    /// A row's values before any detail.
    #[inline(always)]
    pub fn decoded<T: Element>(&self, row: usize) -> [T; LANES] {
        let (mapping, places, classes) = (&self.pass.mapping, &self.values[row], self.classes_in(row));
        let mut values: [T; LANES] = match mapping.logarithmic {
            0 => lanes!(|lane| mapping.value(places[lane], false, false)),
            _ => lanes!(|lane| mapping.value(places[lane], true, classes[lane] == class::NEGATIVE)),
        };
        if self.has_other_classes() {
            let [zero, special, other] = [class::ZERO, class::SPECIAL, class::OTHER_SPECIAL].map(|c| mapping.masked(c));
            let (classes, plain): (Words, _) = (lanes!(|lane| classes[lane].into()), *pinned(&values));
            let is = |lane: usize, class: u8| classes[lane] >= class.into();
            values = lanes!(|x| {
                let special = select_unpredictable(is(x, class::OTHER_SPECIAL), other, special);
                let masked = select_unpredictable(is(x, class::SPECIAL), special, zero);
                select_unpredictable(is(x, class::ZERO), masked, plain[x])
            });
        }
        values
    }
}

#[inline(always)]
pub fn store<T: Element>(job: &mut Job) {
    let rows = Rows::<T>::new(&job.pass.cells, job.tile);
    for row in (0..job.tile.rows()).filter(|&row| rows.holds(row)) {
        rows.write(row, pinned(&job.decoded(row)));
    }
}

#[inline(always)]
pub fn verbatim<T: Element>(job: &mut Job) {
    let (tile, words) = (job.tile, &mut job.coder.state.words);
    let (row_words, all_words) = (tile.size[2] as usize * size_of::<T>() / 2, tile.cells as usize * size_of::<T>() / 2);
    words.resize(all_words, 0);
    if !job.coder.encoding {
        // SAFETY: the address lies in a chunk that was admitted, and the caller still holds.
        let bytes = unsafe { Span { address: tile.address as usize, bytes: 2 * all_words }.on_host() };
        bytemuck::cast_slice_mut(words).copy_from_slice(bytes);
    }
    let mut rows = Rows::<T>::new(&job.pass.cells, tile);
    for (row, words) in words.chunks_mut(row_words).enumerate() {
        if job.coder.encoding {
            words.copy_from_slice(&bytemuck::cast_slice(rows.read(row))[..words.len()]);
        } else {
            let mut values = [T::zeroed(); LANES];
            bytemuck::cast_slice_mut(&mut values)[..words.len()].copy_from_slice(words);
            rows.write(row, &values);
        }
    }
    job.coder.state.packed.bytes = 2 * all_words as u32;
}
