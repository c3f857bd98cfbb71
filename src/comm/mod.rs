//! The few collectives that we need, over MPI or within one process.
//!
//! Every call is made on the caller's thread with host memory, so neither `MPI_THREAD_MULTIPLE` nor CUDA-aware MPI
//! is needed. Unless it says otherwise, a method is collective: all ranks call it, in the same order.

mod launch;
#[cfg(feature = "mpi")]
mod mpi;
mod threads;
mod transport;

use std::sync::{Arc, Mutex, PoisonError};

pub use launch::Launch;
use serde::Serialize;
use serde::de::DeserializeOwned;
use transport::Transport;
pub use transport::{Incoming, Number, Outgoing, Reduction};

use crate::device::FloatMode;
use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// A group of ranks with a channel of its own, which never sees the host's messages.
pub struct Comm {
    transport: Box<dyn Transport>,
    traffic: Arc<Mutex<Traffic>>,
}

/// What one rank has handed to, and been handed by, a communicator and those split from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Collective calls and point-to-point messages.
    pub messages: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

impl Comm {
    fn new(transport: impl Transport + 'static) -> Self {
        Self { transport: Box::new(transport), traffic: Arc::default() }
    }

    /// One rank alone. This needs no MPI.
    pub fn single() -> Self {
        Self::threads(1, 1).remove(0)
    }

    /// Ranks within this process, each to be moved to a thread of its own, grouped as if they were on nodes.
    pub fn threads(ranks: usize, ranks_per_node: usize) -> Vec<Self> {
        threads::group(ranks, ranks_per_node.max(1)).into_iter().map(Self::new).collect()
    }

    /// Duplicates the communicator with this Fortran handle (`MPI_Comm_c2f` in C). The host has initialised MPI.
    pub fn from_fortran(handle: i32) -> Result<Self> {
        #[cfg(feature = "mpi")]
        return mpi::Mpi::from_fortran(handle).map(Self::new);
        #[cfg(not(feature = "mpi"))]
        Err(built_without_mpi().context(format!("cannot use communicator {handle}")))
    }

    /// Duplicates a communicator of the `mpi` crate.
    #[cfg(feature = "mpi")]
    pub fn from_mpi(communicator: &impl ::mpi::topology::Communicator) -> Result<Self> {
        mpi::Mpi::duplicate(communicator.as_raw()).map(Self::new)
    }

    /// The same ranks on a new channel.
    pub fn duplicate(&self) -> Result<Self> {
        self.split(0)
    }

    /// Groups the ranks that give the same colour, in their present order.
    pub fn split(&self, colour: usize) -> Result<Self> {
        self.subgroup(Some(colour))
    }

    /// Groups the ranks that share a node. The rank within that group picks a GPU.
    pub fn node(&self) -> Result<Self> {
        self.subgroup(None)
    }

    fn subgroup(&self, colour: Option<usize>) -> Result<Self> {
        self.count(0, 0);
        Ok(Self { transport: self.transport.split(colour)?, traffic: self.traffic.clone() })
    }

    /// Not collective.
    pub fn rank(&self) -> usize {
        self.transport.rank()
    }

    /// Not collective.
    pub fn size(&self) -> usize {
        self.transport.size()
    }

    /// Whether this is rank 0, which broadcasts and gathers. Not collective.
    pub fn is_root(&self) -> bool {
        self.rank() == 0
    }

    /// Not collective.
    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count(&self, sent: usize, received: usize) {
        let mut traffic = self.traffic.lock().unwrap_or_else(PoisonError::into_inner);
        traffic.messages += 1;
        traffic.bytes_sent += sent as u64;
        traffic.bytes_received += received as u64;
    }

    /// Replaces each value by its reduction over all ranks. Integer sums wrap; what a NaN gives is unspecified.
    pub fn reduce<T: Number>(&self, reduction: Reduction, values: &mut [T]) -> Result<()> {
        let _mode = FloatMode::enter();
        self.count(size_of_val(values), size_of_val(values));
        self.transport.reduce(reduction, T::KIND, bytemuck::cast_slice_mut(values))
    }

