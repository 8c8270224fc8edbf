"""Rolls straight-line repetitions into counted loops, which are marked to be unrolled again.

A guess at a loop stands only if running it, with the effects that it leaves in place, gives the
same writes and the same terms as the original code.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import gcd

from warplift.analysis.aliasing import is_ordinary_load
from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Block, Function, Value
from warplift.ir.ops import IntCC
from warplift.ir.types import I32, I64
from warplift.passes.rolling.alignment import Alignment, Body, Mismatch, Seed, Shapes
from warplift.passes.rolling.emission import Emitter, Induction
from warplift.passes.rolling.marks import FULLY
from warplift.passes.rolling.predication import predicate_like_branches
from warplift.passes.rolling.seeds import find_seeds, variations
from warplift.passes.rolling.terms import Term, Terms, below
from warplift.passes.rolling.traces import Execution, Memory, Substitution, Surroundings, Trace
from warplift.passes.simplify.algebra import SIMPLIFICATIONS
from warplift.passes.simplify.cleanup import remove_unused

_ROUNDS = 3  # later ones find loops within loops, and those whose code was interleaved
_LEAST_SAVED = 8  # values
_EFFORT = 12  # the terms that guesses may visit, for each value of a block


def roll_repeats(function: Function) -> None:
    cfg.sort_blocks(function)
    predicate_like_branches(function)
    changed = set(function.blocks)
    for _ in range(_ROUNDS):
        uses = Counter(arg for value in function.values() for arg in value.args)
        rolled: dict[Block, _Repeats] = {}
        for block in function.blocks:
            if block in changed and len(block.body) > _LEAST_SAVED:
                if (repeats := _Repeats(block, uses, rolled)).find_loops():
                    rolled[block] = repeats
        if not rolled:
            break
        before = len(function.blocks)
        for repeats in rolled.values():
            repeats.rebuild(function)
        changed = {*rolled, *function.blocks[before:]}
        function.resolve_operands()
        remove_unused(function)
        cfg.sort_blocks(function)


@dataclass
class _Loop:
    body: Body
    place: int  # the position in the block that it goes before
    span: range  # the positions whose effects it changes the order of
    replaced: set[Value]
    inputs: set[Value]


class _Repeats:
    def __init__(self, block: Block, uses: Counter[Value], rolled: Collection[Block]) -> None:
        """`rolled` has the earlier blocks that will change, of which only the results stay."""
        self.block, self.uses, self.terms, self.shapes = block, uses, Terms(), Shapes()
        self.surroundings = Surroundings(self.terms, rolled)
        self.position = {value: n for n, value in enumerate(block.body)}
        self.values: dict[Term, list[Value]] = defaultdict(list)
        self.effects: list[list[Term]] = []  # of each value
        self.order: dict[Term, int] = {}  # the position where each term is first had
        self.users: dict[Value, list[Value]] = defaultdict(list)
        self.loops: list[_Loop] = []
        self.effort = _EFFORT * len(block.body)
        execution = Execution(self.surroundings)
        for n, value in enumerate(block.body[:-1]):
            execution.run(value)
            term = execution.known[value]
            self.values[term].append(value)
            made = [] if value.op.pure else list(term.args) if term.op is ops.VECTOR else [term]
            self.effects.append([effect for effect in made if not effect.op.pure])
            for each in (*made, term):
                self.order.setdefault(each, n)
        for value in block.body:
            for arg in value.args:
                self.users[arg].append(value)

    def find_loops(self) -> bool:
        for group in find_seeds(self.terms, self.shapes, self.order):
            if not self._roll([seed for seeds in group for seed in seeds]) and len(group) > 1:
                for seeds in group:
                    self._roll(seeds)
        return bool(self.loops)

    def _roll(self, whole: list[Seed]) -> bool:
        for seeds in variations(self.terms, whole, self._aligns):
            if (aligned := self._aligns(seeds)) and (loop := self._plan(aligned)):
                if all(_are_independent(loop, other) for other in self.loops):
                    self.loops.append(loop)
                    return True
        return False

    def _aligns(self, seeds: list[Seed], unit: int = 1) -> Alignment | None:
        if self.effort < 0:
            return None
        alignment = Alignment(self.terms, self.shapes, unit=unit)
        try:
            alignment.align(seeds, self.order)
        except Mismatch:
            return None
        finally:
            self.effort -= (len(alignment.rows) + 1) * len(seeds[0].row)
        common = gcd(*alignment.scales)
        if common & -common > unit:  # a stride from 32 up reads better than 32 times one from 1
            return self._aligns(seeds, common & -common)
        return alignment

    def _plan(self, alignment: Alignment) -> _Loop | None:
        body, count = alignment.body, alignment.body.copies
        made = set(body.effects)
        effects = {x for row, term in alignment.rows.items() if term in made for x in row}
        writes = {v for x in effects if not is_ordinary_load(x) for v in self.values[x]}
        results = {value for variable in body.carried for value in self.values[variable.last]}
        kept = self._inputs(body, len(self.block.body)) or set()
        replaced = self._unused_without(writes, results, kept)
        work = [
            term
            for row, term in alignment.rows.items()
            if term.data and term.args and term is not row[0]
        ]
        if not writes <= replaced or not _is_worthwhile(count, len(work), len(replaced)):
            return None
        moved = [self.position[value] for value in (*writes, *results)]
        needing = (self.position[x] for v in results for x in self.users[v] if x not in replaced)
        place = min([max(moved) + 1, *needing])
        touched = [place, *moved, *(self.order[effect] for effect in effects)]
        inputs = self._inputs(body, place)
        if inputs is None or not inputs.isdisjoint(replaced):
            return None
        loop = _Loop(body, place, range(min(touched), max(touched) + 1), replaced, inputs)
        self.effort -= len(loop.span)
        return loop if self._is_proved(loop) else None

    def _unused_without(
        self, writes: set[Value], results: set[Value], kept: set[Value]
    ) -> set[Value]:
        """The values that go, if these writes do and the results are had in another way."""
        lost = Counter(dict.fromkeys(kept, -1))
        work = [*results, *(write for write in writes if not self.uses[write])]
        gone = set(work)
        for value in work:
            for arg in value.args:
                lost[arg] += 1
                if lost[arg] == self.uses[arg] and arg in self.position and arg not in gone:
                    if arg.op.pure or is_ordinary_load(arg) or arg in writes:
                        gone.add(arg)
                        work.append(arg)
        return gone

    def _value_before(self, term: Term, place: int) -> Value | None:
        if term in self.surroundings.values:
            return self.surroundings.values[term]
        values = self.values.get(term)
        return values[0] if values and self.position[values[0]] < place else None

    def _frontier(self, body: Body, place: int) -> set[Term]:
        """The loop's terms, down to those that are computed before it."""
        roots = [*body.roots(), *(variable.first for variable in body.carried)]
        return cfg.reachable(roots, lambda x: () if self._value_before(x, place) else x.args)

    def _inputs(self, body: Body, place: int) -> set[Value] | None:
        """The data that the loop takes from the block, or None if some of it comes too late."""
        found, own = set(), set(body.effects)
        for term in self._frontier(body, place):
            if value := self._value_before(term, place):
                found.update([value] * term.data)
            elif not term.op.pure and term not in own:
                return None
        return found

    def _is_proved(self, loop: _Loop) -> bool:
        terms, body, start = self.terms, loop.body, Memory()
        positions = [n for n in loop.span if n < len(self.effects)]
        old, new, trace = Substitution(terms), Substitution(terms), Trace(terms, start)
        original = old.replay((x for n in positions for x in self.effects[n]), Trace(terms, start))
        kept = [n for n in positions if self.block.body[n] not in loop.replaced]
        new.replay((x for n in kept if n < loop.place for x in self.effects[n]), trace)
        outer = {x: new(x) for x in self._frontier(body, loop.place) if x.data and x in self.order}
        state = [new(variable.first) for variable in body.carried]
        for n in range(body.copies):
            power = body.unit << (body.copies - 1 - n if body.halves else n)
            given = {body.index: terms.const(I64, n), body.power: terms.const(I32, power)}
            state = body.run(trace, outer | given, state)
        if state != [old(variable.last) for variable in body.carried]:
            return False
        new.new.update({variable.last: last for variable, last in zip(body.carried, state)})
        new.replay((x for n in kept if n >= loop.place for x in self.effects[n]), trace)
        staying = (x for n in kept for x in self.effects[n])
        return trace.does_no_more_than(original) and all(new(x) is old(x) for x in staying)

    def rebuild(self, function: Function) -> None:
        block, tail = self.block, Block()
        values, block.body = block.body, []
        cfg.move_successors(block, tail)
        b, loops = Builder(block, SIMPLIFICATIONS), {loop.place: loop for loop in self.loops}
        gone = {value for loop in self.loops for value in loop.replaced if not value.op.pure}
        shorter = self._long_sums(gone)
        for n, value in enumerate(values):
            if n in loops:
                self._emit(function, b, loops[n])
            if value in shorter:
                b.location = value.location
                value.forward = Emitter(b, self.surroundings, self._atom_before(n)).value(
                    shorter[value]
                )
            elif value not in gone:
                value.block = b.block
                b.block.body.append(value)
        cfg.move_successors(tail, b.block)

    def _long_sums(self, gone: set[Value]) -> dict[Value, Term]:
        """The ends of chains of additions, such as a pointer that each iteration moved on."""
        sums = {v: x for x, same in self.values.items() if x.parts and not x.data for v in same}
        steps: dict[Value, int] = {}
        for value in sorted(sums, key=self.position.__getitem__):
            steps[value] = 1 + max(steps.get(arg, 0) for arg in value.args)
        replaced = gone.union(*(loop.replaced for loop in self.loops))
        return {v: x for v, x in sums.items() if steps[v] > len(x.args) + 1 and v not in replaced}

    def _atom_before(self, place: int) -> Callable[[Term], Value | None]:
        return lambda term: None if term.parts else self._value_before(term, place)

    def _emit(self, function: Function, b: Builder, loop: _Loop) -> None:
        terms, body = self.terms, loop.body
        b.location = min(loop.replaced, key=self.position.__getitem__).location
        emitter = Emitter(b, self.surroundings, lambda term: self._value_before(term, loop.place))
        emitter.offer([*self.surroundings.values, *self.values])
        index, used = terms.unknown(I32), set(below(body.roots()))
        zero, least, top = (
            terms.const(I32, n) for n in (0, body.unit, body.unit << body.copies - 1)
        )
        inductions = []
        if body.index in used or body.power not in used:
            inductions.append(
                Induction(index, zero, ops.ADD, IntCC.SLT, terms.const(I32, body.copies))
            )
        if body.power in used and body.halves:
            inductions.append(
                Induction(body.power, top, ops.ASHR, IntCC.SGT, terms.const(I32, body.unit // 2))
            )
        elif body.power in used:
            inductions.append(Induction(body.power, least, ops.SHL, IntCC.SLT, terms.add(top, top)))
        emitter.loop(function, body, inductions, {body.index: terms.resize(index, I64)}, FULLY)
        for variable in body.carried:
            for value in self.values[variable.last]:
                value.forward = emitter.value(variable.current)


def _is_worthwhile(count: int, size: int, saved: int) -> bool:
    """The loop should be shorter, and mostly take the place of code rather than repeat it."""
    return saved >= max(size + _LEAST_SAVED, count * size * 2 // 3) and (count > 3 or size > 5)


def _are_independent(x: _Loop, y: _Loop) -> bool:
    apart = x.span.stop <= y.span.start or y.span.stop <= x.span.start
    takes_from = any(value in b.replaced for a, b in ((x, y), (y, x)) for value in a.inputs)
    return apart and not takes_from
