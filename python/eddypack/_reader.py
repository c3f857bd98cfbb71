"""Checkpoints and stream files as arrays that are decoded when they are indexed.

These objects hold no open file and no handle, so they can be pickled, forked and shared among threads.
"""

import abc
import itertools
import json
import math
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._compressor import Model, Out
from ._errors import CorruptError, NotFoundError
from ._fields import Region, allocate, box, target
from ._functions import decompress
from ._indexing import Index, resolve, runs
from ._info import info
from ._library import check, execution, fetch, lib, text

Location = str | os.PathLike[str]

SAVED_DTYPES = {"f32": "f4", "f64": "f8", "c32": "c8", "c64": "c16", "i32": "i4", "i64": "i8"}
SAVED_BOUNDS = {"absolute": "abs", "relative": "rel"}
CHUNK_CELLS = 1 << 21


class NothingToClose:
    """Allows the `with` statement that is usual for files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        pass


class Field(abc.ABC):
    """A stored field. Several components make its first axis; the grid's axes follow in the writer's order."""

    dtype: np.dtype[Any]
    grid: tuple[int, ...]
    """The shape without the components."""
    components: int
    bound: dict[str, float]
    fill: float | None
    _chunk: tuple[int, ...]

    @abc.abstractmethod
    def _decode(self, region: Region | None, out: Any, component_axis: int | None, cuda_stream: int) -> Any: ...

    @overload
    def read(
        self, region: Region | None = None, *, out: None = None, component_axis: int | None = None, cuda_stream: int = 0
    ) -> NDArray[Any]: ...
    @overload
    def read(
        self, region: Region | None = None, *, out: Out, component_axis: int | None = None, cuda_stream: int = 0
    ) -> Out: ...
    def read(
        self, region: Region | None = None, *, out: Any = None, component_axis: int | None = None, cuda_stream: int = 0
    ) -> Any:
        """Decodes a box of the grid, as `eddypack.decompress` does: into a new array, or host or device memory."""
        return self._decode(region, out, component_axis, cuda_stream)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.components, *self.grid) if self.components > 1 else self.grid

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<eddypack field of {self.dtype} with shape {self.shape}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a stored field must be decoded into new memory")
        return np.asarray(self.read(), dtype)

    def __iter__(self) -> Iterator[Any]:
        thickness = self.components if self.components > 1 else self._chunk[0]
        for first in range(0, len(self), thickness):
            yield from self[first : first + thickness]

    def __getitem__(self, index: Index) -> Any:
        cells, finish = resolve(index, self.shape)
        components, grid = cells[: -len(self.grid)], cells[-len(self.grid) :]
        if all(axis and axis.step == 1 for axis in cells) and all(len(c) == self.components for c in components):
            return self.read([slice(axis.start, axis.stop) for axis in grid])[finish]
        result = np.empty([len(axis) for axis in cells], self.dtype)
        chosen = [slice(c.start, c.stop, c.step) for c in components]
        for parts in itertools.product(*map(runs, grid, self._chunk)) if result.size else ():
            decoded = self.read([slice(run.start, run[-1] + 1) for _, run in parts])
            places = [slice(None)] * len(chosen) + [place for place, _ in parts]
            result[tuple(places)] = decoded[tuple(chosen + [slice(None, None, run.step) for _, run in parts])]
        return result[finish]


class Stream(Field, NothingToClose):
    """The field in a stream file. `models` are those that were kept apart."""

    def __init__(self, path: Location, *, models: Iterable[Model] = ()) -> None:
        self.path, self._models = Path(path).absolute(), tuple(models)
        stream = self._mapped()
        self.info = about = info(stream)
        if (extra := stream.size - about.stream_bytes) > 0:
            raise CorruptError(f"{extra} other bytes follow the stream in {path}; open a checkpoint by its directory")
        self.dtype, self.grid, self.components = about.dtype, about.shape, about.components
        self.bound, self.fill, self._chunk = about.bound, about.fill, about.chunk_shape

    def _mapped(self) -> NDArray[np.uint8]:
        if self.path.stat().st_size == 0:
            raise CorruptError(f"{self.path} is empty")
        return np.memmap(self.path, np.uint8, "r")

    def _decode(self, region: Region | None, out: Any, component_axis: int | None, cuda_stream: int) -> Any:
        stream, axis = self._mapped(), component_axis
        return decompress(stream, out, region=region, component_axis=axis, cuda_stream=cuda_stream, models=self._models)


class SavedField(Field):
    """A checkpoint's field, over all the ranks that wrote it."""

    def __init__(self, path: Path, name: str, saved: dict[str, Any]) -> None:
        self.path, self.name = path, name
        self.dtype = np.dtype(SAVED_DTYPES[saved["type"]])
        self.grid, self.components = tuple(saved["shape"]), saved["components"]
        bound = {"lossless": True} if saved["bound"] == "lossless" else saved["bound"]
        self.bound = {SAVED_BOUNDS.get(kind, kind): real(v) if isinstance(v, str) else v for kind, v in bound.items()}
        self.fill = saved["fill"] and real(saved["fill"])
        self.spacing, self.origin = (tuple(map(real, saved[key][: len(self.grid)])) for key in ("spacing", "origin"))
        self._chunk = typical_chunk(self.grid)

    def _decode(self, region: Region | None, out: Any, component_axis: int | None, cuda_stream: int) -> Any:
        start, shape = box(region, self.grid)
        form = self.dtype, self.components, shape
        out = allocate(form, component_axis, fortran_order=False) if out is None else out
        field, resources = target(out, form, component_axis, cuda_stream), execution(None, None, cuda_stream)
        check(lib.eddy_saved_read(text(self.path), text(self.name), start, field.field, resources))
        return out


