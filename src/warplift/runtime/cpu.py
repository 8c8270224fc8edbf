"""Runs a kernel on all the cores of this CPU."""

from __future__ import annotations

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warplift.errors import KernelFault
from warplift.ir.core import Module, collector_paused
from warplift.ir.services import ALLOCATE
from warplift.runtime.arguments import Array
from warplift.runtime.faults import describe_fault
from warplift.runtime.launch import Launch
from warplift.runtime.services import Services
from warplift.runtime.storage import Storage, aligned_zeros
from warplift.targets.cpu import abi
from warplift.targets.cpu.compile import Program, Variant, translate
from warplift.targets.cpu.host import MachineCode

_TURNS_PER_CORE = 64  # enough to even out uneven blocks; few enough that claiming one is free


@cache
def _threads() -> ThreadPoolExecutor:
    """It grows as needed, so that one Python thread's endless kernel holds up no other's."""
    return ThreadPoolExecutor(max_workers=1 << 16, thread_name_prefix="warplift")


os.register_at_fork(after_in_child=_threads.cache_clear)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class CpuKernel:
    """Compiles once for each block shape, and for each size of dynamic shared memory."""

    def __init__(self, module: Module, storage: Storage) -> None:
        self.module = module
        self.storage = storage
        if any(v.op is ALLOCATE for function in module.functions for v in function.values()):
            storage.heap()  # now, so that it is among the memory that a launch may touch
        self._variants: dict[Variant, tuple[Program, MachineCode]] = {}
        self._lock = threading.Lock()

    def compiled(self, variant: Variant) -> tuple[Program, MachineCode]:
        with self._lock:
            if variant not in self._variants:
                with collector_paused():
                    program = translate(self.module, variant)
                self._variants[variant] = program, MachineCode(program.text)
            return self._variants[variant]

    def run(self, launch: Launch) -> None:
        program, code = self.compiled(Variant(launch.block, launch.shared_bytes, launch.checked))
        inputs = self.inputs(program, launch)
        arrays = [*launch.arguments.arrays.values(), *launch.reachable, *self.variables()]
        arrays.append(Array("the parameters", inputs, inputs.ctypes.data))
        entries = [(a.address, a.data.nbytes, a.data.flags.writeable) for a in arrays]
        regions = np.array(entries, abi.REGION)

        blocks = math.prod(launch.grid)
        cores = min(usable_cores(), blocks)
        state = aligned_zeros(abi.LAUNCH.itemsize).view(abi.LAUNCH)
        state["grid"], state["blocks"], state["inputs"] = launch.grid, blocks, inputs.ctypes.data
        state["blocks_per_turn"] = max(blocks // (cores * _TURNS_PER_CORE), 1)
        state["regions"], state["region_count"] = regions.ctypes.data, len(regions)
        services = Services(program, arrays, self.storage)
        state["services"] = services.address
        workers = [aligned_zeros(program.layout.worker_bytes) for _ in range(cores)]
        try:
            finished = _run_workers(code, state, workers, launch.timeout)
        finally:
            services.flush()

        for memory in workers:
            (worker,) = memory[: abi.WORKER.itemsize].view(abi.WORKER)
            if worker["fault"]:
                failure = services.failures.get(memory.ctypes.data)
                raise KernelFault(describe_fault(worker, program, arrays, failure))
        if not finished:
            raise KernelFault(f"it was stopped after its timeout of {launch.timeout:g} s")

    def inputs(self, program: Program, launch: Launch) -> NDArray[np.uint8]:
        start, variables = program.inputs.parameter_bytes, program.inputs.globals
        inputs = aligned_zeros(start + 8 * (1 + len(variables)))
        inputs.data[: len(launch.arguments.data)] = launch.arguments.data
        addresses = [inputs.ctypes.data, *(self.storage[v].ctypes.data for v in variables)]
        inputs[start:].view(np.uint64)[:] = addresses
        return inputs

    def variables(self) -> list[Array]:
        """All of the module's: an earlier kernel may have stored a pointer to any of them."""
        return [Array(v.name, data, data.ctypes.data) for v, data in self.storage.made()]


def _run_workers(
    code: MachineCode, state: NDArray[Any], workers: list[NDArray[np.uint8]], timeout: float | None
) -> bool:
    """The calling thread only waits, so that it can answer Ctrl-C. False if time ran out."""
    running = []
    try:
        for memory in workers:
            running.append(_threads().submit(code.run, state.ctypes.data, memory.ctypes.data))
        return not wait(running, timeout).not_done
    finally:
        state["stop"] = 1
        wait(running)  # they must not outlive the memory that they work in
