"""What a path's branches imply about its integers, and how often its loops run. Nothing is assumed
not to wrap."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from warplift.analysis.ranges import upper_bound
from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.op import Op
from warplift.ir.ops import CONST, IntCC
from warplift.ir.types import I64, Type
from warplift.passes.lift.proofs.bits import NO, Bit, Bits, TooHard, Word, constant, resized
from warplift.passes.rolling.terms import (
    Monomial,
    Term,
    Terms,
    below,
    coefficient,
    integer_type,
    negation_of,
    number_of,
    parts_of,
)

_MOST_INPUTS = 5  # in one test
_EXTREMES = {ops.SMIN: (True, 0), ops.SMAX: (True, 1), ops.UMIN: (False, 0), ops.UMAX: (False, 1)}
_FOLLOWED = frozenset[Op]({
    ops.AND, ops.OR, ops.XOR, ops.SEXT, ops.ZEXT, ops.TRUNC, ops.SELECT, ops.ICMP, *_EXTREMES,
})  # fmt: skip


class Span(NamedTuple):
    """How far a loop's tested variable goes, as an unsigned number, in steps of 2**shift."""

    distance: Term
    shift: int


class Arithmetic:
    """Terms as functions of the inputs' bits. What it cannot follow is one more input.

    A loop's counter is 0 on its first trip. Here it stands for the number of the last.
    """

    def __init__(self, terms: Terms, bits: Bits) -> None:
        self.terms, self.bits = terms, bits
        self.counters: dict[Term, Span] = {}
        self.inputs: dict[Monomial, Word] = {}
        self._words: dict[Term, Word] = {}

    def _follows(self, term: Term) -> bool:
        if term.op in (ops.LSHR, ops.ASHR):
            return term.args[1].op is CONST
        return term.op in _FOLLOWED or term.op is CONST or term in self.counters

    def is_fixed(self, term: Term) -> bool:
        """Whether it depends only on values from before the region."""
        return not term.data and all(x.attr for x in below([term]) if x.op is ops.ARGUMENT)

    def inputs_of(self, root: Term) -> set[Monomial]:
        found, seen = set[Monomial](), [root]
        for term in seen:
            if len(seen) > 100 or term.data:
                raise TooHard
            if term.parts is not None:
                found.update(monomial for monomial in term.parts if len(monomial) > 1)
                seen += [monomial[0] for monomial in term.parts if len(monomial) == 1]
            elif self._follows(term):
                seen += term.args
            else:
                found.add((term,))
        return found

    def word(self, term: Term) -> Word:
        if term not in self._words:
            if len(self.inputs_of(term)) > _MOST_INPUTS:  # which also bounds this recursion
                raise TooHard
            self._words[term] = self._compute(term)
        return self._words[term]

    def _input(self, monomial: Monomial, width: int) -> Word:
        if monomial not in self.inputs:
            used, atom = width, monomial[0]
            if len(monomial) == 1 and (atom.op is ops.SPECIAL or isinstance(atom.attr, Value)):
                value = (
                    atom.attr
                    if isinstance(atom.attr, Value)
                    else Value(atom.op, atom.type, (), atom.attr)
                )
                used = min(upper_bound(value).bit_length(), width) or 1
            self.inputs[monomial] = resized(self.bits.variable(len(self.inputs), used), width)
        return self.inputs[monomial]

    def _compute(self, term: Term) -> Word:
        bits, op, width = self.bits, term.op, integer_type(term.type).bits
        if term in self.counters:
            return self._last(term, width)
        if op is CONST:
            return constant(term.imm, width)
        if term.parts is not None:
            if (simpler := self.with_spans(term)) is not term:
                return self.word(simpler)
            total = constant(0, width)
            for monomial in sorted(filter(None, term.parts), key=lambda m: m[0].number):
                word = self._input(monomial, width) if monomial[1:] else self.word(monomial[0])
                total = bits.add_multiple(total, word, coefficient(term, monomial))
            return bits.add(total, constant(coefficient(term), width))
        if not self._follows(term):
            return self._input((term,), width)
        if op is ops.ICMP and integer_type(term.args[0].type).bits != term.args[0].type.bits:
            raise TooHard
        x, *rest = map(self.word, term.args)
        if op in (ops.AND, ops.OR, ops.XOR):
            combine = bits.and_ if op is ops.AND else bits.or_ if op is ops.OR else bits.xor
            return [reduce(combine, column) for column in zip(x, *rest)]
        if op is ops.ICMP:
            is_signed = term.attr is IntCC.SLT
            return [
                bits.equal(x, *rest) if term.attr is IntCC.EQ else bits.less(x, rest[0], is_signed)
            ]
        if op is ops.SELECT:
            return bits.select(x[0], *rest)
        if op in _EXTREMES:
            is_signed, greatest = _EXTREMES[op]
            pair = x, rest[0]
            return bits.select(bits.less(*pair, is_signed), pair[greatest], pair[1 - greatest])
        dropped = min(term.args[1].imm, width) if rest else 0
        return resized(x, dropped + width, op in (ops.SEXT, ops.ASHR))[dropped:]

    def _last(self, counter: Term, width: int) -> Word:
        distance, shift = self.counters[counter]
        return resized(self.word(distance)[shift:], width)

    def with_spans(self, term: Term) -> Term:
        """Spans in place of counters times steps. Most of them then cancels, at no cost in bits."""
        terms, result = self.terms, term
        for monomial in parts_of(term):
            if counter := self.counter_in(monomial):
                (distance, shift), times = self.counters[counter], coefficient(term, monomial)
                if distance.type is term.type and not times % (1 << shift):
                    result = terms.add(
                        terms.add(result, monomial[0], -times), distance, times >> shift
                    )
        return result

    def counter_in(self, monomial: Monomial) -> Term | None:
        """The counter that it is, at any width."""
        if len(monomial) != 1:
            return None
        atom = monomial[0].args[0] if monomial[0].op is ops.TRUNC else monomial[0]
        return atom if atom in self.counters else None

    def split(self, term: Term) -> tuple[Term, dict[Term, int], int]:
        """As a base, the steps of some counters, and a constant."""
        base, steps = [], {}
        for monomial, times in parts_of(term).items():
            if counter := self.counter_in(monomial):
                steps[counter] = coefficient(term, monomial)
            elif monomial:
                base.append((monomial, times))
        return self.terms.polynomial(term.type, base), steps, coefficient(term)


