//! The classical interpolations that a learned method has to beat. They run on the CPU, on one rank.

use nalgebra::{SMatrix, SVector};

use super::tree::{Position, Search, Tree};
use super::work::shares;
use crate::Result;
use crate::device::Cpu;
use crate::error::require;

const KRIGING_POINTS: usize = 64;
/// Kriging's variogram is the square root of this plus the squared distance.
const CORE: f64 = 4.0;

/// Known points, each with as many groups of five values.
pub struct Interpolation<'a> {
    pub cpu: Cpu,
    pub points: &'a [Position],
    pub groups: &'a [Vec<[f64; 5]>],
}

impl Interpolation<'_> {
    /// Each group's values at the cells.
    pub fn nearest(&self, cells: &[Position]) -> Result<Vec<Vec<[f64; 5]>>> {
        self.blend::<1>(cells, |_, _| [1.0])
    }

    /// Local ordinary kriging.
    pub fn kriging(&self, cells: &[Position]) -> Result<Vec<Vec<[f64; 5]>>> {
        self.blend::<KRIGING_POINTS>(cells, |cell, points| {
            let variogram =
                |a: Position, b: Position| (0..3).fold(CORE, |s, i| s + f64::from(a[i] - b[i]).powi(2)).sqrt();
            let to_cell = points.map(|point| variogram(cell, point));
            let entry = |j: usize, k: usize| to_cell[j] + to_cell[k] - variogram(points[j], points[k]) - CORE.sqrt();
            // Cholesky's method reads only the lower half.
            let system =
                SMatrix::<f64, KRIGING_POINTS, KRIGING_POINTS>::from_fn(|j, k| if j < k { 0.0 } else { entry(j, k) });
            let weights =
                system.cholesky().map_or(SVector::repeat(1.0), |factors| factors.solve(&SVector::repeat(1.0)));
            (weights / weights.sum()).into()
        })
    }

    fn blend<const N: usize>(
        &self,
        cells: &[Position],
        weigh: impl Fn(Position, [Position; N]) -> [f64; N] + Sync,
    ) -> Result<Vec<Vec<[f64; 5]>>> {
        require!(
            self.points.len() >= N,
            "only {} cells are known, and this method needs at least {N}",
            self.points.len()
        );
        let tree = Tree::new(self.points);
        let parts = self.cpu.map(shares(cells.len(), 1024), |part| {
            let (mut search, mut results) = (Search::new(&tree.groups), vec![Vec::new(); self.groups.len()]);
            for &cell in &cells[part] {
                let nearest = search.nearest::<N>(cell).1.map(|number| number as usize);
                let weights = weigh(cell, nearest.map(|number| self.points[number]));
                for (result, values) in results.iter_mut().zip(self.groups) {
                    result.push(std::array::from_fn(|c| {
                        nearest.iter().zip(weights).map(|(&j, w)| w * values[j][c]).sum()
                    }));
                }
            }
            results
        });
        Ok((0..self.groups.len()).map(|group| parts.iter().flat_map(|part| &part[group]).copied().collect()).collect())
    }
}
