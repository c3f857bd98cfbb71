//! Where streams are read from and written to: host memory, device memory or part of a file.

use std::fs::File;
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;

use crate::device::{Gpu, Memory, Stream, zeroed};
use crate::{Error, Result};

/// A stream to decode. Only the parts that a call needs are read.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub(super) place: Place<'a>,
    pub(super) len: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Place<'a> {
    Host(&'a [u8]),
    Gpu { address: usize, ordinal: i32, stream: Stream },
    File { file: &'a File, start: u64 },
}

impl<'a> Source<'a> {
    /// Bytes in host or device memory. Device memory is read after the work queued on `stream`.
    ///
    /// # Safety
    /// The bytes must stay readable and unchanged for `'a`.
    pub unsafe fn from_raw(pointer: *const u8, len: usize, stream: Stream) -> Self {
        let address = pointer.expose_provenance();
        let place = match Memory::at(address) {
            Memory::Host => Place::Host(unsafe { std::slice::from_raw_parts(pointer, len) }),
            Memory::Gpu { ordinal } => Place::Gpu { address, ordinal, stream },
        };
        Self { place, len: len as u64 }
    }

    /// `len` bytes of a file, from `start`.
    pub fn in_file(file: &'a File, start: u64, len: u64) -> Self {
        Self { place: Place::File { file, start }, len }
    }

    /// Some of the bytes, on the host.
    pub(super) fn read(&self, start: u64, len: u64) -> Result<std::borrow::Cow<'a, [u8]>> {
        let truncated =
            || Error::corrupt(format!("the stream is truncated: it ends before byte {}", start.saturating_add(len)));
        let end = start.checked_add(len).filter(|&end| end <= self.len).ok_or_else(truncated)?;
        match self.place {
            Place::Host(bytes) => Ok(bytes[start as usize..end as usize].into()),
            Place::Gpu { address, ordinal, stream } => {
                let mut bytes = zeroed(len as usize)?;
                // SAFETY: the range lies inside what `from_raw` was promised.
                unsafe { Gpu::new(Some(ordinal), stream)?.download(address + start as usize, &mut bytes)? };
                Ok(bytes.into())
            }
            Place::File { file, start: first } => {
                let mut bytes = zeroed(len as usize)?;
                match file.read_exact_at(&mut bytes, first + start) {
                    Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Err(truncated()),
                    other => Ok(other.map(|()| bytes.into())?),
                }
            }
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Source<'a> {
    fn from(bytes: &'a T) -> Self {
        Self { place: Place::Host(bytes.as_ref()), len: bytes.as_ref().len() as u64 }
    }
}

/// Room for a stream, in host or device memory.
#[derive(Debug)]
pub struct Destination<'a> {
    pub(super) address: usize,
    pub(super) capacity: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

impl Destination<'_> {
    /// # Safety
    /// The bytes must be writable, and used by nothing else, while this lives.
    pub unsafe fn from_raw(pointer: *mut u8, capacity: usize) -> Self {
        Self { address: pointer.expose_provenance(), capacity, borrow: PhantomData }
    }
}

impl<'a> From<&'a mut [u8]> for Destination<'a> {
    fn from(bytes: &'a mut [u8]) -> Self {
        // SAFETY: the borrow is held for 'a.
        unsafe { Self::from_raw(bytes.as_mut_ptr(), bytes.len()) }
    }
}
