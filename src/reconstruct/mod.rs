//! Rebuilds a field from a share of its cells, in host or GPU memory and across ranks.
//!
//! ```
//! use eddypack::comm::Comm;
//! use eddypack::reconstruct::{Method, Reconstructor, Sampling, Setup, Variables};
//! use eddypack::{Field, FieldMut};
//!
//! let full = ndarray::Array2::from_shape_fn([40, 40], |(x, y)| (x as f32 - 0.5 * y as f32 - 10.0).tanh());
//! let mut sparse = full.clone();
//! let setup = Setup { variables: Variables::Plain, ..Setup::default() };
//! let mut reconstructor = Reconstructor::new(setup, &Comm::single())?;
//! reconstructor.sample(&Field::new(full.view())?, &mut FieldMut::new(sparse.view_mut())?, &Sampling::default())?;
//! reconstructor.reconstruct(&Method::default(), &mut [FieldMut::new(sparse.view_mut())?], 0.0, None)?;
//! assert!((sparse - full).abs().mean() < Some(0.05));
//! # Ok::<(), eddypack::Error>(())
//! ```

mod access;
mod classical;
mod flows;
pub mod paper;
mod reconstructor;
mod sampling;
mod score;
mod setup;
mod steered;
mod team;
mod tree;
mod variables;
mod work;

pub use flows::Flow;
pub use reconstructor::Reconstructor;
pub use sampling::{Pattern, Sampling};
pub use score::Score;
pub use setup::{Method, Setup, Steering};
pub use steered::{Model, Pretraining, Progress, Stage};
pub use variables::Variables;
