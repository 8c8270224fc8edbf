"""Coalesces a warp's access into *runs*: neighbouring lanes that one check and one move serve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

_MOST_RUNS = 4
_SPARSEST = 4  # a move may cover so many times the memory that its lanes use
_WIDEST = 136  # bytes for each lane, in a run that is sparse: a padded row of a tile


class Run(NamedTuple):
    first: int  # its first lane
    start: int  # its lowest address, in bytes from that lane's
    places: tuple[int, ...]  # of each lane, counted in accesses from there

    @classmethod
    def of(cls, first: int, offsets: Sequence[int], size: int) -> Run | None:
        """None unless lanes at these offsets in bytes lie near each other, and in line."""
        least = min(offsets)
        if any((offset - least) % size for offset in offsets):
            return None
        run = cls(first, least - offsets[0], tuple((offset - least) // size for offset in offsets))
        return run if run.span * size <= _WIDEST * run.lanes else None

    def owners(self, in_gaps: int) -> list[int]:
        """The lane at each place that the run covers."""
        lanes = {place: self.first + lane for lane, place in enumerate(self.places)}
        return [lanes.get(place, in_gaps) for place in range(self.span)]

    @property
    def lanes(self) -> int:
        return len(self.places)

    @property
    def span(self) -> int:
        return max(self.places) + 1

    @property
    def is_sparse(self) -> bool:
        """Such a run is checked as one, but its lanes are moved one by one."""
        return self.span > _SPARSEST * self.lanes

    @property
    def collides(self) -> bool:
        return len(set(self.places)) < self.lanes

    @property
    def contiguous(self) -> bool:
        return self.places == tuple(range(self.lanes))


def runs_at(offsets: Sequence[int], size: int, row: int) -> list[Run]:
    """For lanes at known offsets from each other. Nothing if runs are not worth it."""
    rows, sparse = range(0, len(offsets), row), list[Run]()
    for firsts in (_straight_stretches(offsets, size), [0], rows):
        if len(firsts) > _MOST_RUNS:
            continue
        ends = [*firsts[1:], len(offsets)]
        found = [Run.of(first, offsets[first:end], size) for first, end in zip(firsts, ends)]
        if len(runs := list(filter(None, found))) == len(found):
            if not any(run.is_sparse for run in runs):
                return runs
            sparse = sparse or runs
    return sparse


def _straight_stretches(offsets: Sequence[int], size: int) -> Sequence[int]:
    """The first lanes of those that are contiguous, or all at one address."""
    firsts, step = [0], None
    for lane in range(1, len(offsets)):
        distance = offsets[lane] - offsets[lane - 1]
        if distance in ((0, size) if step is None else (step,)):
            step = distance
        else:
            firsts.append(lane)
            step = None
    return firsts
