"""Times a GEMM on the tensor cores' `mma`, against NumPy's in f32, and perhaps an earlier commit.

Run it as `uv run python bench/tensor_cores.py --against COMMIT`. It uses one core, and CPU time.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import warplift
from bench.results import Result, at_most, missing
from bench.timing import KERNELS, cpu_model, print_row
from tests.support import toolchain

ROOT = Path(__file__).resolve().parent.parent
FORMS = [(80, "f16"), (90, "f16"), (90, "bf16"), (90, "tf32"), (89, "e4m3"), (120, "e4m3")]
DEPTHS = {"f16": 16, "bf16": 16, "tf32": 8, "e4m3": 32}
ROUNDS = 3  # the sides take turns, since a shared machine has slow spells


def factor(numbers: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The numbers cut to a format: their bits, and their values."""
    if kind == "f16":
        return numbers.astype("f2").view("u4"), numbers.astype("f2").astype("f4")
    if kind == "e4m3":  # it is an f16 with another bias
        halves = (numbers / 256).astype("f2").view("u2") & 0xFF80
        codes = (halves >> 8 & 0x80 | halves >> 7 & 0x7F).astype("u1")
        return codes.view("u4"), halves.view("f2").astype("f4") * 256
    bits = numbers.view("u4") & (0xFFFF0000 if kind == "bf16" else 0xFFFFE000)
    return (bits >> 16).astype("u2").view("u4") if kind == "bf16" else bits, bits.view("f4")


def best_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(4):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return min(seconds)


def measure(cubin: str, kind: str, size: int) -> list[float]:
    """The kernel's time, and NumPy's."""
    numbers = np.random.default_rng(0).standard_normal((2, size, size), "f4")
    (a, a_values), (b, b_values) = (factor(each, kind) for each in numbers)
    kernel, d = warplift.load(cubin)["gemm"], np.zeros((size, size), "f4")
    own = best_seconds(
        lambda: kernel.launch((size // 32, size // 32), 32, a, b, d, size, len(a[0]))
    )
    np.testing.assert_allclose(d, a_values @ b_values.T, atol=0.01 * size**0.5)
    return [own, best_seconds(lambda: a_values @ b_values.T)]


def results(options: argparse.Namespace) -> Iterator[Result]:
    """The row of `targets.py`. Both sides have all the cores."""
    size, tile = 1024, {"M": 128, "N": 128, "K": 64}
    title = f"Triton's f16 matmul of {size}³, with exact tensor cores, against NumPy's f32"
    if not importlib.util.find_spec("triton"):
        yield missing(title, "≤ 12×", "Triton is not installed")
        return
    from bench import triton_builds, triton_kernels

    a, b = np.random.default_rng(0).standard_normal((2, size, size)).astype("f2")
    c, (left, right) = np.zeros_like(a), (x.astype("f4") for x in (a, b))
    grid, arguments = (size // tile["M"], size // tile["N"]), [a, b, c, size, size, size]
    case = triton_builds.Case(triton_kernels.matmul, grid, arguments, tile, {}, c, left @ right)
    built = triton_builds.build(case, options.arch)
    facts = built.metadata
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "matmul.cubin")).write_bytes(built.asm["cubin"])
        launch = partial(warplift.load(path)[facts.name].launch, grid, 32 * facts.num_warps)
        launch = partial(launch, *arguments, None, None, shared_bytes=facts.shared)
        own = min(timeit.repeat(launch, number=1, repeat=2 + options.repeat))
    np.testing.assert_allclose(c, case.expected, rtol=2e-3, atol=2e-2)
    numpy = min(timeit.repeat(lambda: left @ right, number=1, repeat=5 * options.repeat))
    yield at_most(title, 12, own / numpy, f"{1e3 * own:.0f} ms")


def measure_with(source: Path, *arguments: object) -> list[float]:
    """In a process of its own, which has that warplift."""
    command = [sys.executable, __file__, "--one", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": f"{source}:{ROOT}"}
    seconds: list[float] = json.loads(subprocess.check_output(command, env=environment))
    return seconds


def report(sources: dict[str, Path], size: int) -> None:
    print(f"{cpu_model()}, one core; {size} by {size} by {size}; CPU time\n")
    columns = ["Code", "Input", *(f"{name} ms" for name in (*sources, "NumPy f32"))]
    print_row(*columns)
    print_row("---", "---", *["---:"] * (len(columns) - 2))
    for arch, kind in FORMS:
        form = f'#define FORM "m16n8k{DEPTHS[kind]}.row.col.f32.{kind}.{kind}.f32"\n'
        cubin = toolchain.cubin(form + (KERNELS / "mma_gemm.cu").read_text(), arch)
        times = np.array([
            [measure_with(source, cubin, kind, size) for source in sources.values()]
            for _ in range(ROUNDS)
        ]).min(0)  # fmt: skip
        print_row(
            f"sm_{arch}", kind, *(f"{1e3 * x:.1f}" for x in (*times[:, 0], times[:, 1].min()))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", metavar="COMMIT", help="also time warplift as it was then")
    parser.add_argument("--size", type=int, default=512, choices=[256, 512, 1024, 2048])
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(options.one[0], options.one[1], int(options.one[2]))))
        return
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as folder:
        sources = {"Now": ROOT / "src"}
        if options.against:
            archive = subprocess.check_output(["git", "archive", options.against, "src"], cwd=ROOT)
            subprocess.run(["tar", "-xC", folder], input=archive, check=True)
            sources[options.against] = Path(folder) / "src"
        report(sources, options.size)


if __name__ == "__main__":
    main()
