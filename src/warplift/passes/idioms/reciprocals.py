"""32-bit division, which ptxas does with a float reciprocal and two corrections."""

from __future__ import annotations

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Value, const, signed_value
from warplift.ir.identities import Rules, complement_of, is_const
from warplift.ir.ops import CONST
from warplift.ir.types import I32
from warplift.passes.idioms.patterns import (
    Bindings,
    Readings,
    add,
    and_,
    bitcast,
    equals,
    high,
    match,
    matches,
    mul,
    named,
    pack,
    plain,
    terms_of,
    viewed,
    when,
    widened,
    xor,
)
from warplift.passes.ranges import is_natural, most

RECIPROCALS = Rules()


@viewed
def _rounded_up(value: Value) -> Readings:
    """A word as a float. The signed conversion serves for magnitudes, 2**31 among them."""
    if value.op in (ops.UITOF, ops.SITOF) and value.attr == "ru":
        (x,) = value.args
        if value.op is ops.UITOF or (x.type is I32 and most(x) <= I32.sign_bit):
            yield value.args


# 2**32 / d from below: the float's exponent is raised, and a step of Newton's method follows.
_RECIPROCAL = plain(ops.APPROX, "rcp")(_rounded_up("converted"))
_ROUGH = named("rough", plain(ops.FTOUI, "rz")(bitcast(add(bitcast(_RECIPROCAL), 0xFFFFFFE))))
_INVERSE = high(add(pack(0, _ROUGH), mul(widened("rough"), widened("error"))))
_ESTIMATE = high(mul(widened(_INVERSE), widened("n")))

_REMAINDER_ONCE = named("r1", when("uge", "r0", "d", "r0 - d", "r0"))
_REMAINDER = when("uge", _REMAINDER_ONCE, "d", "r1 - d", "r1")
_QUOTIENT_ONCE = named("q1", when("uge", "r0", "d", "q0 + 1", "q0"))
_QUOTIENT = when("uge", _REMAINDER_ONCE, "d", "q1 + 1", _QUOTIENT_ONCE)


@RECIPROCALS.on(ops.SELECT)
def _corrected_twice(b: Builder, value: Value) -> Value | None:
    """With a zero divisor the estimate is zero, and both corrections are made."""
    if value.type is not I32 or ops.SELECT not in (value.args[1].op, value.args[2].op):
        return None
    for m in matches(_QUOTIENT, value, {}):
        if all(equals(m[f"{q} + 1"], (1, [m[q]]), (1, [])) for q in ("q0", "q1")):
            if n := _dividend(m["q0"], m):
                return b.select(b.icmp("ne", m["d"], 0), b.divide(ops.UDIV, n, m["d"]), 2)
    for m in matches(_REMAINDER, value, {}):
        if equals(m["r1 - d"], (1, [m["r1"]]), (-1, [m["d"]])):
            for estimate in terms_of(m["r0"], ops.HIGH):
                if n := _dividend(estimate, m):
                    return b.select(b.icmp("ne", m["d"], 0), b.divide(ops.UREM, n, m["d"]), n)
    return None


def _dividend(estimate: Value, m: Bindings) -> Value | None:
    """n, if `estimate` is that of n / d, and the first correction starts from its remainder."""
    d = m["d"]
    if (
        (parts := match(_ESTIMATE, estimate))
        and _is_extension(d, parts["converted"])
        and equals(parts["error"], (-1, [parts["rough"], d]))
        and equals(m["r0"], (1, [parts["n"]]), (-1, [estimate, d]))
        and equals(m["r0 - d"], (1, [m["r0"]]), (-1, [d]))
    ):
        return parts["n"]
    return None


def _is_extension(word: Value, x: Value) -> bool:
    if word is x or (word.op is ops.ZEXT and word.args[0] is x):
        return True
    if x.op is not ops.TRUNC:
        return False
    if word is x.args[0]:
        return most(word) <= x.type.mask
    return bool(match(and_("source", x.type.mask), word, source=x.args[0]))


@viewed
def _division(value: Value) -> Readings:
    if value.op is ops.UDIV or value.op is ops.UREM:
        yield value.args


_UNSIGNED = when("ne", "divisor", 0, named("division", _division("dividend", "divisor")), "any")
_WITH_SIGN = when("sge", "sign", 0, named("magnitude", _UNSIGNED), "negated")
_UNLESS_ZERO = when("ne", "d", 0, "result", "ones")


@RECIPROCALS.on(ops.SELECT)
def _with_signs_and_zero(b: Builder, value: Value) -> Value | None:
    """The last steps give the result its sign, and replace it with ~d if d is zero."""
    if value.type is not I32 or ops.SELECT not in (value.args[1].op, value.args[2].op):
        return None
    for outer in matches(_UNLESS_ZERO, value, {}):
        d, ones = outer["d"], outer["ones"]
        if not (is_const(ones, -1) or complement_of(ones) is d):
            continue
        if m := match(_UNSIGNED, outer["result"]):
            if _is_magnitude(m["divisor"], d) or m["divisor"] is d:
                return m["division"]
        m = match(_WITH_SIGN, outer["result"])
        if m and _is_magnitude(m["divisor"], d) and equals(m["negated"], (-1, [m["magnitude"]])):
            if n := _signed_dividend(m, d):
                return b.divide(ops.SDIV if m["division"].op is ops.UDIV else ops.SREM, n, d)
    return None


def _signed_dividend(m: Bindings, d: Value) -> Value | None:
    if m["division"].op is ops.UREM:
        n = m["sign"]
    elif signs := match(xor("n", "d"), m["sign"], d=d):
        n = signs["n"]
    else:
        return m["dividend"] if m["sign"] is d and is_natural(m["dividend"]) else None
    return n if _is_magnitude(m["dividend"], n) else None


def _is_magnitude(magnitude: Value, x: Value) -> bool:
    if x.op is CONST:
        return magnitude is const(x.type, abs(signed_value(x)))
    return is_natural(x) if magnitude is x else magnitude.op is ops.ABS and magnitude.args[0] is x
