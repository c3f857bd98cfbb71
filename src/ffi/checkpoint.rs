//! Checkpoints: the hook that a solver calls at every step, and restart.

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use bytemuck::Zeroable;

use super::arguments::{
    self, counts, create, growable, hand_over, input, lock, optional_text, output, slice, text, write_growable,
};
use super::field::{self, eddy_dtype, eddy_field, per_axis};
use super::options::{self, eddy_bound, eddy_effort, eddy_execution};
use super::status::{eddy_status, guard};
use crate::checkpoint::{Array, ArrayMut, Checkpointer, Outcome, Settings, Value, Variable};
use crate::comm::Comm;
use crate::device::{Stream, zeroed};
use crate::error::require;
use crate::{Error, Result};

/// Saves and restores a solver's state in one directory. It keeps no address: each call takes the arrays as they
/// are then. A collective call returns the same status and message on every rank.
pub struct eddy_checkpoint(Mutex<Checkpointer>);

/// When checkpoints are written, and how many are kept. NULL means on request only, and all.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_checkpoint_settings {
    pub size: usize,
    /// Saves at each multiple of this step, or at the first call after it.
    pub every_steps: i64,
    /// Saves once this much wall time has passed since the last time.
    pub every_seconds: f64,
    /// The job's time limit, counted from the opening. One checkpoint is made durable shortly before it.
    pub wall_seconds: f64,
    /// Deletes all but this many checkpoints. Zero deletes nothing.
    pub keep: i64,
    /// A TOML file that overrides the schedule and the bounds; by default eddypack.toml in the directory, if any.
    pub overrides: *const c_char,
    pub effort: eddy_effort,
    /// If not zero, only restarts: the directory is not created or locked.
    pub read_only: i32,
    /// Trains a refiner for each field that can have one, for this many seconds in all for each second of the
    /// solver's, such as 0.05. Checkpoints use it once it helps.
    pub train: f64,
}

/// Where an array lies in its field, and how the field is stored. All but `start` is the same on every rank.
/// NULL means a whole field, without loss.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_variable {
    pub size: usize,
    /// All zero if the array is the whole field.
    pub global_shape: [i64; 3],
    /// The array's first cell that is no ghost, counting from zero.
    pub start: [i64; 3],
    /// A relative bound uses the range over all ranks.
    pub bound: eddy_bound,
    /// Points to a value that marks missing cells.
    pub fill: *const f64,
    /// Zero means one.
    pub spacing: [f64; 3],
    /// The position of the grid's first cell.
    pub origin: [f64; 3],
}

/// Where a run resumes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct eddy_restart_info {
    pub size: usize,
    pub step: i64,
    pub time: f64,
    /// How many ranks wrote the checkpoint.
    pub ranks: i64,
    /// Zero, like all the rest, if there is no checkpoint yet. The arrays are then untouched.
    pub found: i32,
    /// How many later checkpoints were damaged. Rank 0 gives the causes on standard error.
    pub skipped: i32,
}

/// A field as it was saved.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct eddy_variable_info {
    pub size: usize,
    pub dtype: eddy_dtype,
    pub dimensions: i32,
    pub components: i64,
    pub global_shape: [i64; 3],
    pub bound: eddy_bound,
    pub spacing: [f64; 3],
    pub origin: [f64; 3],
}

/// What a step did.
pub type eddy_step_outcome = i32;
pub const EDDY_NOT_DUE: eddy_step_outcome = 0;
/// The arrays are compressed, and are being written.
pub const EDDY_SAVED: eddy_step_outcome = 1;
/// The time limit is near. The checkpoint is durable, and the solver should stop.
pub const EDDY_OUT_OF_TIME: eddy_step_outcome = 2;

unsafe fn state<'a>(checkpoint: *mut eddy_checkpoint) -> Result<MutexGuard<'a, Checkpointer>> {
    require!(!checkpoint.is_null(), "`checkpoint` is null: it has not been opened, or has been closed");
    lock(&unsafe { input(checkpoint, "checkpoint") }?.0)
}

