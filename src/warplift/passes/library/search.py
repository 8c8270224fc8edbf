"""Finds the values that are functions of one or two floats alone, and gives their fingerprints.

A search starts at an *anchor*: an op of an argument and a constant that some known function has.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from warplift.ir import cfg, ops
from warplift.ir.builder import NEAREST
from warplift.ir.core import Block, Function, Value, const
from warplift.ir.ops import CONST, FloatCC
from warplift.ir.types import F32, F64, I1, I32, Type
from warplift.passes.library.hashing import Code, Hasher
from warplift.passes.lift.proofs import sums
from warplift.passes.lift.proofs.symbolic import Words, negated_words

_MOST_VALUES = 500  # that one search visits
_SIGNS = frozenset({ops.BITCAST, ops.FNEG, ops.HIGH})
_EXPONENT_CASES = 8
# The strict orders and their negations, each with what it becomes when its operands change places.
_STRICT = {
    FloatCC.OLT: FloatCC.OGT, FloatCC.OGT: FloatCC.OLT,
    FloatCC.UGE: FloatCC.ULE, FloatCC.ULE: FloatCC.UGE,
}  # fmt: skip


class Argument(NamedTuple):
    value: Value
    negated: bool = False
    canonical: Value | None = None  # the argument with its NaN made canonical, if that is passed


class Site(NamedTuple):
    """A value with a fingerprint."""

    value: Value
    fingerprint: int
    top: Block | None = None  # if it is only the operands of a phi from below this block
    product: int = 0  # if it is only the product in an fma: 1, or -1 for its negation


def anchor_of(value: Value) -> int | None:
    """A short hash of an op and its constant, less any sign."""
    for arg in value.args[:2]:
        if arg.op is CONST and arg.type.bits >= 32 and value.op.pure:
            magnitude = arg.imm & ~arg.type.sign_bit if arg.type.kind == "float" else arg.imm
            return sums.digest(value.op, arg.type, magnitude) & 0xFFFF_FFFF
    return None


def floats_under(operand: Value) -> Iterator[Value]:
    """The floats that it is, but for a cast, a word's choice or a sign. The nearest comes first."""
    value = operand
    while value.op is not CONST:
        below = value.args[0] if value.op in _SIGNS else None
        is_origin = not below or (value.op is ops.BITCAST and not _is_made_of_float(below))
        if value.type in (F32, F64) and is_origin:
            yield value
        if not (below or value.op in (ops.FABS, ops.CANONICALIZE)):
            return
        value = value.args[0]


