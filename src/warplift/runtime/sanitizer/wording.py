"""Puts into words what the sanitizer's library has recorded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from warplift.instrument.sites import Kind, Queue, Site, Trait
from warplift.ir.ops import RANK_SHIFT, TMEM_COLUMNS
from warplift.passes.legalize.pointers import LOCAL_WINDOW, SHARED_WINDOW
from warplift.runtime.memory import Allocation
from warplift.runtime.sanitizer.findings import Address, Finding
from warplift.runtime.sanitizer.stamps import Stamp, StampFormat
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.sanitizer.records import Reason
from warplift.targets.cpu.shadow_abi import TENSOR_MEMORY_AT

_WAITS = {
    Queue.COPIES: "a cp.async.wait_group that covers its group",
    Queue.BULK_READS: "a cp.async.bulk.wait_group.read that covers its group",
    Queue.BULK_WRITES: "a cp.async.bulk.wait_group, with no .read, that covers its group",
    Queue.PRODUCTS: "a wgmma.wait_group that covers its group",
    Queue.TENSOR: "a tcgen05.commit, and a wait for that phase of its mbarrier",
    Queue.TENSOR_STORES: "a tcgen05.wait::st",
    Queue.MBARRIER: "a wait for that phase of its mbarrier",
}
_BARRIER = "a barrier with the wrong members: "
_COLLECTIVE = "a collective with the wrong members: "
_SAME_PLACE = "A GPU may hang, or let them race. All that are alive must reach the same barrier."
_SAME_MASK = "A GPU may hang, or let them race. The mask must name just the lanes that come."
_LOCAL_NAME = re.compile(r"_ZZ.*E(\d+)([A-Za-z_]\w*)")  # a C++ function's own variable, mangled

# For each reason that needs no more than its row: a kind, the problem, and what would prevent it.
_WORDS = {
    Reason.UNACQUIRED: (
        Kind.RACE,
        "race after a flag that was not acquired",
        "The first was released, and the second's thread or block has read the flag. A"
        " __threadfence() after that, or a load that acquires, would order them.",
    ),
    Reason.COLLISION: (
        Kind.RACE,
        "race between the lanes of one store",
        "Only one lane's value lands. Let one lane store, or use an atomic.",
    ),
    Reason.UNFINISHED: (
        Kind.HAZARD,
        "race with asynchronous work: a product's result is used before its wait",
        f"It is ready only after {_WAITS[Queue.PRODUCTS]}.",
    ),
    Reason.BEFORE_START: (
        Kind.RACE,
        "race with the start of another block",
        "That block may not have started yet. A cluster.sync() before this would order them.",
    ),
    Reason.AFTER_EXIT: (
        Kind.RACE,
        "race with the exit of another block",
        "That block may have exited already. A cluster.sync() before it exits would order them.",
    ),
    Reason.NOT_MEMBER: (
        Kind.MEMBERS,
        _COLLECTIVE + "its mask, {:#010x}, leaves out a lane that runs it",
        _SAME_MASK,
    ),
    Reason.OTHER_MASK: (
        Kind.MEMBERS,
        _COLLECTIVE + "its mask, {:#010x}, names a lane that gives another mask",
        _SAME_MASK,
    ),
    Reason.SKIPPED_COLLECTIVE: (
        Kind.MEMBERS,
        _COLLECTIVE + "its mask, {:#010x}, names a lane that goes past it",
        _SAME_MASK + " Take it from a __ballot_sync() before the branch.",
    ),
    Reason.OTHER_BARRIER: (
        Kind.MEMBERS,
        _BARRIER + "threads diverge, and wait at different ones",
        _SAME_PLACE,
    ),
    Reason.SKIPPED_BARRIER: (
        Kind.MEMBERS,
        _BARRIER + "threads diverge, and some go past it",
        _SAME_PLACE,
    ),
    Reason.OTHER_COUNT: (
        Kind.MEMBERS,
        _BARRIER + "the second gives it {} threads, and the first another number",
        "They race to open it. All who meet at a barrier must give the same count.",
    ),
    Reason.CROWDED_BARRIER: (
        Kind.MEMBERS,
        _BARRIER + "more than its {} threads come at once, and race for its places",
        "Count all that come, or give each group a barrier of its own.",
    ),
}


class Wording:
    def __init__(self, format: StampFormat, allocations: Sequence[Allocation]) -> None:
        self._format, self._allocations = format, allocations

    def findings(self, rows: Iterable[Any]) -> list[Finding]:
        """In the order of their sites. The copies of an unrolled line are one finding."""
        merged: dict[object, Finding] = {}
        for row in sorted(rows, key=lambda row: int(row["key"])):
            first = merged.setdefault((finding := self._finding(row)).key, finding)
            if first is not finding:
                merged[finding.key] = replace(first, count=first.count + finding.count)
        return list(merged.values())

    def _finding(self, row: Any) -> Finding:
        reason, format = Reason(row["reason"]), self._format
        both = [int(row[name]) for name in ("first", "second") if row[name]]
        stamps = list(map(format.unpack, both))
        sites = list(map(format.site, stamps))
        if reason is Reason.COMPLAINT:
            kind, problem, advice = next(site.complaint for site in sites if site.complaint)
        elif reason is Reason.UNORDERED:
            kind, problem, advice = self._race(*stamps)
        else:
            kind, problem, advice = _WORDS[reason]
            problem = problem.format(row["detail"])
        address = self._address(int(row["address"]), stamps[-1], sites)
        accesses = tuple(map(format.access, both))
        return Finding(kind, problem, accesses, address, advice, int(row["count"]))

    def _race(self, first: Stamp, second: Stamp) -> tuple[Kind, str, str]:
        earlier, later = map(self._format.site, (first, second))
        if earlier.queue is not Queue.NONE:
            advice = f"The first is done only after {_WAITS[earlier.queue]}."
            if earlier.queue is not Queue.MBARRIER and first.thread != second.thread:
                advice += " A barrier after that passes it on to other threads."
            return Kind.HAZARD, "race with asynchronous work", advice
        between, advice = _remedy(first, second, earlier.traits & later.traits)
        if later.queue is Queue.NONE:
            return Kind.RACE, f"race between {between}", advice
        return Kind.HAZARD, "race with asynchronous work", advice

    def _address(self, address: int, stamp: Stamp, sites: Sequence[Site]) -> Address | None:
        if not address:
            return None
        if address >= LOCAL_WINDOW:
            return Address("the stack", address - LOCAL_WINDOW)
        if address >= SHARED_WINDOW:
            return self._shared_address(address - SHARED_WINDOW, stamp, sites)
        holder = next((each for each in self._allocations if each.holds(address)), None)
        return (
            Address(holder.name, address - holder.address) if holder else Address("memory", address)
        )

    def _shared_address(self, place: int, stamp: Stamp, sites: Sequence[Site]) -> Address:
        layout, (rank, offset) = self._format.layout, divmod(place, 1 << RANK_SHIFT)
        whose = f" of block {self._format.block(stamp.cluster, rank)}" * (layout.cluster_size > 1)
        if offset >= TENSOR_MEMORY_AT:
            lane, offset = divmod(offset - TENSOR_MEMORY_AT, 4 * TMEM_COLUMNS)
            return Address(f"lane {lane} of tensor memory{whose}", offset)
        offset -= layout.shared_origin
        for name, start, size in filter(
            None, (site.array for site in [*sites, *self._format.sites])
        ):
            if start <= offset < (layout.shared_bytes if size is None else start + size):
                return Address(f"the shared array `{_short(name)}`{whose}", offset - start)
        return Address(f"shared memory{whose}", offset)


def _short(name: str) -> str:
    found = _LOCAL_NAME.fullmatch(name)
    return found[2][: int(found[1])] if found else name


def _remedy(first: Stamp, second: Stamp, common: Trait) -> tuple[str, str]:
    """Who races, and what would have ordered them."""
    same_block = (first.cluster, first.rank) == (second.cluster, second.rank)
    if same_block and first.thread // LANES == second.thread // LANES:
        return "lanes", "A __syncwarp() between the two would order them."
    if same_block:
        return "warps", "A __syncthreads() between the two would order them."
    if common & Trait.STRONG:
        return "blocks", "Between blocks, both must be atomic for the whole device."
    if first.cluster == second.cluster:
        return "blocks", "A cluster.sync() between the two would order them."
    return "blocks", (
        "Use atomics, or order them: by the end of the kernel, a grid.sync(), or an atomic flag"
        " with a __threadfence() before it is set and after it is read."
    )
