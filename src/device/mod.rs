//! Where work runs: CPU threads with SIMD, or a CUDA stream.

mod cpu;
pub mod cuda;
mod float_mode;
mod processor;
pub mod vector;
pub mod view;

pub use cpu::{Cpu, zeroed};
pub use cuda::{Gpu, Stream};
pub use float_mode::FloatMode;
pub use processor::{Allocation, Processor, Processors, Transfer};
pub use view::View;

use crate::error::require;
use crate::{Field, Result};

/// A kind of processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    Cuda,
}

/// The resources that calls may use. None changes a result, unless a limit leaves no room for a codec.
#[derive(Clone, Copy, Debug, Default)]
pub struct Execution {
    /// CPU threads; by default, those that the process was given (affinity, `OMP_NUM_THREADS`).
    pub threads: Option<usize>,
    /// The CUDA stream for work on device memory; by default the legacy default stream.
    pub stream: Stream,
    /// A cap on scratch memory, in bytes.
    pub scratch_limit: Option<usize>,
    /// Leaves out the SIMD instructions that are chosen at run time.
    pub baseline_simd: bool,
}

/// The kind of memory behind a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Ordinary or pinned host memory.
    Host,
    /// Device or managed memory, on the GPU of this ordinal.
    Gpu { ordinal: i32 },
}

impl Memory {
    /// Asks the driver, if there is one. This never starts CUDA.
    pub fn at(address: usize) -> Self {
        cuda::ordinal_at(address).map_or(Self::Host, |ordinal| Self::Gpu { ordinal })
    }

    /// Fails if the components lie in different memories, or the layout runs past a device allocation.
    pub fn of(field: &Field) -> Result<Self> {
        let memory = Self::at(field.addresses()[0]);
        let (low, high) = field.layout().span();
        let size = field.dtype().size() as isize;
        for (index, &address) in field.addresses().iter().enumerate() {
            require!(Self::at(address) == memory, "components 0 and {index} lie in different kinds of memory");
            let ends = [low, high].map(|offset| address.wrapping_add_signed(offset * size));
            require!(
                memory == Self::Host || ends.iter().all(|&end| Self::at(end) == memory),
                "component {index} runs past its device allocation: check the shape and strides"
            );
        }
        Ok(memory)
    }
}
