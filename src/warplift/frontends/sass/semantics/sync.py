"""Barriers, convergence, and the operations that lanes do together.

A SHFL or VOTE names no members, but every lifted collective carries its member mask. It comes from
the WARPSYNC that gathered the lanes, or else from the register that the cubin records for it. One
that the cubin does not list is ptxas's own, and works on whichever lanes are active.
"""

from __future__ import annotations

from dataclasses import replace

from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.quads import stays_in_lane, wakes_quads
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import Refusal
from warplift.frontends.sass.thread import BARRIER_RESULT, MEMBERS, PendingSync, Thread
from warplift.ir import ops
from warplift.ir.core import ALL_ONES, FALSE, TRUE, ZERO, Value
from warplift.ir.lanes import shuffle_source
from warplift.ir.op import Op
from warplift.ir.ops import Collective, IntCC, Operation, Reduction, ShuffleMode
from warplift.ir.types import F32, I32, I64, VOID, Type

_SHUFFLES = {mode.upper(): mode for mode in ShuffleMode}


def active_mask(thread: Thread) -> Value:
    thread.active_mask = thread.active_mask or thread.b.emit(ops.ACTIVE_MASK, I32)
    return thread.active_mask


def _members(thread: Thread) -> Value:
    if thread.pending_sync:
        return thread.pending_sync.members
    if thread.address not in thread.section.collectives:
        return active_mask(thread)
    register = thread.section.collectives[thread.address]
    return thread.read(MEMBERS if register is None else register)


def emit_collective(
    i: Operands, op: Op, type: Type, *args: Value, attr: Collective = ops.CONVERGED
) -> Value:
    thread = i.thread
    if thread.pending_sync:
        thread.pending_sync.absorbed, attr = True, replace(attr, meets=True)
    return i.b.emit(op, type, *args, _members(thread), attr=attr)


def flush_warp_sync(i: Operands) -> None:
    """Emits the pending WARPSYNC, unless a collective has absorbed it."""
    if i.thread.pending_sync and not i.thread.pending_sync.absorbed:
        emit_collective(i, ops.SYNC_WARP, VOID)
    i.thread.pending_sync = i.thread.active_mask = None


@semantics("WARPSYNC", needs_branch=True)
def synchronise_warp(i: Operands) -> None:
    thread, members = i.thread, ALL_ONES if i.has("ALL") else i.integer(0)
    i.has("EXCLUSIVE")  # one mask at a time, which the collective's own mask now sees to
    flush_warp_sync(i)
    thread.pending_sync = PendingSync(members)
    if members.op is ops.CONST and i.kind(0) != "register":
        i.write_variable(MEMBERS, members)
    if i.has("COLLECTIVE"):
        i.operand(len(i.operands) - 1, "label")
    elif not thread.function.inline:  # in ptxas's helpers, the collective that follows does it
        flush_warp_sync(i)


@semantics("ENDCOLLECTIVE")
def end_collective(i: Operands) -> None:
    flush_warp_sync(i)


@semantics("NOP")
def nothing(i: Operands) -> None:
    # Among lanes known to run together a __syncwarp costs nothing, but it still orders accesses.
    # A listing of code alone does not say which these are.
    listed = i.thread.address in i.thread.section.collectives
    if not listed and not i.thread.kernel.cubin.code_only:
        return
    if i.guard is TRUE:
        emit_collective(i, ops.SYNC_WARP, VOID)
    elif i.guard is not FALSE:  # ordering the lanes that skip it too does no harm
        i.b.emit(ops.SYNC_WARP, VOID, active_mask(i.thread), attr=Collective())


@semantics("BSSY", "BSYNC", "BREAK")
def convergence_barrier(i: Operands) -> None:
    """Lanes reconverge as early as they can on every target, so only the members are tracked."""
    i.has("RECONVERGENT", "RELIABLE")
    if i.kind(0) == "predicate":
        i.remove(0)
    barrier = i.operand(0, "barrier").number
    if i.opcode == "BSSY":
        i.operand(1, "label")
        i.write_variable(barrier, i.register(MEMBERS))
    elif i.opcode == "BSYNC":
        i.write_variable(MEMBERS, i.register(barrier))
        i.thread.active_mask = None


@semantics("BMOV")
def move_convergence_barrier(i: Operands) -> None:
    i.require("32")
    i.has("CLEAR")
    if wakes_quads(i):
        return
    if i.kind(0) == "barrier":
        copies = i.kind(1) == "barrier"  # as every kernel for sm_87 does when it starts
        members = i.register(i.operand(1).number) if copies else i.integer(1)
        i.write_variable(i.operand(0).number, members)
    elif i.discards(0):
        i.operand(1, "barrier")
    else:
        i.write(0, i.register(i.operand(1, "barrier").number))


@semantics("SHFL", needs_branch=True)
def shuffle(i: Operands) -> None:
    b, mode = i.b, i.choice(_SHUFFLES)
    x, distance, bounds = i.integer(2), i.integer(3), i.integer(4)
    if mode is ShuffleMode.INDEX and i.discards(0) and stays_in_lane(i, bounds):
        i.write(1, x)
        return
    if not i.discards(0):
        i.write(0, shuffle_source(b, mode, i.b.special(ops.Special.LANEID), distance, bounds)[1])
    i.write(1, emit_collective(i, ops.SHUFFLE, I32, x, distance, bounds, attr=ops.Shuffle(mode)))


