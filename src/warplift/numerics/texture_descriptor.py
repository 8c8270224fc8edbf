"""What a texture or surface object is, and the record in which compiled code reads it.

Machine code keeps only the low word of an object. So a handle is an index into a table of
records, with a generation above it that tells a destroyed object from its successor.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

INDEX_BITS = 20
MOST_LEVELS = 17
FACES = 6
STEPS = 256  # into which the hardware divides a texel, and a level


class Kind(IntEnum):
    """What a channel holds. Here and below, the numbers are those of CUDA's own enums."""

    SIGNED = 0
    UNSIGNED = 1
    FLOAT = 2


class AddressMode(IntEnum):
    WRAP = 0
    CLAMP = 1
    MIRROR = 2
    BORDER = 3


class Filter(IntEnum):
    POINT = 0
    LINEAR = 1


class Format(NamedTuple):
    kind: Kind
    bits: int  # of a channel: 8, 16 or 32
    channels: int = 1  # 1, 2 or 4

    @property
    def size(self) -> int:
        return self.bits // 8 * self.channels


class Level(NamedTuple):
    """One level of a mipmap, or all of any other image. No size is 0, and pitches are in bytes."""

    address: int
    width: int
    height: int = 1
    slices: int = 1  # its depth, or its layers, or six faces for each layer of a cube
    row_pitch: int = 0
    slice_pitch: int = 0

    def end(self, format: Format) -> int:
        last_row = (self.slices - 1) * self.slice_pitch + (self.height - 1) * self.row_pitch
        return self.address + last_row + self.width * format.size


class Sampler(NamedTuple):
    address_modes: Sequence[AddressMode] = (AddressMode.CLAMP,) * 3
    filter: Filter = Filter.POINT
    normalized_coordinates: bool = False
    normalized_reads: bool = False  # integers of 8 or 16 bits are read as floats, up to 1
    srgb: bool = False
    border: Sequence[float] = (0.0,) * 4
    level_filter: Filter = Filter.POINT
    level_bias: float = 0.0
    least_level: float = 0.0
    greatest_level: float = 0.0
    anisotropy: int = 1


class Descriptor(NamedTuple):
    """A texture, or with no sampler a surface. Compiled code trusts its addresses and sizes."""

    format: Format
    levels: Sequence[Level]
    sampler: Sampler | None = None
    layered: bool = False
    cube: bool = False
    mipmapped: bool = False  # even with one level


class Reading(IntEnum):
    """What a fetch makes of a channel's bits."""

    INTEGER = 0
    FLOAT = 1
    HALF = 2
    NORMALIZED = 3
    SRGB = 4


LEVEL = np.dtype([
    ("address", "u8"), ("row_pitch", "u8"), ("slice_pitch", "u8"),
    ("width", "u4"), ("height", "u4"), ("slices", "u4"),
], align=True)  # fmt: skip
RECORD = np.dtype([
    ("texture", "u4"), ("surface", "u4"),  # one is its handle, and both are 0 if it is unused
    ("kind", "u4"), ("bits", "u4"), ("channels", "u4"), ("reading", "u4"),
    ("size_shift", "u4"),  # the logarithm of a texel's bytes
    ("layers", "u4"), ("cube", "u4"), ("mipmapped", "u4"), ("level_count", "u4"),
    ("normalized", "u4"), ("address_modes", "u4", 3), ("linear", "u4"), ("linear_levels", "u4"),
    ("level_bias", "i4"), ("least_level", "i4"), ("greatest_level", "i4"), ("anisotropy", "u4"),
    ("border", "u4", 4), ("zeros", "u4", 4),  # texels that stand in for those outside
    ("levels", LEVEL, MOST_LEVELS),
], align=True)  # fmt: skip
# What a launch points to. The records move as they grow.
TABLE = np.dtype([("count", "u8"), ("records", "u8"), ("srgb", "f4", 256)], align=True)


def srgb_values() -> NDArray[np.float64]:
    """The standard's curve, to the precision of the hardware's table: 8 bits, in 65536ths."""
    encoded = np.arange(256) / 255
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    unit = 2.0 ** np.maximum(np.frexp(linear)[1] - 8, -16)
    return np.asarray(np.rint(linear / unit) * unit)


