"""The memory that the helper and its program share, at the same addresses in both."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

from warplift.runtime.heap import Heap
from warplift.runtime.memory import REMEMBERED, Bytes
from warplift.shim.link import Link
from warplift.shim.native.protocol import State
from warplift.shim.program import MAP_FAILED, READ_WRITE, Program
from warplift.shim.status import CudaError, require

PAGE = mmap.PAGESIZE
GRAIN = 512  # the alignment of an allocation, and the least gap after it
_FIRST_ADDRESS = 0x2000_0000_0000  # far from where either process puts anything else
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
_RESERVED = mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_NORESERVE
_ATTEMPTS = 16

_libc: Any = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_uint64


def call_own(routine: str, *args: int) -> int:
    """Calls the C library here, as `Program.call` does there."""
    return int(getattr(_libc, routine)(*map(ctypes.c_uint64, args)))


def whole_pages(size: int) -> int:
    return size + -size % PAGE


class Addresses:
    """Reserves and maps ranges in both processes at once."""

    def __init__(self, program: Program) -> None:
        self._program, self._next = program, _FIRST_ADDRESS

    def reserve(self, link: Link, size: int, alignment: int = PAGE, wanted: int = 0) -> int:
        """The program chooses, since a sanitizer in it may allow only some addresses."""
        self._next += -self._next % alignment
        hint, taken = wanted or self._next, []
        self._next += size + (1 << 30)
        try:
            for attempt in range(_ATTEMPTS):
                length = size + alignment * bool(attempt)
                there = self._program.call(link, "mmap", hint, length, 0, _RESERVED, -1, 0)
                if there == MAP_FAILED:
                    break
                start = there + -there % alignment
                taken.append((there, length))
                if start + size > there + length:
                    continue
                if (here := call_own("mmap", start, size, 0, _RESERVED, -1, 0)) == start:
                    taken[-1:] = [
                        (there, start - there),
                        (start + size, there + length - start - size),
                    ]
                    return start
                call_own("munmap", here, size)
            raise CudaError("OUT_OF_MEMORY")
        finally:
            for start, length in taken:
                if length:
                    self._program.call(link, "munmap", start, length)

    def release(self, link: Link, start: int, size: int) -> None:
        self._program.call(link, "munmap", start, size)
        call_own("munmap", start, size)

    def open_there(self, link: Link, descriptor: int) -> int:
        """Gives the program a descriptor for one of the helper's files."""
        path, flags = f"/proc/{os.getpid()}/fd/{descriptor}", os.O_RDWR | os.O_CLOEXEC
        opened = ctypes.c_int(self._program.call_on_text(link, "open", path, flags)).value
        if opened < 0:
            raise CudaError("OPERATING_SYSTEM", why=f"the program cannot open {path}")
        return opened

    def map(self, link: Link, start: int, size: int, descriptor: int, offset: int) -> None:
        """Within a reserved range. As with CUDA, a forked child does not inherit it."""
        flags, there = mmap.MAP_SHARED | _MAP_FIXED, self.open_there(link, descriptor)
        mapped = self._program.call(link, "mmap", start, size, READ_WRITE, flags, there, offset)
        self._program.call(link, "close", there)
        require(
            mapped == call_own("mmap", start, size, READ_WRITE, flags, descriptor, offset) == start
        )
        for advice in (mmap.MADV_DONTFORK, mmap.MADV_DONTDUMP):
            self._program.call(link, "madvise", start, size, advice)
        call_own("madvise", start, size, mmap.MADV_DONTDUMP)

    def unmap(self, link: Link, start: int, size: int) -> None:
        """The range stays reserved."""
        self._program.call(link, "mmap", start, size, 0, _RESERVED | _MAP_FIXED, -1, 0)
        call_own("mmap", start, size, 0, _RESERVED | _MAP_FIXED, -1, 0)


class Zone:
    """A part of the arena. A freed address is not used again soon, so a stale pointer faults."""

    def __init__(self, start: int, size: int) -> None:
        self.range = range(start, start + size)
        self._heap = Heap(start + GRAIN, size - GRAIN, GRAIN)
        self._resting = deque[int]()
        self._lock = threading.Lock()

    def allocate(self, size: int) -> int:
        with self._lock:
            while len(self._resting) > REMEMBERED:
                self._heap.free(self._resting.popleft())
            while not (address := self._heap.allocate(size + GRAIN)) and self._resting:
                self._heap.free(self._resting.popleft())
        require(address, "OUT_OF_MEMORY")
        return address

    def free(self, address: int, size: int) -> None:
        """It takes no lock, since the garbage collector may call it at any time."""
        self.discard(address, size)
        self._resting.append(address)

    @staticmethod
    def discard(address: int, size: int) -> None:
        """Gives back the pages that lie wholly within the bytes, which then read as zeros."""
        first, end = whole_pages(address), (address + size) // PAGE * PAGE
        if first < end:
            call_own("madvise", first, end - first, mmap.MADV_REMOVE)

    @staticmethod
    def clear(address: int, size: int) -> None:
        head, tail = min(-address % PAGE, size), min((address + size) % PAGE, size)
        ctypes.memset(address, 0, head)
        ctypes.memset(address + size - tail, 0, tail)
        Zone.discard(address, size)

    def zeros(self, size: int) -> Bytes:
        """Memory that lasts as long as its array does."""
        self.clear(address := self.allocate(size), size)
        memory = (ctypes.c_uint8 * size).from_address(address)
        weakref.finalize(memory, self.free, address, size).atexit = False
        return np.frombuffer(memoryview(memory).cast("B"), np.uint8)


class Arena:
    """One sparse file. The program can touch the `host` zone, and not those before it.

    Its own allocations on the device are in `blocks`. That is the `device` zone, unless it is to
    have a shadow: then it is one of its own, and is followed by room for that.
    """

    def __init__(self, program: Program, link: Link, zone_bytes: int, has_shadow: bool) -> None:
        size = zone_bytes * (4 if has_shadow else 2)
        self._program, self.addresses = program, Addresses(program)
        self.descriptor = os.memfd_create("warplift")
        os.fchmod(self.descriptor, 0o600)
        os.ftruncate(self.descriptor, size)
        self.start = self.addresses.reserve(link, size)
        self.range = range(self.start, self.start + size)
        self.addresses.map(link, self.start, size, self.descriptor, 0)
        program.set_state(link, State.ARENA, self.addresses.open_there(link, self.descriptor))
        self.device = Zone(self.start, zone_bytes)
        self.blocks = Zone(self.start + zone_bytes, zone_bytes) if has_shadow else self.device
        self.host = Zone(self.start + size - zone_bytes, zone_bytes)
        self.device_range = range(self.start, self.host.range.start)
        self.expose_device(link, False)
        self._constants: dict[bytes, int] = {}

    def expose_device(self, link: Link, exposed: bool) -> None:
        """Kernels that run in the program need it. Otherwise a host's access is a crash."""
        size = len(self.device_range)
        self._program.call(link, "mprotect", self.start, size, READ_WRITE * exposed)

    def constant(self, data: bytes) -> int:
        """An address at which the program can read the bytes, and a zero after them, for ever."""
        if data not in self._constants:
            self._constants[data] = self.host.allocate(len(data) + 1)
            ctypes.memmove(self._constants[data], data + b"\0", len(data) + 1)
        return self._constants[data]
