//! The codec's kernels on a GPU: holds their memory and launches them. They are in `cuda/codec_*.cu`.

mod bytes;
mod scratch;

use std::ffi::CStr;

use self::bytes::Bytes;
use self::scratch::Scratch;
use super::backend::*;
use super::contexts::{CONTEXTS, TOKENS};
use super::grid::{LANES, MAX_ROWS};
use super::mapping::{Mapping, Survey};
use super::model::interpolation::{SAMPLE_COLUMNS, SAMPLES_PER_PROBE};
use super::model::predictor::Weights;
use super::model::tables::Tables;
use super::texture::Roughness;
use crate::Result;
use crate::device::cuda::{Launch, Module, arguments, module};
use crate::device::{Gpu, Stream};

static BYTES: Module = module!("codec_bytes");
static CELLS: Module = module!("codec_cells");
static CLASSES: Module = module!("codec_classes");
static COEFFICIENTS: Module = module!("codec_coefficients");
static DETAIL: Module = module!("codec_detail");
static DIVERGENCE: Module = module!("codec_divergence");
static FIT: Module = module!("codec_fit");
static INTERPOLATION: Module = module!("codec_interpolation");
static PREDICTOR: Module = module!("codec_predictor");
static TRANSFORM: Module = module!("codec_transform");

/// The threads of a kernel that gives each tile a whole block.
const THREADS: usize = 256;
const CURSOR_BYTES: usize = 4 * (2 + LANES + MAX_ROWS / 32);

/// `Work` in `cuda/codec/batch.cuh`.
#[repr(C)]
struct Work {
    tiles: usize,
    planes: usize,
    classes: usize,
    lattices: usize,
    records: usize,
    cursors: usize,
    packed: usize,
    symbols: usize,
    room: Room,
}

/// `Gram` in `cuda/codec_fit.cu`.
#[repr(C)]
struct GramLaunch {
    addresses: [usize; 4],
    counts: [u32; 5],
    spread: f32,
    floor: f32,
    unused: u32,
}

#[derive(Default)]
struct Memory {
    /// The planes, lattices, records and classes, one after another.
    batch: Scratch,
    tiles: Scratch,
    cursors: Scratch,
    packed: Scratch,
    symbols: Scratch,
    /// What one kernel reads, and what it hands back.
    inputs: [Scratch; 2],
    output: Scratch,
    samples: Scratch,
    weights: Scratch,
}

pub struct GpuBackend {
    gpu: Gpu,
    room: Room,
    open_tiles: usize,
    /// The most rows of records that a tile has wanted, beyond those that were expected.
    extra_records: u32,
    sample_pitch: usize,
    memory: Memory,
    bytes: Bytes,
}

impl GpuBackend {
    pub fn new(gpu: Gpu) -> Result<Self> {
        CELLS.require()?;
        let (room, memory, bytes) = Default::default();
        Ok(Self { gpu, room, open_tiles: 0, extra_records: 0, sample_pitch: 0, memory, bytes })
    }

    pub fn set_stream(&mut self, stream: Stream) {
        self.gpu = self.gpu.on(stream);
    }

    fn work(&self) -> Work {
        let (memory, mut next) = (&self.memory, self.memory.batch.address());
        let [planes, lattices, records, classes] = self.room.parts().map(|bytes| {
            next += bytes;
            next - bytes
        });
        let [tiles, cursors, packed, symbols] =
            [&memory.tiles, &memory.cursors, &memory.packed, &memory.symbols].map(Scratch::address);
        Work { tiles, planes, classes, lattices, records, cursors, packed, symbols, room: self.room }
    }

    /// Launches a kernel with a block for each tile. After the batch and the pass it takes one or two more values;
    /// the driver ignores one that a kernel does not have.
    fn per_tile<A, B>(
        &self,
        (module, kernel): (&Module, &CStr),
        threads: usize,
        pass: &Pass,
        first: A,
        second: B,
    ) -> Result<()> {
        self.per_tile_sharing((module, kernel), [threads, 0], pass, first, second)
    }

