//! The C ABI. `scripts/header.sh` turns this module, with its doc comments, into `include/eddypack.h`.
//!
//! Every entry point trusts that a pointer that is not null addresses what the header says.

// Items keep their C names, so that one search finds both sides.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod arguments;
mod checkpoint;
mod compressor;
mod device;
mod field;
mod model;
mod options;
mod physics;
mod reconstruct;
mod saved;
mod solver;
mod status;
mod stream;
mod trainer;
