//! Where a component's cells lie in memory, and boxes of cells.

use super::Dtype;
use crate::Result;
use crate::error::require;

/// The most values in a field, over all its components.
pub const MAX_VALUES: u64 = 1 << 40;
/// The most components in a field.
pub const MAX_COMPONENTS: usize = 1 << 20;

/// The type, extents and strides that a field's components share. Strides count values and may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    dtype: Dtype,
    dimensions: usize,
    shape: [usize; 3],
    strides: [isize; 3],
}

impl Layout {
    /// Fails unless there are 1 to 3 axes, none empty, and every cell has an address of its own.
    pub fn new(dtype: Dtype, shape: &[usize], strides: &[isize]) -> Result<Self> {
        check_shape(shape)?;
        let dimensions = shape.len();
        require!(strides.len() == dimensions, "{dimensions} extents need as many strides, not {}", strides.len());
        let mut layout = Self { dtype, dimensions, shape: [1; 3], strides: [0; 3] };
        layout.shape[..dimensions].copy_from_slice(shape);
        layout.strides[..dimensions].copy_from_slice(strides);
        let reach = layout.axes().fold(0, |sum: u128, (n, stride)| sum + (n as u128 - 1) * stride as u128);
        require!(reach < 1 << 56, "strides {strides:?} reach beyond any memory");
        let mut covered = 0;
        for (n, stride) in layout.axes().rev() {
            require!(stride > covered, "strides {strides:?} overlap for shape {shape:?}: cells would share memory");
            covered += (n - 1) * stride;
        }
        Ok(layout)
    }

    /// Contiguous, with the last axis fastest.
    pub fn c_order(dtype: Dtype, shape: &[usize]) -> Result<Self> {
        check_shape(shape)?;
        let strides: Vec<_> = (0..shape.len()).map(|a| shape[a + 1..].iter().product::<usize>() as isize).collect();
        Self::new(dtype, shape, &strides)
    }

    /// Contiguous, with the first axis fastest.
    pub fn fortran_order(dtype: Dtype, shape: &[usize]) -> Result<Self> {
        check_shape(shape)?;
        let strides: Vec<_> = (0..shape.len()).map(|a| shape[..a].iter().product::<usize>() as isize).collect();
        Self::new(dtype, shape, &strides)
    }

    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.dimensions]
    }

    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.dimensions]
    }

    /// Cells in one component.
    pub fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    /// The offsets, in values, of the lowest and the highest cell from the first.
    pub fn span(&self) -> (isize, isize) {
        let ends = self.shape.iter().zip(self.strides).map(|(&n, stride)| (n as isize - 1) * stride);
        ends.fold((0, 0), |(low, high), end| (low + end.min(0), high + end.max(0)))
    }

    /// Whether two components that start `distance` values apart share a cell.
    pub(super) fn collides(&self, distance: usize) -> bool {
        // Each stride exceeds all that the smaller ones cover, so only the two nearest multiples can work.
        fn reachable(axes: &[(usize, usize)], distance: usize) -> bool {
            let Some((&(n, stride), rest)) = axes.split_first() else { return distance == 0 };
            let below = distance / stride;
            (below..n.min(below + 2)).any(|steps| reachable(rest, distance.abs_diff(steps * stride)))
        }
        reachable(&self.axes().collect::<Vec<_>>(), distance)
    }

    /// The extent and stride size of each axis longer than one cell, slowest first.
    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let mut axes = [0, 1, 2].map(|a| (self.shape[a], self.strides[a].unsigned_abs()));
        axes.sort_by_key(|&(_, stride)| std::cmp::Reverse(stride));
        axes.into_iter().filter(|&(n, _)| n > 1)
    }
}

fn check_shape(shape: &[usize]) -> Result<()> {
    require!((1..=3).contains(&shape.len()), "a field has 1, 2 or 3 dimensions, not {}", shape.len());
    require!(!shape.contains(&0), "shape {shape:?} has no cells");
    let cells = shape.iter().try_fold(1u64, |cells, &n| cells.checked_mul(n as u64));
    require!(cells.is_some_and(|cells| cells <= MAX_VALUES), "shape {shape:?} is past the limit of 2^40 values");
    Ok(())
}

/// A box of cells: its first cell and its extents, one entry for each axis.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Region {
    pub start: Vec<usize>,
    pub shape: Vec<usize>,
}

impl Region {
    pub fn new(start: &[usize], shape: &[usize]) -> Self {
        Self { start: start.to_vec(), shape: shape.to_vec() }
    }

    /// Every cell of a field.
    pub fn whole(shape: &[usize]) -> Self {
        Self::new(&vec![0; shape.len()], shape)
    }

    /// Fails unless the box has cells, all of them inside a field of this shape.
    pub fn check_within(&self, shape: &[usize]) -> Result<()> {
        let inside = |a: usize| self.shape[a] > 0 && self.start[a].saturating_add(self.shape[a]) <= shape[a];
        require!(
            self.start.len() == shape.len() && self.shape.len() == shape.len() && (0..shape.len()).all(inside),
            "the region of {:?} cells from {:?} is empty or not inside the field's shape {shape:?}",
            self.shape,
            self.start
        );
        Ok(())
    }
}
