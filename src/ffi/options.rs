//! The settings of a compression, and the resources that it may use.

use std::ffi::{c_char, c_void};

use bytemuck::Zeroable;

use super::arguments::{count, growable, optional_text, slice};
use super::model::eddy_model;
use crate::codec::Range;
use crate::device::Stream;
use crate::error::require;
use crate::{Bound, Codec, Effort, Error, Execution, Options, Result, UseModel};

/// What an `eddy_bound`'s value means.
pub type eddy_bound_kind = i32;
/// Every bit is kept. The value must be zero.
pub const EDDY_LOSSLESS: eddy_bound_kind = 0;
/// No error is larger than the value.
pub const EDDY_ABSOLUTE: eddy_bound_kind = 1;
/// No error is larger than this share of its component's range.
pub const EDDY_RELATIVE: eddy_bound_kind = 2;
/// No error is larger than this share of its own value.
pub const EDDY_POINTWISE: eddy_bound_kind = 3;
/// Each component's peak signal-to-noise ratio is at least this many decibels.
pub const EDDY_PSNR: eddy_bound_kind = 4;
/// The stream has at most this many bytes.
pub const EDDY_SIZE: eddy_bound_kind = 5;
/// The field is at least this many times larger than the stream.
pub const EDDY_RATIO: eddy_bound_kind = 6;

/// The trade between speed and ratio.
pub type eddy_effort = i32;
pub const EDDY_BALANCED: eddy_effort = 0;
/// Fits nothing.
pub const EDDY_FASTEST: eddy_effort = 1;
/// Fits on a larger sample and tries more choices.
pub const EDDY_BEST: eddy_effort = 2;

/// A way to code a field's values.
pub type eddy_codec = i32;
/// The library chooses.
pub const EDDY_ANY_CODEC: eddy_codec = 0;
pub const EDDY_PREDICTOR: eddy_codec = 1;
pub const EDDY_INTERPOLATION: eddy_codec = 2;
pub const EDDY_TRANSFORM: eddy_codec = 3;

/// How far decoded values may be from the original.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_bound {
    pub kind: eddy_bound_kind,
    pub value: f64,
}

/// The lowest and highest of a component's ordinary values: not NaN, infinite or a fill value.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct eddy_range {
    pub min: f64,
    pub max: f64,
}

/// The settings of one compression. NULL means lossless.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_options {
    pub size: usize,
    pub bound: eddy_bound,
    pub effort: eddy_effort,
    /// Overrides the library's choice, wherever this codec can meet the bound.
    pub codec: eddy_codec,
    /// Points to a value that marks missing cells. It comes back exactly and is no part of any range.
    pub fill: *const f64,
    /// Names a field that is compressed again and again, so that its fit is kept until the ratio slips.
    pub name: *const c_char,
    /// For a part of a larger field: the whole field's range for each component, for relative and PSNR bounds.
    pub ranges: *const eddy_range,
    /// A trained model, which is left out of a stream that it does not help.
    pub model: *const eddy_model,
    /// Not zero: the stream only names the model, and reading it needs `eddy_compressor_add_model`.
    pub model_apart: i32,
    /// Not zero: the model is used even where it does not help.
    pub model_always: i32,
    /// Not zero: decoded values can be mixed with new ones and compressed again under the same absolute bound, any
    /// number of times, with no further error. This uses the predictor, on a copy of the field in host memory.
    pub rewritable: i64,
}

/// The resources that calls may use. None of these changes a result. NULL means the defaults.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_execution {
    pub size: usize,
    /// The cudaStream_t or CUstream for work on device memory; by default the legacy default stream.
    pub cuda_stream: *mut c_void,
    /// CPU threads; by default, those that the process was given (affinity, OMP_NUM_THREADS).
    pub threads: i64,
    /// A cap on scratch memory, in bytes.
    pub scratch_limit: i64,
}

impl TryFrom<eddy_bound> for Bound {
    type Error = Error;

