//! Checkpoints and the collectives under them. Ranks are threads, unless a test says `mpirun`.

mod comm;
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod golden;
mod hook;
mod overrides;
mod restart;
mod scale;
mod schedule;
mod support;
