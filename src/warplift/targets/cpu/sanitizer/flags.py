"""Fences, and the words through which threads release and acquire: flags, locks and mbarriers.

A release is a fence and then an atomic write, and an acquire an atomic read and then a fence. A
flag keeps all that was ever released through it, as a chain of read-modify-writes would.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from warplift.instrument.sites import Queue, Trait
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import Elements, nth
from warplift.targets.cpu.sanitizer.clocks import (
    acquire,
    after,
    clock_at,
    join,
    merged,
    release,
    reset,
    tick,
    with_times,
)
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
    host_pointer,
    is_shared,
    offset_in_block,
    page_of,
    plane_to_read,
    plane_to_write,
    rank_in,
    word_of,
    zeros,
)
from warplift.targets.cpu.sanitizer.records import Clock, Flag, Part, Plane, Warp
from warplift.targets.cpu.sanitizer.stamps import clock_index, has, placed
from warplift.targets.cpu.shadow_abi import Entry


@entry(Entry.FENCE)
def fence(warp: Warp, site: I32) -> None:
    code, shadow, clock = warp.code, warp.shadow, warp.clock
    traits = nth(shadow.sites, site).traits
    is_wide = has(traits, Trait.WIDE)
    with code.when(has(traits, Trait.ACQUIRES)):
        join(shadow, clock, warp.pending)
        with code.when(is_wide):
            clock.known = merged(shadow, clock.known, clock.seen)
    give_if(~has(traits, Trait.RELEASES))
    release(warp, warp.released)
    warp.has_released = True
    warp.has_released_widely |= is_wide
    with code.when(is_wide & shadow.publishes):
        own = warp.cluster.number, warp.released.times.pointer
        trie = with_times(shadow, clock.known, shadow.trie_levels, *own)
        clock.flushed = merged(shadow, clock.flushed, trie)


def _gathered(flag: Flag) -> Clock:
    return Clock(flag.pointer + Clock.SIZE)


def _completed(warp: Warp, flag: Flag) -> Clock:
    """Of an mbarrier: what had been gathered when its last phase ended."""
    return clock_at(warp.shadow, _gathered(flag), 1)


assert Flag.SIZE <= Clock.SIZE


def _owner(warp: Warp, address: Expr) -> Expr:
    start = warp.shadow.starts[Part.RANK]
    return is_shared(address).select(warp.cluster.base, warp.base >> start << start) + 1


@function
def _end_phase(warp: Warp, flag: Flag, address: I64) -> None:
    """The top bit of an mbarrier, or of a grid's counter, flips as a phase ends.

    This runs before each change of the word. So a thread that wakes late does not acquire what
    faster ones have released in the next phase.
    """
    give_if(~flag.is_mbarrier & address.ne(warp.shadow.grid_counter))
    parity = host_pointer(warp.cluster, address).load("i32") < 0
    give_if(parity.eq(flag.parity))
    flag.parity, flag.completed = parity, flag.released
    with warp.code.when(flag.is_mbarrier):
        join(warp.shadow, _completed(warp, flag), _gathered(flag))


@function
def _flag_to_change(warp: Warp, address: I64) -> Flag:
    """Its clocks are those of this warp's block or cluster."""
    code, shadow, shared = warp.code, warp.shadow, is_shared(address)
    flags = plane_to_write(shadow, page_of(warp.cluster, address), Plane.FLAG)
    with code.when(flags[word_of(address)].eq(0)):
        size = shadow.clock_bytes * shared.select(2, 1) + Clock.SIZE
        flags[word_of(address)] = zeros(shadow, size)
    flag = Flag(flags[word_of(address)])
    with code.when(flag.owner.ne(_owner(warp, address))):
        reset(shadow, _gathered(flag))
        with code.when(shared):
            flag.pointer.clear(Clock.SIZE)
            reset(shadow, _completed(warp, flag))
        flag.owner = _owner(warp, address)
    _end_phase(warp, flag, address)
    return flag


def _is_valid(warp: Warp, address: Expr) -> Expr:
    """A probe that comes before its op may see a shared address that is about to fault."""
    shadow = warp.shadow
    exists = rank_in(address).ult(shadow.cluster_size) & (
        offset_in_block(address) < shadow.shared_end
    )
    return ~is_shared(address) | exists


@contextmanager
def _each_word(warp: Warp, lanes: Expr, row: Expr, size: Expr) -> Iterator[Expr]:
    code, addresses = warp.code, Elements(row, "i64")
    last = fresh(code, "i64")
    with code.set_bits(lanes) as lane, code.when(addresses[lane].ne(last.get())):
        last.set(start := addresses[lane])
        with code.loop(start + size, start & -4, 4) as word, code.when(_is_valid(warp, word)):
            yield word


