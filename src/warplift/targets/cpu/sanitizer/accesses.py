"""Cuts a warp's access into *runs*, in which neighbouring lanes have neighbouring bytes."""

from warplift.instrument.sites import Trait
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import Elements
from warplift.targets.cpu.sanitizer.cells import SLOTS, visit
from warplift.targets.cpu.sanitizer.clusters import note_visit
from warplift.targets.cpu.sanitizer.collectives import check_rejoining
from warplift.targets.cpu.sanitizer.functions import (
    I32,
    I64,
    Pointer,
    entry,
    fresh,
    function,
    give_if,
)
from warplift.targets.cpu.sanitizer.pages import (
    PAGE_BYTES,
    host_pointer,
    is_shared,
    locked,
    offset_in_block,
    page_of,
    word_of,
)
from warplift.targets.cpu.sanitizer.records import BYTES, SPREAD_AT, THREAD_AT, Page, Reason, Warp
from warplift.targets.cpu.sanitizer.reports import report
from warplift.targets.cpu.sanitizer.shortcuts import (
    WIDTH,
    join_atomics,
    prepare,
    replace_quietly,
    stamps_in_run,
)
from warplift.targets.cpu.sanitizer.stamps import has, lowest, stamp_of
from warplift.targets.cpu.sanitizer.sweeps import are_settled, sweep
from warplift.targets.cpu.shadow_abi import TENSOR_MEMORY_AT, Entry

_ADDRESSES = f"<{LANES} x i64>"
_ONE_LANE = 62  # as the shift of a run that is all one thread's


def _whole_words(
    warp: Warp, page: Page, start: Expr, count: Expr, run: tuple[Expr, Expr, Expr, Expr]
) -> None:
    """Tries the quickest way first."""
    code, given = warp.code, (warp, page, start, count, *run)
    is_done = fresh(code, "i1")
    with code.either((count % WIDTH).eq(0)) as (wide, narrow):
        with wide:
            is_done.set(replace_quietly(*given, True))
        with narrow:
            is_done.set(replace_quietly(*given, False))
    with code.when(~is_done.get()), code.either(has(warp.traits, Trait.WRITES)) as (writes, reads):
        with writes:
            sweep(*given, True)
        with reads:
            sweep(*given, False)


@function
def _one_word(warp: Warp, page: Page, word: I64, stamp: I64, data: Pointer) -> None:
    code, value = warp.code, fresh(warp.code, "i32")
    with code.when(has(warp.traits, Trait.STRONG) & has(warp.traits, Trait.UPDATES)):
        give_if(join_atomics(warp, page, word, stamp))
    with code.when(has(warp.traits, Trait.WRITES)):
        value.set(data.load("i32"))
    visit(warp, page, word, stamp, value.get())


@function
def _in_page(
    warp: Warp, page: Page, start: I64, end: I64, stamp: I64, origin: I64, shift: I64, data: Pointer
) -> None:
    """For a piece of the run that starts at `origin`, as `data` does."""
    code, at = warp.code, warp.code.variable(start)
    spread = (shift < 2).select(shift + 1 << SPREAD_AT, 0)
    with code.repeat(lambda: at.get() < end):
        here, into = at.get(), at.get() - origin
        is_usual = (here & 3).eq(0) & (end - here >= 4) & ~has(warp.traits, Trait.STRONG)
        with code.either(is_usual, likely=True) as (usual, other):
            with usual:
                count = end - here >> 2
                _whole_words(warp, page, here, count, (stamp | spread, into, shift, data + into))
                at.set(here + count * 4)
            with other:
                size = end.min((word := here & -4) + 4) - here
                own = stamp & ~BYTES | (1 << size) - 1 << (here & 3)
                own |= (size >> shift > 1).select(spread, 0)
                own = stamps_in_run(own, into, shift, 0)
                _one_word(warp, page, word, own, data + (word - origin))
                at.set(here + size)


@function
def _run(warp: Warp, stamp: I64, start: I64, size: I64, shift: I64, data: Pointer) -> None:
    """Each lane, from the stamp's on, has 2^shift bytes. What they wrote is at `data`."""
    code, shadow, traits = warp.code, warp.shadow, warp.traits
    with code.when(shadow.cluster_size.ne(1) & is_shared(start) & has(traits, Trait.VISITS)):
        note_visit(warp, stamp, start)
    at, end = code.variable(start), start + size
    with code.repeat(lambda: at.get() < end):
        here, page = at.get(), page_of(warp.cluster, at.get())
        at.set(stop := end.min((here | PAGE_BYTES - 1) + 1))
        is_needed = fresh(code, "i1", True)
        with code.when(~has(traits, Trait.WRITES)):
            is_needed.set(~are_settled(shadow, page, here, stop - (here & -4) + 3 >> 2))
        with code.when(is_needed.get()), locked(shadow, page.address_of("lock"), ~is_shared(here)):
            _in_page(warp, page, here, stop, stamp, start, shift, data)


