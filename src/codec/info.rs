//! What a stream says about itself.

use super::backend::mode;
use super::format::{self, Directory};
use super::grid::volume;
use super::learned::Record;
use super::mapping::{Mapping, test};
use super::{Bound, Range, Source};
use crate::device::FloatMode;
use crate::{Dtype, Result};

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
    pub model: Option<super::ModelInfo>,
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
    /// Reads and checks a stream's description.
    pub fn read<'a>(stream: impl Into<Source<'a>>) -> Result<Self> {
        format::open(&stream.into()).map(|(directory, length)| Self::of(&directory, length))
    }

    /// Whether a file that starts with these bytes is meant to be a stream.
    pub fn has_magic(first_bytes: &[u8]) -> bool {
        first_bytes.starts_with(&format::MAGIC)
    }

    pub(super) fn of(directory: &Directory, stream_bytes: u64) -> Self {
        let _mode = FloatMode::enter();
        let (header, grid) = (&directory.header, &directory.header.grid);
        let component = |c: usize| {
            let Mapping { min, max, bound, test, .. } = directory.mappings.get(c).copied().unwrap_or_default();
            let allowed = if test == test::POINTWISE { bound * max.max(-min) } else { bound };
            let range = (!directory.verbatim && min <= max).then_some(Range { min, max });
            ComponentInfo { range, max_error: directory.errors.get(c).copied().unwrap_or(allowed.max(0.0)) }
        };
        let count = |mode: u32| directory.tiles.iter().filter(|tile| tile.mode == mode).count() as u64;
        Self {
            version: format::VERSION,
            dtype: header.dtype,
            shape: header.shape().to_vec(),
            components: (0..header.components).map(component).collect(),
            fortran_order: header.fortran_order,
            bound: header.bound,
            fill: header.fill,
            stream_bytes,
            chunk_shape: grid.chunk_shape()[..header.dimensions].to_vec(),
            chunks: grid.chunk_count() as u64,
            model: directory.learned.as_ref().map(Record::info),
            tiles: TileCounts {
                constant: count(mode::CONSTANT),
                predictor: count(mode::PREDICTOR),
                interpolation: count(mode::INTERPOLATION),
                transform: count(mode::TRANSFORM),
                stored: if directory.verbatim { (volume(grid.tiles()) * header.components) as u64 } else { 0 },
            },
        }
    }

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
