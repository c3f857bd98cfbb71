//! Three-dimensional convolutions: plain, strided and transposed, with both gradients.
//!
//! The GPU rounds operands to bfloat16 for its tensor cores and sums in `f32`, so it differs from the CPU by about
//! 0.3%. With [`Rounding`] and integer weights every sum is exact, and all devices give the same bits.

mod cpu;
mod cuda;
mod sums;

use super::{Fold, Tensor, Unary, Var};
use crate::Result;
use crate::device::Processor;
use crate::error::require;

/// A cubic kernel, with zeros around the field. Weights are `[size, size, size, inputs, outputs]`; a transposed
/// convolution is the adjoint of the plain one with the same weights, so it has its outputs before its inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convolution {
    /// 1, 3 or 5.
    pub size: usize,
    /// 1 or 2. Extents are divided by it, rounding up, or multiplied if transposed.
    pub stride: usize,
    pub transposed: bool,
    pub activation: Activation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    None,
    /// With this slope below zero, which is not negative.
    Leaky(f32),
    /// The first half of the channels times the second, clamped to plus or minus this.
    Gate(f32),
}

/// Turns inputs into integers: each channel is scaled, clamped to `limit`, and rounded to an integer and then to
/// bfloat16. Weights must be integers up to 256. If `limit` times the sum of their sizes for any output is at most
/// 2^24, no sum is rounded.
#[derive(Clone, Copy)]
pub struct Rounding<'a> {
    pub scales: &'a Tensor,
    /// A power of two, up to 2^14.
    pub limit: f32,
}

/// What is fused around the sums: `activation(sum * gain + bias) + residual`.
#[derive(Clone, Copy, Default)]
pub struct Stages<'a> {
    pub rounding: Option<Rounding<'a>>,
    pub gains: Option<&'a Tensor>,
    pub bias: Option<&'a Tensor>,
    pub residual: Option<&'a Tensor>,
}

/// The extents of one convolution, in the direction in which it runs.
#[derive(Clone, Copy, Debug)]
struct Plan {
    convolution: Convolution,
    batch: usize,
    from: [usize; 3],
    to: [usize; 3],
    inputs: usize,
    /// Before any gate.
    outputs: usize,
}

/// The taps along one axis that belong to one phase of the finer grid. Tap `t` of coarse cell `q` has the weights
/// at `first + t * step`, and reads the input at `origin + q + t`, or if strided at `origin + stride * (q + t)`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
struct Taps {
    count: i32,
    origin: i32,
    first: i32,
    step: i32,
}

impl Convolution {
    pub fn new(size: usize) -> Self {
        Self { size, stride: 1, transposed: false, activation: Activation::None }
    }

    pub fn weight_shape(&self, inputs: usize, outputs: usize) -> [usize; 5] {
        let [first, second] = if self.transposed { [outputs, inputs] } else { [inputs, outputs] };
        [self.size, self.size, self.size, first, second]
    }

    fn plan(self, x: &Tensor, weights: &Tensor) -> Result<Plan> {
        let Self { size, stride, transposed, .. } = self;
        require!([1, 3, 5].contains(&size), "a convolution has size 1, 3 or 5, not {size}");
        require!(stride == 1 || stride == 2 && size > 1, "a convolution of size {size} cannot have stride {stride}");
        let ([batch, a, b, c, inputs], shape) = (x.field_shape()?, weights.field_shape()?);
        let outputs = shape[if transposed { 3 } else { 4 }];
        require!(shape == self.weight_shape(inputs, outputs), "weights of {shape:?} do not suit {:?}", x.shape());
        x.check_beside(weights)?;
        let to = [a, b, c].map(|n| if transposed { n * stride } else { n.div_ceil(stride) });
        Ok(Plan { convolution: self, batch, from: [a, b, c], to, inputs, outputs })
    }

    fn taps(&self, phase: usize) -> Taps {
        let [size, stride, phase] = [self.size, self.stride, phase].map(|n| n as i32);
        let lowest = if self.transposed { (phase + size / 2) % stride } else { phase };
        let count = (size - lowest + stride - 1) / stride;
        if self.transposed {
            let first = lowest + (count - 1) * stride;
            Taps { count, origin: (phase + size / 2 - first) / stride, first, step: -stride }
        } else {
            Taps { count, origin: phase - size / 2, first: phase, step: stride }
        }
    }
}

impl Plan {
    /// The channels of the result.
    fn results(&self) -> usize {
        if matches!(self.convolution.activation, Activation::Gate(_)) { self.outputs / 2 } else { self.outputs }
    }

    /// The steps between weights along their inputs and their outputs.
    fn weight_strides(&self) -> [usize; 2] {
        if self.convolution.transposed { [1, self.inputs] } else { [self.outputs, 1] }
    }

