"""Times whole Lua programs that map over plain tables, and the filling of typed arrays.

These are the Lua rows of `targets.py`. Run it alone as `uv run python bench/lua_targets.py`.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from lupa import lua54

from bench.results import Result, at_most

HERE = Path(__file__).resolve().parent
PROGRAMS = ("saxpy", "polynomial", "collatz", "signal", "nearest")
SIZE = 1_000_000
ROUNDS = 2


def _under_warplift(folder: str, script: str, *words: object) -> tuple[float, str]:
    """Python keeps the modules' bytecode in the folder, as it has once pip has installed them."""
    command = [sys.executable, "-m", "warplift", "lua", str(HERE / script), *map(str, words)]
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
    start = time.perf_counter()
    printed = subprocess.check_output(command, env=variables, text=True)
    return time.perf_counter() - start, printed


def _in_plain_lua(name: str) -> tuple[float, float]:
    printed, start = [], time.perf_counter()
    lua = lua54.LuaRuntime()
    lua.globals().print = printed.append
    lua.execute((HERE / "lua_programs.lua").read_text(), name, SIZE, "loops")
    return time.perf_counter() - start, printed[0]


def _program_ratio(folder: str, name: str) -> float:
    """Each side's best run. warplift's has its start-up, and a cache that the first run fills."""
    plain, ours = [], []
    for _ in range(ROUNDS):
        plain.append(_in_plain_lua(name))
        ours.append(_under_warplift(folder, "lua_programs.lua", name, SIZE, "kernels"))
        if not math.isclose(plain[-1][1], float(ours[-1][1])):
            sys.exit(f"{name}: the programs print different sums: {plain[-1]} and {ours[-1]}")
    return min(ours)[0] / min(plain)[0]


def _row(title: str, limit: float, ratios: dict[str, float]) -> Result:
    detail = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
    return at_most(title, limit, geometric_mean(ratios.values()), detail)


def results(options: argparse.Namespace) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        lines = _under_warplift(folder, "lua_fills.lua", SIZE, options.repeat)[1].splitlines()
        rows = (line.split("\t") for line in lines)
        fills = {name: float(typed) / float(plain) for name, plain, typed in rows}
        programs = {name: _program_ratio(folder, name) for name in PROGRAMS}
    title = "A whole Lua program that maps over plain tables 20 times, against plain loops"
    yield _row(title, 0.5, programs)
    yield _row("Filling a typed array from Lua, against filling a table", 3, fills)


if __name__ == "__main__":
    for result in results(argparse.Namespace(repeat=3)):
        print(f"{result.title}: {result.measured}; {result.target} is {result.verdict}")
