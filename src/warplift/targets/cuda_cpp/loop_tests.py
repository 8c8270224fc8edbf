"""Moves a loop's test back from its end to its start, where `for` and `while` have it.

A compiler rotates `while (c) body` into `if (c) do body while (c)`. Testing first is the same if
the test is known to pass on entry. The `if` then goes too, if it is that very test.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from warplift.analysis.loops import Loop, find_loops
from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import FALSE, TRUE, Block, Function, Module, Value, signed_value, undef
from warplift.ir.ops import IntCC
from warplift.ir.types import I1
from warplift.passes.simplify.loop_form import normalise_loops
from warplift.targets.cuda_cpp.intervals import Comparison, Intervals, implied

_LARGEST_TEST = 10
_TESTING = (ops.ICMP, ops.FCMP, ops.AND, ops.OR, ops.XOR, ops.SEXT, ops.ZEXT, ops.FADD, ops.FMUL)
Use = tuple[Value, int]


class _Rotated(NamedTuple):
    loop: Loop
    latch: Block
    uses: list[Use]  # of the loop's values, after the latch has left it
    guard: Block | None  # whose branch is the first test
    order: IntCC | None  # what a test for `!=` may be instead


def make_reducible(function: Function) -> None:
    cfg.sort_blocks(function)
    if any(len(loop.entries) > 1 for loop in find_loops(function)):
        normalise_loops(function)


def unrotate_loops(function: Function, module: Module) -> None:
    """The function must be reducible."""
    cfg.sort_blocks(function)
    loops = [loop for loop in find_loops(function) if _latch(loop)]
    if not loops:
        return
    intervals = Intervals(function, module)
    uses: dict[Value, list[Use]] = defaultdict(list)
    for value in function.values():
        for index, arg in enumerate(value.args):
            uses[arg].append((value, index))
    found = list(filter(None, (_examine(loop, uses, intervals) for loop in loops)))
    position = {block: number for number, block in enumerate(function.blocks)}
    # Each is changed before those that use its results: the ones round it, and the later ones.
    found.sort(key=lambda each: (position[each.latch], len(each.loop.blocks)))
    for rotated in found:
        _move_test(function, rotated)
    cfg.sort_blocks(function)


def split_loop_edges(function: Function) -> None:
    """Gives a block to a loop's first values, and to updates that must follow its last test."""
    cfg.find_dominators(function)
    edges = [
        (source, header)
        for header in function.blocks
        if header.phis and any(map(header.dominates, header.preds))
        for source in header.preds
        if len(source.succs) > 1
        if not header.dominates(source) or _tests_old_value(source, header)
    ]
    for edge in edges:
        cfg.split_edge(function, *edge)
    cfg.sort_blocks(function)


def _tests_old_value(latch: Block, header: Block) -> bool:
    updates = {phi.args[header.preds.index(latch)] for phi in header.phis}
    computed = set(latch.body) - updates
    parts = cfg.reachable([latch.terminator], lambda x: x.args if x in computed else ())
    return not parts.isdisjoint(set(header.phis) - updates)


def _latch(loop: Loop) -> Block | None:
    """The only block that goes round again, if it chooses between that and leaving."""
    latches = [block for block in loop.header.preds if block in loop.blocks]
    if len(latches) != 1 or len(loop.header.preds) != 2:
        return None
    is_test = latches[0].terminator.op is ops.BRANCH
    return latches[0] if is_test and not loop.blocks.issuperset(latches[0].succs) else None


def _other(blocks: list[Block], known: Block) -> Block:
    return blocks[blocks[0] is known]


def _substituted(b: Builder, test: Value, loop: Loop, values: dict[Value, Value]) -> Value | None:
    """The test on other values. It may depend on nothing else that changes in the loop."""
    parts = cfg.postorder(
        test, lambda x: x.args if x.block in loop.blocks and x not in values else ()
    )
    made = dict(values)
    for part in parts:
        if part not in made and part.block in loop.blocks:
            if part.op not in _TESTING or len(parts) > 2 * _LARGEST_TEST:
                return None
            b.location = part.location
            made[part] = b.emit(
                part.op, part.type, *map(made.get, part.args, part.args), attr=part.attr
            )
    return made.get(test, test)


