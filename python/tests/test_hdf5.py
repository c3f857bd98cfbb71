import multiprocessing
import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import error, flow, rewrite

import eddypack
from eddypack.hdf5 import FILTER_ID, Eddypack

U = flow((30, 40, 50))


@pytest.fixture
def file():
    """Without a cache, so that every write passes through the filter."""
    with h5py.File("u.h5", "w", rdcc_nbytes=0) as file:
        yield file


def tool(*command, plugins=eddypack.HDF5_PLUGIN_PATH):
    return subprocess.check_output(command, text=True, env={**os.environ, "HDF5_PLUGIN_PATH": plugins})


@pytest.mark.parametrize(
    ("dtype", "bound", "fill"),
    [("<f4", 1e-3, -999), (">f4", 3e-6, np.nan), ("<f8", 0.37, 0.5), (">f8", 1e-11, 0), ("<f4", 2500, 9.96921e36)],
)
def test_partial_writes_keep_the_bound(file, dtype, bound, fill):
    dataset = file.create_dataset(
        "u", (20, 24, 28), dtype, chunks=(16, 24, 28), fillvalue=fill, compression=Eddypack(bound)
    )
    rewrite(dataset.__setitem__, lambda: dataset[:], dtype, bound, np.array(fill, dtype))


@pytest.mark.parametrize(
    "chunks", [(1, 1, 1, 1, 1), (1, 1, 9, 1, 1), (1, 1, 9, 1, 3), (2, 3, 9, 11, 3), (3, 4, 5, 11, 1)]
)
def test_any_number_of_axes(file, chunks):
    values = flow((3, 4, 9, 11, 3), "f4")
    assert error(file.create_dataset("u", data=values, chunks=chunks, compression=Eddypack(1e-3))[:], values) <= 1e-3


@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
def test_shuffling_and_byte_order_change_no_stream(file, dtype):
    values = U.astype(dtype)
    dataset = file.create_dataset("u", data=values, chunks=U.shape, shuffle=True, compression=Eddypack(1e-3))
    assert error(dataset[:], values) <= 1e-3
    expected = eddypack.compress(U.astype(dtype[1:]), abs=1e-3, rewritable=True)
    assert dataset.id.read_direct_chunk((0, 0, 0))[1] == expected


@pytest.mark.parametrize("marker", [-999, -9999.9, 99999, -1e10, -32767])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_marker_that_is_not_the_datasets_fill_value_is_exact(file, dtype, marker):
    values = np.where(U > 1, marker, U).astype(dtype)
    for bound in 0.3, 0.7:
        stored = file.create_dataset(None, data=values, chunks=(16, 40, 50), compression=Eddypack(bound))[:]
        np.testing.assert_array_equal(stored[U > 1], values[U > 1])
        assert error(stored, values) <= bound


@pytest.mark.parametrize("once", [False, True])
def test_a_fill_value_of_zero_marks_the_same_cells_afterwards(file, once):
    values = np.where(U > 1, 0, U + 1e-6)
    stored = file.create_dataset("u", data=values, chunks=U.shape, fillvalue=0, compression=Eddypack(0.01, once=once))
    np.testing.assert_array_equal(stored[:] == 0, values == 0)
    assert error(stored[:], values) <= 0.01


def test_settings(file):
    def stored(*settings, **more):
        dataset = file.create_dataset(None, data=U, chunks=U.shape, compression=Eddypack(*settings, **more))
        mask, stream = dataset.id.read_direct_chunk((0, 0, 0))
        assert mask == 0 and error(eddypack.decompress(stream), dataset[:]) == 0
        return error(dataset[:], U), stream

    assert stored()[0] == 0
    for bound, read in (1 / 300, 0.00333333333), (1e-3, 1e-3), (2e17, 2e17):
        assert eddypack.info(stored(bound)[1]).bound == {"abs": read}
    assert stored(1e-3, once=True)[1] == eddypack.compress(U, abs=1e-3)
    assert stored(1e-3, "fastest")[1] == eddypack.compress(U, abs=1e-3, effort="fastest", rewritable=True)


@pytest.mark.parametrize("dtype", ["i4", "f2", "c16", "S5", "f4,f4", np.longdouble, h5py.string_dtype()])
def test_other_types_pass_through(file, dtype):
    values = np.array([b"%d" % n for n in range(99)], dtype) if dtype == "O" else (U[0] * 99).astype(dtype)
    np.testing.assert_array_equal(file.create_dataset("u", data=values, compression=Eddypack(10))[:], values)


def test_a_mandatory_filter_refuses_other_types(file):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((9,))
    properties.set_filter(FILTER_ID, h5py.h5z.FLAG_MANDATORY, (1, 3))
    with pytest.raises(ValueError, match="not appropriate"):
        h5py.h5d.create(file.id, b"u", h5py.h5t.NATIVE_INT32, h5py.h5s.create_simple((9,)), properties)


def test_refusals_name_their_cause(file):
    with pytest.raises(ValueError, match="eddypack: another filter comes first"):
        file.create_dataset("u", data=U, scaleoffset=3, compression=Eddypack(1e-3))
    with pytest.raises(ValueError, match="eddypack: the third parameter"):
        file.create_dataset("u", data=U, compression=FILTER_ID, compression_opts=(1, 3, 7))


def test_damage_is_an_error(file):
    dataset = file.create_dataset("u", data=U, chunks=U.shape, compression=Eddypack(1e-3))
    stream = dataset.id.read_direct_chunk((0, 0, 0))[1]
    for damaged in stream[:-5], stream[:40] + bytes(9) + stream[49:], b"junk", eddypack.compress(U[1:], abs=1):
        dataset.id.write_direct_chunk((0, 0, 0), damaged)
        with pytest.raises(OSError, match="eddypack: |filter returned failure"):
            dataset[:]


def write_and_read(name):
    with h5py.File(name, "w") as file:
        file.create_dataset("u", data=U, chunks=U.shape, fletcher32=True, compression=Eddypack(1e-3))
    with h5py.File(name) as file:
        return file["u"][:].tobytes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    expected = write_and_read("parent.h5")
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.apply_async(write_and_read, ["child.h5"]).get(timeout=120) == expected


def test_h5repack_and_h5dump():
    with h5py.File("plain.h5", "w") as file:
        file.create_dataset("u", data=U, chunks=U.shape, shuffle=True, compression="gzip")
        file["counts"] = counts = np.arange(9000)
    tool("h5repack", "-f", f"UD={FILTER_ID},0,2,1,3", "plain.h5", "small.h5")
    assert "COMMENT eddypack" in tool("h5dump", "-p", "-H", "-d", "u", "small.h5")
    # Other chunks, from properties that were copied with the filter's own parameters in them.
    tool("h5repack", "-l", "u:CHUNK=16x40x32", "small.h5", "rechunked.h5")
    tool("h5dump", "-d", "u", "-b", "LE", "-o", "u.bin", "rechunked.h5")
    assert 0 < error(np.fromfile("u.bin").reshape(U.shape), U) <= 1e-3
    with h5py.File("rechunked.h5") as file:
        assert file["u"].chunks == (16, 40, 32) and file["u"].id.get_storage_size() < U.nbytes / 20
        np.testing.assert_array_equal(file["counts"], counts)


def test_the_golden_file_opens():
    with h5py.File(Path(__file__).with_name("golden-1.h5")) as file:
        assert error(file["scalar"][:], flow((9, 10, 11))) <= 1e-3
        assert error(file["vector"][:], flow((2, 5, 6, 7, 3), ">f4")) <= 1e-2
