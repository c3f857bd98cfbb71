//! Built-in flow solvers: compressible Euler on CPUs and GPUs over MPI, and isotropic turbulence on the CPU.

pub(crate) mod euler;
mod turbulence;

pub use euler::{Boundary, Domain, Euler, EulerSetup, Godunov, Octants, TimeStep, riemann_case};
pub use turbulence::{Turbulence, TurbulenceSetup, TurbulenceStatistics, Viscosity};
