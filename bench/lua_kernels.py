"""Times the Lua examples on the CPU, against real Lua and against the same kernels in CUDA.

Run it as `uv run python bench/lua_kernels.py`. The interpreters take a minute or two.
"""

import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from lupa import lua54, luajit21
from timing import (
    ROUNDS,
    Measurement,
    cubin_of,
    in_turns,
    measure,
    measure_warplift,
    page_aligned_copy,
    parse_options,
    print_head,
    print_row,
)
from workloads import WORKLOADS, Workload

import warplift

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples"
BODY = np.dtype([(name, "f4") for name in ("x", "y", "z", "mass")])
VECTOR = np.dtype({"names": ["x", "y", "z"], "formats": ["f4"] * 3, "itemsize": 16})
COLUMNS = ("Kernel", "Lua 5.4 ms", "LuaJIT ms", "From CUDA ms", "From Lua ms")
RATIOS = ("Lua 5.4 / from Lua", "LuaJIT / from Lua", "From Lua / from CUDA")
FIRST_LAUNCH = """
import sys, time, numpy, warplift
x, start = numpy.ones(1000, "f4"), time.perf_counter()
warplift.load(sys.argv[1])["saxpy"].launch(4, 256, 2.5, x, x)
print(time.perf_counter() - start)
"""


def _nbody(_, softening, bodies, accelerations):
    return softening, bodies.view(BODY)[:, 0], accelerations.view(VECTOR)[:, 0]


# For each workload, its example, and that kernel's arguments as views of the CUDA kernel's.
CASES = {
    "saxpy": ("saxpy", lambda _, *rest: rest),
    "matmul_tiled": ("matmul", lambda _, *rest: rest),
    "reduction": ("reduction", lambda _, *rest: rest),
    "nbody": ("nbody", _nbody),
    "mandelbrot": ("mandelbrot", lambda w, h, *rest: (*rest[:-1], rest[-1].reshape(h, w))),
}


def measure_compiled(name: str, work: Workload, repeat: int) -> Measurement:
    example, arrange = CASES[name]
    kernel = warplift.load(EXAMPLES / f"{example}.lua")[example]
    memory = [page_aligned_copy(argument) for argument in work.arguments]

    def launch() -> None:
        kernel.launch(work.grid, work.block, *arrange(*memory))
        if name == "nbody":
            memory[-1][:, 3] = 0  # the records' padding, which the CUDA kernel clears

    found = measure(work, launch, memory[-1], repeat)
    if found.mismatch:
        sys.exit(f"{example}.lua: {found.mismatch}")
    return found


def interpreted_seconds(flavour, name: str, work: Workload, plain: bool) -> float:
    """The kernel, a thread at a time; or if `plain`, the same job as loops with no threads."""
    example, arrange = CASES[name]
    lua = flavour.LuaRuntime()
    runner = lua.execute((HERE / "threads.lua").read_text())
    text = (EXAMPLES / f"{example}.lua").read_text()
    if flavour is luajit21:
        text = re.sub(r"(\S+) // 2", r"math.floor(\1 / 2)", text)

    def to_lua(value):
        if not isinstance(value, np.ndarray):
            return value.item()
        if value.dtype.names:
            return lua.table_from(
                [dict(zip(value.dtype.names, x)) for x in value.tolist()], recursive=True
            )
        return lua.table_from(value.tolist(), recursive=value.ndim > 1)

    arguments, kernel = list(map(to_lua, arrange(*work.arguments))), lua.execute(text)[example]
    start = time.perf_counter()
    if plain:
        runner[example](*arguments)
    else:
        runner["launch"](kernel, "gpu.barrier" in text, *work.grid, *work.block, *arguments)
    return time.perf_counter() - start


def first_launch_seconds() -> float:
    """From `import warplift` to saxpy's results, at best, in a new process with no cache.

    Python keeps the modules' bytecode, as it has once pip has installed them.
    """
    with tempfile.TemporaryDirectory() as folder:
        bytecode = "PYTHONDONTWRITEBYTECODE=", f"PYTHONPYCACHEPREFIX={folder}"
        command = ["env", *bytecode, "WARPLIFT_NO_CACHE=1", sys.executable, "-c", FIRST_LAUNCH]
        command.append(EXAMPLES / "saxpy.lua")
        return min(float(subprocess.check_output(command)) for _ in range(ROUNDS))


def main() -> None:
    options = parse_options(__doc__, CASES)
    print_head(options.arch, options.repeat, 1, *COLUMNS, *RATIOS)
    for name in options.names:
        work = WORKLOADS[name](np.random.default_rng(0))
        lifted = warplift.load(cubin_of(name, options.arch))[name]
        sides = in_turns(
            partial(measure_warplift, lifted, work, options.repeat),
            partial(measure_compiled, name, work, options.repeat),
        )
        cuda, ours = (side.best_seconds for side in sides)
        for plain in (False, True) if name in ("matmul_tiled", "reduction") else (False,):
            lua, jit = (interpreted_seconds(f, name, work, plain) for f in (lua54, luajit21))
            times = (f"{1e3 * seconds:,.1f}" for seconds in (lua, jit, cuda, ours))
            ratios = f"{lua / ours:,.0f}", f"{jit / ours:,.1f}", f"{ours / cuda:.2f}"
            print_row(CASES[name][0] + ", against plain loops" * plain, *times, *ratios)
    print(f"\nThe first launch of saxpy takes {first_launch_seconds():.2f} s.")


if __name__ == "__main__":
    main()
