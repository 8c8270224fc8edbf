"""The general case of an access to one word: checks it against the word's *cell*, and adds it.

A cell has the stamps that a later access could race with, in a slot of each of three planes. A
*regular* one has a write, the last read, and the read furthest from that, all of the whole word,
and no atomic read. Any other is marked in its first slot, and has its stamps in order of age. If
there are more than three, the last slot is marked too, and leads to a list.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from warplift.instrument.sites import Trait
from warplift.targets.cpu.native.builder import Expr, Variable
from warplift.targets.cpu.native.structs import Array, Field, Struct, nth
from warplift.targets.cpu.sanitizer.clocks import clock_at, covers, lane_at, precedes
from warplift.targets.cpu.sanitizer.functions import I32, I64, Pointer, fresh, function, give_if
from warplift.targets.cpu.sanitizer.pages import (
    PAGE_BYTES,
    each_linked,
    is_shared,
    plane_to_read,
    plane_to_write,
    word_of,
    zeros,
)
from warplift.targets.cpu.sanitizer.records import (
    AGREED,
    BYTES,
    IRREGULAR,
    MERGED,
    SETTLED,
    SPREAD,
    THREAD_AT,
    Cluster,
    Page,
    Part,
    Plane,
    Reason,
    Shadow,
    Warp,
)
from warplift.targets.cpu.sanitizer.reports import report
from warplift.targets.cpu.sanitizer.stamps import (
    LANE,
    has,
    index_of,
    lowest,
    part,
    placed,
    share,
    share_warp,
    site_of,
)

SLOTS = (Plane.WRITE, Plane.READ, Plane.OTHER_READ)
MET = 3  # among a cluster's clocks: all that its threads did before its barrier last opened
_MOST_STAMPS = 63  # so that a set of them fits in a word, with a new one
_KIND = int(Trait.WRITES | Trait.STRONG | Trait.WIDE)


class _Link(Struct):
    following = Field("ptr")
    stamp = Field("i64")


class Cell(Struct):
    """A cell's stamps, from the oldest, while they are worked on."""

    stamps = Array("i64", _MOST_STAMPS + 1)
    traits = Array("i32", _MOST_STAMPS + 1)
    count = Field("i32")

    def add(self, shadow: Shadow, stamp: Expr) -> None:
        self.stamps[self.count], self.traits[self.count] = stamp, site_of(shadow, stamp).traits
        self.count += 1

    def keep(self, kept: Variable, stamp: Expr, traits: Expr) -> None:
        """Moves a stamp down, after so many that are kept already."""
        self.stamps[kept.get()], self.traits[kept.get()] = stamp, traits
        kept.set(kept.get() + 1)

    @contextmanager
    def each(self) -> Iterator[tuple[Expr, Expr, Expr]]:
        """Loops over the stamps, each with its traits and its bit in a set."""
        with self.code.loop(self.count) as n:
            yield self.stamps[n], self.traits[n], 1 << n.to("i64")


def oldest_stamp(warp: Warp, address: Expr) -> Expr:
    """Anything less is no stamp, or one in shared memory that precedes all that can still touch it.

    So shared memory's cells need no clearing from one cluster to the next.
    """
    floor = warp.shadow.cluster_size.eq(1).select(warp.block.floor, 0)
    return (
        is_shared(address).select(warp.cluster.base + placed(warp.shadow, Part.TIME, floor), 0) + 1
    )


@function
def load_cell(shadow: Shadow, page: Page, word: I64, oldest: I64, cell: Cell) -> Pointer:
    """Gives the list that it had, if any."""
    code, cell.count = shadow.code, 0

    def take(stamp: Expr) -> None:
        with code.when(stamp >= oldest):
            cell.add(shadow, stamp & ~SETTLED)

    first, second, third = (plane_to_read(shadow, page, plane)[word] for plane in SLOTS)
    take(first & ~IRREGULAR)
    take((first < 0).select(second, third))
    take((first < 0).select(third, second))
    links = (third < 0).select(third & ~IRREGULAR, 0).to("ptr")
    with each_linked(links) as link:
        take(_Link(link).stamp)
    return links


def _free_links(cluster: Cluster, links: Expr) -> None:
    with each_linked(links) as link:
        _Link(link).following, cluster.free_links = cluster.free_links, link


