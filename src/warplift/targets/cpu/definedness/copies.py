"""Does to the shadow of definedness what bulk and tensor copies do to the data.

Each runs after its copy, which has checked the operands.
"""

from warplift.instrument.definedness.ops import COMPUTED
from warplift.ir import ops
from warplift.ir.ops import BULK_UNIT, BulkCopy, BulkUpdate, TensorCopy
from warplift.targets.cpu.definedness.routines import (
    define,
    deposit,
    examine,
    in_shared,
    mirrors_lanes,
)
from warplift.targets.cpu.native.boxes import find_box, find_map
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.bulk import each_receiver
from warplift.targets.cpu.native.routine import Routine, subroutine
from warplift.targets.cpu.native.tensor_copies import each_chunk, swizzled
from warplift.targets.cpu.shadow_memory import Area


def _unit(r: Routine) -> Expr:
    return r.const("i32", BULK_UNIT)


@subroutine
def _move(
    r: Routine, area: Area, site: Expr, reduces: bool, target: Expr, source: Expr, count: Expr
) -> None:
    mask, tag = examine(r, area, site, source, count)
    if reduces:
        old, old_tag = examine(r, area, site, target, count)
        mask, tag = mask | old, r.intrinsic("umax", "i32", tag, old_tag)
        tag = tag.ne(0).select(tag | COMPUTED, 0)
    no = r.const("i1", 0)
    deposit(r, area, site + 1, target, count, mask, tag, no, no)


def _move_all(
    r: Routine, area: Area, site: Expr, form: BulkCopy, target: Expr, source: Expr, size: Expr
) -> None:
    with r.loop(size.to("i64"), step=BULK_UNIT) as at:
        _move(r, area, site, form.update is not BulkUpdate.NONE, target + at, source + at, _unit(r))


@mirrors_lanes(ops.BULK_LOAD)
def _load(r: Routine, area: Area, site: Expr, form: BulkCopy, *operands: Expr) -> None:
    target, address, size, _, receivers, _ = operands
    with r.when(size.ne(0)), each_receiver(r, target, receivers, form.multicast) as rank:
        _move_all(r, area, site, form, in_shared(r, r.in_block(target, rank)), address, size)


@mirrors_lanes(ops.BULK_SEND)
def _send(r: Routine, area: Area, site: Expr, form: BulkCopy, *operands: Expr) -> None:
    target, source, size, _ = operands
    _move_all(r, area, site, form, in_shared(r, target), in_shared(r, source), size)


@mirrors_lanes(ops.BULK_STORE)
def _store(r: Routine, area: Area, site: Expr, form: BulkCopy, *operands: Expr) -> None:
    address, offset, size, mask, _ = operands
    source = in_shared(r, offset)
    with r.either(mask.eq(ops.EVERY_BYTE)) as (whole, masked):
        with whole:
            _move_all(r, area, site, form, address, source, size)
        with masked, r.loop(size, step=BULK_UNIT) as start, r.set_bits(mask) as byte:
            at = (start + byte).to("i64")
            _move(r, area, site, False, address + at, source + at, r.const("i32", 1))


@mirrors_lanes(ops.BULK_ZERO)
def _clear(r: Routine, area: Area, site: Expr, _: None, target: Expr, size: Expr) -> None:
    with r.loop(size, step=8) as at:
        define(r, area, in_shared(r, target + at), r.const("i32", 8))


@mirrors_lanes(ops.CANCEL_CLUSTER)
def _answer(
    r: Routine, area: Area, site: Expr, form: ops.Cancellation, place: Expr, _: Expr
) -> None:
    with each_receiver(r, place, (1 << r.cluster_size) - 1, form.multicast) as rank:
        define(r, area, in_shared(r, r.in_block(place, rank)), _unit(r))


@mirrors_lanes(ops.TENSOR_LOAD)
def _load_box(r: Routine, area: Area, site: Expr, form: TensorCopy, *operands: Expr) -> None:
    """What lies outside the tensor is filled in, and the padding of narrow elements is not used."""
    target, address, _, receivers, offsets, _, *coordinates = operands
    box = find_box(r, form, find_map(r, address, form), offsets, coordinates)
    with each_receiver(r, target, receivers, form.multicast) as rank, r.loop(box.height) as number:
        place, exists = box.row(number)
        at = r.index(r.in_block(target, rank)) + number * box.rows.pitch
        with each_chunk(r, box.rows, exists) as (byte, start, count):
            chunk = in_shared(r, swizzled(box.rows, at + byte))
            define(r, area, chunk, _unit(r))
            if area.tracks_global:
                with r.when(count.ne(0)):
                    _move(r, area, site, False, chunk, place + start, count.to("i32"))


@mirrors_lanes(ops.TENSOR_STORE)
def _store_box(r: Routine, area: Area, site: Expr, form: TensorCopy, *operands: Expr) -> None:
    source, address, _, *coordinates = operands
    box = find_box(r, form, find_map(r, address, form), r.const("i32", 0), coordinates)
    with r.loop(box.height) as number:
        (place, exists), at = box.row(number), r.index(source) + number * box.rows.pitch
        with each_chunk(r, box.rows, exists) as (byte, start, count), r.when(count.ne(0)):
            chunk, reduces = in_shared(r, swizzled(box.rows, at + byte)), form.update
            _move(
                r, area, site, reduces is not BulkUpdate.NONE, place + start, chunk, count.to("i32")
            )
