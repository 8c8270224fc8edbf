"""Finds where nvcc or ptxas could fuse a product into a sum, which would round it once less."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from warplift.analysis.loops import find_loops
from warplift.ir import cfg, floats, ops
from warplift.ir.core import Function, Value
from warplift.ir.types import F32, F64, GENERIC, Type
from warplift.passes.library.calls import LIBRARY
from warplift.targets.cuda_cpp.operations.floats import BOTH_RESULTS
from warplift.targets.cuda_cpp.operations.payloads import CLEAR_SIGN, FLIP_SIGN

# An optimiser can see through these to the product that they pass on.
_MOVES = frozenset({
    ops.PHI, ops.SELECT, ops.FNEG, ops.FABS, ops.CANONICALIZE, ops.BITCAST, ops.VECTOR, ops.EXTRACT,
    ops.PACK, ops.HIGH, ops.TRUNC, ops.ZEXT, ops.XOR, ops.SHUFFLE, FLIP_SIGN, CLEAR_SIGN,
})  # fmt: skip
_CALLS = (LIBRARY, BOTH_RESULTS)  # which may start with a sum, and end with a product


def fusable_ops(function: Function) -> set[Value]:
    """The ops that need CUDA's rounding intrinsics, which are never fused.

    Those are the products that may reach a sum, and the sums that a hidden product may reach:
    the last of a library function, or an fma that adds -0.
    """
    values = list(function.values())
    sources = _Sources(function, values)
    constants = {arg for value in values for arg in value.args if _is_float_constant(arg)}
    ones = sources.copies_of(filter(_is_unit, constants))
    minus_zeros = sources.copies_of(x for x in constants if x.imm == x.type.sign_bit)
    fmas = [value for value in values if value.op is ops.FMA]
    calls = [value for value in values if value.op in _CALLS]
    hidden = sources.copies_of([*calls, *(fma for fma in fmas if fma.args[2] in minus_zeros)])
    sums = [value for value in values if value.op is ops.FADD]
    rounded = {each for each in sums if not hidden.isdisjoint(each.args)}
    sums += [fma for fma in fmas if not ones.isdisjoint(fma.args[:2])]
    plain = [arg for each in (*sums, *calls) if each not in rounded for arg in each.args]
    return rounded | set(filter(_is_product, cfg.reachable(plain, sources.of)))


class _Sources:
    """What each value may be a plain copy of. A load may give what an earlier store put there."""

    def __init__(self, function: Function, values: list[Value]) -> None:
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
        self._copies: dict[Value, list[Value]] = defaultdict(list)
        for value in values:
            for source in self.of(value):
                self._copies[source].append(value)

    def of(self, value: Value) -> Collection[Value]:
        return value.args if _is_move(value) else self._earlier.get(value, ())

    def copies_of(self, starts: Iterable[Value]) -> set[Value]:
        """With the starts themselves."""
        return cfg.reachable(list(starts), self._copies.__getitem__)


def _is_move(value: Value) -> bool:
    if (
        value.op is ops.FCONVERT
    ):  # an op on two widened floats, if narrowed again, is done on floats
        return {value.type, value.args[0].type} == {F32, F64}
    return value.op in _MOVES or (
        value.op in (ops.FMUL, ops.FDIV) and any(map(_is_unit, value.args))
    )


def _is_float_constant(value: Value) -> bool:
    return value.op is ops.CONST and value.type.kind == "float"


def _is_unit(value: Value) -> bool:
    return _is_float_constant(value) and abs(floats.decode(value.type, value.imm)) == 1


def _is_product(value: Value) -> bool:
    """An optimiser may also write `x + x` or `x / 4` as one."""
    if value.op is ops.FADD:
        return value.args[0] is value.args[1]
    return value.op is ops.FMUL or (value.op is ops.FDIV and value.args[1].op is ops.CONST)
