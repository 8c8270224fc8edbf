"""Traces one launch of a build, from copies of its arguments."""

from pathlib import Path
from typing import NamedTuple

from warplift.compare.builds import Build
from warplift.compare.harness import Call, Harness
from warplift.errors import KernelFault
from warplift.runtime.arguments import address_of
from warplift.runtime.cpu.launcher import CpuKernel
from warplift.trace.addresses import repeatable_storage
from warplift.trace.folder import Folder, start_again
from warplift.trace.kernel import TracedKernel


class Written(NamedTuple):
    warp_instructions: int
    obstacle: str | None  # why Accel-Sim may not run it


def write_trace(
    build: Build, call: Call, path: Path, registers: int, compress: bool, nearest: bool
) -> Written:
    """Each array is listed as copied to the device, as a program would have done."""
    kernel = TracedKernel(build.unit, build.kernel.name, registers, nearest)
    harness = Harness([build], call, storage := repeatable_storage())
    launch, folder = harness.fresh_launch(build), Folder(lambda: path, compress)
    start_again(path)
    for array in harness.copies:
        if array.nbytes:
            folder.add_copy(address_of(array), array.nbytes)
    runner, shape = CpuKernel(kernel.module, storage), (launch.grid, launch.block)
    try:
        lines = kernel.trace(
            folder, shape, launch.shared_bytes, lambda prepare: runner.run(launch, True, prepare)
        )
    except KernelFault as fault:
        raise KernelFault(f"{build.kernel.demangled}: {fault}; no trace is written") from None
    return Written(lines, kernel.obstacle)
