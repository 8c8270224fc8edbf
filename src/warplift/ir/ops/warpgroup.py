"""Hopper's products by a *warpgroup* of four warps, and the registers that warps trade.

Warp w of the four has rows 16w to 16w + 15 of A and D, in registers as for `mma`; D's columns come
eight at a time. A matrix in shared memory has a 64-bit *descriptor*, whose addresses count from the
op's first operand. D may be read only once a wait has covered the product's group.
"""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.ops.formats import Format
from warplift.ir.types import BF16, F16, F32, I1, I32, I64, SHARED, Type, vector

_FACTORS = {Format.TF32: F32, Format.F16: vector(F16, 2), Format.BF16: vector(BF16, 2)}


class GroupProduct(NamedTuple):
    """D = A * B + C, where A has 64 rows of 32 bytes and B has n columns."""

    n: int
    a: Format
    b: Format
    sums: Type
    selector: int = 0  # which lanes of each four say where a sparse A's elements belong
    a_in_registers: bool = False
    sparse: bool = False  # half of A is left out, so that B is twice as long
    saturate: bool = False  # an integer sum that overflows is clamped
    negate_a: bool = False
    negate_b: bool = False
    transpose_a: bool = False  # in memory, neighbours have the same k
    transpose_b: bool = False

    @property
    def k(self) -> int:
        return 256 // self.a.padded_bits << self.sparse

    @property
    def a_types(self) -> tuple[Type, ...]:
        return (_FACTORS.get(self.a, I32),) * 4 if self.a_in_registers else (I64,)

    @property
    def input_types(self) -> tuple[Type, ...]:
        """The descriptors' origin, A, B, any layout of a sparse A, and whether C is added."""
        return SHARED, *self.a_types, I64, *[I32] * self.sparse, I1

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return *self.input_types, *self.result_types

    @property
    def result_types(self) -> tuple[Type, ...]:
        if self.sums is F16:
            return (vector(F16, 2),) * (self.n // 4)
        return (self.sums,) * (self.n // 2)


class Trade(Option):
    INCREASE, DECREASE = "inc", "dec"


class RegisterLimit(NamedTuple):
    trade: Trade
    registers: int  # for each thread


GROUP_MMA = Op("group_mma", "* -> void", "Starts PTX's wgmma.", "writes", attr=GroupProduct)
FENCE_PRODUCTS = Op(
    "fence_products", "-> void", "Orders earlier uses of registers before later products.", "writes"
)
COMMIT_PRODUCTS = Op("commit_products", "-> void", "Closes a group of products.", "writes")
AWAIT_PRODUCTS = Op(
    "await_products",
    "-> void",
    "Waits for all but so many groups, in all four warps.",
    "writes",
    attr=int,
)
LIMIT_REGISTERS = Op(
    "limit_registers", "-> void", "PTX's setmaxnreg.", "writes", attr=RegisterLimit
)
