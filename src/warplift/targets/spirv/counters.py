"""Finds the loop variables that take only a few known values, such as a stride that is halved."""

from __future__ import annotations

from warplift.analysis.loops import Loop, find_loops
from warplift.ir import ops
from warplift.ir.core import Block, Function, Value
from warplift.ir.evaluate import evaluate

_MOST_VALUES = 40  # a word can be halved or doubled 32 times
_MOST_OPS = 4  # between a variable and its next value


class Counters:
    """Lanes that run a loop together hold the same value in each of its counters."""

    def __init__(self, kernel: Function) -> None:
        self.values: dict[Value, list[Value]] = {}  # the constants that each may be
        self.loops: dict[Value, Loop] = {}
        for loop in find_loops(kernel):
            if len(loop.entries) == 1 and len(loop.header.preds) == 2:
                for phi in loop.header.phis:
                    if phi.type.kind == "int" and (found := self._closure(phi, loop)):
                        self.values[phi], self.loops[phi] = found, loop

    def around(self, *blocks: Block | None) -> list[Value]:
        """The counters of the loops that hold all those blocks, innermost first."""
        return [phi for phi in reversed(self.loops) if self.loops[phi].blocks.issuperset(blocks)]

    def _closure(self, phi: Value, loop: Loop) -> list[Value] | None:
        """The loop's tests are ignored, so these are more than it really takes."""
        first, following = phi.args[:: -1 if loop.header.preds[0] in loop.blocks else 1]
        starts = [first] if first.op is ops.CONST else []
        if not starts:
            choices = (
                [_fold(first, outer, each) for each in self.values[outer]]
                for outer in self.around(loop.header)
            )
            starts = next(([x for x in choice if x] for choice in choices if all(choice)), [])
        found = list(dict.fromkeys(starts))
        for value in found:
            if not (after := _fold(following, phi, value)) or len(found) > _MOST_VALUES:
                return None
            found += [after] * (after not in found)
        return found


def _fold(value: Value, variable: Value, constant: Value, depth: int = _MOST_OPS) -> Value | None:
    """What `value` is when `variable` is `constant`, if it depends on nothing else."""
    if value is variable or value.op is ops.CONST:
        return constant if value is variable else value
    if not (depth and value.op.pure and value.args):
        return None
    args = [known for arg in value.args if (known := _fold(arg, variable, constant, depth - 1))]
    is_known = len(args) == len(value.args)
    return evaluate(Value(value.op, value.type, args, value.attr)) if is_known else None
