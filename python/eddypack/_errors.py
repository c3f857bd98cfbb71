"""The failures that Python has no exception for."""


class Error(Exception):
    """A failure in the library."""


class CorruptError(Error):
    """Stored data is truncated, damaged or not eddypack's."""


class NewerFormatError(Error):
    """Stored data comes from a newer release."""


class NotFoundError(Error, LookupError):
    """There is no such checkpoint, item or model."""


class GpuError(Error):
    """There is no usable GPU, the build has no CUDA, or the driver reported a failure."""
