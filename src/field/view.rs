//! Borrowed fields: a layout, and the address of each component's first cell.

use std::marker::PhantomData;

use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::{Dtype, Element, Layout, MAX_COMPONENTS, MAX_VALUES, Region};
use crate::Result;
use crate::error::require;

/// A field that is read in place, in host, device or managed memory.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    layout: Layout,
    addresses: Vec<usize>,
    borrow: PhantomData<&'a [u8]>,
}

/// A field that is written in place.
#[derive(Debug)]
pub struct FieldMut<'a>(Field<'a>, PhantomData<&'a mut [u8]>);

impl<'a> Field<'a> {
    /// One component, from an array of 1 to 3 axes. An array of 4 axes has its components first.
    pub fn new<T: Element, D: Dimension>(array: ArrayView<'a, T, D>) -> Result<Self> {
        Self::from_array(array.as_ptr(), array.shape(), array.strides(), array.ndim() == 4)
    }

    /// Components along the array's first axis.
    pub fn stacked<T: Element, D: Dimension>(array: ArrayView<'a, T, D>) -> Result<Self> {
        Self::from_array(array.as_ptr(), array.shape(), array.strides(), true)
    }

    /// Each component in an array of its own, all with the same shape and strides.
    pub fn from_components<T: Element, D: Dimension>(arrays: &[ArrayView<'a, T, D>]) -> Result<Self> {
        Self::from_arrays(arrays.iter().map(|a| (a.as_ptr(), a.shape(), a.strides())))
    }

    /// Each component behind its own pointer, to its first cell.
    ///
    /// # Safety
    /// Every cell that the layout names must stay readable and unchanged for `'a`.
    pub unsafe fn from_pointers(layout: Layout, components: &[*const u8]) -> Result<Self> {
        check_count(&layout, components.len())?;
        let size = layout.dtype().size();
        for (index, pointer) in components.iter().enumerate() {
            require!(!pointer.is_null(), "the pointer to component {index} is null");
            require!(pointer.addr() % size == 0, "the pointer to component {index} is not aligned to {size} bytes");
        }
        let addresses: Vec<_> = components.iter().map(|p| p.expose_provenance()).collect();
        check_apart(&layout, &addresses)?;
        Ok(Self { layout, addresses, borrow: PhantomData })
    }

    /// `components` components in one allocation, each `component_stride` values after the last.
    ///
    /// # Safety
    /// As for [`Field::from_pointers`].
    pub unsafe fn from_strided(
        layout: Layout,
        first: *const u8,
        components: usize,
        component_stride: isize,
    ) -> Result<Self> {
        check_count(&layout, components)?;
        let bytes = component_stride.wrapping_mul(layout.dtype().size() as isize);
        let pointers: Vec<_> = (0..components as isize).map(|c| first.wrapping_offset(c.wrapping_mul(bytes))).collect();
        unsafe { Self::from_pointers(layout, &pointers) }
    }

    fn from_array<T: Element>(first: *const T, shape: &[usize], strides: &[isize], stacked: bool) -> Result<Self> {
        let skip = usize::from(stacked).min(shape.len());
        let layout = Layout::new(T::DTYPE, &shape[skip..], &strides[skip..])?;
        let (components, stride) = if stacked { (shape[0], strides[0]) } else { (1, 0) };
        // SAFETY: the callers hold a view of these cells for 'a.
        unsafe { Self::from_strided(layout, first.cast(), components, stride) }
    }

    fn from_arrays<'s, T: Element>(arrays: impl Iterator<Item = (*const T, &'s [usize], &'s [isize])>) -> Result<Self> {
        let arrays: Vec<_> = arrays.collect();
        require!(!arrays.is_empty(), "a field needs at least one component");
        let (_, shape, strides) = arrays[0];
        require!(arrays.iter().all(|a| (a.1, a.2) == (shape, strides)), "components differ in shape or strides");
        let pointers: Vec<_> = arrays.iter().map(|a| a.0.cast()).collect();
        // SAFETY: the callers hold views of these cells for 'a.
        unsafe { Self::from_pointers(Layout::new(T::DTYPE, shape, strides)?, &pointers) }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn dtype(&self) -> Dtype {
        self.layout.dtype()
    }

    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub fn components(&self) -> usize {
        self.addresses.len()
    }

    /// The address of each component's first cell.
    pub fn addresses(&self) -> &[usize] {
        &self.addresses
    }

    /// The size of the values, without ghost cells or gaps.
    pub fn bytes(&self) -> usize {
        self.layout.cells() * self.components() * self.dtype().size()
    }

    /// Whether another field has the same type, shape and number of components.
    pub fn is_like(&self, other: &Field) -> bool {
        (self.dtype(), self.shape(), self.components()) == (other.dtype(), other.shape(), other.components())
    }

    /// Some of the components, in the order given.
    pub fn select(&self, components: &[usize]) -> Result<Self> {
        let count = self.components();
        check_count(&self.layout, components.len())?;
        for (place, &component) in components.iter().enumerate() {
            require!(component < count, "there is no component {component}: the field has {count}");
            require!(!components[..place].contains(&component), "component {component} is named twice");
        }
        Ok(Self { addresses: components.iter().map(|&c| self.addresses[c]).collect(), ..*self })
    }

    /// The same memory, cut down to a box: the interior of a ghosted array, for example.
    pub fn region(&self, region: &Region) -> Result<Self> {
        region.check_within(self.shape())?;
        let strides = self.layout.strides();
        let values: isize = region.start.iter().zip(strides).map(|(&i, stride)| i as isize * stride).sum();
        let bytes = values * self.dtype().size() as isize;
        Ok(Self {
            layout: Layout::new(self.dtype(), &region.shape, strides)?,
            addresses: self.addresses.iter().map(|a| a.wrapping_add_signed(bytes)).collect(),
            borrow: PhantomData,
        })
    }
}

impl std::fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let plural = if self.components() == 1 { "" } else { "s" };
        write!(f, "{} component{plural} of {:?} {} values", self.components(), self.shape(), self.dtype())
    }
}

