"""Copies and fills of one to three dimensions, and the other operations on memory."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.runtime.arguments import address_of
from warplift.runtime.streams import Stream
from warplift.runtime.unwritten import Span
from warplift.shim.driver import Driver
from warplift.shim.graph import Operation
from warplift.shim.link import Link
from warplift.shim.objects import Block, Kind
from warplift.shim.status import CudaError, require

_LONGEST_PAUSE = 0.001  # seconds between looks at a value that a stream waits for


class Size(NamedTuple):
    width: int  # in bytes
    height: int = 1
    depth: int = 1

    @property
    def bytes(self) -> int:
        return self.width * self.height * self.depth


class Corner(NamedTuple):
    """Where in an array a copy starts."""

    array: int  # its handle
    x: int  # in bytes
    y: int
    z: int
    texel_bytes: int


class Box(NamedTuple):
    """Where the rows of a copy lie."""

    address: int
    pitch: int = 0
    layer_pitch: int = 0
    corner: Corner | None = None

    @classmethod
    def dense(cls, address: int, size: Size) -> Box:
        return cls(address, size.width, size.width * size.height)

    def span(self, size: Size) -> int:
        return (size.depth - 1) * self.layer_pitch + (size.height - 1) * self.pitch + size.width

    def is_dense(self, size: Size) -> bool:
        return self.span(size) == size.bytes

    def as_span(self, size: Size) -> Span:
        return Span(self.address, size[::-1], (self.layer_pitch, self.pitch, 1))

    def view(self, size: Size, item: int = 1) -> NDArray[Any]:
        memory = (ctypes.c_uint8 * self.span(size)).from_address(self.address)
        shape = size.depth, size.height, size.width // item
        strides = self.layer_pitch, self.pitch, item
        return np.ndarray(shape, f"u{item}", memoryview(memory), strides=strides)


class Place(Enum):
    DEVICE = "device"
    SHARED = "shared"  # pinned or managed, so that both processes have it
    REGISTERED = "registered"  # this and the next are only in the program
    PAGEABLE = "pageable"

    @property
    def is_foreign(self) -> bool:
        return self in (Place.REGISTERED, Place.PAGEABLE)


def place_of(driver: Driver, box: Box, size: Size, writes: bool, must_know: bool = False) -> Place:
    """Checks that the box lies within one allocation, or else is ordinary memory of the host's."""
    start, end, memory = box.address, box.address + box.span(size), driver.memory
    verb = "write" if writes else "read"
    found = driver.allocator.find(start)
    if found is None:
        if start in driver.arena.range and (freed := memory.find_freed(start)):
            raise CudaError(why=f"use after free: a call would {verb} {freed.name}")
        require(start and not must_know and start not in driver.arena.range and end < 1 << 47)
        return Place.PAGEABLE
    last = found
    while not last.holds(end - 1):  # neighbouring mappings of virtual memory are one range
        following = memory.find(last.address + last.size)
        if not all(isinstance(x, Block) and x.kind is Kind.MAPPED for x in (last, following)):
            if found.foreign and not must_know:
                return Place.PAGEABLE
            where = f"{end - start} bytes at byte {start - found.address} of {found.name}"
            raise CudaError(why=f"a call would {verb} {where}, which has {found.size}")
        assert following
        last = following
    if found.foreign:
        return Place.REGISTERED
    return Place.SHARED if start in driver.arena.host.range else Place.DEVICE


def _check_live(driver: Driver, box: Box, place: Place | None) -> None:
    """A graph, or another stream, may come to its memory after that has been freed."""
    if place in (Place.DEVICE, Place.SHARED) and not driver.memory.find(box.address):
        freed = driver.memory.find_freed(box.address)
        what = freed.name if freed else f"{box.address:#x}"
        driver.journal.fault("", f"use after free: a stream copies or fills {what}")
        raise CudaError("ILLEGAL_ADDRESS")


@dataclass
class Copy(Operation):
    type = "MEMCPY"
    driver: Driver
    target: Box
    source: Box
    size: Size
    target_place: Place
    source_place: Place
    staged: Any = None  # it holds a copy of the source that was made at the call

    @property
    def needs_program(self) -> bool:
        return self.target_place.is_foreign or self.source_place.is_foreign

    def submit(self, stream: Stream) -> None:
        stream.submit(self._run_in_stream)

    def _run_in_stream(self) -> None:
        if self.size.bytes:
            _check_live(self.driver, self.target, self.target_place)
            _check_live(
                self.driver, self.source, self.source_place if self.staged is None else None
            )
        self.announce()
        if not self.needs_program:
            self.run(None)
            return
        with self.driver.program.agent() as link:
            self.run(link)

    def announce(self) -> None:
        """To the sanitizer or the tracer, just before it runs."""
        tracer, sanitizer, size = self.driver.tracer, self.driver.sanitizer, self.size
        from_host = self.source_place is not Place.DEVICE or self.staged is not None
        to_host = self.target_place is not Place.DEVICE
        if tracer and size.bytes and from_host and not to_host:
            tracer.copied(self.target.as_span(size))
        if sanitizer and size.bytes:
            sanitizer.copied(self.target.as_span(size), self.source.as_span(size), to_host)

    def stage(self, link: Link) -> Copy:
        """The same copy, from what the program's memory holds now."""
        staged = self.driver.arena.device.zeros(self.size.bytes)
        source = Box.dense(address_of(staged), self.size)
        self._move(link, source, self.source, True)
        places = self.target_place, Place.DEVICE
        return Copy(self.driver, self.target, source, self.size, *places, staged)

    def run(self, link: Link | None) -> None:
        """`link` is needed if either side is only in the program."""
        size, target, source = self.size, self.target, self.source
        if not size.bytes:
            return
        if link is None or not self.needs_program:
            _copy(target, source, size)
        elif not self.source_place.is_foreign:
            if not self._is_plain(source):
                staged = self.driver.arena.device.zeros(size.bytes)
                _copy(source := Box.dense(address_of(staged), size), self.source, size)
            self._move(link, source, target, False)
        elif not self.target_place.is_foreign and self._is_plain(target):
            self._move(link, target, source, True)
        else:
            self.stage(link).run(link)

    def _is_plain(self, box: Box) -> bool:
        return box.is_dense(self.size) and box.address in self.driver.arena.range

    def _move(self, link: Link, shared: Box, own: Box, to_device: bool) -> None:
        """Between dense rows in the arena and the program's own."""
        size = Size(self.size.bytes) if own.is_dense(self.size) else self.size
        offset = shared.address - self.driver.arena.start
        for layer in range(size.depth):
            places = (
                offset + layer * size.width * size.height,
                own.address + layer * own.layer_pitch,
            )
            rows = own.pitch, size.width, size.height
            if not self.driver.program.call(link, "move_rows", to_device, *places, *rows):
                verb = "read" if to_device else "write"
                why = f"a copy cannot {verb} {own.span(self.size)} bytes at {own.address:#x}"
                raise CudaError(why=why)


