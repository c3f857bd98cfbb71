//! A small training core: tensors on either device, reverse-mode gradients, Adam and model files.
//!
//! Tensors are contiguous `f32`. A field is `[batch, axis 0, axis 1, axis 2, channels]`.

mod adam;
mod archive;
mod budget;
mod convolution;
mod eigenbases;
mod elementwise;
mod engine;
mod fields;
mod matmul;
pub mod networks;
mod operations;
mod parameters;
mod reduce;
mod tape;
mod tensor;

pub use adam::{Adam, AdamSettings, Schedule, average_over};
pub use archive::Archive;
pub(crate) use archive::write_durably;
pub use budget::{Allowance, Budget};
pub use convolution::{Activation, Convolution, Rounding, Stages};
pub use elementwise::{Binary, Unary};
pub use engine::Engine;
pub use fields::Normalisation;
pub use parameters::{Init, Initialiser, Parameter, Parameters, Variables};
pub use reduce::Fold;
pub use tape::Var;
pub use tensor::Tensor;

use crate::device::cuda::{Module, module};

static KERNELS: Module = module!("tensor");
/// Less work than this is not worth waking a thread for.
const VALUES_PER_TASK: usize = 1 << 15;
