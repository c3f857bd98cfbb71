//! Trained models.

use std::ffi::c_char;

use super::arguments::{create, destroy, input, optional_text};
use super::status::{eddy_status, guard};
use crate::{Error, Model, Result};

/// A refiner or an autoencoder, ready to compress with. It never changes, so threads may share it.
pub struct eddy_model(pub(super) Model);

pub(super) unsafe fn path_at<'a>(path: *const c_char) -> Result<&'a std::path::Path> {
    unsafe { optional_text(path, "path") }?.map(AsRef::as_ref).ok_or_else(|| Error::invalid("`path` is null"))
}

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
