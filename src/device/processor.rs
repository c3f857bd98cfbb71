//! Either back end behind one type, with its memory and strided copies.

use super::cuda::{Buffer, Launch, Module, Pinned, arguments, module};
use super::view::{View, extents};
use super::{Cpu, Execution, Gpu, Memory, zeroed};
use crate::error::require;
use crate::{Dtype, Field, FieldMut, Result};

static KERNELS: Module = module!("copy");
/// Suits the widest SIMD register and a cache line.
const ALIGNMENT: usize = 64;
/// Smaller copies are not worth waking threads for.
const VALUES_PER_TASK: usize = 1 << 15;

/// The CPU's threads, or a GPU's stream.
#[derive(Clone)]
pub enum Processor {
    Cpu(Cpu),
    Gpu(Gpu),
}

/// Starts a processor for each kind of memory when it is first needed, and keeps it.
pub struct Processors {
    execution: Execution,
    started: Vec<Processor>,
}

impl Processors {
    pub fn new(execution: Execution) -> Self {
        Self { execution, started: Vec::new() }
    }

    pub fn beside(&mut self, memory: Memory) -> Result<Processor> {
        if let Some(processor) = self.started.iter().find(|processor| processor.memory() == memory) {
            return Ok(processor.clone());
        }
        Processor::beside(memory, &self.execution).inspect(|processor| self.started.push(processor.clone()))
    }
}

/// Memory that a [`Processor`]'s kernels can use, freed when dropped.
pub enum Allocation {
    Host { address: usize, _bytes: Vec<u8> },
    Device(Buffer),
    Pinned(Pinned),
}

impl Allocation {
    fn host(bytes: usize) -> Result<Self> {
        let mut bytes = zeroed::<u8>(bytes.saturating_add(ALIGNMENT))?;
        Ok(Self::Host { address: bytes.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT), _bytes: bytes })
    }

    pub fn address(&self) -> usize {
        match self {
            Self::Host { address, .. } => *address,
            Self::Device(buffer) => buffer.address(),
            Self::Pinned(pinned) => pinned.address(),
        }
    }
}

/// A copy of a box of cells.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Transfer {
    pub from: View,
    pub to: View,
    pub shape: [usize; 3],
    pub components: usize,
    /// One bit for each component that changes its sign.
    pub negated: usize,
}

impl Processor {
    /// The processor that can reach this memory.
    pub fn beside(memory: Memory, execution: &Execution) -> Result<Self> {
        Ok(match memory {
            Memory::Host => Self::Cpu(Cpu::new(execution)?),
            Memory::Gpu { ordinal } => Self::Gpu(Gpu::new(Some(ordinal), execution.stream)?),
        })
    }

    pub fn memory(&self) -> Memory {
        match self {
            Self::Cpu(_) => Memory::Host,
            Self::Gpu(gpu) => Memory::Gpu { ordinal: gpu.ordinal() },
        }
    }

