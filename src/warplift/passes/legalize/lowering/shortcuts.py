"""Cheaper expansions, with the same bits, of ops in the company that CUDA's library gives them.

They look at operands, so must run before those are lowered.
"""

from warplift.ir import floats, ops
from warplift.ir.builder import Builder, Rules, float_const
from warplift.ir.core import Value
from warplift.ir.ops import Approx, FloatCC, FloatMode, Rounding
from warplift.ir.types import F32, I32

SHORTCUTS = Rules()
_NEAREST, _DOWN = FloatMode(), FloatMode(Rounding.DOWN)
_ONE, _LEAST_NORMAL = float_const(F32, 1), float_const(F32, 2.0**-126)


def may_have_shortcut(value: Value) -> bool:
    return (value.op is ops.APPROX and value.attr == Approx.RSQRT) or is_bounded_sum(value)


def is_bounded_sum(value: Value) -> bool:
    """Whether it rounds down x * y + z, with x in [0, 1], and y whole and small beside z."""
    if value.op is not ops.FMA or value.type is not F32 or value.attr != _DOWN:
        return False
    x, *constants = value.args
    if x.op is not ops.SATURATE or any(each.op is not ops.CONST for each in constants):
        return False
    y, z = (floats.decode(F32, each.imm) for each in constants)
    return y.is_integer() and 0 < 4 * abs(y) <= z < 2.0**127


@SHORTCUTS.on(ops.FMA)
def _round_bounded_sum(b: Builder, value: Value) -> Value | None:
    """As in `expf`. The sum is within a factor of two of z, so their difference is exact. The
    error is a multiple of the least subnormal, so keeps its sign when it is rounded."""
    if not is_bounded_sum(value):
        return None
    x, y, z = value.args
    nearest = b.fma(x, y, z)
    too_high = b.fcmp(FloatCC.OLT, b.fma(x, y, b.fsub(z, nearest)), 0)
    return b.cast(b.add(b.bits(nearest), b.resize(too_high, I32, signed=True)), F32)


def _is_product(value: Value) -> bool:
    return value.op is ops.FMUL and value.attr == _NEAREST


def _scaled_if_tiny(value: Value, factor: float) -> tuple[Value, Value] | None:
    """x and y, if it is x * factor where y is zero or subnormal, and otherwise x."""
    choice = value.args[1] if _is_product(value) else value
    if choice.op is not ops.SELECT or (test := choice.args[0]).op is not ops.FCMP:
        return None
    size, limit = test.args
    if size.op is not ops.FABS or limit is not _LEAST_NORMAL:
        return None
    if test.attr not in (FloatCC.OLT, FloatCC.UGE):
        return None
    tiny, usual = choice.args[1:][:: 1 if test.attr == FloatCC.OLT else -1]
    scale = float_const(F32, factor)
    if choice is not value:
        return (value.args[0], size.args[0]) if (tiny, usual) == (scale, _ONE) else None
    return (usual, size.args[0]) if _is_product(tiny) and (*tiny.args,) == (usual, scale) else None


@SHORTCUTS.on(ops.SELECT, ops.FMUL)
def _unscaled_root(b: Builder, value: Value) -> Value | None:
    """`rsqrtf` scales a subnormal up, and its result back. A true root has no need of that."""
    if value.type is not F32 or not (outer := _scaled_if_tiny(value, 2.0**12)):
        return None
    root, x = outer
    if root.op is not ops.APPROX or root.attr != Approx.RSQRT:
        return None
    if _scaled_if_tiny(root.args[0], 2.0**24) != (x, x):
        return None
    return b.binary(ops.FDIV, _ONE, b.unary(ops.SQRT, x))
