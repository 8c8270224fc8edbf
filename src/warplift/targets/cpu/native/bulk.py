"""Bulk copies of plain bytes, and the reductions that tensor copies share with them."""

from collections.abc import Iterator
from contextlib import contextmanager

from warplift.ir import ops
from warplift.ir.ops import BULK_UNIT, EVERY_BYTE, BulkCopy, BulkType, BulkUpdate
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Routine, per_lane, subroutine
from warplift.targets.cpu.native.watching import aim_at, touched

UNIT = f"<{BULK_UNIT} x i8>"
_UPDATES = {BulkUpdate.INC: "uinc_wrap", BulkUpdate.DEC: "udec_wrap"}
_SIGN, _INFINITY = 1 << 31, 0x7F80_0000


@contextmanager
def each_receiver(r: Routine, target: Expr, receivers: Expr, multicast: bool) -> Iterator[Expr]:
    """Loops over the ranks of the blocks that a load goes to."""
    if not multicast:
        yield r.rank_of(target)
        return
    exist = (receivers >> r.cluster_size).eq(0)
    r.trap_unless(exist, "the multicast mask {:#x} names a block beyond the cluster", receivers)
    with r.set_bits(receivers) as rank:
        yield rank


def _check_size(r: Routine, size: Expr) -> None:
    reason = f"the size of a bulk copy, {{}} bytes, is not a multiple of {BULK_UNIT}"
    r.trap_unless((size % BULK_UNIT).eq(0), reason, size)


def _check_address(r: Routine, address: Expr) -> None:
    reason = f"the address of a bulk copy is {{}} bytes past a multiple of {BULK_UNIT}"
    r.trap_unless((address % BULK_UNIT).eq(0), reason, address % BULK_UNIT)


def _overhanging(r: Routine, address: Expr, size: Expr) -> Expr:
    """Each unit must have a byte in the array, and so lies in one of its pages."""
    _check_address(r, address)
    first = r.variable(r.const("i64", 0))
    with r.repeat(lambda: (first.get() < BULK_UNIT - 1) & ~r.has_memory(address + first.get(), 1)):
        first.set(first.get() + 1)
    skipped = first.get()
    return r.memory(address + skipped, (size.to("i64") - skipped - BULK_UNIT).max(0) + 1) - skipped


@per_lane(ops.BULK_LOAD)
def load(r: Routine, form: BulkCopy, *operands: Expr) -> None:
    target, address, size, barrier, receivers, _ = operands
    _check_size(r, size)
    with r.when(size.ne(0)):
        if form.overhangs:
            source = _overhanging(r, address, size)
        else:
            source = r.memory(address, size, align=BULK_UNIT)
        with each_receiver(r, target, receivers, form.multicast) as rank:
            r.shared(r.in_block(target, rank), size, BULK_UNIT).copy_from(source, size)
            aim_at(r, r.in_block(barrier, rank))
            margin = BULK_UNIT * form.overhangs  # those units may be mostly another array's
            touched(r, address + margin, size - 2 * margin)
            touched(r, r.in_block(target, rank), size, writes=True)
            r.complete_bytes(r.in_block(barrier, rank), size)


@per_lane(ops.BULK_SEND)
def send(r: Routine, form: BulkCopy, target: Expr, source: Expr, size: Expr, barrier: Expr) -> None:
    _check_size(r, size)
    _write(r, form, r.shared(target, size, BULK_UNIT), r.shared(source, size, BULK_UNIT), size)
    aim_at(r, barrier := r.in_block(barrier, r.rank_of(target)))
    touched(r, source, size)
    touched(r, target, size, writes=True)
    r.complete_bytes(barrier, size)


