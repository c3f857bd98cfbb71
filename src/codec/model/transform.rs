//! The transform's fitted bases, and what it needs to use a field's lack of divergence.

use bytemuck::{Pod, Zeroable};

use super::filter::Filter;
use super::{Offset, ball};
use crate::Result;
use crate::codec::format::bits::{Bits, expect};
use crate::codec::grid::{Grid, LANES, Triple, per_axis};

pub const HALF: usize = LANES / 2;
/// Coefficients fall into this many bands along each axis.
pub const BANDS: usize = 8;
/// The quantiser's step is a multiple of one over this.
pub const STEP_UNITS: f32 = 32.0;

/// A transform along each axis. Basis vector `2m + p` is even or odd as `p` is, so half of it says all.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Matrices {
    /// By axis, parity, `m` and cell.
    pub weights: [[[[f32; HALF]; HALF]; 2]; 3],
    /// The axis along which even coefficients come from the odd part of a line, and odd from even; or 3.
    pub swapped: u32,
}

/// How much of a guess to believe, for each band of coefficients.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Gains {
    pub gains: [f32; BANDS * BANDS * BANDS],
    /// The band of each coefficient along each axis.
    pub bands: [[u8; LANES]; 3],
}

/// The sum, over `terms` value planes, of a factor times the derivative along an axis.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Divergence {
    pub terms: u32,
    /// Cells this close to a face of the block get zero.
    pub margin: u32,
    pub planes: [u32; 3],
    pub axes: [u32; 3],
    pub factors: [f32; 3],
}

/// Central differences of order 2, 4, 6 and 8, for cells that far from the end of a block.
pub const DIFFERENCES: [[f32; 4]; 4] = [
    [0.5, 0.0, 0.0, 0.0],
    [2.0 / 3.0, -1.0 / 12.0, 0.0, 0.0],
    [0.75, -0.15, 1.0 / 60.0, 0.0],
    [0.8, -0.2, 4.0 / 105.0, -1.0 / 280.0],
];

/// A weight on the divergence at `offset` less that at `-offset`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Tap {
    pub offset: Offset,
    pub weight: f32,
}

pub const PROJECTION_REACH: i32 = 1;

/// The offsets of the filter that takes the divergence out of the component along `axis`.
pub fn projection_offsets(axis: usize) -> Vec<Offset> {
    ball(PROJECTION_REACH).into_iter().filter(|&o| o[axis] > 0).collect()
}

/// The orthonormal even or odd vectors along one axis, in folded coordinates. Each is stored as a direction in
/// the space that those before it leave, so that rounding cannot spoil orthogonality.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The vectors so far, then a basis of the rest.
    pub vectors: Vec<Vec<f64>>,
    pub settled: usize,
}

impl Frame {
    /// The even frame starts with the constant vector.
    pub fn new(n: usize, parity: usize) -> Self {
        let size = (n + 1 - parity) / 2;
        let vectors = (0..size).map(|i| (0..size).map(|j| f64::from(i == j)).collect()).collect();
        let mut frame = Self { vectors, settled: 0 };
        if parity == 0 {
            frame.settle((0..size).map(|i| 1.0 / fold_weight(n, i)).collect());
        }
        frame
    }

    /// Reflects the rest so that the next vector has this direction in them.
    pub fn settle(&mut self, mut direction: Vec<f64>) {
        let rest = &mut self.vectors[self.settled..];
        direction.resize(rest.len(), 0.0);
        let length = direction.iter().map(|d| d * d).sum::<f64>().sqrt();
        if length > 0.0 {
            direction[0] += length.copysign(direction[0]);
            let factor = 2.0 / direction.iter().map(|d| d * d).sum::<f64>();
            for cell in 0..rest[0].len() {
                let along = factor * rest.iter().zip(&direction).map(|(vector, d)| vector[cell] * d).sum::<f64>();
                rest.iter_mut().zip(&direction).for_each(|(vector, d)| vector[cell] -= along * d);
            }
        }
        self.settled += 1;
    }
}

