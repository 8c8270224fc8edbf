"""How the tensor cores sum floats. They take the products in blocks, and for each block:

1. A number's exponent is that of its top bit, but no less than its format's least normal one. A
   product's is the sum of its factors', so that its significand may be up to 4.
2. E is the largest exponent among C and the products, leaving out zeros.
3. C and each exact product are cut toward zero, to a multiple of 2**(E - F), and added exactly.
4. The sum is cut toward zero to an f32, or rounded to the nearest f16, and is the next block's C.

A product cannot overflow by itself, and a zero sum is +0. Infinities and NaNs are as in IEEE 754.

The sources are Khattak and Mikaitis's "Accurate Models of NVIDIA Tensor Cores", and Microsoft's
MMA-Sim. Neither covers a sparse product, whose blocks are taken here to be of the kept products.
"""

from typing import NamedTuple

from warplift.ir.ops import MINIFLOATS, Cores, Format
from warplift.ir.types import F16, Type


class Summation(NamedTuple):
    block: int  # how many products are added in one step
    aligned_bits: int  # F
    result_bits: int  # of the fraction of an f32 sum
    least_exponent: int  # of E
    group: int = 1  # so many products are added before the cut, and have their scales' exponent


class Encoding(NamedTuple):
    """The fields of a float, below its sign."""

    exponent_bits: int
    fraction_bits: int
    first_special: int | None = None  # the least of them that is an infinity or a NaN

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def sign_bit(self) -> int:
        return 1 << self.exponent_bits + self.fraction_bits


_SPECIAL_MINIFLOATS = {Format.E5M2: 0x7C, Format.E4M3: 0x7F}
ENCODINGS = {
    Format.TF32: Encoding(8, 10, 0xFF << 10),  # the top 19 bits of its word
    Format.F16: Encoding(5, 10, 0x7C00),
    Format.BF16: Encoding(8, 7, 0x7F80),
    **{
        name: Encoding(small.exponent_bits, small.fraction_bits, _SPECIAL_MINIFLOATS.get(name))
        for name, small in MINIFLOATS.items()
    },
}

# The bits of a row of A in one block, and F.
_GENERATIONS = {
    Cores.VOLTA: (64, 23), Cores.AMPERE: (128, 24),
    Cores.HOPPER: (256, 25), Cores.BLACKWELL: (256, 25),
}  # fmt: skip


def summation(cores: Cores, format: Format, sums: Type, packed: bool = False) -> Summation:
    """`packed` is for block-scaled e2m1 with two to a byte, which has a unit of its own."""
    if packed:
        return Summation(64, 35, 23, -139, group=16)
    row_bits, aligned_bits = _GENERATIONS[cores]
    block, least = row_bits // format.padded_bits, (4 if sums is F16 else -108) - aligned_bits
    if format in MINIFLOATS and cores is not Cores.BLACKWELL:
        return Summation(block, 13, 13, least)
    return Summation(block, aligned_bits, 23, least)


def sparse_unit(bits: int) -> int:
    """Of every four units in a sparse row two are kept. A unit has so many bits."""
    return 16 if bits >= 16 else 8
