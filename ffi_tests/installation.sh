#!/usr/bin/env bash
# The prefix serves a plain compiler through pkg-config, and the library exports exactly what the header declares,
# besides the two functions of an HDF5 plugin.
set -euo pipefail
prefix=$1
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
read -ra flags < <(pkg-config --cflags --libs eddypack)

cc "$(dirname "$0")/../examples/ghosted_array.c" "${flags[@]}" -lm -o with_pkg_config
readelf -d with_pkg_config | grep -F '[libeddypack.so.0]'
./with_pkg_config density.eddy
"$prefix/bin/eddypack" verify density.eddy | grep -F '32x32x32 f64'
test -f "$(pkg-config --variable=fortran_source eddypack)"

declared() { grep -v '^ *\(//\|/\?\*\)' "$prefix/include/eddypack.h" | grep -oP '\w+(?=\()' | sort; }
exported() { nm --dynamic --defined-only --format=just-symbols "$prefix/lib/libeddypack.so" | sort; }
diff <(declared) <(exported | grep -vx 'H5PLget_plugin_\(type\|info\)')
diff <(declared) <(grep -oP "name='\Keddy_\w+" "$prefix/include/eddypack.f90" | sort)
