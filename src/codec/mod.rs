//! Error-bounded compression. `docs/architecture.md` walks through it, and `docs/format.md` specifies its streams.

// The interface.
mod bytes;
mod compressor;
mod info;
mod options;

// What is written once for every device, from the top down.
mod compress;
mod decode;
mod encode;
mod fit;
mod learned;
mod rewritable;

mod batch;
mod plan;
mod session;

mod format;
mod model;

// The kernels, and what they share with the code above.
mod backend;
mod cpu;
mod gpu;

mod contexts;
mod exact;
mod grid;
mod mapping;
mod texture;

pub use bytes::{Destination, Source};
pub use compressor::{Compressor, Progress, Summary, max_stream_bytes};
pub use info::{ComponentInfo, StreamInfo, TileCounts};
pub use learned::{ModelInfo, UseModel};
pub use mapping::is_special;
pub use options::{Bound, Codec, Effort, Options, Range};
