//! Device memory that is kept between calls, and grows only when a call needs more.

use bytemuck::Pod;

use crate::Result;
use crate::device::Gpu;
use crate::device::cuda::Buffer;

#[derive(Default)]
pub struct Scratch(Option<Buffer>);

impl Scratch {
    /// Zero if nothing has been reserved.
    pub fn address(&self) -> usize {
        self.0.as_ref().map_or(0, Buffer::address)
    }

    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, Buffer::bytes)
    }

    /// The address of at least `bytes` bytes. Growing loses the contents.
    pub fn reserve(&mut self, gpu: &Gpu, bytes: usize) -> Result<usize> {
        if self.bytes() < bytes {
            gpu.synchronise()?;
            self.0 = None;
            self.0 = Some(gpu.allocate(bytes)?);
        }
        Ok(self.address())
    }

    /// The same for a size that varies from call to call, with room to spare.
    pub fn reserve_about(&mut self, gpu: &Gpu, bytes: usize) -> Result<usize> {
        self.reserve(gpu, if bytes > self.bytes() { bytes + bytes / 4 + 4096 } else { bytes })
    }

    pub fn zeroed(&mut self, gpu: &Gpu, bytes: usize) -> Result<usize> {
        let address = self.reserve(gpu, bytes)?;
        // SAFETY: the memory is ours, and is freed only after the stream's work.
        unsafe { gpu.clear(address, bytes) }.map(|()| address)
    }

    pub fn upload<T: Pod>(&mut self, gpu: &Gpu, values: &[T]) -> Result<usize> {
        let address = self.reserve_about(gpu, size_of_val(values))?;
        // SAFETY: the driver has taken its own copy of pageable memory when the call returns.
        unsafe { gpu.copy(address, values.as_ptr().expose_provenance(), size_of_val(values)) }.map(|()| address)
    }

    /// The first values, after the stream's work.
    pub fn download<T: Pod>(&self, gpu: &Gpu, count: usize) -> Result<Vec<T>> {
        let mut values = crate::device::zeroed(count.min(self.bytes() / size_of::<T>()))?;
        // SAFETY: the memory holds so many values.
        unsafe { gpu.download(self.address(), &mut values) }.map(|()| values)
    }
}
