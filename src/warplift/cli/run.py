"""Run a kernel on numbers and .npy files."""

import argparse
from itertools import count
from os.path import lexists, realpath
from pathlib import Path

from warplift import cache
from warplift.cli.arguments import add_launch_options, read_arguments
from warplift.cli.output import new_file, say
from warplift.cli.selection import add_selection_options, named_kernel
from warplift.cli.starting import starting_quickly
from warplift.errors import InputError, printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--kernel", required=True, metavar="NAME", help="its symbol or demangled name")
    add_launch_options(parser, required=True)
    add_selection_options(parser)
    add("--device", help="cpu (the default), opencl (the default for SPIR-V), opencl:N or cuda")
    add("--unchecked", action="store_true", help="do not check memory accesses")
    add("--sanitize", action="store_true", help="look for races and uninitialised values")
    add("--no-cache", action="store_true", help="neither use earlier results nor keep these")
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "-o", "--output", type=Path, metavar="DIR", help="where results go (default: by the inputs)"
    )
    where("--in-place", action="store_true", help="write results over the inputs")


def run(options: argparse.Namespace) -> int:
    with cache.turned_off(options.no_cache):
        _launch(options)
    return 0


def _launch(options: argparse.Namespace) -> None:
    with starting_quickly():
        import numpy as np  # `--help` does without it

        kernel = named_kernel(options)
    args, arrays = read_arguments(options.args)
    before = {path: array.tobytes("A") for path, array in arrays.items()}
    destinations = _destinations(list(arrays), options)
    if not options.arch and kernel._unit.level in ("sass", "ptx"):
        say(f"Running {kernel.demangled} from its newest code, for {kernel.arch}.")
    kernel.launch(
        options.grid,
        options.block,
        *args,
        shared_bytes=options.shared_bytes,
        device=options.device or ("opencl" if kernel._unit.level == "spirv" else "cpu"),
        checked=not options.unchecked,
        timeout=options.timeout,
        cluster=options.cluster,
        sanitize=options.sanitize,
    )
    changed = [path for path, array in arrays.items() if array.tobytes("A") != before[path]]
    for path in changed:
        with new_file(destinations[path]) as file:
            np.save(file, arrays[path])
        shown = np.array2string(arrays[path].ravel(), threshold=8, max_line_width=1 << 16)
        print(printable(f"{destinations[path]}: {shown}"))
    if not changed:
        say("The kernel changed no array, so nothing was written.")
    for path in [] if options.in_place else arrays:
        if path not in changed and destinations[path].is_file():
            kept = _set_aside(destinations[path])
            say(f"{path} did not change, so the earlier {destinations[path]} is now {kept}.")


def _set_aside(path: Path) -> Path:
    """Renames an earlier run's result, which would be mistaken for this run's."""
    names = (f"{path.name}.old{number if number > 1 else ''}" for number in count(1))
    kept = next(choice for choice in map(path.with_name, names) if not lexists(choice))
    try:
        return path.rename(kept)
    except OSError as error:
        raise InputError(f"cannot move {path}, an earlier run's result: {error.strerror}") from None


def _destinations(paths: list[Path], options: argparse.Namespace) -> dict[Path, Path]:
    """The output path of each array: y.out.npy, or y.out2.npy and so on if that is taken."""
    if options.in_place:
        return {path: path for path in paths}
    taken, destinations = set(map(realpath, [options.file, *options.args, *paths])), {}
    for path in paths:
        names = (f"{path.stem}.out{number if number > 1 else ''}.npy" for number in count(1))
        choices = ((options.output or path.parent) / name for name in names)
        destinations[path] = next(choice for choice in choices if realpath(choice) not in taken)
        taken.add(realpath(destinations[path]))
    return destinations
