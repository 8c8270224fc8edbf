"""Typed arrays, and the rules for what their elements take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from warplift.errors import InputError
from warplift.frontends.lua import data
from warplift.frontends.lua.data import SCALARS, Element, Record, Scalar
from warplift.frontends.lua.interpreter import decode
from warplift.frontends.lua.packing import Array
from warplift.ir.core import signed
from warplift.ir.types import I64
from warplift.luahost.tables import cells_of, require_lua_integers


@dataclass(eq=False)
class TypedArray:
    """An array from `gpu.array`, or a row or a record of one. It is contiguous."""

    array: Array
    element: Element
    in_record: bool = False
    memory: Array | None = None  # of the whole array, if the program has it

    @classmethod
    def zeros(cls, element: Element, shape: Sequence[Any]) -> TypedArray:
        if not shape or not all(is_whole(size) and size >= 0 for size in shape):
            raise InputError("gpu.array needs a type, and then sizes or a table of values")
        try:
            return cls(np.zeros(tuple(map(int, shape)), data.to_numpy(element)), element)
        except (MemoryError, ValueError):
            raise InputError("there is not enough memory for that array") from None

    def __str__(self) -> str:
        return type_name(self.element, self.array.shape)

    @property
    def has_records(self) -> bool:
        """Whether it holds records, or lies in one."""
        return isinstance(self.element, Record) or self.in_record

    @property
    def bytes(self) -> Array:
        return self.array.reshape(-1).view(np.uint8)

    def take(self, indices: Array) -> TypedArray:
        """Copies the rows at these indices, which count from 1. Padding goes with them."""
        rows = self.array.view(f"V{self.element.size}").take(indices - 1, axis=0)
        return TypedArray(rows.view(self.array.dtype), self.element)

    def converted(self, element: Element) -> TypedArray:
        """Copies it to an array of another type, by the rules of a store."""
        made = TypedArray.zeros(element, self.array.shape)
        made._assign(self)
        return made

    def without_plain_numbers(self) -> TypedArray:
        """Converts plain numbers to `f64`, as the elements of a typed array have one type."""
        if self.element == data.FLOAT:
            return TypedArray(self.array, SCALARS["f64"])
        return (
            self if (element := _typed(self.element)) == self.element else self.converted(element)
        )

    def _assign(self, source: TypedArray) -> None:
        own, other = self.element, source.element
        if not source.array.size:
            return
        if isinstance(own, Scalar) and isinstance(other, Scalar):
            with np.errstate(over="ignore", invalid="ignore"):
                self.array[...] = _storable_array(own, other, source.array)
            return
        if not (isinstance(own, Record) and isinstance(other, Record)):
            raise InputError(f"an array of {own} cannot be made from one of {other}")
        for name, _, element, shape in own.fields:
            if (given := other.field(name)) is None or given.shape != shape:
                raise InputError(f"an array of {own} cannot be made from one of {other}")
            part = TypedArray(self.array[name], element)
            part._assign(TypedArray(source.array[name], given.element))


def type_name(element: Element, shape: Sequence[int]) -> str:
    return f"{element}{''.join(f'[{size}]' for size in shape)}"


def _typed(element: Element) -> Element:
    if isinstance(element, Record):
        return data.as_in_c([(f.name, _typed(f.element), f.shape) for f in element.fields])
    return SCALARS["f64"] if element.name == "number" else element


def storable(scalar: Scalar, x: Any) -> Any:
    """Checks a value by the rules of a kernel's stores. Gives an integer as Lua writes its bits."""
    if type(x) not in ((bool,) if scalar.kind == "boolean" else (int, float)):
        what = "booleans" if scalar.kind == "boolean" else "numbers"
        raise InputError(f"an array of {scalar} holds only {what}")
    if not scalar.is_integer:
        return x
    least, most = scalar.limits
    if not (is_whole(x) and least <= x <= (I64.mask if scalar == data.U64 else most)):
        raise InputError(f"{x} does not fit {scalar}; gpu.{scalar} converts it")
    return signed(int(x) & I64.mask, 64)


def _storable_array(scalar: Scalar, given: Scalar, values: Array) -> Array:
    if given == data.NUMBER:
        if (floats := cells_of(given, values).floats()) is None:
            raise InputError(
                "the results have floats, and an integer that no float holds, but a typed array"
                " has one type; convert them with gpu.f64"
            )
        values = floats.reshape(values.shape)
    suspects = [values.min(), values.max()]
    if scalar.is_integer and values.dtype.kind == "f":
        suspects += list(values[values != np.floor(values)][:1])
    for x in suspects:
        storable(scalar, x.item())
    if scalar == data.U64 and values.dtype.kind == "f":
        return np.where(
            values < 0, values.astype(np.int64).view(np.uint64), values.astype(np.uint64)
        )
    return values.astype(np.float64, copy=False) if scalar.kind == "float" else values


def is_whole(x: Any) -> bool:
    return type(x) is int or (type(x) is float and x.is_integer())


def scalar_named(name: Any) -> Scalar:
    """Finds a type by its name, or by that of its conversion function."""
    found = SCALARS.get(decode(name).removeprefix("gpu.")) if isinstance(name, bytes) else None
    if found is None:
        raise InputError(f"a type is one of {', '.join(SCALARS)}, or a table of these by field")
    return found


def lua_value(scalar: Scalar, array: Array) -> Any:
    """Gives the one element of an array."""
    require_lua_integers(scalar, array)
    return array.item()


def convert(scalar: Scalar, x: Any) -> Any:
    """Converts a number as gpu.i32, gpu.f32 and the like do in a kernel."""
    if type(x) not in (int, float):
        raise InputError(f"gpu.{scalar} needs a number")
    if scalar.is_integer and isinstance(x, float):
        least = 0 if scalar.kind == "unsigned" else -scalar.type.sign_bit
        x = 0 if math.isnan(x) else int(min(max(x, least), least + scalar.type.mask))
    source = np.array(x & (1 << 64) - 1, np.uint64) if scalar.is_integer else np.array(x)
    with np.errstate(over="ignore"):
        return lua_value(scalar, source.astype(data.to_numpy(scalar)))
