"""Moves a program's plain tables to arrays and back, a whole column at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from warplift.errors import UnsupportedError
from warplift.frontends.lua import data
from warplift.frontends.lua.data import IDENTITY, Element, Record, Scalar
from warplift.frontends.lua.interpreter import Identities, Interpreter, Tag, encode
from warplift.frontends.lua.packing import Array, Cells, Column, Fields, Packed
from warplift.runtime.arguments import address_of


class Tables:
    """`tools` are the functions of tables.lua, and `native` those of native.py."""

    def __init__(self, interpreter: Interpreter, native: Any) -> None:
        self.interpreter = interpreter
        own = interpreter.run_internal(Path(__file__).with_suffix(".lua"), native)
        self.tools = {name.decode(): tool for name, tool in own.items()}
        self.native = {name.decode(): function for name, function in native.items()}

    def scalars(self, scalar: Scalar, array: Array) -> Any:
        """Makes one flat list of an array's elements."""
        tags, bits = cells_of(scalar, array)
        return self.native["list"](array.size, address_of(tags), address_of(bits))

    def take(self, values: Any, indices: Array) -> Any:
        """Makes a list of the values at these indices, which count from 1."""
        return self.tools["take"](values, self.scalars(data.INTEGER, indices))


class Addresses(Identities):
    """Takes a table's address for its number, which needs no look-up until one comes back."""

    def __init__(self, tables: Tables) -> None:
        super().__init__(tables.interpreter)
        self._tables, self._known = tables, tables.interpreter.lua.table()
        self._met: list[tuple[Array, Any]] = []

    def of(self, table: Any) -> int:
        address, flags = self.interpreter.tools["identify"](table)
        self._known[number := int(address, 16) + flags] = table
        return int(number)

    def names(self, records: Any) -> list[bytes]:
        return list(self._tables.tools["names"](records))

    def read_field(self, records: Any, count: int, key: bytes) -> Cells:
        tags, bits = cells = Cells.empty(count)
        self._tables.native["read"](records, count, address_of(tags), address_of(bits), key)
        return cells

    def read_rows(self, rows: Any, count: int, length: int) -> Cells | None:
        if not self._tables.tools["have_length"](rows, length):
            return None
        tags, bits = cells = Cells.empty(count * length)
        self._tables.tools["read"](rows, length, address_of(tags), address_of(bits))
        return cells

    def meet(self, numbers: Array, tables: Any) -> None:
        self._met.append((numbers, tables))

    def known(self) -> Any:
        """Gives a Lua table of all the tables so far, by their numbers."""
        while self._met:
            numbers, tables = self._met.pop()
            listed = self._tables.scalars(data.INTEGER, numbers)
            self._tables.tools["remember"](self._known, listed, tables)
        return self._known


class Unpacker:
    """Makes Lua values of what one launch left in its arrays."""

    def __init__(self, tables: Tables, addresses: Addresses | None = None) -> None:
        self._tables, self._addresses, self._lua = tables, addresses, tables.interpreter.lua
        self._made = self._lua.table()

    def unpack(self, element: Element, array: Array) -> Any:
        """Gives a list with a value for each of the array's rows."""
        tools, shape = self._tables.tools, array.shape
        if isinstance(element, Record):
            made = self._records(element, array.reshape(-1))
        elif array.ndim == 1:
            return self._tables.scalars(element, array)
        else:
            (tags, bits), length, shape = cells_of(element, array), shape[-1], shape[:-1]
            made = tools["rows"](math.prod(shape), length, address_of(tags), address_of(bits))
        for axis in range(len(shape) - 1, 0, -1):
            made = tools["split"](made, math.prod(shape[:axis]), shape[axis])
        return made

    def _records(self, record: Record, array: Array) -> Any:
        count, identities, known = len(array), None, None
        if self._addresses and record.field(IDENTITY):
            numbers = array[IDENTITY]
            if (existing := numbers > 0).any():
                known, array = self._addresses.known(), array[~existing]
            steps = np.where(existing, numbers, numbers // data.IDENTITY_STEP)  # dense, if new
            identities = self._tables.scalars(data.INTEGER, steps)
        keys = self._lua.table_from([encode(member.name) for member in record.named])
        columns = self._lua.table_from(
            [self.unpack(f.element, array[f.name]) for f in record.named]
        )
        return self._tables.tools["records"](count, keys, columns, identities, known, self._made)

    def copy_back(
        self, packed: Packed, element: Element, after: Array, replaced: Mapping[Fields, Array]
    ) -> None:
        """`replaced` has the bytes that the records of some fields had when they left a slot."""
        before = packed.to_array(element)
        self._write(packed.column(()), element, before, after, np.True_)
        for fields, saved in replaced.items():
            own, old, last = element, before, saved.view(before.dtype).reshape(before.shape)
            for name in fields:
                member = own.field(name) if isinstance(own, Record) else None
                assert member is not None
                own, old, last = member.element, old[name], last[name]
            assert isinstance(own, Record)
            self._write_fields(packed.column(fields), own, old, last, np.True_)

    def _write(
        self, column: Column, element: Element, before: Array, after: Array, wanted: Any
    ) -> None:
        """Writes only what has changed, so that the rest keeps its subtype in a wider array."""
        if not before.size:
            return
        if isinstance(element, Record):
            self._write_fields(column, element, before, after, wanted)
            changed = before[IDENTITY] != after[IDENTITY]
        else:
            raw = f"u{element.size}" if element.size in (1, 8) else f"V{element.size}"
            changed = before.view(raw) != after.view(raw)
        if (changed := changed & wanted).any():
            self._tables.tools["scatter"](
                column.holders,
                column.key,
                before.size // len(column.numbers),
                self._tables.scalars(data.INTEGER, np.flatnonzero(changed)),
                self.unpack(element, after[changed]),
            )

    def _write_fields(
        self, column: Column, record: Record, before: Array, after: Array, wanted: Any
    ) -> None:
        """A record changes only in the slot that it began in."""
        stayed = (before[IDENTITY] == after[IDENTITY]) & wanted
        for name, _, element, shape in record.named:
            within = stayed.reshape(*stayed.shape, *[1] * len(shape))
            self._write(column.fields[name], element, before[name], after[name], within)


def cells_of(scalar: Scalar, array: Array) -> Cells:
    """Gives an array's elements as the values that Lua is to see."""
    if array.size >> 31:
        raise UnsupportedError(f"{array.size:,} values are too many for a plain list")
    if scalar.optional:
        tags, bits = cells_of(scalar.required, array["value"])
        tags[array["present"].ravel() == 0] = Tag.NIL
        return Cells(tags, bits)
    if scalar == data.NUMBER:
        tags = np.where(array["is_float"].ravel(), np.uint8(Tag.FLOAT), np.uint8(Tag.INTEGER))
        return Cells(tags, np.ascontiguousarray(array["bits"]).ravel())
    require_lua_integers(scalar, array)
    tag = {"float": Tag.FLOAT, "boolean": Tag.BOOLEAN}.get(scalar.kind, Tag.INTEGER)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        wide = np.require(array, np.float64 if tag is Tag.FLOAT else np.int64, ["C", "A"])
    return Cells(np.full(array.size, tag, np.uint8), wide.ravel().view(np.int64))


def require_lua_integers(scalar: Scalar, array: Array) -> None:
    if scalar == data.U64 and (most := int(array.max(initial=0))) >> 63:
        raise UnsupportedError(
            f"the u64 {most} is 2^63 or more, which no Lua integer holds; in a kernel, gpu.i64"
            " gives its bits and gpu.f64 its size"
        )
