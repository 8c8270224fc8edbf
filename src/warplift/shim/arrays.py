"""CUDA's arrays, and the formats of their texels. Here an array's texels lie densely, in rows."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from warplift.numerics.texture_descriptor import Format, Kind, Level
from warplift.runtime.images import Shape
from warplift.shim.headers import api, names
from warplift.shim.objects import Block
from warplift.shim.status import CudaError, NotSupported, require
from warplift.shim.transfers import Box, Corner, Size

_NO_KIND = 3  # cudaChannelFormatKindNone


class Texel(NamedTuple):
    format: Format
    is_normalized: bool = False  # whatever a texture says about reading it

    @classmethod
    def of_driver(cls, number: int, channels: int) -> Texel:
        require(
            name := names("CUarray_format", "CU_AD_FORMAT_").get(number, "").removesuffix("MAX")
        )
        if name in ("HALF", "FLOAT"):
            kind, bits, fixed = Kind.FLOAT, 16 if name == "HALF" else 32, None
        elif found := re.fullmatch(r"([US])[A-Z]+_INT(\d+)(?:X(\d))?", name):
            kind, bits = Kind.UNSIGNED if found[1] == "U" else Kind.SIGNED, int(found[2])
            fixed = found[3]
        else:
            raise NotSupported(f"the array format {name}")
        require(channels == int(fixed) if fixed else channels in (1, 2, 4))
        return cls(Format(kind, bits, channels), bool(fixed))

    @classmethod
    def of_runtime(cls, given: Any) -> Texel:
        """From a cudaChannelFormatDesc."""
        invalid = CudaError(runtime="InvalidChannelDescriptor")
        kinds = {value: name for name, value in _channel_kinds().items()}
        if given.f not in kinds or given.f == _NO_KIND:
            raise invalid
        name = kinds[given.f].removeprefix("cudaChannelFormatKind")
        if not (found := re.fullmatch(r"(Signed|Unsigned|Float)(?:Normalized(\d+X\d))?", name)):
            raise NotSupported(f"the channel format {name}")
        sizes = [given.x, given.y, given.z, given.w]
        kind, bits, channels = Kind[found[1].upper()], given.x, sizes.count(given.x)
        if (
            bits not in ((16, 32) if kind is Kind.FLOAT else (8, 16, 32))
            or channels == 3
            or any(sizes[channels:])
            or found[2] not in (None, f"{bits}X{channels}")
        ):
            raise invalid
        return cls(Format(kind, bits, channels), bool(found[2]))

    def for_driver(self) -> int:
        kind, bits, channels = self.format
        if self.is_normalized:
            name = f"{kind.name[0]}NORM_INT{bits}X{channels}"
        elif kind is Kind.FLOAT:
            name = "HALF" if bits == 16 else "FLOAT"
        else:
            name = f"{kind.name}_INT{bits}"
        return api("driver").constants[f"CU_AD_FORMAT_{name}"]

    def for_runtime(self) -> tuple[int, ...]:
        """The fields of a cudaChannelFormatDesc."""
        kind, bits, channels = self.format
        name = kind.name.title() + f"Normalized{bits}X{channels}" * self.is_normalized
        sizes = [bits] * channels + [0] * (4 - channels)
        return *sizes, _channel_kinds()[f"cudaChannelFormatKind{name}"]


def _channel_kinds() -> dict[str, int]:
    return api("runtime13").enums["cudaChannelFormatKind"]


@dataclass(eq=False)
class CudaArray:
    texel: Texel
    shape: Shape
    flags: int
    block: Block
    is_level: bool = False  # of a mipmap, and freed only with it
    handle: int = 0

    @property
    def level(self) -> Level:
        return self.shape.dense(self.block.address, self.texel.format)

    def box(self, x: int, y: int, z: int, size: Size) -> Box:
        """For a copy, which must lie within it. `x` counts bytes."""
        level, texel = self.level, self.texel.format.size
        ends = x + size.width, y + size.height, z + size.depth
        sizes = level.row_pitch, level.height, level.slices
        if any(end > most for end, most in zip(ends, sizes)):
            raise CudaError(
                why=f"a copy would reach to {ends} in bytes, rows and slices of {self.block.name},"
                f" which has {sizes}"
            )
        require(not x % texel and not size.width % texel)
        address = level.address + x + y * level.row_pitch + z * level.slice_pitch
        return Box(address, level.row_pitch, level.slice_pitch, Corner(self.handle, x, y, z, texel))

    def run(self, x: int, y: int, count: int) -> Box:
        """For a copy of bytes that may go on through several rows."""
        box, level = self.box(x, y, 0, Size(0)), self.level
        require(box.address + count <= level.address + level.slice_pitch)
        return box if x + count <= level.row_pitch else Box(box.address)


@dataclass(eq=False)
class Mipmap:
    levels: list[CudaArray] = field(default_factory=list)
    handle: int = 0