def _bits(flags: Expr) -> Expr:
    return flags.cast("i32")


@function
def _check_collisions(
    warp: Warp, stamp: I64, lanes: I32, row: Pointer, shift: I64, data: Pointer
) -> None:
    """Lanes that store to one address at once must agree, and not each update it."""
    code, addresses = warp.code, Elements(row, "i64")
    updates = has(warp.traits, Trait.UPDATES)
    compared = code.listed("i64", range(16)) < 1 << shift
    with code.set_bits(lanes) as lane:
        earlier = _bits(row.load(_ADDRESSES).eq(addresses[lane])) & lanes & (1 << lane) - 1
        with code.when(earlier.ne(0)):
            both = [x.to("i64") for x in (lowest(earlier), lane)]
            x, y = ((data + (each << shift)).load("<16 x i8>") for each in both)
            with code.when(updates | (x.ne(y) & compared).reduce("or")):
                first, second = (stamp + (each << THREAD_AT) for each in both)
                report(warp.shadow, Reason.COLLISION, first, second, addresses[lane])


@entry(Entry.ACCESS)
def access(
    warp: Warp, site: I32, active: I32, lanes: I32, row: Pointer, shift: I64, data: Pointer
) -> None:
    """The `lanes` have touched 2^shift bytes each. With no `data`, what they wrote is in place."""
    code, shadow = warp.code, warp.shadow
    stamp = stamp_of(warp, site, code.const("i32", 0))
    warp.last_access, warp.last_lanes = stamp, active
    prepare(warp, stamp, active.eq(-1))
    with code.when(warp.absent.ne(0), likely=False):
        check_rejoining(warp, stamp, active)
    addresses = row.load(_ADDRESSES)
    steps, paired = addresses - addresses.shuffle([0, *range(LANES - 1)]), lanes & lanes << 1
    follows, repeats = _bits(steps.eq(1 << shift)) & paired, fresh(code, "i32")
    with code.when(follows.ne(lanes & lanes - 1)):
        repeats.set(_bits(steps.eq(0)) & paired)
        is_ascending = (_bits(steps > 0) & paired).eq(lanes & lanes - 1)
        with code.when(~is_ascending & data.ne(0) & ~has(warp.traits, Trait.STRONG)):
            _check_collisions(warp, stamp, lanes, row, shift, data)
    # Of neighbours at one address, the first and the last stand for all.
    left = code.variable(lanes & ~(repeats.get() & (repeats.get() >> 1)))
    with code.when(shadow.in_order):
        left.set(lanes & ~repeats.get())
    with code.repeat(lambda: left.get().ne(0)):
        first = lowest(left.get()).to("i64")
        count = lowest(~(follows.to("i64") >> first + 1)) + 1
        left.set((left.get().to("i64") >> first + count << first + count).to("i32"))
        start = Elements(row, "i64")[first]
        written = data.eq(0).select(host_pointer(warp.cluster, start), data + (first << shift))
        _run(warp, stamp + (first << THREAD_AT), start, count << shift, shift, written)


@entry(Entry.SPAN)
def span(warp: Warp, writes: I32, lane: I32, start: I64, size: I64) -> None:
    """A routine has touched these bytes. The op that it is for has a site to read, and to write."""
    in_tensor_memory = is_shared(start) & (offset_in_block(start) >= TENSOR_MEMORY_AT)
    prepare(warp, stamp := stamp_of(warp, warp.issued + writes, lane), warp.code.const("i1", False))
    with warp.code.loop(size, step=PAGE_BYTES) as done:  # tensor memory's values are not compared
        at, piece = start + done, (size - done).min(PAGE_BYTES)
        written = in_tensor_memory.select(warp.shadow.zeros, host_pointer(warp.cluster, at))
        _run(warp, stamp, at, piece, warp.code.const("i64", _ONE_LANE), written)


@entry(Entry.FORGET)
def forget(warp: Warp, start: I64, size: I64) -> None:
    """A block of the heap has a new owner."""
    code, shadow = warp.code, warp.shadow
    give_if(start.eq(0))
    with code.loop(start + size, start, 4) as address:
        page = page_of(warp.cluster, address)
        with locked(shadow, page.address_of("lock"), code.const("i1", True)):
            for plane in SLOTS:
                with code.when(page.planes[plane].ne(0)):
                    Elements(page.planes[plane], "i64")[word_of(address)] = 0
