//! Between a block's tiles in a plane and one channel of a tensor. `cuda/planes.cu` does the same on a GPU.

use crate::Result;
use crate::codec::backend::{Tile, mode};
use crate::codec::exact::clamp;
use crate::codec::grid::{Grid, LANES, Triple, per_axis};
use crate::codec::mapping::PLANE_LIMIT;
use crate::device::Processor;
use crate::device::cuda::{Launch, Module, arguments, module};
use crate::nn::Tensor;

static KERNELS: Module = module!("planes");
/// No correction moves a cell by more steps than this.
const LARGEST_CORRECTION: f64 = 8.0;

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Way {
    /// From the plane to the tensor.
    Read,
    /// To the transform's tiles.
    Add,
    Fill,
    FillConstants,
}

/// Each value becomes `value * factor + term` on the way.
pub struct Exchange<'a> {
    pub way: Way,
    /// Its address, in the tensor's kind of memory.
    pub plane: usize,
    pub tensor: &'a Tensor,
    /// The block's first cell in the tensor.
    pub corner: Triple,
    pub channel: usize,
    pub factor: f64,
    pub term: f64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Arguments {
    plane: usize,
    tensor: usize,
    /// A constant tile's level; NaN for the transform's tiles, and infinity for the others.
    levels: usize,
    strides: Triple,
    block: Triple,
    tile: Triple,
    rows: usize,
    factor: f64,
    term: f64,
    way: Way,
}

impl Exchange<'_> {
    /// `tiles` are all those of one block. For [`Way::Read`], nothing else may be using the tensor.
    pub fn run(&self, grid: &Grid, tiles: &[Tile]) -> Result<()> {
        let ([_, _, b, c, channels], engine) = (self.tensor.field_shape()?, self.tensor.engine());
        let strides = [b * c, c, 1].map(|cells| cells * channels);
        let levels = tiles.iter().map(|tile| match tile.coding.mode {
            mode::CONSTANT => tile.coding.level,
            mode::TRANSFORM => f32::NAN,
            _ => f32::INFINITY,
        });
        let levels = engine.tensor(&[tiles.len()], &levels.collect::<Vec<_>>())?;
        let arguments = Arguments {
            plane: self.plane + 4 * tiles[0].block_start as usize * grid.rows() * LANES,
            tensor: self.tensor.address()
                + 4 * (self.channel + (0..3).map(|a| self.corner[a] * strides[a]).sum::<usize>()),
            levels: levels.address(),
            strides: grid.axes.map(|axis| strides[axis]),
            block: tiles[0].block_size.map(|n| n as usize),
            tile: grid.tile,
            rows: grid.rows(),
            factor: self.factor,
            term: self.term,
            way: self.way,
        };
        // SAFETY: the plane holds the block's tiles and the tensor its cells, and no two tiles share any.
        match engine.processor() {
            Processor::Cpu(cpu) => {
                cpu.map(levels.host().iter().enumerate(), |(index, &level)| unsafe { arguments.tile(index, level) });
                Ok(())
            }
            Processor::Gpu(gpu) => {
                let launch = Launch { blocks: [grid.tile[0], tiles.len(), 1], threads: [LANES, 8, 1], shared_bytes: 0 };
                unsafe { gpu.launch(&KERNELS, c"exchange", launch, arguments![arguments]) }
            }
        }
    }
}

impl Arguments {
    unsafe fn tile(&self, index: usize, level: f32) {
        let (tiles, constant) = (per_axis(|a| self.block[a].div_ceil(self.tile[a])), level.is_finite());
        if self.way == Way::Add && !level.is_nan() || self.way == Way::FillConstants && !constant {
            return;
        }
        let place = [index / (tiles[1] * tiles[2]), index / tiles[2] % tiles[1], index % tiles[2]];
        let first = per_axis(|a| place[a] * self.tile[a]);
        let [depth, height, width] = per_axis(|a| self.tile[a].min(self.block[a] - first[a]));
        let at = |address: usize, offset: usize| std::ptr::with_exposed_provenance_mut::<f32>(address + 4 * offset);
        let limit = if self.way == Way::Add { LARGEST_CORRECTION } else { PLANE_LIMIT.into() };
        let convert = |value: f32| clamp(f64::from(value) * self.factor + self.term, -limit, limit) as f32;
        for row in 0..depth * height {
            let cell = [first[0] + row / height, first[1] + row % height, first[2]];
            let cells = at(self.tensor, (0..3).map(|a| cell[a] * self.strides[a]).sum());
            let lanes =
                unsafe { std::slice::from_raw_parts_mut(at(self.plane, (index * self.rows + row) * LANES), LANES) };
            let (used, spare) = lanes.split_at_mut(width);
            for (x, lane) in used.iter_mut().enumerate() {
                let cell = unsafe { &mut *cells.add(x * self.strides[2]) };
                match self.way {
                    Way::Read => *cell = convert(if constant { level } else { *lane }),
                    Way::Add => *lane += convert(*cell),
                    Way::Fill | Way::FillConstants => *lane = convert(*cell),
                }
            }
            if self.way == Way::Fill {
                spare.fill(0.0);
            }
        }
    }
}
