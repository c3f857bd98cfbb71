"""Where an array of any library lies: NumPy's, or one with DLPack or the CUDA array interface."""

import ctypes
import math
import os
from typing import Any, NamedTuple

import numpy as np

from ._library import check, ffi, lib

# Both protocols' number for CUDA's legacy default stream.
LEGACY_STREAM = 1

DLPACK_HOSTS = {1, 3}  # Ordinary and pinned memory.
DLPACK_DEVICES = {2, 13}  # CUDA's device and managed memory.
DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c"}
DLPACK_READ_ONLY, DLPACK_COPIED = 1, 2

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Memory(NamedTuple):
    """An array's memory, which stays valid for as long as `owner` lives. Strides count bytes."""

    owner: object
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    read_only: bool
    on_device: bool

    @property
    def pointer(self) -> Any:
        return ffi.cast("void *", self.address)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def wait(self, cuda_stream: int) -> None:
        """Returns once the work that is queued on a stream is done."""
        if self.on_device and self.nbytes:
            check(lib.eddy_copy(ffi.new("char *"), self.pointer, 1, ffi.cast("void *", cuda_stream)))


def is_foreign(array: object) -> bool:
    if isinstance(array, np.ndarray):
        return False
    return hasattr(array, "__dlpack__") or hasattr(array, "__cuda_array_interface__")


def locate(array: Any, cuda_stream: int, *, writing: bool = False) -> Memory:
    """Work that is queued on `cuda_stream` from now on comes after the work that the array's library has queued."""
    if not is_foreign(array):
        if writing and not isinstance(array, np.ndarray):
            raise TypeError(f"out must be a NumPy, DLPack or CUDA array, not {type(array).__name__}")
        host = np.asarray(array)
        memory = Memory(host, host.ctypes.data, host.dtype, host.shape, host.strides, not host.flags.writeable, False)
    elif hasattr(array, "__dlpack__"):
        # First, since PyTorch's CUDA array interface names no stream.
        memory = from_dlpack(array, cuda_stream or LEGACY_STREAM)
        # JAX, for one, says so only there.
        if writing and memory.on_device and hasattr(array, "__cuda_array_interface__"):
            memory = memory._replace(read_only=memory.read_only or array.__cuda_array_interface__["data"][1])
    else:
        memory = from_cuda_interface(array, cuda_stream or LEGACY_STREAM)
    if writing and memory.read_only:
        raise ValueError("out is read-only")
    return memory


def locate_bytes(buffer: Any, cuda_stream: int, *, writing: bool = False) -> Memory:
    """As `locate`, for a stream or the room for one."""
    if isinstance(buffer, str | os.PathLike):
        raise TypeError(f"a stream must be given as bytes; to read a file, use eddypack.open({str(buffer)!r})")
    if not is_foreign(buffer) and not isinstance(buffer, np.ndarray):
        buffer = np.frombuffer(buffer, np.uint8)
    memory = locate(buffer, cuda_stream, writing=writing)
    packed = c_strides(memory.shape, memory.dtype)
    if any(n > 1 and a != b for n, a, b in zip(memory.shape, memory.strides, packed, strict=True)):
        raise ValueError("a stream's bytes must be contiguous")
    return memory


def c_strides(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def require_gpu() -> None:
    """Without a driver, the library would take a device's address for the host's."""
    check(lib.eddy_device_count(ffi.new("int32_t *")))


def from_cuda_interface(array: Any, cuda_stream: int) -> Memory:
    require_gpu()
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError("a device array cannot have a mask: mark missing cells with NaN or a fill value")
    (address, read_only), dtype, shape = interface["data"], np.dtype(interface["typestr"]), tuple(interface["shape"])
    strides = tuple(interface.get("strides") or c_strides(shape, dtype))
    memory = Memory(array, address, dtype, shape, strides, read_only, True)
    if interface.get("stream") not in (None, cuda_stream):
        memory.wait(interface["stream"])
    return memory


def from_dlpack(array: Any, cuda_stream: int) -> Memory:
    kind = int(array.__dlpack_device__()[0])
    if on_device := kind in DLPACK_DEVICES:
        require_gpu()
    elif kind not in DLPACK_HOSTS:
        raise TypeError(f"the array is neither in host nor in CUDA memory: its DLPack device type is {kind}")
    stream = cuda_stream if on_device else None
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # Before DLPack 1.0.
        capsule = array.__dlpack__(stream=stream)
    # The capsule keeps its name, and so frees the tensor when it goes.
    name = capsule_name(capsule)
    pointer = capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        managed = ffi.cast("DLManagedTensorVersioned *", pointer)
        if managed.major != 1:
            raise BufferError(f"the array has DLPack {managed.major}, where version 1 was asked for")
        tensor, read_only = managed.tensor, bool(managed.flags & (DLPACK_READ_ONLY | DLPACK_COPIED))
    else:
        tensor, read_only = ffi.cast("DLTensor *", pointer), False
    if tensor.code not in DLPACK_KINDS or tensor.lanes != 1 or tensor.bits < 8:
        raise TypeError(f"values must be float32 or float64, not DLPack's type {tensor.code} of {tensor.bits} bits")
    dtype, axes = np.dtype(f"{DLPACK_KINDS[tensor.code]}{tensor.bits // 8}"), range(tensor.ndim)
    shape = tuple(tensor.shape[axis] for axis in axes)
    strides = tuple(tensor.strides[a] * dtype.itemsize for a in axes) if tensor.strides else c_strides(shape, dtype)
    return Memory((array, capsule), tensor.data + tensor.byte_offset, dtype, shape, strides, read_only, on_device)
