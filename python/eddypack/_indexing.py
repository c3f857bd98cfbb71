"""NumPy's basic indexing, as boxes to decode."""

import operator
from collections.abc import Iterator
from types import EllipsisType
from typing import SupportsIndex

Entry = SupportsIndex | slice | EllipsisType | None
Index = Entry | tuple[Entry, ...]


def resolve(index: Index, shape: tuple[int, ...]) -> tuple[list[range], tuple[Entry, ...]]:
    """The cells wanted along each axis, in rising order, and the index that turns an array of those into the result."""
    entries = list(index) if isinstance(index, tuple) else [index]
    ellipses = sum(entry is ... for entry in entries)
    spare = len(shape) - sum(entry is not None and entry is not ... for entry in entries)
    if ellipses > 1 or spare < 0:
        raise IndexError(f"too many indices for a field of shape {shape}")
    cells: list[range] = []
    finish: list[Entry] = []
    for entry in entries if ellipses else [*entries, *[slice(None)] * spare]:
        if entry is None or entry is ...:
            cells += map(range, shape[len(cells) :][: 0 if entry is None else spare])
            finish.append(entry)
        elif isinstance(entry, slice):
            wanted = range(shape[len(cells)])[entry]
            direction = slice(None, None, 1 if wanted.step > 0 else -1)
            cells.append(wanted[direction])
            finish.append(direction)
        else:
            cells.append(one_cell(entry, len(cells), shape[len(cells)]))
            finish.append(0)
    return cells, tuple(finish)


def one_cell(entry: SupportsIndex, axis: int, extent: int) -> range:
    if isinstance(entry, bool) or not hasattr(entry, "__index__") or getattr(entry, "ndim", 0) > 0:
        raise IndexError("only integers, slices, ... and None can index a stored field: slice it, and index the result")
    if not -extent <= (cell := operator.index(entry)) < extent:
        raise IndexError(f"index {cell} is out of bounds for axis {axis} with size {extent}")
    return range(cell % extent, cell % extent + 1)


def runs(cells: range, chunk: int) -> Iterator[tuple[slice, range]]:
    """Cuts cells that have gaps at the chunks' edges, so that chunks between them are never decoded.

    Each run comes with its place among the cells.
    """
    done = 0
    while done < len(cells):
        end = cells.stop if cells.step == 1 else (cells[done] // chunk + 1) * chunk
        run = range(cells[done], min(end, cells.stop), cells.step)
        yield slice(done, done + len(run)), run
        done += len(run)
