"""The devices that can run a kernel."""

from __future__ import annotations

from typing import Protocol

from warplift.errors import InputError, UnsupportedError
from warplift.ir.core import Module
from warplift.runtime.cpu import CpuKernel
from warplift.runtime.cuda import CudaKernel
from warplift.runtime.launch import Launch
from warplift.runtime.storage import Storage


class Runner(Protocol):
    """One kernel, made ready for one device."""

    def run(self, launch: Launch) -> None: ...


def runner_for(device: str, module: Module, storage: Storage) -> Runner:
    if device == "cpu":
        return CpuKernel(module, storage)
    if device == "cuda":
        return CudaKernel(module, storage)
    if device == "opencl":
        raise UnsupportedError(f"this version of warplift cannot run kernels on {device}")
    raise InputError(f"there is no device named {device!r}; write cpu, opencl or cuda")
