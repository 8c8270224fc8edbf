"""The library's memory. All of it comes from one arena, and lasts for one launch."""

from __future__ import annotations

from enum import IntEnum, auto

from warplift.instrument.sites import Queue
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import Array, Elements, Field, Link, Struct, nth
from warplift.targets.cpu.shadow_abi import WARP_RECORD_BYTES, Entry

# A *stamp* is 64 bits that describe an access to one word. These are its lowest, and the `Part`s
# follow, as wide as the launch needs them.
BYTES = 0xF  # of the word
SPREAD_AT, SPREAD = 4, 0x30  # if not 0, neighbouring lanes have so many of those bytes each
MERGED = SPREAD  # as a spread: several accesses of one warp, whose lanes are no longer told apart
SETTLED = 0x40  # on a read: two clusters have read the word, so more readers add nothing
AGREED = 0x80  # on a write: another thread has written the same value, in no order with it
THREAD_AT = 8
IRREGULAR = 1 << 63  # in a cell's slot, and no part of the stamp there: see `cells.py`

PAGE_BITS, DIRECTORY_BITS, ADDRESS_BITS = 12, 22, 48
MOST_FINDINGS = 256
MOST_MBARRIER_CHANNELS = 56
TRIE_BITS = 3  # of a cluster's number, for each level


class Part(IntEnum):
    THREAD = 0  # in its block
    SITE = auto()
    TIME = auto()  # in its channel
    CHANNEL = auto()  # 0 for the thread itself, then one for each queue, and each mbarrier
    RANK = auto()
    CLUSTER = auto()


class Reason(IntEnum):
    """Why two stamps make a finding."""

    UNORDERED = 0
    UNACQUIRED = auto()  # the second has read the first's flag, but has not fenced since
    COLLISION = auto()  # lanes of one store
    UNFINISHED = auto()  # a product's result is used
    BEFORE_START = auto()  # of the block whose shared memory it is
    AFTER_EXIT = auto()
    NOT_MEMBER = auto()
    OTHER_MASK = auto()
    SKIPPED_COLLECTIVE = auto()
    OTHER_BARRIER = auto()
    SKIPPED_BARRIER = auto()
    OTHER_COUNT = auto()
    CROWDED_BARRIER = auto()
    COMPLAINT = auto()  # that a site words itself


class Failure(IntEnum):
    NONE = 0
    OUT_OF_MEMORY = auto()
    OUT_OF_TIME = auto()  # a stamp has no room for it


class SiteRow(Struct):
    traits = Field("i32")
    queue = Field("i32")
    region = Field("i32")  # its row and column in the matrix of what leads to what
    padding = Field("i32")


class FindingRow(Struct):
    first = Field("i64")  # a stamp, or 0
    second = Field("i64")
    address = Field("i64")
    count = Field("i64")
    key = Field("i64")
    reason = Field("i32")
    detail = Field("i32")  # a mask or a count, to show


class Shadow(Struct):
    """One for each launch. Python fills in all but the last group of fields."""

    entries = Array("ptr", len(Entry))

    sites = Link(SiteRow)
    leads = Field("ptr")  # a bit for each pair of regions
    leads_pitch = Field("i32")
    in_order = Field("i1")  # machine code: lanes that run together are ordered
    has_clocks = Field("i1")  # something other than barriers for all and collectives orders it
    publishes = Field("i1")  # clusters may order each other, so all run on one core
    locks = Field("i1")  # several cores are at work

    starts = Array("i64", len(Part))
    masks = Array("i64", len(Part))
    who = Field("i64")  # the bits of a stamp that tell threads and channels apart
    channels = Array("i32", len(Queue))  # -1 if unused. The mbarriers' start at the last
    mbarrier_channels = Field("i32")
    clock_bytes = Field("i32")
    trie_levels = Field("i32")

    warps = Field("i32")  # in a block
    cluster_size = Field("i32")
    cluster_shape = Array("i32", 3)
    grid_of_clusters = Array("i32", 3)
    block_pages = Field("i32")
    block_bytes = Field("i64")  # from one worker to the next
    shared_at = Field("i64")  # in a worker, less the origin of shared addresses
    shared_end = Field("i64")
    grid_counter = Field("i64")  # the word at which a cooperative grid meets
    stop = Field("ptr")
    give_way = Field("ptr")

    top = Field("ptr")  # a directory for each piece of the address space
    zeros = Field("ptr")  # stands in for any plane that a page does not have yet
    findings = Link(FindingRow)
    limit = Field("i64")
    untouched = Field("i64")  # the arena is zeros from here on

    padding = Array("i64", 16)  # cores write what follows
    cursor = Field("i64")
    directories = Field("ptr")
    clusters = Field("ptr")
    last_merge = Array("ptr", 3)  # two tries, and what they gave
    lock = Field("i32")
    finding_count = Field("i32")
    failure = Field("i32")


