//! Between the caller's values and the plane: loading, storing and verbatim copies.

use std::hint::select_unpredictable;

use super::Job;
use super::lanes::{Row, Words, lanes, lanes_where, pinned, set_bits};
use super::rows::Rows;
use crate::Element;
use crate::codec::backend::mode;
use crate::codec::grid::LANES;
use crate::codec::mapping::{Mapping, SMALLEST_FILL, class};

#[inline(always)]
pub fn widen<T: Element>(values: &[T; LANES]) -> [f64; LANES] {
    lanes!(|lane| values[lane].into())
}

/// The lanes that may hold a special value.
#[inline(always)]
pub fn suspects<T: Element>(values: &[T; LANES], fill: f64) -> u32 {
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
    for row in (0..if rows.outside { 0 } else { job.tile.rows() }).filter(|&row| rows.holds(row)) {
        rows.write(row, pinned(&job.decoded(row)));
    }
}

#[inline(always)]
pub fn verbatim<T: Element>(job: &mut Job) {
    let (tile, words) = (job.tile, &mut job.coder.state.words);
    let (row_words, all_words) = (tile.size[2] as usize * size_of::<T>() / 2, tile.cells as usize * size_of::<T>() / 2);
    words.resize(all_words, 0);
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
