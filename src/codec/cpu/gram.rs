//! Weighted Gram matrices of samples, each entry summed in the order of the samples.

use super::lanes::lanes;
use crate::codec::backend::Gram;

const ROWS: usize = 4;
const COLUMNS: usize = 8;
/// Samples that are widened at a time, so that they stay in cache.
const STRETCH: usize = 32;

#[inline(always)]
fn weight(gram: &Gram, sample: &[f32]) -> f32 {
    let residual = gram.filter.iter().zip(sample).fold(0.0, |sum, (weight, &value)| weight.mul_add(value, sum));
    let size = sample.iter().fold(0.0, |sum, value| sum + value.abs());
    let weight = 1.0 / (gram.spread.mul_add(size / sample.len() as f32, residual.abs()) + gram.floor);
    if weight > 0.0 { weight } else { 0.0 }
}

/// The matrix of some samples, each `pitch` floats long. Its rows are padded to a multiple of `COLUMNS`.
#[inline(always)]
pub fn part(gram: &Gram, samples: &[f32], pitch: usize) -> Vec<f64> {
    let padded = gram.columns.next_multiple_of(COLUMNS);
    let mut sums = vec![0.0; padded * padded];
    let (mut plain, mut weighted) = (vec![0.0; STRETCH * padded], vec![0.0; STRETCH * padded]);
    for stretch in samples.chunks(STRETCH * pitch) {
        let mut count = 0;
        for sample in stretch.chunks(pitch).map(|sample| &sample[gram.first..][..gram.columns]) {
            let weight = f64::from(weight(gram, sample));
            if weight > 0.0 {
                for ((plain, weighted), &value) in plain[count * padded..].iter_mut().zip(&mut weighted[count * padded..]).zip(sample) {
                    (*plain, *weighted) = (f64::from(value), weight * f64::from(value));
                }
                count += 1;
            }
        }
        for i in (0..gram.columns).step_by(ROWS) {
            for j in (0..i + ROWS).step_by(COLUMNS) {
                let mut block: [[f64; COLUMNS]; ROWS] = lanes!(|r| lanes!(|c| sums[(i + r) * padded + j + c]));
                for (plain, weighted) in plain.chunks_exact(padded).zip(weighted.chunks_exact(padded)).take(count) {
                    let (plain, weighted) = (&plain[j..j + COLUMNS], &weighted[i..i + ROWS]);
                    for r in 0..ROWS {
                        block[r] = lanes!(|c| weighted[r].mul_add(plain[c], block[r][c]));
                    }
                }
                (0..ROWS).for_each(|r| sums[(i + r) * padded + j..][..COLUMNS].copy_from_slice(&block[r]));
            }
        }
    }
    sums
}

/// Adds up the parts of one matrix, in order.
pub fn total(columns: usize, parts: &[Vec<f64>]) -> impl Iterator<Item = f64> {
    let padded = columns.next_multiple_of(COLUMNS);
    (0..columns * columns).map(move |at| parts.iter().fold(0.0, |sum, part| sum + part[at / columns * padded + at % columns]))
}
