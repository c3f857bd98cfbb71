"""Hatch's build hook: adds the library, its declarations for cffi, and the command line to the wheel.

It builds them with cargo, without MPI, unless EDDYPACK_BUILT names a directory in which cargo already has.
"""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import cffi
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The layout of DLPack 1's tensors, with its small structs spelled out.
DLPACK = """
typedef struct {
    uintptr_t data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;
typedef struct {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    DLTensor tensor;
} DLManagedTensorVersioned;
"""


def build(root: Path) -> Path:
    if shutil.which("cargo") is None:
        raise RuntimeError("building eddypack needs Rust 1.89 or later, and there is no cargo on PATH")
    target = root / os.environ.get("CARGO_TARGET_DIR", "target")
    subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", target], cwd=root, check=True)
    return target / os.environ.get("CARGO_BUILD_TARGET", "") / "release"


def write_declarations(header: Path, module: Path) -> None:
    without_cpp = re.sub(r"#ifdef __cplusplus.*?#endif", "", header.read_text(), flags=re.DOTALL)
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"^#(?!define EDDY_).*", "", without_cpp, flags=re.MULTILINE) + DLPACK)
    ffi.set_source("eddypack._declarations", None)
    ffi.emit_python_code(str(module))


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("eddypack cannot be installed as editable: set EDDYPACK_BUILT for quick installs")
        root = Path(self.root)
        built = root / given if (given := os.environ.get("EDDYPACK_BUILT")) else build(root)
        self.scratch = tempfile.TemporaryDirectory()
        declarations = Path(self.scratch.name, "_declarations.py")
        write_declarations(root / "include/eddypack.h", declarations)
        build_data["force_include"] |= {
            str(declarations): "eddypack/_declarations.py",
            str(built / "libeddypack.so"): "eddypack/lib/libeddypack.so",
        }
        build_data["shared_scripts"][str(built / "eddypack")] = "eddypack"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
