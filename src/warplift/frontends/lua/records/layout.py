"""Infers the layout of the records and lists that `map` and its kin give, from their stores."""

from collections.abc import Hashable

from warplift.frontends.lua import coerce, data, memory
from warplift.frontends.lua import values as v
from warplift.frontends.lua.data import IDENTITY, ROW, Element, Record
from warplift.frontends.lua.emitter import PathEnded
from warplift.frontends.lua.flow import State
from warplift.frontends.lua.host import Step
from warplift.frontends.lua.inference import Inference
from warplift.frontends.lua.tables import Tables
from warplift.frontends.lua.values import HostValue, LuaValue, Origin, Table, Variant, View
from warplift.ir.core import FALSE

_DEEPEST = 16
_IRREGULAR = "must always be a record, or always a list of one length with no gaps"
Shaped = tuple[Element, tuple[int, ...]]


def goes_by_number(inference: Inference, origin: Origin, table: Variant) -> bool:
    """Whether a table's number is enough: it exists in Lua, and the results are never read."""
    exists = isinstance(table.form, HostValue)
    if isinstance(table, View):
        exists = table.form.origin.plain and not table.form.rank
    return origin.plain and origin.key in inference.layouts and exists


def as_record(tables: Tables, value: LuaValue) -> LuaValue:
    """Puts a list in a record, since only a field can have a shape that is inferred."""
    if any(_is_list(tables, table) for table in v.tables_in(value)):
        return tables.flow.new_table({ROW: value}, State.OPEN)
    return value


def _is_list(tables: Tables, table: Variant) -> bool:
    if isinstance(table, View):
        return table.form.rank > 0
    return isinstance(table.form, Table) and 1 in _fields_of(tables, table)


def widen(tables: Tables, cell: View, value: LuaValue, use: str) -> bool:
    """Whether the array of results needs more fields, which the next round will give it."""
    origin, inference = cell.form.origin, tables.flow.inference
    layouts = inference.layouts
    before = layouts.get(origin.key)
    layouts[origin.key] = before or data.NOTHING
    try:
        layouts[origin.key] = _layout(tables, origin, (layouts[origin.key], ()), value, 0, use)[0]
    except PathEnded:  # a later store may give a list its length, and then the refusal is dropped
        return True
    if layouts[origin.key] != before:
        inference.changed = tables.b.at
    return layouts[origin.key] != before


def _layout(
    tables: Tables, origin: Origin, known: Shaped, value: LuaValue, depth: int, use: str
) -> Shaped:
    """Adds the value's fields or elements to a layout. The stores will widen the scalars."""
    b, (element, shape) = tables.b, known
    if not (found := v.tables_in(value)):
        return known
    if depth > _DEEPEST:
        b.refuse(f"{use} is given a table that holds itself")
    if shape or any(_is_list(tables, table) for table in found):
        return _list_layout(tables, origin, known, found, depth, use)
    members = element.fields if isinstance(element, Record) else ()
    fields = {f.name: (f.element, f.shape) for f in members}
    fields |= {IDENTITY: (data.INTEGER, ())} if origin.plain else {}
    for table in found:
        if goes_by_number(tables.flow.inference, origin, table):
            continue
        for key, field in _fields_of(tables, table).items():
            if not isinstance(key, str):
                b.refuse(f"{use} {_IRREGULAR}")
            own = fields.get(key, (data.NOTHING, ()))
            named = coerce.quoted_field(use, key)
            fields[key] = _layout(tables, origin, own, field, depth + 1, named)
    if not fields:
        b.refuse(f"{use} is given a table that is empty")
    return data.as_in_c([(name, *fields[name]) for name in sorted(fields)]), ()


def _list_layout(
    tables: Tables, origin: Origin, known: Shaped, found: list[Variant], depth: int, use: str
) -> Shaped:
    """Takes the length from the lists that the kernel makes. The stores check the others'."""
    b, (element, shape) = tables.b, known
    if isinstance(element, Record) and not shape:
        b.refuse(f"{use} {_IRREGULAR}")
    length, inner = shape[0] if shape else 0, (element, shape[1:])
    for table in found:
        if not _is_list(tables, table):
            b.refuse(f"{use} {_IRREGULAR}")
        elements = _fields_of(tables, table)
        if set(elements) != set(range(1, len(elements) + 1)):
            b.refuse(f"{use} {_IRREGULAR}")
        length = length or (len(elements) if isinstance(table.form, Table) else 0)
        for key, item in elements.items():
            inner = _layout(tables, origin, inner, item, depth + 1, coerce.quoted_field(use, key))
    if not length:
        b.refuse(f"{use} cannot be a list of unknown length; copy it, as in {{ row[1], row[2] }}")
    return inner[0], (length, *inner[1])


def _fields_of(tables: Tables, table: Variant) -> dict[Hashable, LuaValue]:
    b = tables.b
    fields: dict[Hashable, LuaValue]
    if isinstance(table, View):
        keys = [1] if table.form.rank else memory.keys_of(table)
        fields = {key: memory.read(b, memory.part_of(b, table, key), FALSE) for key in keys}
    elif isinstance(table.form, HostValue):
        names = table.form.reader.read(table.form, Step("fields"))
        keys = [*names, *range(1, min(tables.host.length(table.form), 1) + 1)]
        fields = {key: tables.host.field(table.form, key) for key in keys}
    else:
        assert isinstance(table.form, Table)
        fields = tables.flow.tables[table.form.name]
    return {key: x for key, x in fields.items() if data.is_named(key) and not v.is_nil(x)}