    fn adjoint(&self) -> Self {
        let transposed = !self.convolution.transposed;
        let convolution = Convolution { transposed, activation: Activation::None, ..self.convolution };
        Self {
            convolution,
            batch: self.batch,
            from: self.to,
            to: self.from,
            inputs: self.outputs,
            outputs: self.inputs,
        }
    }

    fn run(&self, x: &Tensor, weights: &Tensor, stages: Stages) -> Result<Tensor> {
        let mut result = x.engine().output(&[self.batch, self.to[0], self.to[1], self.to[2], self.results()])?;
        require!(
            self.outputs.is_multiple_of(self.results()),
            "a gate needs an even number of channels, not {}",
            self.outputs
        );
        let scales = stages.rounding.map(|rounding| rounding.scales);
        let fused = [scales, stages.gains, stages.bias, stages.residual];
        for (tensor, count) in fused.into_iter().zip([self.inputs, self.outputs, self.outputs, result.count()]) {
            let Some(tensor) = tensor else { continue };
            require!(tensor.count() == count, "a convolution needs {count} values, not shape {:?}", tensor.shape());
            x.check_beside(tensor)?;
        }
        match x.engine().processor() {
            Processor::Cpu(cpu) => cpu::convolve(cpu, self, x, weights, stages, &mut result)?,
            Processor::Gpu(gpu) => cuda::convolve(gpu, self, x, weights, stages, &result)?,
        }
        Ok(result)
    }

    fn weight_gradient(&self, x: &Tensor, gradient: &Tensor) -> Result<Tensor> {
        if self.convolution.transposed {
            return self.adjoint().weight_gradient(gradient, x);
        }
        let parts = match x.engine().processor() {
            Processor::Cpu(cpu) => cpu::correlate(cpu, self, x, gradient)?,
            Processor::Gpu(gpu) => cuda::correlate(gpu, self, x, gradient)?,
        };
        if parts.shape()[0] == 1 { Ok(parts) } else { parts.fold(Fold::Sum, 0) }
    }
}

impl Tensor {
    pub fn convolve(&self, convolution: Convolution, weights: &Self, stages: Stages) -> Result<Self> {
        convolution.plan(self, weights)?.run(self, weights, stages)
    }
}

impl Var {
    /// `activation(convolution + bias) + residual`.
    pub fn convolve(
        &self,
        convolution: Convolution,
        weights: &Self,
        bias: Option<&Self>,
        residual: Option<&Self>,
    ) -> Result<Self> {
        let inputs: Vec<_> = [Some(self), Some(weights), bias, residual].into_iter().flatten().collect();
        // The activation stays fused where its derivative can be read from the result.
        if inputs.iter().any(|input| input.needs_gradient()) {
            match (convolution.activation, residual) {
                (Activation::Leaky(_) | Activation::Gate(_), Some(residual)) => {
                    return self.convolve(convolution, weights, bias, None)?.add(residual);
                }
                (Activation::Gate(limit), None) => {
                    let plain = Convolution { activation: Activation::None, ..convolution };
                    return self.convolve(plain, weights, bias, None)?.gate(limit);
                }
                _ => {}
            }
        }
        let (x, w) = (self.value().clone(), weights.value().clone());
        let plan = convolution.plan(&x, &w)?;
        let stages = Stages { bias: bias.map(Self::value), residual: residual.map(Self::value), ..Stages::default() };
        let result = plan.run(&x, &w, stages)?;
        let activated = match convolution.activation {
            Activation::Leaky(slope) => Some((result.clone(), Unary::Leaky(slope))),
            _ => None,
        };
        let has_bias = bias.is_some();
        Ok(Self::custom(&inputs, result, move |gradient, needed| {
            let gradient = activated.as_ref().map_or(Ok(gradient.clone()), |(y, leaky)| y.slope(*leaky, gradient))?;
            let of = |input: usize| match input {
                0 => plan.adjoint().run(&gradient, &w, Stages::default()),
                1 => plan.weight_gradient(&x, &gradient),
                2 if has_bias => gradient.fold_channels(Fold::Sum),
                _ => Ok(gradient.clone()),
            };
            (0..needed.len()).map(|input| needed[input].then(|| of(input)).transpose()).collect()
        }))
    }

    fn gate(&self, limit: f32) -> Result<Self> {
        let both = self.value().clone();
        require!(both.channels().is_multiple_of(2), "a gate needs an even number of channels, not {}", both.channels());
        let run = move |both: &Tensor, gradient: Option<&Tensor>| {
            let channels = both.channels() / if gradient.is_some() { 1 } else { 2 };
            let mut result = both.engine().output(&both.shape_with(4, channels))?;
            match both.engine().processor() {
                Processor::Cpu(cpu) => cpu::gate(cpu, both, gradient, limit, &mut result),
                Processor::Gpu(gpu) => cuda::gate(gpu, both, gradient, limit, &result)?,
            }
            Ok(result)
        };
        Ok(Self::separable(&[self], run(&both, None)?, move |gradient, _| run(&both, Some(gradient))))
    }
}
