"""Expands stochastic rounding: random bits are added below the last place, and the rest is cut.

Which bits each number takes follows the measurements of a GB300 in Meta's ptxv.
"""

from warplift.ir import floats, ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value, const
from warplift.ir.ops import Format, IntCC, Stochastic
from warplift.ir.types import F32, I32
from warplift.numerics.tensor_cores import ENCODINGS

STOCHASTIC = Rules()


@STOCHASTIC.on(ops.STOCHASTIC)
def _round(b: Builder, value: Value) -> Value:
    form, (word, *numbers) = value.attr_as(Stochastic), value.args
    for pair in zip(numbers[::2], numbers[1::2]):
        for x, random in zip(pair, _random_bits(b, word, form.bits)):
            word = b.or_(b.shl(word, form.bits), _encode(b, x, random, form))
    return word


def _random_bits(b: Builder, word: Value, bits: int) -> tuple[Value, Value]:
    """For the upper and the lower of a pair. Small floats share 16, reversed for the upper."""
    if bits == 16:
        return b.lshr(word, 16), word
    shared = b.lshr(word, 16)
    if bits == 4:
        shared = b.or_(b.and_(shared, 0xFF00), b.and_(b.lshr(word, 8), 0xFF))
    return b.lshr(b.unary(ops.BITREVERSE, shared), 16), shared


def _encode(b: Builder, x: Value, random: Value, form: Stochastic) -> Value:
    encoding, width = ENCODINGS[form.format], 13 if form.format is Format.F16 else 16
    size, least = b.and_(b.bits(x), ~F32.sign_bit), 128 - encoding.bias
    # With its exponent field counted from the format's, a subnormal result is a further shift.
    field = b.binary(ops.SMIN, b.binary(ops.SMAX, b.lshr(size, 23), 1), least)
    shift = b.sub(const(I32, least + 23 - encoding.fraction_bits - width), field)
    exact = b.lshr(b.sub(size, b.shl(b.sub(field, 1), 23)), b.binary(ops.UMIN, shift, 31))
    code = b.lshr(b.add(exact, b.and_(random, (1 << width) - 1)), width)
    code = b.binary(ops.UMIN, code, (encoding.first_special or encoding.sign_bit) - form.saturate)
    negative = const(I32, 0) if form.relu else b.or_(code, encoding.sign_bit)
    code = b.select(b.icmp(IntCC.SLT, b.bits(x), 0), negative, code)
    return b.select(b.icmp(IntCC.ULE, size, floats.infinity(F32)), code, encoding.sign_bit - 1)
