"""Run a kernel on numbers and .npy files."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warplift.api import load
from warplift.cli.output import new_file, printable, say
from warplift.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SCALARS = {f"{kind}{8 * size}": f"{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)}
del _SCALARS["f8"]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--kernel", required=True, metavar="NAME", help="its symbol or demangled name")
    add("--grid", required=True, type=_sizes, metavar="N[,N,N]", help="blocks in the grid")
    add("--block", required=True, type=_sizes, metavar="N[,N,N]", help="threads in a block")
    add("--arch", metavar="sm_NN", help="the code to read (default: the kernel's newest)")
    add("--device", default="cpu", help="cpu (the default), opencl, opencl:N or cuda")
    add("--shared-bytes", type=int, default=0, metavar="N", help="dynamic shared memory")
    add("--timeout", type=float, metavar="SECONDS", help="stop the kernel after this long")
    add("--unchecked", action="store_true", help="do not check memory accesses")
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "-o", "--output", type=Path, metavar="DIR", help="where results go (default: by the inputs)"
    )
    where("--in-place", action="store_true", help="write results over the inputs")
    add("args", nargs="*", metavar="ARG", help="a number, as 7, 2.5 or 2.5:f32, or a .npy file")


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not one to three integers") from None


def run(options: argparse.Namespace) -> int:
    import numpy as np  # the other commands start faster without it

    kernel = load(options.file, options.arch)[options.kernel]
    arrays: dict[Path, NDArray[Any]] = {}  # a file named twice is one array
    args = [_argument(word.removeprefix(" "), arrays) for word in options.args]
    before = {path: array.tobytes("A") for path, array in arrays.items()}
    destinations = _destinations(list(arrays), options)
    if not options.arch:
        say(f"Running {kernel.demangled} from its newest code, for {kernel.arch}.")
    kernel.launch(
        options.grid,
        options.block,
        *args,
        shared_bytes=options.shared_bytes,
        device=options.device,
        checked=not options.unchecked,
        timeout=options.timeout,
    )
    changed = [path for path, array in arrays.items() if array.tobytes("A") != before[path]]
    for path in changed:
        with new_file(destinations[path]) as file:
            np.save(file, arrays[path])
        shown = np.array2string(arrays[path].ravel(), threshold=8, max_line_width=1 << 16)
        print(printable(f"{destinations[path]}: {shown}"))
    if not changed:
        say("The kernel changed no array, so nothing was written.")
    return 0


def _argument(word: str, arrays: dict[Path, NDArray[Any]]) -> object:
    import numpy as np

    digits, _, type = word.partition(":")
    if (number := _number(digits)) is not None and not type:
        return number
    if number is not None and type in _SCALARS:
        try:
            return np.dtype(_SCALARS[type]).type(number if type[0] == "f" else int(digits, 0))
        except (OverflowError, ValueError):
            raise InputError(f"{digits} does not fit {type}") from None
    path = next((p for p in arrays if p.resolve() == Path(word).resolve()), Path(word))
    if path not in arrays:
        try:
            with path.open("rb") as file:
                loaded = np.lib.format.read_array(file)
        except OSError as error:
            raise InputError(
                f"{word} is not a number, nor a file to read: {error.strerror}"
            ) from None
        except (ValueError, EOFError, SyntaxError, MemoryError) as error:
            raise InputError(f"{word} is not a whole .npy file of numbers: {error}") from None
        if loaded.dtype.names and not loaded.ndim:  # one record is a struct, passed by value
            return loaded[()]
        arrays[path] = loaded.astype(loaded.dtype.newbyteorder("="), copy=False)
    return arrays[path]


def _number(text: str) -> float | None:
    for parse in (int, lambda digits: int(digits, 0), float):
        try:
            return parse(text)
        except ValueError:
            continue
    return None


def _destinations(paths: list[Path], options: argparse.Namespace) -> dict[Path, Path]:
    """y.npy gives y.out.npy, or else the first of y.out2.npy and so on that is not spoken for."""
    if options.in_place:
        return {path: path for path in paths}
    taken, destinations = {path.resolve() for path in paths}, {}
    for path in paths:
        names = (
            f"{path.stem}.out{number if number > 1 else ''}.npy" for number in range(1, 1 << 30)
        )
        choices = ((options.output or path.parent) / name for name in names)
        destinations[path] = next(choice for choice in choices if choice.resolve() not in taken)
        taken.add(destinations[path].resolve())
    return destinations
