//! A velocity's divergence and curl by the physics module's central differences, with their adjoint.

use crate::Result;
use crate::device::Processor;
use crate::device::cuda::{Launch, arguments};
use crate::error::require;
use crate::nn::networks::KERNELS;
use crate::nn::{Tensor, Var};
use crate::physics::Stencil;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Term {
    axis: i32,
    input: i32,
    sign: f32,
}

/// Each result is a signed sum of three derivatives of a field with zeros around it. `cuda/networks.cu` mirrors this.
#[derive(Clone, Copy)]
#[repr(C)]
struct Mixture {
    inputs: i32,
    reach: i32,
    /// By axis, then distance less one.
    weights: [[f32; 4]; 3],
    terms: [[Term; 3]; 4],
}

/// Four channels, the divergence and then the curl, without the cells whose stencils pass the ends.
pub fn divergence_and_curl(velocity: &Var, stencil: &Stencil) -> Result<Var> {
    let ([batch, a, b, c, components], reach) = (velocity.value().field_shape()?, stencil.order / 2);
    require!(components == 3, "the physics terms need three components, not {components}");
    require!(
        a.min(b).min(c) > stencil.order,
        "{:?} cells are too few for a stencil of order {}",
        [a, b, c],
        stencil.order
    );
    let weights = std::array::from_fn(|axis| {
        let central = stencil.along(axis, stencil.order + 1).weights[reach];
        std::array::from_fn(|distance| central[reach + 1 + distance] as f32)
    });
    let term =
        |along: usize, of: usize, sign| Term { axis: stencil.axes[along % 3] as i32, input: (of % 3) as i32, sign };
    let terms = std::array::from_fn(|result| match result {
        0 => [0, 1, 2].map(|c| term(c, c, 1.0)),
        _ => [term(result, result + 1, 1.0), term(result + 1, result, -1.0), Term::default()],
    });
    let mixture = Mixture { inputs: 3, reach: reach as i32, weights, terms };
    let (start, inner) = ([0, reach, reach, reach, 0], [batch, a - 2 * reach, b - 2 * reach, c - 2 * reach, 4]);
    let result = mixture.apply(velocity.value(), 4)?.crop(&start, &inner)?;
    Ok(Var::separable(&[velocity], result, move |gradient, _| {
        let mut padded = gradient.engine().zeros(&[batch, a, b, c, 4])?;
        padded.paste(&start, gradient, &[0; 5], &inner)?;
        mixture.adjoint().apply(&padded, 3)
    }))
}

impl Mixture {
    /// A central difference is minus its own transpose.
    fn adjoint(&self) -> Self {
        let mut adjoint = Self { inputs: 4, terms: Default::default(), ..*self };
        for (result, terms) in self.terms.iter().enumerate() {
            for term in terms.iter().filter(|term| term.sign != 0.0) {
                adjoint.terms[term.input as usize][term.axis as usize] =
                    Term { input: result as i32, sign: -term.sign, ..*term };
            }
        }
        adjoint
    }

    fn apply(&self, field: &Tensor, results: usize) -> Result<Tensor> {
        let [batch, a, b, c, inputs] = field.field_shape()?;
        let shape = [batch, a, b, c, results];
        let mut result = field.engine().output(&shape)?;
        match field.engine().processor() {
            Processor::Cpu(cpu) => {
                let (values, steps) = (field.host(), [b * c, c, 1].map(|cells| cells * inputs));
                cpu.map(result.host_mut().chunks_mut(b * c * results).enumerate(), |(plane, to)| {
                    for (index, to) in to.chunks_mut(results).enumerate() {
                        let (at, first) = ([plane % a, index / c, index % c], plane * steps[0] + index * inputs);
                        let derivative = |term: &Term| {
                            let (axis, middle) = (term.axis as usize, first + term.input as usize);
                            let taps = self.weights[axis].iter().zip(1..=self.reach as usize).map(|(weight, k)| {
                                let above =
                                    if at[axis] + k < shape[axis + 1] { values[middle + k * steps[axis]] } else { 0.0 };
                                weight * (above - if at[axis] >= k { values[middle - k * steps[axis]] } else { 0.0 })
                            });
                            term.sign * taps.sum::<f32>()
                        };
                        to.iter_mut().zip(&self.terms).for_each(|(to, terms)| *to = terms.iter().map(derivative).sum());
                    }
                });
            }
            Processor::Gpu(gpu) => {
                let (from, to, launch) =
                    (field.address(), result.address(), Launch::linear(result.count().div_ceil(256), 256));
                // SAFETY: the tensors have this shape, the field with `inputs` channels.
                unsafe { gpu.launch(&KERNELS, c"mix_derivatives", launch, arguments![from, to, shape, *self])? };
            }
        }
        Ok(result)
    }
}
