//! The shared library as an HDF5 filter plugin. `docs/hdf5.md` is the manual.

mod chunk;
mod library;

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::chunk::{Dataset, Request};
use self::library::{Id, Library};
use crate::device::FloatMode;
use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// From the range that HDF5 leaves for private use.
const FILTER_ID: c_int = 60893;
/// `H5Z_FILTER_SHUFFLE`.
const SHUFFLE_ID: c_int = 2;
/// `H5Z_FLAG_REVERSE`.
const READING: c_uint = 0x100;

/// `H5Z_class2_t`.
#[repr(C)]
struct FilterClass {
    version: c_int,
    id: c_int,
    encodes: c_uint,
    decodes: c_uint,
    name: *const c_char,
    can_apply: unsafe extern "C" fn(Id, Id, Id) -> c_int,
    set_local: unsafe extern "C" fn(Id, Id, Id) -> c_int,
    filter: unsafe extern "C" fn(c_uint, usize, *const c_uint, usize, *mut usize, *mut *mut c_void) -> usize,
}

#[unsafe(no_mangle)]
extern "C" fn H5PLget_plugin_type() -> c_int {
    // `H5PL_TYPE_FILTER`.
    0
}

#[unsafe(no_mangle)]
extern "C" fn H5PLget_plugin_info() -> &'static FilterClass {
    const NAME: *const c_char = c"eddypack".as_ptr();
    &FilterClass { version: 1, id: FILTER_ID, encodes: 1, decodes: 1, name: NAME, can_apply, set_local, filter }
}

/// Lets no panic past, and puts a failure's cause on HDF5's error stack.
fn guard<T>(body: impl FnOnce() -> Result<T>) -> Option<T> {
    let _mode = FloatMode::enter();
    crate::log_from_environment();
    let outcome = catch_unwind(AssertUnwindSafe(body));
    let report = |error: Error| {
        // HDF5 2 drops what is pushed during a read or a write.
        tracing::error!("{error}");
        let error = error.context("eddypack");
        if Library::calling().and_then(|library| library.push_error(&error)).is_err() {
            let _ = writeln!(std::io::stderr(), "{error}");
        }
    };
    outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, "internal error"))).map_err(report).ok()
}

/// If not, HDF5 refuses the dataset or, for an optional filter, stores it as it is.
unsafe extern "C" fn can_apply(_properties: Id, datatype: Id, _space: Id) -> c_int {
    guard(|| Ok(Library::calling()?.real_type(datatype)?.is_some().into())).unwrap_or(-1)
}

/// Adds what the filter must know about a new dataset to the user's parameters.
unsafe extern "C" fn set_local(properties: Id, datatype: Id, _space: Id) -> c_int {
    let complete = || {
        let library = Library::calling()?;
        let (flags, given) = library.parameters(properties, FILTER_ID)?;
        let mut parameters = Request::parse(&given)?.parameters().to_vec();
        if let Some((dtype, big_endian)) = library.real_type(datatype)? {
            // People turn shuffling on by habit, and it can be undone.
            let shuffled = library.filter_at(properties, 0)? == SHUFFLE_ID;
            require!(
                library.filter_at(properties, shuffled.into())? == FILTER_ID,
                "another filter comes first, and would hide the values: only shuffle may"
            );
            let (fill, shape) = (library.fill(properties)?, library.chunk_shape(properties)?);
            parameters.extend(Dataset { dtype, big_endian, shuffled, fill, shape }.parameters());
        }
        library.set_parameters(properties, FILTER_ID, flags, &parameters)
    };
    guard(complete).map_or(-1, |()| 0)
}

/// Replaces a buffer by its encoded or decoded form, and returns that one's length, or zero after a failure.
unsafe extern "C" fn filter(
    flags: c_uint,
    count: usize,
    parameters: *const c_uint,
    length: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    if count <= Request::PARAMETERS {
        // Values of another type: HDF5 stores a chunk as it is when an optional filter declines it.
        return 0;
    }
    let replace = || {
        // SAFETY: HDF5 passes this many parameters, and a buffer of this length.
        let (parameters, input) = unsafe {
            (std::slice::from_raw_parts(parameters, count), std::slice::from_raw_parts((*buffer).cast(), length))
        };
        let (request, dataset) = parameters.split_at(Request::PARAMETERS);
        let dataset = Dataset::parse(dataset)?;
        let output = match flags & READING {
            0 => dataset.encode(&Request::parse(request)?, input)?,
            _ => dataset.decode(input)?,
        };
        // SAFETY: HDF5's buffers come from malloc, and it takes over the new one.
        unsafe {
            libc::free(*buffer);
            (*buffer, *capacity) = output.into_raw();
            Ok(*capacity)
        }
    };
    guard(replace).unwrap_or(0)
}
