"""The life of a cluster: its records, its barrier, and its blocks' visits to each other.

A launch with no clusters has one block in each.
"""

from warplift.targets.cpu.abi import offset_of
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import Elements, Field, Struct, nth
from warplift.targets.cpu.sanitizer.barriers import NAMED_BARRIERS, each_in_block
from warplift.targets.cpu.sanitizer.cells import MET
from warplift.targets.cpu.sanitizer.clocks import acquire, clock_at, join, release
from warplift.targets.cpu.sanitizer.functions import I32, I64, Pointer, entry, function, give_if
from warplift.targets.cpu.sanitizer.pages import (
    LINE,
    clear,
    directory_slot,
    each_linked,
    push,
    rank_in,
    zeros,
)
from warplift.targets.cpu.sanitizer.records import (
    Barrier,
    Block,
    Clock,
    Cluster,
    Directory,
    Page,
    Part,
    Reason,
    Shadow,
    Warp,
)
from warplift.targets.cpu.sanitizer.reports import report
from warplift.targets.cpu.sanitizer.stamps import WARP_AT, part, placed
from warplift.targets.cpu.shadow_abi import WARP_RECORD_BYTES, Entry

# The barrier's clocks: what arrivals release and all that they know, as they come and once open.
_RELEASING, _MEETING, _RELEASED = range(MET)
_WATCHED_AT, _INDICES_AT = offset_of("worker", "watched"), offset_of("worker", "block")


class _Visit(Struct):
    stamp = Field("i64")
    address = Field("i64")


class _Room:
    """Deals out the memory that is cleared for each cluster, in whole lines."""

    def __init__(self, start: Expr) -> None:
        self.start, self.used = start, start.code.const("i32", 0)

    def take(self, size: Expr) -> Expr:
        taken, self.used = self.start + self.used, self.used + (size + (LINE - 1) & -LINE)
        return taken


class _Parts:
    """Only a kernel that has clocks pays for more than one to a warp."""

    def __init__(self, shadow: Shadow, start: Expr) -> None:
        room, blocks, clocked = _Room(start), shadow.cluster_size, shadow.has_clocks.to("i32")
        warps, clock = blocks * shadow.warps, shadow.clock_bytes
        self.blocks = Block(room.take(blocks * Block.SIZE))
        self.warps = room.take(warps * WARP_RECORD_BYTES)
        self.warp_clocks = Clock(room.take(warps * clock * (clocked * 2 + 1)))
        self.barriers = Barrier(room.take(clocked * blocks * (NAMED_BARRIERS * Barrier.SIZE)))
        self.barrier_clocks = Clock(room.take(clocked * blocks * clock * NAMED_BARRIERS))
        self.cluster_clocks = Clock(room.take(clocked * clock * (MET + 1)))
        self.mbarrier_times = room.take(shadow.mbarrier_channels * 4)
        self.visits = room.take((blocks > 1).select(blocks * warps * _Visit.SIZE, 0))
        self.size = room.used.to("i64")


@function
def _add_cluster(shadow: Shadow, worker: Pointer) -> Cluster:
    cluster = Cluster(zeros(shadow, Cluster.SIZE))
    push(shadow.address_of("clusters"), cluster.pointer)
    cluster.shadow, cluster.worker = shadow, worker
    cluster.pages = Page(zeros(shadow, shadow.cluster_size * shadow.block_pages * Page.SIZE))
    cluster.blocks = Block(zeros(shadow, _Parts(shadow, worker).size))
    return cluster


