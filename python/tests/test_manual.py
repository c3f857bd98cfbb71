"""Runs the snippets of the README, docs/python.md and docs/hdf5.md, and the benchmarks."""

import os
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import ROOT, error, flow

import eddypack.hdf5

U = flow((64, 64, 64))


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


def shell(script):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(["bash", "-ec", script], check=True, env={**os.environ, "PATH": path})


def check_compressed(path, values):
    with h5py.File(path) as file:
        assert file["u"].id.get_storage_size() < values.nbytes / 10
        assert error(file["u"][:], values) <= 1e-3


FIRST, *OTHERS = snippets("python.md", "python")


@pytest.mark.parametrize("snippet", [*OTHERS, *snippets("hdf5.md", "python")], ids=lambda text: text.split()[0])
def test_python(snippet, request, saved, refiner):
    names = {}
    exec(FIRST, names)  # noqa: S102
    if "_gpu" in snippet:
        on_gpu, small = request.getfixturevalue("cuda").WithInterface, U[:5, :9].copy()
        names |= {"u_gpu": on_gpu(small), "bytes_gpu": on_gpu(np.zeros(eddypack.max_stream_bytes(small), "u1"))}
    exec(snippet, names)  # noqa: S102


def test_readme():
    shell("eddypack simulate riemann --case 2 --n 12 --checkpoints run --every 5 --rel 1e-4")
    names = {}
    exec(*snippets("../README.md", "python"), names)  # noqa: S102
    assert names["density"].shape == (12, 12) and names["density"].min() > 0


def test_tools():
    values = U[:40, :50, :60]
    for name in "plain.h5", "any.nc":
        with h5py.File(name, "w") as file:
            file.create_dataset("u", data=values, chunks=values.shape, shuffle=True, compression="gzip")
    shell(*snippets("hdf5.md", "sh"))
    check_compressed("small.h5", values)
    check_compressed("small.nc", values)


C = """#include <hdf5.h>
#include <stdio.h>
static double u[64 * 64 * 64];
int main(void) {
    hid_t properties = H5Pcreate(H5P_DATASET_CREATE), file = H5Fcreate("u.h5", H5F_ACC_TRUNC, 0, 0);
    %s
    hid_t dataset = H5Dcreate2(file, "u", H5T_NATIVE_DOUBLE, H5Screate_simple(3, chunk, NULL), 0, properties, 0);
    return !fread(u, sizeof u, 1, fopen("u.bin", "r")) || H5Dwrite(dataset, H5T_NATIVE_DOUBLE, 0, 0, 0, u) < 0;
}"""
FORTRAN = """use hdf5
integer(hid_t) :: properties, file, space, dataset
integer :: error
real(8) :: u(64, 64, 64)
open(9, file='u.bin', access='stream'); read(9) u
call h5open_f(error)
call h5fcreate_f('u.h5', H5F_ACC_TRUNC_F, file, error)
call h5pcreate_f(H5P_DATASET_CREATE_F, properties, error)
%s
call h5screate_simple_f(3, shape(u, hsize_t), space, error)
call h5dcreate_f(file, 'u', H5T_NATIVE_DOUBLE, space, dataset, error, properties)
call h5dwrite_f(dataset, H5T_NATIVE_DOUBLE, u, shape(u, hsize_t), error)
end"""


@pytest.mark.parametrize(
    ("language", "frame", "compiler", "source"),
    [("c", C, "h5cc", "writer.c"), ("fortran", FORTRAN, "h5fc", "writer.f90")],
    ids=["c", "fortran"],
)
def test_programs(language, frame, compiler, source):
    """With the plugin of an installed prefix, if one is named."""
    prefix = os.environ.get("EDDYPACK_PREFIX")
    plugins = f"{prefix}/lib/hdf5/plugin" if prefix else eddypack.HDF5_PLUGIN_PATH
    U.tofile("u.bin")
    Path(source).write_text(frame % tuple(snippets("hdf5.md", language)))
    shell(f"{compiler} -shlib {source} -o writer")
    subprocess.run(["./writer"], check=True, env={**os.environ, "HDF5_PLUGIN_PATH": plugins})
    check_compressed("u.h5", U)


def test_the_benchmark_runs():
    np.save("u.npy", U.astype("f4"))
    command = [sys.executable, ROOT / "benchmarks/binding_peers.py", "u.npy", "--crop=20", "--runs=1"]
    ours = [line.split() for line in subprocess.check_output(command, text=True).splitlines() if "eddypack" in line]
    assert len(ours) == 6 and all(float(row[-4]) > 2 and float(row[-1]) <= 1 for row in ours)


def test_the_survey_of_features_runs():
    command = [sys.executable, ROOT / "benchmarks/features.py", "^16x"]
    name, ratio, *_, peer_ratio, _, _ = subprocess.check_output(command, text=True).splitlines()[1].split()
    assert name == "16x16x16" and float(ratio) > float(peer_ratio) > 1
