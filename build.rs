//! Compiles each `cuda/*.cu` into a fatbin. Without `nvcc` the fatbins are empty and the build is CPU-only.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Machine code for Ampere and Hopper; later cards compile the PTX when it is loaded.
const ARCHITECTURES: &str = "arch=compute_80,code=[compute_80,sm_80,sm_90]";

fn main() {
    println!("cargo::rerun-if-changed=cuda");
    for variable in ["NVCC", "CUDA_HOME", "EDDYPACK_RUN_PATH"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    link(&out);
    let nvcc = find_nvcc();
    println!("cargo::rustc-env=EDDYPACK_HAS_KERNELS={}", nvcc.is_some());
    for entry in fs::read_dir("cuda").expect("the cuda directory is part of the package") {
        let source = entry.expect("the cuda directory is readable").path();
        if source.extension().is_some_and(|e| e == "cu") {
            let fatbin = out.join(source.with_extension("fatbin").file_name().expect("a file name"));
            match &nvcc {
                Some(nvcc) => compile(nvcc, &source, &fatbin),
                None => fs::write(fatbin, []).expect("OUT_DIR is writable"),
            }
        }
    }
}

/// Gives the shared library its soname, and the path to an MPI that `scripts/install.sh` found off the loader's path.
fn link(out: &Path) {
    let soname = format!("libeddypack.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
    // Our threads and thread-local destructors may outlive a host's dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname},-z,nodelete");
    if let Some(path) = env::var("EDDYPACK_RUN_PATH").ok().filter(|path| !path.is_empty()) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{path}");
    }
    // Programs that link against the build tree load the library by its soname. The link may be there already.
    if let Some(profile) = out.ancestors().nth(3) {
        let _ = std::os::unix::fs::symlink("libeddypack.so", profile.join(soname));
    }
}

/// `NVCC` names the compiler, or turns CUDA off when empty.
fn find_nvcc() -> Option<PathBuf> {
    match env::var_os("NVCC") {
        Some(named) => (!named.is_empty()).then(|| named.into()),
        None => {
            let homes = env::var_os("CUDA_HOME").into_iter().chain(["/usr/local/cuda".into()]);
            let mut installed = homes.map(|home| Path::new(&home).join("bin/nvcc"));
            which::which("nvcc").ok().or_else(|| installed.find(|nvcc| nvcc.exists()))
        }
    }
}

fn compile(nvcc: &Path, source: &Path, fatbin: &Path) {
    let dependencies = fatbin.with_extension("d");
    if is_current(nvcc, fatbin, &dependencies) {
        return;
    }
    // Source lines are for debugging only, and CUDA 12.0's ptxas crashes on them.
    let line_info = env::var("PROFILE").is_ok_and(|profile| profile == "debug").then_some("-lineinfo");
    // Without -fmad=false the compiler fuses operations, and the GPU's bits differ from the CPU's.
    let status = Command::new(nvcc)
        .args(line_info)
        .args(["-fatbin", "-std=c++17", "-fmad=false", "-gencode", ARCHITECTURES, "-MD", "-MF"])
        .args([&dependencies, source, Path::new("-o"), fatbin])
        .status()
        .unwrap_or_else(|e| panic!("cannot run {}: {e}", nvcc.display()));
    assert!(status.success(), "nvcc failed on {}; set NVCC= for a CPU-only build", source.display());
}

/// Cargo reruns this script for any change under `cuda/`; only the modules that include the change are rebuilt.
fn is_current(nvcc: &Path, fatbin: &Path, dependencies: &Path) -> bool {
    let modified = |path: &Path| fs::metadata(path).ok().filter(|m| m.len() > 0)?.modified().ok();
    let (Some(built), Ok(rule)) = (modified(fatbin), fs::read_to_string(dependencies)) else { return false };
    let sources = rule.split_whitespace().filter(|word| word.starts_with("cuda/")).map(Path::new);
    sources.chain([nvcc, Path::new("build.rs")]).all(|source| modified(source).is_some_and(|time| time < built))
}
