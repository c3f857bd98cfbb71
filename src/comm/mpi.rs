//! MPI through its C bindings. The `mpi` crate's safe layer would drop return codes, panic on large counts and
//! free the host's communicator.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mpi::ffi::{self, MPI_Comm, MPI_Request, RSMPI_UINT8_T as BYTE};

use super::transport::{Incoming, NumberKind, Outgoing, Reduction, Transport};
use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// Counts are C `int`s, so longer messages go in parts.
const MAX_PART: usize = 1 << 30;
/// Above every tag of an exchange.
const GATHER_TAG: c_int = 256;

/// A communicator of our own, on which errors are returned instead of ending the process.
pub struct Mpi {
    handle: MPI_Comm,
    rank: usize,
    size: usize,
}

// SAFETY: a handle belongs to no thread. Which threads may call MPI is the host's choice when it initialises it.
unsafe impl Send for Mpi {}

/// Calls an MPI function, if MPI is running, and checks its status.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        require_running().and_then(|()| check(ffi::$function($($argument),*), stringify!($function)))
    };
}

impl Mpi {
    pub fn from_fortran(handle: i32) -> Result<Self> {
        require_running()?;
        // SAFETY: MPI is running. A handle that Open MPI does not know fails the round trip, without an abort.
        unsafe {
            let communicator = ffi::RSMPI_Comm_f2c(handle);
            require!(ffi::RSMPI_Comm_c2f(communicator) == handle, "{handle} is not the handle of a communicator");
            Self::duplicate(communicator)
        }
    }

    pub fn duplicate(communicator: MPI_Comm) -> Result<Self> {
        // SAFETY: the callers hold a live communicator or the null one, and every output outlives its call.
        unsafe {
            require!(communicator != ffi::RSMPI_COMM_NULL, "the communicator is MPI_COMM_NULL");
            let (mut is_inter, mut copy) = (0, ffi::RSMPI_COMM_NULL);
            call!(MPI_Comm_test_inter(communicator, &mut is_inter))?;
            require!(is_inter == 0, "the communicator is an intercommunicator");
            call!(MPI_Comm_dup(communicator, &mut copy))?;
            Self::adopt(copy)
        }
    }

    /// # Safety
    /// `handle` must be a new communicator that nothing else frees.
    unsafe fn adopt(handle: MPI_Comm) -> Result<Self> {
        let (mut rank, mut size) = (0, 0);
        unsafe {
            call!(MPI_Comm_set_errhandler(handle, ffi::RSMPI_ERRORS_RETURN))?;
            call!(MPI_Comm_rank(handle, &mut rank))?;
            call!(MPI_Comm_size(handle, &mut size))?;
        }
        Ok(Self { handle, rank: rank as usize, size: size as usize })
    }
}

// SAFETY, for every block below: each buffer holds the count given with it, and outlives the call or its request.
impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn split(&self, colour: Option<usize>) -> Result<Box<dyn Transport>> {
        unsafe {
            let (mut part, key, by_node) = (ffi::RSMPI_COMM_NULL, self.rank as c_int, ffi::RSMPI_COMM_TYPE_SHARED);
            match colour {
                Some(colour) => call!(MPI_Comm_split(self.handle, colour as c_int, key, &mut part))?,
                None => call!(MPI_Comm_split_type(self.handle, by_node, key, ffi::RSMPI_INFO_NULL, &mut part))?,
            }
            Ok(Box::new(Self::adopt(part)?))
        }
    }

    fn reduce(&self, reduction: Reduction, kind: NumberKind, words: &mut [u64]) -> Result<()> {
        unsafe {
            let operation = match reduction {
                Reduction::Min => ffi::RSMPI_MIN,
                Reduction::Max => ffi::RSMPI_MAX,
                Reduction::Sum => ffi::RSMPI_SUM,
            };
            let datatype = match kind {
                NumberKind::F64 => ffi::RSMPI_DOUBLE,
                NumberKind::I64 => ffi::RSMPI_INT64_T,
                NumberKind::U64 => ffi::RSMPI_UINT64_T,
            };
            words.chunks_mut(MAX_PART / 8).try_for_each(|part| {
                let (own, count) = (part.to_vec(), part.len() as c_int);
                call!(MPI_Allreduce(input(&own), output(part), count, datatype, operation, self.handle))
            })
        }
    }

    fn broadcast(&self, from: usize, bytes: &mut Vec<u8>) -> Result<()> {
        let broadcast = |part: &mut [u8]| unsafe {
            call!(MPI_Bcast(output(part), part.len() as c_int, BYTE, from as c_int, self.handle))
        };
        let mut length = bytes.len().to_le_bytes();
        broadcast(&mut length)?;
        bytes.resize(usize::from_le_bytes(length), 0);
        bytes.chunks_mut(MAX_PART).try_for_each(broadcast)
    }

    fn gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (mut longest, mut lengths) =
            ([bytes.len() as u64], vec![0usize; if self.rank == 0 { self.size } else { 0 }]);
        unsafe { call!(MPI_Gather(input(&longest), 8, BYTE, output(&mut lengths), 8, BYTE, 0, self.handle))? };
        self.reduce(Reduction::Max, NumberKind::U64, &mut longest)?;
        let longest = longest[0] as usize;
        if longest <= MAX_PART / self.size {
            let counts: Vec<_> = lengths.iter().map(|&length| length as c_int).collect();
            let starts: Vec<_> = counts.iter().scan(0, |end, n| Some(std::mem::replace(end, *end + n))).collect();
            let (mut all, count) = (vec![0u8; lengths.iter().sum()], bytes.len() as c_int);
            let (to, sizes, places) = (output(&mut all), counts.as_ptr(), starts.as_ptr());
            unsafe { call!(MPI_Gatherv(input(bytes), count, BYTE, to, sizes, places, BYTE, 0, self.handle))? };
            return Ok(starts.iter().zip(lengths).map(|(&start, n)| all[start as usize..][..n].to_vec()).collect());
        }
        // The displacements might not fit an `int`.
        let mut parts: Vec<_> = lengths.iter().map(|&length| vec![0u8; length]).collect();
        let mut requests = Requests::default();
        for (from, whole) in parts.iter_mut().enumerate() {
            whole.chunks_mut(MAX_PART).try_for_each(|part| requests.receive(self, from, GATHER_TAG, part))?;
        }
        bytes.chunks(MAX_PART).try_for_each(|part| requests.send(self, 0, GATHER_TAG, part))?;
        requests.wait()?;
        drop(requests);
        Ok(parts)
    }

    fn exchange(&self, sends: &[Outgoing], receives: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()> {
        let mut requests = Requests::default();
        receives.iter_mut().try_for_each(|r| requests.receive(self, r.from, r.tag.into(), r.bytes))?;
        sends.iter().try_for_each(|send| requests.send(self, send.to, send.tag.into(), send.bytes))?;
        meanwhile();
        requests.wait()
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        // SAFETY: the communicator is ours. If the host has finalised MPI, it is gone already.
        let _ = unsafe { call!(MPI_Comm_free(&mut self.handle)) };
    }
}