def typical_chunk(grid: tuple[int, ...]) -> tuple[int, ...]:
    """Each rank's box has chunks of its own, of about this shape."""
    chunk: dict[int, int] = {}
    for axis in sorted(range(len(grid)), key=grid.__getitem__):
        chunk[axis] = min(
            grid[axis], round((CHUNK_CELLS / math.prod(chunk.values())) ** (1 / (len(grid) - len(chunk))))
        )
    return tuple(chunk[axis] for axis in range(len(grid)))


def real(bits: str) -> float:
    return float(struct.unpack(">d", bytes.fromhex(bits))[0])


def checkpoints_in(path: Location) -> list[Path]:
    """Latest first."""
    os.stat(path)
    return [Path(found) for found in json.loads(fetch(lib.eddy_saved_list, text(Path(path).absolute())))]


def read_manifest(path: Path) -> Any:
    return json.loads(fetch(lib.eddy_saved_manifest, text(path)))


def steps_in(path: Location) -> dict[int, Path]:
    """Where a run went back and saved a step again, the later checkpoint counts."""
    found = checkpoints_in(path)
    if found == [Path(path).absolute()]:
        return {read_manifest(found[0])["step"]: found[0]}
    return {int(checkpoint.name.partition("-step-")[2]): checkpoint for checkpoint in reversed(found)}


def steps(path: Location) -> list[int]:
    """The steps that a directory has checkpoints of, in rising order."""
    return sorted(steps_in(path))


class Checkpoint(Mapping[str, SavedField], NothingToClose):
    """One checkpoint's fields, by name. Of a directory of checkpoints, it is the latest, or that of `step`."""

    def __init__(self, path: Location, step: int | None = None) -> None:
        if step is None:
            self.path = checkpoints_in(path)[0]
        elif step in (known := steps_in(path)):
            self.path = known[step]
        else:
            raise NotFoundError(f"{path} has no checkpoint of step {step!r}; its steps are {sorted(known)}")
        manifest = read_manifest(self.path)
        self.step: int = manifest["step"]
        self.time = real(manifest["time"])
        self.ranks: int = manifest["ranks"]
        self.attrs: dict[str, float | int | str] = {
            name: real(value) if kind == "real" else value
            for name, saved in manifest["values"].items()
            for kind, value in saved.items()
        }
        """The solver's named values."""
        self._fields = {name: SavedField(self.path, name, saved) for name, saved in manifest["fields"].items()}

    def __getitem__(self, name: str) -> SavedField:
        if name not in self._fields:
            raise KeyError(f"{self.path} has no field {name!r}; its fields are {', '.join(self)}")
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<eddypack checkpoint of step {self.step}, time {self.time}, with {', '.join(self)}>"

    def read_bytes(self, name: str, rank: int = 0) -> bytes:
        """The opaque bytes that a rank saved."""
        return fetch(lib.eddy_saved_bytes, text(self.path), text(name), rank)


def open(path: Location, step: int | None = None, *, models: Iterable[Model] = ()) -> Any:
    """Opens a directory as a `Checkpoint`, and a file as a `Stream`. There is nothing to close."""
    if os.path.isdir(path):
        return Checkpoint(path, step)
    if step is not None and os.path.exists(path):
        raise ValueError(f"{path} is one stream, which has no steps")
    return Stream(path, models=models)
