"""The rows of `targets.py` on how costs grow with cores, kernels and libraries."""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path

from bench import growth, large_kernels, launching, lifting
from bench.results import Result, at_least, at_most


def results(options: argparse.Namespace) -> Iterator[Result]:
    cublas, cublas_lt = lifting.find_cublas(argparse.ArgumentParser(), options.libraries)
    yield from launch_results(options.arch, options.repeat)
    yield from growth_results()
    yield from lifting_results(cublas, cublas_lt, f"sm_{options.arch}")


def launch_results(arch: int, repeat: int) -> Iterator[Result]:
    gains = [launching.gain_from_second_core(n, arch, repeat) for n in launching.COMPUTE_BOUND]
    each = ", ".join(f"{name} {gain:.2f}" for name, gain in zip(launching.COMPUTE_BOUND, gains))
    title = "Two cores against one, on kernels that only compute"
    yield at_least(title, 1.8, statistics.geometric_mean(gains), each)
    launch, call = launching.launch_seconds()
    title = "An empty launch, against a ctypes call with four pointers"
    yield at_most(title, 50, launch / call, f"{1e6 * launch:.0f} µs")


def growth_results() -> Iterator[Result]:
    ratios = {shape: growth.growth(shape)[0] for shape in large_kernels.SHAPES}
    for column, step in enumerate(("Lifting", "First launch of")):
        worst, shape = max((costs[column], shape) for shape, costs in ratios.items())
        yield at_most(f"{step} a kernel ten times as large: worst shape", 12, worst, shape)


def lifting_results(cublas: Path, cublas_lt: Path, arch: str) -> Iterator[Result]:
    ratio = lifting.ratio_to_nvdisasm(cublas, arch)
    yield at_most("Lifting cuBLAS, against nvdisasm alone", 4, ratio)
    library = lifting.library_growth()
    yield at_most("A library ten times as large", 12, library.ratio)
    small, large = (usage.peak_bytes >> 20 for usage in library)
    most = lifting.largest_unit(cublas, arch).peak_bytes >> 20
    memory = f"{small} MB, then {large} MB; {most} MB for cuBLAS's largest cubin"
    yield Result("Its peak memory", "flat, < 1 GB", memory, large < 1.5 * small and most < 1024)
    cubins, seconds = lifting.one_kernel_by_name(cublas_lt, arch)
    title = "Cubins disassembled for one kernel of cuBLASLt"
    yield Result(title, "1", f"{cubins} ({seconds:.1f} s in all)", cubins == 1)
    again = sum(counts.total() for counts in lifting.second_runs().values())
    yield Result(
        "Starts of nvdisasm or LLVM in a second `lift` and `run`", "0", str(again), not again
    )
