"""Makes tensor maps, with the checks that CUDA documents: for `exec`, and from NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from numbers import Integral, Real
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from warplift.errors import InputError
from warplift.ir.types import BF16
from warplift.numerics import tensor_map as layout
from warplift.numerics.tensor_map import Atomicity, Element
from warplift.runtime.arguments import Argument, Array, address_of, as_array
from warplift.runtime.elements import element_of
from warplift.runtime.parameters import Parameter

_T = TypeVar("_T")
_MOST_BOX, _MOST_STEP, _MOST_PIXELS, _PADDED_ROW = 256, 8, 1024, 128
# The element, and whether a load rounds it to tf32. They are in the order of CUDA's numbers.
TYPES: dict[str, tuple[Element, bool]] = {
    **{name: (Element[name.upper()], False) for name in ("u8", "u16", "u32", "s32", "u64", "s64")},
    **{name: (Element[name.upper()], False) for name in ("f16", "f32", "f64", "bf16", "f32_ftz")},
    "tf32": (Element.F32, True),
    "tf32_ftz": (Element.F32_FTZ, True),
    **{each.name.lower(): (each, False) for each in Element if each.bits < 8},
}
# The width in bytes, and the atomicity; also in CUDA's order.
SWIZZLES: dict[int | str, tuple[int, Atomicity]] = {
    **{width: (width, Atomicity.B16) for width in (0, 32, 64, 128)},
    "128_atom_32": (128, Atomicity.B32),
    "128_atom_32_flip_8": (128, Atomicity.B32_FLIP_8),
    "128_atom_64": (128, Atomicity.B64),
}


class Kind(IntEnum):
    TILED, IM2COL, WIDE = range(3)


def _need(holds: object, rule: str) -> None:
    if not holds:
        raise InputError(rule)


@dataclass(frozen=True)
class Description:
    """What a map is made from. Its dimensions count from the innermost."""

    type: str
    address: int
    sizes: Sequence[int]
    strides: Sequence[int]  # in bytes, from dimension 1 on
    box: Sequence[int]  # for im2col, the channels and the pixels
    steps: Sequence[int]
    interleave: int = 0  # in bytes
    swizzle: int | str = 0
    fills_nan: bool = False
    promotion: int = 0
    kind: Kind = Kind.TILED
    corners: Sequence[tuple[int, int]] = ()

    @property
    def element(self) -> Element:
        return TYPES[self.type][0]

    def encoded(self) -> bytes:
        """Raises InputError with the first rule that it breaks."""
        self._check_tensor()
        self._check_box()
        if self.kind is not Kind.TILED:
            self._check_im2col()
        (width, atomicity), fields = SWIZZLES[self.swizzle], {layout.RANK: len(self.sizes)}
        fields[layout.ELEMENT], fields[layout.ROUNDS_TO_TF32] = TYPES[self.type]
        fields[layout.INTERLEAVE] = self.interleave // 16
        fields[layout.SWIZZLE], fields[layout.ATOMICITY] = (width // 32).bit_length(), atomicity
        fields[layout.FILLS_NAN], fields[layout.PROMOTION] = self.fills_nan, self.promotion
        numbers = [self.address, *(stride // layout.STRIDE_UNIT for stride in self.strides)]
        for (low, high), number in zip([layout.ADDRESS, *layout.STRIDES], numbers):
            fields[high], fields[low] = divmod(number, 1 << 32)
        fields.update([*zip(layout.SIZES, self.sizes), *zip(layout.STEPS, self.steps)])
        if self.kind is Kind.TILED:
            fields.update(zip(layout.BOX, self.box))
        else:
            fields[layout.IS_IM2COL], fields[layout.IS_WIDE] = True, self.kind is Kind.WIDE
            fields[layout.BOX[0]], fields[layout.PIXELS] = self.box
            for pair, corner in zip(layout.corners(len(self.corners)), self.corners):
                fields.update(zip(pair, corner))
        whole = sum(field.packed(number) for field, number in fields.items())
        return whole.to_bytes(layout.SIZE, "little")

    def _check_tensor(self) -> None:
        element, rank = self.element, len(self.sizes)
        least = 3 if self.interleave or self.kind is not Kind.TILED else 1
        most = layout.MOST_DIMENSIONS
        _need(least <= rank <= most, f"it must have {least} to {most} dimensions, not {rank}")
        unit = alignment(element, self.interleave)
        _need(self.address % unit == 0, f"its address must be a multiple of {unit}")
        _need(all(0 < size <= 1 << 32 for size in self.sizes), "its sizes must be from 1 to 2^32")
        for stride in self.strides:
            fits = stride % unit == 0 and 0 <= stride < 1 << 40
            _need(fits, f"a stride of {stride} bytes is not a multiple of {unit} from 0 to 2^40")
        if element.bits < 8:
            multiple = _PADDED_ROW if element.is_padded else 2
            _need(
                self.sizes[0] % multiple == 0, f"its rows must be multiples of {multiple} elements"
            )
        _need(element.is_float or not self.fills_nan, "only floats can be filled with NaNs")
        rule = "6-bit elements cannot be interleaved"
        _need(element is not Element.B6X16_P32 or not self.interleave, rule)

    def _check_box(self) -> None:
        element, (width, atomicity), row = self.element, SWIZZLES[self.swizzle], self.box[0]
        sizes = self.box if self.kind is Kind.TILED else [row]
        rule = f"the sizes of its box must be from 1 to {_MOST_BOX}"
        _need(all(0 < size <= _MOST_BOX for size in sizes), rule)
        steps = self.steps if self.interleave else self.steps[1:]  # the first is then ignored
        rule = f"its element strides must be from 1 to {_MOST_STEP}"
        _need(all(0 < step <= _MOST_STEP for step in steps), rule)
        if element.is_padded:
            _need(row == _PADDED_ROW, f"a row of its box must have {_PADDED_ROW} elements")
            is_allowed = width in (0, 128) and atomicity is not Atomicity.B32_FLIP_8
            is_allowed &= atomicity is not Atomicity.B64 or element is Element.B6X16_P32
            _need(is_allowed, f"{self.type} cannot have the swizzle {self.swizzle}")
        if self.interleave:
            _need(self.interleave == 16 or width == 32, "a 32-byte interleave needs swizzle 32")
            return
        bits = row * (8 if element.is_padded else element.bits)
        rule = f"a row of its box has {bits / 8:g} bytes"
        _need(bits % 128 == 0, f"{rule}, which is not a multiple of 16")
        _need(not width or bits <= 8 * width, f"{rule}, but its swizzle spans only {width}")

    def _check_im2col(self) -> None:
        _need(0 < self.box[1] <= _MOST_PIXELS, f"its box must have 1 to {_MOST_PIXELS} pixels")
        limit = 1 << layout.corners(len(self.corners))[0][0].width - 1
        for size, (lower, upper) in zip(self.sizes[not self.interleave :], self.corners):
            fit = -limit <= lower < limit and -limit <= upper < limit
            _need(fit, f"its corners must be from {-limit} to {limit - 1}")
            _need(lower < size + upper, "its corners leave no pixel between them")
        if self.kind is Kind.WIDE:
            rule = "a wide map needs swizzle 64, 128 or 128_atom_32"
            _need(self.swizzle in (64, 128, "128_atom_32"), rule)


def alignment(element: int, interleave: int) -> int:
    """Of a tensor's address and strides."""
    return 32 if interleave == 32 or element >= Element.B4X16_P64 else 16


