//! The solver's rate of change of the estimate at chosen cells, and the results that are made from it.

use std::ffi::CStr;
use std::ops::Range;

use super::KERNELS;
use crate::device::Processor;
use crate::device::cuda::{Launch, Module, arguments};
use crate::device::vector::{Kernel, MAX_LANES, Vector};
use crate::reconstruct::access::Group;
use crate::reconstruct::team::Block;
use crate::reconstruct::variables::{State, Units, Variables};
use crate::reconstruct::work::{Address, Array, Task, Worker, shares};
use crate::solver::euler::kernels::flux::{Weno, hllc, rotation};
use crate::{Dtype, Element, Result};

/// The estimate at some of a rank's cells.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Selection {
    /// Covers `frame`.
    pub states: Address<State>,
    pub cells: Address<u32>,
    pub own: Block,
    pub frame: Block,
    pub units: Units,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Balance {
    of: Selection,
    balances: Address<[f32; 5]>,
    narrowness: [f32; 3],
}

/// The WENO5-HLLC flux balance, or zeros where that is not finite.
///
/// # Safety
/// The selection must be of `count` cells of its block.
pub unsafe fn balances(worker: &Worker, of: Selection, count: usize, narrowness: [f32; 3]) -> Result<Array<[f32; 5]>> {
    let balances = worker.array(count)?;
    let balance = Balance { of, balances: balances.at(), narrowness };
    match worker.0.processor() {
        Processor::Cpu(cpu) => drop(cpu.map(shares(count, 4096), |cells| cpu.vectorised(Dtype::F32, (balance, cells)))),
        Processor::Gpu(gpu) => unsafe {
            gpu.launch(
                &KERNELS,
                c"balance_cells",
                Launch::linear(count.div_ceil(128), 128),
                arguments![balance, count],
            )?
        },
    }
    Ok(balances)
}

#[inline(always)]
fn conserved([density, u, v, w, energy]: State) -> [f32; 5] {
    [density, density * u, density * v, density * w, density * (energy + 0.5 * (u * u + v * v + w * w))]
}

impl Kernel for (Balance, Range<usize>) {
    type Output = ();

    /// A lane for each cell.
    #[inline(always)]
    fn run<V: Vector>(self, zero: V) {
        let (Balance { of, balances, narrowness }, cells) = self;
        let mut line = [[[V::Element::from_f64(1.0); MAX_LANES]; 7]; 5];
        for first in cells.clone().step_by(V::LANES) {
            let (lanes, mut sums) = (V::LANES.min(cells.end - first), [zero; 5]);
            for (axis, narrowness) in narrowness.into_iter().enumerate() {
                for lane in 0..lanes {
                    // SAFETY: here and below, by the contract of `balances`.
                    let mut at = of.own.position(unsafe { of.cells.read(first + lane) });
                    at[axis] -= 3;
                    for k in 0..7 {
                        let state = conserved(of.units.admissible(unsafe { of.states.read(of.frame.index(at)) }));
                        for (line, value) in line.iter_mut().zip(state) {
                            line[k][lane] = V::Element::from_f64(value.into());
                        }
                        at[axis] += 1;
                    }
                }
                // The states at the lower and upper faces of the cell below, the cell itself and the one above.
                let (mut low, mut high) = ([[zero; 5]; 3], [[zero; 5]; 3]);
                for (k, c) in rotation(axis).into_iter().enumerate() {
                    for cell in 0..3 {
                        let mut stencil = [zero; 5];
                        for (value, row) in stencil.iter_mut().zip(&line[c][cell..]) {
                            *value = unsafe { zero.load(row.as_ptr()) };
                        }
                        let weno = Weno::new(stencil);
                        (low[cell][k], high[cell][k]) = weno.faces(weno.weights());
                    }
                }
                for (face, factor) in [narrowness, -narrowness].into_iter().enumerate() {
                    for (flux, c) in hllc(&high[face], &low[face + 1], of.units.gamma).into_iter().zip(rotation(axis)) {
                        sums[c] = flux.scale_add(factor.into(), sums[c]);
                    }
                }
            }
            for (c, sum) in sums.into_iter().enumerate() {
                for (lane, &value) in sum.to_array()[..lanes].iter().enumerate() {
                    let value = value.into() as f32;
                    unsafe { balances.get(first + lane)[c] = if value.is_finite() { value } else { 0.0 } };
                }
            }
        }
    }
}

/// Writes the estimate into the caller's field or, given balances, the state one step later.
#[repr(C)]
pub struct Deliver {
    pub of: Selection,
    pub to: Group,
    pub balances: Address<[f32; 5]>,
    pub step: f32,
}

impl Task for Deliver {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"deliver_cells");

    #[inline(always)]
    unsafe fn at(&self, index: usize) {
        let Selection { states, cells, own, frame, units } = &self.of;
        let cell = unsafe { cells.read(index) };
        let mut state = units.admissible(unsafe { states.read(frame.index(own.position(cell))) });
        if !self.balances.is_null() {
            let (before, balance) = (conserved(state), unsafe { self.balances.read(index) });
            let after = std::array::from_fn(|c| (before[c] + self.step * balance[c]).into());
            // A step that would empty the cell says more about the estimate than about the flow.
            if after[0] > 0.5 * f64::from(before[0]) {
                state = units.admissible(Variables::Conserved.to_state(after, units.gamma).map(|value| value as f32));
            }
        }
        unsafe { self.to.write(cell, units.theirs(state)) }
    }
}
