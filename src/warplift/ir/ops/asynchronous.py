"""Asynchronous copies, mbarriers, and what a thread knows of its cluster."""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.ops.threads import Collective
from warplift.ir.types import Type


class Copy(NamedTuple):
    size: int  # 4, 8 or 16 bytes; both addresses are aligned to it
    bypass: bool = False  # the data need not stay in the first-level cache
    prefetch: int = 0  # a hint: how many bytes around it to fetch into the second-level cache


class Groups(NamedTuple):
    """Names a thread's groups of copies. Bulk copies are counted apart from the others."""

    bulk: bool = False
    pending: int = 0  # how many of the newest groups a wait leaves unfinished
    reads: bool = False  # a wait ends once the copies have read their sources


class Bytes(Option):
    NONE, EXPECTED, COMPLETED = "none", "expected", "completed"


class Arrival(NamedTuple):
    """How an mbarrier is updated. Expected bytes come with one arrival or none."""

    bytes: Bytes = Bytes.NONE
    drops: bool = False  # later phases expect so many arrivals fewer
    completes: bool = True  # if false, the arrival is known not to end the phase
    remote: bool = False  # the barrier may be in another block of the cluster


class Poll(Option):
    TEST, TRY = "test", "try"  # a try may wait a while


class Counted(Option):
    ARRIVAL, BYTE = "arrival", "byte"


class Dependency(Option):
    WAIT, LAUNCH_DEPENDENTS = "wait", "launch_dependents"  # for the grids before; those after


class Cluster(Option):
    """A special register that describes the cluster, named as in PTX."""

    CTARANK, NCTARANK, IS_EXPLICIT = "cluster_ctarank", "cluster_nctarank", "is_explicit_cluster"
    NCTAID_X, NCTAID_Y, NCTAID_Z = "cluster_nctaid.x", "cluster_nctaid.y", "cluster_nctaid.z"
    NCLUSTERID_X, NCLUSTERID_Y, NCLUSTERID_Z = "nclusterid.x", "nclusterid.y", "nclusterid.z"


COPY_ASYNC = Op(
    "copy_async",
    "ptr.shared ptr.global i32 i1 i1 -> void",
    "Starts to copy (to, from, bytes, wanted, guard); zeros past `bytes`, or if not wanted.",
    "writes",
    attr=Copy,
)
COMMIT_COPIES = Op("commit_copies", "-> void", "Closes a group of copies.", "writes", attr=Groups)
AWAIT_COPIES = Op("await_copies", "-> void", "Waits for the older groups.", "writes", attr=Groups)
PROXY_FENCE = Op(
    "proxy_fence", "-> void", "Orders a space's accesses with bulk copies.", "writes", attr=Type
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
    "mbarrier_arrive",
    "ptr.shared i32 i32 -> i32",
    "Counts (arrivals, bytes).",
    "writes",
    attr=Arrival,
)
MBARRIER_TEST = Op(
    "mbarrier_test", "ptr.shared i32 -> i1", "Whether that parity has ended.", "writes", attr=Poll
)
MBARRIER_AFTER_COPIES = Op(
    "mbarrier_after_copies",
    "ptr.shared -> void",
    "Counts one, once the thread's copies are done.",
    "writes",
    attr=Counted,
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
    "grid_dependency", "-> void", "PTX's griddepcontrol.", "writes", attr=Dependency
)
ELECT = Op(
    "elect", "i32 -> void", "Gives a member, and whether it is this.", "writes", attr=Collective
)
CLUSTER = Op("cluster", "-> i32", "A special register of the cluster.", attr=Cluster)
IN_CLUSTER = Op("in_cluster", "ptr.generic -> i1", "Whether it is in the cluster's shared memory.")
