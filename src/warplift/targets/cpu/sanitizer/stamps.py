"""Makes stamps, and takes them apart."""

from warplift.instrument.sites import Queue, Trait
from warplift.targets.cpu.abi import GROUP_THREADS, LANES
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import nth
from warplift.targets.cpu.sanitizer.functions import I1, I32, I64, function
from warplift.targets.cpu.sanitizer.records import BYTES, THREAD_AT, Part, Shadow, SiteRow, Warp

LANE = LANES - 1 << THREAD_AT
WARP_AT = THREAD_AT + 5


def part(shadow: Shadow, stamp: Expr, which: Part) -> Expr:
    return (stamp >> shadow.starts[which] & shadow.masks[which]).to("i32")


def placed(shadow: Shadow, which: Part, number: Expr) -> Expr:
    return number.to("i64") << shadow.starts[which]


def share(shadow: Shadow, first: Expr, second: Expr, which: Part) -> Expr:
    """Whether two stamps agree in that part, and in those above it."""
    return ((first ^ second) >> shadow.starts[which]).eq(0)


def share_warp(shadow: Shadow, first: Expr, second: Expr) -> Expr:
    """Their channels may differ."""
    return share(shadow, first, second, Part.RANK) & part(shadow, first ^ second, Part.THREAD).ult(
        LANES
    )


def lane_of(stamp: Expr) -> Expr:
    return stamp.field(THREAD_AT, 5).to("i32")


def lowest(bits: Expr) -> Expr:
    return bits.code.intrinsic("cttz", bits.type, bits, bits.code.const("i1", 0))


def site_of(shadow: Shadow, stamp: Expr) -> SiteRow:
    return nth(shadow.sites, part(shadow, stamp, Part.SITE))


def has(traits: Expr, wanted: Trait) -> Expr:
    """Any of them."""
    return (traits & int(wanted)).ne(0)


@function
def stamp_of(warp: Warp, site: I32, lane: I32) -> I64:
    """For a whole word, now."""
    shadow = warp.shadow
    queue = nth(shadow.sites, site).queue
    when = placed(shadow, Part.TIME, warp.times[queue])
    when |= placed(shadow, Part.CHANNEL, shadow.channels[queue])
    who = warp.base | lane.to("i64") << THREAD_AT | placed(shadow, Part.SITE, site)
    return who | queue.eq(Queue.MBARRIER).select(warp.aim, when) | BYTES


def clock_index(shadow: Shadow, channel: Expr, warp: Expr) -> Expr:
    """Of a channel of the warp with this index in its cluster. A warpgroup's products share one."""
    warps, mbarriers = shadow.warps * shadow.cluster_size, shadow.channels[Queue.MBARRIER]
    within_group = warp % shadow.warps & GROUP_THREADS // LANES - 1
    own = warp - channel.eq(shadow.channels[Queue.PRODUCTS]).select(within_group, 0)
    return (channel < mbarriers).select(channel * warps + own, mbarriers * (warps - 1) + channel)


@function
def index_of(shadow: Shadow, stamp: I64) -> I32:
    """Where a clock has the time that the stamp's is to be compared with."""
    rank, thread, channel = (part(shadow, stamp, x) for x in (Part.RANK, Part.THREAD, Part.CHANNEL))
    index = shadow.code.variable(rank * shadow.warps + thread // LANES)
    with shadow.code.when(channel.ne(0)):
        index.set(clock_index(shadow, channel, index.get()))
    return index.get()


@function
def leads_to(shadow: Shadow, first: I64, second: I64) -> I1:
    """Whether a thread can get from the site of one stamp to that of the other."""
    row, column = site_of(shadow, first).region, site_of(shadow, second).region
    byte = (shadow.leads + (row * shadow.leads_pitch + (column >> 3))).load("i8")
    return (byte.to("i32") >> (column & 7) & 1).ne(0)


@function
def is_past(shadow: Shadow, stamp: I64, other: I64) -> I1:
    """Whether a thread at the first stamp's site has left the other's behind for good."""
    return leads_to(shadow, other, stamp) & ~leads_to(shadow, stamp, other)
