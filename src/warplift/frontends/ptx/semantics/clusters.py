"""Addresses in a cluster, its barrier, what its blocks send each other, and launch control."""

from warplift.frontends.ptx import modifiers
from warplift.frontends.ptx.addresses import window
from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics.memory import VECTORS
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import ops
from warplift.ir.core import TRUE, Value, const
from warplift.ir.ops import RANK_SHIFT, Operation, Ordering, Scope
from warplift.ir.types import I32, I64, VOID

_SIZES = ("u32", "u64")
_SENT = tuple(f"{kind}{bits}" for kind in "busf" for bits in (8, 16, 32, 64))
_OPERATIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_COMPLETES = "mbarrier::complete_tx::bytes"


def _in_window(i: Operands) -> tuple[Value, Value]:
    """Operand 1 as a shared address, and what must be added to that to give the operand."""
    if i.has("shared::cluster"):
        return i.b.resize(i.read(1), I32), const(i.data.element, 0)
    start = window(i.thread, "shared", i.operand(1))
    return i.b.low(i.b.sub(i.read(1, I64), start)), start


@semantics("mapa", types=_SIZES)
def map_address(i: Operands) -> None:
    b, (word, start) = i.b, _in_window(i)
    moved = b.or_(b.and_(word, (1 << RANK_SHIFT) - 1), b.shl(i.word_at(2), RANK_SHIFT))
    i.write(0, b.add(start, b.resize(moved, start.type)))


@semantics("getctarank", types=_SIZES)
def rank_of_address(i: Operands) -> None:
    i.write(0, i.b.lshr(_in_window(i)[0], RANK_SHIFT))


@semantics("barrier.cluster.arrive", needs_branch=True)
def arrive(i: Operands) -> None:
    if i.word(("release", "relaxed"), "release") == "release":
        i.b.fence(Scope.DEVICE, Ordering.RELEASE)
    i.b.emit(ops.CLUSTER_ARRIVE, VOID, attr=ops.Barrier(unaligned=not i.has("aligned")))


@semantics("barrier.cluster.wait", needs_branch=True)
def wait(i: Operands) -> None:
    i.has("acquire")
    i.b.emit(ops.CLUSTER_WAIT, VOID, attr=ops.Barrier(unaligned=not i.has("aligned")))
    i.b.fence(Scope.DEVICE, Ordering.ACQUIRE)


@semantics("st.async", "red.async", types=_SENT, needs_branch=True)
def send(i: Operands) -> None:
    b, reduces = i.b, i.name == "red.async"
    operation = Operation.of(i.word(_OPERATIONS), i.data.signed) if reduces else None
    if i.has("release"):
        _release_to_global(i, operation, b.bits(i.read(1)))
        return
    words = [b.bits(i.read(item)) for item in i.items(1, i.choice(VECTORS, 1))]
    i.has("weak", "relaxed")
    i.has("cluster")
    i.has(_COMPLETES)
    places = i.shared_addresses(0, 2)
    b.emit(ops.SEND, VOID, *places, *words, attr=ops.Sending(operation))


def _release_to_global(i: Operands, operation: Operation | None, data: Value) -> None:
    """Nothing waits for this form, so it is an ordinary release."""
    b, scope, mmio = i.b, i.choice(modifiers.SCOPES), i.has("mmio")
    address = i.address(0, i.space(0, "global"))
    b.fence(scope, Ordering.RELEASE)
    if operation is None:
        b.store(address, data, access=ops.Access(scope, volatile=mmio, mmio=mmio))
    else:
        b.emit(ops.ATOMIC, data.type, address, data, TRUE, attr=ops.Atomic(operation, scope))


@semantics("clusterlaunchcontrol.try_cancel", needs_branch=True)
def cancel_cluster(i: Operands) -> None:
    i.require("async", _COMPLETES, "b128")
    form = ops.Cancellation(i.has("multicast::cluster::all"))
    i.b.emit(ops.CANCEL_CLUSTER, VOID, *i.shared_addresses(0, 1), attr=form)


@semantics("clusterlaunchcontrol.query_cancel")
def read_cancellation(i: Operands) -> None:
    b, (index, outcome) = i.b, (i.read(half, I64) for half in i.items(1, 2))
    if i.has("is_canceled"):
        i.require("pred", "b128")
        i.write(0, b.icmp(ops.IntCC.NE, b.and_(b.low(outcome), 1), 0))
        return
    i.require("b32", "b128")
    first = [b.low(index), b.and_(b.high(index), 0xFFFF), b.lshr(b.high(index), 16)]
    if i.has("v4"):
        i.require("get_first_ctaid")
        for target, coordinate in zip(i.items(0, 4), first):
            i.write(target, coordinate)
    else:
        i.write(0, i.choice({f"get_first_ctaid::{axis}": x for axis, x in zip("xyz", first)}))
