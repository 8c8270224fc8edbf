"""What `--sanitize` keeps for a program: which bytes are defined, and who has touched which."""

from __future__ import annotations

import ctypes
from dataclasses import replace

import numpy as np

from warplift.binary.names import demangle
from warplift.instrument.definedness.complaints import LEFT_ON_DEVICE
from warplift.instrument.sites import Kind as Sort
from warplift.instrument.sites import Trait
from warplift.runtime.memory import Allocation, Bytes, Memory
from warplift.runtime.ordering import Ordering
from warplift.runtime.sanitizer.findings import Access, Finding
from warplift.runtime.sanitizer.footprints import Footprint
from warplift.runtime.unwritten import Span, Unwritten
from warplift.shim.arena import Arena, Zone
from warplift.shim.objects import Block, Kind
from warplift.shim.report import Journal
from warplift.shim.stream_races import StreamRaces, address_in
from warplift.targets.cpu.sanitizer.library import library
from warplift.targets.cpu.shadow_abi import RUN
from warplift.targets.cpu.shadow_memory import COMPUTED, COPIED, PATTERN, VALID

_MOST_PATTERNED = 256 << 20  # larger managed allocations count as written, and so stay sparse
_OWNED = (Kind.DEVICE, Kind.MANAGED, Kind.PINNED)


class Sanitizer:
    """Streams' threads call it, each for the step that it is doing."""

    def __init__(self, memory: Memory, arena: Arena, journal: Journal) -> None:
        self._memory, self._journal, tracked = memory, journal, arena.blocks.range
        self._unwritten = Unwritten(
            tracked, tracked.stop, memory.zeros, arena.host.range, Zone.clear
        )
        memory.unwritten, memory.ordering = self._unwritten, (ordering := Ordering())
        self._ordering, self._races = ordering, StreamRaces(memory, ordering)
        self._shared = arena.host.range
        self._exempt: set[Allocation] = set()  # what is written where it cannot be seen
        self._left: dict[str, Finding] = {}  # a store of garbage, by its allocation's name

    # Allocations

    def allocated(self, block: Block) -> None:
        if block.kind is Kind.MANAGED and block.size <= _MOST_PATTERNED:
            words = (ctypes.c_uint64 * -(-block.size // 8)).from_address(block.address)
            np.ctypeslib.as_array(words).fill(PATTERN)
        self._unwritten.start_again(block.address, block.size)

    def exempt(self, allocation: Allocation) -> None:
        """From now on it all counts as written."""
        if allocation not in self._exempt:
            self._exempt.add(allocation)
            self._unwritten.define(allocation.address, allocation.size)

    def freeing(self, block: Block) -> None:
        """In a stream, which must be ordered after all that use it."""
        self._touch("", Span.dense(block.address, block.size), True, "free")

    def freed(self, block: Block) -> None:
        self._unwritten.forget(block.address, block.size)
        self._races.forget(block)
        self._exempt.discard(block)
        self._left.pop(block.name, None)

    def note_leaks(self, context: object = None) -> None:
        """Those of a context that is ending, or else of the whole program."""
        blocks = [x for x in self._memory if isinstance(x, Block) and x.kind in _OWNED]
        kept = [x for x in blocks if not x.is_freed and context in (None, x.context)]
        self._journal.leaks([(x.name, x.size) for x in sorted(kept, key=lambda x: x.id)])

    # Kernels

    @staticmethod
    def prepare() -> None:
        """Compiles in the launching call, since the program may not wait for its stream."""
        library()

    def launched(self, kernel: str, findings: list[Finding], footprint: Footprint | None) -> None:
        name = demangle(kernel).partition("(")[0] or demangle(kernel)
        for finding in findings:
            if finding.problem != LEFT_ON_DEVICE.problem:
                self._journal.finding(kernel, finding)
            elif finding.address:
                accesses = tuple(replace(access, work=name) for access in finding.accesses)
                self._left[finding.address.array] = replace(finding, accesses=accesses)
        if footprint and self._waited_for_host(footprint):
            self._ordering.follow_host()
        for finding in self._races.add(name, footprint) if footprint else ():
            self._journal.finding("", finding)

    def _waited_for_host(self, footprint: Footprint) -> bool:
        polled = footprint.runs["start"][footprint.runs["traits"] & int(Trait.POLLS) != 0]
        return bool(((polled >= self._shared.start) & (polled < self._shared.stop)).any())

    def launched_unseen(self) -> None:
        """It may have written anything."""
        self._journal.say("kernels are not sanitized while host memory is registered")
        for allocation in self._memory:
            self.exempt(allocation)

    # Copies, sets and cuBLAS

    def copied(self, target: Span, source: Span, to_host: bool) -> None:
        self._touch("", source, False, "copy's read")
        self._touch("", target, True, "copy's write")
        given, taken = self._unwritten.of(source), self._unwritten.of(target)
        if given is not None and to_host:
            self._check_output(source, given)
        if taken is not None and (into := self._memory.find(target.address)) not in self._exempt:
            taken[...] = VALID if given is None else given
            if into and (origin := self._memory.find(source.address)) and origin.name in self._left:
                self._left[into.name] = self._left[origin.name]

    def _check_output(self, source: Span, shadow: Bytes) -> None:
        """What nothing has written may be padding, or a part that the program will not look at."""
        if shadow.min() == VALID or not (stored := (shadow == COPIED) | (shadow == COMPUTED)).any():
            return
        address = address_in(self._memory, source.address_at(int(stored.argmax())))
        left = self._left.get(address.array) if address else None
        copy = Access("copy to the host", work=self._ordering.current.place)
        problem = "an uninitialised value that a kernel stored reaches the host"
        accesses = copy, *(left.accesses if left else ())
        self._journal.finding("", Finding(Sort.UNINITIALISED, problem, accesses, address))

    def filled(self, target: Span) -> None:
        self._touch("", target, True, "memset")
        self.define(target)

    def define(self, target: Span, where: Bytes | bool = True) -> None:
        if (shadow := self._unwritten.of(target)) is not None:
            np.copyto(shadow, VALID, where=np.asarray(where, bool))

    def used(self, function: str, operand: str, span: Span, writes: bool) -> None:
        """For an operand of cuBLAS that is used whole. All that it reads goes into its result."""
        self._touch(function, span, writes, f"{'write' if writes else 'read'} of {operand}")
        shadow = None if writes else self._unwritten.of(span)
        if shadow is not None and shadow.min() != VALID:
            address = address_in(self._memory, span.address_at(int((shadow != VALID).argmax())))
            read = Access(f"read of {operand}", work=function)
            problem = "the output depends on an uninitialised value"
            self._journal.finding(function, Finding(Sort.UNINITIALISED, problem, (read,), address))

    def _touch(self, name: str, span: Span, writes: bool, action: str) -> None:
        if not self._memory.find(span.address):
            return
        starts, size = span.rows()
        runs, access = np.zeros(starts.size, RUN), Access(action)
        runs["start"], runs["end"], runs["traits"] = starts, starts + size, Trait.WRITES * writes
        for finding in self._races.add(name, Footprint(runs, lambda *_: access)):
            self._journal.finding("", finding)
