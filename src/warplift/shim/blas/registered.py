"""Operands in registered host memory. Only the program has it, so a routine works on copies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from warplift.shim.blas.elements import Array
from warplift.shim.program import Program


class _Copy(NamedTuple):
    program: Program
    address: int
    before: Array
    after: Array

    def write_back(self) -> None:
        """Only what has changed, since what lies between its columns is not the routine's."""
        changed = self.before != self.after
        runs = np.flatnonzero(np.diff(changed, prepend=False, append=False)).reshape(-1, 2)
        with self.program.agent() as link:
            for first, end in runs.tolist():
                address = self.address + first * self.after.itemsize
                link.write(address, self.after[first:end].tobytes())
            link.read(self.address, 1)  # it waits for the writes


_WRITTEN = ContextVar[list[_Copy]]("written")


@contextmanager
def writing_back() -> Iterator[None]:
    """Surrounds the work of one routine."""
    token = _WRITTEN.set([])
    try:
        yield
        for copy in _WRITTEN.get():
            copy.write_back()
    finally:
        _WRITTEN.reset(token)


def copy_of(program: Program, address: int, size: int, item: int, writes: bool) -> Array:
    """`item` is the bytes of an element."""
    before = np.frombuffer(program.read(address, size), f"u{min(item, 8)}")
    if not writes:
        return before
    _WRITTEN.get().append(_Copy(program, address, before, after := before.copy()))
    return after
