//! The caller's context and stream.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys;

use super::{device_count, driver};
use crate::Result;
use crate::error::require;

/// A `cudaStream_t` or `CUstream`. The default is the legacy default stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(usize);

impl Stream {
    /// # Safety
    /// `handle` must be null or a stream that outlives every call that uses it.
    pub unsafe fn from_raw(handle: *mut std::ffi::c_void) -> Self {
        Self(handle.expose_provenance())
    }

    pub(crate) fn raw(self) -> sys::CUstream {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

/// A context, the kernels loaded into it, and the stream on which work is queued. Clones share the context.
#[derive(Clone)]
pub struct Gpu {
    pub(super) context: Arc<Context>,
    stream: Stream,
}

pub(super) struct Context {
    handle: usize,
    ordinal: i32,
    /// Handles of loaded modules, by name.
    pub modules: Mutex<HashMap<&'static str, usize>>,
}

impl Gpu {
    /// Uses the thread's current context if it is on the GPU asked for, and otherwise that GPU's primary context,
    /// which is the CUDA runtime's. With no ordinal and no current context, it uses GPU 0.
    pub fn new(ordinal: Option<i32>, stream: Stream) -> Result<Self> {
        let count = device_count()?;
        let (mut handle, mut current) = (null_mut(), 0);
        // SAFETY: the driver is initialised, and every output outlives its call.
        unsafe {
            driver!(cuCtxGetCurrent(&mut handle))?;
            if !handle.is_null() {
                driver!(cuCtxGetDevice(&mut current))?;
            }
            let ordinal = ordinal.unwrap_or(current);
            require!((0..count).contains(&ordinal), "there is no GPU {ordinal}: the process sees {count}");
            if handle.is_null() || current != ordinal {
                // Never released: memory that we gave the host must outlive our own handles.
                driver!(cuDevicePrimaryCtxRetain(&mut handle, ordinal))?;
            }
            let context = Context { handle: handle.expose_provenance(), ordinal, modules: Mutex::default() };
            Ok(Self { context: Arc::new(context), stream })
        }
    }

    /// Uses the thread's current context or, without one, shares a node's GPUs among its ranks.
    pub fn for_rank(rank_on_node: usize, stream: Stream) -> Result<Self> {
        let (count, mut current) = (device_count()?, null_mut());
        // SAFETY: the driver is initialised, and the output outlives the call.
        unsafe { driver!(cuCtxGetCurrent(&mut current))? };
        Self::new(current.is_null().then_some((rank_on_node % count as usize) as i32), stream)
    }

    pub fn ordinal(&self) -> i32 {
        self.context.ordinal
    }

    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// The same context, queueing on another stream.
    #[must_use]
    pub fn on(&self, stream: Stream) -> Self {
        Self { context: self.context.clone(), stream }
    }

    /// Makes the context current until the guard is dropped. Every method does this for itself.
    pub fn enter(&self) -> Result<Current> {
        self.context.enter()
    }

    /// Waits for the work queued on the stream, and for nothing else.
    pub fn synchronise(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the stream is valid by `Stream::from_raw`'s contract.
        unsafe { driver!(cuStreamSynchronize(self.stream.raw())) }
    }
}

impl Context {
    fn enter(&self) -> Result<Current> {
        // SAFETY: the handle is a context that the driver gave us.
        unsafe { driver!(cuCtxPushCurrent_v2(std::ptr::with_exposed_provenance_mut(self.handle)))? };
        Ok(Current(PhantomData))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let (Ok(_current), Ok(modules)) = (self.enter(), self.modules.get_mut()) {
            for &module in modules.values() {
                // SAFETY: this context loaded the module. A failure leaves nothing to do.
                let _ = unsafe { sys::cuModuleUnload(std::ptr::with_exposed_provenance_mut(module)) };
            }
        }
    }
}

/// Gives the thread its earlier context back when dropped.
pub struct Current(PhantomData<*const ()>);

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: pops the context that `enter` pushed on this thread.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}
