//! Direct convolutions on the CPU: lays out the operands for [`Sums`], and finishes its results.

use super::sums::{Blocking, Sums, can_pair};
use super::{Activation, Plan, Rounding, Stages, Taps};
use crate::Result;
use crate::device::Cpu;
use crate::nn::elementwise::{clamp, leaky};
use crate::nn::{Tensor, VALUES_PER_TASK};

/// Cells whose sums stay in the first cache together; a multiple of every block's height.
const GROUP: usize = 96;
const CELLS_PER_TASK: usize = 8 * GROUP;

/// A copy of a field with zeros around it, so that no tap needs a test.
struct Padded {
    values: Tensor,
    margin: usize,
    /// In values, along the batch and the three axes.
    strides: [usize; 4],
}

impl Padded {
    /// If `paired`, the rounded values are 16-bit integers, two to a word.
    fn new(cpu: &Cpu, x: &Tensor, margin: usize, rounding: Option<Rounding>, paired: bool) -> Result<Self> {
        let [batch, a, b, c, _] = x.field_shape()?;
        let channels = x.channels() >> u32::from(paired);
        let [pa, pb, pc] = [a, b, c].map(|n| n + 2 * margin);
        let strides = [pa * pb * pc, pb * pc, pc, 1].map(|cells| cells * channels);
        if margin == 0 && rounding.is_none() {
            return Ok(Self { values: x.clone(), margin, strides });
        }
        let mut values = x.engine().output(&[batch, pa, pb, pc, channels])?;
        let (source, length, edge) = (x.host(), c * channels, margin * channels);
        let rounding = rounding.map(|rounding| (rounding.scales.host().repeat(c), rounding.limit));
        cpu.map(values.host_mut().chunks_mut(strides[1]).enumerate(), |(index, plane)| {
            for (j, row) in plane.chunks_mut(strides[2]).enumerate() {
                let (i, j) = ((index % pa).wrapping_sub(margin), j.wrapping_sub(margin));
                if i >= a || j >= b {
                    row.fill(0.0);
                    continue;
                }
                row[..edge].fill(0.0);
                row[edge + length..].fill(0.0);
                let (row, line) = (&mut row[edge..][..length], c * x.channels());
                let from = &source[((index / pa * a + i) * b + j) * line..][..line];
                match &rounding {
                    None => row.copy_from_slice(from),
                    Some((scales, limit)) => cpu.simd(
                        #[inline(always)]
                        || {
                            let rounded = from.iter().zip(scales).map(|(x, scale)| {
                                let bits = clamp(x * scale, -limit, *limit).round_ties_even().to_bits();
                                f32::from_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff_0000)
                            });
                            if paired {
                                let halves = bytemuck::cast_slice_mut::<_, i16>(row);
                                halves.iter_mut().zip(rounded).for_each(|(to, x)| *to = short(x));
                            } else {
                                row.iter_mut().zip(rounded).for_each(|(to, x)| *to = x);
                            }
                        },
                    ),
                }
            }
        });
        Ok(Self { values, margin, strides })
    }

    fn offset(&self, sample: usize, cell: [isize; 3]) -> usize {
        let along = |axis: usize| self.margin.wrapping_add_signed(cell[axis]) * self.strides[axis + 1];
        sample * self.strides[0] + along(0) + along(1) + along(2)
    }
}

/// A small whole number, by an addition that the compiler vectorises where it does not a cast.
#[inline(always)]
fn short(whole: f32) -> i16 {
    (whole + 12_582_912.0).to_bits() as i16
}

/// The sample and the cell at each index from `first` on.
fn cells_from(first: usize, [a, b, c]: [usize; 3]) -> impl Iterator<Item = [usize; 4]> {
    let start = [first / (a * b * c), first / (b * c) % a, first / c % b, first % c];
    std::iter::successors(Some(start), move |&[sample, i, j, k]| {
        Some(match () {
            () if k + 1 < c => [sample, i, j, k + 1],
            () if j + 1 < b => [sample, i, j + 1, 0],
            () if i + 1 < a => [sample, i + 1, 0, 0],
            () => [sample + 1, 0, 0, 0],
        })
    })
}

/// `[tap 0, block, tap 1, tap 2, input, channel of the block]`.
fn pack(cpu: &Cpu, plan: &Plan, weights: &Tensor, taps: [Taps; 3], blocking: Blocking) -> Result<Tensor> {
    let ([n0, n1, n2], width) = (taps.map(|taps| taps.count as usize), blocking.width);
    let (blocks, size, [input_step, output_step]) =
        (blocking.padded / width, plan.convolution.size, plan.weight_strides());
    let mut packed = weights.engine().output(&[n0, blocks, n1, n2, plan.inputs, width])?;
    let slices = packed.host_mut().chunks_mut(n1 * n2 * plan.inputs * width).enumerate();
    let fill = |(index, slice): (usize, &mut [f32])| {
        let first = index % blocks * width;
        for (tap, matrix) in slice.chunks_mut(plan.inputs * width).enumerate() {
            let at = [index / blocks, tap / n2, tap % n2];
            let tap = (0..3).fold(0, |tap, a| tap * size + (taps[a].first + at[a] as i32 * taps[a].step) as usize);
            let source = &weights.host()[tap * plan.inputs * plan.outputs + first * output_step..];
            for (input, row) in matrix.chunks_mut(width).enumerate() {
                let (used, spare) = row.split_at_mut(width.min(plan.outputs - first));
                used.iter_mut().enumerate().for_each(|(i, to)| *to = source[input * input_step + i * output_step]);
                spare.fill(0.0);
            }
        }
    };
    if weights.count() > VALUES_PER_TASK {
        drop(cpu.map(slices, fill))
    } else {
        slices.for_each(fill)
    }
    Ok(packed)
}

