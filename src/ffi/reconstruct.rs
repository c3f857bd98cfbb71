//! Sampling, training in situ and reconstruction.

use std::ffi::c_char;
use std::sync::{Mutex, MutexGuard};

use bytemuck::Zeroable;

use super::arguments::{count, counts, create, destroy, growable, input, lock, path_at, write_growable};
use super::field::{eddy_field, field, field_mut};
use super::options::{self, eddy_execution};
use super::status::{eddy_status, guard};
use crate::comm::Comm;
use crate::error::require;
use crate::nn::Allowance;
use crate::reconstruct::paper::{Global, Local, Losses, Network, Parts, Training};
use crate::reconstruct::{Method, Pattern, Reconstructor, Sampling, Setup, Steering, Variables};
use crate::{Error, Result};

/// What the components of a field to reconstruct are.
pub type eddy_variables = i32;
/// Density, u, v, w and pressure of an ideal gas.
pub const EDDY_PRIMITIVE_VARIABLES: eddy_variables = 0;
/// Density, momentum and total energy of an ideal gas.
pub const EDDY_CONSERVED_VARIABLES: eddy_variables = 1;
/// Any number of quantities of any kind.
pub const EDDY_PLAIN_VARIABLES: eddy_variables = 2;

/// The fields that a reconstructor works on. All but `start` must be the same on every rank.
#[derive(Zeroable)]
#[repr(C)]
pub struct eddy_reconstructor_setup {
    pub size: usize,
    /// This rank's first cell in the whole grid, counted from 0. The ranks' blocks must fill a box.
    pub start: [i64; 3],
    /// The sides of a cell, which matter only with two time levels. Zeros make the grid's longest side 1.
    pub spacing: [f64; 3],
    /// The ratio of specific heats; 0 for 1.4.
    pub gamma: f64,
    pub variables: eddy_variables,
    /// Must be 0.
    pub reserved: i32,
}

/// How the known cells of a sample are spread.
pub type eddy_pattern = i32;
pub const EDDY_RANDOM_CELLS: eddy_pattern = 0;
/// In a third of the cubes of 8 cells a side.
pub const EDDY_CLUSTERED_CELLS: eddy_pattern = 1;
/// Whole lines along the last axis.
pub const EDDY_LINES_OF_CELLS: eddy_pattern = 2;

/// A random choice of cells, which does not depend on how the grid is shared among ranks.
#[derive(Zeroable)]
#[repr(C)]
pub struct eddy_sampling {
    pub size: usize,
    /// The share of the cells that is kept; 0 for 0.1.
    pub known: f64,
    pub seed: i64,
    pub pattern: eddy_pattern,
    /// Must be 0.
    pub reserved: i32,
}

pub type eddy_method = i32;
/// The steered recipe with the reconstructor's model: the shipped one, until another is loaded or trained.
pub const EDDY_STEERED: eddy_method = 0;
/// The steered recipe with no network.
pub const EDDY_STEERED_UNTRAINED: eddy_method = 1;
/// The steered recipe with a network that is fitted to the known cells alone.
pub const EDDY_STEERED_FITTED: eddy_method = 2;
/// The nearest known cell, on one rank.
pub const EDDY_NEAREST_CELL: eddy_method = 3;
/// Local kriging, on one rank.
pub const EDDY_LOCAL_KRIGING: eddy_method = 4;
/// The GraphGPS of Cassia and Kerswell. Like its four baselines, it needs a gas at two time levels.
pub const EDDY_GRAPHGPS: eddy_method = 5;
pub const EDDY_BASELINE_CNN: eddy_method = 6;
pub const EDDY_BASELINE_GAT: eddy_method = 7;
pub const EDDY_BASELINE_AUTOENCODER: eddy_method = 8;
pub const EDDY_BASELINE_TRANSFORMER: eddy_method = 9;

pub type eddy_local_layer = i32;
pub const EDDY_SHOCK_AWARE_GAT: eddy_local_layer = 0;
pub const EDDY_GAT: eddy_local_layer = 1;
pub const EDDY_GCN: eddy_local_layer = 2;
pub const EDDY_SAGE: eddy_local_layer = 3;

