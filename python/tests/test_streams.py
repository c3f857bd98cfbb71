import multiprocessing
import pickle
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata, resources
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, error, flow

import eddypack

U = flow((12, 20, 33))
SPAN = np.ptp(U)
ROUGH = U + np.random.default_rng(1).normal(0, 0.01, U.shape)


def round_trip(array, **options):
    return eddypack.decompress(eddypack.compress(array, **options))


def test_the_wheel_is_typed_and_its_command_line_writes_the_same_stream():
    assert resources.files(eddypack).joinpath("py.typed").is_file()
    assert eddypack.__version__ == metadata.version("eddypack")
    np.save("u.npy", U)
    subprocess.run(
        [Path(sys.executable).with_name("eddypack"), "compress", "u.npy", "u.eddy", "--rel=1e-3"], check=True
    )
    assert Path("u.eddy").read_bytes() == eddypack.compress(U, rel=1e-3)


def test_each_bound_holds():
    assert 0.5e-3 < error(round_trip(U, abs=1e-3), U) <= 1e-3
    assert 0.5e-3 < error(round_trip(U, rel=1e-3), U) / SPAN <= 1e-3
    assert 0.5e-3 < error(round_trip(U, rel=1e-4, ranges=[(0, 10)]), U) <= 1e-3
    assert 0.5e-2 < np.abs(round_trip(U, pointwise=1e-2) / U - 1).max() <= 1e-2
    assert 60 <= 20 * np.log10(SPAN / np.sqrt(np.mean((round_trip(U, psnr=60) - U) ** 2))) < 61
    assert 2500 < len(eddypack.compress(ROUGH, size=3000)) <= 3000
    assert 20 <= U.nbytes / len(eddypack.compress(ROUGH, ratio=20)) < 30
    assert error(round_trip(U), U) == error(round_trip(U, lossless=True, abs=None), U) == 0


def test_options_reach_the_library():
    choices = [{"codec": "predictor"}, {"codec": "interpolation"}, {"codec": "transform"}, {"effort": "fastest"}]
    assert len({eddypack.compress(U, abs=1e-3, **choice) for choice in [*choices, {"rewritable": True}]}) == 5


def test_info():
    stream = eddypack.compress(np.asfortranarray([U, 2 * U], "f4"), rel=1e-3, fill=-999)
    info = eddypack.info(stream)
    assert (info.dtype, info.shape, info.components, info.fortran_order) == (np.float32, U.shape, 2, True)
    assert (info.bound, info.fill, info.ratio) == ({"rel": 1e-3}, -999, U.nbytes / len(stream))
    np.testing.assert_allclose(info.ranges, np.outer([1, 2], [U.min(), U.max()]), rtol=1e-6)
    np.testing.assert_allclose(info.max_errors, [1e-3 * SPAN, 2e-3 * SPAN], rtol=1e-3)
    assert eddypack.decompress(stream).flags.f_contiguous


