"""Where the shadow that says which bits of memory are defined lies, and what its bytes mean.

A byte of shadow has a one for each defined bit, so pages that nothing has touched mean unwritten
memory. Two unlikely patterns stand for a whole undefined byte that a kernel has stored.

Shared memory, the stacks and tensor memory have their shadows in an *area* of each block's worker.
Global memory has one range whose shadow lies a fixed distance on. The rest is taken to be defined.
"""

from __future__ import annotations

from typing import NamedTuple

from warplift.ir.op import Op
from warplift.ir.types import Type
from warplift.targets.cpu.abi import LANES, TENSOR_BYTES, aligned

FRESH, VALID = 0, 0xFF
COPIED, COMPUTED = 0xA4, 0xA5  # from unwritten device memory; and by arithmetic
CHUNK = 16  # the bytes that are looked at together
# Managed memory has no shadow, as the host's writes cannot be seen. It starts full of this NaN.
PATTERN = 0xFFF7_BAD5_FFB7_BAD1

# The words that a launch's `unwritten` points to.
SETTINGS = ("start", "size", "distance", "managed_start", "managed_size")

ORIGINS, ORIGIN_BYTES = 1 << 14, 16  # a hash table of what each thread last found at each load
_SLACK = LANES * 32  # the widest access by a warp may be looked at whole


class Area(NamedTuple):
    """It has the shadows of shared memory and the stacks, tensor memory's tags, and the origins."""

    shared_bytes: int
    stack_bytes: int  # of each thread
    threads: int
    has_tensor_memory: bool
    tracks_global: bool

    @property
    def distance(self) -> int:
        """From the start of shared memory, which it follows."""
        return aligned(self.shared_bytes)

    @property
    def stacks_at(self) -> int:
        return aligned(self.shared_bytes + _SLACK)

    @property
    def cleared_bytes(self) -> int:
        return aligned(self.stacks_at + self.threads * self.stack_bytes + CHUNK)

    @property
    def tensor_memory_at(self) -> int:
        return self.cleared_bytes

    @property
    def origins_at(self) -> int:
        return self.tensor_memory_at + TENSOR_BYTES * self.has_tensor_memory

    @property
    def size(self) -> int:
        return self.origins_at + ORIGINS * ORIGIN_BYTES


class Mirrored(NamedTuple):
    """An op on the shadow. Its first operand is a site, and its routine is chosen by `op`."""

    area: Area
    op: Op
    attr: object
    result_types: tuple[Type, ...]
    is_guarded: bool = False  # it only gives zeros, unless its last operand is true in some lane


MIRROR = Op("cpu.mirror", "* -> void", "What an op does, to the shadow.", "writes", attr=Mirrored)
