"""Texture and surface objects, and the records of both interfaces that describe them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from warplift.numerics.texture_descriptor import (
    FACES,
    AddressMode,
    Descriptor,
    Filter,
    Format,
    Kind,
    Level,
    Sampler,
)
from warplift.runtime.images import PITCH_ALIGNMENT, TEXTURE_ALIGNMENT, limits
from warplift.shim.arrays import CudaArray, Mipmap, Texel
from warplift.shim.caller import Caller
from warplift.shim.headers import names
from warplift.shim.status import CudaError, NotSupported, require
from warplift.shim.transfers import Box, Size, place_of

ARRAY, MIPMAP, LINEAR, PITCHED = range(4)  # the types of resource
_AS_INTEGER, _NORMALIZED, _SRGB, _EXACT_TRILINEAR, _SEAMLESS = 1, 2, 0x10, 0x20, 0x40
_VIEW_KINDS = {"UINT": Kind.UNSIGNED, "SINT": Kind.SIGNED, "FLOAT": Kind.FLOAT}
# The fields that both interfaces' records for a texture have, under the same names.
_SHARED_FIELDS = (
    "addressMode", "filterMode", "borderColor", "maxAnisotropy", "mipmapFilterMode",
    "mipmapLevelBias", "minMipmapLevelClamp", "maxMipmapLevelClamp",
)  # fmt: skip
# The runtime has a field for each of the driver's flags.
_FLAG_FIELDS = {
    "normalizedCoords": _NORMALIZED,
    "sRGB": _SRGB,
    "disableTrilinearOptimization": _EXACT_TRILINEAR,
    "seamlessCubemap": _SEAMLESS,
}


class Resource(NamedTuple):
    type: int
    texel: Texel
    levels: list[Level]
    array: CudaArray | None = None  # or a mipmap's first level
    handle: int = 0  # of the array or the mipmap
    size: int = 0  # of linear memory, in bytes

    @classmethod
    def read(cls, c: Caller, record: Any) -> Resource:
        type = record.resType
        require(type in (ARRAY, MIPMAP, LINEAR, PITCHED) and not getattr(record, "flags", 0))
        if type in (LINEAR, PITCHED):
            return cls._of_memory(c, type, _memory_part(record))
        handle = int.from_bytes(bytes(record.res.array), "little")
        arrays = c.get(handle, Mipmap).levels if type == MIPMAP else [c.get(handle, CudaArray)]
        return cls(type, arrays[0].texel, [array.level for array in arrays], arrays[0], handle)

    @classmethod
    def _of_memory(cls, c: Caller, type: int, given: Any) -> Resource:
        if c.is_runtime:
            texel = Texel.of_runtime(given.desc)
        else:
            texel = Texel.of_driver(given.format, given.numChannels)
        each = texel.format.size
        if type == LINEAR:
            width, height, pitch = given.sizeInBytes // each, 1, 0
            most = limits("Texture1DLinear")
        else:
            width, height, pitch = given.width, given.height, given.pitchInBytes
            require(width * each <= pitch and not pitch % PITCH_ALIGNMENT)
            most = limits("Texture2DLinear")
        require(all(0 < size <= limit for size, limit in zip((width, height, pitch), most)))
        if given.devPtr % TEXTURE_ALIGNMENT:
            raise CudaError(why=f"a texture's memory must be aligned to {TEXTURE_ALIGNMENT} bytes")
        place_of(c.driver, Box(given.devPtr, pitch), Size(width * each, height), False, True)
        level = Level(given.devPtr, width, height, 1, pitch)
        return cls(type, texel, [level], size=getattr(given, "sizeInBytes", 0))

    def write(self, record: Any, is_runtime: bool) -> None:
        record.resType, level = self.type, self.levels[0]
        if self.array:
            record.res.array = (self.handle,)  # a mipmap's lies in the same place
            return
        place = _memory_part(record)
        place.devPtr = level.address
        if is_runtime:
            place.desc = self.texel.for_runtime()
        else:
            place.format, place.numChannels = self.texel.for_driver(), self.texel.format.channels
        if self.type == LINEAR:
            place.sizeInBytes = self.size
        else:
            place.width, place.height = level.width, level.height
            place.pitchInBytes = level.row_pitch

    def through(self, view: Any) -> Resource:
        """Some of its levels and layers, perhaps in another format of the same size."""
        if not self.array:
            raise CudaError
        shape, texel = self.array.shape, _viewed(view.format) or self.texel
        sizes = view.width, view.height, view.depth
        require(texel.format.size == self.texel.format.size and sizes == shape[:3])
        require(view.firstMipmapLevel <= view.lastMipmapLevel < len(self.levels))
        levels = self.levels[view.firstMipmapLevel : view.lastMipmapLevel + 1]
        first, last = view.firstLayer, view.lastLayer
        require(first <= last < (shape.depth if shape.layered else 1))
        if shape.layered and shape.cube:
            if first or last + 1 not in (shape.depth, shape.depth // FACES):
                raise NotSupported("a view of some layers of a cubemap")
        elif shape.layered:
            levels = [
                x._replace(address=x.address + first * x.slice_pitch, slices=last + 1 - first)
                for x in levels
            ]
        return self._replace(texel=texel, levels=levels)

    def descriptor(self, sampler: Sampler | None = None) -> Descriptor:
        layered, cube = self.array.shape[3:] if self.array else (False, False)
        is_mipmapped = self.type == MIPMAP
        return Descriptor(self.texel.format, self.levels, sampler, layered, cube, is_mipmapped)


def _memory_part(record: Any) -> Any:
    return record.res.pitch2D if record.resType == PITCHED else record.res.linear


def _viewed(number: int) -> Texel | None:
    """None if the view keeps the array's format."""
    require(name := names("CUresourceViewFormat", "CU_RES_VIEW_FORMAT_").get(number, ""))
    if found := re.fullmatch(r"([A-Z]+)_(\d)X(\d+)", name):
        return Texel(Format(_VIEW_KINDS[found[1]], int(found[3]), int(found[2])))
    if name != "NONE":
        raise NotSupported(f"the view format {name}")
    return None


