# ruff: noqa: I001
from pathlib import Path

from spack_repo.builtin.build_systems.generic import Package

from spack.package import *

CHECKOUT = Path(__file__).resolve().parents[6].as_uri()


class Eddypack(Package):
    """Error-bounded compression and checkpoints for simulation fields, on CPUs and GPUs."""

    homepage = CHECKOUT
    git = CHECKOUT

    license("Apache-2.0 OR MIT")

    version("main", branch="main")

    variant("mpi", default=True, description="Checkpoints and solvers across MPI ranks")
    variant("cuda", default=False, description="Kernels for NVIDIA GPUs, Ampere and later")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("rust@1.89:", type="build")

    with when("+mpi"):
        depends_on("mpi")
        # The mpi crate reads mpi.h with libclang.
        depends_on("llvm+clang", type="build")

    with when("+cuda"):
        depends_on("cxx", type="build")
        # Only nvcc is needed: the library loads the driver when it runs.
        depends_on("cuda@12:13", type="build")

    sanity_check_is_file = ["bin/eddypack", "include/eddypack.h", "lib/libeddypack.so"]  # noqa: RUF012

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("CARGO_HOME", join_path(self.stage.path, "cargo"))
        env.set("NVCC", self.spec["cuda"].prefix.bin.nvcc if self.spec.satisfies("+cuda") else "")
        if self.spec.satisfies("+mpi"):
            env.set("LIBCLANG_PATH", self.spec["llvm"].prefix.lib)

    def install(self, spec: Spec, prefix: Prefix) -> None:
        settings = {"CARGO_BUILD_JOBS": str(make_jobs)}
        if spec.satisfies("+mpi"):
            settings["MPICC"] = spec["mpi"].mpicc
        script = Executable(join_path(self.stage.source_path, "scripts", "install.sh"))
        script("--prefix", prefix, "--mpi" if spec.satisfies("+mpi") else "--no-mpi", extra_env=settings)

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.append_path("HDF5_PLUGIN_PATH", self.prefix.lib.hdf5.plugin)

    def test_checkpoints(self) -> None:
        """Simulates a shock problem, and verifies its checkpoints."""
        eddypack = Executable(self.prefix.bin.eddypack)
        eddypack("simulate", "riemann", "--case=2", "--n=16", "--checkpoints=run", "--every=20", "--rel=1e-4")
        eddypack("verify", "run")
