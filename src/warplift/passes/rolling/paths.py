"""Runs a region symbolically along each of its paths, with one general trip for each loop.

A path forks only at a test that steers the loops. A branch on anything else becomes guards and
selects, as if it were predicated.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction

from warplift.ir import cfg, ops
from warplift.ir.core import TRUE, Block, Value
from warplift.ir.ops import IntCC
from warplift.ir.types import I1, I64
from warplift.passes.lift.proofs.bits import YES, TooHard
from warplift.passes.lift.proofs.slicing import chosen
from warplift.passes.rolling.facts import Arithmetic, Facts
from warplift.passes.rolling.regions import Flow, Region
from warplift.passes.rolling.terms import Term, below, integer_type, is_polynomial
from warplift.passes.rolling.traces import Execution, Substitution, Surroundings, Trace

_EXTREMES = {ops.SMIN: IntCC.SLE, ops.SMAX: IntCC.SGE, ops.UMIN: IntCC.ULE, ops.UMAX: IntCC.UGE}
_MOST_FORKS = 80
_MOST_FACTS = 8  # dominators whose branches are looked at


@dataclass(eq=False)
class Variable:
    """A loop's phi that is no induction variable, as terms. `current` and `last` are leaves."""

    phi: Value
    first: Term
    current: Term
    next: Term
    last: Term


@dataclass(eq=False)
class Trip:
    """Any one trip round a loop."""

    counter: Term
    facts: Facts
    effects: list[Term]
    variables: list[Variable]
    inductions: int


@dataclass(eq=False)
class Leg:
    """The straight code up to a loop, and the legs after that loop; or up to the region's end."""

    facts: Facts
    effects: list[Term]
    trip: Trip | None = None
    onward: list[Leg] = field(default_factory=list)
    results: list[Term] = field(default_factory=list)


@dataclass
class _Walker:
    execution: Execution
    facts: Facts
    legs: list[Leg]  # where its leg goes when it ends
    block: Block
    at: int  # in the block's body
    counter: Term | None = None  # of the last loop that it passed


