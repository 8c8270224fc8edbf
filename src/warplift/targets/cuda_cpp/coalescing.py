"""Leaves SSA: gives one variable to a phi and its operands, wherever their lives do not overlap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Value
from warplift.targets.cuda_cpp.schedule import Schedule
from warplift.targets.cuda_cpp.syntax import CType
from warplift.targets.cuda_cpp.webs import Webs

Pair = tuple[Value, Value]
_ACCUMULATING = ({ops.FADD, ops.FMA}, {ops.FMAX}, {ops.FMIN})


def coalesce(
    function: Function, schedule: Schedule, type_of: Callable[[Value], CType]
) -> list[list[Value]]:
    """The named values, in groups that each share a variable."""
    order = [v for block in function.blocks for v in (*block.phis, *schedule.statements[block])]
    pairs = [*_copies(function, schedule), *_updates(order, schedule)]
    bits = {v: 1 << n for n, v in enumerate(dict.fromkeys(v for pair in pairs for v in pair))}
    members, overlaps, webs = dict(bits), _overlaps(function, schedule, bits), Webs()
    for pair in pairs:
        x, y = map(webs.root, pair)
        is_free = not (overlaps[x] & members[y] or overlaps[y] & members[x])
        if x is not y and is_free and type_of(x) == type_of(y):
            webs.unite(x, y)
            members[y], overlaps[y] = members[x] | members[y], overlaps[x] | overlaps[y]
    groups = defaultdict(list)
    for value in order:
        if value in schedule.named:
            groups[webs.root(value)].append(value)
    return list(groups.values())


def _copies(function: Function, schedule: Schedule) -> list[Pair]:
    """Those that go round a loop come first, since a copy there is the most in the way."""
    edges = [
        (not block.dominates(source), (arg, phi))
        for block in reversed(function.blocks)
        for phi in block.phis
        for source, arg in zip(block.preds, phi.args)
        if arg in schedule.named
    ]
    return [pair for _, pair in sorted(edges, key=lambda edge: edge[0])]


def _updates(values: list[Value], schedule: Schedule) -> Iterator[Pair]:
    """Each value that reads as a change of an earlier one, such as the next sum of a series."""
    for value in values:
        if value.op is not ops.PHI and value in schedule.named:
            yield from ((earlier, value) for earlier in _accumulated(value, schedule.named))


def _accumulated(value: Value, named: Collection[Value]) -> list[Value]:
    """The running totals that it adds to."""
    is_matrix = value.type.count > 1 and value.op is not ops.LOAD and not value.op.pure
    family = {value.op} if is_matrix else next((f for f in _ACCUMULATING if value.op in f), None)
    if family is None:
        return []
    spine, found = [value], list[Value]()
    for part in spine:
        for operand in part.args[2:] if part.op is ops.FMA else part.args:
            if operand.type is value.type and (operand.op in family or operand.op is ops.PHI):
                (found if operand in named else spine).append(operand)
    return [each for each in found if value.op is not ops.FMA or each not in value.args[:2]]


def _overlaps(function: Function, schedule: Schedule, bits: dict[Value, int]) -> dict[Value, int]:
    """For each value, a mask of those that are live where it is defined."""

    def mask(values: Iterable[Value]) -> int:
        return sum({bits.get(value, 0) for value in values})

    def at_end(block: Block) -> int:
        passed = [phi.args[s.preds.index(block)] for s in block.succs if s.phis for phi in s.phis]
        return mask([*passed, *schedule.reads(block.terminator)])

    overlaps: dict[Value, int] = {}

    def at_start(block: Block, live: int) -> int:
        for value in reversed(schedule.statements[block]):
            if value in bits:
                live = overlaps[value] = live & ~bits[value]
            live |= mask(schedule.reads(value))
        phis = mask(block.phis)
        overlaps.update({phi: (live | phis) & ~bits[phi] for phi in block.phis if phi in bits})
        return live & ~phis

    if not bits:
        return overlaps
    ends = {block: at_end(block) for block in function.blocks}
    uses = {block: at_start(block, live) for block, live in ends.items()}
    kills = {block: mask((*block.phis, *schedule.statements[block])) for block in function.blocks}
    live_in = cfg.live_in(function, uses, kills)
    for block, live in ends.items():
        for successor in block.succs:
            live |= live_in[successor]
        at_start(block, live)
    return overlaps
