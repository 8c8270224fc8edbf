"""Guesses what variables and parameters are for, which gives them their names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from warplift.ir import cfg, ops
from warplift.ir.core import Value
from warplift.ir.identities import is_const
from warplift.ir.op import Op
from warplift.ir.ops import IntCC, Special
from warplift.ir.types import I1, PARAM
from warplift.targets.cuda_cpp.declarations import COUNTER
from warplift.targets.cuda_cpp.facts import Facts

UNUSED = "unused"
_WIDENING = (ops.SEXT, ops.ZEXT)
_TOTALS: dict[Op, str] = {
    ops.FADD: "sum", ops.FMA: "sum", ops.ADD: "sum", ops.FMUL: "product", ops.FMAX: "greatest",
    ops.SMAX: "greatest", ops.UMAX: "greatest", ops.FMIN: "least", ops.SMIN: "least",
    ops.UMIN: "least",
}  # fmt: skip
_RESULTS: dict[Op, str] = {
    ops.ATOMIC: "old", ops.CMPXCHG: "old", ops.BALLOT: "votes", ops.SHUFFLE: "other",
    ops.ACTIVE_MASK: "active", ops.MATCH: "peers", ops.CALL: "result", ops.CLOCK: "time",
}  # fmt: skip
_USES: dict[Op, str] = {
    ops.FMUL: "a factor", ops.MUL: "a factor", ops.FADD: "a term", ops.ADD: "a term",
    ops.SUB: "a term", ops.FCMP: "compared", ops.STORE: "stored", ops.ELEMENT: "an index",
    ops.BRANCH: "a flag", ops.SWITCH: "a selector", ops.PHI: "a first value",
}  # fmt: skip
_POINTERS = {"in": "src", "out": "dst"}
_EXTENTS = {"x": "width", "y": "height", "z": "depth"}


class Role(NamedTuple):
    name: str  # empty if nothing suggests one
    use: str  # for the comment


def _is_special(value: Value, registers: Collection[Special]) -> bool:
    return value.op is ops.SPECIAL and value.attr in registers


def _axis(value: Value) -> str:
    """x, y or z, if it is a thread's index in the grid along that axis."""
    for start, thread in (value.args, value.args[::-1]) if value.op in (ops.ADD, ops.OR) else ():
        if _is_special(thread := _narrow(thread), ops.TID) and start.op in (ops.MUL, ops.SHL):
            blocks = [x for x in _factors(start) if _is_special(x, ops.CTAID)]
            return str(thread.attr)[-1] if blocks else ""
    return ""


def _is_counter(group: list[Value]) -> bool:
    """Whether each round adds something that the loop does not compute."""
    phi = next((value for value in group if value.op is ops.PHI), None)
    header, members = phi.block if phi else None, set(group)
    if header is None or not any(map(header.dominates, header.preds)):
        return False
    steps = [x for x in group if x.op is ops.ADD and not members.isdisjoint(x.args)]
    steps += [x for x in group if x.op is ops.SUB and x.args[0] in members]
    amounts = [x for step in steps for x in step.args if x not in members]
    parts = [part for x in amounts for part in _factors(x)]
    return bool(steps) and not any(x.args and x.block and header.dominates(x.block) for x in parts)


def _narrow(value: Value) -> Value:
    return value.args[0] if value.op in _WIDENING else value


def _factors(value: Value) -> list[Value]:
    """At any width. What is no product is its own."""
    value = _narrow(value)
    return list(map(_narrow, value.args)) if value.op in (ops.MUL, ops.SHL) else [value]


def _is_stride(phi: Value) -> bool:
    """Whether each round halves or doubles it."""
    steps = [
        x for x in phi.args if x.op in (ops.SHL, ops.LSHR, ops.ASHR, ops.SDIV) and x.args[0] is phi
    ]
    is_given = any(x.op is ops.ARGUMENT or x.op is ops.LOAD for x in phi.args)
    return phi.op is ops.PHI and not is_given and any(x.args[1].op is ops.CONST for x in steps)


