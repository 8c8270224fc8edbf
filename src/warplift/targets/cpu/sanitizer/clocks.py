"""Vector clocks, and whether one access happens before another.

A clock has a time for each channel of its own cluster. For other clusters it has a persistent trie,
by their numbers, whose leaves are such times. Clocks share most of their tries, so a join costs
only as much as they differ. A trie has at most 21 levels, which bounds the recursion here.
"""

from warplift.instrument.sites import Queue, Trait
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import Elements, nth
from warplift.targets.cpu.sanitizer.functions import (
    I1,
    I32,
    I64,
    Pointer,
    fresh,
    function,
    give,
    give_if,
)
from warplift.targets.cpu.sanitizer.pages import fail, zeros
from warplift.targets.cpu.sanitizer.records import (
    BYTES,
    MERGED,
    SPREAD,
    SPREAD_AT,
    TRIE_BITS,
    Clock,
    Failure,
    Part,
    Shadow,
    Warp,
)
from warplift.targets.cpu.sanitizer.stamps import (
    has,
    index_of,
    lane_of,
    leads_to,
    lowest,
    part,
    share,
    share_warp,
    site_of,
)

_TIMES, _TIMES_BYTES = "<8 x i32>", 32
_FANOUT = 1 << TRIE_BITS
_CHILDREN = f"<{_FANOUT} x i64>"
_ROW, _ROW_BYTES = f"<{LANES} x i32>", 4 * LANES
_TRIES = ("known", "flushed", "seen")


def clock_at(shadow: Shadow, first: Clock, index: Expr | int) -> Clock:
    return nth(first, index, shadow.clock_bytes)


def _times_bytes(shadow: Shadow) -> Expr:
    return shadow.clock_bytes - Clock.SIZE


def _raise_times(shadow: Shadow, target: Expr, source: Expr) -> None:
    with shadow.code.loop(_times_bytes(shadow), step=_TIMES_BYTES) as at:
        (target + at).store((target + at).load(_TIMES).max((source + at).load(_TIMES)))


@function
def _merged_leaves(shadow: Shadow, old: Pointer, new: Pointer) -> Pointer:
    code = shadow.code
    old_leads, new_leads = (fresh(code, "i1") for _ in range(2))
    with code.loop(_times_bytes(shadow), step=_TIMES_BYTES) as at:
        x, y = (old + at).load(_TIMES), (new + at).load(_TIMES)
        old_leads.set(old_leads.get() | (x > y).reduce("or"))
        new_leads.set(new_leads.get() | (y > x).reduce("or"))
    give_if(~old_leads.get(), new)
    give_if(~new_leads.get(), old)
    both = zeros(shadow, _times_bytes(shadow))
    _raise_times(shadow, both, old)
    _raise_times(shadow, both, new)
    return both


def _node(shadow: Shadow, children: Expr) -> Expr:
    (node := zeros(shadow, 8 * _FANOUT)).store(children)
    return node


@function
def _merged(shadow: Shadow, old: Pointer, new: Pointer, levels: I32) -> Pointer:
    """Gives one of the two if that has all, so that the next merge finds them equal at once."""
    code = shadow.code
    give_if(old.eq(new) | old.eq(0), new)
    give_if(new.eq(0), old)
    with code.when(levels.eq(0)):
        give(code, _merged_leaves(shadow, old, new))
    olds, news = old.load(_CHILDREN), new.load(_CHILDREN)
    both = code.variable(olds)
    with code.set_bits(olds.ne(news).cast(f"i{_FANOUT}")) as n:
        child = _merged(shadow, olds[n].to("ptr"), news[n].to("ptr"), levels - 1)
        both.set(both.get().insert(n, child.to("i64")))
    give_if(both.get().eq(news).reduce("and"), new)
    give_if(both.get().eq(olds).reduce("and"), old)
    return _node(shadow, both.get())


@function
def merged(shadow: Shadow, old: Pointer, new: Pointer) -> Pointer:
    """Neighbouring flags and warps often ask for the same. Only a launch on one core has tries."""
    give_if(new.eq(0), old)
    last = shadow.last_merge
    with shadow.code.when(last[0].ne(old) | last[1].ne(new)):
        last[0], last[1], last[2] = old, new, _merged(shadow, old, new, shadow.trie_levels)
    return last[2]


def _branch(cluster: Expr, levels: Expr) -> Expr:
    return cluster >> ((levels - 1) * TRIE_BITS).to("i64") & _FANOUT - 1


@function
def with_times(shadow: Shadow, trie: Pointer, levels: I32, cluster: I64, times: Pointer) -> Pointer:
    """A trie that also knows these times of that cluster."""
    code, earlier = shadow.code, trie.eq(0).select(shadow.zeros, trie)
    with code.when(levels.eq(0)):
        _raise_times(shadow, leaf := zeros(shadow, _times_bytes(shadow)), times)
        with code.when(trie.ne(0)):
            _raise_times(shadow, leaf, trie)
        give(code, leaf)
    children, n = earlier.load(_CHILDREN), _branch(cluster, levels)
    child = with_times(shadow, children[n].to("ptr"), levels - 1, cluster, times)
    return _node(shadow, children.insert(n, child.to("i64")))


@function
def covers(shadow: Shadow, trie: Pointer, stamp: I64) -> I1:
    code, cluster = shadow.code, stamp >> shadow.starts[Part.CLUSTER]
    node, levels = code.variable(trie), code.variable(shadow.trie_levels)
    with code.repeat(lambda: node.get().ne(0) & levels.get().ne(0)):
        node.set(Elements(node.get(), "ptr")[_branch(cluster, levels.get())])
        levels.set(levels.get() - 1)
    give_if(node.get().eq(0), False)
    return part(shadow, stamp, Part.TIME) < Elements(node.get(), "i32")[index_of(shadow, stamp)]


