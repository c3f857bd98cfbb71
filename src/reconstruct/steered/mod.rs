//! Steered kriging attention. Each unknown cell kriges its 32 nearest known points in a metric that is stretched along
//! the local front, and a small network adjusts that metric and the messages.

mod attention;
mod balance;
mod cell;
mod estimate;
mod examples;
mod halo;
mod model;
mod nodes;
mod pretraining;
mod problem;
mod training;

pub use estimate::Estimate;
pub use model::Model;
pub use pretraining::{Pretraining, Stage};
pub use problem::Problem;
pub use training::{Apprentice, Progress, fit};

use crate::device::cuda::{Module, module};

static KERNELS: Module = module!("steered");
