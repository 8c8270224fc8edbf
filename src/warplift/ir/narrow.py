"""Conversions to and from the float formats that only the tensor cores compute in."""

from __future__ import annotations

from typing import NamedTuple

from warplift.ir.ops import Op, Rounding


class Format(NamedTuple):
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
FORMATS = {
    "e5m2": Format(5, 2, 57344), "e4m3": Format(4, 3, 448), "e3m2": Format(3, 2, 28),
    "e2m3": Format(2, 3, 7.5), "e2m1": Format(2, 1, 6),
}  # fmt: skip
SCALE = "ue8m0"  # an exponent alone


def stride(format: str) -> int:
    """The bits from the first number of a pair to the second."""
    return 4 if format == "e2m1" else 8


class Conversion(NamedTuple):
    format: str  # one of FORMATS, SCALE or tf32
    rounding: Rounding = "rn"
    saturate: bool = False  # what is too large becomes the largest finite number
    relu: bool = False  # what is negative becomes +0


TO_TF32 = Op("to_tf32", "f32 -> f32", "Rounds to 10 bits of fraction.", attribute=Conversion)
NARROW = Op("narrow", "F ... -> i16", "Two floats, or one pair, packed.", attribute=Conversion)
WIDEN = Op("widen", "i16 -> F", "A packed pair as a pair of 16-bit floats.", attribute=Conversion)
