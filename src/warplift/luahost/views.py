"""The Python side of arrays.lua: gives a program typed arrays, and finds those that it passes."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from warplift.errors import InputError
from warplift.frontends.lua import data
from warplift.frontends.lua.data import Element, Record, Scalar
from warplift.frontends.lua.interpreter import Interpreter, decode, encode
from warplift.frontends.lua.packing import Array
from warplift.luahost import arrays
from warplift.luahost.arrays import TypedArray
from warplift.luahost.native import KINDS, MOST_RECORD_BYTES
from warplift.runtime.arguments import address_of

_MOST_LAYOUTS = 256  # that are kept for later arrays


@dataclass(frozen=True)
class ViewType:
    element: Element
    shape: tuple[int, ...]
    in_record: bool

    @cached_property
    def dtype(self) -> Any:
        return np.dtype(data.to_numpy(self.element))

    def at(self, memory: Array, address: int) -> TypedArray:
        offset = address - address_of(memory) if memory.size else 0
        array: Array = np.ndarray(self.shape, self.dtype, memory, offset)
        return TypedArray(array, self.element, self.in_record, memory)


class Views:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._lua = interpreter, interpreter.lua
        self._layout = lru_cache(_MOST_LAYOUTS)(self._make_layout)

    def install(self, native: Any, host: Any) -> None:
        """Runs arrays.lua, which calls the services of `host`, these among them."""
        given = (host[name] for name in (b"python", b"fail", b"methods"))
        own = self._interpreter.run_internal(Path(__file__).with_name("arrays.lua"), native, *given)
        self._new, self._find, self._memories = own[b"new"], own[b"find"], own[b"memories"]
        host[b"export"](b"array", own[b"array"])

    def new(self, array: TypedArray) -> Any:
        """Gives the program a new array."""
        layout, memory = (
            self._layout(ViewType(array.element, array.array.shape, False)),
            array.bytes,
        )
        return self._new(layout, memory, address_of(memory))

    def keep_for_ever(self) -> None:
        """For when a program has ended. Its finalizers run as Python exits, and may use arrays."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(self._memories())))

    def find(self, value: Any) -> TypedArray | None:
        if isinstance(value, TypedArray):
            return value
        found = self._find(value)
        return found and ViewType.at(*found)

    def element(self, type: Any) -> Element:
        """Reads a type: a name, a conversion, an array, or a table of names by field."""
        if self._interpreter.kind(type) != "table":
            return self._scalar(type)
        if like := self.find(type):
            return like.element
        if not all(isinstance(name, bytes) and data.is_named(decode(name)) for name in type):
            raise InputError("a field's name is a string")
        if not (fields := {decode(name): self._scalar(own) for name, own in type.items()}):
            raise InputError("a record needs at least one field")
        return data.as_in_c([(name, fields[name], ()) for name in sorted(fields)])

    def _scalar(self, type: Any) -> Scalar:
        return arrays.scalar_named(self._interpreter.tools["name"](type) or type)

    def _make_layout(self, type: ViewType) -> Any:
        element, shape = type.element, type.shape
        layout: dict[str, Any] = {"name": encode(arrays.type_name(element, shape)), "type": type}
        layout |= {"size": element.size * math.prod(shape), "length": shape[0] if shape else 0}
        if shape:
            layout["inner"] = self._layout(ViewType(element, shape[1:], type.in_record))
            layout["is_vector"] = len(shape) == 1 and isinstance(element, Scalar)
        elif isinstance(element, Record):
            fields = {encode(member.name): self._field(member) for member in element.named}
            layout["fields"] = self._lua.table_from(fields)
            layout["members"] = self._lua.table_from(list(fields.values()))
            layout["scalars"] = self._scalars(element)
        else:
            layout["kind"] = KINDS.index(element.name)
        return self._lua.table_from({key.encode(): value for key, value in layout.items()})

    def _scalars(self, record: Record) -> Any:
        """Lists each field's name, offset and kind, if native.ll can store such a record."""
        listed: list[bytes | int] = []
        for name, offset, element, shape in record.fields:
            if shape or isinstance(element, Record) or record.size > MOST_RECORD_BYTES:
                return None
            listed += [encode(name), offset, KINDS.index(element.name)]
        return self._interpreter.tools["pack"](*listed)  # which keeps them all in its array part

    def _field(self, member: data.Field) -> Any:
        layout = self._layout(ViewType(member.element, member.shape, True))
        entries = {b"name": encode(member.name), b"offset": member.offset, b"layout": layout}
        return self._lua.table_from(entries)

    # The services that arrays.lua calls

    def array(self, type: Any = None, *sizes: Any) -> TypedArray:
        element = self.element(type)
        if len(sizes) == 1 and (source := self.find(sizes[0])):
            return source.converted(element)
        return TypedArray.zeros(element, sizes)

    def read(self, type: ViewType, memory: Array, address: int) -> Any:
        assert isinstance(type.element, Scalar)
        return arrays.lua_value(type.element, type.at(memory, address).array)

    def storable(self, type: ViewType, value: Any = None) -> Any:
        assert isinstance(type.element, Scalar)
        return arrays.storable(type.element, value)

    def copy(self, memory: Array, address: int, size: int) -> tuple[Array, int]:
        """Gives a copy of some bytes that cannot change, and its address."""
        copy = memory[address - address_of(memory) :][:size].copy()
        copy.flags.writeable = False
        return copy, address_of(copy)

    def convert(self, name: bytes, number: Any = None) -> Any:
        return arrays.convert(arrays.scalar_named(name), number)
