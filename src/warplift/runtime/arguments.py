"""Turns Python values into the bytes of a kernel's parameters."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_uint64
from dataclasses import dataclass
from types import NoneType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.errors import InputError
from warplift.ir import floats
from warplift.ir.core import Function, Slot, Value
from warplift.ir.types import F16, F32, F64, Type

_FORMATS = {F16: "<e", F32: "<f", F64: "<d"}
_FLOATS = {type.size: type for type in _FORMATS}
_OBJECT_HEAD = object.__basicsize__
_BY_VALUE = (np.generic, int, float, NoneType)


class Array(NamedTuple):
    name: str  # for messages
    data: NDArray[Any]
    address: int


@dataclass(slots=True)
class Bound:
    data: bytearray
    arrays: dict[int, Array]  # by the offset of the pointer to each


def address_of(array: NDArray[Any]) -> int:
    """As `array.ctypes.data`, which would be half the cost of a launch. This is PyArray_DATA."""
    return c_uint64.from_address(id(array) + _OBJECT_HEAD).value


def bind(kernel: Function, args: Sequence[object]) -> Bound:
    parameters = kernel.arguments
    if len(args) != len(parameters):
        raise InputError(f"it takes {len(parameters)} arguments, not {len(args)}")
    packed, arrays = bytearray(), {}
    for number, (parameter, arg) in enumerate(zip(parameters, args), 1):
        slot, name = parameter.attr, f"argument {number}"
        if not isinstance(arg, _BY_VALUE):
            array = arrays[slot.offset] = as_array(arg, name)
            what, data = "an array, which goes as a pointer", array.address.to_bytes(8, "little")
        elif isinstance(arg, np.generic):
            what, data = f"a numpy.{type(arg).__name__}", _scalar_bytes(arg, name)
        elif arg is None:
            what, data = "a null pointer", bytes(8)
        else:
            what, data = "a number", _number_bytes(arg, parameter, name)
        if len(data) != slot.size:
            raise InputError(
                f"{name} is {what} of {len(data)} bytes, but the parameter has {slot.size}"
            )
        if slot.offset > len(packed):
            packed += bytes(slot.offset - len(packed))
        packed += data
    return Bound(packed, arrays)


def as_array(given: Any, name: str) -> Array:
    """A view of the caller's memory, never a copy: results must land in it."""
    if not isinstance(given, np.ndarray):
        given = _view(given, name)
    _check_dtype(given.dtype, name)
    if not given.flags.forc:
        raise InputError(f"{name} is not contiguous: pass numpy.ascontiguousarray() of it")
    return Array(name, given, address_of(given))


def _view(given: Any, name: str) -> NDArray[Any]:
    kind = type(given).__name__
    try:
        with suppress(TypeError):  # it has no buffer
            return np.asarray(memoryview(given))
        if hasattr(given, "__dlpack__"):
            return _from_dlpack(given)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(f"{name} is a {kind} that will not share its memory: {error}") from None
    raise InputError(f"{name} is a {kind}, not a number or an array in memory")


def _from_dlpack(given: Any) -> NDArray[Any]:
    """Before DLPack 1.0 only writable memory is shared, but NumPy marks it all as read-only."""
    view = np.from_dlpack(given)
    if view.flags.writeable:
        return view
    try:
        given.__dlpack__()  # as the older protocol asks
    except BufferError:
        return view
    interface = view.__array_interface__ | {"data": (address_of(view), False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=view))


def _check_dtype(dtype: np.dtype[Any], name: str) -> None:
    if dtype.hasobject:
        raise InputError(f"{name} holds Python objects, not numbers")
    # `isnative` does not look into the arrays within a record.
    if not dtype.isnative or (dtype.names and dtype != dtype.newbyteorder("=")):
        raise InputError(
            f"{name} has big-endian byte order: pass astype(dtype.newbyteorder('=')) of it"
        )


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
                f" for a float, pass a NumPy scalar, or {number}:f32 on the command line"
            )
    bits = 8 * slot.size
    if not -(1 << bits - 1) <= number < 1 << bits:
        raise InputError(f"{name} is {number}, which does not fit in {bits} bits")
    return (int(number) % (1 << bits)).to_bytes(slot.size, "little")


def _float_bytes(number: float, type: Type, name: str) -> bytes:
    if isinstance(number, float) and type in _FORMATS:
        with suppress(OverflowError):
            return struct.pack(_FORMATS[type], number)
    bits = floats.encode(type, number)  # which rounds a large integer only once
    if math.isinf(floats.decode(type, bits)) and abs(number) != math.inf:
        raise InputError(f"{name} is {number}, which is too large for {type}")
    return bits.to_bytes(type.size, "little")
