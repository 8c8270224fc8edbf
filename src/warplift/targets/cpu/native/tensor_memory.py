"""Allocates tensor memory, and moves data to and from it. Each op is done as soon as it starts.

As on a GPU, an access must lie within the 512 columns, but need not lie within an allocation.
"""

from warplift.instrument.sites import Queue
from warplift.ir import ops
from warplift.ir.ops import TMEM_COLUMNS, TMEM_LANES, TMEM_UNIT, TmemShape, TmemSpread
from warplift.targets.cpu.abi import LANES, TENSOR_HEADER
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.descriptors import blackwell_descriptor, read_matrix
from warplift.targets.cpu.native.routine import Routine, Row, per_lane, per_warp, subroutine
from warplift.targets.cpu.native.watching import arriving, touched
from warplift.targets.cpu.shadow_abi import TENSOR_MEMORY_AT

LANE_BYTES = 4 * TMEM_COLUMNS
QUARTERS = TMEM_LANES // LANES
SHIFTED_BYTES = 32
# The header's words: a bit for each unit that is taken, one for each that starts an allocation,
# and whether the block has given up allocating.
_TAKEN, _STARTS, _RELINQUISHED = 0, 4, 8
_UNITS = TMEM_COLUMNS // TMEM_UNIT
_CHUNK = 16
_NAN = 0x7FFF_FFFF


def lane_of(address: Expr) -> Expr:
    """The top two bits are left out. CUTLASS keeps the index of a byte there."""
    return address.field(16, 14)


def cells(r: Routine, rank: Expr, address: Expr, lanes: Expr | int, columns: Expr | int) -> Expr:
    """A checked pointer to the first of so many lanes and columns."""
    lane, column = lane_of(address), address & 0xFFFF
    inside = (lane + lanes).ule(TMEM_LANES) & (column + columns).ule(TMEM_COLUMNS)
    r.trap_unless(inside, "an access from {:#x} runs past the end of tensor memory", address)
    return r.tensor_memory(rank) + (lane * LANE_BYTES + column * 4 + TENSOR_HEADER)


def touched_cells(
    r: Routine,
    rank: Expr,
    first: Expr,
    lanes: Expr | int,
    columns: Expr | int,
    writes: bool = False,
) -> None:
    """Tells the sanitizer of cells that `cells` has given."""
    if r.library.watched:
        offset = (first.to("i64") - r.tensor_memory(rank).to("i64")).to("i32") - TENSOR_HEADER
        corner = r.in_block(offset + TENSOR_MEMORY_AT, rank)
        with r.loop(lanes) as lane:
            touched(r, corner + lane * LANE_BYTES, columns * 4, writes)


def first_block(r: Routine, pair: bool) -> Expr:
    """The rank of the block, or of the even one of its pair."""
    if pair:
        has_peer = (r.rank ^ 1).ult(r.cluster_size)
        r.trap_unless(has_peer, "it is for a pair of blocks, and its cluster has no other")
    return r.rank & ~int(pair)


# Allocation. The blocks of a pair do the same, each for itself, and so get the same columns.


