"""The commonest accesses, at the least cost. In any other case, these change nothing."""

from warplift.instrument.sites import Queue, Trait
from warplift.targets.cpu.abi import GROUP_THREADS
from warplift.targets.cpu.native.builder import Expr, vector_of
from warplift.targets.cpu.native.structs import Elements
from warplift.targets.cpu.sanitizer.cells import SLOTS, keeps_each_warp, oldest_stamp
from warplift.targets.cpu.sanitizer.clocks import keeps_order
from warplift.targets.cpu.sanitizer.functions import I1, I64, Pointer, fresh, function, give_if
from warplift.targets.cpu.sanitizer.pages import plane_to_read, plane_to_write, word_of
from warplift.targets.cpu.sanitizer.records import (
    BYTES,
    IRREGULAR,
    SPREAD,
    THREAD_AT,
    Page,
    Part,
    Plane,
    Warp,
)
from warplift.targets.cpu.sanitizer.stamps import LANE, has, placed, share, site_of

WIDTH = 4  # words in a vector


def prepare(warp: Warp, stamp: Expr, is_whole_warp: Expr) -> None:
    """Notes in the warp's record what a `Glance` needs, for all the runs of one access."""
    shadow, site = warp.shadow, site_of(warp.shadow, stamp)
    rank_at, channel_at = shadow.starts[Part.RANK], shadow.starts[Part.CHANNEL]
    warp.traits, warp.block_start = site.traits, stamp >> rank_at << rank_at
    warp.block_floor = warp.block_start + placed(shadow, Part.TIME, warp.block.floor)
    # Work in a queue follows its thread's own, or else that queue's, whichever lane started it.
    queued = keeps_order(site.queue)
    warp.own_bits = ~queued.select(0, shadow.masks[Part.CHANNEL] << channel_at)
    together = queued | has(site.traits, Trait.TOGETHER) | shadow.in_order & is_whole_warp
    lanes = site.queue.eq(Queue.PRODUCTS).select(GROUP_THREADS - 1 << THREAD_AT, LANE, "i64")
    warp.who = shadow.who & ~together.select(lanes | SPREAD, 0)


class Glance:
    """Tells that a stamp precedes an access, if it is the thread's own or a barrier is between.

    It only subtracts, since comparing vectors of 64-bit numbers is slow.
    """

    def __init__(self, warp: Warp, address: Expr) -> None:
        self.oldest = oldest_stamp(warp, address)
        self.start, self.floor = warp.block_start, warp.block_floor
        self.own_bits, self.who = warp.own_bits, warp.who

    def at(self, old: Expr, new: Expr) -> Expr:
        """Below zero if so, and if the slot is a regular cell's."""
        is_earlier = ~(old - self.start) & old - self.floor
        is_own = ((old ^ new & self.own_bits) & self.who) - 1
        return (old - self.oldest | is_earlier | is_own) & ~old


def stamps_in_run(stamp: Expr, into: Expr, shift: Expr, width: int) -> Expr:
    """For the words from so many bytes into a run. A width of 0 gives a scalar."""
    offsets = stamp.code.listed("i64", range(0, 4 * width, 4)) + into if width else into
    return (offsets >> shift << THREAD_AT) + stamp


@function
def replace_quietly(
    warp: Warp, page: Page, address: I64, count: I64, stamp: I64, into: I64, shift: I64,
    data: Pointer, is_wide: bool,
) -> I1:  # fmt: skip
    """For a plain access to whole words, all of whose stamps precede it. See `sweep`."""
    code, shadow, glance = warp.code, warp.shadow, Glance(warp, address)
    width, first, writes = WIDTH * is_wide, word_of(address), has(warp.traits, Trait.WRITES)
    stamps, step = vector_of("i64", width), width or 1
    for plane in SLOTS:
        slots = Elements(page.planes[plane], "i64")
        with code.when(slots.pointer.ne(0)):
            quiet = fresh(code, stamps, -1)
            with code.loop(count, step=step) as n:
                new = stamps_in_run(stamp, into + n * 4, shift, width)
                quiet.set(quiet.get() & glance.at(slots.address_of(first + n).load(stamps), new))
            give_if((quiet.get().reduce("and") if width else quiet.get()) >= 0, False)
    for plane, is_cleared in ((Plane.READ, writes), (Plane.OTHER_READ, True)):
        slots = Elements(page.planes[plane], "i64")
        with code.when(slots.pointer.ne(0) & is_cleared), code.loop(count, step=step) as n:
            slots.address_of(first + n).store(code.const(stamps, 0))
    target = code.variable(data)
    with code.either(writes) as (writing, reading):
        with writing:
            target.set(plane_to_write(shadow, page, Plane.WRITE).pointer)
            values = plane_to_write(shadow, page, Plane.VALUE)
            with code.loop(count, step=step) as n:
                values.address_of(first + n).store((data + n * 4).load(vector_of("i32", width)))
        with reading:
            target.set(plane_to_write(shadow, page, Plane.READ).pointer)
    with code.loop(count, step=step) as n:
        new = stamps_in_run(stamp, into + n * 4, shift, width)
        Elements(target.get(), "i64").address_of(first + n).store(new)
    return code.const("i1", True)


@function
def join_atomics(warp: Warp, page: Page, address: I64, new: I64) -> I1:
    """For a cell that has just two atomics from the same site, such as a histogram's bin."""
    shadow, word, glance = warp.shadow, word_of(address), Glance(warp, address)
    slots = [plane_to_read(shadow, page, plane) for plane in SLOTS]
    marked, last, third = (each[word] for each in slots)
    first, sites = marked & ~IRREGULAR, shadow.masks[Part.SITE] << shadow.starts[Part.SITE]
    give_if((marked >= 0) | third.ne(0) | keeps_each_warp(shadow, address), False)
    give_if((((first ^ new) | (last ^ new)) & (sites | BYTES | SPREAD)).ne(0), False)
    in_block = share(shadow, first, new, Part.RANK) & share(shadow, last, new, Part.RANK)
    is_old = (first < glance.oldest) | in_block & (first < glance.floor)
    give_if(is_old | ~(in_block | has(warp.traits, Trait.WIDE)), False)
    is_further = ((last ^ new) & shadow.who) > ((first ^ new) & shadow.who)
    slots[0][word], slots[1][word] = is_further.select(last | IRREGULAR, marked), new
    return warp.code.const("i1", True)
