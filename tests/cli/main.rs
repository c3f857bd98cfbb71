//! The `eddypack` command, run as users run it.

mod bad_input;
#[path = "../common/mod.rs"]
mod common;
mod inputs;
mod streams;
mod workspace;
