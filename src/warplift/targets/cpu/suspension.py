"""Splits a kernel at its *suspension points*, where lanes wait, as a coroutine is split.

The function returns there, and starts with a switch on the position to resume at.

In *lockstep*, the usual case, a warp waits only at barriers, and all of it at once. Otherwise lanes
also wait for the members of a collective, in a *meeting*, and yield in loops that poll. Groups of
lanes then come and go separately, and every value is saved lane by lane.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import ZERO, Block, Function, Value
from warplift.ir.lanes import shuffle_source
from warplift.ir.ops import Collective, IntCC, Reduction, Shuffle, Special
from warplift.ir.types import I1, I32, VOID
from warplift.passes.legalize.spilling import spill_live_in
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.ops import Reason, Suspension
from warplift.targets.cpu.schedule import Schedule

_WAITING = frozenset({*ops.BARRIERS, *ops.COLLECTIVES, ops.CLUSTER_WAIT})


def _meets(value: Value) -> bool:
    return value.op in ops.COLLECTIVES and value.attr_as(Collective).meets


def is_lockstep(function: Function, schedule: Schedule) -> bool:
    """Whether no lanes ever wait for others of their warp that are in another block."""

    def reaching(matches: Callable[[Value], bool]) -> int:
        found = [block for block in function.blocks if any(map(matches, block.body))]
        return schedule.set_of(cfg.reachable(found, lambda block: block.preds))

    if function.has(ops.CLUSTER_WAIT):
        return False
    to_meeting = reaching(_meets)
    to_any = reaching(lambda value: value.op in _WAITING)
    for block in schedule.order:
        for value in block.body:
            if value.op in ops.BARRIERS:
                if value.args[1] is not ZERO or schedule.waiting[block] & to_any:
                    return False
            elif _meets(value) and schedule.waiting[block] & to_meeting:
                return False
    return True


def whole_at_barriers(function: Function, schedule: Schedule) -> bool:
    """Whether a warp that starts with all its lanes has them all at each barrier."""
    whole = schedule.whole()
    thinned = (block for block in function.blocks if block not in whole)
    return not any(value.op in ops.BARRIERS for block in thinned for value in block.body)


def split_at_waits(function: Function, lockstep: bool, polling: Collection[Block] = ()) -> bool:
    """Also lowers the collectives. `polling` has loop headers. False if nothing ever waits."""
    splitter = _Splitter(function, lockstep)
    for block in list(function.blocks):
        if block in polling or any(value.op in _WAITING for value in block.body):
            splitter.rebuild(block, block in polling)
    function.resolve_operands()
    if splitter.points:
        spill_live_in(function, [resumed for _, resumed, _ in splitter.points])
        splitter.cut()
    return bool(splitter.points)


class _Splitter:
    def __init__(self, function: Function, lockstep: bool) -> None:
        self.function, self.lockstep, self.b = function, lockstep, Builder(function.blocks[0])
        self.points: list[tuple[Block, Block, Reason]] = []  # from, to, and why lanes wait between

    def rebuild(self, block: Block, polls: bool) -> None:
        b, tail = self.b, Block()
        cfg.move_successors(block, tail)
        b.block, body, block.body = block, block.body, []
        if polls:
            b.location = body[0].location
            pause, onward = self.function.add_block(), self.function.add_block()
            b.branch(b.emit(cpu.SHOULD_YIELD, I1), pause, onward)
            b.block = pause
            self.suspend(Reason.YIELD)
            b.jump(onward)
            b.block = onward
        for value in body:
            b.location, value.args = value.location, [arg.resolved() for arg in value.args]
            if value.op in ops.COLLECTIVES:
                value.forward = self.collective(value)
            elif value.op is ops.BARRIER or value.op is ops.BARRIER_COUNT:
                value.forward = self.barrier(value)
            elif value.op is ops.CLUSTER_WAIT:
                self.suspend(Reason.CLUSTER, ZERO)
            else:
                value.block = b.block
                b.block.body.append(value)
        cfg.move_successors(tail, b.block)

    def suspend(self, reason: Reason, *args: Value) -> None:
        """For now a jump, so that liveness sees across it."""
        b, resumed = self.b, self.function.add_block()
        self.points.append((b.block, resumed, reason))
        b.end(ops.JUMP, *args, to=[resumed])
        b.block = resumed

    def barrier(self, value: Value) -> Value | None:
        number, threads, *test = value.args
        number = ZERO if self.lockstep else number
        if test:
            self.b.emit(cpu.TALLY, VOID, number, *test)
        self.suspend(Reason.BARRIER, number, threads)
        return self.b.emit(cpu.TALLIED, I32, number) if test else None

    def collective(self, value: Value) -> Value | None:
        b, members = self.b, value.args[-1]
        active, own = b.emit(ops.ACTIVE_MASK, I32), value.args[0]
        # Lanes that were active in an earlier block may have parted since.
        are_here = members.op is ops.ACTIVE_MASK and (members.block is b.block or not _meets(value))
        if self.lockstep or are_here:
            return _among(b, value, own, active)
        absent = b.and_(members, b.and_(b.emit(ops.LIVING, I32), b.not_(active)))
        incomplete = b.and_(b.emit(cpu.LANE_BITS, I32, b.icmp(IntCC.NE, absent, 0)), active)
        together, apart, onward = (self.function.add_block() for _ in range(3))
        b.branch(b.icmp(IntCC.EQ, incomplete, 0), together, apart)
        b.block = together
        results = [_among(b, value, own, active)]
        b.jump(onward)
        b.block = apart
        if value.op is not ops.SYNC_WARP:
            b.emit(cpu.OFFER, VOID, own)
        self.suspend(Reason.MEETING, members)
        offered = b.emit(cpu.EXCHANGED, own.type)
        results.append(_among(b, value, offered, b.emit(cpu.MET, I32)))
        b.jump(onward)
        b.block = onward
        return onward.add_phi(value.type, list(filter(None, results))) if all(results) else None

    def cut(self) -> None:
        cases, start, self.b.block = {}, self.function.blocks[0], Block()
        for position, (block, resumed, reason) in enumerate(self.points, 1):
            block.terminator.op, block.terminator.attr = cpu.SUSPEND, Suspension(reason, position)
            block.succs, resumed.preds, cases[position] = [], [], resumed
        self.function.blocks.insert(0, self.b.block)
        self.b.switch(self.b.emit(cpu.POSITION, I32), cases, start)


def _among(b: Builder, value: Value, operand: Value, present: Value) -> Value | None:
    """A collective over the lanes that are `present`, each with its `operand`."""
    op = value.op
    if op is ops.SYNC_WARP:
        return None
    if op is ops.SHUFFLE:
        lane = b.special(Special.LANEID)
        source, in_range = shuffle_source(b, value.attr_as(Shuffle).mode, lane, *value.args[1:3])
        return b.emit(cpu.FROM_LANE, value.type, operand, b.select(in_range, source, lane), present)
    present = b.and_(present, value.args[-1])
    if op is ops.REDUCE:
        return b.emit(cpu.REDUCE, I32, operand, present, attr=value.attr_as(Reduction).operation)
    return b.and_(b.emit(cpu.LANE_BITS if op is ops.BALLOT else cpu.MATCH, I32, operand), present)
