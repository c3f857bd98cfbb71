//! CPU threads and run-time SIMD dispatch.

use std::sync::Arc;

use rayon::prelude::*;

use super::vector::{self, Kernel};
use super::{Execution, FloatMode};
use crate::error::require;
use crate::{Dtype, Error, ErrorKind, Result};

const MAX_THREADS: usize = 4096;
/// Unoptimised, as in a Rust program's debug build, a kernel's frames come near the default of 2 MiB.
const STACK_BYTES: usize = 8 << 20;

/// A pool of threads, and the widest instruction set that they may use. Clones share the pool.
#[derive(Clone)]
pub struct Cpu {
    /// With one thread there is no pool, and work stays on the caller's.
    pool: Option<Arc<rayon::ThreadPool>>,
    arch: pulp::Arch,
}

impl Cpu {
    pub fn new(execution: &Execution) -> Result<Self> {
        let threads = execution.threads.unwrap_or_else(given_threads);
        require!((1..=MAX_THREADS).contains(&threads), "the thread count must be 1 to {MAX_THREADS}, not {threads}");
        // Workers inherit the floating-point mode of the thread that starts them.
        let _mode = FloatMode::enter();
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("eddypack-{i}"));
        let pool = (threads > 1).then(|| builder.stack_size(STACK_BYTES).build().map(Arc::new)).transpose();
        Ok(Self {
            pool: pool.map_err(|e| Error::new(ErrorKind::Io, format!("cannot start {threads} threads: {e}")))?,
            arch: if execution.baseline_simd { pulp::Arch::Scalar } else { pulp::Arch::new() },
        })
    }

    pub fn threads(&self) -> usize {
        self.pool.as_ref().map_or(1, |pool| pool.current_num_threads())
    }

    /// For kernels that are written on `pulp`'s own vectors.
    pub(crate) fn arch(&self) -> pulp::Arch {
        self.arch
    }

    /// Runs `work` on every item, in parallel, and returns the results in order.
    pub fn map<T: Send, R: Send>(&self, items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        let items: Vec<_> = items.into_iter().collect();
        match &self.pool {
            Some(pool) if items.len() > 1 => {
                pool.install(|| items.into_par_iter().with_max_len(1).map(&work).collect())
            }
            _ => items.into_iter().map(work).collect(),
        }
    }

    /// Compiles `kernel` once for each instruction set and runs the best. Only code that is inlined into it
    /// benefits, so mark the closure and all that it calls `#[inline(always)]`.
    ///
    /// AVX-512 machines get the AVX2 build: a third copy of the codecs costs minutes of compilation.
    #[inline(always)]
    pub fn simd<R>(&self, kernel: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = self.avx2() {
            return avx2.vectorize(kernel);
        }
        kernel()
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(crate) fn avx2(&self) -> Option<pulp::x86::V3> {
        match self.arch {
            pulp::Arch::V3(simd) => Some(simd),
            pulp::Arch::V4(simd) => Some(*simd),
            _ => None,
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub(crate) fn avx2(&self) -> Option<()> {
        None
    }

    /// Runs `kernel` on the widest vectors of this type.
    pub fn vectorised<K: Kernel>(&self, dtype: Dtype, kernel: K) -> K::Output {
        vector::dispatch(self.arch, dtype, kernel)
    }
}

/// The cores in the affinity mask, or fewer if `OMP_NUM_THREADS` says so.
fn given_threads() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let asked = std::env::var("OMP_NUM_THREADS").ok().and_then(|list| list.split(',').next()?.trim().parse().ok());
    asked.unwrap_or(cores).clamp(1, cores)
}

/// Allocates zeros, and reports exhausted memory where `vec!` would abort the host.
pub fn zeroed<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count).map_err(|()| {
        let bytes = count.saturating_mul(size_of::<T>());
        Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes of host memory"))
    })
}
