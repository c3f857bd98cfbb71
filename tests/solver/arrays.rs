//! Moving test arrays in and out of fields.

use eddypack::comm::Comm;
use eddypack::device::{Allocation, Gpu, Memory, Processor};
use eddypack::solver::{Euler, EulerSetup};
use eddypack::{Element, Execution, Field, FieldMut, Layout};
use ndarray::{Array4, ArrayBase, Data, Dimension};

pub fn one_thread() -> Execution {
    Execution { threads: Some(1), ..Execution::default() }
}

pub fn fixture(name: &str) -> Vec<f64> {
    let file = std::fs::File::open(format!("{}/tests/solver/fixtures/{name}.npy", env!("CARGO_MANIFEST_DIR")));
    npyz::NpyFile::new(file.unwrap()).unwrap().into_vec().unwrap()
}

pub fn to_host<T: Element>(field: &Field) -> Array4<T> {
    let &[x, y, z] = field.shape() else { panic!("three axes") };
    let mut array = Array4::from_elem([field.components(), x, y, z], T::from_f64(0.0));
    let processor = Processor::beside(Memory::Host, &one_thread()).unwrap();
    processor.copy_field(field, &mut FieldMut::new(array.view_mut()).unwrap()).unwrap();
    array
}

pub fn field<T: Element>(array: &Array4<T>) -> Field<'_> {
    Field::new(array.view()).unwrap()
}

pub fn field_mut<T: Element>(array: &mut Array4<T>) -> FieldMut<'_> {
    FieldMut::new(array.view_mut()).unwrap()
}

pub fn bits<T: Element>(array: &Array4<T>) -> Array4<u64> {
    array.mapv(|value| if value.into().is_nan() { u64::MAX } else { value.bits() })
}

/// NaN if any difference is.
pub fn largest_difference<'a, T: Element, D: Dimension>(
    found: &ArrayBase<impl Data<Elem = T>, D>,
    expected: impl IntoIterator<Item = &'a f64, IntoIter: ExactSizeIterator>,
) -> f64 {
    let expected = expected.into_iter();
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).map(|(&a, b)| (a.into() - b).abs()).max_by(f64::total_cmp).unwrap()
}

/// A solver on one rank, started from primitive values.
pub fn started<T: Element>(setup: &EulerSetup, primitive: &Array4<T>) -> Euler {
    let mut solver = Euler::new(&EulerSetup { dtype: T::DTYPE, ..*setup }, &Comm::single()).unwrap();
    solver.set_primitive(&field(primitive)).unwrap();
    solver
}

/// A copy of an array in GPU memory, with its first axis of cells fastest and its components interleaved.
pub struct OnGpu {
    layout: Layout,
    components: usize,
    memory: Allocation,
}

impl OnGpu {
    pub fn new<T: Element>(gpu: &Gpu, array: &Array4<T>) -> Self {
        let ((components, x, y, z), processor) = (array.dim(), Processor::Gpu(gpu.clone()));
        let layout = Layout::new(T::DTYPE, &[x, y, z], &[1, x, x * y].map(|n| (n * components) as isize)).unwrap();
        let mut copy = Self { layout, components, memory: processor.allocate(array.len() * size_of::<T>()).unwrap() };
        processor.copy_field(&field(array), &mut copy.field_mut()).unwrap();
        copy
    }

    pub fn field(&self) -> Field<'_> {
        let first = std::ptr::with_exposed_provenance(self.memory.address());
        unsafe { Field::from_strided(self.layout, first, self.components, 1) }.unwrap()
    }

    pub fn field_mut(&mut self) -> FieldMut<'_> {
        unsafe { FieldMut::from_field(self.field()) }
    }
}
