"""The 128 bytes of a tensor map, whose dimensions count from the innermost.

Machine code changes a map with plain stores, so a field lies where ptxas writes it for
`tensormap.replace`. That cannot reach the fields of im2col, whose places are partly guessed.
"""

from enum import IntEnum
from typing import NamedTuple

SIZE, ALIGNMENT = 128, 64
USED_BYTES = 64  # libraries pack their maps this close together
MOST_DIMENSIONS = 5
STRIDE_UNIT = 16
OUT_OF_BOUNDS_NAN = 0x7FF7  # in each 16 bits of an element


class Field(NamedTuple):
    word: int  # the offset in bytes of the 32 bits that hold it
    start: int = 0
    width: int = 32
    bias: int = 0  # it holds the number less this

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1 << self.start

    def packed(self, number: int) -> int:
        """Its bits, in a whole map that is read as one little-endian number."""
        return (number - self.bias << self.start & self.mask) << 8 * self.word

    def of(self, whole: int) -> int:
        return ((whole >> 8 * self.word & self.mask) >> self.start) + self.bias


ADDRESS = (Field(0), Field(4))  # its low and high words
RANK = Field(8, 4, 3, bias=1)
ELEMENT = Field(8, 7, 4)
INTERLEAVE = Field(8, 11, 2)
SWIZZLE = Field(8, 13, 2)  # 16 << this is its width in bytes, but 0 is none
FILLS_NAN = Field(8, 15, 1)
ROUNDS_TO_TF32 = Field(8, 16, 1)
PROMOTION = Field(8, 17, 2)  # to the second-level cache, which changes no result
ATOMICITY = Field(8, 19, 2)
LARGE_ALLOCATION = Field(8, 21, 1)  # lets the hardware read ahead, which changes no result
SWIZZLES_96 = Field(8, 22, 1)
# From dimension 1 on, in STRIDE_UNITs: the low 32 bits of each, and the 4 above them.
STRIDES = [(Field(12 + 4 * n), Field(28, 4 * n, 4)) for n in range(MOST_DIMENSIONS - 1)]
SIZES = [Field(32 + 4 * n, bias=1) for n in range(MOST_DIMENSIONS)]
STEPS = [Field(52, 3 * n, 3, bias=1) for n in range(MOST_DIMENSIONS)]  # the element strides
BOX = [Field(52, 24, 8, bias=1), *(Field(56, 8 * n, 8, bias=1) for n in range(4))]

# An im2col map has its channels in BOX[0], and these in place of the rest of the box.
IS_IM2COL = Field(8, 0, 1)
PIXELS = Field(60, 0, 10, bias=1)
IS_WIDE = Field(60, 10, 1)


def corners(count: int) -> list[tuple[Field, Field]]:
    """The signed lower and upper corner, in each of so many dimensions of an image."""
    width = 16 // count
    return [(Field(56, width * n, width), Field(56, 16 + width * n, width)) for n in range(count)]


class Element(IntEnum):
    U8, U16, U32, S32, U64, S64, F16, F32, F32_FTZ, F64, BF16 = range(11)
    # Sixteen narrow elements are packed in global memory. The last two pad them to 16 bytes in
    # shared memory.
    B4X16, B4X16_P64, B6X16_P32 = range(11, 14)

    @property
    def bits(self) -> int:
        return (8, 16, 32, 32, 64, 64, 16, 32, 32, 64, 16, 4, 4, 6)[self]

    @property
    def is_float(self) -> bool:
        return Element.F16 <= self <= Element.BF16

    @property
    def is_padded(self) -> bool:
        return self >= Element.B4X16_P64


class Atomicity(IntEnum):
    """What a swizzle of 128 bytes moves as one. A flip swaps the halves of 16, in odd lines."""

    B16, B32, B32_FLIP_8, B64 = range(4)
