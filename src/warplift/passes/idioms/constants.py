"""Division by a constant, which compilers turn into a multiplication and shifts.

Such code is read as x * multiplier >> shift in unbounded integers. It becomes a division only if
the multiplier's error is too small to show for any x.
"""

from __future__ import annotations

from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Value, signed_value
from warplift.ir.identities import Rules
from warplift.ir.ops import CONST
from warplift.ir.types import I32
from warplift.passes.idioms.patterns import (
    add,
    and_,
    ashr,
    equals,
    high,
    low,
    lshr,
    match,
    matches,
    mul,
    named,
    pack,
    plain,
    right_shift,
    sub,
    when,
    widened,
)
from warplift.passes.ranges import most

CONSTANTS = Rules()


class Scaled(NamedTuple):
    """x * multiplier / 2**shift, rounded down."""

    x: Value
    signed: bool
    multiplier: int
    shift: int

    @property
    def divisor(self) -> int:
        """The magnitude of the only number that this could be a division by."""
        return -(-(1 << self.shift) // abs(self.multiplier))

    def excess(self, limit: int) -> int:
        """Negative if every magnitude up to `limit` is divided exactly; zero if it only just isn't.

        The product is too large by a part that grows with x, so it first reaches the next whole
        number at an x that is one short of a multiple of the divisor.
        """
        worst = limit - (limit + 1) % self.divisor
        error = abs(self.multiplier) * self.divisor - (1 << self.shift)
        return worst * error - (1 << self.shift) if worst > 0 and error else 1


_HALVED_SUM = add(lshr(sub("x", "t"), 1), "t")  # (x + t) / 2, without overflow
_MIDDLE = named("middle", mul(widened("x"), "upper"))
_CARRY = plain(ops.ICMP, "ugt")(
    high(plain(ops.ADD_WIDE)(high(mul(widened("x"), "lower")), low("middle"))), 0
)
_TOP_OF_THREE_WORDS = add(high(_MIDDLE), plain(ops.ZEXT)(_CARRY))


def _scaled(value: Value, depth: int = 4) -> Scaled | None:
    if not depth:
        return None
    if value.op is ops.HIGH:
        return _high_product(value.args[0])
    if shift := right_shift(value):
        op, word, count = shift
        inner = _scaled(word, depth - 1)
        if inner and inner.signed == (op is ops.ASHR):
            return inner._replace(shift=inner.shift + count)
    elif value.op is ops.MUL and value.args[1].op is CONST:
        x, factor = value.args
        if 0 < factor.attr * most(x) <= I32.mask:
            return Scaled(x, False, factor.attr, 0)
    elif value.op is ops.ADD:
        return _sum(value, depth)
    return None


def _high_product(whole: Value) -> Scaled | None:
    product, addend = whole, None
    if whole.op is ops.ADD and (m := match(add("product", pack(0, "addend")), whole)):
        product, addend = m["product"], m["addend"]
    if product.op is not ops.MUL or product.args[1].op is not CONST:
        return None
    extended, multiplier = product.args[0], signed_value(product.args[1])
    if extended.op not in (ops.ZEXT, ops.SEXT) or extended.args[0].type is not I32:
        return None
    x, signed = extended.args[0], extended.op is ops.SEXT
    if addend:
        times = 1 if multiplier < 0 else -1
        if not equals(addend, (times, [x])):
            return None
        multiplier += times << 32
    fits = 0 < (abs(multiplier) if signed else multiplier) <= I32.mask
    return Scaled(x, signed, multiplier, 32) if fits else None


def _sum(value: Value, depth: int) -> Scaled | None:
    for t in value.args:
        if t.op is not ops.HIGH:
            continue
        if inner := _scaled(t, depth - 1):
            if inner.signed and inner.multiplier < 0 and inner.x in value.args:
                return inner._replace(multiplier=inner.multiplier + (1 << 32))
            if not inner.signed and match(_HALVED_SUM, value, x=inner.x, t=t):
                return Scaled(inner.x, False, inner.multiplier + (1 << 32), 33)
        if m := match(_TOP_OF_THREE_WORDS, value):
            upper, lower = m["upper"], m["lower"]
            if upper.op is lower.op is CONST and 0 < max(upper.attr, lower.attr) <= I32.mask:
                return Scaled(m["x"], False, upper.attr << 32 | lower.attr, 64)
    return None


@CONSTANTS.on(ops.HIGH, ops.LSHR, ops.FSHL, ops.FSHR, ops.ADD)
def _unsigned_quotient(b: Builder, value: Value) -> Value | None:
    scaled = _scaled(value) if value.type is I32 else None
    if not scaled or scaled.signed or scaled.excess(most(scaled.x)) >= 0:
        return None
    x, divisor = scaled.x, scaled.divisor
    if (m := match(lshr("x", "count"), x)) and divisor << m["count"].attr <= I32.mask:
        x, divisor = m["x"], divisor << m["count"].attr
    return b.divide(ops.UDIV, x, divisor)


@CONSTANTS.on(ops.ADD, ops.SUB)
def _signed_quotient(b: Builder, value: Value) -> Value | None:
    """A negative product was rounded down, so it gets a one to round it towards zero."""
    if value.type is not I32 or not any(map(right_shift, value.args)):
        return None
    pattern = add("q", lshr("sign", 31)) if value.op is ops.ADD else sub("q", ashr("sign", 31))
    for m in matches(pattern, value, {}):
        scaled, sign = _scaled(m["q"]), _scaled(m["sign"])
        if not scaled or not scaled.signed:
            continue
        positive = scaled.multiplier > 0
        if (sign and sign[:3] == scaled[:3]) or (positive and m["sign"] is scaled.x):
            above, below = I32.sign_bit - positive, I32.sign_bit - (not positive)
            if scaled.excess(above) < 0 and scaled.excess(below) <= 0:
                return b.divide(ops.SDIV, scaled.x, scaled.divisor * (1 if positive else -1))
    return None


def _biased(value: Value, count: int) -> Value | None:
    """x, if `value` is x with 2**count - 1 added where x is negative."""
    if not 0 < count < 31 or value.op not in (ops.ADD, ops.SELECT):
        return None
    m = (
        match(add("x", lshr(ashr("x", 31), 32 - count)), value)
        or match(when("slt", "x", 0, add("x", (1 << count) - 1), "x"), value)
        or (match(add("x", lshr("x", 31)), value) if count == 1 else None)
    )
    return m["x"] if m else None


@CONSTANTS.on(ops.ASHR, ops.FSHL, ops.FSHR)
def _quotient_by_power(b: Builder, value: Value) -> Value | None:
    shift = right_shift(value)
    if shift and shift[0] is ops.ASHR and (x := _biased(*shift[1:])):
        return b.divide(ops.SDIV, x, 1 << shift[2])
    return None


@CONSTANTS.on(ops.SUB)
def _remainder_by_power(b: Builder, value: Value) -> Value | None:
    if value.type is not I32 or value.args[1].op is not ops.AND:
        return None
    m = match(sub("x", and_("biased", "mask")), value)
    if m and m["mask"].op is CONST and (divisor := -m["mask"].attr & I32.mask).bit_count() == 1:
        if _biased(m["biased"], divisor.bit_length() - 1) is m["x"]:
            return b.divide(ops.SREM, m["x"], divisor)
    return None


@CONSTANTS.on(ops.ADD, ops.SUB)
def _remainder(b: Builder, value: Value) -> Value | None:
    for product in value.args:
        quotient = product.args[0] if product.op is ops.MUL or product.op is ops.SHL else value
        if quotient.op is ops.UDIV or quotient.op is ops.SDIV:
            x, d = quotient.args
            if d.op is CONST and d.attr and equals(value, (1, [x]), (-1, [quotient, d])):
                return b.divide(ops.UREM if quotient.op is ops.UDIV else ops.SREM, x, d)
    return None
