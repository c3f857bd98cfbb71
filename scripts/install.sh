#!/usr/bin/env bash
# Builds eddypack and installs it to a prefix. See docs/install.md.
set -euo pipefail

usage="usage: $0 --prefix DIR [--mpi | --no-mpi] [--from DIR] [--offline]

  --prefix DIR  where to install; DESTDIR, if set, goes in front
  --mpi         fail unless MPI is found (by default, use it if it is)
  --no-mpi      build for one process only
  --from DIR    install what cargo has already built there, such as target/release
  --offline     do not use the network

MPICC, MPI_PKG_CONFIG or CRAY_MPICH_DIR chooses the MPI. NVCC names nvcc, or turns CUDA off when empty."

fail() {
    echo "install.sh: $*" >&2
    exit 1
}

prefix='' mpi=auto built='' cargo_options=(--release --locked)
while [ $# -gt 0 ]; do
    case $1 in
    --prefix=* | --from=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --prefix) prefix=$(realpath -ms -- "${2:?--prefix needs a directory}") && shift ;;
    --from) built=$(realpath -e -- "${2:?--from needs a directory}") && shift ;;
    --mpi) mpi=yes ;;
    --no-mpi) mpi=no ;;
    --offline) cargo_options+=(--offline) ;;
    -h | --help) echo "$usage" && exit ;;
    *) fail "unknown argument $1"$'\n'"$usage" ;;
    esac
    shift
done
[ -n "$prefix" ] || fail "say where to install"$'\n'"$usage"
root=$(realpath -ms -- "${DESTDIR-}$prefix")
mkdir -p "$root" && [ -w "$root" ] || fail "cannot write to $root"
cd "$(dirname "$0")/.."

# Prints the host code's MPI flags, by the mpi crate's own rules.
mpi_flags() {
    if [ -n "${MPI_PKG_CONFIG-}" ]; then
        pkg-config --cflags --libs "$MPI_PKG_CONFIG"
    elif [ -n "${CRAY_MPICH_DIR-}" ]; then
        pkg-config --cflags --libs "$CRAY_MPICH_DIR/lib/pkgconfig/mpich.pc"
    else
        "${MPICC:-mpicc}" -show
    fi
}

# Cray's own wrapper has no -show, and means CRAY_MPICH_DIR. Any other MPICC was chosen over it.
if [ -n "${MPICC-}" ] && "$MPICC" -show >/dev/null 2>&1; then unset CRAY_MPICH_DIR; fi
if [ $mpi = auto ] && [ -n "$built" ]; then
    if grep -qa MPI_Comm_dup "$built/libeddypack.so"; then mpi=yes; else mpi=no; fi
elif [ $mpi = auto ]; then
    if [ -n "${MPICC-}${MPI_PKG_CONFIG-}${CRAY_MPICH_DIR-}$(command -v mpicc)" ]; then mpi=yes; else mpi=no; fi
fi

flags='' mpi_libraries=() run_paths=''
if [ $mpi = yes ]; then
    flags=$(mpi_flags) || fail "found no MPI: set MPICC to its C wrapper, or pass --no-mpi"
    cargo_options+=(--features mpi)
    while read -r flag; do
        case $flag in -[lL]*) mpi_libraries+=("$flag") ;; esac
        # An MPI from Spack or conda is not on the loader's path.
        case $flag in -L/usr/lib*) ;; -L*) run_paths+=${run_paths:+:}${flag#-L} ;; esac
    done < <(xargs -n 1 printf '%s\n' <<<"$flags")
fi

if [ -z "$built" ]; then
    target=$(realpath -m -- "${CARGO_TARGET_DIR:-target}")
    built=$target/${CARGO_BUILD_TARGET-}/release
    # Cargo does not notice a change of MPI, and would link the last one's bindings.
    if [ $mpi = yes ] && [ "$flags" != "$(cat "$built/mpi-flags" 2>/dev/null)" ]; then
        cargo clean --quiet --release --frozen --package mpi-sys 2>/dev/null || rm -rf "$built"/build/mpi-sys-*
        mkdir -p "$built" && echo "$flags" >"$built/mpi-flags"
    fi
    # Even an empty value would make cargo compile again what a plain `cargo build` has built.
    if [ -n "$run_paths" ]; then export EDDYPACK_RUN_PATH=$run_paths; else unset EDDYPACK_RUN_PATH; fi
    cargo build --target-dir "$target" "${cargo_options[@]}" ||
        fail "the build failed$([ $mpi = no ] || echo "; MPI needs libclang (set LIBCLANG_PATH), or pass --no-mpi")"
fi

# The first: in a packaged crate, each dependency has such a line too.
version=$(grep -m 1 -oP '^version = "\K[^"]+' Cargo.toml)
soname=$(readelf -d "$built/libeddypack.so" | sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p')
static_libraries=("${mpi_libraries[@]}" ${run_paths:+"-Wl,-rpath,$run_paths"} -lpthread -ldl -lrt -lm)

configure() {
    local text
    text=$(<"packaging/$1.in")
    text=${text//@VERSION@/"$version"}
    text=${text//@SONAME@/"$soname"}
    text=${text//@MPI@/"$mpi"}
    text=${text//@STATIC_LIBRARIES@/"${static_libraries[*]}"}
    text=${text//@PREFIX@/"${prefix// /\\ }"}
    install -D -m 644 /dev/stdin "$root/$2/$1" <<<"$text"
}

install -D -m 755 -t "$root/bin" "$built/eddypack"
install -D -m 755 "$built/libeddypack.so" "$root/lib/libeddypack.so.$version"
install -D -m 644 -t "$root/lib" "$built/libeddypack.a"
ln -sf "libeddypack.so.$version" "$root/lib/$soname"
ln -sf "$soname" "$root/lib/libeddypack.so"
mkdir -p "$root/lib/hdf5/plugin"
ln -sf "../../$soname" "$root/lib/hdf5/plugin/libh5eddypack.so"
install -D -m 644 -t "$root/include" include/eddypack*
install -D -m 644 -t "$root/share/doc/eddypack" LICENSE-*
configure eddypack.pc lib/pkgconfig
configure eddypackConfig.cmake lib/cmake/eddypack
configure eddypackConfigVersion.cmake lib/cmake/eddypack

echo "Installed eddypack $version in $root"
[ -n "${CARGO_BUILD_TARGET-}" ] || "$root/bin/eddypack" --version | tail -n +2
