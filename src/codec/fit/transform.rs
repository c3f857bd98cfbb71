//! Fits the transform's bases: the eigenvectors of the covariance of a tile's lines, strongest first.

use nalgebra::DMatrix;

use super::{Study, probes, solve};
use crate::Result;
use crate::codec::backend::{Sampler, mode};
use crate::codec::batch::Batch;
use crate::codec::exact::log2;
use crate::codec::grid::per_axis;
use crate::codec::model::filter::{Filter, MAX_PRECISION};
use crate::codec::model::transform::{Frame, fold_weight};

/// The variance below which a coefficient costs next to nothing.
const NOISE: f64 = 0.05;

/// The lines along each axis, summed over components.
pub struct Lines {
    grams: [DMatrix<f64>; 3],
    cells: f64,
}

impl Lines {
    pub fn new(batch: &Batch) -> Self {
        Self { grams: batch.subject.grid.cube().map(|n| DMatrix::zeros(n, n)), cells: 0.0 }
    }

    /// Adds a component that has been loaded.
    pub fn add(&mut self, batch: &mut Batch, component: usize, study: &Study) -> Result<()> {
        let (grid, plane) = (batch.subject.grid, batch.pass(component).values[0]);
        let tiles = study.tiles(batch, component, |_| true);
        let cells = study.cells(&tiles, mode::TRANSFORM);
        self.cells += cells;
        for axis in (0..3).skip(grid.flat().into()) {
            let offsets: Vec<_> =
                (0..grid.cube()[axis] as i32).map(|i| per_axis(|a| if a == axis { i } else { 0 })).collect();
            let count = study.samples(cells / 64.0, 8192 / batch.subject.cells.len().min(4));
            let probes = probes::surrounded(&tiles, mode::TRANSFORM, grid.tile[1], &offsets, count);
            if !probes.is_empty() {
                let columns: Vec<_> =
                    offsets.iter().map(|&offset| probes::column(plane, offset, grid.tile[1], true)).collect();
                batch.backend.sample(&probes, Sampler::Planes(&columns))?;
                let gram = solve::plain(columns.len(), count);
                self.grams[axis] += solve::matrix(batch.backend, &gram)? * (cells / count as f64);
            }
        }
        Ok(())
    }

    pub fn directions(&self) -> [[Vec<Filter>; 2]; 3] {
        self.grams.each_ref().map(|gram| [0, 1].map(|parity| directions(gram, parity, self.cells)))
    }
}

/// `gram` is `cells` times the covariance of the lines.
fn directions(gram: &DMatrix<f64>, parity: usize, cells: f64) -> Vec<Filter> {
    let n = gram.nrows();
    let mut frame = Frame::new(n, parity);
    let rest = frame.vectors[frame.settled..].to_vec();
    if rest.len() < 2 || gram.trace() <= 0.0 {
        return Vec::new();
    }
    let unfolded = |vector: &Vec<f64>| {
        let sides = vector
            .iter()
            .enumerate()
            .flat_map(|(i, v)| [(i, v * fold_weight(n, i)), (n - 1 - i, [1.0, -1.0][parity] * v * fold_weight(n, i))]);
        // The middle of an odd line is its own mirror image.
        sides.take(n).collect::<Vec<_>>()
    };
    let covariance = solve::combined(gram, &rest.iter().map(unfolded).collect::<Vec<_>>()) / cells;
    let Some(eigen) = covariance.try_symmetric_eigen(f64::EPSILON, 1000) else { return Vec::new() };
    let mut order: Vec<_> = (0..rest.len()).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let variance = |k: usize| eigen.eigenvalues[order[k]].max(0.0) + NOISE;
    let directions = (0..rest.len() - 1).map(|k| {
        // An error in a direction leaks a strong coefficient into weaker ones, which then cost more.
        let leaks = (k + 1..rest.len()).map(|j| variance(k) / variance(j) + variance(j) / variance(k) - 2.0);
        let sensitivity = leaks.sum::<f64>() / (rest.len() - k) as f64 * cells / n as f64 / 12.0;
        let precision = ((0.5 * log2(sensitivity.max(1.0))) as u32).clamp(3, MAX_PRECISION);
        let cell = |i: usize| {
            rest.iter().zip(eigen.eigenvectors.column(order[k])).map(|(vector, weight)| weight * vector[i]).sum::<f64>()
        };
        let wanted: Vec<_> = (0..rest[0].len()).map(cell).collect();
        let along = |vector: &Vec<f64>| vector.iter().zip(&wanted).map(|(a, b)| a * b).sum::<f64>();
        let direction = Filter::rounded(frame.vectors[frame.settled..].iter().map(along), precision);
        frame.settle(direction.weights().collect());
        direction
    });
    directions.collect()
}