unsafe fn arrays<'a>(fields: *const eddy_field, count: i64) -> Result<Vec<Array<'a>>> {
    let fields = unsafe { slice(fields, arguments::count(count, "count")?, "fields") }?.iter().enumerate();
    fields.map(|(i, given)| unsafe { field::array(given) }.map_err(|e| e.context(format!("`fields[{i}]`")))).collect()
}

unsafe fn open(
    comm: Result<Comm>,
    directory: *const c_char,
    settings: *const eddy_checkpoint_settings,
    execution: *const eddy_execution,
) -> Result<eddy_checkpoint> {
    let resolve = || {
        let given = unsafe { growable(settings, "settings") }?;
        let unless_zero = |value, name| arguments::count(value, name).map(|value| (value > 0).then_some(value));
        let settings = Settings {
            every_steps: unless_zero(given.every_steps, "every_steps")?.map(|steps| steps as u64),
            every_seconds: Some(given.every_seconds).filter(|&seconds| seconds != 0.0),
            wall_seconds: Some(given.wall_seconds).filter(|&seconds| seconds != 0.0),
            keep: unless_zero(given.keep, "keep")?,
            train: Some(given.train).filter(|&share| share != 0.0),
            overrides: unsafe { optional_text(given.overrides, "overrides") }?
                .filter(|p| !p.is_empty())
                .map(Into::into),
            effort: options::effort(given.effort)?,
            read_only: given.read_only != 0,
            execution: unsafe { options::execution(execution) }?,
        };
        Ok((Path::new(unsafe { text(directory, "directory") }?), settings))
    };
    let comm = comm?;
    let (directory, settings) = comm.agree(resolve())?;
    Ok(eddy_checkpoint(Checkpointer::open(&comm, directory, settings)?.into()))
}

/// Creates and locks a directory of checkpoints, for one process without MPI.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_open(
    directory: *const c_char,
    settings: *const eddy_checkpoint_settings,
    execution: *const eddy_execution,
    checkpoint: *mut *mut eddy_checkpoint,
) -> eddy_status {
    unsafe { create(checkpoint, "checkpoint", || open(Ok(Comm::single()), directory, settings, execution)) }
}

/// Collective. As eddy_checkpoint_open, over a duplicate of the communicator with this Fortran handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_open_mpi(
    communicator: i32,
    directory: *const c_char,
    settings: *const eddy_checkpoint_settings,
    execution: *const eddy_execution,
    checkpoint: *mut *mut eddy_checkpoint,
) -> eddy_status {
    unsafe {
        create(checkpoint, "checkpoint", || open(Comm::from_fortran(communicator), directory, settings, execution))
    }
}

/// Collective. Waits until every checkpoint is durable, and frees the handle even if that fails. Accepts NULL.
/// Call it before MPI_Finalize.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_close(checkpoint: *mut eddy_checkpoint) -> eddy_status {
    let waited = if checkpoint.is_null() { eddy_status::EDDY_OK } else { unsafe { eddy_checkpoint_wait(checkpoint) } };
    let freed = unsafe { arguments::destroy(checkpoint) };
    if waited == eddy_status::EDDY_OK { freed } else { waited }
}

/// Describes one of this rank's boxes of a field, but keeps no address. Repeat a name for several boxes. A rank
/// without cells gives an empty shape, or does not register.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_register(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    field: *const eddy_field,
    variable: *const eddy_variable,
) -> eddy_status {
    guard(|| {
        let (name, field, given) =
            unsafe { (text(name, "name")?, input(field, "field")?, growable(variable, "variable")?) };
        let array = unsafe { field::array(field) }.map_err(|error| error.context(format!("field `{name}`")))?;
        let axes = field.dimensions as usize;
        let variable = Variable {
            global_shape: counts(
                &given.global_shape[..if given.global_shape == [0; 3] { 0 } else { axes }],
                "global_shape",
            )?,
            start: counts(&given.start[..axes], "start")?,
            bound: given.bound.try_into()?,
            fill: unsafe { given.fill.as_ref() }.copied(),
            spacing: given.spacing.map(|spacing| if spacing == 0.0 { 1.0 } else { spacing }),
            origin: given.origin,
        };
        unsafe { state(checkpoint) }?.register(name, &array, variable)
    })
}