def _units(r: Routine, columns: Expr) -> Expr:
    """A bit for each."""
    is_power = (columns & columns - 1).eq(0) & (columns - TMEM_UNIT).ult(TMEM_COLUMNS)
    r.trap_unless(is_power, "{} columns of tensor memory are no power of 2 from 32 to 512", columns)
    return (1 << columns // TMEM_UNIT) - 1


@per_warp(ops.TMEM_ALLOCATE)
def _allocate(r: Routine, group: ops.CtaGroup, operands: list[Row], _: list[Row]) -> None:
    target, columns = (row.at(r.lane) for row in operands)
    first_block(r, group.pair)
    header, units = r.tensor_memory(), _units(r, columns)
    may = (header + _RELINQUISHED).load("i32").eq(0)
    r.trap_unless(may, "it allocates tensor memory after the block has given up its right to")
    taken, found = (header + _TAKEN).load("i32"), r.variable(r.const("i32", _UNITS))
    with r.loop(_UNITS, step=columns // TMEM_UNIT) as unit, r.when((taken & units << unit).eq(0)):
        found.set(found.get().umin(unit))
    start = found.get()
    reason = "{} columns of tensor memory are not free, and waiting for them is not supported"
    r.trap_unless(start.ult(_UNITS), reason, columns)
    (header + _TAKEN).store(taken | units << start)
    (header + _STARTS).store((header + _STARTS).load("i32") | 1 << start)
    r.shared(target, 4, align=4).store(start * TMEM_UNIT)
    touched(r, target, 4, writes=True)


@per_warp(ops.TMEM_FREE)
def _free(r: Routine, _: object, operands: list[Row], __: list[Row]) -> None:
    address, columns = (row.at(r.lane) for row in operands)
    header, start = r.tensor_memory(), ((address & 0xFFFF) // TMEM_UNIT).umin(_UNITS)
    for word, bits in ((_STARTS, 1 << start), (_TAKEN, _units(r, columns) << start)):
        held = (header + word).load("i32")
        reason = "it frees tensor memory from {:#x} that was not allocated so"
        r.trap_unless((held & bits).eq(bits), reason, address)
        (header + word).store(held & ~bits)


@per_warp(ops.TMEM_RELINQUISH)
def _relinquish(r: Routine, *_: object) -> None:
    (r.tensor_memory() + _RELINQUISHED).store(r.const("i32", 1))


# Loads and stores

_Transfer = ops.TmemLoad | ops.TmemStore


def register_place(shape: TmemShape, thread: Expr, register: Expr) -> tuple[Expr, Expr]:
    """The lane and the column of a thread's register."""
    match shape:
        case TmemShape.BY_64:
            return (thread >> 2) + (thread & 1) * 8, (thread >> 1 & 1) + register * 2
        case TmemShape.BY_128:
            return (thread >> 2) + (register & 1) * 8, (thread & 3) + (register >> 1) * 4
        case TmemShape.BY_256:
            column = (thread & 3) * 2 + (register & 1) + (register >> 2) * 8
            return (thread >> 2) + (register & 2) * 4, column
    return thread if shape is TmemShape.ROWS else thread & 15, register


def _extent(form: _Transfer) -> tuple[int, int]:
    """The lanes and the columns from each corner."""
    lanes = LANES if form.shape is TmemShape.ROWS else LANES // 2
    per_register = 1 if form.shape in (TmemShape.ROWS, TmemShape.HALVES) else 2
    return lanes, form.registers * per_register << form.packed


def find_corners(r: Routine, form: _Transfer, address: Expr) -> tuple[Expr, Expr]:
    """Where the lower and the upper 16 threads start. The first quarter stands for a warp's own."""
    (lanes, columns), quarter, corners = _extent(form), r.warp % QUARTERS, []
    for start in (address, address + form.split):
        named, within = lane_of(start) // LANES, lane_of(start) % LANES
        own = (named.eq(0) | named.eq(quarter)) & (within + lanes).ule(LANES)
        r.trap_unless(own, "the lanes of tensor memory from {:#x} are not all this warp's", start)
        moved = quarter * LANES + within << 16 | start & 0xFFFF
        corners.append(cells(r, r.rank, moved, lanes, columns))
    return corners[0], corners[1]


def _move(r: Routine, form: _Transfer, address: Row, first: Row) -> None:
    lower, upper = find_corners(r, form, address.at(r.lane))
    for corner in (lower, upper) if form.split else (lower,):
        touched_cells(r, r.rank, corner, *_extent(form), writes=isinstance(form, ops.TmemStore))
    with r.loop(LANES) as thread:
        corner = (thread < LANES // 2).select(lower, upper)
        with r.loop(form.registers) as register:
            lane, column = register_place(form.shape, thread, register)
            cell = corner + (lane * LANE_BYTES + column * (4 << form.packed))
            held = first.pointer + (register * LANES + thread) * 4
            pieces = [(cell, held), (cell + 4, held + 2)] if form.packed else [(cell, held)]
            for places in pieces:
                source, target = places if isinstance(form, ops.TmemLoad) else places[::-1]
                target.store(source.load("i16" if form.packed else "i32"))


def _in_order(bits: Expr) -> Expr:
    """Turns floats into integers that sort as they do, and back."""
    return bits ^ bits.ashr(31) >> 1


def _extreme(r: Routine, form: ops.TmemExtreme, count: int, first: Row) -> Expr:
    def key(register: Expr | int) -> Expr:
        bits = (first.pointer + register * LANES * 4).load(f"<{LANES} x i32>")
        if not form.floating:
            return bits if form.signed else bits ^ 1 << 31
        for_nan = _NAN + (form.greatest != form.keeps_nan)  # the greatest key, or the least
        ordered = _in_order(bits & _NAN if form.absolute else bits)
        return (bits & _NAN).ugt(0x7F80_0000).select(for_nan, ordered)

    best = r.variable(key(0))
    with r.loop(count, 1) as register:
        best.set((Expr.max if form.greatest else Expr.min)(best.get(), key(register)))
    if not form.floating:
        return best.get() if form.signed else best.get() ^ 1 << 31
    return best.get().eq(1 << 31).select(_NAN, _in_order(best.get()))


@per_warp(ops.TMEM_LOAD)
def _load(r: Routine, form: ops.TmemLoad, operands: list[Row], results: list[Row]) -> None:
    _move(r, form, operands[0], results[0])
    if form.extreme:
        results[-1].pointer.store(_extreme(r, form.extreme, form.registers, results[0]))


@per_warp(ops.TMEM_STORE)
def _store(r: Routine, form: ops.TmemStore, operands: list[Row], _: list[Row]) -> None:
    _move(r, form, *operands[:2])


# What one thread starts


@per_lane(ops.TMEM_COMMIT)
def _commit(r: Routine, form: ops.TmemCommit, barrier: Expr, blocks: Expr) -> None:
    if not form.multicast:
        arriving(r, barrier, Queue.TENSOR)
        r.arrive(barrier)
        return
    with r.set_bits(blocks) as rank:
        r.trap_unless(rank.ult(r.cluster_size), "its cluster has no block {}", rank)
        arriving(r, r.in_block(barrier, rank), Queue.TENSOR)
        r.arrive(r.in_block(barrier, rank))


@subroutine
def unpack_chunks(r: Routine, start: Expr, size: Expr, bits: Expr, shift: int = 0) -> None:
    """Each chunk starts with 16 packed elements, which get a byte each, shifted left so far."""
    with r.loop(size, step=_CHUNK) as at:
        packed = r.variable((start + at).load("i128"))
        with r.loop(_CHUNK) as n:
            element = packed.get().to("i32") & (1 << bits) - 1
            (start + (at + n)).store((element << shift).to("i8"))
            packed.set(packed.get() >> bits.to("i128"))


def source_row(spread: TmemSpread, lane: Expr) -> Expr:
    match spread:
        case TmemSpread.FOUR_ROWS:
            return lane // LANES
        case TmemSpread.ALTERNATE:
            return lane % (2 * LANES)
        case TmemSpread.NEIGHBOURS:
            return lane % LANES + lane // (2 * LANES) * LANES
    return lane % LANES if spread is TmemSpread.EVERY_QUARTER else lane


@per_lane(ops.TMEM_COPY)
def _copy(r: Routine, form: ops.TmemCopy, origin: Expr, address: Expr, descriptor: Expr) -> None:
    rows, bits = map(int, form.spread.partition("b")[0].split("x"))
    size, step = bits // 8, LANES if form.spread is TmemSpread.FOUR_ROWS else 1
    source, first = r.scratch(rows * size), first_block(r, form.pair)
    with r.loop(first + (1 + form.pair), first) as rank:
        matrix = blackwell_descriptor(r, descriptor, r.in_block(origin, rank))
        read_matrix(r, source, matrix, rows, size)
        if form.bits < 8:  # 4 bits lie where the first 4 of 6 would
            extent = r.const("i32", rows * size), r.const("i32", form.bits)
            unpack_chunks(r, source, *extent, 6 - form.bits)
        target = cells(r, rank, address, TMEM_LANES - step + 1, size // 4)
        with r.loop(TMEM_LANES, step=step) as lane:
            row = (source + source_row(form.spread, lane) * size).load(f"<{size} x i8>")
            (target + lane * LANE_BYTES).store(row)
            touched_cells(r, rank, target + lane * LANE_BYTES, 1, size // 4, writes=True)


def shift_quarter(r: Routine, corner: Expr) -> None:
    with r.loop(LANES - 1) as lane:
        row = corner + lane * LANE_BYTES
        row.store((row + LANE_BYTES).load(f"<{SHIFTED_BYTES} x i8>"))


@per_lane(ops.TMEM_SHIFT)
def _shift(r: Routine, group: ops.CtaGroup, address: Expr) -> None:
    first = first_block(r, group.pair)
    r.trap_unless(lane_of(address).eq(0), "a shift from a lane but 0 is not supported")
    with r.loop(first + (1 + group.pair), first) as rank:
        corner = cells(r, rank, address, TMEM_LANES, SHIFTED_BYTES // 4)
        touched_cells(r, rank, corner, TMEM_LANES, SHIFTED_BYTES // 4, writes=True)
        with r.loop(TMEM_LANES, step=LANES) as lane:
            shift_quarter(r, corner + lane * LANE_BYTES)
