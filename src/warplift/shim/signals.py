"""The operations by which streams tell each other, and the host, how far they are."""

from __future__ import annotations

import time
from dataclasses import dataclass

from warplift.runtime.streams import Record, Stream
from warplift.shim.driver import Driver
from warplift.shim.graph import Operation
from warplift.shim.objects import Event

RECORDED, REACHED = range(2)  # the counts of an event that processes share
_PAUSE = 0.0005  # seconds between looks at those


@dataclass
class RecordEvent(Operation):
    type = "EVENT_RECORD"
    event: Event

    def submit(self, stream: Stream) -> None:
        if (counts := self.event.counts) is not None:
            counts[RECORDED] = number = counts[RECORDED] + 1

            def reach() -> None:
                counts[REACHED] = max(counts[REACHED], number)

            stream.submit(reach, cleans_up=True)
        self.event.record, self.event.captured = Record(stream), None


@dataclass
class WaitEvent(Operation):
    type = "WAIT_EVENT"
    event: Event

    def submit(self, stream: Stream) -> None:
        if (counts := self.event.counts) is not None:
            number = counts[RECORDED]

            def wait() -> None:
                while counts[REACHED] < number and not stream.group.failed:
                    time.sleep(_PAUSE)
                if stream.group.ordering:
                    stream.group.ordering.follow_started()

            stream.submit(wait)
        elif self.event.record:
            stream.follow(self.event.record.point)


@dataclass
class HostCall(Operation):
    type = "HOST"
    driver: Driver
    function: int
    data: int

    def submit(self, stream: Stream) -> None:
        stream.submit(lambda: call_from_stream(self.driver, self.function, self.data))


def call_from_stream(driver: Driver, function: int, *args: int) -> None:
    """The function may tell the host that the stream has come so far, or wait for it."""
    if ordering := driver.memory.ordering:
        ordering.tell_host([ordering.current])
    driver.call_back(function, *args)
    if ordering:
        ordering.follow_host()
