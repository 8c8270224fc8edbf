"""Symbolic execution of straight-line code: its values as terms, and its effects in order."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from warplift.analysis.aliasing import is_ordinary, is_ordinary_load, may_swap
from warplift.ir import cfg, ops
from warplift.ir.core import Block, Value
from warplift.ir.op import Op
from warplift.ir.ops import CONST
from warplift.ir.types import I1, SHARED, Type
from warplift.passes.rolling.terms import Term, Terms, is_polynomial, parts_of

# The effects that a rolled loop may hold. Others take immediates, or work on registers in place.
ROLLABLE = frozenset[Op]({
    *ops.GUARDED, *ops.COLLECTIVES, ops.BARRIER, ops.FENCE, ops.CALL, ops.RESULT, ops.TEXTURE_FETCH,
})  # fmt: skip
_SPACES = ("global", "shared", "local")
_MOST_PASSED = 32
_DEEPEST_EXPANSION = 16
_EXPANDED = frozenset[Op]({
    ops.ADD, ops.SUB, ops.MUL, ops.SHL, ops.LSHR, ops.ASHR, ops.AND, ops.OR, ops.XOR, ops.ELEMENT,
    ops.SEXT, ops.ZEXT, ops.TRUNC, ops.ICMP, ops.SELECT, ops.SMIN, ops.SMAX, ops.UMIN, ops.UMAX,
    ops.SPECIAL,
})  # fmt: skip


class Memory:
    """The state that some traces start from. Those with the same set of writes leave it the same.

    That holds because each effect's term names the earlier writes that it may not pass.
    """

    def __init__(self) -> None:
        self.bits: dict[Term, int] = {}  # sets of writes are masks


class Trace:
    """Effects, in order. Anything but an ordinary load counts as a write."""

    def __init__(self, terms: Terms, start: Memory | None = None) -> None:
        self.terms, self.start = terms, start or Memory()
        self.effects: dict[Term, None] = {}
        self.written = 0
        # The writes that may matter to each space, each with the set of those up to it.
        self._writes: dict[str, list[tuple[Term, int]]] = {space: [] for space in _SPACES}

    def copy(self) -> Trace:
        twin = Trace(self.terms, self.start)
        twin.effects, twin.written = dict(self.effects), self.written
        twin._writes = {space: list(writes) for space, writes in self._writes.items()}
        return twin

    def does_no_more_than(self, other: Trace) -> bool:
        """The same writes, and no load that the other lacks."""
        return self.written == other.written and self.effects.keys() <= other.effects.keys()

    def perform(self, op: Op, type: Type, attr: object, args: Sequence[Term]) -> Term:
        terms = self.terms
        if op in ops.GUARDED and args[-1] is terms.const(I1, 0):
            return terms.unknown(type)
        untimed = terms.node(op, type, attr, args)
        space = args[0].type.space if is_ordinary(untimed) else "generic"
        after = self._last_conflict(untimed, space) if space in _SPACES else self.written
        effect = terms.node(op, type, attr, args, (self.start, after))
        self.effects[effect] = None
        if not is_ordinary_load(effect):
            bit = self.start.bits.setdefault(effect, 1 << len(self.start.bits))
            self.written |= bit
            for writes in [self._writes[space]] if space in _SPACES else self._writes.values():
                writes.append((effect, bit | (writes[-1][1] if writes else 0)))
        return effect

    def _last_conflict(self, access: Term, space: str) -> int:
        if isinstance(access.attr, ops.Access) and access.attr.invariant:
            return 0
        for passed, (write, so_far) in enumerate(reversed(self._writes[space])):
            if passed > _MOST_PASSED or not may_swap(access, write, self._are_apart(access, write)):
                return so_far
        return 0

    def _are_apart(self, x: Term, y: Term) -> bool:
        if not is_ordinary(y) or x.args[0].type is not y.args[0].type or x.args[0].type is SHARED:
            return False
        gap = self.terms.difference(x.args[0], y.args[0])
        return gap.op is CONST and _size(y) <= gap.imm <= gap.type.mask + 1 - _size(x)


def _size(access: Term) -> int:
    return (access.args[1] if access.op is ops.STORE else access).type.size


class Substitution:
    """Makes terms again, with others in place of some leaves, and under what is now known."""

    def __init__(self, terms: Terms, new: dict[Term, Term] | None = None) -> None:
        self.terms, self.new = terms, dict(new or {})

    def __call__(self, root: Term) -> Term:
        """An effect that was not replayed stays as it is."""
        new = self.new
        if root not in new:
            for term in cfg.postorder(root, self._unvisited):
                keeps = not term.args or not term.op.pure
                new[term] = term if keeps else self.terms.rebuilt(term, new)
        return new[root]

    def _unvisited(self, term: Term) -> list[Term]:
        return [arg for arg in term.args if arg not in self.new] if term.op.pure else []

    def replay(self, effects: Iterable[Term], trace: Trace) -> Trace:
        for effect in effects:
            args = [self(arg) for arg in effect.args]
            self.new[effect] = trace.perform(effect.op, effect.type, effect.attr, args)
        return trace


class Surroundings:
    """The values from before the code at hand. Their integer arithmetic is followed back."""

    def __init__(self, terms: Terms, opaque: Collection[Block] = ()) -> None:
        self.terms, self._opaque = terms, opaque
        self._terms: dict[Value, Term] = {}
        self.values: dict[Term, Value] = {}
        self.elements: dict[Term, Type] = {}  # what the code takes each base pointer to hold

    def term(self, value: Value, depth: int = _DEEPEST_EXPANSION) -> Term:
        if value.op is CONST:
            return self.terms.const(value.type, value.imm)
        if value not in self._terms:
            is_integer = is_polynomial(value.type) or value.type is I1
            if depth and is_integer and value.op in _EXPANDED and value.block not in self._opaque:
                term = self.apply(value, [self.term(arg, depth - 1) for arg in value.args])
            else:
                term = self.terms.leaf(value)
            self._terms[value] = term
            self.values.setdefault(term, value)
        return self._terms[value]

    def apply(self, value: Value, args: list[Term]) -> Term:
        if value.op is ops.ELEMENT and (base := base_of(args[0])):
            self.elements.setdefault(base, value.attr_as(Type))
        return self.terms.make(value.op, value.type, value.attr, args)


def base_of(address: Term) -> Term | None:
    atoms = (monomial[0] for monomial in parts_of(address) if monomial)
    return next((atom for atom in atoms if atom.type.kind == "pointer"), None)


class Execution:
    """Runs values in order."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings, self.terms = surroundings, surroundings.terms
        self.known: dict[Value, Term] = {}
        self.trace = Trace(self.terms)

    def copy(self) -> Execution:
        twin = Execution(self.surroundings)
        twin.known, twin.trace = dict(self.known), self.trace.copy()
        return twin

    def term(self, value: Value) -> Term:
        return self.known.get(value) or self.surroundings.term(value)

    def run(self, value: Value, guard: Term | None = None) -> None:
        """An access is made only under the guard, if there is one."""
        args = [self.term(arg) for arg in value.args]
        if guard and value.op in ops.GUARDED:
            args[-1] = self.terms.all_of((args[-1], guard))
        if _splits(value, args):
            term = self._by_elements(value, *args)
        elif value.op.pure:
            term = self.surroundings.apply(value, args)
        else:
            term = self.trace.perform(value.op, value.type, value.attr, args)
        self.known[value] = term

    def _by_elements(self, load: Value, address: Term, *guard: Term) -> Term:
        element, make = load.type.element, self.terms.make if load.op.pure else self.trace.perform
        places = (self.terms.plus(address, at) for at in range(0, load.type.size, element.size))
        parts = [make(load.op, element, load.attr, [place, *guard]) for place in places]
        return self.terms.node(ops.VECTOR, load.type, None, parts)


def _splits(load: Value, args: list[Term]) -> bool:
    """Whether it is a vector load that the compiler will make again from its elements' loads."""
    if load.type.count == 1 or load.type.element.bits < 32:
        return False
    if load.op is ops.READ:
        return True
    if not is_ordinary_load(load) or args[0].type is not SHARED:
        return False
    base = base_of(args[0])
    if not base or not isinstance(base.attr, Value) or base.attr.op is not ops.SYMBOL:
        return False
    steps = (times for monomial, times in parts_of(args[0]).items() if monomial != (base,))
    return all(times % load.type.size == 0 for times in steps)
