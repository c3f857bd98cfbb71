//! From a user's field to a tensor.

use super::networks::KERNELS;
use super::{Engine, Tensor};
use crate::codec::is_special;
use crate::device::cuda::{Launch, arguments};
use crate::device::{Memory, Processor, View};
use crate::error::require;
use crate::{Element, Field, Result};

/// Turns a value into `(value - offset) * factor`, or into `missing` if it is NaN, infinite or a fill value.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Normalisation {
    pub offsets: [f64; View::MAX_COMPONENTS],
    pub factor: f64,
    /// NaN for none besides the usual ones.
    pub fill: f64,
    pub missing: f64,
}

/// `cuda/networks.cu` mirrors this.
#[derive(Clone, Copy)]
#[repr(C)]
struct Loading {
    field: View,
    to: usize,
    shape: [usize; 3],
    held: [usize; 3],
    components: usize,
    normalisation: Normalisation,
}

impl Engine {
    /// `[1, shape.., components]` from a three-dimensional field. Cells past its ends repeat the last ones.
    pub fn load(&self, field: &Field, shape: [usize; 3], normalisation: Normalisation) -> Result<Tensor> {
        let components = field.components();
        require!(components <= View::MAX_COMPONENTS, "a network takes up to five components, not {components}");
        require!(field.shape().len() == 3, "a network takes three-dimensional fields, not shape {:?}", field.shape());
        require!(Memory::of(field)? == self.processor().memory(), "the field is not in the network's kind of memory");
        let mut tensor = self.output(&[1, shape[0], shape[1], shape[2], components])?;
        let held = std::array::from_fn(|axis| field.shape()[axis]);
        let loading =
            Loading { field: View::of(field, 0), to: tensor.address(), shape, held, components, normalisation };
        match self.processor() {
            Processor::Cpu(cpu) => {
                let plane: fn(&Loading, usize, &mut [f32]) =
                    field.dtype().pick(Loading::plane::<f32>, Loading::plane::<f64>);
                let planes = tensor.host_mut().chunks_mut(shape[1] * shape[2] * components).enumerate();
                cpu.map(planes, |(index, to)| plane(&loading, index, to));
            }
            Processor::Gpu(gpu) => {
                let (kernel, cells) = (field.dtype().pick(c"load_f32", c"load_f64"), shape.iter().product());
                // SAFETY: the kernel reads only the field's cells, which outlive the wait.
                unsafe { gpu.launch(&KERNELS, kernel, Launch::strided(cells), arguments![loading])? };
                gpu.synchronise()?;
            }
        }
        Ok(tensor)
    }
}

impl Loading {
    fn plane<T: Element>(&self, i: usize, to: &mut [f32]) {
        let (Normalisation { offsets, factor, fill, missing }, width) = (self.normalisation, self.shape[2]);
        for (index, to) in to.chunks_mut(self.components).enumerate() {
            let cell = [i, index / width, index % width];
            let cell = std::array::from_fn(|axis| cell[axis].min(self.held[axis] - 1) as isize);
            for (component, to) in to.iter_mut().enumerate() {
                // SAFETY: the cell is inside the field.
                let value: f64 = unsafe { self.field.at::<T>(component, cell).read() }.into();
                *to = if is_special(value, fill) { missing } else { (value - offsets[component]) * factor } as f32;
            }
        }
    }
}