/// Messages under way. Dropping this waits for them, so that even a panic cannot free their buffers early.
#[derive(Default)]
struct Requests<'a>(Vec<MPI_Request>, std::marker::PhantomData<&'a mut [u8]>);

impl<'a> Requests<'a> {
    fn start(&mut self, start: impl FnOnce(&mut MPI_Request) -> Result<()>) -> Result<()> {
        // SAFETY: reads a constant.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        start(&mut request).map(|()| self.0.push(request))
    }

    fn send(&mut self, mpi: &Mpi, to: usize, tag: c_int, bytes: &'a [u8]) -> Result<()> {
        let count = bytes.len() as c_int;
        // SAFETY: the bytes are borrowed until the wait.
        self.start(|request| unsafe { call!(MPI_Isend(input(bytes), count, BYTE, to as _, tag, mpi.handle, request)) })
    }

    fn receive(&mut self, mpi: &Mpi, from: usize, tag: c_int, bytes: &'a mut [u8]) -> Result<()> {
        let (count, to) = (bytes.len() as c_int, output(bytes));
        // SAFETY: the bytes are borrowed until the wait.
        self.start(|request| unsafe { call!(MPI_Irecv(to, count, BYTE, from as _, tag, mpi.handle, request)) })
    }

    fn wait(&mut self) -> Result<()> {
        let mut requests = std::mem::take(&mut self.0);
        if requests.is_empty() {
            return Ok(());
        }
        // SAFETY: each request was started and is waited for once.
        unsafe { call!(MPI_Waitall(requests.len() as c_int, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE)) }
    }
}

impl Drop for Requests<'_> {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}

/// Initialises MPI, for a program of our own, and returns a duplicate of the world.
pub fn initialise() -> Result<Mpi> {
    // SAFETY: MPI accepts null arguments, and the output outlives the call.
    unsafe {
        check(ffi::MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_FUNNELED, &mut 0), "MPI_Init_thread")?;
        Mpi::duplicate(ffi::RSMPI_COMM_WORLD)
    }
}

pub fn finalise() {
    // SAFETY: `call` checks that MPI is running. A failure leaves nothing to do.
    let _ = unsafe { call!(MPI_Finalize()) };
}

/// An empty slice's address may be 1, which Open MPI would take for `MPI_IN_PLACE`.
fn input<T>(values: &[T]) -> *const c_void {
    if values.is_empty() { std::ptr::null() } else { values.as_ptr().cast() }
}

fn output<T>(values: &mut [T]) -> *mut c_void {
    if values.is_empty() { null_mut() } else { values.as_mut_ptr().cast() }
}

/// Any other call before `MPI_Init` or after `MPI_Finalize` would end the process.
fn require_running() -> Result<()> {
    let (mut initialised, mut finalised) = (0, 0);
    // SAFETY: these two may be called at any time.
    unsafe { (ffi::MPI_Initialized(&mut initialised), ffi::MPI_Finalized(&mut finalised)) };
    match (initialised, finalised) {
        (0, _) => Err(Error::new(ErrorKind::Mpi, "MPI is not initialised, or eddypack was built against another MPI")),
        (_, 0) => Ok(()),
        _ => Err(Error::new(ErrorKind::Mpi, "MPI has been finalised: close eddypack's handles before MPI_Finalize")),
    }
}

fn check(status: c_int, function: &str) -> Result<()> {
    if status == ffi::MPI_SUCCESS as c_int {
        return Ok(());
    }
    let (mut text, mut length) = ([0u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: the buffer has the size that MPI asks for.
    unsafe { ffi::MPI_Error_string(status, text.as_mut_ptr().cast(), &mut length) };
    Err(Error::new(ErrorKind::Mpi, format!("{function} failed: {}", String::from_utf8_lossy(&text[..length as usize]))))
}
