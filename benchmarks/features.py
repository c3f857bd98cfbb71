#!/usr/bin/env python3
"""Times each feature of the codec through the Python package, on one core, beside a peer.

The fields are random, with Kolmogorov's spectrum down to about six cells. The peer is SZ3, one component at a time, or
zstd on shuffled bytes where there is no loss. Times are nanoseconds of CPU time for each value, the best of several.

Needs eddypack and imagecodecs.
"""

import argparse
import re
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

import eddypack

Array = NDArray[Any]
USUAL_SHAPE = (160, 160, 160)


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[], Array]
    options: dict[str, Any] = field(default_factory=lambda: {"rel": 1e-3})
    reading: dict[str, Any] = field(default_factory=dict)


def waves(shape: tuple[int, ...], seed: int = 0) -> Array:
    frequencies = [*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1])]
    k = np.sqrt(sum(np.square(along, dtype=np.float32) for along in np.ix_(*frequencies))) + np.float32(1 / 64)
    amplitudes = k ** (-(2 / 3 + len(shape)) / 2) * np.exp(-np.square(6 * k))
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    values = np.fft.irfftn(np.fft.rfftn(noise) * amplitudes, shape, range(len(shape))).astype(np.float32)
    return np.asarray(values / values.std())


@cache
def usual(seed: int = 0) -> Array:
    return waves(USUAL_SHAPE, seed)


def cases() -> Iterator[Case]:
    cubes = [(n, n, n) for n in (256, 512, 128, 64, 32, 16)]
    for shape in [*cubes, (100, 50, 33), (2048, 2048), (128, 128), (1 << 22,), (4096,), (1024, 1024, 4), (3, 1 << 20)]:
        yield Case("x".join(map(str, shape)), partial(waves, shape))
    yield Case("f64", lambda: usual().astype(np.float64))
    yield Case("ghosted", lambda: np.pad(usual(), 3)[3:-3, 3:-3, 3:-3])
    yield Case("interleaved", lambda: np.moveaxis(np.stack([usual(seed) for seed in range(3)], -1), -1, 0))
    yield Case("masked", lambda: np.where(usual(1) > 0.5, np.float32(np.nan), usual()))
    for name, value in [("rel", 1e-1), ("rel", 1e-6), ("abs", 0.01), ("pointwise", 1e-3), ("psnr", 70), ("ratio", 30)]:
        yield Case(f"{name} {value}", usual, {name: value})
    yield Case("lossless", usual, {})
    yield Case("lossless f64", lambda: np.sinh(usual().astype(np.float64)), {})
    yield Case("rewritable", usual, {"abs": 0.01, "rewritable": True})
    for name, choice in [("effort", "fastest"), ("effort", "best"), ("codec", "predictor"), ("codec", "interpolation")]:
        yield Case(choice, usual, {"rel": 1e-3, name: choice})
    yield Case("region of one chunk", partial(waves, cubes[0]), reading={"region": np.s_[:128, :128, :128]})
    yield Case("region of one plane", partial(waves, cubes[0]), reading={"region": np.s_[:, 10:11, :]})
    yield Case("preview by 4", usual, reading={"preview": 4})


def cpu_seconds() -> float:
    """With those of the commands that this process has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def fastest(call: Callable[[], Any]) -> tuple[Any, float]:
    seconds: list[float] = []
    while sum(seconds) < 0.3:
        start = cpu_seconds()
        result = call()
        seconds.append(cpu_seconds() - start)
    return result, min(seconds)


def ours(case: Case, values: Array) -> list[float]:
    compressor = eddypack.Compressor(threads=1)
    stream = compressor.compress(values, name="u", **case.options)
    _, fitting = fastest(lambda: compressor.compress(values, **case.options))
    _, kept = fastest(lambda: compressor.compress(values, name="u", **case.options))
    out = compressor.decompress(stream, **case.reading) if case.reading else np.empty_like(values)
    _, decoding = fastest(lambda: compressor.decompress(stream, out, **case.reading))
    return [values.nbytes / len(stream), *(1e9 * each / values.size for each in (fitting, kept, decoding))]


def peer(case: Case, values: Array) -> list[float]:
    """Nothing where neither peer has the feature."""
    if case.reading or np.isnan(values).any() or case.options.keys() & {"pointwise", "psnr", "ratio"}:
        return []
    totals = np.zeros(3)
    for component in values if values.ndim == 4 else [values]:
        if case.options:
            bound = case.options.get("abs") or case.options["rel"] * float(np.ptp(component))
            encode = partial(lambda a, e: imagecodecs.sz3_encode(np.ascontiguousarray(a), "abs", abs=e), e=bound)
            decode = partial(imagecodecs.sz3_decode, shape=component.shape, dtype=component.dtype)
        else:
            encode = partial(lambda a: imagecodecs.zstd_encode(a.view(np.uint8).reshape(a.size, -1).T.copy(), 3))
            decode = partial(unshuffled, size=component.size)
        stream, encoding = fastest(partial(encode, component))
        totals += len(stream), encoding, fastest(partial(decode, stream))[1]
    return [values.nbytes / totals[0], *(1e9 * totals[1:] / values.size)]


def unshuffled(stream: bytes, size: int) -> Array:
    return np.frombuffer(imagecodecs.zstd_decode(stream), np.uint8).reshape(-1, size).T.copy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases whose names match this")
    pattern = parser.parse_args().pattern
    print(f"{'':20}{'ratio':>8}{'first':>8}{'kept':>8}{'decode':>8}{'peer':>8}{'encode':>8}{'decode':>8}")
    for case in (case for case in cases() if re.search(pattern, case.name)):
        values = case.make()
        figures = ours(case, values) + peer(case, values)
        print(f"{case.name:20}" + "".join(f"{figure:8.1f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
