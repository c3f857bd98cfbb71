"""The codec for numcodecs, and so for version 2 of Zarr's format."""

from typing import Any

from numcodecs.abc import Codec
from numcodecs.compat import ensure_ndarray, ndarray_copy

from . import _chunks
from ._compressor import Effort


class Eddypack(Codec):  # type: ignore[misc]
    """Keeps float32 or float64 values within `abs`, however often parts of a chunk are written.

    `once` promises that no chunk is written twice, which allows every codec. `fill` comes back exactly.
    """

    codec_id = "eddypack"

    def __init__(
        self, abs: float = 0.0, effort: Effort = "balanced", once: bool = False, fill: float | None = None
    ) -> None:
        _chunks.check_settings(abs, effort)
        self.abs, self.effort, self.once = float(abs), effort, bool(once)
        self.fill = None if fill is None else float(fill)

    def encode(self, buf: Any) -> bytes:
        chunk = ensure_ndarray(buf)
        # Decoding gives the values back in their order in memory.
        in_order = chunk.T if chunk.flags.f_contiguous and not chunk.flags.c_contiguous else chunk
        return _chunks.encode(in_order, self.abs, self.effort, self.once, self.fill)

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(_chunks.decode(buf), out)
