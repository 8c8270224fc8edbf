"""One warp's 16 rows of a warpgroup's product. Its registers are set out as plain matrices."""

from collections.abc import Sequence

from warplift.ir.ops import Combine, Cores, Format, GroupProduct
from warplift.ir.types import F16
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.descriptors import hopper_descriptor, read_matrix
from warplift.targets.cpu.native.routine import Routine, Row, per_warp
from warplift.targets.cpu.native.tensor_cores import Factor, Tile, multiply
from warplift.targets.cpu.warpgroups import MULTIPLY, SLOT_BYTES, InPlace

_ROWS = 16
_ROW_BYTES = 32  # of A


@per_warp(MULTIPLY)
def multiply_rows(r: Routine, attr: InPlace, operands: list[Row], _: list[Row]) -> None:
    form, (origin, *factors, adds, slots) = attr.product, operands
    r.trap_unless(r.lanes.eq(-1), "a warpgroup's product needs all the lanes of each warp")
    *left, right = factors[: len(form.a_types) + 1]
    if form.a_in_registers:
        a = _from_registers(r, left)
    else:
        first = (r.warp & 3) * _ROWS
        a = _from_memory(r, origin, left[0], first, _ROWS, _ROW_BYTES, form.transpose_a)
    if form.sparse:
        a = a._replace(layout=_layout(r, form, factors[-1]))
    b = _from_memory(r, origin, right, 0, form.n, _ROW_BYTES << form.sparse, form.transpose_b)
    a, b = a._replace(negate=form.negate_a), b._replace(negate=form.negate_b)

    registers, sums = slots.at(0).to("ptr"), r.scratch(4 * _ROWS * form.n)
    with r.either(adds.at(0)) as (added, ignored):
        with added:
            _unpack_sums(r, form, registers, sums)
        with ignored:
            sums.clear(4 * _ROWS * form.n)
    combine = Combine.AND if form.a is Format.B1 else Combine.MUL
    tile = Tile(
        Cores.HOPPER, form.k, (form.a,), (form.b,), form.sums, combine, form.saturate, form.sparse
    )
    multiply(r, tile, _ROWS, form.n, a, b, sums, 4 * form.n)
    _pack_sums(r, form, sums, registers)


def _from_memory(
    r: Routine,
    origin: Row,
    descriptor: Row,
    first: Expr | int,
    lines: int,
    size: int,
    transposed: bool,
) -> Factor:
    """Only 16-bit elements can be transposed."""
    matrix, copy = hopper_descriptor(r, descriptor.at(0), origin.at(0)), r.scratch(lines * size)
    return Factor(copy, read_matrix(r, copy, matrix, lines, size, 2, transposed, first), transposed)


def _from_registers(r: Routine, registers: Sequence[Row]) -> Factor:
    """Each four lanes hold 16 bytes of a row."""
    copy = r.scratch(_ROWS * _ROW_BYTES)
    with r.loop(8) as group:
        for n, register in enumerate(registers):
            place = copy + ((group + 8 * (n % 2)) * _ROW_BYTES + 16 * (n // 2))
            place.copy_from(register.pointer + 16 * group, 16)
    return Factor(copy, _ROW_BYTES)


def _layout(r: Routine, form: GroupProduct, register: Row) -> Expr:
    """Where a sparse A's elements belong, in 8 bytes for each row."""
    layout = r.scratch(8 * _ROWS)
    with r.loop(_ROWS) as row:
        quad, half = 4 * (row & 7), row >> 3
        if form.a.padded_bits == 8:  # a lane has half of one row
            first, second = (register.at(quad + half + n).to("i64") for n in (0, 2))
            bits = first | second << 32
        else:  # a lane has half of both its rows
            pair = quad + 2 * form.selector
            first, second = (register.at(pair + n) >> 16 * half & 0xFFFF for n in (0, 1))
            bits = (first | second << 16).to("i64")
        (layout + 8 * row).store(bits)
    return layout


# The sums move in squares of 8 by 8, of which each lane has two neighbours in a row.


def _rows_of_square(form: GroupProduct, sums: Expr, square: Expr) -> list[Expr]:
    corner = sums + ((square & 1) * 8 * form.n + (square >> 1) * 8) * 4
    return [corner + 4 * form.n * row for row in range(8)]


def _unpack_sums(r: Routine, form: GroupProduct, registers: Expr, sums: Expr) -> None:
    with r.loop(form.n // 4) as square:
        for row, place in enumerate(_rows_of_square(form, sums, square)):
            if form.sums is F16:
                place.store(
                    (registers + square * SLOT_BYTES + 16 * row).load("<8 x i16>").to("i32")
                )
            else:
                even = registers + square * 2 * SLOT_BYTES + 16 * row
                odd = (even + SLOT_BYTES).load("<4 x i32>")
                place.store(even.load("<4 x i32>").shuffle([0, 4, 1, 5, 2, 6, 3, 7], odd))


def _pack_sums(r: Routine, form: GroupProduct, sums: Expr, registers: Expr) -> None:
    with r.loop(form.n // 4) as square:
        for row, place in enumerate(_rows_of_square(form, sums, square)):
            words = place.load("<8 x i32>")
            if form.sums is F16:
                (registers + square * SLOT_BYTES + 16 * row).store(words.to("i16"))
            else:
                even = registers + square * 2 * SLOT_BYTES + 16 * row
                even.store(words.shuffle([0, 2, 4, 6]))
                (even + SLOT_BYTES).store(words.shuffle([1, 3, 5, 7]))