    fn per_tile_sharing<A, B>(
        &self,
        (module, kernel): (&Module, &CStr),
        [threads, shared_bytes]: [usize; 2],
        pass: &Pass,
        first: A,
        second: B,
    ) -> Result<()> {
        let launch = Launch { shared_bytes, ..Launch::linear(self.room.tiles as usize, threads) };
        // SAFETY: the kernel takes these, and touches only the batch's memory and the pass's cells.
        unsafe { self.gpu.launch(module, kernel, launch, arguments![self.work(), *pass, first, second]) }
    }

    /// Runs a kernel that finds one value in each tile of a field, outside any batch.
    fn look<T: bytemuck::Pod, A, B>(
        &mut self,
        kernel: &CStr,
        threads: usize,
        tiles: &[Tile],
        cells: &Cells,
        first: A,
        second: B,
    ) -> Result<Vec<T>> {
        let (list, found) =
            (self.input(0, tiles)?, self.memory.output.reserve(&self.gpu, tiles.len() * size_of::<T>())?);
        // SAFETY: the kernel takes these, and the cells are a field's.
        unsafe {
            self.gpu.launch(
                &CELLS,
                kernel,
                Launch::linear(tiles.len(), threads),
                arguments![list, *cells, first, second, found],
            )?
        };
        self.memory.output.download(&self.gpu, tiles.len())
    }

    fn input<T: bytemuck::Pod>(&mut self, which: usize, values: &[T]) -> Result<usize> {
        self.memory.inputs[which].upload(&self.gpu, values)
    }

    fn predict(&mut self, pass: &Pass, weights: &Weights) -> Result<()> {
        let references = weights.references.len() as u32;
        if references > 0 {
            let guessing = self.input(1, &weights.references.concat())?;
            self.per_tile((&PREDICTOR, c"guess"), THREADS, pass, guessing, references)?;
        }
        let kernel = match (self.room.encoding != 0, weights.fitted) {
            (true, true) => c"write_fitted",
            (false, true) => c"read_fitted",
            (true, false) => c"write_plain",
            (false, false) => c"read_plain",
        };
        let delay_lines =
            2 + u32::from(weights.fitted) + references.min(1) + (self.room.encoding | self.room.has_classes);
        let own = self.input(0, &weights.own)?;
        self.per_tile_sharing(
            (&PREDICTOR, kernel),
            [LANES, delay_lines as usize * 4 * LANES * LANES],
            pass,
            own,
            references,
        )
    }

    /// Whether tiles that wanted at most this many rows had room. If not, later batches get more.
    fn had_room(&mut self, wanted: u32) -> bool {
        if wanted > self.room.records {
            self.extra_records += wanted - self.room.records + wanted / 16;
        }
        wanted <= self.room.records
    }
}

impl Backend for GpuBackend {
    fn appetite(&self) -> usize {
        1 << 14
    }

    fn survey(&mut self, tiles: &[Tile], cells: &Cells, fill: f64, thorough: bool) -> Result<Vec<Survey>> {
        self.look(c"survey", THREADS, tiles, cells, fill, u32::from(thorough))
    }

    fn roughness(&mut self, tiles: &[Tile], cells: &Cells, mapping: &Mapping) -> Result<Vec<Roughness>> {
        self.look(c"roughness", LANES, tiles, cells, *mapping, 0u32)
    }

    fn set_tables(&mut self, tables: &Tables) -> Result<()> {
        self.memory.symbols.upload(&self.gpu, &tables.symbols().collect::<Vec<_>>()).map(drop)
    }

    fn reserve(&mut self, room: &Room) -> Result<()> {
        self.room = Room { records: room.records + self.extra_records, ..*room };
        self.bytes.start_batch();
        self.memory.batch.reserve(&self.gpu, self.room.bytes()).map(drop)
    }

