"""Hashes a value as a function of a few arguments, through branches, the stack and pure calls.

Equal hashes mean equal functions. The normal form makes them the same for most of the ways in which
ptxas may order, predicate or split one piece of code.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from typing import Any

from warplift.ir import cfg, nans, ops
from warplift.ir.core import FALSE, TRUE, Block, Function, Value, const, signed
from warplift.ir.evaluate import evaluate
from warplift.ir.identities import complement_of
from warplift.ir.ops import CONST
from warplift.ir.types import F32, F64, I1, LOCAL, Type
from warplift.passes.legalize.pointers import root_and_steps
from warplift.passes.lift.proofs import sums
from warplift.passes.lift.proofs.slicing import Slice, chosen, slice_results
from warplift.passes.lift.proofs.sums import Sum
from warplift.passes.lift.proofs.symbolic import Words, apply, negated_words

_DEEPEST = 140
_MOST_BLOCKS = 48  # between a phi and the branch that decides it
_INFINITY = 0x7F80_0000
_EFFORT = 6000  # values that one hasher works out
_BLIND_TO_NANS = nans.ARITHMETIC | {ops.FCMP, ops.APPROX, ops.FTOSI}


class Code:
    """What the hashes of one function's values have in common."""

    def __init__(self, function: Function, routines: Container[int]) -> None:
        """`routines` has the fingerprints of the library's subroutines that have loops."""
        cfg.find_dominators(function)
        self._routines, self._names = routines, dict[Function, int]()
        self.rank = {block: n for n, block in enumerate(function.blocks)}
        self.position = {value: n for n, value in enumerate(function.values())}
        self._choices: dict[tuple[Value, Block], Value | None] = {}
        self._results: dict[Function, Slice | None] = {}
        self._applied: dict[tuple[Any, ...], Words] = {}

    def apply(self, value: Value, operands: tuple[Words, ...]) -> Words:
        key = value.op, value.type, value.attr, operands, value.args[0].type if value.args else None
        if key not in self._applied:
            self._applied[key] = _normal_form(value, operands)
        return self._applied[key]

    def choice(self, phi: Value, top: Block) -> Value | None:
        """The phi as selects, for its edges that lie below `top`. None if a loop is in the way."""
        if (phi, top) not in self._choices:
            assert phi.block is not None
            incoming = zip(phi.block.preds, phi.args)
            edges = {(source, phi.block): x for source, x in incoming if top.dominates(source)}
            is_acyclic = self._only_branches(top, list(edges))
            self._choices[phi, top] = chosen(top, dict(edges.items())) if is_acyclic else None
        return self._choices[phi, top]

    def _only_branches(self, top: Block, edges: list[tuple[Block, Block]]) -> bool:
        seen = {top}
        for source, target in edges:
            if self.rank[source] >= self.rank[target] or source.terminator.op is ops.SWITCH:
                return False
            if source not in seen and len(seen) < _MOST_BLOCKS:
                seen.add(source)
                edges += [(above, source) for above in source.preds]
        return bool(edges) and len(seen) < _MOST_BLOCKS

    def routine(self, callee: Function) -> int | None:
        if callee not in self._names:
            self._names[callee] = fingerprint_of_routine(callee)
        return self._names[callee] if self._names[callee] in self._routines else None

    def is_pure(self, callee: Function) -> bool:
        return bool(self.results(callee) or self.routine(callee))

    def results(self, callee: Function) -> Slice | None:
        if callee not in self._results:
            self._results[callee] = slice_results(callee)
        return self._results[callee]


