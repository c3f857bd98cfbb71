//! A contiguous array that the command line owns, in host or GPU memory.

use eddypack::device::cuda::Buffer;
use eddypack::device::{Gpu, zeroed};
use eddypack::{Dtype, Element, Error, Field, FieldMut, Layout, Result, StreamInfo};
use ndarray::{ArrayViewD, IxDyn, ShapeBuilder};

use super::files::Contents;

/// Where an array has its components.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ComponentAxis {
    First,
    Last,
}

/// An array's type and axes, as NumPy sees them.
#[derive(Clone, Debug)]
pub struct Form {
    pub dtype: Dtype,
    /// With the axis of components, if there is one.
    pub extents: Vec<usize>,
    pub fortran_order: bool,
    pub component_axis: Option<ComponentAxis>,
}

impl Form {
    /// One component gets no axis of its own, unless `axis` asks for it; several go first.
    pub fn new(dtype: Dtype, shape: &[usize], components: usize, axis: Option<ComponentAxis>) -> Self {
        let component_axis = axis.or((components > 1).then_some(ComponentAxis::First));
        let extents = match component_axis {
            None => shape.to_vec(),
            Some(ComponentAxis::First) => [&[components], shape].concat(),
            Some(ComponentAxis::Last) => [shape, &[components]].concat(),
        };
        Self { dtype, extents, fortran_order: false, component_axis }
    }

    /// For `shape` cells of a stream, in the order that its field had.
    pub fn of_stream(info: &StreamInfo, shape: &[usize], axis: Option<ComponentAxis>) -> Self {
        Self { fortran_order: info.fortran_order, ..Self::new(info.dtype, shape, info.components.len(), axis) }
    }

    /// Fails past what memory can address.
    pub fn values(&self) -> Result<usize> {
        let values = self.extents.iter().try_fold(1usize, |values, &extent| values.checked_mul(extent));
        let too_large = || Error::invalid(format!("shape {:?} is past the limit of 2^40 values", self.extents));
        values.filter(|&values| values as u64 <= eddypack::field::MAX_VALUES).ok_or_else(too_large)
    }

    /// # Safety
    /// `first` must address all the values for `'a`.
    pub unsafe fn field<'a>(&self, first: *const u8) -> Result<Field<'a>> {
        let mut shape = self.extents.clone();
        let faster = |axis: usize| if self.fortran_order { &shape[..axis] } else { &shape[axis + 1..] };
        let mut strides: Vec<_> =
            (0..shape.len()).map(|axis| faster(axis).iter().product::<usize>() as isize).collect();
        let (components, component_stride) = match self.component_axis.filter(|_| !shape.is_empty()) {
            None => (1, 0),
            Some(ComponentAxis::First) => (shape.remove(0), strides.remove(0)),
            Some(ComponentAxis::Last) => (shape.remove(shape.len() - 1), strides.remove(strides.len() - 1)),
        };
        unsafe { Field::from_strided(Layout::new(self.dtype, &shape, &strides)?, first, components, component_stride) }
    }
}

pub struct Array {
    form: Form,
    storage: Storage,
}

enum Storage {
    /// The end of a file, from this offset.
    File(Contents, usize),
    /// Words, so that any type is aligned.
    Host(Vec<u64>),
    Gpu(Gpu, Buffer),
}

impl Array {
    /// Room for a result, on the GPU if one is given.
    pub fn allocate(form: Form, gpu: Option<&Gpu>) -> Result<Self> {
        let bytes = form.values()? * form.dtype.size();
        let storage = match gpu {
            Some(gpu) => Storage::Gpu(gpu.clone(), gpu.allocate(bytes)?),
            None => Storage::Host(zeroed(bytes.div_ceil(8))?),
        };
        Ok(Self { form, storage })
    }

