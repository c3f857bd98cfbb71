//! What a user asks of a compression.

use crate::Result;
use crate::error::require;

/// How far decoded values may be from the original.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    /// No error is larger than this.
    Absolute(f64),
    /// No error is larger than this share of its component's range.
    Relative(f64),
    /// No error is larger than this share of its own value. Signs and zeros are kept.
    Pointwise(f64),
    /// Every bit is kept.
    Lossless,
    /// Each component's peak signal-to-noise ratio is at least this many decibels.
    Psnr(f64),
    /// The stream has at most this many bytes.
    Size(u64),
    /// The field is at least this many times larger than the stream.
    Ratio(f64),
}

/// The trade between speed and ratio.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    /// Fits nothing.
    Fastest,
    #[default]
    Balanced,
    /// Fits on a larger sample and tries more choices.
    Best,
}

/// A way to code a field's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    Predictor,
    Interpolation,
    Transform,
}

/// The lowest and highest of a component's ordinary values: not NaN, infinite or a fill value.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Range {
    pub min: f64,
    pub max: f64,
}

/// The settings of one compression.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub bound: Bound,
    /// A value that marks missing cells. It comes back exactly and is no part of any range.
    pub fill: Option<f64>,
    pub effort: Effort,
    /// Overrides the library's choice, wherever this codec can meet the bound.
    pub codec: Option<Codec>,
    /// Names a field that is compressed again and again, so that its fit is kept until the ratio slips.
    pub name: Option<String>,
    /// For a part of a larger field: the whole field's range for each component, for relative and PSNR bounds.
    pub ranges: Option<Vec<Range>>,
    /// A trained model, which is left out of a stream that it does not help.
    pub model: Option<super::UseModel>,
    /// Decoded values can be mixed with new ones and compressed again under the same absolute bound, any number of
    /// times, with no further error. This uses the predictor, on a copy of the field in host memory.
    pub rewritable: bool,
}

impl Options {
    pub fn new(bound: Bound) -> Self {
        Self {
            bound,
            fill: None,
            effort: Effort::default(),
            codec: None,
            name: None,
            ranges: None,
            model: None,
            rewritable: false,
        }
    }
}

impl From<Bound> for Options {
    fn from(bound: Bound) -> Self {
        Self::new(bound)
    }
}

impl Bound {
    /// Fails on a negative, NaN or infinite number. An error bound of zero keeps every value.
    pub fn check(self) -> Result<()> {
        let (name, value) = match self {
            Self::Absolute(value) => ("an absolute bound", value),
            Self::Relative(value) => ("a relative bound", value),
            Self::Pointwise(value) => ("a pointwise bound", value),
            Self::Psnr(value) => ("a PSNR", value),
            Self::Ratio(value) => ("a ratio", value),
            Self::Lossless | Self::Size(_) => return Ok(()),
        };
        require!(value.is_finite() && value >= 0.0, "{name} must be finite and not negative, but it is {value}");
        Ok(())
    }
}
