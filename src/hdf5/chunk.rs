//! The filter's parameters, and one chunk's way to a stream and back.

use std::ffi::c_void;
use std::sync::Mutex;

use crate::error::require;
use crate::{Bound, Compressor, Dtype, Effort, Error, ErrorKind, Execution, Field, FieldMut, Layout, Options};
use crate::{Result, StreamInfo};

/// The user's parameters: the bound's digits and decimal places, the effort, and whether chunks are written once.
pub struct Request {
    given: [u32; Self::PARAMETERS],
    options: Options,
}

impl Request {
    pub const PARAMETERS: usize = 4;

    /// Those left out are zero. Any more come from the dataset that these properties were copied from.
    pub fn parse(parameters: &[u32]) -> Result<Self> {
        let given @ [digits, places, effort, once] = std::array::from_fn(|i| parameters.get(i).copied().unwrap_or(0));
        let bound = format!("{digits}e{}", -i64::from(places as i32));
        let bound = bound.parse().ok().filter(|size: &f64| size.is_finite()).map(Bound::Absolute);
        let bound = bound.ok_or_else(|| Error::invalid("the bound is too large"))?;
        let effort = [Effort::Balanced, Effort::Fastest, Effort::Best].get(effort as usize).copied();
        let effort = effort.ok_or_else(|| Error::invalid("the third parameter, the effort, must be 0, 1 or 2"))?;
        require!(once <= 1, "the fourth parameter must be 0, or 1 if no chunk is written twice");
        let bound = if digits == 0 { Bound::Lossless } else { bound };
        Ok(Self { given, options: Options { effort, rewritable: once == 0, ..Options::new(bound) } })
    }

    pub fn parameters(&self) -> [u32; Self::PARAMETERS] {
        self.given
    }
}

/// What all of a dataset's chunks share.
pub struct Dataset {
    pub dtype: Dtype,
    pub big_endian: bool,
    /// Whether a chunk has the first byte of every value, then every second byte, and so on.
    pub shuffled: bool,
    pub fill: f64,
    pub shape: Vec<usize>,
}

impl Dataset {
    pub fn parameters(&self) -> Vec<u32> {
        let fill = self.fill.to_bits();
        let order = u32::from(self.big_endian) | u32::from(self.shuffled) << 1;
        let first = [self.dtype.size() as u32, order, fill as u32, (fill >> 32) as u32];
        first.into_iter().chain(self.shape.iter().map(|&extent| extent as u32)).collect()
    }

    pub fn parse(parameters: &[u32]) -> Result<Self> {
        let &[size @ (4 | 8), order @ 0..4, low, high, ref shape @ ..] = parameters else {
            return Err(Error::corrupt("the dataset's parameters are damaged, or come from a newer release"));
        };
        Ok(Self {
            dtype: if size == 4 { Dtype::F32 } else { Dtype::F64 },
            big_endian: order & 1 != 0,
            shuffled: order & 2 != 0,
            fill: f64::from_bits(u64::from(high) << 32 | u64::from(low)),
            shape: shape.iter().map(|&extent| extent as usize).collect(),
        })
    }

    fn bytes(&self) -> usize {
        self.shape.iter().fold(self.dtype.size(), |bytes, &extent| bytes.saturating_mul(extent))
    }

    /// A chunk as a field's components and shape: a short last axis holds components, and leading axes are merged.
    fn folded(&self) -> (usize, Vec<usize>) {
        let mut shape: Vec<_> = self.shape.iter().copied().filter(|&extent| extent > 1).collect();
        let most_components = [0, 0, 3, 3, 9][shape.len().min(4)];
        let components = shape.pop_if(|last| *last <= most_components).unwrap_or(1);
        let merged = shape.drain(..shape.len().saturating_sub(2).max(1).min(shape.len())).product();
        shape.insert(0, merged);
        (components, shape)
    }

    /// # Safety
    /// The field must not outlive the values, of which there must be one for each component of each cell.
    unsafe fn field<'a>(&self, values: *const u8, components: usize, shape: &[usize]) -> Result<Field<'a>> {
        let packed = Layout::c_order(self.dtype, shape)?;
        let strides: Vec<_> = packed.strides().iter().map(|stride| stride * components as isize).collect();
        let firsts: Vec<_> = (0..components).map(|c| values.wrapping_add(c * self.dtype.size())).collect();
        unsafe { Field::from_pointers(Layout::new(self.dtype, shape, &strides)?, &firsts) }
    }