def in_records(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = values
    return records["value"]


LAYOUTS = {
    "transposed": U.transpose(1, 2, 0),
    "reversed and stepped": U[::-1, 1::3, ::-2],
    "one plane": U[:, 3:4],
    "a new axis": U[None, 0],
    "one value": U[0, 0, :1],
    "broadcast": np.broadcast_to(U[0, 0], U.shape),
    "a broadcast scalar": np.broadcast_to(1.5, (300, 300)),
    "broadcast components": np.broadcast_to(U, (3, *U.shape)),
    "windows": np.lib.stride_tricks.sliding_window_view(U[0, 0], 5),
    "records": in_records(U),
    "unaligned": np.frombuffer(b"\0" + U.tobytes(), offset=1),
    "a list": [U, 2 * U[::-1], np.asfortranarray(U)],
}


@pytest.mark.parametrize("array", LAYOUTS.values(), ids=LAYOUTS)
def test_any_strides(array):
    assert error(round_trip(array, abs=1e-3, effort="fastest"), np.array(array)) <= 1e-3


def test_arrays_are_read_in_place():
    view = U[::-1, 1::3, ::-2]
    described, _ = eddypack._fields.source(view, None, None, 0)
    assert described.field.component_data[0] == eddypack._library.ffi.cast("void *", view.ctypes.data)


def test_components_regions_previews_and_out():
    vector = np.stack([U, 100 * U], -1)
    stream = eddypack.compress(vector, rel=1e-3, component_axis=-1)
    whole = eddypack.decompress(stream)
    assert error(whole[0], U) <= 1e-3 * SPAN < error(whole[1], 100 * U)
    assert error(eddypack.decompress(stream, component_axis=2), np.moveaxis(whole, 0, 2)) == 0
    assert error(eddypack.decompress(stream, region=np.s_[2:-3, 5:]), whole[:, 2:-3, 5:]) == 0
    assert error(eddypack.decompress(stream, preview=4), whole[:, ::4, ::4, ::4]) == 0
    ghosted = np.zeros((2, 14, 22, 35))
    inner = ghosted[:, 1:-1, 1:-1, 1:-1]
    assert eddypack.decompress(stream, inner) is inner
    assert error(ghosted, np.pad(whole, [(0, 0), *[(1, 1)] * 3])) == 0
    assert error(np.array(eddypack.decompress(stream, [np.empty_like(U), np.empty_like(U)])), whole) == 0


def test_compress_into():
    room, stream = bytearray(eddypack.max_stream_bytes(U)), eddypack.compress(U, abs=1e-3)
    assert room[: eddypack.compress_into(U, room, abs=1e-3)] == stream
    assert error(eddypack.decompress(memoryview(room)), U) <= 1e-3
    with pytest.raises(ValueError, match=str(len(stream))):
        eddypack.compress_into(U, bytearray(10), abs=1e-3)


def test_masks_and_fill_values():
    masked = np.ma.masked_greater(U, 1)
    np.testing.assert_array_equal(np.isnan(round_trip(masked, rel=1e-3)), masked.mask)
    for array in masked, masked.filled(-999):
        decoded = round_trip(array, rel=1e-3, fill=-999)
        np.testing.assert_array_equal(decoded == -999, masked.mask)
        assert error(decoded[~masked.mask], masked.compressed()) <= 1e-3 * SPAN


class Foreign:
    """Another library's host array, from before DLPack 1.0 or after."""

    def __init__(self, array, versioned):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = array.__dlpack__ if versioned else lambda stream: array.__dlpack__(stream=stream)


@pytest.mark.parametrize("versioned", [False, True])
def test_dlpack_on_the_host(versioned):
    view, out = U[1:, ::-2], np.zeros((11, 10, 33))
    stream, references = eddypack.compress(Foreign(view, versioned), abs=1e-3), sys.getrefcount(out)
    assert stream == eddypack.compress(view, abs=1e-3)
    eddypack.decompress(stream, Foreign(out, versioned))
    assert error(out, view) <= 1e-3
    assert sys.getrefcount(out) == references


STREAM = eddypack.compress(U, abs=1e-3)
FROZEN = np.frombuffer(bytes(U.nbytes)).reshape(U.shape)
REFUSALS = [
    (TypeError, "not int64", lambda: eddypack.compress(np.arange(9))),
    (TypeError, "not float16", lambda: eddypack.compress(U.astype("f2"))),
    (TypeError, "byte order", lambda: eddypack.compress(U.astype(">f8"))),
    (TypeError, "byte order", lambda: eddypack.decompress(STREAM, U.astype(">f8"))),
    (TypeError, "must hold float64", lambda: eddypack.decompress(STREAM, U.astype("f4"))),
    (TypeError, "out must be", lambda: eddypack.decompress(STREAM, 3.0)),
    (TypeError, "one bound", lambda: eddypack.compress(U, abs=1, rel=1)),
    (TypeError, "no option 'absolute'", lambda: eddypack.compress(U, absolute=1)),
    (TypeError, "no option 'name'", lambda: eddypack.compress(U, name="u")),
    (TypeError, "use eddypack.open", lambda: eddypack.decompress("u.eddy")),
    (ValueError, "not negative", lambda: eddypack.compress(U, abs=-1)),
    (ValueError, "'fastest'", lambda: eddypack.compress(U, effort="quick")),
    (ValueError, "2 ranges", lambda: eddypack.compress(U, rel=1, ranges=[(0, 1)] * 2)),
    (ValueError, "1 to 3 axes", lambda: eddypack.compress(np.zeros((2,) * 5))),
    (ValueError, "none empty", lambda: eddypack.compress(U[:0])),
    (ValueError, "no component axis 3", lambda: eddypack.compress(U, component_axis=3)),
    (ValueError, "read-only", lambda: eddypack.decompress(STREAM, FROZEN)),
    (ValueError, "read-only", lambda: eddypack.decompress(STREAM, Foreign(FROZEN, True))),
    (ValueError, "read-only", lambda: eddypack.compress_into(U, bytes(U.nbytes))),
    (ValueError, "must hold 1 component", lambda: eddypack.decompress(STREAM, U[1:].copy())),
    (ValueError, "contiguous", lambda: eddypack.decompress(np.frombuffer(STREAM, "u1")[::2])),
    (eddypack.CorruptError, "truncated", lambda: eddypack.decompress(STREAM[:-9])),
    (eddypack.CorruptError, None, lambda: eddypack.decompress(b"")),
    (eddypack.CorruptError, "checksum", lambda: eddypack.verify(STREAM[:30] + bytes(8) + STREAM[38:])),
]


@pytest.mark.parametrize(("kind", "message", "call"), REFUSALS)
def test_refusals(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


def test_models(refiner):
    model, vector = pickle.loads(pickle.dumps(eddypack.Model(refiner))), flow((3, 12, 14, 13), "f4")
    carried, apart = (
        eddypack.compress(vector, abs=0.01, model=model, model_always=True, model_apart=a) for a in (0, 1)
    )
    assert len(apart) < len(carried)
    assert error(eddypack.decompress(carried), vector) <= 0.01
    assert error(eddypack.decompress(apart, models=[model]), vector) <= 0.01
    Path("v.eddy").write_bytes(apart)
    assert error(eddypack.open("v.eddy", models=[model])[1], vector[1]) <= 0.01
    with pytest.raises(eddypack.NotFoundError, match="kept apart"):
        eddypack.decompress(apart)


def test_only_a_compressor_of_ones_own_remembers():
    other, compressor = flow((12, 20, 33)) * 1.1 + 0.1 * U[::-1], eddypack.Compressor()
    first = eddypack.compress(other, abs=1e-3)
    compressor.compress(U, abs=1e-3, name="u")
    assert compressor.compress(other, abs=1e-3) == first != compressor.compress(other, abs=1e-3, name="u")
    eddypack.release()
    assert eddypack.compress(other, abs=1e-3) == first


SHARED = eddypack.Compressor(threads=2)
LARGE = flow((40, 70, 70), "f4")


def work(scale):
    stream = (SHARED if scale % 2 else eddypack).compress(scale * LARGE, abs=1e-3, effort="fastest")
    return stream, eddypack.decompress(stream).tobytes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_get_the_same_results():
    expected = list(map(work, range(8)))
    with ThreadPoolExecutor(4) as threads:
        running = threads.map(work, list(range(8)) * 3)
        with multiprocessing.get_context("fork").Pool(2) as children:
            assert children.map_async(work, range(8)).get(timeout=120) == expected
        assert list(running) == expected * 3


def test_the_gil_is_released():
    """With switching all but off, this thread runs again only when the other is inside the library."""
    compressor, interval, turns = eddypack.Compressor(threads=1), sys.getswitchinterval(), 0
    compressor.compress(U)
    thread = threading.Thread(target=compressor.compress, args=[flow((100, 100, 100))])
    sys.setswitchinterval(100)
    try:
        thread.start()
        while thread.is_alive():
            turns += compressor._lock.locked()
            thread.join(1e-4)
    finally:
        sys.setswitchinterval(interval)
    assert turns > 5


def test_golden_streams_decode():
    paths = list(ROOT.glob("tests/golden/*.eddy"))
    assert paths
    for path in paths:
        assert zlib.crc32(eddypack.open(path)[:].tobytes()) == int(path.with_suffix(".crc").read_text(), 16), path