pub type eddy_global_layer = i32;
pub const EDDY_MAMBA2: eddy_global_layer = 0;
pub const EDDY_LINEAR_TRANSFORMER: eddy_global_layer = 1;
pub const EDDY_EXPHORMER: eddy_global_layer = 2;

/// How to reconstruct. A method passes over the members that it has no use for.
#[derive(Zeroable)]
#[repr(C)]
pub struct eddy_reconstruction {
    pub size: usize,
    pub method: eddy_method,
    /// The steered recipe's passes over the cells; 0 for 1.
    pub passes: i32,
    /// Steps of fitting, or a network's epochs; 0 for 800 or 5000.
    pub steps: i64,
    pub seed: i64,
    /// The learning rate of the paper's networks; 0 for 1e-4.
    pub rate: f64,
    pub local_layer: eddy_local_layer,
    pub global_layer: eddy_global_layer,
    /// GraphGPS's lambda: 1, 2 or 3 for 6, 18 or 26 neighbours; 0 for 3.
    pub reach: i32,
    /// Dense message passing, in place of guided.
    pub dense: bool,
    /// Feature propagation, in place of the masked projection.
    pub unmasked: bool,
    /// Both optimisers descend the data loss, as in the authors' code.
    pub as_released: bool,
    /// Must be false.
    pub reserved: bool,
}

/// What training in situ has done so far.
#[repr(C)]
pub struct eddy_reconstructor_progress {
    pub size: usize,
    pub steps: i64,
    pub snapshots: i64,
    pub seconds: f64,
    /// A running mean of the squared error, over that of the recipe's first guess.
    pub loss: f64,
}

/// Keeps a model and scratch memory between calls. It works on the device that holds the fields, and has finished its
/// work on the CUDA stream when a call returns. With a communicator, every call is collective.
pub struct eddy_reconstructor(Mutex<Reconstructor>);

unsafe fn state<'a>(reconstructor: *mut eddy_reconstructor) -> Result<MutexGuard<'a, Reconstructor>> {
    lock(&unsafe { input(reconstructor, "reconstructor") }?.0)
}

const VARIABLES: [(i32, Variables); 3] = [
    (EDDY_PRIMITIVE_VARIABLES, Variables::Primitive),
    (EDDY_CONSERVED_VARIABLES, Variables::Conserved),
    (EDDY_PLAIN_VARIABLES, Variables::Plain),
];
const PATTERNS: [(i32, Pattern); 3] = [
    (EDDY_RANDOM_CELLS, Pattern::Random),
    (EDDY_CLUSTERED_CELLS, Pattern::Clustered),
    (EDDY_LINES_OF_CELLS, Pattern::Lines),
];
const LOCAL_LAYERS: [(i32, Local); 4] = [
    (EDDY_SHOCK_AWARE_GAT, Local::ShockAwareGat),
    (EDDY_GAT, Local::Gat),
    (EDDY_GCN, Local::Gcn),
    (EDDY_SAGE, Local::Sage),
];
const GLOBAL_LAYERS: [(i32, Global); 3] = [
    (EDDY_MAMBA2, Global::Mamba2),
    (EDDY_LINEAR_TRANSFORMER, Global::LinearTransformer),
    (EDDY_EXPHORMER, Global::Exphormer),
];

fn choose<T: Copy>(choices: &[(i32, T)], code: i32, name: &str) -> Result<T> {
    let choice = choices.iter().find(|choice| choice.0 == code);
    choice
        .map(|choice| choice.1)
        .ok_or_else(|| Error::invalid(format!("`{name}` is {code}, which is none of its constants")))
}

fn or_default<T: Default + PartialEq>(value: T, default: T) -> T {
    if value == T::default() { default } else { value }
}