def with_address(encoded: bytes, address: int) -> bytes:
    whole = int.from_bytes(encoded, "little")
    unit = alignment(layout.ELEMENT.of(whole), 16 * layout.INTERLEAVE.of(whole))
    _need(address % unit == 0, f"its address must be a multiple of {unit}")
    return address.to_bytes(8, "little") + encoded[8:]


_Sizes = int | Sequence[int]


class TensorMap(Argument):
    """A `CUtensorMap` over a NumPy array, to pass as a kernel's argument.

    Sizes are in NumPy's order, with the innermost last. The array may be a view, if its innermost
    dimension is contiguous. With `lower` or `upper` corners it is a map for im2col, whose `box` is
    (pixels, channels); a `wide` one has corners only for the width.
    """

    extent = layout.SIZE, layout.ALIGNMENT

    def __init__(
        self,
        array: object,
        box: _Sizes,
        *,
        swizzle: int | str = 0,
        type: str | None = None,
        element_strides: _Sizes | None = None,
        fill: float = 0,
        interleave: int = 0,
        lower: _Sizes | None = None,
        upper: _Sizes | None = None,
        wide: bool = False,
    ) -> None:
        try:
            view = array if isinstance(array, np.ndarray) else as_array(array, "its array").data
            self.arrays, name = [view], type or _type_of(view.dtype)
            element, _ = _chosen("type", name, TYPES)
            is_known = isinstance(fill, Real) and (fill == 0 or math.isnan(fill))
            _need(is_known, f"its fill must be 0 or a NaN, not {fill!r}")
            _chosen("swizzle", swizzle, SWIZZLES)
            _chosen("interleave", interleave, dict.fromkeys((0, 16, 32)))
            rank = len(sizes := _sizes_of(view, element, interleave))
            is_tiled = lower is None and upper is None and not wide
            kind = Kind.TILED if is_tiled else Kind.WIDE if wide else Kind.IM2COL
            count = 0 if is_tiled else 1 if wide else rank - 2
            _need(is_tiled or rank > 2, f"im2col needs 3 to 5 dimensions, not {rank}")
            ends = (_numbers("a corner", end, count, 0) for end in (lower, upper))
            self.description = Description(
                name, 0, sizes, (),
                _numbers("the box", box, rank if is_tiled else 2, 0),
                _numbers("the element strides", element_strides, rank, 1),
                interleave, swizzle, bool(fill),
                kind=kind, corners=list(zip(*ends)),
            )  # fmt: skip
            rule = "with no interleave, its innermost element stride must be 1"
            _need(interleave or self.description.steps[0] == 1, rule)  # CUDA would ignore it
            self._encode()
        except InputError as error:
            raise InputError(f"cannot make the tensor map: {error}") from None

    def _encode(self) -> None:
        (view,), description = self.arrays, self.description
        outer = list(zip(view.shape, view.strides))[: len(description.sizes) - 1]
        # NumPy gives a dimension of size 1 any stride.
        strides = [stride if size > 1 else 0 for size, stride in reversed(outer)]
        self.description = replace(description, address=address_of(view), strides=strides)
        self._bytes = self.description.encoded()
        self._memory = _memory_of(view)

    def __bytes__(self) -> bytes:
        """For a map in a struct or in an array, whose tensor must then be listed as reachable."""
        return self._bytes

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy has its own array."""
        vars(self).update(state)
        self._encode()

    def over(self, arrays: Sequence[NDArray[Any]]) -> Self:
        other = object.__new__(type(self))
        other.__setstate__(vars(self) | {"arrays": list(arrays)})
        return other

    def bind(self, parameter: Parameter) -> tuple[bytes, dict[int, Array]]:
        return self._bytes, {0: as_array(self._memory, parameter.name)}


def _chosen(what: str, name: Any, choices: Mapping[Any, _T]) -> _T:
    if not isinstance(name, str | Integral) or name not in choices:
        raise InputError(f"its {what} cannot be {name!r}: choose from {list(choices)}")
    return choices[name]


def _numbers(what: str, given: Any, count: int, default: int) -> list[int]:
    """They are given from the outermost dimension, and returned from the innermost."""
    numbers = (
        [default] * count if given is None else np.atleast_1d(np.array(given, object)).tolist()
    )
    if len(numbers) != count or not all(isinstance(each, Integral) for each in numbers):
        raise InputError(f"{what} must be {count} whole numbers, not {given!r}")
    return [int(each) for each in reversed(numbers)]


def _type_of(dtype: np.dtype[Any]) -> str:
    """A copy does not care for the sign of a narrow integer, so no type has it."""
    if element_of(dtype) is BF16:
        return "bf16"
    letter = "f" if dtype.kind == "f" else "s" if dtype.kind == "i" else "u"
    names = [name for kind in (letter, "u") if (name := f"{kind}{8 * dtype.itemsize}") in TYPES]
    _need(names, f"it cannot hold {dtype}: give its type")
    return names[0]


def _sizes_of(view: NDArray[Any], element: Element, interleave: int) -> list[int]:
    """From the innermost. An interleaved array has a last axis more, which is one slice."""
    _need(view.size and view.ndim > bool(interleave), f"its array has the shape {view.shape}")
    row = view[(0,) * (view.ndim - 1 - bool(interleave))]
    _need(row.flags.c_contiguous, "the innermost dimension of its array must be contiguous")
    as_array(row, "its array")  # which checks the dtype
    if interleave:
        rule = f"the last axis of its array must hold {interleave} bytes"
        _need(row[0].nbytes == interleave, rule)
        return list(view.shape[-2::-1])
    count, excess = divmod(8 * row.nbytes, element.bits)
    _need(not excess, f"a row of {row.nbytes} bytes is no whole number of its elements")
    return [count, *view.shape[-2::-1]]


def _memory_of(view: NDArray[Any]) -> NDArray[Any]:
    """The elements from a view's first to its last, with the gaps between its rows."""
    span = sum((size - 1) * stride for size, stride in zip(view.shape, view.strides))
    raw = view[(0,) * (view.ndim - 1)][:1].view(np.uint8)
    return np.lib.stride_tricks.as_strided(raw, (span + view.itemsize,), (1,))
