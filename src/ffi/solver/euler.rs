//! The Euler solver.

use std::sync::{Mutex, MutexGuard};

use bytemuck::Zeroable;

use crate::comm::Comm;
use crate::ffi::arguments::{count, create, destroy, growable, input, lock, output};
use crate::ffi::field::{dtype, eddy_dtype, eddy_field, field, per_axis};
use crate::ffi::options::{self, eddy_execution};
use crate::ffi::status::{eddy_status, guard};
use crate::solver::{Euler, EulerSetup, TimeStep, riemann_case};
use crate::{Device, Error, Result};

use super::{describe, eddy_domain};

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

/// One rank's part of a compressible flow. Calls that set or advance its state are collective: they fail on all ranks
/// or on none, and a failure leaves the state as it was.
pub struct eddy_euler(Mutex<Euler>);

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
