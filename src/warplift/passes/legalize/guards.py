"""Turns guarded accesses into branches, for targets that have no predication.

Accesses that share a predicate share a branch, with an else for its negation, and inner branches
for further tests. The selects on that predicate become phis, and the pure code that only one arm
needs moves into it. Shared accesses by which lanes exchange data must be marked as such already.
"""

from __future__ import annotations

from collections import defaultdict
from enum import IntEnum
from functools import reduce
from itertools import islice

from warplift.analysis.aliasing import is_ordinary, is_ordinary_load, may_swap
from warplift.analysis.conditions import ALWAYS, Conditions, Conjunction
from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import TRUE, Block, Function, Value
from warplift.ir.types import I1
from warplift.passes.legalize.arms import Arm, Arms, export_from_arms, sink_into_arms
from warplift.passes.simplify.algebra import negated_order
from warplift.passes.simplify.cleanup import remove_unused

_LONGEST_DELAY = 200  # in values; a load that comes earlier than that is a prefetch
_MOST_PASSED = 48  # how many values a branch reaches over, for its next access
_MOST_SCANNED = 600  # the same, counting those that may yet be part of it


def expand_guards(function: Function) -> None:
    if not any(map(_is_guarded, function.values())):
        return
    cfg.sort_blocks(function)
    position = {value: n for n, value in enumerate((*function.arguments, *function.values()))}
    guarded = [Conditions(b, position) for b in function.blocks if any(map(_is_guarded, b.body))]
    escaping, arbitrary = _escaping(function, guarded), _arbitrary(function)
    for conditions in guarded:
        conditions.find_needs(escaping)
    arms: Arms = {}
    for conditions in guarded:
        _Branches(function, conditions, arms, arbitrary).expand()
    cfg.sort_blocks(function)
    remove_unused(function)
    sink_into_arms(function, arms)
    export_from_arms(function, arms)


def _is_guarded(value: Value) -> bool:
    return value.op in ops.GUARDED and value.args[-1] is not TRUE


def _escaping(function: Function, guarded: list[Conditions]) -> set[Value]:
    found = {
        arg
        for value in function.values()
        for arg in value.args
        if arg.block is not value.block or value.op is ops.PHI
    }
    for c in guarded:
        tests = (test for value in (*c.guards, *c.choices) for test in c.tests_of(value))
        found.update(test for test in tests if test.block is not c.block)
    return found


def _arbitrary(function: Function) -> set[Value]:
    """The values that may be undefined. To LLVM, a branch on one is undefined behaviour."""
    users = defaultdict(list)
    for value in function.values():
        for arg in value.args:
            users[arg].append(value)
    sources = [value for value in users if value.op is ops.UNDEF or _is_guarded(value)]
    return cfg.reachable(sources, users.__getitem__)


def _operands(c: Conditions, value: Value) -> list[Value]:
    return [*value.args, *c.tests_of(value)]


def _delayed(c: Conditions) -> list[Value]:
    """The body, with what is only needed under some test put off until it is used.

    ptxas issues loads early, among those of other guards. This brings them back to their users.
    """
    order: list[Value] = []
    waiting: set[Value] = set()
    loads: list[Value] = []

    def unplaced_operands(value: Value) -> list[Value]:
        return sorted(waiting.intersection(_operands(c, value)), key=c.position.__getitem__)

    def place(value: Value) -> None:
        placed = cfg.postorder(value, unplaced_operands) if waiting else [value]
        order.extend(placed)
        waiting.difference_update(placed)

    for value in c.block.body:
        needed = c.needed.get(value)
        if value.op.pure and needed is None:
            continue
        if not value.op.pure or (loads and _is_overdue(c, loads[0], value)):
            for load in loads:
                passes = value.op.pure or may_swap(load, value)
                if load in waiting and (not passes or _is_overdue(c, load, value)):
                    place(load)
            loads = [load for load in loads if load in waiting]
        if needed and value in c.guards and is_ordinary_load(value) and needed >= c.guards[value]:
            waiting.add(value)
            loads.append(value)
        elif needed and value.op.pure:
            waiting.add(value)
        else:
            place(value)
    return order


def _is_overdue(c: Conditions, load: Value, now: Value) -> bool:
    return c.position[now] - c.position[load] > _LONGEST_DELAY


