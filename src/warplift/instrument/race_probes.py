"""The ops through which a kernel tells the sanitizer of its accesses and its synchronisation.

An attribute that is a number is a site's. A probe comes after the op that it is for, unless it says
otherwise.
"""

from types import NoneType
from typing import NamedTuple

from warplift.instrument.sites import Queue
from warplift.ir.op import Op


class Probe(NamedTuple):
    site: int
    size: int  # in bytes, for each lane


class Queued(NamedTuple):
    queue: int = Queue.NONE.value
    pending: int = 0  # how many of the newest groups a wait leaves unfinished


def _probe(name: str, signature: str, doc: str, attr: type = NoneType) -> Op:
    return Op(f"sanitizer.{name}", signature, doc, "writes", attr=attr)


START = _probe("start", "-> void", "A warp starts.")
ACCESSED = _probe(
    "accessed", "P i1 I ... -> void", "Takes (address, guard, what it stored).", Probe
)
ALLOCATED = _probe("allocated", "P i64 -> void", "So many bytes of the heap have a new owner.")

ISSUING = _probe(
    "issuing", "-> void", "Before a routine, with a site to read and one to write.", int
)
SENDING = _probe("sending", "ptr.shared ptr.shared -> void", "Before a `send`: its places.", Probe)
COMMITTED = _probe("committed", "-> void", "A group is closed.", Queued)
AWAITED = _probe("awaited", "-> void", "The older groups are done.", Queued)
TICKET = _probe("ticket", "-> i64", "Stands for the product that has just started.", int)
REDEEM = _probe("redeem", "i64 -> void", "Before a use of the result that has this ticket.", int)

FENCED = _probe("fenced", "-> void", "A fence.", int)
RELEASING = _probe("releasing", "P i1 -> void", "Before an atomic write, or after a swap.", Probe)
OBSERVED = _probe("observed", "P i1 -> void", "An atomic read, or a phase's end.", Probe)
ARRIVING = _probe("arriving", "P i1 -> void", "Before an arrival at an mbarrier.", Queued)

AT_BARRIER = _probe("at_barrier", "i32 i32 i32 -> void", "Before it: (living, id, threads).", int)
PAST_BARRIER = _probe("past_barrier", "-> void", "The barrier has opened.")
AT_CLUSTER = _probe("at_cluster", "-> void", "An arrival at the cluster's barrier.")
PAST_CLUSTER = _probe("past_cluster", "-> void", "That barrier has opened.")
MET = _probe("met", "i32 -> void", "A collective, with this member mask.", int)
