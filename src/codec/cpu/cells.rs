//! The kernels that touch the caller's memory a row at a time: survey, load, store and verbatim copies.

use super::Job;
use super::lanes::{Row, lanes, prefetch, truncate};
use crate::Element;
use crate::codec::backend::{Cells, Tile, mode};
use crate::codec::exact::clamp;
use crate::codec::grid::LANES;
use crate::codec::mapping::{Mapping, SMALLEST_FILL, Survey, class, is_special};
use crate::codec::texture::{GLANCES, Roughness, glanced_row};

/// The part of one row of a tile that the caller's memory holds: `count` lanes, `2^shift` apart, from `first`.
pub struct Run<T> {
    pointer: *mut T,
    stride: isize,
    first: usize,
    shift: u32,
    pub count: usize,
}

impl<T: Element> Run<T> {
    #[inline(always)]
    pub fn new(cells: &Cells, tile: &Tile, row: usize) -> Self {
        let (row, height) = (row as u32, tile.size[1]);
        let [z, y, x] = tile.origin.map(|i| i as i64);
        let (z, y) = (z + i64::from(row / height), y + i64::from(row % height));
        let [z, y, x] = if cells.line != 0 { [0, 0, y * LANES as i64] } else { [z, y, x] };
        let between = (1 << cells.shift) - 1;
        let held = |i: i64, axis: usize| (cells.start[axis]..cells.end[axis]).contains(&i) && i & between == 0;
        let (first, end) =
            ((x.max(cells.start[2]) + between) & !between, cells.end[2].min(x + i64::from(tile.size[2])));
        let steps = |i: i64, axis: usize| ((i - cells.start[axis]) >> cells.shift).wrapping_mul(cells.strides[axis]);
        let offset = steps(z, 0).wrapping_add(steps(y, 1)).wrapping_add(steps(first, 2));
        let pointer =
            std::ptr::with_exposed_provenance_mut::<T>(cells.address as usize).wrapping_offset(offset as isize);
        // A tile's rows are too short for the hardware to see them coming.
        let ahead =
            pointer.wrapping_offset(if tile.size[0] > 1 { cells.strides[0] } else { 16 * cells.strides[1] } as isize);
        (0..=LANES).step_by(64 / size_of::<T>()).for_each(|lane| prefetch(ahead.wrapping_add(lane)));
        Self {
            pointer,
            stride: cells.strides[2] as isize,
            first: (first - x) as usize,
            shift: cells.shift,
            count: if held(z, 0) && held(y, 1) { ((end - first + between).max(0) >> cells.shift) as usize } else { 0 },
        }
    }

    /// A row of a whole field. Lanes past its end repeat its last value.
    #[inline(always)]
    pub fn read(&self) -> [T; LANES] {
        // SAFETY: a whole field holds the first `count` lanes, and at least one.
        unsafe {
            if self.stride == 1 && self.count == LANES {
                return self.pointer.cast::<[T; LANES]>().read();
            }
            lanes!(|lane| self.pointer.offset(lane.min(self.count - 1) as isize * self.stride).read())
        }
    }

    /// Writes the lanes that are held and `wanted`.
    #[inline(always)]
    pub fn write(&self, values: &[T; LANES], wanted: u32) {
        // SAFETY: the field is writable, holds these cells, and no other tile has them.
        unsafe {
            if self.stride == 1 && self.count == LANES && wanted == u32::MAX {
                return self.pointer.cast::<[T; LANES]>().write(*values);
            }
            for index in 0..self.count {
                let lane = (self.first + (index << self.shift)) % LANES;
                if wanted >> lane & 1 == 1 {
                    self.pointer.offset(index as isize * self.stride).write(values[lane]);
                }
            }
        }
    }
}

#[inline(always)]
pub fn widen<T: Element>(values: &[T; LANES]) -> [f64; LANES] {
    lanes!(|lane| values[lane].into())
}

/// Whether a row may hold a special value.
#[inline(always)]
pub fn is_suspect<T: Element>(values: &[T; LANES], fill: f64) -> bool {
    let (high, low, fill) = (T::from_f64(SMALLEST_FILL), T::from_f64(-SMALLEST_FILL), T::from_f64(fill));
    !values.iter().fold(true, |plain, &value| plain & (value < high) & (value > low) & (value != fill))
}

