//! Solved flows to train and compare on.

use crate::comm::Comm;
use crate::device::FloatMode;
use crate::nn::{Engine, Tensor};
use crate::solver::{Euler, EulerSetup, riemann_case};
use crate::{Field, Result};

/// Two time levels of density, u, v, w and pressure, [`Flow::DT`] apart.
pub struct Flow(pub [Tensor; 2]);

impl Flow {
    pub const DT: f64 = 5e-4;

    /// One of the paper's six Riemann problems at the time 0.3, where the engine keeps its tensors.
    pub fn riemann(case: usize, setup: &EulerSetup, engine: &Engine) -> Result<Self> {
        let mut solver = Euler::new(setup, &Comm::single())?;
        solver.set_octants(&riemann_case(case)?)?;
        Self::ending_at(&mut solver, 0.3, engine)
    }

    /// Advances a solver of `f32` values, and keeps its last two levels.
    pub fn ending_at(solver: &mut Euler, time: f64, engine: &Engine) -> Result<Self> {
        let (_mode, shape) = (FloatMode::enter(), solver.region().shape);
        let mut level = |time| -> Result<Tensor> {
            solver.advance_to(time)?;
            let mut level = engine.output(&[1, shape[0], shape[1], shape[2], 5])?;
            engine.processor().copy_field(&solver.primitive()?, &mut level.field_mut()?).map(|()| level)
        };
        Ok(Self([level(time - Self::DT)?, level(time)?]))
    }

    pub fn fields(&self) -> Result<[Field<'_>; 2]> {
        Ok([self.0[0].field()?, self.0[1].field()?])
    }
}