def pack(descriptor: Descriptor, handle: int) -> NDArray[np.void]:
    format, levels, sampler = descriptor[:3]
    record = np.zeros((), RECORD)
    record["texture" if sampler else "surface"] = handle
    record["kind"], record["bits"], record["channels"] = format
    record["size_shift"] = format.size.bit_length() - 1
    record["layers"] = descriptor.layered * levels[0].slices // (FACES if descriptor.cube else 1)
    record["cube"], record["mipmapped"] = descriptor.cube, descriptor.mipmapped
    record["level_count"] = len(levels)
    for n, level in enumerate(levels):
        record["levels"][n] = tuple(getattr(level, name) for name in LEVEL.names or ())
    if sampler:
        _pack_sampler(record, descriptor, sampler)
    return record


def _pack_sampler(record: NDArray[np.void], descriptor: Descriptor, sampler: Sampler) -> None:
    format, last = descriptor.format, STEPS * (len(descriptor.levels) - 1)
    record["reading"] = reading = _reading(format, sampler)
    record["normalized"] = sampler.normalized_coordinates or descriptor.mipmapped
    record["address_modes"] = [
        mode if sampler.normalized_coordinates or mode == AddressMode.BORDER else AddressMode.CLAMP
        for mode in sampler.address_modes
    ]
    record["linear"] = sampler.filter and reading is not Reading.INTEGER
    record["linear_levels"] = sampler.level_filter and reading is not Reading.INTEGER
    record["level_bias"] = _steps(sampler.level_bias, -64 * STEPS, 64 * STEPS)
    record["least_level"] = _steps(sampler.least_level, 0, last)
    record["greatest_level"] = _steps(sampler.greatest_level, 0, last)
    record["anisotropy"] = sampler.anisotropy
    border = record["border"].view(f"u{format.bits // 8}")
    for n in range(format.channels):
        border[n] = _border(sampler.border[n], format, reading, n) % (1 << format.bits)


def _reading(format: Format, sampler: Sampler) -> Reading:
    if format.kind == Kind.FLOAT:
        return Reading.HALF if format.bits == 16 else Reading.FLOAT
    if not sampler.normalized_reads or format.bits == 32:
        return Reading.INTEGER
    encoded = sampler.srgb and format.kind == Kind.UNSIGNED and format.bits == 8
    return Reading.SRGB if encoded else Reading.NORMALIZED


def _steps(level: float, least: int, most: int) -> int:
    return int(min(max(0 if math.isnan(level) else level * STEPS, least), most))


def _border(colour: float, format: Format, reading: Reading, channel: int) -> int:
    """The hardware converts a border's colour to the texture's format, and reads it as a texel."""
    with np.errstate(over="ignore"):
        single = np.float32(colour)
    if reading in (Reading.INTEGER, Reading.FLOAT):
        return int(single.view(np.uint32))
    if reading is Reading.HALF:
        return _half_toward_zero(single)
    signed = format.kind == Kind.SIGNED
    value = 0.0 if math.isnan(colour) else min(max(float(single), -signed), 1.0)
    if reading is Reading.SRGB and channel < (3 if format.channels == 4 else 1):
        encoded = 12.92 * value if value <= 0.0031308 else 1.055 * value ** (1 / 2.4) - 0.055
        return int(255 * encoded + 0.5011)  # it rounds up a little early
    bits = format.bits - signed
    fixed = int(abs(value) * (1 << bits + 4))
    return int(math.copysign(fixed * ((1 << bits) - 1) + (1 << bits + 3) - 1 >> bits + 4, value))


def _half_toward_zero(single: np.float32) -> int:
    if np.isnan(single):
        word = int(single.view(np.uint32))
        return word >> 16 & 0x8000 | 0x7C00 | (word >> 13 & 0x3FF or 1)
    with np.errstate(over="ignore"):
        nearest = np.float16(single)
    return int(nearest.view(np.uint16)) - (abs(float(nearest)) > abs(float(single)))
