"""The devices that can run a kernel."""

from typing import Protocol

from warplift import cache
from warplift.errors import InputError
from warplift.ir.core import Module
from warplift.runtime.cpu.launcher import CpuKernel
from warplift.runtime.launch import Launch
from warplift.runtime.storage import Storage


class Runner(Protocol):
    """One kernel, made ready for one device."""

    def run(self, launch: Launch) -> None: ...


def runner_for(
    device: str, module: Module, storage: Storage, identity: cache.Key | None = None
) -> Runner:
    """An `identity` stands for the module in the cache's keys."""
    if device == "cpu":
        return CpuKernel(module, storage, identity)
    if device == "cuda":
        from warplift.runtime.cuda.launcher import CudaKernel

        return CudaKernel(module, storage)
    kind, _, choice = str(device).partition(":")
    if kind == "opencl":
        from warplift.runtime.opencl.devices import choose_device
        from warplift.runtime.opencl.launcher import OpenclKernel

        return OpenclKernel(module, storage, choose_device(choice))
    raise InputError(f"there is no device named {device!r}; write cpu, opencl or cuda")