class Plane(IntEnum):
    """A page has an array of each kind, with an element for each word, once it needs one."""

    WRITE = 0
    READ = auto()
    OTHER_READ = auto()
    VALUE = auto()  # that was last written
    FLAG = auto()


class Page(Struct):
    planes = Array("ptr", len(Plane))
    lock = Field("i32")
    padding = Array("i32", 5)


class Directory(Struct):
    """Its pages follow it."""

    following = Field("ptr")
    address = Field("i64")
    padding = Array("i64", 6)


class Clock(Struct):
    """What is known to have happened. Tries hold times by cluster, and are never changed."""

    known = Field("ptr")
    flushed = Field("ptr")  # what a fence has made ready, for the next flag to release
    seen = Field("ptr")  # what flags have shown, for the next fence to acquire
    padding = Field("ptr")

    @property
    def times(self) -> Elements:
        """For each channel of the own cluster's warps, the first time that is not known."""
        return Elements(self.pointer + self.SIZE, "i32")


class Flag(Struct):
    """A word through which threads release and acquire. Two clocks follow it."""

    owner = Field("i64")  # the block, or for shared memory the cluster, that those are of
    released = Field("ptr")  # a trie
    completed = Field("ptr")  # that trie as the last phase ended
    channel = Field("i32")
    parity = Field("i1")
    is_mbarrier = Field("i1")


class Barrier(Struct):
    first = Field("i64")  # the stamp of this round's first arrival
    last = Field("i64")  # and of the last round's last
    threads = Field("i32")
    arrived = Field("i32")
    members = Field("i32")  # a bit for each warp
    last_members = Field("i32")


class Block(Struct):
    floor = Field("i32")  # every warp knows all that the block did before this time
    number = Field("i32")  # of the barrier for all that threads now wait at
    first = Field("i64")  # the stamp of the first of those
    barriers = Link(Barrier)
    clocks = Link(Clock)  # one for each of those
    visits = Field("ptr")  # the last stamp and address of each warp from another block


class Cluster(Struct):
    """One for each worker, which uses it for cluster after cluster."""

    following = Field("ptr")
    shadow = Link(Shadow)
    worker = Field("ptr")
    pages = Link(Page)
    free_links = Field("ptr")
    lane_times = Field("ptr")
    blocks = Link(Block)  # from here on, its memory is cleared for each cluster
    first_warp = Field("ptr")
    clocks = Link(Clock)  # of its barrier
    mbarrier_times = Field("ptr")

    number = Field("i64")
    base = Field("i64")  # its stamps are above this, and those of its forerunners below
    phases = Field("i32")  # that its barrier has ended
    mbarriers = Field("i32")

    def warp(self, index: Expr) -> Warp:
        return nth(Warp(self.first_warp), index, WARP_RECORD_BYTES)


class Warp(Struct):
    shadow = Link(Shadow)
    cluster = Link(Cluster)
    block = Link(Block)
    clock = Link(Clock)
    released = Link(Clock)  # as at its last fence
    pending = Link(Clock)  # what flags of its own block have shown it
    base = Field("i64")  # its cluster, rank and first thread, as in a stamp
    index = Field("i32")  # in its cluster
    times = Array("i32", len(Queue))  # its own, and then the number of each queue's open group
    has_released = Field("i1")
    has_released_widely = Field("i1")
    has_lane_times = Field("i1")
    own_copies = Field("i32")  # of its newest finished groups, each lane knows only its own

    traits = Field("i32")  # of the access at hand, and what `shortcuts.prepare` finds for it
    block_start = Field("i64")
    block_floor = Field("i64")
    own_bits = Field("i64")
    who = Field("i64")

    issued = Field("i32")  # the site of the op that a routine is doing
    aim = Field("i64")  # that op's time and channel, if it counts bytes off an mbarrier
    last_seen = Field("ptr")
    last_access = Field("i64")
    last_lanes = Field("i32")

    absent = Field("i32")  # members that have not come to the last collective
    present = Field("i32")
    collective = Field("i64")
    waiting = Field("i32")
    arriving = Field("i32")
    barrier = Field("i32")
    at_cluster = Field("i32")


assert Warp.SIZE <= WARP_RECORD_BYTES
