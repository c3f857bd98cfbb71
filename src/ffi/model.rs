//! Trained models.

use std::ffi::c_char;

use super::arguments::{create, destroy, input, path_at};
use super::status::{eddy_status, guard};
use crate::Model;

/// A refiner or an autoencoder, ready to compress with. It never changes, so threads may share it.
pub struct eddy_model(pub(super) Model);

/// Reads a model file, such as `eddypack train` writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_model_load(path: *const c_char, model: *mut *mut eddy_model) -> eddy_status {
    unsafe { create(model, "model", || Model::read(path_at(path)?).map(eddy_model)) }
}

/// The file is complete and durable, or as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_model_save(model: *const eddy_model, path: *const c_char) -> eddy_status {
    guard(|| unsafe { input(model, "model")?.0.write(path_at(path)?) })
}

/// Accepts NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_model_destroy(model: *mut eddy_model) -> eddy_status {
    unsafe { destroy(model) }
}