def _next_values(header: Block, latch: Block, loop: Loop) -> dict[Value, Value]:
    """For each value that the loop computes for its next round, the phi that takes it."""
    back = header.preds.index(latch)
    return {p.args[back]: p for p in reversed(header.phis) if p.args[back].block in loop.blocks}


def _examine(loop: Loop, uses: dict[Value, list[Use]], intervals: Intervals) -> _Rotated | None:
    header, latch = loop.header, _latch(loop)
    assert latch is not None
    before, goes_on = _other(header.preds, latch), latch.succs[0] is header
    phis, entry = _next_values(header, latch, loop), header.preds.index(before)
    first = {value: phi.args[entry] for value, phi in phis.items()}
    test = _substituted(Builder(Block()), latch.terminator.args[0], loop, first)
    wanted = _conjuncts(test, goes_on) if test else None
    if wanted is None or not all(intervals.holds(each, before, header) for each in wanted):
        return None
    later = _uses_after(loop, latch, uses)
    if later is None:
        return None
    guard, counted = _guard(before, header, latch, wanted), _counted(loop, latch, phis, first)
    if not counted or not intervals.holds(counted, before, header):
        return _Rotated(loop, latch, later, guard, None)
    guard = guard or _guard(before, header, latch, [counted])
    return _Rotated(loop, latch, later, guard, counted.order)


def _conjuncts(test: Value, truth: bool) -> list[Comparison] | None:
    """The comparisons that together say that the test has this outcome, if there are such."""
    if test.op is ops.CONST:
        return [] if test is (TRUE if truth else FALSE) else None
    joining = ops.AND if truth else ops.OR
    leaves = cfg.reachable([test], lambda part: part.args if part.op is joining else ())
    found = list(implied(test, truth))
    is_whole = all(part.op in (joining, ops.ICMP) for part in leaves)
    return found if is_whole and len(found) == sum(x.op is ops.ICMP for x in leaves) else None


def _counted(
    loop: Loop, latch: Block, phis: dict[Value, Value], first: dict[Value, Value]
) -> Comparison | None:
    """For a counter that is tested with `!=` and cannot skip its end, that it starts before it."""
    test, goes_on = latch.terminator.args[0], latch.succs[0] is loop.header
    if test.op is not ops.ICMP or test.attr is not (IntCC.NE if goes_on else IntCC.EQ):
        return None
    counter, end = test.args
    if counter not in phis or counter.op is not ops.ADD or counter.args[0] is not phis[counter]:
        return None
    start, step = first[counter], counter.args[1]
    if step.op is not ops.CONST or end.block in loop.blocks or not (stride := signed_value(step)):
        return None
    is_fixed = start.op is ops.CONST and end.op is ops.CONST
    if abs(stride) == 1 or (is_fixed and (signed_value(end) - signed_value(start)) % stride == 0):
        return Comparison(IntCC.SLT if stride > 0 else IntCC.SGT, start, end)
    return None


def _uses_after(loop: Loop, latch: Block, uses: dict[Value, list[Use]]) -> list[Use] | None:
    """None if a value is used where another exit has already joined the latch's."""
    exits = [s for block in loop.blocks for s in block.succs if s not in loop.blocks]
    own, follower = (
        [each for each in exits if len(each.preds) == 1],
        _other(latch.succs, loop.header),
    )
    found = []
    for user, index in _uses_outside(loop, uses):
        assert user.block is not None
        place = user.block.preds[index] if user.op is ops.PHI else user.block
        if place is latch or (follower in own and follower.dominates(place)):
            found.append((user, index))
        elif place not in loop.blocks and not any(each.dominates(place) for each in own):
            return None
    return found


