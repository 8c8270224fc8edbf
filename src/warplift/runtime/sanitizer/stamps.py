"""How a launch's stamps are laid out, and what one says."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from warplift.errors import UnsupportedError
from warplift.instrument.sites import Queue, Site, Watch
from warplift.runtime.geometry import Extent
from warplift.runtime.sanitizer.findings import Access, Index
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.sanitizer.records import MOST_MBARRIER_CHANNELS, THREAD_AT, Part

_STAMP_BITS, _FEWEST_TIME_BITS, _MOST_TIME_BITS = 63, 4, 30


class Stamp(NamedTuple):
    """Its fields are the `Part`s."""

    thread: int
    site: int
    time: int
    channel: int
    rank: int
    cluster: int


def _bits_for(count: int) -> int:
    return (max(count, 1) - 1).bit_length()


def _coordinates(number: int, extent: Extent) -> Index:
    x, y, _ = extent
    return number % x, number // x % y, number // (x * y)


def channels_of(watch: Watch) -> list[int]:
    """For each queue, or -1 if no site uses it. The first mbarrier's comes last."""
    used, numbers = {Queue.NONE, Queue.MBARRIER, *(x.queue for x in watch.sites)}, itertools.count()
    return [next(numbers) if queue in used else -1 for queue in Queue]


class StampFormat:
    """Time gets the bits that the launch's threads and the kernel's sites leave."""

    def __init__(self, layout: Layout, watch: Watch, grid: Extent) -> None:
        self.layout, self.sites, self.channels = layout, watch.sites, channels_of(watch)
        x, y, z = (size // step for size, step in zip(grid, layout.cluster))
        self.grid_of_clusters = x, y, z
        has_mbarriers = any(site.queue is Queue.MBARRIER for site in watch.sites)
        self.mbarrier_channels = MOST_MBARRIER_CHANNELS * has_mbarriers
        channels = self.channels[Queue.MBARRIER] + self.mbarrier_channels
        counts = layout.warps * LANES, len(watch.sites), 1, channels, layout.cluster_size, x * y * z
        self.widths = list(map(_bits_for, counts))
        self.widths[Part.TIME] = min(_STAMP_BITS - THREAD_AT - sum(self.widths), _MOST_TIME_BITS)
        if self.widths[Part.TIME] < _FEWEST_TIME_BITS:
            raise UnsupportedError(f"{math.prod(grid):,} blocks are too many for the sanitizer")
        self.starts = list(itertools.accumulate(self.widths[:-1], initial=THREAD_AT))
        self.masks = [(1 << width) - 1 for width in self.widths]

    def bits_of(self, *parts: Part) -> int:
        return sum(self.masks[part] << self.starts[part] for part in parts)

    def unpack(self, bits: int) -> Stamp:
        return Stamp(*(bits >> start & mask for start, mask in zip(self.starts, self.masks)))

    def site(self, stamp: Stamp) -> Site:
        return self.sites[stamp.site]

    def block(self, cluster: int, rank: int) -> Index:
        corner, shape = _coordinates(cluster, self.grid_of_clusters), self.layout.cluster
        x, y, z = (c * size + n for c, size, n in zip(corner, shape, _coordinates(rank, shape)))
        return x, y, z

    def access(self, bits: int, names_thread: bool = True) -> Access:
        site = self.site(stamp := self.unpack(bits))
        if not names_thread:
            return Access(site.action, site.instruction, site.source)
        who = _coordinates(stamp.thread, self.layout.block), self.block(stamp.cluster, stamp.rank)
        return Access(site.action, site.instruction, site.source, *who)
