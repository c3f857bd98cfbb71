//! How a grid is shared among ranks.

use super::ghosted::GHOSTS;
use super::kernels::{Block, GPU_TILE};
use super::{Boundary, Domain};
use crate::{Error, Result};

/// One rank's box in a Cartesian decomposition.
pub struct Partition {
    pub block: Block,
    /// The rank beyond each end of each axis, if it is another one.
    pub neighbours: [[Option<usize>; 2]; 3],
}

impl Partition {
    pub fn new(domain: &Domain, rank: usize, ranks: usize) -> Result<Self> {
        let (shape, parts) = (domain.shape, best_parts(domain.shape, ranks)?);
        let strides = [parts[1] * parts[2], parts[2], 1];
        let place = [0, 1, 2].map(|a| rank / strides[a] % parts[a]);
        let edge = |axis: usize, part: usize| shape[axis] * part / parts[axis];
        let start = [0, 1, 2].map(|a| edge(a, place[a]));
        let neighbours = [0, 1, 2].map(|a| {
            let wraps = parts[a] > 1 && domain.boundaries[a][0] == Boundary::Periodic;
            [(place[a] > 0, parts[a] - 1), (place[a] + 1 < parts[a], 1)].map(|(inside, step)| {
                (inside || wraps).then(|| rank - place[a] * strides[a] + (place[a] + step) % parts[a] * strides[a])
            })
        });
        Ok(Self { block: Block { start, shape: [0, 1, 2].map(|a| edge(a, place[a] + 1) - start[a]) }, neighbours })
    }

    /// The cells that need no other rank's, and slabs that hold the rest, counted from the rank's first cell.
    pub fn interior_and_rim(&self) -> (Block, Vec<Block>) {
        let (mut interior, mut rim) = (Block { start: [0; 3], shape: self.block.shape }, Vec::new());
        // Slabs as thick as a tile keep lanes full.
        for (axis, thickness) in [GHOSTS, GPU_TILE[0], GPU_TILE[1]].into_iter().enumerate() {
            for side in (0..2).filter(|&side| self.neighbours[axis][side].is_some()) {
                let mut slab = interior;
                slab.shape[axis] = thickness.min(interior.shape[axis]);
                interior.shape[axis] -= slab.shape[axis];
                if side == 0 {
                    interior.start[axis] += slab.shape[axis];
                } else {
                    slab.start[axis] += interior.shape[axis];
                }
                rim.push(slab);
            }
        }
        (interior, rim)
    }
}

/// The parts along each axis that cut the least area. A cut across z, along which memory runs, counts double.
fn best_parts(shape: [usize; 3], ranks: usize) -> Result<[usize; 3]> {
    let divisors = |n: usize| (1..=n).rev().filter(move |&d| n.is_multiple_of(d));
    let cells: usize = shape.iter().product();
    divisors(ranks)
        .flat_map(|x| divisors(ranks / x).map(move |y| [x, y, ranks / x / y]))
        .filter(|parts| (0..3).all(|a| parts[a] == 1 || shape[a] / parts[a] >= GHOSTS))
        .min_by_key(|parts| (0..3).map(|a| (parts[a] - 1) * (cells / shape[a]) * [1, 1, 2][a]).sum::<usize>())
        .ok_or_else(|| {
            Error::invalid(format!(
                "a grid of {shape:?} cells is too small for {ranks} ranks: each needs {GHOSTS} cells along every axis \
                 that is divided"
            ))
        })
}
