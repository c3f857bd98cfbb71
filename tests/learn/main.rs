//! The training core, and the networks that compress.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/gradients.rs"]
mod gradients;

mod convolution;
mod operations;
mod training;
