//! One kernel for all work on single values: maps, their derivatives, broadcasting arithmetic and strided copies.
//! Arithmetic, clamping and rounding give the same bits on every device. `cuda/nn/elementwise.cuh` mirrors this.

use super::{KERNELS, Tensor, VALUES_PER_TASK};
use crate::Result;
use crate::device::Processor;
use crate::device::cuda::{Launch, arguments};
use crate::error::require;

/// A function of each value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// A factor, then a term.
    Affine(f32, f32),
    /// The slope below zero: 0 for ReLU, and -1 for the absolute value.
    Leaky(f32),
    /// A NaN becomes the lower limit.
    Clamp(f32, f32),
    /// To the nearest integer; gradients pass as if nothing happened.
    Round,
    Square,
    Sqrt,
    Exp,
}

/// A function of two values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
}

#[derive(Clone, Copy)]
enum Operation {
    Copy,
    Map(Unary),
    /// The derivative at the first operand, times the second.
    Slope(Unary),
    Combine(Binary),
}

const AXES: usize = 5;

#[derive(Clone, Copy)]
#[repr(C)]
struct Strided {
    address: usize,
    strides: [usize; AXES],
}

/// The result, then two operands, over a shape.
#[derive(Clone, Copy)]
#[repr(C)]
struct Sweep {
    arrays: [Strided; 3],
    shape: [usize; AXES],
}

/// A tensor from a cell on. Along its axes of one value, it repeats.
type Window<'a> = (&'a Tensor, &'a [usize]);

impl Tensor {
    pub fn map(&self, function: Unary) -> Result<Self> {
        self.apply(Operation::Map(function), self)
    }

    /// `gradient` times the function's derivative at these values.
    pub fn slope(&self, function: Unary, gradient: &Self) -> Result<Self> {
        self.apply(Operation::Slope(function), gradient)
    }

    /// Broadcasts as NumPy does.
    pub fn combine(&self, function: Binary, other: &Self) -> Result<Self> {
        self.apply(Operation::Combine(function), other)
    }

    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        require!(common_shape(self.shape(), shape)? == shape, "cannot broadcast {:?} to {shape:?}", self.shape());
        let result = self.engine().output(shape)?;
        sweep(Operation::Copy, shape, [(&result, &[]), (self, &[]), (self, &[])]).map(|()| result)
    }

    /// Copies a box out.
    pub fn crop(&self, start: &[usize], shape: &[usize]) -> Result<Self> {
        let mut result = self.engine().output(shape)?;
        result.paste(&vec![0; shape.len()], self, start, shape).map(|()| result)
    }

    /// Copies a box of `source` in. Panics on a tensor that is shared.
    pub fn paste(&mut self, to: &[usize], source: &Self, from: &[usize], shape: &[usize]) -> Result<()> {
        self.assert_unshared();
        for (whole, start) in [(self.shape(), to), (source.shape(), from)] {
            let fits = |axis: usize| start[axis] + shape[axis] <= whole[axis];
            let inside = [start.len(), shape.len()] == [whole.len(); 2] && (0..whole.len()).all(fits);
            require!(inside, "the box of {shape:?} from {start:?} is not inside {whole:?}");
        }
        sweep(Operation::Copy, shape, [(self, to), (source, from), (source, from)])
    }

    /// Copies `length` entries of an axis.
    pub fn narrow(&self, axis: usize, start: usize, length: usize) -> Result<Self> {
        let [before, _, after] = self.around(axis)?;
        let part = self.reshape(&self.around(axis)?)?.crop(&[0, start, 0], &[before, length, after])?;
        part.reshape(&self.shape_with(axis, length))
    }

    /// Joins tensors that differ only along an axis.
    pub fn concat(parts: &[&Self], axis: usize) -> Result<Self> {
        require!(!parts.is_empty(), "there are no tensors to join");
        let boxes = parts.iter().map(|part| part.around(axis)).collect::<Result<Vec<_>>>()?;
        let ([before, _, after], total) = (boxes[0], boxes.iter().map(|extents| extents[1]).sum());
        let shape = parts[0].shape_with(axis, total);
        let (mut result, mut start) = (parts[0].engine().output(&[before, total, after])?, 0);
        for (part, extents) in parts.iter().zip(boxes) {
            require!(part.shape_with(axis, total) == shape, "cannot join {:?} into {shape:?}", part.shape());
            result.paste(&[0, start, 0], &part.reshape(&extents)?, &[0; 3], &extents)?;
            start += extents[1];
        }
        result.reshape(&shape)
    }

    fn apply(&self, operation: Operation, other: &Self) -> Result<Self> {
        let shape = common_shape(self.shape(), other.shape())?;
        let result = self.engine().output(&shape)?;
        sweep(operation, &shape, [(&result, &[]), (self, &[]), (other, &[])]).map(|()| result)
    }
}

