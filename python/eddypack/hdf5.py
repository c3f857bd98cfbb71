"""The HDF5 filter. Importing this lets h5py read and write it."""

import decimal
import os

import h5py

from ._chunks import check_settings
from ._compressor import Effort
from ._library import EFFORTS, HDF5_PLUGIN_PATH

FILTER_ID = 60893

h5py.h5pl.prepend(os.fsencode(HDF5_PLUGIN_PATH))


class Eddypack(h5py.filters.FilterRefBase):  # type: ignore[misc]
    """A `compression` that keeps float32 or float64 values within `abs`, however often parts of a chunk are written.

    `once` promises that no chunk is written twice, which allows every codec.
    """

    filter_id = FILTER_ID

    def __init__(self, abs: float = 0.0, effort: Effort = "balanced", once: bool = False) -> None:
        check_settings(abs, effort)
        bound = decimal.Context(prec=9, rounding=decimal.ROUND_DOWN).create_decimal(repr(float(abs)))
        digits, places = int("".join(map(str, bound.as_tuple().digits))), -int(bound.as_tuple().exponent)
        self.filter_options = digits, places % 2**32, EFFORTS[effort], int(bool(once))
