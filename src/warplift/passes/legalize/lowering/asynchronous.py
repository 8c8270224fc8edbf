"""Expansions of the asynchronous copies and mbarriers.

A copy is done at once, which is one of the schedules that a GPU may choose, so nothing is left to
wait for. An arrival takes two atomics, and counts on no other warp running between them.
"""

from __future__ import annotations

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import ONE, TRUE, ZERO, Value, const
from warplift.ir.identities import is_const
from warplift.ir.ops import Arrival, Bytes, Cluster, IntCC, Scope
from warplift.ir.types import I1, I8, I16, I32, I64, INTEGERS, SHARED, VOID, Type, vector

ASYNCHRONOUS = Rules()
_SEEN_BY_BLOCK = ops.Access(Scope.BLOCK)
_CLUSTERS_IN_GRID = (Cluster.NCLUSTERID_X, Cluster.NCLUSTERID_Y, Cluster.NCLUSTERID_Z)

# The fields of a lowered mbarrier, from bit 0: the arrivals that each phase expects, the pending
# bytes (biased, as they may be negative for a while), the pending arrivals, and the parity.
BYTES_AT, PENDING_AT, PARITY_AT = 20, 43, 63
COUNT_MASK = (1 << 20) - 1
NO_BYTES = 1 << PENDING_AT - 1
AWAITED = (1 << PARITY_AT) - (1 << BYTES_AT)  # the pending bytes and arrivals


def _results(b: Builder, *values: Value) -> Value:
    return b.emit(ops.OUTPUTS, VOID, *values)


@ASYNCHRONOUS.on(
    ops.COMMIT_COPIES,
    ops.AWAIT_COPIES,
    ops.PROXY_FENCE,
    ops.MBARRIER_INVALIDATE,
    ops.GRID_DEPENDENCY,  # without it, grids run one after the other
)
def _no_op(b: Builder, _: Value) -> Value:
    return _results(b)


def _load_or_zero(b: Builder, type: Type, address: Value, wanted: Value, guard: Value) -> Value:
    loaded = b.load(type, address, b.and_(guard, wanted))
    parts = [b.select(wanted, part, 0) for part in b.elements(loaded)]
    return b.vector(parts) if type.count > 1 else parts[0]


@ASYNCHRONOUS.on(ops.COPY_ASYNC)
def _copy(b: Builder, value: Value) -> Value:
    (target, source, count, wanted, guard), size = value.args, value.attr_as(ops.Copy).size
    if is_const(count, size):
        type = vector(I64, 2) if size == 16 else INTEGERS[8 * size]
        b.store(target, _load_or_zero(b, type, source, wanted, guard), guard)
        return _results(b)

    # The array may end with the last byte that is asked for, so nothing beyond it is read.
    count = b.select(wanted, count, 0)

    def piece(type: Type) -> Value:
        start = b.and_(count, -2 * type.size)
        present = b.icmp(IntCC.NE, b.and_(count, type.size), 0)
        loaded = _load_or_zero(b, type, b.offset(source, b.resize(start, I64)), present, guard)
        return b.shl(b.resize(loaded, I32), b.shl(b.and_(start, 3), 3))

    tail = b.or_(piece(I16), piece(I8))
    for start in range(0, size, 4):
        whole = b.icmp(IntCC.UGE, count, start + 4)
        word = _load_or_zero(b, I32, b.offset(source, start), whole, guard)
        word = b.select(b.icmp(IntCC.EQ, b.and_(count, -4), start), tail, word)
        b.store(b.offset(target, start), word, guard)
    return _results(b)


def _add(b: Builder, address: Value, amount: Value, guard: Value = TRUE) -> Value:
    add = ops.Atomic(ops.Operation.ADD, Scope.BLOCK)
    return b.emit(ops.ATOMIC, amount.type, address, amount, guard, attr=add)