    /// A host array whose values `fill` writes.
    pub fn filled<T: Element>(form: Form, fill: impl FnOnce(&mut [T])) -> Result<Self> {
        let values = form.values()?;
        let mut words = zeroed((values * size_of::<T>()).div_ceil(8))?;
        fill(&mut bytemuck::cast_slice_mut::<u64, T>(&mut words)[..values]);
        Ok(Self { form: Form { dtype: T::DTYPE, ..form }, storage: Storage::Host(words) })
    }

    /// The values that run from `offset` to the end of a file, aligned and in this machine's byte order.
    pub fn in_place(form: Form, contents: Contents, offset: usize) -> Result<Self> {
        assert_eq!(contents.len() - offset, form.values()? * form.dtype.size());
        Ok(Self { form, storage: Storage::File(contents, offset) })
    }

    pub fn form(&self) -> &Form {
        &self.form
    }

    /// The same values under other axes.
    pub fn reshaped(self, form: Form) -> Self {
        assert_eq!((self.form.dtype, self.form.values().ok()), (form.dtype, form.values().ok()));
        Self { form, ..self }
    }

    /// Moves the array to a GPU, or with None to the host.
    pub fn on(self, gpu: Option<&Gpu>) -> Result<Self> {
        let storage = match (&self.storage, gpu) {
            (Storage::Gpu(gpu, buffer), None) => {
                let mut words = zeroed::<u64>(buffer.bytes().div_ceil(8))?;
                let bytes = &mut bytemuck::cast_slice_mut::<_, u8>(&mut words)[..buffer.bytes()];
                // SAFETY: the buffer holds as many bytes.
                unsafe { gpu.download(buffer.address(), bytes) }?;
                Storage::Host(words)
            }
            (Storage::File(..) | Storage::Host(_), Some(gpu)) => Storage::Gpu(gpu.clone(), gpu.upload(self.bytes())?),
            _ => return Ok(self),
        };
        Ok(Self { storage, ..self })
    }

    pub fn field(&self) -> Result<Field<'_>> {
        let first = match &self.storage {
            Storage::Gpu(_, buffer) => std::ptr::with_exposed_provenance(buffer.address()),
            _ => self.bytes().as_ptr(),
        };
        // SAFETY: the storage holds the form's values, and stays borrowed.
        unsafe { self.form.field(first) }
    }

    /// Panics on an array that was read from a file.
    pub fn field_mut(&mut self) -> Result<FieldMut<'_>> {
        let first = match &mut self.storage {
            Storage::File(..) => panic!("an input array is read-only"),
            Storage::Host(words) => words.as_mut_ptr().cast_const().cast(),
            Storage::Gpu(_, buffer) => std::ptr::with_exposed_provenance(buffer.address()),
        };
        // SAFETY: the storage holds the form's values, and stays borrowed.
        unsafe { self.form.field(first).map(|field| FieldMut::from_field(field)) }
    }

    /// Panics on an array in GPU memory.
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::File(contents, offset) => &contents[*offset..],
            Storage::Host(words) => {
                &bytemuck::cast_slice(words)[..self.form.extents.iter().product::<usize>() * self.form.dtype.size()]
            }
            Storage::Gpu(..) => panic!("the array is in GPU memory"),
        }
    }

    /// The values, with the form's axes. Panics on another type, or in GPU memory.
    pub fn values<T: Element>(&self) -> ArrayViewD<'_, T> {
        assert_eq!(T::DTYPE, self.form.dtype);
        let shape = IxDyn(&self.form.extents).set_f(self.form.fortran_order);
        ArrayViewD::from_shape(shape, bytemuck::cast_slice(self.bytes())).expect("as many values as cells")
    }

    /// As [`Array::values`], always with a first axis of components.
    pub fn view<T: Element>(&self) -> ArrayViewD<'_, T> {
        let view = self.values();
        let axes = view.ndim();
        match self.form.component_axis {
            None => view.insert_axis(ndarray::Axis(0)),
            Some(ComponentAxis::First) => view,
            Some(ComponentAxis::Last) => {
                view.permuted_axes((0..axes).map(|a| (a + axes - 1) % axes).collect::<Vec<_>>())
            }
        }
    }
}
