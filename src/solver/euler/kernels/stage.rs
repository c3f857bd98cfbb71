//! One Runge-Kutta stage on the CPU. A tile marches along x, so that each face is computed once.

use std::mem::swap;

use super::flux::{Gas, State, Weno, hllc_between, keep_positive, rotation, wave_rate, wave_speeds};
use super::{Block, Stage, Survey};
use crate::Result;
use crate::device::vector::{Kernel, MAX_LANES, Vector};
use crate::device::zeroed;

/// A tile's cells along y and z. Its rows stay in the first-level cache, and its planes in the second.
pub const TILE: [usize; 2] = [16, 128];
/// Leaves room for the cells at both ends of a row, and for the last vector's overhang.
const ROW_VALUES: usize = TILE[1] + MAX_LANES + 16;

type Row<T> = [[T; ROW_VALUES]; 5];

/// What one row of faces hands to the next along its axis.
struct Carry<'a, T> {
    /// The states at the upper faces of the cells last reconstructed.
    high: &'a mut Row<T>,
    /// The fluxes at their lower faces.
    flux: &'a mut Row<T>,
}

pub struct Tile<'a>(pub &'a Stage, pub Block);

impl Kernel for Tile<'_> {
    type Output = Result<Survey>;

    #[inline(always)]
    fn run<V: Vector>(self, zero: V) -> Result<Survey> {
        // Stores to the fields cannot alias a local copy, so its members stay in registers.
        let (stage, block) = (&{ *self.0 }, self.1);
        let ([x0, y0, z], [nx, ny, length]) = (block.start.map(|i| i as isize), block.shape);
        let mut memory = zeroed::<V::Element>((2 * ny + 9) * 5 * ROW_VALUES)?;
        let aligned = memory.as_ptr().align_offset(64);
        let (between, rows) = memory[aligned..].as_chunks_mut().0.split_at_mut(6);
        let mut rows = rows.as_chunks_mut().0.iter_mut();
        let mut row = || rows.next().expect("the memory holds every row");
        let mut carries: Vec<_> = (0..ny + 2).map(|_| Carry { high: row(), flux: row() }).collect();
        let [along_x @ .., along_y, spare] = &mut carries[..] else { unreachable!() };
        let (low, change, mut survey) = (row(), row(), Survey::default());
        let mut rows = Rows { stage, length, zero, between };

        // Two passes before the first cell prime each carry. Their fluxes and changes are never used.
        for x in x0 - 2..x0 + nx as isize {
            for y in y0 - 2..y0 + ny as isize {
                let passes = [y >= y0, x >= x0];
                for axis in (0..2).filter(|&axis| passes[axis]) {
                    let carry = if axis == 0 { &mut along_x[(y - y0) as usize] } else { &mut *along_y };
                    let (next, first) =
                        if axis == 0 { ([x + 1, y, z], x < x0 - 1) } else { ([x, y + 1, z], y < y0 - 1) };
                    // SAFETY: by `Stage`'s contract, for cells within one of the block.
                    unsafe { rows.reconstruct(axis, next, length, low, spare.high) };
                    if !first {
                        unsafe { rows.fluxes(axis, next, length, carry.high, (low, 0), spare.flux) };
                    }
                    if passes == [true; 2] {
                        rows.accumulate(axis, carry.flux, spare.flux, change);
                    }
                    swap(carry, spare);
                }
                if passes == [true; 2] {
                    unsafe { rows.reconstruct(2, [x, y, z - 1], length + 2, low, spare.high) };
                    unsafe { rows.fluxes(2, [x, y, z], length + 1, spare.high, (low, 1), spare.flux) };
                    unsafe { rows.update([x, y, z], change, spare.flux, &mut low[0]) };
                    survey.note(&low[0][..length], stage.numbering.of([x, y, z]));
                }
            }
        }
        Ok(survey)
    }
}

/// The passes over a row of cells. Scratch rows hold their components in a cell's order.
struct Rows<'a, V: Vector> {
    stage: &'a Stage,
    length: usize,
    zero: V,
    /// What one pass leaves for the next. A long chain of operations stalls a core, and two short ones do not.
    between: &'a mut [[V::Element; ROW_VALUES]],
}

