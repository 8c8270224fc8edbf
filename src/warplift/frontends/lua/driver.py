"""Compiles one Lua function to a kernel, in as many rounds as its types take to settle."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from warplift.errors import UnsupportedError
from warplift.frontends.lua import coerce
from warplift.frontends.lua import syntax as s
from warplift.frontends.lua import values as v
from warplift.frontends.lua.builtins import hardware
from warplift.frontends.lua.compiler import Compiler, Round
from warplift.frontends.lua.data import Argument
from warplift.frontends.lua.emitter import Emitter, PathEnded
from warplift.frontends.lua.flow import Flow
from warplift.frontends.lua.host import Host, HostReader
from warplift.frontends.lua.inference import MAX_STEPS, Fact, Inference, Restart, TooLarge
from warplift.frontends.lua.memory import Allocator
from warplift.frontends.lua.output import Prints
from warplift.frontends.lua.parser import Chunk
from warplift.frontends.lua.signature import Parameter, Signature
from warplift.frontends.lua.values import LuaValue, Path
from warplift.ir import ops
from warplift.ir.core import Function, Module
from warplift.ir.types import LOCAL

MAX_ROUNDS = 100
FUNCTION: Path = ("function",)


class Given(NamedTuple):
    """An argument that is a value in the interpreter."""

    value: Any


@dataclass
class Request:
    name: str
    reader: HostReader
    function: Any
    arguments: Sequence[Argument | Given | None]
    checked: bool = True
    small_grid: bool = False  # it will have fewer threads than SMALL
    extent: Sequence[int] = ()  # threads beyond this stay idle, unless blocks work together
    launched: bool = True  # by warplift, which can give it scratch arrays


@dataclass
class Compiled:
    module: Module  # its arguments are the parameters, then the lengths of each of those
    parameters: list[Parameter]
    written: set[tuple[Hashable, tuple[str, ...]]]  # their keys, with the fields stored to
    seen: dict[s.Variable, list[LuaValue]]
    used: dict[s.Function, Chunk]  # the user's functions in it
    prints: Prints


def compile_kernel(request: Request) -> Compiled:
    _, function = request.reader.interpreter.syntax(request.function)
    inference, steps, changed = Inference(), 0, function.at
    for _ in range(MAX_ROUNDS):
        refusals: list[str] = []  # they count only if the round meets nothing new
        b = Emitter(Function(request.name), function.at, request.checked, refusals)
        signature = Signature(request.name, inference, request.launched)
        allocator = Allocator(request.name, b.emit(ops.FRAME, LOCAL, attr=0))
        round = Round(inference, signature, allocator, request.small_grid)
        try:
            with suppress(Restart):
                _compile_once(request, round, b)
        except (TooLarge, RecursionError) as limit:
            reason = limit if isinstance(limit, TooLarge) else "the code nests too deeply"
            raise UnsupportedError(f"{b.at.place}: {reason}") from None
        if inference.changed is None:
            if refusals:
                raise UnsupportedError(refusals[0])
            b.finish()
            b.function.arguments = [x.value for x in signature.parameters] + signature.lengths
            module = Module([b.function, *round.recursive.values()])
            found = signature.parameters, signature.written, round.seen, round.used
            return Compiled(module, *found, signature.prints)
        changed = inference.changed
        inference.solve()
        if (steps := steps + round.budget.steps + round.budget.merged // 10) > 5 * MAX_STEPS:
            break
    raise UnsupportedError(
        f"{changed.place}: the types here do not settle; tables that link to each other cannot"
        " grow in a kernel"
    )


def _compile_once(request: Request, round: Round, b: Emitter) -> None:
    compiler = Compiler(round, b)
    with suppress(PathEnded):
        for path, type in round.inference.captures.items():
            compiler.host.captured[path] = round.signature.bind(b, path, "", type)
        callee = compiler.host.closure(request.function, FUNCTION, request.reader)
        arguments = list(_arguments(request, compiler.host, callee.function))
        _idle_beyond_extent(request, compiler.flow, compiler.host)
        compiler.inliner.inline(callee, arguments)
        b.end(ops.EXIT)
    if not request.launched:
        with suppress(PathEnded):
            compiler.stores.marks.refuse_late_changes()


def _arguments(request: Request, host: Host, function: s.Function) -> Iterator[LuaValue]:
    names = {number: f"`{variable.name}`" for number, variable in enumerate(function.parameters)}
    for number, given in enumerate(request.arguments):
        if isinstance(given, Given):
            yield host.adopt(given.value, (number,), request.reader)
        elif given is None:
            yield v.nil(host.b, "that was the argument")
        else:
            yield host.signature.bind(host.b, number, names.get(number, ""), given)


def _idle_beyond_extent(request: Request, flow: Flow, host: Host) -> None:
    b = flow.b
    if request.extent and not flow.inference.knows(Fact.COOPERATES):
        for axis, size in zip("xyz", request.extent):
            last = coerce.integer(b, host.adopt(size, (axis,), request.reader), "a launch")
            index = hardware.global_id(b, request.small_grid, axis)
            working, idle = flow.fork(b.at_most(index, last))
            flow.follow(idle, 0, lambda: b.end(ops.EXIT))
            flow.join(working, 0)
