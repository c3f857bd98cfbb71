//! The kernels that each device supplies, and the plain data that they take. `cuda/codec/batch.cuh` mirrors the data.
//!
//! Work goes a batch of tiles at a time. Each tile has a coder that successive kernels write to or read from, and
//! a stretch of rows in each plane. Whatever a kernel codes, it also leaves decoded in the plane.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::contexts::{CONTEXTS, TOKENS};
use super::grid::{Block, Grid, LANES, per_axis, volume};
use super::mapping::{Mapping, Survey};
use super::model::tables::Tables;
use super::model::{interpolation, predictor, transform};
use super::texture::Roughness;
use crate::{Dtype, Field, Region, Result};

/// How a tile's values are coded.
pub mod mode {
    pub const CONSTANT: u32 = 0;
    pub const PREDICTOR: u32 = 1;
    pub const INTERPOLATION: u32 = 2;
    pub const TRANSFORM: u32 = 3;
}

/// What a stream's directory records for each tile of each component.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Coding {
    pub mode: u32,
    /// Which of the predictor's sets of filters serves the tile.
    pub style: u32,
    /// The class of every cell, or where `mixed`, the class that coding starts from.
    pub class: u32,
    pub mixed: u32,
    pub has_detail: u32,
    /// A constant tile's place in the plane.
    pub level: f32,
    /// The lanes share `2^ways_log2` coder states.
    pub ways_log2: u32,
    pub bytes: u32,
}

/// One tile of one component in a batch.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Tile {
    /// The first cell, in the field.
    pub origin: [u64; 3],
    /// Where the decoder finds the tile's bytes.
    pub address: u64,
    pub size: [u32; 3],
    /// The first cell, in the tile's block.
    pub offset: [u32; 3],
    pub block_size: [u32; 3],
    /// The block's place in the batch.
    pub block: u32,
    /// The place of the block's first tile in the batch.
    pub block_start: u32,
    /// The finest level at which interpolation needs the tile's cells; past the coarsest if it never does.
    pub finest_needed: u32,
    /// The cells of the field in this tile.
    pub cells: u32,
    /// How many components just before this one, up to two, have the same mode here.
    pub follows: u32,
    /// Whether the component before has classes here.
    pub follows_mixed: u32,
    /// The counts that the tile's symbols go to.
    pub group: u32,
    pub coding: Coding,
}

impl Tile {
    /// The tiles of a batch of blocks, each with its index in the field.
    pub fn list(grid: &Grid, blocks: &[Block]) -> (Vec<Self>, Vec<usize>) {
        let mut count = 0;
        let tiles = blocks.iter().zip(0..).flat_map(|(&block, index)| {
            let block_start = count as u32;
            count += volume(block.tiles);
            let block_size = grid.extent_of(block).map(|n| n as u32);
            block.each_tile().map(move |tile| {
                let described = Self {
                    origin: per_axis(|a| (tile.first[a] * grid.tile[a]) as u64),
                    size: grid.extent_of(tile).map(|n| n as u32),
                    offset: per_axis(|a| ((tile.first[a] - block.first[a]) * grid.tile[a]) as u32),
                    block_size,
                    block: index,
                    block_start,
                    cells: grid.cells_in(tile) as u32,
                    ..Self::zeroed()
                };
                (described, grid.tile_index(tile.first))
            })
        });
        tiles.unzip()
    }

    pub fn extents(&self) -> [usize; 3] {
        self.size.map(|n| n as usize)
    }

    /// Whether another tile continues this one's rows.
    pub fn is_followed_by(&self, other: &Self) -> bool {
        (self.block, &self.origin[..2]) == (other.block, &other.origin[..2])
    }

    pub fn rows(&self) -> usize {
        (self.size[0] * self.size[1]) as usize
    }
}

/// One component in the caller's memory, which holds every `2^shift`-th cell from `start` up to `end`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Cells {
    pub address: u64,
    pub strides: [i64; 3],
    pub start: [i64; 3],
    pub end: [i64; 3],
    pub shift: u32,
    pub line: u32,
    pub double: u32,
    pub unused: u32,
}

