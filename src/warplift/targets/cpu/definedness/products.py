"""Carries definedness through the products of warpgroups and of tensor memory.

An element of D is undefined if its row of A is, or its column of B, or what it is added to. Each
word of the accumulators, and each cell of tensor memory, has a tag that also names its bytes.
"""

from __future__ import annotations

from warplift.instrument.definedness.ops import BYTES, COMPUTED, SCRATCH, SOLID
from warplift.ir import ops
from warplift.ir.ops import TMEM_LANES, TmemKind, TmemProduct, TmemSpread
from warplift.ir.types import F16
from warplift.targets.cpu.abi import LANES, TENSOR_HEADER
from warplift.targets.cpu.definedness.routines import (
    define,
    examine,
    in_shared,
    mirrors,
    mirrors_lanes,
    new_tag,
    own_area,
)
from warplift.targets.cpu.native import tensor_memory as tmem
from warplift.targets.cpu.native import tensor_memory_products as products
from warplift.targets.cpu.native.builder import Expr, Operand, vector_of
from warplift.targets.cpu.native.descriptors import (
    Descriptor,
    blackwell_descriptor,
    each_chunk,
    hopper_descriptor,
)
from warplift.targets.cpu.native.routine import Routine, Row, subroutine
from warplift.targets.cpu.native.tensor_memory import LANE_BYTES, QUARTERS
from warplift.targets.cpu.shadow_memory import CHUNK, Area
from warplift.targets.cpu.warpgroups import MULTIPLY, SLOT_BYTES, InPlace

_ROW_BYTES = 32  # of A
_MOST_LINES = 256
_WARP = vector_of("i32", LANES)


def _graver(x: Expr, y: Operand) -> Expr:
    x, y = x.code.alike(x, y)
    return x.code.intrinsic("umax", x.type, x, y)


def _spoiled(tags: Expr, bytes_: int = BYTES) -> Expr:
    return tags.ne(0).select(tags & ~BYTES | COMPUTED | bytes_, 0)


def _joined(x: Expr, y: Expr) -> Expr:
    return _graver(x, y) | (x | y) & BYTES


