//! What one call works with: a back end, a budget of scratch memory, a progress report and somewhere to write.

use super::backend::Backend;
use super::batch::Subject;
use super::grid::volume;
use super::{Destination, Progress};
use crate::device::{Gpu, Memory};
use crate::{Error, ErrorKind, Result};

pub struct Session<'a> {
    pub backend: &'a mut dyn Backend,
    /// The GPU that the back end runs on.
    pub ordinal: Option<i32>,
    pub field_bytes: usize,
    pub scratch_limit: Option<usize>,
    pub progress: Option<&'a mut Progress>,
}

impl Session<'_> {
    /// Scratch memory stays within the field's size and the user's limit, but a batch is at least one chunk.
    pub fn chunks_per_batch(&self, subject: &Subject) -> Result<usize> {
        let (limit, chunk) = (self.scratch_limit.unwrap_or(usize::MAX), subject.grid.chunk);
        if subject.chunks_per_batch(self.backend, limit) == 0 {
            let needed = subject.room(1, chunk, volume(chunk)).bytes();
            let message = format!("this field needs {needed} bytes of scratch memory, but the limit is {limit}");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        // Equal batches keep the device as full in the last as in the first.
        let (most, chunks) =
            (subject.chunks_per_batch(self.backend, limit.min(self.field_bytes)).max(1), subject.grid.chunk_count());
        Ok(chunks.div_ceil(chunks.div_ceil(most)))
    }

    pub fn report(&mut self, done: usize, of: usize) {
        if let Some(progress) = &mut self.progress {
            progress(done as f64 / of as f64);
        }
    }
}

/// Where a stream is written.
pub enum Sink<'a> {
    Growing(Vec<u8>),
    /// Has room for the longest stream. The GPU is given if the room is in its memory.
    Fixed(Destination<'a>, Option<Gpu>),
}

impl Sink<'_> {
    /// The address of `bytes` bytes from `start`.
    pub fn room(&mut self, start: usize, bytes: usize) -> Result<usize> {
        match self {
            Self::Growing(stream) => {
                let exhausted = |_| {
                    Error::new(
                        ErrorKind::OutOfMemory,
                        format!("cannot allocate {} bytes for the stream", start + bytes),
                    )
                };
                stream.try_reserve((start + bytes).saturating_sub(stream.len())).map_err(exhausted)?;
                stream.resize(stream.len().max(start + bytes), 0);
                Ok(stream[start..].as_mut_ptr().expose_provenance())
            }
            Self::Fixed(destination, _) if start + bytes > destination.capacity => {
                let (needed, capacity) = (start + bytes, destination.capacity);
                let message = format!("the stream needs {needed} bytes, but its buffer has {capacity}");
                Err(Error::new(ErrorKind::BufferTooSmall { needed }, message))
            }
            Self::Fixed(destination, _) => Ok(destination.address + start),
        }
    }

    pub fn write(&mut self, start: usize, bytes: &[u8]) -> Result<()> {
        let address = self.room(start, bytes.len())?;
        // SAFETY: `room` has checked the range, and the copy is done before `bytes` goes.
        unsafe {
            if let Self::Fixed(_, Some(gpu)) = self {
                return gpu
                    .copy(address, bytes.as_ptr().expose_provenance(), bytes.len())
                    .and_then(|()| gpu.synchronise());
            }
            std::ptr::with_exposed_provenance_mut::<u8>(address).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        Ok(())
    }
}

impl Memory {
    pub(super) fn ordinal(self) -> Option<i32> {
        match self {
            Self::Host => None,
            Self::Gpu { ordinal } => Some(ordinal),
        }
    }
}
