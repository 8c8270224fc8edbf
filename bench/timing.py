"""Times the benchmark's kernels, and prints tables of the results."""

import argparse
import fnmatch
import os
import platform
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import warplift
from bench.workloads import WORKLOADS, Argument, Workload
from tests.support import toolchain
from warplift.targets.cpu.host import host

KERNELS = Path(__file__).resolve().parent / "kernels"
PAGE_BYTES = 4096
ROUNDS = 8  # the sides take turns, since a shared machine has slow spells
SETTLE_SECONDS = 0.25  # idle workers spin before they sleep, and would slow the next side


@dataclass(frozen=True)
class Measurement:
    best_seconds: float
    compile_seconds: float  # what the first launch took beyond the best
    mismatch: str | None


def page_aligned_copy(argument: Argument) -> Argument:
    """Intel's runtime works in place only on aligned memory; every side gets the same."""
    if not isinstance(argument, np.ndarray):
        return argument
    storage = np.empty(argument.nbytes + PAGE_BYTES, np.uint8)
    start = -storage.ctypes.data % PAGE_BYTES
    copy = storage[start : start + argument.nbytes].view(argument.dtype).reshape(argument.shape)
    copy[...] = argument
    return copy


def measure(
    work: Workload, launch: Callable[[], object], output: np.ndarray, repeat: int
) -> Measurement:
    time.sleep(SETTLE_SECONDS)
    seconds = []
    for _ in range(1 + repeat):
        output[...] = work.arguments[-1]  # some kernels read their output too
        start = time.perf_counter()
        launch()
        seconds.append(time.perf_counter() - start)
    warm_up, best = seconds[0], min(seconds[1:])
    return Measurement(best, max(warm_up - best, 0.0), work.mismatch(output))


def in_turns(*sides: Callable[[], Measurement], rounds: int = ROUNDS) -> list[Measurement]:
    """For each side, its first round's measurement with the best time of any."""
    turns = [[side() for side in sides] for _ in range(rounds)]
    return [
        replace(own[0], best_seconds=min(each.best_seconds for each in own)) for own in zip(*turns)
    ]


def cubin_of(name: str, arch: int) -> Path:
    return toolchain.cubin((KERNELS / f"{name}.cu").read_text(), arch)


def measure_warplift(
    kernel: warplift.Kernel, work: Workload, repeat: int, **options: object
) -> Measurement:
    arguments = [page_aligned_copy(argument) for argument in work.arguments]

    def launch() -> None:
        kernel.launch(work.grid, work.block, *arguments, **options)

    return measure(work, launch, arguments[-1], repeat)


def cpu_model() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    vectors = "AVX-512" if host().has_masked_moves else "AVX2" if named else "NEON"
    return f"{named[1] if named else platform.machine()} ({host().name}, {vectors})"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(arch: int, repeat: int, labels: int, *columns: str) -> None:
    """The columns after the first few `labels` hold numbers."""
    print(f"{cpu_model()}, {len(os.sched_getaffinity(0))} cores; sm_{arch}; best of {repeat}\n")
    print_row(*columns)
    print_row(*["---"] * labels, *["---:"] * (len(columns) - labels))


def parse_options(description: str, names: Collection[str] = WORKLOADS) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("-k", default="*", metavar="GLOB", help="the kernels to run")
    parser.add_argument("--arch", type=int, default=90, choices=toolchain.ARCHITECTURES)
    parser.add_argument("--repeat", type=int, default=7, help="timed launches; the best counts")
    options = parser.parse_args()
    options.names = fnmatch.filter(names, options.k)
    if not options.names:
        parser.error(f"no kernel matches {options.k!r}; there are {', '.join(names)}")
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    return options