impl<V: Vector> Rows<'_, V> {
    #[inline(always)]
    fn keep<const N: usize>(&mut self, values: [V; N], z: usize) {
        for (value, row) in values.into_iter().zip(&mut self.between[..N]) {
            Self::write(value, row, z);
        }
    }

    #[inline(always)]
    fn kept<const N: usize>(&self, z: usize) -> [V; N] {
        let mut values = [self.zero; N];
        for (value, row) in values.iter_mut().zip(&self.between[..N]) {
            *value = self.read(row, z);
        }
        values
    }

    #[inline(always)]
    fn face(&self, row: &Row<V::Element>, order: [usize; 5], z: usize) -> State<V> {
        let mut state = [self.zero; 5];
        for (value, c) in state.iter_mut().zip(order) {
            *value = self.read(&row[c], z);
        }
        state
    }

    #[inline(always)]
    fn read(&self, row: &[V::Element; ROW_VALUES], z: usize) -> V {
        // SAFETY: every pass ends within `TILE[1] + 2` values, rounded up to whole vectors.
        unsafe { self.zero.load(row.as_ptr().add(z)) }
    }

    #[inline(always)]
    fn write(value: V, row: &mut [V::Element; ROW_VALUES], z: usize) {
        // SAFETY: as in `read`.
        unsafe { value.store(row.as_mut_ptr().add(z)) }
    }

    #[inline(always)]
    unsafe fn reconstruct(
        &mut self,
        axis: usize,
        first: [isize; 3],
        count: usize,
        low: &mut Row<V::Element>,
        high: &mut Row<V::Element>,
    ) {
        let stride = self.stage.input.strides[axis];
        for c in 0..5 {
            let cells = self.stage.input.at::<V::Element>(c, first);
            for z in (0..count).step_by(V::LANES) {
                self.keep(unsafe { self.stencil(cells.add(z), stride) }.weights(), z);
            }
            for z in (0..count).step_by(V::LANES) {
                let faces = unsafe { self.stencil(cells.add(z), stride) }.faces(self.kept(z));
                Self::write(faces.0, &mut low[c], z);
                Self::write(faces.1, &mut high[c], z);
            }
        }
    }

    #[inline(always)]
    unsafe fn stencil(&self, middle: *const V::Element, stride: isize) -> Weno<V> {
        let mut cells = [self.zero; 5];
        for (k, value) in cells.iter_mut().enumerate() {
            *value = unsafe { self.zero.load(middle.offset((k as isize - 2) * stride)) };
        }
        Weno::new(cells)
    }

    /// The fluxes at the lower faces of the cells from `first` on, whose own states start `skip` values into `low`.
    #[inline(always)]
    unsafe fn fluxes(
        &mut self,
        axis: usize,
        first: [isize; 3],
        count: usize,
        high: &Row<V::Element>,
        (low, skip): (&Row<V::Element>, usize),
        flux: &mut Row<V::Element>,
    ) {
        let (order, stage) = (rotation(axis), self.stage);
        for z in (0..count).step_by(V::LANES) {
            let (left, right) = (self.face(high, order, z), self.face(low, order, z + skip));
            let (l, r) = (Gas::new(&left, stage.gamma), Gas::new(&right, stage.gamma));
            let [sl, sr] = wave_speeds((&left, &l), (&right, &r), stage.gamma);
            self.keep([l.velocity[0], l.pressure, r.velocity[0], r.pressure, sl, sr], z);
        }
        for z in (0..count).step_by(V::LANES) {
            let (left, right) = (self.face(high, order, z), self.face(low, order, z + skip));
            let [ul, pl, ur, pr, sl, sr] = self.kept(z);
            let face = hllc_between((&left, ul, pl), (&right, ur, pr), [sl, sr]);
            for c in 0..5 {
                Self::write(face[c], &mut flux[order[c]], z);
            }
        }
        if stage.guarded == 0 {
            return;
        }
        for z in (0..count).step_by(V::LANES) {
            let (mut face, mut left, mut right) = (self.face(flux, order, z), [self.zero; 5], [self.zero; 5]);
            for c in 0..5 {
                let cell = unsafe { stage.input.at::<V::Element>(order[c], first).add(z) };
                left[c] = unsafe { self.zero.load(cell.offset(-stage.input.strides[axis])) };
                right[c] = unsafe { self.zero.load(cell) };
            }
            keep_positive(&mut face, &left, &right, stage.gamma, stage.courant[axis]);
            for c in 0..5 {
                Self::write(face[c], &mut flux[order[c]], z);
            }
        }
    }

    #[inline(always)]
    fn accumulate(&self, axis: usize, below: &Row<V::Element>, above: &Row<V::Element>, change: &mut Row<V::Element>) {
        for z in (0..self.length).step_by(V::LANES) {
            for c in 0..5 {
                let sum = if axis == 0 { self.zero } else { self.read(&change[c], z) };
                let inflow = self.read(&below[c], z) - self.read(&above[c], z);
                Self::write(inflow.scale_add(self.stage.courant[axis], sum), &mut change[c], z);
            }
        }
    }

    /// Adds the fluxes along z, and writes the row's new states and their wave rates.
    #[inline(always)]
    unsafe fn update(
        &self,
        first: [isize; 3],
        change: &Row<V::Element>,
        flux: &Row<V::Element>,
        rates: &mut [V::Element; ROW_VALUES],
    ) {
        let stage = &self.stage;
        let mut rows = [[std::ptr::null_mut::<V::Element>(); 3]; 5];
        for (c, row) in rows.iter_mut().enumerate() {
            *row = [stage.base.at(c, first), stage.input.at(c, first), stage.output.at(c, first)];
        }
        for z in (0..self.length).step_by(V::LANES) {
            let mut q = [self.zero; 5];
            for (c, [base, input, output]) in rows.into_iter().enumerate() {
                let inflow = self.read(&flux[c], z) - self.read(&flux[c], z + 1);
                let change = inflow.scale_add(stage.courant[2], self.read(&change[c], z));
                let (base, input) = unsafe { (self.zero.load(base.add(z)), self.zero.load(input.add(z))) };
                q[c] = (input - base + change).scale_add(stage.weight, base);
                unsafe { q[c].store_first(self.length - z, output.add(z)) };
            }
            Self::write(wave_rate(&q, stage.gamma, stage.inverse_spacing), rates, z);
        }
    }
}
