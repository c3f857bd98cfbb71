//! What the paper takes from the Euler equations: the Godunov loss, and the features that mark shocks.
//! A level is `[1, x, y, z, 5]`: density, velocity and specific internal energy.

use std::cell::RefCell;
use std::rc::Rc;

use crate::Result;
use crate::nn::{Binary, Fold, Tensor, Unary, Var};
use crate::solver::Godunov;

fn conserved(level: &Var) -> Result<Var> {
    let (density, velocity) = (level.narrow(4, 0, 1)?, level.narrow(4, 1, 3)?);
    let energy = velocity.map(Unary::Square)?.sum_axis(4)?.scale(0.5)?.add(&level.narrow(4, 4, 1)?)?;
    Var::concat(&[&density, &density.mul(&Var::concat(&[&velocity, &energy], 4)?)?], 4)
}

/// The mean square of the residual of one first-order step from the first level to the second.
pub fn godunov_loss(godunov: &Rc<RefCell<Godunov>>, levels: &[Var; 2]) -> Result<Var> {
    let (states, godunov) = ([conserved(&levels[0])?, conserved(&levels[1])?], godunov.clone());
    let [before, after] = states.each_ref().map(|state| state.value().clone());
    let mut residual = before.engine().output(before.shape())?;
    godunov.borrow_mut().residuals(&[before.field()?, after.field()?], &mut [residual.field_mut()?])?;
    let backward = move |gradient: &Tensor, _: &[bool]| {
        let (mut first, mut second) =
            (before.engine().output(before.shape())?, before.engine().output(before.shape())?);
        let (levels, into) = ([before.field()?, after.field()?], &mut [first.field_mut()?, second.field_mut()?]);
        godunov.borrow_mut().gradients(&levels, &[gradient.field()?], into)?;
        Ok(vec![Some(first), Some(second)])
    };
    Var::custom(&states.each_ref(), residual, backward).mean_square()
}

/// The steepness of density and of pressure, and the compression, each scaled to [0, 1]: `[nodes, 3]`.
pub fn shock_features(level: &Tensor) -> Result<Tensor> {
    let density = level.narrow(4, 0, 1)?;
    let scalars = Tensor::concat(&[&density, &density.combine(Binary::Mul, &level.narrow(4, 4, 1)?)?], 4)?;
    let sum = |term: &dyn Fn(usize) -> Result<Tensor>| {
        term(1)?.combine(Binary::Add, &term(2)?)?.combine(Binary::Add, &term(3)?)
    };
    let steepness = sum(&|axis| difference(&scalars, axis)?.map(Unary::Square))?.map(Unary::Sqrt)?;
    let divergence = sum(&|axis| difference(&level.narrow(4, axis, 1)?, axis))?;
    let compression = divergence.map(Unary::Affine(-1.0, 0.0))?.map(Unary::Leaky(0.0))?;
    let features = Tensor::concat(&[&steepness, &compression], 4)?.reshape(&[density.count(), 3])?;
    let below_peak = features.fold_channels(Fold::Peak)?.combine(Binary::Sub, &features)?;
    let range = below_peak.fold_channels(Fold::Peak)?;
    range.combine(Binary::Sub, &below_peak)?.combine(Binary::Div, &range.map(Unary::Clamp(1e-12, f32::MAX))?)
}

/// The next cell less the one before, with the faces repeated.
fn difference(field: &Tensor, axis: usize) -> Result<Tensor> {
    let cells = field.shape()[axis];
    let padded = Tensor::concat(&[&field.narrow(axis, 0, 1)?, field, &field.narrow(axis, cells - 1, 1)?], axis)?;
    padded.narrow(axis, 2, cells)?.combine(Binary::Sub, &padded.narrow(axis, 0, cells)?)
}
