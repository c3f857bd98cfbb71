"""Compression and decompression, on the device that holds the array."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from ._fields import Described, Region, allocate, box, source, target
from ._info import read_header
from ._library import BOUNDS, CODECS, DTYPES, EFFORTS, check, choose, create, execution, ffi, growable, lib, text
from ._memory import Memory, locate_bytes

Out = TypeVar("Out")
Effort = Literal["fastest", "balanced", "best"]


class Model:
    """A refiner or an autoencoder, from a file that `eddypack train` or a trainer wrote."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self._handle = create("eddy_model", lib.eddy_model_load, text(path))

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.path,)


class Options(TypedDict, total=False):
    """The keywords of a compression. Give one bound; without any, every bit is kept. None is as good as absent."""

    abs: float | None
    """No error is larger than this."""
    rel: float | None
    """No error is larger than this share of its component's range."""
    pointwise: float | None
    """No error is larger than this share of its own value."""
    psnr: float | None
    """Each component's peak signal-to-noise ratio is at least this many decibels."""
    size: int | None
    """The stream has at most this many bytes."""
    ratio: float | None
    """The field is at least this many times larger than the stream."""
    lossless: bool | None
    component_axis: int | None
    """The axis of a vector's components. By default an array of four axes has them first, and others have one."""
    fill: float | None
    """Marks missing cells. It comes back exactly, and is no part of any range."""
    effort: Effort | None
    codec: Literal["predictor", "interpolation", "transform"] | None
    rewritable: bool | None
    """Decoded values can be compressed again under the same absolute bound, with no further error."""
    ranges: Sequence[tuple[float, float]] | None
    """For a part of a larger field: the whole field's range for each component."""
    model: Model | None
    model_apart: bool | None
    """The stream only names its model, which decoding must then be given."""
    model_always: bool | None
    """The model is used even where it does not help."""
    cuda_stream: int | None
    """The address of the CUDA stream for work on device memory; by default the legacy default stream."""


class Reading(TypedDict, total=False):
    """The keywords of a decompression."""

    region: Region | None
    """Only this box: a slice for each axis but the components'."""
    preview: Literal[1, 2, 4, 8] | None
    """Only every second, fourth or eighth cell along each axis."""
    component_axis: int | None
    """By default several components go first, and one gets no axis."""
    cuda_stream: int | None


