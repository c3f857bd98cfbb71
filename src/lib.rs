//! Error-bounded compression of simulation fields, where they lie: in host or GPU memory.
//!
//! ```
//! use eddypack::{Bound, Compressor, Execution, Field, FieldMut};
//!
//! let mut u = ndarray::Array3::from_shape_fn((40, 50, 60), |(x, y, z)| (0.1 * (x + y * z) as f32).sin());
//! let mut compressor = Compressor::new(Execution::default())?;
//! let stream = compressor.compress(&Field::new(u.view())?, &Bound::Relative(1e-3).into())?;
//! compressor.decompress(&stream, &mut FieldMut::new(u.view_mut())?)?;
//! # Ok::<(), eddypack::Error>(())
//! ```
//!
//! Each module uses only those listed after it:
//!
//! - `ffi`, `hdf5`: the C ABI, and the HDF5 filter.
//! - [`reconstruct`]: rebuilding a field from a share of its cells.
//! - [`solver`]: built-in flows, and the Godunov residual.
//! - [`physics`]: derivatives of a velocity, spectra, and errors against an original.
//! - [`checkpoint`]: a distributed solver's state, saved and restored.
//! - [`autoencoder`]: trains the networks that compress.
//! - [`codec`]: the bounded codecs and the stream format.
//! - [`nn`]: tensors, gradients, Adam, model files, and the networks that the codecs run.
//! - [`comm`]: collectives, over MPI or within one process.
//! - [`device`] and [`field`]: where work runs, and strided views of arrays.

pub mod autoencoder;
pub mod checkpoint;
pub mod codec;
pub mod comm;
pub mod device;
pub mod error;
mod ffi;
pub mod field;
mod hdf5;
mod log;
pub mod nn;
pub mod physics;
pub mod reconstruct;
pub mod solver;

pub use codec::{Bound, Codec, Compressor, Effort, Options, StreamInfo, UseModel};
pub use device::{Device, Execution};
pub use error::{Error, ErrorKind, Result};
pub use field::{Dtype, Element, Field, FieldMut, Layout, Region};
pub use log::log_from_environment;
pub use nn::networks::{Model, ModelId};
