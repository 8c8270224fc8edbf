"""Guards: what one launch finds in the running program, and whether an earlier kernel suits it.

Between launches a program may change any upvalue or table. So all that the compiler reads becomes a
guard, by its path from the launch's arguments, and a kernel is reused only while its guards hold.
"""

import math
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, cast

from warplift.frontends.lua import data
from warplift.frontends.lua.data import SMALL, Argument
from warplift.frontends.lua.host import HostReader, Step
from warplift.frontends.lua.interpreter import encode
from warplift.frontends.lua.packing import Irregular, Packed
from warplift.frontends.lua.values import HostValue, Path
from warplift.luahost.arrays import TypedArray
from warplift.luahost.tables import Addresses, Tables
from warplift.luahost.views import Views

Guards = dict[Path, Hashable]


@dataclass
class Results:
    """An array that is still to be made, of whatever type a kernel stores in it."""

    shape: tuple[int, ...]
    plain: bool  # it is to be a plain list
    made: Any = None


class Contents:
    """The program's tables as arrays. It serves any launches between which none of them changes."""

    def __init__(self, views: Views, tables: Tables) -> None:
        self.identities, self._views = Addresses(tables), views
        self._found: dict[bytes, tuple[Any, TypedArray | Packed | None]] = {}  # by address

    def of(self, value: Any) -> TypedArray | Packed | Results | None:
        """Gives a value's contents as an array, if it is a regular list."""
        interpreter = self.identities.interpreter
        if isinstance(value, TypedArray | Results):
            return value
        if interpreter.kind(value) != "table":
            return None
        if (address := interpreter.tools["address"](value)) not in self._found:
            self._found[address] = value, self._views.find(value) or self._packed(value)
        return self._found[address][1]

    def _packed(self, table: Any) -> Packed | None:
        if self.identities.interpreter.tools["has_metatable"](table):
            return None
        try:
            return Packed(self.identities, table)
        except Irregular:
            return None

    def forget(self) -> None:
        self._found.clear()


class Recorder(HostReader):
    """Reads the running program for one launch, and records a guard for each value."""

    def __init__(self, contents: Contents, roots: dict[Path, Any]) -> None:
        super().__init__(contents.identities.interpreter)
        self.contents, self.identities = contents, contents.identities
        self.values = dict(roots)
        self.guards: Guards = {}
        self._roots = roots
        self._first_paths: dict[Hashable, Path] = {}
        self._varying: Collection[Path] = ()

    def begin(self, varying: Collection[Path]) -> None:
        """Starts afresh. Arguments and the numbers on these paths are to be parameters."""
        self.guards, self._first_paths, self._varying = {}, {}, varying
        for path, value in self._roots.items():
            self._record(path, value)

    def read(self, holder: HostValue, step: Step) -> Any:
        return self._visit((*holder.path, step))

    def _visit(self, path: Path) -> Any:
        if path not in self.guards:
            step = path[-1]
            assert isinstance(step, Step)
            self._record(path, self.follow(self.values[path[:-1]], step))
        return self.values[path]

    def differences(self, earlier: Guards) -> list[Path] | None:
        """Gives the constant numbers that have changed, or None if anything else has."""
        changed = []
        for path, guard in earlier.items():
            self._visit(path)
            if (now := self.guards[path]) != guard:
                if not (isinstance(guard, str) and isinstance(now, str)):
                    return None
                changed.append(path)
        return changed

    def parameter(self, path: Path, value: Any) -> tuple[Path, Argument] | None:
        guard = self.guards[path]
        is_passed = type(guard) is tuple and isinstance(guard[-1], Argument)
        return cast(tuple[Path, Argument], guard) if is_passed else None

    def first_path(self, path: Path) -> Path | None:
        """Gives the key of the parameter that has the value on a path, if one has it."""
        passed = self.parameter(path, self.values[path])
        return passed and passed[0]

    def keys_read(self) -> Iterator[tuple[int, bytes | None]]:
        """Gives each constant table that was read, with the name or else None for any index."""
        for path in self.guards:
            if isinstance(step := path[-1], Step) and step.way in ("key", "keys"):
                key = encode(step.key) if isinstance(step.key, str) else None
                yield self.identities.of(self.values[path[:-1]]), key

    def _record(self, path: Path, value: Any) -> None:
        self.values[path], self.guards[path] = value, self._describe(path, value)

    def _describe(self, path: Path, value: Any) -> Hashable:
        step, tools = path[-1], self.interpreter.tools
        if isinstance(step, Step) and step.way == "identity":
            return path, Argument(data.INTEGER)
        if isinstance(step, Step) and step.way not in ("upvalue", "key"):
            return (step.way, value)
        if type(value) in (int, float):
            if len(path) > 1 and path not in self._varying:
                return repr(value)
            small = type(value) is int and abs(value) < SMALL
            return path, Argument(data.INTEGER if type(value) is int else data.FLOAT, 0, small)
        if value is None or value is NotImplemented or isinstance(value, bool | bytes):
            return ("constant", value)
        content = self.contents.of(value)
        identity = id(content) if content else tools["address"](value)
        first = self._first_paths.setdefault(identity, path)
        if isinstance(content, TypedArray) and content.has_records:
            memory = content if content.memory is None else content.memory
            region = self._first_paths.setdefault(("memory", id(memory)), first)
            return first, _type_of(content)._replace(region=("overlap", region))
        if content:
            return first, _type_of(content)
        if self.interpreter.kind(value) != "function":
            return first, self.interpreter.kind(value)
        return first, tools["name"](value) or self.interpreter.prototype(value)


def _type_of(content: TypedArray | Packed | Results) -> Argument:
    if isinstance(content, TypedArray):
        array = content.array
        return Argument(content.element, array.ndim, max(array.nbytes, *array.shape, 0) < SMALL)
    if isinstance(content, Results):
        small = math.prod(content.shape) * data.NUMBER.size < SMALL
        return Argument(data.NOTHING, len(content.shape), small, inferred=True, plain=content.plain)
    small = content.count * data.NUMBER.size < SMALL
    return Argument(content.element, len(content.shape), small, inferred=True, plain=True)
