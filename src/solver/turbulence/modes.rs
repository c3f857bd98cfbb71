//! The Fourier modes that the two-thirds rule keeps.

use num_complex::Complex32;

use crate::Result;
use crate::device::zeroed;

/// The wavenumbers of a grid of `n`³ cells that are below `n / 3` along every axis, with `kz` not negative.
#[derive(Clone, Copy, Debug)]
pub struct Modes {
    pub n: usize,
    /// Modes along z: 0 to the highest.
    pub half: usize,
    /// Modes along x or y: 0 to the highest, then the lowest to -1.
    pub full: usize,
}

impl Modes {
    pub fn new(n: usize) -> Self {
        let half = n.div_ceil(3);
        Self { n, half, full: 2 * half - 1 }
    }

    #[inline(always)]
    pub fn wavenumber(&self, index: usize) -> i32 {
        let index = index as i32;
        index - if index < self.half as i32 { 0 } else { self.full as i32 }
    }

    /// Where a mode along x or y lies in a transform of `length` points.
    #[inline(always)]
    pub fn position(&self, index: usize, length: usize) -> usize {
        if index < self.half { index } else { index + length - self.full }
    }

    /// The values at one `ky`, laid out as `[kz][component][kx]`.
    pub fn slab(&self) -> usize {
        3 * self.half * self.full
    }

    /// A velocity of zero.
    pub fn allocate(&self) -> Result<Vec<Complex32>> {
        zeroed(self.full * self.slab())
    }

    /// Visits each value of the slab `y` with its squared wavenumber, and the modes that it and its conjugate make.
    #[inline(always)]
    pub fn visit<T>(&self, y: usize, mut slab: impl Iterator<Item = T>, mut visit: impl FnMut(T, i32, f64)) {
        for kz in (0..3 * self.half as i32).map(|row| row / 3) {
            let (across, copies) = (self.wavenumber(y).pow(2) + kz * kz, if kz == 0 { 1.0 } else { 2.0 });
            for (x, value) in (0..self.full).zip(&mut slab) {
                visit(value, across + self.wavenumber(x).pow(2), copies);
            }
        }
    }

    /// The same velocity on a finer grid.
    pub fn refine(&self, velocity: &[Complex32], finer: &Self) -> Result<Vec<Complex32>> {
        let mut refined = finer.allocate()?;
        for (y, slab) in velocity.chunks(self.slab()).enumerate() {
            let rows = refined[self.position(y, finer.full) * finer.slab()..].chunks_mut(finer.full);
            slab.chunks(self.full).zip(rows).for_each(|(from, to)| self.spread(from, to));
        }
        Ok(refined)
    }

    /// Puts the modes along x into a longer line, with zeros for the others.
    pub fn spread(&self, modes: &[Complex32], line: &mut [Complex32]) {
        let negative = self.position(self.half, line.len());
        line[..self.half].copy_from_slice(&modes[..self.half]);
        line[self.half..negative].fill(Complex32::ZERO);
        line[negative..].copy_from_slice(&modes[self.half..]);
    }

    #[inline(always)]
    pub fn curl(&self, y: usize, velocity: &[Complex32], vorticity: &mut [Complex32]) {
        vorticity.copy_from_slice(velocity);
        self.map_vectors(y, vorticity, |[kx, ky, kz], [u, v, w]| {
            let times_i = |z: Complex32| Complex32::new(-z.im, z.re);
            [times_i(w * ky - v * kz), times_i(u * kz - w * kx), times_i(v * kx - u * ky)]
        });
    }

    /// Removes the divergence of a slab, and scales it.
    #[inline(always)]
    pub fn project(&self, y: usize, slab: &mut [Complex32], scale: f32) {
        self.map_vectors(y, slab, |[kx, ky, kz], [u, v, w]| {
            let along = (u * kx + v * ky + w * kz) * (kx * kx + ky * ky + kz * kz).max(1.0).recip();
            [(u - along * kx) * scale, (v - along * ky) * scale, (w - along * kz) * scale]
        });
    }

    #[inline(always)]
    fn map_vectors(&self, y: usize, slab: &mut [Complex32], map: impl Fn([f32; 3], [Complex32; 3]) -> [Complex32; 3]) {
        let (ky, full) = (self.wavenumber(y) as f32, self.full);
        for (kz, rows) in slab.chunks_mut(3 * full).enumerate() {
            let (u, rest) = rows.split_at_mut(full);
            let (v, w) = rest.split_at_mut(full);
            for (x, ((u, v), w)) in u.iter_mut().zip(v).zip(w).enumerate() {
                [*u, *v, *w] = map([self.wavenumber(x) as f32, ky, kz as f32], [*u, *v, *w]);
            }
        }
    }
}