@ASYNCHRONOUS.on(ops.MBARRIER_INIT)
def _initialise(b: Builder, value: Value) -> Value:
    barrier, count = value.args[0], b.resize(value.args[1], I64)
    state = b.or_(b.or_(count, NO_BYTES), b.shl(count, PENDING_AT))
    b.store(barrier, state, access=_SEEN_BY_BLOCK)
    return _results(b)


@ASYNCHRONOUS.on(ops.MBARRIER_ARRIVE)
def _arrive(b: Builder, value: Value) -> Value:
    (barrier, *counts), arrival = value.args, value.attr_as(Arrival)
    arrivals, bytes_ = (b.resize(count, I64) for count in counts)
    change = b.shl(b.neg(bytes_) if arrival.bytes is Bytes.COMPLETED else bytes_, BYTES_AT)
    change = b.sub(change, b.shl(arrivals, PENDING_AT))
    if arrival.drops:
        change = b.sub(change, arrivals)
    old = _add(b, barrier, change)
    if arrival.completes:
        new = b.add(old, change)
        ended = b.icmp(IntCC.EQ, b.and_(new, AWAITED), NO_BYTES)
        _add(b, barrier, b.or_(b.shl(b.and_(new, COUNT_MASK), PENDING_AT), 1 << PARITY_AT), ended)
    pending = b.low(b.lshr(old, PENDING_AT))
    return b.or_(b.and_(b.high(old), 1 << 31), b.shl(b.and_(b.neg(pending), COUNT_MASK), 11))


@ASYNCHRONOUS.on(ops.MBARRIER_TEST)
def _test(b: Builder, value: Value) -> Value:
    barrier, parity = value.args
    high = b.load(I32, b.offset(barrier, 4), TRUE, _SEEN_BY_BLOCK)
    return b.icmp(IntCC.NE, b.lshr(high, 31), parity)


@ASYNCHRONOUS.on(ops.MBARRIER_AFTER_COPIES)
def _arrive_after_copies(b: Builder, value: Value) -> Value:
    arrives = value.attr is ops.Counted.ARRIVAL
    kind, counts = (Bytes.NONE, (ONE, ZERO)) if arrives else (Bytes.COMPLETED, (ZERO, ONE))
    b.emit(ops.MBARRIER_ARRIVE, I32, *value.args, *counts, attr=Arrival(kind))
    return _results(b)


@ASYNCHRONOUS.on(ops.COUNTER_ARRIVE, ops.COUNTER_AFTER_COPIES)
def _arrive_at_counter(b: Builder, value: Value) -> Value:
    expected, guard = value.args[0], TRUE if value.type is VOID else value.args[1]
    pending = b.offset(expected, 4)
    old = _add(b, pending, ONE, guard)
    ended = b.and_(guard, b.icmp(IntCC.EQ, b.shl(b.add(old, 1), 1), 0))
    again = b.add(b.load(I32, expected, ended, _SEEN_BY_BLOCK), ops.COUNTER_BIAS)
    _add(b, pending, again, ended)
    return _results(b) if value.type is VOID else old


@ASYNCHRONOUS.on(ops.ELECT)
def _elect(b: Builder, value: Value) -> Value:
    present = b.emit(ops.BALLOT, I32, TRUE, *value.args, attr=value.attr_as(ops.Collective))
    lowest = b.unary(ops.CLZ, b.unary(ops.BITREVERSE, present))
    return _results(b, lowest, b.icmp(IntCC.EQ, lowest, b.special(ops.Special.LANEID)))


@ASYNCHRONOUS.on(ops.CLUSTER)
def _cluster_of_one(b: Builder, value: Value) -> Value:
    if value.attr in _CLUSTERS_IN_GRID:
        return b.special(ops.NCTAID[_CLUSTERS_IN_GRID.index(value.attr)])
    return const(I32, value.attr not in (Cluster.CTARANK, Cluster.IS_EXPLICIT))


@ASYNCHRONOUS.on(ops.IN_CLUSTER)
def _in_own_block(b: Builder, value: Value) -> Value:
    return b.emit(ops.IN_SPACE, I1, *value.args, attr=SHARED)
