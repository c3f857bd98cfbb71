//! Contiguous arrays of `f32` in an engine's memory.

use std::sync::Arc;

use super::engine::{Block, Engine};
use crate::device::{Processor, zeroed};
use crate::error::require;
use crate::{Dtype, Field, FieldMut, Layout, Result};

/// An array with its last axis fastest. Clones share the values, which never change once they are shared.
#[derive(Clone)]
pub struct Tensor {
    block: Arc<Block>,
    offset: usize,
    shape: Vec<usize>,
}

impl Engine {
    /// A tensor of leftover values, for a kernel to fill.
    pub fn output(&self, shape: &[usize]) -> Result<Tensor> {
        let bytes = shape.iter().fold(size_of::<f32>(), |bytes, &extent| bytes.saturating_mul(extent));
        require!(bytes > 0, "a tensor of shape {shape:?} has no values");
        Ok(Tensor { block: Arc::new(self.block(bytes)?), offset: 0, shape: shape.to_vec() })
    }

    pub fn zeros(&self, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = self.output(shape)?;
        match self.processor() {
            Processor::Cpu(_) => tensor.host_mut().fill(0.0),
            // SAFETY: the tensor holds these bytes.
            Processor::Gpu(gpu) => unsafe { gpu.clear(tensor.address(), 4 * tensor.count())? },
        }
        Ok(tensor)
    }

    /// Copies values from the host.
    pub fn tensor(&self, shape: &[usize], values: &[f32]) -> Result<Tensor> {
        let mut tensor = self.output(shape)?;
        require!(tensor.count() == values.len(), "{} values do not fill shape {shape:?}", values.len());
        match self.processor() {
            Processor::Cpu(_) => tensor.host_mut().copy_from_slice(values),
            Processor::Gpu(gpu) => {
                // SAFETY: both sides hold these bytes, and `values` outlives the wait.
                unsafe { gpu.copy(tensor.address(), values.as_ptr().expose_provenance(), size_of_val(values))? };
                gpu.synchronise()?;
            }
        }
        Ok(tensor)
    }
}

impl Tensor {
    pub fn engine(&self) -> &Engine {
        &self.block.engine
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of values.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The extent of the last axis.
    pub fn channels(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The first value, for a kernel.
    pub fn address(&self) -> usize {
        self.block.address + 4 * self.offset
    }

    /// The values, for a CPU kernel. Panics on a GPU's tensor.
    pub fn host(&self) -> &[f32] {
        // SAFETY: the block holds these values, and only a sole owner changes them.
        unsafe { std::slice::from_raw_parts(self.host_pointer(), self.count()) }
    }

    /// Panics on a GPU's tensor, and on one that is shared.
    pub fn host_mut(&mut self) -> &mut [f32] {
        self.assert_unshared();
        // SAFETY: the block holds these values, and has no other owner.
        unsafe { std::slice::from_raw_parts_mut(self.host_pointer(), self.count()) }
    }

    pub(super) fn assert_unshared(&mut self) {
        assert!(Arc::get_mut(&mut self.block).is_some(), "a shared tensor cannot change");
    }

    fn host_pointer(&self) -> *mut f32 {
        assert!(matches!(self.engine().processor(), Processor::Cpu(_)), "the tensor is in GPU memory");
        std::ptr::with_exposed_provenance_mut(self.address())
    }

    /// Copies the values to the host, once queued work is done.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        let mut values = zeroed(self.count())?;
        match self.engine().processor() {
            Processor::Cpu(_) => values.copy_from_slice(self.host()),
            // SAFETY: the tensor holds as many values.
            Processor::Gpu(gpu) => unsafe { gpu.download(self.address(), &mut values)? },
        }
        Ok(values)
    }

    /// The only value.
    pub fn item(&self) -> Result<f32> {
        require!(self.count() == 1, "a tensor of shape {:?} is not one number", self.shape);
        Ok(self.to_vec()?[0])
    }

    /// The same values in another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        require!(shape.iter().product::<usize>() == self.count(), "cannot reshape {:?} to {shape:?}", self.shape);
        self.part(0, shape)
    }

    /// The values from `offset` on, without a copy.
    pub fn part(&self, offset: usize, shape: &[usize]) -> Result<Self> {
        let inside = offset + shape.iter().product::<usize>() <= self.count();
        require!(inside, "shape {shape:?} from value {offset} is not inside {:?}", self.shape);
        Ok(Self { block: self.block.clone(), offset: self.offset + offset, shape: shape.to_vec() })
    }

    /// The cells of `[1, axis 0, axis 1, axis 2, components]`.
    pub fn field(&self) -> Result<Field<'_>> {
        let [batch, a, b, c, components] = self.field_shape()?;
        require!(batch == 1, "a batch of {batch} is not one field");
        let layout = Layout::new(Dtype::F32, &[a, b, c], &[b * c, c, 1].map(|cells| (cells * components) as isize))?;
        // SAFETY: the tensor holds these cells, and stays borrowed.
        unsafe { Field::from_strided(layout, std::ptr::with_exposed_provenance(self.address()), components, 1) }
    }

    /// Panics on a tensor that is shared.
    pub fn field_mut(&mut self) -> Result<FieldMut<'_>> {
        self.assert_unshared();
        // SAFETY: the block has no other owner, and stays borrowed.
        self.field().map(|field| unsafe { FieldMut::from_field(field) })
    }

    /// Fails unless the tensor is `[batch, axis 0, axis 1, axis 2, channels]`.
    pub fn field_shape(&self) -> Result<[usize; 5]> {
        let refusal = |_| crate::Error::invalid(format!("shape {:?} is not a batch of fields", self.shape));
        self.shape[..].try_into().map_err(refusal)
    }

    /// Fails unless a kernel may take both.
    pub fn check_beside(&self, other: &Self) -> Result<()> {
        require!(self.engine().is(other.engine()), "the tensors belong to different engines");
        Ok(())
    }

    /// The values before an axis, along it, and after it.
    pub(super) fn around(&self, axis: usize) -> Result<[usize; 3]> {
        require!(axis < self.shape.len(), "shape {:?} has no axis {axis}", self.shape);
        Ok([self.shape[..axis].iter().product(), self.shape[axis], self.shape[axis + 1..].iter().product()])
    }

    pub(super) fn shape_with(&self, axis: usize, extent: usize) -> Vec<usize> {
        let mut shape = self.shape.clone();
        shape[axis] = extent;
        shape
    }
}
