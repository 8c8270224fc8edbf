"""Length and indexing, for a kernel's own tables, the interpreter's, and arrays in memory."""

from collections.abc import Callable
from functools import reduce

from warplift.frontends.lua import coerce, data, memory
from warplift.frontends.lua import values as v
from warplift.frontends.lua.coerce import quoted
from warplift.frontends.lua.emitter import integer
from warplift.frontends.lua.flow import (
    MAX_TABLE_FIELDS,
    NO_SUCH_KEY,
    STATE,
    TOO_MANY_FIELDS,
    Flow,
    State,
)
from warplift.frontends.lua.host import OUT_OF_RANGE, Host
from warplift.frontends.lua.syntax import Index, Source, spell
from warplift.frontends.lua.values import HostValue, LuaValue, Number, Static, Table, Variant, View
from warplift.ir.core import FALSE, TRUE, Value

GROWING = (
    "a table cannot grow in a kernel; give it all its elements when it is made, fill it in a loop"
    f" with constant bounds (up to {MAX_TABLE_FIELDS}), or use gpu.array"
)
_FEW_ELEMENTS = 4  # a constant table with more is kept in memory


class Tables:
    """`needs_constant` is told of each index that would be better as a constant, or must be one."""

    def __init__(self, flow: Flow, host: Host, needs_constant: Callable[[Value, bool], None]):
        self.b, self.flow, self.host, self.needs_constant = flow.b, flow, host, needs_constant

    def length(self, table: LuaValue, node: Source = None) -> Number:
        b, found = self.b, self.flow.table_cases(table, node)
        lengths = [(test, v.of_integer(b.at, self._length(x, test, node))) for test, x in found]
        return coerce.number(b, v.select(b, lengths), "`#`")

    def _length(self, table: Variant, guard: Value, node: Source) -> Value | int:
        b = self.b
        if isinstance(table, View):
            if table.form.origin.plain and not table.lengths:
                b.refuse(f"{quoted(node)} is a record, of which a kernel has only named fields")
            return table.lengths[0] if table.lengths else 0
        if isinstance(table.form, HostValue):
            return self.host.length(table.form)
        assert isinstance(table.form, Table)
        fields = self._elements(table.form)
        last = max((k for k, x in fields.items() if not v.is_nil(x)), default=0)
        for index in range(1, min(last, MAX_TABLE_FIELDS + 1) + 1):
            for test, item in v.cases(fields.get(index) or v.nil(b)):
                if v.is_nil(item):
                    message = f"{quoted(node)} has a nil at index {index}, so no fixed length"
                    b.require(b.not_(b.and_(guard, test)), message)
        return max(last, 0)

    # Reading

    def index(self, table: LuaValue, key: LuaValue, node: Source = None) -> LuaValue:
        """Gives `table[key]`. `node` is the table's expression."""
        found = self.flow.table_cases(table, node)
        values = [(test, self._index(item, key, test, node)) for test, item in found]
        return v.refine(self.b, v.select(self.b, values))

    def _index(self, table: Variant, key: LuaValue, guard: Value, node: Source) -> LuaValue:
        b, form = self.b, table.form
        if isinstance(table, View):
            cell, valid = memory.step(b, table, key, node)
            found = memory.read(b, cell, b.and_(guard, valid))
            return v.or_nil(b, valid, found, OUT_OF_RANGE)
        if (constant := coerce.constant_key(b, key)) is not None:
            if isinstance(form, HostValue):
                return self.host.field(form, constant)
            assert isinstance(form, Table)
            return self.flow.tables[form.name].get(constant) or v.nil(b, NO_SUCH_KEY)
        number = coerce.number(b, key, f"indexing {quoted(node)}")
        if isinstance(form, HostValue):
            keys = self.host.keys(form)
            indices = [key for key in keys if isinstance(key, int)]
            if "float" in keys:
                b.refuse("a kernel's tables have only integers and names as their keys")
            if len(indices) > _FEW_ELEMENTS:
                if isinstance(view := self.host.constant_array(form), View):
                    return self._index(view, number, guard, node)
                if len(indices) > MAX_TABLE_FIELDS:
                    problem = "is too large and irregular for an index that varies"
                    b.refuse(f"{quoted(node)} {problem}: {view}")
            return self._pick(number, {n: self.host.field(form, n) for n in indices})
        assert isinstance(form, Table)
        return self._pick(number, self._elements(form))

    def _elements(self, table: Table) -> dict[int, LuaValue]:
        return {key: x for key, x in self.flow.tables[table.name].items() if isinstance(key, int)}

    def _among(self, key: Number, indices: list[int]) -> tuple[list[Value], Value]:
        """Tests whether the key is each of the indices, and whether it is any."""
        b, (index, exact) = self.b, coerce.exact_integer(self.b, key)
        self.needs_constant(index, False)
        tests = [b.equal(index, integer(n)) for n in indices]
        if indices and max(indices) - min(indices) + 1 == len(indices):
            found = b.between(index, integer(min(indices)), integer(max(indices)))
        else:
            found = reduce(b.or_, tests, FALSE)
        return tests, b.and_(exact, found)

    def _pick(self, key: Number, elements: dict[int, LuaValue]) -> LuaValue:
        tests, valid = self._among(key, list(elements))
        if valid is FALSE:
            return v.nil(self.b, OUT_OF_RANGE)
        picked = v.select(self.b, list(zip(tests, elements.values())))
        return v.or_nil(self.b, valid, picked, OUT_OF_RANGE)

    # Writing

    def store(
        self, table: Variant, key: LuaValue, value: LuaValue, guard: Value, target: Index
    ) -> None:
        """Stores to any table but one in memory, which is left to records/stores.py."""
        b, form, named = self.b, table.form, quoted(target)
        if not isinstance(form, Table):
            if spell(target.table) == "_ENV":
                b.refuse(f"{named} is a global, which a kernel cannot set; declare it `local`")
            b.refuse(
                f"{quoted(target.table)} comes from outside the kernel, so it is a constant;"
                " use a local, or an array that is passed in"
            )
        fields = self.flow.tables[form.name]
        constant = coerce.constant_key(b, key)
        pin = fields.get((STATE, constant if isinstance(constant, str) else None))
        if isinstance(pin, Static) and isinstance(pin.form, str):
            use, scalar = f"{named} (declared at {pin.at.place})", data.SCALARS[pin.form]
            value = coerce.from_data(b, coerce.to_data(b, value, scalar, use, None, guard), scalar)
        is_open = self.flow.states(form) == {State.OPEN}
        if constant is not None:
            if constant not in fields and isinstance(constant, int) and not is_open:
                b.refuse(GROWING)
            if constant not in fields and len(fields) > MAX_TABLE_FIELDS:
                b.refuse(TOO_MANY_FIELDS)
            self.flow.set_field(form.name, constant, value, guard)
            return
        number = coerce.number(b, key, f"indexing {quoted(target.table)}")
        elements = self._elements(form)
        tests, valid = self._among(number, list(elements))
        if is_open and valid is not TRUE:
            self.needs_constant(number.integer, True)
        if not elements:
            b.refuse(GROWING)
        message = f"the index of {named} is out of range, and a table cannot grow in a kernel"
        b.require(b.or_(b.not_(guard), valid), message)
        for index, test in zip(elements, tests):
            self.flow.set_field(form.name, index, value, b.and_(guard, test))