class _Place(IntEnum):
    """Where a value goes. One with no place depends on nothing in the branch."""

    THEN, ELSE, JOIN, LATER = range(4)


class _Group:
    """The values that one branch takes, starting with an access."""

    def __init__(self, c: Conditions, known: Conjunction, tests: Conjunction) -> None:
        self.c, self.known = c, known
        self.sides = {_Place.THEN: tests}
        if opposite := c.negation(tests):
            self.sides[_Place.ELSE] = opposite
        self.places: dict[Value, _Place] = {}
        self._effects: dict[_Place, list[Value]] = defaultdict(list)

    def take(self, pending: list[Value]) -> list[Value]:
        """Removes its members from the stack, with what they need. Gives those, in order."""
        scanned: list[Value] = []
        passed = since = 0
        while pending and passed < _MOST_PASSED and since < _MOST_SCANNED:
            value = pending[-1]
            if not value.op.pure and value.op not in ops.GUARDED:
                break
            scanned.append(pending.pop())
            place = self._place_pure(value) if value.op.pure else self._place_access(value)
            if place is not None:
                self.places[value] = place
            if self._is_anchor(value):
                passed = since = 0
            since += 1
            passed += place is _Place.LATER or (place is None and not self.c.needed.get(value))
        wanted: set[Value] = set()
        for value in reversed(scanned):
            if self.places.get(value) is _Place.JOIN:
                wanted.update((value, *_operands(self.c, value)[1:]))
            elif value in wanted or self._is_anchor(value):
                wanted.update((value, *_operands(self.c, value)))
            else:
                pending.append(value)
        return [value for value in scanned if value in wanted]

    def _is_anchor(self, value: Value) -> bool:
        place = self.places.get(value)
        return place is _Place.JOIN or (not value.op.pure and place is not _Place.LATER)

    def _reach(self, side: _Place, operands: list[Value]) -> bool:
        return all(self.places.get(x, side) in (side, _Place.JOIN) for x in operands)

    def _can_compute(self, side: _Place, value: Value, operands: list[Value]) -> bool:
        tests = self.c.tests_of(value)
        return self._reach(side, operands) and all(self.places.get(x, side) is side for x in tests)

    def _place_access(self, access: Value) -> _Place:
        place, guard = _Place.LATER, self.c.guards.get(access, ALWAYS)
        for side, tests in self.sides.items():
            if tests <= guard and self._can_compute(side, access, list(access.args)):
                # The arms run in either order, which only an ordinary access cannot tell.
                across = self._effects[_Place(1 - side)]
                if not across or all(map(is_ordinary, (access, *across))):
                    if all(may_swap(access, other) for other in self._effects[_Place.LATER]):
                        place = side
                break
        self._effects[place].append(access)
        return place

    def _place_pure(self, value: Value) -> _Place | None:
        is_free = self.places.keys().isdisjoint(_operands(self.c, value))
        for side, tests in self.sides.items():
            if tests <= self.c.needed[value]:
                if is_free:
                    return None
                return side if self._can_compute(side, value, list(value.args)) else _Place.LATER
        if value in self.c.choices and self._joins(value, is_free):
            return _Place.JOIN
        return None if is_free else _Place.LATER

    def side_of(self, select: Value) -> _Place | None:
        """The arm in which it may take its first choice."""
        when = self.c.choices[select].when
        return next((side for side, tests in self.sides.items() if tests <= when), None)

    def further_tests(self, select: Value, side: _Place) -> Conjunction:
        return self.c.choices[select].when - self.known - self.sides[side]

    def _joins(self, select: Value, is_free: bool) -> bool:
        if (side := self.side_of(select)) is None:
            return False
        choice = self.c.choices[select]
        taken, other = select.args[choice.taken], select.args[choice.other]
        nested = bool(self.further_tests(select, side))
        if is_free:  # only a choice of something that is computed for it reads better as a branch
            return not nested and any(x.args and self.c.needed.get(x) for x in (taken, other))
        inside = [taken, other] if nested else [taken]
        return self._can_compute(side, select, inside) and self._reach(_Place(1 - side), [other])


