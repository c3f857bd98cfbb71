//! Memory for kernels, aligned so that no row straddles more cache lines than it must.

use super::lanes::Row;
use crate::codec::grid::LANES;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; 16]);

/// A kernel's own floats, zero at first, that start on a cache line.
pub struct Aligned(Vec<CacheLine>);

impl Aligned {
    pub fn new(count: usize) -> Self {
        Self(bytemuck::zeroed_vec(count.div_ceil(16)))
    }

    #[inline(always)]
    pub fn rows<const N: usize>(&self) -> &[[f32; N]] {
        bytemuck::cast_slice(&self.0).as_chunks().0
    }

    #[inline(always)]
    pub fn rows_mut<const N: usize>(&mut self) -> &mut [[f32; N]] {
        bytemuck::cast_slice_mut(&mut self.0).as_chunks_mut().0
    }
}

/// Scratch memory for a batch, in huge pages where the system has them.
#[derive(Default)]
pub struct Plane(Option<memmap2::MmapMut>);

impl Plane {
    /// Makes room for `count` floats, which are zero only if the room is new.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        if self.rows().len() * LANES < count {
            self.0 = None;
            let exhausted =
                |_| Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {} bytes of host memory", 4 * count));
            let memory =
                self.0.insert(memmap2::MmapMut::map_anon(4 * count.next_multiple_of(LANES)).map_err(exhausted)?);
            #[cfg(target_os = "linux")]
            let _ = memory.advise(memmap2::Advice::HugePage);
        }
        Ok(())
    }

    pub fn rows(&self) -> &[Row] {
        self.0.as_ref().map_or(&[], |memory| bytemuck::cast_slice(memory))
    }

    pub fn rows_mut(&mut self) -> &mut [Row] {
        self.0.as_mut().map_or(&mut [], |memory| bytemuck::cast_slice_mut(memory))
    }
}