def _copy(target: Box, source: Box, size: Size) -> None:
    if target.is_dense(size) and source.is_dense(size):
        ctypes.memmove(target.address, source.address, size.bytes)
    else:
        target.view(size)[...] = source.view(size)


@dataclass
class Fill(Operation):
    type = "MEMSET"
    driver: Driver
    target: Box
    size: Size
    value: int
    item: int  # the value's bytes
    place: Place

    def submit(self, stream: Stream) -> None:
        stream.submit(self._run)

    def _run(self, is_signal: bool = False) -> None:
        """A signal is a word that is meant for work which is running."""
        size, item, sanitizer = self.size, self.item, self.driver.sanitizer
        if not size.bytes:
            return
        _check_live(self.driver, self.target, self.place)
        if sanitizer:
            (sanitizer.define if is_signal else sanitizer.filled)(self.target.as_span(size))
        if not self.place.is_foreign:
            self.target.view(size, item).fill(self.value % (1 << 8 * item))
            return
        staged = self.driver.arena.device.zeros(size.bytes)
        staged.view(f"u{item}").fill(self.value % (1 << 8 * item))
        source = Box.dense(address_of(staged), size)
        with self.driver.program.agent() as link:
            Copy(self.driver, self.target, source, size, self.place, Place.DEVICE).run(link)


class WordAccess(NamedTuple):
    address: int
    size: int
    value: int
    test: str | None  # what the stream waits for; None if it writes the value


@dataclass
class WordAccesses(Operation):
    """A stream's own reads and writes of single words."""

    type = "BATCH_MEM_OP"
    driver: Driver
    accesses: Sequence[WordAccess] = field(default_factory=list)

    def submit(self, stream: Stream) -> None:
        stream.submit(lambda: self._run(stream))

    def _run(self, stream: Stream) -> None:
        for access in self.accesses:
            if access.test is None:
                self._write(access)
            began = time.monotonic()
            while access.test and not self._holds(access) and not stream.group.failed:
                time.sleep(min((time.monotonic() - began) / 8, _LONGEST_PAUSE))
            if access.test and stream.group.ordering:
                stream.group.ordering.follow_started()

    def _write(self, access: WordAccess) -> None:
        box, size = Box(access.address), Size(access.size)
        place = place_of(self.driver, box, size, True, True)
        Fill(self.driver, box, size, access.value, access.size, place)._run(is_signal=True)

    def _holds(self, access: WordAccess) -> bool:
        if (data := self.driver.memory.read(access.address, access.size)) is None:
            raise CudaError("ILLEGAL_ADDRESS", why="a stream waits for a word that has been freed")
        word, value, limit = int.from_bytes(data, "little"), access.value, 1 << 8 * access.size
        return {
            "GEQ": (word - value) % limit < limit // 2,
            "EQ": word == value,
            "AND": word & value != 0,
            "NOR": word | value != limit - 1,
        }[access.test or ""]


@dataclass
class Allocate(Operation):
    """A graph's node. Its memory has the same address in each launch."""

    type = "MEM_ALLOC"
    driver: Driver
    block: Block

    def submit(self, stream: Stream) -> None:
        self.block.is_freed, self.block.was_launched = False, True
        stream.submit(self._run)

    def _run(self) -> None:
        if self.driver.memory.find(self.block.address) is not self.block:
            self.driver.allocator.make_live(self.block)


@dataclass
class Free(Operation):
    type = "MEM_FREE"
    driver: Driver
    block: Block

    def submit(self, stream: Stream) -> None:
        self.block.is_freed = True
        stream.submit(self._run_in_stream, cleans_up=True)

    def _run_in_stream(self) -> None:
        if self.driver.sanitizer:
            self.driver.sanitizer.freeing(self.block)
        self.run()

    def run(self) -> None:
        if self.driver.memory.find(self.block.address) is self.block:
            self.driver.allocator.free(self.block)
