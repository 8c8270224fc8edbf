"""Finds the OpenCL devices, and what each can do exactly."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from warplift.errors import InputError, UnsupportedError

_SUB_GROUP_EXTENSIONS = {
    "cl_intel_required_subgroup_size",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_non_uniform_arithmetic",
    "cl_khr_subgroup_shuffle",
}
_calls: set[object] = set()  # those into the runtime that have not returned
_interrupted: set[object] = set()  # those that a fork cut off, with whatever locks they held
os.register_at_fork(after_in_child=lambda: _interrupted.update(_calls))


@contextmanager
def calling_opencl() -> Iterator[None]:
    if _interrupted:
        raise UnsupportedError(
            "this process was forked while another thread was using OpenCL, which would now hang;"
            ' start processes with the "spawn" method'
        )
    _calls.add(call := object())
    try:
        yield
    finally:
        _calls.remove(call)


@cache
def pyopencl() -> Any:
    """The wheel of Intel's CPU runtime does not register itself, so it is named before loading."""
    library = Path(sys.prefix, "lib", "libintelocl.so")
    if library.exists():
        os.environ.setdefault("OCL_ICD_FILENAMES", str(library))
    try:
        import pyopencl
    except ImportError:
        raise UnsupportedError(
            "running on opencl needs pyopencl: pip install 'warplift[opencl]', or with no GPU,"
            " 'warplift[opencl-cpu]'"
        ) from None
    return pyopencl


class Device:
    def __init__(self, handle: Any) -> None:
        cl, self.handle = pyopencl(), handle
        self.name = f"{handle.name.strip()} ({handle.platform.name})"
        self.extensions = set(handle.extensions.split())
        svm, floats = self._query("svm_capabilities", 0), handle.single_fp_config
        # Whether host addresses are valid on it.
        self.shares_memory = bool(svm & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM)
        # Only a built kernel can say whether its sub-groups are 32 wide.
        self.may_have_warps = self.extensions >= _SUB_GROUP_EXTENSIONS
        is_cpu = bool(handle.type & cl.device_type.CPU)
        self.is_intel_cpu = is_cpu and "Intel" in handle.platform.name
        # Intel's CPU runtime does not say so, but takes the option and uses the CPU's instructions.
        says_so = bool(floats & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)
        self.divides_exactly = says_so or self.is_intel_cpu
        self.local_bytes: int = handle.local_mem_size
        self.idle_queues: list[Any] = []

    def _query(self, name: str, otherwise: Any) -> Any:
        """An older device answers a newer query with an error."""
        with suppress(pyopencl().Error, AttributeError):
            return getattr(self.handle, name)
        return otherwise

    @cached_property
    def problem(self) -> str | None:
        """Why it cannot run kernels at all, or None if it can."""
        if "SPIR-V" not in self._query("il_version", ""):
            return "it takes no SPIR-V"
        if self.handle.address_bits != 64 or not self.handle.endian_little:
            return "it is not 64-bit and little-endian"
        if not self.handle.single_fp_config & pyopencl().device_fp_config.DENORM:
            return "it has no subnormal floats"
        return None

    @cached_property
    def context(self) -> Any:
        return pyopencl().Context([self.handle])

    def take_queue(self) -> Any:
        """A launch has one to itself, so that an endless kernel holds up no other."""
        with suppress(IndexError):
            return self.idle_queues.pop()
        return pyopencl().CommandQueue(self.context)

    def check_local_memory(self, size: int) -> None:
        if size > (most := self.local_bytes):
            raise UnsupportedError(
                f"it needs {size} bytes of local memory, and {self.name} has {most}"
            )


@cache
@calling_opencl()
def all_devices() -> list[Device]:
    cl = pyopencl()
    found: list[Device] = []
    with suppress(cl.Error):  # having no platform is an error, as is a platform with no device
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += map(Device, platform.get_devices())
    if not found:
        raise UnsupportedError(
            "there is no OpenCL device: install a driver, or warplift[opencl-cpu]"
        )
    return found


def choose_device(choice: str) -> Device:
    """`choice` is a device's number or part of its name. If empty, the first usable device."""
    matching = [
        device
        for number, device in enumerate(all_devices())
        if (choice == str(number) if choice.isdigit() else choice.lower() in device.name.lower())
    ]
    if not matching:
        raise InputError(f"no OpenCL device matches {choice!r}: `warplift devices` lists them")
    device = min(matching, key=lambda device: device.problem is not None)
    if device.problem:
        raise UnsupportedError(f"{device.name} cannot run kernels: {device.problem}")
    return device
