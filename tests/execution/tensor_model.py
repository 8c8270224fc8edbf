"""A tensor core's sums by exact fractions, after the published models, and inputs that test them.

Numbers come and go as their bits, and formats have their PTX names.
"""

import functools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tests.execution import ieee
from tests.execution.fragments import small_floats

FIELDS = {"f32": (8, 23), "tf32": (8, 23), "bf16": (8, 7), "f16": (5, 10)}
FIELDS |= {f"e{e}m{m}": (e, m) for e, m in [(5, 2), (4, 3), (3, 2), (2, 3), (2, 1)]}
_IEEE = {"f32": ieee.F32, "tf32": ieee.F32, "bf16": ieee.BF16, "f16": ieee.F16}
STYLES = ("close", "spread", "any", "tiny", "huge", "full", "special")


class Rule(NamedTuple):
    block: int
    aligned_bits: int
    least_exponents: tuple[int, int]  # for f32 and for f16
    result_bits: int = 23
    group: int = 1


def rule_for(generation, kind):
    """The `kind` is A's format, or "fp4" for e2m1 that is packed and scaled."""
    if kind == "fp4":
        return Rule(64, 35, (-139, -139), group=16)
    rule = {
        "volta": Rule(4, 23, (-131, -19)),
        "ampere": Rule(8, 24, (-132, -20)),
        "hopper": Rule(16, 25, (-133, -21)),
        "blackwell": Rule(16, 25, (-133, -21)),
    }[generation]
    if kind[0] != "e":
        return rule._replace(block=rule.block // (2 if kind == "tf32" else 1))
    bits = {} if generation == "blackwell" else {"aligned_bits": 13, "result_bits": 13}
    return rule._replace(block=2 * rule.block, **bits)


@functools.cache
def number(code, kind):
    """Its value, and its exponent."""
    if kind == "ue8m0":
        return math.nan if code == 255 else 2.0 ** (code - 127), code - 127
    if kind == "ue4m3":
        return number(code & 127, "e4m3")
    code &= -1 << 13 if kind == "tf32" else -1
    value = _IEEE[kind].decode(code) if kind in _IEEE else float(small_floats(kind)[code])
    return value, max(math.frexp(value)[1] - 1, 2 - 2 ** (FIELDS[kind][0] - 1))


def numbers(codes, kind):
    return [[number(code, kind) for code in line] for line in codes.tolist()]


def scaled(lines, scales, kind, packed):
    """Each equal part of a line has a scale. Packed fp4 has just the exponent of that."""
    return [
        [
            (value * scale, shift + (0 if packed else exponent))
            for n, (value, exponent) in enumerate(line)
            for scale, shift in [own[n * len(own) // len(line)]]
        ]
        for line, own in zip(lines, numbers(scales, kind))
    ]


def _block(rule, products, c, sums):
    """A double holds each product exactly."""
    format, rough = _IEEE[sums], sum(value for value, _ in products) + c[0]
    if not math.isfinite(rough):
        return format.sign - 1 if math.isnan(rough) else format.encode(rough)
    exponents = [exponent for value, exponent in (*products, c) if value]
    place = max(rule.least_exponents[sums == "f16"], -999, *exponents) - rule.aligned_bits
    groups = [products[n : n + rule.group] for n in range(0, len(products), rule.group)]
    terms = [sum(value for value, _ in group) for group in groups] + [c[0]]
    total = sum(math.trunc(math.ldexp(term, -place)) for term in terms) * Fraction(2) ** place
    if sums == "f16" or abs(total) >= 2**128:
        bits = format.encode(total, "rn")
    else:
        bits = format.encode(total, "rz") & -1 << 23 - rule.result_bits
    return 0 if bits == format.sign else bits


def dot(rule, row, column, c, sums, given=None):
    """The row and the column hold what `number` gives. C may be `given` in another format."""
    products = [(x * y, e + f) for (x, e), (y, f) in zip(row, column, strict=True)]
    for start in range(0, len(products), rule.block):
        c = _block(rule, products[start : start + rule.block], number(c, given or sums), sums)
        given = None
    return c


def product(add, rows, columns, c, places=None):
    """Gives `add` each row, column and element of C. A sparse row meets the k in its `places`."""
    d = np.zeros(c.shape, "u4")
    for m, n in np.ndindex(c.shape):
        column = columns[n] if places is None else [columns[n][k] for k in places[m]]
        d[m, n] = add(rows[m], column, int(c[m, n]))
    return d


def rounded(value, kind):
    """The bits that ordinary arithmetic gives, with the GPU's NaN."""
    format = _IEEE[kind]
    return format.sign - 1 if value != value else format.encode(value)


def random_codes(rng, shape, kind, style, is_sum=False):
    """Bits that lose some low places in a sum, and by their style reach each edge of the rule."""
    exponent_bits, fraction_bits = FIELDS[kind]
    top, bias = 2**exponent_bits - 1, 2 ** (exponent_bits - 1) - 1
    wide = exponent_bits == 8 and not is_sum  # then it is the products that are near f32's ends
    low, high = {
        "spread": (bias - 12, bias + 4),
        "any": (0, top - 1),
        "tiny": (bias - 74, bias - 62) if wide else (-1, 1),
        "huge": (bias + 61, bias + 64) if wide else (top - 3, top - 1),
        "full": (bias, bias),
    }.get(style, (bias - 2, bias + 2))
    exponent = rng.integers(low, high + 1, shape).clip(0, top - (exponent_bits > 3))
    fraction, sign = rng.integers(0, 2**fraction_bits, shape), rng.integers(0, 2, shape)
    if style == "full":  # the largest sum for its exponent
        fraction, sign = fraction | -1 << max(fraction_bits - 8, 0) & 2**fraction_bits - 1, 0
    size = exponent << fraction_bits | fraction
    if style != "full":
        size *= rng.random(shape) > (0.5 if is_sum and style == "tiny" else 0.15)
    if style == "special":
        ends = rng.choice(
            [top << fraction_bits] * 3 + [2 ** (exponent_bits + fraction_bits) - 1], shape
        )
        size = np.where(rng.random(shape) < 0.03, ends, size)
    return sign << exponent_bits + fraction_bits | size


def random_scales(rng, shape, kind, style):
    low, high = {"tiny": (0, 66), "huge": (180, 195), "any": (0, 255)}.get(style, (120, 132))
    codes = rng.integers(low, high, shape) if kind == "ue8m0" else rng.integers(0, 127, shape)
    return np.where(rng.random(shape) < 0.05 * (style == "special"), 255, codes)
