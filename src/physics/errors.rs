//! How far a field is from its original.

use super::{KERNELS, Physics, stored_fill};
use crate::codec::{Range, is_special};
use crate::device::cuda::arguments;
use crate::device::view::extents;
use crate::device::{FloatMode, Processor, View};
use crate::error::require;
use crate::{Element, Field, Result};

/// The errors of one component, over the cells that are masked in neither field.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct ErrorStatistics {
    pub cells: u64,
    /// Cells that are masked in both fields, in the same way.
    pub masked: u64,
    /// Cells that are masked in only one field, or in different ways.
    pub mismatched: u64,
    /// Of the original's cells; None if there are none.
    pub range: Option<Range>,
    /// Infinite if any cell is mismatched.
    pub max_error: f64,
    /// The mean of the other field less the original: its bias.
    pub mean_error: f64,
    pub mse: f64,
    /// In decibels, against the range. Infinite if there is no error.
    pub psnr: f64,
}

/// The kernels' arguments: one component of each field, with the axes in the original's order in memory.
#[derive(Clone, Copy)]
#[repr(C)]
struct Pair {
    original: View,
    other: View,
    shape: [usize; 3],
    fill: f64,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Totals {
    masked: u64,
    mismatched: u64,
    min: f64,
    max: f64,
    worst: f64,
    sum: f64,
    squares: f64,
}

impl Totals {
    const NONE: Self = Self {
        masked: 0,
        mismatched: 0,
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
        worst: 0.0,
        sum: 0.0,
        squares: 0.0,
    };

    #[inline(always)]
    fn of(original: f64, other: f64, fill: f64) -> Self {
        let masks = [is_special(original, fill), is_special(other, fill)];
        if masks == [false; 2] {
            let error = other - original;
            return Self {
                min: original,
                max: original,
                worst: error.abs(),
                sum: error,
                squares: error * error,
                ..Self::NONE
            };
        }
        // A fill value is still the same after a field has passed through `f32`.
        let same = masks == [true; 2] && (original as f32 == other as f32 || original.is_nan() && other.is_nan());
        Self { masked: same.into(), mismatched: (!same).into(), ..Self::NONE }
    }

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        Self {
            masked: self.masked + other.masked,
            mismatched: self.mismatched + other.mismatched,
            min: if self.min < other.min { self.min } else { other.min },
            max: larger(self.max, other.max),
            worst: larger(self.worst, other.worst),
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
        }
    }

    fn finish(self, all: u64) -> ErrorStatistics {
        let Self { masked, mismatched, min, max, .. } = self;
        let cells = all - masked - mismatched;
        let [mean_error, mse] = [self.sum, self.squares].map(|sum| sum / cells.max(1) as f64);
        let psnr = if mse == 0.0 { f64::INFINITY } else { 20.0 * (max - min).log10() - 10.0 * mse.log10() };
        let max_error = if mismatched > 0 { f64::INFINITY } else { self.worst };
        let range = (cells > 0).then_some(Range { min, max });
        ErrorStatistics { cells, masked, mismatched, range, max_error, mean_error, mse, psnr }
    }
}

impl Pair {
    /// The totals of these cells, counted in memory's order.
    fn totals<T: Element>(&self, cells: std::ops::Range<usize>) -> Totals {
        let ([_, rows, length], mut totals, mut next) = (self.shape, Totals::NONE, cells.start);
        while next < cells.end {
            let cell = [next / length / rows, next / length % rows, next % length].map(|i| i as isize);
            let count = (length - next % length).min(cells.end - next);
            let [original, other] = [&self.original, &self.other].map(|view| {
                let (first, stride) = (view.at::<T>(0, cell), view.strides[2]);
                // SAFETY: the cells are inside the fields.
                (0..count as isize).map(move |z| unsafe { first.offset(z * stride).read() }.into())
            });
            totals = original.zip(other).fold(totals, |sum, (a, b)| sum.merge(Totals::of(a, b, self.fill)));
            next += count;
        }
        totals
    }
}

impl Physics {
    /// Compares each component of two fields of one type and shape. `fill` is masked, besides the usual fill values.
    pub fn errors(&mut self, original: &Field, other: &Field, fill: Option<f64>) -> Result<Vec<ErrorStatistics>> {
        let _mode = FloatMode::enter();
        require!(original.is_like(other), "the fields differ: one has {original}, and the other {other}");
        let (processor, dtype, cells) =
            (self.beside(original, Some(other))?, original.dtype(), original.layout().cells());
        let shape = extents(original.layout());
        let order = View::of(original, 0).memory_order(shape);
        let compare = |component| {
            let [original, other] = [original, other].map(|field| View::of(field, component).permuted(order));
            let pair = Pair { original, other, shape: order.map(|axis| shape[axis]), fill: stored_fill(fill, dtype) };
            let parts = match &processor {
                Processor::Cpu(cpu) => {
                    let totals = dtype.pick(Pair::totals::<f32> as fn(&_, _) -> _, Pair::totals::<f64>);
                    cpu.map((0..cells).step_by(1 << 16), |first| totals(&pair, first..cells.min(first + (1 << 16))))
                }
                Processor::Gpu(gpu) => self.block_totals(gpu, cells, |launch, totals| {
                    let kernel = dtype.pick(c"errors_f32", c"errors_f64");
                    // SAFETY: the fields are checked, and borrowed until the totals are back.
                    unsafe { gpu.launch(&KERNELS, kernel, launch, arguments![pair, totals]) }
                })?,
            };
            Ok(parts.into_iter().fold(Totals::NONE, Totals::merge).finish(cells as u64))
        };
        (0..original.components()).map(compare).collect()
    }
}