@function
def _linked(cluster: Cluster, stamp: I64, following: Pointer) -> Pointer:
    code = cluster.code
    with code.when(cluster.free_links.eq(0)):
        links = _Link(zeros(cluster.shadow, PAGE_BYTES))
        with code.loop(PAGE_BYTES // _Link.SIZE) as n:
            _free_links(cluster, nth(links, n).pointer)
    link = _Link(cluster.free_links)
    cluster.free_links, link.following, link.stamp = link.following, following, stamp
    return link.pointer


def _irregular_slots(cluster: Cluster, cell: Cell) -> list[Expr]:
    code = cluster.code
    first, second, third = ((cell.count > n).select(cell.stamps[n], 0) for n in range(len(SLOTS)))
    links = fresh(code, "ptr")
    with code.when(cell.count > len(SLOTS)), code.loop(cell.count - 2) as n:
        links.set(_linked(cluster, cell.stamps[cell.count - 1 - n], links.get()))
    last = links.get().eq(0).select(third, links.get().to("i64") | IRREGULAR)
    return [first | IRREGULAR, second, last]


@function
def _store_cell(cluster: Cluster, page: Page, word: I64, cell: Cell) -> None:
    code, shadow = cluster.code, cluster.shadow
    write, read, other = slots = [fresh(code, "i64") for _ in SLOTS]
    is_regular = fresh(code, "i1", True)
    with cell.each() as (stamp, traits, _):
        writes = has(traits, Trait.WRITES)
        fits = writes.select(write.get().eq(0), other.get().eq(0) & ~has(traits, Trait.STRONG))
        is_regular.set(is_regular.get() & fits & (stamp & BYTES).eq(BYTES))
        write.set(writes.select(stamp, write.get()))
        other.set(writes.select(other.get(), read.get()))
        read.set(writes.select(read.get(), stamp))
    with code.when(~is_regular.get()):
        for slot, held in zip(slots, _irregular_slots(cluster, cell)):
            slot.set(held)
    for slot, plane in zip(slots, SLOTS):
        with code.when(slot.get().ne(0) | page.planes[plane].ne(0)):
            plane_to_write(shadow, page, plane)[word] = slot.get()


class _Sets(NamedTuple):
    """Of a cell's stamps, as they stand to a new one."""

    ordered: Expr
    suspects: Expr  # unordered, with a byte in common, and one of the two writes
    agreeing: Expr  # suspects that wrote the same value
    voters: Expr  # writes of the new one's own, which agreed with others
    witnesses: Expr  # atomics of its own, which have seen those before them


def _is_ordered(warp: Warp, old: Expr, traits: Expr, new: Expr) -> Expr:
    """Even a relaxed barrier of the cluster publishes mbarriers. Their fence leaves no code."""
    code, shadow = warp.code, warp.shadow
    ordered = code.variable(precedes(warp, old, new))
    with code.when(has(traits, Trait.INITIALISES) & ~ordered.get()):
        met = clock_at(shadow, warp.cluster.clocks, MET).times[index_of(shadow, old)]
        ordered.set(part(shadow, old, Part.TIME) < met)
    return ordered.get()


def _only_stores(traits: Expr) -> Expr:
    return (traits & int(Trait.WRITES | Trait.UPDATES)).eq(int(Trait.WRITES))


def _classify(warp: Warp, cell: Cell, new: Expr, own: Expr, changed: Expr) -> _Sets:
    code, writes = warp.code, has(own, Trait.WRITES)
    sets = [fresh(code, "i64") for _ in _Sets._fields]
    with cell.each() as (old, traits, bit), code.when((common := old & new & BYTES).ne(0)):
        ordered = _is_ordered(warp, old, traits, new)
        suspect = ~ordered & (writes | has(traits, Trait.WRITES))
        agrees = suspect & _only_stores(own) & _only_stores(traits) & (changed & common).eq(0)
        votes = (old & AGREED).ne(0) & (ordered | share_warp(warp.shadow, old, new))
        waited = has(traits, Trait.POLLS | Trait.RELEASES)
        witnesses = ordered & has(traits, Trait.OBSERVES) & (writes | waited)
        for members, belongs in zip(sets, (ordered, suspect, agrees, votes, witnesses)):
            members.set(members.get() | belongs.select(bit, 0))
    return _Sets(*(members.get() for members in sets))


def _are_atomic(shadow: Shadow, address: Expr, old: Expr, new: Expr) -> Expr:
    """With each other. In shared memory, machine code has no scopes, and loses `volatile`."""
    x, y = site_of(shadow, old).traits, site_of(shadow, new).traits
    is_unmarked = shadow.in_order & is_shared(address)
    in_scope = has(x & y, Trait.WIDE) | share(shadow, old, new, Part.RANK) | is_unmarked
    return has(x & y, Trait.STRONG) & in_scope | is_unmarked & has(x | y, Trait.POLLS)


def _at_byte(stamp: Expr, byte: Expr) -> Expr:
    return stamp & ~LANE | lane_at(stamp, byte).to("i64") << THREAD_AT


@function
def _report_race(warp: Warp, address: I64, old: I64, new: I64) -> None:
    """A load that bypasses the caches needs no fence after the flag that it follows."""
    shadow, byte = warp.shadow, lowest(old & new & BYTES)
    was_seen, traits = covers(shadow, warp.clock.seen, old), site_of(shadow, new).traits
    give_if(was_seen & has(traits, Trait.WIDE) & ~has(traits, Trait.WRITES))
    reason = was_seen.select(int(Reason.UNACQUIRED), int(Reason.UNORDERED))
    first, second = (_at_byte(stamp, byte.to("i32")) for stamp in (old, new))
    report(shadow, reason, first, second, address + byte)


def _check(warp: Warp, cell: Cell, sets: _Sets, address: Expr, new: Expr, own: Expr) -> None:
    code = warp.code
    with code.set_bits(sets.suspects & ~sets.agreeing) as n:
        old, traits = cell.stamps[n], cell.traits[n]
        # Threads that all write one value may also all read it.
        is_harmless = sets.agreeing.ne(0) & ~has(traits, Trait.WRITES)
        is_harmless |= (old & AGREED).ne(0) & sets.voters.ne(0) & ~has(own, Trait.WRITES)
        was_observed = has(traits, Trait.STRONG) & has(traits, Trait.WRITES)
        is_harmless |= was_observed & (sets.witnesses >> n).ne(0)
        with code.when(~is_harmless & ~_are_atomic(warp.shadow, address, old, new)):
            _report_race(warp, address, old, new)


def keeps_each_warp(shadow: Shadow, address: Expr) -> Expr:
    """Two readers stand for all only if whatever orders one warp orders its whole block."""
    return shadow.has_clocks & is_shared(address)


def _needless(warp: Warp, cell: Cell, ordered: Expr, address: Expr, new: Expr, own: Expr) -> Expr:
    """Those that the new stamp stands for, and all of its own kind but the furthest from it."""
    code, shadow = warp.code, warp.shadow
    dropped, furthest, greatest = (fresh(code, "i64") for _ in range(3))
    with cell.each() as (old, traits, bit):
        is_weaker = ~has(traits & ~own, Trait.WRITES)
        is_weaker &= ~has(own & ~traits, Trait.STRONG | Trait.WIDE)
        is_covered = (ordered & bit).ne(0) & (old & ~new & BYTES).eq(0) & is_weaker
        distance = (old ^ new) & shadow.who
        is_alike = ((old ^ new) & BYTES).eq(0) & ((traits ^ own) & _KIND).eq(0)
        is_alike &= ~keeps_each_warp(shadow, address) | (distance <= LANE | SPREAD)
        dropped.set(dropped.get() | (is_covered | is_alike).select(bit, 0))
        with code.when(is_alike & ~is_covered & (distance >= greatest.get().max(1))):
            greatest.set(distance)
            furthest.set(bit)
    is_full = cell.count.eq(_MOST_STAMPS)  # then the second oldest goes, as the oldest may write
    return dropped.get() & ~furthest.get() | is_full.select(2, 0, "i64")


def _absorb(shadow: Shadow, cell: Cell, new: Expr, own: Expr) -> Expr:
    """Merges into the new stamp those like it from its warp, so that bytes need no list."""
    code = shadow.code
    merged, kept = code.variable(new), fresh(code, "i32")
    with cell.each() as (old, traits, _):
        is_alike = share(shadow, old, new, Part.TIME) & share_warp(shadow, old, new)
        with code.either(is_alike & ((traits ^ own) & _KIND).eq(0)) as (absorbed, other):
            with absorbed:
                is_mixed = ((old ^ new) & LANE | (old | new) & SPREAD).ne(0)
                merged.set(merged.get() | old & BYTES | is_mixed.select(MERGED, 0, "i64"))
            with other:
                cell.keep(kept, old, traits)
    cell.count = kept.get()
    return merged.get()


def _write_value(shadow: Shadow, page: Page, word: Expr, new: Expr, value: Expr) -> Expr:
    """Gives the bytes that it changes."""
    values = plane_to_write(shadow, page, Plane.VALUE)
    old, given = values[word].cast("<4 x i8>"), value.cast("<4 x i8>")
    values[word] = new.to("i4").cast("<4 x i1>").select(given, old).cast("i32")
    return old.ne(given).cast("i4").to("i64")


@function
def visit(warp: Warp, page: Page, address: I64, new: I64, value: I32) -> None:
    """The address is the word's. If the stamp writes, `value` has the word's new bytes."""
    code, shadow, cluster, word = warp.code, warp.shadow, warp.cluster, word_of(address)
    cell, own = Cell(code.scratch(Cell.SIZE)), site_of(shadow, new).traits
    _free_links(cluster, load_cell(shadow, page, word, oldest_stamp(warp, address), cell))
    changed = fresh(code, "i64")
    with code.when(has(own, Trait.WRITES)):
        changed.set(_write_value(shadow, page, word, new, value))
    sets = _classify(warp, cell, new, own, changed.get())
    _check(warp, cell, sets, address, new, own)
    dropped, kept = _needless(warp, cell, sets.ordered, address, new, own), fresh(code, "i32")
    with cell.each() as (old, traits, bit), code.when((dropped & bit).eq(0)):
        cell.keep(kept, old | (sets.agreeing & bit).ne(0).select(AGREED, 0, "i64"), traits)
    cell.count, added = kept.get(), code.variable(new)
    with code.when((cell.count >= len(SLOTS)) & ~is_shared(address)):
        added.set(_absorb(shadow, cell, new, own))
    cell.add(shadow, added.get() | sets.agreeing.ne(0).select(AGREED, 0, "i64"))
    _store_cell(cluster, page, word, cell)