def _uses_outside(loop: Loop, uses: dict[Value, list[Use]]) -> Iterator[Use]:
    for block in sorted(loop.blocks, key=lambda block: block.first):
        for value in block.phis + block.body:
            yield from (use for use in uses.get(value, ()) if use[0].block not in loop.blocks)


def _guard(before: Block, header: Block, latch: Block, wanted: list[Comparison]) -> Block | None:
    """The block whose branch skips the loop just when its first test fails."""
    guard, entered = before, header
    if (
        len(before.succs) == 1
        and len(before.preds) == 1
        and all(map(_is_harmless, before.body[:-1]))
    ):
        guard, entered = before.preds[0], before
    if guard.terminator.op is not ops.BRANCH:
        return None
    skipped_to, follower = _other(guard.succs, entered), _other(latch.succs, header)
    if skipped_to is not follower and not (_only_exits(skipped_to) and _only_exits(follower)):
        return None
    tested = _conjuncts(guard.terminator.args[0], guard.succs[0] is entered)
    return guard if tested and {x.normal for x in tested} == {x.normal for x in wanted} else None


def _is_harmless(value: Value) -> bool:
    """Whether C++ may compute it where the original did not."""
    if value.op is ops.READ or value.op in ops.DIVISIONS:
        last = value.args[-1]
        return last.block is None or (last.op is ops.ELEMENT and last.args[1].op is ops.CONST)
    return value.op.pure


def _only_exits(block: Block) -> bool:
    return block.body[0].op is ops.EXIT


def _move_test(function: Function, rotated: _Rotated) -> None:
    loop, latch = rotated.loop, rotated.latch
    body, top = loop.header, function.add_block()
    follower, goes_on = _other(latch.succs, body), latch.succs[0] is body
    phis, end = _next_values(body, latch, loop), latch.terminator
    top.phis, top.preds, body.phis, body.preds = body.phis, body.preds, [], []
    for block in top.preds:
        block.succs[block.succs.index(body)] = top
    for phi in top.phis:
        phi.block = top
    b = Builder(top)
    test = _substituted(b, end.args[0], loop, phis)
    assert test is not None and test.type is I1
    if rotated.order:
        test, goes_on = b.icmp(rotated.order, *test.args), True
    b.location = end.location
    b.branch(test, *((body, follower) if goes_on else (follower, body)))
    follower.preds.pop()
    follower.preds[follower.preds.index(latch)] = top
    end.op, end.args, latch.succs = ops.JUMP, (), [top]
    outer: Loop | None = loop
    while outer:
        outer.blocks.add(top)
        outer = outer.parent
    _pass_results(rotated, top, follower)


def _pass_results(rotated: _Rotated, top: Block, follower: Block) -> None:
    """What left through the latch now leaves through a phi at the top."""
    back, guard = top.preds.index(rotated.latch), rotated.guard
    carried = {(phi.args[1 - back], phi.args[back]): phi for phi in top.phis}
    by_next = {last: phi for (_, last), phi in carried.items()}

    def carry(first: Value, last: Value) -> Value:
        if (first, last) not in carried:
            args = [first, last] if back else [last, first]
            carried[first, last] = top.add_phi(last.type, args, last.location)
        return carried[first, last]

    if guard and guard in follower.preds:
        skipping, leaving = follower.preds.index(guard), follower.preds.index(top)
        for phi in follower.phis:
            first, last = phi.args[skipping], phi.args[leaving]
            _set_operand(phi, leaving, first if first is last else carry(first, last))
    for user, index in rotated.uses:
        if not (guard and user.block is follower and user.op is ops.PHI):
            last = user.args[index]
            _set_operand(user, index, by_next.get(last) or carry(undef(last.type), last))
    if guard:  # which the clean-up then folds
        entering = [top, top.preds[1 - back]]
        guard.terminator.args = (TRUE if guard.succs[0] in entering else FALSE,)


def _set_operand(user: Value, index: int, operand: Value) -> None:
    user.args = [*user.args[:index], operand, *user.args[index + 1 :]]
