//! The Euler kernels' arguments, which `cuda/euler.cu` and `cuda/godunov.cu` lay out in the same way, and their
//! launches on either back end.

mod dual;
pub(crate) mod flux;
mod godunov;
mod pointwise;
mod stage;

pub use godunov::Balance;

use crate::device::cuda::{Launch, Module, arguments, module};
use crate::device::{Allocation, Processor, View};
use crate::{Dtype, Element, Result};

static EULER: Module = module!("euler");
/// The cells along y and z that a CUDA block marches along x, and its threads.
pub const GPU_TILE: [usize; 2] = [8, 32];
const GPU_THREADS: usize = (GPU_TILE[0] + 3) * 32;
/// Enough blocks for several waves on a large GPU.
const GPU_BLOCKS: usize = 2048;
/// A march starts with two planes of extra work, so shorter ones waste too much.
const SHORTEST_MARCH: usize = 16;

/// A box of cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Block {
    pub start: [usize; 3],
    pub shape: [usize; 3],
}

impl Block {
    fn tiles(self, tile: [usize; 3]) -> impl Iterator<Item = Self> {
        let [nx, ny, nz] = self.tile_counts(tile);
        (0..nx * ny * nz).map(move |index| {
            let skipped = [index / (ny * nz) * tile[0], index / nz % ny * tile[1], index % nz * tile[2]];
            Self {
                start: [0, 1, 2].map(|a| self.start[a] + skipped[a]),
                shape: [0, 1, 2].map(|a| tile[a].min(self.shape[a] - skipped[a])),
            }
        })
    }

    fn tile_counts(&self, tile: [usize; 3]) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.shape[axis].div_ceil(tile[axis]))
    }

    /// A tile of this cross-section, as long as still gives about `tasks` of them.
    fn marching_tile(&self, [y, z]: [usize; 2], tasks: usize) -> [usize; 3] {
        let columns = self.shape[1].div_ceil(y) * self.shape[2].div_ceil(z);
        [self.shape[0].div_ceil(tasks.div_ceil(columns.max(1))).max(SHORTEST_MARCH), y, z]
    }
}

/// Numbers a rank's cells in the order of the whole grid.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Numbering {
    pub first: u64,
    pub strides: [u64; 2],
}

impl Numbering {
    #[inline(always)]
    fn of(&self, [x, y, z]: [isize; 3]) -> u64 {
        self.first + x as u64 * self.strides[0] + y as u64 * self.strides[1] + z as u64
    }
}

/// What kernels find in the states that they write. Surveys merge by the maximum of each word.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Survey {
    /// The bits of the highest wave rate, as an `f64`.
    rate: u64,
    /// The complement of the lowest number of an unphysical cell, or zero.
    unphysical: u64,
}

impl Survey {
    pub fn rate(&self) -> f64 {
        f64::from_bits(self.rate)
    }

    pub fn first_unphysical(&self) -> Option<u64> {
        (self.unphysical != 0).then_some(!self.unphysical)
    }

    fn merge(self, other: Self) -> Self {
        Self { rate: self.rate.max(other.rate), unphysical: self.unphysical.max(other.unphysical) }
    }

    /// Takes in the wave rates of a row of cells, numbered from `first`.
    #[inline(always)]
    fn note<T: Element>(&mut self, rates: &[T], first: u64) {
        let peak: f64 = T::with_bits(rates.iter().fold(0, |peak, rate| peak.max(rate.bits()))).into();
        let unphysical = (!peak.is_finite()).then(|| rates.iter().position(|&rate| !rate.into().is_finite())).flatten();
        *self = self.merge(Self { rate: peak.to_bits(), unphysical: unphysical.map_or(0, |z| !(first + z as u64)) });
    }
}

/// `output = base + weight (input + dt rhs(input) - base)`, on ghosted arrays that share their strides.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Stage {
    pub base: View,
    pub input: View,
    pub output: View,
    pub weight: f64,
    /// The step over each spacing.
    pub courant: [f64; 3],
    pub inverse_spacing: [f64; 3],
    pub gamma: f64,
    /// Whether faces fall back to first order to keep states positive.
    pub guarded: u64,
    pub numbering: Numbering,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Conversion {
    /// Surveys the conserved state, and writes nothing.
    None,
    /// Surveys the result.
    ToConserved,
    ToPrimitive,
}