/// Forgets this rank's boxes and the names of its opaque bytes, as after regridding.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_unregister_all(checkpoint: *mut eddy_checkpoint) -> eddy_status {
    guard(|| unsafe { state(checkpoint) }.map(|mut state| state.unregister_all()))
}

/// Collective. Saves the arrays if a checkpoint is due, and returns as soon as they may change again. It also moves
/// an earlier write along, and reports it if it has failed. `fields` are the registered arrays as they are now, in
/// order; one that gives no halo may include its registered ghost cells. `action` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_step(
    checkpoint: *mut eddy_checkpoint,
    step: i64,
    time: f64,
    fields: *const eddy_field,
    count: i64,
    action: *mut eddy_step_outcome,
) -> eddy_status {
    guard(|| {
        let (mut state, arrays) = unsafe { (state(checkpoint)?, arrays(fields, count)) };
        let code = match state.step_unless_failed(step, time, arrays.as_deref().map_err(Error::clone))? {
            Outcome::NotDue => EDDY_NOT_DUE,
            Outcome::Saved => EDDY_SAVED,
            Outcome::OutOfTime => EDDY_OUT_OF_TIME,
        };
        if let Ok(action) = unsafe { output(action, "action") } {
            action.write(code);
        }
        Ok(())
    })
}

/// Collective. Tells whether eddy_checkpoint_step will save at this step, for a solver that has to prepare.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_due(
    checkpoint: *mut eddy_checkpoint,
    step: i64,
    due: *mut bool,
) -> eddy_status {
    guard(|| {
        let answer = unsafe { state(checkpoint) }?.due(step)?;
        unsafe { output(due, "due") }?.write(answer);
        Ok(())
    })
}

/// Makes the next step save. One rank's request is enough. Not for signal handlers: set a flag there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_request(checkpoint: *mut eddy_checkpoint) -> eddy_status {
    guard(|| unsafe { state(checkpoint) }.map(|mut state| state.request()))
}

/// Collective. Returns once every checkpoint so far is durable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_wait(checkpoint: *mut eddy_checkpoint) -> eddy_status {
    guard(|| unsafe { state(checkpoint) }?.wait())
}

/// Queues later calls' device work on this cudaStream_t or CUstream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_set_stream(
    checkpoint: *mut eddy_checkpoint,
    cuda_stream: *mut c_void,
) -> eddy_status {
    guard(|| unsafe { state(checkpoint).map(|mut state| state.set_stream(Stream::from_raw(cuda_stream))) })
}

/// Collective. Fills the registered arrays from the latest checkpoint that is whole or, unless `name` is NULL or
/// empty, from the one named, as in "step-120" or "000003-step-120". With nothing registered, it only selects the
/// checkpoint. After a failure the arrays' contents are undefined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_restart(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    fields: *const eddy_field,
    count: i64,
    info: *mut eddy_restart_info,
) -> eddy_status {
    guard(|| {
        let (mut state, mut writable) = (unsafe { state(checkpoint) }?, Vec::new());
        let mut resolve = || unsafe {
            write_growable(info, eddy_restart_info::zeroed(), "info")?;
            writable.extend(arrays(fields, count)?.into_iter().map(|array| ArrayMut::from_array(array)));
            Ok(optional_text(name, "name")?.filter(|name| !name.is_empty()))
        };
        let given = resolve().map(|name| (name, &mut writable[..]));
        let Some(restart) = state.restart_unless_failed(given)? else { return Ok(()) };
        let (ranks, skipped) = (restart.ranks as i64, restart.skipped.len() as i32);
        let found = eddy_restart_info { size: 0, step: restart.step, time: restart.time, ranks, found: 1, skipped };
        unsafe { write_growable(info, found, "info") }
    })
}

