"""IEEE 754 arithmetic by exact fractions, in any format and rounding mode.

Operands are Python floats, which hold every value of every format. An operation returns a
Fraction, or a float if the result is a zero, an infinity or a NaN. Modes have their PTX names.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

MODES = ("rn", "rz", "rm", "rp")


@dataclass(frozen=True)
class Format:
    name: str
    width: int
    precision: int  # with the hidden bit

    @property
    def sign(self):
        return 1 << self.width - 1

    @property
    def smallest_normal(self):
        return 1 << self.precision - 1

    @property
    def infinity(self):
        return self.sign - self.smallest_normal

    @property
    def quiet_nan(self):
        return self.infinity | self.smallest_normal >> 1

    @property
    def max_exponent(self):
        return (1 << self.width - self.precision - 1) - 1

    @property
    def min_exponent(self):
        """Of the unit in the last place of a subnormal."""
        return 2 - self.max_exponent - self.precision

    def flush(self, bits):
        return bits & self.sign if bits & ~self.sign < self.smallest_normal else bits

    def decode(self, bits):
        magnitude = bits & ~self.sign
        if magnitude >= self.infinity:
            value = math.inf if magnitude == self.infinity else math.nan
        else:
            scale = max(magnitude // self.smallest_normal - 1, 0)
            value = math.ldexp(magnitude - scale * self.smallest_normal, scale + self.min_exponent)
        return -value if bits & self.sign else value

    def encode(self, value, mode="rn"):
        if isinstance(value, float) and math.isnan(value):
            return self.quiet_nan
        negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
        sign = self.sign if negative else 0
        if value in (0, math.inf, -math.inf):
            return sign | (self.infinity if value else 0)
        value = Fraction(value)
        exponent = max(_floor_log2(abs(value)) - self.precision + 1, self.min_exponent)
        significand = abs(to_integer(value / Fraction(2) ** exponent, mode))
        # A significand that rounds up to a power of two carries into the exponent by itself.
        magnitude = (exponent - self.min_exponent) * self.smallest_normal + significand
        towards_zero = mode in ("rz", "rp" if negative else "rm")
        return sign | min(magnitude, self.infinity - towards_zero)


F16, BF16 = Format("f16", 16, 11), Format("bf16", 16, 8)
F32, F64 = Format("f32", 32, 24), Format("f64", 64, 53)


def _floor_log2(value):
    estimate = value.numerator.bit_length() - value.denominator.bit_length()
    return estimate - (value < Fraction(2) ** estimate)


def to_integer(value, mode):
    return {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](value)


def _ordinary(*values):
    return all(math.isfinite(value) and value != 0 for value in values)


def fma(a, b, c, mode):
    if not math.isfinite(a) or not math.isfinite(b):
        return a * b + c
    if not math.isfinite(c):
        return c
    if total := Fraction(a) * Fraction(b) + Fraction(c):
        return total
    if c == 0 and math.copysign(1, a * b) == math.copysign(1, c):
        return c
    return -0.0 if mode == "rm" else 0.0


def add(a, b, mode):
    return fma(a, 1.0, b, mode)


def sub(a, b, mode):
    return fma(a, 1.0, -b, mode)


def mul(a, b, mode):
    return Fraction(a) * Fraction(b) if _ordinary(a, b) else a * b


def div(a, b, mode):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if _ordinary(a, b) else a / b


def rcp(a, mode):
    return div(1.0, a, mode)


def sqrt(a, mode):
    if a < 0 or not _ordinary(a):
        return math.nan if a < 0 else a
    # Far more bits than any format has, then one that says whether any were lost.
    square = int(Fraction(a) * 4**700)
    root = math.isqrt(square)
    return Fraction(2 * root + (root * root != square), 2**701)


def whole(a, mode):
    return math.copysign(to_integer(a, mode), a) if math.isfinite(a) else a


def identity(a, mode):
    return a