/// Joins each two rows of whole weights into one row of pairs.
fn pair(packed: &Tensor) -> Result<Tensor> {
    let (mut paired, width) = (packed.engine().output(&[packed.count() / 2])?, packed.channels());
    let rows = bytemuck::cast_slice_mut::<_, [i16; 2]>(paired.host_mut()).chunks_mut(width);
    for (to, both) in rows.zip(packed.host().chunks(2 * width)) {
        to.iter_mut().enumerate().for_each(|(i, to)| *to = [both[i], both[width + i]].map(short));
    }
    Ok(paired)
}

pub fn convolve(
    cpu: &Cpu,
    plan: &Plan,
    x: &Tensor,
    weights: &Tensor,
    stages: Stages,
    result: &mut Tensor,
) -> Result<()> {
    let (convolution, blocking, results) = (plan.convolution, Blocking::new(cpu, plan.outputs), plan.results());
    let paired = stages.rounding.is_some() && plan.inputs.is_multiple_of(2) && can_pair(cpu);
    let input = Padded::new(cpu, x, convolution.size / 2, stages.rounding, paired)?;
    let (input_step, output_step) =
        if convolution.transposed { (1, convolution.stride) } else { (convolution.stride, 1) };
    let per_channel = |given: Option<&Tensor>, neutral: f32| {
        let mut values = given.map_or(Vec::new(), |tensor| tensor.host().to_vec());
        values.resize(blocking.padded, neutral);
        values.repeat(GROUP)
    };
    let (gains, bias) = (per_channel(stages.gains, 1.0), per_channel(stages.bias, 0.0));
    let (residual, address) = (stages.residual.map(Tensor::host), result.host_mut().as_mut_ptr().expose_provenance());
    for [_, p0, p1, p2] in cells_from(0, [output_step; 3]).take(output_step.pow(3)) {
        let phase = [p0, p1, p2];
        let whole = super::Convolution { stride: output_step, ..convolution };
        let taps = phase.map(|phase| whole.taps(phase));
        let extents: [usize; 3] = std::array::from_fn(|a| (plan.to[a] - phase[a]).div_ceil(output_step));
        let (cells, packed) =
            (plan.batch * extents.iter().product::<usize>(), pack(cpu, plan, weights, taps, blocking)?);
        let packed = if paired { pair(&packed)? } else { packed };
        let runs: Vec<_> = (0..taps[1].count as usize).map(|tap| tap * input.strides[2]).collect();
        let length = taps[2].count as usize * input.strides[3];
        let share = cells.div_ceil(cpu.threads()).next_multiple_of(GROUP / 4).clamp(1, CELLS_PER_TASK);
        cpu.map((0..cells).step_by(share), |first| {
            let (mut totals, mut walk) = (vec![0.0; GROUP * blocking.padded], cells_from(first, extents));
            let (mut rows, mut places, end) = ([0; GROUP], [0; GROUP], cells.min(first + share));
            for count in (first..end).step_by(GROUP).map(|start| GROUP.min(end - start)) {
                for (index, [sample, i, j, k]) in (0..count).zip(&mut walk) {
                    let cell = [i, j, k];
                    let corner = std::array::from_fn(|a| (cell[a] * input_step) as isize + taps[a].origin as isize);
                    rows[index] = input.offset(sample, corner);
                    places[index] =
                        results * (0..3).fold(sample, |at, a| at * plan.to[a] + cell[a] * output_step + phase[a]);
                }
                totals.fill(0.0);
                for (tap, vectors) in packed.host().chunks(runs.len() * length * blocking.padded).enumerate() {
                    Sums {
                        scalars: &input.values.host()[tap * input.strides[1]..],
                        rows: &rows[..count],
                        runs: &runs,
                        length,
                        scalar_step: 1,
                        vectors,
                        vector_steps: [blocking.width, runs.len() * length * blocking.width],
                        blocking,
                        totals: &mut totals,
                    }
                    .run(cpu, paired);
                }
                cpu.simd(
                    #[inline(always)]
                    || {
                        totals
                            .iter_mut()
                            .zip(&gains)
                            .zip(&bias)
                            .for_each(|((sum, gain), bias)| *sum = *sum * gain + bias);
                        if let Activation::Leaky(slope) = convolution.activation {
                            totals.iter_mut().for_each(|sum| *sum = leaky(*sum, slope));
                        }
                        for (sums, &place) in totals.chunks_mut(blocking.padded).zip(&places[..count]) {
                            let (values, gates) = sums.split_at_mut(results);
                            if let Activation::Gate(limit) = convolution.activation {
                                in_eights(values, &gates[..results], |value, gate| value * clamp(gate, -limit, limit));
                            }
                            if let Some(residual) = residual {
                                in_eights(values, &residual[place..][..results], |value, old| value + old);
                            }
                            let to = std::ptr::with_exposed_provenance_mut::<f32>(address).wrapping_add(place);
                            // SAFETY: the cell is inside the result, and no other task has it.
                            in_eights(unsafe { std::slice::from_raw_parts_mut(to, results) }, values, |_, value| value);
                        }
                    },
                );
            }
        });
    }
    Ok(())
}