def check_keywords(given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(given).difference(known):
        raise TypeError(f"there is no option {min(unknown)!r}; the options are {', '.join(known)}")


def c_options(options: Options, name: str | None, components: int) -> tuple[Any, object]:
    """An `eddy_options`, and all that it points to."""
    bounds = {key: value for key, value in options.items() if key in BOUNDS and value is not None}
    if not bounds.get("lossless", True):
        del bounds["lossless"]
    if len(bounds) > 1:
        raise TypeError(f"give one bound, not {' and '.join(bounds)}")
    kind, value = bounds.popitem() if bounds else ("lossless", 0)
    fill, ranges, model = options.get("fill"), options.get("ranges"), options.get("model")
    if ranges is not None and len(ranges) != components:
        raise ValueError(f"the field has {components} component(s), but {len(ranges)} ranges were given")
    if model is not None and not isinstance(model, Model):
        raise TypeError(f"model must be an eddypack.Model, not {type(model).__name__}")
    pointers = {
        "fill": ffi.NULL if fill is None else ffi.new("double *", fill),
        "name": ffi.NULL if name is None else text(name),
        "ranges": ffi.NULL if ranges is None else ffi.new("eddy_range[]", [(low, high) for low, high in ranges]),
        "model": ffi.NULL if model is None else model._handle,
    }
    flags = {flag: bool(options.get(flag)) for flag in ("model_apart", "model_always", "rewritable")}
    bound = BOUNDS[kind], 0 if kind == "lossless" else value
    effort = choose(EFFORTS, options.get("effort") or "balanced", "effort")
    codec = choose(CODECS, options.get("codec"), "codec")
    return growable("eddy_options", bound=bound, effort=effort, codec=codec, **pointers, **flags), pointers


class Compressor:
    """Keeps threads, scratch memory and the fits of named fields between calls, which take turns.

    `models` are those that streams may name without holding them. `scratch_limit` counts bytes.
    """

    def __init__(
        self, *, threads: int | None = None, scratch_limit: int | None = None, models: Iterable[Model] = ()
    ) -> None:
        self._resources, self._models = (threads, scratch_limit), tuple(models)
        self._start_afresh()
        COMPRESSORS.add(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._handle: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {"threads": self._resources[0], "scratch_limit": self._resources[1], "models": self._models}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Compressor.__init__(self, **state)

    @contextmanager
    def _turn(self, cuda_stream: int) -> Iterator[Any]:
        with self._lock:
            if self._handle is None:
                handle = create("eddy_compressor", lib.eddy_compressor_create, execution(*self._resources))
                for model in self._models:
                    check(lib.eddy_compressor_add_model(handle, model._handle))
                self._handle = handle
            check(lib.eddy_compressor_set_stream(self._handle, ffi.cast("void *", cuda_stream)))
            yield self._handle

    def compress(self, array: Any, *, name: str | None = None, **options: Unpack[Options]) -> bytes:
        """As `eddypack.compress`. The fit of a field that has a name is kept until its ratio slips."""
        field, capacity = self._source(array, options)
        room = np.empty(capacity, np.uint8)
        return room[: self._write(field, locate_bytes(room, 0), name, options)].tobytes()

    def compress_into(self, array: Any, out: Any, *, name: str | None = None, **options: Unpack[Options]) -> int:
        """As `eddypack.compress_into`."""
        room = locate_bytes(out, options.get("cuda_stream") or 0, writing=True)
        return self._write(self._source(array, options)[0], room, name, options)

    @staticmethod
    def _source(array: Any, options: Options) -> tuple[Described, int]:
        check_keywords(options, Options.__annotations__)
        return source(array, options.get("component_axis"), options.get("fill"), options.get("cuda_stream") or 0)

    def _write(self, field: Described, room: Memory, name: str | None, options: Options) -> int:
        (settings, _held), length = c_options(options, name, field.field.components), ffi.new("size_t *")
        with self._turn(options.get("cuda_stream") or 0) as handle:
            check(lib.eddy_compress(handle, field.field, settings, room.pointer, room.nbytes, length))
        return int(length[0])

    @overload
    def decompress(self, stream: Any, out: None = None, **reading: Unpack[Reading]) -> NDArray[Any]: ...
    @overload
    def decompress(self, stream: Any, out: Out, **reading: Unpack[Reading]) -> Out: ...
    def decompress(self, stream: Any, out: Any = None, **reading: Unpack[Reading]) -> Any:
        """As `eddypack.decompress`."""
        check_keywords(reading, Reading.__annotations__)
        cuda_stream, axis = reading.get("cuda_stream") or 0, reading.get("component_axis")
        region, factor = reading.get("region"), reading.get("preview") or 1
        if factor != 1 and region is not None:
            raise TypeError("give either a region or a preview")
        memory = locate_bytes(stream, cuda_stream)
        header = read_header(memory, cuda_stream)
        start, shape = box(region, tuple(header.shape)[: header.dimensions])
        form = DTYPES[header.dtype], header.components, tuple(-(-n // factor) for n in shape)
        if out is None:
            out = allocate(form, axis, header.order == lib.EDDY_FORTRAN_ORDER)
        field = target(out, form, axis, cuda_stream)
        decode, part = (lib.eddy_decompress_region, start) if factor == 1 else (lib.eddy_preview, factor)
        with self._turn(cuda_stream) as handle:
            check(decode(handle, memory.pointer, memory.nbytes, part, field.field))
        return out

    def verify(self, stream: Any) -> None:
        """As `eddypack.verify`."""
        memory = locate_bytes(stream, 0)
        with self._turn(0) as handle:
            check(lib.eddy_verify(handle, memory.pointer, memory.nbytes))


COMPRESSORS: weakref.WeakSet[Compressor] = weakref.WeakSet()


def forget_threads() -> None:
    """A forked child has none of its parent's threads, and one of them may have held a lock."""
    for compressor in COMPRESSORS:
        compressor._start_afresh()


os.register_at_fork(after_in_child=forget_threads)