    /// As [`Comm::reduce`], for one value.
    pub fn reduced<T: Number>(&self, reduction: Reduction, value: T) -> Result<T> {
        let mut values = [value];
        self.reduce(reduction, &mut values).map(|()| values[0])
    }

    /// Whether any rank gives `true`.
    pub fn any(&self, holds: bool) -> Result<bool> {
        Ok(self.reduced(Reduction::Max, i64::from(holds))? != 0)
    }

    pub fn barrier(&self) -> Result<()> {
        self.any(false).map(drop)
    }

    /// Gives every rank the bytes of rank `from`.
    pub fn broadcast_bytes(&self, from: usize, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        require!(from < self.size(), "there is no rank {from} among {}", self.size());
        self.transport.broadcast(from, &mut bytes)?;
        if self.rank() == from {
            self.count(bytes.len(), 0)
        } else {
            self.count(0, bytes.len())
        }
        Ok(bytes)
    }

    /// Gives rank 0 every rank's bytes, in order, and the others an empty list.
    pub fn gather_bytes(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let parts = self.transport.gather(bytes)?;
        self.count(bytes.len(), parts.iter().map(Vec::len).sum());
        Ok(parts)
    }

    /// Runs `work` on rank 0 alone, and gives every rank its value or its error.
    ///
    /// Like the gathers of values below, this travels as JSON, which holds no NaN or infinity.
    pub fn on_root<T: Serialize + DeserializeOwned>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = if self.is_root() { encode(&work()) } else { Vec::new() };
        decode(&self.broadcast_bytes(0, outcome)?)?
    }

    /// Gives rank 0 every rank's value, in order, and the others an empty list.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        self.gather_bytes(&encode(value))?.iter().map(|part| decode(part)).collect()
    }

    /// Gives every rank every rank's value, in order.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let values = self.gather(value);
        self.on_root(|| values)
    }

    /// Turns a failure on any rank into the same error on all: that of the lowest rank that failed.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let failed = outcome.is_err();
        let mut lowest = [if failed { self.rank() as i64 } else { i64::MAX }, i64::from(failed)];
        self.reduce(Reduction::Min, &mut lowest)?;
        if lowest[0] == i64::MAX {
            return outcome;
        }
        let (rank, all_failed) = (lowest[0] as usize, lowest[1] == 1);
        let error: Error = decode(&self.broadcast_bytes(rank, encode(&outcome.err()))?)?;
        Err(if all_failed { error } else { error.context(format!("on rank {rank}")) })
    }

    /// Starts every send and receive, runs `meanwhile`, and waits for them all. Only the peers take part, and a rank
    /// may be its own peer. A message must be exactly as long as its receiver's buffer, and under 2 GiB.
    pub fn exchange<R>(
        &self,
        sends: &[Outgoing],
        receives: &mut [Incoming],
        meanwhile: impl FnOnce() -> R,
    ) -> Result<R> {
        let outgoing = sends.iter().map(|send| (send.to, send.bytes.len(), 0));
        for (peer, sent, received) in outgoing.chain(receives.iter().map(|r| (r.from, 0, r.bytes.len()))) {
            require!(peer < self.size(), "there is no rank {peer} among {}", self.size());
            require!(sent.max(received) <= i32::MAX as usize, "a message to or from rank {peer} is 2 GiB or more");
            self.count(sent, received);
        }
        let (mut meanwhile, mut result) = (Some(meanwhile), None);
        self.transport.exchange(sends, receives, &mut || result = meanwhile.take().map(|work| work()))?;
        Ok(result.expect("every transport runs the work once"))
    }
}

#[cfg(not(feature = "mpi"))]
fn built_without_mpi() -> Error {
    Error::new(ErrorKind::Mpi, "this build of eddypack has no MPI: rebuild it with `--features mpi`")
}

/// A value that cannot be encoded becomes an empty message, so that its sender still takes part in the collective.
fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::new(ErrorKind::Mpi, format!("another rank sent an unexpected message: {error}")))
}
