#!/usr/bin/env python3
"""Times the same jobs through each interface, on one thread, to show what it adds to the library's own time.

The field is a cube of f32 from features.py, and the bound 1e-3 of its range. Times are nanoseconds of CPU time for each
of the field's values, the best of several. Every decoded field is checked against the bound.

Needs what binding_peers.py needs, a C compiler and gfortran.
"""

import argparse
import ctypes
import itertools
import json
import os
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from binding_peers import in_hdf5
from features import Array, fastest, waves

import eddypack
import eddypack.hdf5

HERE = Path(__file__).resolve().parent
COMMAND = Path(sysconfig.get_path("scripts"), "eddypack")
BALANCED, FASTEST = 0, 1
HALO, SMALL_BOX, RANKS = 2, 16, 3
# Its first cell and its extents.
Box = tuple[tuple[int, ...], tuple[int, ...]]
# A row's name, and its seconds for each job that it has.
Rows = Iterator[tuple[str, list[float | None]]]


class Compiled:
    """The functions of interfaces.c or interfaces.f90, on the Python package's copy of the library."""

    def __init__(self, compiler: str, *sources: Path) -> None:
        flags = ["-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic", f"-I{HERE.parent / 'include'}", "-o", f"{compiler}.so"]
        subprocess.run([compiler, *flags, *sources, f"-L{eddypack.HDF5_PLUGIN_PATH}", "-leddypack"], check=True)
        self.library = ctypes.CDLL(f"./{compiler}.so")
        self.library.eddy_last_error.restype = ctypes.c_char_p

    def job(self, name: str, *arguments: Any) -> Callable[[], None]:
        plain = [
            a.ctypes if isinstance(a, np.ndarray) else ctypes.c_double(a) if type(a) is float else a for a in arguments
        ]

        def run() -> None:
            if self.library[name](*plain):
                raise RuntimeError(self.library.eddy_last_error().decode())

        return run

    @contextmanager
    def checkpoints(self, path: str, ghosted: Array, bound: float, effort: int, boxes: list[Box]) -> Iterator[None]:
        self.job("open_checkpoints", os.fsencode(path), effort)()
        for box in boxes:
            self.job("add_box", len(ghosted) - 2 * HALO, ghosted, bound, *np.array(box, np.intc))()
        yield
        self.job("close_checkpoints")()


def seconds(job: Callable[[], Any]) -> float:
    return fastest(job)[1]


def check(decoded: Array, values: Array, bound: float) -> None:
    if not np.abs(decoded - values.astype(np.float64)).max() <= bound:
        raise RuntimeError("a decoded field misses its bound")


def command(*arguments: object) -> Any:
    line = [*map(str, [COMMAND, *arguments]), "--threads", "1", "--json"]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def streams(values: Array, bound: float, languages: dict[str, Compiled]) -> Rows:
    n, out = len(values), np.empty_like(values)
    np.save("in.npy", values)
    for name, effort in ("Rust, `fastest`", "fastest"), ("Rust", "balanced"):
        report = command("bench", "in.npy", "--abs", bound, "--effort", effort, "--repeats", 3 if n > 64 else 10)
        yield name, [report["results"][0][job]["cpu_seconds"] for job in ("first_compress", "compress", "decompress")]

    compressor = eddypack.Compressor(threads=1)
    stream = compressor.compress(values, abs=bound)
    jobs: dict[str, list[Callable[[], Any]]] = {
        name: [code.job("compress", n, values, bound, named) for named in (0, 1)] + [code.job("decompress", n, out)]
        for name, code in languages.items()
    }
    jobs["Python"] = [partial(compressor.compress, values, abs=bound, name=name) for name in (None, "u")]
    jobs["Python"].append(partial(compressor.decompress, stream, out))
    for name, (first, kept, decode) in jobs.items():
        out[:] = 0
        kept()
        yield name, [seconds(first), seconds(kept), seconds(decode)]
        check(out, values, bound)

    compress = seconds(partial(command, "compress", "in.npy", "u.eddy", "--abs", bound))
    yield "Command line", [compress, None, seconds(partial(command, "decompress", "u.eddy", "out.npy"))]
    check(np.load("out.npy"), values, bound)

    for name, once in ("HDF5, `once`", True), ("HDF5", False):
        compression = eddypack.hdf5.Eddypack(bound, once=once)
        (_, read), writing = fastest(partial(in_hdf5, compression, (min(n, 128),) * 3, values))
        yield name, [writing, None, seconds(read)]
        check(read(), values, bound)


def checkpoints(values: Array, bound: float, languages: dict[str, Compiled]) -> Rows:
    n, ghosted = len(values), np.pad(values, HALO)
    inner = ghosted[HALO:-HALO, HALO:-HALO, HALO:-HALO]
    whole: list[Box] = [((0,) * 3, (n,) * 3)]
    small: list[Box] = [(start, (SMALL_BOX,) * 3) for start in itertools.product(range(0, n, SMALL_BOX), repeat=3)]
    edges = itertools.pairwise(n * rank // RANKS for rank in range(RANKS + 1))
    slabs = [((first, 0, 0), (end - first, n, n)) for first, end in edges]

    def restarting(code: Compiled, path: str, shares: list[list[Box]]) -> float:
        """Each rank's share in turn, since MPI would count its waiting as CPU time."""
        inner[:], total = 0, 0.0
        for boxes in shares:
            with code.checkpoints(path, ghosted, bound, BALANCED, boxes):
                total += seconds(code.job("restart"))
        check(inner, values, bound)
        inner[:] = values
        return total

    for language, code in languages.items():
        paths = []
        for name, effort, boxes in [
            ("one box", BALANCED, whole),
            ("one box, `fastest`", FASTEST, whole),
            (f"boxes of {SMALL_BOX}³, `fastest`", FASTEST, small),
        ]:
            paths.append(tempfile.mkdtemp(dir="."))
            with code.checkpoints(paths[-1], ghosted, bound, effort, boxes):
                code.job("save")()
                saving = seconds(code.job("save"))
            yield f"{language}, {name}", [saving, restarting(code, paths[-1], [boxes])]
        yield f"{language}, one box onto {RANKS} ranks", [None, restarting(code, paths[0], [[s] for s in slabs])]
        saved = eddypack.open(paths[0])["u"]
        yield f"Python, all of {language}'s", [None, seconds(saved.read)]
        yield f"Python, a plane of {language}'s", [None, seconds(partial(saved.__getitem__, np.s_[:, 10, :]))]


def cell(times: list[float | None], values: int) -> str:
    rounded = [None if time is None else float(f"{1e9 * time / values:.2g}") for time in times]
    return ", ".join("–" if figure is None else f"{figure:g}" for figure in rounded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", type=int, nargs="*", default=[16, 64, 256], help=f"multiples of {SMALL_BOX}")
    fields = [waves((n, n, n)) for n in parser.parse_args().sizes]
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        languages = {
            "C": Compiled("cc", HERE / "interfaces.c"),
            "Fortran": Compiled("gfortran", HERE.parent / "include/eddypack.f90", HERE / "interfaces.f90"),
        }
        for title, table in ("First call, fit kept, decompress", streams), ("Checkpoint, restart", checkpoints):
            print(f"\n| {title} |", *(f"{len(values)}³ |" for values in fields))
            print("|" + " --- |" * (len(fields) + 1))
            columns = [list(table(values, 1e-3 * float(np.ptp(values)), languages)) for values in fields]
            for row in zip(*columns, strict=True):
                cells = [cell(times, values.size) for values, (_, times) in zip(fields, row, strict=True)]
                print("|", " | ".join([row[0][0], *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
