import numpy as np
import pytest
from support import error, flow

import eddypack

U = np.asfortranarray(flow((2, 9, 20, 33), "f4"))
QUICK = {"abs": 1e-3, "effort": "fastest"}


@pytest.fixture(params=["WithInterface", "WithDlpack"])
def on_gpu(cuda, request):
    return getattr(cuda, request.param)


@pytest.mark.parametrize("own_stream", [False, True])
def test_work_follows_the_arrays_own_and_matches_the_host(cuda, on_gpu, own_stream):
    where = {"cuda_stream": cuda.new_stream()} if own_stream else {}
    expected = eddypack.compress(U, **QUICK)
    for _ in range(2):  # The first time, loading the kernels hides a missing wait.
        assert eddypack.compress(on_gpu(U, cuda.new_stream()), **QUICK, **where) == expected
        stream = on_gpu(np.frombuffer(bytearray(expected), "u1"), cuda.new_stream())
        out = on_gpu(np.zeros(U.shape, "f4"), cuda.new_stream())
        assert error(eddypack.decompress(stream, out, **where).get(), eddypack.decompress(expected)) == 0


@pytest.mark.parametrize("rewritable", [False, True])
def test_a_stream_can_stay_on_the_device(on_gpu, rewritable):
    field, room = on_gpu(U), on_gpu(np.zeros(eddypack.max_stream_bytes(U), "u1"))
    length = eddypack.compress_into(field, room, rewritable=rewritable, **QUICK)
    assert room.get()[:length].tobytes() == eddypack.compress(U, rewritable=rewritable, **QUICK)
    assert eddypack.info(room).stream_bytes == length
    eddypack.verify(room)
    assert 0 < error(eddypack.decompress(room, field).get(), U) <= 1e-3


def test_a_checkpoint_is_read_onto_the_device(on_gpu, saved):
    out = eddypack.open("run", 10)["u"].read(np.s_[5:11], out=on_gpu(np.zeros((3, 6, 12, 9), "f4")))
    assert error(out.get(), saved["u"][:, 5:11]) == 0


def test_a_read_only_array_is_only_read(on_gpu):
    frozen = on_gpu(U, read_only=True)
    with pytest.raises(ValueError, match="read-only"):
        eddypack.decompress(eddypack.compress(frozen, **QUICK), frozen)
