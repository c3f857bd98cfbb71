//! Three-dimensional transforms that skip the modes that are dropped, and never hold a whole physical field.
//!
//! A slab at one `ky` is transformed along x. A plane at one x is then transformed along y and z, multiplied and
//! transformed back while it is in cache. Along z, two neighbouring rows share a complex transform.

use std::sync::Arc;

use ndarray::{Array4, ArrayView3, ArrayViewMut3, Axis};
use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};
use transpose::transpose;

use super::modes::Modes;
use crate::Result;
use crate::device::{Cpu, zeroed};

/// Pairs of rows that are transformed along z together: a cache line of each column.
const PAIRS: usize = 4;
/// Lines are this much further apart than their length, so that a column does not fall in one cache set.
const PADDING: usize = 8;

pub struct Transform {
    plan: Plan,
    /// Velocity and vorticity as `[ky][component][x][kz]`.
    mixed: Array4<Complex32>,
}

struct Plan {
    cpu: Cpu,
    modes: Modes,
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
}

/// One thread's buffers.
struct Worker<'a> {
    plan: &'a Plan,
    slab: Vec<Complex32>,
    /// For each component, a padded line for each `kz`.
    lines: Vec<Vec<Complex32>>,
    /// For each component, [`PAIRS`] lines along z.
    rows: Vec<Vec<Complex32>>,
    scratch: Vec<Complex32>,
}

impl Transform {
    pub fn new(cpu: &Cpu, modes: Modes) -> Result<Self> {
        let (mut planner, Modes { n, half, full }) = (FftPlanner::new(), modes);
        let mixed = Array4::from_shape_vec([full, 6, n, half], zeroed(full * 6 * n * half)?).expect("it fits");
        let (forward, inverse) = (planner.plan_fft_forward(n), planner.plan_fft_inverse(n));
        Ok(Self { plan: Plan { cpu: cpu.clone(), modes, forward, inverse }, mixed })
    }

    /// Writes the velocity on the grid, as `[component][x][y][z]`.
    pub fn write_grid(&mut self, velocity: &[Complex32], grid: &mut Array4<f32>) -> Result<()> {
        self.start(velocity, 3)?;
        let planes = self.mixed.axis_iter_mut(Axis(2)).zip(grid.axis_iter_mut(Axis(1)));
        let outcome = self.plan.share(planes, |worker, (mixed, mut plane)| {
            worker.load_plane(&mixed, 3);
            for (c, mut component) in plane.outer_iter_mut().enumerate() {
                for (y, row) in component.outer_iter_mut().enumerate() {
                    if y % (2 * PAIRS) == 0 {
                        worker.rows_to_grid(c, y);
                    }
                    let pairs = &worker.rows[c][y / 2 % PAIRS * row.len()..];
                    row.into_iter().zip(pairs).for_each(|(value, pair)| *value = [pair.re, pair.im][y % 2]);
                }
            }
        });
        outcome.map(drop)
    }

    /// Starts to transform a velocity on the grid. [`Transform::finish`] gives its modes.
    pub fn start_from_grid(&mut self, grid: &Array4<f32>) -> Result<()> {
        let planes = self.mixed.axis_iter_mut(Axis(2)).zip(grid.axis_iter(Axis(1)));
        let outcome = self.plan.share(planes, |worker, (mut mixed, plane): (_, ArrayView3<f32>)| {
            let n = plane.len_of(Axis(1));
            for (c, y) in (0..3).flat_map(|c| (0..n).step_by(2 * PAIRS).map(move |y| (c, y))) {
                for (row, y) in worker.rows[c].chunks_mut(n).zip((y..n).step_by(2)) {
                    for (z, pair) in row.iter_mut().enumerate() {
                        *pair = Complex32::new(plane[[c, y, z]], plane[[c, y + 1, z]]);
                    }
                }
                worker.rows_from_grid(c, y);
            }
            worker.store_plane(&mut mixed);
        });
        outcome.map(drop)
    }