/// The compiler's own vector loops start at lengths beyond a cell's few channels.
#[inline(always)]
fn in_eights(to: &mut [f32], from: &[f32], function: impl Fn(f32, f32) -> f32) {
    let ((to, to_rest), (from, from_rest)) = (to.as_chunks_mut::<8>(), from.as_chunks::<8>());
    for (to, from) in to.iter_mut().zip(from) {
        let (old, from) = (*to, *from);
        *to = std::array::from_fn(|i| function(old[i], from[i]));
        // Keeps the compiler from vectorising across chunks, with gathers.
        std::hint::black_box(());
    }
    to_rest.iter_mut().zip(from_rest).for_each(|(to, &from)| *to = function(*to, from));
}

/// The weights' gradient, as parts to be summed along the first axis. `plan` is not transposed.
pub fn correlate(cpu: &Cpu, plan: &Plan, x: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    let (size, stride, blocking) = (plan.convolution.size, plan.convolution.stride, Blocking::new(cpu, plan.outputs));
    let (input, [a, b, c]) = (Padded::new(cpu, x, size / 2, None, false)?, plan.to);
    let mut widened = None;
    if blocking.padded != plan.outputs {
        let wide = widened.insert(x.engine().zeros(&gradient.shape_with(4, blocking.padded))?);
        wide.paste(&[0; 5], gradient, &[0; 5], gradient.shape())?;
    }
    let gradient = widened.as_ref().unwrap_or(gradient).host();
    let (lines, length) = (plan.batch * a * b, size * plan.inputs);
    let share = lines.div_ceil((lines * c / 4096).clamp(1, 32));
    let mut parts = x.engine().output(&[lines.div_ceil(share), size, size * length * plan.outputs])?;
    let rows: Vec<_> = (0..size * length).map(|index| index / length * input.strides[2] + index % length).collect();
    cpu.map(parts.host_mut().chunks_mut(rows.len() * plan.outputs).enumerate(), |(index, part)| {
        let (first, tap) = (index / size * share, index % size);
        let corner = |[sample, _, i, j]: [usize; 4]| {
            sample * input.strides[0] + (i * stride + tap) * input.strides[1] + j * stride * input.strides[2]
        };
        let runs: Vec<_> = cells_from(first, [1, a, b]).take(share.min(lines - first)).map(corner).collect();
        let (mut totals, together) = (vec![0.0; rows.len() * blocking.padded], (128 / c).max(1));
        for (runs, line) in runs.chunks(together).zip((first..).step_by(together)) {
            Sums {
                scalars: input.values.host(),
                rows: &rows,
                runs,
                length: c,
                scalar_step: stride * plan.inputs,
                vectors: &gradient[line * c * blocking.padded..],
                vector_steps: [blocking.padded, blocking.width],
                blocking,
                totals: &mut totals,
            }
            .run(cpu, false);
        }
        for (to, from) in part.chunks_mut(plan.outputs).zip(totals.chunks(blocking.padded)) {
            to.copy_from_slice(&from[..plan.outputs]);
        }
    });
    Ok(parts)
}

/// The gate's result or, given the gradient of that, the gradient of both halves.
pub fn gate(cpu: &Cpu, both: &Tensor, gradient: Option<&Tensor>, limit: f32, result: &mut Tensor) {
    let (half, width) = (both.channels() / 2, result.channels());
    cpu.map(result.host_mut().chunks_mut(CELLS_PER_TASK * width).zip((0..).step_by(CELLS_PER_TASK)), |(to, first)| {
        let (both, gradient) = (both.host(), gradient.map(Tensor::host));
        cpu.simd(
            #[inline(always)]
            || {
                for (to, cell) in to.chunks_mut(width).zip(first..) {
                    let ((values, gates), (of_values, of_gates)) =
                        (both[2 * half * cell..][..2 * half].split_at(half), to.split_at_mut(half));
                    let factors = gradient.map_or(values, |gradient| &gradient[half * cell..][..half]);
                    in_eights(of_values, gates, |_, gate| clamp(gate, -limit, limit));
                    in_eights(of_values, factors, |gate, factor| factor * gate);
                    if gradient.is_some() {
                        in_eights(of_gates, gates, |_, gate| if gate.abs() <= limit { 1.0 } else { 0.0 });
                        in_eights(of_gates, values, |open, value| open * value);
                        in_eights(of_gates, factors, |slope, factor| slope * factor);
                    }
                }
            },
        );
    });
}
