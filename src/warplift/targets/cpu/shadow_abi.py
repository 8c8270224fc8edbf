"""What a kernel's probes know of the sanitizer's library, which is in `sanitizer/`."""

from enum import IntEnum, auto

import numpy as np

WARP_RECORD_BYTES = 256  # a worker's `watched` points to one for each of its warps
TENSOR_MEMORY_AT = 1 << 19  # to the sanitizer, it lies at this offset in a block's shared memory

# Bytes that one site touched, with the stamp of the first of them.
RUN = np.dtype([("start", "u8"), ("end", "u8"), ("stamp", "u8"), ("traits", "u8")])


class Entry(IntEnum):
    """The library's functions. A launch's `shadow` starts with their addresses."""

    START_CLUSTER = 0
    ACCESS = auto()
    SPAN = auto()
    FORGET = auto()
    ISSUE = auto()
    COMMIT = auto()
    AWAIT = auto()
    TICKET = auto()
    REDEEM = auto()
    FENCE = auto()
    RELEASE = auto()
    OBSERVE = auto()
    ARRIVE_AT_MBARRIER = auto()
    AIM_AT_MBARRIER = auto()
    ARRIVE_AT_BARRIER = auto()
    LEAVE_BARRIER = auto()
    ARRIVE_IN_CLUSTER = auto()
    LEAVE_CLUSTER_BARRIER = auto()
    COLLECTIVE = auto()
    COMPLAIN = auto()
    FINISH = auto()
    TRACE_FOOTPRINT = auto()
