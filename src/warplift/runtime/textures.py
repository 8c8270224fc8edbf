"""Textures and surfaces over NumPy arrays, to pass as a kernel's arguments."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from enum import IntEnum
from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from warplift.errors import InputError
from warplift.numerics.texture_descriptor import (
    FACES,
    AddressMode,
    Descriptor,
    Filter,
    Format,
    Kind,
    Sampler,
)
from warplift.runtime.arguments import Argument, Array, address_of, as_array
from warplift.runtime.images import Shape
from warplift.runtime.memory import TEXTURES
from warplift.runtime.parameters import Parameter

_KINDS = {"i": Kind.SIGNED, "u": Kind.UNSIGNED, "f": Kind.FLOAT}
_Choice = TypeVar("_Choice", bound=IntEnum)


class Image(Argument):
    """What textures and surfaces have in common. The texels are the arrays' own memory."""

    _sampler: Sampler | None = None
    _is_mipmapped = is_linear = False

    def __init__(self, levels: Sequence[object], channels: int, layered: bool, cube: bool) -> None:
        self._name = f"the {type(self).__name__.lower()}"
        self.arrays = [self._texels(level) for level in levels]
        self._format = self._format_of(self.arrays[0], channels)
        self.shape = self._shape_of(self.arrays[0], bool(layered), bool(cube))

    def _texels(self, given: object) -> NDArray[Any]:
        array = as_array(given, f"{self._name}'s array").data
        if not (array.flags.c_contiguous and array.flags.aligned):
            raise InputError(f"{self._name}'s array must be aligned and in C order: pass a copy")
        return array

    def _format_of(self, array: NDArray[Any], channels: int) -> Format:
        if array.dtype.kind not in _KINDS or array.itemsize > 4:
            raise InputError(
                f"{self._name} cannot hold {array.dtype}: a channel is a float16, a float32, or an"
                " integer of up to 32 bits"
            )
        if channels not in (1, 2, 4):
            raise InputError(f"a texel has 1, 2 or 4 channels, not {channels!r}")
        return Format(_KINDS[array.dtype.kind], 8 * array.itemsize, int(channels))

    def _shape_of(self, array: NDArray[Any], layered: bool, cube: bool) -> Shape:
        channels, outer = self._format.channels, layered + cube
        sizes = array.shape[: array.ndim - (channels > 1)]
        inner = sizes[outer:][::-1]
        if (
            len(inner) not in ((2,) if cube else (1, 2) if layered else (1, 2, 3))
            or (channels > 1 and array.shape[-1] != channels)
            or (cube and (sizes[-3] != FACES or inner[0] != inner[1]))
            or not array.size
        ):
            plain = "[height,] width" if layered else "[[depth,] height,] width"
            axes = ["layers"] * layered + ["6, width, width" if cube else plain]
            wanted = ", ".join(axes + [str(channels)] * (channels > 1))
            raise InputError(f"{self._name}'s array has the shape {array.shape}, not ({wanted})")
        width, height, depth = (*inner, 0, 0)[:3]
        if outer:
            depth = array.size // (width * (height or 1) * channels)
        return Shape(width, height, depth, layered, cube)

    def _register(self, use: str, variant: str = "") -> None:
        if not self.shape.fits(use, variant):
            raise InputError(f"{self._name} is larger than a GPU allows: {self.arrays[0].shape}")
        self._take_handle()

    def _take_handle(self) -> None:
        shape, format = self.shape, self._format
        levels = [
            shape.at_level(number).dense(address_of(array), format)
            for number, array in enumerate(self.arrays)
        ]
        self.descriptor = Descriptor(
            format, levels, self._sampler, shape.layered, shape.cube, self._is_mipmapped
        )
        self._handle = TEXTURES.add(self.descriptor)
        weakref.finalize(self, _release, self._handle, tuple(self.arrays)).atexit = False

    @property
    def handle(self) -> int:
        """For a struct or an array, on `cpu`. It is valid for as long as this object lives."""
        return self._handle

    def over(self, arrays: Sequence[NDArray[Any]]) -> Self:
        other = object.__new__(type(self))
        other.__setstate__(vars(self) | {"arrays": list(arrays)})
        return other

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy needs a handle of its own."""
        vars(self).update(state)
        self._take_handle()

    def bind(self, parameter: Parameter) -> tuple[bytes, dict[int, Array]]:
        return self._handle.to_bytes(8, "little"), {}


def _release(handle: int, arrays: object) -> None:
    """Its `arrays` outlive the handle."""
    TEXTURES.remove(handle)


class Surface(Image):
    """A `cudaSurfaceObject_t`. What a kernel writes to it lands in the array.

    The array's shape is ([layers,] [6,] [depth,] [height,] width [, channels]).
    """

    def __init__(
        self, array: object, *, channels: int = 1, layered: bool = False, cube: bool = False
    ) -> None:
        super().__init__([array], channels, layered, cube)
        if not self.arrays[0].flags.writeable:
            raise InputError("the surface's array is read-only: pass a copy")
        self._register("Surface")


class Texture(Image):
    """A `cudaTextureObject_t` over an array, or over a list of them as the levels of a mipmap.

    An array's shape is ([layers,] [6,] [depth,] [height,] width [, channels]).
    """

    def __init__(
        self,
        array: object,
        *,
        channels: int = 1,
        layered: bool = False,
        cube: bool = False,
        linear_memory: bool = False,
        filter: str = "point",
        address: str | Sequence[str] = "clamp",
        border: float | Sequence[float] = 0.0,
        normalized_coordinates: bool = False,
        normalized_reads: bool = False,
        srgb: bool = False,
        level_filter: str = "point",
        level_bias: float = 0.0,
        level_range: Sequence[float] | None = None,
        anisotropy: int = 1,
    ) -> None:
        levels = array if isinstance(array, list | tuple) else [array]
        if not levels:
            raise InputError("the texture has no levels")
        super().__init__(levels, channels, layered, cube)
        self._is_mipmapped, self.is_linear = levels is array, bool(linear_memory)
        self._check_levels()
        modes = _each("address", address, 3, "clamp")
        reach = (0, len(levels) - 1) if level_range is None else level_range
        if not isinstance(reach, Sequence) or len(reach) != 2:
            raise InputError(f"level_range must be a least and a greatest level, not {reach!r}")
        if anisotropy not in range(1, 17):
            raise InputError(f"anisotropy must be from 1 to 16, not {anisotropy!r}")
        colour = [_number("border", each) for each in _each("border", border, 4, 0.0)]
        if self._format.kind != Kind.FLOAT and not normalized_reads:
            colour = [_integer_border(each, self.arrays[0].dtype) for each in colour]
        self._sampler = sampler = Sampler(
            [_choice("address", mode, AddressMode) for mode in modes],
            _choice("filter", filter, Filter),
            bool(normalized_coordinates) or self._is_mipmapped,
            bool(normalized_reads),
            bool(srgb),
            colour,
            _choice("level_filter", level_filter, Filter),
            _number("level_bias", level_bias),
            _number("level_range", reach[0]),
            _number("level_range", reach[1]),
            int(anisotropy),
        )
        _check_sampler(sampler, self._format)
        if self.is_linear:
            _check_linear(sampler, self.shape, self._is_mipmapped)
        self._register("Texture", "Mipmap" * self._is_mipmapped + "Linear" * self.is_linear)

    def _check_levels(self) -> None:
        shape, first = self.shape, self.arrays[0]
        if len(self.arrays) > shape.most_levels:
            raise InputError(f"a mipmap of {first.shape} has at most {shape.most_levels} levels")
        start = shape.layered + shape.cube
        halved = range(start, start + shape.rank)
        for number, array in enumerate(self.arrays):
            wanted = tuple(
                max(size >> number, 1) if axis in halved else size
                for axis, size in enumerate(first.shape)
            )
            if (array.dtype, array.shape) != (first.dtype, wanted):
                raise InputError(
                    f"level {number} must be {first.dtype} of the shape {wanted}, not"
                    f" {array.dtype} of {array.shape}"
                )


def _check_sampler(sampler: Sampler, format: Format) -> None:
    """CUDA refuses some of these, and silently ignores the others."""
    is_integer = format.kind != Kind.FLOAT
    if sampler.normalized_reads and not (is_integer and format.bits < 32):
        raise InputError("normalized_reads is for integers of 8 or 16 bits")
    if (sampler.filter or sampler.level_filter) and is_integer and not sampler.normalized_reads:
        raise InputError("integers cannot be filtered: use floats, or normalized_reads")
    if sampler.srgb and not (sampler.normalized_reads and format[:2] == (Kind.UNSIGNED, 8)):
        raise InputError("srgb is for uint8, with normalized_reads")
    repeats = {AddressMode.WRAP, AddressMode.MIRROR} & {*sampler.address_modes}
    if repeats and not sampler.normalized_coordinates:
        raise InputError("the address modes wrap and mirror need normalized_coordinates")


def _check_linear(sampler: Sampler, shape: Shape, is_mipmapped: bool) -> None:
    if shape.depth or is_mipmapped:
        raise InputError("linear memory has one or two dimensions, and no layers or levels")
    if shape.rank == 1 and sampler[:3] != ([AddressMode.CLAMP] * 3, Filter.POINT, False):
        raise InputError("linear memory of one dimension is fetched by index, and never sampled")


def _integer_border(value: float, dtype: np.dtype[Any]) -> float:
    """CUDA takes a float, whose bits a texture of integers reads as they are."""
    if not (value.is_integer() and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max):
        raise InputError(f"border must be a value of {dtype}, not {value:g}")
    word = np.uint32(int(value) % (1 << 32))
    if np.float32(colour := float(word.view(np.float32))).view(np.uint32) != word:
        raise InputError(f"border cannot be {int(value)}, which has the bits of a signalling NaN")
    return colour


def _each(name: str, given: Any, count: int, default: object) -> list[Any]:
    """One value serves for all."""
    if isinstance(given, str) or not hasattr(given, "__len__"):
        return [given] * count
    if len(given) > count:
        raise InputError(f"{name} takes at most {count} values, not {len(given)}")
    return [*given, *[default] * (count - len(given))]


def _choice(name: str, given: object, choices: type[_Choice]) -> _Choice:
    words = [each.name.lower() for each in choices]
    if not isinstance(given, str) or given not in words:
        raise InputError(f"{name} must be {', '.join(words[:-1])} or {words[-1]}, not {given!r}")
    return choices[given.upper()]


def _number(name: str, given: object) -> float:
    if not isinstance(given, Real):
        raise InputError(f"{name} must be a number, not {given!r}")
    return float(given)