    fn open(&mut self, tiles: &[Tile]) -> Result<()> {
        self.bytes.shelve(&self.gpu)?;
        self.open_tiles = tiles.len();
        self.memory.tiles.upload(&self.gpu, tiles)?;
        self.memory.cursors.zeroed(&self.gpu, tiles.len() * CURSOR_BYTES)?;
        self.memory.packed.zeroed(&self.gpu, (tiles.len() + 1) * size_of::<Packed>()).map(drop)
    }

    fn run(&mut self, pass: &Pass, kernel: Kernel) -> Result<()> {
        match kernel {
            Kernel::Load => self.per_tile((&CELLS, c"load"), THREADS, pass, 0, ()),
            Kernel::Classes => self.per_tile((&CLASSES, c"classes"), LANES, pass, 0, ()),
            Kernel::Predict(weights) => self.predict(pass, &weights),
            Kernel::Interpolate(stage) => self.per_tile((&INTERPOLATION, c"interpolate"), THREADS, pass, *stage, ()),
            Kernel::Analyse { guess, matrices } => {
                let matrices = self.input(0, std::slice::from_ref(&*matrices))?;
                self.per_tile((&TRANSFORM, c"analyse"), 4 * LANES, pass, matrices, u32::from(guess))
            }
            Kernel::Coefficients { step, gains } => {
                let gains = gains.map_or(Ok(0), |gains| self.input(0, std::slice::from_ref(&*gains)))?;
                self.per_tile((&COEFFICIENTS, c"coefficients"), 4 * LANES, pass, gains, step)
            }
            Kernel::Synthesise(matrices) => {
                let matrices = self.input(0, std::slice::from_ref(&*matrices))?;
                self.per_tile((&TRANSFORM, c"synthesise"), 4 * LANES, pass, matrices, 0)
            }
            Kernel::Divergence(divergence) => {
                self.per_tile((&DIVERGENCE, c"divergence"), THREADS, pass, divergence, ())
            }
            Kernel::Project(taps) => {
                let list = self.input(0, &taps)?;
                self.per_tile((&DIVERGENCE, c"project"), THREADS, pass, list, taps.len() as u32)
            }
            Kernel::Fix { step } => self.per_tile(
                (&COEFFICIENTS, c"fix"),
                if self.room.encoding != 0 { THREADS } else { LANES },
                pass,
                step.to_bits(),
                (),
            ),
            Kernel::Store => self.per_tile((&CELLS, c"store"), THREADS, pass, 0, ()),
            Kernel::Detail { measure } => {
                if self.room.encoding != 0 {
                    self.per_tile((&DETAIL, c"check"), THREADS, pass, u32::from(measure), ())?;
                }
                self.per_tile((&DETAIL, c"detail"), LANES, pass, u32::from(measure), ())
            }
            Kernel::Verbatim => self.per_tile((&CELLS, c"verbatim"), THREADS, pass, 0, ()),
        }
    }

    fn planes(&mut self) -> Result<Vec<usize>> {
        let (first, bytes) = (self.work().planes, 4 * LANES * self.room.tiles as usize * self.room.rows as usize);
        Ok((0..self.room.planes as usize).map(|plane| first + plane * bytes).collect())
    }

    fn sample(&mut self, probes: &[Probe], sampler: Sampler) -> Result<()> {
        let (work, list) = (self.work(), self.input(0, probes)?);
        let (count, pitch) = match sampler {
            Sampler::Planes(columns) => (probes.len(), columns.len()),
            Sampler::Stage(..) => (probes.len() * SAMPLES_PER_PROBE, SAMPLE_COLUMNS),
        };
        let samples = self.memory.samples.reserve(&self.gpu, 4 * count * pitch)?;
        let launch = |threads: usize| Launch::linear(threads.div_ceil(THREADS), THREADS);
        self.sample_pitch = pitch;
        // SAFETY: the kernels take these, and probes name cells of the batch.
        match sampler {
            Sampler::Planes(columns) => {
                let (columns, values) = (self.input(1, columns)?, (count * pitch) as u32);
                unsafe {
                    self.gpu.launch(
                        &FIT,
                        c"sample_planes",
                        launch(count * pitch),
                        arguments![work, list, values, columns, pitch as u32, samples],
                    )
                }
            }
            Sampler::Stage(pass, stage) => unsafe {
                self.gpu.launch(
                    &INTERPOLATION,
                    c"sample_stage",
                    launch(count),
                    arguments![work, *pass, *stage, list, count as u32, samples],
                )
            },
        }
    }

