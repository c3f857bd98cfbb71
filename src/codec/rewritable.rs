//! Streams whose decoded values can be mixed with new ones and compressed again, with no further error.
//!
//! Values are rounded to a grid that depends on the bound alone, and are then stored without loss. One that the field's
//! range stops short of its point may go the rest of the way in a later stream, but no value ever moves past it.

use super::exact::clamp;
use super::mapping::{GRID_BITS, SMALLEST_FILL, is_special};
use super::{Bound, Codec, Compressor, Options, Range};
use crate::device::{FloatMode, Memory, Processor, zeroed};
use crate::error::require;
use crate::{Dtype, Element, Field, FieldMut, Layout, Result};

const VALUES_PER_TASK: usize = 1 << 16;

/// The grid's step for an absolute bound: twice the bound, cut to a few bits so that its multiples are exact.
pub(super) fn grid_step(bound: f64) -> f64 {
    f64::from_bits((2.0 * bound.min(1e300)).to_bits() & u64::MAX << (f64::MANTISSA_DIGITS - GRID_BITS))
}

/// The nearest point of the grid, kept within the range, if that will do, and otherwise the value itself.
#[inline(always)]
fn rounded<T: Element>(value: T, step: f64, range: Range, is_special: impl Fn(f64) -> bool) -> T {
    let wide: f64 = value.into();
    let steps = (wide / step).round_ties_even();
    let point: f64 = T::from_f64(steps * step + 0.0).into();
    // Past this, the type is too coarse for a point to round back to itself.
    let resolved = steps.abs() < (1u64 << (T::MANTISSA - 1)) as f64;
    let moves = resolved & ((point - wide).abs() <= 0.5 * step) & !is_special(wide) & !is_special(point);
    if moves { T::from_f64(clamp(point, range.min, range.max)) } else { value }
}

#[inline(always)]
fn round_all<T: Element>(values: &mut [T], step: f64, range: Range, fill: f64) {
    if range.max.max(-range.min) + step < SMALLEST_FILL {
        // Only special values are larger, and without a search among them this loop is vectorised.
        for value in values {
            *value = rounded(*value, step, range, |wide| (wide.abs() >= SMALLEST_FILL) | (wide == fill));
        }
    } else {
        for value in values {
            *value = rounded(*value, step, range, |wide| is_special(wide, fill));
        }
    }
}

/// Whether an extreme value looks like a marker of missing cells, such as -999.9. netCDF and xarray name theirs in an
/// attribute, which no filter or codec is shown. Taking data for a marker only makes it come back exactly.
fn is_marker(value: f64) -> bool {
    let text = format!("{:e}", value.abs() as f32);
    let digits = text.split('e').next().unwrap_or_default();
    let nines = digits.chars().all(|digit| matches!(digit, '9' | '.'));
    value.abs() >= 99.0 && (nines || value < 0.0 && digits == "1" || [32767.0, 32768.0].contains(&value.abs()))
}

impl Compressor {
    pub(super) fn compress_rewritable(&mut self, field: &Field, options: &Options) -> Result<Vec<u8>> {
        let _mode = FloatMode::enter();
        options.bound.check()?;
        require!(
            matches!(options.bound, Bound::Absolute(_) | Bound::Lossless)
                && matches!(options.codec, None | Some(Codec::Predictor))
                && options.model.is_none(),
            "a rewritable stream needs an absolute bound or none, the predictor, and no model"
        );
        if let Bound::Absolute(bound) = options.bound
            && bound >= field.dtype().pick(f32::MIN_POSITIVE.into(), 1e-290)
        {
            let stream = match field.dtype() {
                Dtype::F32 => self.compress_rounded::<f32>(field, options, grid_step(bound)),
                Dtype::F64 => self.compress_rounded::<f64>(field, options, grid_step(bound)),
            }?;
            // A longer one may be verbatim, and so say that it holds the original values.
            if stream.len() < field.bytes() {
                return Ok(stream);
            }
        }
        self.compress(field, &Options { bound: Bound::Lossless, rewritable: false, ..options.clone() })
    }

    fn compress_rounded<T: Element>(&mut self, field: &Field, options: &Options, step: f64) -> Result<Vec<u8>> {
        let (shape, strides) = (field.shape(), field.layout().strides());
        let first_is_fastest = strides[0].unsigned_abs() < strides[strides.len() - 1].unsigned_abs();
        let layout = if first_is_fastest { Layout::fortran_order } else { Layout::c_order }(T::DTYPE, shape)?;
        let mut values: Vec<T> = zeroed(layout.cells() * field.components())?;
        let describe = |values: &mut [T]| {
            let firsts: Vec<_> =
                values.chunks_mut(layout.cells()).map(|c| c.as_mut_ptr().cast_const().cast()).collect();
            // SAFETY: the values outlive both uses, and nothing else touches them during either.
            unsafe { Field::from_pointers(layout, &firsts).map(|field| FieldMut::from_field(field)) }
        };
        let cpu = self.cpu.clone();
        let processor = match Memory::of(field)? {
            Memory::Host => Processor::Cpu(cpu.clone()),
            memory => Processor::beside(memory, &self.execution())?,
        };
        processor.copy_field(field, &mut describe(&mut values)?)?;
        let mut options = Options { codec: Some(Codec::Predictor), ..options.clone() };
        let mut summaries = self.summarise(describe(&mut values)?.view(), options.fill)?;
        let mut extremes =
            summaries.iter().filter_map(|summary| summary.range).flat_map(|range| [range.min, range.max]);
        if options.fill.is_none_or(f64::is_nan)
            && let Some(marker) = extremes.find(|&extreme| is_marker(extreme))
        {
            options.fill = Some(marker);
            summaries = self.summarise(describe(&mut values)?.view(), options.fill)?;
        }
        let fill = options.fill.map_or(f64::NAN, |fill| T::from_f64(fill).into());
        let parts = values.chunks_mut(layout.cells()).zip(summaries).flat_map(|(component, summary)| {
            component.chunks_mut(VALUES_PER_TASK).filter_map(move |part| Some((part, summary.range?)))
        });
        cpu.map(parts, |(part, range)| {
            cpu.simd(
                #[inline(always)]
                || round_all(part, step, range, fill),
            );
        });
        self.compress_aided(describe(&mut values)?.view(), &options, None)
    }
}
