//! The Godunov residual, and its gradients.

use std::sync::Mutex;

use crate::error::require;
use crate::ffi::arguments::{create, destroy, input, lock, slice};
use crate::ffi::field::{eddy_field, field, field_mut};
use crate::ffi::options::{self, eddy_execution};
use crate::ffi::status::{eddy_status, guard};
use crate::solver::Godunov;
use crate::{Field, FieldMut, Result};

use super::eddy_domain;

/// The residual `(U[k + 1] - U[k]) / dt + div F(U[k])` of time levels of density, momentum and total energy, with
/// first-order HLLC fluxes. It works on the device that holds the fields.
pub struct eddy_godunov(Mutex<Godunov>);

unsafe fn fields<'a>(first: *const eddy_field, count: usize, name: &str) -> Result<Vec<Field<'a>>> {
    unsafe { slice(first, count, name)?.iter().map(|description| field(description, name)).collect() }
}

unsafe fn fields_mut<'a>(first: *const eddy_field, count: usize, name: &str) -> Result<Vec<FieldMut<'a>>> {
    unsafe { slice(first, count, name)?.iter().map(|description| field_mut(description, name)).collect() }
}

fn level_count(given: i32) -> Result<usize> {
    require!(given >= 2, "a residual needs at least two time levels, not {given}");
    Ok(given as usize)
}

/// `step` is the time between two levels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_godunov_create(
    domain: *const eddy_domain,
    step: f64,
    execution: *const eddy_execution,
    godunov: *mut *mut eddy_godunov,
) -> eddy_status {
    let make = || unsafe {
        let domain = (*input(domain, "domain")?).try_into()?;
        Ok(eddy_godunov(Godunov::new(&domain, step, options::execution(execution)?)?.into()))
    };
    unsafe { create(godunov, "godunov", make) }
}

/// Accepts NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_godunov_destroy(godunov: *mut eddy_godunov) -> eddy_status {
    unsafe { destroy(godunov) }
}

/// Writes `count - 1` residuals of `count` levels. No output may overlap another field.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_godunov_residuals(
    godunov: *mut eddy_godunov,
    levels: *const eddy_field,
    count: i32,
    residuals: *const eddy_field,
) -> eddy_status {
    guard(|| unsafe {
        let levels = fields(levels, level_count(count)?, "levels")?;
        lock(&input(godunov, "godunov")?.0)?
            .residuals(&levels, &mut fields_mut(residuals, levels.len() - 1, "residuals")?)
    })
}

/// Writes, for each of `count` levels, the gradient of the sum of `weights[k] . residual[k]`. With the `count - 1`
/// residuals as weights, that is the gradient of half their sum of squares. No output may overlap another field.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_godunov_gradients(
    godunov: *mut eddy_godunov,
    levels: *const eddy_field,
    count: i32,
    weights: *const eddy_field,
    gradients: *const eddy_field,
) -> eddy_status {
    guard(|| unsafe {
        let levels = fields(levels, level_count(count)?, "levels")?;
        let (weights, mut gradients) =
            (fields(weights, levels.len() - 1, "weights")?, fields_mut(gradients, levels.len(), "gradients")?);
        lock(&input(godunov, "godunov")?.0)?.gradients(&levels, &weights, &mut gradients)
    })
}
