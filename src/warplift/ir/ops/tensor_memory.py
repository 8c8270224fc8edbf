"""Blackwell's tensor memory, and the products that work in it: PTX's tcgen05.

A block has 128 *lanes* of 512 *columns*, each a word, and an address is lane << 16 | column. Warp w
loads and stores only the 32 lanes from 32 * (w mod 4), its *quarter*. A *pair* is the two blocks of
a cluster whose ranks differ in the lowest bit. A matrix in shared memory has a 64-bit descriptor,
whose addresses count from the op's first operand.
"""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.types import F32, I1, I32, I64, SHARED, Type

TMEM_LANES, TMEM_COLUMNS = 128, 512
TMEM_UNIT = 32  # columns are allocated in multiples of this


class CtaGroup(NamedTuple):
    pair: bool = False


class TmemShape(Option):
    """The lanes and bits that a warp moves at each repeat, named as in PTX."""

    ROWS, HALVES = "32x32b", "16x32bx2"
    BY_64, BY_128, BY_256 = "16x64b", "16x128b", "16x256b"

    @property
    def registers(self) -> int:
        return {TmemShape.BY_128: 2, TmemShape.BY_256: 4}.get(self, 1)


class TmemExtreme(NamedTuple):
    """The least or the greatest of the words that a thread loads."""

    greatest: bool
    signed: bool = False
    floating: bool = False
    absolute: bool = False
    keeps_nan: bool = False


class TmemLoad(NamedTuple):
    shape: TmemShape
    registers: int
    split: int = 0  # in halves, what the upper 16 threads add to the address
    extreme: TmemExtreme | None = None  # one more result
    packed: bool = False  # a register holds the low halves of two columns

    @property
    def result_types(self) -> tuple[Type, ...]:
        floating = self.extreme is not None and self.extreme.floating
        return (F32 if floating else I32,) * (self.registers + (self.extreme is not None))


class TmemStore(NamedTuple):
    """As for a load."""

    shape: TmemShape
    registers: int
    split: int = 0
    packed: bool = False

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return (I32,) * (1 + self.registers)


class TmemOrder(Option):
    """Named as in PTX."""

    LOADS, STORES = "wait::ld", "wait::st"
    BEFORE_SYNC, AFTER_SYNC = "fence::before_thread_sync", "fence::after_thread_sync"


class TmemCommit(NamedTuple):
    pair: bool = False
    multicast: bool = False  # it arrives in each block that has a bit in the last operand


class TmemSpread(Option):
    """The rows and bits of a copy, and the quarters that share them, named as in PTX."""

    WIDE, NARROW, FOUR_ROWS = "128x256b", "128x128b", "4x256b"
    ALTERNATE, NEIGHBOURS = "64x128b.warpx2::02_13", "64x128b.warpx2::01_23"
    EVERY_QUARTER = "32x128b.warpx4"


class TmemCopy(NamedTuple):
    spread: TmemSpread
    bits: int = 8  # of an element in shared memory; 6 and 4 are packed there, and get a byte
    pair: bool = False


class TmemKind(Option):
    """The family of a product's element types. Its instruction descriptor says which they are."""

    F16 = "f16"  # also tf32, which machine code does not tell apart
    F8F6F4, I8 = "f8f6f4", "i8"
    MXF8F6F4, MXF4, MXF4NVF4 = "mxf8f6f4", "mxf4", "mxf4nvf4"  # with 1, 2 and 4 scales to a row

    @property
    def is_scaled(self) -> bool:
        return self.startswith("mx")


class Collector(Option):
    """A hint: whether the stationary matrix was kept by an earlier product, and is kept now."""

    DISCARD, FILL, USE, LAST_USE = "discard", "fill", "use", "lastuse"


class TmemProduct(NamedTuple):
    """D = A * B + D, with the shape, types and sparsity that its instruction descriptor gives.

    The operands are the descriptors' origin, D, A, B, that descriptor, the address of a sparse A's
    metadata, whether D is added, and then those of `last_types`.
    """

    kind: TmemKind
    collector: Collector = Collector.DISCARD
    buffer: int = 0  # the collector's
    d_shift: int = 0  # D is first divided by 2 to this power
    pair: bool = False
    a_in_tmem: bool = False
    weight_stationary: bool = False
    masked: bool = False
    shifts_a: bool = False  # afterwards, as `tmem_shift` does

    @property
    def last_types(self) -> tuple[Type, ...]:
        """The addresses of A's and B's scales, or a mask of B's columns or else of D's lanes."""
        if self.kind.is_scaled:
            return I32, I32
        mask = (I64,) if self.weight_stationary else (I32,) * (4 << self.pair)
        return mask if self.masked else ()

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return SHARED, I32, I32 if self.a_in_tmem else I64, I64, I32, I32, I1, *self.last_types


# All the lanes of a warp run each of these together, with the same address.
TMEM_ALLOCATE = Op(
    "tmem_allocate",
    "ptr.shared i32 -> void",
    "Takes so many columns, and stores their address.",
    "writes",
    attr=CtaGroup,
)
TMEM_FREE = Op(
    "tmem_free", "i32 i32 -> void", "Gives back (address, columns).", "writes", attr=CtaGroup
)
TMEM_RELINQUISH = Op(
    "tmem_relinquish", "-> void", "The block will allocate no more.", "writes", attr=CtaGroup
)
TMEM_LOAD = Op("tmem_load", "i32 -> void", "PTX's tcgen05.ld.", "reads", attr=TmemLoad)
TMEM_STORE = Op("tmem_store", "* -> void", "PTX's tcgen05.st.", "writes", attr=TmemStore)
TMEM_ORDER = Op("tmem_order", "-> void", "A wait or a fence.", "writes", attr=TmemOrder)

# One thread starts each of these, for its block or for both of a pair.
TMEM_MMA = Op("tmem_mma", "* -> void", "PTX's tcgen05.mma.", "writes", attr=TmemProduct)
TMEM_COPY = Op(
    "tmem_copy",
    "ptr.shared i32 i64 -> void",
    "Copies a matrix from shared memory: (origin, address, descriptor).",
    "writes",
    attr=TmemCopy,
)
TMEM_SHIFT = Op(
    "tmem_shift",
    "i32 -> void",
    "In 8 columns, each lane but a quarter's last takes the words of the next.",
    "writes",
    attr=CtaGroup,
)
TMEM_COMMIT = Op(
    "tmem_commit",
    "ptr.shared i32 -> void",
    "Arrives at an mbarrier, once what the thread has started is done.",
    "writes",
    attr=TmemCommit,
)
