//! The training core, and the networks that compress.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/gradients.rs"]
mod gradients;

mod checkpoints;
mod command_line;
mod compression;
mod convolution;
mod flows;
mod golden;
mod in_situ;
mod networks;
mod operations;
mod training;
