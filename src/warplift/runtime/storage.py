"""The memory of a module's variables and constant banks. It lasts from launch to launch."""

from __future__ import annotations

import threading

import numpy as np
from numpy.typing import NDArray

from warplift.ir.core import Global

ALIGNMENT = 256  # as of cudaMalloc


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][:size]


class Storage:
    def __init__(self) -> None:
        self._arrays: dict[Global, NDArray[np.uint8]] = {}
        self._lock = threading.Lock()

    def __getitem__(self, wanted: Global) -> NDArray[np.uint8]:
        """Its bytes. On first use they get their initial value, as does what that points to."""
        arrays = self._arrays
        with self._lock:
            fresh, work = [], [wanted]
            for variable in work:
                if variable not in arrays:
                    arrays[variable] = aligned_zeros(variable.size)
                    arrays[variable].data[: len(variable.data)] = variable.data
                    work += [target for target, _ in variable.pointers.values()]
                    fresh.append(variable)
            for variable in fresh:
                for offset, (target, addend) in variable.pointers.items():
                    address = arrays[target].ctypes.data + addend
                    arrays[variable].data[offset : offset + 8] = address.to_bytes(8, "little")
        return arrays[wanted]

    def made(self) -> list[tuple[Global, NDArray[np.uint8]]]:
        with self._lock:
            return list(self._arrays.items())
