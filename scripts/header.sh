#!/usr/bin/env bash
# Regenerates include/eddypack.h from src/ffi. With --check, fails if it is out of date instead.
set -euo pipefail
cd "$(dirname "$0")/.."

version=0.29.4
tools=${XDG_CACHE_HOME:-$HOME/.cache}/eddypack/cbindgen-$version
[ -x "$tools/bin/cbindgen" ] || cargo install --quiet --locked --debug --root "$tools" "cbindgen@$version"

generate() { "$tools/bin/cbindgen" --quiet --config scripts/cbindgen.toml src/ffi/mod.rs; }

if [ "${1-}" = --check ]; then
    generate | diff -u include/eddypack.h - || { echo "include/eddypack.h is stale: run $0" >&2; exit 1; }
else
    header=$(generate)
    printf '%s\n' "$header" >include/eddypack.h
fi
