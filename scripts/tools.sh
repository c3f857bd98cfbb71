# shellcheck shell=bash
# Sourced by the other scripts: installs the tools that they need, once, and puts them on PATH.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/eddypack
export PIP_DISABLE_PIP_VERSION_CHECK=1

# Linters, the peers, what the Python package's tests need, and nvcc, from PyPI.
use_python_tools() {
    local venv=$cache/venv
    if ! cmp -s scripts/requirements.txt "$venv/requirements.txt"; then
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet --requirement scripts/requirements.txt
        cp scripts/requirements.txt "$venv"
    fi
    PATH=$venv/bin:$PATH
}

# Installs a wheel or a URL into $scratch/venv, which takes all else from the tools' own environment.
install_python() {
    local packages='import sysconfig; print(sysconfig.get_path("purelib"))'
    python3 -m venv --without-pip "$scratch/venv"
    python3 -c "$packages" >"$("$scratch/venv/bin/python" -c "$packages")/tools.pth"
    "$scratch/venv/bin/python" -m pip install --quiet --no-deps "$@"
}

# The machine's own nvcc, or else PyPI's.
use_nvcc() {
    [ -n "${NVCC+set}" ] || NVCC=$(command -v nvcc || echo "$cache"/venv/lib/python3*/site-packages/nvidia/cu13/bin/nvcc)
    export NVCC
}

use_cbindgen() {
    local version=0.29.4
    local root=$cache/cbindgen-$version
    [ -x "$root/bin/cbindgen" ] || cargo install --quiet --locked --debug --root "$root" "cbindgen@$version"
    PATH=$root/bin:$PATH
}

# Compilers, CMake and MPI. On other systems than Debian's, install the same by hand.
use_system_packages() {
    install_packages g++ gfortran make cmake pkg-config libclang-dev python3-venv
    command -v "${MPICC:-mpicc}" >/dev/null || install_packages libopenmpi-dev openmpi-bin
}

install_packages() {
    local package missing=() as_root=()
    command -v apt-get >/dev/null || return 0
    for package; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$EUID" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update --quiet
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends "${missing[@]}"
}

# Lets Open MPI 4 and 5 start more ranks than there are cores, and run in a container as root.
allow_test_ranks() {
    export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    [ "$EUID" != 0 ] || export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
}

# Runs the README's job, on a small grid, with the command line of a prefix and in that directory.
run_main_job() (
    cd "$1" || exit
    bin/eddypack simulate riemann --case 2 --n 8 --checkpoints run --every 20 --rel 1e-4
    bin/eddypack verify run
)

# Builds ffi_tests/ and examples/ against an installed prefix, away from the tree, and runs them.
test_prefix() {
    local prefix=$1 build=$1-tests
    shift
    mkdir -p "$build"
    cp -r ffi_tests examples "$build"
    cmake --log-level=WARNING -S "$build/ffi_tests" -B "$build/build" -DCMAKE_PREFIX_PATH="$prefix" "$@"
    cmake --build "$build/build" --parallel "$(nproc)" -- --silent
    (cd "$build/build" && ctest --output-on-failure --no-tests=error --timeout 300)
}

# Calls check_NAME for each name, with a directory $scratch that goes afterwards.
run_checks() {
    local name
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    allow_test_ranks
    for name; do
        declare -F "check_$name" >/dev/null || { echo "there is no check named $name" >&2 && exit 2; }
        echo "== $name, at $SECONDS s"
        "check_$name"
    done
    echo "All checks passed, in $SECONDS s."
}
