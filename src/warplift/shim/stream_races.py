"""Finds work in different streams that touches the same bytes with nothing to order it."""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from warplift.instrument.sites import Kind, Trait
from warplift.runtime.memory import Allocation, Memory
from warplift.runtime.ordering import Ordering, Step, joined
from warplift.runtime.sanitizer.findings import Address, Finding
from warplift.runtime.sanitizer.footprints import Footprint, Runs

# Of the work that one stream has done in one allocation, and that the host has not waited for.
_MOST_KEPT, _MOST_RUNS = 256, 1 << 20
_ADVICE = "A cudaStreamWaitEvent() between the two would order them, as would a wait by the host."


@dataclass(eq=False)
class _Work:
    name: str
    step: Step
    footprint: Footprint

    def __str__(self) -> str:
        return f"{self.name} in {self.step.place}" if self.name else self.step.place


@dataclass
class _Visit:
    """The least ranges that hold what it touched in an allocation, and what it wrote there."""

    work: _Work
    touched: range
    written: range

    def may_conflict(self, other: _Visit) -> bool:
        pairs = (self.written, other.touched), (self.touched, other.written)
        return any(max(x.start, y.start) < min(x.stop, y.stop) for x, y in pairs)


class _History(deque[_Visit]):
    """Of one timeline in one allocation."""

    runs = 0

    def add(self, visit: _Visit) -> None:
        self.append(visit)
        self.runs += visit.work.footprint.runs.size
        while len(self) > _MOST_KEPT or (self.runs > _MOST_RUNS and len(self) > 1):
            self._drop_oldest()

    def drop_up_to(self, number: int) -> None:
        while self and self[0].work.step.number <= number:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        self.runs -= self.popleft().work.footprint.runs.size


def address_in(memory: Memory, address: int) -> Address | None:
    found = memory.find(address)
    return Address(found.name, address - found.address) if found else None


def _hull(runs: Runs) -> range:
    return range(int(runs["start"].min()), int(runs["end"].max())) if runs.size else range(0)


class StreamRaces:
    def __init__(self, memory: Memory, ordering: Ordering) -> None:
        self._memory, self._ordering = memory, ordering
        self._histories: dict[Allocation, dict[int, _History]] = {}
        self._lock = threading.Lock()

    def forget(self, allocation: Allocation) -> None:
        with self._lock:
            self._histories.pop(allocation, None)

    def add(self, name: str, footprint: Footprint) -> list[Finding]:
        """For the calling thread's step. Whichever of two ends last finds their race."""
        work = _Work(name, self._ordering.current, footprint)
        suspects: dict[_Work, None] = {}
        with self._lock:
            for allocation, visit in self._visits(work):
                histories = self._histories.setdefault(allocation, defaultdict(_History))
                suspects |= dict.fromkeys(self._unordered(histories, visit))
                histories[work.step.timeline].add(visit)
        for other in suspects:
            if other.footprint.signals_to(footprint):  # so what follows this follows that too
                work.step.clock = joined(work.step.clock, other.step.clock)
        return [found for other in suspects if (found := self._race(other, work))]

    def _visits(self, work: _Work) -> Iterator[tuple[Allocation, _Visit]]:
        runs, first = work.footprint.runs[work.footprint.runs["start"].argsort()], 0
        starts = np.ascontiguousarray(runs["start"])
        while first < runs.size:
            allocation, end = self._memory.find(int(starts[first])), first + 1
            if allocation:
                end = int(starts.searchsorted(np.uint64(allocation.address + allocation.size)))
                own = runs[first:end]
                written = own[own["traits"] & int(Trait.WRITES) != 0]
                yield allocation, _Visit(work, _hull(own), _hull(written))
            first = end

    def _unordered(self, histories: dict[int, _History], visit: _Visit) -> Iterator[_Work]:
        clock, settled = visit.work.step.clock, self._ordering.settled
        for timeline, history in list(histories.items()):
            history.drop_up_to(settled)
            if not history:
                del histories[timeline]
            for earlier in reversed(history):
                if clock.covers(timeline, earlier.work.step.number):
                    break
                if earlier.may_conflict(visit):
                    yield earlier.work

    def _race(self, *pair: _Work) -> Finding | None:
        """They are named in the order in which the program gave them."""
        first, second = sorted(pair, key=lambda work: work.step.number)
        a, b = first.footprint, second.footprint
        if not (conflict := a.conflict(b)) or a.signals_to(b) or b.signals_to(a):
            return None
        accesses = zip(conflict.accesses, (first, second))
        named = tuple(replace(access, work=str(work)) for access, work in accesses)
        address = address_in(self._memory, conflict.address)
        return Finding(Kind.RACE, "race between streams", named, address, _ADVICE)
