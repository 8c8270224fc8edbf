"""Exact expansions of flushing, directed rounding and 16-bit floats.

They need only f32 and f64 arithmetic that rounds to nearest. A directed result is the nearest one,
moved by one step when the exact result lies on the wrong side of it; so each op need only find the
sign of its rounding error.
"""

from __future__ import annotations

from functools import reduce

from warplift.ir import floats, ops
from warplift.ir.builder import Builder, Rules, float_const
from warplift.ir.core import Value, const
from warplift.ir.ops import CANONICALIZE, FloatCC, FloatMode, IntCC, Rounding
from warplift.ir.types import BF16, F16, F32, F64, I16, I32, I64

FLOATING = Rules()
_ARITHMETIC = (ops.FADD, ops.FMUL, ops.FMA)


@FLOATING.on(CANONICALIZE)
def _any_nan(_: Builder, value: Value) -> Value:
    """A target that promises the bits of NaNs has already made them explicit."""
    return value.args[0]


@FLOATING.on(ops.FNEG, ops.FABS)
def _edit_sign(b: Builder, value: Value) -> Value:
    (x,), signs = value.args, float_const(value.type, -0.0).imm
    bits = b.xor(b.bits(x), signs) if value.op is ops.FNEG else b.and_(b.bits(x), ~signs)
    return b.cast(bits, value.type)


@FLOATING.on(*_ARITHMETIC, ops.SATURATE, ops.FLUSH)
def _by_element(b: Builder, value: Value) -> Value | None:
    if value.type.count == 1:
        return None
    lanes, element = zip(*map(b.elements, value.args)), value.type.element
    return b.vector([b.emit(value.op, element, *args, attr=value.attr) for args in lanes])


@FLOATING.on(ops.FLUSH)
def _flush(b: Builder, value: Value) -> Value:
    type, bits = value.type, b.bits(value.args[0])
    tiny = b.icmp(IntCC.EQ, b.and_(bits, floats.infinity(type)), 0)
    return b.cast(b.select(tiny, b.and_(bits, type.sign_bit), bits), type)


@FLOATING.on(*_ARITHMETIC)
def _flushing(b: Builder, value: Value) -> Value | None:
    rounding, ftz = value.attr_as(FloatMode)
    if not ftz:
        return None
    args = [b.unary(ops.FLUSH, arg) for arg in value.args]
    return b.unary(ops.FLUSH, b.emit(value.op, value.type, *args, attr=FloatMode(rounding)))


@FLOATING.on(*_ARITHMETIC, ops.FMIN, ops.FMAX, ops.FROUND, ops.SATURATE)
def _in_single_precision(b: Builder, value: Value) -> Value | None:
    """With over twice the digits, rounding a sum or product twice is harmless. Not so an fma."""
    if value.type.bits > 16:
        return None
    attr = FloatMode(Rounding.ODD) if value.op is ops.FMA else value.attr
    args = [b.fconvert(arg, F32) for arg in value.args]
    return b.fconvert(b.emit(value.op, F32, *args, attr=attr), value.type)


@FLOATING.on(ops.FCMP, ops.FTOSI, ops.FTOUI)
def _from_single_precision(b: Builder, value: Value) -> Value | None:
    if value.args[0].type.bits > 16:
        return None
    return b.emit(value.op, value.type, *(b.fconvert(x, F32) for x in value.args), attr=value.attr)


@FLOATING.on(ops.FTOSI, ops.FTOUI)
def _round_then_truncate(b: Builder, value: Value) -> Value:
    whole = b.unary(ops.FROUND, value.args[0], value.attr_as(Rounding))
    return b.emit(value.op, value.type, whole, attr=Rounding.ZERO)


@FLOATING.on(ops.SATURATE)
def _saturate(b: Builder, value: Value) -> Value:
    """Each select is one minimum or maximum on x86."""
    (x,) = value.args
    x = b.select(b.fcmp(FloatCC.OGT, x, 0), x, 0)
    return b.select(b.fcmp(FloatCC.OLT, x, 1), x, float_const(x.type, 1))


def _redirect(b: Builder, nearest: Value, error: Value, rounding: Rounding) -> Value:
    """Rounds another way. `error` has the sign of exact - nearest, and is zero or NaN if exact."""
    above, below = b.fcmp(FloatCC.OGT, error, 0), b.fcmp(FloatCC.OLT, error, 0)
    return _stepped(b, nearest, above, below, rounding)


def _stepped(b: Builder, nearest: Value, above: Value, below: Value, rounding: Rounding) -> Value:
    """The same, given whether the exact result is above or below."""
    bits = b.bits(nearest)
    negative = b.icmp(IntCC.SLT, bits, 0)
    shrunk = b.sub(bits, b.resize(b.select(negative, above, below), bits.type))
    grown = b.add(bits, b.resize(b.select(negative, below, above), bits.type))
    if rounding is Rounding.ODD:
        shrunk = b.or_(shrunk, b.resize(b.or_(above, below), bits.type))
    elif rounding is not Rounding.ZERO:
        arms = (shrunk, grown) if rounding is Rounding.UP else (grown, shrunk)
        shrunk = b.select(negative, *arms)
    return b.cast(shrunk, nearest.type)


def _two_sum(b: Builder, x: Value, y: Value) -> tuple[Value, Value]:
    """Knuth's TwoSum: the rounded sum, and its exact rounding error."""
    total = b.fadd(x, y)
    y_part = b.fsub(total, x)
    return total, b.fadd(b.fsub(x, b.fsub(total, y_part)), b.fsub(y, y_part))


