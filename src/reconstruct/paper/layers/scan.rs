//! Mamba-2's selective scan, in chunks that run side by side.
//!
//! Each head has a state of 16 by 16 values. A step decays it and adds the outer product of two vectors, `own` and
//! `write`; the output is its product with a third, `read`. With other vectors in those roles, run forwards or
//! backwards, the same scan gives every gradient.

use std::ffi::CStr;

use super::mamba::{ACTIVE, HEADS, STEPS};
use super::{KERNELS, add_scaled, at, exp, run};
use crate::Result;
use crate::device::cuda::Module;
use crate::nn::Tensor;
use crate::reconstruct::work::{Address, Task};

/// The channels of a head, and the size of its state for each.
pub const SIDE: usize = 16;
pub const CHUNK: usize = 64;

pub type Vector = [f32; SIDE];
/// A row for each entry of `write`.
pub type State = [Vector; SIDE];

/// A vector for each step and head.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Vectors {
    pub first: Address<f32>,
    pub step_stride: u32,
    /// 0 if the heads share it.
    pub head_stride: u32,
}

impl Vectors {
    pub fn new(rows: &Tensor, column: usize, head_stride: usize) -> Self {
        Self {
            first: at::<f32>(rows).skip(column),
            step_stride: rows.channels() as u32,
            head_stride: head_stride as u32,
        }
    }

    #[inline(always)]
    pub unsafe fn get(&self, step: usize, head: usize) -> Vector {
        unsafe { self.first.skip(step * self.step_stride as usize + head * self.head_stride as usize).cast().read(0) }
    }
}

/// One sequence, and the direction in which it is scanned. Forwards, what a step adds is scaled by its length.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sequence {
    /// Rows of [`ACTIVE`] channels, which end with each head's step length.
    pub active: Address<f32>,
    pub log_rates: Address<f32>,
    pub length: u32,
    pub backwards: u32,
}

impl Sequence {
    fn chunks(&self) -> usize {
        (self.length as usize).div_ceil(CHUNK)
    }

    /// The state that each chunk takes over from those before it in the scan.
    pub fn carries(self, beside: &Tensor, own: Vectors, write: Vectors) -> Result<Tensor> {
        let (engine, chunks) = (beside.engine(), self.chunks());
        let (states, decays) = (engine.output(&[chunks, HEADS, SIDE * SIDE])?, engine.output(&[chunks, HEADS])?);
        let (none, states_at) = (Address::NULL, at(&states));
        let scan = Scan {
            sequence: self,
            own,
            write,
            read: write,
            states: states_at,
            decays: at(&decays),
            output: none,
            skips: none.cast(),
            transposed: 0,
        };
        let carry =
            Carry { states: at(&states), decays: at(&decays), chunks: chunks as u32, backwards: self.backwards };
        // SAFETY: the tensors have a place for each chunk and head.
        unsafe {
            run(beside, chunks * HEADS, scan)?;
            run(beside, HEADS * SIDE * SIDE, carry).map(|()| states)
        }
    }

    /// The outputs, plus `own` times each head's entry of `skips` if there are any. With `transposed`, the carries were
    /// made with `own` and `write` swapped.
    pub fn outputs(
        self,
        carries: &Tensor,
        transposed: bool,
        [own, write, read]: [Vectors; 3],
        skips: Address<f32>,
    ) -> Result<Tensor> {
        let output = carries.engine().output(&[self.length as usize, HEADS * SIDE])?;
        let (states, transposed) = (at(carries), transposed.into());
        let scan = Scan {
            sequence: self,
            own,
            write,
            read,
            states,
            decays: Address::NULL,
            output: at(&output),
            skips,
            transposed,
        };
        // SAFETY: the tensors have a place for each step, or for each chunk.
        unsafe { run(carries, self.chunks() * HEADS, scan) }.map(|()| output)
    }
}

/// An item is one head of one chunk. Without an output, it starts from zero and leaves its last state and its decay.
#[repr(C)]
struct Scan {
    sequence: Sequence,
    own: Vectors,
    write: Vectors,
    read: Vectors,
    states: Address<State>,
    decays: Address<f32>,
    output: Address<Vector>,
    skips: Address<f32>,
    transposed: u32,
}

impl Task for Scan {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"scan_chunks");
    const SHARE: usize = 4 * HEADS;
    const THREADS: usize = SIDE;

    #[inline(always)]
    unsafe fn at(&self, item: usize) {
        let Sequence { active, log_rates, length, backwards } = self.sequence;
        let (first, head, summarises) = (item / HEADS * CHUNK, item % HEADS, self.output.is_null());
        let (steps, rate) = (CHUNK.min(length as usize - first), unsafe { exp(log_rates.read(head)) });
        let (mut state, mut kept) =
            (if summarises { [[0.0; SIDE]; SIDE] } else { unsafe { self.states.read(item) } }, 1.0);
        if self.transposed != 0 {
            state = std::array::from_fn(|row| state.map(|column| column[row]));
        }
        // Backwards, a step's decay comes after its output, and so is put off until the next step.
        let mut owed = 1.0;
        for k in 0..steps {
            let step = first + if backwards != 0 { steps - 1 - k } else { k };
            let span = unsafe { active.read(step * ACTIVE + STEPS + head) };
            let (decay, own, write) =
                unsafe { (exp(-span * rate), self.own.get(step, head), self.write.get(step, head)) };
            let (factor, scale) =
                if backwards != 0 { (std::mem::replace(&mut owed, decay), 1.0) } else { (decay, span) };
            for (row, write) in state.iter_mut().zip(write) {
                for (value, own) in row.iter_mut().zip(own) {
                    *value = factor * *value + scale * write * own;
                }
            }
            kept *= decay;
            if !summarises {
                let mut output = [0.0; SIDE];
                add_scaled(
                    &mut output,
                    if self.skips.is_null() { 0.0 } else { unsafe { self.skips.read(head) } },
                    &own,
                );
                for (row, read) in state.iter().zip(unsafe { self.read.get(step, head) }) {
                    add_scaled(&mut output, read, row);
                }
                unsafe { *self.output.get(step * HEADS + head) = output };
            }
        }
        if summarises {
            state.as_flattened_mut().iter_mut().for_each(|value| *value *= owed);
            unsafe { (*self.states.get(item), *self.decays.get(item)) = (state, kept) };
        }
    }
}

/// Turns each chunk's own last state into the state that it starts with. An item is one value of a head's state.
#[repr(C)]
struct Carry {
    states: Address<f32>,
    decays: Address<f32>,
    chunks: u32,
    backwards: u32,
}

impl Task for Carry {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"carry_states");
    const SHARE: usize = SIDE * SIDE;

    #[inline(always)]
    unsafe fn at(&self, item: usize) {
        unsafe { self.run(item..item + 1) }
    }

    #[inline(always)]
    unsafe fn run(&self, items: std::ops::Range<usize>) {
        let (mut carried, chunks) = ([0.0; Self::SHARE], self.chunks as usize);
        for k in 0..chunks {
            let chunk = if self.backwards != 0 { chunks - 1 - k } else { k };
            let decay = unsafe { self.decays.read(chunk * HEADS + items.start / Self::SHARE) };
            for (carried, item) in carried.iter_mut().zip(items.clone()) {
                let state = unsafe { self.states.get(chunk * HEADS * Self::SHARE + item) };
                (*state, *carried) = (*carried, decay * *carried + *state);
            }
        }
    }
}