    fn gram(&mut self, gram: &Gram) -> Result<Vec<f64>> {
        let (samples, entries) = (gram.samples * gram.runs, gram.runs * gram.columns * gram.columns);
        let described = GramLaunch {
            addresses: [
                self.memory.samples.address() + 4 * gram.first,
                self.input(0, gram.filter)?,
                self.memory.weights.reserve(&self.gpu, 4 * samples)?,
                self.memory.output.reserve(&self.gpu, 8 * entries)?,
            ],
            counts: [self.sample_pitch, gram.columns, gram.filter.len(), gram.samples, gram.runs]
                .map(|count| count as u32),
            spread: gram.spread,
            floor: gram.floor,
            unused: 0,
        };
        let products = Launch {
            blocks: [gram.runs, gram.columns, gram.columns.div_ceil(LANES)],
            ..Launch::linear(1, GRAM_PARTS * LANES)
        };
        // SAFETY: the kernels take this, and the samples are those that were last taken.
        unsafe {
            self.gpu.launch(
                &FIT,
                c"weigh",
                Launch::linear((8 * samples).div_ceil(THREADS), THREADS),
                arguments![described],
            )?;
            self.gpu.launch(&FIT, c"multiply", products, arguments![described])?;
        }
        self.memory.output.download(&self.gpu, entries)
    }

    fn count(&mut self, counts: &mut [Counts]) -> Result<bool> {
        let entries = counts.len() * CONTEXTS * TOKENS;
        let address = self.memory.output.zeroed(&self.gpu, 4 * (entries + 1))?;
        // SAFETY: the kernel takes these, and there are counts for each group.
        unsafe {
            self.gpu.launch(&FIT, c"count", Launch::linear(self.open_tiles, 1024), arguments![self.work(), address])?
        };
        let found: Vec<u32> = self.memory.output.download(&self.gpu, entries + 1)?;
        counts
            .as_flattened_mut()
            .as_flattened_mut()
            .iter_mut()
            .zip(&found)
            .for_each(|(sum, count)| *sum = sum.saturating_add(*count));
        Ok(self.had_room(found[entries]))
    }

    fn pack(&mut self, max_turns: u32) -> Result<Option<Vec<Packed>>> {
        let tiles = self.open_tiles;
        // SAFETY: the kernel takes these, and touches only the batch's memory.
        unsafe {
            self.gpu.launch(
                &BYTES,
                c"pack",
                Launch::linear(tiles, LANES),
                arguments![self.work(), tiles as u32, max_turns],
            )?
        };
        let mut packed: Vec<Packed> = self.memory.packed.download(&self.gpu, tiles + 1)?;
        let wanted = packed.pop().map_or(0, |last| last.bytes);
        self.bytes.register(&mut packed);
        Ok(self.had_room(wanted).then_some(packed))
    }

    fn emit(&mut self, groups: &[Vec<Packed>], address: usize) -> Result<Vec<u32>> {
        self.bytes.emit(&self.gpu, groups, address)
    }

    fn admit(&mut self, chunks: &[Span]) -> Result<Vec<(u64, u32)>> {
        self.bytes.admit(&self.gpu, chunks)
    }

    fn finish(&mut self) -> Result<()> {
        self.gpu.synchronise()
    }
}
