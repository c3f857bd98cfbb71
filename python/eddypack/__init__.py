"""Error-bounded compression of simulation fields in host or GPU memory, and a reader of their checkpoints."""

from ._compressor import Compressor, Model, Options
from ._errors import CorruptError, Error, GpuError, NewerFormatError, NotFoundError
from ._functions import compress, compress_into, decompress, max_stream_bytes, release, verify
from ._info import Info, info
from ._library import HDF5_PLUGIN_PATH, VERSION
from ._reader import Checkpoint, Field, Stream, open, steps

__version__ = VERSION
__all__ = [
    "HDF5_PLUGIN_PATH",
    "Checkpoint",
    "Compressor",
    "CorruptError",
    "Error",
    "Field",
    "GpuError",
    "Info",
    "Model",
    "NewerFormatError",
    "NotFoundError",
    "Options",
    "Stream",
    "compress",
    "compress_into",
    "decompress",
    "info",
    "max_stream_bytes",
    "open",
    "release",
    "steps",
    "verify",
]