unsafe fn make(
    comm: &Comm,
    setup: *const eddy_reconstructor_setup,
    execution: *const eddy_execution,
) -> Result<eddy_reconstructor> {
    let setup = comm.agree((|| {
        let given = unsafe { growable(setup, "setup") }?;
        require!(given.reserved == 0, "`setup->reserved` must be 0");
        let start = counts(&given.start, "start")?;
        Ok(Setup {
            variables: choose(&VARIABLES, given.variables, "variables")?,
            gamma: or_default(given.gamma, Setup::default().gamma),
            spacing: (given.spacing != [0.0; 3]).then_some(given.spacing),
            start: [start[0], start[1], start[2]],
            execution: unsafe { options::execution(execution) }?,
        })
    })())?;
    Ok(eddy_reconstructor(Reconstructor::new(setup, comm)?.into()))
}

unsafe fn read_sampling(sampling: *const eddy_sampling) -> Result<Sampling> {
    let given = unsafe { growable(sampling, "sampling") }?;
    require!(given.reserved == 0, "`sampling->reserved` must be 0");
    let pattern = choose(&PATTERNS, given.pattern, "pattern")?;
    Ok(Sampling { known: or_default(given.known, Sampling::default().known), pattern, seed: given.seed as u64 })
}

unsafe fn read_method(how: *const eddy_reconstruction) -> Result<Method> {
    let how = unsafe { growable(how, "how") }?;
    require!(!how.reserved, "`how->reserved` must be false");
    let (steps, seed, passes) =
        (count(how.steps, "steps")? as u64, how.seed as u64, count(how.passes, "passes")?.max(1));
    let (usual, steered) = (Training::default(), |steering| Method::Steered { steering, passes });
    let parts = Parts {
        local: choose(&LOCAL_LAYERS, how.local_layer, "local_layer")?,
        global: choose(&GLOBAL_LAYERS, how.global_layer, "global_layer")?,
        reach: or_default(count(how.reach, "reach")? as u32, Parts::default().reach),
        guided: !how.dense,
        masked: !how.unmasked,
    };
    let (epochs, rate) = (or_default(steps, usual.epochs), or_default(how.rate as f32, usual.rate));
    let losses = if how.as_released { Losses::AsReleased } else { Losses::AsWritten };
    let paper = |network| Method::Paper(Training { network, losses, epochs, rate, seed });
    let methods = [
        (EDDY_STEERED, steered(Steering::Model)),
        (EDDY_STEERED_UNTRAINED, steered(Steering::Untrained)),
        (EDDY_STEERED_FITTED, steered(Steering::Fitted { steps: or_default(steps, Steering::FITTING_STEPS), seed })),
        (EDDY_NEAREST_CELL, Method::Nearest),
        (EDDY_LOCAL_KRIGING, Method::Kriging),
        (EDDY_GRAPHGPS, paper(Network::GraphGps(parts))),
        (EDDY_BASELINE_CNN, paper(Network::Cnn)),
        (EDDY_BASELINE_GAT, paper(Network::Gat)),
        (EDDY_BASELINE_AUTOENCODER, paper(Network::Autoencoder)),
        (EDDY_BASELINE_TRANSFORMER, paper(Network::Transformer)),
    ];
    choose(&methods, how.method, "method")
}

/// One time level, or two.
fn levels<T>(
    first: *const eddy_field,
    later: *const eddy_field,
    read: impl Fn(*const eddy_field, &str) -> Result<T>,
) -> Result<Vec<T>> {
    [(first, "field"), (later, "later")]
        .into_iter()
        .take(1 + usize::from(!later.is_null()))
        .map(|(f, name)| read(f, name))
        .collect()
}

/// For a grid that one process holds whole. A null `setup` or `execution` has every default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_reconstructor_create(
    setup: *const eddy_reconstructor_setup,
    execution: *const eddy_execution,
    reconstructor: *mut *mut eddy_reconstructor,
) -> eddy_status {
    unsafe { create(reconstructor, "reconstructor", || make(&Comm::single(), setup, execution)) }
}

