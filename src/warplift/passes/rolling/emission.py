"""Writes a loop's body, given as terms, back as IR."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function, Value, const, signed
from warplift.ir.op import Op
from warplift.ir.ops import CONST, IntCC
from warplift.ir.types import I1, I8, SHARED, VOID, Type
from warplift.passes.rolling.alignment import Body
from warplift.passes.rolling.marks import UNROLL
from warplift.passes.rolling.terms import (
    Monomial,
    Parts,
    Term,
    integer_type,
    negation_of,
    number_of,
    parts_of,
)
from warplift.passes.rolling.traces import Substitution, Surroundings, base_of

_MOST_TRIED = 12  # of the known sums that share an atom


class Induction(NamedTuple):
    """A variable that becomes `op(itself, 1)`, and keeps a loop going while `order` `bound`."""

    leaf: Term
    first: Term
    op: Op
    order: IntCC
    bound: Term


class Emitter:
    """`known` gives the value that a term has already, if any."""

    def __init__(
        self, b: Builder, surroundings: Surroundings, known: Callable[[Term], Value | None]
    ):
        self.b, self.terms, self.elements = b, surroundings.terms, surroundings.elements
        self._known = known
        self._made: dict[Term, Value] = {}
        self._sums: dict[Term, list[Term]] = defaultdict(list)

    def offer(self, sums: Sequence[Term]) -> None:
        """Known sums, such as a row's index, which larger ones should be written in terms of."""
        for term in sums:
            if term.parts and not term.data and term.type.kind == "int" and self._known(term):
                if len(term.parts) > 1 or len(term.args) > 1:
                    self._sums[min(term.args, key=number_of)].append(term)

    def loop(
        self,
        function: Function,
        body: Body,
        inductions: Sequence[Induction],
        given: dict[Term, Term],
        unroll: int | None,
    ) -> None:
        """Ends the builder's block with a loop that tests first, and leaves it in the block after.

        There the leaves of the variables stand for their last values. `given` has the body's index
        and power in terms of the inductions.
        """
        b, new = self.b, Substitution(self.terms, given)
        variables = [
            *((x.leaf, x.first) for x in inductions),
            *((x.current, x.first) for x in body.carried),
        ]
        firsts, bound = (
            [self.value(first) for _, first in variables],
            self.value(inductions[0].bound),
        )
        header, inside, after = (function.add_block() for _ in range(3))
        b.jump(header)
        b.block = header
        phis = [header.add_phi(first.type, [first], b.location) for first in firsts]
        for (leaf, _), phi in zip(variables, phis):
            self._made[leaf] = phi
        if unroll is not None:
            b.emit(UNROLL, VOID, attr=unroll)
        b.branch(b.icmp(inductions[0].order, phis[0], bound), inside, after)
        b.block, outside = inside, dict(self._made)
        for effect in body.effects:
            args = [new(arg) for arg in effect.args]
            new.new[effect] = self.terms.node(effect.op, effect.type, effect.attr, args, effect)
            self.value(new.new[effect])
        nexts = [self.value(new(variable.next)) for variable in body.carried]
        steps = [b.binary(x.op, phi, 1) for x, phi in zip(inductions, phis)]
        for phi, next_value in zip(phis, (*steps, *nexts)):
            phi.args = [*phi.args, next_value]
        b.jump(header)
        b.block, self._made = after, outside

    def _find(self, term: Term) -> Value | None:
        if term.op is CONST:
            return const(term.type, term.imm)
        return self._made.get(term) or self._known(term)

    def value(self, root: Term) -> Value:
        def missing(term: Term) -> list[Term]:
            return [arg for arg in term.args if not self._find(arg)]

        for term in cfg.postorder(root, missing) if not self._find(root) else ():
            if term is root or not _is_address(term):
                self._made[term] = self._make(term)
        return self._operand(root)

    def _operand(self, term: Term, accessed: Type | None = None) -> Value:
        """An address is made for its user, which knows the type of its elements."""
        return self._find(term) or self._address(term, accessed)

    def _make(self, term: Term) -> Value:
        b, op = self.b, term.op
        if term.parts is not None:
            return self._address(term) if _is_address(term) else self._sum(term.type, term.parts)
        inverse = negation_of(term)
        if inverse and inverse.op is ops.AND:
            return reduce(b.or_, (b.not_(self.value(test)) for test in inverse.args))
        accessed = (term.args[1] if op is ops.STORE else term).type
        args = [self._operand(arg, accessed.element) for arg in term.args]
        if op is ops.AND and term.type is I1:
            return reduce(b.and_, args)
        return b.emit(op, term.type, *args, attr=term.attr)

    def _address(self, term: Term, accessed: Type | None = None) -> Value:
        base, type = base_of(term), integer_type(term.type)
        start = self._operand(base) if base else const(term.type, 0)
        rest = {m: signed(n, type.bits) for m, n in parts_of(term).items() if m != (base,)}
        recovered = self.elements.get(base) if base else None
        choices = (accessed, recovered) if term.type is SHARED else (recovered, accessed)
        fitting = (
            t for t in choices if t and t.size and not any(n % t.size for n in rest.values())
        )
        element = next(fitting, I8)
        offset = rest.pop((), 0) // element.size
        index = self._sum(type, {m: n // element.size & type.mask for m, n in rest.items()})
        return self.b.offset(self.b.offset(start, index, element), offset, element)

    def _sum(self, type: Type, parts: Parts) -> Value:
        b, total = self.b, const(type, 0)
        addends = [(m, signed(n, type.bits)) for m, n in self._factored(type, dict(parts)).items()]
        addends.sort(key=lambda part: (not part[0], part[1] < 0, -len(part[0]), -abs(part[1])))
        for monomial, times in addends:
            product = reduce(b.mul, (self.value(atom) for atom in monomial), const(type, 1))
            scaled = b.mul(product, abs(times))
            total = b.add(total, scaled) if times > 0 else b.sub(total, scaled)
        return total

    def _factored(self, type: Type, parts: Parts) -> Parts:
        """With known sums, longest first, in place of the monomials that they account for."""
        atoms = {atom: None for monomial in parts for atom in monomial}
        sums = [x for atom in atoms for x in self._sums[atom][:_MOST_TRIED] if x.type is type]
        factored: Parts = {}
        for known in sorted(sums, key=lambda term: (-len(parts_of(term)), -len(term.args))):
            if found := _take_multiple(parts, parts_of(known), type):
                factored[known, *found[0]] = found[1]
        return factored | parts


def _is_address(term: Term) -> bool:
    return term.parts is not None and term.type.kind == "pointer"


def _take_multiple(parts: Parts, known: Parts, type: Type) -> tuple[Monomial, int] | None:
    """Removes from `parts` some monomial times `known`, and gives that multiplier."""
    lead = max(known, key=len)
    unit = signed(known[lead], type.bits)
    for monomial, times in list(parts.items()):
        rest, (scale, left) = list(monomial), divmod(signed(times, type.bits), unit)
        if left or any(monomial.count(atom) < lead.count(atom) for atom in lead):
            continue
        for atom in lead:
            rest.remove(atom)
        multiple = {tuple(sorted((*m, *rest), key=number_of)): n * scale for m, n in known.items()}
        if all(parts.get(m) == n & type.mask for m, n in multiple.items()):
            for each in multiple:
                del parts[each]
            return tuple(rest), scale & type.mask
    return None
