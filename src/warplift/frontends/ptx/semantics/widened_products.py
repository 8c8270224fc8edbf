"""The fp8 products of sm_90 to sm_110, which have no instruction for them, in ptxas's own steps.

It widens the low half of each register to f16 and multiplies those, starting from zero; then does
the same with the high halves; and adds C last. Each step rounds, so the order shows in the result.
"""

from functools import reduce

from warplift.ir import matrix, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Value, const
from warplift.ir.ops import Format, Product
from warplift.ir.types import F16, I16, vector

_FP8 = (Format.E4M3, Format.E5M2)


def applies(form: Product, version: int) -> bool:
    return 90 <= version < 120 and form.a in _FP8 and form.b in _FP8 and not form.scaling


def product(b: Builder, form: Product, *operands: Value) -> list[Value]:
    rows, columns, addends, layout, *_ = matrix.split_operands(form, operands)
    step = form._replace(k=form.k // 2, a=Format.F16, b=Format.F16, selector=0)
    sums = [const(type, 0) for type in form.d_registers]
    for half in range(2):
        left = [_widened(b, b.lshr(word, 16 * half), form.a) for word in rows]
        picked = [_partners(b, x, half) if form.sparse else b.lshr(x, 16 * half) for x in columns]
        right = [_widened(b, word, form.b) for word in picked]
        sums = matrix.product(b, step, *left, *right, *sums, *(_layout(b, x, half) for x in layout))
    return [b.fadd(total, addend) for total, addend in zip(sums, addends)]


def _widened(b: Builder, word: Value, format: Format) -> Value:
    return b.emit(ops.WIDEN, vector(F16, 2), b.resize(word, I16), attr=ops.Conversion(format))


def _partners(b: Builder, word: Value, half: int) -> Value:
    """Half a register of a sparse A meets a whole one of B, which two lanes then share."""
    lane = b.special(ops.Special.LANEID)
    whole = matrix.from_lane(b, word, b.or_(b.and_(lane, ~1), half))
    return b.lshr(whole, b.shl(b.and_(lane, 1), 4))


def _layout(b: Builder, word: Value, half: int) -> Value:
    """Every other nibble. In fp8 rows g and g + 8 have a lane each, and in f16 they share one."""
    lane = b.special(ops.Special.LANEID)
    first = b.or_(b.and_(lane, ~3), b.shl(b.and_(lane, 1), 1))
    rows = [matrix.from_lane(b, word, b.add(first, row)) for row in range(2)]
    nibbles = [b.and_(b.lshr(row, n), 15) for row in rows for n in range(4 * half, 32, 8)]
    return reduce(b.or_, [b.shl(nibble, 4 * n) for n, nibble in enumerate(nibbles)])