def _number(shadow: Shadow, worker: Expr) -> Expr:
    """As the launch deals clusters out, so that a worker meets ever greater ones."""
    indices, number = Elements(worker + _INDICES_AT, "i32"), shadow.code.const("i64", 0)
    for axis in (2, 1, 0):
        across = shadow.grid_of_clusters[axis].to("i64")
        number = number * across + (indices[axis] // shadow.cluster_shape[axis]).to("i64")
    return number


def _start_block(cluster: Cluster, parts: _Parts, rank: Expr) -> None:
    shadow, block = cluster.shadow, nth(parts.blocks, rank)
    warps, first = shadow.warps * shadow.cluster_size, rank * shadow.warps
    block.barriers = nth(parts.barriers, rank * NAMED_BARRIERS)
    block.clocks = clock_at(shadow, parts.barrier_clocks, rank * NAMED_BARRIERS)
    block.visits = parts.visits + rank * warps * _Visit.SIZE
    worker = cluster.worker + rank.to("i64") * shadow.block_bytes
    (worker + _WATCHED_AT).store(cluster.warp(first).pointer)
    base = cluster.base | placed(shadow, Part.RANK, rank)
    with cluster.code.loop(shadow.warps) as number:
        warp = cluster.warp(index := first + number)
        warp.shadow, warp.cluster, warp.block, warp.index = shadow, cluster, block, index
        warp.base = base | number.to("i64") << WARP_AT
        warp.clock, warp.released, warp.pending = (
            clock_at(shadow, parts.warp_clocks, index + warps * n) for n in range(3)
        )


@entry(Entry.START_CLUSTER)
def start(shadow: Shadow, worker: Pointer) -> None:
    """The first warp of its first block is about to run."""
    code, earlier = shadow.code, Warp((worker + _WATCHED_AT).load("ptr"))
    found = code.variable(worker)
    with code.either(earlier.pointer.eq(0), likely=False) as (first, later):
        with first:
            found.set(_add_cluster(shadow, worker).pointer)
        with later:
            found.set(earlier.cluster.pointer)
            _check_exits(earlier.cluster)
    cluster = Cluster(found.get())
    parts = _Parts(shadow, cluster.blocks.pointer)
    clear(cluster.blocks.pointer, parts.size)
    cluster.first_warp, cluster.clocks = parts.warps, parts.cluster_clocks
    cluster.mbarrier_times, cluster.number = parts.mbarrier_times, _number(shadow, worker)
    cluster.base = placed(shadow, Part.CLUSTER, cluster.number)
    cluster.phases = cluster.mbarriers = 0
    with code.loop(shadow.cluster_size) as rank:
        _start_block(cluster, parts, rank)


@entry(Entry.FINISH)
def finish(shadow: Shadow, has_ended: I32) -> None:
    """Also leaves the table of directories empty, for the next launch."""
    with shadow.code.when(has_ended.ne(0)), each_linked(shadow.clusters) as cluster:
        _check_exits(Cluster(cluster))
    with each_linked(shadow.directories) as directory:
        directory_slot(shadow, Directory(directory).address).store(shadow.code.const("ptr", 0))


# The barrier


def _clock(warp: Warp, which: int) -> Clock:
    return clock_at(warp.shadow, warp.cluster.clocks, which)


@entry(Entry.ARRIVE_IN_CLUSTER)
def arrive(warp: Warp, lanes: I32) -> None:
    warp.at_cluster |= lanes
    release(warp, _clock(warp, _MEETING))
    with warp.code.when(warp.has_released_widely):
        join(warp.shadow, _clock(warp, _RELEASING), warp.released)


@entry(Entry.LEAVE_CLUSTER_BARRIER)
def leave(warp: Warp, lanes: I32) -> None:
    """Even a relaxed one orders a block's own threads, as CUTLASS counts on."""
    code, shadow, cluster = warp.code, warp.shadow, warp.cluster
    with code.when((warp.at_cluster & lanes).ne(0)):
        join(shadow, _clock(warp, _RELEASED), _clock(warp, _RELEASING))
        join(shadow, _clock(warp, MET), _clock(warp, _MEETING))
        cluster.phases += 1
        with code.loop(shadow.warps * shadow.cluster_size) as index:
            cluster.warp(index).at_cluster = 0
    acquire(warp, _clock(warp, _RELEASED))
    times, met = warp.clock.times, _clock(warp, MET).times
    with each_in_block(warp) as each:
        times[each.index] = times[each.index].max(met[each.index])


# A block's shared memory exists only while the block runs


@function
def note_visit(warp: Warp, stamp: I64, address: I64) -> None:
    shadow, rank = warp.shadow, rank_in(address)
    give_if(rank.eq(part(shadow, stamp, Part.RANK)))
    with warp.code.when(warp.cluster.phases.eq(0)):
        report(shadow, Reason.BEFORE_START, 0, stamp, address)
    visit = nth(_Visit(nth(warp.cluster.blocks, rank).visits), warp.index)
    visit.stamp, visit.address = stamp, address


@function
def _check_exits(cluster: Cluster) -> None:
    """Before a block's last warp exits, one of them must know that each visit is over."""
    code, shadow = cluster.code, cluster.shadow
    give_if(shadow.cluster_size.eq(1) | ~shadow.has_clocks)
    with code.loop(shadow.cluster_size) as rank, code.loop(shadow.warps * shadow.cluster_size) as n:
        visit = nth(_Visit(nth(cluster.blocks, rank).visits), n)
        known = code.variable(clock_at(shadow, cluster.clocks, MET).times[n])
        with code.when(visit.stamp.ne(0)):
            with each_in_block(cluster.warp(rank * shadow.warps)) as host:
                known.set(known.get().max(host.clock.times[n]))
            with code.when(part(shadow, visit.stamp, Part.TIME) >= known.get()):
                report(shadow, Reason.AFTER_EXIT, 0, visit.stamp, visit.address)
