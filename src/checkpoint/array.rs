//! Real, complex and integer arrays, all carried as real fields.

use ndarray::{ArrayView, ArrayViewMut, Dimension};
use rustfft::num_complex::Complex;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Dtype, Field, FieldMut, Layout, Region, Result};

/// The type of a saved array's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    F32,
    F64,
    /// A pair of `f32`.
    C32,
    /// A pair of `f64`.
    C64,
    I32,
    I64,
}

impl ValueType {
    /// The real type that has the width of each of a value's parts.
    pub fn carrier(self) -> Dtype {
        if matches!(self, Self::F32 | Self::C32 | Self::I32) { Dtype::F32 } else { Dtype::F64 }
    }

    /// Two for complex values, otherwise one.
    pub fn parts(self) -> usize {
        if matches!(self, Self::C32 | Self::C64) { 2 } else { 1 }
    }

    pub fn size(self) -> usize {
        self.parts() * self.carrier().size()
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

impl From<Dtype> for ValueType {
    fn from(dtype: Dtype) -> Self {
        dtype.pick(Self::F32, Self::F64)
    }
}

impl std::fmt::Display for ValueType {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A type that a saved array's values may have.
///
/// # Safety
/// The type must have the size of its [`ValueType`], and accept any bits.
pub unsafe trait Scalar {
    const TYPE: ValueType;
}

macro_rules! scalars {
    ($($scalar:ty => $name:ident),*) => {$(
        // SAFETY: these are plain numbers of the size that their names say.
        unsafe impl Scalar for $scalar {
            const TYPE: ValueType = ValueType::$name;
        }
    )*};
}
scalars!(f32 => F32, f64 => F64, Complex<f32> => C32, Complex<f64> => C64, i32 => I32, i64 => I64);

/// One box of a field, in host or device memory. It may have no cells.
#[derive(Clone, Debug)]
pub struct Array<'a> {
    pub(super) value_type: ValueType,
    pub(super) components: usize,
    pub(super) shape: Vec<usize>,
    /// The ghost cells that have been left out.
    pub(super) halo: [usize; 3],
    /// A complex component is two real ones, and an integer is the bits of a real. None if there are no cells.
    pub(super) carrier: Option<Field<'a>>,
}

/// An [`Array`] that a restart may fill.
#[derive(Debug)]
pub struct ArrayMut<'a>(pub(super) Array<'a>);

impl<'a> Array<'a> {
    /// One component, from an array of 1 to 3 axes. An array of 4 axes has its components first.
    pub fn new<T: Scalar, D: Dimension>(array: ArrayView<'a, T, D>) -> Result<Self> {
        // SAFETY: the view is held for 'a.
        unsafe { Self::from_view(array.as_ptr(), array.shape(), array.strides()) }
    }

    unsafe fn from_view<T: Scalar>(first: *const T, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let (skip, components, stride) = if shape.len() == 4 { (1, shape[0], strides[0]) } else { (0, 1, 0) };
        let pointers: Vec<_> = (0..components as isize).map(|c| first.wrapping_offset(c * stride).cast()).collect();
        unsafe { Self::from_pointers(T::TYPE, &shape[skip..], &strides[skip..], &pointers, [0; 3]) }
    }

    /// Each component behind a pointer to its first cell that is no ghost. Strides count whole values.
    ///
    /// # Safety
    /// As for [`Field::from_pointers`].
    pub unsafe fn from_pointers(
        value_type: ValueType,
        shape: &[usize],
        strides: &[isize],
        components: &[*const u8],
        halo: [usize; 3],
    ) -> Result<Self> {
        require!((1..=3).contains(&shape.len()), "a field has 1, 2 or 3 dimensions, not {}", shape.len());
        require!(!components.is_empty(), "a field needs at least one component");
        let (dtype, parts) = (value_type.carrier(), value_type.parts());
        let carrier = || {
            let strides: Vec<_> = strides.iter().map(|stride| stride.saturating_mul(parts as isize)).collect();
            let each_part = |&first: &*const u8| (0..parts).map(move |part| first.wrapping_add(part * dtype.size()));
            let pointers: Vec<_> = components.iter().flat_map(each_part).collect();
            unsafe { Field::from_pointers(Layout::new(dtype, shape, &strides)?, &pointers) }
        };
        let carrier = (!shape.contains(&0)).then(carrier).transpose()?;
        Ok(Self { value_type, components: components.len(), shape: shape.to_vec(), halo, carrier })
    }

    /// Leaves out this many ghost cells at each end of each axis.
    pub fn without_halo(&self, halo: &[usize]) -> Result<Self> {
        let inner: Option<Vec<_>> =
            self.shape.iter().zip(halo).map(|(n, width)| n.checked_sub(width.saturating_mul(2))).collect();
        let shape = inner.filter(|_| halo.len() == self.shape.len()).unwrap_or_default();
        require!(!shape.is_empty(), "an array of shape {:?} cannot have the halo {halo:?}", self.shape);
        let carrier = self.carrier.as_ref().filter(|_| !shape.contains(&0));
        let carrier = carrier.map(|field| field.region(&Region::new(halo, &shape))).transpose()?;
        let halo = [0, 1, 2].map(|axis| self.halo[axis] + halo.get(axis).unwrap_or(&0));
        Ok(Self { shape, halo, carrier, ..*self })
    }
}

impl<'a> From<Field<'a>> for Array<'a> {
    fn from(field: Field<'a>) -> Self {
        let value_type = field.dtype().into();
        let (components, shape) = (field.components(), field.shape().to_vec());
        Self { value_type, components, shape, halo: [0; 3], carrier: Some(field) }
    }
}

impl<'a> ArrayMut<'a> {
    /// As [`Array::new`].
    pub fn new<T: Scalar, D: Dimension>(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
        // SAFETY: the view is held for 'a.
        unsafe { Array::from_view(array.as_mut_ptr().cast_const(), array.shape(), array.strides()).map(Self) }
    }

    /// Makes an array writable.
    ///
    /// # Safety
    /// As for [`FieldMut::from_field`].
    pub unsafe fn from_array(array: Array<'a>) -> Self {
        Self(array)
    }
}

impl<'a> From<&'a mut FieldMut<'_>> for ArrayMut<'a> {
    fn from(field: &'a mut FieldMut) -> Self {
        Self(field.view().clone().into())
    }
}
