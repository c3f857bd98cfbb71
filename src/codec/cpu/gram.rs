//! Samples of planes, and their weighted Gram matrices, each entry summed in the order of the samples.

use super::lanes::lanes;
use super::scratch::Plane;
use crate::codec::backend::{Column, Gram, Probe};
use crate::codec::grid::LANES;

const ROWS: usize = 4;
const COLUMNS: usize = 8;
/// Samples that are widened at a time, so that they stay in cache.
const STRETCH: usize = 32;

/// Planes have `rows` rows for each tile.
pub fn sample(planes: &[Plane], rows: u32, probes: &[Probe], columns: &[Column], samples: &mut [f32]) {
    let source = |column: &Column| (planes[column.plane as usize].rows().as_flattened(), column.offset as isize);
    let sources: Vec<_> =
        columns.iter().map(|column| (source(column), u32::from(column.relative != 0).wrapping_neg())).collect();
    for (probe, sample) in probes.iter().zip(samples.chunks_mut(columns.len())) {
        let cell = (probe.tile * rows) as usize * LANES + probe.cell as usize;
        for (value, &((plane, offset), relative)) in sample.iter_mut().zip(&sources) {
            *value = plane[cell.wrapping_add_signed(offset)] - f32::from_bits(plane[cell].to_bits() & relative);
        }
    }
}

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
    // By block of columns, then by sample.
    let [mut plain, mut weighted] = [(); 2].map(|()| vec![[[0.0; COLUMNS]; STRETCH]; padded / COLUMNS]);
    let (mut filter, mut copies) = (gram.filter.to_vec(), vec![0.0; STRETCH * padded]);
    filter.resize(padded, 0.0);
    for stretch in samples.chunks(STRETCH * pitch) {
        let (mut weights, mut count) = ([0.0; STRETCH], 0);
        for (sample, copy) in stretch.chunks(pitch).zip(copies.chunks_exact_mut(padded)) {
            copy[..gram.columns].copy_from_slice(&sample[gram.first..][..gram.columns]);
        }
        for (own, copy) in weights.iter_mut().zip(copies.chunks_exact(padded)).take(stretch.len().div_ceil(pitch)) {
            *own = weight(gram, filter.as_chunks().0, copy);
        }
        for (&weight, copy) in weights.iter().zip(copies.chunks_exact(padded)).filter(|(weight, _)| **weight > 0.0) {
            for ((plain, weighted), values) in plain.iter_mut().zip(&mut weighted).zip(copy.as_chunks::<COLUMNS>().0) {
                let values: [f64; COLUMNS] = lanes!(|c| values[c].into());
                (plain[count % STRETCH], weighted[count % STRETCH]) =
                    (values, lanes!(|c| f64::from(weight) * values[c]));
            }
            count += 1;
        }
        for i in (0..gram.columns).step_by(ROWS) {
            let (weighted, half) = (&weighted[i / COLUMNS][..count], i / ROWS % (COLUMNS / ROWS));
            for (j, plain) in plain.iter().enumerate().take((i + ROWS).div_ceil(COLUMNS)) {
                let sums = sums[i * padded + j * COLUMNS..].as_chunks_mut::<COLUMNS>().0;
                let place = |r: usize| r * padded / COLUMNS;
                let (mut a, mut b, mut c, mut d) = (sums[0], sums[place(1)], sums[place(2)], sums[place(3)]);
                for (plain, weighted) in plain.iter().zip(weighted) {
                    let weighted = &weighted.as_chunks::<ROWS>().0[half];
                    a = lanes!(|x| weighted[0].mul_add(plain[x], a[x]));
                    b = lanes!(|x| weighted[1].mul_add(plain[x], b[x]));
                    c = lanes!(|x| weighted[2].mul_add(plain[x], c[x]));
                    d = lanes!(|x| weighted[3].mul_add(plain[x], d[x]));
                }
                (sums[0], sums[place(1)], sums[place(2)], sums[place(3)]) = (a, b, c, d);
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
