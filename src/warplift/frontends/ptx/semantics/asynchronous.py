"""Asynchronous copies and mbarriers.

An mbarrier is opaque, and the IR has two kinds: the hardware's of sm_90, and two plain words.
"""

from warplift.frontends.ptx.declarations import Variable
from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.modifiers import PREFETCHES
from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics.memory import skip_hints
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import ops
from warplift.ir.core import ONE, TRUE, ZERO, Value, const
from warplift.ir.ops import Arrival, Bytes, Counted, Groups, Ordering, Poll, Scope
from warplift.ir.types import I1, I32, I64, VOID

_PARITY = 1 << 31
_SEEN_BY_BLOCK = ops.Access(Scope.BLOCK)


@semantics("cp.async")
def copy(i: Operands) -> None:
    b, size, bypass = i.b, i.immediate(2), i.word(("ca", "cg")) == "cg"
    if size not in ((16,) if bypass else (4, 8, 16)):
        raise Refusal(f"it cannot copy {size} bytes")
    form = ops.Copy(size, bypass, i.choice(PREFETCHES, 0))
    limited = len(i.operands) - ("L2::cache_hint" in i.modifiers) > 3
    skip_hints(i, 3 + limited)
    i.word(("shared", "shared::cta"))
    i.require("global")
    count, wanted = const(I32, size), TRUE
    if limited:
        register = i.operand(3).target
        if isinstance(register, Variable) and register.type is I1:
            wanted = b.not_(i.predicate(3))
        else:
            count = i.word_at(3)
    target, source = i.address(0, "shared"), i.address(1, "global")
    b.emit(ops.COPY_ASYNC, VOID, target, source, count, wanted, i.guard, attr=form)


@semantics("cp.async.commit_group", "cp.async.wait_group", "cp.async.wait_all", needs_branch=True)
def group_copies(i: Operands) -> None:
    verb = i.name.rpartition(".")[2]
    if verb != "wait_group":
        i.b.emit(ops.COMMIT_COPIES, VOID, attr=Groups())
    if verb != "commit_group":
        pending = i.immediate(0) if verb == "wait_group" else 0
        i.b.emit(ops.AWAIT_COPIES, VOID, attr=Groups(pending=pending))


def _uses_counter(i: Operands) -> bool:
    """Whether an mbarrier is two plain words, as it is before sm_90."""
    return i.thread.kernel.source.version < 90


def _add(i: Operands, barrier: Value, word: int, amount: Value) -> Value:
    place = i.b.offset(barrier, 4 * word)
    return i.b.emit(
        ops.ATOMIC, I32, place, amount, TRUE, attr=ops.Atomic(ops.Operation.ADD, Scope.BLOCK)
    )


def _orders_cluster(i: Operands) -> bool:
    """Whether it needs a fence for its cluster. The IR's mbarriers order only a block."""
    relaxed = i.word(("relaxed", "release", "acquire"), "") == "relaxed"
    return i.word(("cta", "cluster"), "") == "cluster" and not relaxed


def _may_be_remote(i: Operands) -> bool:
    """Whether an operation with no result may be on another block's mbarrier."""
    is_generic = {"shared", "shared::cta"}.isdisjoint(i.modifiers)
    return "shared::cluster" in i.modifiers or (is_generic and i.thread.kernel.knows_clusters)


@semantics("mbarrier.init", types=("b64",), needs_branch=True)
def initialise(i: Operands) -> None:
    b, barrier, count = i.b, i.shared_address(0), i.word_at(1)
    if _uses_counter(i):
        expected, pending = (b.sub(const(I32, bias), count) for bias in (ops.COUNTER_BIAS, _PARITY))
        b.store(barrier, b.pack(expected, pending), access=_SEEN_BY_BLOCK)
    else:
        b.emit(ops.MBARRIER_INIT, VOID, barrier, count)


@semantics("mbarrier.inval", types=("b64",), needs_branch=True)
def invalidate(i: Operands) -> None:
    barrier = i.shared_address(0)
    if not _uses_counter(i):
        i.b.emit(ops.MBARRIER_INVALIDATE, VOID, barrier)


