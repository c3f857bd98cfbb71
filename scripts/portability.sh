#!/usr/bin/env bash
# Checks the awkward builds that clusters need, all or those named. Needs micromamba, and Debian.
#   cluster  installs offline from vendored crates, with MPICH and CUDA 12, and runs ffi_tests/ on the result
#   cray     the same tree again, with MPI found as Cray's environment has it
#   flang    the Fortran module and its tests under a second compiler
#   aarch64  cross-compiles with the oldest Rust that we support, and compares streams under emulation
# BUILT may name the directory of a native build of this tree, which saves making one.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

conda_environment() {
    [ -d "$cache/$1" ] || micromamba create --yes --prefix "$cache/$1" --channel conda-forge "${@:2}"
}

use_native_build() {
    [ -n "${BUILT-}" ] || { NVCC='' cargo build --locked && BUILT=$PWD/target/debug; }
}

# Installs to $1 from a copy of the tree that has its crates with it, and an empty cargo home.
install_offline() {
    local tree=$cache/offline
    # Later builds have Fortran modules that Debian's gfortran cannot read.
    conda_environment mpich 'mpich<4.3'
    conda_environment cuda12 cuda-version=12.0 cuda-nvcc-impl cuda-cudart-dev cuda-cccl
    mkdir -p "$tree/.cargo"
    git ls-files -z | xargs -0 cp --parents --preserve=timestamps --target-directory "$tree"
    (cd "$tree" && cargo vendor --locked 2>/dev/null >"$scratch/config.toml" && mv "$scratch/config.toml" .cargo)
    export NVCC=$cache/cuda12/bin/nvcc MPICH_CC=cc MPICH_CXX=c++ MPICH_FC=gfortran
    CARGO_HOME=$scratch/cargo CARGO_TARGET_DIR=$tree/target "$tree/scripts/install.sh" --prefix "$1" --offline
    ldd "$1/bin/eddypack" | grep -F "$cache/mpich/lib/libmpi.so"
}

check_cluster() {
    MPICC=$cache/mpich/bin/mpicc install_offline "$scratch/cluster"
    BUILT=${BUILT:-$cache/offline/target/release}
    test_prefix "$scratch/cluster" -DMPI_HOME="$cache/mpich"
}

check_cray() {
    # conda-forge's own mpich.pc names libraries that it does not ship.
    printf 'Name: mpich\nDescription: MPICH\nVersion: 4\nCflags: -I%s/include\nLibs: -L%s/lib -lmpi\n' "$cache"/{mpich,mpich} |
        install -D /dev/stdin "$scratch/cray-mpich/lib/pkgconfig/mpich.pc"
    CRAY_MPICH_DIR=$scratch/cray-mpich MPICC=cc install_offline "$scratch/cray"
}

check_flang() {
    install_packages flang-19
    use_native_build
    flang-new-19 -std=f2018 -Werror -module-dir "$scratch" -o "$scratch/streams" include/eddypack.f90 \
        ffi_tests/{checks,streams}.f90 -L"$BUILT" -leddypack -Wl,-rpath,"$BUILT"
    "$scratch/streams"
}

check_aarch64() {
    local target=aarch64-unknown-linux-gnu version
    version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
    conda_environment "rust-$version" "rust=$version" "rust-std-$target=$version"
    install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    NVCC='' PATH=$cache/rust-$version/bin:$PATH CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
        CARGO_PROFILE_DEV_OPT_LEVEL=1 cargo build --locked --target $target --target-dir "$cache/aarch64" \
        --config profile.dev.package.eddypack.opt-level=0
    use_native_build
    local arm=(qemu-aarch64 -L /usr/aarch64-linux-gnu "$cache/aarch64/$target/debug/eddypack")
    python3 -c 'import array, math, sys
cells = ((i // 1600, i // 40 % 40, i % 40) for i in range(64000))
array.array("f", (math.sin(0.2 * x + math.cos(0.3 * y)) * z for x, y, z in cells)).tofile(sys.stdout.buffer)' >"$scratch/in"
    for codec in predictor interpolation transform; do
        local options=(--shape '40,40,40' --dtype f32 --rel 1e-4 --codec "$codec")
        "${arm[@]}" compress "$scratch/in" "$scratch/arm.eddy" "${options[@]}"
        "${arm[@]}" decompress "$scratch/arm.eddy" "$scratch/arm.npy"
        "$BUILT/eddypack" compress "$scratch/in" "$scratch/native.eddy" "${options[@]}"
        "$BUILT/eddypack" decompress "$scratch/native.eddy" "$scratch/native.npy"
        cmp "$scratch"/{arm,native}.eddy
        cmp "$scratch"/{arm,native}.npy
    done
}

[ $# -gt 0 ] || set -- cluster cray flang aarch64
use_system_packages
run_checks "$@"