@dataclass(frozen=True)
class Facts:
    """A condition on the inputs. Within a loop, terms are also about each value of its counter."""

    arithmetic: Arithmetic
    condition: Bit
    counter: Term | None = None

    def cases(self, test: Term) -> tuple[Facts | None, Facts | None]:
        """With the test true, and with it false. None for what cannot be."""
        bits, (bit,) = self.arithmetic.bits, self.arithmetic.word(test)
        yes, no = bits.choose(bit, self.condition, NO), bits.choose(bit, NO, self.condition)
        return Facts(self.arithmetic, yes) if yes else None, Facts(
            self.arithmetic, no
        ) if no else None

    def imply(self, test: Bit) -> bool:
        return self.arithmetic.bits.implies(self.condition, test)

    def _split(self, x: Term) -> tuple[Term, dict[Term, int], int]:
        base, steps, offset = self.arithmetic.split(x)
        if self.counter in below([base]):
            raise TooHard
        return base, steps, offset

    def prove(self, order: IntCC, x: Term, y: Term) -> bool:
        return self.imply(self.arithmetic.word(self.arithmetic.terms.compare(order, x, y))[0])

    def never_wraps(self, x: Term, is_signed: bool) -> bool:
        """As each step is added to its base. A linear function is in range if its two ends are."""
        base, steps, offset = self._split(x)
        at_start = {counter: n for counter, n in steps.items() if counter is not self.counter}
        return all(
            self._stays_in_range(base, some, offset, is_signed) for some in (steps, at_start)
        )

    def _stays_in_range(
        self, x: Term, steps: dict[Term, int], offset: int, is_signed: bool
    ) -> bool:
        terms, type = self.arithmetic.terms, x.type
        for counter in sorted(steps, key=number_of):
            (distance, shift), step = self.arithmetic.counters[counter], steps[counter]
            if distance.type.bits > type.bits or abs(step) > 1 << shift:
                if not self.prove(IntCC.ULE, counter, terms.const(I64, type.mask // abs(step))):
                    return False
            moved = terms.add(x, terms.resize(counter, type), step)
            if not self.prove(IntCC.of("ge" if step > 0 else "le", is_signed), moved, x):
                return False
            x = moved
        least = -type.sign_bit if is_signed else 0
        limit = terms.const(type, least + (type.mask if offset > 0 else 0) - offset)
        return not offset or self.prove(IntCC.of("le" if offset > 0 else "ge", is_signed), x, limit)

    def extended(self, x: Term, type: Type, is_signed: bool) -> Term | None:
        terms = self.arithmetic.terms
        try:
            if not self.never_wraps(x, is_signed):
                return None
            base, steps, offset = self._split(x)
            is_signed = is_signed or self.prove(IntCC.SGE, base, terms.const(x.type, 0))
        except TooHard:
            return None
        total = terms.const(type, 0)
        if base.op is not CONST:
            total = terms.node(ops.SEXT if is_signed else ops.ZEXT, type, None, [base])
        for counter, step in steps.items():
            total = terms.add(total, terms.resize(counter, type), step)
        return terms.plus(total, offset)

    def lacks_bits(self, x: Term, mask: int) -> bool:
        try:
            _, steps, _ = self._split(x)
            if self.counter and steps.get(self.counter, 0) % (1 << mask.bit_length()):
                return False
            word = self.arithmetic.word(x)
            chosen = (bit for place, bit in enumerate(word) if mask >> place & 1)
            return all(self.arithmetic.bits.and_(self.condition, bit) == NO for bit in chosen)
        except TooHard:
            return False

    def count_trips(self, counter: Term, goes_on: Term) -> None:
        """Finds the counter's last value in a loop that goes on while a test of it holds."""
        a, test = self.arithmetic, negation_of(goes_on) or goes_on
        if test.op is not ops.ICMP or test.args[0].type.kind != "int":
            raise TooHard
        a.counters[counter] = Span(test, 0)  # for now, only so that it is known as a counter
        inside = Facts(a, self.condition, counter)
        (x, x_step), (y, y_step) = (inside._start_and_step(side) for side in test.args)
        if x_step and y_step:
            raise TooHard
        start, bound, step = (x, y, x_step) if x_step else (y, x, y_step)
        if abs(step).bit_count() != 1:
            raise TooHard
        distance = a.terms.difference(*(bound, start)[:: 1 if step > 0 else -1])
        if test.attr is not IntCC.EQ:
            order = IntCC(str(test.attr)) if test is goes_on else IntCC(str(test.attr)).negated
            distance = self._span(start, step, order if x_step else order.swapped, bound, distance)
        elif test is goes_on or not self.lacks_bits(distance, abs(step) - 1):
            raise TooHard
        a.counters[counter] = Span(distance, abs(step).bit_length() - 1)

    def _start_and_step(self, x: Term) -> tuple[Term, int]:
        terms, counter = self.arithmetic.terms, self.counter
        assert counter is not None
        step = self._split(x)[1].get(counter, 0)
        return terms.add(x, terms.resize(counter, x.type), -step), step

    def _span(self, start: Term, step: int, order: IntCC, bound: Term, distance: Term) -> Term:
        """How far a variable goes, in whole steps and with no wrap, while `order` `bound`."""
        terms, type, sign = self.arithmetic.terms, start.type, 1 if step > 0 else -1
        compare = terms.compare
        onward = IntCC.of("ge" if step > 0 else "le", order.is_signed)
        reach = terms.plus(distance, abs(step) - (order.relation in ("lt", "gt")))
        spare = terms.make(ops.AND, type, None, [reach, terms.const(type, abs(step) - 1)])
        guess, zero = terms.difference(reach, spare), terms.const(type, 0)
        or_none = terms.make(ops.SELECT, type, None, [compare(order, start, bound), guess, zero])
        for span in (guess, or_none) if order.is_less == (step > 0) else ():
            end = terms.add(start, span, sign)
            went_on = compare(order, terms.plus(end, -step), bound)
            is_first = terms.any_of([compare(IntCC.EQ, span, zero), went_on])
            claims = compare(onward, end, start), compare(order.negated, end, bound), is_first
            if all(self.imply(self.arithmetic.word(claim)[0]) for claim in claims):
                return span
        raise TooHard
