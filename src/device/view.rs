//! A field as kernels take it. `cuda/view.cuh` has the same layout.

use crate::{Field, Layout};

/// Up to five components of a three-dimensional array, by address. Strides count values, and may be zero.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct View {
    pub components: [usize; Self::MAX_COMPONENTS],
    pub strides: [isize; 3],
}

impl View {
    pub const MAX_COMPONENTS: usize = 5;

    /// The field's components from `first` on. A field of fewer axes gains leading axes of one cell.
    pub fn of(field: &Field, first: usize) -> Self {
        let mut view = Self { strides: widen(field.layout().strides(), 0), ..Self::default() };
        view.components.iter_mut().zip(&field.addresses()[first..]).for_each(|(to, from)| *to = *from);
        view
    }

    /// Components that follow each other from `address`, each contiguous with its last axis fastest.
    pub fn packed(address: usize, shape: [usize; 3], value_bytes: usize) -> Self {
        let bytes = shape.iter().product::<usize>() * value_bytes;
        let strides = [shape[1] * shape[2], shape[2], 1].map(|stride| stride as isize);
        Self { components: std::array::from_fn(|c| address + c * bytes), strides }
    }

    /// The same array, counted from another cell.
    #[must_use]
    pub fn shifted(mut self, cells: [isize; 3], value_bytes: usize) -> Self {
        let bytes = self.offset(cells) * value_bytes as isize;
        self.components = self.components.map(|address| address.wrapping_add_signed(bytes));
        self
    }

    /// The same array with its axes in another order.
    #[must_use]
    pub fn permuted(self, axes: [usize; 3]) -> Self {
        Self { strides: axes.map(|axis| self.strides[axis]), ..self }
    }

    /// The axes from the slowest in memory to the fastest, with those of one cell first.
    pub fn memory_order(&self, shape: [usize; 3]) -> [usize; 3] {
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| (shape[axis] > 1, std::cmp::Reverse(self.strides[axis].unsigned_abs())));
        axes
    }

    #[inline(always)]
    pub fn at<T>(&self, component: usize, cell: [isize; 3]) -> *mut T {
        std::ptr::with_exposed_provenance_mut::<T>(self.components[component]).wrapping_offset(self.offset(cell))
    }

    #[inline(always)]
    fn offset(&self, [x, y, z]: [isize; 3]) -> isize {
        x * self.strides[0] + y * self.strides[1] + z * self.strides[2]
    }
}

/// The extents that go with [`View::of`].
pub fn extents(layout: &Layout) -> [usize; 3] {
    widen(layout.shape(), 1)
}

/// Puts `filler` in front of one value for each axis, to make three.
pub fn widen<T: Copy>(values: &[T], filler: T) -> [T; 3] {
    let mut all = [filler; 3];
    all[3 - values.len()..].copy_from_slice(values);
    all
}
