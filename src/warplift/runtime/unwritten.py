"""The shadow of global memory, which says which of its bits a kernel or a copy has defined."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.runtime.arguments import address_of
from warplift.targets.cpu.shadow_memory import CHUNK, FRESH, SETTINGS, VALID

_Bytes = NDArray[np.uint8]


class Span(NamedTuple):
    """Bytes that lie as an array's elements do."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def dense(cls, address: int, size: int) -> Span:
        return cls(address, (size,), (1,))

    def rows(self) -> tuple[NDArray[np.int64], int]:
        """The starts of its unbroken pieces, and their size."""
        starts, size = np.array([self.address]), 1
        for stride, length in sorted(zip(self.strides, self.shape), key=lambda x: abs(x[0])):
            if stride == size:
                size *= length
            elif stride and length > 1:
                starts = np.add.outer(stride * np.arange(length), starts).ravel()
        return starts, size

    def address_at(self, flat_index: int) -> int:
        indices = np.unravel_index(flat_index, self.shape)
        return self.address + sum(int(n) * stride for n, stride in zip(indices, self.strides))


def _clear(address: int, size: int) -> None:
    ctypes.memset(address, FRESH, size)


class Unwritten:
    """One range of addresses, whose shadow starts as zeros at `shadow`."""

    def __init__(
        self,
        tracked: range,
        shadow: int,
        zeros: Callable[[int], _Bytes],
        managed: range = range(0),
        clear: Callable[[int, int], None] = _clear,
    ) -> None:
        """`managed` is where memory may hold the pattern. `clear` writes zeros."""
        self.range, self._distance, self._clear = tracked, shadow - tracked.start, clear
        self._settings = zeros(8 * len(SETTINGS))
        self.address = address_of(self._settings)
        words = tracked.start, len(tracked), self._distance, managed.start, len(managed)
        self._settings.view(np.int64)[:] = words
        self._own_memory: _Bytes | None = None

    @classmethod
    def beside(cls, memory: _Bytes, zeros: Callable[[int], _Bytes]) -> Unwritten:
        start, shadow = address_of(memory), zeros(memory.size + 64 * CHUNK)
        made = cls(range(start, start + memory.size), address_of(shadow), zeros)
        made._own_memory = shadow
        return made

    def of(self, span: Span) -> _Bytes | None:
        """The shadow of bytes in one allocation, if they have one."""
        if span.address not in self.range:
            return None
        interface = {"shape": span.shape, "strides": span.strides, "typestr": "|u1", "version": 3}
        interface["data"] = span.address + self._distance, False
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def define(self, address: int, size: int) -> None:
        if address in self.range:
            ctypes.memset(address + self._distance, VALID, size)

    def forget(self, address: int, size: int) -> None:
        if address in self.range:
            self._clear(address + self._distance, size)

    def start_again(self, address: int, size: int) -> None:
        """For a new allocation. A widened access may hang over its end, and does no harm there."""
        self.forget(address, size)
        self.define(address + size, -size % CHUNK)
