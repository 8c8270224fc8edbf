"""Terms: values in a normal form, so that equal terms are one object.

Integers and addresses are polynomials that wrap at their width. That undoes reassociation, strength
reduction and folded offsets. Floats keep their structure, apart from the order of operands.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from warplift.ir import ops
from warplift.ir.builder import index_type
from warplift.ir.core import Value, const, signed
from warplift.ir.evaluate import evaluate
from warplift.ir.op import Op
from warplift.ir.ops import CONST, FloatCC, IntCC
from warplift.ir.types import I1, I64, Type

Monomial = tuple["Term", ...]  # a product of atoms, in the order of their numbers
Parts = dict[Monomial, int]
_MOST_PARTS, _MOST_FACTORS, _LARGEST_PRODUCT = 80, 4, 24


class Term:
    """A leaf has the op `argument`. A polynomial has `parts`, and its atoms as `args`.

    It is `data` if it depends on an effect, or on what a loop carries.
    """

    __slots__ = ("args", "attr", "data", "number", "op", "parts", "type")

    def __init__(self, op: Op, type: Type, attr: object, args: tuple[Term, ...], number: int):
        self.op, self.type, self.attr, self.args, self.number = op, type, attr, args, number
        self.data: bool = not op.pure or any(arg.data for arg in args)
        self.parts: Parts | None = None

    def __hash__(self) -> int:  # so that sets have the same order in every run
        return self.number

    @property
    def imm(self) -> int:
        assert isinstance(self.attr, int)
        return self.attr

    def __repr__(self) -> str:
        return f"<{self.number}: {self.op} {self.type} {[arg.number for arg in self.args]}>"


class Knowledge(Protocol):
    """What is known of integers where some terms are made."""

    def extended(self, x: Term, type: Type, is_signed: bool) -> Term | None:
        """x as a wider polynomial, if its sum does not wrap."""

    def lacks_bits(self, x: Term, mask: int) -> bool: ...


def number_of(term: Term) -> int:
    return term.number


def is_polynomial(type: Type) -> bool:
    return type.kind == "pointer" or (type.kind == "int" and type is not I1)


def integer_type(type: Type) -> Type:
    return index_type(type) if type.kind == "pointer" else type


def parts_of(term: Term) -> Parts:
    if term.parts is not None:
        return term.parts
    return {(term,): 1} if term.op is not CONST else {(): term.imm} if term.imm else {}


def coefficient(term: Term, monomial: Monomial = ()) -> int:
    return signed(parts_of(term).get(monomial, 0), integer_type(term.type).bits)


def negation_of(term: Term) -> Term | None:
    is_not = term.type is I1 and term.op is ops.XOR and term.args[1].op is CONST
    return term.args[0] if is_not else None


def below(roots: Iterable[Term]) -> list[Term]:
    """The roots and all that they depend on, with each after its operands."""
    found = list(seen := dict.fromkeys(roots))
    for term in found:
        fresh = [arg for arg in dict.fromkeys(term.args) if arg not in seen]
        seen.update(dict.fromkeys(fresh))
        found += fresh
    return sorted(found, key=number_of)


class Terms:
    def __init__(self) -> None:
        self._made: dict[object, Term] = {}
        self.knowledge: Knowledge | None = None

    def node(
        self, op: Op, type: Type, attr: object, args: Sequence[Term], when: object = 0
    ) -> Term:
        """As it is given. `when` tells apart effects that are otherwise alike."""
        key = op, type, attr, tuple(args), when
        if (term := self._made.get(key)) is None:
            term = self._made[key] = Term(op, type, attr, key[3], len(self._made))
        return term

    def leaf(self, value: Value) -> Term:
        return self.node(ops.ARGUMENT, value.type, value, ())

    def unknown(self, type: Type, data: bool = False) -> Term:
        term = self.node(ops.ARGUMENT, type, None, (), len(self._made))
        term.data = data
        return term

    def const(self, type: Type, bits: int) -> Term:
        return self.node(CONST, type, bits & type.mask, ())

    def polynomial(self, type: Type, parts: Iterable[tuple[Monomial, int]]) -> Term:
        mask, total = integer_type(type).mask, dict[Monomial, int]()
        for monomial, times in parts:
            total[monomial] = total.get(monomial, 0) + times & mask
        total = {monomial: times for monomial, times in total.items() if times}
        if not any(total):
            return self.const(type, total.get((), 0))
        if len(total) == 1:
            ((monomial, times),) = total.items()
            if times == len(monomial) == 1 and monomial[0].type is type:
                return monomial[0]
        key = type, frozenset(total.items())
        if (term := self._made.get(key)) is None:
            atoms = tuple({atom: None for monomial in total for atom in monomial})
            term = self._made[key] = Term(ops.ADD, type, None, atoms, len(self._made))
            term.parts = total
        return term

    def add(self, x: Term, y: Term, times: int = 1, type: Type | None = None) -> Term:
        """x + y * times."""
        more = ((monomial, n * times) for monomial, n in parts_of(y).items())
        return self.polynomial(type or x.type, (*parts_of(x).items(), *more))

    def plus(self, x: Term, number: int) -> Term:
        return self.polynomial(x.type, (*parts_of(x).items(), ((), number)))

    def difference(self, x: Term, y: Term) -> Term:
        return self.add(x, y, -1, integer_type(x.type))

    def product(self, x: Term, y: Term) -> Term:
        pairs = ((a + b, m * n) for a, m in parts_of(x).items() for b, n in parts_of(y).items())
        return self.polynomial(x.type, ((tuple(sorted(ab, key=number_of)), n) for ab, n in pairs))

    def resize(self, x: Term, type: Type, is_signed: bool = True) -> Term:
        if x.type is type:
            return x
        op = ops.TRUNC if type.bits < x.type.bits else ops.SEXT if is_signed else ops.ZEXT
        return self.make(op, type, None, [x])

    def compare(self, order: IntCC, x: Term, y: Term) -> Term:
        return self.make(ops.ICMP, I1, order, [x, y])

    def not_(self, x: Term) -> Term:
        if x.op is CONST:
            return self.const(I1, 1 - x.imm)
        return negation_of(x) or self.node(ops.XOR, I1, None, (x, self.const(I1, 1)))

    def all_of(self, tests: Iterable[Term]) -> Term:
        flat = {part for x in tests for part in (x.args if x.op is ops.AND else (x,))}
        flat.discard(self.const(I1, 1))
        if self.const(I1, 0) in flat or len(flat) <= 1:
            return min(flat, key=lambda x: x.op is not CONST, default=self.const(I1, 1))
        return self.node(ops.AND, I1, None, sorted(flat, key=number_of))

    def any_of(self, tests: Iterable[Term]) -> Term:
        return self.not_(self.all_of(map(self.not_, tests)))

    def rebuilt(self, term: Term, new: dict[Term, Term]) -> Term:
        """A pure term, with these in place of its operands."""
        if term.parts is None:
            return self.make(term.op, term.type, term.attr, [new[arg] for arg in term.args])
        return self._expanded(term.type, term.parts, new)

    def _expanded(self, type: Type, old: Parts, new: dict[Term, Term]) -> Term:
        parts: list[tuple[Monomial, int]] = []
        for monomial, times in old.items():
            value = new[monomial[0]] if monomial else self.const(I64, 1)
            for atom in monomial[1:]:
                value = self.product(value, new[atom])
            parts += [(each, n * times) for each, n in parts_of(value).items()]
        return self.polynomial(type, parts)

    def make(self, op: Op, type: Type, attr: object, args: Sequence[Term]) -> Term:
        """The normal form of a pure op."""
        if type is I1 and op in (ops.AND, ops.OR):
            return self.all_of(args) if op is ops.AND else self.any_of(args)
        if args and all(arg.op is CONST for arg in args):
            if folded := evaluate(Value(op, type, [const(x.type, x.imm) for x in args], attr)):
                return self.const(type, folded.imm)
        if op.commutative or op is ops.FMA:
            args = [*sorted(args[:2], key=lambda x: (x.op is CONST, x.number)), *args[2:]]
        if op is ops.ICMP or op is ops.FCMP:
            return self._comparison(op, attr, *args)
        if op is ops.SELECT:
            return self._select(type, *args)
        if op is ops.EXTRACT and args[0].op is ops.VECTOR and isinstance(attr, int):
            return args[0].args[attr]
        if type is I1 and op is ops.XOR and args[1].op is CONST:
            return self.not_(args[0]) if args[1].imm else args[0]
        better = self._arithmetic(op, type, attr, *args) if args and is_polynomial(type) else None
        return better or self.node(op, type, attr, args)

    def _select(self, type: Type, test: Term, yes: Term, no: Term) -> Term:
        if inverse := negation_of(test):
            test, yes, no = inverse, no, yes
        if test.op is CONST or yes is no:
            return yes if test.attr else no
        return self.node(ops.SELECT, type, None, (test, yes, no))

    def _comparison(self, op: Op, order: object, x: Term, y: Term) -> Term:
        """Equal or less, or else ordered; with any constant on the right."""
        assert isinstance(order, IntCC | FloatCC)
        if isinstance(order, FloatCC):
            test = self.node(op, I1, order if order.is_ordered else order.negated, (x, y))
            return test if order.is_ordered else self.not_(test)
        if order.relation in ("ne", "ge", "le"):
            return self.not_(self._comparison(op, order.negated, x, y))
        if order.relation == "gt" or (order is IntCC.EQ and x.op is CONST):
            x, y, order = y, x, order.swapped
        if x.op is CONST and x.imm != x.type.mask >> order.is_signed and y.op is not CONST:
            return self.not_(self._comparison(op, order, y, self.plus(x, 1)))
        if order is IntCC.ULT and y.op is CONST and y.imm == 1:
            order, y = IntCC.EQ, self.const(y.type, 0)
        return self.node(op, I1, order, (x, y))

    def _arithmetic(self, op: Op, type: Type, attr: object, x: Term, *rest: Term) -> Term | None:
        if op is ops.TRUNC:
            return self._truncated(x, type)
        if op is ops.SEXT or op is ops.ZEXT:
            if not self.knowledge or x.data or x.type is I1:
                return None
            return self.knowledge.extended(x, type, op is ops.SEXT)
        if len(rest) != 1:
            return None
        (y,) = rest
        if op is ops.ELEMENT and isinstance(attr, Type):
            return self.add(x, self.resize(y, index_type(type)), attr.size)
        if op is ops.ADD or op is ops.SUB:
            is_short = len(parts_of(x)) + len(parts_of(y)) <= _MOST_PARTS
            return self.add(x, y, 1 if op is ops.ADD else -1) if is_short else None
        if x.data or y.data:  # multiplying out would hide how one step leads to the next
            return None
        if op is ops.SHL and y.op is CONST:
            return self.product(x, self.const(type, 1 << min(y.imm, type.bits)))
        if op is ops.XOR and y.op is CONST and y.imm == type.mask:
            return self.add(y, x, -1)
        if op is ops.OR and y.op is CONST and self._lacks_bits(x, y.imm):
            return self.add(x, y)
        return self.product(x, y) if op is ops.MUL and _is_small_product(x, y) else None

    def _lacks_bits(self, x: Term, mask: int) -> bool:
        low = (1 << mask.bit_length()) - 1
        if all(times & (low if monomial else mask) == 0 for monomial, times in parts_of(x).items()):
            return True
        return bool(self.knowledge and self.knowledge.lacks_bits(x, mask))

    def _truncated(self, x: Term, type: Type) -> Term | None:
        if type is I1:
            return None
        if x.parts is not None:
            return self._expanded(type, x.parts, {atom: self.resize(atom, type) for atom in x.args})
        if x.op in (ops.SEXT, ops.ZEXT, ops.TRUNC):
            return self.resize(x.args[0], type, x.op is ops.SEXT)
        return None


def _is_small_product(x: Term, y: Term) -> bool:
    a, b = parts_of(x), parts_of(y)
    degree = max(map(len, a), default=0) + max(map(len, b), default=0)
    return len(a) * len(b) <= _LARGEST_PRODUCT and degree <= _MOST_FACTORS
