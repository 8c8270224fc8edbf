"""Whole typed arrays, to and from tables, strings, raw files and NumPy's .npy files."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from warplift.binary.writing import new_file
from warplift.errors import InputError
from warplift.frontends.lua import data
from warplift.frontends.lua.data import Element, Record
from warplift.frontends.lua.interpreter import decode
from warplift.frontends.lua.packing import Array
from warplift.luahost.arrays import TypedArray, is_whole, type_name
from warplift.luahost.tables import Tables, Unpacker
from warplift.luahost.views import Views


class Transfers:
    """Its public methods are the module's functions and the arrays' methods of those names."""

    def __init__(self, views: Views, tables: Tables, files: Any) -> None:
        self._views, self._tables, self._files = views, tables, files

    def _array(self, value: Any, usage: str) -> TypedArray:
        if (found := self._views.find(value)) is None:
            raise InputError(f"call it as {usage}, with an array from gpu.array")
        return found

    def totable(self, value: Any = None, *_: Any) -> Any:
        found = self._array(value, "array:totable()")
        table = Unpacker(self._tables).unpack(found.element, np.atleast_1d(found.array))
        return table if found.array.ndim else table[1]

    def tobytes(self, value: Any = None, *_: Any) -> bytes:
        return self._array(value, "array:tobytes()").bytes.tobytes()

    def frombytes(self, type: Any = None, content: Any = None, *sizes: Any) -> TypedArray:
        element, shape = self._views.element(type), _shape("gpu.frombytes", sizes)
        if not isinstance(content, bytes):
            raise InputError("gpu.frombytes needs a type, a string, and any sizes")
        return _from_bytes("the string", content, element, shape)

    def tofile(self, value: Any = None, file: Any = None, *_: Any) -> None:
        content = self._array(value, "array:tofile(file)").bytes
        if not self._files[b"is_open"](file):
            with new_file(_path("tofile needs a path or an open file", file)) as opened:
                opened.write(content.data)
        elif problem := self._files[b"write"](file, content.tobytes()):
            raise InputError(f"cannot write to the file: {decode(problem)}")

    def fromfile(self, type: Any = None, file: Any = None, *sizes: Any) -> TypedArray:
        element, shape = self._views.element(type), _shape("gpu.fromfile", sizes)
        if self._files[b"is_open"](file):
            size = element.size * math.prod(shape) if shape else None
            return _from_bytes("the rest of the file", self._read_open(file, size), element, shape)
        path = _path("gpu.fromfile needs a type, and then a path or an open file", file)
        try:
            return _from_bytes(str(path), path.read_bytes(), element, shape)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def _read_open(self, file: Any, size: int | None) -> bytes:
        """Reads so many bytes, or all that are left."""
        if size is not None and size >> 62:
            raise MemoryError
        content, problem = self._files[b"read"](file, b"a" if size is None else size)
        if problem:
            raise InputError(f"cannot read the file: {decode(problem)}")
        return content or b""

    def load(self, name: Any = None, *_: Any) -> TypedArray:
        array = _read_npy(path := _path("gpu.load needs the path of a .npy file", name))
        element = data.from_numpy(array.dtype)
        if element is None or not _is_all_named(element):
            raise InputError(
                f"{path} holds {array.dtype}, but an array holds numbers, booleans and records of"
                " those"
            )
        content = _in_native_order(array).reshape(-1).view(np.uint8)
        return _from_bytes(str(path), content, element, array.shape or (1,))

    def save(self, name: Any = None, value: Any = None, *_: Any) -> None:
        array = self._array(value, "gpu.save(path, array)").array
        with new_file(_path("gpu.save needs a path first", name)) as file:
            # Given a real file, NumPy writes it in C, and loses the reason for a failure.
            np.lib.format.write_array(SimpleNamespace(write=file.write), array)


def _path(usage: str, name: Any) -> Path:
    if not isinstance(name, bytes) or not name or b"\0" in name:
        raise InputError(usage)
    return Path(os.fsdecode(name))


def _shape(caller: str, sizes: Sequence[Any]) -> tuple[int, ...]:
    if not all(is_whole(size) and size >= 0 for size in sizes):
        raise InputError(f"the sizes that {caller} takes are whole numbers from 0")
    return tuple(map(int, sizes))


def _from_bytes(what: str, content: Any, element: Element, shape: tuple[int, ...]) -> TypedArray:
    """With no shape, it has one axis, and as many elements as there are."""
    if not shape and len(content) % element.size:
        raise InputError(
            f"{what} has {len(content):,} bytes, but each {element} takes {element.size}"
        )
    shape = shape or (len(content) // element.size,)
    if len(content) != (size := element.size * math.prod(shape)):
        wanted = type_name(element, shape)
        raise InputError(f"{what} has {len(content):,} bytes, but {wanted} takes {size:,}")
    made = TypedArray.zeros(element, shape)
    made.bytes[:] = np.frombuffer(content, np.uint8)
    _tidy_booleans(made.array, element)
    return made


def _tidy_booleans(array: Array, element: Element) -> None:
    """Any byte but 0 is true, and becomes 1."""
    if element == data.BOOLEAN:
        array[...] = array.view(np.uint8) != 0
    for member in element.fields if isinstance(element, Record) else ():
        _tidy_booleans(array[member.name], member.element)


def _is_all_named(element: Element) -> bool:
    fields = element.fields if isinstance(element, Record) else ()
    return all(data.is_named(x.name) and _is_all_named(x.element) for x in fields)


def _in_native_order(array: Array) -> Array:
    """Row by row, and with this machine's order of bytes."""
    native = array.dtype.newbyteorder("=")
    if array.dtype == native and array.flags.c_contiguous:
        return array
    converted = np.zeros(array.shape, native)  # `astype` would leave a record's padding unwritten
    converted[...] = array
    return converted


def _read_npy(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            if not file.peek(1).startswith(np.lib.format.MAGIC_PREFIX):
                raise InputError(f"{path} is not a .npy file; gpu.fromfile reads raw bytes")
            return np.lib.format.read_array(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except InputError:
        raise
    except Exception as error:  # a damaged header raises whatever Python's parser does
        raise InputError(f"{path} is not a whole .npy file of numbers: {error}") from None