impl Cells {
    pub fn new(grid: &Grid, field: &Field, component: usize, region: &Region, shift: u32) -> Self {
        let [start, end] = grid.window(region).map(|corner| corner.map(|i| i as i64));
        Self {
            address: field.addresses()[component] as u64,
            strides: grid.axes.map(|a| field.layout().strides().get(a).map_or(0, |&s| s as i64)),
            start,
            end,
            shift,
            line: grid.line.into(),
            double: (field.dtype() == Dtype::F64).into(),
            unused: 0,
        }
    }
}

/// One component's turn in a batch.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Pass {
    pub cells: Cells,
    pub mapping: Mapping,
    /// Which of the band's components this is; its tiles start at `member * tiles` in the batch's list.
    pub member: u32,
    /// The planes of this component's values, and of those of the two before it.
    pub values: [u32; 3],
    /// Interpolation's misses in the last component; then those in the one before, to be replaced by this one's.
    /// The other codecs keep a guess in the second.
    pub extra: [u32; 2],
    /// Whether a component comes after this one.
    pub followed: u32,
    pub unused: u32,
}

/// The scratch memory of a batch.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Room {
    pub encoding: u32,
    pub tiles: u32,
    pub blocks: u32,
    /// Components whose coders are open at once.
    pub members: u32,
    pub planes: u32,
    /// Rows in a plane for each tile.
    pub rows: u32,
    /// The extents of a whole tile, and of the transform.
    pub tile: [u32; 3],
    pub cube: [u32; 3],
    pub flat: u32,
    pub has_classes: u32,
    /// Floats in each block's lattices for interpolation; zero if there are none.
    pub lattices: u32,
    /// The rows of records that a tile's coder is expected to need.
    pub records: u32,
}

impl Room {
    /// The bytes of the planes, the lattices, the records and the classes.
    pub fn parts(&self) -> [usize; 4] {
        let Self { encoding, tiles, blocks, members, planes, rows, has_classes, lattices, records, .. } = *self;
        let lanes = tiles as usize * LANES;
        [
            4 * lanes * (planes * rows) as usize,
            4 * (blocks as usize * lattices as usize).next_multiple_of(LANES),
            4 * lanes * (encoding * members * (records + 1)) as usize,
            lanes * (has_classes * rows) as usize,
        ]
    }

    pub fn bytes(&self) -> usize {
        self.parts().iter().sum()
    }
}

/// A kernel over one component's tiles. Those that belong to one mode skip the other tiles.
#[derive(Clone)]
pub enum Kernel {
    /// Fills the plane: from the field when encoding, and with constant tiles' levels.
    Load,
    /// Codes the classes of mixed tiles, and marks masked cells in the plane with NaN.
    Classes,
    Predict(Arc<predictor::Weights>),
    /// One lattice of one level.
    Interpolate(Arc<interpolation::Stage>),
    /// Transforms the values, or the guess, in place.
    Analyse {
        guess: bool,
        matrices: Arc<transform::Matrices>,
    },
    /// Quantises and codes coefficients, less `gains` times those in the second extra plane.
    Coefficients {
        step: f32,
        gains: Option<Arc<transform::Gains>>,
    },
    Synthesise(Arc<transform::Matrices>),
    /// Puts a sum of derivatives of value planes in the second extra plane; a whole one for tiles of every mode.
    Divergence(transform::Divergence),
    /// Adds a filtered divergence to the values.
    Project(Arc<[transform::Tap]>),
    /// Codes the moves that bring the transform's misses within reach. They come in units of `step` times twice
    /// the reach.
    Fix {
        step: f32,
    },
    /// Writes decoded values to the field.
    Store,
    /// Codes what the plane cannot give, and when encoding measures the error if asked to.
    Detail {
        measure: bool,
    },
    /// Copies tiles' values, as they are, to or from their bytes.
    Verbatim,
}

/// A tile after coding.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Packed {
    /// Names the bytes to [`Backend::emit`].
    pub handle: u64,
    pub max_error: f64,
    /// The sum of squared errors, in units of `bound^2 / SQUARE_UNITS`, each rounded up.
    pub squares: u64,
    pub unmasked: u32,
    pub bytes: u32,
    pub ways_log2: u32,
    pub has_detail: u32,
}