@semantics("mbarrier.arrive", "mbarrier.arrive_drop", types=("b64",), needs_branch=True)
def arrive(i: Operands) -> None:
    if _orders_cluster(i):
        i.b.fence(Scope.DEVICE, Ordering.RELEASE)
    remote = i.kind(0) == "sink" and "noComplete" not in i.modifiers and _may_be_remote(i)
    b, barrier, operand = i.b, i.shared_address(1), i.word_at(2) if i.kind(2) else ONE
    arrival = Arrival(
        drops=i.name.endswith("drop"), completes=not i.has("noComplete"), remote=remote
    )
    if _uses_counter(i):
        token = _arrive_at_counter(i, barrier, operand, arrival)
    else:
        expects = i.has("expect_tx")
        arrival = arrival._replace(bytes=Bytes.EXPECTED) if expects else arrival
        counts = (ONE, operand) if expects else (operand, ZERO)
        token = b.emit(ops.MBARRIER_ARRIVE, I32, barrier, *counts, attr=arrival)
    i.write(0, b.pack(ZERO, token))


def _arrive_at_counter(i: Operands, barrier: Value, count: Value, arrival: Arrival) -> Value:
    if arrival.drops:
        _add(i, barrier, 0, count)
    if not arrival.completes:
        i.b.fence(Scope.BLOCK, Ordering.RELEASE)
        return _add(i, barrier, 1, count)
    if count is not ONE:
        raise Refusal("before sm_90, only an arrival that does not complete has a count")
    return i.b.emit(ops.COUNTER_ARRIVE, I32, barrier, TRUE)


@semantics("mbarrier.expect_tx", "mbarrier.complete_tx", types=("b64",), needs_branch=True)
def count_bytes(i: Operands) -> None:
    if _uses_counter(i):
        raise Refusal("before sm_90, an mbarrier does not count bytes")
    i.has("relaxed")
    i.has("cta", "cluster")
    counted = Bytes.EXPECTED if "expect" in i.name else Bytes.COMPLETED
    arrival = Arrival(counted, remote=_may_be_remote(i))
    operands = i.shared_address(0), ZERO, i.word_at(1)
    i.b.emit(ops.MBARRIER_ARRIVE, I32, *operands, attr=arrival)


@semantics("mbarrier.test_wait", "mbarrier.try_wait", types=("b64",), needs_branch=True)
def has_phase_ended(i: Operands) -> None:
    acquires = _orders_cluster(i)
    b, barrier, manner = i.b, i.shared_address(1), Poll.TRY if "try" in i.name else Poll.TEST
    parity = b.and_(i.word_at(2), 1) if i.has("parity") else b.lshr(b.high(i.read(2, I64)), 31)
    if manner is Poll.TRY and i.kind(3):
        i.word_at(3)  # how long it may wait, but need not
    if _uses_counter(i):
        state = b.load(I32, b.offset(barrier, 4), TRUE, _SEEN_BY_BLOCK)
        b.fence(Scope.BLOCK, Ordering.ACQUIRE)
        i.write(0, b.icmp(ops.IntCC.NE, b.lshr(state, 31), parity))
    else:
        i.write(0, b.emit(ops.MBARRIER_TEST, I1, barrier, parity, attr=manner))
    if acquires:
        b.fence(Scope.DEVICE, Ordering.ACQUIRE)


@semantics("mbarrier.pending_count", types=("b64",))
def pending_arrivals(i: Operands) -> None:
    b, token = i.b, i.b.high(i.read(1))
    i.write(0, b.and_(b.neg(token if _uses_counter(i) else b.lshr(token, 11)), (1 << 20) - 1))


@semantics("cp.async.mbarrier.arrive", types=("b64",), needs_branch=True)
def arrive_after_copies(i: Operands) -> None:
    """Without .noinc the pending count is first raised, so the arrival only delays the phase."""
    b, barrier, expected = i.b, i.shared_address(0), i.has("noinc")
    if _uses_counter(i):
        if not expected:
            _add(i, barrier, 1, const(I32, -1))
        b.emit(ops.COUNTER_AFTER_COPIES, VOID, barrier)
        return
    if not expected:
        b.emit(ops.MBARRIER_ARRIVE, I32, barrier, ZERO, ONE, attr=Arrival(Bytes.EXPECTED))
    counted = Counted.ARRIVAL if expected else Counted.BYTE
    b.emit(ops.MBARRIER_AFTER_COPIES, VOID, barrier, attr=counted)
