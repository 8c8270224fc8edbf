"""Expansions of the tensor cores' products: each lane gathers its rows and columns by shuffles.

Integer sums are exact. An f64 sum starts from C and takes one fma for each k in turn. Other floats
are summed as the product's generation of tensor cores does.

Registers are unpacked before they are shuffled, and products in one block that have a factor in
common share both steps.
"""

from collections.abc import Iterable, Sequence

from warplift.ir import matrix, ops
from warplift.ir.builder import Builder, Rules, float_const
from warplift.ir.core import ZERO, Value, const
from warplift.ir.op import OPS
from warplift.ir.ops import MINIFLOATS, Cores, FloatMode, Format, Major, Product, QuadProduct
from warplift.ir.types import F16, F32, F64, I32, I64, VOID, Type
from warplift.numerics.tensor_cores import sparse_unit, summation
from warplift.passes.legalize.lowering import float_sums
from warplift.passes.legalize.lowering.narrow import NARROW, TF32_MASK, decode
from warplift.passes.legalize.lowering.stochastic import STOCHASTIC
from warplift.passes.legalize.lowering.tiles import TILES
from warplift.passes.legalize.lowering.warp import Warp

MATRIX: Rules = TILES.then(NARROW).then(STOCHASTIC)


def _widened(b: Builder, registers: Iterable[Value]) -> list[Value]:
    elements = [x for register in registers for x in b.elements(register)]
    return [b.fconvert(x, F32) if x.type.bits == 16 else x for x in elements]


def _results(b: Builder, sums: list[Value], type: Type) -> Value:
    if type is F16:
        halves = [b.fconvert(x, F16) for x in sums]
        sums = [b.vector(pair) for pair in zip(halves[::2], halves[1::2])]
    return b.emit(ops.OUTPUTS, VOID, *sums)


def _unpack(b: Builder, form: Product, register: Value, element: Format) -> list[Value]:
    """A register's elements, as f32, f64 or i32. Single bits stay 32 to a word."""
    bits = form.bits
    if element is Format.TF32:
        return [b.cast(b.and_(b.bits(register), TF32_MASK), F32)]
    if element in MINIFLOATS:
        padding = 2 if element is Format.E2M1 and bits == 8 else 0  # in the middle of its byte
        return [decode(b, b.lshr(register, n), element) for n in range(padding, 32, bits)]
    if bits in (4, 8):
        extend = b.ashr if element in (Format.S8, Format.S4) else b.lshr
        return [extend(b.shl(register, 32 - bits - n), 32 - bits) for n in range(0, 32, bits)]
    return _widened(b, [register])


def _line(
    warp: Warp, form: Product, registers: Sequence[Value], element: Format, group: Value
) -> list[Value]:
    """The whole row of A, or column of B, that a group of four lanes holds."""
    b, sources, line = warp.b, [warp.lane_at(group, place) for place in range(4)], []
    for register in registers:
        elements = _unpack(b, form, register, element)
        if form.sums in (F16, F32):
            own = None if form.packed else element
            elements = [float_sums.as_word(b, x, own) for x in elements]
        line += [warp.read(x, source) for source in sources for x in elements]
    return line


