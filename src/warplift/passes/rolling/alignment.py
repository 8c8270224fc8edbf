"""Guesses one iteration from the terms of several. Its callers prove the guess, by running it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.core import signed
from warplift.ir.ops import CONST, IntCC
from warplift.ir.types import I32, I64, Type
from warplift.passes.rolling.terms import (
    Monomial,
    Term,
    Terms,
    coefficient,
    integer_type,
    is_polynomial,
    parts_of,
)
from warplift.passes.rolling.traces import ROLLABLE, Substitution, Trace

Row = tuple[Term, ...]  # a term from each iteration
_DEEPEST = 120


class Mismatch(Exception):
    """The iterations differ by more than an index can say."""


class Seed(NamedTuple):
    """A row to start from. With `start`, it holds the addends of a sum that begins as that."""

    row: Row
    start: Term | None = None


@dataclass(eq=False)
class Carried:
    """A variable that an iteration takes from the one before."""

    current: Term  # a leaf
    first: Term
    last: Term
    next: Term


@dataclass
class Body:
    """One iteration, in terms of its index and of a power of two that doubles or halves."""

    index: Term
    power: Term
    halves: bool = False
    carried: list[Carried] = field(default_factory=list)
    effects: list[Term] = field(default_factory=list)
    copies: int = 1  # how many it was guessed from
    unit: int = 1  # the least that the power is

    def roots(self) -> list[Term]:
        return [*self.effects, *(variable.next for variable in self.carried)]

    def run(self, trace: Trace, given: dict[Term, Term], state: Sequence[Term]) -> list[Term]:
        """Performs its effects, and gives the next state."""
        new = Substitution(trace.terms, given | {v.current: x for v, x in zip(self.carried, state)})
        new.replay(self.effects, trace)
        return [new(variable.next) for variable in self.carried]


class Shapes:
    """What terms look like, whatever their constants and whatever lies far below them."""

    def __init__(self) -> None:
        self._known: dict[tuple[Term, int], int] = {}
        self._numbers: dict[object, int] = {}

    def of(self, term: Term, depth: int = 4) -> int:
        if (term, depth) not in self._known:
            key: object = term.op, term.type, term.attr if term.op is not CONST else None
            if term.op is ops.ARGUMENT:
                key = term
            elif term.parts is not None and len(term.args) == 1:
                return self.of(term.args[0], depth)
            elif depth and (term.op.pure or term.op is ops.LOAD):
                key = key, frozenset(self.of(arg, depth - 1) for arg in term.args)
            self._known[term, depth] = self._numbers.setdefault(key, len(self._numbers))
        return self._known[term, depth]


def offset_of(term: Term, depth: int = 6) -> int:
    """Adds up the constants in its indices, which tend to grow from one iteration to the next."""
    if not depth or not (term.op.pure or term.op is ops.LOAD):
        return 0
    own = coefficient(term) if term.parts is not None else 0
    return own + sum(offset_of(arg, depth - 1) for arg in term.args[:3])


def addends(terms: Terms, shapes: Shapes, total: Term) -> list[list[Term]]:
    """The parts of a sum that are data, in groups of one shape, each in order."""
    groups = defaultdict(list)
    for monomial, times in parts_of(total).items():
        if len(monomial) == 1 and monomial[0].data and monomial[0].op is not ops.ARGUMENT:
            groups[shapes.of(monomial[0]), times].append(monomial[0])
    return [
        [terms.polynomial(total.type, [((atom,), times)]) for atom in sorted(atoms, key=_rank)]
        for (_, times), atoms in groups.items()
    ]


def _rank(term: Term) -> tuple[int, int]:
    return offset_of(term), term.number


class Alignment:
    """With `whole`, data that is the same in each iteration is part of the body too."""

    def __init__(self, terms: Terms, shapes: Shapes, whole: bool = False, unit: int = 1) -> None:
        self.terms, self.shapes, self.whole = terms, shapes, whole
        self.body = Body(terms.unknown(I64), terms.unknown(I32), unit=unit)
        self.rows: dict[Row, Term] = {}
        self._open: dict[Term, Row] = {}  # the rows that may feed back, by each of their terms
        self._feeding: list[tuple[Carried, Row]] = []
        self.scales: list[int] = []  # what the power is multiplied by, in words for an address

    def align(self, seeds: Sequence[Seed], order: dict[Term, int]) -> Body:
        """`order` numbers the original effects."""
        sums = [(self._running_sum(seed.start, seed.row), seed.row) for seed in seeds if seed.start]
        rows = [seed.row for seed in seeds if not seed.start]
        self._open.update({term: row for row in rows for term in row})
        for (variable, totals), row in sums:
            self.rows[totals] = variable.next = self.terms.add(variable.current, self._row(row, 0))
        for row in rows:
            self._row(row, 0)
        for variable, row in self._feeding:
            variable.next = self.rows[row]
        effects = [(row, term) for row, term in self.rows.items() if self._is_new_effect(row, term)]
        if not all(original in order for row, _ in effects for original in row):
            raise Mismatch
        self.body.copies = len(seeds[0].row)
        middle = self.body.copies // 2
        effects.sort(key=lambda pair: order[pair[0][middle]])
        self.body.effects = [term for _, term in effects]
        return self.body

    @staticmethod
    def _is_new_effect(row: Row, term: Term) -> bool:
        return not term.op.pure and term is not row[0]

    def _running_sum(self, start: Term, row: Row) -> tuple[Carried, Row]:
        totals = tuple(accumulate(row, self.terms.add, initial=start))
        variable = self._variable(start, totals[-1])
        self.rows[totals[:-1]] = variable.current
        return variable, totals[1:]

    def _variable(self, first: Term, last: Term) -> Carried:
        current = self.terms.unknown(first.type, data=True)
        self.body.carried.append(Carried(current, first, last, current))
        return self.body.carried[-1]

    def _row(self, row: Row, depth: int) -> Term:
        if row not in self.rows:
            if depth > _DEEPEST or len({term.type for term in row}) > 1:
                raise Mismatch
            source = self._open.get(row[1])
            if source and source[:-1] == row[1:] and source != row:
                variable = self._variable(row[0], source[-1])
                self._feeding.append((variable, source))
                self.rows[row] = variable.current
            elif len(set(row)) == 1 and not (self.whole and row[0].data and row[0].args):
                self.rows[row] = row[0]
            else:
                added = [term for term in row if term.args and term not in self._open]
                self._open.update(dict.fromkeys(added, row))
                self.rows[row] = self._operation(row, depth + 1)
                for term in added:
                    self._open.pop(term, None)
        return self.rows[row]

    def _operation(self, row: Row, depth: int) -> Term:
        model = row[-2]
        if is_polynomial(model.type) and any(x.parts is not None or x.op is CONST for x in row):
            return self._polynomial(row, depth)
        operands = [self._operands(term, model) for term in row]
        if model.op.commutative or model.op is ops.FMA:
            operands = [self._like(args, operands[-1]) for args in operands]
        args = [self._row(column, depth) for column in zip(*operands)]
        if model.op.pure:
            return self.terms.make(model.op, model.type, model.attr, args)
        if model.op not in ROLLABLE:
            raise Mismatch
        return self.terms.node(model.op, model.type, model.attr, args, (self, row))

    def _operands(self, term: Term, model: Term) -> Sequence[Term]:
        if (term.attr, model.attr) == (IntCC.EQ, IntCC.ULT) and term.args[1].attr == 0:
            return term.args[0], self.terms.const(term.args[0].type, 1)
        if (term.op, term.attr, len(term.args)) != (model.op, model.attr, len(model.args)):
            raise Mismatch
        return term.args

    def _like(self, args: Sequence[Term], model: Sequence[Term]) -> Sequence[Term]:
        """The operands that commute, in the order that is most like the model's."""
        rest = list(args)
        count = len(rest) if len(rest) != 3 or rest[0].type.bits == 1 else 2
        pairs = [
            (self._likeness(x, y), i, j)
            for i, x in enumerate(args[:count])
            for j, y in enumerate(model[:count])
        ]
        if count == 2 and len({likeness for likeness, _, _ in pairs}) == 1:
            swaps = (offset_of(args[0]) < offset_of(args[1])) != (
                offset_of(model[0]) < offset_of(model[1])
            )
            return [args[swaps], args[not swaps], *args[2:]]
        sources, targets = set[int](), set[int]()
        for _, i, j in sorted(pairs, reverse=True):
            if i not in sources and j not in targets:
                rest[j] = args[i]
                sources.add(i)
                targets.add(j)
        return rest

    def _likeness(self, x: Term, y: Term) -> int:
        if x is y or (x in self._open and self._open[x] is self._open.get(y)):
            return 8
        return sum(self.shapes.of(x, depth) == self.shapes.of(y, depth) for depth in (0, 2, 4))

    def _polynomial(self, row: Row, depth: int) -> Term:
        """Some monomials are in every iteration, times a number that steps. The rest pair up."""
        terms, type = self.terms, integer_type(row[0].type)
        monomials = {monomial: None for term in row for monomial in parts_of(term)}
        kinds = Counter(map(self._kind, monomials))
        total, others = terms.const(type, 0), set[Monomial]()
        for monomial in monomials:
            numbers = [coefficient(term, monomial) for term in row]
            has_twins = len(row) == 2 and kinds[self._kind(monomial)] > 1
            most_zeros = 0 if has_twins or any(atom.data for atom in monomial) else 1
            if monomial and numbers.count(0) > most_zeros:
                others.add(monomial)
            else:
                factors = [(atom,) * len(row) for atom in monomial]
                total = terms.add(
                    total, self._product(self._sequence(numbers, row[0].type), factors, depth)
                )
        unpaired = [sorted(others & parts_of(x).keys(), key=partial(self._rank_in, x)) for x in row]
        if len(set(map(len, unpaired))) > 1:
            raise Mismatch
        for column in zip(*unpaired):
            if len(set(map(len, column))) > 1:
                raise Mismatch
            numbers = list(map(coefficient, row, column))
            total = terms.add(
                total,
                self._product(self._sequence(numbers, row[0].type), list(zip(*column)), depth),
            )
        return terms.polynomial(row[0].type, parts_of(total).items())

    def _kind(self, monomial: Monomial) -> object:
        return tuple(self.shapes.of(atom, 0) for atom in monomial)

    def _rank_in(self, term: Term, monomial: Monomial) -> tuple[int, ...]:
        atom = monomial[-1]
        feeds_back = atom in self._open or (atom.data and not atom.args)
        shape = 0 if feeds_back else self.shapes.of(atom, 0)
        return not feeds_back, shape, coefficient(term, monomial), *_rank(atom)

    def _product(self, times: Term, factors: list[Row], depth: int) -> Term:
        for row in factors:
            times = self.terms.product(times, self._row(row, depth))
        return times

    def _sequence(self, numbers: list[int], of: Type) -> Term:
        terms, body, type = self.terms, self.body, integer_type(of)
        steps = [signed(b - a & type.mask, type.bits) for a, b in pairwise(numbers)]
        if len(set(steps)) == 1:
            index = terms.resize(body.index, type)
            return terms.add(terms.const(type, numbers[0]), index, steps[0])
        for halves, rising in ((False, steps), (True, steps[::-1])):
            doubles = all(b == 2 * a for a, b in pairwise(rising))
            if (
                doubles
                and body.unit << len(numbers) < 2**31
                and (halves == body.halves or not self.scales)
            ):
                scale, least = (-rising[0], numbers[-1]) if halves else (rising[0], numbers[0])
                body.halves = halves
                self.scales.append(scale if of is type else scale // 4 or 1)
                power = terms.resize(body.power, type)
                return terms.add(terms.const(type, least - scale), power, scale // body.unit)
        raise Mismatch
