"""A launch, as `run`, `compare` and `trace` take it on the command line."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warplift.cli import objects
from warplift.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SCALARS = {f"{kind}{8 * size}": f"{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)}
del _SCALARS["f8"]
_TYPES = (*_SCALARS, "bf16")


def add_launch_options(parser: argparse.ArgumentParser, required: bool) -> None:
    add = parser.add_argument
    add("--grid", required=required, type=_sizes, metavar="N[,N,N]", help="blocks in the grid")
    add("--block", required=required, type=_sizes, metavar="N[,N,N]", help="threads in a block")
    add("--cluster", type=_sizes, metavar="N[,N,N]", help="blocks in a cluster")
    add("--shared-bytes", type=int, default=0, metavar="N", help="dynamic shared memory")
    add("--timeout", type=float, metavar="SECONDS", help="stop the kernel after this long")
    kinds = "a number, as 7, 2.5 or 2.5:f32; a .npy file; or as texture:a.npy,filter=linear"
    add("args", nargs="*", metavar="ARG", help=kinds)


def add_trace_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--compress", action="store_true", help="write each launch's trace as .xz")
    help = "write what Accel-Sim lacks, such as code after sm_86, as the nearest that it has"
    add("--nearest-opcodes", action="store_true", help=help)


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not one to three integers") from None


def read_arguments(words: list[str]) -> tuple[list[object], dict[Path, NDArray[Any]]]:
    """The arguments, and the array that each file gave. A file named twice is one array."""
    arrays: dict[Path, NDArray[Any]] = {}
    return [_argument(word.removeprefix(" "), arrays) for word in words], arrays


def _argument(word: str, arrays: dict[Path, NDArray[Any]]) -> object:
    if objects.is_object(word):
        return objects.make(word, lambda text: _argument(text, arrays), _number)
    digits, _, type = word.partition(":")
    if (number := _number(digits)) is not None and not type:
        return number
    if number is not None and type in _TYPES:
        return _scalar(digits, number, type)
    if number is not None and not os.path.exists(word):
        raise InputError(f"{type!r} is not a type; there are {', '.join(_TYPES)}")
    path = next((p for p in arrays if os.path.realpath(p) == os.path.realpath(word)), Path(word))
    if path not in arrays:
        loaded = _read_array(path)
        if loaded.dtype.names and not loaded.ndim:  # one record is a struct, passed by value
            return loaded[()]
        arrays[path] = loaded
    return arrays[path]


def _scalar(digits: str, number: float, type: str) -> object:
    import numpy as np  # `--help` does without it

    if type == "bf16":
        from warplift.runtime.parameters import bfloat16

        return bfloat16(number)
    try:
        with np.errstate(over="raise"):
            return np.dtype(_SCALARS[type]).type(number if type[0] == "f" else int(digits, 0))
    except (ArithmeticError, ValueError):
        raise InputError(f"{digits} does not fit {type}") from None


def _read_array(path: Path) -> NDArray[Any]:
    import numpy as np

    try:
        with path.open("rb") as file:
            loaded = np.lib.format.read_array(file)
    except OSError as error:
        raise InputError(f"{path} is not a number, nor a file to read: {error.strerror}") from None
    except Exception as error:  # a damaged header raises whatever Python's parser does
        raise InputError(f"{path} is not a whole .npy file of numbers: {error}") from None
    return loaded.astype(loaded.dtype.newbyteorder("="), copy=False)


def _number(text: str) -> float | None:
    for parse in (int, lambda digits: int(digits, 0), float):
        try:
            return parse(text)
        except ValueError:
            continue
    return None
