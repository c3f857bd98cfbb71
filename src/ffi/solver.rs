//! The flow solvers and the Godunov residual.

use std::sync::{Mutex, MutexGuard};

use bytemuck::Zeroable;

use super::arguments::{count, counts, create, destroy, growable, input, lock, output, outputs, slice};
use super::field::{dtype, dtype_code, eddy_dtype, eddy_field, field, field_mut, per_axis};
use super::options::{self, eddy_execution};
use super::status::{eddy_status, guard};
use crate::comm::Comm;
use crate::error::require;
use crate::solver::{
    Boundary, Domain, Euler, EulerSetup, Godunov, TimeStep, Turbulence, TurbulenceSetup, TurbulenceStatistics,
    Viscosity, riemann_case,
};
use crate::{Device, Error, Field, FieldMut, Result};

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

/// The settings of an Euler solver, the same on every rank.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_euler_setup {
    pub size: usize,
    pub domain: eddy_domain,
    /// Zero means EDDY_F32.
    pub dtype: eddy_dtype,
    /// Whether the state lives on a GPU: the thread's current one or, without one, the rank's share of its node's.
    pub on_gpu: bool,
    /// The share of a cell that the fastest wave crosses in a step. Zero means 0.45.
    pub cfl: f64,
    /// A fixed step, in place of `cfl`.
    pub step: f64,
}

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

/// One rank's part of a compressible flow. Calls that set or advance its state are collective: they fail on all ranks
/// or on none, and a failure leaves the state as it was.
pub struct eddy_euler(Mutex<Euler>);

/// Incompressible isotropic turbulence in a periodic box of side 2 pi, on the CPU.
pub struct eddy_turbulence(Mutex<Turbulence>);

/// The residual `(U[k + 1] - U[k]) / dt + div F(U[k])` of time levels of density, momentum and total energy, with
/// first-order HLLC fluxes. It works on the device that holds the fields.
pub struct eddy_godunov(Mutex<Godunov>);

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

unsafe fn new_euler(
    setup: *const eddy_euler_setup,
    execution: *const eddy_execution,
    comm: &Comm,
) -> Result<eddy_euler> {
    let read = || {
        let given = unsafe { input(setup, "setup").and(growable(setup, "setup")) }?;
        let defaults = EulerSetup::new([1; 3]);
        Ok(EulerSetup {
            domain: given.domain.try_into()?,
            time_step: match (given.cfl, given.step) {
                (0.0, 0.0) => defaults.time_step,
                (cfl, 0.0) => TimeStep::Cfl(cfl),
                (0.0, step) => TimeStep::Fixed(step),
                _ => return Err(Error::invalid("set either `cfl` or `step`, not both")),
            },
            dtype: if given.dtype == 0 { defaults.dtype } else { dtype(given.dtype)? },
            device: if given.on_gpu { Device::Cuda } else { Device::Cpu },
            execution: unsafe { options::execution(execution) }?,
        })
    };
    Ok(eddy_euler(Euler::new(&comm.agree(read())?, comm)?.into()))
}

unsafe fn euler<'a>(solver: *mut eddy_euler) -> Result<MutexGuard<'a, Euler>> {
    lock(&unsafe { input(solver, "solver") }?.0)
}

/// Runs a collective call, unless any rank has bad arguments.
unsafe fn collective<T>(
    solver: *mut eddy_euler,
    arguments: impl FnOnce() -> Result<T>,
    call: impl FnOnce(&mut Euler, T) -> Result<()>,
) -> eddy_status {
    guard(|| {
        let mut solver = unsafe { euler(solver) }?;
        let arguments = solver.comm().agree(arguments())?;
        call(&mut solver, arguments)
    })
}

/// A solver on one rank, which needs no MPI. It has no state until one is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_create(
    setup: *const eddy_euler_setup,
    execution: *const eddy_execution,
    solver: *mut *mut eddy_euler,
) -> eddy_status {
    unsafe { create(solver, "solver", || new_euler(setup, execution, &Comm::single())) }
}

