"""Runs benchmarks/peers.py on files that NumPy wrote, and reads back what the command writes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

script, eddypack = sys.argv[1:]
with tempfile.TemporaryDirectory() as name:
    directory = Path(name)
    c, x, y, z = np.ogrid[:2, :20, :24, :28]
    field = (np.sin(0.2 * x + c) * np.cos(0.15 * y + 0.1 * z) * 10.0**c).astype(np.float32)
    masked = np.where(x + y < 15, np.float32(1e35), field)
    np.save(directory / "open.npy", np.asfortranarray(field.astype(">f4")))
    np.save(directory / "masked.npy", masked)

    def run(*command):
        subprocess.run(command, cwd=directory, check=True)

    run(sys.executable, script, "--eddypack", eddypack, "open.npy", "masked.npy", "--json=all.json", "--plot=all.png")
    rows = json.loads((directory / "all.json").read_text())
    assert len(rows) == 6 and (directory / "all.png").read_bytes().startswith(b"\x89PNG")
    for row in rows:
        assert row["outcomes"]["eddypack"]["error_over_bound"] <= 1, row
        for outcome in row["outcomes"].values():
            assert 0 < outcome["error_over_bound"] < 1.01 and outcome["stream_bytes"] < field.nbytes / 2, row

    run(eddypack, "compress", "open.npy", "open.eddy", "--lossless")
    run(eddypack, "decompress", "open.eddy", "decoded.npy")
    assert np.array_equal(np.load(directory / "decoded.npy"), field)
