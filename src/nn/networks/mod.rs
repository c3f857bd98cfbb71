//! The networks that compress: their layers, their trainable form, and the exact form that streams depend on.

mod architecture;
mod exact;
mod features;
mod loaded;
mod model;
mod trainable;

pub use architecture::{Architecture, CORRECTION_GAIN, Half, LATENT_CELL};
pub use features::features;
pub use loaded::Loaded;
pub use model::{Constants, Model, ModelId};
pub use trainable::Network;

use crate::device::cuda::{Module, module};

pub(crate) static KERNELS: Module = module!("networks");
