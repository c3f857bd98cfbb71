//! How far a series of time levels is from solving the Euler equations, and the gradient of that.

use super::Domain;
use super::kernels::Balance;
use super::setup::check_step;
use crate::device::{FloatMode, Memory, Processor, Processors, View};
use crate::error::require;
use crate::{Dtype, Execution, Field, FieldMut, Result};

/// The residual `(U[k + 1] - U[k]) / dt + div F(U[k])`, with first-order HLLC fluxes.
///
/// Fields hold density, momentum and total energy on the whole domain, in any layout. Those of one call share a type
/// and lie in one memory, where the work is done. An unphysical cell gives NaN in its own and its neighbours' results.
pub struct Godunov {
    domain: Domain,
    step: f64,
    processors: Processors,
}

impl Godunov {
    /// `step` is the time between two levels.
    pub fn new(domain: &Domain, step: f64, execution: Execution) -> Result<Self> {
        domain.check()?;
        check_step(step)?;
        Ok(Self { domain: *domain, step, processors: Processors::new(execution) })
    }

    /// Writes one residual for each pair of successive levels.
    pub fn residuals(&mut self, levels: &[Field], residuals: &mut [FieldMut]) -> Result<()> {
        let _mode = FloatMode::enter();
        let (processor, dtype) = self.check(levels, residuals.len(), residuals.iter().map(FieldMut::view))?;
        for (pair, residual) in levels.windows(2).zip(residuals) {
            let pass = self.pass(&pair[0], Some(&pair[1]), None, residual);
            // SAFETY: the fields are checked, and borrowed until the wait.
            unsafe { pass.run(&processor, dtype, false)? };
        }
        processor.synchronise()
    }

    /// Writes, for each level, the gradient of the sum of `weights[k] · residual[k]`. With the residuals themselves
    /// as weights, that is the gradient of half their sum of squares.
    pub fn gradients(&mut self, levels: &[Field], weights: &[Field], gradients: &mut [FieldMut]) -> Result<()> {
        let _mode = FloatMode::enter();
        let (count, given) = (levels.len(), gradients.len());
        require!(given == count, "{count} time levels have as many gradients, not {given}");
        let others = weights.iter().chain(gradients.iter().map(FieldMut::view));
        let (processor, dtype) = self.check(levels, weights.len(), others)?;
        for (k, gradient) in gradients.iter_mut().enumerate() {
            let pass = self.pass(&levels[k], k.checked_sub(1).map(|k| &weights[k]), weights.get(k), gradient);
            // SAFETY: the fields are checked, and borrowed until the wait.
            unsafe { pass.run(&processor, dtype, true)? };
        }
        processor.synchronise()
    }

    fn pass(&self, state: &Field, other: Option<&Field>, weights: Option<&Field>, output: &FieldMut) -> Balance {
        let fields = [Some(state), other, weights, Some(output.view())];
        let [state, other, weights, output] = fields.map(|field| field.map_or_else(View::default, |f| View::of(f, 0)));
        let Domain { shape, boundaries, gamma, .. } = self.domain;
        let (inverse_spacing, inverse_step) = (self.domain.inverse_spacing(), self.step.recip());
        Balance { state, other, weights, output, shape, inverse_spacing, inverse_step, gamma, boundaries }
    }

    fn check<'a>(
        &mut self,
        levels: &'a [Field],
        residuals: usize,
        others: impl Iterator<Item = &'a Field<'a>>,
    ) -> Result<(Processor, Dtype)> {
        let count = levels.len();
        require!(count >= 2, "a residual needs at least two time levels, not {count}");
        require!(residuals == count - 1, "{count} time levels have {} residuals, not {residuals}", count - 1);
        let (memory, dtype) = (Memory::of(&levels[0])?, levels[0].dtype());
        for field in levels.iter().chain(others) {
            super::check_state(field, &self.domain.shape, dtype)?;
            require!(Memory::of(field)? == memory, "the fields lie in different kinds of memory");
        }
        Ok((self.processors.beside(memory)?, dtype))
    }
}
