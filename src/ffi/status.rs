//! The status of a call, the last error, and the guard around every entry point.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::arguments::optional_text;
use crate::device::FloatMode;
use crate::{Error, ErrorKind, Result};

/// The outcome of a call. Later releases may add failures.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum eddy_status {
    EDDY_OK = 0,
    /// An argument that no call could accept.
    EDDY_INVALID_ARGUMENT = 1,
    /// The output does not fit. The call reports the size that it needs.
    EDDY_BUFFER_TOO_SMALL = 2,
    /// Stored data is truncated, damaged or not ours.
    EDDY_CORRUPT = 3,
    /// Stored data comes from a newer release.
    EDDY_NEWER_FORMAT = 4,
    /// No usable GPU, or a build without CUDA.
    EDDY_NO_GPU = 5,
    /// Host or device memory ran out.
    EDDY_OUT_OF_MEMORY = 6,
    /// The CUDA driver reported a failure.
    EDDY_CUDA_ERROR = 7,
    /// The operating system reported a failure.
    EDDY_IO_ERROR = 8,
    /// A fault in this library.
    EDDY_INTERNAL_ERROR = 9,
    /// MPI reported a failure or is not running, or the library was built without it.
    EDDY_MPI_ERROR = 10,
    /// There is no such checkpoint, or no such item in it.
    EDDY_NOT_FOUND = 11,
    /// Another job is writing to the checkpoint directory.
    EDDY_BUSY = 12,
    /// A flow has a state that no fluid can have, or has blown up.
    EDDY_UNPHYSICAL = 13,
    /// A training run blew up. The last good weights are kept.
    EDDY_DIVERGED = 14,
}

impl From<ErrorKind> for eddy_status {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::InvalidArgument => Self::EDDY_INVALID_ARGUMENT,
            ErrorKind::BufferTooSmall { .. } => Self::EDDY_BUFFER_TOO_SMALL,
            ErrorKind::Corrupt => Self::EDDY_CORRUPT,
            ErrorKind::NewerFormat => Self::EDDY_NEWER_FORMAT,
            ErrorKind::NoGpu => Self::EDDY_NO_GPU,
            ErrorKind::OutOfMemory => Self::EDDY_OUT_OF_MEMORY,
            ErrorKind::Diverged => Self::EDDY_DIVERGED,
            ErrorKind::Cuda => Self::EDDY_CUDA_ERROR,
            ErrorKind::Io => Self::EDDY_IO_ERROR,
            ErrorKind::Mpi => Self::EDDY_MPI_ERROR,
            ErrorKind::NotFound => Self::EDDY_NOT_FOUND,
            ErrorKind::Busy => Self::EDDY_BUSY,
            ErrorKind::Internal => Self::EDDY_INTERNAL_ERROR,
            ErrorKind::Unphysical => Self::EDDY_UNPHYSICAL,
        }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an entry point in the default floating-point mode, and lets no error or panic past.
pub(super) fn guard(body: impl FnOnce() -> Result<()>) -> eddy_status {
    let _mode = FloatMode::enter();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        crate::log_from_environment();
        body().inspect_err(|error| tracing::debug!("{error}"))
    }));
    let Err(error) = outcome.unwrap_or_else(|panic| Err(describe(&*panic))) else { return eddy_status::EDDY_OK };
    let message = CString::new(error.to_string().replace('\0', "\\0")).unwrap_or_default();
    // A host's exit handlers may call after the thread's storage has gone.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    error.kind().into()
}

fn describe(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    Error::new(ErrorKind::Internal, format!("internal error in eddypack: {}", text.unwrap_or("unknown cause")))
}

/// The cause of this thread's latest failure, or "". Valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn eddy_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// For wrappers in other languages: makes `message` the last error, and returns EDDY_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_refuse(message: *const c_char) -> eddy_status {
    guard(|| Err(Error::invalid(unsafe { optional_text(message, "message") }?.unwrap_or_default())))
}

/// The library's release, as "major.minor.patch".
#[unsafe(no_mangle)]
pub extern "C" fn eddy_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
