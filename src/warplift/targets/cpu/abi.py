"""The memory that compiled code, its scheduler and the Python launcher share."""

import math
from enum import IntEnum
from struct import Struct

import numpy as np

LANES = 32
GROUP_THREADS = 4 * LANES  # of a warpgroup
GROUP_BARRIER = 16  # after a program's own barriers comes one for each warpgroup
BARRIERS = GROUP_BARRIER + 8
TENSOR_HEADER, TENSOR_BYTES = 128, 128 * 512 * 4
HASH_FACTOR = 0x9E37_79B9_7F4A_7C15


class Fault(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    READ_ONLY = 3
    TRAP = 4
    DEADLOCK = 5
    REJECTED = 6  # by a native routine; the address holds its reason, above a number to show


def _struct(*fields: tuple[str, str] | tuple[str, str, int]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


REGION = _struct(("start", "u8"), ("size", "u8"), ("writable", "u8"))
# A hash table of regions, which follow it. Their granules' sizes are the bits of `shifts`.
TABLE = _struct(("mask", "u8"), ("shifts", "u8"), ("padding", "V8"))
# A table is replaced as it grows, and is found through this. A search goes on in the `following`.
INDEX = _struct(("table", "u8"), ("following", "u8"))

# A *site* is an op that can fault. What one last touched: a region, trimmed to start in line
# with its accesses, and the number of places in it at which its vector moves fit.
LAST = _struct(("start", "u8"), ("size", "u8"), ("places", "u8"))

# One per launch. Where there are clusters, it counts those as its blocks.
# `next_block` has a cache line to itself, as every worker writes it.
LAUNCH = _struct(
    ("next_block", "u8"), ("padding", "V120"),
    ("stop", "u4"), ("grid", "u4", 3), ("blocks", "u8"), ("blocks_per_turn", "u8"),
    ("slots", "u8"),  # the workers of each core
    ("workspace", "u8"),  # null unless the launch is cooperative
    ("faulted", "u8"),  # the first worker that did
    ("regions", "u8"), ("region_count", "u8"), ("index", "u8"), ("inputs", "u8"),
    ("services", "u8"), ("give_way", "u8"), ("textures", "u8"),
    ("number", "u8"),  # among its context's launches, from 1
    ("takeover", "u8"),  # code that the warps are to go on in, if theirs is quick code
    ("shadow", "u8"), ("unwritten", "u8"),  # the sanitizer's: of accesses, and of device memory
)  # fmt: skip

# The state of a block that is running. A LAST for each site follows it.
WORKER = _struct(
    # What the routines that go lane by lane work on.
    ("indices", "u8", LANES), ("data", "u8", 4 * LANES),
    ("block", "u4", 3), ("warp", "u4"), ("busy", "u4"),
    ("rank", "u4"), ("outcome", "u4"),  # in its cluster, and of its last turn there
    ("fault", "u4"), ("fault_site", "u4"), ("fault_lane", "u4"), ("fault_address", "u8"),
    ("barriers_in_use", "u4"), ("expected", "u4", BARRIERS), ("arrived", "u4", BARRIERS),
    ("tally", "u4", BARRIERS), ("tallied", "u4", BARRIERS),
    ("shared_bytes", "u8"),  # if its code is for any size
    ("counters", "u8"),  # the address of its counts, if the kernel keeps any
    ("watched", "u8"),  # the sanitizer's records of its warps
)  # fmt: skip

# One per warp. The values that it keeps while suspended follow it, and then its stacks.
WARP = _struct(
    # For each lane: where it resumes, which barrier or members it waits for, and what it offers.
    ("positions", "u4", LANES), ("awaited", "u4", LANES),
    ("offered", "u8", LANES), ("exchanged", "u8", LANES),
    # Sets of lanes. A warp in lockstep uses only `at_barrier` and the first position.
    ("alive", "u4"), ("ready", "u4"), ("at_barrier", "u4"), ("at_meeting", "u4"), ("met", "u4"),
    ("at_cluster", "u4"), ("cluster_arrived", "u4"), ("cluster_admitted", "u4"),
    ("site", "u4"),
)  # fmt: skip

STRUCTS = {
    "region": REGION, "table": TABLE, "index": INDEX, "last": LAST,
    "launch": LAUNCH, "worker": WORKER, "warp": WARP,
}  # fmt: skip


def offset_of(struct: str, name: str) -> int:
    fields = STRUCTS[struct].fields
    assert fields is not None
    return int(fields[name][1])


def packing(struct: np.dtype[np.void]) -> Struct:
    """The same layout as a `Struct`, which fills in the fields many times as fast as NumPy."""
    codes = ""
    for type in (struct[name] for name in struct.names or ()):
        padding = type.base.kind == "V"
        codes += f"{type.itemsize}x" if padding else type.base.char * math.prod(type.shape)
    return Struct(codes)


def aligned(size: int, boundary: int = 128) -> int:
    return size + -size % boundary
