"""The warp-wide ops of the tensor cores. All 32 lanes run each of them together.

A matrix is spread over the warp as in PTX. Counted in registers, one layout serves every element
type: lane 4g + q holds registers q, q + 4 and so on of rows g and g + 8 of A, and of column g of B.
Of C and D, which have 8 columns, it holds elements 2q and 2q + 1 of rows g and g + 8.
"""

from __future__ import annotations

import itertools
import re
from functools import reduce
from typing import Literal, NamedTuple

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import ALL_ONES, Value, const
from warplift.ir.ops import Collective, Op, Rounding
from warplift.ir.types import BF16, F16, F32, F64, I32, Type, vector

# The room that an element takes in a register. The 6- and 4-bit floats are padded to a byte.
ELEMENT_BITS = {
    "f64": 64, "tf32": 32, "f16": 16, "bf16": 16, "s8": 8, "u8": 8, "s4": 4, "u4": 4, "b1": 1,
    "e4m3": 8, "e5m2": 8, "e3m2": 8, "e2m3": 8, "e2m1": 8,
}  # fmt: skip
_REGISTERS = {"f64": F64, "tf32": F32, "f16": vector(F16, 2), "bf16": vector(BF16, 2)}

Order = Literal["row", "col"]


def _registers(type: Type, bits: int) -> tuple[Type, ...]:
    """What each lane holds of a matrix of so many bits."""
    return (type,) * (bits // 32 // type.bits)


def _sums(element: Type, count: int) -> tuple[Type, ...]:
    return _registers(vector(F16, 2) if element is F16 else element, count * element.bits)


class Product(NamedTuple):
    """D = A * B + C, where A is m by k and B is k by 8."""

    m: int
    k: int
    a: str
    b: str
    sums: Type
    combine: Literal["mul", "and", "xor"] = "mul"  # single bits are combined, and the ones counted
    rounding: Rounding = "rn"  # of each step of an f64 sum
    saturate: bool = False  # an integer sum that overflows is clamped
    sparse: bool = False  # half of A is left out, and one more operand says which
    selector: int = 0  # which lanes of each four hold that operand

    @property
    def a_registers(self) -> tuple[Type, ...]:
        bits = self.m * self.k * ELEMENT_BITS[self.a] >> self.sparse
        return _registers(_REGISTERS.get(self.a, I32), bits)

    @property
    def b_registers(self) -> tuple[Type, ...]:
        return _registers(_REGISTERS.get(self.b, I32), 8 * self.k * ELEMENT_BITS[self.b])

    @property
    def d_registers(self) -> tuple[Type, ...]:
        return _sums(self.sums, 8 * self.m)


class QuadProduct(NamedTuple):
    """PTX's m8n8k4 on halves: a product of its own for each two quads that are 16 lanes apart."""

    a: Order
    b: Order
    c: Type
    d: Type

    @property
    def c_registers(self) -> tuple[Type, ...]:
        return _sums(self.c, 4 * 64)

    @property
    def d_registers(self) -> tuple[Type, ...]:
        return _sums(self.d, 4 * 64)


class Tiles(NamedTuple):
    """Matrices in shared memory, each of whose 16-byte rows has its address in one lane."""

    registers: int  # one for each 8 rows
    bits: int = 16  # of an element in memory; 6 and 4 are packed there, and get a byte in registers
    transposed: bool = False


MMA = Op("mma", "* -> void", "D, from the registers of A, B and C.", "reads", Product)
QUAD_MMA = Op("quad_mma", "* -> void", "D, from the registers of A, B and C.", "reads", QuadProduct)
LOAD_MATRIX = Op("load_matrix", "ptr.shared -> void", "PTX's ldmatrix.", "reads", Tiles)
STORE_MATRIX = Op("store_matrix", "* -> void", "PTX's stmatrix, at an address.", "writes", Tiles)
TRANSPOSE = Op("transpose", "T -> T", "Of an 8 by 8 matrix of 16-bit elements.", "reads")


def split_operands(value: Value) -> tuple[list[Value], list[Value], list[Value], list[Value]]:
    """The registers of A, B and C, and any that say where a sparse A's elements belong."""
    form, args = value.attr, list(value.args)
    if value.op is QUAD_MMA:
        return args[:2], args[2:4], args[4:], []
    b_start = len(form.a_registers)
    c_start = b_start + len(form.b_registers)
    end = c_start + len(form.d_registers)
    return args[:b_start], args[b_start:c_start], args[c_start:end], args[end:]


def from_lane(b: Builder, x: Value, source: Value) -> Value:
    """A shuffle over the whole warp."""
    return b.emit(ops.SHUFFLE, x.type, x, source, const(I32, 31), ALL_ONES, attr=Collective("idx"))


def spread_to_bytes(b: Builder, packed: Value, bits: int) -> Value:
    """The four lowest fields of a word, each in a byte of its own."""
    mask = (1 << bits) - 1
    return reduce(b.or_, [b.and_(b.shl(packed, n * (8 - bits)), mask << 8 * n) for n in range(4)])


def ptx_vector(registers: int) -> str:
    return "{" + ", ".join("$" * registers) + "}"


def ptx_instruction(name: str, *operands: str) -> str:
    """The text of an `Assembly`, with each $ given the next number."""
    numbers = itertools.count()
    return re.sub(r"\$", lambda _: f"${next(numbers)}", f"{name} {', '.join(operands)};")
