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
_SETBACKS = 3  # the tries in one function that may use up their allowance of work


def roll_loops(function: Function) -> None:
    flow = Flow(function)
    if not flow.loops:
        return
    search = _Search(function, flow)
    for header in flow.loops:
        if header not in search.taken:
            search.try_regions(header)
    for paths, rolled in search.found:
        _replace(function, paths, rolled)
    if search.found:
        function.resolve_operands()
        cfg.sort_blocks(function)


class _Search:
    def __init__(self, function: Function, flow: Flow) -> None:
        self.flow, self.bits = flow, Bits()
        self.found: list[tuple[Paths, Rolled]] = []
        self.taken: set[Block] = set()
        self._setbacks_left = _SETBACKS
        self._tried: set[tuple[Block, Block | None]] = set()
        # The blocks that use each value. A phi's use is at the end of a predecessor.
        self._users: dict[Value, set[Block]] = defaultdict(set)
        for block in function.blocks:
            for phi in block.phis:
                for source, arg in zip(block.preds, phi.args):
                    self._users[arg].add(source)
            for value in block.body:
                for arg in value.args:
                    self._users[arg].add(block)

    def try_regions(self, header: Block) -> None:
        for region in self.flow.regions(header, self.taken)[:_MOST_REGIONS]:
            if self._setbacks_left > 0 and self._is_clear(region):
                self._tried.add((region.head, region.end))
                if proved := self._prove(region):
                    self.taken.update(region.blocks)
                    self.found.append(proved)
                    return
                self._setbacks_left -= self.bits.is_spent()

    def _is_clear(self, region: Region) -> bool:
        """Two regions may only touch, where one ends at the other's head."""
        return (region.head, region.end) not in self._tried and all(
            x.head is not region.head and x.head not in region.blocks and x.end not in region.blocks
            for x in (paths.region for paths, _ in self.found)
        )

    def _prove(self, region: Region) -> tuple[Paths, Rolled] | None:
        terms, inside = Terms(), set(region.blocks)
        values = (value for block in region.blocks for value in (*block.phis, *block.body))
        escaping = [value for value in values if not inside >= self._users[value]]
        results = [*(region.end.phis if region.end else ()), *escaping]
        self.bits.renew()
        try:
            arithmetic, surroundings = Arithmetic(terms, self.bits), Surroundings(terms, self.taken)
            paths = Paths(self.flow, region, results, arithmetic, surroundings)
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
