//! Device and pinned memory, and copies.

use bytemuck::Pod;
use cudarc::driver::sys;

use super::{Gpu, driver};
use crate::Result;

/// Device memory, freed when dropped.
pub struct Buffer {
    gpu: Gpu,
    address: usize,
    bytes: usize,
}

/// Page-locked host memory, which copies can use without blocking. Freed when dropped.
pub struct Pinned(Buffer);

impl Gpu {
    /// The contents are undefined.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let (_current, mut address) = (self.enter()?, 0);
        // SAFETY: the output outlives the call.
        unsafe { driver!(cuMemAlloc_v2(&mut address, bytes.max(1))) }
            .map_err(|e| e.context(format!("cannot allocate {bytes} bytes")))?;
        Ok(Buffer { gpu: self.clone(), address: address as usize, bytes })
    }

    /// The contents are undefined.
    pub fn allocate_pinned(&self, bytes: usize) -> Result<Pinned> {
        let (_current, mut pointer) = (self.enter()?, std::ptr::null_mut());
        // SAFETY: the output outlives the call.
        unsafe { driver!(cuMemAllocHost_v2(&mut pointer, bytes.max(1)))? };
        Ok(Pinned(Buffer { gpu: self.clone(), address: pointer.expose_provenance(), bytes }))
    }

    /// Copies host values into new device memory, and waits for the copy.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer> {
        let buffer = self.allocate(size_of_val(values))?;
        // SAFETY: both sides hold `buffer.bytes`, and `values` outlives the wait.
        unsafe { self.copy(buffer.address, values.as_ptr().expose_provenance(), buffer.bytes)? };
        self.synchronise().map(|()| buffer)
    }

    /// Fills `values` from device memory once the stream's earlier work is done.
    ///
    /// # Safety
    /// `from` must address as many bytes as `values` holds.
    pub unsafe fn download<T: Pod>(&self, from: usize, values: &mut [T]) -> Result<()> {
        unsafe { self.copy(values.as_mut_ptr().expose_provenance(), from, size_of_val(values))? };
        self.synchronise()
    }

    /// Queues a copy between any two kinds of memory.
    ///
    /// # Safety
    /// Both ranges must stay valid until the stream has done the copy.
    pub unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let _current = self.enter()?;
        unsafe { driver!(cuMemcpyAsync(to as u64, from as u64, bytes, self.stream().raw())) }
    }

    /// Queues the zeroing of device memory.
    ///
    /// # Safety
    /// The range must stay valid until the stream has done so.
    pub unsafe fn clear(&self, address: usize, bytes: usize) -> Result<()> {
        let _current = self.enter()?;
        unsafe { driver!(cuMemsetD8Async(address as u64, 0, bytes, self.stream().raw())) }
    }
}

impl Buffer {
    pub fn address(&self) -> usize {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Copies the contents to the host, after the work queued on `gpu`'s stream.
    pub fn to_vec<T: Pod>(&self, gpu: &Gpu) -> Result<Vec<T>> {
        let mut values = crate::device::zeroed(self.bytes / size_of::<T>())?;
        // SAFETY: the buffer holds at least these bytes.
        unsafe { gpu.download(self.address, &mut values)? };
        Ok(values)
    }

    /// # Safety
    /// `free` must match the call that made the allocation.
    unsafe fn release(&mut self, free: impl FnOnce(usize) -> sys::CUresult) {
        let address = std::mem::take(&mut self.address);
        if address != 0
            && let Ok(_current) = self.gpu.enter()
        {
            // A failure means that the context is gone, and the memory with it.
            let _ = free(address);
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `allocate` made this, or `Pinned` has released it already.
        unsafe { self.release(|address| sys::cuMemFree_v2(address as u64)) }
    }
}

impl Pinned {
    pub fn address(&self) -> usize {
        self.0.address
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: `allocate_pinned` made this.
        unsafe { self.0.release(|address| sys::cuMemFreeHost(std::ptr::with_exposed_provenance_mut(address))) }
    }
}
