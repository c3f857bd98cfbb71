//! What a field holds and what it lost: derivatives of a velocity, energy spectra, and errors against an original.
//!
//! Fields may have any layout, and the work is done on the device that holds them. Cells that are NaN, infinite or
//! a fill value are masked, as in the codecs.

mod derivatives;
mod errors;
mod spectrum;
mod stencil;

use bytemuck::Pod;
pub use derivatives::{FlowStatistics, Quantity};
pub use errors::ErrorStatistics;
pub use stencil::Stencil;

use crate::device::cuda::{Launch, Module, module};
use crate::device::{Allocation, Gpu, Memory, Processor, Processors};
use crate::error::require;
use crate::{Dtype, Execution, Field, Result};

static KERNELS: Module = module!("physics");
/// Each block leaves its own totals, of at most `TOTALS_BYTES`, so that sums have a fixed order.
const BLOCKS: usize = 1024;
const THREADS: usize = 256;
const TOTALS_BYTES: usize = 128;

/// Keeps threads and scratch memory between calls. Every call has finished its work on the stream when it returns.
pub struct Physics {
    processors: Processors,
    totals: Vec<(i32, Allocation)>,
}

impl Physics {
    pub fn new(execution: Execution) -> Self {
        Self { processors: Processors::new(execution), totals: Vec::new() }
    }

    fn beside(&mut self, first: &Field, second: Option<&Field>) -> Result<Processor> {
        let memory = Memory::of(first)?;
        require!(second.map_or(Ok(memory), Memory::of)? == memory, "the fields lie in different kinds of memory");
        self.processors.beside(memory)
    }

    /// Has `launch` run a kernel that writes each block's totals from the address given, and returns them.
    fn block_totals<T: Pod>(
        &mut self,
        gpu: &Gpu,
        cells: usize,
        launch: impl FnOnce(Launch, usize) -> Result<()>,
    ) -> Result<Vec<T>> {
        const { assert!(size_of::<T>() <= TOTALS_BYTES) };
        let address = match self.totals.iter().find(|(ordinal, _)| *ordinal == gpu.ordinal()) {
            Some((_, memory)) => memory.address(),
            None => {
                self.totals.push((gpu.ordinal(), Allocation::Device(gpu.allocate(BLOCKS * TOTALS_BYTES)?)));
                self.totals[self.totals.len() - 1].1.address()
            }
        };
        let mut totals = vec![T::zeroed(); cells.div_ceil(THREADS).min(BLOCKS)];
        launch(Launch::linear(totals.len(), THREADS), address)?;
        // SAFETY: the allocation has room for every block.
        unsafe { gpu.download(address, &mut totals) }.map(|()| totals)
    }
}

/// A fill value as a field of this type holds it, or NaN for none.
fn stored_fill(fill: Option<f64>, dtype: Dtype) -> f64 {
    fill.map_or(f64::NAN, |fill| dtype.pick(f64::from(fill as f32), fill))
}
