"""What `--trace` keeps for a program: its folder, and its kernels with their probes."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from warplift.binary.names import demangle
from warplift.errors import InputError, KernelFault
from warplift.runtime.cpu.launcher import StreamLauncher
from warplift.runtime.geometry import Extent
from warplift.runtime.unwritten import Span
from warplift.shim.code import Function
from warplift.shim.options import Tracing
from warplift.shim.report import Journal
from warplift.targets.cpu.layout import Variant
from warplift.trace.folder import Folder, claim
from warplift.trace.kernel import Prepare, TracedKernel


class _Stopped(Exception):
    """Other work has failed, and stopped a launch part of the way through."""


class Tracer:
    def __init__(self, options: Tracing, journal: Journal) -> None:
        self._nearest, self._journal = options.nearest_opcodes, journal
        self._folder = Folder(partial(claim, Path(options.folder)), options.compress)
        self._kernels = WeakKeyDictionary[Function, TracedKernel]()

    def kernel(self, function: Function) -> TracedKernel:
        if function not in self._kernels:
            given = function.unit, function.name, function.resources.registers, self._nearest
            kernel = self._kernels.setdefault(function, TracedKernel(*given))
            if kernel.obstacle:
                self._journal.say(kernel.obstacle)
        return self._kernels[function]

    def copied(self, target: Span) -> None:
        """From the host to the device."""
        starts, size = target.rows()
        for start in starts.tolist():
            self._folder.add_copy(start, size)

    def launch(
        self,
        function: Function,
        launcher: StreamLauncher,
        variant: Variant,
        given: tuple[Extent, bytes, bool],
    ) -> None:
        """`given` is the grid, the parameters, and whether the launch is cooperative."""
        context = launcher.compiled.context
        if context.memory.process:
            raise KernelFault("it cannot be traced while host memory is registered")

        def run(prepare: Prepare) -> None:
            launcher.observe(*given, prepare)
            if context.failure:
                raise _Stopped

        shape = given[0], variant.block
        try:
            self.kernel(function).trace(self._folder, shape, variant.dynamic_shared, run)
        except _Stopped:
            self._journal.say(f"{demangle(function.name)} was stopped, so it has no trace")
        except InputError as error:
            raise KernelFault(str(error)) from None
