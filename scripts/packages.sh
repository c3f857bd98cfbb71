#!/usr/bin/env bash
# Installs the last commit in each way, all or those named, and runs the README's job away from the checkout.
#   git     cargo install, from the repository's URL
#   crate   cargo install, from what cargo package makes
#   prefix  scripts/install.sh, from that too
#   pip     pip install, from the repository's URL
# The builds are unoptimised and share their dependencies. CARGO_PROFILE_RELEASE_OPT_LEVEL=3 makes them as users' are.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/packages}
export CARGO_PROFILE_RELEASE_OPT_LEVEL=${CARGO_PROFILE_RELEASE_OPT_LEVEL:-0}
repository=file://$(git rev-parse --path-format=absolute --git-common-dir)
commit=$(git rev-parse HEAD)

# Into $scratch/source.
unpack_crate() {
    [ ! -d "$scratch/source" ] || return 0
    cargo package --locked --no-verify
    mkdir "$scratch/source"
    tar -xf "$CARGO_TARGET_DIR"/package/eddypack-*.crate --touch --strip-components 1 -C "$scratch/source"
}

check_git() {
    cargo install --locked --root "$scratch/git" --git "$repository" --rev "$commit"
    run_main_job "$scratch/git"
}

check_crate() {
    unpack_crate
    cargo install --locked --root "$scratch/crate" --path "$scratch/source"
    run_main_job "$scratch/crate"
}

check_prefix() {
    unpack_crate
    "$scratch/source/scripts/install.sh" --prefix "$scratch/prefix" --no-mpi
    run_main_job "$scratch/prefix"
}

check_pip() {
    python3 -m venv "$scratch/pip"
    # Or pip would keep this unoptimised wheel for later installations of the commit.
    "$scratch/pip/bin/pip" install --no-cache-dir "git+$repository@$commit"
    run_main_job "$scratch/pip"
    cd "$scratch/pip"
    bin/python -c 'import eddypack; assert eddypack.open("run")["conserved"][0, :, 3].min() > 0'
    cd -
}

[ $# -gt 0 ] || set -- git crate prefix pip
run_checks "$@"
