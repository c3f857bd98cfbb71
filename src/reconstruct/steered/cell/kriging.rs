//! A cell's kriging in the steered metric, and its gradient. `cuda/steered/kriging.cuh` is its twin.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use super::edges::{Cell, ENTRY, Edges, apply};
use super::lanes::{K, Lanes, Row, dot, loader};
use super::network::Heads;
use crate::reconstruct::steered::nodes::Symmetric;

/// The untrained mixture of the five metrics.
const PRIOR: [f32; 5] = [0.2, 0.7, 0.1, 0.003, 0.01];
const NUGGET: f32 = 3e-3;
/// The least nugget, as a share of a point's distance. Any smaller would drown in the system's rounding.
const RELATIVE_NUGGET: f32 = 4e-6;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Kriging {
    /// The metric times each offset.
    stretched: [Row; 3],
    /// The coordinates that the network adds.
    learned: [Row; 8],
    to_cell: Row,
    between: [Row; K],
    /// Each column of the system as its turn in the elimination found it, and that over its pivot.
    columns: [Row; K],
    multipliers: [Row; K],
    inverse_pivots: Row,
    weights: Row,
    /// The first lane holds the kriging variance.
    variance: Row,
}

#[inline(always)]
fn metrics(cell: &Cell) -> [Symmetric; 5] {
    let (u, mut square) = (cell.wide, [0.0; 6]);
    for (a, b) in [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)] {
        square[ENTRY[a][b]] = (0..3).map(|k| u[ENTRY[a][k]] * u[ENTRY[k][b]]).sum();
    }
    [cell.fine, u, square, [1.0, 1.0, 1.0, 0.0, 0.0, 0.0], [u[0], u[1], u[2], 0.0, 0.0, 0.0]]
}

/// exp(4 tanh(x / 2)), and its derivative.
#[inline(always)]
fn factor<S: Simd>(simd: S, x: &Row) -> (Lanes<S>, Lanes<S>) {
    let s = Lanes::load(simd, x).sigmoid();
    let factor = (s * 8.0 - 4.0).exp();
    (factor, factor * (s - s * s) * 8.0)
}

impl Kriging {
    /// The correction to the cell's state. `heads` must be zero unless the cell is steered.
    #[inline(always)]
    pub fn forward<S: Simd>(&mut self, simd: S, edges: &Edges, heads: &Heads) -> [f32; 5] {
        let (load, mut metric) = (loader(simd), [0.0; 6]);
        for ((part, prior), factor) in metrics(&edges.cell).iter().zip(PRIOR).zip(factor(simd, &heads.cell).0.1.0) {
            metric.iter_mut().zip(part).for_each(|(sum, entry)| *sum += prior * factor * entry);
        }
        self.stretched = apply(simd, &metric, &edges.offsets);
        let learned = if edges.cell.steered != 0 { 8 } else { 0 };
        for c in 0..5 {
            let mut sum = Lanes::splat(simd, 0.0);
            for (mix, vector) in heads.mix.iter().zip(&edges.vectors) {
                sum = load(mix).mul_add(load(&vector[c]), sum);
            }
            self.learned[c] = sum.1;
        }
        self.learned[5..].copy_from_slice(&heads.extra);
        let square = dot(simd, &edges.offsets, &self.stretched) + dot(simd, &self.learned, &self.learned);
        let to_cell = (square + 1.0).sqrt();
        let nugget = (factor(simd, &heads.nugget).0 * NUGGET).max(to_cell * RELATIVE_NUGGET).1;
        self.to_cell = to_cell.1;

        for k in 0..K {
            let mut square = Lanes::splat(simd, 1.0);
            for (d, stretched) in edges.offsets.iter().zip(&self.stretched) {
                square = (load(d) - d.0[k]).mul_add(load(stretched) - stretched.0[k], square);
            }
            for z in &self.learned[..learned] {
                square = (load(z) - z.0[k]).mul_add(load(z) - z.0[k], square);
            }
            let between = square.at_least(1.0).sqrt();
            self.between[k] = between.1;
            self.columns[k] = (to_cell - between + (self.to_cell.0[k] - 1.0)).1;
            self.columns[k].0[k] += nugget.0[k];
        }
        self.eliminate(simd);
        let solution = self.solve(simd, Row([1.0; K]));
        self.variance.0[0] = solution.sum().recip();
        let weights = solution * self.variance.0[0];
        self.weights = weights.1;

        let mut coefficients = [Row::ZERO; 6];
        for (a, coefficient) in coefficients.iter_mut().enumerate() {
            let weighted = load(&heads.weighted[a]) + if a == 0 { 2.0 } else { 0.0 };
            *coefficient = load(&heads.plain[a]).scale_add(1.0 / K as f32, weighted * weights).1;
        }
        let mut correction = [0.0; 5];
        for (c, correction) in correction.iter_mut().enumerate() {
            let mut sum = Lanes::splat(simd, 0.0);
            for (coefficient, vector) in coefficients.iter().zip(&edges.vectors) {
                sum = load(coefficient).mul_add(load(&vector[c]), sum);
            }
            *correction = edges.cell.scale * sum.sum();
        }
        correction
    }

