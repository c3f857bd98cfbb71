//! One copy of a rank's state, with its ghost cells.

use crate::device::vector::MAX_LANES;
use crate::device::{Allocation, Processor, View};
use crate::{Dtype, Field, Layout, Result};

/// The cells that WENO5 reads beyond a face.
pub const GHOSTS: usize = 3;
/// Rows start at a multiple of this many values, which is a sector of a GPU's memory in `f32`.
const ROW_ALIGNMENT: usize = 8;

/// Five components, with z fastest. Whole vectors may be read from any cell.
pub struct Ghosted {
    pub view: View,
    layout: Layout,
    _memory: Allocation,
}

impl Ghosted {
    pub fn new(processor: &Processor, dtype: Dtype, shape: [usize; 3]) -> Result<Self> {
        let [planes, rows, length] = shape.map(|n| n + 2 * GHOSTS);
        let row = length.next_multiple_of(ROW_ALIGNMENT);
        let (plane, lead) = (rows * row, ROW_ALIGNMENT);
        let component = planes * plane + lead + MAX_LANES;
        let memory = processor.allocate(5 * component * dtype.size())?;
        let first = lead + GHOSTS * (plane + row);
        let components = std::array::from_fn(|c| memory.address() + (c * component + first) * dtype.size());
        let strides = [plane as isize, row as isize, 1];
        Ok(Self { view: View { components, strides }, layout: Layout::new(dtype, &shape, &strides)?, _memory: memory })
    }

    /// The cells, without the ghosts.
    pub fn field(&self) -> Field<'_> {
        let pointers = self.view.components.map(std::ptr::with_exposed_provenance);
        // SAFETY: the memory is ours, and only methods of the solver that take `&mut self` write to it.
        unsafe { Field::from_pointers(self.layout, &pointers) }.expect("the components are aligned and apart")
    }
}
