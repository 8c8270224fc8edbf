"""The GPU's approximate functions in plain arithmetic, at least as accurate as PTX promises."""

import math
from collections.abc import Callable, Sequence

from warplift.ir import nans, ops
from warplift.ir.builder import Builder, Rules, float_const
from warplift.ir.core import Value
from warplift.ir.ops import Approx, FloatCC, Rounding
from warplift.ir.types import F32, F64, I32

APPROXIMATIONS = Rules()


@APPROXIMATIONS.on(ops.APPROX)
def _approximate(b: Builder, value: Value) -> Value:
    result = _FUNCTIONS[value.attr_as(Approx)](b, value.args[0])
    if value.type is F64:  # the hardware gives only a high word
        result = b.select(b.fcmp(FloatCC.ORD, result, result), result, nans.canonical(F64))
        return b.cast(b.and_(b.bits(result), -1 << 32), F64)
    return result


def _polynomial(b: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    result = float_const(F32, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = b.fma(result, x, coefficient)
    return result


def _one_over(b: Builder, x: Value) -> Value:
    return b.binary(ops.FDIV, float_const(x.type, 1), x)


def _sqrt(b: Builder, x: Value) -> Value:
    return b.unary(ops.SQRT, b.unary(ops.FLUSH, x))


def _exp2(b: Builder, x: Value) -> Value:
    shifted = b.fadd(x, 1.5 * 2**23)  # its low bits are now the nearest whole number
    fraction = b.fsub(x, b.fadd(shifted, -1.5 * 2**23))
    power = _polynomial(b, fraction, [math.log(2) ** n / math.factorial(n) for n in range(8)])
    result = b.cast(b.add(b.bits(power), b.shl(b.bits(shifted), 23)), F32)
    result = b.select(b.fcmp(FloatCC.OLT, x, 128), result, b.fadd(x, math.inf))
    return b.select(b.fcmp(FloatCC.UGE, x, -126), result, 0)


def _log2(b: Builder, x: Value) -> Value:
    exponent = b.ashr(b.sub(b.bits(x), float_const(F32, math.sqrt(0.5)).imm), 23)
    mantissa = b.cast(b.sub(b.bits(x), b.shl(exponent, 23)), F32)  # between 0.707 and 1.414
    ratio = b.binary(ops.FDIV, b.fadd(mantissa, -1), b.fadd(mantissa, 1))
    series = _polynomial(b, b.fmul(ratio, ratio), [2 / math.log(2) / n for n in range(1, 11, 2)])
    result = b.fma(series, ratio, b.emit(ops.SITOF, F32, exponent, attr=Rounding.NEAREST))
    result = b.select(b.fcmp(FloatCC.OLT, x, math.inf), result, x)
    result = b.select(b.fcmp(FloatCC.UGE, x, 2.0**-126), result, float_const(F32, -math.inf))
    return b.select(b.fcmp(FloatCC.UGT, x, -(2.0**-126)), result, float_const(F32, math.nan))


def _turns(b: Builder, radians: Value) -> Value:
    """The angle as a fraction of a turn, between -1/2 and 1/2."""
    turns = b.unary(ops.FLUSH, b.fmul(radians, 1 / math.tau))
    return b.fma(b.unary(ops.FROUND, turns, Rounding.NEAREST), -1, turns)


def _sine_within_quarter(b: Builder, turns: Value) -> Value:
    terms = [(-1) ** n * math.tau ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(7)]
    return b.fmul(_polynomial(b, b.fmul(turns, turns), terms), turns)


def _times_sign(b: Builder, x: Value, of: Value) -> Value:
    return b.cast(b.xor(b.bits(x), b.and_(b.bits(of), I32.sign_bit)), F32)


def _sin(b: Builder, x: Value) -> Value:
    """The operand's sign goes on last, so that a zero has it too."""
    turns = _turns(b, b.unary(ops.FABS, x))
    beyond = b.fcmp(FloatCC.OGT, b.unary(ops.FABS, turns), 0.25)
    mirrored = b.fsub(_times_sign(b, float_const(F32, 0.5), turns), turns)
    return _times_sign(b, _sine_within_quarter(b, b.select(beyond, mirrored, turns)), x)


def _cos(b: Builder, x: Value) -> Value:
    return _sine_within_quarter(b, b.fma(b.unary(ops.FABS, _turns(b, x)), -1, 0.25))


def _tanh(b: Builder, x: Value) -> Value:
    large = b.fma(_one_over(b, b.fadd(_exp2(b, b.fmul(x, 2 / math.log(2))), 1)), -2, 1)
    small = b.fmul(_polynomial(b, b.fmul(x, x), [1, -1 / 3, 2 / 15]), x)
    return b.select(b.fcmp(FloatCC.OLT, b.unary(ops.FABS, x), 0.125), small, large)


_FUNCTIONS: dict[Approx, Callable[[Builder, Value], Value]] = {
    Approx.RCP: lambda b, x: b.unary(ops.FLUSH, _one_over(b, b.unary(ops.FLUSH, x))),
    Approx.RSQRT: lambda b, x: _one_over(b, _sqrt(b, x)),
    Approx.SQRT: _sqrt,
    Approx.EXP2: _exp2,
    Approx.LOG2: _log2,
    Approx.SIN: _sin,
    Approx.COS: _cos,
    Approx.TANH: _tanh,
}
