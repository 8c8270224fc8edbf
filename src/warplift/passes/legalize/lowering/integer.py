"""Expansions of integer division, and of the ops that come from 32-bit machine code."""

from functools import reduce

from warplift.analysis.ranges import upper_bound
from warplift.ir import ops
from warplift.ir.builder import Builder, Rules, float_const
from warplift.ir.core import ZERO, Value, const
from warplift.ir.ops import IntCC, Rounding
from warplift.ir.types import F64, I32, I64, Type
from warplift.passes.legalize.divisors import result_for_zero
from warplift.passes.simplify.algebra import expand_chain

INTEGER = Rules({ops.ICMP_CHAIN: (expand_chain,)})


@INTEGER.on(ops.ADD_WIDE)
def _add_wide(b: Builder, value: Value) -> Value:
    return reduce(b.add, [b.resize(term, I64) for term in value.args])


@INTEGER.on(ops.UMULH)
def _high_product(b: Builder, value: Value) -> Value:
    (x0, x1), (y0, y1) = ((b.and_(x, I32.mask), b.lshr(x, 32)) for x in value.args)
    first = b.add(b.mul(x1, y0), b.lshr(b.mul(x0, y0), 32))
    second = b.add(b.mul(x0, y1), b.and_(first, I32.mask))
    return b.add(b.add(b.mul(x1, y1), b.lshr(first, 32)), b.lshr(second, 32))


@INTEGER.on(ops.PERMUTE)
def _permute(b: Builder, value: Value) -> Value:
    (low, high, selector), result = value.args, ZERO
    for position in range(4):
        choice = b.lshr(selector, 4 * position)
        word = b.select(b.icmp(IntCC.EQ, b.and_(choice, 4), 0), low, high)
        byte = b.lshr(word, b.shl(b.and_(choice, 3), 3))
        byte = b.select(b.icmp(IntCC.EQ, b.and_(choice, 8), 0), byte, b.ashr(b.shl(byte, 24), 31))
        result = b.or_(result, b.shl(b.and_(byte, 255), 8 * position))
    return result


@INTEGER.on(*ops.DIVISIONS)
def _divide(b: Builder, value: Value) -> Value:
    """By multiplying, since vector units cannot divide integers, and scalar ones trap."""
    (n, d), op = value.args, value.op
    signed = op is ops.SDIV or op is ops.SREM
    quotient = (_signed_quotient if signed else _unsigned_quotient)(b, n, d)
    result = quotient if op is ops.UDIV or op is ops.SDIV else b.sub(n, b.mul(quotient, d))
    return b.select(b.icmp(IntCC.NE, d, 0), result, result_for_zero(b, value))


def _signed_quotient(b: Builder, n: Value, d: Value) -> Value:
    bits = n.type.bits
    if d.op is ops.CONST and d.imm.bit_count() == 1 and 1 < d.imm < n.type.sign_bit:
        shift = d.imm.bit_length() - 1
        return b.ashr(b.add(n, b.lshr(b.ashr(n, bits - 1), bits - shift)), shift)
    if n.type is I32 and d.op is not ops.CONST:
        # The inverse errs just enough that a whole quotient is not cut to the one below.
        wide_n, wide_d = (b.emit(ops.SITOF, F64, x, attr=Rounding.NEAREST) for x in (n, d))
        estimate = b.fmul(wide_n, b.binary(ops.FDIV, float_const(F64, 1 + 2**-50), wide_d))
        return _low_word(b, b.unary(ops.FROUND, estimate, Rounding.ZERO), I32)
    size = _unsigned_quotient(b, b.unary(ops.ABS, n), b.unary(ops.ABS, d))
    return b.select(b.icmp(IntCC.SLT, b.xor(n, d), 0), b.neg(size), size)


def _low_word(b: Builder, x: Value, type: Type) -> Value:
    """Adding 1.5 * 2**52 rounds it to a whole number, which is then in the low bits."""
    return b.field(b.bits(b.fadd(x, 1.5 * 2**52)), 0, type)


def _unsigned_quotient(b: Builder, n: Value, d: Value) -> Value:
    """A zero divisor gives any result. Ops on the divisor alone are kept apart, to be hoisted."""
    if d.op is ops.CONST and d.imm.bit_count() == 1:
        return b.lshr(n, d.imm.bit_length() - 1)
    if n.type is I64:
        return _long_quotient(b, n, d)
    if d.op is ops.CONST and d.imm:
        return _quotient_by_constant(b, n, d.imm)
    # (n + 1/2) / d lies further from any whole number than doubles can err. With a half taken off,
    # it rounds to the quotient.
    inverse = b.binary(ops.FDIV, float_const(F64, 1), _double(b, d))
    estimate = b.fma(b.fadd(_double(b, n), 0.5), inverse, -0.5)
    return _low_word(b, estimate, n.type)


def _double(b: Builder, x: Value) -> Value:
    return b.emit(ops.UITOF, F64, x, attr=Rounding.NEAREST)


def _quotient_by_constant(b: Builder, n: Value, d: int) -> Value:
    """n * ceil(2**shift / d) >> shift, with the least shift at which the error cannot show."""
    limit = upper_bound(n)
    shift = next(k for k in range(65) if -(1 << k) % d * limit < 1 << k)
    multiplier, wide = -(-(1 << shift) // d), b.resize(n, I64)
    if multiplier * limit <= n.type.mask:
        return b.lshr(b.mul(n, multiplier), shift)
    if multiplier <= I32.mask:
        return b.resize(b.lshr(b.mul(wide, multiplier), shift), n.type)
    top = b.add(b.lshr(b.mul(wide, multiplier & I32.mask), 32), b.mul(wide, multiplier >> 32))
    return b.resize(b.lshr(top, shift - 32), n.type)


def _long_quotient(b: Builder, n: Value, d: Value) -> Value:
    """Two estimates of 48 bits each, and a correction. The inverse is low enough for neither to
    overshoot, whichever way the five roundings go."""
    inverse = b.binary(ops.FDIV, float_const(F64, 1 - 2**-50), _double(b, d))
    quotient = const(I64, 0)
    for _ in range(2):
        part = b.emit(ops.FTOUI, I64, b.fmul(_double(b, n), inverse), attr=Rounding.ZERO)
        quotient, n = b.add(quotient, part), b.sub(n, b.mul(part, d))
    return b.add(quotient, b.resize(b.icmp(IntCC.UGE, n, d), I64))
