"""Sums the products of two panels as `numerics/tensor_cores.py` says, a row of D at a time.

Scaled by 2**(F - E), a product is cut by converting it to an integer. That is done in floats and
32-bit integers where those are sure to be exact. Infinities, NaNs, exponents near the ends of f32's
range, and sums near 2**31 take the same steps in doubles.
"""

from functools import reduce

from warplift.ir.ops import Combine
from warplift.ir.types import F16, I32
from warplift.numerics.tensor_cores import sparse_unit
from warplift.targets.cpu.native.builder import Expr, Operand, vector_of
from warplift.targets.cpu.native.panels import Marks, Panel, joined, power_of_two
from warplift.targets.cpu.native.routine import Routine, subroutine

_LEAST, _MOST = -100, 120  # E, for which no float overflows, and none that counts underflows
_CEILING = 600  # above any true E, and within a double's range
_TERMS = 16  # so many cut products fit in an i32
_SIGN = 1 << 31
_NONE = Marks.of(32)


class _Block:
    """The products of one row of the left panel with all the lines of the right, for some k."""

    def __init__(
        self, panels: tuple[Panel, Panel], left: Expr, right: Expr,
        row: Expr, start: Expr, layout: Expr | None,
    ) -> None:  # fmt: skip
        self.tile, self.panels, self.start, self.layout = panels[0].tile, panels, start, layout
        size, first = panels[0].number_size, start if layout is None else start * 0
        self._numbers = (
            left + (start * panels[0].lines + row) * size,
            right + first * panels[1].lines * size,
        )
        self.per_word = 32 // self.tile.exponent_bits
        self._exponents = (
            left + panels[0].exponents_at + (start // self.per_word * panels[0].lines + row) * 4,
            right + panels[1].exponents_at + first // self.per_word * panels[1].lines * 4,
        )

    def _partner(self, index: Operand) -> Operand:
        """The k of B that meets a kept element of a sparse A."""
        if self.layout is None:
            return index
        bits, unit = self.tile.bits, sparse_unit(self.tile.bits)
        position = (self.start + index) * bits
        slot = position // unit
        chosen = slot // 2 * 4 + (self.layout >> slot * 2 & 3)
        return (chosen * unit + position % unit) // bits

    def _pair(self, starts: tuple[Expr, Expr], index: Operand, type: str) -> tuple[Expr, Expr]:
        size, lines = 8 if type == "double" else 4, self.panels[1].lines
        x = (starts[0] + index * (self.panels[0].lines * size)).load(type).splat(lines)
        return x, (starts[1] + self._partner(index) * (lines * size)).load(vector_of(type, lines))

    def factors(self, index: Operand) -> tuple[Expr, Expr]:
        return self._pair(self._numbers, index, self.tile.number)

    def exponent(self, count: int) -> Expr:
        """The largest among the first `count` products, or a mark for 32 bits."""
        bits, lines = self.tile.exponent_bits, self.panels[1].lines
        type, sums = vector_of(f"i{bits}", lines * self.per_word), []
        for word in range(count // self.per_word):
            x, y = (each.cast(type) for each in self._pair(self._exponents, word, "i32"))
            sums.append(x.code.intrinsic("sadd.sat", type, x, y) if bits == 8 else x + y)
        most, words = reduce(Expr.max, sums), vector_of("i32", lines)
        for shift in (16, 8)[: self.per_word // 2]:
            most = most.max((most.cast(words) << shift).cast(type))
        most = most.cast(words).ashr(32 - bits)
        if bits == 8:
            limit = -Marks.of(8).zero // 2
            most = (most > limit).select(_NONE.special, (most < -limit).select(_NONE.zero, most))
        return most


def _rounded_to_half(cut: Expr, inexact: Expr) -> Expr:
    """From the bits of a float that was cut toward zero. Its last bit keeps what was lost."""
    return (cut | inexact.to("i32")).cast("float").to("half").cast("i16").to("i32")


def _without_negative_zero(bits: Expr, sign: int) -> Expr:
    return bits.eq(sign).select(0, bits)


def _in_floats(r: Routine, block: _Block, count: int, c: Expr, e: Expr) -> tuple[Expr, Expr]:
    """The sums' bits, and where those are wrong."""
    tile, rule = block.tile, block.tile.rule
    unfit = (e > _MOST) | (e < _LEAST) & (e > _NONE.zero // 2)
    e = e.max(max(_LEAST, rule.least_exponent))
    scale = power_of_two(rule.aligned_bits - e, "float")

    def whole(x: Expr) -> Expr:
        return r.let(e.type, f"freeze {r.let(e.type, f'fptosi {x} to {e.type}')}")

    def magnitude(x: Expr) -> Expr:
        return r.intrinsic("abs", x.type, x, r.const("i1", 0))

    terms = (whole(x * y * scale) for x, y in map(block.factors, range(count)))
    parts = [
        reduce(Expr.__add__, (term for _, term in zip(range(_TERMS), terms)))
        for _ in range(0, count, _TERMS)
    ]
    room = _SIGN - (2 << rule.aligned_bits)
    if count << rule.aligned_bits + 2 > room:
        for part in parts:
            unfit |= magnitude(part) >= room // len(parts)
    total = reduce(Expr.__add__, parts) + whole(c * scale)
    size = magnitude(total)
    cut = (size & ~(size >> 24)).to("float", signed=True)  # with no rounding bit, it rounds down
    bits = (cut * power_of_two(e - rule.aligned_bits, "float")).cast("i32") | total & _SIGN
    if tile.sums is F16:
        return _without_negative_zero(_rounded_to_half(bits, whole(cut).ne(size)), 1 << 15), unfit
    return bits & -1 << 23 - rule.result_bits, unfit


def _in_doubles(r: Routine, block: _Block, count: int, c: Expr, e: Expr) -> Expr:
    rule, e = block.tile.rule, e.max(block.tile.rule.least_exponent).min(_CEILING)
    scale = power_of_two(rule.aligned_bits - e, "double")
    total = r.variable(r.intrinsic("trunc", scale.type, c.to("double") * scale))
    with r.loop(r.index(count), step=rule.group) as start:
        pairs = (block.factors(start + n) for n in range(rule.group))
        exact = reduce(Expr.__add__, (x.to("double") * y.to("double") for x, y in pairs))
        total.set(total.get() + r.intrinsic("trunc", scale.type, exact * scale))
    exact = total.get() * power_of_two(e - rule.aligned_bits, "double")
    nearest = exact.to("float")
    size, rounded = (r.intrinsic("fabs", exact.type, x) for x in (exact, nearest.to("double")))
    bits = nearest.cast("i32") - ((rounded > size) & (size < 2.0**128)).to("i32")
    if block.tile.sums is F16:
        bits, sign = _rounded_to_half(bits, rounded.ne(size)), 1 << 15
    else:
        bits, sign = bits & -1 << 23 - rule.result_bits, _SIGN
    return exact.ne(exact).select(sign - 1, _without_negative_zero(bits, sign))


def _sum_floats(r: Routine, block: _Block, count: int, bits: Expr) -> Expr:
    in_halves = block.tile.sums is F16
    c = bits.to("i16").cast("half").to("float") if in_halves else bits.cast("float")
    size = c.cast("i32") & _SIGN - 1
    own = ((size >> 23) - 127).max(-14 if in_halves else -126)
    e = block.exponent(count).max(size.eq(0).select(_NONE.zero, own))
    if block.tile.scale:
        return _in_doubles(r, block, count, c, e)
    quick, unfit = _in_floats(r, block, count, c, e)
    result = r.variable(quick)
    with r.when(unfit.reduce("or"), likely=False):
        result.set(_in_doubles(r, block, count, c, e))
    return result.get()


def _sum_integers(r: Routine, block: _Block, count: int, c: Expr) -> Expr:
    tile, pairs = block.tile, map(block.factors, range(count))
    if tile.combine is Combine.MUL:  # 256 products of bytes are exact in a float
        sums = [r.const(vector_of("float", c.count), 0)] * 4
        for n, (x, y) in enumerate(pairs):
            sums[n % 4] = r.intrinsic("fma", x.type, x, y, sums[n % 4])
        exact = sums[0] + sums[1] + (sums[2] + sums[3])
        total = r.let(c.type, f"fptosi {exact} to {c.type}")
    else:
        both = (x & y if tile.combine is Combine.AND else x ^ y for x, y in pairs)
        total = reduce(Expr.__add__, (r.intrinsic("ctpop", c.type, x) for x in both))
    return r.intrinsic("sadd.sat", c.type, c, total) if tile.saturate else c + total


@subroutine
def accumulate(
    r: Routine, panels: tuple[Panel, Panel], left: Expr, right: Expr, rows: Expr | int,
    d: Expr, pitch: Expr | int, upper: Expr | int, layouts: Expr | None = None,
) -> None:  # fmt: skip
    """Adds the products to so many rows of D, whose second 8 columns are `upper` bytes on.

    `layouts` has 8 bytes for each row of a sparse A.
    """
    tile, kept = panels[0].tile, panels[0].numbers
    count = kept if tile.sums is I32 else min(kept, tile.rule.block)
    add = _sum_integers if tile.sums is I32 else _sum_floats
    with r.loop(r.index(kept), step=count) as start, r.loop(r.index(rows)) as row:
        first = d + row * r.index(pitch)
        places = [first, first + upper][: panels[1].lines // 8]
        layout = None if layouts is None else (layouts + row * 8).load("i64")
        block = _Block(panels, left, right, row, start, layout)
        sums = add(r, block, count, joined([place.load("<8 x i32>") for place in places]))
        for n, place in enumerate(places):
            place.store(sums.shuffle(range(8 * n, 8 * n + 8)))
