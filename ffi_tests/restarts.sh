#!/usr/bin/env bash
# usage: restarts.sh EDDYPACK EXAMPLE MPIRUN -n
# An example that stops, and restarts on another number of ranks, ends as one that never stopped.
set -euo pipefail
eddypack=$1 example=$2 mpirun=("${@:3}")
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT

run() { "${mpirun[@]}" "$1" "$example" "$directory/$2" "${@:3}"; }

unbroken=$(run 1 unbroken 25)
run 3 lossless 13
diff <(printf 'restarted from step 10\n%s\n' "$unbroken") <(run 2 lossless 25)

run 2 lossy 13 1e-4
lossy=$(run 1 lossy 25 1e-4)
grep 'restarted from step 10' <<<"$lossy"
# The two peaks are close, and the bits are not the same.
printf '%s\n%s\n' "$unbroken" "$lossy" | awk '/^peak/ { peak[++n] = $2 + 0; sum[n] = $4 "" }
    END { exit !(n == 2 && peak[1] > 0 && (peak[2] / peak[1] - 1) ^ 2 < 1e-4 && sum[1] != sum[2]) }'
"$eddypack" verify "$directory/lossy"
