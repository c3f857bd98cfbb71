import pickle
from pathlib import Path

import numpy as np
import pytest
from support import flow, write_checkpoints

import eddypack


def random_index(random, shape):
    def entry(n):
        start, stop = (random.choice([None, *range(-n - 2, n + 3)]) for _ in range(2))
        return random.integers(-n, n) if random.random() < 0.3 else slice(start, stop, random.choice([None, 2, -1, -5]))

    entries = [entry(n) for n in shape]
    first, last = sorted(random.integers(len(shape) + 1, size=2))
    entries = [*entries[:first], ..., *entries[last:]] if random.random() < 0.5 else entries[:last]
    if random.random() < 0.2:
        entries.insert(first, None)
    return tuple(entries)


def test_indexing_is_numpys(saved):
    Path("u.eddy").write_bytes(eddypack.compress(np.asfortranarray(saved["u"])))
    run, random = eddypack.open("run", step=10), np.random.default_rng(1)
    for field, values in [(eddypack.open("u.eddy"), saved["u"]), *((run[name], saved[name]) for name in saved)]:
        assert (field.shape, field.dtype, field.bound) == (values.shape, values.dtype, {"lossless": True})
        np.testing.assert_array_equal(field, values, strict=True)
        np.testing.assert_array_equal(list(field), values)
        field._chunk = (8,) * len(field.grid)
        for index in [random_index(random, values.shape) for _ in range(50)] + [-1, (0,) * values.ndim]:
            found, expected = field[index], values[index]
            assert type(found) is type(expected), index
            np.testing.assert_array_equal(found, expected, err_msg=str(index), strict=True)


@pytest.mark.parametrize("index", [21, -22, (0, 0, 0, 0), (..., ...), [1, 2], np.array([1]), True, 1.0, "rho"])
def test_other_indices_are_refused(saved, index):
    with pytest.raises(IndexError):
        eddypack.open("run")["rho"][index]


@pytest.mark.parametrize("kind", ["stream", "checkpoint"])
def test_only_the_chunks_that_are_needed_are_read(kind):
    values = np.round(8 * flow((700, 96, 128), "f4"))
    if kind == "stream":
        (damaged := Path("u.eddy")).write_bytes(eddypack.compress(values, effort="fastest"))
        field = eddypack.open(damaged)
    else:
        write_checkpoints(Path("run"), {1: {"u": values}})
        field, damaged = eddypack.open("run")["u"], next(Path("run").glob("*/node-0.data"))
    stored = bytearray(damaged.read_bytes())
    stored[len(stored) // 2] ^= 1
    damaged.write_bytes(stored)
    np.testing.assert_array_equal(field[::699, 10], values[::699, 10])
    with pytest.raises(eddypack.CorruptError):
        field[:, 10]


def test_choosing_a_checkpoint(saved):
    latest = pickle.loads(pickle.dumps(eddypack.open(Path("run"))))
    assert (latest.step, latest.time, latest.ranks, sorted(latest)) == (20, 2.5, 1, sorted(saved))
    assert latest.attrs == {"gamma": 1.4, "seed": 2**62 + 1, "case": "Δ"}
    assert latest.read_bytes("state") == bytes(range(250)) * 400
    assert (latest["modes"].spacing, latest["modes"].origin, latest["modes"].fill) == ((0.5, 2), (0, 0), None)
    assert latest["rho"][20, 1, 2] == 2 * saved["rho"][20, 1, 2]
    assert eddypack.steps("run") == [10, 20]
    kept = Path("run/000001-step-10").rename("kept")
    assert eddypack.open(kept).step == eddypack.open(kept, 10).step == 10
    with pytest.raises(eddypack.NotFoundError, match=r"its steps are \[20\]"):
        eddypack.open("run", step=10)
    with pytest.raises(KeyError, match="its fields are labels, modes, rho, u"):
        latest["p"]


def test_one_file_of_a_checkpoint_does_not_pass_for_a_field(saved):
    with eddypack.open("run") as run, pytest.raises(eddypack.CorruptError, match="by its directory"):
        eddypack.open(run.path / "node-0.data")
    with pytest.raises(TypeError, match="use eddypack.open"):
        eddypack.decompress("u.eddy")


def test_paths_that_hold_nothing():
    Path("empty").touch()
    Path("text").write_text("These words are no stream at all.")
    for path, kind in [("absent", FileNotFoundError), (".", eddypack.NotFoundError)]:
        with pytest.raises(kind):
            eddypack.open(path)
    for path in "empty", "text":
        with pytest.raises(eddypack.CorruptError):
            eddypack.open(path)
