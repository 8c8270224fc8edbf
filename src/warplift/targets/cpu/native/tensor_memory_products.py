"""The products that work in tensor memory, a quarter of its lanes at a time.

A block has all of A's rows, or half of a pair's, and a quarter takes 32 of them. If that leaves
quarters over, they share the columns out; but some forms give each quarter 16 rows instead. Of a
pair, each block's shared memory has half of B's columns, and both use all.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.ops import Cores, Format, TmemKind, TmemProduct
from warplift.ir.types import F16, F32, I32
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.descriptors import blackwell_descriptor, read_matrix
from warplift.targets.cpu.native.routine import Routine, per_lane, specialises, subroutine
from warplift.targets.cpu.native.tensor_cores import Factor, Tile, multiply
from warplift.targets.cpu.native.tensor_memory import (
    LANE_BYTES,
    QUARTERS,
    cells,
    first_block,
    lane_of,
    shift_quarter,
    touched_cells,
    unpack_chunks,
)

_ROW_BYTES = 32  # of A, and of B unless A is sparse
_MOST_COLUMNS = 256

# Where each field of an instruction descriptor starts. Those of two matrices are for A and B.
SPARSE_AT, SATURATE_AT, SUMS_AT, N_AT, SCALE_TYPE_AT, M_AT, LONG_AT = 2, 3, 4, 17, 23, 24, 31
FORMAT_AT, NEGATE_AT, TRANSPOSE_AT, SCALE_BYTE_AT = (7, 10), (13, 14), (15, 16), (29, 4)
_RESERVED, _RESERVED_IF_SCALED = 1 << 6 | 1 << 23 | 1 << 29, 1 << 3 | 1 << 6 | 1 << LONG_AT

_SUM_CODES = {F16: 0, F32: 1, I32: 2}
_FLOATS = {0: Format.F16, 1: Format.BF16, 2: Format.TF32}
_MINIFLOATS = {0: Format.E4M3, 1: Format.E5M2, 3: Format.E2M3, 4: Format.E3M2, 5: Format.E2M1}
_INTEGERS = {0: Format.U8, 1: Format.S8}
_PACKED = {1: Format.E2M1}


class _Case(NamedTuple):
    """A way to multiply, for the descriptors that have `bits` under `mask` and these formats."""

    mask: int
    bits: int
    codes: tuple[tuple[int, ...], ...]  # of the tile's formats, for A and for B
    tile: Tile


class _Plan(NamedTuple):
    form: TmemProduct
    cases: tuple[_Case, ...]


def _tiles(kind: TmemKind) -> Iterator[tuple[dict[int, Format], Tile]]:
    """The dense tiles of a kind, each with the formats that it takes."""
    tile = Tile(Cores.BLACKWELL, _ROW_BYTES, (), (), F32)
    if kind is TmemKind.F16:
        for code, format in _FLOATS.items():
            yield {code: format}, tile._replace(k=8 * _ROW_BYTES // format.padded_bits)
        yield {0: Format.F16}, tile._replace(k=16, sums=F16)
    elif kind is TmemKind.F8F6F4:
        yield from ((_MINIFLOATS, tile._replace(sums=sums)) for sums in (F32, F16))
    elif kind is TmemKind.I8:
        yield from ((_INTEGERS, tile._replace(sums=I32, saturate=each)) for each in (False, True))
    elif kind is TmemKind.MXF8F6F4:
        yield _MINIFLOATS, tile._replace(scale=Format.UE8M0)
    else:
        tile = tile._replace(k=2 * _ROW_BYTES, packed=True, scale=Format.UE8M0)
        if kind is TmemKind.MXF4NVF4:
            tile = tile._replace(scale_block=16)
            yield _PACKED, tile._replace(scale=Format.UE4M3)
        yield _PACKED, tile


def _cases(kind: TmemKind) -> Iterator[_Case]:
    for formats, dense in _tiles(kind):
        if dense.scale:
            mask = _RESERVED_IF_SCALED | 1 << SCALE_TYPE_AT
            bits = (dense.scale is Format.UE8M0) << SCALE_TYPE_AT
        else:
            mask = _RESERVED | 3 << SUMS_AT | 1 << SATURATE_AT
            bits = _SUM_CODES[dense.sums] << SUMS_AT | dense.saturate << SATURATE_AT
        if dense.sums is I32:
            mask |= 3 << NEGATE_AT[0]
        each, codes = tuple(formats.values()), (tuple(formats),) * 2
        for sparse in (False, True):
            sizes = {"k": dense.k << sparse, "scale_block": dense.scale_block << sparse}
            tile = dense._replace(a=each, b=each, sparse=sparse, **sizes)  # type: ignore[arg-type]
            yield _Case(mask | 1 << SPARSE_AT, bits | sparse << SPARSE_AT, codes, tile)


@specialises(ops.TMEM_MMA)
def _plan(product: Value) -> _Plan:
    """Each tile takes long to compile, so those that a constant descriptor rules out are left."""
    form, descriptor = product.attr_as(TmemProduct), product.args[4]
    if descriptor.op is not ops.CONST:
        return _Plan(form, tuple(_cases(form.kind)))
    a, b = (descriptor.imm >> at & 7 for at in FORMAT_AT)
    for mask, bits, (codes, _), tile in _cases(form.kind):
        if descriptor.imm & mask == bits and a in codes and b in codes:
            tile = tile._replace(a=(tile.a[codes.index(a)],), b=(tile.b[codes.index(b)],))
            return _Plan(form, (_Case(mask, bits, ((a,), (b,)), tile),))
    return _Plan(form, ())


class Operands(NamedTuple):
    origin: Expr
    d: Expr
    a: Expr
    b: Expr
    descriptor: Expr
    metadata: Expr
    adds: Expr
    last: tuple[Expr, ...]

    @property
    def n(self) -> Expr:
        return self.descriptor.field(N_AT, 6) * 8

    def flag(self, at: int) -> Expr:
        return self.descriptor.field(at, 1).ne(0)


class Quarter(NamedTuple):
    """The part of D that it has."""

    rank: Expr
    number: Expr
    top: Expr  # among the block's rows
    rows: Expr
    left: Expr
    columns: Expr

    def cells(self, r: Routine, address: Expr, lanes: Expr | int, columns: Expr | int) -> Expr:
        fits = (lane_of(address) + lanes).ule(LANES) & (lane_of(address) % 16).eq(0)
        r.trap_unless(fits, "a product cannot start at the lane of {:#x}", address)
        return cells(r, self.rank, address + (self.number * LANES << 16), lanes, columns)


@per_lane(ops.TMEM_MMA)
def _start(r: Routine, plan: _Plan, *operands: Expr) -> None:
    descriptor, known = operands[4], r.const("i1", 0)
    if plan.form.kind.is_scaled:
        r.trap_unless(descriptor.field(LONG_AT, 1).eq(0), "a product with k = 96 is not supported")
    for case in plan.cases:
        fits = (descriptor & case.mask).eq(case.bits)
        for at, codes in zip(FORMAT_AT, case.codes):
            fits &= (sum(1 << code for code in codes) >> descriptor.field(at, 3) & 1).ne(0)
        with r.when(fits):
            _multiply(r, plan.form, case, *operands)
        known |= fits
    reason = f"the instruction descriptor {{:#x}} is not one of kind {plan.form.kind}"
    r.trap_unless(known, reason, descriptor)


def _rows(r: Routine, form: TmemProduct, tile: Tile, x: Operands) -> tuple[Expr, Expr]:
    """Checks the shape. Gives the rows of a block, and those of a quarter."""
    rows, n = x.descriptor.field(M_AT, 5) * 16 >> form.pair, x.n
    if form.weight_stationary:
        valid = (rows.eq(32) | rows.eq(64) | rows.eq(128)) & (n.eq(64) | n.eq(128) | n.eq(256))
    else:
        valid = rows.eq(128) | (rows.eq(64) & int(form.pair or not tile.scale))
        valid &= (n - 1).ult(_MOST_COLUMNS) & (n % (8 << form.pair)).eq(0)
    r.trap_unless(valid, "the instruction descriptor {:#x} has no valid shape", x.descriptor)
    if form.shifts_a:
        r.trap_unless(rows.eq(128), "shifting A is not supported with 64 rows to a block")
    if tile.sparse and not form.weight_stationary:
        r.trap_unless(rows.eq(128), "a sparse A is not supported with 64 rows to a block")
    halves = not (form.weight_stationary or form.pair)
    return rows, rows // QUARTERS if halves else r.const("i32", LANES)


@subroutine
def _multiply(r: Routine, form: TmemProduct, case: _Case, *operands: Expr) -> None:
    x, tile = Operands._make((*operands[:7], operands[7:])), case.tile
    (rows, height), first = _rows(r, form, tile, x), first_block(r, form.pair)
    share, groups = x.n >> form.pair, rows // height
    width = x.n * groups // QUARTERS
    halves = [_right(r, form, case, x, first + n, width) for n in range(1 + form.pair)]
    with r.loop(first + len(halves), first) as rank, r.loop(QUARTERS) as number:
        top, left = number % groups * height, number // groups * width
        quarter = Quarter(rank, number, top, height, left, width)
        a, d = _left(r, form, case, x, quarter), quarter.cells(r, x.d, height, width)
        touched_cells(r, rank, d, height, width, writes=True)
        scales = _right_scales(r, tile, x, quarter) if tile.scale else None
        with keeping_masked_lanes(r, form, x, quarter, d):
            _prepare_sums(r, form, tile, x, quarter, d)
            for n, b in enumerate(halves):
                start, end = left.max(share * n), (left + width).min(share * (n + 1))
                with r.when(start < end):
                    skipped = (start - share * n) * _line_step(b, tile)
                    own = None if scales is None else scales + (start - left) * 4
                    b = b._replace(address=b.address + skipped, scales=own)
                    multiply(r, tile, height, end - start, a, b, d + (start - left) * 4, LANE_BYTES)
        if form.shifts_a:
            shift_quarter(r, quarter.cells(r, x.a, LANES, _ROW_BYTES // 4))


# The factors


def _element_bytes(tile: Tile) -> int:
    return max(tile.bits // 8, 1)


def _line_step(factor: Factor, tile: Tile) -> Expr:
    assert isinstance(factor.transposed, Expr)
    return factor.transposed.select(_element_bytes(tile), factor.pitch)


def _factor(r: Routine, case: _Case, x: Operands, side: int, address: Expr, pitch: Expr) -> Factor:
    code, codes = x.descriptor.field(FORMAT_AT[side], 3), case.codes[side]
    index = r.listed("i32", [codes.index(n) if n in codes else 0 for n in range(8)])[code]
    flags = x.flag(TRANSPOSE_AT[side]), x.flag(NEGATE_AT[side])
    return Factor(address, pitch, *flags, index if len(codes) > 1 else 0)


def _format_bits(r: Routine, case: _Case, x: Operands, side: int) -> Expr | None:
    """The bits of an element, if it may have fewer than the byte that it is multiplied in."""
    formats = (case.tile.a, case.tile.b)[side]
    sizes = {
        code: ops.MINIFLOATS[format].bits
        for code, format in zip(case.codes[side], formats)
        if format in ops.MINIFLOATS and not case.tile.packed
    }
    if min(sizes.values(), default=8) == 8:
        return None
    return r.listed("i32", [sizes.get(n, 8) for n in range(8)])[
        x.descriptor.field(FORMAT_AT[side], 3)
    ]


def _from_shared(
    r: Routine, case: _Case, x: Operands, side: int, rank: Expr, first: Expr, lines: Expr
) -> Factor:
    tile, transposed = case.tile, x.flag(TRANSPOSE_AT[side])
    size, bits = _ROW_BYTES << (tile.sparse and side), _format_bits(r, case, x, side)
    narrow = r.const("i1", tile.packed) if bits is None else bits < 8
    r.trap_unless(~(narrow & transposed), "a transposed matrix of 4 or 6 bits is not supported")
    matrix = blackwell_descriptor(r, (x.a, x.b)[side], r.in_block(x.origin, rank))
    target = r.scratch((LANES, _MOST_COLUMNS)[side] * size)
    pitch = read_matrix(r, target, matrix, lines, size, _element_bytes(tile), transposed, first)
    if bits is not None:
        with r.when(narrow):
            unpack_chunks(r, target, lines * size, bits)
    return _factor(r, case, x, side, target, pitch)


def _right(
    r: Routine, form: TmemProduct, case: _Case, x: Operands, rank: Expr, width: Expr
) -> Factor:
    if not (form.weight_stationary and form.masked):
        return _from_shared(r, case, x, 1, rank, r.const("i32", 0), x.n >> form.pair)
    (mask,), element = x.last, _element_bytes(case.tile)

    def field(start: Expr | int, bits: int) -> Expr:
        return (mask >> r.index(start)).to("i32") & (1 << bits) - 1

    shift, zeros = field(56, 6), field(40, 8) + 1
    aligned = ~x.flag(TRANSPOSE_AT[1]) | (shift % 16).eq(0)
    r.trap_unless(aligned, "shifting a transposed B by {} columns is not supported", shift)
    b = _from_shared(r, case, x, 1, rank, shift, x.n)
    # The columns of each quarter alternate between a run of zeros and one that is used.
    period, step = zeros + field(48, 8) + 1, x.flag(TRANSPOSE_AT[1]).select(b.pitch, element)
    with r.when(field(39, 1).ne(0)), r.loop(x.n) as column:
        part = column // width
        start = field(part * 8, 8) + field(part + 32, 1).eq(0).select(zeros, 0)
        with r.when((start + column % width) % period < zeros):
            line = b.address + column * _line_step(b, case.tile)
            with r.loop(case.tile.k) as k:
                (line + k * step).store(r.const(f"i{8 * element}", 0))
    return b


def _left(r: Routine, form: TmemProduct, case: _Case, x: Operands, quarter: Quarter) -> Factor:
    if form.a_in_tmem:
        r.trap_unless(~x.flag(TRANSPOSE_AT[0]), "an A in tensor memory cannot be transposed")
        source = quarter.cells(r, x.a, quarter.rows, _ROW_BYTES // 4)
        touched_cells(r, quarter.rank, source, quarter.rows, _ROW_BYTES // 4)
        target, bits = r.scratch(LANES * _ROW_BYTES), _format_bits(r, case, x, 0)
        with r.loop(quarter.rows) as row:
            items = (source + row * LANE_BYTES).load(f"<{_ROW_BYTES} x i8>")
            if bits is not None:  # 4 bits lie where the first 4 of 6 would
                items >>= bits.eq(4).select(2, 0, "i8")
            (target + row * _ROW_BYTES).store(items)
        a = _factor(r, case, x, 0, target, r.const("i32", _ROW_BYTES))
    else:
        a = _from_shared(r, case, x, 0, quarter.rank, quarter.top, quarter.rows)
    if case.tile.scale:
        column = x.last[0] + quarter.top // LANES
        a = a._replace(scales=_scales(r, case.tile, x, 0, quarter, column, quarter.rows))
    return a._replace(layout=_metadata(r, case.tile, x, quarter)) if case.tile.sparse else a


def _right_scales(r: Routine, tile: Tile, x: Operands, quarter: Quarter) -> Expr:
    return _scales(r, tile, x, 1, quarter, x.last[1], quarter.columns)


def _scales(
    r: Routine, tile: Tile, x: Operands, side: int, quarter: Quarter, address: Expr, lines: Expr
) -> Expr:
    """A word for each line. Each quarter has its own copy, with 32 lines to a column."""
    byte = x.descriptor.field(SCALE_BYTE_AT[side], 2)
    aligned = (byte % (tile.k // tile.scale_block)).eq(0)
    r.trap_unless(aligned, "the scales of this kind cannot start at byte {}", byte)
    source = quarter.cells(r, address, LANES, columns := (lines + LANES - 1) // LANES)
    touched_cells(r, quarter.rank, source, lines.min(LANES), columns)
    target = r.scratch(4 * _MOST_COLUMNS)
    with r.loop(lines) as line:
        word = (source + (line % LANES * LANE_BYTES + line // LANES * 4)).load("i32")
        (target + line * 4).store(word >> byte * 8)
    return target


def _metadata(r: Routine, tile: Tile, x: Operands, quarter: Quarter) -> Expr:
    """Eight bytes for each row. Wide elements need four, and rows 8 apart then trade halves."""
    selector, wide, target = x.descriptor & 3, tile.bits > 8, r.scratch(8 * LANES)
    r.trap_unless(selector <= int(wide), "the sparsity selector {} is not supported", selector)
    source = quarter.cells(r, x.metadata + selector, LANES, 1 if wide else 2)
    touched_cells(r, quarter.rank, source, LANES, 1 if wide else 2)
    with r.loop(LANES) as row:
        if wide:
            place = source + ((row & ~8) * LANE_BYTES + (row >> 2 & 2))
            low, high = ((place + n * LANE_BYTES).load("i16").to("i64") for n in (0, 8))
            (target + row * 8).store(low | high << 16)
        else:
            (target + row * 8).store((source + row * LANE_BYTES).load("i64"))
    return target


# The sums


@contextmanager
def keeping_masked_lanes(
    r: Routine, form: TmemProduct, x: Operands, quarter: Quarter, d: Expr
) -> Iterator[None]:
    if form.weight_stationary or not form.masked:
        yield
        return
    index, mask = (quarter.rank & int(form.pair)) * QUARTERS + quarter.number, x.last[0]
    for number, word in enumerate(x.last[1:], 1):
        mask = index.eq(number).select(word, mask)
    mask = mask >> lane_of(x.d) & r.const("i32", -1) >> LANES - quarter.rows
    kept, size = r.scratch(LANES * _MOST_COLUMNS * 4), quarter.columns * 4
    with r.set_bits(mask) as row:
        (kept + row * size).copy_from(d + row * LANE_BYTES, size)
    yield
    with r.set_bits(mask) as row:
        (d + row * LANE_BYTES).copy_from(kept + row * size, size)


def _prepare_sums(
    r: Routine, form: TmemProduct, tile: Tile, x: Operands, quarter: Quarter, d: Expr
) -> None:
    with r.when(~x.adds), r.loop(quarter.rows) as row:
        (d + row * LANE_BYTES).clear(quarter.columns * 4)
    if not form.d_shift:
        return
    with r.loop(quarter.rows) as row, r.loop(quarter.columns, step=8) as column:
        place = d + (row * LANE_BYTES + column * 4)
        words = place.load("<8 x i32>")
        old = words.to("i16").cast("half").to("float") if tile.sums is F16 else words.cast("float")
        new = old * 2.0**-form.d_shift
        stored = new.to("half") if tile.sums is F16 else new
        # What the hardware keeps of a sum that this makes subnormal is not known.
        lost = (stored.to("float") * 2.0**form.d_shift).ne(old) & old.eq(old)
        r.trap_unless(~lost.reduce("or"), "scaling D so that it loses bits is not supported")
        place.store(stored.cast("i16").to("i32") if tile.sums is F16 else stored)
