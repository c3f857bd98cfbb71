"""Device arrays on CUDA's driver API, which a simulator has too."""

import ctypes as c

import numpy as np

driver = c.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert getattr(driver, name)(*(c.c_size_t(a) if isinstance(a, int) else a for a in arguments)) == 0, name


def created(name, *arguments):
    handle = c.c_size_t()
    call(name, c.byref(handle), *arguments)
    return handle.value


def start():
    call("cuInit", 0)
    call("cuCtxSetCurrent", created("cuDevicePrimaryCtxRetain", 0))


def new_stream():
    """One that the legacy default stream does not wait for."""
    return created("cuStreamCreate", 1)


class Array:
    """A copy of a contiguous host array, which is only queued if there is a stream."""

    def __init__(self, host, stream=None, read_only=False):
        self.host, self.stream, self.read_only = host, stream, read_only
        self.address, self.staged = created("cuMemAlloc_v2", host.nbytes), created("cuMemAlloc_v2", host.nbytes)
        call("cuMemcpyHtoD_v2", self.staged, host.ctypes.data, host.nbytes)
        call("cuCtxSynchronize")
        call("cuMemcpyDtoDAsync_v2", self.address, self.staged, host.nbytes, stream or 0)
        if stream is None:
            call("cuCtxSynchronize")

    def get(self):
        host = np.empty_like(self.host)
        call("cuMemcpyDtoH_v2", host.ctypes.data, self.address, host.nbytes)
        return host


class WithInterface(Array):
    @property
    def __cuda_array_interface__(self):
        data = self.address, self.read_only
        return {**self.host.__array_interface__, "data": data, "stream": self.stream, "version": 3}


class WithDlpack(Array):
    """NumPy writes the tensor, in which only the address and the device are then changed."""

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream != 0
        if self.stream is not None:
            call("cuEventRecord", event := created("cuEventCreate", 2), self.stream)
            call("cuStreamWaitEvent", stream or 1, event, 0)
        view = self.host.view()
        view.flags.writeable = not self.read_only
        capsule = view.__dlpack__(max_version=max_version)
        pointer = c.PYFUNCTYPE(c.c_size_t, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
        tensor = pointer(capsule, b"dltensor_versioned") + 32
        c.c_size_t.from_address(tensor).value, c.c_int32.from_address(tensor + 8).value = self.address, 2
        return capsule
