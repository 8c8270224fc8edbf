"""Assignment to a table's field or element, which for a record in memory is a copy."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from warplift.frontends.lua import coerce, data, memory
from warplift.frontends.lua import values as v
from warplift.frontends.lua.coerce import quoted
from warplift.frontends.lua.data import IDENTITY, Record, Scratch
from warplift.frontends.lua.emitter import integer
from warplift.frontends.lua.flow import NO_SUCH_KEY, STATE, State, is_copy
from warplift.frontends.lua.inference import Fact
from warplift.frontends.lua.records import identity, layout, snapshots
from warplift.frontends.lua.records.marks import NO_MARK, Marks, mark_for
from warplift.frontends.lua.syntax import Index, Source
from warplift.frontends.lua.tables import Tables
from warplift.frontends.lua.values import LuaValue, Variant, View
from warplift.ir import ops
from warplift.ir.core import FALSE, Value
from warplift.ir.ops import IntCC


class _Write(NamedTuple):
    cell: View
    value: LuaValue
    guard: Value
    use: str
    is_field: bool


class Stores:
    def __init__(self, tables: Tables, marks: Marks) -> None:
        self.b, self.flow, self._tables, self.marks = tables.b, tables.flow, tables, marks
        self._signature = tables.host.signature

    def store(
        self, table: LuaValue, key: LuaValue, value: LuaValue, target: Index, node: Source
    ) -> None:
        """Compiles `table[key] = value`. `node` is the value's expression."""
        for guard, item in self.flow.table_cases(table, target.table):
            if isinstance(item, View):
                cell = self.cell(item, key, guard, target.table)
                self._store(item, cell, value, guard, quoted(target), node)
            else:
                self._tables.store(item, key, value, guard, target)

    def cell(self, array: View, key: LuaValue, guard: Value, node: Source) -> View:
        """Gives the slot that a store is to write, after checking that it exists."""
        b, (cell, valid) = self.b, memory.step(self.b, array, key, node)
        message = f"the index of a store to {quoted(node)} is out of range, and it cannot grow"
        b.require(b.or_(b.not_(guard), valid), message, b.checked)
        self._signature.written.add((cell.form.origin.key, cell.form.fields))
        return cell

    def _store(
        self, array: View, cell: View, value: LuaValue, guard: Value, use: str, node: Source
    ) -> None:
        b, form, inference = self.b, cell.form, self.flow.inference
        if form.rank:
            b.refuse(f"{use} is a row of an array, and cannot be replaced; copy its elements")
        is_result = form.element == data.NOTHING or form.origin.key in inference.layouts
        if is_result and not form.fields and v.tables_in(value):
            value = layout.as_record(self._tables, value)
            if layout.widen(self._tables, cell, value, use):
                return
        if isinstance(form.element, Record):
            self._replace(array, cell, coerce.narrow(b, value, "table", use, node), guard, use)
            return
        self.marks.will_change(array, guard)
        is_field = not array.form.rank
        if is_field and form.origin.plain and v.nil_test(b, v.refine(b, value)) is not FALSE:
            flags = b.and_(identity.number_of(self._tables, array, guard), data.HAS_METATABLE)
            shows_through = b.and_(v.nil_test(b, v.refine(b, value)), b.icmp(IntCC.NE, flags, 0))
            b.refuse_if(b.and_(guard, shows_through), f"{use} is given nil, but has a metatable")
        memory.write(b, inference, cell, value, guard, use, node, is_field)

    def _replace(self, array: View, cell: View, value: LuaValue, guard: Value, use: str) -> None:
        b, origin, inference = self.b, cell.form.origin, self.flow.inference
        for test, item in v.cases(value):  # a record may replace itself
            if isinstance(item, View) and memory.is_like(item, cell):
                if item.form == cell.form and b.is_same(item.offset, cell.offset):
                    guard = b.and_(guard, b.not_(test))
                else:
                    is_itself = b.equal(memory.distance(b, item, cell), integer(0))
                    guard = b.and_(guard, b.not_(b.and_(test, is_itself)))
        if guard is FALSE:
            return
        self._signature.require_alike(b, origin, replaced=True)
        inference.learn(b.at, Fact.REPLACED, origin.region, cell.form.fields)
        if not self.flow.is_kernel:
            inference.learn(b.at, Fact.REPLACED_IN_RECURSION, origin.region, cell.form.fields)
        self.marks.will_change(array, guard)
        copy = _Copy(self._tables, self.marks, value)
        writes = list(copy.gather(cell, value, guard, NO_MARK, use))
        if origin.plain and inference.knows(Fact.CHANGED, origin.region, cell.form.fields):
            self._save_for_write_back(cell, guard)
        snapshots.before_replacing(self.flow, cell, guard)
        for leaf, scalar, applies, named, is_field in writes:
            memory.write(b, inference, leaf, scalar, applies, named, None, is_field)
        for table, mark in copy.new_marks if self.marks.exist_for(origin) else ():
            b.store(self.marks.address(table), mark, guard)

    def _save_for_write_back(self, cell: View, guard: Value) -> None:
        """Saves a slot's first record: the program may hold it, and must see its last fields."""
        key = Scratch("replaced", cell.form.origin.key, cell.form.fields)
        b, saved = self.b, replace(cell, base=self._tables.host.scratch(key))
        number = identity.number_of(self._tables, saved, guard)
        is_first = b.and_(guard, b.equal(number, integer(0)))
        unit = data.SCALARS[f"i{8 * math.gcd(8, cell.form.align)}"].type
        for start in range(0, cell.form.element.size, unit.size):
            to, source = memory.address(b, saved, start), memory.address(b, cell, start)
            b.store(to, b.load(unit, source, is_first), is_first)


