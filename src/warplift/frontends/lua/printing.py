"""Compiles `print`, which leaves its values in a scratch array for output.py to make text of.

A kernel has no strings. So `..`, `string.format` and `tostring` are taken only as parts of print's
arguments, where they can be put off until the launch has ended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from warplift.frontends.lua import syntax as s
from warplift.frontends.lua import values as v
from warplift.frontends.lua.builtins.hardware import global_id
from warplift.frontends.lua.builtins.registry import Call, builtin
from warplift.frontends.lua.data import Scratch
from warplift.frontends.lua.emitter import Emitter, integer
from warplift.frontends.lua.flow import Flow
from warplift.frontends.lua.host import Host
from warplift.frontends.lua.output import WORDS, Kind, Prints, Text
from warplift.frontends.lua.values import Boolean, Builtin, LuaValue, Number, Static, Values
from warplift.ir import ops
from warplift.ir.core import TRUE, Value
from warplift.ir.ops import Operation, Scope
from warplift.ir.types import F64, I64

PRINT = Builtin("print")
_DEFERRED = Builtin("string.format"), Builtin("tostring")


class Evaluate(Protocol):
    def __call__(self, nodes: Sequence[s.Expression], strings: bool) -> Values: ...


class Printer:
    """Compiles a call that names `print`. The values wait on the stack until all are known."""

    def __init__(
        self,
        flow: Flow,
        host: Host,
        one: Callable[[s.Expression, bool], LuaValue],
        several: Evaluate,
    ) -> None:
        self._flow, self._host, self._one, self._several = flow, host, one, several

    def call(self, node: s.Call) -> Values:
        depth = len(self._flow.stack)
        text = Text("print", self._arguments(node.arguments))
        self._flow.b.move_to(node.at)
        _record(self._flow.b, self._host, text, self._flow.pop(depth))
        return []

    def _arguments(self, nodes: Sequence[s.Expression]) -> tuple[Text | None, ...]:
        parts = [self._part(node) for node in nodes[:-1]]
        for last in nodes[-1:]:
            if isinstance(last, s.Call | s.Varargs) and not self._deferred_name(last):
                values = self._several([last], True)
                self._flow.stack += values
                parts += [None] * len(values)
            else:
                parts.append(self._part(last))
        return tuple(parts)

    def _part(self, node: s.Expression) -> Text | None:
        node = _bare(node)
        if isinstance(node, s.Binary) and node.operator == "..":
            return Text("..", (self._part(node.left), self._part(node.right)))
        if isinstance(node, s.Call) and (name := self._deferred_name(node)):
            given = [node.callee, *node.arguments] if node.method else node.arguments
            return Text(name, self._arguments(given))
        value = self._one(node, True)
        self._flow.stack.append(value)
        return None

    def _deferred_name(self, node: s.Expression) -> str | None:
        if not (isinstance(node, s.Call) and _is_only_a_name(node.callee)):
            return None
        callee = self._one(node.callee, True)
        form = callee.form if isinstance(callee, Static) else None
        if node.method:
            return "string.format" if node.method == "format" and isinstance(form, str) else None
        return form.name if isinstance(form, Builtin) and form in _DEFERRED else None


def _bare(node: s.Expression) -> s.Expression:
    while isinstance(node, s.Unary) and node.operator == "()":
        node = node.operand
    return node


def _is_only_a_name(node: s.Expression) -> bool:
    """Whether it has no effects, so that it may be evaluated twice."""
    while isinstance(node := _bare(node), s.Index) and isinstance(node.key, s.Literal):
        node = node.table
    return isinstance(node, s.Name | s.Literal)


@builtin(PRINT.name)
def _print(b: Emitter, call: Call) -> list[LuaValue]:
    _record(b, call.tables.host, Text("print", (None,) * len(call)), call.values)
    return []


def _record(b: Emitter, host: Host, text: Text, values: Values) -> None:
    if not host.signature.has_scratch:
        b.refuse("lifted code cannot `print`, as warplift makes the text after a launch")
    prints = host.signature.prints
    words = [integer(prints.add_site(b.at.place, text)), _thread(b)]
    words += [word for value in values for word in _encoded(b, prints, value)]
    start, add = host.scratch(Scratch("output")), ops.Atomic(Operation.ADD, Scope.DEVICE)
    used = b.emit(ops.ATOMIC, I64, start, integer(len(words)), TRUE, attr=add)
    fits = b.less(used, integer(WORDS - len(words)))
    for number, word in enumerate(words, 1):
        b.store(b.offset(start, b.add(used, number), I64), word, fits)


def _thread(b: Emitter) -> Value:
    """Numbers the threads as nested loops over z, y and x would meet them."""
    number = integer(0)
    for axis in "zyx":
        blocks, threads = (b.special(ops.Special(f"{name}.{axis}")) for name in ("nctaid", "ntid"))
        size = b.mul(b.resize(blocks, I64), b.resize(threads, I64))
        number = b.add(b.mul(number, size), global_id(b, False, axis))
    return number


def _encoded(b: Emitter, prints: Prints, value: LuaValue) -> tuple[Value, Value]:
    kind, bits = integer(Kind.NIL), integer(0)
    for test, item in v.cases(v.refine(b, value)):
        if isinstance(item, Number):
            whole = b.select(item.big, integer(Kind.BIG), integer(Kind.INTEGER))
            own = b.select(item.is_integer, whole, integer(Kind.FLOAT))
            word = b.select(item.is_integer, item.integer, b.bits(v.as_float(b, item, F64)))
        elif isinstance(item, Boolean):
            own, word = integer(Kind.BOOLEAN), b.resize(item.value, I64)
        elif isinstance(item.form, str):
            own, word = integer(Kind.STRING), integer(prints.add_string(item.form))
        elif v.is_nil(item):
            continue
        else:
            b.refuse(f"`print` cannot show {v.noun(item.form)} in a kernel; print what it holds")
        kind, bits = b.select(test, own, kind), b.select(test, word, bits)
    return kind, bits
