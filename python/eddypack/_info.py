"""What a stream says about itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._library import BOUNDS, DTYPES, check, ffi, growable, lib
from ._memory import Memory, locate_bytes

KEYWORDS = {code: keyword for keyword, code in BOUNDS.items()}


@dataclass(frozen=True)
class Info:
    """A stream's description. Shapes leave out the components."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    components: int
    chunk_shape: tuple[int, ...]
    fortran_order: bool
    bound: dict[str, float]
    """As it was asked for, such as `{"abs": 0.001}`."""
    fill: float | None
    ranges: tuple[tuple[float, float], ...]
    """Each component's lowest and highest ordinary value; NaN if the stream records none."""
    max_errors: tuple[float, ...]
    """No decoded value of a component is further than this from its original."""
    stream_bytes: int
    field_bytes: int
    format_version: int

    @property
    def ratio(self) -> float:
        return self.field_bytes / self.stream_bytes


def read_header(stream: Memory, cuda_stream: int) -> Any:
    stream.wait(cuda_stream)
    header = growable("eddy_info")
    check(lib.eddy_read_info(stream.pointer, stream.nbytes, header))
    return header


def info(stream: Any) -> Info:
    """Describes a stream in host or device memory, without decoding it."""
    memory = locate_bytes(stream, 0)
    header, span, error = read_header(memory, 0), ffi.new("eddy_range *"), ffi.new("double *")
    ranges, errors = [], []
    for component in range(header.components):
        check(lib.eddy_read_component_info(memory.pointer, memory.nbytes, component, span, error))
        ranges.append((span.min, span.max))
        errors.append(error[0])
    return Info(
        dtype=DTYPES[header.dtype],
        shape=tuple(header.shape)[: header.dimensions],
        components=header.components,
        chunk_shape=tuple(header.chunk_shape)[: header.dimensions],
        fortran_order=header.order == lib.EDDY_FORTRAN_ORDER,
        bound={KEYWORDS[header.bound.kind]: header.bound.value if header.bound.kind != lib.EDDY_LOSSLESS else True},
        fill=header.fill if header.has_fill else None,
        ranges=tuple(ranges),
        max_errors=tuple(errors),
        stream_bytes=header.stream_bytes,
        field_bytes=header.field_bytes,
        format_version=header.format_version,
    )