class _Copy:
    """Reads all that one store of a record is to write, before any of it is written."""

    def __init__(self, tables: Tables, marks: Marks, value: LuaValue) -> None:
        self.b, self.flow, self._tables, self._marks = tables.b, tables.flow, tables, marks
        self.new_marks: list[tuple[View, Value]] = []  # outer tables first
        self._references = self.flow.count_references([*self.flow.stack, value])

    def gather(
        self, cell: View, value: LuaValue, guard: Value, mark: Value, use: str
    ) -> Iterator[_Write]:
        b, origin = self.b, cell.form.origin
        found = self.flow.table_cases(coerce.narrow(b, value, "table", use, None), None)
        numbers, sources = [], []
        for test, item in found:
            applies = b.and_(guard, test)
            self._check(cell, item, applies, use)
            if self._share(item, applies):
                self.flow.inference.learn(b.at, Fact.RECEIVES, origin.region)
                self._marks.note_shared(origin)
                mark = b.select(test, b.binary(ops.UMAX, mark, mark_for(cell)), mark)
            if origin.plain and not cell.form.rank:
                number = identity.numbered(self._tables, item, applies)
                numbers.append((test, v.of_integer(b.at, number)))
            if not layout.goes_by_number(self.flow.inference, origin, item):
                sources.append((test, item))
        self.new_marks.append((cell, mark))
        if numbers:
            chosen = v.select(b, numbers)
            yield _Write(memory.part_of(b, cell, IDENTITY), chosen, guard, use, False)
        if len(sources) < len(found):
            guard = b.and_(guard, reduce(b.or_, (test for test, _ in sources), FALSE))
        for key in memory.keys_of(cell) if sources else ():
            if key != IDENTITY:
                part, named = memory.part_of(b, cell, key), coerce.quoted_field(use, key)
                options = [(test, self._field(item, key, test, use)) for test, item in sources]
                field = v.refine(b, v.select(b, options))
                if memory.is_scalar(part):
                    yield _Write(part, field, guard, named, not cell.form.rank)
                else:
                    yield from self.gather(part, field, guard, mark, named)

    def _field(self, table: Variant, key: str | int, guard: Value, use: str) -> LuaValue:
        b = self.b
        if isinstance(table, View):
            if isinstance(key, int) if table.form.rank else key in memory.keys_of(table):
                return memory.read(b, memory.part_of(b, table, key), guard)
        elif isinstance(table.form, v.HostValue):
            if data.is_named(key):
                found = self._tables.host.field(table.form, key)
                return v.nil(b, NO_SUCH_KEY) if v.is_nil(found) else found
        else:
            assert isinstance(table.form, v.Table)
            if key in (fields := self.flow.tables[table.form.name]):
                return fields[key]
            is_lost = State.LOST in self.flow.states(table.form)
            if is_lost or (data.is_named(key) and not is_copy(fields)):
                return v.nil(b, NO_SUCH_KEY)
        if data.is_named(key):
            b.refuse(f"{use} needs `{key}`, which the table that is stored there lacks")
        b.refuse(
            f"{use} has the field `{str(key).removeprefix(data.HIDDEN)}`, which a kernel can only"
            " take from a record of the same type; set its other fields one by one"
        )

    def _check(self, cell: View, table: Variant, guard: Value, use: str) -> None:
        """Refuses a table that has anything for which the slot has no room."""
        b, keys = self.b, memory.keys_of(cell)
        if cell.form.rank:
            same = b.equal(self._tables.length(table).integer, integer(len(keys)))
            b.refuse_if(b.and_(guard, b.not_(same)), f"{use} is given a list of another length")
        if not isinstance(table.form, v.Table):
            return
        states, fields = self.flow.states(table.form), self.flow.tables[table.form.name]
        if State.PASSED in states:
            b.refuse("a recursive function cannot store a table that it is given; pass its fields")
        for key, field in fields.items() if not is_copy(fields) else ():
            if data.is_named(key) and key not in keys and not v.is_nil(field):
                b.refuse(f"{use} has no field `{key}`")
            if key in keys and key != data.ROW and cell.form.origin.plain and self._is_new(table):
                is_list = memory.part_of(b, cell, key).form.rank
                if is_list and not all(map(self._is_new, v.tables_in(field))):
                    named = coerce.quoted_field(use, key)
                    b.refuse(f"{named} cannot be a list that is also elsewhere; copy it")

    def _is_new(self, table: Variant) -> bool:
        changeable = {State.OPEN, State.FIXED}
        return isinstance(table.form, v.Table) and self.flow.states(table.form) <= changeable

    def _share(self, table: Variant, guard: Value) -> bool:
        """Freezes a stored table. Gives False if the array will be all that holds it."""
        if isinstance(table, View) and table.form.in_record:
            self._marks.note_shared(table.form.origin)
            if self._marks.exist_for(table.form.origin):
                self._marks.mark_all(table, mark_for(table), guard)
        if not isinstance(table.form, v.Table):
            return True
        name, is_new = table.form.name, self._is_new(table)
        if not is_copy(fields := self.flow.tables[name]):
            self.flow.tables[name] = {**fields, STATE: v.Static(self.b.at, State.STORED)}
        return not (is_new and self._references[name] == 1)
