"""The device model: a context, with its memory, its heap and its streams."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from typing import Protocol

from warplift import forks
from warplift.runtime.arguments import address_of
from warplift.runtime.heap import HEAP_BYTES, Heap
from warplift.runtime.memory import Allocation, Bytes, Memory
from warplift.runtime.streams import Streams
from warplift.runtime.unwritten import Unwritten
from warplift.targets.cpu.host import MachineCode


class Stoppable(Protocol):
    def stop(self) -> None: ...


def write_to_stdout(data: bytes) -> None:
    """What is not text, such as half of a character, goes out as its bytes wherever it can."""
    try:
        sys.stdout.write(data.decode())
    except UnicodeError:
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.flush()
            sys.stdout.buffer.write(data)
        else:
            sys.stdout.write(data.decode(errors="replace"))
    sys.stdout.flush()


class Context:
    """Each unit that `load` opens has one. Under `exec`, a program's contexts share one memory."""

    def __init__(
        self, memory: Memory | None = None, write: Callable[[bytes], None] = write_to_stdout
    ) -> None:
        self.memory = memory or Memory()
        self.write = write  # takes what kernels print
        self.streams = Streams(self.fail, self.memory.ordering)
        self.failure: Exception | None = None  # of work in a stream; nothing runs after it
        self.running: set[Stoppable] = set()
        self.launch_numbers = itertools.count(1)
        self.heap_bytes = HEAP_BYTES
        self.heap_memory: Bytes | None = None
        self._heap: Heap | None = None
        self._blocks: dict[int, Allocation] = {}
        self._lock = forks.lock()

    def complain(self, line: str) -> None:
        """Takes what CUDA prints for a failed assertion. The fault itself says as much."""

    def load_code(self, code: bytes) -> MachineCode:
        return MachineCode(code)

    def new_heap_memory(self) -> Bytes:
        return self.memory.zeros(self.heap_bytes)

    def watch_heap(self) -> None:
        """For a launch that is sanitized alone. What earlier ones allocated counts as written."""
        self.heap()
        assert self.heap_memory is not None
        with self._lock:
            unwritten = self.memory.unwritten
            if not unwritten or unwritten.range.start != address_of(self.heap_memory):
                unwritten = Unwritten.beside(self.heap_memory, self.memory.zeros)
            for block in self._blocks.values():
                unwritten.define(block.address, block.size)
            self.memory.unwritten = unwritten

    def heap(self) -> Heap:
        with self._lock:
            if self._heap is None:
                if self.heap_memory is None:
                    self.heap_memory = self.new_heap_memory()
                self._heap = Heap(address_of(self.heap_memory), self.heap_memory.size)
            return self._heap

    def allocate(self, size: int) -> int:
        """A kernel's `malloc`. Gives 0 if there is no room."""
        with self._lock:
            if address := self.heap().allocate(size):
                self._blocks[address] = Allocation("a block of the heap", address, size)
                if self.memory.unwritten:
                    self.memory.unwritten.start_again(address, size)
                self.memory.add(self._blocks[address])
            return address

    def free(self, address: int) -> bool:
        with self._lock:
            if address in self._blocks:
                self.memory.remove(self._blocks.pop(address))
            return self.heap().free(address)

    def clear_heap(self) -> None:
        """It keeps its address."""
        for address in list(self._blocks):
            self.free(address)
        if self._heap and self.heap_memory is not None:
            self.heap_memory.fill(0)
        self._heap = None

    def fail(self, error: Exception) -> None:
        """Stops the other streams' kernels too, which may be waiting for the one that failed."""
        with self._lock:
            self.failure = self.failure or error
            self.streams.failed = True
        for launch in list(self.running):
            launch.stop()

    def recover(self) -> None:
        with self._lock:
            self.failure, self.streams.failed = None, False

    def close(self) -> None:
        self.heap_memory = None
        self.clear_heap()
        self.streams.legacy.close()
