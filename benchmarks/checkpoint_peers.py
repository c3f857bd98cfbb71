#!/usr/bin/env python3
"""Times a durable checkpoint beside raw, HDF5 and ADIOS2 ones, on one core with a disk of 100 MB/s.

It also measures the solver's stall, and what splitting the grid in eight costs. Each file is a .npy of
[components, x, y, z]. Needs numpy, h5py, hdf5plugin, adios2 and a C compiler.
"""

import argparse
import ctypes
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import adios2
import h5py
import hdf5plugin
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
EDDY_RELATIVE = 2
EFFORTS = {"balanced": 0, "fastest": 1}


def struct(description: str, *values: Any) -> bytes:
    return np.array(values, np.dtype(description, align=True)).tobytes()


def growable(description: str, *values: Any) -> bytes:
    return struct(f"u8,{description}", len(struct(f"u8,{description}", 0, *values)), *values)


def field(array: Array) -> bytes:
    (components, *shape), (component_stride, *strides) = array.shape, [s // array.itemsize for s in array.strides]
    values = (array.ctypes.data, array.itemsize // 4, 3, shape, 0, strides, 0, components, component_stride, 0)
    return struct("u8,i4,i4,(3,)i8,(3,)i8,(3,)i8,i4,i4,i8,u8", *values)


class Eddypack:
    def __init__(self, path: Path, array: Array, relative: float) -> None:
        self.library, self.array, self.relative = ctypes.CDLL(str(path)), array, relative
        self.library.eddy_last_error.restype = ctypes.c_char_p
        self.one_thread = growable("u8,i8", 0, 1)

    def call(self, name: str, *arguments: Any) -> None:
        wide = [ctypes.c_int64(value) if isinstance(value, int) else value for value in arguments]
        if getattr(self.library, f"eddy_{name}")(*wide):
            raise RuntimeError(self.library.eddy_last_error().decode())

    @contextmanager
    def checkpoints(self, directory: Path, cuts: int = 1, effort: int = 0) -> Iterator[Callable[[], float]]:
        """Gives a function that makes a checkpoint durable, and returns the CPU time of the stall."""
        handle, grid, fields, steps = ctypes.c_void_p(), self.array.shape[1:], [], itertools.count()
        settings = growable("i8,f8,f8,i8,u8,i4,i4", 1, 0, 0, 0, 0, effort, 0)
        self.call("checkpoint_open", bytes(directory), settings, self.one_thread, ctypes.byref(handle))
        for corner in itertools.product(range(cuts), repeat=3):
            box = [slice(n * i // cuts, n * (i + 1) // cuts) for n, i in zip(grid, corner, strict=True)]
            fields.append(field(self.array[:, *box]))
            variable = growable("(3,)i8,(3,)i8,i4,f8", grid, [s.start for s in box], EDDY_RELATIVE, self.relative)
            self.call("checkpoint_register", handle, b"u", fields[-1], variable)

        def save() -> float:
            start = time.thread_time()
            self.call("checkpoint_step", handle, next(steps), ctypes.c_double(), b"".join(fields), len(fields), None)
            stall = time.thread_time() - start
            self.call("checkpoint_wait", handle)
            return stall

        yield save
        self.call("checkpoint_close", handle)

    def stall_over_compression(self, directory: Path, repeats: int) -> float:
        """Both keep their fit from one call to the next, as in a run."""
        handle, name, stream = ctypes.c_void_p(), ctypes.create_string_buffer(b"u"), bytes(2 * self.array.nbytes)
        self.call("compressor_create", self.one_thread, ctypes.byref(handle))
        options = growable("i4,f8,i4,i4,u8,u8", EDDY_RELATIVE, self.relative, 0, 0, 0, ctypes.addressof(name))

        def compress() -> float:
            start, length = time.thread_time(), ctypes.c_size_t()
            self.call("compress", handle, field(self.array), options, stream, len(stream), ctypes.byref(length))
            return time.thread_time() - start

        with self.checkpoints(directory) as save:
            stalls, compressions = zip(*[(save(), compress()) for _ in range(repeats + 1)], strict=True)
        self.call("compressor_destroy", handle)
        return float(min(stalls) / min(compressions))


def peers(array: Array, relative: float, operators: list[str]) -> dict[str, Callable[[Path], object]]:
    """They are given each component's absolute bound, so they do not pay for finding its range."""
    parts = [(f"u{index}", values, relative * float(np.ptp(values))) for index, values in enumerate(array)]

    def hdf5(directory: Path, compression: Callable[[float], Any]) -> None:
        with h5py.File(directory / "u.h5", "w") as file:
            for name, values, bound in parts:
                file.create_dataset(name, data=values, chunks=values.shape, compression=compression(bound))

    def bp5(directory: Path, operator: str) -> None:
        with adios2.Stream(str(directory / "u.bp"), "w") as file:
            for name, values, bound in parts:
                operations = [(operator, {"accuracy": str(bound)})]
                file.write(name, values, values.shape, [0] * 3, values.shape, operations=operations)

    return {
        "raw": lambda directory: (directory / "u.raw").write_bytes(array.data),
        "HDF5, zfp": lambda directory: hdf5(directory, lambda bound: hdf5plugin.Zfp(accuracy=bound)),
        "HDF5, SZ3": lambda directory: hdf5(directory, lambda bound: hdf5plugin.SZ3(absolute=bound)),
        **{f"ADIOS2, {operator}": partial(bp5, operator=operator) for operator in operators},
    }


def measure(write: Callable[[], object], directory: Path) -> tuple[float, float, int]:
    """Wall time, CPU time plus the wait for the disk, and the bytes that were added."""
    waited, before = ctypes.CDLL(None).slow_disk_seconds, set(directory.rglob("*"))
    waited.restype = ctypes.c_double
    wall, busy = time.perf_counter(), time.process_time() + waited()
    write()
    files = [path for path in set(directory.rglob("*")) - before if path.is_file()]
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())
    wall, busy = time.perf_counter() - wall, time.process_time() + waited() - busy
    return wall, busy, sum(path.stat().st_size for path in files)


def report(path: Path, directory: Path, arguments: argparse.Namespace) -> None:
    array, repeats = np.ascontiguousarray(np.load(path)), range(arguments.repeats)
    ours = Eddypack(arguments.library.resolve(), array, arguments.rel)

    def row(name: str, runs: list[tuple[float, float, int]]) -> None:
        wall, busy, stored = np.min(runs, axis=0)
        print(f"| {name} | {array.nbytes / stored:.1f} | {wall:.3f} | {busy:.3f} |", flush=True)

    def fresh() -> Path:
        return Path(tempfile.mkdtemp(dir=directory))

    print(f"\n| {path.name} at {arguments.rel} | Ratio | Wall (s) | CPU + disk (s) |\n| --- | --- | --- | --- |")
    for effort, code in EFFORTS.items():
        with ours.checkpoints(directory, effort=code) as save:
            row(f"eddypack, {effort}, first", [measure(save, directory)])
            row(f"eddypack, {effort}, later", [measure(save, directory) for _ in repeats])
    with ours.checkpoints(directory, cuts=2) as save:
        row("eddypack, 8 boxes, first", [measure(save, directory)])
    for name, write in peers(array, arguments.rel, arguments.adios2).items():
        row(name, [measure(partial(write, fresh()), directory) for _ in repeats])
    print(f"\nThe stall is {ours.stall_over_compression(directory, arguments.repeats):.2f} times the compression.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--library", type=Path, required=True, help="libeddypack.so")
    parser.add_argument("--rel", type=float, default=1e-3)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--adios2", nargs="*", default=[], help="operators that your ADIOS2 was built with, such as zfp"
    )
    arguments = parser.parse_args()
    if not hasattr(ctypes.CDLL(None), "slow_disk_seconds"):
        with tempfile.TemporaryDirectory() as directory:
            shim, source = f"{directory}/slow_disk.so", Path(__file__).with_name("slow_disk.c")
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", shim, str(source), "-ldl"], check=True)
            environment = {**os.environ, "LD_PRELOAD": shim, "OMP_NUM_THREADS": "1"}
            return subprocess.run([sys.executable, *sys.argv], env=environment, check=False).returncode
    for path in arguments.files:
        with tempfile.TemporaryDirectory() as directory:
            report(path, Path(directory), arguments)
    return 0


if __name__ == "__main__":
    sys.exit(main())
