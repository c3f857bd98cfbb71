//! How C describes an array.

use std::ffi::c_void;

use super::arguments::{count, counts, input, slice};
use crate::checkpoint::{Array, ValueType};
use crate::error::require;
use crate::field::MAX_COMPONENTS;
use crate::{Dtype, Error, Field, FieldMut, Layout, Result};

/// The type of an array's values.
pub type eddy_dtype = i32;
pub const EDDY_F32: eddy_dtype = 1;
pub const EDDY_F64: eddy_dtype = 2;
/// A complex number of two floats. This and the rest are for checkpoints only.
pub const EDDY_C32: eddy_dtype = 3;
/// A complex number of two doubles.
pub const EDDY_C64: eddy_dtype = 4;
pub const EDDY_I32: eddy_dtype = 5;
pub const EDDY_I64: eddy_dtype = 6;

/// Which axis of a contiguous array is fastest in memory.
pub type eddy_order = i32;
/// The last, as in `u[nx][ny][nz]`.
pub const EDDY_C_ORDER: eddy_order = 0;
/// The first, as in `u(nx, ny, nz)`.
pub const EDDY_FORTRAN_ORDER: eddy_order = 1;

/// An array, where it lies. Zero it, then set `data`, `dtype`, `dimensions` and `shape`; the rest is optional.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct eddy_field {
    /// The first value of the first component: a ghost cell, if there is a halo.
    pub data: *const c_void,
    pub dtype: eddy_dtype,
    /// 1, 2 or 3.
    pub dimensions: i32,
    /// Cells along each axis, without the ghost cells.
    pub shape: [i64; 3],
    /// Ghost cells at each end of each axis. They are never read or written.
    pub halo: [i64; 3],
    /// Values, not bytes, from a cell to the next along each axis. All zero means contiguous, in `order`.
    pub strides: [i64; 3],
    pub order: eddy_order,
    /// Zero means one.
    pub components: i32,
    /// Values from a component to the next. Zero, with zero `strides`, means that each follows the last.
    pub component_stride: i64,
    /// In place of `data`: a host array of one pointer for each component.
    pub component_data: *const *const c_void,
}

/// A description with its defaults and halos resolved. Its shape may be empty, and its pointers null.
pub(super) struct Geometry {
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    /// Each component's first cell that is no ghost.
    pub pointers: Vec<*const u8>,
}

impl eddy_field {
    /// For values of any type, each of `value_bytes`.
    pub(super) unsafe fn geometry(&self, value_bytes: usize) -> Result<Geometry> {
        require!((1..=3).contains(&self.dimensions), "`dimensions` must be 1, 2 or 3, not {}", self.dimensions);
        let axes = self.dimensions as usize;
        let (shape, halo) = (counts(&self.shape[..axes], "shape")?, counts(&self.halo[..axes], "halo")?);
        let components = count(self.components, "components")?.max(1);
        require!(components <= MAX_COMPONENTS, "a field has 1 to 2^20 components, not {components}");

        let too_large = || Error::invalid(format!("shape {shape:?} with halo {halo:?} reaches beyond any memory"));
        let mut strides: Vec<_> = self.strides[..axes].iter().map(|&stride| stride as isize).collect();
        let mut component_stride = self.component_stride as isize;
        if strides.iter().all(|&stride| stride == 0) {
            require!([EDDY_C_ORDER, EDDY_FORTRAN_ORDER].contains(&self.order), "{} is no eddy_order", self.order);
            let mut values = 1;
            for axis in (0..axes).map(|a| if self.order == EDDY_C_ORDER { axes - 1 - a } else { a }) {
                strides[axis] = values;
                let extent = shape[axis] as i128 + 2 * halo[axis] as i128;
                values = isize::try_from(values as i128 * extent.min(1 << 63)).map_err(|_| too_large())?;
            }
            component_stride = if component_stride == 0 { values } else { component_stride };
        }

        let ghosts = halo.iter().zip(&strides).try_fold(0isize, |sum, (&h, s)| sum.checked_add(s.checked_mul(h as _)?));
        let ghosts = ghosts.ok_or_else(too_large)?;
        let advance = |pointer: *const c_void, steps: usize| {
            let values = component_stride.checked_mul(steps as isize).and_then(|values| values.checked_add(ghosts));
            let bytes = values.and_then(|values| values.checked_mul(value_bytes as isize)).ok_or_else(too_large)?;
            // Null stays null, to be reported as such.
            Ok(pointer.cast::<u8>().wrapping_offset(if pointer.is_null() { 0 } else { bytes }))
        };
        let pointers = if self.component_data.is_null() {
            (0..components).map(|component| advance(self.data, component)).collect::<Result<_>>()
        } else {
            require!(self.data.is_null(), "set either `data` or `component_data`, not both");
            let pointers = unsafe { slice(self.component_data, components, "component_data") }?;
            pointers.iter().map(|&pointer| advance(pointer, 0)).collect()
        }?;
        Ok(Geometry { shape, strides, pointers })
    }
}