/// What a folded coordinate gives to each of its cells: the middle of an odd line has only one.
pub fn fold_weight(n: usize, cell: usize) -> f64 {
    if 2 * cell + 1 == n { 1.0 } else { std::f64::consts::FRAC_1_SQRT_2 }
}

/// How a three-component field is free of divergence.
#[derive(Clone, Debug, Default)]
pub struct Solenoidal {
    /// The axis along which each component points.
    pub axes: Triple,
    /// Each component's factor in the divergence, for values in the field's own units.
    pub factors: [f32; 3],
    /// For the second and third component.
    pub gains: [Filter; 2],
    pub projections: [Filter; 3],
}

#[derive(Clone, Debug, Default)]
pub struct Transform {
    /// The directions of the even and of the odd [`Frame`] along each axis.
    pub directions: [[Vec<Filter>; 2]; 3],
    /// The quantiser's step for each component, in [`STEP_UNITS`].
    pub steps: Vec<usize>,
    pub solenoidal: Option<Solenoidal>,
}

impl Transform {
    pub fn transfer(&mut self, bits: &mut Bits, grid: &Grid, components: usize) -> Result<()> {
        for (axis, frames) in self.directions.iter_mut().enumerate() {
            for (parity, directions) in frames.iter_mut().enumerate() {
                let most = (grid.cube()[axis] + 1 - parity) / 2 + parity - 1;
                bits.list(directions, most, |bits, direction| direction.transfer(bits, HALF))?;
            }
        }
        bits.items(&mut self.steps, components, |bits, step| {
            bits.fixed(*step as u64, 8).map(|read| *step = read as usize)
        })?;
        if bits.flag(self.solenoidal.is_some())? {
            let solenoidal = self.solenoidal.get_or_insert_default();
            for (axis, factor) in solenoidal.axes.iter_mut().zip(&mut solenoidal.factors) {
                *axis = bits.count(*axis, 2)?;
                *factor = f32::from_bits(bits.fixed(factor.to_bits().into(), 32)? as u32);
            }
            solenoidal.gains.iter_mut().try_for_each(|gains| gains.transfer(bits, BANDS.pow(3)))?;
            solenoidal.projections.iter_mut().try_for_each(|filter| filter.transfer(bits, 9))?;
            expect(components == 3 && !grid.flat(), "its field cannot be free of divergence")?;
        }
        Ok(())
    }

    pub fn step(&self, component: usize) -> f32 {
        self.steps[component] as f32 / STEP_UNITS
    }

    /// The basis vectors along each axis, whole.
    pub fn bases(&self, cube: Triple) -> Bases {
        Bases(per_axis(|axis| {
            let n = cube[axis];
            let frames = [0, 1].map(|parity| {
                let mut frame = Frame::new(n, parity);
                self.directions[axis][parity].iter().for_each(|direction| frame.settle(direction.weights().collect()));
                frame
            });
            let vector = |k: usize| {
                let half = |i: usize| frames[k % 2].vectors[k / 2].get(i).map_or(0.0, |v| v * fold_weight(n, i));
                (0..n)
                    .map(|i| {
                        if 2 * i < n {
                            half(i)
                        } else if k.is_multiple_of(2) {
                            half(n - 1 - i)
                        } else {
                            -half(n - 1 - i)
                        }
                    })
                    .collect()
            };
            (0..n).map(vector).collect()
        }))
    }
}

/// By axis, vector and cell.
pub struct Bases([Vec<Vec<f64>>; 3]);

impl Bases {
    pub fn inverse(&self) -> Matrices {
        self.halves(1.0, 3)
    }

    pub fn forward(&self) -> Matrices {
        // Folding a line counts its middle cell twice.
        self.halves(0.5, 3)
    }

