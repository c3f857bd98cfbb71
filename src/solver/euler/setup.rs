//! What describes an Euler problem.

use crate::error::require;
use crate::{Device, Dtype, Execution, Layout, Result};

/// What lies beyond a face of the grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Boundary {
    /// The last cell, repeated: waves leave.
    #[default]
    ZeroGradient,
    /// The cells at the other end of the axis.
    Periodic,
    /// A wall.
    Reflecting,
}

/// The grid and the gas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Domain {
    /// Cells along x, y and z.
    pub shape: [usize; 3],
    pub spacing: [f64; 3],
    /// The lower and the upper end of each axis.
    pub boundaries: [[Boundary; 2]; 3],
    /// The ratio of specific heats.
    pub gamma: f64,
}

impl Domain {
    /// Cubic cells that make the longest side 1, zero-gradient boundaries and a `gamma` of 1.4.
    pub fn new(shape: [usize; 3]) -> Self {
        let longest = shape.into_iter().fold(1, usize::max);
        Self { shape, spacing: [1.0 / longest as f64; 3], boundaries: Default::default(), gamma: 1.4 }
    }

    pub(super) fn check(&self) -> Result<()> {
        Layout::c_order(Dtype::F64, &self.shape)?;
        let Self { spacing, gamma, .. } = self;
        require!(spacing.iter().all(|&dx| dx.is_normal() && dx > 0.0), "spacings must be positive, not {spacing:?}");
        require!(gamma.is_finite() && *gamma > 1.0, "gamma must be greater than 1, not {gamma}");
        for (axis, ends) in ["x", "y", "z"].into_iter().zip(self.boundaries) {
            let [lower, upper] = ends.map(|end| end == Boundary::Periodic);
            require!(lower == upper, "only one end of the {axis} axis is periodic");
        }
        Ok(())
    }

    pub(super) fn inverse_spacing(&self) -> [f64; 3] {
        self.spacing.map(f64::recip)
    }
}

/// How long each step is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeStep {
    /// The fastest wave along any axis crosses this share of a cell.
    Cfl(f64),
    Fixed(f64),
}

/// The settings of an [`Euler`](super::Euler) solver. All but `execution` must be the same on every rank.
#[derive(Clone, Copy, Debug)]
pub struct EulerSetup {
    pub domain: Domain,
    pub time_step: TimeStep,
    pub dtype: Dtype,
    /// Where the state lives. On a GPU, that is the thread's current one or, without one, the rank's share of its node's.
    pub device: Device,
    pub execution: Execution,
}

impl EulerSetup {
    /// [`Domain::new`], a CFL number of 0.45, and `f32` on the CPU.
    pub fn new(shape: [usize; 3]) -> Self {
        let (domain, time_step) = (Domain::new(shape), TimeStep::Cfl(0.45));
        Self { domain, time_step, dtype: Dtype::F32, device: Device::Cpu, execution: Execution::default() }
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.time_step {
            TimeStep::Cfl(cfl) => {
                require!(cfl > 0.0 && cfl <= 1.0, "the CFL number must be above 0 and at most 1, not {cfl}");
            }
            TimeStep::Fixed(step) => check_step(step)?,
        }
        self.domain.check()
    }
}

pub(super) fn check_step(step: f64) -> Result<()> {
    require!(step.is_normal() && step > 0.0, "the time step must be positive, not {step}");
    Ok(())
}
