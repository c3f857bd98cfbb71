//! The copy of HDF5 that has called the filter.
//!
//! A process may hold several, none of them with global symbols: the wheels of h5py and netCDF4 each bring their own.
//! So the plugin links none, and looks its functions up in the library that is next on the call stack.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use crate::{Dtype, Error, Result};

/// `hid_t`, since HDF5 1.10.
pub type Id = i64;

const MAX_RANK: usize = 32;
const MAX_PARAMETERS: usize = 64;

pub struct Library(*mut c_void);

/// Calls one of HDF5's functions, with the types of its arguments. A negative result is a failure.
macro_rules! call {
    ($library:expr, $name:literal $(, $argument:expr => $kind:ty)*) => {{
        let function: unsafe extern "C" fn($($kind),*) -> c_int = $library.symbol($name)?;
        let result = function($($argument),*);
        usize::try_from(result).map_err(|_| Error::invalid(format!("{:?} failed", $name)))
    }};
}

/// The loaded file that holds an address.
fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: zeros are a valid `Dl_info`, and `dladdr` accepts any address.
    unsafe {
        let mut object = std::mem::zeroed();
        (libc::dladdr(address, &mut object) != 0).then_some(object)
    }
}

impl Library {
    pub fn calling() -> Result<Self> {
        let mut frames = [null_mut(); 32];
        // SAFETY: there is room for this many frames.
        unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
        let own = object_at(object_at as *const c_void).map(|object| object.dli_fbase);
        let caller = frames.iter().filter_map(|&frame| object_at(frame)).find(|object| Some(object.dli_fbase) != own);
        // SAFETY: this only finds what is loaded already. The program itself has no path to be found by.
        let open =
            |path| Some(unsafe { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) }).filter(|h| !h.is_null());
        caller.and_then(|caller| open(caller.dli_fname).or_else(|| open(null()))).map(Self).ok_or_else(hidden)
    }

    /// # Safety
    /// `T` must be the type of a pointer to the symbol.
    unsafe fn symbol<T>(&self, name: &CStr) -> Result<T> {
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        if address.is_null() { Err(hidden()) } else { Ok(unsafe { std::mem::transmute_copy(&address) }) }
    }

    /// One of the predefined types or error codes.
    fn constant(&self, name: &CStr) -> Result<Id> {
        // SAFETY: each of these is a variable that HDF5 set when it started.
        unsafe { self.symbol::<*const Id>(name).map(|id| *id) }
    }

    /// The type and whether it is big-endian, if it is one that eddypack can compress.
    pub fn real_type(&self, datatype: Id) -> Result<Option<(Dtype, bool)>> {
        for (name, found) in [
            (c"H5T_IEEE_F32LE_g", (Dtype::F32, false)),
            (c"H5T_IEEE_F64LE_g", (Dtype::F64, false)),
            (c"H5T_IEEE_F32BE_g", (Dtype::F32, true)),
            (c"H5T_IEEE_F64BE_g", (Dtype::F64, true)),
        ] {
            // SAFETY: here and below, the signatures are HDF5's, and each output has the room that the call is told.
            if unsafe { call!(self, c"H5Tequal", datatype => Id, self.constant(name)? => Id) }? > 0 {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub fn chunk_shape(&self, properties: Id) -> Result<Vec<usize>> {
        let mut shape = [0u64; MAX_RANK];
        let rank = unsafe {
            call!(self, c"H5Pget_chunk", properties => Id, MAX_RANK as c_int => c_int, shape.as_mut_ptr() => *mut u64)
        }?;
        Ok(shape.iter().take(rank).map(|&extent| extent as usize).collect())
    }

    /// NaN unless the user has set one: HDF5's default, zero, seldom means a missing value.
    pub fn fill(&self, properties: Id) -> Result<f64> {
        const USER_DEFINED: c_int = 2;
        let (mut status, mut fill, double) = (0, f64::NAN, self.constant(c"H5T_NATIVE_DOUBLE_g")?);
        unsafe {
            call!(self, c"H5Pfill_value_defined", properties => Id, &mut status => *mut c_int)?;
            if status == USER_DEFINED {
                call!(self, c"H5Pget_fill_value", properties => Id, double => Id, &mut fill => *mut f64)?;
            }
        }
        Ok(fill)
    }

    /// The filter at a place in the pipeline.
    pub fn filter_at(&self, properties: Id, place: c_uint) -> Result<c_int> {
        let filter = unsafe {
            call!(self, c"H5Pget_filter2", properties => Id, place => c_uint, null_mut() => *mut c_uint,
                null_mut() => *mut usize, null_mut() => *mut c_uint, 0 => usize, null_mut() => *mut c_char,
                null_mut() => *mut c_uint)
        };
        Ok(filter? as c_int)
    }

    /// A filter's flags and parameters.
    pub fn parameters(&self, properties: Id, filter: c_int) -> Result<(c_uint, Vec<u32>)> {
        let (mut flags, mut count, mut values) = (0, MAX_PARAMETERS, vec![0; MAX_PARAMETERS]);
        unsafe {
            call!(self, c"H5Pget_filter_by_id2", properties => Id, filter => c_int, &mut flags => *mut c_uint,
                &mut count => *mut usize, values.as_mut_ptr() => *mut c_uint, 0 => usize, null_mut() => *mut c_char,
                null_mut() => *mut c_uint)
        }?;
        values.truncate(count);
        Ok((flags, values))
    }

    pub fn set_parameters(&self, properties: Id, filter: c_int, flags: c_uint, values: &[u32]) -> Result<()> {
        unsafe {
            call!(self, c"H5Pmodify_filter", properties => Id, filter => c_int, flags => c_uint,
                values.len() => usize, values.as_ptr() => *const c_uint)
            .map(drop)
        }
    }

    pub fn push_error(&self, error: &Error) -> Result<()> {
        type Push =
            unsafe extern "C" fn(Id, *const c_char, *const c_char, c_uint, Id, Id, Id, *const c_char, ...) -> c_int;
        const DEFAULT_STACK: Id = 0;
        let [class, major, minor] = [c"H5E_ERR_CLS_g", c"H5E_PLINE_g", c"H5E_CALLBACK_g"].map(|id| self.constant(id));
        let (name, message) = (c"eddypack".as_ptr(), CString::new(error.to_string()).unwrap_or_default());
        unsafe {
            let push: Push = self.symbol(c"H5Epush2")?;
            push(DEFAULT_STACK, name, name, 0, class?, major?, minor?, c"%s".as_ptr(), message.as_ptr());
        }
        Ok(())
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: gives back the reference that `calling` took.
        unsafe { libc::dlclose(self.0) };
    }
}

fn hidden() -> Error {
    Error::invalid("this program hides HDF5's functions, so it cannot create datasets: link HDF5 as a shared library")
}
