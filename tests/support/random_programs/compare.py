"""Runs a random kernel on the host and through warplift, and says where the two differ."""

import ctypes

import numpy as np

import warplift
from tests.support.host_build import host_library
from tests.support.promises import broken_promises
from tests.support.random_programs.program import source
from tests.support.toolchain import cubin, ptxas


def device_binary(kernels, arch, nvcc_flags=()):
    return cubin(source(kernels), arch, "-fmad=false", "-w", *nvcc_flags)


def run_on_host(library, kernel):
    arguments = kernel.parameters.fresh_arguments()
    cells = [
        np.array(value.ctypes.data, np.uintp) if isinstance(value, np.ndarray) else np.array(value)
        for value in arguments.values()
    ]
    addresses = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
    shape = (ctypes.c_uint * 6)(*kernel.grid, *kernel.block)
    getattr(library, f"launch_{kernel.name}")(shape, addresses)
    return arguments


def run_lifted(module, kernel, device):
    arguments = kernel.parameters.fresh_arguments()
    module[kernel.name].launch(
        kernel.grid,
        kernel.block,
        *arguments.values(),
        shared_bytes=kernel.shared_bytes,
        device=device,
    )
    return arguments


def differences(expected, actual):
    """A line for each array that differs. Inputs count too: a stray store may land in one."""
    lines = []
    for name, array in expected.items():
        if isinstance(array, np.ndarray):
            want, got = (a.view(f"u{array.itemsize}") for a in (array, actual[name]))
            wrong = np.argwhere(want != got)
            if len(wrong):
                first = tuple(wrong[0])
                lines.append(
                    f"{name}{wrong[0].tolist()} is {got[first]:#x}, not {want[first]:#x}"
                    f" ({len(wrong)} of {want.size} differ)"
                )
    return lines


class Comparison:
    """Some kernels, built once for both sides."""

    def __init__(self, kernels, arch, nvcc_flags=(), without=()):
        self.library = host_library(source(kernels))
        self.arch = arch
        self.binary = device_binary(kernels, arch, nvcc_flags)
        self.module = warplift.load(self.binary, without=without)

    def recompile(self, target):
        """From now on, compare what ptxas makes of the lifted code. Gives the promises it broke."""
        return self._go_on_with(ptxas(self.module.ptx(f"sm_{target}"), target))

    def decompile(self):
        """The same, for what nvcc makes of the CUDA C++ under its default flags."""
        return self._go_on_with(cubin(self.module.cuda(), self.arch))

    def _go_on_with(self, recompiled):
        self.module = warplift.load(recompiled)
        return broken_promises(self.binary, recompiled)

    def differences(self, kernel, device="cpu"):
        return differences(
            run_on_host(self.library, kernel), run_lifted(self.module, kernel, device)
        )
