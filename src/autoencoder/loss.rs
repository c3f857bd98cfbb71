//! The paper's equation 2.

use super::derivatives::divergence_and_curl;
use crate::Result;
use crate::error::require;
use crate::nn::{Tensor, Var};
use crate::physics::Stencil;

/// The mean squared error, plus `lambda` times the mean squared divergence, plus `beta` times the squared error in
/// each sample's mean of |curl u|².
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loss {
    pub lambda: f64,
    pub beta: f64,
    /// Its differences are central and leave out the cells near the ends, so `periodic` has no effect.
    pub stencil: Stencil,
    /// Penalises the divergence of the error, not that of the decoded field.
    pub compressible: bool,
}

impl Default for Loss {
    fn default() -> Self {
        Self { lambda: 0.0, beta: 0.0, stencil: Stencil { order: 2, ..Stencil::default() }, compressible: false }
    }
}

/// The loss and its parts before their weights, in the field's own units. A part with no weight is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Terms {
    pub total: f64,
    pub mse: f64,
    pub divergence: f64,
    pub enstrophy: f64,
}

impl Loss {
    pub(super) fn check(&self) -> Result<()> {
        for (name, weight) in [("lambda", self.lambda), ("beta", self.beta)] {
            require!(weight.is_finite() && weight >= 0.0, "{name} must be finite and not negative, but it is {weight}");
        }
        self.stencil.check()
    }

    pub(super) fn has_physics(&self) -> bool {
        self.lambda > 0.0 || self.beta > 0.0
    }

    /// For tensors that count in `unit`s of the field. The loss on the tape is in that unit squared.
    pub fn between(&self, truth: &Tensor, decoded: &Var, unit: f64) -> Result<(Var, Terms)> {
        self.check()?;
        let truth = Var::from(truth.clone());
        let mut loss = decoded.sub(&truth)?.mean_square()?;
        let mut terms = Terms { mse: f64::from(loss.value().item()?) * unit * unit, ..Terms::default() };
        if self.has_physics() {
            let found = divergence_and_curl(decoded, &self.stencil)?;
            let wanted = (self.compressible || self.beta > 0.0)
                .then(|| divergence_and_curl(&truth, &self.stencil))
                .transpose()?;
            let mut add = |term: Var, weight: f64, factor: f64| {
                loss = loss.add(&term.scale((weight * factor) as f32)?)?;
                term.value().item().map(|term| f64::from(term) * factor * unit * unit)
            };
            if self.lambda > 0.0 {
                let excess = wanted
                    .as_ref()
                    .filter(|_| self.compressible)
                    .map_or(Ok(found.clone()), |wanted| found.sub(wanted))?;
                terms.divergence = add(excess.narrow(4, 0, 1)?.mean_square()?, self.lambda, 1.0)?;
            }
            if let Some(wanted) = wanted.filter(|_| self.beta > 0.0) {
                // A difference of squares, taken cell by cell, loses nothing to cancellation.
                let excess = found.sub(&wanted)?.mul(&found.add(&wanted)?)?.narrow(4, 1, 3)?;
                let (batch, values) = (excess.shape()[0], excess.value().count());
                let errors = excess.reshape(&[batch, values / batch])?.mean_axis(1)?.scale(3.0)?;
                terms.enstrophy = add(errors.mean_square()?, self.beta, unit * unit)?;
            }
        }
        terms.total = terms.mse + self.lambda * terms.divergence + self.beta * terms.enstrophy;
        Ok((loss, terms))
    }
}
