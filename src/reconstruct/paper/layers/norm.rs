//! Layer normalisation of a sum, and Mamba-2's gated RMS normalisation.

use std::ffi::CStr;

use super::mamba::{INNER, PROJECTED};
use super::{KERNELS, STRIP, WIDTH, at, at_or_null, dot, run, silu};
use crate::Result;
use crate::device::cuda::Module;
use crate::nn::{Fold, Init, Initialiser, Parameter, Tensor, Var, Variables};
use crate::reconstruct::work::{Address, Task};

const EPSILON: f32 = 1e-5;

pub struct LayerNorm([Parameter; 2]);

impl LayerNorm {
    pub fn new(weights: &mut Initialiser, name: &str) -> Self {
        Self(
            [("weight", 1.0), ("bias", 0.0)]
                .map(|(part, x)| weights.add(format!("{name}.{part}"), &[WIDTH], Init::Constant(x))),
        )
    }

    /// Of `x`, or of its sum with `other`.
    pub fn apply(&self, v: &Variables, x: &Var, other: Option<&Var>) -> Result<Var> {
        let ([gain, bias], engine, rows) = (self.0.map(|p| &v[p]), x.value().engine(), x.shape()[0]);
        let (sum, output) = (engine.output(x.shape())?, engine.output(x.shape())?);
        let operands = Operands {
            x: at(x.value()),
            other: at_or_null(other.map(Var::value)),
            order: Address::NULL,
            gain: at(gain.value()),
            rows,
        };
        // SAFETY: every tensor has a row for each node.
        unsafe {
            run(
                &sum,
                rows,
                Normalise::<WIDTH> { operands, bias: at(bias.value()), sum: at(&sum), output: at(&output) },
            )?
        };
        let (inputs, gain): (Vec<_>, _) = ([gain, bias, x].into_iter().chain(other).collect(), gain.value().clone());
        Ok(Var::custom(&inputs, output, move |gradient, needed| {
            let operands = Operands { x: at(&sum), other: Address::NULL, gain: at(&gain), ..operands };
            let (by_x, by_weights) = operands.backward::<WIDTH>(gradient, Address::NULL)?;
            let all = [by_weights.part(0, &[WIDTH])?, by_weights.part(WIDTH, &[WIDTH])?, by_x.clone(), by_x];
            Ok(all.into_iter().take(needed.len()).map(Some).collect())
        }))
    }
}

/// Normalises `y`, which is in the order of a scan, times the SiLU of the projection's first channels.
pub struct GatedNorm<'a> {
    pub y: &'a Tensor,
    pub projected: &'a Tensor,
    pub order: Address<u32>,
    pub gain: &'a Tensor,
}

impl GatedNorm<'_> {
    fn operands(&self) -> Operands {
        Operands {
            x: at(self.y),
            other: at(self.projected),
            order: self.order,
            gain: at(self.gain),
            rows: self.y.shape()[0],
        }
    }

    /// In the order of the nodes.
    pub fn forward(&self) -> Result<Tensor> {
        let (operands, output) = (self.operands(), self.y.engine().output(self.y.shape())?);
        let task = Normalise::<INNER> { operands, bias: Address::NULL, sum: Address::NULL, output: at(&output) };
        // SAFETY: every tensor has a row for each node.
        unsafe { run(&output, operands.rows, task) }.map(|()| output)
    }

    /// Gives the gradients of `y` and of the gain, and writes that of the gate into `by_projected`.
    pub fn backward(&self, gradient: &Tensor, by_projected: &Tensor) -> Result<(Tensor, Tensor)> {
        let (by_y, by_weights) = self.operands().backward::<INNER>(gradient, at(by_projected))?;
        Ok((by_y, by_weights.part(0, &[INNER])?))
    }
}

/// Rows of [`INNER`] channels are gated, and others are summed and centred.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operands {
    x: Address<f32>,
    other: Address<f32>,
    order: Address<u32>,
    gain: Address<f32>,
    rows: usize,
}

impl Operands {
    #[inline(always)]
    unsafe fn row<const N: usize>(of: Address<f32>, row: usize, stride: usize) -> [f32; N] {
        unsafe { of.skip(row * stride).cast().read(0) }
    }

    /// The row's node, and its values before they are normalised.
    #[inline(always)]
    unsafe fn combined<const N: usize>(&self, row: usize) -> (usize, [f32; N]) {
        let node = if N == INNER { unsafe { self.order.read(row) as usize } } else { row };
        let mut x = unsafe { Self::row::<N>(self.x, row, N) };
        if !self.other.is_null() {
            let other = unsafe { Self::row::<N>(self.other, node, if N == INNER { PROJECTED } else { N }) };
            for (x, other) in x.iter_mut().zip(other) {
                *x = if N == INNER { *x * silu(other).0 } else { *x + other };
            }
        }
        (node, x)
    }