@entry(Entry.RELEASE)
def release_through(warp: Warp, site: I32, lanes: I32, row: Pointer, size: I64) -> None:
    """The lanes write atomically. A fence of another warp counts too, if a barrier came between."""
    shadow, flushed = warp.shadow, warp.clock.flushed
    give_if(~warp.has_released & flushed.eq(0))
    with _each_word(warp, lanes, row, size) as address:
        flag = _flag_to_change(warp, address)
        join(shadow, _gathered(flag), warp.released)
        with warp.code.when(has(nth(shadow.sites, site).traits, Trait.WIDE)):
            flag.released = merged(shadow, flag.released, flushed)


@function
def _observe_word(warp: Warp, traits: I32, address: I64) -> None:
    code, shadow = warp.code, warp.shadow
    flag = Flag(plane_to_read(shadow, page_of(warp.cluster, address), Plane.FLAG)[word_of(address)])
    give_if(flag.pointer.eq(0))
    is_own = flag.owner.eq(_owner(warp, address))
    give_if(is_shared(address) & ~is_own)
    _end_phase(warp, flag, address)
    with code.when(is_own):
        shown = flag.is_mbarrier.select(_completed(warp, flag).pointer, _gathered(flag).pointer)
        with code.either(has(traits, Trait.ACQUIRES) | flag.is_mbarrier) as (now, later):
            with now:
                acquire(warp, Clock(shown))
            with later:
                join(shadow, warp.pending, Clock(shown))
    trie = address.eq(shadow.grid_counter).select(flag.completed, flag.released)
    with code.when(has(traits, Trait.WIDE) & trie.ne(warp.last_seen)):
        warp.clock.seen, warp.last_seen = merged(shadow, warp.clock.seen, trie), trie


@entry(Entry.OBSERVE)
def observe(warp: Warp, site: I32, lanes: I32, row: Pointer, size: I64) -> None:
    """The lanes have read atomically, or have seen an mbarrier's phase end."""
    with _each_word(warp, lanes, row, size) as address:
        _observe_word(warp, nth(warp.shadow.sites, site).traits, address)


@function
def _arrive(warp: Warp, barrier: I64) -> Flag:
    flag = _flag_to_change(warp, barrier + 4)
    with warp.code.when(~flag.is_mbarrier):
        flag.is_mbarrier = True
        flag.parity = host_pointer(warp.cluster, barrier + 4).load("i32") < 0
    release(warp, _gathered(flag))
    return flag


@entry(Entry.ARRIVE_AT_MBARRIER)
def arrive_at_mbarrier(warp: Warp, queue: I32, lanes: I32, row: Pointer) -> None:
    """The lanes are about to. With a queue, the arrival waits for the work that is in it."""
    shadow, time = warp.shadow, warp.code.variable(queue)
    has_work = shadow.channels[queue] > 0
    with warp.code.when(has_work):
        time.set(tick(warp, queue))
    with _each_word(warp, lanes, row, warp.code.const("i64", 4)) as barrier:
        exists = is_shared(barrier) & _is_valid(warp, barrier + 4)
        with warp.code.when(exists):
            flag = _arrive(warp, barrier)
            with warp.code.when(has_work):
                index = clock_index(shadow, shadow.channels[queue], warp.index)
                _gathered(flag).times[index] = time.get()


@entry(Entry.AIM_AT_MBARRIER)
def aim_at_mbarrier(warp: Warp, barrier: I64) -> None:
    """The copy that follows is done when this phase ends. If channels run out, they are shared."""
    shadow, cluster, first = warp.shadow, warp.cluster, warp.shadow.channels[Queue.MBARRIER]
    give_if(~is_shared(barrier) | ~_is_valid(warp, barrier + 4))
    flag = _arrive(warp, barrier & -8)
    with warp.code.when(flag.channel.eq(0)):
        flag.channel = first + cluster.mbarriers % shadow.mbarrier_channels
        cluster.mbarriers += 1
    times, number = Elements(cluster.mbarrier_times, "i32"), flag.channel - first
    warp.aim = placed(shadow, Part.CHANNEL, flag.channel) | placed(shadow, Part.TIME, times[number])
    times[number] = after(shadow, times[number])
    _gathered(flag).times[clock_index(shadow, flag.channel, warp.index)] = times[number]
