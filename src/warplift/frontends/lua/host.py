"""How a kernel reads its upvalues, and all that they lead to, from the host's interpreter."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from warplift.errors import UnsupportedError
from warplift.frontends.lua import coerce, data, memory
from warplift.frontends.lua import values as v
from warplift.frontends.lua.data import Argument, Scratch
from warplift.frontends.lua.emitter import Emitter, integer
from warplift.frontends.lua.inference import Inference
from warplift.frontends.lua.interpreter import Identities, Interpreter, decode, encode
from warplift.frontends.lua.signature import Signature
from warplift.frontends.lua.values import Closure, HostValue, LuaValue, Path, Static, View
from warplift.ir.core import Global, Value

OUT_OF_RANGE = "the index is out of range"
Constants = dict[HostValue, tuple[Global, data.Element, tuple[int, ...]] | str]
_WORDS, _BYTES = Argument(data.INTEGER, 1, small=True), Argument(data.SCALARS["u8"], 1)
_DATA = ("number", "boolean", "table")


class Step(NamedTuple):
    way: str  # upvalue, key, keys, fields, length, metatable or identity
    key: Hashable = None


class HostReader:
    """Reads every value as a constant, which suits an interpreter that has finished running."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.identities = Identities(interpreter)

    def follow(self, holder: Any, step: Step) -> Any:
        tools, key = self.interpreter.tools, step.key
        key = encode(key) if isinstance(key, str) else key
        if step.way == "upvalue":
            found, value = tools["upvalue"](holder, key)
            return value if found else NotImplemented
        if step.way == "key":
            return tools["rawget"](holder, key)
        if step.way == "keys":  # the integers, and the types of the others
            others = {type(key).__name__ for key in holder} - {"int"}
            return (*sorted(key for key in holder if type(key) is int), *sorted(others))
        if step.way == "fields":  # the names of those that have numbers, booleans or tables
            kinds = {
                key: self.interpreter.kind(x) for key, x in holder.items() if type(key) is bytes
            }
            return tuple(sorted(decode(key) for key in kinds if kinds[key] in _DATA))
        if step.way == "identity":
            return self.identities.of(holder)
        return tools["rawlen" if step.way == "length" else "has_metatable"](holder)

    def read(self, holder: HostValue, step: Step) -> Any:
        return self.follow(holder.value, step)

    def parameter(self, path: Path, value: Any) -> tuple[Path, Argument] | None:
        """Gives the first path to a value and its type, if each launch is to pass it."""
        return None


class Host:
    """Turns the interpreter's values into constants, or into hidden parameters."""

    def __init__(
        self, b: Emitter, inference: Inference, signature: Signature, constants: Constants
    ) -> None:
        self.b, self.signature = b, signature
        self._inference, self._constants = inference, constants
        self.captured: dict[Hashable, LuaValue] = {}  # the hidden parameters, by their paths

    def fetch(self, holder: HostValue, step: Step) -> LuaValue | None:
        """Reads a field or an upvalue. Gives None if a function has no such upvalue."""
        value = holder.reader.read(holder, step)
        if value is NotImplemented:
            return None
        return self.adopt(value, (*holder.path, step), holder.reader)

    def capture(self, key: Hashable, argument: Argument) -> LuaValue:
        """Gives a hidden parameter. If it is new, the next round will have it from the start."""
        if key not in self.captured:
            self._inference.captures[key], self._inference.changed = argument, self.b.at
            self.captured[key] = self.signature.bind(self.b, key, "", argument)
        return self.captured[key]

    def scratch(self, key: Scratch) -> Value:
        """Gives the address of an array that the launch fills with zeros."""
        array = self.capture(key, _WORDS if key.array is None else _BYTES)
        assert isinstance(array, View)
        return array.base

    def closure(self, function: Any, path: Path, reader: HostReader) -> Closure:
        adopted = self.adopt(function, path, reader)
        assert isinstance(adopted, Static) and isinstance(adopted.form, Closure)
        return adopted.form

    def adopt(self, value: Any, path: Path, reader: HostReader) -> LuaValue:
        if passed := reader.parameter(path, value):
            return self.capture(*passed)
        if value is None or isinstance(value, int | float | bytes):
            return v.literal(self.b.at, decode(value) if isinstance(value, bytes) else value)
        interpreter = reader.interpreter
        held = HostValue(interpreter.tools["address"](value), value, path, reader)
        match interpreter.kind(value):
            case "table":
                return Static(self.b.at, held)
            case "function" if name := interpreter.tools["name"](value):
                return Static(self.b.at, v.Builtin(decode(name)))
            case "function":
                try:
                    chunk, function = interpreter.syntax(value)
                except UnsupportedError as reason:
                    self.b.refuse(f"a kernel cannot use this function: {reason}")
                boxes = (None,) * len(function.upvalues)
                return Static(self.b.at, Closure(chunk, function, held, boxes))
            case kind:
                self.b.refuse(f"a kernel cannot use {'coroutines' if kind == 'thread' else kind}")

    def _refuse_metatable(self, table: HostValue) -> None:
        if table.reader.read(table, Step("metatable")):
            self.b.refuse("this table has a metatable, which a kernel cannot use")

    def field(self, table: HostValue, key: Hashable) -> LuaValue:
        value = self.fetch(table, Step("key", key))
        assert value is not None
        if v.is_nil(value):
            self._refuse_metatable(table)
            return v.nil(self.b, coerce.UNDEFINED if isinstance(key, str) else OUT_OF_RANGE)
        return value

    def length(self, table: HostValue) -> int:
        self._refuse_metatable(table)
        return int(table.reader.read(table, Step("length")))

    def keys(self, table: HostValue) -> list[int | str]:
        self._refuse_metatable(table)
        return list(table.reader.read(table, Step("keys")))

    def constant_array(self, table: HostValue) -> View | str:
        """Embeds a table in the kernel as constant data, or says why it is not regular."""
        from warplift.frontends.lua.packing import Irregular, Packed

        if table not in self._constants:
            try:
                packed = Packed(table.reader.identities, table.value)
                content = packed.to_array(packed.element).tobytes()
                name = f"{self.signature.name}_table{len(self._constants)}"
                variable = Global(name, "global", len(content), 16, content, fixed=True)
                self._constants[table] = variable, packed.element, packed.shape
            except Irregular as reason:
                self._constants[table] = str(reason)
        if isinstance(found := self._constants[table], str):
            return found
        variable, element, shape = found
        key, lengths = variable.name, [integer(n) for n in shape]
        origin = v.Origin("this table", key, "global", constant=True, plain=True, region=key)
        return memory.contiguous(self.b, origin, element, variable.address, lengths)