@semantics("VOTE", "VOTEU", needs_branch=True)
def vote(i: Operands) -> None:
    b, mode = i.b, i.choice({"ANY": "any", "ALL": "all", "EQ": "same"})
    last = len(i.operands) - 1
    test = i.predicate(last)

    def ballot(test: Value) -> Value:
        if test is TRUE and _members(i.thread).op is ops.ACTIVE_MASK:
            return active_mask(i.thread)
        return emit_collective(i, ops.BALLOT, I32, test)

    ayes = ballot(test) if last == 2 or mode != "all" else ZERO
    if last == 2:
        i.write(0, ayes)
    if i.discards(last - 1):
        return
    order, lanes = (IntCC.NE, ayes) if mode == "any" else (IntCC.EQ, ballot(b.not_(test)))
    result = b.icmp(order, lanes, 0)
    i.write(last - 1, b.or_(result, b.icmp(IntCC.EQ, ayes, 0)) if mode == "same" else result)


@semantics("MATCH", needs_branch=True)
def match(i: Operands) -> None:
    b, type = i.b, I64 if i.has("U64") else I32
    if i.choice({"ANY": True, "ALL": False}):
        i.write(0, emit_collective(i, ops.MATCH, I32, i.integer(1, type)))
        return
    outputs = i.optional_outputs(0, most=1)
    alike = emit_collective(i, ops.MATCH, I32, i.integer(1, type))
    same = b.icmp(IntCC.EQ, alike, emit_collective(i, ops.BALLOT, I32, TRUE))
    i.write(0, b.select(same, alike, 0))
    for output in outputs:
        i.write(output, same)


@semantics("REDUX", "CREDUX", needs_branch=True)
def reduce_over_lanes(i: Operands) -> None:
    if i.has("F32"):
        _reduce_floats(i)
        return
    name = i.choice({"SUM": "add", "OR": "or", "XOR": "xor", "MIN": "min", "MAX": "max"}, "and")
    reduction = Reduction(Operation.of(name, signed=i.has("S32")))
    i.write(0, emit_collective(i, ops.REDUCE, I32, i.integer(1), attr=reduction))


def _reduce_floats(i: Operands) -> None:
    """Reduces integers that sort as the floats do. The least and the greatest stand for NaN."""
    b, mode = i.b, i.choice({name: name for name in ("MIN", "MAX", "MINABS", "MAXABS")})

    def in_order(bits: Value) -> Value:
        return b.xor(bits, b.lshr(b.ashr(bits, 31), 1))

    x = b.unary(ops.FABS, i.float(1)) if "ABS" in mode else i.float(1)
    for_nan = I32.sign_bit - (("MIN" in mode) != i.has("NAN"))
    key = b.select(b.fcmp(ops.FloatCC.ORD, x, x), in_order(b.bits(x)), for_nan)
    reduction = Reduction(Operation.SMIN if "MIN" in mode else Operation.SMAX)
    extreme = emit_collective(i, ops.REDUCE, I32, key, attr=reduction)
    i.write(0, b.cast(in_order(extreme), F32))


@semantics("BAR", needs_branch=True)
def block_barrier(i: Operands) -> None:
    i.has("DEFER_BLOCKING")
    b, kind = i.b, i.choice({"SYNC": ops.BARRIER, "ARV": ops.ARRIVE, "RED": ops.BARRIER_COUNT})
    number, threads = i.integer(0), ZERO
    if i.kind(1) not in (None, "predicate"):
        threads = i.integer(1)
        if i.kind(1) == "register" and i.operands[0] == i.operands[1]:  # one register holds both
            threads = b.and_(b.lshr(number, 16), 0xFFF)
    number, i.thread.active_mask = b.and_(number, 15), None
    attr = ops.Barrier(
        unaligned=i.thread.pending_sync is not None
    )  # ptxas gathers the lanes for those
    if i.thread.pending_sync and kind is not ops.ARRIVE:
        i.thread.pending_sync.absorbed = True
    if kind is not ops.BARRIER_COUNT:
        b.emit(kind, VOID, number, threads, attr=attr)
        return
    mode = i.choice({"POPC": "count", "OR": "any", "AND": "all"})
    test = i.predicate(len(i.operands) - 1)
    result = b.emit(kind, I32, number, threads, b.not_(test) if mode == "all" else test, attr=attr)
    if mode != "count":
        result = b.resize(b.icmp(IntCC.EQ if mode == "all" else IntCC.NE, result, 0), I32)
    i.write_variable(BARRIER_RESULT, result)


@semantics("B2R")
def barrier_result(i: Operands) -> None:
    i.require("RESULT")
    result = i.register(BARRIER_RESULT)
    if i.kind(1):
        if not i.discards(0):
            raise Refusal("its register result is not known")
        i.write(1, i.b.icmp(IntCC.NE, result, 0))
    else:
        i.write(0, result)


@semantics("YIELD")
def yield_to_other_lanes(_: Operands) -> None:
    """A hint to the scheduler, which is dropped: each target finds spin loops by itself."""


@semantics("NANOSLEEP", needs_branch=True)
def sleep(i: Operands) -> None:
    i.has("WARP")
    nanoseconds = i.integer(0)
    if not i.has("SYNCS"):  # that one ends with an mbarrier's phase, so no pause at all is right
        i.b.emit(ops.SLEEP, VOID, nanoseconds)
