//! Error-bounded compression.

mod bytes;
mod compressor;
mod info;
mod options;

pub use bytes::{Destination, Source};
pub use compressor::{Compressor, Progress, Summary, max_stream_bytes};
pub use info::{ComponentInfo, StreamInfo, TileCounts};
pub use options::{Bound, Codec, Effort, Options, Range};