class Paths:
    """`results` are the end's phis, and the region's values that are used after it."""

    def __init__(
        self,
        flow: Flow,
        region: Region,
        results: list[Value],
        arithmetic: Arithmetic,
        surroundings: Surroundings,
    ) -> None:
        self.flow, self.region, self.results = flow, region, results
        self.arithmetic, self.surroundings, self.terms = (
            arithmetic,
            surroundings,
            surroundings.terms,
        )
        self.legs: list[Leg] = []
        self.tests: dict[Term, None] = {}
        self.moves: list[tuple[Value, Value]] = []  # those that hand a variable on
        self._inside = set(region.blocks)
        self._steering = self._find_steering()
        self._steps: dict[Block, dict[Value, Term]] = {}
        facts = Facts(arithmetic, self._known_at_head())
        start = _Walker(
            Execution(surroundings), facts, self.legs, region.head, len(region.head.body) - 1
        )
        self._walkers = [start]
        for count, walker in enumerate(self._walkers):
            if count > _MOST_FORKS:
                raise TooHard
            self._walk(walker)

    def _slice(self, value: Value) -> set[Value]:
        def operands(x: Value) -> Sequence[Value]:
            return x.args if x.block in self._inside else ()

        return cfg.reachable([value], operands)

    def _is_arithmetic(self, value: Value) -> bool:
        is_integer = value.type is I1 or is_polynomial(value.type)
        return is_integer and (
            value.block not in self._inside or value.op.pure or value.op is ops.PHI
        )

    def _find_steering(self) -> set[Value]:
        """What the tests of the loops depend on, and those of the branches outside them."""
        within = {
            block for loop in self.region.blocks for block in self.flow.loops.get(loop, [])[:-1]
        }
        ends = [b.terminator for b in (self.region.head, *self.region.blocks) if b not in within]
        slices = (self._slice(end.args[0]) for end in ends if end.args)
        found = {value for each in slices if all(map(self._is_arithmetic, each)) for value in each}
        # A predicated tail tests `n & 1`, where the loops have `n & -4` from before the region.
        return found.union(*(x.args for x in found if x.op in (ops.AND, ops.ADD, ops.SUB)))

    def _steers(self, test: Value) -> bool:
        """Whether it compares only what steers the loops."""
        parts = [test]
        for part in parts:
            if part not in self._steering and part.op is not ops.CONST:
                if (
                    len(parts) > 16
                    or not part.args
                    or not part.op.pure
                    or not self._is_arithmetic(part)
                ):
                    return False
                parts += part.args
        return True

    def _known_at_head(self) -> int:
        """The branches above the region, as far as they are about its inputs."""
        a, condition, block = self.arithmetic, YES, self.region.head
        outer = [v for v in self._steering if v.block not in self._inside and v.op is not ops.CONST]
        inputs = {x for value in outer for x in a.inputs_of(self.surroundings.term(value))}
        for _ in range(_MOST_FACTS):
            above = block.idom
            if above is None:
                break
            if block.preds == [above] and above.terminator.op is ops.BRANCH:
                test = self.surroundings.term(above.terminator.args[0])
                test = test if block is above.succs[0] else self.terms.not_(test)
                for part in test.args if test.op is ops.AND else (test,):
                    with suppress(TooHard):
                        if a.inputs_of(part) <= inputs:
                            condition = a.bits.and_(condition, a.word(part)[0])
                            self.tests[part] = None
            block = above
        return condition

    def _walk(self, w: _Walker) -> None:
        while True:
            for value in w.block.body[w.at : -1]:
                if value.op is ops.SELECT or value.op in ops.GUARDED:
                    test = value.args[0 if value.op is ops.SELECT else -1]
                    if test is not TRUE and self._steers(test):
                        self._decide(w, test)
                        self.moves += [(value, arm) for arm in value.args[1:] if value.op.pure]
                w.execution.run(value)
                w.at += 1
            target = self._leave(w)
            while target in self.flow.loops and target is not self.region.end:
                target = self._loop(w, self.flow.loops[target])
            if target is None or target is self.region.end:
                results = [w.execution.term(value) for value in self.results]
                w.legs.append(Leg(w.facts, list(w.execution.trace.effects), results=results))
                return
            w.block, w.at = target, 0

    def _decide(self, w: _Walker, test: Value) -> bool:
        """Settles a test for this walker. If it can go both ways, another starts from here."""
        term = self._simplified(w.execution.term(test), w.facts)
        self.tests[term] = None
        yes, no = w.facts.cases(term)
        if yes and no:
            self._walkers.append(replace(w, execution=w.execution.copy(), facts=no))
        w.facts, outcome = yes or no or w.facts, yes is not None
        w.execution.known[test] = self.terms.const(I1, outcome)
        return outcome

    def _simplified(self, test: Term, facts: Facts) -> Term:
        """Without the minima and maxima that the facts decide, which would be costly as bits."""
        new = Substitution(self.terms)
        for term in below([test]):
            if term.op in _EXTREMES and self.arithmetic.is_fixed(term):
                x, y = map(new, term.args)
                for kept, other in ((x, y), (y, x)):
                    (wins,) = self.arithmetic.word(
                        self.terms.compare(_EXTREMES[term.op], kept, other)
                    )
                    if facts.imply(wins):
                        new.new[term] = kept
        return new(test)

    def _leave(self, w: _Walker) -> Block | None:
        """Gives the next block that is sure to run, with its phis set."""
        block, end = w.block, w.block.terminator
        if not block.succs:
            return None
        if end.op is ops.JUMP or self._steers(end.args[0]):
            target = block.succs[end.op is ops.BRANCH and not self._decide(w, end.args[0])]
            self._enter(w, block, target)
            return target
        between, join = next(self.flow.spans(block), ([], None))
        if join is None or not self.flow.loops.keys().isdisjoint(between):
            raise TooHard
        self._run_predicated(w.execution, block, between)
        sources = [source for source in join.preds if source is block or source in between]
        if len(sources) < len(join.preds):
            self.moves += [
                (phi, phi.args[join.preds.index(s)]) for phi in join.phis for s in sources
            ]
        self._merge(w.execution, block, join, sources)
        return join

    def _enter(self, w: _Walker, source: Block, target: Block) -> None:
        moves = [(phi, phi.args[target.preds.index(source)]) for phi in target.phis]
        w.execution.known.update(
            {phi: self._by_counter(w, w.execution.term(x)) for phi, x in moves}
        )
        self.moves += moves

    def _by_counter(self, w: _Walker, term: Term) -> Term:
        """Puts the last loop's counter back where the code works it out afresh, as `n & -16`."""
        terms, a = self.terms, self.arithmetic
        if not w.counter or term.type is not (span := a.counters[w.counter]).distance.type:
            return term
        trips = terms.plus(terms.resize(w.counter, term.type), 1)
        covered = terms.product(trips, terms.const(term.type, 1 << span.shift))
        for part in (term, *(term.args if term.parts else ())):
            if part.args and a.is_fixed(part) and a.inputs_of(part) <= a.inputs_of(span.distance):
                if w.facts.prove(IntCC.EQ, part, covered):
                    return Substitution(terms, {part: covered})(term)
        return term

    def _merge(
        self, execution: Execution, top: Block, join: Block, sources: Sequence[Block]
    ) -> None:
        merged = {}
        for phi in join.phis:
            tree = chosen(top, {(s, join): phi.args[join.preds.index(s)] for s in sources})
            for select in cfg.postorder(tree, lambda x: x.args[1:] if _is_detached(x) else ()):
                if _is_detached(select):
                    execution.run(select)
            merged[phi] = execution.term(tree)
        execution.known.update(merged)

    def _run_predicated(self, execution: Execution, top: Block, blocks: Iterable[Block]) -> None:
        """Runs the acyclic blocks below `top`, each under the tests that lead to it."""
        terms = self.terms
        guards, shares = {top: terms.const(I1, 1)}, {top: Fraction(1)}
        for block in blocks:
            if block.idom not in guards or not all(source in guards for source in block.preds):
                raise TooHard
            # A block that gets all that passes through its dominator runs whenever that does.
            shares[block] = sum((shares[p] / len(p.succs) for p in block.preds), Fraction())
            if shares[block] == shares[block.idom]:
                guards[block] = guards[block.idom]
            else:
                edges = ((guards[p], *_tests_on_edge(execution, p, block)) for p in block.preds)
                guards[block] = terms.any_of(map(terms.all_of, edges))
            self._merge(execution, block.idom, block, block.preds)
            for value in block.body[:-1]:
                if not value.op.pure and value.op not in ops.GUARDED and shares[block] < 1:
                    raise TooHard
                execution.run(value, guards[block])

    def _run_trip(
        self, execution: Execution, blocks: list[Block], phis: dict[Value, Term]
    ) -> dict[Value, Term]:
        """Gives what the phis become."""
        header, execution.trace = blocks[0], Trace(self.terms)
        execution.known.update(phis)
        for value in header.body[:-1]:
            execution.run(value)
        self._run_predicated(execution, header, blocks[1:])
        return {phi: execution.term(phi.args[header.preds.index(blocks[-1])]) for phi in phis}

    def _find_steps(self, execution: Execution, blocks: list[Block]) -> dict[Value, Term]:
        """A guess at each induction variable's step."""
        leaves = {phi: self.terms.unknown(phi.type) for phi in blocks[0].phis}
        steps = {}
        for phi, after in self._run_trip(execution.copy(), blocks, leaves).items():
            if (
                is_polynomial(phi.type)
                and not (step := self.terms.difference(after, leaves[phi])).data
            ):
                if set(leaves.values()).isdisjoint(below([step])):
                    steps[phi] = step
        return steps

    def _loop(self, w: _Walker, blocks: list[Block]) -> Block:
        terms, execution, header, latch = self.terms, w.execution, blocks[0], blocks[-1]
        if header not in self._steps:
            self._steps[header] = self._find_steps(execution, blocks)
        steps, counter = self._steps[header], terms.unknown(I64)
        leg = Leg(w.facts, list(execution.trace.effects))
        firsts, current = {phi: execution.term(phi) for phi in header.phis}, {}
        for phi, first in firsts.items():
            if phi in steps:
                so_far = terms.product(steps[phi], terms.resize(counter, integer_type(phi.type)))
                current[phi] = terms.add(first, so_far)
            else:
                current[phi] = terms.unknown(phi.type, data=True)
        nexts = self._run_trip(execution, blocks, current)
        if any(nexts[phi] is not terms.add(current[phi], step) for phi, step in steps.items()):
            raise TooHard
        (goes_on,) = _tests_on_edge(execution, latch, header)
        goes_on = self._simplified(goes_on, w.facts)
        self.tests[goes_on] = None
        w.facts.count_trips(counter, goes_on)
        variables = [
            Variable(phi, firsts[phi], current[phi], nexts[phi], terms.unknown(phi.type, data=True))
            for phi in header.phis
            if phi not in steps
        ]
        facts = Facts(self.arithmetic, w.facts.condition, counter)
        leg.trip = Trip(counter, facts, list(execution.trace.effects), variables, len(steps))
        for variable in variables:
            result = variable.phi.args[header.preds.index(latch)]
            self.moves.append((variable.phi, result))
            if (result.block in blocks and result.op is not ops.PHI) or result.block in blocks[1:]:
                execution.known[result] = variable.last
        w.legs.append(leg)
        w.legs, execution.trace = leg.onward, Trace(terms)
        (after,) = self.flow.successors(header)
        w.counter = counter
        self._enter(w, latch, after)
        return after

    def all_legs(self) -> list[Leg]:
        legs = list(self.legs)
        for leg in legs:
            legs += leg.onward
        return legs


def _is_detached(value: Value) -> bool:
    return value.op is ops.SELECT and value.block is None


def _tests_on_edge(execution: Execution, source: Block, target: Block) -> Iterator[Term]:
    if source.terminator.op is ops.BRANCH:
        test = execution.term(source.terminator.args[0])
        yield test if target is source.succs[0] else execution.terms.not_(test)
