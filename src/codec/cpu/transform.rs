//! The separable transform of a tile, in place. A line is folded into its even and odd parts, which halves the work.

use super::Job;
use super::isa::Isa;
use super::lanes::{Row, add_scaled, lanes, pinned};
use super::scratch::Aligned;
use super::vector::Floats;
use crate::codec::grid::LANES;
use crate::codec::model::transform::{HALF, Matrices};

type Half = [f32; HALF];
type Weights = [[Half; HALF]; 2];

/// Fills a line past its end with its reflection.
#[inline(always)]
fn mirror(index: usize, n: usize) -> usize {
    let within = index % (2 * n);
    within.min(2 * n - 1 - within)
}

/// Sums of `count` rows, `sum[m] = weights[m] . rows`, two at a time so that the adders stay busy.
#[inline(always)]
fn combine(weights: &[Half; HALF], rows: &[Row; HALF], count: usize, sums: &mut [Row; HALF], outputs: usize) {
    for (weights, sums) in weights.as_chunks::<2>().0.iter().zip(sums.as_chunks_mut::<2>().0).take(outputs.div_ceil(2))
    {
        let (mut first, mut second) = ([0.0; LANES], [0.0; LANES]);
        for (i, row) in rows.iter().enumerate().take(count) {
            add_scaled(&mut first, weights[0][i], row);
            add_scaled(&mut second, weights[1][i], row);
        }
        *sums = [first, second];
    }
}

fn transposed(weights: &Weights) -> Weights {
    lanes!(|parity| lanes!(|i| lanes!(|k| weights[parity][k][i])))
}

/// Room for one line of rows, folded.
type Folded = [[Row; HALF]; 2];

#[inline(always)]
fn folded(room: &mut Aligned) -> &mut [Folded; 2] {
    bytemuck::from_bytes_mut(bytemuck::cast_slice_mut(room.rows_mut::<LANES>()))
}

#[inline(always)]
fn analyse_across(
    rows: &mut [Row],
    stride: usize,
    n: usize,
    weights: &Weights,
    swapped: bool,
    [parts, sums]: &mut [Folded; 2],
) {
    let half = n.div_ceil(2);
    for i in 0..half {
        let (a, b) = (&rows[i * stride], &rows[(n - 1 - i) * stride]);
        parts[usize::from(swapped)][i] = lanes!(|x| a[x] + b[x]);
        parts[usize::from(!swapped)][i] = lanes!(|x| a[x] - b[x]);
    }
    for parity in 0..2 {
        combine(&weights[parity], &parts[parity], half, &mut sums[parity], half);
    }
    (0..n).for_each(|k| rows[k * stride] = sums[k % 2][k / 2]);
}

/// Only the first `used` coefficients may differ from zero.
#[inline(always)]
fn synthesise_across(
    rows: &mut [Row],
    stride: usize,
    n: usize,
    used: usize,
    weights: &Weights,
    [parts, sums]: &mut [Folded; 2],
) {
    (0..used).for_each(|k| parts[k % 2][k / 2] = rows[k * stride]);
    for parity in 0..2 {
        combine(&weights[parity], &parts[parity], (used + 1 - parity) / 2, &mut sums[parity], n.div_ceil(2));
    }
    for i in 0..n.div_ceil(2) {
        let (even, odd) = (&sums[0][i], &sums[1][i]);
        rows[(n - 1 - i) * stride] = lanes!(|x| even[x] - odd[x]);
        rows[i * stride] = lanes!(|x| even[x] + odd[x]);
    }
}

/// For two rows at once, the even and odd sums of `inputs[i]` times `weights[i]`.
#[inline(always)]
fn combine_along(weights: &Weights, inputs: &[[Half; 2]; 2]) -> [[Half; 2]; 2] {
    let [mut a, mut b, mut c, mut d] = [[0.0; HALF]; 4];
    // Keeps the inputs in memory, from where a broadcast is one instruction.
    let inputs = pinned(inputs);
    for i in 0..HALF {
        add_scaled(&mut a, inputs[0][0][i], &weights[0][i]);
        add_scaled(&mut b, inputs[0][1][i], &weights[1][i]);
        add_scaled(&mut c, inputs[1][0][i], &weights[0][i]);
        add_scaled(&mut d, inputs[1][1][i], &weights[1][i]);
    }
    [[a, b], [c, d]]
}

#[inline(always)]
fn analyse_along<S: Isa>(isa: S, rows: &mut [Row], n: usize, weights: &Weights, swapped: bool) {
    for pair in rows.chunks_mut(2) {
        let mut parts = [[[0.0; HALF]; 2]; 2];
        for (row, parts) in pair.iter().zip(&mut parts) {
            let front = Floats::<S, 2>::load(isa, row);
            let back = match n.checked_sub(HALF) {
                Some(first) => Floats::load(isa, &row[first..]).reversed(),
                None => Floats::load(isa, &std::array::from_fn::<_, HALF, _>(|i| row[(n - 1).saturating_sub(i)])),
            };
            (parts[usize::from(swapped)], parts[usize::from(!swapped)]) =
                ((front + back).array(), (front - back).array());
        }
        for (row, [even, odd]) in pair.iter_mut().zip(&combine_along(weights, &parts)) {
            let pairs: [[f32; 2]; HALF] = lanes!(|m| [even[m], odd[m]]);
            *row = bytemuck::cast(pairs);
        }
    }
}

