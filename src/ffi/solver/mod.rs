//! The flow solvers and the Godunov residual, and what they share.

mod euler;
mod godunov;
mod turbulence;

use bytemuck::Zeroable;

use crate::ffi::arguments::counts;
use crate::ffi::field::{dtype_code, eddy_field, per_axis};
use crate::solver::{Boundary, Domain};
use crate::{Error, Field, Result};

/// What lies beyond a face of the grid.
pub type eddy_boundary = i32;
/// The last cell, repeated: waves leave.
pub const EDDY_ZERO_GRADIENT: eddy_boundary = 0;
pub const EDDY_PERIODIC: eddy_boundary = 1;
/// A wall.
pub const EDDY_REFLECTING: eddy_boundary = 2;

/// The grid and the gas of a compressible flow. Zero it, and set at least `shape`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_domain {
    /// Cells along x, y and z, over all ranks.
    pub shape: [i64; 3],
    /// All zero means cubic cells that make the longest side 1.
    pub spacing: [f64; 3],
    /// The ratio of specific heats. Zero means 1.4.
    pub gamma: f64,
    /// The lower and the upper end of x, then of y, then of z.
    pub boundaries: [eddy_boundary; 6],
}

impl TryFrom<eddy_domain> for Domain {
    type Error = Error;

    fn try_from(given: eddy_domain) -> Result<Self> {
        let mut domain = Self::new(counts(&given.shape, "shape")?.try_into().expect("three extents"));
        if given.spacing != [0.0; 3] {
            domain.spacing = given.spacing;
        }
        if given.gamma != 0.0 {
            domain.gamma = given.gamma;
        }
        for (boundary, code) in domain.boundaries.as_flattened_mut().iter_mut().zip(given.boundaries) {
            *boundary = match code {
                EDDY_ZERO_GRADIENT => Boundary::ZeroGradient,
                EDDY_PERIODIC => Boundary::Periodic,
                EDDY_REFLECTING => Boundary::Reflecting,
                _ => return Err(Error::invalid(format!("{code} is no eddy_boundary"))),
            };
        }
        Ok(domain)
    }
}

/// A solver's own field, whose components are evenly spaced.
fn describe(field: &Field) -> eddy_field {
    let (addresses, strides) = (field.addresses(), field.layout().strides());
    eddy_field {
        data: std::ptr::with_exposed_provenance(addresses[0]),
        dtype: dtype_code(field.dtype()),
        dimensions: 3,
        shape: per_axis(field.shape()),
        halo: [0; 3],
        strides: [0, 1, 2].map(|axis| strides[axis] as i64),
        order: 0,
        components: addresses.len() as i32,
        component_stride: ((addresses[1] - addresses[0]) / field.dtype().size()) as i64,
        component_data: std::ptr::null(),
    }
}
