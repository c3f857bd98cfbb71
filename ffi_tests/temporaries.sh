#!/usr/bin/env bash
# usage: temporaries.sh COMPILER [FLAGS]
# Whatever would reach eddy_array as a temporary copy must fail to compile.
set -euo pipefail
compiler=("$@")

compiles() {
    cat >temporary.f90 <<END
use eddypack
real, allocatable, target :: u(:, :)
real :: no_target(4, 4)
type(eddy_field) :: field
field = eddy_array($1)
end
END
    "${compiler[@]}" -fsyntax-only temporary.f90 2>temporary.log
}

for array in u 'u(::2, 4:1:-1)' 'u(2, :)'; do
    compiles "$array" || { cat temporary.log && exit 1; }
done
for array in no_target '2*u' '(u)' 'transpose(u)' 'u([1, 3], :)' 'dble(u)'; do
    if compiles "$array"; then echo "eddy_array($array) compiles" && exit 1; fi
done