pub const SQUARE_UNITS: f64 = 1099511627776.0;

/// How often each token came under each context, with the raw bits in the first entry of the idle context.
pub type Counts = [[u32; TOKENS]; CONTEXTS];

/// A cell to sample.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Probe {
    pub tile: u32,
    /// `row * LANES + lane`; for a stage of interpolation, any number, which picks a row and some of its lanes.
    pub cell: u32,
}

/// A column of samples: a plane's value `offset` cells after the probe, less that at the probe if `relative`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Column {
    pub plane: u32,
    pub offset: i32,
    pub relative: u32,
}

/// Where samples come from.
pub enum Sampler<'a> {
    Planes(&'a [Column]),
    Stage(&'a Pass, &'a interpolation::Stage),
}

/// Gram matrices of `columns` columns of the samples from `first`, one for each run of `samples` samples.
/// A sample's weight is `1 / (|sample . filter| + spread * mean |sample| + floor)`, or zero if it holds a NaN.
#[derive(Clone, Copy)]
pub struct Gram<'a> {
    pub first: usize,
    pub columns: usize,
    pub samples: usize,
    pub runs: usize,
    pub filter: &'a [f32],
    pub spread: f32,
    pub floor: f32,
}

/// A run of samples is summed as this many parts, in order, so that devices agree.
pub const GRAM_PARTS: usize = 8;

/// Bytes in host or device memory.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub address: usize,
    pub bytes: usize,
}

pub trait Backend {
    /// How many tiles keep the device busy; larger batches gain nothing.
    fn appetite(&self) -> usize;

    fn survey(&mut self, tiles: &[Tile], cells: &Cells, fill: f64, thorough: bool) -> Result<Vec<Survey>>;

    fn roughness(&mut self, tiles: &[Tile], cells: &Cells, mapping: &Mapping) -> Result<Vec<Roughness>>;

    fn set_tables(&mut self, tables: &Tables) -> Result<()>;

    /// Starts a batch, and drops the last one's packed bytes.
    fn reserve(&mut self, room: &Room) -> Result<()>;

    /// Opens a coder for each tile of a band of components. Planes keep their contents.
    fn open(&mut self, tiles: &[Tile]) -> Result<()>;

    /// Queues a kernel.
    fn run(&mut self, pass: &Pass, kernel: Kernel) -> Result<()>;

    /// The address of each plane, for work that is queued after the kernels so far.
    fn planes(&mut self) -> Result<Vec<usize>>;

    /// Replaces the samples.
    fn sample(&mut self, probes: &[Probe], sampler: Sampler) -> Result<()>;

    /// Each matrix is row-major and valid on and below its diagonal.
    fn gram(&mut self, gram: &Gram) -> Result<Vec<f64>>;

    /// Adds the open coders' records to each group's counts. Tiles of zeros, which cost nothing, are left out.
    /// Like `pack`, it returns `None` or false if the batch must be run again, with the room that it has now found.
    fn count(&mut self, counts: &mut [Counts]) -> Result<bool>;

    /// Turns the open coders' records into bytes. No tile takes more than `max_turns` turns of its states.
    fn pack(&mut self, max_turns: u32) -> Result<Option<Vec<Packed>>>;

    /// Writes packed tiles one after another, and returns the checksum of each group.
    fn emit(&mut self, groups: &[Vec<Packed>], address: usize) -> Result<Vec<u32>>;

    /// Makes chunks readable to kernels, and returns the address and checksum of each.
    fn admit(&mut self, chunks: &[Span]) -> Result<Vec<(u64, u32)>>;

    /// Waits for queued work.
    fn finish(&mut self) -> Result<()>;
}

/// The coder states for a tile: as many as cost little beside its `bits`, and enough to keep its turns few.
/// `cuda/codec/coder.cuh` mirrors this.
pub fn ways_log2(bits: u32, rows: u32, max_turns: u32) -> u32 {
    let affordable = (bits / 3200).max(1).ilog2();
    let needed = (rows * LANES as u32 / max_turns).max(1).ilog2();
    affordable.max(needed).min(LANES.ilog2())
}
