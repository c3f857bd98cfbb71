//! Training inside a running simulation.

use std::ffi::c_char;
use std::sync::{Mutex, MutexGuard};

use bytemuck::Zeroable;

use super::arguments::{count, create, destroy, growable, input, lock, path_at, write_growable};
use super::field::{self, eddy_field};
use super::model::eddy_model;
use super::options::{self, EDDY_LOSSLESS, eddy_bound, eddy_execution};
use super::status::{eddy_status, guard};
use crate::autoencoder::{InSitu, Kind, Loss, Progress, Training};
use crate::comm::Comm;
use crate::error::require;
use crate::nn::Allowance;
use crate::physics::Stencil;
use crate::{Error, ErrorKind, Result};

/// Which network to train.
pub type eddy_network = i32;
/// A small network after the transform's decoder, which raises its ratio.
pub const EDDY_REFINER: eddy_network = 0;
/// The physics-driven convolutional autoencoder.
pub const EDDY_AUTOENCODER: eddy_network = 1;

/// The settings of a trainer, the same on every rank. NULL means the defaults.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_training {
    pub size: usize,
    pub network: eddy_network,
    /// The order of the differences in the physics terms: 2 (the default), 4, 6 or 8.
    pub stencil_order: i32,
    /// The bound that a refiner will be used with; by default 0.01 of the range.
    pub bound: eddy_bound,
    /// Training takes this many seconds for each second between calls; by default 0.05.
    pub time_share: f64,
    /// In place of `time_share`: the seconds that a call takes, on average.
    pub seconds_per_call: f64,
    /// The weight of the mean squared divergence.
    pub lambda: f64,
    /// The weight of the squared error in enstrophy.
    pub beta: f64,
    /// The cells' size along each of the field's axes, which `lambda` and `beta` need.
    pub spacing: [f64; 3],
    /// Not zero: the components point along the last, middle and first axis, as for u[z][y][x].
    pub reversed_axes: i32,
    /// Not zero: `lambda` weighs the divergence of the error, not that of the decoded field.
    pub compressible: i32,
    /// The learning rate falls to zero over this many steps; by default training never ends.
    pub steps: i64,
    /// The learning rate; by default 1.5e-3 for a refiner, and otherwise 1e-4.
    pub rate: f64,
    /// The cells along each axis of a step's box; by default 24 for a refiner, and otherwise 64.
    pub crop: i64,
    pub seed: i64,
    /// A cap on the memory of tensors, in bytes; by default 1 GiB.
    pub memory_limit: i64,
    /// Points to a value that marks missing cells.
    pub fill: *const f64,
}

/// How training stands.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_training_progress {
    pub size: usize,
    /// Over all restarts.
    pub steps: i64,
    /// The recent loss, over the mean squared error without a network.
    pub relative_loss: f64,
    /// Since the trainer was created.
    pub seconds: f64,
    /// The most memory that tensors have taken.
    pub peak_bytes: i64,
    /// Not zero once training has blown up, or taken all its steps.
    pub stopped: i64,
}

/// Trains a model on a simulation's own fields, on the device that holds them, within a time budget.
pub struct eddy_trainer(Mutex<InSitu>);

unsafe fn in_situ<'a>(trainer: *mut eddy_trainer) -> Result<MutexGuard<'a, InSitu>> {
    lock(&unsafe { input(trainer, "trainer") }?.0)
}

unsafe fn settings(training: *const eddy_training) -> Result<(Training, Allowance)> {
    let given = unsafe { growable(training, "training") }?;
    let usual = Training::new(match given.network {
        EDDY_REFINER => Kind::Refiner,
        EDDY_AUTOENCODER => Kind::Autoencoder,
        other => return Err(Error::invalid(format!("{other} is no eddy_network"))),
    });
    let allowance = match (given.time_share, given.seconds_per_call) {
        (0.0, 0.0) => Allowance::default(),
        (share, 0.0) => Allowance::Share(share),
        (0.0, seconds) => Allowance::PerCall(seconds),
        _ => return Err(Error::invalid("set `time_share` or `seconds_per_call`, not both")),
    };
    let has_spacing = given.spacing != [0.0; 3];
    require!(has_spacing || [given.lambda, given.beta] == [0.0; 2], "`lambda` and `beta` need `spacing`");
    let unless_zero = |value: i64, name| count(value, name).map(|value| (value > 0).then_some(value));
    let stencil = Stencil {
        order: unless_zero(given.stencil_order.into(), "stencil_order")?.unwrap_or(usual.loss.stencil.order),
        spacing: if has_spacing { given.spacing } else { [1.0; 3] },
        axes: if given.reversed_axes != 0 { [2, 1, 0] } else { [0, 1, 2] },
        fill: unsafe { given.fill.as_ref() }.copied(),
        ..Stencil::default()
    };
    let training = Training {
        bound: if (given.bound.kind, given.bound.value) == (EDDY_LOSSLESS, 0.0) {
            usual.bound
        } else {
            given.bound.try_into()?
        },
        loss: Loss { lambda: given.lambda, beta: given.beta, stencil, compressible: given.compressible != 0 },
        steps: unless_zero(given.steps, "steps")?.map(|steps| steps as u64),
        rate: if given.rate == 0.0 { usual.rate } else { given.rate as f32 },
        crop: unless_zero(given.crop, "crop")?.unwrap_or(usual.crop),
        seed: given.seed as u64,
        memory_limit: unless_zero(given.memory_limit, "memory_limit")?,
        ..usual
    };
    Ok((training, allowance))
}

