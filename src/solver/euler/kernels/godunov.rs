//! The first-order flux balance of a time level, and its adjoint. Each cell gathers from its six faces, so every
//! output is written once and the sums have a fixed order.

use super::dual::Dual;
use super::flux::{State, hllc, rotation};
use crate::device::cuda::{Launch, Module, arguments, module};
use crate::device::vector::{Kernel, Vector};
use crate::device::{Processor, View};
use crate::solver::Boundary;
use crate::{Dtype, Element, Result};

static GODUNOV: Module = module!("godunov");

/// One time level's pass, on fields of any strides. A view whose addresses are zero stands for zeros.
///
/// Forward, `output = (other - state) / dt + div F(state)`, with the next level as `other`. The adjoint gives
/// `output = (other - weights) / dt + (d div F / d state)ᵀ weights`, with the last residual's weights as `other`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Balance {
    pub state: View,
    pub other: View,
    pub weights: View,
    pub output: View,
    pub shape: [usize; 3],
    pub inverse_spacing: [f64; 3],
    pub inverse_step: f64,
    pub gamma: f64,
    pub boundaries: [[Boundary; 2]; 3],
}

impl Balance {
    /// # Safety
    /// The views must be of fields of this type and shape within the processor's reach, with `output` apart.
    pub unsafe fn run(&self, processor: &Processor, dtype: Dtype, adjoint: bool) -> Result<()> {
        match processor {
            Processor::Cpu(cpu) => {
                cpu.map(0..self.shape[0], |x| cpu.vectorised(dtype, Plane { pass: self, x: x as isize, adjoint }));
                Ok(())
            }
            Processor::Gpu(gpu) => {
                let kernels = [[c"residual_f32", c"residual_f64"], [c"adjoint_f32", c"adjoint_f64"]];
                let [single, double] = kernels[usize::from(adjoint)];
                let launch = Launch::strided(self.shape.iter().product());
                unsafe { gpu.launch(&GODUNOV, dtype.pick(single, double), launch, arguments![*self]) }
            }
        }
    }
}

struct Plane<'a> {
    pass: &'a Balance,
    x: isize,
    adjoint: bool,
}

/// A vector of cells along z. Lanes past the end of the row repeat its last cell.
#[derive(Clone, Copy)]
struct Cells<'a, V> {
    pass: &'a Balance,
    first: [isize; 3],
    zero: V,
}

impl Kernel for Plane<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self, zero: V) {
        let (pass, [_, ny, nz]) = (self.pass, self.pass.shape.map(|n| n as isize));
        for y in 0..ny {
            for z in (0..nz).step_by(V::LANES) {
                let cells = Cells { pass, first: [self.x, y, z], zero };
                let result = if self.adjoint { cells.adjoint() } else { cells.residual() };
                for (c, values) in result.into_iter().enumerate() {
                    for (z, value) in (z..nz).zip(&values.to_array()[..V::LANES]) {
                        // SAFETY: the cell is inside the output, and in this plane.
                        unsafe { pass.output.at::<V::Element>(c, [self.x, y, z]).write(*value) };
                    }
                }
            }
        }
    }
}