@per_lane(ops.BULK_STORE)
def store(r: Routine, form: BulkCopy, *operands: Expr) -> None:
    address, offset, size, mask, _ = operands
    _check_size(r, size)
    source = r.shared(offset, size, BULK_UNIT)
    touched(r, offset, size)
    with r.when(size.ne(0)), r.either(mask.eq(EVERY_BYTE)) as (whole, masked):
        with whole:
            _write(r, form, r.memory(address, size, True, BULK_UNIT), source, size)
            touched(r, address, size, writes=True)
        with masked:  # the bytes that it leaves out may lie beyond the array
            _check_address(r, address)
            with r.loop(size, step=BULK_UNIT) as start, r.set_bits(mask) as byte:
                place = r.memory(address + (start + byte).to("i64"), 1, writes=True)
                place.store((source + (start + byte)).load("i8"))
                touched(r, address + (start + byte).to("i64"), 1, writes=True)


@per_lane(ops.BULK_ZERO)
def clear(r: Routine, _: None, target: Expr, size: Expr) -> None:
    r.trap_unless((size % 8).eq(0), "st.bulk clears {} bytes, which is not a multiple of 8", size)
    r.shared(target, size, align=8).clear(size)
    touched(r, target, size, writes=True)


def _write(r: Routine, form: BulkCopy, target: Expr, source: Expr, size: Expr) -> None:
    if form.update is BulkUpdate.NONE:
        target.copy_from(source, size)
    else:
        reduce(r, target, source, size, form.update, form.type)


@subroutine
def reduce(
    r: Routine,
    target: Expr,
    source: Expr,
    size: Expr,
    update: BulkUpdate,
    type: BulkType,
    ftz: bool = False,
) -> None:
    """Each element is updated atomically, since other cores may reduce into it too."""
    bits, is_float = int(type[-2:]), "f" in type
    held = f"i{bits}"
    with r.loop(size, step=bits // 8) as at:
        place, operand = target + at, (source + at).load(held)
        if not is_float:
            unsigned = "u" * (type[0] == "u" and update in (BulkUpdate.MIN, BulkUpdate.MAX))
            name = _UPDATES.get(update, unsigned + update)
            r.let(held, f"atomicrmw {name} {place}, {operand} monotonic")
        else:
            _update_float(r, place, operand, update, type, ftz)


def _update_float(
    r: Routine, place: Expr, operand: Expr, update: BulkUpdate, type: BulkType, ftz: bool
) -> None:
    held, is_lost = operand.type, r.variable(r.const("i1", True))
    with r.repeat(is_lost.get):
        old = r.let(held, f"load atomic {held}, {place} monotonic, align {int(type[-2:]) // 8}")
        x, y = (_widened(bits, type, ftz) for bits in (old, operand))
        result = (
            x + y
            if update is BulkUpdate.ADD
            else x.min(y)
            if update is BulkUpdate.MIN
            else x.max(y)
        )
        swap = f"cmpxchg {place}, {old}, {_narrowed(result, type, ftz)} monotonic monotonic"
        is_lost.set(~r.let("i1", f"extractvalue {r.let(f'{{ {held}, i1 }}', swap)}, 1"))


def _flushed(bits: Expr) -> Expr:
    return (bits & _INFINITY).eq(0).select(bits & _SIGN, bits)


def _widened(bits: Expr, type: BulkType, ftz: bool) -> Expr:
    """A float has enough bits for a sum of halves to be rounded twice without harm."""
    if type is BulkType.F16:
        return bits.cast("half").to("float")
    if type is BulkType.BF16:
        return (bits.to("i32") << 16).cast("float")
    return (_flushed(bits) if ftz else bits).cast("double" if type is BulkType.F64 else "float")


def _narrowed(x: Expr, type: BulkType, ftz: bool) -> Expr:
    if type is BulkType.F64:
        return x.cast("i64")
    bits = x.cast("i32")
    if type is BulkType.F32:
        return x.ne(x).select(_SIGN - 1, _flushed(bits) if ftz else bits)
    if type is BulkType.F16:
        return x.ne(x).select(0x7FFF, x.to("half").cast("i16"))
    return x.ne(x).select(0x7FFF, (bits + bits.field(16, 1) + 0x7FFF >> 16).to("i16"))