    /// Allocates zeros.
    pub fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let Self::Gpu(gpu) = self else { return Allocation::host(bytes) };
        let buffer = gpu.allocate(bytes)?;
        // SAFETY: freeing the buffer waits for this.
        unsafe { gpu.clear(buffer.address(), bytes)? };
        Ok(Allocation::Device(buffer))
    }

    /// Allocates host memory that kernels can use too.
    pub fn allocate_shared(&self, bytes: usize) -> Result<Allocation> {
        let Self::Gpu(gpu) = self else { return Allocation::host(bytes) };
        let pinned = gpu.allocate_pinned(bytes)?;
        // SAFETY: the allocation is new, and holds these bytes.
        unsafe { std::ptr::with_exposed_provenance_mut::<u8>(pinned.address()).write_bytes(0, bytes) };
        Ok(Allocation::Pinned(pinned))
    }

    /// Waits for queued work.
    pub fn synchronise(&self) -> Result<()> {
        match self {
            Self::Cpu(_) => Ok(()),
            Self::Gpu(gpu) => gpu.synchronise(),
        }
    }

    /// Queues a copy within this processor's reach.
    ///
    /// # Safety
    /// Both boxes must hold values of `dtype`, be apart, and stay valid until the copy is done.
    pub unsafe fn transfer(&self, dtype: Dtype, transfer: Transfer) -> Result<()> {
        let axes = transfer.to.memory_order(transfer.shape);
        let (from, to) = (transfer.from.permuted(axes), transfer.to.permuted(axes));
        let transfer = Transfer { from, to, shape: axes.map(|axis| transfer.shape[axis]), ..transfer };
        let cells: usize = transfer.shape.iter().product();
        match self {
            Self::Cpu(cpu) => {
                let rows = transfer.shape[0] * transfer.shape[1];
                let share = (VALUES_PER_TASK / (transfer.components * transfer.shape[2]).max(1)).max(1);
                cpu.map((0..rows).step_by(share), |first| match dtype {
                    Dtype::F32 => unsafe { transfer.copy_rows::<f32>(first..rows.min(first + share)) },
                    Dtype::F64 => unsafe { transfer.copy_rows::<f64>(first..rows.min(first + share)) },
                });
                Ok(())
            }
            Self::Gpu(gpu) => {
                let kernel = dtype.pick(c"transfer_f32", c"transfer_f64");
                unsafe { gpu.launch(&KERNELS, kernel, Launch::strided(cells), arguments![transfer]) }
            }
        }
    }

    /// Copies a field into another of the same type and shape, and waits. Each may have any layout and memory.
    pub fn copy_field(&self, from: &Field, to: &mut FieldMut) -> Result<()> {
        let to = to.view();
        require!(from.is_like(to), "{from} cannot be copied into {to}");
        let (source, target) = (Memory::of(from)?, Memory::of(to)?);
        let (dtype, shape) = (from.dtype(), extents(from.layout()));
        let alone = Execution { threads: Some(1), ..Execution::default() };
        let worker = |memory| if memory == self.memory() { Ok(self.clone()) } else { Self::beside(memory, &alone) };
        let (reader, writer) = (worker(source)?, worker(target)?);
        // Between two memories, a few packed planes at a time pass through host memory that both can reach.
        let planes = ((1 << 20) / (shape[1] * shape[2])).clamp(1, shape[0]);
        let owner = if source == Memory::Host { &writer } else { &reader };
        let bytes = planes * shape[1] * shape[2] * dtype.size();
        let staging = (source != target).then(|| owner.allocate_shared(bytes)).transpose()?;
        for component in 0..from.components() {
            let (from, to) = (View::of(from, component), View::of(to, component));
            let whole = Transfer { from, to, shape, components: 1, negated: 0 };
            // SAFETY: the fields are valid and apart, and each copy is done before this returns.
            let Some(staging) = &staging else {
                unsafe { reader.transfer(dtype, whole)? };
                continue;
            };
            for x in (0..shape[0]).step_by(planes) {
                let shape = [planes.min(shape[0] - x), shape[1], shape[2]];
                let packed = View::packed(staging.address(), shape, dtype.size());
                let [from, to] = [from, to].map(|view| view.shifted([x as isize, 0, 0], dtype.size()));
                for (processor, from, to) in [(&reader, from, packed), (&writer, packed, to)] {
                    unsafe { processor.transfer(dtype, Transfer { from, to, shape, ..whole })? };
                    processor.synchronise()?;
                }
            }
        }
        reader.synchronise()
    }
}

impl Transfer {
    unsafe fn copy_rows<T: Copy + std::ops::Neg<Output = T>>(&self, rows: std::ops::Range<usize>) {
        let (length, from_step, to_step) = (self.shape[2] as isize, self.from.strides[2], self.to.strides[2]);
        for component in 0..self.components {
            let negated = self.negated >> component & 1 == 1;
            let mut cell = [(rows.start / self.shape[1]) as isize, (rows.start % self.shape[1]) as isize, 0];
            for _ in rows.clone() {
                let (from, to) = (self.from.at::<T>(component, cell), self.to.at::<T>(component, cell));
                for z in 0..length {
                    let value = unsafe { from.offset(z * from_step).read() };
                    unsafe { to.offset(z * to_step).write(if negated { -value } else { value }) };
                }
                cell =
                    if cell[1] + 1 < self.shape[1] as isize { [cell[0], cell[1] + 1, 0] } else { [cell[0] + 1, 0, 0] };
            }
        }
    }
}
