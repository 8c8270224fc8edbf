"""The memory that a context's kernels may touch, and what lay there before."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from warplift import forks
from warplift.runtime.arguments import address_of
from warplift.runtime.ordering import Ordering
from warplift.runtime.regions import RegionTable, granules
from warplift.runtime.texture_table import TextureTable
from warplift.runtime.unwritten import Unwritten

ALIGNMENT = 256  # as of cudaMalloc
REMEMBERED = 4096  # freed allocations

Bytes = NDArray[np.uint8]


def aligned_zeros(size: int) -> Bytes:
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return raw[start : start + size]


# A `Texture` belongs to no module, so all the memories in this process's own heap share a table.
TEXTURES = TextureTable(aligned_zeros)


@dataclass(eq=False)
class Allocation:
    name: str  # for messages
    address: int
    size: int
    writable: bool = True
    foreign: bool = False  # it lies only in the memory's `process`

    def holds(self, address: int, size: int = 1) -> bool:
        return self.address <= address <= self.address + self.size - size


class Process(Protocol):
    """Another process. It shares the memory, and has some of its own that kernels may touch."""

    services: int  # the addresses there of the routines that a launch names
    give_way: int

    def run(self, code: bytes, launch: int, worker: int, serve: Callable[..., int] | None) -> int:
        """Runs a kernel's object code there. Its calls of `services` come back to `serve`."""

    def read(self, address: int, size: int) -> bytes: ...


class Memory:
    """Finds an address's allocation in constant time, for Python and for compiled code."""

    def __init__(
        self,
        zeros: Callable[[int], Bytes] = aligned_zeros,
        managed_zeros: Callable[[int], Bytes] = aligned_zeros,
    ) -> None:
        """Each function gives memory that lasts as long as its array does."""
        self.zeros, self.managed_zeros = zeros, managed_zeros
        self.table = RegionTable(zeros)
        self.foreign_table = RegionTable(zeros, self.table.address)  # for kernels in the `process`
        self.textures = TEXTURES if zeros is aligned_zeros else TextureTable(zeros)
        self.freed = deque[Allocation](maxlen=REMEMBERED)
        self.process: Process | None = None  # where kernels must run, while any is foreign
        self.ordering: Ordering | None = None  # these two are for the sanitizer
        self.unwritten: Unwritten | None = None
        self._by_granule: dict[tuple[int, int], tuple[Allocation, ...]] = {}
        self._shifts: tuple[int, ...] = ()
        self._lock = forks.lock()

    def add(self, allocation: Allocation) -> None:
        with self._lock:
            self._table_for(allocation).add(
                allocation.address, allocation.size, allocation.writable
            )
            for key in granules(allocation.address, allocation.size):
                self._by_granule[key] = (*self._by_granule.get(key, ()), allocation)
                if key[0] not in self._shifts:
                    self._shifts += key[:1]

    def remove(self, allocation: Allocation, freed: bool = True) -> None:
        with self._lock:
            self._table_for(allocation).remove(allocation.address, allocation.size)
            for key in granules(allocation.address, allocation.size):
                if rest := tuple(x for x in self._by_granule[key] if x is not allocation):
                    self._by_granule[key] = rest
                else:
                    del self._by_granule[key]
            if freed:
                self.freed.append(Allocation(allocation.name, allocation.address, allocation.size))

    def _table_for(self, allocation: Allocation) -> RegionTable:
        return self.foreign_table if allocation.foreign else self.table

    def find(self, address: int) -> Allocation | None:
        for shift in self._shifts:
            for allocation in self._by_granule.get((shift, address >> shift), ()):
                if allocation.holds(address):
                    return allocation
        return None

    def find_freed(self, address: int) -> Allocation | None:
        """The last allocation that lay there. Only a message needs it, so it may be slow."""
        return next((x for x in reversed(list(self.freed)) if x.holds(address)), None)

    def __iter__(self) -> Iterator[Allocation]:
        with self._lock:
            return iter(dict.fromkeys(x for each in self._by_granule.values() for x in each))

    def read(self, address: int, size: int) -> bytes | None:
        """None unless it all lies in one allocation."""
        if not (allocation := self.find(address)) or not allocation.holds(address, size):
            return None
        if allocation.foreign and self.process:
            return self.process.read(address, size)
        return ctypes.string_at(address, size)
