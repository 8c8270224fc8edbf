"""The global memory that a piece of work touched, for finding races between streams."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.instrument.sites import Trait
from warplift.runtime.sanitizer.findings import Access
from warplift.targets.cpu.shadow_abi import RUN

Runs = NDArray[Any]  # of `RUN`


class Conflict(NamedTuple):
    address: int
    accesses: tuple[Access, Access]
    runs: int  # how many of the other's conflict


class _Sorted:
    """Runs, which may overlap each other, by their starts."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs[np.argsort(runs["start"], kind="stable")]
        self._reach = np.maximum.accumulate(self.runs["end"])

    def meeting(self, others: _Sorted) -> tuple[Runs, Runs]:
        """Each of the others that overlaps a run here, and the first such run for each."""
        first = np.searchsorted(self._reach, others.runs["start"], "right")
        met = first < np.searchsorted(self.runs["start"], others.runs["end"])
        return self.runs[first[met]], others.runs[met]


class Footprint:
    def __init__(self, runs: Runs, describe: Callable[[int, bool], Access]) -> None:
        """`describe` takes a run's stamp, and whether it is asked about the run's first bytes."""
        self.runs, self._describe = runs, describe

    @classmethod
    def of_range(cls, address: int, size: int, writes: bool, access: Access) -> Footprint:
        """For work that is no kernel, such as a copy."""
        runs = [(address, address + size, 0, Trait.WRITES * writes)] * (size > 0)
        return cls(np.array(runs, RUN), lambda *_: access)

    def forget(self, address: int, size: int) -> None:
        """Drops what starts in memory that has been freed."""
        starts = self.runs["start"]
        self.runs = self.runs[(starts < address) | (starts >= address + size)]
        self.__dict__.pop("_classes", None)

    @cached_property
    def _classes(self) -> dict[tuple[bool, bool], _Sorted]:
        """By whether they write, and whether they are atomic for the whole device."""
        writes, wide = (self.runs["traits"] & int(x) != 0 for x in (Trait.WRITES, Trait.WIDE))
        pairs = [(a, b) for a in (True, False) for b in (False, True)]
        classes = {(a, b): self.runs[(writes == a) & (wide == b)] for a, b in pairs}
        return {key: _Sorted(runs) for key, runs in classes.items() if runs.size}

    def conflict(self, other: Footprint) -> Conflict | None:
        """The lowest byte that both touch, and one writes, unless both do so atomically."""
        meetings = [
            own.meeting(theirs)
            for (writes, wide), own in self._classes.items()
            for (they_write, they_are_wide), theirs in other._classes.items()
            if (writes or they_write) and not (wide and they_are_wide)
        ]
        if not (count := sum(own.size for own, _ in meetings)):
            return None
        own, theirs = map(np.concatenate, zip(*meetings))
        starts = np.maximum(own["start"], theirs["start"])
        address = int(starts[first := starts.argmin()])
        accesses = self._access(own[first], address), other._access(theirs[first], address)
        return Conflict(address, accesses, count)

    def signals_to(self, other: Footprint) -> bool:
        """Whether it fences and sets a flag that the other reads: they then order themselves."""
        flags = self.runs[self.runs["traits"] & int(_RELEASE) == _RELEASE]
        looks = other.runs[other.runs["traits"] & int(_LOOK) == _LOOK]
        return bool(_Sorted(flags).meeting(_Sorted(looks))[0].size)

    def _access(self, run: Any, address: int) -> Access:
        return self._describe(int(run["stamp"]), run["start"] == address)


_RELEASE, _LOOK = Trait.WIDE | Trait.RELEASES, Trait.WIDE | Trait.OBSERVES