/// A pass over each cell of ghosted arrays, which may be the same one.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pointwise {
    pub input: View,
    pub output: View,
    pub shape: [usize; 3],
    pub inverse_spacing: [f64; 3],
    pub gamma: f64,
    pub conversion: Conversion,
    pub numbering: Numbering,
}

/// Runs kernels, and gathers their findings in one survey for each stage of a step.
pub struct Kernels {
    pub processor: Processor,
    pub dtype: Dtype,
    surveys: Allocation,
}

impl Kernels {
    pub fn new(processor: Processor, dtype: Dtype) -> Result<Self> {
        if let Processor::Gpu(_) = processor {
            EULER.require()?;
        }
        Ok(Self { surveys: processor.allocate(size_of::<[Survey; 3]>())?, processor, dtype })
    }

    fn survey(&self, slot: usize) -> *mut Survey {
        assert!(slot < 3);
        std::ptr::with_exposed_provenance_mut::<Survey>(self.surveys.address()).wrapping_add(slot)
    }

    fn record(&mut self, slot: usize, found: impl IntoIterator<Item = Survey>) {
        // SAFETY: only the CPU back end calls this, whose surveys are in host memory.
        let survey = unsafe { &mut *self.survey(slot) };
        *survey = found.into_iter().fold(*survey, Survey::merge);
    }

    /// Waits for the kernels, and returns what they have found since the last call.
    pub fn take_surveys(&mut self) -> Result<[Survey; 3]> {
        let mut surveys = [Survey::default(); 3];
        // SAFETY: the allocation holds three surveys, in the processor's memory.
        match &self.processor {
            Processor::Cpu(_) => surveys = unsafe { self.survey(0).cast::<[Survey; 3]>().replace(surveys) },
            Processor::Gpu(gpu) => unsafe {
                gpu.download(self.surveys.address(), &mut surveys)?;
                gpu.clear(self.surveys.address(), size_of_val(&surveys))?;
            },
        }
        Ok(surveys)
    }

    /// # Safety
    /// The views must be of `Ghosted` arrays of this processor and type that hold the block, with `output` apart.
    pub unsafe fn stage(&mut self, stage: &Stage, block: Block, slot: usize) -> Result<()> {
        match &self.processor {
            Processor::Cpu(cpu) => {
                let tile = block.marching_tile(stage::TILE, 4 * cpu.threads() - 3);
                let found = cpu.map(block.tiles(tile), |tile| cpu.vectorised(self.dtype, stage::Tile(stage, tile)));
                self.record(slot, found.into_iter().collect::<Result<Vec<_>>>()?);
                Ok(())
            }
            Processor::Gpu(gpu) => {
                let tile = block.marching_tile(GPU_TILE, GPU_BLOCKS);
                let launch = Launch::linear(block.tile_counts(tile).iter().product(), GPU_THREADS);
                let kernel = self.dtype.pick(c"stage_f32", c"stage_f64");
                unsafe { gpu.launch(&EULER, kernel, launch, arguments![*stage, block, tile[0], self.survey(slot)]) }
            }
        }
    }

    /// Its findings go to the first survey.
    ///
    /// # Safety
    /// The views must be of `Ghosted` arrays of this processor, type and shape.
    pub unsafe fn pointwise(&mut self, pass: &Pointwise) -> Result<()> {
        match &self.processor {
            Processor::Cpu(cpu) => {
                let found = cpu.map(0..pass.shape[0], |x| cpu.vectorised(self.dtype, pointwise::Plane(pass, x)));
                self.record(0, found);
                Ok(())
            }
            Processor::Gpu(gpu) => {
                let kernel = self.dtype.pick(c"pointwise_f32", c"pointwise_f64");
                let launch = Launch::strided(pass.shape.iter().product());
                unsafe { gpu.launch(&EULER, kernel, launch, arguments![*pass, self.survey(0)]) }
            }
        }
    }
}