/// Names a value for every later checkpoint. Those of rank 0 are saved, bit for bit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_set_real(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    value: f64,
) -> eddy_status {
    guard(|| unsafe { state(checkpoint)?.set_value(text(name, "name")?, value) })
}

/// As eddy_checkpoint_set_real.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_set_integer(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    value: i64,
) -> eddy_status {
    guard(|| unsafe { state(checkpoint)?.set_value(text(name, "name")?, value) })
}

/// As eddy_checkpoint_set_real, for UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_set_text(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    value: *const c_char,
) -> eddy_status {
    guard(|| unsafe { state(checkpoint)?.set_value(text(name, "name")?, text(value, "value")?) })
}

/// Copies this rank's opaque bytes, from host memory, for the next step only. From then on, a step that saves
/// without them fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_set_bytes(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    data: *const c_void,
    bytes: usize,
) -> eddy_status {
    guard(|| {
        let given = unsafe { slice(data.cast::<u8>(), bytes, "data") }?;
        let mut copy = zeroed(bytes)?;
        copy.copy_from_slice(given);
        unsafe { state(checkpoint)?.set_bytes(text(name, "name")?, copy) }
    })
}

unsafe fn named<T>(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    kind: &str,
    take: impl FnOnce(Value) -> Option<T>,
) -> Result<T> {
    let name = unsafe { text(name, "name") }?;
    let value = unsafe { state(checkpoint) }?.restored()?.value(name)?.clone();
    take(value.clone()).ok_or_else(|| Error::invalid(format!("`{name}` is {value}, which is not {kind}")))
}

/// A named value of the checkpoint that the last restart read, or EDDY_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_get_real(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    value: *mut f64,
) -> eddy_status {
    let take = |value| if let Value::Real(real) = value { Some(real.0) } else { None };
    guard(|| {
        unsafe { output(value, "value")?.write(named(checkpoint, name, "a real", take)?) };
        Ok(())
    })
}

/// As eddy_checkpoint_get_real.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_get_integer(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    value: *mut i64,
) -> eddy_status {
    let take = |value| if let Value::Integer(integer) = value { Some(integer) } else { None };
    guard(|| {
        unsafe { output(value, "value")?.write(named(checkpoint, name, "an integer", take)?) };
        Ok(())
    })
}

/// As eddy_checkpoint_get_real. It adds no NUL, and sets `bytes` to the length, also with EDDY_BUFFER_TOO_SMALL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_get_text(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    text: *mut c_void,
    capacity: usize,
    bytes: *mut usize,
) -> eddy_status {
    let take = |value| if let Value::Text(text) = value { Some(text) } else { None };
    guard(|| unsafe { hand_over(named(checkpoint, name, "text", take)?.as_bytes(), text, capacity, bytes) })
}

/// As eddy_checkpoint_get_text, for the opaque bytes of any rank that wrote the checkpoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_get_bytes(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    rank: i64,
    data: *mut c_void,
    capacity: usize,
    bytes: *mut usize,
) -> eddy_status {
    guard(|| unsafe {
        let found = state(checkpoint)?.restored()?.bytes(text(name, "name")?, arguments::count(rank, "rank")?)?;
        hand_over(&found, data, capacity, bytes)
    })
}

/// Describes a field of the checkpoint that the last restart read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_checkpoint_variable_info(
    checkpoint: *mut eddy_checkpoint,
    name: *const c_char,
    info: *mut eddy_variable_info,
) -> eddy_status {
    guard(|| {
        let field = unsafe { state(checkpoint)?.restored()?.description(text(name, "name")?)?.clone() };
        let found = eddy_variable_info {
            size: 0,
            dtype: field::value_type_code(field.value_type),
            dimensions: field.shape.len() as i32,
            components: field.components as i64,
            global_shape: per_axis(&field.shape),
            bound: field.bound.into(),
            spacing: field.spacing.map(|spacing| spacing.0),
            origin: field.origin.map(|origin| origin.0),
        };
        unsafe { write_growable(info, found, "info") }
    })
}
