"""The C interface. The wheel's build generates `_declarations` from eddypack.h. Every call releases the GIL."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from ._declarations import ffi as ffi  # noqa: PLC0414
from ._errors import CorruptError, Error, GpuError, NewerFormatError, NotFoundError

T = TypeVar("T")

HDF5_PLUGIN_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib")
lib = ffi.dlopen(os.path.join(HDF5_PLUGIN_PATH, "libeddypack.so"))
VERSION: str = ffi.string(lib.eddy_version()).decode()

EXCEPTIONS: dict[int, type[Exception]] = {
    lib.EDDY_INVALID_ARGUMENT: ValueError,
    lib.EDDY_BUFFER_TOO_SMALL: ValueError,
    lib.EDDY_CORRUPT: CorruptError,
    lib.EDDY_NEWER_FORMAT: NewerFormatError,
    lib.EDDY_NO_GPU: GpuError,
    lib.EDDY_CUDA_ERROR: GpuError,
    lib.EDDY_OUT_OF_MEMORY: MemoryError,
    lib.EDDY_IO_ERROR: OSError,
    lib.EDDY_NOT_FOUND: NotFoundError,
}
DTYPES: dict[int, np.dtype[Any]] = {
    lib.EDDY_F32: np.dtype("f4"),
    lib.EDDY_F64: np.dtype("f8"),
    lib.EDDY_C32: np.dtype("c8"),
    lib.EDDY_C64: np.dtype("c16"),
    lib.EDDY_I32: np.dtype("i4"),
    lib.EDDY_I64: np.dtype("i8"),
}
# By the keyword that asks for each.
BOUNDS: dict[str, int] = {
    "lossless": lib.EDDY_LOSSLESS,
    "abs": lib.EDDY_ABSOLUTE,
    "rel": lib.EDDY_RELATIVE,
    "pointwise": lib.EDDY_POINTWISE,
    "psnr": lib.EDDY_PSNR,
    "size": lib.EDDY_SIZE,
    "ratio": lib.EDDY_RATIO,
}
EFFORTS: dict[str, int] = {"fastest": lib.EDDY_FASTEST, "balanced": lib.EDDY_BALANCED, "best": lib.EDDY_BEST}
CODECS: dict[str | None, int] = {
    None: lib.EDDY_ANY_CODEC,
    "predictor": lib.EDDY_PREDICTOR,
    "interpolation": lib.EDDY_INTERPOLATION,
    "transform": lib.EDDY_TRANSFORM,
}


def check(status: int) -> None:
    if status != lib.EDDY_OK:
        raise EXCEPTIONS.get(status, Error)(ffi.string(lib.eddy_last_error()).decode())


def choose(codes: Mapping[T, int], choice: T, what: str) -> int:
    if choice not in codes:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, codes))}, not {choice!r}")
    return codes[choice]


def text(value: str | os.PathLike[str]) -> Any:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{value!r} holds a NUL")
    return ffi.new("char[]", encoded)


def growable(kind: str, **members: object) -> Any:
    """A struct that starts with its size."""
    return ffi.new(f"{kind} *", {"size": ffi.sizeof(kind), **members})


def execution(threads: int | None, scratch_limit: int | None = None, cuda_stream: int = 0) -> Any:
    stream, limit = ffi.cast("void *", cuda_stream), int(scratch_limit or 0)
    return growable("eddy_execution", threads=threads or 0, scratch_limit=limit, cuda_stream=stream)


def create(kind: str, function: Callable[..., int], *arguments: object) -> Any:
    """A handle that is destroyed with its last reference, but not by a forked child, which lacks its threads."""
    handle, destroy, process = ffi.new(f"{kind} **"), getattr(lib, f"{kind}_destroy"), os.getpid()
    check(function(*arguments, handle))
    return ffi.gc(handle[0], lambda pointer, current=os.getpid: current() == process and destroy(pointer))


def fetch(function: Callable[..., int], *arguments: object) -> bytes:
    """The output of a call that reports the size that it needs."""
    length = ffi.new("size_t *", 1 << 16)
    while True:
        buffer = ffi.new("char[]", length[0])
        if (status := function(*arguments, buffer, len(buffer), length)) != lib.EDDY_BUFFER_TOO_SMALL:
            check(status)
            return bytes(ffi.buffer(buffer, length[0]))