    /// Turns a chunk's bytes into the machine's values, or back. None if they are the same.
    fn rearranged(&self, bytes: &[u8], to_machine: bool) -> Result<Option<Buffer>> {
        if !self.big_endian && !self.shuffled {
            return Ok(None);
        }
        let (size, mut buffer) = (self.dtype.size(), Buffer::zeroed(bytes.len())?);
        let (count, output) = (bytes.len() / size, buffer.bytes());
        for byte in 0..size {
            let stored = if self.big_endian { size - 1 - byte } else { byte };
            let [in_chunk, in_values] =
                [if self.shuffled { (stored * count, 1) } else { (stored, size) }, (byte, size)];
            let (from, to) = if to_machine { (in_chunk, in_values) } else { (in_values, in_chunk) };
            (0..count).for_each(|value| output[to.0 + value * to.1] = bytes[from.0 + value * from.1]);
        }
        Ok(Some(buffer))
    }

    pub fn encode(&self, request: &Request, chunk: &[u8]) -> Result<Buffer> {
        require!(chunk.len() == self.bytes(), "a chunk has {} bytes, not {}", chunk.len(), self.bytes());
        let mut rearranged = self.rearranged(chunk, true)?;
        let values = rearranged.as_mut().map_or(chunk, |values| values.bytes());
        let options = Options { fill: Some(self.fill).filter(|fill| !fill.is_nan()), ..request.options.clone() };
        let (components, shape) = self.folded();
        // SAFETY: the length was checked above.
        let field = unsafe { self.field(values.as_ptr(), components, &shape) }?;
        Buffer::copy_of(&with_compressor(|compressor| compressor.compress(&field, &options))?)
    }

    /// The stream says how its chunk was folded.
    pub fn decode(&self, stream: &[u8]) -> Result<Buffer> {
        let info = StreamInfo::read(stream)?;
        if (info.dtype, info.field_bytes()) != (self.dtype, self.bytes() as u64) {
            return Err(Error::corrupt("a chunk is not of its dataset's type and size"));
        }
        let mut values = Buffer::zeroed(self.bytes())?;
        // SAFETY: the buffer has the stream's size, and nothing else uses it.
        let mut field = unsafe {
            FieldMut::from_field(self.field(values.bytes().as_mut_ptr(), info.components.len(), &info.shape)?)
        };
        with_compressor(|compressor| compressor.decompress(stream, &mut field))?;
        Ok(self.rearranged(values.bytes(), false)?.unwrap_or(values))
    }
}

/// Keeps one compressor's threads and scratch memory from chunk to chunk. It never waits for the lock, which a
/// thread that was lost in a fork may hold.
fn with_compressor<T>(work: impl FnOnce(&mut Compressor) -> Result<T>) -> Result<T> {
    static IDLE: Mutex<Option<(u32, Compressor)>> = Mutex::new(None);
    let process = std::process::id();
    let mut compressor = match IDLE.try_lock().ok().and_then(|mut idle| idle.take()) {
        Some((owner, compressor)) if owner == process => compressor,
        inherited => {
            // Its threads stayed in the parent.
            std::mem::forget(inherited);
            Compressor::new(Execution::default())?
        }
    };
    let outcome = work(&mut compressor);
    if let Ok(mut idle) = IDLE.try_lock() {
        *idle = Some((process, compressor));
    }
    outcome
}

/// Bytes from the C allocator, which HDF5 can free.
pub struct Buffer {
    address: *mut c_void,
    length: usize,
}

impl Buffer {
    fn zeroed(length: usize) -> Result<Self> {
        // SAFETY: any size may be asked for.
        let address = unsafe { libc::calloc(length, 1) };
        let exhausted = || Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {length} bytes of host memory"));
        (!address.is_null()).then(|| Self { address, length }).ok_or_else(exhausted)
    }

    fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len())?;
        buffer.bytes().copy_from_slice(bytes);
        Ok(buffer)
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the allocation has this length, and is ours alone.
        unsafe { std::slice::from_raw_parts_mut(self.address.cast(), self.length) }
    }

    pub fn into_raw(self) -> (*mut c_void, usize) {
        let buffer = std::mem::ManuallyDrop::new(self);
        (buffer.address, buffer.length)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the address came from calloc.
        unsafe { libc::free(self.address) }
    }
}
