//! Weighted Gram matrices of samples, each entry summed in the order of the samples.

use super::lanes::lanes;
use crate::codec::backend::Gram;

const ROWS: usize = 4;
const COLUMNS: usize = 8;
/// Samples that are widened at a time, so that they stay in cache.
const STRETCH: usize = 32;

#[inline(always)]
fn weight(gram: &Gram, filter: &[[f32; COLUMNS]], sample: &[f32]) -> f32 {
    // Each sum is taken as eight interleaved ones, so that it need not wait on itself.
    let (mut residuals, mut sizes) = ([0.0f32; COLUMNS], [0.0f32; COLUMNS]);
    for (weights, values) in filter.iter().zip(sample.as_chunks::<COLUMNS>().0) {
        residuals = lanes!(|i| weights[i].mul_add(values[i], residuals[i]));
        sizes = lanes!(|i| sizes[i] + values[i].abs());
    }
    let (residual, size) =
        (residuals.iter().fold(0.0, |sum: f32, part| sum + part), sizes.iter().fold(0.0, |sum, part| sum + part));
    let weight = 1.0 / (gram.spread.mul_add(size / gram.columns as f32, residual.abs()) + gram.floor);
    if weight > 0.0 { weight } else { 0.0 }
}

/// The matrix of some samples, each `pitch` floats long. Its rows are padded to a multiple of `COLUMNS`.
#[inline(always)]
pub fn part(gram: &Gram, samples: &[f32], pitch: usize) -> Vec<f64> {
    let padded = gram.columns.next_multiple_of(COLUMNS);
    let mut sums = vec![0.0; padded * padded];
    let (mut plain, mut weighted) = (vec![0.0; STRETCH * padded], vec![0.0; STRETCH * padded]);
    let (mut filter, mut copy) = (gram.filter.to_vec(), vec![0.0; padded]);
    filter.resize(padded, 0.0);
    for stretch in samples.chunks(STRETCH * pitch) {
        let mut count = 0;
        for sample in stretch.chunks(pitch).map(|sample| &sample[gram.first..][..gram.columns]) {
            copy[..gram.columns].copy_from_slice(sample);
            let weight = f64::from(weight(gram, filter.as_chunks().0, &copy));
            if weight > 0.0 {
                for ((plain, weighted), &value) in
                    plain[count * padded..].iter_mut().zip(&mut weighted[count * padded..]).zip(&copy)
                {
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
pub fn total(columns: usize, parts: &[Vec<f64>]) -> Vec<f64> {
    let mut total = vec![0.0; columns * columns];
    for part in parts {
        for (sums, row) in total.chunks_mut(columns).zip(part.chunks(columns.next_multiple_of(COLUMNS))) {
            sums.iter_mut().zip(row).for_each(|(sum, entry)| *sum += entry);
        }
    }
    total
}
