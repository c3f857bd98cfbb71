//! Derivatives of a velocity, and errors against an original.

use std::sync::Mutex;

use bytemuck::Zeroable;

use super::arguments::{count, create, destroy, growable, input, lock, output, outputs};
use super::field::{eddy_field, field, field_mut};
use super::options::{self, eddy_execution, eddy_range};
use super::status::{eddy_status, guard};
use crate::physics::{ErrorStatistics, FlowStatistics, Physics, Quantity, Stencil};
use crate::{Error, Result};

/// Keeps threads and scratch memory between calls. It works on the device that holds the fields, and has finished
/// its work on the CUDA stream when a call returns. NaN, infinities and fill values are masked.
pub struct eddy_physics(Mutex<Physics>);

/// A field that follows from a velocity.
pub type eddy_quantity = i32;
pub const EDDY_DIVERGENCE: eddy_quantity = 0;
/// Three components, or the last alone, which is all that a plane flow has.
pub const EDDY_VORTICITY: eddy_quantity = 1;
/// Half the squared vorticity.
pub const EDDY_ENSTROPHY: eddy_quantity = 2;
/// Twice the viscosity times the sum of the squared strain rates.
pub const EDDY_DISSIPATION: eddy_quantity = 3;

/// How a velocity is differentiated. NULL means the defaults.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_stencil {
    pub size: usize,
    /// The order of accuracy: 2, 4, 6 or 8. Zero means 4.
    pub order: i32,
    /// The field's axis, from zero, along which each component points. All zero means 0, 1, 2.
    pub axes: [i32; 3],
    /// For each axis. Near the ends of one that is not periodic, differences are one-sided.
    pub periodic: [bool; 3],
    /// For each axis. Zero means 1.
    pub spacing: [f64; 3],
    /// The kinematic viscosity, for the dissipation. Zero means 1.
    pub viscosity: f64,
    /// Points to a value that marks missing cells, besides the usual ones.
    pub fill: *const f64,
}

/// Means over the cells whose stencils touch no masked cell. They are NaN if there is none.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct eddy_flow_statistics {
    pub cells: i64,
    /// The root mean square.
    pub divergence: f64,
    pub enstrophy: f64,
    pub dissipation: f64,
}

/// The errors of one component, over the cells that are masked in neither field.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct eddy_error_statistics {
    pub cells: i64,
    /// Cells that are masked in both fields, in the same way.
    pub masked: i64,
    /// Cells that are masked in only one field, or in different ways.
    pub mismatched: i64,
    /// Of the original's cells; NaN if there are none.
    pub range: eddy_range,
    /// Infinite if any cell is mismatched.
    pub max_error: f64,
    /// The mean of the decoded field less the original: its bias.
    pub mean_error: f64,
    pub mse: f64,
    /// In decibels, against the range. Infinite if there is no error.
    pub psnr: f64,
}

/// The stencil, and the viscosity.
unsafe fn stencil(pointer: *const eddy_stencil) -> Result<(Stencil, f64)> {
    let (given, mut stencil) = (unsafe { growable(pointer, "stencil") }?, Stencil::default());
    let or_one = |value: f64| if value == 0.0 { 1.0 } else { value };
    if given.order != 0 {
        stencil.order = count(given.order, "order")?;
    }
    if given.axes != [0; 3] {
        stencil.axes = [count(given.axes[0], "axes")?, count(given.axes[1], "axes")?, count(given.axes[2], "axes")?];
    }
    let (periodic, fill) = (given.periodic, unsafe { given.fill.as_ref() }.copied());
    Ok((Stencil { spacing: given.spacing.map(or_one), periodic, fill, ..stencil }, or_one(given.viscosity)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_physics_create(
    execution: *const eddy_execution,
    physics: *mut *mut eddy_physics,
) -> eddy_status {
    unsafe { create(physics, "physics", || Ok(eddy_physics(Physics::new(options::execution(execution)?).into()))) }
}

/// Accepts NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_physics_destroy(physics: *mut eddy_physics) -> eddy_status {
    unsafe { destroy(physics) }
}

/// Writes a quantity of a velocity of two or three components into `derived`, which has its type and shape and does
/// not overlap it. The result is NaN where a stencil touches a masked cell.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_derive(
    physics: *mut eddy_physics,
    quantity: eddy_quantity,
    velocity: *const eddy_field,
    stencil: *const eddy_stencil,
    derived: *const eddy_field,
) -> eddy_status {
    guard(|| unsafe {
        let (stencil, viscosity) = self::stencil(stencil)?;
        let quantity = match quantity {
            EDDY_DIVERGENCE => Quantity::Divergence,
            EDDY_VORTICITY => Quantity::Vorticity,
            EDDY_ENSTROPHY => Quantity::Enstrophy,
            EDDY_DISSIPATION => Quantity::Dissipation { viscosity },
            _ => return Err(Error::invalid(format!("{quantity} is no eddy_quantity"))),
        };
        let (velocity, mut derived) = (field(velocity, "velocity")?, field_mut(derived, "derived")?);
        lock(&input(physics, "physics")?.0)?.derive(quantity, &velocity, &stencil, &mut derived)
    })
}

/// The means of a velocity's quantities.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_measure_flow(
    physics: *mut eddy_physics,
    velocity: *const eddy_field,
    stencil: *const eddy_stencil,
    statistics: *mut eddy_flow_statistics,
) -> eddy_status {
    guard(|| unsafe {
        let ((stencil, viscosity), statistics) = (self::stencil(stencil)?, output(statistics, "statistics")?);
        let FlowStatistics { cells, divergence, enstrophy, dissipation } =
            lock(&input(physics, "physics")?.0)?.flow_statistics(&field(velocity, "velocity")?, &stencil, viscosity)?;
        statistics.write(eddy_flow_statistics { cells: cells as i64, divergence, enstrophy, dissipation });
        Ok(())
    })
}

/// Compares two fields of one type and shape. `errors` has room for each component. `fill` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_compare(
    physics: *mut eddy_physics,
    original: *const eddy_field,
    decoded: *const eddy_field,
    fill: *const f64,
    errors: *mut eddy_error_statistics,
) -> eddy_status {
    guard(|| unsafe {
        let (original, decoded) = (field(original, "original")?, field(decoded, "decoded")?);
        let errors = outputs(errors, original.components(), "errors")?;
        let found = lock(&input(physics, "physics")?.0)?.errors(&original, &decoded, fill.as_ref().copied())?;
        for (error, found) in errors.iter_mut().zip(found) {
            let ErrorStatistics { range, max_error, mean_error, mse, psnr, .. } = found;
            let [cells, masked, mismatched] = [found.cells, found.masked, found.mismatched].map(|cells| cells as i64);
            let range = range.into();
            error.write(eddy_error_statistics { cells, masked, mismatched, range, max_error, mean_error, mse, psnr });
        }
        Ok(())
    })
}
