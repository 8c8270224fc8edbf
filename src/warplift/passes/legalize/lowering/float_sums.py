"""A tensor core's sum of floats, by the rule of `numerics/tensor_cores.py`, in f32 and integers."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from warplift.ir import floats, ops
from warplift.ir.builder import Builder, float_const
from warplift.ir.core import ZERO, Value, const
from warplift.ir.ops import FloatCC, Format, IntCC, Rounding
from warplift.ir.types import F16, F32, I32, I64, Type
from warplift.numerics.tensor_cores import ENCODINGS, Summation
from warplift.passes.legalize.lowering.narrow import decode

_OF_ZERO = -1024  # as an exponent, it leaves any product below the least E
_EXPONENT_BITS = 12  # no factor's significand reaches into so many low bits of an f32
_TERMS = 16  # so many cut products fit in an i32


class Factor(NamedTuple):
    significand: Value  # an f32 with the sign, or else the infinity or the NaN
    exponent: Value


def _power_of_two(b: Builder, field: Value) -> Value:
    return b.cast(b.shl(field, 23), F32)


def _split(b: Builder, x: Value, format: Format | None) -> Factor:
    """With no format, all but zero has the exponent 0."""
    significand, exponent = x, ZERO
    if format is not None:
        exponent = b.sub(b.and_(b.lshr(b.bits(x), 23), 255), 127)
        exponent = b.binary(ops.SMIN, b.binary(ops.SMAX, exponent, 1 - ENCODINGS[format].bias), 127)
        twice = b.fmul(
            x, _power_of_two(b, b.sub(const(I32, 128), exponent))
        )  # 2**-127 is subnormal
        significand = b.fmul(twice, 0.5)
    return Factor(significand, b.select(b.fcmp(FloatCC.UNE, x, 0), exponent, _OF_ZERO))


def as_word(b: Builder, x: Value, format: Format | None) -> Value:
    """An element's significand and exponent, so that one shuffle moves both."""
    significand, exponent = _split(b, x, format)
    return b.or_(b.and_(b.bits(significand), -1 << _EXPONENT_BITS), b.sub(exponent, _OF_ZERO))


def from_word(b: Builder, word: Value) -> Factor:
    high = -1 << _EXPONENT_BITS
    return Factor(b.cast(b.and_(word, high), F32), b.add(b.and_(word, ~high), _OF_ZERO))


def scaled(b: Builder, x: Factor, code: Value, format: Format) -> Factor:
    if format is Format.UE8M0:
        is_number = b.icmp(IntCC.NE, code, 255)
        one = b.select(is_number, float_const(F32, 1), float_const(F32, math.nan))
        scale = Factor(one, b.sub(code, 127))
    else:
        scale = _split(b, decode(b, b.and_(code, 127), Format.E4M3), Format.E4M3)
    return _times(b, x, scale)


def _times(b: Builder, x: Factor, y: Factor) -> Factor:
    return Factor(b.fmul(x.significand, y.significand), b.add(x.exponent, y.exponent))


def dot(
    b: Builder, rule: Summation, pairs: Sequence[tuple[Factor, Factor]],
    c: Value, given: Type, sums: Type,
) -> Value:  # fmt: skip
    """C and the result are f32s, which hold numbers of the types `given` and `sums`."""
    for start in range(0, len(pairs), rule.block):
        products = [_times(b, x, y) for x, y in pairs[start : start + rule.block]]
        groups = [products[n : n + rule.group] for n in range(0, len(products), rule.group)]
        addend = _split(b, c, Format.F16 if given is F16 else Format.BF16)  # that has f32's range
        c, given = _block(b, rule, [*(_joined(b, group) for group in groups), addend], sums), sums
    return c


def _joined(b: Builder, terms: Sequence[Factor]) -> Factor:
    """The sum of the significands, and the largest exponent."""
    significands, exponents = zip(*terms)
    return Factor(reduce(b.fadd, significands), reduce(partial(b.binary, ops.SMAX), exponents))


def _block(b: Builder, rule: Summation, terms: Sequence[Factor], sums: Type) -> Value:
    rough, largest = _joined(b, terms)  # that is finite unless a term is not
    unit = b.sub(b.binary(ops.SMAX, largest, rule.least_exponent), rule.aligned_bits)
    offset, type, cut = b.sub(const(I32, 127), unit), I32 if rule.group == 1 else I64, []
    for significand, exponent in terms:
        scale = _power_of_two(b, b.binary(ops.SMAX, b.add(exponent, offset), 0))
        cut.append(b.emit(ops.FTOSI, type, b.fmul(significand, scale), attr=Rounding.ZERO))
    parts = [reduce(b.add, cut[n : n + _TERMS]) for n in range(0, len(cut), _TERMS)]
    total = reduce(b.add, [b.resize(part, I64, signed=True) for part in parts])
    is_finite = b.fcmp(FloatCC.OLT, b.unary(ops.FABS, rough), math.inf)
    special = b.select(b.fcmp(FloatCC.ORD, rough, rough), rough, ~F32.sign_bit)
    return b.select(is_finite, _rounded(b, rule, total, unit, sums), special)


def _rounded(b: Builder, rule: Summation, total: Value, unit: Value, sums: Type) -> Value:
    """`total` times 2**`unit`."""
    size = b.unary(ops.ABS, total)
    zeros = b.low(b.unary(ops.CLZ, size))
    normal, field = b.shl(size, zeros), b.sub(b.add(unit, 63 + 127), zeros)
    kept = b.binary(ops.SMAX, field, 1)
    significand = b.lshr(b.high(normal), b.binary(ops.UMIN, b.add(b.sub(kept, field), 8), 32))
    bits = b.add(b.shl(b.sub(kept, 1), 23), significand)
    bits = b.select(b.icmp(IntCC.SLT, field, 255), bits, floats.infinity(F32))
    if sums is F16:  # with what was cut in its last bit, this rounds as the whole sum would
        bits = b.or_(bits, b.resize(b.icmp(IntCC.NE, b.shl(normal, 24), 0), I32))
        bits = b.bits(b.fconvert(b.fconvert(b.cast(bits, F32), F16), F32))
    else:
        bits = b.and_(bits, -1 << 23 - rule.result_bits)
    is_nonzero = b.and_(b.icmp(IntCC.NE, total, 0), b.icmp(IntCC.NE, bits, 0))
    return b.cast(b.select(is_nonzero, b.or_(bits, b.and_(b.high(total), F32.sign_bit)), 0), F32)
