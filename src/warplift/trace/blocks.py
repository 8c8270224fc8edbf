"""Puts lines that come in the order in which they ran into a trace's: by block, and then by warp.

A warp's count of lines comes before them, so a block is written only when it has ended. Whatever
must wait goes to a temporary file, which keeps the memory small however long a block runs.
"""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import BinaryIO

from warplift.runtime.geometry import Extent
from warplift.targets.cpu.abi import LANES

Stretch = tuple[int, int, int, int, int]  # as compiled code has it


@dataclass(slots=True)
class _Warp:
    lines: int = 0
    exited: int = 0
    spilled: list[tuple[int, int]] = field(default_factory=list)  # offsets and sizes
    recent: list[bytes | memoryview] = field(default_factory=list)


@dataclass(slots=True)
class _Block:
    warps: list[_Warp]
    living: int


class BlockWriter:
    def __init__(
        self,
        write: Callable[[bytes], object],
        spill: BinaryIO,
        shape: tuple[Extent, Extent],
        exit_line: Callable[[int], bytes],
    ) -> None:
        """`exit_line` is for the lanes in a mask, which have run off the end of their code."""
        self._write, self._spill, self._exit_line = write, spill, exit_line
        self._grid, self._threads = shape[0], math.prod(shape[1])
        starts = range(0, self._threads, LANES)
        self._lanes = [(1 << min(self._threads - start, LANES)) - 1 for start in starts]
        self._begun: dict[int, _Block] = {}
        self._ready: list[bytes | memoryview] = []
        self._next = 0
        self._spilling: set[int] = set()  # the blocks that have text in the file
        self.lines = 0

    def add(self, text: memoryview, stretches: Iterable[Stretch]) -> None:
        """It keeps no part of `text`."""
        start, begun, touched = 0, self._begun, {}
        for number, index, end, lines, exited in stretches:
            block = touched[number] = begun.get(number) or self._begin(number)
            warp = block.warps[index]
            warp.recent.append(text[start:end])
            warp.lines += lines
            warp.exited |= exited
            block.living -= exited.bit_count()
            start = end
        while self._next in begun and not begun[self._next].living:
            self._add_block()
        self._flush()
        if not self._spilling:
            self._spill.seek(0)
        for number, block in touched.items():
            if number >= self._next:
                self._set_aside(number, block)

    def finish(self) -> None:
        while self._next < math.prod(self._grid):
            block = self._begun.get(self._next) or self._begin(self._next)
            for warp, lanes in zip(block.warps, self._lanes):
                if lanes & ~warp.exited:
                    warp.recent.append(self._exit_line(lanes & ~warp.exited))
                    warp.lines += 1
            self._add_block()
            self._flush()

    def _begin(self, number: int) -> _Block:
        block = self._begun[number] = _Block([_Warp() for _ in self._lanes], self._threads)
        return block

    def _set_aside(self, number: int, block: _Block) -> None:
        self._spilling.add(number)
        for warp in block.warps:
            if warp.recent:
                offset = self._spill.tell()
                warp.spilled.append((offset, self._spill.write(b"".join(warp.recent))))
                warp.recent.clear()
        self._spill.flush()

    def _add_block(self) -> None:
        number, (width, height, _), ready = self._next, self._grid, self._ready
        indices = number % width, number // width % height, number // (width * height)
        ready.append(b"\n#BEGIN_TB\n\nthread block = %d,%d,%d\n" % indices)
        for index, warp in enumerate(self._begun.pop(number).warps):
            ready.append(b"\nwarp = %d\ninsts = %d\n" % (index, warp.lines))
            for offset, size in warp.spilled:
                self._flush()
                self._write(os.pread(self._spill.fileno(), size, offset))
            ready += warp.recent
            self.lines += warp.lines
        ready.append(b"\n#END_TB\n")
        self._spilling.discard(number)
        self._next += 1

    def _flush(self) -> None:
        self._write(b"".join(self._ready))
        self._ready.clear()
