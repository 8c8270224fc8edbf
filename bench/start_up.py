"""Times first launches, against Intel's runtime and a released commit, and lifting.

These are the start-up rows of `targets.py`: `uv run python bench/targets.py --rows start-up`.
Every measurement has a new process and no cache, but has Python's bytecode, as after `pip install`.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from bench import first_launch, lifting
from bench.further_workloads import EVERY
from bench.results import Result, at_most, missing
from bench.timing import KERNELS, cubin_of
from warplift.api.sass_unit import SassUnit
from warplift.binary.container import Container
from warplift.binary.member import Member
from warplift.binary.tools import find_nvdisasm
from warplift.errors import Error

ROOT = Path(__file__).resolve().parents[1]
# Each pair has a process.
PAIRS = [
    ("stencil", "histogram"),
    ("matmul_tiled", "softplus"),
    ("black_scholes", "reduction"),
    ("spmv", "layer_norm"),
]
CUBINS = 5  # of each library


def _python(*words: object, path: tuple[Path, ...] = (ROOT / "src", ROOT)) -> str:
    folders = [*map(str, path), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(folders), "WARPLIFT_NO_CACHE": "1"}
    command = [sys.executable, "-W", "ignore", *map(str, words)]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def _time_pair(names: tuple[str, ...], arch: int, rounds: int) -> np.ndarray:
    """The best seconds of warplift and of Intel's runtime, for each kernel."""
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            shutil.copy(cubin_of(name, arch), Path(folder, f"{name}.cubin"))
            shutil.copy(KERNELS / f"{name}.cl", folder)
            first_launch.write(Path(folder, name), EVERY[name](np.random.default_rng(0)))
        turns = [
            [_python(first_launch.__file__, side, folder, *names).split() for side in sides]
            for sides in [("warplift", "Intel")] * rounds
        ]
    return np.array(turns, float).min(0)


def against_intel(options: argparse.Namespace) -> Iterator[Result]:
    """Wall time. A process's first kernel pays for loading warplift, or Intel's runtime."""
    title = "From a cubin to the end of the first launch, against Intel's from the source"
    try:
        from bench import intel  # which also tells later processes where the runtime is

        intel.choose_device(intel.INTEL)
    except Error as reason:
        yield missing(title, "≤ 1.5×", str(reason))
        return
    times = np.array([_time_pair(names, options.arch, options.rounds) for names in PAIRS])
    titles = f"{title}: a process's first kernel, with imports", "The same: its next kernel"
    for title, sides in zip(titles, times.T):
        ours, theirs = map(geometric_mean, sides)
        yield at_most(title, 1.5, ours / theirs, f"{ours:.2f} s against {theirs:.2f} s")


def _library(name: str, *folders: Path | None) -> Path | None:
    """In those folders, or in an installed wheel."""
    wheels = (Path(root, part) for root in sys.path for part in ("nvidia/cu13/lib", "torch/lib"))
    places = [*filter(None, folders), *wheels]
    return next((path for place in places for path in place.glob(f"lib{name}.so*")), None)


def against_release(options: argparse.Namespace) -> Result:
    """Wall time of the whole example, which also finds the kernel and checks its result."""
    title = f"First launch of cuBLAS's GEMM, against commit {options.released}"
    if not (cublas := _library("cublas", options.libraries)):
        return missing(title, "≤ 0.2×", "cuBLAS is not installed")

    def seconds(source: Path) -> float:
        start = time.perf_counter()
        _python(ROOT / "examples" / "cublas_gemm.py", path=(source, *cublas.parents[3:4]))
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", options.released, "src"], cwd=ROOT)
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        compileall.compile_dir(folder, quiet=1)
        now, then = seconds(ROOT / "src"), seconds(Path(folder, "src"))
    return at_most(title, 0.2, now / then, f"{now:.1f} s against {then:.1f} s")


def _sample(library: Path, arch: int) -> Iterator[Member]:
    """Cubins that have kernels, spread evenly over the library's in order of size."""
    members = Container(library).editions(f"sm_{arch}", "sass")[0]
    members = sorted(members, key=lambda member: member.size or len(member.stored))
    for n in range(CUBINS):
        from_here = members[(2 * n + 1) * len(members) // (2 * CUBINS) :]
        yield next(member for member in from_here if SassUnit(member).kernels)


def against_nvdisasm(name: str, library: Path | None, arch: int) -> Result:
    """CPU time of `lift` against `nvdisasm -c`, each started once for each cubin."""
    title = f"Lifting, against nvdisasm alone, on {name}"
    if not library:
        return missing(title, "≤ 3×", f"{name} is not installed")
    ours = theirs = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for member in _sample(library, arch):
            (path := Path(folder, "sample.cubin")).write_bytes(member.content())
            theirs += lifting.usage_of(find_nvdisasm(), "-c", path).seconds
            ours += lifting.lift(path).seconds
    return at_most(title, 3, ours / theirs, f"{ours:.1f} s against {theirs:.1f} s")


def results(options: argparse.Namespace) -> Iterator[Result]:
    compileall.compile_dir(ROOT / "src", quiet=1)
    yield from against_intel(options)
    yield against_release(options)
    beside_torch = options.torch and options.torch / "../../nvidia/cu13/lib"
    for name, library in (
        ("PyTorch", _library("torch_cuda", options.torch)),
        ("cuSPARSE", _library("cusparse", options.libraries, beside_torch)),
    ):
        yield against_nvdisasm(name, library, options.arch)
