//! Reads committed checkpoints on one process, with no handle and no lock.

use std::ffi::{c_char, c_void};

use super::arguments::{count, counts, hand_over, input, path_at, slice, text};
use super::field::{self, eddy_field};
use super::options::{self, eddy_execution};
use super::status::{eddy_status, guard};
use crate::checkpoint::{ArrayMut, Checkpoint};
use crate::{Error, Result};

unsafe fn open(path: *const c_char) -> Result<Checkpoint> {
    Checkpoint::open(unsafe { path_at(path) }?)
}

fn to_json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::invalid(error.to_string()))
}

/// The paths of a directory's checkpoints, latest first, or of the one checkpoint that `path` is, as a JSON array.
/// It adds no NUL, and sets `bytes` to the length, also with EDDY_BUFFER_TOO_SMALL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_saved_list(
    path: *const c_char,
    json: *mut c_void,
    capacity: usize,
    bytes: *mut usize,
) -> eddy_status {
    guard(|| unsafe { hand_over(&to_json(&Checkpoint::paths(path_at(path)?)?)?, json, capacity, bytes) })
}

/// As eddy_saved_list, for the manifest of a checkpoint, or of the latest in a directory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_saved_manifest(
    path: *const c_char,
    json: *mut c_void,
    capacity: usize,
    bytes: *mut usize,
) -> eddy_status {
    guard(|| unsafe { hand_over(&to_json(open(path)?.manifest())?, json, capacity, bytes) })
}

/// As eddy_saved_manifest, for the opaque bytes that a rank saved.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_saved_bytes(
    path: *const c_char,
    name: *const c_char,
    rank: i64,
    data: *mut c_void,
    capacity: usize,
    bytes: *mut usize,
) -> eddy_status {
    guard(|| unsafe {
        hand_over(&open(path)?.bytes(text(name, "name")?, count(rank, "rank")?)?, data, capacity, bytes)
    })
}

/// Decodes the box of a saved field that has the shape of `field` and begins at `start`, one zero-based index for
/// each axis. It reads only the chunks that the box touches.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_saved_read(
    path: *const c_char,
    name: *const c_char,
    start: *const i64,
    field: *const eddy_field,
    execution: *const eddy_execution,
) -> eddy_status {
    guard(|| unsafe {
        let field = input(field, "field")?;
        let mut array = ArrayMut::from_array(field::array(field)?);
        let start = counts(slice(start, field.dimensions as usize, "start")?, "start")?;
        open(path)?.read(text(name, "name")?, &start, &mut array, options::execution(execution)?)
    })
}