class Sampling(NamedTuple):
    """How a texture is read, as the program said it."""

    record: Any  # of either interface
    flags: int  # the driver's

    @classmethod
    def read(cls, record: Any, is_runtime: bool) -> Sampling:
        if is_runtime:
            require(record.readMode in (0, 1))
            flags = sum(bit for name, bit in _FLAG_FIELDS.items() if getattr(record, name))
            flags |= _AS_INTEGER * (not record.readMode)
        else:
            flags = record.flags
            require(not flags & ~(_AS_INTEGER | sum(_FLAG_FIELDS.values())))
        require(all(0 <= mode < len(AddressMode) for mode in record.addressMode))
        require(all(0 <= x < len(Filter) for x in (record.filterMode, record.mipmapFilterMode)))
        return cls(record, flags)

    def write(self, record: Any, is_runtime: bool) -> None:
        for name in _SHARED_FIELDS:
            setattr(record, name, getattr(self.record, name))
        if not is_runtime:
            record.flags = self.flags
            return
        record.readMode = not self.flags & _AS_INTEGER
        for name, bit in _FLAG_FIELDS.items():
            setattr(record, name, bool(self.flags & bit))

    def sampler(self, resource: Resource, is_runtime: bool) -> Sampler:
        given, flags, (format, is_normalized) = self.record, self.flags, resource.texel
        is_normalized |= not flags & _AS_INTEGER and format.kind != Kind.FLOAT and format.bits < 32
        reading = Sampler(normalized_reads=is_normalized, srgb=bool(flags & _SRGB))
        if resource.type == LINEAR:
            return reading
        if is_runtime and given.filterMode:
            require(is_normalized or format.kind == Kind.FLOAT, runtime="InvalidFilterSetting")
        modes = [AddressMode(mode) for mode in given.addressMode]
        if flags & _SEAMLESS:
            require(resource.array and resource.array.shape.cube)
            if given.filterMode:
                raise NotSupported("seamless filtering of a cubemap")
            modes = [AddressMode.CLAMP] * 3
        return reading._replace(
            address_modes=modes,
            filter=Filter(given.filterMode),
            normalized_coordinates=bool(flags & _NORMALIZED),
            border=list(given.borderColor),
            level_filter=Filter(given.mipmapFilterMode),
            level_bias=given.mipmapLevelBias,
            least_level=given.minMipmapLevelClamp,
            greatest_level=given.maxMipmapLevelClamp,
            anisotropy=min(max(given.maxAnisotropy, 1), 16),
        )


@dataclass(eq=False)
class ImageObject:
    """A texture object, or with no sampling a surface object."""

    resource: Resource
    sampling: Sampling | None = None
    view: Any = None