/// The extent of the axis that lies `back` before the last.
fn extent_from_end(shape: &[usize], back: usize) -> usize {
    shape.iter().rev().nth(back).copied().unwrap_or(1)
}

fn common_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let common = (0..a.len().max(b.len())).rev().map(|back| {
        let (m, n) = (extent_from_end(a, back), extent_from_end(b, back));
        require!(m == n || m == 1 || n == 1, "shapes {a:?} and {b:?} do not broadcast");
        Ok(m.max(n))
    });
    common.collect()
}

fn sweep(operation: Operation, shape: &[usize], windows: [Window; 3]) -> Result<()> {
    windows.iter().try_for_each(|(tensor, _)| tensor.check_beside(windows[0].0))?;
    let arrays = windows.map(|(tensor, _)| Strided { address: tensor.address(), strides: [0; AXES] });
    let (mut sweep, mut steps, mut axis) = (Sweep { arrays, shape: [1; AXES] }, [1; 3], AXES);
    for (back, &extent) in shape.iter().rev().enumerate() {
        let strides: [usize; 3] = std::array::from_fn(|i| {
            let (own, step) = (extent_from_end(windows[i].0.shape(), back), steps[i]);
            sweep.arrays[i].address += 4 * step * windows[i].1.iter().rev().nth(back).unwrap_or(&0);
            steps[i] *= own;
            if own == 1 { 0 } else { step }
        });
        // Axes that continue each other in all three arrays merge.
        if axis < AXES && (0..3).all(|i| strides[i] == sweep.arrays[i].strides[axis] * sweep.shape[axis]) {
            sweep.shape[axis] *= extent;
        } else if extent > 1 {
            require!(axis > 0, "shape {shape:?} has more than {AXES} axes that do not merge");
            axis -= 1;
            sweep.shape[axis] = extent;
            (0..3).for_each(|i| sweep.arrays[i].strides[axis] = strides[i]);
        }
    }
    let count: usize = shape.iter().product();
    match windows[0].0.engine().processor() {
        Processor::Cpu(cpu) => {
            cpu.map((0..count).step_by(VALUES_PER_TASK), |first| {
                cpu.simd(
                    #[inline(always)]
                    || operation.run(&sweep, first, count.min(first + VALUES_PER_TASK)),
                )
            });
            Ok(())
        }
        Processor::Gpu(gpu) => {
            let (code, constants) = operation.encode();
            let launch = Launch::linear(count.div_ceil(1024), 256);
            // SAFETY: the windows lie inside their tensors.
            unsafe { gpu.launch(&KERNELS, c"elementwise", launch, arguments![sweep, count, code, constants]) }
        }
    }
}

#[inline(always)]
pub(super) fn clamp(x: f32, low: f32, high: f32) -> f32 {
    let raised = if x > low { x } else { low };
    if raised < high { raised } else { high }
}

#[inline(always)]
pub(super) fn leaky(x: f32, slope: f32) -> f32 {
    if x > 0.0 { x } else { slope * x }
}

