"""Which pieces of a program's work happen before which others, whatever order they really ran in.

Each piece is a *step* on a *timeline*: a stream, or a chain of a graph's nodes. Steps are numbered
as they are given, so a vector clock needs no entry for a timeline that the host has waited for.
"""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from warplift import forks


class Clock(NamedTuple):
    """A set of steps: all up to `floor`, and on each timeline all up to its `latest`."""

    floor: int = 0
    latest: Mapping[int, int] = {}

    def covers(self, timeline: int, number: int) -> bool:
        return number <= self.floor or number <= self.latest.get(timeline, 0)


def joined(*clocks: Clock) -> Clock:
    floor, latest = max(clock.floor for clock in clocks), dict[int, int]()
    for clock in clocks:
        for timeline, number in clock.latest.items():
            if number > latest.get(timeline, floor):
                latest[timeline] = number
    return Clock(floor, latest)


@dataclass(eq=False)
class Step:
    timeline: int
    number: int
    place: str  # for messages, as "stream 2"
    owner: object  # the streams of its context
    clock: Clock  # what happens before it; once it has started, also itself
    after: list[Step]  # whose clocks are not known until they start


class Ordering:
    """All the host's threads count as one, since the locks among them cannot be seen."""

    def __init__(self) -> None:
        self.new_timeline = itertools.count(1).__next__
        self._host, self._given = Clock(), 0
        # Of each timeline that has steps which the host has not seen end: none is before the
        # number, and the last. Also the number of the last that has started.
        self._unseen: dict[int, tuple[int, Step]] = {}
        self._started: dict[int, int] = {}
        self._floors = deque(
            [(0, 0)]
        )  # the host's, each with the steps that had been given by then
        self._current = threading.local()
        self._lock = forks.lock()

    def step(self, timeline: int, place: str, owner: object, after: Iterable[Step]) -> Step:
        with self._lock:
            self._given += 1
            step = Step(timeline, self._given, place, owner, self._host, list(after))
            first, _ = self._unseen.get(timeline, (step.number, None))
            self._unseen[timeline] = first, step
            return step

    def start(self, step: Step) -> None:
        """The calling thread is about to do it. Those that it is after have all started."""
        own = Clock(0, {step.timeline: step.number})
        step.clock, step.after = joined(step.clock, own, *(x.clock for x in step.after)), []
        self._current.step = step
        with self._lock:
            self._started[step.timeline] = step.number

    @property
    def current(self) -> Step:
        """The one that the calling thread is doing."""
        step: Step = self._current.step
        return step

    def follow_host(self) -> None:
        """The current step has waited for the host, and so for all that the host has seen end."""
        self.current.clock = joined(self.current.clock, self._host)

    def follow_started(self) -> None:
        """The current step has waited for a word in memory, which any earlier one may have set."""
        with self._lock:
            self.current.clock = joined(self.current.clock, self._host, Clock(0, self._started))

    def unseen(self, owner: object) -> list[Step]:
        """Once these are done, so is all of its work."""
        with self._lock:
            return [step for _, step in self._unseen.values() if step.owner is owner]

    def tell_host(self, steps: Iterable[Step]) -> None:
        """The host has seen that these are done."""
        with self._lock:
            host = joined(self._host, *(step.clock for step in steps))
            for timeline, (first, last) in list(self._unseen.items()):
                if host.covers(timeline, last.number):
                    del self._unseen[timeline]
                    self._started.pop(timeline, None)
                else:
                    self._unseen[timeline] = max(first, host.latest.get(timeline, 0) + 1), last
            floor = min((first - 1 for first, _ in self._unseen.values()), default=self._given)
            self._host = joined(host, Clock(floor))
            if self._floors[-1][0] < floor:
                self._floors.append((floor, self._given))
            while len(self._floors) > 1 and self._floors[1][1] <= floor:
                self._floors.popleft()

    @property
    def settled(self) -> int:
        """The steps up to this number happen before all that have yet to end."""
        with self._lock:
            return self._floors[0][0]
