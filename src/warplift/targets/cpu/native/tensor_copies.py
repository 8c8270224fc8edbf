"""Copies boxes between a tensor and shared memory, a row at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from warplift.ir import ops
from warplift.ir.ops import BULK_UNIT, BulkType, BulkUpdate, TensorCopy
from warplift.numerics.tensor_map import Element
from warplift.targets.cpu.native.boxes import Box, Rows, find_box, find_map
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.bulk import UNIT, each_receiver, reduce
from warplift.targets.cpu.native.routine import Routine, per_lane, subroutine
from warplift.targets.cpu.native.watching import aim_at, touched

_LINE = 128  # bytes of shared memory; a box starts at a line, and a swizzle changes with each
_TF32_NAN = 0x7FFF_E000
_WORDS, _HALVES = (Element.U32, Element.S32), (Element.F16, Element.BF16)
_INTEGERS = (*_WORDS, Element.U64, Element.S64)
_REDUCIBLE = {
    BulkUpdate.ADD: (*_INTEGERS, *_HALVES, Element.F32, Element.F32_FTZ, Element.F64),
    **dict.fromkeys((BulkUpdate.MIN, BulkUpdate.MAX), (*_INTEGERS, *_HALVES)),
    **dict.fromkeys((BulkUpdate.INC, BulkUpdate.DEC), (Element.U32,)),
    **dict.fromkeys((BulkUpdate.AND, BulkUpdate.OR, BulkUpdate.XOR), _INTEGERS),
}


def _block(r: Routine, box: Box, offset: Expr) -> Expr:
    """The start of the shared memory that holds a box, so that offsets can be swizzled."""
    slack = box.rows.pattern | BULK_UNIT - 1  # the last row may be swizzled past its end
    size = box.height * box.rows.pitch + slack & ~slack
    return r.shared(offset, size, align=_LINE) - offset


def swizzled(rows: Rows, offset: Expr) -> Expr:
    return offset ^ (offset >> 7) * rows.atom & rows.pattern


def _is_plain(rows: Rows) -> Expr:
    """Whether a row is whole chunks, that lie together in the tensor and move unchanged."""
    is_inside = (rows.start >= 0) & (rows.start + rows.chunks * BULK_UNIT <= rows.end)
    is_dense = rows.packed.eq(BULK_UNIT) & rows.leap.eq(rows.slice)
    return is_inside & is_dense & ~rows.flips & ~rows.rounds


def _plain_row(r: Routine, rows: Rows, shared: Expr, at: Expr, address: Expr, stores: bool) -> None:
    size = rows.chunks * BULK_UNIT
    row = r.memory(address + rows.start, size, writes=stores)
    with r.loop(size, step=BULK_UNIT) as byte:
        source, target = (row + byte, shared + swizzled(rows, at + byte))[:: -1 if stores else 1]
        target.store(source.load(UNIT))
        touched(r, swizzled(rows, at + byte).to("i32"), BULK_UNIT, writes=not stores)
    touched(r, address + rows.start, size, writes=stores)


@contextmanager
def each_chunk(r: Routine, rows: Rows, exists: Expr) -> Iterator[tuple[Expr, Expr, Expr]]:
    """Gives its offsets in the box's row and in the tensor's, and how many of its bytes exist."""
    with r.loop(rows.chunks * BULK_UNIT, step=BULK_UNIT) as byte:
        start = rows.start + byte // rows.slice * rows.leap + byte % rows.slice
        count = (rows.end - start).min(rows.packed).max(0)
        yield byte, start, (exists & (start >= 0)).select(count, 0)


def _round_to_tf32(r: Routine, chunk: Expr, count: Expr) -> None:
    with r.loop(count, step=4) as at:
        bits = (chunk + at).load("i32")
        nearest = bits + bits.field(13, 1) + 0xFFF & -0x2000
        (chunk + at).store(((bits & 0x7FFF_FFFF) > 0x7F80_0000).select(_TF32_NAN, nearest))


@subroutine
def _load_row(r: Routine, shared: Expr, at: Expr, address: Expr, exists: Expr, *same: Expr) -> None:
    """For any row. The padding after narrow elements keeps what it held."""
    rows, chunk = Rows(*same), r.scratch(BULK_UNIT)
    with each_chunk(r, rows, exists) as (byte, start, count):
        chunk.store(rows.fill.splat(BULK_UNIT // 2))
        with r.when(count.ne(0)):
            chunk.copy_from(r.memory(address + start, count), count)
            touched(r, address + start, count)
        with r.when(rows.rounds):
            _round_to_tf32(r, chunk, count)
        with r.when(rows.flips & (at + byte & _LINE).ne(0)):
            chunk.store(chunk.load("<2 x i64>").shuffle([1, 0]))
        (shared + swizzled(rows, at + byte)).copy_from(chunk, rows.packed)
        touched(r, swizzled(rows, at + byte).to("i32"), rows.packed, writes=True)


@per_lane(ops.TENSOR_LOAD)
def load(r: Routine, form: TensorCopy, *operands: Expr) -> None:
    target, address, barrier, receivers, offsets, _, *coordinates = operands
    box = find_box(r, form, find_map(r, address, form), offsets, coordinates)
    rows, is_plain = box.rows, _is_plain(box.rows)
    with each_receiver(r, target, receivers, form.multicast) as rank:
        first = r.in_block(target, rank)
        shared = _block(r, box, first)
        # In a pair, the mbarrier's own address says which of the two hears of it.
        hearer = rank & -2 | r.rank_of(barrier) & 1 if form.paired else rank
        aim_at(r, its_barrier := r.in_block(barrier, hearer))
        with r.loop(box.height) as number:
            (place, exists), at = box.row(number), r.index(first) + number * rows.pitch
            with r.either(is_plain & exists, likely=True) as (plain, other):
                with plain:
                    _plain_row(r, rows, shared, at, place, stores=False)
                with other:
                    _load_row(r, shared, at, place, exists, *rows)
        r.complete_bytes(its_barrier, box.height * rows.chunks * rows.packed)


def _pack_six_bits(r: Routine, chunk: Expr) -> None:
    """From the low bits of each byte."""
    items = (chunk.load(UNIT) & 63).to("i128") << r.listed("i128", range(0, 6 * BULK_UNIT, 6))
    chunk.store(items.reduce("or"))


@subroutine
def _store_row(
    r: Routine, update: BulkUpdate, shared: Expr, at: Expr, address: Expr, exists: Expr, *same: Expr
) -> None:
    """A GPU writes whole chunks, even past the end of a row. Here they stop with their array."""
    rows, chunk = Rows(*same), r.scratch(BULK_UNIT)
    with each_chunk(r, rows, exists) as (byte, start, inside), r.when(inside.ne(0)):
        whole = r.variable(rows.packed)
        with r.when(inside < rows.packed):
            whole.set(r.has_memory(address + start, rows.packed).select(rows.packed, inside))
        count = whole.get()
        chunk.store((shared + swizzled(rows, at + byte)).load(UNIT))
        target = r.memory(address + start, count, writes=True)
        if update is BulkUpdate.NONE:
            with r.when(rows.element.eq(Element.B6X16_P32)):
                _pack_six_bits(r, chunk)
            target.copy_from(chunk, count)
        for element in _REDUCIBLE.get(update, ()):
            with r.when(rows.element.eq(element)):
                type = BulkType(element.name.partition("_")[0].lower())
                reduce(r, target, chunk, count, update, type, element is Element.F32_FTZ)
        touched(r, swizzled(rows, at + byte).to("i32"), inside)
        touched(r, address + start, inside, writes=True)


def _check_store(r: Routine, form: TensorCopy, rows: Rows, coordinates: list[Expr]) -> None:
    for coordinate in coordinates:
        reason = "a tensor store starts at the negative coordinate -{}"
        r.trap_unless(coordinate >= 0, reason, -coordinate)
    r.trap_unless(~rows.flips, "a swizzle that flips is only for loads")
    r.trap_unless(rows.element.ne(Element.B4X16_P64), "padded 4-bit elements are only for loads")
    if form.update is not BulkUpdate.NONE:
        allowed = r.const("i64", sum(1 << element for element in _REDUCIBLE[form.update]))
        reason = f"a tensor of element type {{}} cannot be reduced with {form.update}"
        r.trap_unless((allowed >> rows.element & 1).ne(0), reason, rows.element)
        r.trap_unless(~rows.rounds, "a reduction of tf32 elements is not supported")


@per_lane(ops.TENSOR_STORE)
def store(r: Routine, form: TensorCopy, source: Expr, address: Expr, *others: Expr) -> None:
    _, *coordinates = others
    box = find_box(r, form, find_map(r, address, form), r.const("i32", 0), coordinates)
    rows, shared = box.rows, _block(r, box, source)
    _check_store(r, form, rows, coordinates)
    is_plain = _is_plain(rows) & (form.update is BulkUpdate.NONE)
    with r.loop(box.height) as number:
        (place, exists), at = box.row(number), r.index(source) + number * rows.pitch
        with r.either(is_plain & exists) as (plain, other):
            with plain:
                _plain_row(r, rows, shared, at, place, stores=True)
            with other:
                _store_row(r, form.update, shared, at, place, exists, *rows)