unsafe fn start(comm: Comm, training: *const eddy_training, execution: *const eddy_execution) -> Result<eddy_trainer> {
    let given = unsafe { settings(training).and_then(|settings| Ok((settings, options::execution(execution)?))) };
    let ((training, allowance), execution) = comm.agree(given)?;
    Ok(eddy_trainer(InSitu::new(training, allowance, execution, comm)?.into()))
}

/// For one process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_trainer_create(
    training: *const eddy_training,
    execution: *const eddy_execution,
    trainer: *mut *mut eddy_trainer,
) -> eddy_status {
    unsafe { create(trainer, "trainer", || start(Comm::single(), training, execution)) }
}

/// The ranks of a communicator, given by its Fortran handle (MPI_Comm_c2f), train one model together. This is
/// collective, as are `eddy_trainer_offer`, `_save`, `_resume` and `_destroy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_trainer_create_mpi(
    communicator: i32,
    training: *const eddy_training,
    execution: *const eddy_execution,
    trainer: *mut *mut eddy_trainer,
) -> eddy_status {
    unsafe { create(trainer, "trainer", || start(Comm::from_fortran(communicator)?, training, execution)) }
}

/// Accepts NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_trainer_destroy(trainer: *mut eddy_trainer) -> eddy_status {
    unsafe { destroy(trainer) }
}

/// Trains on this rank's block, of one component or three, for as long as the budget allows. `progress` may be NULL.
/// If the loss blows up, this returns EDDY_DIVERGED once; later calls do nothing, and the last good model stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_trainer_offer(
    trainer: *mut eddy_trainer,
    field: *const eddy_field,
    progress: *mut eddy_training_progress,
) -> eddy_status {
    guard(|| {
        let mut trainer = unsafe { in_situ(trainer) }?;
        let field = trainer.comm().agree(unsafe { field::field(field, "field") })?;
        let Progress { steps, relative_loss, seconds, peak_bytes, stopped } = trainer.offer(&field)?;
        let (steps, peak_bytes, stopped) = (steps as i64, peak_bytes as i64, stopped.into());
        let report = eddy_training_progress { size: 0, steps, relative_loss, seconds, peak_bytes, stopped };
        if progress.is_null() { Ok(()) } else { unsafe { write_growable(progress, report, "progress") } }
    })
}

/// Makes a model of the network as it is now. Fails with EDDY_NOT_FOUND before the first step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_trainer_model(trainer: *mut eddy_trainer, model: *mut *mut eddy_model) -> eddy_status {
    let untrained = || Error::new(ErrorKind::NotFound, "training has taken no step yet");
    unsafe { create(model, "model", || in_situ(trainer)?.trainer().model()?.map(eddy_model).ok_or_else(untrained)) }
}

/// Rank 0 writes all that training needs to go on after a restart, if it has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_trainer_save(trainer: *mut eddy_trainer, path: *const c_char) -> eddy_status {
    guard(|| {
        let trainer = unsafe { in_situ(trainer) }?;
        trainer.save(trainer.comm().agree(unsafe { path_at(path) })?)
    })
}

/// Goes on from what `eddy_trainer_save` wrote, on any device and number of ranks. With no such file, it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_trainer_resume(trainer: *mut eddy_trainer, path: *const c_char) -> eddy_status {
    guard(|| {
        let mut trainer = unsafe { in_situ(trainer) }?;
        let path = trainer.comm().agree(unsafe { path_at(path) })?;
        trainer.resume(path).map(drop)
    })
}
