"""The threads that kernels run in. There are as many as are ever busy at once, so that one endless
kernel holds up no other; and unlike an executor's, they do not keep the process from ending.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

_PATIENCE = 0.1  # seconds; an interrupt that no signal carries is seen only between waits
_idle: list[SimpleQueue[Task]] = []
os.register_at_fork(after_in_child=_idle.clear)


class Task:
    """Starts `work` in another thread, on the cores that this thread may use."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work, self._cores = work, os.sched_getaffinity(0)
        self._finished = False
        self._busy = threading.Lock()
        self._busy.acquire()
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="warplift", daemon=True).start()
        inbox.put(self)

    def wait(self, deadline: float = math.inf) -> bool:
        """False if `time.monotonic()` reached the deadline first."""
        while not self._finished and (left := deadline - time.monotonic()) > 0:
            self._busy.acquire(timeout=min(left, _PATIENCE))
        return self._finished

    def _run(self, inbox: SimpleQueue[Task]) -> None:
        try:
            with suppress(OSError):  # a sandbox may forbid it
                os.sched_setaffinity(0, self._cores)
            self._work()
            _idle.append(inbox)
        finally:
            self._finished = True
            self._busy.release()


def _serve(inbox: SimpleQueue[Task]) -> None:
    while True:
        inbox.get()._run(inbox)