def _directed_sum(b: Builder, x: Value, y: Value, rounding: Rounding) -> Value:
    """The sum less the larger term is exact. Rounding the other difference only hides an order."""
    nearest = b.fadd(x, y)
    above, below = (
        b.or_(b.fcmp(order, b.fsub(nearest, x), y), b.fcmp(order, b.fsub(nearest, y), x))
        for order in (FloatCC.OLT, FloatCC.OGT)
    )
    return _stepped(b, nearest, above, below, rounding)


@FLOATING.on(*_ARITHMETIC)
def _directed(b: Builder, value: Value) -> Value:
    op, type, rounding = value.op, value.type, value.attr_as(FloatMode).rounding
    x, y, *rest = value.args
    if rounding is Rounding.DOWN:  # the mirror image of rounding up, even in the sign of a zero
        x = b.unary(ops.FNEG, x)
        others = [y] if op is ops.FMUL else [*[y] * len(rest), b.unary(ops.FNEG, value.args[-1])]
        return b.unary(ops.FNEG, b.emit(op, type, x, *others, attr=FloatMode(Rounding.UP)))
    if op is ops.FADD:
        return _directed_sum(b, x, y, rounding)
    if op is ops.FMUL and type is F32:
        return b.fconvert(b.fmul(b.fconvert(x, F64), b.fconvert(y, F64)), F32, rounding)
    z = rest[0] if rest else float_const(type, -0.0)
    if type is F64:
        nearest = b.fma(x, y, z)
        return _redirect(b, nearest, _fma_error(b, x, y, z, nearest), rounding)
    total, lost = _two_sum(b, b.fmul(b.fconvert(x, F64), b.fconvert(y, F64)), b.fconvert(z, F64))
    near = b.fconvert(total, F32)
    return _redirect(b, near, b.fadd(b.fsub(total, b.fconvert(near, F64)), lost), rounding)


def _normalised(b: Builder, x: Value) -> tuple[Value, Value]:
    """m and e with x = m * 2**e, where 1 <= |m| < 2 unless x is zero."""
    tiny = b.fcmp(FloatCC.OLT, b.unary(ops.FABS, x), 2.0**-1022)
    bits = b.bits(b.select(tiny, b.fmul(x, 2.0**64), x))
    exponent = b.sub(b.and_(b.lshr(bits, 52), 0x7FF), b.select(tiny, const(I64, 1023 + 64), 1023))
    mantissa = b.cast(b.or_(b.and_(bits, ~floats.infinity(F64)), 1023 << 52), F64)
    return b.select(b.fcmp(FloatCC.OEQ, x, 0), x, mantissa), exponent


def _fma_error(b: Builder, x: Value, y: Value, z: Value, nearest: Value) -> Value:
    """Boldo and Muller's error of an fma, on operands scaled so that nothing under- or overflows.

    The product is brought near 1. A term further from it than 2**300 can only break a tie, so its
    distance is clamped to that.
    """
    (x_scaled, x_exponent), (y_scaled, y_exponent) = _normalised(b, x), _normalised(b, y)

    def scaled(term: Value) -> Value:
        mantissa, exponent = _normalised(b, term)
        distance = b.sub(exponent, b.add(x_exponent, y_exponent))
        distance = b.binary(ops.SMIN, b.binary(ops.SMAX, distance, -300), 300)
        return b.fmul(mantissa, b.cast(b.shl(b.add(distance, 1023), 52), F64))

    product = b.fmul(x_scaled, y_scaled)
    small, smallest = _two_sum(b, scaled(z), b.fma(x_scaled, y_scaled, b.unary(ops.FNEG, product)))
    total, lost = _two_sum(b, product, small)
    error = b.fadd(b.fadd(b.fsub(total, scaled(nearest)), lost), smallest)

    def is_finite(term: Value) -> Value:
        return b.fcmp(FloatCC.OLT, b.unary(ops.FABS, term), float("inf"))

    error = b.select(is_finite(nearest), error, b.unary(ops.FNEG, nearest))
    return b.select(reduce(b.and_, map(is_finite, (x, y, z))), error, 0)


@FLOATING.on(ops.FCONVERT)
def _convert(b: Builder, value: Value) -> Value:
    (x,), target, rounding = value.args, value.type, value.attr_as(Rounding)
    if x.type is not F32 and target is not F32:
        single = b.fconvert(x, F32, Rounding.ODD if x.type is F64 else Rounding.NEAREST)
        return b.fconvert(single, target, rounding)
    if x.type is BF16:
        return b.cast(b.shl(b.resize(b.bits(x), I32), 16), F32)
    if target.bits > x.type.bits:
        return b.fconvert(x, target)
    if rounding != Rounding.NEAREST:
        nearest = b.fconvert(x, target)
        return _redirect(b, nearest, b.fsub(x, b.fconvert(nearest, x.type)), rounding)
    assert target is BF16, f"every target converts {x.type} to {F16}, {F32} and {F64}"
    bits = b.bits(x)
    rounded = b.field(b.add(b.add(bits, 0x7FFF), b.and_(b.lshr(bits, 16), 1)), 16, I16)
    return b.cast(b.select(b.fcmp(FloatCC.ORD, x, x), rounded, 0x7FFF), BF16)


@FLOATING.on(ops.SITOF, ops.UITOF)
def _from_integer(b: Builder, value: Value) -> Value:
    (x,), target, rounding = value.args, value.type, value.attr_as(Rounding)
    if x.type is not I64:
        return b.fconvert(b.emit(value.op, F64, x, attr=Rounding.NEAREST), target, rounding)
    high = b.fmul(b.emit(value.op, F64, b.high(x), attr=Rounding.NEAREST), 2.0**32)
    total, lost = _two_sum(b, high, b.emit(ops.UITOF, F64, b.low(x), attr=Rounding.NEAREST))
    if target is F64:
        return _redirect(b, total, lost, rounding)
    return b.fconvert(_redirect(b, total, lost, Rounding.ODD), target, rounding)
