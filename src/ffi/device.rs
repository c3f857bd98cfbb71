//! Device memory and copies, for hosts that have no CUDA toolkit.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use super::arguments::{lock, output};
use super::status::{eddy_status, guard};
use crate::Error;
use crate::device::cuda::{Buffer, device_count};
use crate::device::{Gpu, Memory, Stream};
use crate::error::require;

/// The GPU of the thread's current CUDA context, or else GPU 0.
pub const EDDY_CURRENT_DEVICE: i32 = -1;

/// By address, so that a pointer that is not ours, or was freed already, is refused.
static ALLOCATIONS: Mutex<BTreeMap<usize, Buffer>> = Mutex::new(BTreeMap::new());

/// How many GPUs the process can see. If none, this sets `count` to zero and returns EDDY_NO_GPU, with the reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_device_count(count: *mut i32) -> eddy_status {
    guard(|| {
        *unsafe { output(count, "count") }?.write(0) = device_count()?;
        Ok(())
    })
}

/// Allocates memory on a GPU, counted from zero, or on EDDY_CURRENT_DEVICE. Its contents are undefined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_device_allocate(device: i32, bytes: usize, pointer: *mut *mut c_void) -> eddy_status {
    guard(|| {
        let pointer = unsafe { output(pointer, "pointer") }?;
        let buffer = Gpu::new((device != EDDY_CURRENT_DEVICE).then_some(device), Stream::default())?.allocate(bytes)?;
        let address = buffer.address();
        lock(&ALLOCATIONS)?.insert(address, buffer);
        pointer.write(std::ptr::with_exposed_provenance_mut(address));
        Ok(())
    })
}

/// Frees what eddy_device_allocate gave. Accepts NULL.
#[unsafe(no_mangle)]
pub extern "C" fn eddy_device_free(pointer: *mut c_void) -> eddy_status {
    guard(|| {
        let buffer = lock(&ALLOCATIONS)?.remove(&pointer.addr());
        if buffer.is_none() && !pointer.is_null() {
            return Err(Error::invalid("`pointer` is not from eddy_device_allocate, or was freed already"));
        }
        Ok(())
    })
}

/// Copies between any two kinds of memory, after the work queued on `cuda_stream`, and waits for the copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_copy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    cuda_stream: *mut c_void,
) -> eddy_status {
    guard(|| {
        if bytes == 0 {
            return Ok(());
        }
        require!(!to.is_null() && !from.is_null(), "`{}` is null", if to.is_null() { "to" } else { "from" });
        match (Memory::at(to.addr()), Memory::at(from.addr())) {
            (Memory::Gpu { ordinal }, _) | (_, Memory::Gpu { ordinal }) => {
                let gpu = Gpu::new(Some(ordinal), unsafe { Stream::from_raw(cuda_stream) })?;
                unsafe { gpu.copy(to.expose_provenance(), from.expose_provenance(), bytes) }?;
                gpu.synchronise()
            }
            (Memory::Host, Memory::Host) => {
                unsafe { to.cast::<u8>().copy_from(from.cast(), bytes) };
                Ok(())
            }
        }
    })
}
