//! Starting and ending MPI in a program of our own. The library never does so for a host.

use super::Comm;
use crate::Result;

/// Variables in which Open MPI, MPICH and Slurm, PMIx and Cray PALS give a process its rank.
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID"];

/// The ranks that this program was started on. Dropping it finalises MPI, which waits for every rank, so pass
/// failures through [`Comm::agree`] first.
pub struct Launch {
    world: Comm,
    #[cfg(feature = "mpi")]
    owns_mpi: bool,
}

impl Launch {
    /// Initialises MPI if a launcher such as `mpirun` started the process, and is otherwise one rank. Call it once.
    pub fn start() -> Result<Self> {
        let rank = RANK_VARIABLES.iter().find_map(std::env::var_os);
        #[cfg(feature = "mpi")]
        if rank.is_some() {
            return Ok(Self { world: Comm::new(super::mpi::initialise()?), owns_mpi: true });
        }
        // Every copy would otherwise take itself for the whole run.
        #[cfg(not(feature = "mpi"))]
        if rank.is_some_and(|rank| rank != "0") {
            return Err(super::built_without_mpi().context("cannot run on several ranks"));
        }
        Ok(Self {
            world: Comm::single(),
            #[cfg(feature = "mpi")]
            owns_mpi: false,
        })
    }

    pub fn world(&self) -> &Comm {
        &self.world
    }
}

#[cfg(feature = "mpi")]
impl Drop for Launch {
    fn drop(&mut self) {
        // A rank that panics must exit without waiting, so that the launcher ends the others.
        if self.owns_mpi && !std::thread::panicking() {
            self.world = Comm::single();
            super::mpi::finalise();
        }
    }
}
