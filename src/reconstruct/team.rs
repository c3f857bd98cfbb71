//! The ranks that share a grid, their blocks, and what passes between them.

use std::cell::Cell;

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use super::tree::{MAX_EXTENT, Position};
use crate::comm::{Comm, Incoming, Outgoing, Reduction};
use crate::device::zeroed;
use crate::error::require;
use crate::{Error, Result};

/// A box of cells in the whole grid. Its cells are numbered with the last axis fastest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct Block {
    pub start: Position,
    pub shape: [i32; 3],
}

impl Block {
    /// A field of fewer than three axes gains axes of one cell at the end.
    pub fn new(start: [usize; 3], shape: &[usize]) -> Result<Self> {
        let shape = [0, 1, 2].map(|axis| shape.get(axis).copied().unwrap_or(1));
        let fits = (0..3).all(|axis| start[axis].saturating_add(shape[axis]) <= MAX_EXTENT);
        require!(fits, "a grid to reconstruct has at most {MAX_EXTENT} cells along an axis");
        require!(shape.iter().product::<usize>() <= 1 << 30, "a rank reconstructs at most 2^30 cells");
        Ok(Self { start: start.map(|i| i as i32), shape: shape.map(|n| n as i32) })
    }

    fn between(start: Position, end: Position) -> Self {
        Self { start, shape: [0, 1, 2].map(|a| (end[a] - start[a]).max(0)) }
    }

    pub fn end(&self) -> Position {
        [0, 1, 2].map(|a| self.start[a] + self.shape[a])
    }

    pub fn extents(&self) -> [usize; 3] {
        self.shape.map(|n| n as usize)
    }

    pub fn cells(&self) -> usize {
        self.extents().iter().product()
    }

    #[inline(always)]
    pub fn position(&self, cell: u32) -> Position {
        let (row, z) = (cell / self.shape[2] as u32, cell % self.shape[2] as u32);
        let (x, y) = (row / self.shape[1] as u32, row % self.shape[1] as u32);
        [self.start[0] + x as i32, self.start[1] + y as i32, self.start[2] + z as i32]
    }

    /// The number of the cell that is nearest to a position.
    #[inline(always)]
    pub fn index(&self, position: Position) -> usize {
        let inside = |a: usize| (position[a] - self.start[a]).min(self.shape[a] - 1).max(0) as usize;
        (inside(0) * self.shape[1] as usize + inside(1)) * self.shape[2] as usize + inside(2)
    }

    pub fn contains(&self, position: Position) -> bool {
        (0..3).all(|a| (self.start[a]..self.end()[a]).contains(&position[a]))
    }

    pub fn grown(&self, cells: [i32; 3]) -> Self {
        Self::between([0, 1, 2].map(|a| self.start[a] - cells[a]), [0, 1, 2].map(|a| self.end()[a] + cells[a]))
    }

    pub fn overlap(&self, other: &Self) -> Self {
        let start = [0, 1, 2].map(|a| self.start[a].max(other.start[a]));
        Self::between(start, [0, 1, 2].map(|a| self.end()[a].min(other.end()[a])))
    }

    /// The least box that holds both.
    pub fn hull(&self, other: &Self) -> Self {
        let start = [0, 1, 2].map(|a| self.start[a].min(other.start[a]));
        Self::between(start, [0, 1, 2].map(|a| self.end()[a].max(other.end()[a])))
    }
}

/// Lives for one collective call.
///
/// Every communication starts with the ranks agreeing that all is well. A rank that fails in between goes straight to
/// the agreement that ends the call, which meets the others' next one. So nothing waits for it, and all get its error.
pub struct Team<'a> {
    comm: &'a Comm,
    failed: Cell<bool>,
    pub blocks: Vec<Block>,
    pub own: Block,
    pub whole: Block,
}

impl<'a> Team<'a> {
    /// Runs `work` on every rank. `prepared` has the rank's block, and settings that all ranks must share.
    pub fn run<T>(
        comm: &'a Comm,
        prepared: Result<(Block, String)>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let (own, settings) = comm.agree(prepared)?;
        let (blocks, shared) = (comm.all_gather(&own)?, comm.on_root(|| Ok(settings.clone()))?);
        let whole = blocks.iter().fold(own, |whole, block| whole.hull(block));
        let team = Self { comm, failed: Cell::new(false), blocks, own, whole };
        team.together(|| {
            require!(settings == shared, "the settings ({settings}) differ from those of rank 0 ({shared})");
            let apart = team.others().all(|(_, block)| block.overlap(&own).cells() == 0);
            require!(apart, "the ranks' blocks overlap: give each rank the start of its block in the whole grid");
            let covered: usize = team.blocks.iter().map(Block::cells).sum();
            require!(covered == whole.cells(), "the ranks' blocks leave gaps in the grid of {:?} cells", whole.shape);
            team.agree()?;
            work(&team)
        })
    }

    /// Runs `work`, and gives every rank the error of any.
    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = work();
        if self.failed.get() { outcome } else { self.agreed(self.comm.agree(outcome)) }
    }

    /// Passes on an outcome that all ranks already share.
    pub fn agreed<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|_| self.failed.set(true))
    }

    /// The communicator, for one collective call, once every rank is known to make it.
    pub fn agree(&self) -> Result<&Comm> {
        self.together(|| Ok(self.comm))
    }

    pub fn rank(&self) -> usize {
        self.comm.rank()
    }

    pub fn alone(&self) -> bool {
        self.blocks.len() == 1
    }

    pub fn others(&self) -> impl Iterator<Item = (usize, Block)> {
        self.blocks.iter().copied().enumerate().filter(|&(rank, _)| rank != self.rank())
    }

    pub fn reduced<const N: usize>(&self, reduction: Reduction, mut values: [f64; N]) -> Result<[f64; N]> {
        self.agree()?.reduce(reduction, &mut values).map(|()| values)
    }

    /// Sends values to some ranks, and gives what each of `sources` sent.
    pub fn swap<T: Pod>(&self, sends: &[(usize, Vec<T>)], sources: &[usize]) -> Result<Vec<Vec<T>>> {
        let counts: Vec<_> = sends.iter().map(|(to, values)| (*to, vec![values.len()])).collect();
        let mut expected = vec![vec![0usize]; sources.len()];
        self.exchange(&counts, sources, &mut expected)?;
        let mut received = expected.iter().map(|count| zeroed(count[0])).collect::<Result<Vec<_>>>()?;
        if sends.iter().any(|(_, values)| size_of_val(&values[..]) > i32::MAX as usize) {
            return Err(Error::invalid("a rank would have to send another 2 GiB or more: use smaller blocks"));
        }
        self.exchange(sends, sources, &mut received).map(|()| received)
    }

    fn exchange<T: Pod>(&self, sends: &[(usize, Vec<T>)], sources: &[usize], into: &mut [Vec<T>]) -> Result<()> {
        let sends: Vec<_> = sends
            .iter()
            .map(|(to, values)| Outgoing { to: *to, tag: 0, bytes: bytemuck::cast_slice(values) })
            .collect();
        let rooms = sources.iter().zip(into);
        let mut receives: Vec<_> =
            rooms.map(|(&from, room)| Incoming { from, tag: 0, bytes: bytemuck::cast_slice_mut(room) }).collect();
        self.agree()?.exchange(&sends, &mut receives, || ())
    }
}
