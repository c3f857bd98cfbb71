//! Where tensors live: a processor, and a pool of its memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::device::{Allocation, Cpu, Processor};
use crate::{Error, ErrorKind, Execution, Result};

/// A processor and the memory of its tensors, which is reused: a loop that repeats its shapes allocates only once.
/// Clones share the pool.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    processor: Processor,
    limit: usize,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    idle: HashMap<usize, Vec<Allocation>>,
    idle_bytes: usize,
    used_bytes: usize,
    most_used: usize,
    most_held: usize,
}

/// Memory that goes back to its pool when dropped. All work is queued in order, so it can be reused at once.
pub(super) struct Block {
    pub engine: Engine,
    pub address: usize,
    bytes: usize,
    allocation: Option<Allocation>,
}

impl Engine {
    /// Tensors that would take the pool past `limit` bytes fail with [`ErrorKind::OutOfMemory`].
    pub fn new(processor: Processor, limit: Option<usize>) -> Self {
        Self(Arc::new(Shared { processor, limit: limit.unwrap_or(usize::MAX), pool: Mutex::default() }))
    }

    pub fn cpu(execution: &Execution) -> Result<Self> {
        Ok(Self::new(Processor::Cpu(Cpu::new(execution)?), execution.scratch_limit))
    }

    pub fn processor(&self) -> &Processor {
        &self.0.processor
    }

    /// The most memory that the pool has held.
    pub fn peak_bytes(&self) -> usize {
        self.pool().most_held
    }

    /// What the limit still allows.
    pub fn spare_bytes(&self) -> usize {
        self.0.limit - self.pool().used_bytes
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.0.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn block(&self, bytes: usize) -> Result<Block> {
        let (mut pool, limit) = (self.pool(), self.0.limit);
        let used = pool.used_bytes.saturating_add(bytes);
        if used > limit {
            let message = format!("the network needs more than its memory limit of {limit} bytes");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        let allocation = match pool.idle.get_mut(&bytes).and_then(Vec::pop) {
            Some(allocation) => {
                pool.idle_bytes -= bytes;
                allocation
            }
            None => {
                // Shapes that keep changing must not pile up.
                if used.saturating_add(pool.idle_bytes) > limit.min(pool.most_used.max(used).saturating_mul(3)) {
                    pool.idle.clear();
                    pool.idle_bytes = 0;
                }
                self.processor().allocate(bytes)?
            }
        };
        pool.used_bytes = used;
        pool.most_used = pool.most_used.max(used);
        pool.most_held = pool.most_held.max(used + pool.idle_bytes);
        Ok(Block { engine: self.clone(), address: allocation.address(), bytes, allocation: Some(allocation) })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut pool = self.engine.pool();
        pool.used_bytes -= self.bytes;
        pool.idle_bytes += self.bytes;
        pool.idle.entry(self.bytes).or_default().extend(self.allocation.take());
    }
}