/// A solver whose grid is shared among the ranks of a communicator, given by its Fortran handle. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_create_mpi(
    communicator: i32,
    setup: *const eddy_euler_setup,
    execution: *const eddy_execution,
    solver: *mut *mut eddy_euler,
) -> eddy_status {
    unsafe { create(solver, "solver", || new_euler(setup, execution, &Comm::from_fortran(communicator)?)) }
}

/// Accepts NULL. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_destroy(solver: *mut eddy_euler) -> eddy_status {
    unsafe { destroy(solver) }
}

/// This rank's box in the whole grid: three entries each, counted from zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_region(solver: *mut eddy_euler, start: *mut i64, shape: *mut i64) -> eddy_status {
    guard(|| unsafe {
        let (region, start, shape) =
            (euler(solver)?.region(), output(start.cast(), "start")?, output(shape.cast(), "shape")?);
        start.write(per_axis(&region.start));
        shape.write(per_axis(&region.shape));
        Ok(())
    })
}

/// Starts the built-in Riemann problem 1 to 6.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_set_case(solver: *mut eddy_euler, number: i32) -> eddy_status {
    unsafe {
        collective(solver, || riemann_case(count(number, "number")?), |solver, states| solver.set_octants(&states))
    }
}

/// Starts a Riemann problem from 40 values: density, u, v, w and pressure of each octant in turn. The first four
/// octants have high z; each four go anticlockwise from high x and y.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_set_octants(solver: *mut eddy_euler, octants: *const f64) -> eddy_status {
    unsafe { collective(solver, || input(octants.cast(), "octants"), Euler::set_octants) }
}

/// Starts from this rank's density, u, v, w and pressure, in host or device memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_set_primitive(
    solver: *mut eddy_euler,
    primitive: *const eddy_field,
) -> eddy_status {
    unsafe { collective(solver, || field(primitive, "primitive"), |solver, field| solver.set_primitive(&field)) }
}

/// Continues from a copy of what eddy_euler_conserved gave after `steps` steps, exactly as that run did.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_restore(
    solver: *mut eddy_euler,
    conserved: *const eddy_field,
    steps: i64,
    time: f64,
) -> eddy_status {
    let arguments = || Ok((unsafe { field(conserved, "conserved") }?, count(steps, "steps")? as u64));
    unsafe { collective(solver, arguments, |solver, (field, steps)| solver.restore(&field, steps, time)) }
}

/// Takes one step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_step(solver: *mut eddy_euler) -> eddy_status {
    guard(|| unsafe { euler(solver) }?.step())
}

/// Steps until the time is exactly `time`, unless it is already later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_advance(solver: *mut eddy_euler, time: f64) -> eddy_status {
    guard(|| unsafe { euler(solver) }?.advance_to(time))
}

/// The steps taken, and the time reached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_clock(solver: *mut eddy_euler, steps: *mut i64, time: *mut f64) -> eddy_status {
    guard(|| unsafe {
        let (solver, steps, time) = (euler(solver)?, output(steps, "steps")?, output(time, "time")?);
        steps.write(solver.steps() as i64);
        time.write(solver.time());
        Ok(())
    })
}

/// Describes this rank's density, momentum and total energy, in place and for reading. The description holds until
/// the state is next set or advanced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_conserved(solver: *mut eddy_euler, field: *mut eddy_field) -> eddy_status {
    guard(|| {
        unsafe { output(field, "field")?.write(describe(&euler(solver)?.conserved())) };
        Ok(())
    })
}

/// As eddy_euler_conserved, for density, u, v, w and pressure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_euler_primitive(solver: *mut eddy_euler, field: *mut eddy_field) -> eddy_status {
    guard(|| {
        unsafe { output(field, "field")?.write(describe(&euler(solver)?.primitive()?)) };
        Ok(())
    })
}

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
