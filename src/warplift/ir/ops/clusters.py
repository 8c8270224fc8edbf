"""Thread-block clusters, whose blocks reach each other's shared memory.

A `ptr.shared` may point into any block of the cluster. Blocks lie 2^RANK_SHIFT bytes apart there.
Only the ops that say so, and generic accesses, may follow it out of the thread's own block.
"""

from typing import NamedTuple

from warplift.ir.op import Op
from warplift.ir.ops.memory import Operation
from warplift.ir.ops.threads import Barrier

RANK_SHIFT = 24


class Sending(NamedTuple):
    operation: Operation | None = None  # with none, it is a store


class Cancellation(NamedTuple):
    multicast: bool = False  # every block of the cluster gets the answer, at the same offsets


# Neither orders memory: the fences that go with them are ops of their own.
CLUSTER_ARRIVE = Op(
    "cluster_arrive", "-> void", "Counts at the cluster's barrier.", "writes", attr=Barrier
)
CLUSTER_WAIT = Op(
    "cluster_wait", "-> void", "Waits until all its threads have.", "writes", attr=Barrier
)
SEND = Op(
    "send",
    "ptr.shared ptr.shared I ... -> void",
    "Writes to any block (place, mbarrier, words), and counts the bytes off that mbarrier.",
    "writes",
    attr=Sending,
)
# The answer is 16 bytes: the first block's x; its y, below its z; and in bit 0, whether it worked.
CANCEL_CLUSTER = Op(
    "cancel_cluster",
    "ptr.shared ptr.shared -> void",
    "Takes over a cluster that has not started, and sends the answer to (place, mbarrier).",
    "writes",
    attr=Cancellation,
)
