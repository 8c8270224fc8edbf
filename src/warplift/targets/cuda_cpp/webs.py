"""Webs: values that are copies of each other, and so should have one C++ type."""

from collections.abc import Iterator

from warplift.ir import ops
from warplift.ir.core import Module, Value
from warplift.passes.simplify.cleanup import returns


class Webs:
    """A union-find forest."""

    def __init__(self) -> None:
        self._parents: dict[Value, Value] = {}

    def root(self, value: Value) -> Value:
        path = []
        while value in self._parents:
            path.append(value)
            value = self._parents[value]
        self._parents.update(dict.fromkeys(path, value))
        return value

    def unite(self, x: Value, y: Value) -> None:
        if (x := self.root(x)) is not (y := self.root(y)):
            self._parents[x] = y


def copies(module: Module) -> Iterator[tuple[Value, Value]]:
    """Each value that a phi, a call or a return passes on, with what receives it."""
    ends = {function: returns(function) for function in module.functions[1:]}
    for function in module.functions:
        for value in function.values():
            pairs: list[tuple[Value, Value]] = []
            if value.op is ops.PHI:
                pairs = [(arg, value) for arg in value.args]
            elif value.op is ops.CALL:
                pairs = list(zip(value.args, value.callee.arguments))
            elif value.op is ops.RESULT:
                pairs = [(end.args[value.imm], value) for end in ends[value.args[0].callee]]
            yield from (pair for pair in pairs if pair[0].op not in (ops.CONST, ops.UNDEF))