    /// Gauss-Jordan elimination without pivoting, two columns at a time. By symmetry, a pivot's row is its column.
    #[inline(always)]
    fn eliminate<S: Simd>(&mut self, simd: S) {
        let load = loader(simd);
        for first in (0..K).step_by(2) {
            let mut pair = [load(&self.columns[first]), load(&self.columns[first + 1])];
            for (earlier, multipliers) in self.columns[..first].iter().zip(&self.multipliers) {
                pair[0] = load(multipliers).scale_add(earlier.0[first], pair[0]);
                pair[1] = load(multipliers).scale_add(earlier.0[first + 1], pair[1]);
            }
            self.pivot(first, pair[0]);
            self.pivot(first + 1, load(&self.multipliers[first]).scale_add(self.columns[first].0[first + 1], pair[1]));
        }
    }

    #[inline(always)]
    fn pivot<S: Simd>(&mut self, k: usize, column: Lanes<S>) {
        self.columns[k] = column.1;
        self.inverse_pivots.0[k] = self.columns[k].0[k].recip();
        self.multipliers[k] = (column * -self.inverse_pivots.0[k]).1;
        self.multipliers[k].0[k] = 0.0;
    }

    #[inline(always)]
    fn solve<S: Simd>(&self, simd: S, mut right: Row) -> Lanes<S> {
        for (k, multipliers) in self.multipliers.iter().enumerate() {
            right = Lanes::load(simd, multipliers).scale_add(right.0[k], Lanes::load(simd, &right)).1;
        }
        Lanes::load(simd, &right) * Lanes::load(simd, &self.inverse_pivots)
    }

    /// The variance of the estimate of a quantity, with the variogram's scale fitted to its values at the points.
    #[inline(always)]
    pub fn variance<S: Simd>(&self, simd: S, values: &Row) -> f32 {
        let values = Lanes::load(simd, values);
        let deviations = values - (values * Lanes::load(simd, &self.weights)).sum();
        (self.solve(simd, deviations.1) * deviations).sum() * self.variance.0[0] / (K - 1) as f32
    }

    /// Writes the heads' gradient, given that of the correction.
    #[inline(always)]
    pub fn backward<S: Simd>(&self, simd: S, edges: &Edges, heads: &Heads, gradient: [f32; 5], d: &mut Heads) {
        let (load, zero) = (loader(simd), Lanes::splat(simd, 0.0));
        let (weights, mut by_weight) = (load(&self.weights), zero);
        for (a, vector) in edges.vectors.iter().enumerate() {
            let mut along = zero;
            for (component, gradient) in vector.iter().zip(gradient) {
                along = load(component).scale_add(gradient * edges.cell.scale, along);
            }
            (d.weighted[a], d.plain[a]) = ((along * weights).1, (along * (1.0 / K as f32)).1);
            by_weight = along.mul_add(load(&heads.weighted[a]) + if a == 0 { 2.0 } else { 0.0 }, by_weight);
        }
        // The system's gradient is minus the outer product of this and the weights.
        let adjoint = self.solve(simd, (by_weight - (by_weight * weights).sum()).1);
        d.nugget = (adjoint * weights * factor(simd, &heads.nugget).1 * -NUGGET).1;

        let (mut tensions, mut own) = ([Row::ZERO; K], adjoint / load(&self.to_cell) * -1.0);
        for (k, tension) in tensions.iter_mut().enumerate() {
            *tension = (adjoint.scale_add(self.weights.0[k], weights * adjoint.1.0[k]) / load(&self.between[k])).1;
            own = own + load(tension);
        }
        let mut pulls = [Row::ZERO; 11];
        for (pull, coordinate) in pulls.iter_mut().zip(edges.offsets.iter().chain(&self.learned)) {
            let mut others = zero;
            for (tension, at) in tensions.iter().zip(coordinate.0) {
                others = load(tension).scale_add(at, others);
            }
            *pull = (own * load(coordinate) - others).1;
        }
        for (mix, vector) in d.mix.iter_mut().zip(&edges.vectors) {
            *mix = dot(simd, vector, &pulls[3..8]).1;
        }
        d.extra.copy_from_slice(&pulls[8..]);
        let slopes = factor(simd, &heads.cell).1.1;
        for (k, metric) in metrics(&edges.cell).iter().enumerate() {
            d.cell.0[k] = 0.5 * PRIOR[k] * slopes.0[k] * dot(simd, &pulls, &apply(simd, metric, &edges.offsets)).sum();
        }
    }
}
