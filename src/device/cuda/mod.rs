//! The CUDA driver, loaded at run time so that one binary serves nodes with and without GPUs.

mod buffer;
mod context;
mod launch;

use std::sync::OnceLock;

pub use buffer::{Buffer, Pinned};
pub use context::{Current, Gpu, Stream};
use cudarc::driver::sys::{self, CUresult};
pub(crate) use launch::{Aligned, arguments, module};
pub use launch::{Launch, Module};

use crate::{Error, ErrorKind, Result};

fn driver_is_installed() -> bool {
    static INSTALLED: OnceLock<bool> = OnceLock::new();
    // SAFETY: loading the driver library runs only its own initialisers.
    *INSTALLED.get_or_init(|| unsafe { sys::is_culib_present() })
}

/// How many GPUs the process can see. Fails, saying why, if there are none.
pub fn device_count() -> Result<i32> {
    let none = |why: &str| Error::new(ErrorKind::NoGpu, format!("no GPU is available: {why}"));
    if !driver_is_installed() {
        return Err(none("the NVIDIA driver (libcuda.so.1) is not installed"));
    }
    let mut count = 0;
    // SAFETY: the driver is loaded, and `count` outlives the call.
    check(unsafe { sys::cuInit(0) }, "cuInit").map_err(|e| none(&e.to_string()))?;
    check(unsafe { sys::cuDeviceGetCount(&mut count) }, "cuDeviceGetCount")?;
    if count == 0 { Err(none("the driver sees no device")) } else { Ok(count) }
}

/// Fails, saying why, unless there is a GPU and this build has kernels for it.
pub fn require_usable() -> Result<()> {
    device_count().and_then(|_| launch::require_kernels())
}

/// The GPU that holds device or managed memory at this address.
pub(super) fn ordinal_at(address: usize) -> Option<i32> {
    use sys::CUpointer_attribute::*;
    if !driver_is_installed() {
        return None;
    }
    let mut names =
        [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL];
    let mut values = [0i32; 3];
    let mut outputs = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
    // SAFETY: each output has room for its attribute. Before cuInit this fails, and no device memory can exist.
    let status = unsafe { sys::cuPointerGetAttributes(3, names.as_mut_ptr(), outputs.as_mut_ptr(), address as u64) };
    let [kind, managed, ordinal] = values;
    let on_device = kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as i32 || managed != 0;
    (status == CUresult::CUDA_SUCCESS && on_device).then_some(ordinal)
}

/// Turns a driver status into an error that names the call.
pub(crate) fn check(status: CUresult, call: &str) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            Err(Error::new(ErrorKind::OutOfMemory, format!("GPU memory is exhausted ({call})")))
        }
        _ => Err(Error::new(ErrorKind::Cuda, format!("{call} failed with {status:?}"))),
    }
}

/// Calls a driver function and checks its status.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::device::cuda::check(cudarc::driver::sys::$function($($argument),*), stringify!($function))
    };
}
pub(crate) use driver;
