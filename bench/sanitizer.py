"""What `sanitize=True` costs beside a checked run, in processor time and in shadow memory.

A launch passes over loads from arrays that it never writes. `exec` cannot, as another stream may
write them, so that is measured too, as "every load".

Run it as `uv run python bench/sanitizer.py`.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import warplift
from bench.timing import cubin_of, page_aligned_copy, parse_options, print_head, print_row
from bench.workloads import WORKLOADS, Workload
from warplift.runtime.cpu.launcher import CpuKernel

COLUMNS = (
    "Kernel", "Checked ms", "Sanitized / checked", "Shadow / arrays",
    "With every load", "Shadow / arrays",
)  # fmt: skip
WAYS = ((), (np.zeros(1),))  # as `reachable`: with any, a pointer may lead anywhere


def best_seconds(work: Workload, output: np.ndarray, run: Callable[[], None], repeat: int) -> float:
    """The first run compiles, and is left out."""
    seconds = []
    for _ in range(1 + repeat):
        output[...] = work.arguments[-1]
        start = time.process_time()
        run()
        seconds.append(time.process_time() - start)
    if mismatch := work.mismatch(output):
        sys.exit(mismatch)
    return min(seconds[1:])


def shadow_bytes(kernel: warplift.Kernel, work: Workload, arguments: list, reachable: tuple) -> int:
    given = work.grid, work.block, arguments, 0, True, reachable, None
    runner = kernel._runner("cpu")
    assert isinstance(runner, CpuKernel)
    return runner.inspect(kernel._bind(*given, sanitize=True)).shadow_bytes


def figures(name: str, arch: int, repeat: int) -> list[float]:
    work, kernel = (
        WORKLOADS[name](np.random.default_rng(0)),
        warplift.load(cubin_of(name, arch))[name],
    )
    arguments = [page_aligned_copy(argument) for argument in work.arguments]
    touched = sum(argument.nbytes for argument in arguments if isinstance(argument, np.ndarray))
    launch = partial(kernel.launch, work.grid, work.block, *arguments)
    timed = partial(best_seconds, work, arguments[-1], repeat=repeat)
    found = [1e3 * (checked := timed(launch))]
    for reachable in WAYS:
        found.append(timed(partial(launch, sanitize=True, reachable=reachable)) / checked)
        found.append(shadow_bytes(kernel, work, arguments, reachable) / touched)
    return found


def main() -> None:
    options = parse_options(__doc__)
    print_head(options.arch, options.repeat, 1, *COLUMNS)
    rows = []
    for name in options.names:
        rows.append(figures(name, options.arch, options.repeat))
        print_row(name, *(f"{figure:.1f}" for figure in rows[-1]))
    _, time_, room, every_time, every_room = zip(*rows)
    means = (f"{statistics.geometric_mean(ratios):.1f}" for ratios in (time_, every_time))
    print_row(
        "Geometric mean, or most",
        "",
        next(means),
        f"{max(room):.1f}",
        next(means),
        f"{max(every_room):.1f}",
    )


if __name__ == "__main__":
    main()
