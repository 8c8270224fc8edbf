"""Bulk and tensor copies (TMA).

A copy to shared memory counts its bytes off an mbarrier, and one to global memory joins the
thread's next bulk group. A *policy* only guides the cache, and 0 is none. *Receivers* have a bit
for each block of the cluster, and count only in a multicast.
"""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.ops.memory import Scope

BULK_UNIT = 16  # bytes; sizes and addresses are multiples of it
EVERY_BYTE = (1 << BULK_UNIT) - 1  # as a store's mask, which applies to each unit


class BulkUpdate(Option):
    """What a copy does with the elements that it replaces."""

    NONE, ADD, MIN, MAX, INC, DEC = "none", "add", "min", "max", "inc", "dec"
    AND, OR, XOR = "and", "or", "xor"


class BulkType(Option):
    """The type of those elements."""

    U32, S32, U64, S64 = "u32", "s32", "u64", "s64"
    F16, BF16, F32, F64 = "f16", "bf16", "f32", "f64"


class BulkCopy(NamedTuple):
    update: BulkUpdate = BulkUpdate.NONE
    type: BulkType = BulkType.U32
    scope: Scope = Scope.THREAD  # beyond the thread's, its writes are relaxed atomics
    remote: bool = False  # a load may go to another block of the cluster
    multicast: bool = False
    overhangs: bool = False  # a load's first and last units may lie partly beyond its array


class Traversal(Option):
    """Which rows of a tensor make up a box."""

    TILE = "tile"
    ROWS = "rows"  # any four of a matrix: the coordinates are a column, and then those
    IM2COL = "im2col"  # pixels, in the order in which a filter meets them
    WIDE, WIDE_128 = "wide", "wide_128"  # pixels at one height, and a halo after all or each 32


class TensorCopy(NamedTuple):
    rank: int
    traversal: Traversal = Traversal.TILE
    update: BulkUpdate = BulkUpdate.NONE
    remote: bool = False
    multicast: bool = False
    paired: bool = False  # the mbarrier may be in the other block of a receiver's pair

    @property
    def is_possible(self) -> bool:
        if self.traversal is Traversal.ROWS:
            return self.rank == 2
        return self.traversal is Traversal.TILE or self.rank > 2

    @property
    def coordinates(self) -> int:
        return 5 if self.traversal is Traversal.ROWS else self.rank

    @property
    def offset_widths(self) -> tuple[int, ...]:
        """The bits of each im2col offset, from the lowest. Wide ones are a halo and a shift."""
        if self.traversal is Traversal.IM2COL:
            return (16 // (self.rank - 2),) * (self.rank - 2)
        return (11, 5) if self.traversal in (Traversal.WIDE, Traversal.WIDE_128) else ()


BULK_LOAD = Op(
    "bulk_load",
    "ptr.shared ptr.global i32 ptr.shared i32 i64 -> void",
    "Starts to copy (to, from, bytes, mbarrier, receivers, policy).",
    "writes",
    attr=BulkCopy,
)
BULK_STORE = Op(
    "bulk_store",
    "ptr.global ptr.shared i32 i32 i64 -> void",
    "Starts to copy or reduce (to, from, bytes, mask, policy).",
    "writes",
    attr=BulkCopy,
)
BULK_SEND = Op(
    "bulk_send",
    "ptr.shared ptr.shared i32 ptr.shared -> void",
    "Starts to copy or reduce into another block (to, from, bytes, mbarrier).",
    "writes",
    attr=BulkCopy,
)
BULK_PREFETCH = Op(
    "bulk_prefetch", "ptr.global i32 i64 -> void", "A hint: (from, bytes, policy).", "writes"
)
BULK_ZERO = Op("bulk_zero", "ptr.shared i32 -> void", "Clears so many bytes, in eights.", "writes")

# Coordinates come last, from the innermost dimension. `numerics/tensor_map.py` has a map's layout.
TENSOR_LOAD = Op(
    "tensor_load",
    "ptr.shared ptr.generic ptr.shared i32 i32 i64 i32 ... -> void",
    "Starts to copy a box (to, map, mbarrier, receivers, offsets, policy, coordinates).",
    "writes",
    attr=TensorCopy,
)
TENSOR_STORE = Op(
    "tensor_store",
    "ptr.shared ptr.generic i64 i32 ... -> void",
    "Starts to copy or reduce a box (from, map, policy, coordinates).",
    "writes",
    attr=TensorCopy,
)
TENSOR_PREFETCH = Op(
    "tensor_prefetch",
    "ptr.generic i32 i64 i32 ... -> void",
    "A hint: (map, offsets, policy, coordinates).",
    "writes",
    attr=TensorCopy,
)

TENSOR_MAP_PREFETCH = Op("tensor_map_prefetch", "ptr.generic -> void", "A hint.", "writes")
TENSOR_MAP_RELEASE = Op(
    "tensor_map_release", "-> void", "Publishes stores to tensor maps.", "writes", attr=Scope
)
TENSOR_MAP_ACQUIRE = Op(
    "tensor_map_acquire",
    "ptr.generic -> void",
    "Later copies see what was published of this map.",
    "writes",
    attr=Scope,
)
ALIAS_FENCE = Op(
    "alias_fence", "-> void", "Orders accesses by two addresses of the same memory.", "writes"
)
