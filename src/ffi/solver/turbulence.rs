//! The turbulence solver.

use std::sync::{Mutex, MutexGuard};

use bytemuck::Zeroable;

use crate::ffi::arguments::{count, create, destroy, growable, input, lock, output, outputs};
use crate::ffi::field::{eddy_field, field};
use crate::ffi::options::{self, eddy_execution};
use crate::ffi::status::{eddy_status, guard};
use crate::solver::{Turbulence, TurbulenceSetup, TurbulenceStatistics, Viscosity};
use crate::{Error, Result};

use super::describe;

/// The settings of a turbulence solver. With neither `viscosity` nor `reynolds`, the grid just resolves the flow.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_turbulence_setup {
    pub size: usize,
    /// Cells along each axis: an even number.
    pub n: i32,
    /// Whether the energy is held constant. Otherwise the flow decays.
    pub forced: bool,
    pub seed: i64,
    /// The kinematic viscosity.
    pub viscosity: f64,
    /// The Taylor-scale Reynolds number at the start, in place of `viscosity`.
    pub reynolds: f64,
}

/// Where a turbulent flow is, and its means over the box.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct eddy_turbulence_statistics {
    pub steps: i64,
    pub time: f64,
    pub viscosity: f64,
    pub energy: f64,
    pub u_rms: f64,
    pub dissipation: f64,
    pub re_lambda: f64,
    /// The highest wavenumber times the Kolmogorov length. Well below 1, the grid is too coarse.
    pub kmax_eta: f64,
}

/// Incompressible isotropic turbulence in a periodic box of side 2 pi, on the CPU.
pub struct eddy_turbulence(Mutex<Turbulence>);

unsafe fn turbulence<'a>(solver: *mut eddy_turbulence) -> Result<MutexGuard<'a, Turbulence>> {
    lock(&unsafe { input(solver, "solver") }?.0)
}

/// The setup, and its seed.
unsafe fn turbulence_setup(
    setup: *const eddy_turbulence_setup,
    execution: *const eddy_execution,
) -> Result<(TurbulenceSetup, u64)> {
    let given = unsafe { input(setup, "setup").and(growable(setup, "setup")) }?;
    let viscosity = match (given.viscosity, given.reynolds) {
        (0.0, 0.0) => Viscosity::Resolved,
        (nu, 0.0) => Viscosity::Kinematic(nu),
        (0.0, re) => Viscosity::Reynolds(re),
        _ => return Err(Error::invalid("set either `viscosity` or `reynolds`, not both")),
    };
    let (n, execution) = (count(given.n, "n")?, unsafe { options::execution(execution) }?);
    Ok((TurbulenceSetup { n, viscosity, forced: given.forced, execution }, given.seed as u64))
}

/// Forces a random flow to a steady state, which takes hundreds of steps. The time then starts at zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_turbulence_create(
    setup: *const eddy_turbulence_setup,
    execution: *const eddy_execution,
    solver: *mut *mut eddy_turbulence,
) -> eddy_status {
    let make = || {
        let (setup, seed) = unsafe { turbulence_setup(setup, execution) }?;
        Ok(eddy_turbulence(Turbulence::develop(&setup, seed, |_| ())?.into()))
    };
    unsafe { create(solver, "solver", make) }
}

/// Starts from three EDDY_F32 components of n^3 cells, without their divergence and their finest third of modes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_turbulence_create_from(
    setup: *const eddy_turbulence_setup,
    velocity: *const eddy_field,
    execution: *const eddy_execution,
    solver: *mut *mut eddy_turbulence,
) -> eddy_status {
    let make = || unsafe {
        let flow = Turbulence::from_velocity(&turbulence_setup(setup, execution)?.0, &field(velocity, "velocity")?)?;
        Ok(eddy_turbulence(flow.into()))
    };
    unsafe { create(solver, "solver", make) }
}

/// Accepts NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_turbulence_destroy(solver: *mut eddy_turbulence) -> eddy_status {
    unsafe { destroy(solver) }
}

/// Takes one step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_turbulence_step(solver: *mut eddy_turbulence) -> eddy_status {
    guard(|| unsafe { turbulence(solver) }?.step())
}

/// Steps until the time is exactly `time`, unless it is already later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_turbulence_advance(solver: *mut eddy_turbulence, time: f64) -> eddy_status {
    guard(|| unsafe { turbulence(solver) }?.advance_to(time))
}

/// Brings u, v and w on the grid up to date, and describes them in place, for reading. Their address never changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_turbulence_velocity(solver: *mut eddy_turbulence, field: *mut eddy_field) -> eddy_status {
    guard(|| {
        unsafe { output(field, "field")?.write(describe(&turbulence(solver)?.velocity()?)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_turbulence_measure(
    solver: *mut eddy_turbulence,
    statistics: *mut eddy_turbulence_statistics,
) -> eddy_status {
    guard(|| {
        let (flow, statistics) = unsafe { (turbulence(solver)?, output(statistics, "statistics")?) };
        let TurbulenceStatistics { viscosity, energy, u_rms, dissipation, re_lambda, kmax_eta } = flow.statistics();
        let (steps, time) = (flow.steps() as i64, flow.time());
        statistics.write(eddy_turbulence_statistics {
            steps,
            time,
            viscosity,
            energy,
            u_rms,
            dissipation,
            re_lambda,
            kmax_eta,
        });
        Ok(())
    })
}

/// Writes the energy of the modes whose wavenumber rounds to 0, 1, ... `shells - 1`. Beyond 0.58 n, there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_turbulence_spectrum(
    solver: *mut eddy_turbulence,
    energies: *mut f64,
    shells: i64,
) -> eddy_status {
    guard(|| {
        let (flow, energies) =
            unsafe { (turbulence(solver)?, outputs(energies, count(shells, "shells")?, "energies")?) };
        for (energy, found) in energies.iter_mut().zip(flow.spectrum().into_iter().chain(std::iter::repeat(0.0))) {
            energy.write(found);
        }
        Ok(())
    })
}
