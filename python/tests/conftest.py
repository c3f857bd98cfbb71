"""The tests run against an installed wheel: see scripts/test.sh."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, flow, write_checkpoints

import eddypack


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cuda():
    try:
        eddypack._memory.require_gpu()
    except eddypack.GpuError as error:
        (pytest.fail if os.environ.get("EDDYPACK_REQUIRE_GPU") else pytest.skip)(f"no GPU: {error}")
    import cuda_driver

    cuda_driver.start()
    return cuda_driver


@pytest.fixture
def refiner():
    return shutil.copy(max(ROOT.glob("tests/learn/golden/refiner-*.safetensors")), "refiner.safetensors")


@pytest.fixture
def saved():
    """Steps 10 and 20 of a run, in Fortran's order and without loss. These are the fields at step 10."""
    fields = {
        "rho": flow((21, 12, 9)),
        "u": flow((3, 21, 12, 9), "f4"),
        "modes": (flow((21, 5)) * (1 + 2j)).astype("c8"),
        "labels": np.arange(21, dtype="i8") << 40,
    }
    write_checkpoints(Path("run"), {10: fields, 20: {name: 2 * values for name, values in fields.items()}})
    return fields