@function
def join(shadow: Shadow, target: Clock, source: Clock) -> None:
    _raise_times(shadow, target.times.pointer, source.times.pointer)
    for name in _TRIES:
        setattr(target, name, merged(shadow, getattr(target, name), getattr(source, name)))


def reset(shadow: Shadow, clock: Clock) -> None:
    with shadow.code.loop(shadow.clock_bytes, step=_TIMES_BYTES) as at:
        (clock.pointer + at).store(shadow.code.const(_TIMES, 0))


@function
def after(shadow: Shadow, time: I32) -> I32:
    with shadow.code.when(time.to("i64").eq(shadow.masks[Part.TIME]), likely=False):
        fail(shadow, Failure.OUT_OF_TIME)
        give(shadow.code, time)
    return time + 1


def tick(warp: Warp, queue: Expr | Queue = Queue.NONE) -> Expr:
    """Gives the new time, which no stamp has yet."""
    warp.times[queue] = time = after(warp.shadow, warp.times[queue])
    return time


@function
def release(warp: Warp, target: Clock) -> None:
    """Adds all that the warp knows and has done. Its lanes are not told apart."""
    join(warp.shadow, target, warp.clock)
    target.times[warp.index] = tick(warp)


@function
def acquire(warp: Warp, source: Clock) -> None:
    join(warp.shadow, warp.clock, source)
    warp.own_copies = 0


def _lane_times(warp: Warp, lane: Expr) -> Elements:
    """What one lane knows of each, from collectives that left some out."""
    return Elements(warp.cluster.lane_times + (warp.index * LANES + lane) * _ROW_BYTES, "i32")


@function
def order_lanes(warp: Warp, members: I32) -> None:
    code, cluster, shadow, time = warp.code, warp.cluster, warp.shadow, tick(warp)
    warp.own_copies = 0
    with code.when(members.eq(-1), likely=True):
        warp.clock.times[warp.index] = time
        give(code)
    with code.when(cluster.lane_times.eq(0)):
        cluster.lane_times = zeros(shadow, shadow.warps * shadow.cluster_size * LANES * _ROW_BYTES)
    with code.when(~warp.has_lane_times), code.loop(LANES) as lane:
        _lane_times(warp, lane).pointer.store(code.const(_ROW, 0))
    warp.has_lane_times = True
    known = code.variable(members.cast(f"<{LANES} x i1>").select(time, 0))
    with code.set_bits(members) as lane:
        known.set(known.get().max(_lane_times(warp, lane).pointer.load(_ROW)))
    with code.set_bits(members) as lane:
        _lane_times(warp, lane).pointer.store(known.get())


def lane_at(stamp: Expr, byte: Expr) -> Expr:
    """The lane that touched this byte of the word. Of merged accesses, the last one's."""
    size, beyond = stamp.field(SPREAD_AT, 2).to("i32"), byte - lowest(stamp & BYTES).to("i32")
    return lane_of(stamp) + size.eq(1).select(beyond, size.eq(2).select(beyond >> 1, 0))


@function
def _precedes_in_warp(warp: Warp, old: I64, new: I64) -> I1:
    """Machine code may have lost a collective between any two sites that are on one path."""
    code, shadow = warp.code, warp.shadow
    give_if(has(site_of(shadow, old).traits | site_of(shadow, new).traits, Trait.TOGETHER), True)
    give_if((old & SPREAD).eq(MERGED), True)
    with code.when(shadow.in_order):
        give_if(leads_to(shadow, old, new) | leads_to(shadow, new, old), True)
    with code.set_bits((old & new & BYTES).to("i32")) as byte:
        earlier, later = lane_at(old, byte), lane_at(new, byte)
        with code.when(earlier.ne(later)):
            give_if(~warp.has_lane_times, False)
            give_if(part(shadow, old, Part.TIME) >= _lane_times(warp, later)[earlier], False)
    return code.const("i1", True)


def keeps_order(queue: Expr) -> Expr:
    """Whether the queue does each piece of work only after those before it."""
    return queue.eq(Queue.PRODUCTS) | queue.eq(Queue.TENSOR) | queue.eq(Queue.TENSOR_STORES)


@function
def _precedes_in_cluster(warp: Warp, old: I64, new: I64) -> I1:
    code, shadow = warp.code, warp.shadow
    time, index = part(shadow, old, Part.TIME), index_of(shadow, old)
    known, same_warp = warp.clock.times[index], share_warp(shadow, old, new)
    with code.when(part(shadow, old, Part.CHANNEL).ne(0)):
        queue = site_of(shadow, old).queue
        together = shadow.in_order | has(site_of(shadow, new).traits, Trait.TOGETHER)
        is_neighbour = same_warp & lane_of(old).ne(lane_of(new)) & ~together
        private = (queue.eq(Queue.COPIES) & is_neighbour).select(warp.own_copies, 0)
        give_if(time < known - private, True)
        give(code, keeps_order(queue) & index.eq(index_of(shadow, new)))
    give_if((time < known) | share(shadow, old, new, Part.RANK) & (time < warp.block.floor), True)
    give_if(~same_warp, False)
    return _precedes_in_warp(warp, old, new)


@function
def precedes(warp: Warp, old: I64, new: I64) -> I1:
    """Whether an earlier stamp happens before one that this warp is making."""
    with warp.code.when(share(warp.shadow, old, new, Part.CLUSTER)):
        give_if(_precedes_in_cluster(warp, old, new), True)
    return covers(warp.shadow, warp.clock.known, old)
