//! The entry points. Each finds the device that holds the field, and runs there.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::backend::Backend;
use super::cpu::CpuBackend;
use super::fit::Fit;
use super::gpu::GpuBackend;
use super::learned::{Aid, Library};
use super::plan::Surveyed;
use super::session::{Session, Sink};
use super::{Destination, Options, Range, Source, StreamInfo, compress, decode, format};
use crate::device::{Cpu, Execution, FloatMode, Gpu, Memory, Stream};
use crate::error::require;
use crate::{Field, FieldMut, Region, Result};

/// Fits are kept for this many names; past that, all are dropped and made again as needed.
const KEPT_FITS: usize = 1 << 14;
/// A stream is verified this many bytes at a time.
const VERIFIED_BYTES: u64 = 1 << 28;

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
    devices: Devices,
    fits: HashMap<String, Fit>,
    pub(super) library: Library,
    pub(super) cpu: Cpu,
}

struct Devices {
    execution: Execution,
    progress: Option<Progress>,
    cpu: CpuBackend,
    /// By ordinal.
    gpus: HashMap<i32, GpuBackend>,
}

impl Devices {
    /// Runs `work` on the device that has this memory, and waits for it, also if it fails.
    fn run<T>(
        &mut self,
        memory: Memory,
        field_bytes: usize,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let _mode = FloatMode::enter();
        self.cpu.forget_queue();
        let backend: &mut dyn Backend = match memory {
            Memory::Host => &mut self.cpu,
            Memory::Gpu { ordinal } => {
                let backend = match self.gpus.entry(ordinal) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(GpuBackend::new(Gpu::new(Some(ordinal), self.execution.stream)?)?),
                };
                backend.set_stream(self.execution.stream);
                backend
            }
        };
        let (ordinal, scratch_limit, progress) =
            (memory.ordinal(), self.execution.scratch_limit, self.progress.as_mut());
        let mut session = Session { backend, ordinal, field_bytes, scratch_limit, progress };
        let result = work(&mut session);
        let finished = session.backend.finish();
        result.and_then(|value| finished.map(|()| value))
    }
}

impl Compressor {
    pub fn new(execution: Execution) -> Result<Self> {
        let cpu = Cpu::new(&execution)?;
        let devices = Devices { execution, progress: None, cpu: CpuBackend::new(cpu.clone()), gpus: HashMap::new() };
        Ok(Self { devices, fits: HashMap::new(), library: Library::default(), cpu })
    }

    /// Queues later calls' device work on this stream.
    pub fn set_stream(&mut self, stream: Stream) {
        self.devices.execution.stream = stream;
    }

    pub(super) fn execution(&self) -> Execution {
        self.devices.execution
    }

    pub fn set_progress(&mut self, progress: Option<Progress>) {
        self.devices.progress = progress;
    }

    /// Finds each component's range, as a relative bound would.
    pub fn summarise(&mut self, field: &Field, fill: Option<f64>) -> Result<Vec<Summary>> {
        let surveyed = self
            .devices
            .run(Memory::of(field)?, field.bytes(), |session| Surveyed::new(session.backend, field, fill, false))?;
        Ok(surveyed
            .totals
            .iter()
            .map(|total| Summary { range: total.range(), non_finite: total.non_finite != 0 })
            .collect())
    }

    /// Compresses into new host memory.
    pub fn compress(&mut self, field: &Field, options: &Options) -> Result<Vec<u8>> {
        match &options.model {
            _ if options.rewritable => self.compress_rewritable(field, options),
            Some(using) => self.compress_with_model(field, options, using),
            None => self.compress_aided(field, options, None),
        }
    }

    pub(super) fn compress_aided(
        &mut self,
        field: &Field,
        options: &Options,
        aid: Option<Arc<Aid>>,
    ) -> Result<Vec<u8>> {
        let mut sink = Sink::Growing(Vec::new());
        let bytes = self.write(field, options, aid, &mut sink)?;
        let Sink::Growing(mut stream) = sink else { unreachable!("the sink keeps its kind") };
        stream.truncate(bytes);
        Ok(stream)
    }

    /// Compresses into host or device memory, and returns the stream's length. [`max_stream_bytes`] always suffice.
    /// A destination that is too small is left as it was.
    pub fn compress_into(&mut self, field: &Field, options: &Options, destination: Destination) -> Result<usize> {
        let memory = Memory::at(destination.address);
        let gpu = memory.ordinal().map(|ordinal| Gpu::new(Some(ordinal), self.devices.execution.stream)).transpose()?;
        let reachable = memory == Memory::Host || memory == Memory::of(field)?;
        let direct = reachable && destination.capacity >= max_stream_bytes(field.bytes());
        let mut sink = Sink::Fixed(destination, gpu);
        if direct && options.model.is_none() && !options.rewritable {
            return self.write(field, options, None, &mut sink);
        }
        let stream = self.compress(field, options)?;
        sink.write(0, &stream).map(|()| stream.len())
    }

