"""Runs a Lua program, and serves the calls that it makes to the `warplift` module."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lupa import lua54

from warplift.api.lua_unit import LuaUnit
from warplift.binary.files import LUA_ARCH, read_file
from warplift.binary.member import Member
from warplift.errors import Error, InputError
from warplift.frontends.lua.builtins.hardware import module_functions
from warplift.frontends.lua.interpreter import Interpreter, decode, encode, without_internals
from warplift.luahost.algorithms import KERNELS_FILE, Algorithms
from warplift.luahost.arrays import TypedArray, is_whole
from warplift.luahost.launcher import BLOCKS, Launcher, Shape
from warplift.luahost.native import KINDS, native_functions
from warplift.luahost.tables import Tables
from warplift.luahost.transfers import Transfers
from warplift.luahost.views import Views

_OPTIONS = ("grid", "block", "device", "checked", "timeout", "sanitize")


class Program:
    """`device` and `sanitize` are for each launch that does not set its own."""

    def __init__(self, path: Path, device: str, sanitize: bool = False) -> None:
        self._path = path
        self._interpreter = interpreter = Interpreter(module_functions())
        lua, native = interpreter.lua, native_functions(interpreter)
        self._views, tables = Views(interpreter), Tables(interpreter, native)
        unit = LuaUnit(Member(str(path), "lua", LUA_ARCH, b""))
        files = interpreter.run_internal(Path(__file__).with_name("files.lua"))
        self._print = files[b"print"]
        defaults = {"device": device, "sanitize": sanitize, "write": self._print}
        self._launcher = Launcher(unit, self._views, tables, defaults)
        services = self._services(self, "launch device")
        services |= self._services(self._views, "array read storable copy convert")
        transfers = Transfers(self._views, tables, files)
        services |= self._services(transfers, "totable tobytes tofile frombytes fromfile load save")
        algorithms = Algorithms(self._launcher, self._views, tables)
        services |= self._services(algorithms, "map map2d reduce scan sort filter")
        tools = {name.encode(): tool for name, tool in interpreter.tools.items()}
        kinds = {name.encode(): kind for kind, name in enumerate(KINDS)}
        self._host = interpreter.run_internal(
            Path(__file__).with_name("host.lua"),
            native,
            *map(lua.table_from, (tools, services, kinds)),
            KERNELS_FILE.encode(),
        )
        self._views.install(native, self._host)

    def run(self, words: Sequence[str]) -> str | None:
        """Gives the message of the error that ended it, if one did."""
        lua, name = self._interpreter.lua, str(self._path)
        chunk = self._interpreter.load(name, bytes(read_file(self._path)))
        arguments = list(map(os.fsencode, (name, *words)))
        folder, numbered = (
            os.fsencode(self._path.parent),
            lua.table_from(dict(enumerate(arguments))),
        )
        self._host[b"prepare"](folder, numbered)
        outcome = lua.globals()[b"xpcall"](chunk, self._host[b"report"], *arguments[1:])
        self._print(b"")  # flushes
        self._host[b"finish"]()
        self._views.keep_for_ever()
        if outcome is True or outcome[0]:
            return None
        return decode(outcome[1])

    def _services(self, owner: object, names: str) -> dict[bytes, Callable[..., Any]]:
        return {name.encode(): self._serving(getattr(owner, name)) for name in names.split()}

    def _serving(self, service: Callable[..., Any]) -> Callable[..., tuple[Any, ...]]:
        """Wraps a service so that its failure is an ordinary Lua error, which `pcall` can catch."""

        def call(*arguments: Any) -> tuple[Any, ...]:
            try:
                result = service(*arguments)
                result = self._views.new(result) if isinstance(result, TypedArray) else result
            except Error as error:
                return False, encode(str(error))
            except MemoryError:
                return False, b"not enough memory"
            except lua54.LuaError as error:  # from one of the program's metamethods
                return False, encode(without_internals(str(error)))
            return (True, *result) if isinstance(result, tuple) else (True, result)

        return call

    def device(self, name: Any = None, *_: Any) -> bytes:
        if name is not None:
            self._launcher.defaults["device"] = _device(name)
        return encode(self._launcher.defaults["device"])

    def launch(self, function: Any = None, size: Any = None, *arguments: Any) -> None:
        self._launcher.require_function("gpu.launch", function)
        given = dict(size.items()) if self._interpreter.kind(size) == "table" else {1: size}
        options = {decode(key): given.pop(key) for key in list(given) if isinstance(key, bytes)}
        if unknown := sorted(set(options) - set(_OPTIONS)):
            raise InputError(f"gpu.launch has no option {unknown[0]}; it has {', '.join(_OPTIONS)}")
        if ("grid" in options) == bool(given):
            raise InputError("gpu.launch needs either numbers of threads or a grid")
        sizes = self._sizes(options.pop("grid", given), least=0)
        block = self._sizes(options.pop("block"), 1) if "block" in options else BLOCKS[len(sizes)]
        if "device" in options:
            options["device"] = _device(options["device"])
        shape = Shape.covering(sizes, block) if given else Shape(sizes, block)
        self._launcher.launch("kernel", function, shape, arguments, **options)

    def _sizes(self, given: Any, least: int) -> list[int]:
        if not isinstance(given, dict):
            given = dict(given.items()) if self._interpreter.kind(given) == "table" else {1: given}
        sizes = [given.get(axis) for axis in range(1, len(given) + 1)]
        if not 1 <= len(sizes) <= 3 or not all(is_whole(n) and n >= least for n in sizes):
            raise InputError(
                f"a launch's size is a whole number from {least}, or a table of up to three"
            )
        return [int(size) for size in sizes]


def _device(name: Any) -> str:
    if not isinstance(name, bytes):
        raise InputError("a device is a string")
    return decode(name)
