"""The table in which compiled code finds what the handle of a texture or a surface stands for."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from warplift import forks
from warplift.errors import InputError
from warplift.numerics.texture_descriptor import (
    INDEX_BITS,
    RECORD,
    TABLE,
    Descriptor,
    pack,
    srgb_values,
)
from warplift.runtime.arguments import address_of

_FEWEST_RECORDS = 16
_INDEX = (1 << INDEX_BITS) - 1
_GENERATIONS = (1 << 31 - INDEX_BITS) - 1  # from 1, so that no small number is a handle


class TextureTable:
    """Kernels read it while it changes, so the records that it has outgrown stay for good."""

    def __init__(self, zeros: Callable[[int], NDArray[np.uint8]]) -> None:
        self._zeros = zeros
        self._head = zeros(TABLE.itemsize)
        self.address = address_of(self._head)
        self._copies = [np.zeros(0, RECORD)]
        self._handles: list[int] = []  # the last that each record had
        self._unused = deque[int]()
        self._live: dict[int, Descriptor] = {}
        self._lock = forks.lock()

    def add(self, descriptor: Descriptor) -> int:
        """Gives a handle. The texels must stay where they are until `remove` or `revoke`."""
        with self._lock:
            index = self._unused.popleft() if self._unused else self._extend()
            generation = (self._handles[index] >> INDEX_BITS) % _GENERATIONS + 1
            self._handles[index] = handle = generation << INDEX_BITS | index
            self._copies[-1][index] = pack(descriptor, handle)
            self._live[handle] = descriptor
            return handle

    def remove(self, handle: int) -> None:
        """It takes no lock, so a finalizer may call it."""
        if self._live.pop(handle, None):
            self._disable(handle)
            self._unused.append(handle & _INDEX)

    def revoke(self, address: int, size: int) -> None:
        """For memory that is being freed. Objects over it fault from now on, until removed."""
        for handle, descriptor in list(self._live.items()):
            spans = ((level.address, level.end(descriptor.format)) for level in descriptor.levels)
            if any(start < address + size and address < end for start, end in spans):
                self._disable(handle)

    def find(self, handle: int) -> Descriptor | None:
        return self._live.get(handle)

    def _disable(self, handle: int) -> None:
        """Another thread may have removed it, and given its record to a successor."""
        index = handle & _INDEX
        for records in self._copies:
            for handles in (records["texture"], records["surface"]):
                if index < len(handles) and handles[index] == handle:
                    handles[index] = 0

    def _extend(self) -> int:
        index, old = len(self._handles), self._copies[-1]
        if index > _INDEX:
            raise InputError(f"there can be at most {index} textures and surfaces at once")
        if index == len(old):
            memory = self._zeros(max(2 * index, _FEWEST_RECORDS) * RECORD.itemsize)
            records, head = memory.view(RECORD), self._head.view(TABLE)
            self._copies.append(records)
            records[:index] = old
            head["srgb"] = srgb_values()
            head["records"] = address_of(memory)
            head["count"] = len(records)  # last, as a kernel reads it first
        self._handles.append(0)
        return index
