"""Writes a file so that a failure never loses what it held."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from warplift.errors import InputError


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a file for an atomic write: it appears whole, or not at all."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/null
            with path.open("wb") as file:
                yield file
            return
        real = Path(os.path.realpath(path))
        if not real.parent.exists():
            real.parent.mkdir(parents=True, exist_ok=True)
        partial = real.with_name(f".warplift-{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                yield file
            if real.exists():
                partial.chmod(real.stat().st_mode)
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
