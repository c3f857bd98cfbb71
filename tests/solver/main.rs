//! The flow solvers and the physics kernels, against exact solutions and an independent implementation.

mod arrays;
#[path = "../common/mod.rs"]
mod common;
mod euler;
mod euler_parallel;
mod exact_riemann;
mod godunov;
mod physics;
mod turbulence;