    /// Integrates along an axis, then transforms.
    pub fn integrating(&self, axis: usize) -> Matrices {
        let mut bases = Self(self.0.clone());
        for (k, vector) in bases.0[axis].iter_mut().enumerate() {
            let n = vector.len();
            let (mut integrated, mut later) = (vec![0.0; n], 0.0);
            // The constant of integration is unknown, and only the first vector sees it.
            for interval in (0..n - 1).rev().filter(|_| k > 0) {
                later += vector[interval + 1];
                quadrature(interval, n).for_each(|(cell, weight)| integrated[cell] += later * weight);
            }
            *vector = integrated;
        }
        bases.halves(0.5, axis as u32)
    }

    fn halves(&self, middle: f64, swapped: u32) -> Matrices {
        let mut matrices = Matrices { swapped, ..Matrices::zeroed() };
        for (weights, vectors) in matrices.weights.iter_mut().zip(&self.0) {
            for (k, vector) in vectors.iter().enumerate() {
                for cell in 0..vector.len().div_ceil(2) {
                    let factor = if 2 * cell + 1 == vector.len() { middle } else { 1.0 };
                    weights[k % 2][k / 2][cell] = (factor * vector[cell]) as f32;
                }
            }
        }
        matrices
    }
}

/// The weights that integrate from cell `interval` to the next: of order 8, or less toward the ends of a line.
fn quadrature(interval: usize, n: usize) -> impl Iterator<Item = (usize, f64)> {
    const CENTRAL: [&[f64]; 4] = [
        &[1.0, 1.0],
        &[-1.0, 13.0, 13.0, -1.0],
        &[11.0, -93.0, 802.0, 802.0, -93.0, 11.0],
        &[-191.0, 1879.0, -9531.0, 68323.0, 68323.0, -9531.0, 1879.0, -191.0],
    ];
    let reach = interval.min(n - 2 - interval).min(3);
    let (first, weights): (usize, &[f64]) = match reach {
        0 if n >= 4 && interval == 0 => (0, &[9.0, 19.0, -5.0, 1.0]),
        0 if n >= 4 => (n - 4, &[1.0, -5.0, 19.0, 9.0]),
        _ => (interval - reach, CENTRAL[reach]),
    };
    let total: f64 = weights.iter().sum();
    weights.iter().zip(first..).map(move |(weight, cell)| (cell, weight / total))
}

/// The band of coefficient `k` of `n`. Bands are narrow where gains change quickly, near zero.
pub fn band(k: usize, n: usize) -> usize {
    (BANDS * BANDS * k / n).isqrt()
}

impl Solenoidal {
    /// The divergence of the first `terms` components, in the steps of component `unit`.
    pub fn divergence(&self, terms: usize, unit: usize, steps: [f64; 3]) -> Divergence {
        let factor = |c: usize| f64::from(self.factors[c]) * steps[c];
        Divergence {
            terms: terms as u32,
            margin: if terms == 3 { 2 } else { 0 },
            planes: [0, 1, 2],
            axes: self.axes.map(|axis| axis as u32),
            factors: per_axis(|c| (factor(c) / factor(unit)) as f32).map(|f| if f.abs() < 1e9 { f } else { 0.0 }),
        }
    }

    pub fn gains(&self, component: usize, cube: Triple) -> Gains {
        let mut gains = Gains::zeroed();
        gains.gains.iter_mut().zip(self.gains[component - 1].weights()).for_each(|(slot, gain)| *slot = gain as f32);
        gains.bands = cube.map(|n| std::array::from_fn(|k| band(k.min(n - 1), n) as u8));
        gains
    }

    /// The filter's weights are for a divergence in the component's own steps, but it runs on one in the last's.
    pub fn projection(&self, component: usize, steps: [f64; 3]) -> Vec<Tap> {
        let units = f64::from(self.divergence(3, component, steps).factors[2]);
        let taps = projection_offsets(self.axes[component]).into_iter().zip(self.projections[component].weights());
        taps.map(|(offset, weight)| Tap { offset, weight: (units * weight) as f32 }).collect()
    }
}
