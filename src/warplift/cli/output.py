"""Messages, progress and files: how every command gives its results."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from warplift.errors import InputError, printable_lines
from warplift.errors import printable as printable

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


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole, or not at all."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/null
            with path.open("wb") as file:
                yield file
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".warplift-{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_file(path: Path, data: bytes) -> None:
    with new_file(path) as file:
        file.write(data)