impl<V: Vector> Cells<'_, V> {
    /// The cell `step` along `axis` from a lane's, and whether that is the cell itself, standing in for its ghost.
    #[inline(always)]
    fn neighbour(&self, lane: usize, axis: usize, step: isize) -> ([isize; 3], bool) {
        let [x, y, z] = self.first;
        let mut cell = [x, y, (z + lane as isize).min(self.pass.shape[2] as isize - 1)];
        let (next, n) = (cell[axis] + step, self.pass.shape[axis] as isize);
        let outside = !(0..n).contains(&next);
        let ghost = outside && self.pass.boundaries[axis][0] != Boundary::Periodic;
        if !ghost {
            cell[axis] = if outside { next - step * n } else { next };
        }
        (cell, ghost)
    }

    #[inline(always)]
    fn load(&self, view: &View, axis: usize, step: isize) -> State<V> {
        let mut state = [self.zero; 5];
        if view.components[0] == 0 {
            return state;
        }
        let (first, last) = (self.neighbour(0, axis, step).0, self.neighbour(V::LANES - 1, axis, step).0);
        let contiguous = view.strides[2] == 1 && last[2] - first[2] == V::LANES as isize - 1;
        for (c, value) in state.iter_mut().enumerate() {
            // SAFETY: neighbours are inside the field.
            *value = if contiguous {
                unsafe { self.zero.load(view.at(c, first)) }
            } else {
                self.zero.gather(|lane| unsafe { view.at::<V::Element>(c, self.neighbour(lane, axis, step).0).read() })
            };
        }
        state
    }

    /// The neighbours' states, and how each component of those changes with the same one of the cell's own.
    #[inline(always)]
    fn beyond(&self, axis: usize, step: isize) -> (State<V>, State<V>) {
        let mut state = self.load(&self.pass.state, axis, step);
        let mut follows = [self.zero; 5];
        if self.neighbour(0, axis, step).1 || self.neighbour(V::LANES - 1, axis, step).1 {
            let ghost = self.zero.gather(|lane| Element::from_f64(self.neighbour(lane, axis, step).1.into()));
            follows = [ghost; 5];
            if self.pass.boundaries[axis][usize::from(step > 0)] == Boundary::Reflecting {
                follows[1 + axis] = -ghost;
                state[1 + axis] = (-state[1 + axis]).or_else(self.zero.less(ghost), state[1 + axis]);
            }
        }
        (state, follows)
    }

    /// `(other - own) / dt`.
    #[inline(always)]
    fn time_derivative(&self, own: &State<V>) -> State<V> {
        let mut rate = self.load(&self.pass.other, 0, 0);
        for c in 0..5 {
            rate[c] = (rate[c] - own[c]).scale(self.pass.inverse_step);
        }
        rate
    }

    #[inline(always)]
    fn residual(&self) -> State<V> {
        let own = self.load(&self.pass.state, 0, 0);
        let mut sum = self.time_derivative(&own);
        for axis in 0..3 {
            let (order, mut fluxes) = (rotation(axis), [own; 2]);
            for (side, flux) in fluxes.iter_mut().enumerate() {
                let (other, mut states) = (self.beyond(axis, 2 * side as isize - 1).0, [own; 2]);
                for (k, c) in order.into_iter().enumerate() {
                    (states[1 - side][k], states[side][k]) = (own[c], other[c]);
                }
                *flux = hllc(&states[0], &states[1], self.pass.gamma);
            }
            for (k, c) in order.into_iter().enumerate() {
                sum[c] = (fluxes[1][k] - fluxes[0][k]).scale_add(self.pass.inverse_spacing[axis], sum[c]);
            }
        }
        sum
    }

    #[inline(always)]
    fn adjoint(&self) -> State<V> {
        let (own, weights) = (self.load(&self.pass.state, 0, 0), self.load(&self.pass.weights, 0, 0));
        let mut sum = self.time_derivative(&weights);
        if self.pass.weights.components[0] == 0 {
            return sum;
        }
        for face in 0..6 {
            let (axis, side, step) = (face / 2, face % 2, 2 * (face % 2) as isize - 1);
            let (order, (other, follows)) = (rotation(axis), self.beyond(axis, step));
            let mut states = [[Dual::seeded(self.zero, 0, self.zero); 5]; 2];
            for (k, c) in order.into_iter().enumerate() {
                states[1 - side][k] = Dual::seeded(own[c], k, self.zero.constant(1.0));
                states[side][k] = Dual::seeded(other[c], k, follows[c]);
            }
            let (flux, theirs) =
                (hllc(&states[0], &states[1], self.pass.gamma), self.load(&self.pass.weights, axis, step));
            for (k, c) in order.into_iter().enumerate() {
                // What leaves this cell enters its neighbour, unless that is a ghost.
                let weight = weights[c] - self.zero.or_else(self.zero.less(follows[0]), theirs[c]);
                let weight = weight.scale(step as f64 * self.pass.inverse_spacing[axis]);
                for (slope, c) in flux[k].slopes.into_iter().zip(order) {
                    sum[c] = slope.mul_add(weight, sum[c]);
                }
            }
        }
        sum
    }
}
