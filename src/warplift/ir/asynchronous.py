"""Asynchronous copies, mbarriers, and what a thread knows of its cluster."""

from __future__ import annotations

from typing import Literal, NamedTuple

from warplift.ir.ops import Collective, Op


class Copy(NamedTuple):
    size: int  # 4, 8 or 16 bytes; both addresses are aligned to it
    bypass: bool = False  # the data need not stay in the first-level cache
    prefetch: int = 0  # so many bytes around it are worth fetching too


class Groups(NamedTuple):
    """A thread's groups of copies. Bulk copies are counted apart from the others."""

    bulk: bool = False
    pending: int = 0  # a wait leaves so many of the newest groups under way


class Arrival(NamedTuple):
    """How an mbarrier is updated. Expected bytes come with one arrival or none."""

    bytes: Literal["none", "expected", "completed"] = "none"
    drops: bool = False  # later phases expect so many arrivals fewer
    completes: bool = True  # if false, the arrival is known not to end the phase
    remote: bool = False  # the barrier may be in another block of the cluster


COPY_ASYNC = Op(
    "copy_async",
    "ptr.shared ptr.global i32 i1 i1 -> void",
    "Starts to copy (to, from, bytes, wanted, guard); zeros past `bytes`, or if not wanted.",
    "writes",
    Copy,
)
COMMIT_COPIES = Op("commit_copies", "-> void", "Closes a group of copies.", "writes", Groups)
AWAIT_COPIES = Op("await_copies", "-> void", "Waits for the older groups.", "writes", Groups)
PROXY_FENCE = Op(
    "proxy_fence", "-> void", "Orders a space's accesses with bulk copies.", "writes", str
)

# An mbarrier's phase ends when no arrivals and no bytes are pending. An arrival gives a token of
# the state before it: the parity in bit 31, and minus the pending arrivals in bits 11 to 30.
MBARRIER_INIT = Op(
    "mbarrier_init", "ptr.shared i32 -> void", "Each phase expects so many arrivals.", "writes"
)
MBARRIER_INVALIDATE = Op(
    "mbarrier_invalidate", "ptr.shared -> void", "It becomes plain memory.", "writes"
)
MBARRIER_ARRIVE = Op(
    "mbarrier_arrive", "ptr.shared i32 i32 -> i32", "Counts (arrivals, bytes).", "writes", Arrival
)
MBARRIER_TEST = Op(
    "mbarrier_test",
    "ptr.shared i32 -> i1",
    "Whether the phase of this parity has ended. With the attribute `try`, it may wait a while.",
    "writes",
    str,
)
MBARRIER_AFTER_COPIES = Op(
    "mbarrier_after_copies",
    "ptr.shared -> void",
    "Counts one `arrival`, or one completed `byte`, once the thread's copies are done.",
    "writes",
    str,
)

# Before sm_90 an mbarrier is two plain words, which the code also loads, stores and adds to. The
# first is COUNTER_BIAS minus the expected arrivals. The second has the phase's parity in bit 31
# and minus the pending arrivals below it, so that the last arrival carries into the parity.
COUNTER_BIAS = 1 << 30
COUNTER_ARRIVE = Op(
    "counter_arrive", "P i1 -> i32", "A guarded arrival; gives the old second word.", "writes"
)
COUNTER_AFTER_COPIES = Op(
    "counter_after_copies",
    "ptr.shared -> void",
    "Counts an arrival, once the thread's copies are done.",
    "writes",
)

GRID_DEPENDENCY = Op(
    "grid_dependency",
    "-> void",
    "PTX's griddepcontrol: `wait` for the grids before, or `launch_dependents` early.",
    "writes",
    str,
)
ELECT = Op(
    "elect",
    "i32 -> void",
    "Chooses one of the members. Its results are that lane, and whether it is this one.",
    "writes",
    Collective,
)
CLUSTER = Op(
    "cluster",
    "-> i32",
    "cluster_ctarank, cluster_nctaid.x, nclusterid.y, is_explicit_cluster and so on, as in PTX.",
    attribute=str,
)
IN_CLUSTER = Op(
    "in_cluster", "ptr.generic -> i1", "Whether it points into the shared memory of the cluster."
)
