#!/usr/bin/env bash
# Regenerates include/eddypack.h from src/ffi, and include/eddypack.f90 from that header and fortran/.
# With --check, fails if either is out of date instead.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh
use_cbindgen
use_python_tools

mode=${1-}
update() {
    local file=$1 text
    text=$("${@:2}")
    if [ "$mode" = --check ]; then
        diff -u "$file" - <<<"$text" || { echo "$file is out of date: run $0" >&2 && exit 1; }
    else
        printf '%s\n' "$text" >"$file"
    fi
}

update include/eddypack.h cbindgen --quiet --config scripts/cbindgen.toml src/ffi/mod.rs
PYTHONDONTWRITEBYTECODE=1 update include/eddypack.f90 \
    fypp --line-length 120 --module-dir scripts --module fortran_bindings fortran/eddypack.fypp
