"""Proves that every path through a region is some iterations of one body, and says how many."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from math import gcd
from typing import NamedTuple

from warplift.analysis.aliasing import is_ordinary_load
from warplift.ir import cfg, ops
from warplift.ir.core import Value
from warplift.ir.ops import CONST, IntCC
from warplift.ir.types import I32, I64
from warplift.passes.lift.proofs.bits import TooHard
from warplift.passes.rolling.alignment import (
    Alignment,
    Body,
    Carried,
    Mismatch,
    Seed,
    Shapes,
    addends,
)
from warplift.passes.rolling.facts import Facts
from warplift.passes.rolling.paths import Leg, Paths, Trip
from warplift.passes.rolling.seeds import Spines, sum_seed
from warplift.passes.rolling.terms import (
    Term,
    Terms,
    below,
    coefficient,
    integer_type,
    is_polynomial,
    parts_of,
)
from warplift.passes.rolling.traces import Memory, Substitution, Trace

_MOST_COPIES = 128
_MOST_GUESSES = 3
_LONGEST_BOUND = 6  # in terms


class Range(NamedTuple):
    """for (i = start; i < bound; i++)"""

    start: Term
    bound: Term
    order: IntCC


@dataclass
class Rolled:
    body: Body
    range: Range
    results: list[Term]  # in terms of the body's leaves, after the last iteration
    copies: int  # the most that one of the loops held


class _End(NamedTuple):
    facts: Facts
    done: Term  # how many iterations
    state: list[Term]
    results: list[Term]


def find_loop(paths: Paths) -> Rolled | None:
    """Each loop that can come first gives guesses at the body: a part of its own, or all."""
    first = [leg.trip for leg in paths.legs if leg.trip and not leg.effects]
    distinct = {(len(trip.effects), *(v.phi for v in trip.variables)): trip for trip in first}
    guesses = (
        guess for trip in sorted(distinct.values(), key=_size) for guess in _guesses(paths, trip)
    )
    try:
        for _, (body, phis) in zip(range(_MOST_GUESSES), guesses):
            try:
                return _Simulation(paths, body, phis).prove()
            except Mismatch:
                continue
    finally:
        paths.terms.knowledge = None
    return None


def _size(trip: Trip) -> int:
    return _work([*trip.effects, *(variable.next for variable in trip.variables)])


def _work(roots: list[Term]) -> int:
    return sum(term.data and bool(term.args) and term.parts is None for term in below(roots))


def _guesses(paths: Paths, trip: Trip) -> Iterator[tuple[Body, list[Value]]]:
    """Bodies, each with the phis that its variables stand for."""
    terms, new = paths.terms, Substitution(paths.terms)
    terms.knowledge = trip.facts
    effects = list(new.replay(trip.effects, Trace(terms)).effects)
    nexts = [new(variable.next) for variable in trip.variables]
    by_leaf = {variable.current: variable for variable in trip.variables}
    for body in _parts(terms, effects, dict(zip(by_leaf, nexts))):
        if Counter(carried.first for carried in body.carried) == Counter(by_leaf.keys()):
            variables = [by_leaf[carried.first] for carried in body.carried]
            for carried, variable in zip(body.carried, variables):
                carried.first = variable.first
            yield (
                _with(terms, body, {trip.counter: terms.const(I64, 0)}),
                [v.phi for v in variables],
            )
            break
    whole = [Carried(v.current, v.first, v.last, last) for v, last in zip(trip.variables, nexts)]
    body = Body(terms.unknown(I64), terms.unknown(I32), False, whole, effects)
    yield _with(terms, body, {trip.counter: body.index}), [v.phi for v in trip.variables]


def _parts(terms: Terms, effects: list[Term], nexts: dict[Term, Term]) -> Iterator[Body]:
    """The bodies that a trip may be several copies of, from the shortest on."""
    shapes, order = Shapes(), {effect: n for n, effect in enumerate(effects)}
    writes = [effect for effect in effects if not is_ordinary_load(effect)]
    sums, spines = {}, []
    for leaf, last in nexts.items():
        if last.parts and coefficient(last, (leaf,)) == 1:
            sums[last] = addends(terms, shapes, last)
        else:
            spines.append(Spines([last], [leaf]).from_(last))
    lengths = [len(each) for each in (*spines, *chain.from_iterable(sums.values()))]
    most = gcd(len(writes), *lengths) if all(lengths) and all(sums.values()) else 0
    for copies in (n for n in range(min(most, _MOST_COPIES), 1, -1) if most % n == 0):
        period = len(writes) // copies
        seeds = [Seed(tuple(writes[phase::period])) for phase in range(period)]
        seeds += [Seed(tuple(spine[:: len(spine) // copies][::-1])) for spine in spines]
        seeds += [sum_seed(terms, last, groups, copies) for last, groups in sums.items()]
        with suppress(Mismatch):
            yield Alignment(terms, shapes, whole=True).align(seeds, order)


def _with(terms: Terms, body: Body, given: dict[Term, Term]) -> Body:
    terms.knowledge = None
    new = Substitution(terms, given)
    for effect in body.effects:
        new.new[effect] = terms.node(
            effect.op, effect.type, effect.attr, list(map(new, effect.args)), effect
        )
    carried = [Carried(x.current, x.first, x.last, new(x.next)) for x in body.carried]
    return Body(body.index, body.power, False, carried, list(map(new, body.effects)), body.copies)


def _check_computable(roots: list[Term], given: Collection[Term]) -> None:
    """The roots may depend only on these terms, and on the values before the region."""
    for term in below(roots):
        if term not in given and (not term.op.pure or (term.op is ops.ARGUMENT and not term.attr)):
            raise Mismatch


class _Simulation:
    """Follows the paths with the body, counting its iterations as a polynomial of the counters."""

    def __init__(self, paths: Paths, body: Body, phis: list[Value]) -> None:
        self.paths, self.terms, self.body = paths, paths.terms, body
        self.ends: list[_End] = []
        self.copies = 1
        self.variables = self._webs(phis)
        own = {body.index, *body.effects, *(variable.current for variable in body.carried)}
        _check_computable(body.roots(), own)
        _check_computable([variable.first for variable in body.carried], ())

    def _webs(self, phis: list[Value]) -> dict[Value, int]:
        """Which of the body's variables each value is, going by the moves between them."""
        linked, inside = defaultdict(list), set(self.paths.region.blocks)
        for target, source in self.paths.moves:
            if source.block in inside:
                linked[target].append(source)
                linked[source].append(target)
        return {
            x: n for n, phi in enumerate(phis) for x in cfg.reachable([phi], linked.__getitem__)
        }

    def prove(self) -> Rolled:
        terms, body = self.terms, self.body
        work = [
            (leg, terms.const(I64, 0), [x.first for x in body.carried]) for leg in self.paths.legs
        ]
        for leg, count, state in work:
            count, state = self._straight(leg, count, state)
            if leg.trip:
                count, state = self._round(leg.trip, count)
                work += [(onward, count, state) for onward in leg.onward]
        results = [self._result(n, value) for n, value in enumerate(self.paths.results)]
        terms.knowledge = None
        found = next(filter(self._counts, self._ranges()), None)
        if found is None:
            raise Mismatch
        return Rolled(body, found, results, self.copies)

    def _straight(self, leg: Leg, count: Term, state: list[Term]) -> tuple[Term, list[Term]]:
        """Runs the body until it has done what the leg does."""
        terms, start, new = self.terms, Memory(), Substitution(self.terms)
        terms.knowledge = leg.facts
        actual, trace = new.replay(leg.effects, Trace(terms, start)), Trace(terms, start)
        if leg.trip:
            wanted = list(zip(self._numbers(leg.trip), (new(v.first) for v in leg.trip.variables)))
        else:
            pairs = zip(self.paths.results, leg.results)
            wanted = [(self.variables[v], new(term)) for v, term in pairs if v in self.variables]
        state = list(map(new, state))
        for _ in range(_MOST_COPIES):
            if trace.does_no_more_than(actual) and all(state[n] is term for n, term in wanted):
                if not leg.trip:
                    self.ends.append(_End(leg.facts, count, state, list(map(new, leg.results))))
                return count, state
            state, count = (
                self.body.run(trace, {self.body.index: count}, state),
                terms.plus(count, 1),
            )
            if not trace.effects.keys() <= actual.effects.keys():
                break
        raise Mismatch

    def _numbers(self, trip: Trip) -> list[int]:
        numbers = [self.variables.get(variable.phi, -1) for variable in trip.variables]
        if sorted(numbers) != list(range(len(self.body.carried))):
            raise Mismatch
        return numbers

    def _round(self, trip: Trip, before: Term) -> tuple[Term, list[Term]]:
        """The induction step: from any state, one trip does what some iterations do."""
        terms, start, new = self.terms, Memory(), Substitution(self.terms)
        terms.knowledge = trip.facts
        actual = new.replay(trip.effects, Trace(terms, start))
        variables = [
            v for _, v in sorted(zip(self._numbers(trip), trip.variables), key=lambda p: p[0])
        ]
        ratio = _size(trip) / max(_work(self.body.roots()), 1)
        # Copies may share loads, and then a trip is smaller than their sum.
        nearest = max(round(ratio), 1)
        for copies in dict.fromkeys((nearest, 1 << (nearest - 1).bit_length(), self.body.copies)):
            count, trace = terms.add(before, trip.counter, copies), Trace(terms, start)
            state = [variable.current for variable in variables]
            for n in range(copies):
                state = self.body.run(trace, {self.body.index: terms.plus(count, n)}, state)
                if not trace.effects.keys() <= actual.effects.keys():
                    break
            else:
                if trace.does_no_more_than(actual) and state == [new(v.next) for v in variables]:
                    self.copies = max(self.copies, copies)
                    return terms.plus(count, copies), [variable.last for variable in variables]
        raise Mismatch

    def _result(self, n: int, value: Value) -> Term:
        """A variable of the body, or else a linear function of the count."""
        terms, body = self.terms, self.body
        if value in self.variables:
            return body.carried[self.variables[value]].current
        model = max(self.ends, key=lambda end: len(end.done.args))
        result = model.results[n]
        terms.knowledge = None
        if model.done.args and is_polynomial(value.type):
            counter, type = model.done.args[0], integer_type(value.type)
            atom, copies = terms.resize(counter, type), coefficient(model.done, (counter,))
            slope = terms.polynomial(type, (
                (tuple(x for x in m if x is not atom), coefficient(result, m) // copies)
                for m in parts_of(result) if atom in m
            ))  # fmt: skip
            ahead = terms.resize(terms.difference(body.index, model.done), type)
            result = terms.add(result, terms.product(slope, ahead))
        _check_computable([result], [body.index])  # a variable in it would be from the last trip
        for end in self.ends:
            terms.knowledge = end.facts
            if Substitution(terms, {body.index: end.done})(result) is not end.results[n]:
                raise Mismatch
        return result

    def _ranges(self) -> Iterator[Range]:
        """From what the tests compare, and then from all that they compute."""
        terms, parts = self.terms, below(self.paths.tests)
        fixed = {x for x in parts if x.type in (I32, I64) and self.paths.arithmetic.is_fixed(x)}
        pairs = [x.args for x in parts if x.op is ops.ICMP and fixed.issuperset(x.args)]
        pairs = [
            (a, b) for x, y in pairs for a, b in ((x, y), (y, x)) if a.op is not CONST is not b.op
        ]
        bounds = sorted((x for x in fixed if x.op is not CONST), key=lambda x: len(below([x])))
        bounds += [terms.plus(x, n) for x in bounds for n in (1, -1)]
        a = self.paths.arithmetic
        totals = (a.with_spans(terms.resize(end.done, I32)) for end in self.ends)
        bounds += [x for x in totals if a.is_fixed(x) and len(below([x])) <= _LONGEST_BOUND][:3]
        orders = IntCC.SLT, IntCC.ULT
        yield from (Range(start, bound, order) for start, bound in pairs for order in orders)
        yield from (
            Range(start, self._cut_short(start, bound), orders[0]) for start, bound in pairs
        )
        yield from (Range(terms.const(x.type, 0), x, order) for x in bounds for order in orders)
        for start, last in pairs:
            yield Range(start, terms.plus(last, 1), IntCC.SLT)
            yield Range(terms.resize(start, I64), terms.plus(terms.resize(last, I64), 1), IntCC.SLT)

    def _cut_short(self, start: Term, bound: Term) -> Term:
        """ptxas takes the distance to the bound for a signed number. From 2**31 on, its loops of
        16 and 8 are skipped, and only the remainder and one trip of 4 run."""
        terms, type = self.terms, start.type
        distance = terms.difference(bound, start)
        tests = (
            terms.compare(IntCC.SLT, start, bound),
            terms.compare(IntCC.SLT, distance, terms.const(type, 0)),
        )
        remainder = terms.make(ops.AND, type, None, [distance, terms.const(type, 3)])
        early = terms.plus(terms.add(start, remainder), 4)
        return terms.make(ops.SELECT, type, None, [terms.all_of(tests), early, bound])

    def _counts(self, guess: Range) -> bool:
        """Whether every path does as many iterations as the range has."""
        ends = sorted(self.ends, key=lambda end: len(end.done.args))  # the cheapest first
        try:
            done = [(end.facts, self.terms.resize(end.done, guess.start.type)) for end in ends]
            if not all(self._has(guess, facts, count) for facts, count in done):
                return False
            return all(facts.never_wraps(count, is_signed=False) for facts, count in done)
        except TooHard:
            return False

    def _has(self, guess: Range, facts: Facts, count: Term) -> bool:
        terms, (start, bound, order) = self.terms, guess
        if bound.op is ops.SELECT:
            cases = zip(facts.cases(bound.args[0]), bound.args[1:])
            return all(self._has(guess._replace(bound=x), case, count) for case, x in cases if case)
        zero = terms.const(start.type, 0)
        runs, skips = facts.cases(terms.compare(order, start, bound))
        if skips and not skips.prove(IntCC.EQ, count, zero):
            return False
        missing = terms.difference(terms.difference(bound, start), count)
        return not runs or runs.prove(IntCC.EQ, missing, zero)
