"""The codec for version 3 of Zarr's format."""

import asyncio
import math
from dataclasses import asdict, dataclass
from typing import Any, Self

from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from . import _chunks
from ._compressor import Effort
from ._errors import CorruptError
from ._fields import check_dtype


@dataclass(frozen=True)
class Eddypack(ArrayBytesCodec):
    """A serializer that keeps float32 or float64 values within `abs`, however often parts of a chunk are written.

    `once` promises that no chunk is written twice, which allows every codec.
    """

    abs: float = 0.0
    effort: Effort = "balanced"
    once: bool = False

    is_fixed_size = False

    def __post_init__(self) -> None:
        _chunks.check_settings(self.abs, self.effort)
        # JSON takes none of NumPy's numbers.
        object.__setattr__(self, "abs", float(self.abs))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": "eddypack", "configuration": asdict(self)}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        check_dtype(array_spec.dtype.to_native_dtype().newbyteorder("="))
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("a stream's size depends on its values")

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        chunk = chunk_data.as_numpy_array().astype(chunk_spec.dtype.to_native_dtype().newbyteorder("="), copy=False)
        # Zero is the default fill value, and seldom means a missing one.
        fill = float(chunk_spec.fill_value) or None
        stream = await asyncio.to_thread(_chunks.encode, chunk, self.abs, self.effort, self.once, fill)
        return chunk_spec.prototype.buffer.from_bytes(stream)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        values, dtype = await asyncio.to_thread(_chunks.decode, chunk_data.as_numpy_array()), chunk_spec.dtype
        if (values.dtype, values.size) != (dtype.to_native_dtype().newbyteorder("="), math.prod(chunk_spec.shape)):
            raise CorruptError("a chunk is not of its array's type and size")
        return chunk_spec.prototype.nd_buffer.from_numpy_array(values.reshape(chunk_spec.shape))
