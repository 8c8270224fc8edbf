"""Runs a kernel in rounds, where its threads may wait for each other from different places.

OpenCL needs every work-item of a group at the same barrier. So the kernel becomes one loop with the
only barrier in it. In each round a thread runs until it must wait, and says what for; then all of
them work out together who may go on. A thread that has exited keeps going round, doing nothing.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from warplift.ir import cfg, ops, ssa
from warplift.ir.builder import Builder
from warplift.ir.core import ONE, TRUE, ZERO, ZERO64, Block, Function, Global, Value, const
from warplift.ir.lanes import NEUTRAL, shuffle_source
from warplift.ir.types import I32, I64, VOID
from warplift.passes.liveness import uses
from warplift.passes.loops import Loop, nested_order

WAITING = ops.COLLECTIVES | {ops.BARRIER, ops.BARRIER_COUNT, ops.ACTIVE_MASK}
DEADLOCK = "deadlock: threads wait for others that will never come"

# In the exchange: three sets of four flags, used in turn, and then a slot for each thread.
_FLAGS_BYTES, _SLOTS, _SLOT_BYTES = 16, 48, 16


class _Wait(IntEnum):
    EXITED = 0
    BARRIER = 1
    TURN = 2  # in a loop that polls, so that the others can run
    MEETING = 3  # for the members of a collective
    GROUPING = 4  # for the lanes that are further back in the code, as a GPU reconverges


class _State(NamedTuple):
    """What a thread says when it stops."""

    position: Value
    wait: Value
    members: Value = ZERO
    offered: Value = ZERO64
    source: Value = ZERO  # the lane that it shuffles from
    moved: Value = ONE  # whether it ran in this round


class _Heard(NamedTuple):
    """What a thread finds in the slots of its warp."""

    alive: Value
    group: Value  # the lanes that wait for the same thing
    alike: Value  # those of them that offer the same value
    behind: Value  # the lanes that may yet come to this place


def run_in_rounds(
    kernel: Function, loops: list[Loop], polling: list[Loop], thread: Value, threads: Value
) -> None:
    """`thread` is the index in the block. It and `threads` must be there from the start."""
    _Rounds(kernel, thread, threads).run(loops, polling)


class _Rounds:
    def __init__(self, kernel: Function, thread: Value, threads: Value) -> None:
        self.kernel, self.thread, self.threads = kernel, thread, threads
        waits = [value for value in kernel.values() if value.op in WAITING]
        self.in_warps = any(value.op not in ops.BARRIERS for value in waits)
        self.groups = any(value.op is ops.ACTIVE_MASK for value in waits)
        self.operations = sorted({v.attr.operation for v in waits if v.op is ops.REDUCE})
        slots = (threads.attr if threads.op is ops.CONST else 1024) * self.in_warps
        self.exchange = Global("exchange", "shared", _SLOTS + _SLOT_BYTES * slots, 16)
        self.b = Builder(kernel.blocks[0])
        self.places: dict[int, Block] = {}  # where threads resume, by position
        self.dispatch, self.gather = Block(), Block()
        self.state = _State(*(self.gather.add_phi(x.type, []) for x in _State(ZERO, ZERO)))

    def run(self, loops: list[Loop], polling: list[Loop]) -> None:
        kernel, b, dispatch = self.kernel, self.b, self.dispatch
        order = nested_order(kernel, loops)
        order[0] = self.places[1] = self.split_off_start()
        kernel.blocks += [dispatch, self.gather]
        position, turn = dispatch.add_phi(I32, [ONE]), dispatch.add_phi(I32, [ZERO])
        self.write_gathering(position, turn)

        headers = {loop.header for loop in polling}
        waiting = {block for block in order if any(value.op in WAITING for value in block.body)}
        latches = {
            latch
            for loop in loops
            if self.groups and loop.blocks & waiting
            for latch in loop.blocks.intersection(loop.header.preds)
        }
        for block in order:
            self.cut(block, block in headers, block in latches)
        b.block = idle = kernel.add_block()
        self.stop(self.state._replace(moved=ZERO))
        b.block = dispatch
        b.switch(position, self.places, idle)
        kernel.resolve_operands()
        crossing = (
            arg
            for block, _, arg in uses(kernel)
            if arg.block not in (None, block, kernel.blocks[0])
        )
        ssa.repair(kernel, {value: [] for value in crossing})

    def split_off_start(self) -> Block:
        """What comes before the first wait or branch stays outside the loop."""
        b, entry = self.b, self.kernel.blocks[0]
        end = next((n for n, v in enumerate(entry.body) if v.op in WAITING), len(entry.body) - 1)
        start = cfg.split_block(self.kernel, entry, end)
        self.lane = b.and_(self.thread, 31)
        self.clear_flags(ZERO)
        b.emit(ops.BARRIER, VOID, ZERO, ZERO)
        b.jump(self.dispatch)
        return start

    # Stopping

    def cut(self, block: Block, polls: bool, regroups: bool) -> None:
        b, tail = self.b, Block()
        cfg.move_successors(block, tail)
        b.block, body, block.body = block, block.body, []
        if polls or regroups:
            self.wait(_Wait.TURN if polls else _Wait.GROUPING)
        for value in body:
            b.location, value.args = value.location, [arg.resolved() for arg in value.args]
            if value.op in WAITING:
                value.forward = self.result_of(value)
            elif value.op is ops.EXIT:
                self.stop(_State(ZERO, const(I32, _Wait.EXITED)))
                return
            else:
                value.block = b.block
                b.block.body.append(value)
        cfg.move_successors(tail, b.block)

    def stop(self, state: _State) -> None:
        for phi, value in zip(self.state, state):
            phi.args = [*phi.args, value]
        self.b.jump(self.gather)

    def wait(
        self, kind: _Wait, members: Value = ZERO, offered: Value = ZERO, source: Value = ZERO
    ) -> None:
        b, position = self.b, len(self.places) + 1
        offered = b.resize(b.bits(offered), I64)
        self.stop(_State(const(I32, position), const(I32, kind), members, offered, source))
        b.block = self.places[position] = self.kernel.add_block()

    def result_of(self, value: Value) -> Value | None:
        b, op = self.b, value.op
        if op is ops.ACTIVE_MASK:
            self.wait(_Wait.GROUPING)
            return self.kept(self.heard.group)
        if op in ops.BARRIERS:
            self.wait(_Wait.BARRIER, ZERO, *value.args[2:])
            return self.kept(self.tally) if op is ops.BARRIER_COUNT else None
        offered, members, source = value.args[0], value.args[-1], ZERO
        if op is ops.SHUFFLE:
            source, in_range = shuffle_source(b, value.attr.operation, self.lane, *value.args[1:3])
            source = b.select(in_range, source, self.lane)
        self.wait(_Wait.MEETING, members, offered, source)
        if op is ops.SHUFFLE:
            return b.cast(self.kept(self.fetched), value.type)
        if op is ops.BALLOT:
            return b.xor(self.heard.alike, b.select(offered, ZERO, self.heard.group))
        if op is ops.SYNC_WARP:
            return None
        return self.kept(self.heard.alike if op is ops.MATCH else self.totals[value.attr.operation])

    def kept(self, value: Value) -> Value:
        """A copy that later rounds leave alone."""
        copy = Value(ops.ADD, I32, (value, ZERO))
        copy.block = self.b.block
        self.b.block.body.append(copy)
        return copy

    # Deciding who goes on

    def word(self, offset: Value, more: int = 0) -> Value:
        return self.b.offset(self.exchange.address, self.b.add(offset, more))

    def slot_of(self, thread: Value) -> Value:
        return self.b.add(self.b.mul(thread, _SLOT_BYTES), _SLOTS)

    def clear_flags(self, flags: Value) -> None:
        for offset in (0, 8):
            self.b.store(self.word(flags, offset), ZERO64, self.b.icmp("eq", self.thread, 0))

    def write_gathering(self, position: Value, flags: Value) -> None:
        b, state = self.b, self.state
        b.block = self.gather
        waits = {kind: b.icmp("eq", state.wait, int(kind)) for kind in _Wait}
        alive = b.not_(waits[_Wait.EXITED])
        busy = b.and_(alive, b.not_(waits[_Wait.BARRIER]))
        moved = b.or_(b.icmp("ne", state.moved, 0), waits[_Wait.GROUPING])
        for number, raised in enumerate((alive, busy, moved)):
            b.store(self.word(flags, 4 * number), ONE, raised)
        votes = b.and_(waits[_Wait.BARRIER], b.icmp("ne", state.offered, 0))
        b.emit(ops.ATOMIC, I32, self.word(flags, 12), ONE, votes, attr=ops.Atomic("add", "block"))
        # The next set was last read two barriers ago.
        following = b.select(
            b.icmp("eq", flags, 2 * _FLAGS_BYTES), ZERO, b.add(flags, _FLAGS_BYTES)
        )
        self.clear_flags(following)
        if self.in_warps:
            slot = self.slot_of(self.thread)
            b.store(
                self.word(slot),
                b.or_(b.or_(b.shl(state.position, 4), b.shl(state.moved, 3)), state.wait),
            )
            b.store(self.word(slot, 4), state.members)
            b.store(self.word(slot, 8), state.offered)
        b.emit(ops.BARRIER, VOID, ZERO, ZERO)

        any_alive, any_busy, any_moved, self.tally = (
            b.load(I32, self.word(flags, n)) for n in (0, 4, 8, 12)
        )
        goes_on = b.or_(waits[_Wait.TURN], b.and_(waits[_Wait.BARRIER], b.icmp("eq", any_busy, 0)))
        if self.in_warps:
            heard = self.listen()
            absent = b.and_(b.and_(state.members, heard.alive), b.not_(heard.group))
            goes_on = b.or_(goes_on, b.and_(waits[_Wait.MEETING], b.icmp("eq", absent, 0)))
            goes_on = b.or_(goes_on, b.and_(waits[_Wait.GROUPING], b.icmp("eq", heard.behind, 0)))
            b.emit(ops.BARRIER, VOID, ZERO, ZERO)
        position.args = [*position.args, b.select(goes_on, state.position, 0)]
        flags.args = [*flags.args, following]
        self.end_round(
            b.icmp("ne", any_alive, 0), b.icmp("ne", any_moved, 0) if self.in_warps else TRUE
        )

    def end_round(self, any_alive: Value, any_moved: Value) -> None:
        b, (over, stuck, done) = self.b, (self.kernel.add_block() for _ in range(3))
        b.branch(b.and_(any_alive, any_moved), self.dispatch, over)
        b.block = over
        b.branch(b.and_(any_alive, b.not_(any_moved)), stuck, done)
        b.block = stuck
        b.end(ops.TRAP, attr=DEADLOCK)
        b.block = done
        b.end(ops.EXIT)

    def listen(self) -> _Heard:
        """A loop over the slots of the thread's own warp."""
        b, state, loop, after = self.b, self.state, self.kernel.add_block(), self.kernel.add_block()
        first = b.and_(self.thread, ~31)
        count = b.binary(ops.UMIN, b.sub(self.threads, first), 32)
        source = b.binary(ops.UMIN, state.source, b.add(count, -1))
        self.fetched = b.load(I32, self.word(self.slot_of(b.add(first, source)), 8))
        b.jump(loop)
        b.block, lane = loop, loop.add_phi(I32, [ZERO])
        slot = self.slot_of(b.add(first, lane))
        said, members = b.load(I32, self.word(slot)), b.load(I32, self.word(slot, 4))
        offered, position, wait = b.load(I64, self.word(slot, 8)), b.lshr(said, 4), b.and_(said, 7)

        meets = b.icmp("eq", wait, int(_Wait.MEETING))
        same = b.select(
            meets, b.icmp("eq", members, state.members), b.icmp("eq", position, state.position)
        )
        in_group = b.and_(same, b.icmp("eq", wait, state.wait))
        # A lane that stays at a meeting may be waiting for this one, and then is not waited for.
        coming = b.or_(
            b.icmp("eq", wait, int(_Wait.GROUPING)), b.and_(meets, b.icmp("ne", b.and_(said, 8), 0))
        )
        tests = _Heard(
            alive=b.icmp("ne", wait, int(_Wait.EXITED)),
            group=in_group,
            alike=b.and_(in_group, b.icmp("eq", offered, state.offered)),
            behind=b.and_(coming, b.icmp("ult", position, state.position)),
        )

        def accumulate(operation: str, included: Value, item: Value) -> Value:
            neutral = const(I32, NEUTRAL.get(operation, 0))
            so_far = loop.add_phi(I32, [neutral])
            so_far.args = [
                neutral,
                b.binary(ops.OPS[operation], so_far, b.select(included, item, neutral)),
            ]
            return so_far.args[1]

        self.heard = _Heard(*(accumulate("or", test, b.shl(ONE, lane)) for test in tests))
        self.totals = {name: accumulate(name, in_group, b.low(offered)) for name in self.operations}
        lane.args = [ZERO, b.add(lane, 1)]
        b.branch(b.icmp("ult", lane.args[1], count), loop, after)
        b.block = after
        return self.heard
