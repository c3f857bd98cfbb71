"""Compiles the C, C++, Fortran and Rust snippets of the README and the manual, each within its language's frame.

Its argument is an installed prefix, and its input is the output of `cargo build --message-format=json`.
The Python package's tests run the snippets of hdf5.md.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
INCLUDE = Path(sys.argv[1], "include").resolve()
BUILT = [Path(file) for line in sys.stdin for file in json.loads(line).get("filenames", []) if file.endswith(".rlib")]
CRATES = {name: next(f for f in BUILT if re.match(rf"lib{name}[-.]", f.name)) for name in ("eddypack", "ndarray")}

STRICT = ["-fsyntax-only", "-Werror", f"-I{INCLUDE}"]
RUSTC = ["rustc", "--edition=2024", "--crate-type=lib", "--emit=metadata", "--allow=unused"]
LANGUAGES = {
    "c": ("frame.c", ["mpicc", "-std=c99", *STRICT]),
    "cpp": ("frame.cpp", ["mpicxx", "-std=c++11", *STRICT]),
    # Not -fopenacc: gfortran 12 refuses allocatable arrays in use_device.
    "fortran": ("frame.f90", ["mpifort", "-fopenmp", *STRICT]),
    "rust": ("frame.rs", [*RUSTC, f"-L{CRATES['ndarray'].parent}", *(f"--extern={n}={f}" for n, f in CRATES.items())]),
}


def compiles(language, snippet, scratch):
    frame, command = LANGUAGES[language]
    # The frames have the headers, and a Fortran procedure goes inside theirs.
    snippet = re.sub(r"^#include <eddypack.*", "", snippet, flags=re.MULTILINE)
    snippet = f"contains\n{snippet}" if snippet.startswith("subroutine") else snippet
    Path(scratch, frame).write_text(re.sub("(//|!) SNIPPET", lambda _: snippet, (HERE / frame).read_text()))
    return subprocess.run([*command, frame], cwd=scratch, check=False).returncode == 0


with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([*LANGUAGES["fortran"][1], INCLUDE / "eddypack.f90"], cwd=scratch, check=True)
    outcomes = {}
    for page in {ROOT / "README.md", *ROOT.glob("docs/*.md")} - {ROOT / "docs/hdf5.md"}:
        text = page.read_text()
        for found in re.finditer(rf"^```({'|'.join(LANGUAGES)})\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            place = f"{page.name}:{len(text[: found.start()].splitlines()) + 1}"
            if "c_devloc" in found[2]:
                print(f"SKIPPED the snippet at {place}: it needs nvfortran")
            else:
                outcomes[place] = compiles(*found.groups(), scratch)
if failed := [place for place, good in outcomes.items() if not good]:
    sys.exit(f"These snippets do not compile within their frames in {HERE}: {', '.join(failed)}")
assert outcomes
print(f"All {len(outcomes)} snippets compile.")
