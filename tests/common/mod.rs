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
