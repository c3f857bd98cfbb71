//! Loading and launching the kernels of `cuda/`.

use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::PoisonError;

use cudarc::driver::sys;

use super::{Gpu, driver};
use crate::{Error, ErrorKind, Result};

/// More shared memory than this needs an opt-in, and a kernel's static part counts too.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

/// The compiled kernels of one `cuda/*.cu` file; empty in a build without `nvcc`.
pub struct Module {
    pub(crate) name: &'static str,
    pub(crate) fatbin: &'static Aligned<[u8]>,
}

/// The driver reads a fatbin's header in place.
#[repr(C, align(16))]
pub(crate) struct Aligned<T: ?Sized>(pub T);

/// Embeds `cuda/<name>.cu` as a [`Module`].
macro_rules! module {
    ($name:literal) => {
        $crate::device::cuda::Module {
            name: $name,
            fatbin: &$crate::device::cuda::Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".fatbin"))),
        }
    };
}
pub(crate) use module;

/// The argument list of a launch. Each value must have the type and layout of the kernel's parameter.
macro_rules! arguments {
    ($($value:expr),* $(,)?) => {
        &[$(std::ptr::from_ref(&$value).cast::<std::ffi::c_void>()),*]
    };
}
pub(crate) use arguments;

/// The geometry of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub blocks: [usize; 3],
    pub threads: [usize; 3],
    pub shared_bytes: usize,
}

impl Launch {
    pub fn linear(blocks: usize, threads: usize) -> Self {
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes: 0 }
    }

    /// For a kernel whose threads stride over this many items.
    pub fn strided(items: usize) -> Self {
        Self::linear(items.div_ceil(256).min(1 << 13), 256)
    }
}

impl Module {
    /// Fails, saying how to get them, if this build has no kernels.
    pub fn require(&self) -> Result<()> {
        require_kernels()
    }
}

pub(super) fn require_kernels() -> Result<()> {
    if env!("EDDYPACK_HAS_KERNELS") != "true" {
        let how = "this build of eddypack has no GPU kernels: rebuild it with NVCC set to the path of nvcc";
        return Err(Error::new(ErrorKind::NoGpu, how));
    }
    Ok(())
}

impl Gpu {
    /// Queues a kernel. A launch of no blocks does nothing.
    ///
    /// # Safety
    /// The arguments must match the kernel's parameters, and all that it touches must stay valid until it has run.
    pub unsafe fn launch(
        &self,
        module: &Module,
        kernel: &CStr,
        launch: Launch,
        arguments: &[*const c_void],
    ) -> Result<()> {
        if launch.blocks.contains(&0) {
            return Ok(());
        }
        let (_current, mut function) = (self.enter()?, null_mut());
        let ([gx, gy, gz], [bx, by, bz]) = (launch.blocks.map(|n| n as u32), launch.threads.map(|n| n as u32));
        let (shared, stream, arguments) = (launch.shared_bytes as u32, self.stream().raw(), arguments.as_ptr());
        unsafe {
            driver!(cuModuleGetFunction(&mut function, self.load(module)?, kernel.as_ptr()))?;
            if launch.shared_bytes > DEFAULT_SHARED_BYTES / 2 {
                let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                driver!(cuFuncSetAttribute(function, attribute, shared as i32))?;
            }
            driver!(cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, arguments as _, null_mut()))
                .map_err(|e| e.context(kernel.to_string_lossy()))
        }
    }

    fn load(&self, module: &Module) -> Result<sys::CUmodule> {
        let mut modules = self.context.modules.lock().unwrap_or_else(PoisonError::into_inner);
        let handle = match modules.entry(module.name) {
            Entry::Occupied(loaded) => *loaded.get(),
            Entry::Vacant(slot) => {
                module.require()?;
                let mut handle = null_mut();
                // SAFETY: the image is a fatbin that nvcc wrote, and the caller has made the context current.
                unsafe { driver!(cuModuleLoadData(&mut handle, module.fatbin.0.as_ptr().cast()))? };
                *slot.insert(handle.expose_provenance())
            }
        };
        Ok(std::ptr::with_exposed_provenance_mut(handle))
    }
}