    fn backward<const N: usize>(self, gradient: &Tensor, by_gate: Address<f32>) -> Result<(Tensor, Tensor)> {
        let strips = self.rows.div_ceil(STRIP);
        let (by_x, shares) = (gradient.engine().output(&[self.rows, N])?, gradient.engine().output(&[strips, 2 * N])?);
        let task = NormaliseBack::<N> {
            operands: self,
            gradient: at(gradient),
            by_x: at(&by_x),
            by_gate,
            shares: at(&shares),
        };
        // SAFETY: every tensor has a row for each node, or for each strip.
        unsafe { run(gradient, strips, task)? };
        Ok((by_x, shares.fold(Fold::Sum, 0)?))
    }
}

#[inline(always)]
fn centre<const N: usize>(x: &mut [f32; N]) {
    let mean = if N == INNER { 0.0 } else { dot(x, &[1.0 / N as f32; N]) };
    x.iter_mut().for_each(|x| *x -= mean);
}

/// Gives the factor that it scaled by.
#[inline(always)]
fn standardise<const N: usize>(x: &mut [f32; N]) -> f32 {
    centre(x);
    let factor = (dot(x, x) / N as f32 + EPSILON).sqrt().recip();
    x.iter_mut().for_each(|x| *x *= factor);
    factor
}

#[repr(C)]
struct Normalise<const N: usize> {
    operands: Operands,
    bias: Address<[f32; N]>,
    sum: Address<[f32; N]>,
    output: Address<[f32; N]>,
}

impl<const N: usize> Task for Normalise<N> {
    const KERNEL: (&Module, &CStr) = (&KERNELS, if N == INNER { c"gated_norm" } else { c"layer_norm" });
    const SHARE: usize = 512;
    const THREADS: usize = 32;

    #[inline(always)]
    unsafe fn at(&self, row: usize) {
        unsafe {
            let ((node, mut x), mut output) = (self.operands.combined::<N>(row), [0.0; N]);
            if N != INNER {
                (*self.sum.get(row), output) = (x, self.bias.read(0));
            }
            standardise(&mut x);
            let gain = Operands::row::<N>(self.operands.gain, 0, N);
            (0..N).for_each(|c| output[c] += x[c] * gain[c]);
            *self.output.get(node) = output;
        }
    }
}

#[repr(C)]
struct NormaliseBack<const N: usize> {
    operands: Operands,
    gradient: Address<[f32; N]>,
    by_x: Address<[f32; N]>,
    by_gate: Address<f32>,
    /// Each strip's share of the gradients of the gain and of the bias.
    shares: Address<[[f32; N]; 2]>,
}

impl<const N: usize> Task for NormaliseBack<N> {
    const KERNEL: (&Module, &CStr) = (&KERNELS, if N == INNER { c"gated_norm_back" } else { c"layer_norm_back" });
    const SHARE: usize = 16;
    const THREADS: usize = 32;

    #[inline(always)]
    unsafe fn at(&self, strip: usize) {
        let (operands, mut shares) = (&self.operands, [[0.0; N]; 2]);
        let gain = unsafe { Operands::row::<N>(operands.gain, 0, N) };
        for row in strip * STRIP..operands.rows.min((strip + 1) * STRIP) {
            let (node, mut x) = unsafe { operands.combined::<N>(row) };
            let (factor, mut d) = (standardise(&mut x), unsafe { self.gradient.read(node) });
            for c in 0..N {
                (shares[0][c], shares[1][c]) = (shares[0][c] + d[c] * x[c], shares[1][c] + d[c]);
                d[c] *= gain[c] * factor;
            }
            let along = dot(&d, &x) / N as f32;
            centre(&mut d);
            super::add_scaled(&mut d, -along, &x);
            if N == INNER {
                let (y, gate) = unsafe {
                    (Operands::row::<N>(operands.x, row, N), Operands::row::<N>(operands.other, node, PROJECTED))
                };
                let by_gate = unsafe { self.by_gate.skip(node * PROJECTED).cast::<[f32; N]>().get(0) };
                for c in 0..N {
                    let (value, slope) = silu(gate[c]);
                    (by_gate[c], d[c]) = (d[c] * y[c] * slope, d[c] * value);
                }
            }
            unsafe { *self.by_x.get(row) = d };
        }
        unsafe { *self.shares.get(strip) = shares };
    }
}