impl<'a> FieldMut<'a> {
    /// As [`Field::new`].
    pub fn new<T: Element, D: Dimension>(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
        Field::from_array(array.as_mut_ptr(), array.shape(), array.strides(), array.ndim() == 4).map(Self::wrap)
    }

    /// As [`Field::stacked`].
    pub fn stacked<T: Element, D: Dimension>(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
        Field::from_array(array.as_mut_ptr(), array.shape(), array.strides(), true).map(Self::wrap)
    }

    /// As [`Field::from_components`].
    pub fn from_components<T: Element, D: Dimension>(arrays: &'a mut [ArrayViewMut<T, D>]) -> Result<Self> {
        Field::from_arrays(arrays.iter_mut().map(|a| (a.as_mut_ptr().cast_const(), a.shape(), a.strides())))
            .map(Self::wrap)
    }

    /// Makes a field writable.
    ///
    /// # Safety
    /// Its cells must be writable, and used by nothing else, for `'a`.
    pub unsafe fn from_field(field: Field<'a>) -> Self {
        Self::wrap(field)
    }

    fn wrap(field: Field<'a>) -> Self {
        Self(field, PhantomData)
    }

    /// The same memory for reading, and its layout.
    pub fn view(&self) -> &Field<'_> {
        &self.0
    }

    /// As [`Field::region`].
    pub fn region(&mut self, region: &Region) -> Result<FieldMut<'_>> {
        self.0.region(region).map(FieldMut::wrap)
    }
}

fn check_count(layout: &Layout, components: usize) -> Result<()> {
    require!((1..=MAX_COMPONENTS).contains(&components), "a field has 1 to 2^20 components, not {components}");
    require!(layout.cells() as u64 * components as u64 <= MAX_VALUES, "the field is past the limit of 2^40 values");
    Ok(())
}

fn check_apart(layout: &Layout, addresses: &[usize]) -> Result<()> {
    let (low, high) = layout.span();
    let mut starts: Vec<_> = addresses.iter().map(|a| a / layout.dtype().size()).collect();
    starts.sort_unstable();
    // Evenly spaced components repeat the first one's distances, which keeps interleaved fields linear in time.
    let even = starts.windows(3).all(|s| s[1] - s[0] == s[2] - s[1]);
    for (index, first) in starts.iter().enumerate().take(if even { 1 } else { starts.len() }) {
        let mut near = starts[index + 1..].iter().map(|other| other - first).take_while(|&d| d <= high.abs_diff(low));
        require!(!near.any(|distance| layout.collides(distance)), "the field's components overlap in memory");
    }
    Ok(())
}
