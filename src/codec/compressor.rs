//! The entry points. For now every stream holds its values uncoded, so that the layers above can be built.

use super::{ComponentInfo, Destination, Options, Range, Source, StreamInfo, TileCounts};
use crate::device::{Execution, Gpu, Memory, Stream};
use crate::error::require;
use crate::{Bound, Dtype, Error, ErrorKind, Field, FieldMut, Region, Result};

/// Called on the caller's thread, with the share of a call's work that is done.
pub type Progress = Box<dyn FnMut(f64) + Send>;

/// What a pass over one component finds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    /// None if there is no ordinary value.
    pub range: Option<Range>,
    /// Whether there is a NaN or an infinity, other than the fill value.
    pub non_finite: bool,
}

/// The most bytes that a stream of a field of this size can have.
pub fn max_stream_bytes(field_bytes: usize) -> usize {
    field_bytes.saturating_add(field_bytes / 100 + 512)
}

/// Compresses and decompresses on the device that holds the field. It keeps threads, scratch memory and the fits
/// of named fields between calls. Every call has finished its work on the CUDA stream when it returns.
pub struct Compressor {
    execution: Execution,
}

type Head = (Dtype, Vec<usize>, usize, Bound, Option<f64>);

impl Compressor {
    pub fn new(execution: Execution) -> Result<Self> {
        Ok(Self { execution })
    }

    /// Queues later calls' device work on this stream.
    pub fn set_stream(&mut self, stream: Stream) {
        self.execution.stream = stream;
    }

    pub fn set_progress(&mut self, _progress: Option<Progress>) {}

    /// Finds each component's range, as a relative bound would.
    pub fn summarise(&mut self, field: &Field, fill: Option<f64>) -> Result<Vec<Summary>> {
        let bytes = self.transfer(field, None)?;
        let parts = bytes.chunks(bytes.len() / field.components()).map(|part| {
            let values: Vec<f64> = match field.dtype() {
                Dtype::F32 => part.chunks(4).map(|b| bytemuck::pod_read_unaligned::<f32>(b).into()).collect(),
                Dtype::F64 => part.chunks(8).map(bytemuck::pod_read_unaligned).collect(),
            };
            let ordinary =
                values.iter().filter(|v| v.is_finite() && Some(**v) != fill).map(|&v| Range { min: v, max: v });
            let range = ordinary.reduce(|a, b| Range { min: a.min.min(b.min), max: a.max.max(b.max) });
            Summary { range, non_finite: values.iter().any(|v| !v.is_finite()) }
        });
        Ok(parts.collect())
    }

    /// Compresses into new host memory.
    pub fn compress(&mut self, field: &Field, options: &Options) -> Result<Vec<u8>> {
        options.bound.check()?;
        let head: Head = (field.dtype(), field.shape().to_vec(), field.components(), options.bound, options.fill);
        let mut stream = [b"\x89EDDY\r\n\x1a".to_vec(), serde_json::to_vec(&head).unwrap()].concat();
        stream.resize(256, b' ');
        stream.extend(self.transfer(field, None)?);
        stream.extend(crc32fast::hash(&stream).to_le_bytes());
        Ok(stream)
    }

    /// Compresses into host or device memory, and returns the stream's length. [`max_stream_bytes`] always suffice.
    pub fn compress_into(&mut self, field: &Field, options: &Options, destination: Destination) -> Result<usize> {
        let stream = self.compress(field, options)?;
        let needed = stream.len();
        if needed > destination.capacity {
            return Err(Error::new(ErrorKind::BufferTooSmall { needed }, format!("the stream needs {needed} bytes")));
        }
        self.copy(destination.address, stream.as_ptr() as usize, needed).map(|()| needed)
    }

