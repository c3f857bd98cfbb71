//! What the test binaries share. Each includes it with `#[path = "../common/mod.rs"] mod common;`.

// No one binary uses all of this.
#![allow(dead_code)]

use std::io::Write;

use eddypack::device::{Gpu, Stream, cuda};

/// Says that the running test was skipped, past the harness's capture of its output.
pub fn skip(why: impl std::fmt::Display) {
    let line = format!("SKIPPED {}: {why}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).expect("standard error is writable");
}

/// A GPU, real or simulated, or None after saying why the test is skipped.
/// With `EDDYPACK_REQUIRE_GPU` set, the test fails instead.
pub fn gpu() -> Option<Gpu> {
    let gpu = cuda::require_usable().and_then(|()| Gpu::new(None, Stream::default()));
    if let Err(error) = &gpu {
        assert!(std::env::var_os("EDDYPACK_REQUIRE_GPU").is_none(), "EDDYPACK_REQUIRE_GPU is set, but {error}");
        skip(error);
    }
    gpu.ok()
}

/// The start of a command on several ranks, or None after saying why the test is skipped.
pub fn mpirun(ranks: usize) -> Option<std::process::Command> {
    if !cfg!(feature = "mpi") {
        skip("this build has no MPI");
        return None;
    }
    let mut command = std::process::Command::new("mpirun");
    command.args(["-n", &ranks.to_string()]).stdin(std::process::Stdio::null());
    // As variables, which other MPIs ignore. Ranks that share a core must not spin.
    command.env("OMPI_MCA_rmaps_base_oversubscribe", "1").env("OMPI_MCA_mpi_yield_when_idle", "1");
    command.env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe").env("MPIEXEC_TIMEOUT", "240");
    Some(command)
}