    fn try_from(eddy_bound { kind, value }: eddy_bound) -> Result<Self> {
        let bound = match kind {
            EDDY_LOSSLESS => {
                require!(value == 0.0, "the bound has the value {value} but no kind, such as EDDY_RELATIVE");
                Self::Lossless
            }
            EDDY_ABSOLUTE => Self::Absolute(value),
            EDDY_RELATIVE => Self::Relative(value),
            EDDY_POINTWISE => Self::Pointwise(value),
            EDDY_PSNR => Self::Psnr(value),
            EDDY_SIZE => {
                require!(value.is_finite() && value >= 0.0, "a size must be finite and not negative, not {value}");
                Self::Size(value as u64)
            }
            EDDY_RATIO => Self::Ratio(value),
            _ => return Err(Error::invalid(format!("{kind} is no eddy_bound_kind"))),
        };
        bound.check().map(|()| bound)
    }
}

impl From<Bound> for eddy_bound {
    fn from(bound: Bound) -> Self {
        let (kind, value) = match bound {
            Bound::Lossless => (EDDY_LOSSLESS, 0.0),
            Bound::Absolute(value) => (EDDY_ABSOLUTE, value),
            Bound::Relative(value) => (EDDY_RELATIVE, value),
            Bound::Pointwise(value) => (EDDY_POINTWISE, value),
            Bound::Psnr(value) => (EDDY_PSNR, value),
            Bound::Size(bytes) => (EDDY_SIZE, bytes as f64),
            Bound::Ratio(value) => (EDDY_RATIO, value),
        };
        Self { kind, value }
    }
}

impl From<Option<Range>> for eddy_range {
    fn from(range: Option<Range>) -> Self {
        range.map_or(Self { min: f64::NAN, max: f64::NAN }, |Range { min, max }| Self { min, max })
    }
}

/// The options for a field of `components` components.
pub(super) unsafe fn options(pointer: *const eddy_options, components: usize) -> Result<Options> {
    let given = unsafe { growable(pointer, "options") }?;
    let ranges = (!given.ranges.is_null()).then(|| unsafe { slice(given.ranges, components, "ranges") }).transpose()?;
    Ok(Options {
        bound: given.bound.try_into()?,
        fill: unsafe { given.fill.as_ref() }.copied(),
        effort: effort(given.effort)?,
        codec: match given.codec {
            EDDY_ANY_CODEC => None,
            EDDY_PREDICTOR => Some(Codec::Predictor),
            EDDY_INTERPOLATION => Some(Codec::Interpolation),
            EDDY_TRANSFORM => Some(Codec::Transform),
            other => return Err(Error::invalid(format!("{other} is no eddy_codec"))),
        },
        model: unsafe { given.model.as_ref() }.map(|model| UseModel {
            model: model.0.clone(),
            apart: given.model_apart != 0,
            always: given.model_always != 0,
        }),
        rewritable: given.rewritable != 0,
        name: unsafe { optional_text(given.name, "name") }?.map(str::to_owned),
        ranges: ranges.map(|ranges| ranges.iter().map(|&eddy_range { min, max }| Range { min, max }).collect()),
    })
}

pub(super) fn effort(code: eddy_effort) -> Result<Effort> {
    match code {
        EDDY_BALANCED => Ok(Effort::Balanced),
        EDDY_FASTEST => Ok(Effort::Fastest),
        EDDY_BEST => Ok(Effort::Best),
        _ => Err(Error::invalid(format!("{code} is no eddy_effort"))),
    }
}

pub(super) unsafe fn execution(pointer: *const eddy_execution) -> Result<Execution> {
    let given = unsafe { growable(pointer, "execution") }?;
    let unless_zero = |value, name| count(value, name).map(|value| (value > 0).then_some(value));
    Ok(Execution {
        threads: unless_zero(given.threads, "threads")?,
        stream: unsafe { Stream::from_raw(given.cuda_stream) },
        scratch_limit: unless_zero(given.scratch_limit, "scratch_limit")?,
        ..Execution::default()
    })
}
