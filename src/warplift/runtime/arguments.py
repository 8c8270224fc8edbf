"""Turns Python values into the bytes of a kernel's parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.errors import InputError
from warplift.ir import floats
from warplift.ir.core import Function, Slot, Value
from warplift.ir.types import F16, F32, F64, Type

_FLOATS = {type.size: type for type in (F16, F32, F64)}


class Array(NamedTuple):
    name: str  # for messages
    data: NDArray[Any]
    address: int


@dataclass
class Bound:
    data: bytearray
    arrays: dict[int, Array]  # by the offset of the pointer to each


def bind(kernel: Function, args: Sequence[object]) -> Bound:
    parameters = kernel.arguments
    if len(args) != len(parameters):
        raise InputError(f"it takes {len(parameters)} arguments, not {len(args)}")
    bound = Bound(bytearray(), {})
    for number, (parameter, arg) in enumerate(zip(parameters, args), 1):
        slot, name = parameter.attr, f"argument {number}"
        if isinstance(arg, np.generic):
            what, data = f"a numpy.{type(arg).__name__}", _scalar_bytes(arg, name)
        elif isinstance(arg, int | float):
            what, data = "a number", _number_bytes(arg, parameter, name)
        elif arg is None:
            what, data = "a null pointer", bytes(8)
        else:
            array = bound.arrays[slot.offset] = as_array(arg, name)
            what, data = "an array, which goes as a pointer", array.address.to_bytes(8, "little")
        if len(data) != slot.size:
            raise InputError(
                f"{name} is {what} of {len(data)} bytes, but the parameter has {slot.size}"
            )
        bound.data += bytes(slot.offset - len(bound.data)) + data
    return bound


def as_array(given: Any, name: str) -> Array:
    """A view of the caller's memory, never a copy: results must land in it."""
    if not isinstance(given, np.ndarray):
        try:
            shares = hasattr(given, "__dlpack__")
            given = np.from_dlpack(given) if shares else np.asarray(memoryview(given))
        except (TypeError, ValueError, BufferError, RuntimeError):
            kind = type(given).__name__
            raise InputError(f"{name} is a {kind}, not a number or an array in memory") from None
    _check_dtype(given.dtype, name)
    if not (given.flags.c_contiguous or given.flags.f_contiguous):
        raise InputError(f"{name} is not contiguous: pass numpy.ascontiguousarray() of it")
    return Array(name, given, given.ctypes.data)


def _check_dtype(dtype: np.dtype[Any], name: str) -> None:
    if dtype.hasobject:
        raise InputError(f"{name} holds Python objects, not numbers")
    if not dtype.isnative:
        raise InputError(f"{name} is big-endian: convert it with astype()")


def _scalar_bytes(scalar: np.generic, name: str) -> bytes:
    _check_dtype(scalar.dtype, name)
    return scalar.tobytes()


def _number_bytes(number: float, parameter: Value, name: str) -> bytes:
    """Where the code does not show a type, the number's own kind decides."""
    type = parameter.type
    slot: Slot = parameter.attr
    if type.space == "param" and (slot.size not in (1, 2, 4, 8) or len(slot.fields) > 1):
        raise InputError(f"{name} is a number, but the parameter is a struct of {slot.size} bytes")
    if type.count > 1 and type.element.kind == "float":
        raise InputError(f"{name} is one number, but the parameter holds {type.count}")
    if type.kind == "float":
        return _float_bytes(number, type, name)
    if isinstance(number, float):
        if (type.count > 1 or not slot.known) and slot.size in _FLOATS:
            return _float_bytes(number, _FLOATS[slot.size], name)
        if not number.is_integer():
            raise InputError(
                f"{name} is {number}, but the code uses the parameter as an integer or a pointer;"
                " pass a NumPy scalar if it really is a float"
            )
    bits = 8 * slot.size
    if not -(1 << bits - 1) <= number < 1 << bits:
        raise InputError(f"{name} is {number}, which does not fit in {bits} bits")
    return (int(number) % (1 << bits)).to_bytes(slot.size, "little")


def _float_bytes(number: float, type: Type, name: str) -> bytes:
    bits = floats.encode(type, number)
    if math.isinf(floats.decode(type, bits)) and abs(number) != math.inf:
        raise InputError(f"{name} is {number}, which is too large for {type}")
    return bits.to_bytes(type.size, "little")