@subroutine
def _mark_lines(r: Routine, area: Area, site: Expr, tags: Expr, *shape: Expr) -> None:
    """Sets a tag for each line of a matrix in shared memory. `used` bytes of a chunk count."""
    lines, size, element, transposed, first, used, *fields = shape
    tags.clear(4 * lines)

    def mark(line: Expr, tag: Expr) -> None:
        place = tags + 4 * line
        place.store(_graver(place.load("i32"), tag))

    with each_chunk(r, Descriptor(*fields), lines, size, element, transposed, first) as chunk:
        row, column, offset = chunk
        mask, tag = examine(r, area, site, in_shared(r, offset), used)
        with r.when(tag.ne(0), likely=False), r.either(transposed) as (across, along):
            with across, r.set_bits(mask.ne(0).cast("i16").to("i32")) as byte:
                mark(((column + byte) // element).umin(_MOST_LINES), tag)
            with along:
                mark(row, tag)


def _lines(r: Routine, area: Area, site: Expr, matrix: Descriptor, *shape: Operand) -> Expr:
    """`shape` is as for `read_matrix`, and then how many bytes of each chunk are elements."""
    tags = r.scratch(4 * (_MOST_LINES + 1))
    types = "i32", "i32", "i32", "i1", "i32", "i32"
    given = [x if isinstance(x, Expr) else r.const(type, x) for type, x in zip(types, shape)]
    _mark_lines(r, area, site, tags, *given, *matrix)
    return tags


@mirrors(MULTIPLY)
def _multiply_rows(
    r: Routine, area: Area, site: Expr, attr: InPlace, operands: list[Row], _: object
) -> None:
    form, (origin, adds, slots, upper, lower, *descriptors) = attr.product, operands
    *left, right = (hopper_descriptor(r, each.at(0), origin.at(0)) for each in descriptors)
    rows = [upper.load(), lower.load()]
    if left:
        tags = _lines(
            r, area, site, left[0], 16, _ROW_BYTES, 2, form.transpose_a, (r.warp & 3) * 16, CHUNK
        )
        halves = [(tags + 32 * n).load("<8 x i32>") for n in range(2)]
        rows = [_graver(x, y.shuffle([n // 4 for n in range(LANES)])) for x, y in zip(rows, halves)]
    size = _ROW_BYTES << form.sparse
    columns = _lines(r, area, site, right, form.n, size, 2, form.transpose_b, 0, CHUNK)
    with r.loop(form.n // 4) as square:
        row = (square & 1).eq(0).select(rows[0], rows[1])
        eight = (columns + (square >> 1) * 32).load("<8 x i32>")
        pair = [
            _graver(row, eight.shuffle([n % 4 * 2 + odd for n in range(LANES)])) for odd in (0, 1)
        ]
        if form.sums is F16:
            words = [_joined(_spoiled(pair[0], 0x3), _spoiled(pair[1], 0xC))]
        else:
            words = list(map(_spoiled, pair))
        for n, word in enumerate(words):
            place = slots.at(0).to("ptr") + (square * len(words) + n) * SLOT_BYTES
            place.store(_joined(word, adds.at(0).select(place.load(_WARP), 0)))


# Tensor memory


def _tags_of(r: Routine, area: Area, cell: Expr) -> Expr:
    distance = own_area(r, area).to("i64") - r.tensor_memory().to("i64")
    return cell + (distance + (area.tensor_memory_at - TENSOR_HEADER))


@mirrors(ops.TMEM_ALLOCATE)
def _allocate(
    r: Routine, area: Area, site: Expr, _: object, operands: list[Row], __: object
) -> None:
    target, columns = (row.at(r.lane) for row in operands)
    define(r, area, in_shared(r, target), r.const("i32", 4))
    corner = tmem.cells(r, r.rank, r.shared(target, 4).load("i32"), TMEM_LANES, columns)
    unwritten = new_tag(r, area, site, r.const("i64", 0)) | SCRATCH | SOLID | BYTES
    with r.loop(TMEM_LANES) as lane, r.loop(columns, step=LANES) as column:
        (_tags_of(r, area, corner) + (lane * LANE_BYTES + 4 * column)).store(unwritten.splat(LANES))


def _low_half(tag: Expr) -> Expr:
    return (tag & 3).ne(0).select(tag & ~0xC, 0)


def _high_half(tag: Expr) -> Expr:
    return _low_half(tag & ~BYTES | tag.field(2, 2))


@mirrors(ops.TMEM_LOAD, ops.TMEM_STORE)
def _move(
    r: Routine,
    area: Area,
    site: Expr,
    form: ops.TmemLoad | ops.TmemStore,
    given: list[Row],
    results: list[Row],
) -> None:
    """A packed register has the low halves of two cells."""
    lower, upper = (_tags_of(r, area, x) for x in tmem.find_corners(r, form, given[0].at(r.lane)))
    with r.loop(LANES) as thread, r.loop(form.registers) as register:
        lane, column = tmem.register_place(form.shape, thread, register)
        cell = (thread < LANES // 2).select(lower, upper)
        cell += lane * LANE_BYTES + column * (4 << form.packed)
        held = (results or given[1:])[0].pointer + (register * LANES + thread) * 4
        if results and form.packed:
            low, high = (_low_half((cell + at).load("i32")) for at in (0, 4))
            held.store(_joined(low, high & ~BYTES | (high & 3) << 2))
        elif results:
            held.store(cell.load("i32"))
        elif form.packed:
            cell.store(_low_half(held.load("i32")))
            (cell + 4).store(_high_half(held.load("i32")))
        else:
            cell.store(held.load("i32"))


@mirrors_lanes(ops.TMEM_SHIFT)
def _shift(r: Routine, area: Area, site: Expr, group: ops.CtaGroup, address: Expr) -> None:
    first = tmem.first_block(r, group.pair)
    with r.loop(first + (1 + group.pair), first) as rank, r.loop(TMEM_LANES, step=LANES) as lane:
        corner = tmem.cells(r, rank, address, TMEM_LANES, tmem.SHIFTED_BYTES // 4)
        tmem.shift_quarter(r, _tags_of(r, area, corner) + lane * LANE_BYTES)


@mirrors_lanes(ops.TMEM_COPY)
def _copy(r: Routine, area: Area, site: Expr, form: ops.TmemCopy, *operands: Expr) -> None:
    """Packed elements are spread over their chunk, and so is whatever is undefined in them."""
    origin, address, descriptor = operands
    rows, bits = map(int, form.spread.partition("b")[0].split("x"))
    size, step = bits // 8, LANES if form.spread is TmemSpread.FOUR_ROWS else 1
    source, first = r.scratch(rows * size), tmem.first_block(r, form.pair)
    with r.loop(first + (1 + form.pair), first) as rank:
        matrix = blackwell_descriptor(r, descriptor, r.in_block(origin, rank))
        with each_chunk(r, matrix, rows, size) as (row, column, offset):
            mask, tag = examine(r, area, site, in_shared(r, offset), r.const("i32", 2 * form.bits))
            bytes_ = mask.eq(-1).cast("<4 x i4>").to("i32")
            if form.bits < 8:
                bytes_ = tag.ne(0).select(BYTES, 0).splat(4)
            (source + (row * size + column)).store(bytes_.ne(0).select(bytes_ | tag, 0))
        target = _tags_of(r, area, tmem.cells(r, rank, address, TMEM_LANES - step + 1, size // 4))
        with r.loop(TMEM_LANES, step=step) as lane:
            tags = source + tmem.source_row(form.spread, lane) * size
            (target + lane * LANE_BYTES).store(tags.load(vector_of("i8", size)))


def _factor(
    r: Routine,
    area: Area,
    site: Expr,
    kind: TmemKind,
    x: products.Operands,
    side: int,
    *where: Expr,
) -> Expr:
    """The tags of so many lines of A or B, from the first, in the block with a rank."""
    rank, first, lines = where
    code = x.descriptor.field(products.FORMAT_AT[side], 3)
    element, used = r.const("i32", 1), r.const("i32", CHUNK)
    if kind is TmemKind.F16:
        element = code.eq(2).select(4, 2)
    elif kind in (TmemKind.F8F6F4, TmemKind.MXF8F6F4):  # those of 6 and of 4 bits are padded
        used = (code < 3).select(CHUNK, code.eq(5).select(8, 12))
    size = _ROW_BYTES << (x.descriptor.field(products.SPARSE_AT, 1) & side)
    matrix = blackwell_descriptor(r, (x.a, x.b)[side], r.in_block(x.origin, rank))
    transposed = x.flag(products.TRANSPOSE_AT[side])
    return _lines(r, area, site, matrix, lines, size, element, transposed, first, used)


def _scale(
    r: Routine, area: Area, x: products.Operands, side: int, cells: Expr, line: Expr
) -> Expr:
    tag = (_tags_of(r, area, cells) + (line % LANES * LANE_BYTES + line // LANES * 4)).load("i32")
    return (tag >> x.descriptor.field(products.SCALE_BYTE_AT[side], 2) & 1).ne(0).select(tag, 0)


@mirrors_lanes(ops.TMEM_MMA)
def _multiply_cells(r: Routine, area: Area, site: Expr, form: TmemProduct, *operands: Expr) -> None:
    x, first = (
        products.Operands._make((*operands[:7], operands[7:])),
        tmem.first_block(r, form.pair),
    )
    rows = x.descriptor.field(products.M_AT, 5) * 16 >> form.pair
    height = r.const("i32", LANES) if form.weight_stationary or form.pair else rows // QUARTERS
    share, groups, columns = x.n >> form.pair, rows // height, r.scratch(4 * _MOST_LINES)
    width = x.n * groups // QUARTERS
    columns.clear(4 * x.n)
    if not (form.weight_stationary and form.masked):  # there a mask moves B and blanks some of it
        for n in range(1 + form.pair):
            tags = _factor(r, area, site, form.kind, x, 1, first + n, r.const("i32", 0), share)
            (columns + 4 * n * share).copy_from(tags, 4 * share)
    with r.loop(first + (1 + form.pair), first) as rank, r.loop(QUARTERS) as number:
        top, left = number % groups * height, number // groups * width
        quarter = products.Quarter(rank, number, top, height, left, width)
        _multiply_quarter(r, area, site, form, x, quarter, columns + 4 * left)


def _multiply_quarter(
    r: Routine,
    area: Area,
    site: Expr,
    form: TmemProduct,
    x: products.Operands,
    quarter: products.Quarter,
    columns: Expr,
) -> None:
    d = _tags_of(r, area, quarter.cells(r, x.d, quarter.rows, quarter.columns))
    if form.a_in_tmem:
        a = _tags_of(r, area, quarter.cells(r, x.a, quarter.rows, _ROW_BYTES // 4))
    else:
        a = _factor(r, area, site, form.kind, x, 0, quarter.rank, quarter.top, quarter.rows)
    own = r.scratch(4 * _MOST_LINES)
    own.copy_from(columns, 4 * quarter.columns)
    if form.kind.is_scaled:
        left, right = (quarter.cells(r, at, LANES, 1) for at in x.last)
        with r.loop(quarter.columns) as n:
            place = own + 4 * n
            place.store(_graver(place.load("i32"), _scale(r, area, x, 1, right, n)))
    with products.keeping_masked_lanes(r, form, x, quarter, d), r.loop(quarter.rows) as row:
        if form.a_in_tmem:
            tag = (a + row * LANE_BYTES).load("<8 x i32>").reduce("umax")
        else:
            tag = (a + 4 * row).load("i32")
        if form.kind.is_scaled:
            tag = _graver(tag, _scale(r, area, x, 0, left, quarter.top + row))
        with r.loop(quarter.columns, step=8) as column:
            place, tags = d + (row * LANE_BYTES + 4 * column), (own + 4 * column).load("<8 x i32>")
            old = x.adds.select(place.load("<8 x i32>"), 0)
            place.store(_spoiled(_graver(_graver(tags, tag), old)))
    if form.shifts_a:
        tmem.shift_quarter(r, a)
