"""The jobs by name. Each runs as `python -m bench.on_gpu.jobs NAME FOLDER [quick]`."""

import sys
from importlib import import_module

from bench.on_gpu.log import Log
from tests.support.toolchain import ROOT

ALONE = ("times",)  # other jobs would share the GPU with it
RECORDINGS = ("mufu", "nans", "tensor_cores", "textures", "tensor_maps")
SEEDS = 48


def names(quick):
    """The most valuable come first, in case time runs out."""
    tests = sorted(path.stem for path in ROOT.glob("tests/execution/test_*.py"))
    tests.remove("test_random_programs")
    seeds = [f"random_{seed}" for seed in range(SEEDS)]
    if quick:
        tests, seeds = ["test_surfaces"], seeds[:1]
    return [*ALONE, *RECORDINGS, *seeds[:2], *tests, *seeds[2:]]


def main(name, folder, *quick):
    log = Log(folder, name, bool(quick))
    if name.startswith("test_"):
        return import_module("bench.on_gpu.suite").run(log, name)
    if name.startswith("random_"):
        seed = int(name.removeprefix("random_"))
        return import_module("bench.on_gpu.random_programs").run(log, seed)
    return import_module(f"bench.on_gpu.{name}").run(log)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
