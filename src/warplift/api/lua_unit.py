"""A Lua file of kernels, which is run once, in a sandbox, for the functions that it returns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from warplift.api.unit import Facts, Unit
from warplift.errors import InputError, UnsupportedError
from warplift.frontends.lua.builtins.hardware import module_functions
from warplift.frontends.lua.data import Argument, Record
from warplift.frontends.lua.driver import Compiled, Request, compile_kernel
from warplift.frontends.lua.explanation import explain
from warplift.frontends.lua.host import HostReader
from warplift.frontends.lua.interpreter import MAX_LOAD_BYTES, Interpreter, decode
from warplift.frontends.lua.parser import Chunk
from warplift.frontends.lua.precision import narrow_floats
from warplift.frontends.lua.signature import lay_out
from warplift.frontends.lua.syntax import Function
from warplift.ir.core import Module, collector_paused
from warplift.passes.simplify.algebra import simplify
from warplift.passes.simplify.cleanup import clean_up
from warplift.passes.simplify.hoisting import hoist_loads
from warplift.passes.steps import Pipeline


def _simplify(module: Module) -> None:
    simplify(module)
    clean_up(module)


def _hoist_loads(module: Module) -> None:
    hoist_loads(module.kernel)
    clean_up(module)


# Lua's values have their types from the start, so the passes that recover types are not needed.
LUA = Pipeline[Module](
    "lua",
    {
        "input": lambda _: None,  # shows and verifies what the front end made
        "clean_up": clean_up,
        "narrow_floats": narrow_floats,
        "lay_out": lay_out,
        "simplify": _simplify,
        "hoist_loads": _hoist_loads,
    },
)


def build(request: Request) -> Compiled:
    with collector_paused():
        compiled = compile_kernel(request)
        LUA.run(compiled.module, compiled.module)
    return compiled


class LuaUnit(Unit):
    @cached_property
    def _reader(self) -> HostReader:
        return HostReader(Interpreter(module_functions(), MAX_LOAD_BYTES))

    @cached_property
    def _functions(self) -> dict[str, Any]:
        interpreter = self._reader.interpreter
        table = interpreter.run_sandboxed(self.name, self.member.content())
        entries = table.items() if interpreter.kind(table) == "table" else ()
        found = {
            decode(name): value
            for name, value in entries
            if isinstance(name, bytes) and interpreter.kind(value) == "function"
        }
        if not found:
            raise InputError(
                f"{self.name} must end by returning a table of its kernels, as"
                " `return { saxpy = saxpy }` does; `warplift lua` runs a whole program"
            )
        return dict(sorted(found.items()))

    def read_kernels(self) -> Mapping[str, Facts]:
        return dict.fromkeys(self._functions, Facts())

    def syntax(self, name: str) -> tuple[Chunk, Function]:
        try:
            with self.lock:
                return self._reader.interpreter.syntax(self._functions[name])
        except UnsupportedError as reason:
            raise UnsupportedError(f"{self.name}: {name} cannot be a kernel: {reason}") from None

    def declared(self, name: str) -> list[Argument | None]:
        chunk, function = self.syntax(name)
        return [chunk.annotations.resolve(parameter.declared) for parameter in function.parameters]

    def specialise(self, name: str, types: Sequence[Argument | None], **options: Any) -> Compiled:
        """`options` are fields of a `Request`."""
        symbol = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)  # as PTX needs it
        with self.lock:
            return build(Request(symbol, self._reader, self._functions[name], types, **options))

    def for_any_launch(self, name: str, types: Sequence[Argument | None]) -> Compiled:
        """Compiles for a caller who may pass arrays of any size, or one array of records twice."""

        def general(type: Argument) -> Argument:
            may_overlap = type.rank and isinstance(type.element, Record)
            return type._replace(small=False, region=type.element if may_overlap else None)

        return self.specialise(name, [type and general(type) for type in types], launched=False)

    def translate(self, name: str, counted: bool) -> Module:
        if counted:
            raise UnsupportedError(f"{self.name} is Lua, which has no instructions to count")
        function, types = self.syntax(name)[1], self.declared(name)
        for parameter, type in zip(function.parameters, types):
            if type is None:
                declared = parameter.declared
                problem = f"{declared} is no type for" if declared else "no type is declared for"
                raise UnsupportedError(
                    f"{function.at.place}: {problem} the parameter `{parameter.name}` of {name}."
                    " Without a launch to show the types, each parameter needs a comment such as"
                    f" `---@param {parameter.name} f32[]` or `---@param {parameter.name} integer`"
                )
        compiled = self.for_any_launch(name, types)
        compiled.module.explanation = explain(compiled)
        return compiled.module

    def lift(self, name: str, counted: bool = False, without: tuple[str, ...] = ()) -> Module:
        return self.translate(name, counted)
