"""Copies a regular Lua table, such as a list of numbers or of records, to an array."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.errors import UnsupportedError
from warplift.frontends.lua import data
from warplift.frontends.lua.data import IDENTITY, Element, Scalar
from warplift.frontends.lua.interpreter import Identities, Tag, decode

_SCALARS: dict[int, Scalar] = {
    0: data.NOTHING,
    Tag.INTEGER: data.INTEGER,
    Tag.FLOAT: data.FLOAT,
    Tag.INTEGER | Tag.FLOAT: data.NUMBER,
    Tag.BOOLEAN: data.BOOLEAN,
}
_DEEPEST = 16
Array = NDArray[Any]
Fields = tuple[str, ...]
Type = tuple[Element, tuple[int, ...]]  # with its shape


class Irregular(Exception):
    """The table cannot be an array, for this reason."""


class Cells(NamedTuple):
    """Lua values, as a `Tag` and 64 bits for each. A table's bits are its identity."""

    tags: Array
    bits: Array

    @classmethod
    def empty(cls, count: int) -> Cells:
        return cls(np.empty(count, np.uint8), np.empty(count, np.int64))

    @classmethod
    def of(cls, buffers: tuple[Any, Any]) -> Cells:
        return cls(np.frombuffer(buffers[0], np.uint8), np.frombuffer(buffers[1], np.int64))

    @property
    def kinds(self) -> int:
        """All the tags that it has."""
        return int(np.bitwise_or.reduce(self.tags))

    def floats(self) -> Array | None:
        """Gives the numbers as floats, or None if there is an integer that no float holds."""
        is_float, converted = self.tags == Tag.FLOAT, self.bits.astype(np.float64)
        with np.errstate(invalid="ignore"):
            exact = (converted < 2.0**63) & (converted.astype(np.int64) == self.bits)
        floats = np.where(is_float, self.bits.view(np.float64), converted)
        return floats if (is_float | exact).all() else None


@dataclass
class Column:
    """All the scalars or records of one field, and the tables that hold them."""

    cells: Cells
    holders: Any  # a Lua list
    numbers: Array  # the holders' identities
    key: bytes | None  # None if the holders are lists
    fields: dict[str, Column] = field(default_factory=dict)

    def walk(self) -> Iterator[Column]:
        yield self
        for column in self.fields.values():
            yield from column.walk()


class Packed:
    """A Lua table as columns of scalars, from which an array can be made."""

    def __init__(self, identities: Identities, table: Any) -> None:
        self._identities, self._tools = identities, identities.interpreter.tools
        self._arrays: dict[Element, Array] = {}
        tables = identities.interpreter.lua.table_from([table])
        self._root = Column(Cells.empty(0), None, np.array([identities.of(table)]), None)
        if not (found := self._classify_rows(self._root, tables, self._root.numbers, [])):
            raise Irregular("it has gaps, or keys besides those from 1 to its length")
        self.element, self.shape = found
        self.count = sum(len(column.cells.tags) for column in self.columns())

    def columns(self) -> Iterator[Column]:
        return self._root.walk()

    def column(self, fields: Fields) -> Column:
        column = self._root
        for name in fields:
            column = column.fields[name]
        return column

    def _classify(self, column: Column, outer: list[Array]) -> Type:
        """`outer` has the identities of the tables that lead here."""
        kinds, numbers = column.cells.kinds, column.cells.bits
        if scalar := _SCALARS.get(kinds):
            return scalar, ()
        if scalar := _SCALARS.get(kinds & ~int(Tag.NIL)):
            if (column.numbers & data.HAS_METATABLE).any():
                raise Irregular("a metatable may give the fields that are missing")
            return scalar._replace(optional=True), ()
        if kinds != Tag.TABLE:
            raise Irregular("its elements are not all numbers, all booleans or all tables")
        if len(outer) > _DEEPEST or any(overlap(some, numbers) for some in outer):
            raise Irregular("it holds itself, or nests too deeply")
        if column.key is not None:
            values = self._tools["column"](column.holders, column.key)
        else:
            values = self._tools["flatten"](column.holders, len(numbers) // len(column.numbers))
        self._identities.meet(numbers, values)
        found = self._classify_rows(column, values, numbers, outer)
        return found or self._classify_records(column, values, outer)

    def _classify_rows(
        self, column: Column, rows: Any, numbers: Array, outer: list[Array]
    ) -> Type | None:
        """Gives None unless the tables are lists of one length, with nothing else in them."""
        length = self._tools["rawlen"](rows[1])
        found = self._identities.read_rows(rows, len(numbers), length)
        if found is None or (cells := Cells.of(found)).kinds & Tag.NIL:
            return None
        if (numbers & data.HAS_METATABLE).any() and self._tools["are_extended"](rows):
            raise Irregular("a metatable may give its rows more elements")
        column.cells, column.holders, column.numbers, column.key = cells, rows, numbers, None
        element, shape = self._classify(column, [*outer, numbers])
        return element, (length, *shape)

    def _classify_records(self, column: Column, records: Any, outer: list[Array]) -> Type:
        numbers, members = column.cells.bits, []
        for key in sorted(x for x in self._identities.names(records) if data.is_named(decode(x))):
            cells = Cells.of(self._identities.read_field(records, len(numbers), key))
            inner = Column(cells, records, numbers, key)
            try:
                members.append((decode(key), *self._classify(inner, [*outer, numbers])))
                column.fields[decode(key)] = inner
            except Irregular:  # it stays in its table, which is what a kernel moves
                continue
        if not members:
            raise Irregular("its tables are neither rows of one length nor records with numbers")
        return data.as_in_c([(IDENTITY, data.INTEGER, ()), *members]), ()

    def to_array(self, element: Element) -> Array:
        """Gives it as an array, which must not change. `element` may be wider than its own."""
        if element == self.element and element in (data.INTEGER, data.FLOAT):
            numbers: Array = self._root.cells.bits.view(data.to_numpy(element))
            return numbers.reshape(self.shape)
        if element not in self._arrays:
            self._arrays[element] = array = np.zeros(self.shape, data.to_numpy(element))
            _fill(array, element, self._root)
        return self._arrays[element]


def overlap(some: Array, others: Any) -> bool:
    """Whether they have a number in common. `some` has at least one."""
    ordered = np.sort(some)
    return bool((ordered.take(np.searchsorted(ordered, others), mode="clip") == others).any())


def _fill(array: Array, element: Element, column: Column) -> None:
    if not array.size:
        return
    if isinstance(element, Scalar):
        _fill_scalars(array, element, Cells(*(x.reshape(array.shape) for x in column.cells)))
        return
    array[IDENTITY] = column.cells.bits.reshape(array.shape)
    for member in element.named:
        _fill(array[member.name], member.element, column.fields[member.name])


def _fill_scalars(array: Array, scalar: Scalar, cells: Cells) -> None:
    if scalar.optional:
        array["present"] = cells.tags != Tag.NIL
        _fill_scalars(array["value"], scalar.required, cells)
    elif scalar == data.NUMBER:
        array["bits"], array["is_float"] = cells.bits, cells.tags == Tag.FLOAT
    elif scalar.kind != "float":
        array[...] = cells.bits
    elif scalar == data.FLOAT:
        array[...] = cells.bits.view(np.float64)
    elif (floats := cells.floats()) is not None:
        array[...] = floats
    else:
        raise UnsupportedError(
            "an atomic on floats makes floats of a whole list, which has an integer that no float"
            " holds"
        )