class _Branches:
    """Rebuilds one block as nested branches."""

    def __init__(self, function: Function, c: Conditions, arms: Arms, arbitrary: set[Value]):
        self.function, self.c, self.arms, self.arbitrary = function, c, arms, arbitrary
        self.b = Builder(c.block)

    def expand(self) -> None:
        block, tail = self.c.block, Block()
        for access in self.c.guards:
            access.args = (*access.args[:-1], TRUE)
        values, block.body = _delayed(self.c), []
        cfg.move_successors(block, tail)
        self.arms[block] = Arm(block)
        self._lay_out(values, ALWAYS)
        cfg.move_successors(tail, self.b.block)

    def _append(self, value: Value) -> None:
        value.block = self.b.block
        self.b.block.body.append(value)

    def _lay_out(self, values: list[Value], known: Conjunction) -> None:
        """Each level of this recursion takes at least one of a guard's few tests."""
        pending = values[::-1]
        while pending:
            if tests := self.c.guards.get(pending[-1], ALWAYS) - known:
                self._branch(_Group(self.c, known, self._outermost(tests, pending)), pending)
            else:
                self._append(pending.pop())

    def _outermost(self, tests: Conjunction, pending: list[Value]) -> Conjunction:
        """Those that the next access with another guard has too, or else all."""
        for value in islice(reversed(pending), _MOST_PASSED):
            guard = self.c.guards.get(value, ALWAYS)
            if not value.op.pure and not tests <= guard:
                common = tests & guard
                return common if common and self.arbitrary.isdisjoint(dict(common)) else tests
        return tests

    def _branch(self, group: _Group, pending: list[Value]) -> None:
        b, location = self.b, pending[-1].location
        contents, joined = self._distribute(group, group.take(pending))
        parent, b.location = self.arms[b.block], location
        *entries, join = (self.function.add_block() for _ in range(3))
        b.branch(self._test(b, group.sides[_Place.THEN]), *entries)
        for side, entry in zip((_Place.THEN, _Place.ELSE), entries):
            b.block, self.arms[entry] = entry, Arm(entry, parent, join, side)
            self._lay_out(contents[side], group.known | group.sides.get(side, ALWAYS))
            b.location = location
            b.jump(join)
        b.block, self.arms[join] = join, parent
        for select, args in joined.items():
            select.op, select.args, select.block = ops.PHI, args, join
            join.phis.append(select)

    def _distribute(
        self, group: _Group, members: list[Value]
    ) -> tuple[list[list[Value]], dict[Value, list[Value]]]:
        """Gives each arm's values, and for each select of the join its value in each arm."""
        contents: list[list[Value]] = [[], []]
        joined: dict[Value, list[Value]] = {}

        def in_arm(value: Value, side: int) -> Value:
            return joined[value][side] if value in joined else value

        for value in members:
            place = group.places.get(value)
            if place is None:
                self._append(value)
            elif place is not _Place.JOIN:
                value.args = [in_arm(arg, place) for arg in value.args]
                contents[place].append(value)
            elif (side := group.side_of(value)) is not None:
                choice = self.c.choices[value]
                taken, other = value.args[choice.taken], value.args[choice.other]
                joined[value] = [in_arm(other, 0), in_arm(other, 1)]
                taken = in_arm(taken, side)
                if group.further_tests(value, side):
                    contents[side] += self._inner_select(group, value, taken, joined[value][side])
                    taken = contents[side][-1]
                joined[value][side] = taken
        return contents, joined

    def _inner_select(self, group: _Group, select: Value, yes: Value, no: Value) -> list[Value]:
        """What is left of a select inside an arm, after the values that compute its test."""
        side, b = group.side_of(select), Builder(Block())
        assert side is not None
        b.location = select.location
        test = self._test(b, group.further_tests(select, side))
        inner = Value(ops.SELECT, select.type, (test, yes, no), None, select.location)
        self.c.choices[inner] = self.c.choices[select]._replace(taken=1)
        made = [*b.block.body, inner]
        self.c.needed.update(dict.fromkeys(made, self.c.needed[select] | group.sides[side]))
        return made

    def _test(self, b: Builder, tests: Conjunction) -> Value:
        parts = [x if outcome else negated_test(b, x) for x, outcome in self.c.in_order(tests)]
        return reduce(b.and_, parts)


def negated_test(b: Builder, test: Value) -> Value:
    """A comparison is negated by its opposite."""
    if test.op is ops.ICMP or test.op is ops.FCMP:
        return b.emit(test.op, I1, *test.args, attr=negated_order(test))
    return b.not_(test)
