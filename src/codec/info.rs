//! What a stream says about itself.

use super::{Bound, Range};
use crate::Dtype;

/// A stream's description, read without decoding it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct StreamInfo {
    /// The format's version.
    pub version: u16,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub components: Vec<ComponentInfo>,
    /// Whether the field had its first axis fastest in memory. Decoding is quickest into the same order.
    pub fortran_order: bool,
    /// The bound as it was asked for.
    pub bound: Bound,
    pub fill: Option<f64>,
    /// The length of the stream, which may be less than that of the buffer holding it.
    pub stream_bytes: u64,
    /// The extents of a chunk, the smallest part that decodes alone.
    pub chunk_shape: Vec<usize>,
    pub chunks: u64,
    /// How many tiles were coded in each way, over all components.
    pub tiles: TileCounts,
}

/// What a stream records for each component.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct ComponentInfo {
    /// None if there is no ordinary value, or if the stream holds the values as they were.
    pub range: Option<Range>,
    /// No decoded value is further than this from its original.
    pub max_error: f64,
}

/// Tiles by the way that they were coded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct TileCounts {
    pub constant: u64,
    pub predictor: u64,
    pub interpolation: u64,
    pub transform: u64,
    /// Stored as they were, because coding did not make them smaller.
    pub stored: u64,
}

impl StreamInfo {
    /// The size of the decoded values.
    pub fn field_bytes(&self) -> u64 {
        self.shape.iter().map(|&n| n as u64).product::<u64>() * (self.components.len() * self.dtype.size()) as u64
    }

    pub fn ratio(&self) -> f64 {
        self.field_bytes() as f64 / self.stream_bytes as f64
    }

    /// No decoded value of any component is further than this from its original.
    pub fn max_error(&self) -> f64 {
        self.components.iter().map(|component| component.max_error).fold(0.0, f64::max)
    }

    /// The shape of a preview that keeps every `factor`-th cell.
    pub fn preview_shape(&self, factor: usize) -> Vec<usize> {
        self.shape.iter().map(|n| n.div_ceil(factor.max(1))).collect()
    }
}
