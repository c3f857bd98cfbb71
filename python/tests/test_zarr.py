import subprocess
import sys

import numcodecs
import numpy as np
import pytest
import zarr
from support import error, flow, rewrite

from eddypack.numcodecs import Eddypack as Compressor
from eddypack.zarr import Eddypack as Serializer


def create(version, fill_value=0.0, once=False, **layout):
    if version == 2:
        codecs = {"compressors": Compressor(abs=1e-3, once=once, fill=fill_value)}
    else:
        codecs = {"serializer": Serializer(abs=1e-3, once=once), "compressors": None}
    return zarr.create_array(f"v{version}.zarr", zarr_format=version, fill_value=fill_value, **codecs, **layout)


@pytest.mark.parametrize(("version", "dtype", "fill"), [(2, "f8", -999.0), (3, "f4", -999.0), (3, "f8", np.nan)])
def test_partial_writes_keep_the_bound(version, dtype, fill):
    array = create(version, fill, shape=(20, 24, 28), chunks=(16, 24, 32), dtype=dtype)
    rewrite(array.__setitem__, lambda: array[:], dtype, 1e-3, fill)


@pytest.mark.parametrize(
    ("version", "layout"),
    [
        (2, {"order": "F", "chunks": (2, 3, 9, 11, 3)}),
        (2, {"chunks": (1, 1, 9, 1, 1)}),
        (3, {"chunks": (3, 2, 9, 11, 1), "shards": (3, 4, 9, 11, 3)}),
        (3, {"chunks": (3, 4, 9, 11, 3), "dtype": ">f4", "once": True}),
    ],
)
def test_layouts(version, layout):
    values = flow((3, 4, 9, 11, 3), "f4")
    array = create(version, shape=values.shape, **{"dtype": "f4", **layout})
    array[:] = values
    assert error(array[:], values) <= 1e-3


def test_readers_need_no_import():
    values = flow((30, 40, 50))
    for version in 2, 3:
        array = create(version, shape=values.shape, chunks=values.shape, dtype="f8")
        array[:] = values
        assert array.nbytes_stored() < values.nbytes / 20
    reader = "import numpy, zarr; numpy.save('read', [zarr.open(f'v{version}.zarr')[:] for version in (2, 3)])"
    subprocess.run([sys.executable, "-c", reader], check=True)
    assert error(np.load("read.npy"), np.array([values, values])) <= 1e-3


def test_numcodecs():
    codec, values = numcodecs.get_codec(Compressor(abs=1e-3).get_config()), flow((30, 40))
    assert error(codec.decode(codec.encode(values), out=np.empty_like(values)), values) <= 1e-3
    for other in values.tobytes(), values.astype(">f8"):
        with pytest.raises(TypeError):
            codec.encode(other)


def test_a_fill_of_zero_marks_the_same_cells_afterwards():
    codec, values = Compressor(abs=0.01, fill=0), np.minimum(flow((30, 40)), 0)
    np.testing.assert_array_equal(codec.decode(codec.encode(values)) == 0, values.ravel() == 0)


def test_refusals():
    with pytest.raises(TypeError, match="not int32"):
        create(3, 0, shape=(9,), dtype="i4")
    with pytest.raises(ValueError, match="not negative"):
        Serializer(abs=-1)
