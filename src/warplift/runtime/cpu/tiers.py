"""A kernel's machine code: quickly compiled at first, and optimised once it proves worth it.

Both come from one text, so they give the same results and work in the same memory.
"""

from __future__ import annotations

import contextvars
import os
import warnings
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from warplift import forks
from warplift.errors import InputError, UnsupportedError
from warplift.runtime.threads import Task
from warplift.targets.cpu.handover import with_ways_in, with_ways_out
from warplift.targets.cpu.host import MachineCode, cached_object_code, object_code, quick_code

OPTIMISE_VARIABLE = "WARPLIFT_OPTIMISE"
_WORTH_OPTIMISING = 0.1  # seconds in short launches
_USUAL_BYTES = 64 << 10  # of a kernel's text, which LLVM optimises in half a second
_LAUNCH_SECONDS = 200e-6  # what each counts as besides, so that many tiny ones add up


def when_to_optimise() -> str:
    when = os.environ.get(OPTIMISE_VARIABLE) or "hot"
    if when not in ("hot", "always", "never"):
        raise InputError(f"{OPTIMISE_VARIABLE} is {when!r}; write hot, always or never")
    return when if os.uname().machine == "x86_64" else "always"


class Object(NamedTuple):
    code: bytes
    source: bytes = b""  # compressed, if the code may yet be optimised
    source_bytes: int = 0  # before it was compressed
    is_due: bool = False  # it has been slow in a launch, so is not to run another

    @classmethod
    def of(cls, text: str, for_small_launch: bool) -> Object:
        when = when_to_optimise()
        if when == "never":
            return cls(quick_code(with_ways_out(text)))
        if when == "always" or not for_small_launch:
            return cls(object_code(text))
        if optimised := cached_object_code(text):
            return cls(optimised)
        return cls(quick_code(with_ways_out(text)), zlib.compress(text.encode(), 1), len(text))


class Tiers:
    """`code` is the best so far. It is `provisional` while there may be better."""

    def __init__(
        self, first: Object, load: Callable[[bytes], MachineCode], keep: Callable[[Object], None]
    ) -> None:
        """`keep` is given what a later process should start with, whenever that changes."""
        self._object, self._load, self._keep = first, load, keep
        self.is_due = first.is_due
        self.cost = max(first.source_bytes / _USUAL_BYTES, 1)  # of optimising; 1 is usual
        self.code = self._first = load(first.code)  # a launch may still be running in it
        self.provisional = bool(first.source)
        self._takeover: MachineCode | None = None
        self._seconds = 0.0
        self._lock = forks.RenewedLock()

    def optimise(self) -> None:
        with self._lock:
            if self.provisional and (code := self._compile(self._text())):
                self.code = self._load(code)
                self._keep(Object(code))
            self.provisional = False

    def optimise_next_time(self) -> None:
        """For a slow launch that is over: there may never be another."""
        with self._lock:
            if self.provisional:
                self.is_due = True
                self._keep(self._object._replace(is_due=True))

    def takeover(self) -> int:
        """The address of optimised code that a running warp can go on in, or 0."""
        with self._lock:
            if not self._takeover and (code := self._compile(with_ways_in(self._text()))):
                self._takeover = self._load(code)
            return self._takeover.address if self._takeover else 0

    def count_launch(self, seconds: float = 0.0) -> None:
        """Once short launches have added up, the optimised code is made in the background."""
        before, self._seconds = self._seconds, self._seconds + seconds + _LAUNCH_SECONDS
        if before < _WORTH_OPTIMISING <= self._seconds:
            Task(partial(contextvars.copy_context().run, self.optimise))

    def _text(self) -> str:
        return zlib.decompress(self._object.source).decode()

    def _compile(self, text: str) -> bytes | None:
        try:
            return object_code(text)
        except UnsupportedError as reason:
            warnings.warn(f"a kernel goes on unoptimised: {reason}", stacklevel=1)
            return None
