"""The places in a kernel that the sanitizer's findings can name.

A probe carries its site's number. The table of sites holds no IR, so it is cached with the code.
"""

from __future__ import annotations

from enum import IntEnum, IntFlag, auto
from typing import NamedTuple

from warplift.ir.arrays import SharedArray, array_of
from warplift.ir.core import Value
from warplift.ir.op import Op, Option


class Kind(Option):
    """What sort of bug a finding is."""

    RACE = "race"
    HAZARD = "hazard"  # a race with asynchronous work
    MEMBERS = "members"  # of a barrier or a collective
    UNINITIALISED = "uninitialised"


class Trait(IntFlag):
    """What a site does, as far as races go."""

    WRITES = auto()
    UPDATES = auto()  # what it writes depends on what was there
    STRONG = auto()  # atomic or volatile, at least within its block
    WIDE = auto()  # its scope is the device or more
    OBSERVES = auto()  # it is strong, and what it reads is used
    POLLS = auto()  # a spin loop waits on what it reads
    ACQUIRES = auto()  # within its block. A fence does within its scope, and a barrier that waits
    RELEASES = auto()  # it passes on what its warp has fenced; a fence makes that ready
    INITIALISES = auto()  # an mbarrier
    ALIGNED = auto()  # a barrier that all its threads must reach at this instruction
    TOGETHER = auto()  # its warp does it as one, in order with what any of the lanes does
    VISITS = auto()  # another block's shared memory must outlast it


class Queue(IntEnum):
    """Where a site's accesses wait to be done. Each queue finishes its work in order."""

    NONE = 0
    COPIES = auto()  # cp.async
    BULK_READS = auto()  # of the source of a copy to global memory
    BULK_WRITES = auto()  # of its target
    PRODUCTS = auto()  # wgmma
    TENSOR = auto()  # tcgen05's mma, cp and shift
    TENSOR_STORES = auto()  # tcgen05.st
    MBARRIER = auto()  # copies that count their bytes off one


NO_TRAITS = Trait(0)


class Complaint(NamedTuple):
    """The words for a finding that `report` records."""

    kind: Kind
    problem: str  # as "a branch depends on an uninitialised value"
    advice: str = ""


class Site(NamedTuple):
    action: str  # for messages, as "write" or "barrier"
    instruction: str = ""
    source: str = ""  # its line, where the compiler recorded that
    array: SharedArray | None = None
    traits: Trait = NO_TRAITS
    queue: Queue = Queue.NONE
    complaint: Complaint | None = None


class Sites(list[Site]):
    def add(
        self,
        at: Value,
        action: str,
        traits: Trait = NO_TRAITS,
        queue: Queue = Queue.NONE,
        complaint: Complaint | None = None,
    ) -> int:
        """Gives the number of a new site, for the instruction that `at` came from."""
        where = at.location
        instruction, source = (f"{where.place} `{where.text}`", where.source) if where else ("", "")
        self.append(Site(action, instruction, source, array_of(at), traits, queue, complaint))
        return len(self) - 1


class Watch(NamedTuple):
    """What the sanitizer must know of a kernel while it runs."""

    sites: Sites
    regions: list[int]  # of the first sites. Those of a region are in one block or one loop
    leads: list[int]  # for each region, a bit for each that a thread can get to from there
    in_order: bool  # as the module's `shared_in_order`
    has_clocks: bool  # something other than collectives and barriers for all may order threads
    has_global_flags: bool  # it fences, and writes global memory atomically


NO_SITE = -1

REPORT = Op(
    "sanitizer.report",
    "i1 i64 i32 -> void",
    "Records its site's complaint for the lanes whose guard is true, and runs on. It takes"
    " (guard, a generic address or 0, an earlier site of the same thread or NO_SITE).",
    "writes",
    attr=int,
)
