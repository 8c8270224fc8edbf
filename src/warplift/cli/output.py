"""Messages, progress and files: how every command gives its results."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from warplift.binary.writing import new_file as new_file
from warplift.errors import InputError, printable_lines

Item = TypeVar("Item")


def say(message: str) -> None:
    print(printable_lines(message), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    if total < 2 or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total, console=Console(stderr=True), transient=True)


def keep_apart(source: str | Path, outputs: Iterable[Path | None]) -> None:
    """Refuses an output that would replace the input, or another output."""
    read, written = os.path.realpath(source), set()
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real == read:
            raise InputError(f"{path} is the input; name another file to write")
        if real in written and (os.path.isfile(real) or not os.path.exists(real)):
            raise InputError(f"{path} would be written twice; name another file")
        written.add(real)


def write_file(path: Path, data: bytes) -> None:
    with new_file(path) as file:
        file.write(data)
