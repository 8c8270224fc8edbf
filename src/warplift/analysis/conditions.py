"""A block's guards as conjunctions of tests, and the tests that hold when each value is needed."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.core import TRUE, Block, Value
from warplift.ir.identities import complement_of
from warplift.ir.ops import FloatCC, IntCC
from warplift.ir.types import I1

Literal = tuple[Value, bool]  # a test and its outcome
Conjunction = frozenset[Literal]
ALWAYS: Conjunction = frozenset()
_MAX_DEPTH = 4


class Choice(NamedTuple):
    """A select, as the operand that it takes when some tests hold, and the other one."""

    when: Conjunction
    taken: int

    @property
    def other(self) -> int:
        return 3 - self.taken


class Conditions:
    """`position` numbers the function's values, with each after those that dominate it."""

    def __init__(self, block: Block, position: dict[Value, int]) -> None:
        self.block, self.position = block, position
        self.guards: dict[Value, Conjunction] = {}
        self.choices: dict[Value, Choice] = {}
        self.needed: dict[Value, Conjunction] = {}  # a value that nothing needs is not here
        self._spellings: dict[object, Literal] = {}  # the first that was met of each test
        self._known: dict[Literal, Conjunction] = {(TRUE, True): ALWAYS}
        for value in block.body:
            if value.op in ops.GUARDED and value.args[-1] is not TRUE:
                self.guards[value] = self.conjunction(value.args[-1], True)
            elif value.op is ops.SELECT:
                yes, no = (self.conjunction(value.args[0], side) for side in (True, False))
                self.choices[value] = Choice(yes, 1) if len(yes) >= len(no) else Choice(no, 2)

    def conjunction(self, test: Value, outcome: bool, depth: int = _MAX_DEPTH) -> Conjunction:
        while inverse := complement_of(test):
            test, outcome = inverse, not outcome
        if (test, outcome) not in self._known:
            self._known[test, outcome] = self._split(test, outcome, depth)
        return self._known[test, outcome]

    def _split(self, test: Value, outcome: bool, depth: int) -> Conjunction:
        key: object = test, outcome
        if depth and test.op in (ops.AND, ops.OR):
            each = test.op is ops.AND
            key = parts = ALWAYS.union(*(self.conjunction(x, each, depth - 1) for x in test.args))
            if outcome == each:
                return parts
        elif isinstance(order := test.attr, IntCC | FloatCC):
            first, second = (order, order.negated) if outcome else (order.negated, order)
            self._spellings.setdefault((test.op, second, *test.args), (test, not outcome))
            key = test.op, first, *test.args
        return frozenset([self._spellings.setdefault(key, (test, outcome))])

    def negation(self, tests: Conjunction) -> Conjunction | None:
        """None if the block has no test for it."""
        if len(tests) == 1:
            ((test, outcome),) = tests
            return self.conjunction(test, not outcome)
        return frozenset([self._spellings[tests]]) if tests in self._spellings else None

    def in_order(self, tests: Conjunction) -> list[Literal]:
        return sorted(tests, key=lambda literal: (self.position.get(literal[0], -1), literal[1]))

    def tests_of(self, value: Value) -> list[Value]:
        """Those that decide a guarded access or a select."""
        tests = self.choices[value].when if value in self.choices else self.guards.get(value)
        return [test for test, _ in self.in_order(tests)] if tests else []

    def find_needs(self, escaping: Collection[Value]) -> None:
        """`escaping` holds the values that other blocks use."""
        needed = self.needed
        for value in reversed(self.block.body):
            if value in escaping:
                needed[value] = ALWAYS
            known = needed.get(value) if value.op.pure else ALWAYS
            for operand, tests in self._uses(value, known) if known is not None else ():
                needed[operand] = needed.get(operand, tests) & tests

    def _uses(self, value: Value, known: Conjunction) -> Iterator[tuple[Value, Conjunction]]:
        args = value.args
        if value in self.guards:
            yield from self._one_by_one(self.guards[value], known)
            yield from ((arg, self.guards[value]) for arg in args[:-1])
        elif choice := self.choices.get(value):
            yield from self._one_by_one(choice.when, known)
            yield args[0], known
            yield args[choice.taken], known | choice.when
            yield args[choice.other], known | (self.negation(choice.when) or ALWAYS)
        elif value.type is I1 and value.op in (ops.AND, ops.OR):
            first, second = sorted(args, key=lambda arg: self.position.get(arg, -1))
            yield first, known
            yield second, known | self.conjunction(first, value.op is ops.AND)
        else:
            yield from ((arg, known) for arg in args)

    def _one_by_one(
        self, tests: Conjunction, known: Conjunction
    ) -> Iterator[tuple[Value, Conjunction]]:
        """A test matters only if those before it hold."""
        for literal in self.in_order(tests):
            yield literal[0], known
            known |= {literal}
