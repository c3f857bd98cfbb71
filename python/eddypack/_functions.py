"""Calls that borrow a compressor. It keeps its scratch memory for the next call, but nothing that changes a result."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Unpack, overload

from numpy.typing import NDArray

from ._compressor import Compressor, Model, Options, Out, Reading, check_keywords
from ._fields import source


class Idle:
    """One compressor has all the cores. Calls that overlap its turn, as from Dask or Zarr, use a thread each."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.wide = [Compressor()]
        self.narrow: list[Compressor] = []

    @contextmanager
    def borrow(self) -> Iterator[Compressor]:
        for shelf in self.wide, self.narrow:
            try:
                compressor = shelf.pop()
                break
            except IndexError:
                continue
        else:
            compressor = Compressor(threads=1)
        try:
            yield compressor
        finally:
            shelf.append(compressor)


IDLE = Idle()
os.register_at_fork(after_in_child=IDLE.reset)


def release() -> None:
    """Frees the threads and the host and device scratch memory that earlier calls have left for later ones."""
    IDLE.reset()


def compress(array: Any, **options: Unpack[Options]) -> bytes:
    """Compresses an array where it lies, in host or device memory, within a bound such as `abs=1e-3`.

    A list of arrays holds one component in each. `Options` describes the keywords.
    """
    check_keywords(options, Options.__annotations__)
    with IDLE.borrow() as compressor:
        return compressor.compress(array, **options)


def compress_into(array: Any, out: Any, **options: Unpack[Options]) -> int:
    """As `compress`, into a buffer in host or device memory. Returns the stream's length."""
    check_keywords(options, Options.__annotations__)
    with IDLE.borrow() as compressor:
        return compressor.compress_into(array, out, **options)


def max_stream_bytes(array: Any, *, component_axis: int | None = None) -> int:
    """A size that holds this array's stream, whatever its values and bound."""
    return source(array, component_axis, None, 0)[1]


@overload
def decompress(
    stream: Any, out: None = None, *, models: Iterable[Model] = (), **reading: Unpack[Reading]
) -> NDArray[Any]: ...
@overload
def decompress(stream: Any, out: Out, *, models: Iterable[Model] = (), **reading: Unpack[Reading]) -> Out: ...
def decompress(stream: Any, out: Any = None, *, models: Iterable[Model] = (), **reading: Unpack[Reading]) -> Any:
    """Decodes a stream into a new NumPy array, or into `out` in host or device memory.

    `region=numpy.s_[:10, 5:]` decodes a box from the chunks that it touches, and `preview=4` every fourth cell.
    Several components go first, unless `component_axis` says where. `models` are those that were kept apart.
    """
    if known := tuple(models):
        return Compressor(models=known).decompress(stream, out, **reading)
    with IDLE.borrow() as compressor:
        return compressor.decompress(stream, out, **reading)


def verify(stream: Any) -> None:
    """Checks every checksum of a stream without decoding it, and raises `CorruptError` if one fails."""
    with IDLE.borrow() as compressor:
        compressor.verify(stream)
