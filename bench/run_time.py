"""Times lifted cubins against the same algorithms on Intel's OpenCL CPU runtime.

Run it as `uv run python bench/run_time.py`.

The OpenCL kernels index with `size_t` wherever Intel's compiler does better with it: an `int`
index can turn its contiguous accesses into gathers, up to six times slower, and flatter warplift.
"""

import argparse
import fnmatch
import os
import statistics
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

# The wheel's .icd file holds a placeholder, so name the library before pyopencl loads.
os.environ["OCL_ICD_VENDORS"] = str(Path(sys.prefix, "lib", "libintelocl.so"))
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import numpy as np
import pyopencl as cl
import toolchain
from timing import (
    KERNELS,
    Measurement,
    cubin_of,
    measure,
    measure_warplift,
    page_aligned_copy,
    print_head,
    print_row,
)
from workloads import WORKLOADS, Shape, Workload

import warplift

COLUMNS = (
    "Kernel",
    "Block",
    "Intel ms",
    "Unchecked ms",
    "Checked ms",
    "Unchecked / Intel",
    "Checked / Intel",
    "Compile s",
)


@dataclass(frozen=True)
class Comparison:
    name: str
    block: Shape
    intel: Measurement
    unchecked: Measurement
    checked: Measurement

    @property
    def sides(self) -> dict[str, Measurement]:
        return {"Intel": self.intel, "unchecked": self.unchecked, "checked": self.checked}

    @property
    def figures(self) -> list[float]:
        """The numeric columns of the table."""
        intel, unchecked, checked = (1e3 * side.best_seconds for side in self.sides.values())
        ratios = [unchecked / intel, checked / intel]
        return [intel, unchecked, checked, *ratios, self.unchecked.compile_seconds]


def measure_intel(context: cl.Context, name: str, work: Workload, repeat: int) -> Measurement:
    queue = cl.CommandQueue(context)
    program = cl.Program(context, (KERNELS / f"{name}.cl").read_text()).build()
    kernel = cl.Kernel(program, name)
    arguments = [page_aligned_copy(argument) for argument in work.arguments]
    # Nothing maps the buffers, so a correct output also shows that no copy was made.
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    bound = [
        cl.Buffer(context, flags, hostbuf=value) if isinstance(value, np.ndarray) else value
        for value in arguments
    ]
    kernel.set_args(*bound)
    global_size = [blocks * threads for blocks, threads in zip(work.grid, work.block)]

    def launch() -> None:
        cl.enqueue_nd_range_kernel(queue, kernel, global_size, work.block)
        queue.finish()

    return measure(work, launch, arguments[-1], repeat)


def compare(context: cl.Context, name: str, arch: int, repeat: int) -> Comparison:
    kernel = warplift.load(cubin_of(name, arch))[name]
    work = WORKLOADS[name](np.random.default_rng(0))
    return Comparison(
        name,
        work.block,
        measure_intel(context, name, work, repeat),
        measure_warplift(kernel, work, repeat, checked=False),
        measure_warplift(kernel, work, repeat, checked=True),
    )


def intel_context() -> cl.Context:
    if not Path(os.environ["OCL_ICD_VENDORS"]).exists():
        sys.exit("Intel's OpenCL runtime is missing: run this with `uv run`.")
    warnings.simplefilter("ignore", cl.CompilerWarning)  # Intel logs every successful build
    intel = next(vendor for vendor in cl.get_platforms() if "Intel" in vendor.name)
    return cl.Context(intel.get_devices(cl.device_type.CPU))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-k", default="*", metavar="GLOB", help="the kernels to run")
    parser.add_argument("--arch", type=int, default=90, choices=toolchain.ARCHITECTURES)
    parser.add_argument("--repeat", type=int, default=7, help="timed launches; the best counts")
    options = parser.parse_args()
    options.names = fnmatch.filter(WORKLOADS, options.k)
    if not options.names:
        parser.error(f"no kernel matches {options.k!r}; there are {', '.join(WORKLOADS)}")
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    context = intel_context()
    print_head(options.arch, options.repeat, 2, *COLUMNS)
    rows = []
    for name in options.names:
        row = compare(context, name, options.arch, options.repeat)
        print_row(name, "{}×{}".format(*row.block), *(f"{figure:.2f}" for figure in row.figures))
        rows.append(row)

    *timing_columns, _compile_column = zip(*(row.figures for row in rows))
    means = (f"{statistics.geometric_mean(column):.2f}" for column in timing_columns)
    print_row("**Geometric mean**", "", *means, "")

    mismatches = [
        f"{row.name}, {label}: {side.mismatch}"
        for row in rows
        for label, side in row.sides.items()
        if side.mismatch
    ]
    for mismatch in mismatches:
        print(mismatch, file=sys.stderr)
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