#[inline(always)]
pub fn survey<T: Element>(tile: &Tile, cells: &Cells, fill: f64, thorough: bool) -> Survey {
    let mut survey = Survey::EMPTY;
    let [mut min, mut max, mut zeros] = [survey.min, survey.max, 1.0].map(|end| [T::from_f64(end); LANES]);
    let (mut smallest, mut quantum) = ([f64::INFINITY; LANES], [f64::INFINITY; LANES]);
    let mut last_special = None;
    for row in 0..tile.rows() {
        let mut values = Run::<T>::new(cells, tile, row).read();
        if is_suspect(&values, fill) {
            for value in &mut values {
                let (wide, bits): (f64, _) = ((*value).into(), value.bits());
                if last_special != Some(bits) {
                    if !is_special(wide, fill) {
                        continue;
                    }
                    survey.specials = [survey.specials[0].min(bits), survey.specials[1].max(bits)];
                    survey.non_finite |= u32::from(!wide.is_finite() && wide != fill);
                    last_special = Some(bits);
                }
                // No comparison below holds for NaN.
                *value = T::from_f64(f64::NAN);
            }
        }
        min = lanes!(|lane| if values[lane] < min[lane] { values[lane] } else { min[lane] });
        max = lanes!(|lane| if values[lane] > max[lane] { values[lane] } else { max[lane] });
        zeros = lanes!(|lane| if values[lane] == T::zeroed() { values[lane] } else { zeros[lane] });
        if thorough {
            for (lane, wide) in widen(&values).into_iter().enumerate() {
                let (size, bits) = (wide.abs(), wide.abs().to_bits());
                let lowest_bit = if bits << 12 == 0 { size } else { size - f64::from_bits(bits & (bits - 1)) };
                smallest[lane] = if size > 0.0 && size < smallest[lane] { size } else { smallest[lane] };
                quantum[lane] = if size > 0.0 && lowest_bit < quantum[lane] { lowest_bit } else { quantum[lane] };
                survey.set_bits |= if size > 0.0 { values[lane].bits() } else { 0 };
            }
        }
    }
    survey.has_zero = zeros.contains(&T::zeroed()).into();
    (0..LANES).fold(survey, |survey, lane| {
        let (min, max) = (min[lane].into(), max[lane].into());
        survey.merge(&Survey { min, max, smallest: smallest[lane], quantum: quantum[lane], ..Survey::EMPTY })
    })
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
    for nth in 0..GLANCES {
        let ([z, y], mut rows) = (glanced_row(nth, depth, height), [[0.0; LANES]; 4]);
        for (corner, row) in rows.iter_mut().enumerate().filter(|(corner, _)| corner / 2 <= z && corner % 2 <= y) {
            let values = Run::<T>::new(cells, tile, (z - corner / 2) * height + y - corner % 2).read();
            *row = places(mapping, &values, true);
            if mapping.logarithmic != 0 || is_suspect(&values, mapping.fill) {
                *row = lanes!(|x| if mapping.class_of(values[x]) < class::ZERO { row[x] } else { f32::NAN });
            }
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
        for row in 0..tile.rows() {
            let values = Run::<T>::new(&job.pass.cells, tile, row).read();
            let places = places(&job.pass.mapping, &values, tile.coding.mode == mode::PREDICTOR);
            job.values[row] = lanes!(|lane| if lane < width { places[lane] } else { 0.0 });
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
            values =
                lanes!(|lane| if classes[lane] >= class::ZERO { mapping.masked(classes[lane]) } else { values[lane] });
        }
        values
    }
}

#[inline(always)]
pub fn store<T: Element>(job: &mut Job) {
    for row in 0..job.tile.rows() {
        let run = Run::<T>::new(&job.pass.cells, job.tile, row);
        if run.count > 0 {
            run.write(&job.decoded(row), u32::MAX);
        }
    }
}

#[inline(always)]
pub fn verbatim<T: Element>(job: &mut Job) {
    let (tile, words) = (job.tile, &mut job.coder.state.words);
    let (row_words, all_words) = (tile.size[2] as usize * size_of::<T>() / 2, tile.cells as usize * size_of::<T>() / 2);
    words.resize(all_words, 0);
    for (row, words) in words.chunks_mut(row_words).enumerate() {
        let run = Run::<T>::new(&job.pass.cells, tile, row);
        if job.coder.encoding {
            words.copy_from_slice(&bytemuck::cast_slice(&run.read())[..words.len()]);
        } else {
            let mut values = [T::zeroed(); LANES];
            bytemuck::cast_slice_mut(&mut values)[..words.len()].copy_from_slice(words);
            run.write(&values, u32::MAX);
        }
    }
    job.coder.state.packed.bytes = 2 * all_words as u32;
}
