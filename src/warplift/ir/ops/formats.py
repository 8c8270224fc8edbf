"""Conversions to and from the float formats that only the tensor cores compute in."""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.ops.floating import Rounding


class Format(Option):
    """The type of a matrix's elements, named as in PTX."""

    F64, TF32, F16, BF16 = "f64", "tf32", "f16", "bf16"
    S8, U8, S4, U4, B1 = "s8", "u8", "s4", "u4", "b1"
    E5M2, E4M3, E3M2, E2M3, E2M1 = "e5m2", "e4m3", "e3m2", "e2m3", "e2m1"
    UE8M0, UE4M3 = "ue8m0", "ue4m3"  # scales: an exponent alone, and an e4m3 with no sign

    @property
    def padded_bits(self) -> int:
        """Its bits in a matrix's register, where the 6- and 4-bit floats are padded to a byte."""
        return 8 if self in MINIFLOATS else int(self.lstrip("tbfsu"))

    @property
    def stride(self) -> int:
        """The bits from the first number of a converted pair to the second."""
        return 4 if self is Format.E2M1 else 8


class Minifloat(NamedTuple):
    """A sign, an exponent and a fraction."""

    exponent_bits: int
    fraction_bits: int
    largest: float

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits


# Only e5m2 has infinities, and only the 8-bit formats have NaNs.
MINIFLOATS = {
    Format.E5M2: Minifloat(5, 2, 57344), Format.E4M3: Minifloat(4, 3, 448),
    Format.E3M2: Minifloat(3, 2, 28), Format.E2M3: Minifloat(2, 3, 7.5),
    Format.E2M1: Minifloat(2, 1, 6),
}  # fmt: skip


class Conversion(NamedTuple):
    format: Format
    rounding: Rounding = Rounding.NEAREST
    saturate: bool = False  # what is too large becomes the largest finite number
    relu: bool = False  # what is negative becomes +0


class Stochastic(NamedTuple):
    """For each pair of floats in turn, a word gives the random bits, and is then shifted left to
    take in the two results, the first above the second."""

    format: Format
    saturate: bool = False
    relu: bool = False

    @property
    def bits(self) -> int:
        """That each result takes up."""
        return self.format.stride if self.format in MINIFLOATS else 16


STOCHASTIC = Op("stochastic", "i32 f32 ... -> i32", "Rounds with random bits.", attr=Stochastic)
TO_TF32 = Op("to_tf32", "f32 -> f32", "Rounds to 10 bits of fraction.", attr=Conversion)
NARROW = Op("narrow", "F ... -> i16", "Two floats, or one pair, packed.", attr=Conversion)
WIDEN = Op("widen", "i16 -> F", "A packed pair as a pair of 16-bit floats.", attr=Conversion)
