//! Built-in flow solvers: compressible Euler on CPUs and GPUs over MPI, and isotropic turbulence on the CPU.

pub(crate) mod euler;
mod turbulence;

pub use euler::{Boundary, Domain, Euler, EulerSetup, Godunov, Octants, TimeStep, riemann_case};
pub use turbulence::{Turbulence, TurbulenceSetup, TurbulenceStatistics, Viscosity};

use crate::Result;
use crate::device::FloatMode;
use crate::error::require;

fn advance<S>(
    solver: &mut S,
    end: f64,
    time: fn(&S) -> f64,
    step_towards: fn(&mut S, f64) -> Result<()>,
) -> Result<()> {
    let _mode = FloatMode::enter();
    require!(end.is_finite(), "the time to advance to must be finite, not {end}");
    while time(solver) < end {
        step_towards(solver, end)?;
    }
    Ok(())
}
