#!/usr/bin/env bash
# Installs what the tests need, and runs every check, or those named:
#   lint        formats, lints and the generated headers
#   plain       a build with neither CUDA nor MPI, and the library's unit tests
#   rust        the Rust tests
#   interfaces  an installed copy, from C, C++ and Fortran, and the manual's snippets
#   python      an installed wheel: NumPy, device arrays, Zarr and HDF5
# GPU tests use the GPU if there is one, and otherwise say that they were skipped.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

built=${CARGO_TARGET_DIR:-target}/debug

check_lint() {
    cargo fmt --check
    scripts/header.sh --check
    find benchmarks cuda include examples ffi_tests -regex '.*\.\(c\|h\|cpp\|hpp\|cu\|cuh\)' ! -name eddypack.h \
        -exec clang-format --dry-run --Werror {} +
    ruff format --quiet --diff
    ruff check --quiet
    mypy
    shellcheck --external-sources .ci/run scripts/*.sh ffi_tests/*.sh
    cargo clippy --locked --features mpi --all-targets -- -D warnings
    cargo clippy --locked --features mpi --lib --profile test -- -D warnings
}

check_plain() {
    # Unoptimised, which saves minutes: the other checks run the same code at full speed.
    NVCC='' cargo build --locked --config profile.dev.package.eddypack.opt-level=0
    scripts/install.sh --prefix "$scratch/plain" --from "$built"
    run_main_job "$scratch/plain"
    NVCC='' cargo test --locked --config profile.dev.package.eddypack.opt-level=0 --lib
}

check_rust() {
    cargo test --locked --features mpi --no-fail-fast
}

install_prefix() {
    # With the tests' own targets, so that this shares their build.
    cargo build --locked --features mpi --lib --bins --tests --message-format=json-render-diagnostics >"$scratch/built"
    scripts/install.sh --prefix "$scratch/prefix" --from "$built"
}

check_interfaces() {
    install_prefix
    test_prefix "$scratch/prefix"
    python3 ffi_tests/snippets/compile.py "$scratch/prefix" <"$scratch/built"
    python3 ffi_tests/peers_test.py "$PWD/benchmarks/peers.py" "$scratch/prefix/bin/eddypack"
}

check_python() {
    install_packages hdf5-tools libhdf5-dev netcdf-bin
    install_prefix
    EDDYPACK_BUILT=$built pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$scratch" .
    install_python "$scratch"/eddypack-*.whl
    EDDYPACK_PREFIX=$scratch/prefix "$scratch/venv/bin/python" -m pytest --quiet
}

[ $# -gt 0 ] || set -- lint plain rust interfaces python
use_system_packages
use_python_tools
use_nvcc
run_checks "$@"
