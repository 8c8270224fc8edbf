"""Bounds on integers as signed numbers, at each place, from their ops and the branches before.

They show where `int` arithmetic cannot overflow, and where a cast would change nothing.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from warplift.analysis.ranges import upper_bound
from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Module, Value, const, signed_value
from warplift.ir.identities import complement_of, is_const
from warplift.ir.op import Op
from warplift.ir.ops import IntCC, Special
from warplift.ir.types import I1, Type

Interval = tuple[int, int]
_MOST_FACTS = 24  # about one value, which bounds the cost of a query
_MOST_ROUNDS = 6
_CORNERS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_CORNERS |= {"<<": operator.lshift, ">>": operator.rshift}
_OPERATORS: dict[Op, str] = {
    ops.ADD: "+", ops.SUB: "-", ops.MUL: "*", ops.AND: "&", ops.OR: "|", ops.XOR: "^",
    ops.SHL: "<<", ops.LSHR: ">>", ops.ASHR: ">>", ops.SDIV: "/", ops.UDIV: "/", ops.SREM: "%",
    ops.UREM: "%",
}  # fmt: skip
_UNSIGNED = (ops.LSHR, ops.UDIV, ops.UREM, ops.ZEXT, ops.UMIN, ops.UMAX)
_BLOCK_LIMITS, _GRID_LIMITS = (1024, 1024, 64), (2**31 - 1, 65535, 65535)


def combine(sign: str, x: Interval, y: Interval) -> Interval | None:
    """Bounds on an operator's result, for numbers of unlimited width."""
    if sign in _CORNERS:
        if sign in ("<<", ">>") and not 0 <= y[0] <= y[1] < 64:
            return None
        corners = [_CORNERS[sign](a, b) for a in x for b in y]
        return min(corners), max(corners)
    if sign in "/%":
        if y[0] <= 0:
            return None
        if sign == "%":
            return max(min(x[0], 0), 1 - y[1]), min(max(x[1], 0), y[1] - 1)
        return min(x[0] // b for b in y), max(max(x[1], 0) // b for b in y)
    if sign == "&" and max(x[0], y[0]) >= 0:
        return 0, min(high for low, high in (x, y) if low >= 0)
    reach = 1 << max(max(end, ~end) for end in (*x, *y)).bit_length()
    return -reach * (min(x[0], y[0]) < 0), reach - 1


def whole(type: Type) -> Interval:
    return -type.sign_bit, type.sign_bit - 1


class Comparison(NamedTuple):
    order: IntCC
    x: Value
    y: Value

    @property
    def swapped(self) -> Comparison:
        return Comparison(self.order.swapped, self.y, self.x)

    @property
    def normal(self) -> Comparison:
        """One form for each of `0 < n`, `n > 0` and `n >= 1`."""
        is_reversed = self.x.op is ops.CONST or (
            self.y.op is not ops.CONST and id(self.x) > id(self.y)
        )
        order, x, y = self.swapped if is_reversed else self
        if y.op is ops.CONST and order.relation in ("le", "ge"):
            edge = (y.type.sign_bit if order.is_signed else 0) - order.is_less
            if not is_const(y, edge):
                order = IntCC.of("lt" if order.is_less else "gt", order.is_signed)
                y = const(y.type, y.imm + (1 if order.is_less else -1))
        return Comparison(IntCC.NE if order is IntCC.UGT and is_const(y, 0) else order, x, y)


def implied(test: Value, truth: bool) -> Iterator[Comparison]:
    """The comparisons of integers that hold if a condition has this outcome."""
    work = [(test, truth)]
    for test, truth in work:
        if test.op is ops.ICMP and test.args[0].type.kind == "int" and test.args[0].type is not I1:
            order = test.attr_as(IntCC)
            yield Comparison(order if truth else order.negated, *test.args)
        elif inverse := complement_of(test):
            work.append((inverse, not truth))
        elif test.op is (ops.AND if truth else ops.OR) and len(work) < _MOST_FACTS:
            work += [(arg, truth) for arg in test.args]


def _on_edge(source: Block, target: Block) -> Iterator[Comparison]:
    if source.terminator.op is ops.BRANCH:
        for fact in implied(source.terminator.args[0], source.succs[0] is target):
            yield from (fact, fact.swapped)


class Intervals:
    """The function must be reducible."""

    def __init__(self, function: Function, module: Module) -> None:
        cfg.find_dominators(function)
        self._module = module
        self._known: dict[Value, Interval] = {}
        self._facts: dict[Value, list[tuple[Block, Comparison]]] = defaultdict(list)
        for block in function.blocks:
            for fact in _on_edge(block.preds[0], block) if len(block.preds) == 1 else ():
                if fact.x.op is not ops.CONST and len(self._facts[fact.x]) < _MOST_FACTS:
                    self._facts[fact.x].append((block, fact))
        values = [v for v in function.values() if v.type.kind == "int" and v.type is not I1]
        self._solve(values)

    def _solve(self, values: list[Value]) -> None:
        """A loop's phis start from their first values, and are widened until they hold."""
        known, phis = self._known, [value for value in values if value.op is ops.PHI]
        looping = {phi for phi in phis if _is_in_header(phi)}
        for number in range(_MOST_ROUNDS + 1):
            if number == _MOST_ROUNDS:
                known.update({phi: whole(phi.type) for phi in looping})
            for value in values:
                if value not in looping or value not in known:
                    known[value] = self._of(value)
            grown = {phi: _widened(known[phi], self._merged(phi), phi.type) for phi in looping}
            if all(known[phi] == interval for phi, interval in grown.items()):
                return
            known.update(grown)

    def _anywhere(self, value: Value) -> Interval:
        if value.op is ops.CONST:
            return (number := signed_value(value)), number
        return self._known.get(value) or whole(value.type)

    def at(self, value: Value, block: Block) -> Interval:
        interval = self._anywhere(value)
        for home, fact in self._facts.get(value, ()):
            if home.dominates(block):
                interval = _refined(interval, fact.order, self._anywhere(fact.y))
        return interval

    def leaving(self, value: Value, source: Block, target: Block) -> Interval:
        interval = self.at(value, source)
        for fact in _on_edge(source, target):
            if fact.x is value:
                interval = _refined(interval, fact.order, self.at(fact.y, source))
        return interval

    def holds(self, test: Comparison, source: Block, target: Block) -> bool:
        """Whether it is sure to be true on that edge."""
        order, x, y = test = test.normal
        facts = [fact for home, fact in self._facts.get(x, ()) if home.dominates(source)]
        for fact in (each.normal for each in (*facts, *_on_edge(source, target))):
            is_strict = fact.order.relation in ("lt", "gt")
            if fact == test or (fact[1:] == (x, y) and is_strict and order is IntCC.NE):
                return True
        return _is_sure(order, self.leaving(x, source, target), self.leaving(y, source, target))

    def outcome(self, test: Value) -> bool | None:
        """Of a comparison of integers, if the bounds where it stands decide it."""
        assert test.block is not None
        order, (x, y) = test.attr_as(IntCC), (self.at(arg, test.block) for arg in test.args)
        return True if _is_sure(order, x, y) else False if _is_sure(order.negated, x, y) else None

    def _merged(self, phi: Value) -> Interval:
        block = phi.block
        assert block is not None
        edges = [
            (x, p) for x, p in zip(phi.args, block.preds) if x.block is None or x in self._known
        ]
        ends = [end for x, source in edges for end in self.leaving(x, source, block)]
        return (min(ends), max(ends)) if ends else whole(phi.type)

    def _of(self, value: Value) -> Interval:
        found, (low, high) = self._computed(value), whole(value.type)
        if found and low <= found[0] and found[1] <= high:
            return found
        most = upper_bound(value, 1)
        return (0, most) if most <= high else (low, high)

    def _computed(self, value: Value) -> Interval | None:
        op, block = value.op, value.block
        assert block is not None
        if op is ops.PHI:
            return self._merged(value)
        if op is ops.SPECIAL:
            return self._special(value.attr_as(Special))
        if op is ops.ZEXT and value.args[0].type is I1:
            return 0, 1
        operands = value.args[op is ops.SELECT :]
        if not op.pure or any(x.type.kind != "int" or x.type is I1 for x in operands):
            return None
        known = [self.at(x, block) for x in operands]
        if op in _UNSIGNED:
            known = [each if each[0] >= 0 else (0, x.type.mask) for each, x in zip(known, operands)]
        if op in _OPERATORS:
            return combine(_OPERATORS[op], *known)
        if op in (ops.SEXT, ops.ZEXT, ops.TRUNC, ops.SELECT):
            return min(known)[0], max(high for _, high in known)
        if op in (ops.SMIN, ops.UMIN, ops.SMAX, ops.UMAX):
            pick = min if op in (ops.SMIN, ops.UMIN) else max
            return pick(low for low, _ in known), pick(high for _, high in known)
        return None

    def _special(self, register: Special) -> Interval | None:
        shape, threads = self._module.block, self._module.max_threads
        if register in ops.TID or register in ops.NTID:
            axis = "xyz".index(register[-1])
            most = shape[axis] if shape else min(_BLOCK_LIMITS[axis], threads or math.inf)
            return (0, int(most) - 1) if register in ops.TID else (1, int(most))
        if register in ops.CTAID or register in ops.NCTAID:
            blocks = _GRID_LIMITS["xyz".index(register[-1])]
            return (0, blocks - 1) if register in ops.CTAID else (1, blocks)
        return None


def _is_sure(order: IntCC, x: Interval, y: Interval) -> bool:
    if order.is_equality:
        return x == y == x[::-1] if order is IntCC.EQ else x[1] < y[0] or y[1] < x[0]
    if not order.is_signed and min(x[0], y[0]) < 0:
        return False
    low, high = (x, y) if order.is_less else (y, x)
    return low[1] + (order.relation in ("lt", "gt")) <= high[0]


def _is_in_header(phi: Value) -> bool:
    block = phi.block
    assert block is not None
    return any(map(block.dominates, block.preds))


def _widened(old: Interval, new: Interval, type: Type) -> Interval:
    least, most = whole(type)
    low = old[0] if new[0] >= old[0] else next(n for n in (0, -1, least) if n <= new[0])
    return low, old[1] if new[1] <= old[1] else most - (new[1] < most)


def _refined(x: Interval, order: IntCC, y: Interval) -> Interval:
    (low, high), strict = x, order.relation in ("lt", "gt")
    if order is IntCC.EQ:
        low, high = max(low, y[0]), min(high, y[1])
    elif order is IntCC.NE:
        low, high = low + (y == (low, low)), high - (y == (high, high))
    elif order.is_less and (order.is_signed or y[0] >= 0):
        low, high = low if order.is_signed else max(low, 0), min(high, y[1] - strict)
    elif not order.is_less and (order.is_signed or min(low, y[0]) >= 0):
        low = max(low, y[0] + strict)
    return (low, high) if low <= high else x