    /// Starts to transform velocity × vorticity, and returns the largest velocity component.
    pub fn start_advection(&mut self, velocity: &[Complex32]) -> Result<f32> {
        self.start(velocity, 6)?;
        let peaks = self.plan.share(self.mixed.axis_iter_mut(Axis(2)), |worker, mut mixed| {
            let (Plan { cpu, modes, .. }, mut peak) = (worker.plan, 0);
            worker.load_plane(&mixed, 6);
            for y in (0..modes.n).step_by(2 * PAIRS) {
                (0..6).for_each(|c| worker.rows_to_grid(c, y));
                let used = modes.n * PAIRS.min((modes.n - y) / 2);
                let mut rows = worker.rows.iter_mut().map(|row| bytemuck::cast_slice_mut(&mut row[..used]));
                let [u, v, w, a, b, c] = std::array::from_fn(|_| rows.next().expect("six components"));
                peak = peak.max(cpu.simd(
                    #[inline(always)]
                    || cross(u, v, w, [a, b, c]),
                ));
                (0..3).for_each(|c| worker.rows_from_grid(c, y));
            }
            worker.store_plane(&mut mixed);
            peak
        })?;
        Ok(f32::from_bits(peaks.into_iter().fold(0, u32::max)))
    }

    /// Hands `take` each slab's index, its one of `targets`, and its modes without their divergence.
    pub fn finish<T: Send>(
        &mut self,
        targets: impl Iterator<Item = T>,
        take: impl Fn(usize, T, &[Complex32]) + Sync,
    ) -> Result<()> {
        let modes @ Modes { n, half, full } = self.plan.modes;
        let slabs = self.mixed.outer_iter().zip(targets).enumerate();
        let outcome = self.plan.share(slabs, |Worker { plan, slab, lines, scratch, .. }, (y, (mixed, target))| {
            let lines = &mut lines[0][..n * half];
            for (c, component) in mixed.outer_iter().take(3).enumerate() {
                transpose(component.as_slice().expect("rows follow each other"), lines, half, n);
                plan.forward.process_with_scratch(lines, scratch);
                for (line, row) in lines.chunks(n).zip(slab.chunks_mut(full).skip(c).step_by(3)) {
                    row[..half].copy_from_slice(&line[..half]);
                    row[half..].copy_from_slice(&line[modes.position(half, n)..]);
                }
            }
            plan.cpu.simd(
                #[inline(always)]
                || modes.project(y, slab, 0.5 / (n as f32).powi(3)),
            );
            take(y, target, slab);
        });
        outcome.map(drop)
    }

    /// Transforms the velocity along x and, for six components, its curl.
    fn start(&mut self, velocity: &[Complex32], components: usize) -> Result<()> {
        let modes @ Modes { n, half, full } = self.plan.modes;
        let slabs = self.mixed.outer_iter_mut().zip(velocity.chunks(modes.slab())).enumerate();
        let outcome =
            self.plan.share(slabs, |Worker { plan, slab, lines, scratch, .. }, (y, (mut mixed, velocity))| {
                let lines = &mut lines[0][..n * half];
                plan.cpu.simd(
                    #[inline(always)]
                    || modes.curl(y, velocity, slab),
                );
                for (c, component) in mixed.outer_iter_mut().take(components).enumerate() {
                    let rows = if c < 3 { velocity } else { &slab[..] }.chunks(full).skip(c % 3).step_by(3);
                    rows.zip(lines.chunks_mut(n)).for_each(|(row, line)| modes.spread(row, line));
                    plan.inverse.process_with_scratch(lines, scratch);
                    transpose(lines, component.into_slice().expect("rows follow each other"), n, half);
                }
            });
        outcome.map(drop)
    }
}

