"""CUDA's error codes, as an exception."""

from warplift.errors import KernelFault
from warplift.runtime.cpu.faults import BadAddress, FailedAssertion, MisalignedAddress
from warplift.shim.headers import api

_FAULTS: dict[type, str] = {
    BadAddress: "ILLEGAL_ADDRESS",
    MisalignedAddress: "MISALIGNED_ADDRESS",
    FailedAssertion: "ASSERT",
    KernelFault: "LAUNCH_FAILED",
}


class CudaError(Exception):
    """By the driver's name. The runtime has the same number, unless `runtime` names another."""

    def __init__(self, name: str = "INVALID_VALUE", runtime: str = "", why: str = "") -> None:
        """`why` is for standard error, where a code alone would leave the user guessing."""
        self.name, self.runtime, self.why = name, runtime, why
        self.logged = why

    def logging(self, reason: str) -> "CudaError":
        """Adds a reason for the program's error log alone, as standard error has had it."""
        self.logged = reason
        return self

    def code(self, is_runtime: bool) -> int:
        if is_runtime and self.runtime:
            return api("runtime13").enums["cudaError"]["cudaError" + self.runtime]
        return api("driver").enums["CUresult"]["CUDA_ERROR_" + self.name]


class NotSupported(CudaError):
    def __init__(self, what: str) -> None:
        super().__init__("NOT_SUPPORTED", why=f"{what} is not supported")
        self.what = what


def require(condition: object, name: str = "INVALID_VALUE", runtime: str = "") -> None:
    if not condition:
        raise CudaError(name, runtime)


def sticky_error(failure: Exception) -> CudaError:
    """What every call gives once a stream's work has failed."""
    if isinstance(failure, CudaError):
        return CudaError(failure.name, failure.runtime)
    return CudaError(_FAULTS.get(type(failure), "UNKNOWN"))
