#!/usr/bin/env python3
"""Runs SZ3, SPERR and zfp beside `eddypack bench` on .npy files, and prints ratios and speeds.

Every bound is a share of each component's range. The peers take one component at a time, on one thread. They have
no masks, so they get the missing cells filled in smoothly, and pay for the mask in zstd.

Needs numpy, imagecodecs and zfpy, and matplotlib for --plot.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import imagecodecs
import numpy as np
import zfpy
from numpy.typing import NDArray

Array = NDArray[Any]
OURS = "eddypack"
RIVALS = ("SPERR", "SZ3")
USUAL_FILLS_FROM = 1e30


@dataclass(frozen=True)
class Peer:
    encode: Callable[[Array, float], Any]
    decode: Callable[[Any, Array], Any]


PEERS = {
    "SPERR": Peer(
        lambda values, bound: imagecodecs.sperr_encode(np.atleast_2d(values), level=bound, mode="pwe", numthreads=1),
        lambda stream, _: imagecodecs.sperr_decode(stream, numthreads=1),
    ),
    "SZ3": Peer(
        lambda values, bound: imagecodecs.sz3_encode(values, mode="abs", abs=bound),
        lambda stream, like: imagecodecs.sz3_decode(stream, like.shape, like.dtype),
    ),
    "zfp": Peer(
        lambda values, bound: zfpy.compress_numpy(values, tolerance=bound),
        lambda stream, _: zfpy.decompress_numpy(stream),
    ),
}


@dataclass(frozen=True)
class Component:
    values: Array
    ordinary: Array
    range: float
    mask_bytes: int


@dataclass
class Outcome:
    stream_bytes: int = 0
    compress_seconds: float = 0.0
    decompress_seconds: float = 0.0
    error_over_bound: float = 0.0
    reused_seconds: float | None = None


@dataclass(frozen=True)
class Row:
    input: str
    bound: float
    field_bytes: int
    outcomes: dict[str, Outcome]

    def ratio(self, name: str) -> float:
        return self.field_bytes / self.outcomes[name].stream_bytes

    def gain(self) -> float:
        return self.ratio(OURS) / max(self.ratio(name) for name in RIVALS)


def filled_in(values: Array, known: Array) -> Array:
    """Each unknown cell takes the value of a coarser grid, and is then relaxed towards its neighbours."""
    if known.all() or not known.any():
        return np.where(known, values, 0)
    padding = [(0, extent % 2) for extent in values.shape]

    def coarsened(array: Array) -> Array:
        pairs = [n for extent in array.shape for n in ((extent + 1) // 2, 2)]
        return np.asarray(np.pad(array, padding).reshape(pairs).sum(axis=tuple(range(1, len(pairs), 2))))

    counts = coarsened(known.astype(np.float64))
    coarse = filled_in(coarsened(np.where(known, values, 0)) / np.maximum(counts, 1), counts > 0)
    result = np.where(known, values, coarse[np.ix_(*(np.arange(extent) // 2 for extent in values.shape))])
    for _ in range(8):
        for axis, extent in enumerate(values.shape):
            before, after = (result.take(np.arange(extent) + step, axis, mode="clip") for step in (-1, 1))
            result = np.where(known, values, (before + result + after) / 3)
    return result


def component(values: Array, fill: float | None) -> Component:
    values = np.ascontiguousarray(values, dtype=np.float64 if values.itemsize == 8 else np.float32)
    ordinary = np.abs(values) < USUAL_FILLS_FROM
    if fill is not None:
        ordinary &= values != values.dtype.type(fill)
    spread = float(values[ordinary].max()) - float(values[ordinary].min()) if ordinary.any() else 0.0
    if ordinary.all():
        return Component(values, ordinary, spread, 0)
    mask_bytes = len(imagecodecs.zstd_encode(np.packbits(ordinary).tobytes(), level=19))
    return Component(filled_in(values, ordinary).astype(values.dtype), ordinary, spread, mask_bytes)


def fastest(repeats: int, call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        result = call(*arguments)
        times.append(time.thread_time() - start)
    return result, min(times)


def run_peer(peer: Peer, components: list[Component], share: float, repeats: int) -> Outcome:
    outcome = Outcome()
    for part in components:
        outcome.stream_bytes += part.mask_bytes
        if part.range == 0:
            outcome.stream_bytes += part.values.itemsize
            continue
        bound = share * part.range
        stream, compress_seconds = fastest(repeats, peer.encode, part.values, bound)
        decoded, decompress_seconds = fastest(repeats, peer.decode, stream, part.values)
        error = np.abs(np.subtract(decoded.reshape(part.values.shape), part.values, dtype=np.float64))
        outcome.stream_bytes += len(stream)
        outcome.compress_seconds += compress_seconds
        outcome.decompress_seconds += decompress_seconds
        outcome.error_over_bound = max(outcome.error_over_bound, float(error[part.ordinary].max()) / bound)
    return outcome


def run_ours(path: Path, components: list[Component], share: float, options: argparse.Namespace) -> Outcome:
    command = [options.eddypack, "bench", "--json", f"--rel={share!r}", f"--repeats={options.repeats}"]
    command += [f"--threads={options.threads}", f"--device={options.device}", *shlex.split(options.bench_options)]
    command += [] if options.fill is None else [f"--fill={options.fill!r}"]
    finished = subprocess.run([*command, "--", path], stdout=subprocess.PIPE, check=False)
    if finished.returncode:
        sys.exit(finished.returncode)
    report = json.loads(finished.stdout)
    (result,) = report["results"]
    for ours, part in zip(result["components"], components, strict=True):
        if ours["range"] and not np.isclose(ours["range"]["max"] - ours["range"]["min"], part.range, atol=0):
            sys.exit(f"{path}: eddypack and this script differ on which cells are missing; give --fill")
    clock = "cpu_seconds" if (report["device"], report["threads"]) == ("cpu", 1) else "seconds"
    errors = (np.inf if error is None else error for error in result["measured_errors"])
    shares = [error / (share * part.range) for error, part in zip(errors, components, strict=True) if part.range]
    first, reused, decompress = (result[call][clock] for call in ("first_compress", "compress", "decompress"))
    return Outcome(result["stream_bytes"], first, decompress, max(shares, default=0.0), reused)


def measure(path: Path, options: argparse.Namespace) -> list[Row]:
    array = np.load(path, mmap_mode="r")
    components = [component(values, options.fill) for values in (array if array.ndim == 4 else [array])]
    rows = []
    for share in options.bounds:
        print(f"{path.name} at {share:g}", file=sys.stderr)
        outcomes = {OURS: run_ours(path, components, share, options)}
        outcomes |= {name: run_peer(peer, components, share, options.repeats) for name, peer in PEERS.items()}
        rows.append(Row(path.stem, share, sum(part.values.nbytes for part in components), outcomes))
    return rows


def table(lines: Iterable[list[str]]) -> str:
    """Markdown that is aligned as plain text too."""
    head, *body = lines
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    rule = [":".ljust(widths[0], "-"), *(":".rjust(width, "-") for width in widths[1:])]
    padded = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in [head, rule, *body])
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def ratio_table(files: list[list[Row]]) -> str:
    names = [OURS, *PEERS]
    lines = [["Input", "Bound", *names, "Over the better of SPERR and SZ3"]]

    def mean(label: str, rows: list[Row]) -> list[str]:
        return [label, "mean", *[""] * len(names), f"{geometric_mean(row.gain() for row in rows):.2f}"]

    for rows in files:
        lines += [[r.input, f"{r.bound:.0e}", *(f"{r.ratio(n):.1f}" for n in names), f"{r.gain():.2f}"] for r in rows]
        lines.append(mean(rows[0].input, rows))
    if len(files) > 1:
        lines.append(mean("all", [row for rows in files for row in rows]))
    return table(lines)


def speed_table(rows: list[Row]) -> str:
    lines = [["Input", "Bound", "Compressor", "Compress MB/s", "Fit reused", "Decompress MB/s", "Error / bound"]]
    for row in rows:
        for name, outcome in row.outcomes.items():
            times = (outcome.compress_seconds, outcome.reused_seconds, outcome.decompress_seconds)
            speeds = (f"{row.field_bytes / seconds / 1e6:.0f}" if seconds else "" for seconds in times)
            lines.append([row.input, f"{row.bound:.0e}", name, *speeds, f"{outcome.error_over_bound:.4f}"])
    return table(lines)


def plot(files: list[list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    columns = min(len(files), 3)
    grid_rows = -(-len(files) // columns)
    figure = Figure(figsize=(4.2 * columns, 3.5 * grid_rows), layout="constrained")
    styles = {OURS: ("#d1495b", "o", 2.4), "SPERR": ("#00798c", "s", 1.3), "SZ3": ("#edae49", "^", 1.3)}
    for index, rows in enumerate(files):
        axes = figure.add_subplot(grid_rows, columns, index + 1)
        rows = sorted(rows, key=lambda row: row.bound)
        for name in rows[0].outcomes:
            colour, marker, width = styles.get(name, ("#888888", "d", 1.3))
            bounds, ratios = [row.bound for row in rows], [row.ratio(name) for row in rows]
            axes.loglog(bounds, ratios, color=colour, marker=marker, linewidth=width, label=name)
        axes.set_title(rows[0].input.replace("_", " "), parse_math=False)
        axes.set(xlabel="error bound / range", ylabel="compression ratio")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="a 4D array has its components first")
    parser.add_argument("--eddypack", default="eddypack", help="the command to run (default: from PATH)")
    parser.add_argument(
        "--bounds",
        type=lambda text: [float(share) for share in text.split(",")],
        default=[1e-2, 1e-3, 1e-4],
        help="shares of the range (default: 1e-2,1e-3,1e-4)",
    )
    parser.add_argument("--fill", type=float, help="marks missing cells, as NaN and values past 1e30 always do")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="for eddypack")
    parser.add_argument("--threads", type=int, default=1, help="for eddypack; with 1, times are CPU time")
    parser.add_argument("--repeats", type=int, default=1, help="keep the fastest of this many calls")
    parser.add_argument("--bench-options", default="", metavar="TEXT", help='such as --bench-options="--effort best"')
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every measurement")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw ratio against bound, as .png or .svg")
    options = parser.parse_args()

    files = [measure(path, options) for path in options.files]
    rows = [row for rows in files for row in rows]
    print(f"Ratios, with geometric means\n\n{ratio_table(files)}\n\nSpeeds\n\n{speed_table(rows)}")
    if options.json:
        options.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    if options.plot:
        plot(files, options.plot)


if __name__ == "__main__":
    main()
