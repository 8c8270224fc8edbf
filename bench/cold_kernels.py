"""What a library's kernels each cost before their first launch, in CPU seconds and with no cache.

    python bench/cold_kernels.py torch/lib/libtorch_cuda.so

Each is taken as the first of its cubin, for blocks of 128 threads. Imports and the launch are
left out.
"""

import argparse
import os
import random
import resource
import statistics
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from warplift.api.sass_unit import SassUnit
from warplift.binary.container import Container
from warplift.binary.member import Member
from warplift.ir.core import collector_paused
from warplift.targets.backend import compile_for_cpu, compile_quickly
from warplift.targets.cpu.compile import Variant, translate
from warplift.targets.cpu.handover import with_ways_out
from warplift.targets.cpu.host import host

STAGES = ("read", "nvdisasm", "lift", "translate", "quick code")


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def stages(member: Member, name: str) -> Iterator[None]:
    """Pauses after each of `STAGES`, and after compiling optimised code instead."""
    unit = SassUnit(member)
    section = unit.cubin.kernels[name].code.name
    yield
    unit.listing(section)
    yield
    module = unit.lift(name)
    yield
    with collector_paused():
        text = translate(module, Variant(module.block or (128, 1, 1), 1024, True)).text
    yield
    compile_quickly(with_ways_out(text), host())
    yield
    compile_for_cpu(text, host())
    yield


def timed(steps: Iterator[None]) -> list[float]:
    times = [cpu_seconds(), *(cpu_seconds() for _ in steps)]
    return [after - before for before, after in pairwise(times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--count", type=int, default=21, help="of kernels, drawn at random")
    options = parser.parse_args()
    os.environ["WARPLIFT_NO_CACHE"] = "1"
    kernels = [
        (member, name, facts.instructions)
        for member in Container(options.library).editions(options.arch, "sass")[0]
        for name, facts in SassUnit(member).kernels.items()
    ]
    sample = random.Random(0).sample(kernels, options.count)
    timed(stages(*min(sample, key=lambda kernel: kernel[2])[:2]))  # for the imports
    print("instructions", *STAGES, "in all", "optimised code", sep=" | ")
    rows = []
    for member, name, instructions in sorted(sample, key=lambda kernel: kernel[2]):
        *parts, optimised = timed(stages(member, name))
        rows.append((instructions, *parts, sum(parts), optimised))
        print(instructions, *(f"{x:.2f}" for x in rows[-1][1:]), sep=" | ", flush=True)
    print("Medians:", *(f"{statistics.median(column):.2f}" for column in zip(*rows)))


if __name__ == "__main__":
    main()
