"""Streams and events. A stream's work is done in order, by a thread of its own."""

from __future__ import annotations

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from warplift import forks
from warplift.runtime.ordering import Ordering, Step

Work = Callable[[], object]
_Queue = SimpleQueue[tuple[Work, bool, Step | None] | None]


class Point(NamedTuple):
    """A place in a stream: after so many pieces of its work."""

    stream: Stream
    position: int
    steps: tuple[Step, ...] = ()  # the last that happen before it, if their order is kept

    @property
    def reached(self) -> bool:
        return self.stream.completed >= self.position

    def wait(self, seconds: float | None = None) -> bool:
        return self.reached or self.stream.wait_for(self.position, seconds)


class Streams:
    """A context's streams. The legacy one, and those that are *blocking*, wait for each other."""

    def __init__(
        self, on_failure: Callable[[Exception], None], ordering: Ordering | None = None
    ) -> None:
        """An `ordering` is told what happens before what, for the sanitizer."""
        self.on_failure, self.ordering = on_failure, ordering
        self.numbers = itertools.count(1)
        self.failed = False  # then only the work that cleans up is done
        self.lock = forks.lock()
        self.legacy = Stream(self, False, "the default stream")
        self.unfinished: set[Stream] = set()  # those that may have work
        self.ahead: set[Stream] = set()  # the blocking ones with work since the legacy one's last

    def ends(self) -> list[Point]:
        """Once these are reached, all the work that was given so far is done."""
        with self.lock:
            self.unfinished = {stream for stream in self.unfinished if not stream.end.reached}
            return [stream.end for stream in self.unfinished]


class Stream:
    def __init__(self, group: Streams, blocking: bool = True, name: str = "") -> None:
        self.group, self.blocking = group, blocking
        self.submitted = self.completed = 0
        self.noted = 0  # how often it was put after steps with no work to wait for them
        self.name = name or f"stream {next(group.numbers)}"
        self._timeline, self._side_timeline = (
            group.ordering.new_timeline() if group.ordering else 0 for _ in range(2)
        )
        self._front: dict[int, Step] = {}  # by timeline, the steps that its next one is after
        self._queue: _Queue | None = None
        self._closed = False
        self._progress = threading.Condition()
        self._wanted = math.inf  # the least count that a thread waits for
        self._after_legacy = 0  # how much of the legacy stream's work it is known to follow

    @property
    def pending(self) -> int:
        return self.submitted - self.completed

    @property
    def end(self) -> Point:
        return Point(self, self.submitted, tuple(self._front.values()))

    def submit(self, work: Work, cleans_up: bool = False) -> None:
        with self.group.lock:
            if self.blocking or self.group.ahead:
                self._follow_others()
            ordering = self.group.ordering
            self._put(work, cleans_up, self._step(ordering) if ordering else None)
            if self.blocking:
                self.group.ahead.add(self)

    def frontier(self) -> Point:
        """Its end, after what any new work in it would have to wait for."""
        with self.group.lock:
            self._follow_others()
            return self.end

    def follow(self, point: Point) -> None:
        if not point.reached:
            self.submit(point.wait, cleans_up=True)
        if point.steps:
            self.come_after(point.steps)

    # The order of steps

    def _step(self, ordering: Ordering) -> Step:
        step = ordering.step(self._timeline, self.name, self.group, self._front.values())
        self._front = {step.timeline: step}
        return step

    def _note(self, steps: Iterable[Step]) -> None:
        front = dict(self._front)  # another thread may be reading it
        for step in steps:
            if front.setdefault(step.timeline, step).number < step.number:
                front[step.timeline] = step
        self._front = front

    def come_after(self, steps: Iterable[Step]) -> None:
        """They are done before any later work in it starts. So is what waits for this stream."""
        with self.group.lock:
            self._note(steps)
            self.noted += 1
            if self.blocking:
                self.group.ahead.add(self)

    @contextmanager
    def branch(self, timeline: int, name: str, after: Iterable[Step]) -> Iterator[None]:
        """Work that is given meanwhile runs in turn, but is ordered only after those steps."""
        own = self._timeline, self.name, self._front
        self._timeline, self.name, self._front = timeline, name, {}
        self._note(after)
        try:
            yield
        finally:
            self._timeline, self.name, self._front = own

    def step_aside(self, ordering: Ordering, reached: Point) -> Step:
        """Starts a step that the calling thread does itself, in its stead."""
        step = ordering.step(self._side_timeline, self.name, self.group, reached.steps)
        ordering.start(step)
        return step

    # Its queue

    def _follow_others(self) -> None:
        legacy = self.group.legacy
        if self is legacy:
            while self.group.ahead:
                self._put_wait(self.group.ahead.pop().end)
        elif self.blocking and self._after_legacy < legacy.submitted + legacy.noted:
            self._after_legacy = legacy.submitted + legacy.noted
            self._put_wait(legacy.end)

    def _put_wait(self, point: Point) -> None:
        if not point.reached:
            self._put(point.wait, True)
        if point.steps:
            self._note(point.steps)

    def _put(self, work: Work, cleans_up: bool, step: Step | None = None) -> None:
        if self._closed:  # as by a launch that raced with the stream's destruction
            return
        if self._queue is None:
            self._queue = SimpleQueue()
            threading.Thread(target=self._serve, args=[self._queue], daemon=True).start()
        self.submitted += 1
        self.group.unfinished.add(self)
        self._queue.put((work, cleans_up, step))

    def close(self) -> None:
        """Its thread ends when the work is done."""
        with self.group.lock:
            if self._queue:
                self._queue.put(None)
                self._closed = True

    def _serve(self, queue: _Queue) -> None:
        group = self.group
        for work, cleans_up, step in iter(queue.get, None):
            if step and group.ordering:
                group.ordering.start(step)
            if cleans_up or not group.failed:
                try:
                    work()
                except Exception as error:
                    group.on_failure(error)
            del work  # it may hold memory
            self.completed += 1
            if self.completed >= self._wanted:
                with self._progress:
                    self._wanted = math.inf
                    self._progress.notify_all()

    def wait_for(self, count: int, seconds: float | None) -> bool:
        def reached() -> bool:
            self._wanted = min(self._wanted, count)
            return self.completed >= count

        with self._progress:
            return self._progress.wait_for(reached, seconds)


class Immediate(Stream):
    """For work that decides what comes next: what it submits is done at once, in its own thread."""

    def __init__(self, group: Streams) -> None:
        super().__init__(group, name="a conditional node")

    def submit(self, work: Work, cleans_up: bool = False) -> None:
        work()


class Record:
    """One recording of an event."""

    def __init__(self, stream: Stream) -> None:
        self.time = math.nan
        with stream.group.lock:
            stream.submit(partial(_stamp, self), cleans_up=True)
            self.point = stream.end


def _stamp(record: Record) -> None:
    record.time = time.perf_counter()
