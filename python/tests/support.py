from pathlib import Path

import numpy as np

from eddypack._fields import describe
from eddypack._library import check, ffi, growable, lib, text
from eddypack._memory import locate

ROOT = Path(__file__).parents[2]


def flow(shape, dtype="f8"):
    axes = np.indices(shape, sparse=True)
    return (np.sin(sum((0.11 + 0.04 * n) * axis for n, axis in enumerate(axes))) + np.cos(0.07 * axes[-1])).astype(
        dtype
    )


def error(decoded, original):
    assert decoded.shape == original.shape
    return np.abs(decoded.astype(np.longdouble) - original).max()


def write_checkpoints(directory, states):
    """As a Fortran solver would, through the C interface, with each field in two boxes. Four axes hold components."""
    handle = ffi.new("eddy_checkpoint **")
    check(lib.eddy_checkpoint_open(text(directory), ffi.NULL, ffi.NULL, handle))
    checkpoint = handle[0]
    for step, fields in states.items():
        boxes = []
        check(lib.eddy_checkpoint_unregister_all(checkpoint))
        for name, values in fields.items():
            axis = int(values.ndim == 4)
            for start, part in zip((0, 8), np.split(values, [8], axis), strict=True):
                boxes.append(describe([locate(np.asfortranarray(part), 0)], 0 if axis else None))
                place = growable("eddy_variable", global_shape=values.shape[axis:], start=[start], spacing=[0.5, 2, 3])
                check(lib.eddy_checkpoint_register(checkpoint, text(name), boxes[-1].field, place))
        check(lib.eddy_checkpoint_set_real(checkpoint, b"gamma", 1.4))
        check(lib.eddy_checkpoint_set_integer(checkpoint, b"seed", 2**62 + 1))
        check(lib.eddy_checkpoint_set_text(checkpoint, b"case", "Δ".encode()))
        check(lib.eddy_checkpoint_set_bytes(checkpoint, b"state", ffi.from_buffer(bytes(range(250)) * 400), 100_000))
        check(lib.eddy_checkpoint_request(checkpoint))
        described = [box.field[0] for box in boxes]
        check(lib.eddy_checkpoint_step(checkpoint, step, step / 8, described, len(boxes), ffi.NULL))
    check(lib.eddy_checkpoint_close(checkpoint))


def rewrite(write, read, dtype, bound, fill):
    """Writes boxes of a (20, 24, 28) array again and again, with values that move each chunk's range by decades."""
    random, shape = np.random.default_rng(5), (20, 24, 28)
    truth = np.full(shape, fill, dtype)
    for turn, scale in enumerate([1, 3, 1e3, -0.01, 1e7, 70, 1e12, 1, -1e5, 0.3, 1e30, 9]):
        box = np.s_[:17, :, :25] if turn == 0 else tuple(slice(a := random.integers(n - 3), a + 6) for n in shape)
        values = (scale * (flow(shape) + random.normal(0, 0.01, shape)))[box].astype(dtype)
        values.flat[turn : turn + 3] = [np.nan, fill, -np.inf]
        truth[box] = values
        write(box, values)
        stored, exact = read(), ~np.isfinite(truth) | (truth == fill)
        np.testing.assert_array_equal(stored[exact], truth[exact])
        assert error(stored[~exact], truth[~exact]) <= bound
