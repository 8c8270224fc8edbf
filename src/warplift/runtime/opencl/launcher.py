"""Launches a kernel on an OpenCL device, through SPIR-V."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from warplift import forks
from warplift.errors import KernelFault, UnsupportedError
from warplift.ir import ops
from warplift.ir.core import Module, collector_paused
from warplift.ir.types import F16, F64, GLOBAL, I64
from warplift.runtime.arguments import Array
from warplift.runtime.launch import Launch
from warplift.runtime.opencl.devices import Device, calling_opencl, pyopencl
from warplift.runtime.opencl.dispatch import Dispatch, ends_in_time
from warplift.runtime.opencl.trial_build import build_isolated, load_built
from warplift.runtime.storage import Storage
from warplift.targets.isolation import TIMEOUT_VARIABLE, time_limit
from warplift.targets.spirv.compile import Program, Variant, translate
from warplift.targets.spirv.module import SpirvWriter

_TEXT_PER_BYTE = 10  # a byte of SPIR-V takes as long to compile as so many of LLVM's text


class OpenclKernel:
    """Builds once for each block shape, size of shared memory and choice of array arguments."""

    def __init__(self, module: Module, storage: Storage, device: Device) -> None:
        self.module = module
        self.storage = storage
        self.device = device
        # An array within a larger struct goes as its address, and not as an argument of its own.
        slots = (argument.slot for argument in module.kernel.arguments)
        self._pointer_sized = frozenset(slot.offset for slot in slots if slot.size == GLOBAL.size)
        self._built: dict[tuple[Variant, frozenset[int]], tuple[Program, Any]] = {}
        self._lock = forks.RenewedLock()  # an OpenCL kernel object holds its arguments

    def run(self, launch: Launch) -> None:
        if launch.cluster not in (None, (1, 1, 1)):
            raise UnsupportedError("OpenCL cannot run thread-block clusters")
        cl, device = pyopencl(), self.device
        variant = variant_for(device, launch.block, launch.shared_bytes)
        key = variant, self._pointer_sized.intersection(launch.arguments.arrays)
        if not device.shares_memory:
            self._refuse_host_addresses(launch)
        try:
            with calling_opencl(), self._lock:
                if key not in self._built:
                    self._built[key] = self._build(*key)
                self._launch(*self._built[key], launch)
        except cl.Error as error:
            raise UnsupportedError(f"{device.name} did not run it: {error}") from None

    def _refuse_host_addresses(self, launch: Launch) -> None:
        given = launch.arguments
        pointers = [
            a.slot.offset
            for a in self.module.kernel.arguments
            if a.type.kind == "pointer" and a.type.space != "param"
        ]
        numeric = any(any(given.data[at : at + 8]) for at in pointers if at not in given.arrays)
        reachable = launch.reachable or not self._pointer_sized.issuperset(given.arrays)
        if reachable or numeric or any(g.pointers for g in self.module.globals()):
            raise UnsupportedError(
                f"{self.device.name} cannot share the host's addresses, so it refuses `reachable`,"
                " arrays in structs, addresses given as numbers, and variables that hold pointers"
            )

    def _build(self, variant: Variant, arrays: frozenset[int]) -> tuple[Program, Any]:
        cl, device = pyopencl(), self.device
        program, binary = write_for_launch(self.module, variant, arrays)
        _check_limits(program, device)
        try:
            kernel = cl.Kernel(_compile(device, program, binary), program.kernel.name)
            width = cl.kernel_sub_group_info.MAX_SUB_GROUP_SIZE_FOR_NDRANGE
            if (
                not program.has_warps
                or kernel.get_sub_group_info(device.handle, width, (32,)) == 32
            ):
                return program, kernel
        except UnsupportedError as error:
            if variant.spills_phis or TIMEOUT_VARIABLE in str(error):
                raise
            return self._build(variant._replace(spills_phis=True), arrays)
        except cl.Error:
            if not program.sub_group_size:
                raise
        return self._build(variant._replace(sub_groups=False), arrays)

    def _launch(self, program: Program, kernel: Any, launch: Launch) -> None:
        status = np.zeros(1, np.uint32)
        dispatch = Dispatch(self.device, (launch, status, self.storage))
        for number, argument in enumerate(program.kernel.arguments):
            start, end = argument.slot.offset, argument.slot.offset + argument.slot.size
            array = launch.arguments.arrays.get(start) if start in self._pointer_sized else None
            data = dispatch.pointer(array) if array else bytes(launch.arguments.data[start:end])
            kernel.set_arg(number, data)
        for number, variable in enumerate(program.variables, len(program.kernel.arguments)):
            data = status if variable is program.status else self.storage[variable]
            kernel.set_arg(number, dispatch.pointer(Array(variable.name, data, data.ctypes.data)))
        block = (math.prod(launch.block), 1, 1) if program.flat else launch.block
        dispatch.run(kernel, launch.grid, block, launch.timeout)
        if status[0]:
            trap = program.traps[status[0] - 1]
            where = f", at {trap.location}" if trap.location else ""
            raise KernelFault(trap.attr_as(str) + where)


def variant_for(device: Device, block: tuple[int, int, int], shared_bytes: int) -> Variant:
    traits = device.may_have_warps, device.divides_exactly, device.is_intel_cpu, device.local_bytes
    return Variant(block, shared_bytes, *traits)


def write_for_launch(
    module: Module, variant: Variant, arrays: Collection[int]
) -> tuple[Program, bytes]:
    with collector_paused():
        program, writer = translate(module, variant), SpirvWriter()
        writer.add_for_launch(program, arrays)
        return program, writer.binary()


def build_options(variant: Variant) -> list[str]:
    return ["-cl-fp32-correctly-rounded-divide-sqrt"] * variant.exact_division


def _check_limits(program: Program, device: Device) -> None:
    needed = set()
    for value in program.kernel.values():
        types = {value.type.element, *(arg.type for arg in value.args)}
        needed |= {"cl_khr_fp64"} if F64 in types else set()
        needed |= {"cl_khr_fp16"} if F16 in types and value.op is ops.FCONVERT else set()
        if value.op in (ops.ATOMIC, ops.CMPXCHG) and value.type is I64:
            needed |= {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}
    if lacking := sorted(needed - device.extensions):
        raise UnsupportedError(f"{device.name} lacks {' and '.join(lacking)}")
    device.check_local_memory(sum(g.size for g in program.globals if g.space == "shared"))


def _compile(device: Device, source: Program, binary: bytes) -> Any:
    options = build_options(source.variant)
    if device.is_intel_cpu and source.has_warps and source.kernel.has(ops.BARRIER):
        return load_built(build_isolated(binary, device, options), device)  # some such crash it
    cl, seconds = pyopencl(), time_limit(_TEXT_PER_BYTE * len(binary))
    program = cl.Program(device.context, binary)
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        if ends_in_time(lambda: program.build(options), seconds):
            return program
    raise UnsupportedError(
        f"{device.name} did not compile it in {seconds:g} s; {TIMEOUT_VARIABLE} sets the limit"
    )