def _total(group: list[Value]) -> str:
    """What it holds, if its values build on each other by one kind of op."""
    kinds = {_TOTALS.get(value.op) for value in group[1:] if value.op is not ops.PHI}
    if len(kinds) != 1 or not (kind := kinds.pop()):
        return ""

    def addends(value: Value) -> Iterable[Value]:
        return value.args[2 * (value.op is ops.FMA) :] if _TOTALS.get(value.op) == kind else ()

    earlier = cfg.reachable([x for value in group for x in addends(value)], addends)
    built_on = [value for value in group if value in earlier]
    return kind if len(built_on) > 1 or any(value.op is ops.PHI for value in built_on) else ""


class Roles:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._users: dict[Value, list[Value]] = defaultdict(list)
        axes = set()
        for function in facts.module.functions:
            for value in function.values():
                axes.add(_axis(value))
                for arg in value.args:
                    self._users[_narrow(arg)].append(value)
        self._is_flat = axes <= {"", "x"}

    def of_variable(self, group: list[Value]) -> str:
        """For values that share one."""
        first, type = group[0], group[0].type
        if type.kind == "pointer":
            return _POINTERS.get(self._of_pointer(first).name, "ptr")
        if type is I1:
            return "flag"
        if type.kind == "int" and _is_counter(group):
            is_tested = any(user.op is ops.ICMP for x in group for user in self._users[x])
            return COUNTER if is_tested else "index" if self._is_index(group) else "count"
        if type.kind == "int" and any(map(_is_stride, group)):
            return "stride"
        if type.kind == "int" and (role := self._of_integer(group)):
            return role
        if type.count > 1 and type.bits > 32 and any(value.op is ops.PHI for value in group):
            return "sums"
        return _total(group) or (_RESULTS.get(first.op, "v") if len(group) == 1 else "v")

    def _of_integer(self, group: list[Value]) -> str:
        first = group[0]
        if axis := _axis(first):
            return "i" if self._is_flat else axis
        if len(first.args) == 2 and _is_special(first.args[0], [Special.TID_X]):
            if first.op is ops.AND and is_const(first.args[1], 31):
                return "lane"
            if first.op is ops.LSHR and is_const(first.args[1], 5):
                return "warp"
        if any(_is_special(x, ops.NCTAID) for x in _factors(first)):
            return "stride"
        return "index" * self._is_index(group)

    def _is_index(self, group: list[Value]) -> bool:
        return any(user.op is ops.ELEMENT for value in group for user in self._users[value])

    def of_parameter(self, values: list[Value]) -> Role:
        """For an argument, or for the reads of one field."""
        users = [user for value in values for user in self._users[value]]
        if not users:
            return Role("", UNUSED)
        if values[0].type is PARAM:
            return Role("params", "a struct")
        if values[0].type.kind == "pointer":
            return self._of_pointer(values[0])
        near = [u for u in users if u.op is ops.ADD and u.args[1].op is ops.CONST]
        tests = [
            u for u in (*users, *(u for x in near for u in self._users[x])) if u.op is ops.ICMP
        ]
        orders = [test for test in tests if not test.attr_as(IntCC).is_equality]
        if others := [
            x for test in orders for x in test.args if x.block and x not in (*values, *near)
        ]:
            axes = set(map(_axis, others)) - {""}
            return Role(
                _EXTENTS[min(axes)] if len(axes) == 1 and not self._is_flat else "n", "a bound"
            )
        uses = [_use(user, values) for user in users if user.op not in _WIDENING]
        return Role("", " and ".join(sorted(set(uses) - {""})[:2]) or "an operand")

    def _of_pointer(self, pointer: Value) -> Role:
        usage = self._facts.pointees.usage(pointer)
        kinds = {access.op for access in usage.accesses}
        reads, writes = bool(kinds & {ops.LOAD, ops.READ}), ops.STORE in kinds
        if kinds & {ops.ATOMIC, ops.CMPXCHG}:
            return Role("inout", "updated atomically")
        if reads and writes:
            return Role("inout", "read and written")
        if reads or writes:
            return Role("in", "read") if reads else Role("out", "written")
        return Role("", "an address")


def _use(user: Value, values: list[Value]) -> str:
    if user.op is ops.FMA:
        return "a term" if user.args[2] in values else "a factor"
    if user.op is ops.FDIV or user.op in ops.DIVISIONS:
        return "a divisor" if user.args[1] in values else "divided"
    return "compared" if user.op is ops.ICMP else _USES.get(user.op, "")