def _factors(
    warp: Warp, form: Product, words: list[Value], scales: list[Value], group: Value, half: int = -1
) -> list[float_sums.Factor]:
    """A line's floats, with their scales. It is a column of B, or in this `half` of A's rows."""
    b = warp.b
    factors = [float_sums.from_word(b, word) for word in words]
    if form.scaling is None:
        return factors
    (format, count), (byte, lanes) = form.scaling, (b.resize(x, I32) for x in scales[1:])
    place = b.and_(lanes if half < 0 else b.add(b.shl(lanes, 1), half), 3)
    held = warp.read(scales[0], warp.lane_at(group, place))
    held, share = b.lshr(held, b.shl(b.and_(byte, 4 - count), 3)), len(factors) // count
    codes = [b.and_(b.lshr(held, 8 * n), 255) for n in range(count)]
    return [float_sums.scaled(b, x, codes[n // share], format) for n, x in enumerate(factors)]


def _partners(
    warp: Warp, form: Product, layout: Value, half: int, column: list[Value]
) -> list[Value]:
    """The elements of B's column that meet those kept in a sparse A's row g + 8 * `half`.

    Of every four units in the row two are kept, and two bits of `layout` place each of them.
    """
    b, bits, unit = warp.b, form.bits, sparse_unit(form.bits)
    lanes = form.k * bits // unit // 16  # how many of each four hold the layout
    found = []
    for start in range(0, form.k // 2 * bits, bits):
        slot, within = divmod(start, unit)
        if unit == 16:
            place, shift = slot // 8, 16 * half + 2 * (slot % 8)
        else:
            place, shift = 2 * (slot // 16) + half, 2 * (slot % 16)
        word = warp.read(layout, warp.lane_at(warp.group, (form.selector * lanes + place) % 4))
        options = [column[((slot // 2 * 4 + n) * unit + within) // bits] for n in range(4)]
        found.append(warp.choose(options, b.lshr(word, shift)))
    return found


def _dot(b: Builder, form: Product, pairs: Iterable[tuple[Value, Value]], start: Value) -> Value:
    if form.sums is F64:
        for x, y in pairs:
            start = b.fma(x, y, start, FloatMode(form.rounding))
        return start
    combine, total = OPS[form.combine], ZERO
    for x, y in pairs:
        term = b.binary(combine, x, y)
        total = b.add(total, term if combine is ops.MUL else b.unary(ops.POPCOUNT, term))
    if not form.saturate:
        return b.add(start, total)
    exact = b.add(b.resize(start, I64, signed=True), b.resize(total, I64, signed=True))
    return b.low(b.binary(ops.SMAX, b.binary(ops.SMIN, exact, I32.sign_bit - 1), -I32.sign_bit))


@MATRIX.on(ops.MMA)
def _multiply(b: Builder, value: Value) -> Value:
    warp, form = Warp(b), value.attr_as(Product)
    left, right, addends, layout, scales_a, scales_b = matrix.split_operands(form, value.args)
    halves, starts, sums = form.m // 8, iter(_widened(b, addends)), []
    groups = [b.add(b.shl(warp.place, 1), n) for n in range(2)]
    columns = [_line(warp, form, right, form.b, group) for group in groups]
    for half in range(halves):
        row = _line(warp, form, left[half::halves], form.a, warp.group)
        for group, column in zip(groups, columns):
            if layout:
                column = _partners(warp, form, layout[0], half, column)
            if form.sums not in (F16, F32):
                sums.append(_dot(b, form, zip(row, column), next(starts)))
                continue
            xs = _factors(warp, form, row, scales_a, warp.group, half)
            pairs = list(zip(xs, _factors(warp, form, column, scales_b, group)))
            rule = summation(form.cores or Cores.AMPERE, form.a, form.sums, form.packed)
            sums.append(float_sums.dot(b, rule, pairs, next(starts), form.sums, form.sums))
    return _results(b, sums, form.sums)


def _quad_line(warp: Warp, elements: list[Value], index: Value, whole: bool) -> list[Value]:
    """A row of A or a column of B. A lane holds a `whole` one, or else one element of four."""
    b = warp.b
    quad = b.or_(b.and_(warp.lane, 12), b.shl(b.and_(index, 4), 2))
    if whole:
        return [warp.read(x, b.or_(quad, b.and_(index, 3))) for x in elements]
    return [warp.choose([warp.read(x, b.or_(quad, k)) for x in elements], index) for k in range(4)]


def _dot_in_quads(
    b: Builder, form: QuadProduct, pairs: list[tuple[Value, Value]], c: Value
) -> Value:
    if not form.emulated:
        factors = [(float_sums.from_word(b, x), float_sums.from_word(b, y)) for x, y in pairs]
        return float_sums.dot(
            b, summation(Cores.VOLTA, Format.F16, form.d), factors, c, form.c, form.d
        )
    if form.d is F16:  # ptxas adds two products to each other, and then to the sum
        for first, second in zip(pairs[::2], pairs[1::2]):
            c = b.fadd(c, b.fma(*second, b.fmul(*first)))
        return c
    total = float_const(F32, 0)
    for x, y in pairs:
        total = b.fma(x, y, total)
    return b.fadd(c, total)


@MATRIX.on(ops.QUAD_MMA)
def _multiply_in_quads(b: Builder, value: Value) -> Value:
    warp, form, sums = Warp(b), value.attr_as(QuadProduct), []
    left, right, addends, *_ = (_widened(b, x) for x in matrix.split_operands(form, value.args))
    if not form.emulated:
        left, right = ([float_sums.as_word(b, x, Format.F16) for x in xs] for xs in (left, right))
    lane, upper = warp.lane, b.lshr(b.and_(warp.lane, 16), 2)
    for n in range(8):
        # In f16 a lane holds a row. In f32, lanes 2 apart each hold half of both their rows.
        holder, column, total = lane, const(I32, n), addends[n]
        if form.d is F32:
            holder, column = b.or_(b.and_(lane, ~2), n & 2), b.or_(b.and_(lane, 2), n & 5)
        if form.d is not form.c:
            options = [warp.read(addends[n & 5 | other], holder) for other in (0, 2)]
            total = warp.choose(options, b.lshr(lane, 1))
        row = _quad_line(warp, left, b.or_(b.and_(holder, 3), upper), form.a is Major.ROW)
        pairs = zip(row, _quad_line(warp, right, column, form.b is Major.COLUMN))
        sums.append(_dot_in_quads(b, form, list(pairs), total))
    return _results(b, sums, form.d)
