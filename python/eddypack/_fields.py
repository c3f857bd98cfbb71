"""Arrays as the library's fields, and boxes of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._library import DTYPES, check, ffi, lib
from ._memory import Memory, locate

DTYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}
Region = slice | Sequence[slice]
# A field's type, number of components and shape.
Form = tuple[np.dtype[Any], int, tuple[int, ...]]


class Described(NamedTuple):
    """An `eddy_field`, and all that it points to."""

    field: Any
    held: object

    @property
    def form(self) -> Form:
        return DTYPES[self.field.dtype], self.field.components, tuple(self.field.shape)[: self.field.dimensions]


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind != "f" or dtype.itemsize not in (4, 8):
        raise TypeError(f"values must be float32 or float64, not {dtype}")
    if not dtype.isnative:
        raise TypeError(f"values must have the machine's byte order: use astype('{dtype.name}') on this {dtype} array")


def describe(parts: list[Memory], component_axis: int | None) -> Described:
    """One array, or one for each component."""
    first = parts[0]
    shape, strides, size = list(first.shape), list(first.strides), first.dtype.itemsize
    if any((part.dtype, part.shape, part.strides) != (first.dtype, first.shape, first.strides) for part in parts):
        raise ValueError("components in separate arrays must have the same type, shape and strides")
    # The library would read zero strides as a contiguous array.
    if first.nbytes and any(n > 1 and (stride == 0 or stride % size) for n, stride in zip(shape, strides, strict=True)):
        raise ValueError(f"strides {first.strides} do not give each value of {size} bytes a place of its own")
    addresses = [part.address for part in parts]
    if component_axis is not None:
        if len(parts) > 1 or not -len(shape) <= component_axis < len(shape):
            raise ValueError(f"{len(parts)} array(s) of shape {first.shape} have no component axis {component_axis}")
        count, stride = shape.pop(component_axis), strides.pop(component_axis)
        addresses = [first.address + component * stride for component in range(count)]
    if not 1 <= len(shape) <= 3 or 0 in first.shape:
        raise ValueError(f"a field has 1 to 3 axes besides its components, none empty, not the shape {first.shape}")
    pointers = ffi.new("void *[]", [ffi.cast("void *", address) for address in addresses])
    members = {
        "dtype": DTYPE_CODES[first.dtype],
        "dimensions": len(shape),
        "shape": shape,
        "strides": [stride // size or 1 for stride in strides],
        "components": len(addresses),
        "component_data": pointers,
    }
    return Described(ffi.new("eddy_field *", members), (parts, pointers))


def each_array(array: Any) -> list[Any]:
    arrays = list(array) if isinstance(array, list | tuple) else [array]
    if not arrays:
        raise ValueError("a field needs at least one component")
    return arrays


def source(array: Any, component_axis: int | None, fill: float | None, cuda_stream: int) -> tuple[Described, int]:
    """A field to compress, and the most bytes that its stream can have."""
    parts = []
    for part in each_array(array):
        is_masked = type(part) is not np.ndarray and isinstance(part, np.ma.MaskedArray)
        memory = locate(part, cuda_stream)
        check_dtype(memory.dtype)
        parts.append(locate(part.filled(np.nan if fill is None else fill), 0) if is_masked else memory)
    if component_axis is None and len(parts) == 1 and len(parts[0].shape) == 4:
        component_axis = 0

    def measured(described: Described) -> tuple[Described, int]:
        capacity = ffi.new("size_t *")
        check(lib.eddy_max_stream_bytes(described.field, capacity))
        return described, capacity[0]

    try:
        return measured(describe(parts, component_axis))
    except ValueError:
        if not all(isinstance(part.owner, np.ndarray) for part in parts):
            raise
    # Values that share memory or are not aligned, as in a broadcast or a packed record.
    return measured(describe([locate(np.array(part.owner, order="C"), 0) for part in parts], component_axis))


def target(out: Any, form: Form, component_axis: int | None, cuda_stream: int) -> Described:
    """A field to decode into, which must have this type, number of components and shape."""
    dtype, components, shape = form
    parts = [locate(part, cuda_stream, writing=True) for part in each_array(out)]
    if parts[0].dtype != dtype:
        raise TypeError(f"out must hold {dtype} in the machine's byte order, not {parts[0].dtype}")
    if component_axis is None and len(parts) == 1 and len(parts[0].shape) == len(shape) + 1:
        component_axis = 0
    described = describe(parts, component_axis)
    if described.form != form:
        raise ValueError(f"out has the shape {parts[0].shape}, but must hold {components} component(s) of {shape}")
    return described


def allocate(form: Form, component_axis: int | None, fortran_order: bool) -> NDArray[Any]:
    """Several components go first unless their axis is named, and one gets no axis."""
    dtype, components, shape = form
    if component_axis is None and components == 1:
        return np.empty(shape, dtype, order="F" if fortran_order else "C")
    if not -len(shape) - 1 <= (component_axis or 0) <= len(shape):
        raise ValueError(f"a field of shape {shape} has no component axis {component_axis}")
    axis = (component_axis or 0) % (len(shape) + 1)
    return np.empty((*shape[:axis], components, *shape[axis:]), dtype, order="F" if fortran_order else "C")


def box(region: Region | None, shape: tuple[int, ...]) -> tuple[list[int], tuple[int, ...]]:
    """A region's first cell and extents. Axes that it leaves out are whole."""
    slices = [] if region is None else [region] if isinstance(region, slice) else list(region)
    if len(slices) > len(shape) or not all(isinstance(s, slice) and s.step in (None, 1) for s in slices):
        raise ValueError(f"a region is up to {len(shape)} slices without steps, not {region}")
    ranges = [range(n)[s] for n, s in zip(shape, slices + [slice(None)] * len(shape), strict=False)]
    return [cells.start for cells in ranges], tuple(map(len, ranges))
