//! The `eddypack` command, run as users run it.

mod bad_input;
mod checkpoints;
#[path = "../common/mod.rs"]
mod common;
mod compare;
mod inputs;
mod panics;
mod simulate;
mod streams;
mod workspace;
