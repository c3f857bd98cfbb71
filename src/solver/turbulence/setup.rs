//! What describes a turbulent flow, going in and coming out.

use crate::error::require;
use crate::{Execution, Result};

const LARGEST: usize = 2048;

/// How viscous a flow is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Viscosity {
    /// `0.0065 (128 / n)^(4/3)`, at which the grid just resolves a flow of unit speed.
    #[default]
    Resolved,
    Kinematic(f64),
    /// Whatever gives this Taylor-scale Reynolds number at the start.
    Reynolds(f64),
}

/// The settings of a [`Turbulence`](super::Turbulence) solver.
#[derive(Clone, Copy, Debug)]
pub struct TurbulenceSetup {
    /// Cells along each axis: an even number.
    pub n: usize,
    pub viscosity: Viscosity,
    /// Whether the largest eddies are fed so that the energy stays constant. Otherwise the flow decays.
    pub forced: bool,
    pub execution: Execution,
}

impl TurbulenceSetup {
    /// A decaying flow that the grid just resolves.
    pub fn new(n: usize) -> Self {
        Self { n, viscosity: Viscosity::Resolved, forced: false, execution: Execution::default() }
    }

    pub(super) fn check(&self) -> Result<()> {
        let n = self.n;
        require!((8..=LARGEST).contains(&n) && n.is_multiple_of(2), "n must be even and 8 to {LARGEST}, not {n}");
        match self.viscosity {
            Viscosity::Resolved => {}
            Viscosity::Kinematic(nu) => {
                require!(nu > 0.0 && nu <= 1.0, "the viscosity must be above 0 and at most 1, not {nu}");
            }
            Viscosity::Reynolds(re) => {
                require!(re.is_finite() && re >= 1.0, "the Reynolds number must be at least 1, not {re}");
            }
        }
        Ok(())
    }
}

/// Means over the box.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct TurbulenceStatistics {
    pub viscosity: f64,
    /// Half the squared speed.
    pub energy: f64,
    /// The root mean square of one component.
    pub u_rms: f64,
    pub dissipation: f64,
    /// The Taylor-scale Reynolds number.
    pub re_lambda: f64,
    /// The highest wavenumber times the Kolmogorov length. Well below 1, the grid is too coarse.
    pub kmax_eta: f64,
}
