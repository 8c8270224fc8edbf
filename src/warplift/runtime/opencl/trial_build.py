"""Builds SPIR-V in another process, since it may crash the driver's compiler."""

import warnings
from collections.abc import Sequence
from typing import Any

from warplift.errors import UnsupportedError
from warplift.runtime.opencl.devices import Device, all_devices, pyopencl
from warplift.targets.isolation import compile_isolated

_SHOWN_LINES = 6


def build_isolated(binary: bytes, device: Device, options: Sequence[str] = ()) -> bytes:
    """The device's own code for a module."""
    try:
        return compile_isolated(_build, binary.hex(), (device.name, list(options)))
    except UnsupportedError as error:
        raise UnsupportedError(f"{device.name} did not compile it: {error}") from None


def load_built(code: bytes, device: Device) -> Any:
    """A program, from what `build_isolated` gave."""
    cl = pyopencl()
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        return cl.Program(device.context, [device.handle], [code]).build()


def _build(text: str, target: tuple[str, list[str]]) -> bytes:
    name, options = target
    cl, device = pyopencl(), next((each for each in all_devices() if each.name == name), None)
    if device is None:
        raise UnsupportedError("its driver is not there for another process")
    try:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program = cl.Program(device.context, bytes.fromhex(text)).build(options)
        program.all_kernels()
        return bytes(program.binaries[0])
    except cl.Error as error:
        said = [line.strip() for line in str(error).splitlines() if line.strip()]
        raise UnsupportedError("; ".join(said[:_SHOWN_LINES])) from None
