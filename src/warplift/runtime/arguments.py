"""Turns Python values into the bytes of a kernel's parameters."""

import re
from collections.abc import Sequence
from ctypes import c_uint64
from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.errors import InputError
from warplift.runtime import dlpack
from warplift.runtime.parameters import Parameter
from warplift.runtime.structs import Member, Shape

_OBJECT_HEAD = object.__basicsize__
_BY_VALUE = (np.generic, int, float, NoneType)
_MOST_NESTING = 32

_All = tuple[Sequence[Parameter], Sequence[object]]


class Array(NamedTuple):
    name: str  # for messages
    data: NDArray[Any]
    address: int


@dataclass(slots=True)
class Bound:
    data: bytearray
    arrays: dict[int, Array]  # by the offset of the pointer to each; below zero if there is none
    objects: dict[int, "Argument"]  # by the offsets of their parameters


class Argument:
    """A host object that a kernel takes by value, such as a texture, and the memory behind it."""

    arrays: Sequence[NDArray[Any]] = ()  # that it was made from
    extent = 8, 8  # its size and its alignment, in a struct

    def over(self, arrays: Sequence[NDArray[Any]]) -> "Argument":
        """Its like, over other arrays of the same shapes and types."""
        raise NotImplementedError

    def bind(self, parameter: Parameter) -> tuple[bytes, dict[int, Array]]:
        """The parameter's bytes, and the arrays that it makes reachable.

        An array's key is the offset of the pointer to it in those bytes, or else any below zero.
        """
        raise NotImplementedError


def address_of(array: NDArray[Any]) -> int:
    """The same as `array.ctypes.data`, which would be half the cost of a launch: PyArray_DATA."""
    return c_uint64.from_address(id(array) + _OBJECT_HEAD).value


def bind(parameters: Sequence[Parameter], args: Sequence[object]) -> Bound:
    if len(args) != len(parameters):
        raise InputError(f"it takes {len(parameters)} arguments, not {len(args)}")
    bound = Bound(bytearray(), {}, {})
    _append(bound, 0, parameters, args, (parameters, args))
    return bound


def _append(
    bound: Bound, start: int, parameters: Sequence[Parameter], args: Sequence[object], launch: _All
) -> None:
    """Adds a launch's arguments, or the members of the struct that lies at `start`."""
    packed, arrays = bound.data, bound.arrays
    for parameter, arg in zip(parameters, args):
        name, size, at = parameter.name, parameter.slot.size, start + parameter.slot.offset
        if isinstance(arg, Argument):
            data, held = arg.bind(parameter)
            what, bound.objects[at] = f"a {type(arg).__name__}", arg
            for offset, array in held.items():
                arrays[at + offset if offset >= 0 else ~len(arrays)] = array
        elif isinstance(arg, tuple):
            _append(bound, at, *_members(parameter, arg), launch)
            packed += bytes(at + size - len(packed))
            continue
        elif not isinstance(arg, _BY_VALUE):
            array = arrays[at] = as_array(arg, name)
            if array.data.dtype not in parameter.accepted:
                parameter.check_array(array.data.dtype)
            what, data = "an array, which goes as a pointer", array.address.to_bytes(8, "little")
        elif isinstance(arg, np.generic):
            what, data = f"a numpy.{type(arg).__name__}", _scalar_bytes(arg, name)
        elif arg is None:
            what, data = "a null pointer", bytes(8)
        else:
            chosen = parameter.settled or parameter.choose(arg, _dtypes(*launch))
            what, data = "a number", parameter.encode(arg, chosen)
        if len(data) != size:
            raise InputError(f"{name} is {what} of {len(data)} bytes, but the parameter has {size}")
        if at > len(packed):
            packed += bytes(at - len(packed))
        packed += data


def _members(struct: Parameter, given: tuple[object, ...]) -> _All:
    """The values in a tuple and in those within it, each with its parameter."""
    named: dict[str, object] = {}

    def shape_of(value: object, name: str, depth: int) -> Shape:
        if depth > _MOST_NESTING or len(named) >= struct.slot.size:
            raise InputError(f"{struct.name} is a tuple that is too large for its parameter")
        if isinstance(value, tuple):
            return tuple(shape_of(x, f"{name}[{n}]", depth + 1) for n, x in enumerate(value))
        named[name] = value
        if isinstance(value, np.generic):
            return Member(value.nbytes or 1, _alignment(value.dtype))
        if isinstance(value, float):
            return Member(is_float=True)
        if isinstance(value, int):
            return Member(is_wide=not -(1 << 31) <= value < 1 << 32)
        return Member(*value.extent) if isinstance(value, Argument) else Member(8, 8)

    shape = tuple(shape_of(x, f"{struct.name}[{n}]", 1) for n, x in enumerate(given))
    pairs = [pair for pair in zip(struct.members(shape, list(named)), named.values()) if pair[0]]
    return [member for member, _ in pairs if member], [value for _, value in pairs]


def _alignment(dtype: np.dtype[Any]) -> int:
    """As in CUDA's C++, which aligns a record to its widest member, and a complex to its size."""
    if dtype.names:
        return max(_alignment(dtype[name].base) for name in dtype.names)
    return min(dtype.itemsize & -dtype.itemsize, 16) or 1


def _dtypes(
    parameters: Sequence[Parameter], args: Sequence[object]
) -> dict[Parameter, np.dtype[Any]]:
    dtypes: dict[Parameter, np.dtype[Any]] = {}
    for parameter, arg in zip(parameters, args):
        if isinstance(arg, tuple):
            dtypes |= _dtypes(*_members(parameter, arg))
        elif not isinstance(arg, (*_BY_VALUE, Argument)):
            dtypes[parameter] = as_array(arg, parameter.name).data.dtype
    return dtypes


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
        if (buffer := _buffer_of(given)) is not None:
            return _from_buffer(buffer)
        if hasattr(given, "__dlpack__"):
            return dlpack.view(given)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(f"{name} is a {kind} that will not share its memory: {error}") from None
    raise InputError(f"{name} is a {kind}, not a number or an array in memory")


def _buffer_of(given: Any) -> memoryview | None:
    try:
        return memoryview(given)
    except TypeError:
        return None
    except (ValueError, BufferError):  # as when no format describes its elements
        if hasattr(given, "__dlpack__"):
            return None
        raise


def _from_buffer(buffer: memoryview) -> NDArray[Any]:
    """Views a buffer. NumPy has no type for pointers, so those become opaque items."""
    try:
        return np.asarray(buffer)
    except (ValueError, NotImplementedError):
        if "O" in re.sub(r":[^:]*:", "", buffer.format):  # the fields' names are between colons
            raise BufferError("it holds Python objects") from None
        if not buffer.ndim and not buffer.format.startswith("T"):
            raise BufferError("pass the array that it points to, or its address") from None
        return np.frombuffer(buffer, f"V{buffer.itemsize}")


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
