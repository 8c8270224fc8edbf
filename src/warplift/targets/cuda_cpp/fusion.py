"""Finds where nvcc or ptxas could fuse a product into a sum, which would round it once less."""

from collections.abc import Collection

from warplift.analysis.loops import find_loops
from warplift.ir import cfg, floats, ops
from warplift.ir.core import Function, Value
from warplift.ir.types import GENERIC, Type
from warplift.passes.library.calls import LIBRARY, LIBRARY_PAIR

# An optimiser can see through these to the product that they pass on.
_MOVES = frozenset({
    ops.PHI, ops.SELECT, ops.FNEG, ops.FABS, ops.CANONICALIZE, ops.BITCAST, ops.VECTOR, ops.EXTRACT,
    ops.PACK, ops.HIGH, ops.TRUNC, ops.ZEXT, ops.XOR, ops.SHUFFLE,
})  # fmt: skip
_CALLS = (LIBRARY, LIBRARY_PAIR)  # which may start with a sum, and end with a product


def fusable_ops(function: Function) -> set[Value]:
    """The ops that need CUDA's rounding intrinsics, which are never fused.

    Those are the products that may reach a sum, and the sums that a library's product may reach.
    """
    values = list(function.values())
    sources = _Sources(function, values)
    sums = [v for v in values if v.op is ops.FADD or (v.op is ops.FMA and _has_unit_factor(v))]
    calls = [value for value in values if value.op in _CALLS]
    rounded = sources.reached_from(calls, sums)
    plain = [arg for each in (*sums, *calls) if each not in rounded for arg in each.args]
    return rounded | set(filter(_is_product, cfg.reachable(plain, sources.of)))


class _Sources:
    """What each value may be a plain copy of. A load may give what an earlier store put there."""

    def __init__(self, function: Function, values: list[Value]) -> None:
        self._values = values
        self._position = {value: number for number, value in enumerate(values)}
        for loop in (loop for loop in find_loops(function) if loop.parent is None):
            inside = [value for block in loop.blocks for value in block.body]
            self._position.update(
                dict.fromkeys(inside, max(map(self._position.__getitem__, inside)))
            )
        # Each store links to the one before it in its space, and each load to the last such.
        self._earlier: dict[Value, list[Value]] = {}
        latest: dict[Type, Value] = {}
        accesses = [value for value in values if value.op in (ops.LOAD, ops.STORE)]
        for access in sorted(accesses, key=lambda v: (self._position[v], v.op is ops.LOAD)):
            space = access.args[0].type
            if access.op is ops.STORE:
                self._earlier[access] = [access.args[1], *filter(None, [latest.get(space)])]
                latest[space] = access
            elif ops.is_plain(access):
                found = latest.items()
                self._earlier[access] = [s for t, s in found if t is space or GENERIC in (t, space)]

    def of(self, value: Value) -> Collection[Value]:
        is_move = value.op in _MOVES or (
            value.op in (ops.FMUL, ops.FDIV) and _has_unit_factor(value)
        )
        return value.args if is_move else self._earlier.get(value, ())

    def reached_from(self, starts: list[Value], users: list[Value]) -> set[Value]:
        """Those of the users that have an operand which may be a copy of one of the starts."""
        copies: dict[Value, list[Value]] = {}
        for value in self._values if starts else ():
            for source in self.of(value):
                copies.setdefault(source, []).append(value)
        reached = cfg.reachable(starts, lambda value: copies.get(value, ()))
        return {user for user in users if user.op is ops.FADD and not reached.isdisjoint(user.args)}


def _has_unit_factor(value: Value) -> bool:
    constants = [x for x in value.args[:2] if x.op is ops.CONST and x.type.kind == "float"]
    return any(abs(floats.decode(x.type, x.imm)) == 1 for x in constants)


def _is_product(value: Value) -> bool:
    """An optimiser may also write `x + x` or `x / 4` as one."""
    if value.op is ops.FADD:
        return value.args[0] is value.args[1]
    return value.op is ops.FMUL or (value.op is ops.FDIV and value.args[1].op is ops.CONST)
