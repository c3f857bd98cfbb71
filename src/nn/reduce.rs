//! Reductions along an axis, in a fixed order on each device.

use super::{KERNELS, Tensor, VALUES_PER_TASK};
use crate::Result;
use crate::device::Processor;
use crate::device::cuda::{Launch, arguments};

/// What a reduction finds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Fold {
    Sum,
    SumOfSquares,
    /// The largest absolute value. NaNs are passed over.
    Peak,
}

/// Long axes are reduced in pieces of about this many values, which keeps sums accurate and all cores busy.
const PIECE: usize = 1 << 13;

impl Tensor {
    /// The axis stays, with one entry.
    pub fn fold(&self, fold: Fold, axis: usize) -> Result<Self> {
        let [before, length, after] = self.around(axis)?;
        let piece = (PIECE / after).max(256).min(length);
        let pieces = length.div_ceil(piece);
        let mut result = self.engine().output(&self.shape_with(axis, pieces))?;
        match self.engine().processor() {
            Processor::Cpu(cpu) => {
                let (values, share) = (self.host(), (VALUES_PER_TASK / (piece * after)).max(1));
                cpu.map(result.host_mut().chunks_mut(share * after).zip((0..).step_by(share)), |(totals, first)| {
                    for (totals, index) in totals.chunks_mut(after).zip(first..) {
                        let (row, start) = (index / pieces, index % pieces * piece);
                        let values = &values[(row * length + start) * after..][..piece.min(length - start) * after];
                        cpu.simd(
                            #[inline(always)]
                            || match fold {
                                Fold::Sum => fold_rows(values, totals, |x| x, |a, b| a + b),
                                Fold::SumOfSquares => fold_rows(values, totals, |x| x * x, |a, b| a + b),
                                Fold::Peak => fold_rows(values, totals, f32::abs, |a, b| if b > a { b } else { a }),
                            },
                        );
                    }
                });
            }
            Processor::Gpu(gpu) => {
                // A block's threads lie across `width` results, and `depth` of them share each.
                let across = after.next_power_of_two().min(32);
                let depth = (256 / across).min(piece.div_ceil(8).next_power_of_two());
                let layers = (256 / (across * depth)).min(64);
                let launch = Launch {
                    threads: [across, depth, layers],
                    ..Launch::linear((before * pieces * after.div_ceil(across)).div_ceil(layers), 0)
                };
                let (from, to, extents) = (self.address(), result.address(), [before, length, after, piece]);
                // SAFETY: the extents are those of the two tensors.
                unsafe { gpu.launch(&KERNELS, c"fold", launch, arguments![from, to, extents, fold])? };
            }
        }
        if pieces == 1 { Ok(result) } else { result.fold(if fold == Fold::Peak { fold } else { Fold::Sum }, axis) }
    }

    /// One result for each entry of the last axis.
    pub fn fold_channels(&self, fold: Fold) -> Result<Self> {
        let channels = self.channels();
        self.reshape(&[self.count() / channels, channels])?.fold(fold, 0)?.reshape(&[channels])
    }

    pub fn fold_all(&self, fold: Fold) -> Result<Self> {
        self.reshape(&[self.count()])?.fold(fold, 0)
    }

    /// Undoes a broadcast from `shape`, by summing.
    pub fn sum_to(&self, shape: &[usize]) -> Result<Self> {
        let added = self.shape().len().saturating_sub(shape.len());
        let summed = |axis: usize| axis < added || shape[axis - added] == 1;
        let (mut result, mut before, mut axis) = (self.clone(), 1, 0);
        while axis < self.shape().len() {
            let end = (axis..self.shape().len()).find(|&a| summed(a) != summed(axis)).unwrap_or(self.shape().len());
            let length: usize = self.shape()[axis..end].iter().product();
            if !summed(axis) {
                before *= length;
            } else if length > 1 {
                result = result.reshape(&[before, length, result.count() / (before * length)])?.fold(Fold::Sum, 1)?;
            }
            axis = end;
        }
        result.reshape(shape)
    }
}

#[inline(always)]
fn fold_rows(values: &[f32], totals: &mut [f32], term: impl Fn(f32) -> f32, join: impl Fn(f32, f32) -> f32) {
    const WIDE: usize = 64;
    let add_row =
        |totals: &mut [f32], row: &[f32]| totals.iter_mut().zip(row).for_each(|(t, &x)| *t = join(*t, term(x)));
    totals.fill(0.0);
    let width = totals.len();
    if 2 * width > WIDE || values.len() < 4 * WIDE {
        return values.chunks(width).for_each(|row| add_row(totals, row));
    }
    // Several short rows side by side fill the SIMD registers.
    let wide = &mut [0.0; WIDE][..WIDE / width * width];
    values.chunks(wide.len()).for_each(|rows| add_row(wide, rows));
    wide.chunks(width).for_each(|row| totals.iter_mut().zip(row).for_each(|(t, &x)| *t = join(*t, x)));
}
