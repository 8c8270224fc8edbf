"""Addresses and accesses.

The last operand of an access is its guard: when that is false nothing happens, and the result is
unspecified. Address arithmetic wraps at 32 bits, except in global and generic space.
"""

from typing import NamedTuple

from warplift.ir.core import Value
from warplift.ir.op import Op, Option
from warplift.ir.types import Type


class Scope(Option):
    """The threads for which something is atomic or ordered. A cluster is lifted as the device."""

    THREAD, BLOCK, DEVICE, SYSTEM = "thread", "block", "device", "system"


class Ordering(Option):
    ACQUIRE, RELEASE, ACQ_REL, SEQ_CST = "acquire", "release", "acq_rel", "seq_cst"


class Operation(Option):
    """How an atomic or a reduction combines two values. Reductions have the first eight."""

    ADD, AND, OR, XOR = "add", "and", "or", "xor"
    SMIN, SMAX, UMIN, UMAX = "smin", "smax", "umin", "umax"
    INC, DEC, XCHG, FADD = "inc", "dec", "xchg", "fadd"
    FMIN, FMAX = "fmin", "fmax"  # only of pairs of 16-bit floats

    @staticmethod
    def of(name: str, signed: bool) -> "Operation":
        return Operation("us"[signed] + name if name in ("min", "max") else name)


class Access(NamedTuple):
    """How other threads see a load or store. Beyond the thread's scope it is a relaxed atomic."""

    scope: Scope = Scope.THREAD
    invariant: bool = False  # nothing writes this memory while the kernel runs
    volatile: bool = False  # it happens as often as it is written, even if nothing uses it
    mmio: bool = False  # volatile, and neither cached nor widened: a device's register
    acquires: bool = False  # within the block; a wider acquire is a fence of its own


class Atomic(NamedTuple):
    operation: Operation
    scope: Scope = Scope.DEVICE
    ftz: bool = False  # a sum flushes subnormals, unless its address is in shared memory
    acquires: bool = False  # as for an access


class Fence(NamedTuple):
    scope: Scope
    ordering: Ordering = Ordering.SEQ_CST


ELEMENT = Op("element", "P I -> P", "The address so many elements on.", attr=Type)
FRAME = Op("frame", "-> ptr.local", "The thread's stack, of so many bytes.", attr=int)
READ = Op("read", "P -> T", "From constant or parameter space; unspecified out of bounds.")
LOAD = Op("load", "P i1 -> T", "From memory.", "reads", attr=Access)
STORE = Op("store", "P T i1 -> void", "To memory.", "writes", attr=Access)
ATOMIC = Op("atomic", "P T i1 -> T", "Updates memory; gives the old value.", "writes", attr=Atomic)
CMPXCHG = Op(
    "cmpxchg", "P I I i1 -> I", "Compare and swap; gives the old value.", "writes", attr=Atomic
)
FENCE = Op("fence", "-> void", "Orders accesses within a scope.", "writes", attr=Fence)
IN_SPACE = Op("in_space", "ptr.generic -> i1", "Whether it points where that type does.", attr=Type)

GUARDED = frozenset[Op]({LOAD, STORE, ATOMIC, CMPXCHG})


def scope_of(access: Value) -> Scope:
    assert isinstance(access.attr, Access | Atomic | Fence), access
    return access.attr.scope


def is_plain(access: Value) -> bool:
    """Whether it is a plain load or store, which promises other threads nothing."""
    return scope_of(access) is Scope.THREAD
