"""The warp-wide ops of the tensor cores. All 32 lanes run each of them together.

A matrix is spread over the warp as in PTX. Counted in registers, one layout serves every element
type: lane 4g + q holds registers q, q + 4 and so on of rows g and g + 8 of A, and of column g of B.
Of C and D, which have 8 columns, it holds elements 2q and 2q + 1 of rows g and g + 8.
"""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.ops.floating import Rounding
from warplift.ir.ops.formats import MINIFLOATS, Format
from warplift.ir.types import BF16, F16, F32, F64, I16, I32, Type, vector

_REGISTERS = {
    Format.F64: F64, Format.TF32: F32, Format.F16: vector(F16, 2), Format.BF16: vector(BF16, 2),
}  # fmt: skip


class Major(Option):
    ROW, COLUMN = "row", "col"


class Combine(Option):
    """Single bits are combined with `and` or `xor`, and the ones are counted."""

    MUL, AND, XOR = "mul", "and", "xor"


class Cores(Option):
    """A generation of tensor cores. Each has its own way of summing floats."""

    VOLTA, AMPERE, HOPPER, BLACKWELL = "volta", "ampere", "hopper", "blackwell"

    @staticmethod
    def of(version: int) -> "Cores":
        """Turing's and Ada's sum as Ampere's do."""
        if version < 90:
            return Cores.VOLTA if version < 75 else Cores.AMPERE
        return Cores.HOPPER if version < 100 else Cores.BLACKWELL


def _registers(type: Type, bits: int) -> tuple[Type, ...]:
    """What each lane holds of a matrix of so many bits."""
    return (type,) * (bits // 32 // type.bits)


def _sums(element: Type, count: int) -> tuple[Type, ...]:
    return _registers(vector(F16, 2) if element is F16 else element, count * element.bits)


class Scaling(NamedTuple):
    """Each row of A and column of B is cut into equal `parts`, with a scale for each.

    A factor then has three more operands: a word of scales, the first byte to use, and which lanes
    of each four hold it. That is a pair for A, of which one has row g and one g + 8, or one for B.
    """

    format: Format
    parts: int


class Product(NamedTuple):
    """D = A * B + C, where A is m by k and B is k by 8."""

    m: int
    k: int
    a: Format
    b: Format
    sums: Type
    combine: Combine = Combine.MUL
    rounding: Rounding = Rounding.NEAREST  # of each step of an f64 sum
    saturate: bool = False  # an integer sum that overflows is clamped
    sparse: bool = False  # half of A is left out, and one more operand says which
    selector: int = 0  # which lanes of each four hold that operand
    cores: Cores | None = None  # whose way of summing it has, if it is of floats below f64
    scaling: Scaling | None = None

    @property
    def packed(self) -> bool:
        """Whether e2m1 lies two to a byte."""
        return self.scaling is not None and self.scaling.parts > 1

    @property
    def bits(self) -> int:
        """Of an element of A or B, in a register."""
        return 4 if self.packed else self.a.padded_bits

    @property
    def has_known_shape(self) -> bool:
        depth = self.k * self.bits // max(self.bits, 32) >> self.sparse  # registers in a row of A
        if self.scaling or (self.sparse and self.a in MINIFLOATS):
            return (self.m, depth) == (16, 8)
        return depth in (4, 8, 16) and not (self.sparse and self.m == 8)

    @property
    def a_registers(self) -> tuple[Type, ...]:
        return _registers(_REGISTERS.get(self.a, I32), self.m * self.k * self.bits >> self.sparse)

    @property
    def b_registers(self) -> tuple[Type, ...]:
        return _registers(_REGISTERS.get(self.b, I32), 8 * self.k * self.bits)

    @property
    def d_registers(self) -> tuple[Type, ...]:
        return _sums(self.sums, 8 * self.m)

    @property
    def operand_types(self) -> tuple[Type, ...]:
        more = (I32,) * self.sparse + (I32, I16, I16) * (2 if self.scaling else 0)
        return self.a_registers + self.b_registers + self.d_registers + more

    @property
    def result_types(self) -> tuple[Type, ...]:
        return self.d_registers

    def built_for(self, version: int) -> "Product":
        """The same, summing as that architecture does."""
        return self._replace(cores=Cores.of(version) if self.sums in (F16, F32) else None)


class QuadProduct(NamedTuple):
    """PTX's m8n8k4 on halves: a product of its own for each two quads that are 16 lanes apart."""

    a: Major
    b: Major
    c: Type
    d: Type
    emulated: bool = False  # from sm_80 it is a routine of ptxas, which sums with fmas

    @property
    def c_registers(self) -> tuple[Type, ...]:
        return _sums(self.c, 4 * 64)

    @property
    def d_registers(self) -> tuple[Type, ...]:
        return _sums(self.d, 4 * 64)

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return (vector(F16, 2),) * 4 + self.c_registers

    @property
    def result_types(self) -> tuple[Type, ...]:
        return self.d_registers


class Tiles(NamedTuple):
    """Matrices in shared memory, each of whose 16-byte rows has its address in one lane."""

    registers: int  # one for each 8 rows
    bits: int = 16  # of an element in memory; 6 and 4 are packed there, and get a byte in registers
    transposed: bool = False


MMA = Op("mma", "* -> void", "D, from the registers of A, B and C.", "reads", attr=Product)
QUAD_MMA = Op("quad_mma", "* -> void", "The same, by quads.", "reads", attr=QuadProduct)
LOAD_MATRIX = Op("load_matrix", "ptr.shared -> void", "PTX's ldmatrix.", "reads", attr=Tiles)
STORE_MATRIX = Op("store_matrix", "* -> void", "PTX's stmatrix.", "writes", attr=Tiles)
TRANSPOSE = Op("transpose", "T -> T", "Of an 8 by 8 matrix of 16-bit elements.", "reads")