#[inline(always)]
fn synthesise_along(rows: &mut [Row], n: usize, weights: &Weights) {
    for pair in rows.chunks_mut(2) {
        let mut parts = [[[0.0; HALF]; 2]; 2];
        for (row, parts) in pair.iter().zip(&mut parts) {
            *parts = [lanes!(|m| row[2 * m]), lanes!(|m| row[2 * m + 1])];
        }
        for (row, [even, odd]) in pair.iter_mut().zip(&combine_along(weights, &parts)) {
            let (front, back): (Half, Half) = (lanes!(|i| even[i] + odd[i]), lanes!(|i| even[i] - odd[i]));
            *row = bytemuck::cast([front, lanes!(|i| if n == LANES { back[HALF - 1 - i] } else { 0.0 })]);
            if n < LANES {
                (0..n / 2).for_each(|i| row[(n - 1 - i) % LANES] = back[i % HALF]);
            }
        }
    }
}

/// The row of a tile's plane that stands at (z, y) of the transform.
#[inline(always)]
fn source_row(job: &Job, z: usize, y: usize) -> usize {
    let [depth, height, _] = job.tile.extents();
    if job.room.flat != 0 {
        mirror(z * job.room.cube[1] as usize + y, height)
    } else {
        mirror(z, depth) * height + mirror(y, height)
    }
}

#[inline(always)]
pub fn analyse<S: Isa>(isa: S, job: &mut Job, guess: bool, matrices: &Matrices) {
    let ([nz, ny, nx], width) = (job.room.cube.map(|n| n as usize), job.tile.size[2] as usize);
    let whole = job.tile.rows() == nz * ny && width == nx;
    let sources: Vec<_> = (0..if whole { 0 } else { nz * ny }).map(|row| source_row(job, row / ny, row % ny)).collect();
    let rows = &mut (if guess { &mut *job.extra[1] } else { &mut *job.values })[..nz * ny];
    if job.tile.coding.mixed != 0 && !guess {
        // A masked cell repeats the one above it.
        let mut above = [0.0; LANES];
        for row in &mut rows[..job.tile.rows()] {
            above = lanes!(|x| if row[x].is_nan() { above[x] } else { row[x] });
            *row = above;
        }
    }
    // No row comes from a later one.
    for (row, &source) in sources.iter().enumerate().rev() {
        rows[row] = lanes!(|x| if x < nx { rows[source][mirror(x, width)] } else { 0.0 });
    }
    let swapped = |axis: u32| matrices.swapped == axis;
    let (along, mut room) = (transposed(&matrices.weights[2]), Aligned::new(4 * HALF * LANES));
    for plane in rows.chunks_mut(ny) {
        analyse_along(isa, plane, nx, &along, swapped(2));
        analyse_across(plane, 1, ny, &matrices.weights[1], swapped(1), folded(&mut room));
    }
    for y in 0..if job.room.flat == 0 { ny } else { 0 } {
        analyse_across(&mut rows[y..], ny, nz, &matrices.weights[0], swapped(0), folded(&mut room));
    }
}

#[inline(always)]
pub fn synthesise<S: Isa>(isa: S, job: &mut Job, matrices: &Matrices) {
    let ([nz, ny, nx], [depth, height, _]) = (job.room.cube.map(|n| n as usize), job.tile.extents());
    let rows = &mut job.values[..nz * ny];
    let ([across_z, across_y], mut room) =
        ([&transposed(&matrices.weights[0]), &transposed(&matrices.weights[1])], Aligned::new(4 * HALF * LANES));
    let mut planes = 0;
    for (z, plane) in rows.chunks_mut(ny).enumerate() {
        let mut used = ny;
        while used > 0 && Floats::<S>::load(isa, &plane[used - 1]).equal(0.0).ballot() == u32::MAX {
            used -= 1;
        }
        if used > 0 {
            synthesise_along(&mut plane[..used], nx, &matrices.weights[2]);
            synthesise_across(plane, 1, ny, used, across_y, folded(&mut room));
            planes = z + 1;
        }
    }
    if job.room.flat == 0 {
        for y in 0..ny {
            synthesise_across(&mut rows[y..], ny, nz, planes, across_z, folded(&mut room));
        }
        for z in 1..if height < ny { depth } else { 0 } {
            rows.copy_within(z * ny..z * ny + height, z * height);
        }
    }
}
