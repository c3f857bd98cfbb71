//! Reconstruction: against PyTorch's results, across devices and ranks, and through the command line.

mod command_line;
#[path = "../common/mod.rs"]
mod common;
mod flows;
#[path = "../common/gradients.rs"]
mod gradients;
mod paper;
mod ranks;
mod refusals;
mod steered;
