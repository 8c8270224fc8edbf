"""Launches SPIR-V that a user brings, as it is."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from warplift import cache, forks
from warplift.errors import UnsupportedError
from warplift.ir.core import Value
from warplift.ir.types import GLOBAL, SHARED
from warplift.runtime.launch import Launch
from warplift.runtime.opencl.devices import Device, calling_opencl, pyopencl
from warplift.runtime.opencl.dispatch import Dispatch
from warplift.runtime.opencl.trial_build import build_isolated, load_built
from warplift.targets.spirv.signature import Signature


class ForeignProgram:
    """A module on one device. It is built at its first launch."""

    def __init__(self, binary: bytes, device: Device) -> None:
        self.binary, self.device = binary, device
        self.lock = forks.RenewedLock()  # an OpenCL kernel object holds its arguments

    @cached_property
    def built(self) -> Any:
        device = self.device
        key = ("opencl", device.name, device.handle.driver_version, self.binary)
        return load_built(cache.remember(key, lambda: build_isolated(self.binary, device)), device)


class ForeignKernel:
    def __init__(self, program: ForeignProgram, signature: Signature) -> None:
        self._program, self._signature, self._device = program, signature, program.device
        self._parameters = signature.module.kernel.arguments

    @cached_property
    def _kernel(self) -> Any:
        return pyopencl().Kernel(self._program.built, self._signature.entry.name)

    def run(self, launch: Launch) -> None:
        self._check(launch)
        try:
            with calling_opencl(), self._program.lock:
                kernel, dispatch = self._kernel, Dispatch(self._device, launch)
                for number in range(len(self._parameters)):
                    kernel.set_arg(number, self._argument(number, launch, dispatch))
                axes = _dimensions(launch)
                dispatch.run(kernel, launch.grid[:axes], launch.block[:axes], launch.timeout)
        except pyopencl().Error as error:
            raise UnsupportedError(f"{self._device.name} did not run it: {error}") from None

    def _check(self, launch: Launch) -> None:
        device = self._device
        offsets = {p.slot.offset for p in self._parameters if p.type is GLOBAL}
        if launch.cluster not in (None, (1, 1, 1)):
            raise UnsupportedError("OpenCL cannot run thread-block clusters")
        in_structs = launch.reachable or not offsets.issuperset(launch.arguments.arrays)
        if in_structs and not device.shares_memory:
            raise UnsupportedError(f"{device.name} cannot follow pointers within structs or arrays")
        sizes = [_bytes_of(p, launch) for p in self._parameters if p.type is SHARED]
        local = sum(int.from_bytes(size, "little") for size in sizes)
        device.check_local_memory(local + self._signature.entry.local_bytes)

    def _argument(self, number: int, launch: Launch, dispatch: Dispatch) -> Any:
        parameter = self._parameters[number]
        if parameter.type is SHARED:
            return pyopencl().LocalMemory(int.from_bytes(_bytes_of(parameter, launch), "little"))
        if parameter.type is not GLOBAL:
            return _bytes_of(parameter, launch)
        if (array := launch.arguments.arrays.get(parameter.slot.offset)) is None:
            return None
        # A vector's alignment may be more than NumPy gives, and the code may rely on it.
        pointee = self._signature.entry.parameters[number].element
        is_aligned = not (pointee and array.data.nbytes and array.address % pointee.align)
        return dispatch.pointer(array) if is_aligned else dispatch.copy(array)


def _dimensions(launch: Launch) -> int:
    """What `get_work_dim` gives: the axes up to the last that has more than one work-item."""
    return max(n + 1 for n in range(3) if not n or launch.grid[n] * launch.block[n] > 1)


def _bytes_of(parameter: Value, launch: Launch) -> bytes:
    slot = parameter.slot
    return bytes(launch.arguments.data[slot.offset : slot.offset + slot.size])