    /// Decodes a whole stream into a field of the same type, shape and component count, in any layout.
    pub fn decompress<'a>(&mut self, stream: impl Into<Source<'a>>, field: &mut FieldMut) -> Result<()> {
        let stream = stream.into();
        self.decompress_region(stream, &Region::whole(&StreamInfo::read(stream)?.shape), field)
    }

    /// Decodes a box into a field of the box's shape, reading only the chunks that it touches.
    pub fn decompress_region<'a>(
        &mut self,
        stream: impl Into<Source<'a>>,
        region: &Region,
        field: &mut FieldMut,
    ) -> Result<()> {
        self.decode(stream.into(), Some(region), 1, field)
    }

    /// Decodes every second, fourth or eighth cell along each axis, from the first, into a field of
    /// [`StreamInfo::preview_shape`]. The values are those that a full decode gives.
    pub fn preview<'a>(&mut self, stream: impl Into<Source<'a>>, factor: usize, field: &mut FieldMut) -> Result<()> {
        require!([1, 2, 4, 8].contains(&factor), "a preview's factor is 1, 2, 4 or 8, not {factor}");
        self.decode(stream.into(), None, factor, field)
    }

    /// Checks every checksum of a stream, without decoding it.
    pub fn verify<'a>(&mut self, stream: impl Into<Source<'a>>) -> Result<StreamInfo> {
        let stream = stream.into();
        let info = StreamInfo::read(stream)?;
        let bytes = stream.read(0, info.stream_bytes)?;
        let (body, sum) = bytes.split_at(bytes.len() - 4);
        if crc32fast::hash(body).to_le_bytes() == sum { Ok(info) } else { Err(Error::corrupt("the stream is damaged")) }
    }

    fn decode(&mut self, stream: Source, region: Option<&Region>, factor: usize, field: &mut FieldMut) -> Result<()> {
        let info = self.verify(stream)?;
        let bytes = stream.read(256, info.field_bytes())?.to_vec();
        let layout = crate::Layout::c_order(info.dtype, &info.shape)?;
        let strides: Vec<_> = layout.strides().iter().map(|s| s * factor as isize).collect();
        let sparse = crate::Layout::new(info.dtype, &info.preview_shape(factor), &strides)?;
        let all =
            unsafe { Field::from_strided(sparse, bytes.as_ptr(), info.components.len(), layout.cells() as isize)? };
        let part = region.map_or(Ok(all.clone()), |r| all.region(r))?;
        let to = field.view();
        require!(
            (part.shape(), part.dtype(), part.components()) == (to.shape(), to.dtype(), to.components()),
            "the field does not match the stream"
        );
        let values = self.transfer(&part, None)?;
        self.transfer(to, Some(values)).map(drop)
    }

    fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        if (Memory::at(to), Memory::at(from)) == (Memory::Host, Memory::Host) {
            unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
            return Ok(());
        }
        let gpu = Gpu::new(None, self.execution.stream)?;
        unsafe { gpu.copy(to, from, bytes)? };
        gpu.synchronise()
    }

    fn transfer(&self, field: &Field, values: Option<Vec<u8>>) -> Result<Vec<u8>> {
        let (write, size, (low, high)) = (values.is_some(), field.dtype().size(), field.layout().span());
        let mut values = values.unwrap_or_else(|| vec![0; field.bytes()]);
        let mut cells = values.chunks_mut(size);
        let mut span = vec![0u8; (high - low + 1) as usize * size];
        for address in field.addresses() {
            let first = address.wrapping_add_signed(low * size as isize);
            self.copy(span.as_mut_ptr() as usize, first, span.len())?;
            for index in 0..field.layout().cells() {
                let axes = field.shape().iter().zip(field.layout().strides()).rev();
                let (_, at) = axes.fold((index, -low), |(i, at), (n, s)| (i / n, at + (i % n) as isize * s));
                let (held, cell) = (&mut span[at as usize * size..][..size], cells.next().unwrap());
                if write { held.copy_from_slice(cell) } else { cell.copy_from_slice(held) }
            }
            if write {
                self.copy(first, span.as_ptr() as usize, span.len())?;
            }
        }
        Ok(values)
    }
}

impl StreamInfo {
    /// Reads and checks a stream's description.
    pub fn read<'a>(stream: impl Into<Source<'a>>) -> Result<Self> {
        let head = stream.into().read(8, 248)?;
        let (dtype, shape, components, bound, fill): Head =
            serde_json::from_slice(&head).map_err(|_| Error::corrupt("this is not an eddypack stream"))?;
        let components = vec![ComponentInfo { range: None, max_error: 0.0 }; components];
        let (chunk_shape, tiles) = (shape.clone(), TileCounts::default());
        let mut info = Self {
            version: 1,
            dtype,
            shape,
            components,
            fortran_order: false,
            bound,
            fill,
            stream_bytes: 0,
            chunk_shape,
            chunks: 1,
            tiles,
        };
        info.stream_bytes = info.field_bytes() + 260;
        Ok(info)
    }

    /// Whether a file that starts with these bytes is meant to be a stream.
    pub fn has_magic(first_bytes: &[u8]) -> bool {
        first_bytes.starts_with(b"\x89EDDY\r\n\x1a")
    }
}
