"""Address space for the sanitizer's library, of which only what it touches takes memory."""

from __future__ import annotations

import mmap
from contextlib import suppress

import numpy as np

from warplift.errors import UnsupportedError
from warplift.runtime.arguments import address_of
from warplift.targets.cpu.sanitizer.records import ADDRESS_BITS, DIRECTORY_BITS

_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE
_MOST_BYTES, _FEWEST_BYTES = 1 << 38, 1 << 29
_SLACK = 1 << 28  # for what cores allocate before they see that the launch has stopped
_SMALL_BYTES = 1 << 21  # a launch that needs no more does not pay for a huge page
_KEPT_BYTES = 1 << 28  # stay resident for the next launch
_spare: list[Arena] = []


def _reserve(size: int, least: int) -> mmap.mmap:
    """Less than `size`, if the system limits address space."""
    while size >= least:
        with suppress(OSError):
            return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
        size //= 2
    raise UnsupportedError("the system gives the sanitizer too little address space")


class Arena:
    """One launch uses it at a time. `top` is the library's table of directories."""

    def __init__(self) -> None:
        table_bytes = 8 << ADDRESS_BITS - DIRECTORY_BITS
        self._table = np.frombuffer(_reserve(table_bytes, table_bytes), np.uint8)
        self._map = _reserve(_MOST_BYTES, _FEWEST_BYTES)
        with suppress(OSError):  # the system may have no huge pages
            self._map.madvise(mmap.MADV_HUGEPAGE, _SMALL_BYTES)
        self.bytes = np.frombuffer(self._map, np.uint8)
        self.top, self.start = address_of(self._table), address_of(self.bytes)
        self.limit = self.start + self.bytes.size - _SLACK
        self.dirty_bytes = 0

    @classmethod
    def take(cls) -> Arena:
        try:
            return _spare.pop()
        except IndexError:
            return cls()

    def give_back(self, used_bytes: int) -> None:
        if used_bytes > _KEPT_BYTES:
            self._map.madvise(mmap.MADV_DONTNEED, _KEPT_BYTES)
        self.dirty_bytes = min(max(self.dirty_bytes, used_bytes), _KEPT_BYTES)
        _spare.append(self)
