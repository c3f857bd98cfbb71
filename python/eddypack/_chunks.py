"""The chunks of a Zarr array as streams."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._compressor import Effort
from ._functions import compress, decompress
from ._library import EFFORTS, choose


def check_settings(abs: float, effort: Effort) -> None:
    choose(EFFORTS, effort, "effort")
    if not 0 <= abs < math.inf:
        raise ValueError(f"an absolute bound must be finite and not negative, but it is {abs}")


def encode(chunk: NDArray[Any], abs: float, effort: Effort, once: bool, fill: float | None) -> bytes:
    """A short last axis holds components, and leading axes are merged, as in the HDF5 filter."""
    shape = [extent for extent in chunk.shape if extent > 1]
    components = shape.pop() if len(shape) > 1 and shape[-1] <= (9 if len(shape) > 3 else 3) else 1
    merged = max(len(shape) - 2, 1)
    field = chunk.reshape(-1, *shape[merged:], components)
    return compress(field, abs=abs, effort=effort, rewritable=not once, fill=fill, component_axis=-1)


def decode(stream: Any) -> NDArray[Any]:
    """The chunk's values, in one row."""
    return np.ravel(decompress(stream, component_axis=-1))