/// The real field that an argument describes.
pub(super) unsafe fn field<'a>(description: *const eddy_field, name: &str) -> Result<Field<'a>> {
    let description = unsafe { input(description, name) }?;
    let resolve = || {
        let dtype = dtype(description.dtype)?;
        let Geometry { shape, strides, pointers } = unsafe { description.geometry(dtype.size()) }?;
        unsafe { Field::from_pointers(Layout::new(dtype, &shape, &strides)?, &pointers) }
    };
    resolve().map_err(|error| error.context(format_args!("`{name}`")))
}

pub(super) unsafe fn field_mut<'a>(description: *const eddy_field, name: &str) -> Result<FieldMut<'a>> {
    unsafe { field(description, name).map(|field| FieldMut::from_field(field)) }
}

const VALUE_TYPES: &[(eddy_dtype, ValueType)] = &[
    (EDDY_F32, ValueType::F32),
    (EDDY_F64, ValueType::F64),
    (EDDY_C32, ValueType::C32),
    (EDDY_C64, ValueType::C64),
    (EDDY_I32, ValueType::I32),
    (EDDY_I64, ValueType::I64),
];

/// The array, of any type and perhaps without cells, that a description gives.
pub(super) unsafe fn array<'a>(description: &eddy_field) -> Result<Array<'a>> {
    let known = VALUE_TYPES.iter().find(|(code, _)| *code == description.dtype);
    let &(_, value_type) = known.ok_or_else(|| Error::invalid(format!("{} is no eddy_dtype", description.dtype)))?;
    let Geometry { shape, strides, pointers } = unsafe { description.geometry(value_type.size()) }?;
    let halo = [0, 1, 2].map(|axis| if axis < shape.len() { description.halo[axis] as usize } else { 0 });
    unsafe { Array::from_pointers(value_type, &shape, &strides, &pointers, halo) }
}

pub(super) fn value_type_code(value_type: ValueType) -> eddy_dtype {
    VALUE_TYPES.iter().find(|(_, known)| *known == value_type).map_or(0, |(code, _)| *code)
}

pub(super) fn dtype(code: eddy_dtype) -> Result<Dtype> {
    match code {
        EDDY_F32 => Ok(Dtype::F32),
        EDDY_F64 => Ok(Dtype::F64),
        _ => Err(Error::invalid(format!("`dtype` must be EDDY_F32 or EDDY_F64, not {code}"))),
    }
}

pub(super) fn dtype_code(dtype: Dtype) -> eddy_dtype {
    match dtype {
        Dtype::F32 => EDDY_F32,
        Dtype::F64 => EDDY_F64,
    }
}

/// One entry for each axis, then zeros.
pub(super) fn per_axis(values: &[usize]) -> [i64; 3] {
    [0, 1, 2].map(|axis| values.get(axis).map_or(0, |&value| value as i64))
}