class Hasher:
    """`given` has the words of the arguments. What depends on anything else has none.

    Each side of a choice is hashed knowing its test, since predicated code often repeats that.
    `loose` has the values that may be another NaN than their words say.
    """

    def __init__(
        self, code: Code, given: dict[Value, Words], loose: Collection[Value] = ()
    ) -> None:
        self.code, self._loose = code, set(loose)
        self._given = given
        self._known: dict[Value, list[tuple[dict[Sum, bool | None], Words | None]]] = defaultdict(
            list
        )
        self._assumed: dict[Sum, bool] = {}
        self._asked: set[Sum] = set()  # the tests that the value at hand has looked at
        self._calls: dict[Value, list[Value]] = {}
        self._effort = _EFFORT

    def words(self, value: Value, depth: int = _DEEPEST) -> Words | None:
        if value in self._given:
            return self._given[value]
        assumed = self._assumed.get
        for outcomes, words in self._known[value]:
            if all(assumed(test) is outcome for test, outcome in outcomes.items()):
                self._asked.update(outcomes)
                return words
        outer, self._asked = self._asked, set()
        self._effort -= 1
        words = self._compute(value, depth - 1) if depth and self._effort > 0 else None
        self._known[value].append(({test: assumed(test) for test in self._asked}, words))
        self._asked |= outer
        return words

    def _all(self, values: Sequence[Value], depth: int) -> tuple[Words, ...] | None:
        found = []
        for value in values:
            if (words := self.words(value, depth)) is None:
                return None
            found.append(words)
        return tuple(found)

    def _compute(self, value: Value, depth: int) -> Words | None:
        op, args = value.op, value.args
        if (
            op not in _BLIND_TO_NANS
            and value not in self._loose
            and not self._loose.isdisjoint(args)
        ):
            return None
        if op is ops.PHI:
            top = value.block.idom if value.block else None
            tree = self.code.choice(value, top) if top else None
            return self.words(tree, depth) if tree else None
        if op is ops.SELECT:
            return self._choose(args[0], args[1], args[2], depth)
        if value.type is I1 and op in (ops.AND, ops.OR):
            sides = (args[1], FALSE) if op is ops.AND else (TRUE, args[1])
            return self._choose(args[0], *sides, depth)
        if op is ops.LOAD:
            return (
                self._load(value, depth) if args[0].type is LOCAL else self._look_up(value, depth)
            )
        if op is ops.RESULT:
            return self._result(value, depth)
        if not op.pure or not (args or op is CONST) or op is ops.READ or not value.type.bits:
            return None
        operands = self._all(args, depth)
        return None if operands is None else self.code.apply(value, operands)

    def _choose(self, test: Value, yes: Value, no: Value, depth: int) -> Words | None:
        """A side that is ruled out is not looked at: it may be what a register held before."""
        if (undecided := self._undecided(test, depth)) is None:
            return None
        if isinstance(undecided, bool):
            return self.words(yes if undecided else no, depth)
        sides = []
        for outcome in (True, False):
            self._assumed[undecided] = outcome
            sides.append(self._choose(test, yes, no, depth - 1) if depth > 0 else None)
            del self._assumed[undecided]
            if sides[-1] is None:
                return None
        return tuple(sums.blend(undecided, *pair) for pair in zip(*filter(None, sides)))

    def _undecided(self, test: Value, depth: int) -> Sum | bool | None:
        """The test's outcome, or else the first comparison in it that has none yet."""
        if depth <= 0:
            return None
        if inverse := complement_of(test):
            found = self._undecided(inverse, depth - 1)
            return not found if isinstance(found, bool) else found
        if test.op in (ops.AND, ops.OR):
            first = self._undecided(test.args[0], depth - 1)
            return (
                self._undecided(test.args[1], depth - 1) if first is (test.op is ops.AND) else first
            )
        if not (words := self.words(test, depth)):
            return None
        (bit,) = words
        if not bit.terms:
            return bool(bit.constant)
        inverted = bit.terms[min(bit.terms)] < 0
        bit = -bit + 1 if inverted else bit
        self._asked.add(bit)
        return self._assumed[bit] != inverted if bit in self._assumed else bit

    def _look_up(self, load: Value, depth: int) -> Words | None:
        """In one of the library's tables, which goes by its contents."""
        root, steps = root_and_steps(load.args[0])
        indices = self._all([step.args[1] for step in steps], depth)
        if not _is_table(root) or not load.attr_as(ops.Access).invariant or indices is None:
            return None
        place = sum(
            (x[0] * step.attr_as(Type).size for x, step in zip(indices, steps)), sums.number(0)
        )
        high = [(x[1], step.attr) for x, step in zip(indices, steps) if x[1:] and x[1].code]
        return tuple(
            _word(root.variable.data, place + at, high) for at in range(0, load.type.size, 4)
        )

    def _place(self, address: Value, depth: int) -> int | None:
        """Its offset in the stack, if that is a constant."""
        root, steps = root_and_steps(address)
        indices = self._all([step.args[1] for step in steps], depth)
        if root.op is not ops.FRAME or indices is None or any(x[0].terms for x in indices):
            return None
        sizes = (step.attr_as(Type).size for step in steps)
        return signed(sum(x[0].constant * n for x, n in zip(indices, sizes)) % 2**32, 32)

    def _load(self, load: Value, depth: int) -> Words | None:
        """What was stored on the only way here."""
        if load.type.bits % sums.WORD or (start := self._place(load.args[0], depth)) is None:
            return None
        missing = dict.fromkeys(range(start, start + load.type.size, 4))
        found: dict[int, Sum] = {}
        for write in _writes_before(load):
            if write.op is not ops.STORE or write.args[2] is not TRUE:
                return None
            place, data = self._place(write.args[0], depth), write.args[1]
            if place is None or place % 4 or data.type.bits % sums.WORD:
                return None
            if covered := [at for at in missing if 0 <= at - place < data.type.size]:
                if (words := self.words(data, depth)) is None:
                    return None
                for at in covered:
                    found[at] = words[(at - place) // 4]
                    del missing[at]
            if not missing:
                return tuple(found[at] for at in sorted(found))
        return None

    def _result(self, result: Value, depth: int) -> Words | None:
        (call,) = result.args
        passed = dict(zip(call.callee.arguments, call.args))
        if (routine := self.code.results(call.callee)) and passed.keys() >= set(routine.inputs):
            if call not in self._calls:
                self._calls[call], _ = routine.dataflow.values([passed[x] for x in routine.inputs])
            return self.words(self._calls[call][result.imm], depth)
        # The other operands of such a routine only say where in the stack it may work.
        name, numbers = self.code.routine(call.callee), [x for x in call.args if x.type is F64]
        if name is None or not numbers or (operands := self._all(numbers, depth)) is None:
            return None
        return tuple(_word(name, result.imm, operands, at) for at in range(0, result.type.size, 4))


def _word(*definition: object) -> Sum:
    return sums.opaque(definition, (1 << sums.WORD) - 1)


def _is_table(value: Value) -> bool:
    """No program can name such a variable, so it keeps its first contents."""
    return value.op is ops.SYMBOL and value.variable.name.startswith("__cudart_")


def fingerprint_of_routine(function: Function) -> int:
    """A hash of all its code, as it stands."""
    numbers: dict[object, int] = {
        x: n for n, x in enumerate((*function.arguments, *function.blocks, *function.values()))
    }

    def operand(value: Value) -> object:
        return value.variable.data if _is_table(value) else numbers.get(value, value)

    return sums.digest(
        [x.type for x in function.arguments],
        [(x.op, x.type, x.attr, *map(operand, x.args)) for x in function.values()],
        [[numbers[x] for x in (*b.preds, b, *b.succs)] for b in function.blocks],
    )


def _writes_before(load: Value) -> Iterator[Value]:
    """Those that may reach the stack, latest first, as far back as no paths join."""
    block = load.block
    assert block is not None
    values = block.body[: block.body.index(load)]
    for _ in range(_MOST_BLOCKS):
        for value in reversed(values):
            elsewhere = value.op in ops.GUARDED and value.args[0].type.space in ("global", "shared")
            if value.op.effect == "writes" and not elsewhere:
                yield value
        if len(block.preds) != 1:
            return
        block = block.preds[0]
        values = block.body


def _normal_form(value: Value, operands: tuple[Words, ...]) -> Words:
    if value.op is ops.VECTOR and value.type.element.bits >= sums.WORD:
        return tuple(word for element in operands for word in element)
    if value.op is ops.EXTRACT and value.type.bits >= sums.WORD:
        count = value.type.bits // sums.WORD
        return operands[0][value.imm * count :][:count]
    if value.op is ops.FCMP and value.args[0].type in (F32, F64):
        x, y = operands
        if sums.has_top_bit_flipped(x[-1]) and x[-1].terms and not any(w.terms for w in y):
            x, y = negated_words(y), negated_words(x)  # -x < c is -c < x
        x, y = (_unsigned_zero(words) for words in (x, y))
        return _by_range(value, x, y) or apply(value, (x, y))
    return apply(value, operands)


def _unsigned_zero(x: Words) -> Words:
    flipped = negated_words(x) if not any(word.terms for word in x) else x
    return x if any(word.terms or word.constant for word in flipped) else flipped


def _by_range(test: Value, x: Words, y: Words) -> Words | None:
    """The outcome of comparing a finite, positive number with a constant outside its range."""
    bounded, other = sums.of_terms(x[0].terms, x[0].constant), y[0]
    low, high = bounded.low, bounded.high
    if test.args[0].type is not F32 or other.terms or low < 0 or high >= _INFINITY:
        return None
    if low <= other.constant <= high or other.constant > _INFINITY:
        return None
    outcome = evaluate(
        Value(ops.FCMP, I1, [const(F32, low), const(F32, other.constant)], test.attr)
    )
    return (sums.number(outcome.imm),) if outcome else None
