#!/usr/bin/env python3
"""Times the Python package, the HDF5 filter and the Zarr codec beside SZ3 and zfp, on one component of a .npy file.

Speeds are in MB of values for each second of CPU time, the best of several runs. Files are in memory.

Needs eddypack, h5py, hdf5plugin, imagecodecs, zarr and zfpy.
"""

import argparse
import io
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import h5py
import hdf5plugin
import imagecodecs
import numpy as np
import zarr
import zfpy
from numpy.typing import NDArray

import eddypack
import eddypack.hdf5
import eddypack.zarr

Array = NDArray[Any]
# Stores an array, and returns the bytes that it took and a way to read it.
Writer = Callable[[Array], tuple[int, Callable[[], Any]]]


def in_memory(encode: Callable[[Array], Any], decode: Callable[[Any], Any], values: Array) -> tuple[int, Any]:
    stream = encode(values)
    return len(stream), partial(decode, stream)


def in_hdf5(compression: object, chunks: tuple[int, ...], values: Array) -> tuple[int, Any]:
    stored = io.BytesIO()
    with h5py.File(stored, "w", rdcc_nbytes=0) as file:
        size = file.create_dataset("u", data=values, chunks=chunks, compression=compression).id.get_storage_size()

    def read() -> Any:
        with h5py.File(stored) as file:
            return file["u"][:]

    return size, read


def in_zarr(serializer: eddypack.zarr.Eddypack, chunks: tuple[int, ...], values: Array) -> tuple[int, Any]:
    array = zarr.create_array({}, data=values, chunks=chunks, serializer=serializer, compressors=None)
    return array.nbytes_stored(), lambda: array[:]


def writers(like: Array, bound: float, chunk: int) -> Iterator[tuple[str, Writer]]:
    chunks = tuple(min(chunk, extent) for extent in like.shape)
    fastest = partial(eddypack.compress, abs=bound, effort="fastest")
    sz3 = partial(imagecodecs.sz3_encode, mode="abs", abs=bound)
    zfp = partial(zfpy.compress_numpy, tolerance=bound)
    yield "Python eddypack", partial(in_memory, partial(eddypack.compress, abs=bound), eddypack.decompress)
    yield "Python eddypack, fastest", partial(in_memory, fastest, eddypack.decompress)
    yield "Python SZ3", partial(in_memory, sz3, partial(imagecodecs.sz3_decode, shape=like.shape, dtype=like.dtype))
    yield "Python zfp", partial(in_memory, zfp, zfpy.decompress_numpy)
    yield "HDF5 eddypack", partial(in_hdf5, eddypack.hdf5.Eddypack(bound), chunks)
    yield "HDF5 eddypack, fastest", partial(in_hdf5, eddypack.hdf5.Eddypack(bound, "fastest"), chunks)
    yield "HDF5 eddypack, once", partial(in_hdf5, eddypack.hdf5.Eddypack(bound, once=True), chunks)
    yield "HDF5 SZ3", partial(in_hdf5, hdf5plugin.SZ3(absolute=bound), chunks)
    yield "HDF5 zfp", partial(in_hdf5, hdf5plugin.Zfp(accuracy=bound), chunks)
    yield "Zarr eddypack", partial(in_zarr, eddypack.zarr.Eddypack(bound), chunks)


def best_of(runs: int, work: Callable[[], Any]) -> tuple[float, Any]:
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("input", help="a .npy file; of four axes, the first component is taken")
    parser.add_argument("--rel", type=float, default=1e-3, help="the bound, as a share of the range")
    parser.add_argument("--crop", type=int, help="only this many cells along each axis")
    parser.add_argument("--chunk", type=int, default=128, help="the cells along each axis of a chunk")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    whole = np.load(arguments.input, mmap_mode="r")
    whole = whole[0] if whole.ndim == 4 else whole
    values = np.array(whole[(slice(arguments.crop),) * whole.ndim], order="C")
    bound, megabytes = arguments.rel * float(np.ptp(values)), values.nbytes / 1e6
    print(f"{values.shape} {values.dtype}\n{'':26}{'ratio':>8}{'write':>8}{'read':>8}{'error / bound':>15}")
    for name, write in writers(values, bound, arguments.chunk):
        writing, (size, read) = best_of(arguments.runs, partial(write, values))
        reading, decoded = best_of(arguments.runs, read)
        error = np.abs(decoded - values.astype(np.float64)).max() / bound
        print(f"{name:26}{values.nbytes / size:8.1f}{megabytes / writing:8.0f}{megabytes / reading:8.0f}{error:15.3f}")


if __name__ == "__main__":
    main()
