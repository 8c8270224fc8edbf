"""Times lifted cubins through SPIR-V against the same algorithms in OpenCL C, on Intel's runtime.

Run it as `uv run python bench/spirv_kernels.py`.

"Write" is warplift's part of a first launch, from lifted IR to SPIR-V, and "Build" the runtime's.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import warplift
from bench.further_workloads import EVERY, HELD_OUT
from bench.intel import INTEL, cl, opencl_source
from bench.results import Result, at_least
from bench.timing import cubin_of, page_aligned_copy, parse_options, print_head, print_row
from bench.workloads import Argument, Workload
from warplift.runtime.opencl.devices import choose_device
from warplift.runtime.opencl.launcher import build_options, variant_for, write_for_launch

COLUMNS = (
    "Kernel",
    "Write ms",
    "Build ms",
    "C's build ms",
    "C / ours",
    "Run ms",
    "C's ms",
    "Speed",
)
BUILDS = 2  # of each side; the best counts


class Row(NamedTuple):
    """In milliseconds."""

    write: float
    build: float
    build_c: float
    run: float
    run_c: float
    mismatch: str | None

    @property
    def build_ratio(self) -> float:
        return self.build_c / (self.write + self.build)

    @property
    def run_ratio(self) -> float:
        return self.run_c / self.run

    @property
    def figures(self) -> list[float]:
        return [*self[:3], self.build_ratio, self.run, self.run_c, self.run_ratio]


def milliseconds(action: Callable[[], object]) -> float:
    """The time that passed, or the CPU time if that is less, as it is on a shared core."""
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    return 1e3 * min(time.perf_counter() - wall, time.process_time() - cpu)


def launcher_for_c(name: str, work: Workload, arguments: list[Argument]) -> Callable[[], None]:
    context = choose_device(INTEL).context
    queue, flags = cl.CommandQueue(context), cl.mem_flags.USE_HOST_PTR
    kernel = cl.Kernel(cl.Program(context, opencl_source(name)).build(), name)
    bound = [
        cl.Buffer(context, flags, hostbuf=value) if isinstance(value, np.ndarray) else value
        for value in arguments
    ]
    sizes = [blocks * threads for blocks, threads in zip(work.grid, work.block)]
    return lambda: kernel(queue, sizes, work.block, *bound).wait()


def build_times(kernel: warplift.Kernel, work: Workload) -> list[float]:
    device = choose_device(INTEL)
    slots = (param.offset for param in kernel.params)
    arrays = {at for at, value in zip(slots, work.arguments) if isinstance(value, np.ndarray)}
    variant = variant_for(device, (*work.block, 1), 0)

    def write() -> bytes:
        return write_for_launch(kernel._lifted, variant, arrays)[1]

    binary, source = write(), opencl_source(kernel.name)
    steps = (
        write,
        lambda: cl.Program(device.context, binary).build(build_options(variant)).all_kernels(),
        lambda: cl.Program(device.context, source).build().all_kernels(),
    )
    rounds = [[milliseconds(step) for step in steps] for _ in range(BUILDS)]
    return [min(times) for times in zip(*rounds)]


def compare(name: str, arch: int, repeat: int) -> Row:
    kernel, work = warplift.load(cubin_of(name, arch))[name], EVERY[name](np.random.default_rng(0))
    arguments = [page_aligned_copy(argument) for argument in work.arguments]
    sides = (
        lambda: kernel.launch(work.grid, work.block, *arguments, device=f"opencl:{INTEL}"),
        launcher_for_c(name, work, arguments),
    )
    times, mismatch = ([], []), None
    for turn in range(1 + repeat):  # the first builds, and has its results checked
        for side, own in zip(sides, times):
            arguments[-1][...] = work.arguments[-1]
            own.append(milliseconds(side))
            mismatch = mismatch or (None if turn else work.mismatch(arguments[-1]))
    return Row(*build_times(kernel, work), *(min(own[1:]) for own in times), mismatch)


def results(options: argparse.Namespace) -> Iterator[Result]:
    rows = {name: compare(name, options.arch, options.repeat) for name in HELD_OUT}
    if wrong := [f"{name}: {row.mismatch}" for name, row in rows.items() if row.mismatch]:
        sys.exit("\n".join(wrong))
    runs = {name: row.run_ratio for name, row in rows.items()}
    worst, mean = min(runs, key=runs.get), statistics.geometric_mean
    title = "Speed through SPIR-V, against OpenCL C on the same runtime, on kernels not tuned for"
    yield at_least(title, 1, mean(runs.values()), f"the slowest, {worst}, {runs[worst]:.2f}×")
    alone = mean(row.build_c / row.build for row in rows.values())
    builds = mean(row.build_ratio for row in rows.values())
    title = "Speed of its build, writing the SPIR-V included"
    yield at_least(title, 2, builds, f"{alone:.2f}× without the writing")


def main() -> int:
    options, rows = parse_options(__doc__, EVERY), {}
    print_head(options.arch, options.repeat, 1, *COLUMNS)
    for name in options.names:
        rows[name] = compare(name, options.arch, options.repeat)
        print_row(name, *(f"{figure:.2f}" for figure in rows[name].figures))
    for title, names in (("Mean", rows), ("Mean of those not tuned for", rows.keys() & HELD_OUT)):
        columns = zip(*(rows[name].figures for name in names))
        if means := [f"{statistics.geometric_mean(column):.2f}" for column in columns]:
            print_row(f"**{title}**", *means)
    for name, row in rows.items():
        if row.mismatch:
            print(f"{name}: {row.mismatch}", file=sys.stderr)
    return int(any(row.mismatch for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
