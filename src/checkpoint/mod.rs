//! Checkpoints of a distributed solver. `docs/checkpoints.md` is the manual, and `docs/checkpoint-format.md`
//! specifies the files.
//!
//! ```
//! use eddypack::checkpoint::{Array, ArrayMut, Checkpointer, Settings, Variable};
//! use eddypack::{Bound, comm::Comm};
//!
//! # let directory = tempfile::tempdir()?;
//! let mut u = ndarray::Array2::<f64>::zeros((64, 64));
//! let settings = Settings { every_steps: Some(10), ..Settings::default() };
//! let mut checkpoints = Checkpointer::open(&Comm::single(), directory.path(), settings)?;
//! checkpoints.register("u", &Array::new(u.view())?, Variable::whole(Bound::Relative(1e-4)))?;
//! let restart = checkpoints.restart(None, &mut [ArrayMut::new(u.view_mut())?])?;
//! for step in restart.map_or(1, |restart| restart.step + 1)..=30 {
//!     u += 1.0;
//!     checkpoints.step(step, 0.1 * step as f64, &[Array::new(u.view())?])?;
//! }
//! checkpoints.close()?;
//! # Ok::<(), eddypack::Error>(())
//! ```

// The interface.
mod array;
mod checkpointer;
mod reader;
mod settings;

// Its parts, from the top down.
mod overrides;
mod refiners;
mod registry;
mod restart;
mod schedule;
mod snapshot;
mod writer;

mod boxes;
mod directory;
mod index;
mod manifest;
mod packing;
mod tree;

pub use array::{Array, ArrayMut, Scalar, ValueType};
pub use checkpointer::{Checkpointer, Outcome, Statistics};
pub use manifest::{Description, Exact, Manifest, SavedField, Value};
pub use reader::Checkpoint;
pub use restart::Restart;
pub use settings::{Settings, Variable};