def _unknown(number: int, type: Type, case: int | None) -> Words:
    """An argument's words. A case fixes the top three bits of a float's exponent."""
    if case is None:
        return tuple(sums.opaque((number, type, at), I32.mask) for at in range(type.size // 4))
    return (sums.opaque("sign", 1) * 2**31 + sums.opaque("rest", 2**28 - 1) + (case << 28),)


def _is_made_of_float(value: Value) -> bool:
    while value.op in _SIGNS:
        value = value.args[0]
    return value.type in (F32, F64)


class Search:
    def __init__(self, function: Function, routines: Container[int]) -> None:
        self.code = Code(function, routines)
        self.users: dict[Value, list[Value]] = defaultdict(list)
        for value in function.values():
            for arg in value.args:
                self.users[arg].append(value)
        self.strangers: dict[Value, None] = {}  # the other floats that the last search met

    def readings(self, value: Value) -> list[Argument]:
        """The arguments that a float may be. ptxas negates one into a register by a sum."""
        negations = (user for user in self.users[value] if user.op is ops.FNEG)
        copies = [x for minus in negations for x in self.users[minus] if x.op is ops.CANONICALIZE]
        return [
            Argument(value),
            *(Argument(value, True, x) for x in copies[:1]),
            Argument(value, True),
        ]

    def sites(self, arguments: list[Argument], top: Block, by_exponent: bool) -> Iterator[Site]:
        """With `by_exponent`, each range of the first's exponent is hashed on its own.

        That resolves the tables of words that sines and cosines index with it.
        """
        cases = range(_EXPONENT_CASES) if by_exponent else [None]
        given = [self._bind(arguments, case) for case in cases]
        loose = cfg.reachable(
            (argument.value for argument in arguments if argument.canonical),
            lambda x: (user for user in self.users[x] if user.op in (ops.FNEG, ops.FABS)),
        )
        hashers = [Hasher(self.code, each, loose) for each in given]

        def fingerprint(value: Value | None) -> int | None:
            if value is None or not hashers[-1].words(value):
                return None
            words = [hasher.words(value) for hasher in hashers]
            return sums.digest(words) if all(words) else None

        for value, is_known in self._reached(list(given[-1]), hashers[-1]):
            if is_known and value.type.size == arguments[0].value.type.size:
                if found := fingerprint(value):
                    yield Site(value, found)
            elif value.op is ops.PHI and value.block and not top.dominates(value.block):
                if found := fingerprint(self.code.choice(value, top)):
                    yield Site(value, found, top)
            if value.op is ops.FMA and value.attr == NEAREST and not by_exponent:
                x, y, _ = value.args
                for sign, factor in ((1, x), (-1, Value(ops.FNEG, x.type, [x]))):
                    if found := fingerprint(Value(ops.FMUL, x.type, [factor, y], NEAREST)):
                        yield Site(value, found, product=sign)

    def _bind(self, arguments: list[Argument], case: int | None) -> dict[Value, Words]:
        """The words of the arguments, and of the integers that they were cast from."""
        given = {}
        for n, (value, negated, canonical) in enumerate(arguments):
            words = _unknown(n, value.type, None if n else case)
            if canonical:
                given[canonical] = words
            words = given[value] = negated_words(words) if negated else words
            if value.op is ops.BITCAST and not canonical:
                given[source := value.args[0]] = words
                if source.op is ops.PACK:
                    given.update({x: (w,) for x, w in zip(source.args, words) if x.op is not CONST})
            for test, order in self._sign_tests(value):
                zero = const(value.type, 0)
                nothing = self.code.apply(zero, ())
                given[test] = self.code.apply(
                    Value(ops.FCMP, I1, [value, zero], order), (words, nothing)
                )
        return given

    def _sign_tests(self, total: Value) -> Iterator[tuple[Value, FloatCC]]:
        """ptxas tests `a - b < 0` as `a < b`. Only for a strict order is that always the same."""
        if total.op is not ops.FADD or total.attr != NEAREST:
            return
        for a, addend in (total.args, total.args[::-1]):
            b = addend.args[0] if addend.op is ops.FNEG else None
            b = const(a.type, addend.imm ^ a.type.sign_bit) if addend.op is CONST else b
            for test in self.users[a] if b and a.op is not CONST else ():
                if test.op is ops.FCMP and test.attr in _STRICT and set(test.args) == {a, b}:
                    order = test.attr_as(FloatCC)
                    yield test, order if test.args[0] is a else _STRICT[order]

    def _reached(self, starts: list[Value], hasher: Hasher) -> Iterator[tuple[Value, bool]]:
        """The users of the values that have hashes, in order, and whether each has one too."""
        position, seen, self.strangers = self.code.position, set(starts), {}
        queue: list[tuple[int, Value]] = []

        def visit_users(value: Value) -> None:
            for user in self.users[value]:
                if user not in seen:
                    seen.add(user)
                    heappush(queue, (position[user], user))

        for start in starts:
            visit_users(start)
        for _ in range(_MOST_VALUES):
            if not queue:
                return
            _, value = heappop(queue)
            is_known = bool(hasher.words(value))
            if is_known or value.op is ops.CALL:
                visit_users(value)
            if not is_known and value.op is not ops.PHI:
                unknown = (arg for arg in value.args if not hasher.words(arg))
                self.strangers.update({x: None for arg in unknown for x in floats_under(arg)})
            yield value, is_known
