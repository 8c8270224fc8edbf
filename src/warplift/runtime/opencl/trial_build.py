"""Builds a user's SPIR-V in another process, since it may crash the driver's compiler."""

import warnings

from warplift.errors import UnsupportedError
from warplift.runtime.opencl.devices import Device, all_devices, pyopencl
from warplift.targets.isolation import compile_isolated

_SHOWN_LINES = 6


def build_isolated(binary: bytes, device: Device) -> bytes:
    """The device's own code for a module."""
    try:
        return compile_isolated(_build, binary.hex(), device.name)
    except UnsupportedError as error:
        raise UnsupportedError(f"{device.name} did not compile it: {error}") from None


def _build(text: str, name: str) -> bytes:
    cl, device = pyopencl(), next((each for each in all_devices() if each.name == name), None)
    if device is None:
        raise UnsupportedError("its driver is not there for another process")
    try:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program = cl.Program(device.context, bytes.fromhex(text)).build()
        program.all_kernels()
        return bytes(program.binaries[0])
    except cl.Error as error:
        said = [line.strip() for line in str(error).splitlines() if line.strip()]
        raise UnsupportedError("; ".join(said[:_SHOWN_LINES])) from None