/// For a grid that the ranks of a communicator share. It takes the Fortran handle: `MPI_Comm_c2f` gives it in C.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_reconstructor_create_mpi(
    communicator: i32,
    setup: *const eddy_reconstructor_setup,
    execution: *const eddy_execution,
    reconstructor: *mut *mut eddy_reconstructor,
) -> eddy_status {
    unsafe { create(reconstructor, "reconstructor", || make(&Comm::from_fortran(communicator)?, setup, execution)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_reconstructor_destroy(reconstructor: *mut eddy_reconstructor) -> eddy_status {
    unsafe { destroy(reconstructor) }
}

/// Copies `full` into `sparse`, with NaN in the cells that the sampling leaves out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_sample(
    reconstructor: *mut eddy_reconstructor,
    full: *const eddy_field,
    sparse: *const eddy_field,
    sampling: *const eddy_sampling,
) -> eddy_status {
    guard(|| {
        let mut reconstructor = unsafe { state(reconstructor) }?;
        let read = || unsafe { Ok((field(full, "full")?, field_mut(sparse, "sparse")?, read_sampling(sampling)?)) };
        let (full, mut sparse, sampling) = reconstructor.comm().agree(read())?;
        reconstructor.sample(&full, &mut sparse, &sampling)
    })
}

/// Fills in the NaN cells of `field`, and leaves the others as they are. `later` is null, or a second time level `dt`
/// after the first, which is filled in too. `uncertainty` is null, or gets each value's estimated standard error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_reconstruct(
    reconstructor: *mut eddy_reconstructor,
    field: *const eddy_field,
    later: *const eddy_field,
    dt: f64,
    how: *const eddy_reconstruction,
    uncertainty: *const eddy_field,
) -> eddy_status {
    guard(|| {
        let mut reconstructor = unsafe { state(reconstructor) }?;
        let read = || unsafe {
            let errors = (!uncertainty.is_null()).then(|| field_mut(uncertainty, "uncertainty")).transpose()?;
            Ok((levels(field, later, |field, name| field_mut(field, name))?, read_method(how)?, errors))
        };
        let (mut levels, method, mut errors) = reconstructor.comm().agree(read())?;
        reconstructor.reconstruct(&method, &mut levels, dt, errors.as_mut())
    })
}

/// Trains the reconstructor's model further on a complete field, to rebuild it from samples like `sampling`. Calls
/// take `seconds` each on average: what one overspends, the next ones save. `later` and `progress` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_reconstructor_train(
    reconstructor: *mut eddy_reconstructor,
    field: *const eddy_field,
    later: *const eddy_field,
    dt: f64,
    sampling: *const eddy_sampling,
    seconds: f64,
    progress: *mut eddy_reconstructor_progress,
) -> eddy_status {
    guard(|| {
        let mut reconstructor = unsafe { state(reconstructor) }?;
        let read = || unsafe { Ok((levels(field, later, |f, name| self::field(f, name))?, read_sampling(sampling)?)) };
        let (levels, sampling) = reconstructor.comm().agree(read())?;
        let done = reconstructor.train(&levels, dt, &sampling, Allowance::PerCall(seconds))?;
        let (steps, snapshots) = (done.steps as i64, done.snapshots as i64);
        let done = eddy_reconstructor_progress { size: 0, steps, snapshots, seconds: done.seconds, loss: done.loss };
        if progress.is_null() { Ok(()) } else { unsafe { write_growable(progress, done, "progress") } }
    })
}

/// Rank 0 reads a model file for all ranks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_reconstructor_load_model(
    reconstructor: *mut eddy_reconstructor,
    path: *const c_char,
) -> eddy_status {
    guard(|| {
        let mut reconstructor = unsafe { state(reconstructor) }?;
        let path = reconstructor.comm().agree(unsafe { path_at(path) })?;
        reconstructor.load_model(path)
    })
}

/// Rank 0 writes the model to a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_reconstructor_save_model(
    reconstructor: *mut eddy_reconstructor,
    path: *const c_char,
) -> eddy_status {
    guard(|| {
        let reconstructor = unsafe { state(reconstructor) }?;
        reconstructor.save_model(reconstructor.comm().agree(unsafe { path_at(path) })?)
    })
}
