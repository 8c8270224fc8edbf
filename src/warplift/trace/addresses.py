"""Memory that has the same addresses in every run, so that a launch always gives the same trace."""

import ctypes
import mmap
import weakref

import numpy as np

from warplift.runtime.context import Context
from warplift.runtime.memory import TEXTURES, Bytes, Memory
from warplift.runtime.storage import Storage

_FIRST_ADDRESS = 0x2000_0000_0000  # far from where Linux puts anything of its own accord
_GRAIN = 512  # cudaMalloc's
_CHUNK_BYTES = 64 << 20

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_ssize_t


class _Allocator:
    """It hands out neighbouring pieces, and reuses none."""

    def __init__(self) -> None:
        self._end = _FIRST_ADDRESS
        self._left: Bytes = np.zeros(0, np.uint8)

    def zeros(self, size: int) -> Bytes:
        taken = size + _GRAIN - size % _GRAIN  # with a gap, so that an overrun is no other array's
        if taken > self._left.size:
            self._left = self._map(taken + -taken % _CHUNK_BYTES)
        piece, self._left = self._left[:size], self._left[taken:]
        return piece

    def _map(self, size: int) -> Bytes:
        """The address is only a wish: Linux gives another if that one is taken."""
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON
        start = _libc.mmap(*map(ctypes.c_ssize_t, (self._end, size, access, flags, -1, 0)))
        if start == -1:
            raise MemoryError
        self._end += size
        chunk = (ctypes.c_uint8 * size).from_address(start)
        weakref.finalize(chunk, _libc.munmap, *map(ctypes.c_ssize_t, (start, size))).atexit = False
        return np.frombuffer(memoryview(chunk).cast("B"), np.uint8)


def repeatable_storage() -> Storage:
    """Its variables, its heap and whatever its memory's `zeros` gives are at such addresses."""
    zeros = _Allocator().zeros
    memory = Memory(zeros, zeros)
    memory.textures = TEXTURES  # where every `Texture` of this process is
    return Storage(Context(memory))
