//! Boxes of a global grid, and whether they tile it.

use crate::{Error, Region, Result};

/// Each set of axes along which neighbours may share a face has a fingerprint.
pub const FINGERPRINTS: usize = 8;

impl Region {
    fn end(&self, axis: usize) -> usize {
        self.start[axis].saturating_add(self.shape[axis])
    }

    fn axes(&self) -> std::ops::Range<usize> {
        0..self.shape.len()
    }

    fn spanning(axes: usize, ends: impl Fn(usize) -> (usize, usize)) -> Self {
        let (start, shape) = (0..axes).map(ends).map(|(start, end)| (start, end.saturating_sub(start))).unzip();
        Self { start, shape }
    }

    pub(super) fn cells(&self) -> usize {
        self.shape.iter().fold(1, |cells, &n| cells.saturating_mul(n))
    }

    pub(super) fn intersection(&self, other: &Self) -> Option<Self> {
        let ends = |a: usize| (other.start[a].max(self.start[a]), self.end(a).min(other.end(a)));
        Some(Self::spanning(self.shape.len(), ends)).filter(|common| common.cells() > 0)
    }

    /// Whether they share a cell, along the axes that both have.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let mut axes = self.start.iter().zip(&self.shape).zip(other.start.iter().zip(&other.shape));
        axes.all(|((&a, &m), (&b, &n))| a < b.saturating_add(n) && b < a.saturating_add(m))
    }

    /// The smallest box that holds both.
    pub(super) fn hull(&self, other: &Self) -> Self {
        Self::spanning(self.shape.len(), |a| (other.start[a].min(self.start[a]), self.end(a).max(other.end(a))))
    }

    /// The same cells, counted from the first of a box that holds them.
    pub(super) fn within(&self, outer: &Self) -> Self {
        Self { start: self.axes().map(|a| self.start[a] - outer.start[a]).collect(), shape: self.shape.clone() }
    }

    pub(super) fn in_three_dimensions(&self) -> Self {
        Self::spanning(3, |a| if a < self.shape.len() { (self.start[a], self.end(a)) } else { (0, 1) })
    }

    fn cut(&self, axis: usize, at: usize) -> [Self; 2] {
        let part =
            |ends| Self::spanning(self.shape.len(), |a| if a == axis { ends } else { (self.start[a], self.end(a)) });
        [part((self.start[axis], at)), part((at, self.end(axis)))]
    }

    /// Halves the longest axis until no part has more than `most` cells.
    pub(super) fn blocks(&self, most: usize) -> Vec<Self> {
        if self.cells() <= most.max(1) {
            return vec![self.clone()];
        }
        let axis = self.axes().rev().max_by_key(|&a| self.shape[a]).unwrap_or(0);
        self.cut(axis, self.start[axis] + self.shape[axis] / 2).iter().flat_map(|half| half.blocks(most)).collect()
    }
}

/// Sums, over a box's cells, a pseudo-random weight for each cell. The weights telescope, so this takes constant
/// time, and boxes tile a grid when their sums add up to the grid's: one reduction checks any number of ranks.
///
/// Each bit of the index leaves out the box's last layer along one axis, which a node-centred neighbour repeats.
pub fn fingerprints(region: &Region, grid: &[usize]) -> [u64; FINGERPRINTS] {
    let weight = |axis: usize, at: usize| fastrand::Rng::with_seed((3 * at + axis) as u64).u64(..);
    std::array::from_fn(|shared| {
        region.axes().fold(1u64, |product, a| {
            let end = region.end(a) - usize::from(shared >> a & 1 == 1 && region.end(a) < grid[a]);
            product.wrapping_mul(weight(a, end).wrapping_sub(weight(a, region.start[a])))
        })
    })
}

/// Fails, naming a cell, unless the ranks' boxes cover the region and share no more than faces.
pub fn check_tiling(region: &Region, boxes: &[&(usize, Region)]) -> Result<()> {
    let boxes: Vec<_> = boxes.iter().copied().filter(|(_, held)| held.intersection(region).is_some()).collect();
    let inner_faces = |a: usize| {
        let faces = boxes.iter().flat_map(|(_, held)| [held.start[a], held.end(a)]);
        (a, faces.filter(|&at| region.start[a] < at && at < region.end(a)).collect::<Vec<_>>())
    };
    let cuts = region.axes().map(inner_faces).filter(|(_, faces)| !faces.is_empty());
    if let Some((axis, mut faces)) = cuts.max_by_key(|(_, faces)| faces.len()) {
        let middle = faces.len() / 2;
        let at = *faces.select_nth_unstable(middle).1;
        return region.cut(axis, at).iter().try_for_each(|half| check_tiling(half, &boxes));
    }
    let cell = format!("cell {:?} (counting from 0)", region.start);
    for (index, (rank, held)) in boxes.iter().enumerate() {
        let touches = |other: &Region| {
            let is_face = |a: usize| held.end(a) == other.start[a] + 1 || other.end(a) == held.start[a] + 1;
            held.axes().any(|a| is_face(a) && held.shape[a].max(other.shape[a]) > 1)
        };
        if let Some((other, _)) = boxes[..index].iter().find(|(_, other)| !touches(other)) {
            return Err(Error::invalid(format!(
                "boxes of ranks {other} and {rank} overlap by more than a face at {cell}: check their starts and halos"
            )));
        }
    }
    boxes.first().map(drop).ok_or_else(|| Error::invalid(format!("the boxes leave a gap: no rank holds {cell}")))
}
