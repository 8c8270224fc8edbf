"""A block's barriers: they order those who come, who must be the right ones."""

from collections.abc import Iterator
from contextlib import contextmanager

from warplift.instrument.sites import Queue, Trait
from warplift.targets.cpu.abi import GROUP_BARRIER, LANES
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import nth
from warplift.targets.cpu.sanitizer.clocks import acquire, after, clock_at, precedes, release, reset
from warplift.targets.cpu.sanitizer.collectives import by_first, report_absent
from warplift.targets.cpu.sanitizer.functions import I1, I32, I64, entry, function, give, give_if
from warplift.targets.cpu.sanitizer.records import Barrier, Part, Reason, Warp
from warplift.targets.cpu.sanitizer.reports import report
from warplift.targets.cpu.sanitizer.stamps import (
    has,
    is_past,
    lowest,
    part,
    share_warp,
    site_of,
    stamp_of,
)
from warplift.targets.cpu.shadow_abi import Entry

NAMED_BARRIERS = GROUP_BARRIER


@contextmanager
def each_in_block(warp: Warp) -> Iterator[Warp]:
    warps = warp.shadow.warps
    first = part(warp.shadow, warp.base, Part.RANK) * warps
    with warp.code.loop(first + warps, first) as index:
        yield warp.cluster.warp(index)


def _check_same_instruction(warp: Warp, stamp: Expr, number: Expr) -> None:
    """Between warps, machine code does not say which barriers may be met from another branch."""
    shadow, block, first = warp.shadow, warp.block, warp.block.first
    differs = part(shadow, first ^ stamp, Part.SITE).ne(0)
    with warp.code.when(differs | block.number.ne(number), likely=False):
        aligned = has(site_of(shadow, first).traits & site_of(shadow, stamp).traits, Trait.ALIGNED)
        is_wrong = share_warp(shadow, first, stamp) | ~shadow.in_order & number.eq(0)
        is_wrong |= is_past(shadow, first, stamp) | is_past(shadow, stamp, first)
        with warp.code.when(aligned & is_wrong | block.number.ne(number)):
            report(shadow, Reason.OTHER_BARRIER, first, stamp)


@function
def _let_through(warp: Warp, number: I32, is_for_all: I1) -> None:
    code, shadow = warp.code, warp.shadow
    gathered = clock_at(shadow, warp.block.clocks, number)
    with each_in_block(warp) as each:
        is_here = each.waiting.ne(0) & (is_for_all | each.barrier.eq(number))
        with code.when(is_here):
            each.waiting = each.arriving = each.own_copies = 0
            with code.when(shadow.has_clocks):
                acquire(each, gathered)
    with code.when(shadow.has_clocks):
        reset(shadow, gathered)


@function
def _open_for_all(warp: Warp) -> None:
    """Threads that have exited count as having come, unless they went round it to do more work."""
    code, shadow, block = warp.code, warp.shadow, warp.block
    latest, first = code.variable(block.floor), block.first
    aligned = has(site_of(shadow, first).traits, Trait.ALIGNED)
    with each_in_block(warp) as each:
        latest.set(latest.get().max(each.times[Queue.NONE]))
        away, last = each.last_lanes & ~each.waiting, each.last_access
        with code.when(away.ne(0) & aligned), code.when(is_past(shadow, last, first)):
            report(shadow, Reason.SKIPPED_BARRIER, first, by_first(last, away))
    block.floor, block.first = after(shadow, latest.get()), 0
    with each_in_block(warp) as each:
        each.times[Queue.NONE] = block.floor
        with code.when(shadow.has_clocks):
            clock_at(shadow, block.clocks, block.number).times[each.index] = block.floor
    _let_through(warp, block.number, code.const("i1", True))


@function
def _open_counted(warp: Warp, barrier: Barrier, number: I32, last: I64) -> None:
    barrier.last, barrier.last_members = last, barrier.members
    barrier.first = barrier.arrived = barrier.members = 0
    _let_through(warp, number, warp.code.const("i1", False))


def _count(warp: Warp, stamp: Expr, number: Expr, threads: Expr, is_whole: Expr) -> None:
    """A warp that joins a barrier must come after its last round, or it might have been in that."""
    code, shadow, barrier = warp.code, warp.shadow, nth(warp.block.barriers, number)
    own = 1 << part(shadow, stamp, Part.THREAD) // LANES
    with code.when(barrier.first.eq(0)):
        barrier.first, barrier.threads = stamp, threads
    with code.when(barrier.threads.ne(threads), likely=False):
        report(shadow, Reason.OTHER_COUNT, barrier.first, stamp, detail=threads)
    joins = barrier.last.ne(0) & (barrier.last_members & own).eq(0)
    with code.when(joins), code.when(~precedes(warp, barrier.last, stamp)):
        report(shadow, Reason.CROWDED_BARRIER, barrier.last, stamp, detail=threads)
    give_if(~is_whole)
    warp.arriving = 0
    barrier.arrived += LANES
    barrier.members |= own
    with code.when(barrier.arrived >= threads):
        _open_counted(warp, barrier, number, stamp)


@entry(Entry.ARRIVE_AT_BARRIER)
def arrive(warp: Warp, site: I32, lanes: I32, living: I32, number: I32, threads: I32) -> None:
    """With no count of `threads`, it is for all that are alive."""
    code, shadow, block = warp.code, warp.shadow, warp.block
    stamp, number = stamp_of(warp, site, lowest(lanes)), number % NAMED_BARRIERS
    report_absent(warp, stamp, lanes)
    with code.when(shadow.has_clocks):
        release(warp, clock_at(shadow, block.clocks, number))
    with code.when(has(nth(shadow.sites, site).traits, Trait.ACQUIRES)):
        warp.waiting |= lanes
        warp.barrier = threads.eq(0).select(NAMED_BARRIERS, number)
    with code.when(threads.eq(0), likely=True):
        with code.when(block.first.eq(0)):
            block.first, block.number = stamp, number
        _check_same_instruction(warp, stamp, number)
        give(code)
    warp.arriving |= lanes
    _count(warp, stamp, number, threads, (living & ~warp.arriving).eq(0))


@entry(Entry.LEAVE_BARRIER)
def leave(warp: Warp, lanes: I32) -> None:
    """The first lanes to go on tell that it has opened, unless its count has told that already."""
    give_if((warp.waiting & lanes).eq(0))
    with warp.code.either(warp.barrier.eq(NAMED_BARRIERS), likely=True) as (for_all, counted):
        with for_all:
            _open_for_all(warp)
        with counted:
            barrier = nth(warp.block.barriers, warp.barrier)
            _open_counted(warp, barrier, warp.barrier, warp.code.const("i64", 0))
