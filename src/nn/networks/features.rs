//! What a refiner sees of a field: differences, none of which knows a uniform velocity. `cuda/networks.cu` does
//! the same operations in the same order.

use super::KERNELS;
use crate::Result;
use crate::device::Processor;
use crate::device::cuda::{Launch, arguments};
use crate::nn::Tensor;

/// For `c` components, `5c + 1` channels: the Laplacian, the Laplacian of that, the derivative along each axis, and
/// one; each times its scale. Cells past the ends repeat the last ones.
pub fn features(field: &Tensor, scales: Option<&Tensor>) -> Result<Tensor> {
    let ([batch, a, b, c, components], engine) = (field.field_shape()?, field.engine());
    let channels = 5 * components + 1;
    let scales = scales
        .map_or_else(|| engine.tensor(&[channels], &vec![1.0; channels]), |scales| scales.reshape(&[channels]))?;
    field.check_beside(&scales)?;
    let (mut laplacian, mut features) = (engine.output(field.shape())?, engine.output(&[batch, a, b, c, channels])?);
    match engine.processor() {
        Processor::Cpu(cpu) => {
            let (rows, length) = (Rows { extents: [a, b, c], components }, c * components);
            cpu.map(laplacian.host_mut().chunks_mut(b * length).enumerate(), |(plane, to)| {
                let mut ends = Default::default();
                for (row, to) in to.chunks_mut(length).enumerate() {
                    rows.around(field.host(), plane, row, &mut ends).laplacian(to);
                }
            });
            cpu.map(features.host_mut().chunks_mut(b * c * channels).enumerate(), |(plane, to)| {
                let (mut ends, mut parts, scales) = (Default::default(), vec![0.0; 5 * length], scales.host());
                for (row, to) in to.chunks_mut(c * channels).enumerate() {
                    let (once, rest) = parts.split_at_mut(length);
                    let (twice, slopes) = rest.split_at_mut(length);
                    let around = rows.around(laplacian.host(), plane, row, &mut ends);
                    once.copy_from_slice(around.middle);
                    around.laplacian(twice);
                    let around = rows.around(field.host(), plane, row, &mut ends);
                    for (slopes, [below, above]) in slopes.chunks_mut(length).zip(around.sides) {
                        slopes.iter_mut().zip(above).zip(below).for_each(|((slope, up), down)| *slope = up - down);
                    }
                    let half = |index: usize, extent: usize| if index == 0 || index + 1 == extent { 1.0 } else { 0.5 };
                    for (k, to) in to.chunks_mut(channels).enumerate() {
                        for (part, factor) in
                            [1.0, 1.0, half(plane % a, a), half(row, b), half(k, c)].into_iter().enumerate()
                        {
                            for component in 0..components {
                                let (channel, value) =
                                    (part * components + component, parts[part * length + k * components + component]);
                                to[channel] = value * factor * scales[channel];
                            }
                        }
                        to[channels - 1] = scales[channels - 1];
                    }
                }
            });
        }
        Processor::Gpu(gpu) => {
            let [from, between, to, scales] = [field, &laplacian, &features, &scales].map(Tensor::address);
            let (shape, launch) = ([batch, a, b, c, components], Launch::linear(field.count().div_ceil(256), 256));
            // SAFETY: the tensors have this shape, or for the features its channels.
            unsafe {
                gpu.launch(&KERNELS, c"laplacian", launch, arguments![from, between, shape])?;
                gpu.launch(&KERNELS, c"features", launch, arguments![from, between, scales, to, shape])?;
            }
        }
    }
    Ok(features)
}

struct Rows {
    extents: [usize; 3],
    components: usize,
}

/// A row, and the same row moved one cell down and up each axis.
struct Around<'a> {
    middle: &'a [f32],
    sides: [[&'a [f32]; 2]; 3],
}

impl Rows {
    /// `extended` is room for the row with its ends repeated.
    fn around<'a>(&self, values: &'a [f32], plane: usize, row: usize, extended: &'a mut Vec<f32>) -> Around<'a> {
        let ([a, b, c], step) = (self.extents, self.components);
        let line = |plane: usize, row: usize| &values[(plane * b + row) * c * step..][..c * step];
        let (middle, i) = (line(plane, row), plane % a);
        extended.clear();
        [&middle[..step], middle, &middle[middle.len() - step..]].iter().for_each(|part| extended.extend(*part));
        let sides = [
            [plane - usize::from(i > 0), plane + usize::from(i + 1 < a)].map(|plane| line(plane, row)),
            [row.saturating_sub(1), (row + 1).min(b - 1)].map(|row| line(plane, row)),
            [&extended[..middle.len()], &extended[2 * step..]],
        ];
        Around { middle, sides }
    }
}

impl Around<'_> {
    fn laplacian(&self, to: &mut [f32]) {
        to.fill(0.0);
        for [below, above] in self.sides {
            for (((sum, down), middle), up) in to.iter_mut().zip(below).zip(self.middle).zip(above) {
                *sum += (up - middle) - (middle - down);
            }
        }
    }
}
