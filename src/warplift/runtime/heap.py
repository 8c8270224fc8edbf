"""The heap behind a kernel's `malloc`. Like CUDA's, it lasts from launch to launch."""

from __future__ import annotations

import threading
from bisect import bisect

HEAP_BYTES = 256 << 20  # pages that are never touched cost nothing
_GRAIN = 16


class Heap:
    """First fit, among the gaps in order of address."""

    def __init__(self, start: int, size: int) -> None:
        self._gaps = [(start, start + size)]
        self._ends: dict[int, int] = {}
        self._lock = threading.Lock()

    def allocate(self, size: int) -> int:
        size = max(size + -size % _GRAIN, _GRAIN)
        with self._lock:
            for index, (start, end) in enumerate(self._gaps):
                if start + size <= end:
                    self._gaps[index : index + 1] = [(start + size, end)] * (start + size < end)
                    self._ends[start] = start + size
                    return start
        return 0

    def free(self, start: int) -> bool:
        """False if nothing is allocated there."""
        with self._lock:
            if start not in self._ends:
                return False
            gaps, end = self._gaps, self._ends.pop(start)
            index = bisect(gaps, (start, end))
            if index < len(gaps) and gaps[index][0] == end:
                end = gaps.pop(index)[1]
            if index and gaps[index - 1][1] == start:
                index -= 1
                start = gaps.pop(index)[0]
            gaps.insert(index, (start, end))
        return True
