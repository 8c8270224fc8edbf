"""Rolls an unrolled loop, with its remainder loops and peeled iterations, into the one loop it was.

The compiler may have assumed that an index never overflows. This does not, so parts that would
then differ stay loops of their own.
"""

from __future__ import annotations

from collections import defaultdict

from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Block, Function, Value
from warplift.ir.ops import IntCC
from warplift.ir.types import I64
from warplift.passes.lift.proofs.bits import Bits, TooHard
from warplift.passes.rolling.emission import Emitter, Induction
from warplift.passes.rolling.facts import Arithmetic
from warplift.passes.rolling.paths import Paths
from warplift.passes.rolling.regions import Flow, Region
from warplift.passes.rolling.simulation import Rolled, find_loop
from warplift.passes.rolling.terms import Terms
from warplift.passes.rolling.traces import Substitution, Surroundings
from warplift.passes.simplify.algebra import SIMPLIFICATIONS

_MOST_REGIONS = 8  # that are tried for one loop


def roll_loops(function: Function) -> None:
    flow = Flow(function)
    if not flow.loops:
        return
    users = defaultdict(set)  # the blocks that use each value, with a phi's use on its edge
    for value in function.values():
        sources = value.block.preds if value.block and value.op is ops.PHI else None
        for n, arg in enumerate(value.args):
            users[arg].add(sources[n] if sources else value.block)
    bits, taken, tried, found = Bits(), set[Block](), set[object](), []
    for header in flow.loops:
        for region in flow.regions(header, taken)[:_MOST_REGIONS] if header not in taken else ():
            if (region.head, region.end) not in tried and _is_clear(region, found):
                tried.add((region.head, region.end))
                if proved := _prove(flow, region, _results(region, users), bits, taken):
                    taken.update(region.blocks)
                    found.append(proved)
                    break
    for paths, rolled in found:
        _replace(function, paths, rolled)
    if found:
        function.resolve_operands()
        cfg.sort_blocks(function)


def _is_clear(region: Region, found: list[tuple[Paths, Rolled]]) -> bool:
    """Two regions may only touch, where one ends at the other's head."""
    others = (paths.region for paths, _ in found)
    return all(
        x.head is not region.head and x.head not in region.blocks and x.end not in region.blocks
        for x in others
    )


def _results(region: Region, users: dict[Value, set[Block | None]]) -> list[Value]:
    inside = set(region.blocks)
    values = (value for block in region.blocks for value in (*block.phis, *block.body))
    escaping = [value for value in values if not inside.issuperset(users.get(value, ()))]
    return [*(region.end.phis if region.end else ()), *escaping]


def _prove(
    flow: Flow, region: Region, results: list[Value], bits: Bits, taken: set[Block]
) -> tuple[Paths, Rolled] | None:
    terms = Terms()
    bits.renew()
    try:
        paths = Paths(flow, region, results, Arithmetic(terms, bits), Surroundings(terms, taken))
        rolled = find_loop(paths)
    except TooHard:
        return None
    # A loop that was not unrolled gains only if one index takes the place of several.
    trips = [leg.trip for leg in paths.all_legs() if leg.trip]
    if rolled and (rolled.copies > 1 or all(trip.inductions > 1 for trip in trips)):
        return paths, rolled
    return None


def _replace(function: Function, paths: Paths, rolled: Rolled) -> None:
    region, terms, (start, bound, order) = paths.region, paths.terms, rolled.range
    head, end, inside = region.head, region.end, set(region.blocks)
    for source in list(end.preds) if end else ():
        if end and (source is head or source in inside):
            cfg.remove_predecessor(end, source)
    function.blocks = [block for block in function.blocks if block not in inside]
    b = Builder(head, SIMPLIFICATIONS)
    b.location = head.body.pop().location
    emitter = Emitter(b, paths.surroundings, paths.surroundings.values.get)
    emitter.offer(list(paths.surroundings.values))
    index = terms.unknown(start.type)
    wide = [terms.resize(x, I64, order is IntCC.SLT) for x in (index, start)]
    given = {rolled.body.index: terms.difference(*wide)}
    induction = Induction(index, start, ops.ADD, order, bound)
    emitter.loop(
        function, rolled.body, [induction], given, rolled.copies if rolled.copies > 1 else None
    )
    for value, result in zip(paths.results, map(Substitution(terms, given), rolled.results)):
        if value.block is end:
            value.args = [*value.args, emitter.value(result)]
        else:
            value.forward = emitter.value(result)
    if end:
        b.jump(end)
    else:
        b.end(ops.EXIT)
