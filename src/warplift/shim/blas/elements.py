"""The types of cuBLAS's numbers: how each is stored, and what NumPy computes it in."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.ir.ops.formats import MINIFLOATS, Format
from warplift.shim.headers import api
from warplift.shim.status import CudaError, NotSupported

Array = NDArray[Any]


class Element(NamedTuple):
    name: str  # as in `cudaDataType`, less `CUDA_`
    stored: np.dtype[Any]
    wide: np.dtype[Any]
    widen: Callable[[Array], Array] | None = None  # where NumPy's own conversion will not do
    narrow: Callable[[Array], Array] | None = None

    @property
    def is_complex(self) -> bool:
        return self.wide.kind == "c"

    @property
    def is_tiny(self) -> bool:
        """Whether it is a float of 8 bits or fewer, which comes with scales."""
        return self.name.startswith(("R_8F", "R_4F"))

    def decode(self, raw: Array) -> Array:
        """It may give `raw` itself."""
        return self.widen(raw) if self.widen else raw.astype(self.wide, copy=False)

    def encode(self, values: Array) -> Array:
        return self.narrow(values) if self.narrow else values.astype(self.stored, copy=False)


def _from_bfloat(raw: Array) -> Array:
    return np.left_shift(raw, 16, dtype=np.uint32).view(np.float32)


def _to_bfloat(values: Array) -> Array:
    bits = values.astype(np.float32, copy=False).view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(values), 0x7FFF, rounded).astype(np.uint16)


def _to_byte(values: Array) -> Array:
    return np.clip(np.rint(values), -128, 127).astype(np.int8)


def _from_byte_pairs(raw: Array) -> Array:
    return raw.astype(np.int8) + np.complex64(1j) * (raw >> 8).astype(np.int8)


def _magnitudes(format: Format) -> Array:
    """Of the codes with no sign."""
    shape = MINIFLOATS[format]
    exponent, fraction = np.divmod(np.arange(1 << shape.bits - 1), 1 << shape.fraction_bits)
    whole = fraction + ((exponent > 0) << shape.fraction_bits)
    values = np.ldexp(whole, np.maximum(exponent, 1) - shape.bias - shape.fraction_bits)
    special = np.where(fraction == 0, np.inf, np.nan)
    return np.where(values > shape.largest, special, values).astype(np.float32)


def _to_minifloat(finite: Array, values: Array) -> Array:
    """To the nearest, ties to even. As on a GPU, what is too large becomes the largest."""
    middles, sizes = (finite[1:] + finite[:-1]) / 2, np.abs(values)
    down, up = np.searchsorted(middles, sizes, "left"), np.searchsorted(middles, sizes, "right")
    codes = np.where(down & 1, up, down) | np.signbit(values) << 7
    return np.where(np.isnan(values), 0x7F, codes).astype(np.uint8)


def _minifloat(name: str, format: Format) -> Element:
    sizes = _magnitudes(format)
    narrow = partial(_to_minifloat, sizes[np.isfinite(sizes)])
    return _element(name, "u1", "f4", np.concatenate([sizes, -sizes]).take, narrow)


def _element(name: str, stored: str, wide: str, *conversions: Callable[[Array], Array]) -> Element:
    return Element(name, np.dtype(stored), np.dtype(wide), *conversions)


F16, F32 = _element("R_16F", "f2", "f4"), _element("R_32F", "f4", "f4")
BF16 = _element("R_16BF", "u2", "f4", _from_bfloat, _to_bfloat)
F64, C32 = _element("R_64F", "f8", "f8"), _element("C_32F", "c8", "c8")
C64 = _element("C_64F", "c16", "c16")
I8 = _element("R_8I", "i1", "f4")._replace(narrow=_to_byte)
C8 = _element("C_8I", "i2", "c8", _from_byte_pairs)
U8, I32, I64 = (_element(*x, "i8") for x in (("R_8U", "u1"), ("R_32I", "i4"), ("R_64I", "i8")))
E4M3, E5M2 = _minifloat("R_8F_E4M3", Format.E4M3), _minifloat("R_8F_E5M2", Format.E5M2)
E2M1 = _minifloat("R_4F_E2M1", Format.E2M1)  # two lie in a byte, and `scaling` takes them apart
_POWERS = np.append(np.exp2(np.arange(-127.0, 128)), np.nan).astype(np.float32)
UE8M0 = _element("R_8F_UE8M0", "u1", "f4", _POWERS.take)

# By the names that the generated table has for C's types.
DECLARED = {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64, "c32": C32, "c64": C64}
DECLARED |= {"i32": I32, "i64": I64}

_NUMBERS = api("cublas13").enums["cudaDataType"]
_BY_NUMBER = {_NUMBERS[f"CUDA_{x.name}"]: x for x in (*DECLARED.values(), I8, C8, E4M3, E5M2, E2M1)}


def element_of(number: int) -> Element:
    """By its `cudaDataType`."""
    if number in _BY_NUMBER:
        return _BY_NUMBER[number]
    for name, value in _NUMBERS.items():
        if value == number:
            raise NotSupported(f"cuBLAS on {name}")
    raise CudaError(why=f"{number} is no cudaDataType")