impl Operation {
    fn encode(self) -> (u32, [f32; 2]) {
        let unary = |first: u32, function| match function {
            Unary::Affine(a, b) => (first, [a, b]),
            Unary::Leaky(a) => (first + 1, [a, 0.0]),
            Unary::Clamp(a, b) => (first + 2, [a, b]),
            Unary::Round => (first + 3, [0.0; 2]),
            Unary::Square => (first + 4, [0.0; 2]),
            Unary::Sqrt => (first + 5, [0.0; 2]),
            Unary::Exp => (first + 6, [0.0; 2]),
        };
        match self {
            Self::Copy => (0, [0.0; 2]),
            Self::Combine(function) => (1 + function as u32, [0.0; 2]),
            Self::Map(function) => unary(16, function),
            Self::Slope(function) => unary(32, function),
        }
    }

    #[inline(always)]
    fn run(self, sweep: &Sweep, first: usize, end: usize) {
        macro_rules! each {
            ($x:pat, $y:pat => $value:expr) => {
                sweep.each(
                    first,
                    end,
                    #[inline(always)]
                    |$x: f32, $y: f32| $value,
                )
            };
        }
        match self {
            Self::Copy => each!(x, _ => x),
            Self::Combine(Binary::Add) => each!(x, y => x + y),
            Self::Combine(Binary::Sub) => each!(x, y => x - y),
            Self::Combine(Binary::Mul) => each!(x, y => x * y),
            Self::Combine(Binary::Div) => each!(x, y => x / y),
            Self::Map(Unary::Affine(a, b)) => each!(x, _ => x * a + b),
            Self::Map(Unary::Leaky(a)) => each!(x, _ => leaky(x, a)),
            Self::Map(Unary::Clamp(a, b)) => each!(x, _ => clamp(x, a, b)),
            Self::Map(Unary::Round) => each!(x, _ => x.round_ties_even()),
            Self::Map(Unary::Square) => each!(x, _ => x * x),
            Self::Map(Unary::Sqrt) => each!(x, _ => x.sqrt()),
            Self::Map(Unary::Exp) => each!(x, _ => x.exp()),
            Self::Slope(Unary::Affine(a, _)) => each!(_, g => g * a),
            Self::Slope(Unary::Leaky(a)) => each!(x, g => if x > 0.0 { g } else { a * g }),
            Self::Slope(Unary::Clamp(a, b)) => each!(x, g => if x >= a && x <= b { g } else { 0.0 }),
            Self::Slope(Unary::Round) => each!(_, g => g),
            Self::Slope(Unary::Square) => each!(x, g => 2.0 * x * g),
            Self::Slope(Unary::Sqrt) => each!(x, g => 0.5 * g / x.sqrt()),
            Self::Slope(Unary::Exp) => each!(x, g => x.exp() * g),
        }
    }
}

impl Sweep {
    #[inline(always)]
    fn each(&self, first: usize, end: usize, function: impl Fn(f32, f32) -> f32) {
        const LAST: usize = AXES - 1;
        let (mut cell, mut rest) = ([0; AXES], first);
        for axis in (0..AXES).rev() {
            (cell[axis], rest) = (rest % self.shape[axis], rest / self.shape[axis]);
        }
        let (steps, mut left) = (self.arrays.map(|array| array.strides[LAST]), end - first);
        while left > 0 {
            let [out, x, y] = self.arrays.each_ref().map(|array| {
                let offset: usize = cell.iter().zip(array.strides).map(|(index, stride)| index * stride).sum();
                std::ptr::with_exposed_provenance_mut::<f32>(array.address + 4 * offset)
            });
            let length = left.min(self.shape[LAST] - cell[LAST]);
            macro_rules! row {
                ($steps:expr) => {
                    for i in 0..length {
                        // SAFETY: the row lies inside each tensor, and no other task writes its results.
                        unsafe { *out.add(i * $steps[0]) = function(*x.add(i * $steps[1]), *y.add(i * $steps[2])) }
                    }
                };
            }
            match steps {
                [1, 1, 1] => row!([1, 1, 1]),
                [1, 1, 0] => row!([1, 1, 0]),
                _ => row!(steps),
            }
            left -= length;
            cell[LAST] = 0;
            for axis in (0..LAST).rev() {
                cell[axis] += 1;
                if cell[axis] < self.shape[axis] {
                    break;
                }
                cell[axis] = 0;
            }
        }
    }
}
