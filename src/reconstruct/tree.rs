//! The nearest known points of a cell, from a tree of boxes with 32 children each: one for each lane of a warp.

use bytemuck::{Pod, Zeroable};

use super::team::Block;

const WIDTH: usize = 32;
/// Every tree has this many levels above its leaves, so that `cuda/steered/nearest.cuh` can unroll the descent.
const HEIGHT: u32 = 5;
pub const MAX_POINTS: usize = WIDTH.pow(HEIGHT + 1);
/// Squared distances fit 32 bits.
pub const MAX_EXTENT: usize = 1 << 15;

pub type Position = [i32; 3];

/// The children of one node. In a leaf, each box is a point.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Group {
    low: [[i32; WIDTH]; 3],
    high: [[i32; WIDTH]; 3],
    /// A group, or in a leaf the point's number. Unused places hold -1.
    child: [i32; WIDTH],
}

/// The root is the first group.
pub struct Tree {
    pub groups: Vec<Group>,
}

#[derive(Clone, Copy)]
struct Point {
    position: [u16; 3],
    number: u32,
}

impl Tree {
    /// Of two points at one distance from a cell, the earlier in `positions` counts as the nearer.
    pub fn new(positions: &[Position]) -> Self {
        let numbered = positions.iter().zip(0..).map(|(p, number)| Point { position: p.map(|i| i as u16), number });
        let mut tree = Self { groups: Vec::with_capacity(positions.len() / (WIDTH - 2) + 8) };
        tree.add_group(&mut numbered.collect::<Vec<_>>(), HEIGHT);
        tree
    }

    pub fn of_cells(block: Block, cells: &[u32]) -> Self {
        Self::new(&cells.iter().map(|&cell| block.position(cell)).collect::<Vec<_>>())
    }

    fn add_group(&mut self, points: &mut [Point], height: u32) -> i32 {
        let (index, capacity) = (self.groups.len(), WIDTH.pow(height));
        let mut group = Group { child: [-1; WIDTH], ..Group::zeroed() };
        self.groups.push(group);
        if height > 0 {
            divide(points, capacity);
        }
        for (place, part) in points.chunks_mut(capacity).enumerate() {
            for (axis, (low, high)) in bounds(part).into_iter().enumerate() {
                (group.low[axis][place], group.high[axis][place]) = (low.into(), high.into());
            }
            group.child[place] = if height == 0 { part[0].number as i32 } else { self.add_group(part, height - 1) };
        }
        self.groups[index] = group;
        index as i32
    }
}

fn bounds(points: &[Point]) -> [(u16, u16); 3] {
    let widen = |(low, high): (u16, u16), i: u16| (low.min(i), high.max(i));
    points.iter().fold([(u16::MAX, 0); 3], |ends, point| [0, 1, 2].map(|a| widen(ends[a], point.position[a])))
}

/// Orders the points so that each run of `capacity` is compact.
fn divide(points: &mut [Point], capacity: usize) {
    if points.len() > capacity {
        let (ends, middle) = (bounds(points), points.len().div_ceil(capacity) / 2 * capacity);
        let widest = (0..3).max_by_key(|&axis| ends[axis].1 - ends[axis].0).unwrap_or(0);
        points.select_nth_unstable_by_key(middle, |point| point.position[widest]);
        let (lower, upper) = points.split_at_mut(middle);
        divide(lower, capacity);
        divide(upper, capacity);
    }
}

/// Searches on the CPU. Each starts from the last one's radius, so cells that follow each other are the quickest.
pub struct Search<'a> {
    groups: &'a [Group],
    radius: f64,
    /// Squared distances above points' numbers.
    found: Vec<u64>,
    pending: Vec<(i32, u32)>,
}

impl<'a> Search<'a> {
    pub fn new(groups: &'a [Group]) -> Self {
        Self { groups, radius: 1.0, found: Vec::new(), pending: Vec::new() }
    }

    /// The distance to the farthest of the nearest `N` points, and their numbers. The tree must hold so many.
    #[inline(always)]
    pub fn nearest<const N: usize>(&mut self, cell: Position) -> (f64, [u32; N]) {
        let mut growth = 0.5;
        loop {
            self.radius += growth;
            growth *= 2.0;
            self.collect(cell, (self.radius * self.radius) as u32, N);
            if self.found.len() >= N {
                self.radius = f64::from(self.keep(N)).sqrt();
                return (self.radius, std::array::from_fn(|i| self.found[i] as u32));
            }
            assert!(self.radius < 4.0 * MAX_EXTENT as f64, "the tree holds fewer than {N} points");
        }
    }

    /// Drops all but the nearest, and gives the last one's squared distance.
    fn keep(&mut self, count: usize) -> u32 {
        let last = *self.found.select_nth_unstable(count - 1).1;
        self.found.truncate(count);
        (last >> 32) as u32
    }

    #[inline(always)]
    fn collect(&mut self, cell: Position, mut bound: u32, count: usize) {
        self.found.clear();
        self.pending.push((0, HEIGHT));
        while let Some((index, height)) = self.pending.pop() {
            let (group, mut squares, mut near) = (&self.groups[index as usize], [0; WIDTH], 0u32);
            for (place, square) in squares.iter_mut().enumerate() {
                for (axis, at) in cell.into_iter().enumerate() {
                    let gap = (group.low[axis][place] - at).max(at - group.high[axis][place]).max(0);
                    *square += (gap * gap) as u32;
                }
                near |= u32::from((*square <= bound) & (group.child[place] >= 0)) << place;
            }
            while near != 0 {
                let place = near.trailing_zeros() as usize;
                near &= near - 1;
                if height == 0 {
                    self.found.push(u64::from(squares[place]) << 32 | group.child[place] as u64);
                } else {
                    self.pending.push((group.child[place], height - 1));
                }
            }
            if self.found.len() > 4 * count.max(WIDTH) {
                bound = self.keep(count);
            }
        }
    }
}