    fn write(&mut self, field: &Field, options: &Options, aid: Option<Arc<Aid>>, sink: &mut Sink) -> Result<usize> {
        let _span = tracing::info_span!("compress", shape = ?field.shape(), components = field.components()).entered();
        let mut fit = options.name.as_ref().and_then(|name| self.fits.remove(name));
        let bytes = self.devices.run(Memory::of(field)?, field.bytes(), |session| {
            compress::compress(session, field, options, aid, &mut fit, sink)
        })?;
        if let (Some(name), Some(mut fit)) = (&options.name, fit) {
            fit.prepared.shrink();
            if self.fits.len() >= KEPT_FITS {
                self.fits.clear();
            }
            self.fits.insert(name.clone(), fit);
        }
        tracing::info!(field_bytes = field.bytes(), stream_bytes = bytes, "compressed");
        Ok(bytes)
    }

    /// Decodes a whole stream into a field of the same type, shape and component count, in any layout.
    pub fn decompress<'a>(&mut self, stream: impl Into<Source<'a>>, field: &mut FieldMut) -> Result<()> {
        self.read(stream.into(), None, 1, field.view(), None)
    }

    /// Decodes a box into a field of the box's shape, reading only the chunks that it touches.
    pub fn decompress_region<'a>(
        &mut self,
        stream: impl Into<Source<'a>>,
        region: &Region,
        field: &mut FieldMut,
    ) -> Result<()> {
        self.read(stream.into(), Some(region), 1, field.view(), None)
    }

    /// Decodes every second, fourth or eighth cell along each axis, from the first, into a field of
    /// [`StreamInfo::preview_shape`]. The values are those that a full decode gives.
    pub fn preview<'a>(&mut self, stream: impl Into<Source<'a>>, factor: usize, field: &mut FieldMut) -> Result<()> {
        require!([1, 2, 4, 8].contains(&factor), "a preview's factor is 1, 2, 4 or 8, not {factor}");
        self.read(stream.into(), None, factor, field.view(), None)
    }

    pub(super) fn read(
        &mut self,
        stream: Source,
        region: Option<&Region>,
        factor: usize,
        field: &Field,
        aid: Option<Aid>,
    ) -> Result<()> {
        let _span =
            tracing::info_span!("decompress", shape = ?field.shape(), components = field.components()).entered();
        let (directory, _) = format::open(&stream)?;
        let header = &directory.header;
        let region = region.cloned().unwrap_or_else(|| Region::whole(header.shape()));
        region.check_within(header.shape())?;
        let shape: Vec<_> = region.shape.iter().map(|n| n.div_ceil(factor)).collect();
        let [wanted, given] =
            [(header.components, header.dtype, &shape[..]), (field.components(), field.dtype(), field.shape())];
        let describe =
            |(components, dtype, shape)| format!("{components} component(s) of {dtype} with shape {shape:?}");
        require!(wanted == given, "the stream decodes to {}, but the field has {}", describe(wanted), describe(given));
        let aid = self.aid_for(&directory, Memory::of(field)?)?.or(aid);
        self.devices.run(Memory::of(field)?, field.bytes(), |session| {
            decode::decode(session, &stream, &directory, &region, factor.ilog2(), field, aid.as_ref())
        })?;
        tracing::info!(field_bytes = field.bytes(), "decompressed");
        Ok(())
    }

    /// Checks every checksum of a stream, without decoding it.
    pub fn verify<'a>(&mut self, stream: impl Into<Source<'a>>) -> Result<StreamInfo> {
        let stream = stream.into();
        let (directory, length) = format::open(&stream)?;
        let chunks: Vec<_> = decode::chunks(&directory).collect();
        let longest = chunks.iter().map(|chunk| chunk.bytes).max().unwrap_or(0);
        self.devices.run(Memory::Host, 0, |session| {
            chunks.chunks((VERIFIED_BYTES / longest.max(1)).max(1) as usize).try_for_each(|part| {
                decode::admit(session.backend, None, &stream, &directory, part)?;
                session.report(part[part.len() - 1].index + 1, chunks.len());
                Ok(())
            })
        })?;
        Ok(StreamInfo::of(&directory, length))
    }
}