impl Plan {
    /// Runs `work` on every item in parallel, with few sets of buffers.
    fn share<T: Send, R: Send>(
        &self,
        items: impl Iterator<Item = T>,
        work: impl Fn(&mut Worker, T) -> R + Sync,
    ) -> Result<Vec<R>> {
        let mut batches: Vec<Vec<T>> = (0..self.cpu.threads()).map(|_| Vec::new()).collect();
        let (Modes { n, half, .. }, items) = (self.modes, items.collect::<Vec<_>>());
        let count = items.len();
        items.into_iter().enumerate().for_each(|(index, item)| batches[index * self.cpu.threads() / count].push(item));
        let scratch = self.forward.get_inplace_scratch_len().max(self.inverse.get_inplace_scratch_len());
        let results = self.cpu.map(batches.into_iter().filter(|batch| !batch.is_empty()), |batch| {
            let mut worker = Worker {
                plan: self,
                slab: zeroed(self.modes.slab())?,
                lines: (0..6).map(|_| zeroed(half * (n + PADDING))).collect::<Result<_>>()?,
                rows: (0..6).map(|_| zeroed(PAIRS * n)).collect::<Result<_>>()?,
                scratch: zeroed(scratch)?,
            };
            Ok(batch.into_iter().map(|item| work(&mut worker, item)).collect::<Vec<_>>())
        });
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

impl Worker<'_> {
    /// Transforms a plane along y, into `lines`.
    fn load_plane(&mut self, mixed: &ArrayViewMut3<Complex32>, components: usize) {
        let modes @ Modes { n, half, .. } = self.plan.modes;
        for (component, lines) in mixed.axis_iter(Axis(1)).zip(&mut self.lines).take(components) {
            for (y, row) in component.outer_iter().enumerate() {
                let column = lines[modes.position(y, n)..].iter_mut().step_by(n + PADDING);
                column.zip(row.to_slice().expect("kz is fastest")).for_each(|(to, from)| *to = *from);
            }
            for line in lines.chunks_mut(n + PADDING) {
                line[half..modes.position(half, n)].fill(Complex32::ZERO);
                self.plan.inverse.process_with_scratch(&mut line[..n], &mut self.scratch);
            }
        }
    }

    /// Transforms three components of `lines` back along y.
    fn store_plane(&mut self, mixed: &mut ArrayViewMut3<Complex32>) {
        let modes @ Modes { n, .. } = self.plan.modes;
        for (mut component, lines) in mixed.axis_iter_mut(Axis(1)).zip(&mut self.lines).take(3) {
            for line in lines.chunks_mut(n + PADDING) {
                self.plan.forward.process_with_scratch(&mut line[..n], &mut self.scratch);
            }
            for (y, row) in component.outer_iter_mut().enumerate() {
                let column = lines[modes.position(y, n)..].iter().step_by(n + PADDING);
                column.zip(row.into_slice().expect("kz is fastest")).for_each(|(from, to)| *to = *from);
            }
        }
    }

    /// Transforms the rows from `y` on along z. Each of `rows` gets one in its real part and the next in its other.
    fn rows_to_grid(&mut self, c: usize, y: usize) {
        let Modes { n, half, .. } = self.plan.modes;
        let rows = &mut self.rows[c][..n * PAIRS.min((n - y) / 2)];
        for (pair, row) in rows.chunks_exact_mut(n).enumerate() {
            let mut column = self.lines[c][y + 2 * pair..].chunks(n + PADDING).map(|line| (line[0], line[1]));
            let (positive, rest) = row.split_at_mut(half);
            let (dropped, negative) = rest.split_at_mut(n + 1 - 2 * half);
            let (a, b) = column.next().expect("there is a mean");
            positive[0] = Complex32::new(a.re, b.re);
            for ((up, down), (a, b)) in positive[1..].iter_mut().zip(negative.iter_mut().rev()).zip(column) {
                (*up, *down) = (Complex32::new(a.re - b.im, a.im + b.re), Complex32::new(a.re + b.im, b.re - a.im));
            }
            dropped.fill(Complex32::ZERO);
        }
        self.plan.inverse.process_with_scratch(rows, &mut self.scratch);
    }

    /// The way back, which doubles the values.
    fn rows_from_grid(&mut self, c: usize, y: usize) {
        let Modes { n, half, .. } = self.plan.modes;
        let rows = &mut self.rows[c][..n * PAIRS.min((n - y) / 2)];
        self.plan.forward.process_with_scratch(rows, &mut self.scratch);
        for (pair, row) in rows.chunks_exact(n).enumerate() {
            let part = |line: &mut [Complex32], up: Complex32, down: Complex32| {
                (line[0], line[1]) = (up + down.conj(), Complex32::new(up.im + down.im, down.re - up.re));
            };
            let mut column = self.lines[c][y + 2 * pair..].chunks_mut(n + PADDING);
            part(column.next().expect("there is a mean"), row[0], row[0]);
            row[1..half].iter().zip(row.iter().rev()).zip(column).for_each(|((up, down), line)| part(line, *up, *down));
        }
    }
}

/// Replaces the velocity by its cross product with the vorticity, and returns the bits of its largest component.
#[inline(always)]
fn cross(u: &mut [f32], v: &mut [f32], w: &mut [f32], [a, b, c]: [&[f32]; 3]) -> u32 {
    let (count, mut peak) = (u.len(), 0);
    let (v, w, a, b, c) = (&mut v[..count], &mut w[..count], &a[..count], &b[..count], &c[..count]);
    for i in 0..count {
        peak = peak.max(u[i].abs().to_bits()).max(v[i].abs().to_bits()).max(w[i].abs().to_bits());
        (u[i], v[i], w[i]) = (v[i] * c[i] - w[i] * b[i], w[i] * a[i] - u[i] * c[i], u[i] * b[i] - v[i] * a[i]);
    }
    peak
}
