//! Typed arrays in an engine's pooled memory, and kernels that do the same for each of many items.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use crate::Result;
use crate::device::cuda::{Launch, Module, arguments};
use crate::device::{Processor, zeroed};
use crate::nn::{Engine, Tensor};

/// A kernel's pointer, into host or device memory.
#[repr(transparent)]
pub struct Address<T>(usize, PhantomData<fn() -> T>);

impl<T> Clone for Address<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Address<T> {}

impl From<&Tensor> for Address<f32> {
    fn from(tensor: &Tensor) -> Self {
        Self(tensor.address(), PhantomData)
    }
}

impl<T> Address<T> {
    pub const NULL: Self = Self(0, PhantomData);

    #[inline(always)]
    pub fn raw(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn cast<U>(self) -> Address<U> {
        Address(self.0, PhantomData)
    }

    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        Self(self.0 + count * size_of::<T>(), PhantomData)
    }

    /// # Safety
    /// The item must be in host memory, and no other thread may use it meanwhile.
    #[inline(always)]
    pub unsafe fn get<'a>(self, index: usize) -> &'a mut T {
        unsafe { &mut *std::ptr::with_exposed_provenance_mut::<T>(self.0).add(index) }
    }

    /// # Safety
    /// The item must be in host memory, and no other thread may write it meanwhile.
    #[inline(always)]
    pub unsafe fn read(self, index: usize) -> T
    where
        T: Copy,
    {
        unsafe { std::ptr::with_exposed_provenance::<T>(self.0).add(index).read() }
    }

    /// # Safety
    /// As for [`Address::read`], for each item.
    #[inline(always)]
    pub unsafe fn slice<'a>(self, count: usize) -> &'a [T] {
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.0), count) }
    }
}

/// Items that kernels read and write. The memory may be reused as soon as the array is dropped, since work is queued in
/// order.
pub struct Array<T> {
    memory: Tensor,
    count: usize,
    items: PhantomData<T>,
}

impl<T: Pod> Array<T> {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn at(&self) -> Address<T> {
        Address::from(&self.memory).cast()
    }

    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (mut items, worker) = (zeroed::<T>(self.count)?, Worker(self.memory.engine().clone()));
        // SAFETY: both sides hold as many items, and `items` outlives the wait.
        unsafe { worker.copy(Address(items.as_mut_ptr().expose_provenance(), PhantomData), self.at(), self.count)? };
        worker.0.processor().synchronise().map(|()| items)
    }
}

/// A kernel's arguments, laid out as the CUDA struct that `TASK` in `cuda/task.cuh` makes a kernel of.
pub trait Task: Sync {
    const KERNEL: (&Module, &CStr);
    /// The items that a CPU thread takes at a time.
    const SHARE: usize = 4096;
    /// The GPU threads that share an item.
    const THREADS: usize = 1;

    /// # Safety
    /// As for [`Worker::each`].
    unsafe fn at(&self, index: usize);

    /// # Safety
    /// As for [`Worker::each`].
    #[inline(always)]
    unsafe fn run(&self, items: Range<usize>) {
        for index in items {
            unsafe { self.at(index) }
        }
    }
}

/// Splits a count of items into the shares of CPU threads.
pub fn shares(count: usize, share: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(share).map(move |first| first..count.min(first + share))
}

#[derive(Clone)]
pub struct Worker(pub Engine);

impl Worker {
    /// The contents are left over from earlier use.
    pub fn array<T: Pod>(&self, count: usize) -> Result<Array<T>> {
        self.allocate(count, Engine::output)
    }

    pub fn zeros<T: Pod>(&self, count: usize) -> Result<Array<T>> {
        self.allocate(count, Engine::zeros)
    }

    fn allocate<T>(&self, count: usize, make: fn(&Engine, &[usize]) -> Result<Tensor>) -> Result<Array<T>> {
        // Lists change their lengths from call to call, and the pool reuses only memory of the same size.
        let words = (count * size_of::<T>()).div_ceil(4).max(16);
        let memory = make(&self.0, &[words.next_multiple_of(words.next_power_of_two() / 16)])?;
        Ok(Array { memory, count, items: PhantomData })
    }

    pub fn upload<T: Pod>(&self, items: &[T]) -> Result<Array<T>> {
        let array = self.array(items.len())?;
        // SAFETY: both sides hold as many items, and `items` outlives the wait.
        unsafe { self.copy(array.at(), Address(items.as_ptr().expose_provenance(), PhantomData), items.len())? };
        self.0.processor().synchronise().map(|()| array)
    }

    /// # Safety
    /// Both ranges must be apart, and stay valid until the copy is done.
    pub unsafe fn copy<T>(&self, to: Address<T>, from: Address<T>, count: usize) -> Result<()> {
        match self.0.processor() {
            Processor::Cpu(_) => unsafe {
                let (from, to) =
                    (std::ptr::with_exposed_provenance(from.0), std::ptr::with_exposed_provenance_mut(to.0));
                std::ptr::copy_nonoverlapping::<T>(from, to, count);
                Ok(())
            },
            Processor::Gpu(gpu) => unsafe { gpu.copy(to.0, from.0, count * size_of::<T>()) },
        }
    }

    /// Queues a task for items 0 to `count`.
    ///
    /// # Safety
    /// All that the task touches must be in this worker's memory, and no item may write what another uses.
    pub unsafe fn each<T: Task>(&self, count: usize, task: T) -> Result<()> {
        match self.0.processor() {
            Processor::Cpu(cpu) => {
                cpu.map(shares(count, T::SHARE), |items| {
                    cpu.simd(
                        #[inline(always)]
                        || unsafe { task.run(items) },
                    )
                });
                Ok(())
            }
            Processor::Gpu(gpu) => unsafe {
                let launch = Launch::linear((count * T::THREADS).div_ceil(128), 128);
                gpu.launch(T::KERNEL.0, T::KERNEL.1, launch, arguments![task, count])
            },
        }
    }
}
