"""Launches a program's function values, compiling each again only when it must."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from warplift.api.lua_kernel import Specialised, is_small
from warplift.api.lua_unit import build
from warplift.api.unit import Unit
from warplift.errors import InputError, UnsupportedError
from warplift.lua.compiler import FUNCTION, Given, Request
from warplift.lua.interpreter import Interpreter
from warplift.lua.packing import Packed
from warplift.lua.values import Path
from warplift.luahost.arrays import TypedArray
from warplift.luahost.survey import Notes, Results, Survey

_MOST_KERNELS = 32  # that are kept for one function


class Shape(NamedTuple):
    grid: Sequence[int]
    block: Sequence[int]
    extent: Sequence[int] = ()  # the threads that were asked for, if blocks were not


@dataclass
class _History:
    kernels: deque[tuple[Notes, frozenset[Path], Specialised]] = field(
        default_factory=lambda: deque(maxlen=_MOST_KERNELS)
    )
    varying: frozenset[Path] = frozenset()  # the upvalues that have been seen to change


class Launcher:
    def __init__(self, unit: Unit, interpreter: Interpreter, arrays: Any) -> None:
        self._unit = unit
        self._interpreter = interpreter
        self._arrays = arrays
        self._histories: dict[Hashable, _History] = defaultdict(_History)

    def launch(
        self, name: str, function: Any, shape: Shape, arguments: Sequence[Any], **options: Any
    ) -> None:
        if not math.prod(shape.grid):
            return
        roots: dict[Path, Any] = {FUNCTION: function}
        roots |= {(key,): x for key, x in (*enumerate(arguments), *zip("xyz", shape.extent))}
        survey = Survey(self._interpreter, self._arrays, roots)
        small, checked = is_small(shape.grid, shape.block), options.get("checked", True)
        given = [Given(argument) for argument in arguments]
        request = Request(name, survey, function, given, checked, small, shape.extent)
        kernel = self._kernel(request, survey, (*roots, small, checked))
        parameters = kernel.compiled.parameters
        contents = [
            survey.values[key] if type.by_value else survey.content(survey.values[key])  # type: ignore[index]
            for key, type, _ in parameters
        ]
        written = [n for n, (key, *_) in enumerate(parameters) if key in kernel.compiled.written]
        _refuse_overlaps(contents, written)
        values: list[Any] = []
        for content, (_, type, _) in zip(contents, parameters):
            if isinstance(content, Results):
                content.made = TypedArray.zeros(type.element, (content.length,))
                values.append(content.made.array)
            elif isinstance(content, Packed):
                values.append(content.to_array(type.element))
            else:
                values.append(content.array if isinstance(content, TypedArray) else content)
        kernel.run(shape.grid, shape.block, values, **options)
        for number in written:
            if isinstance(content := contents[number], Packed):
                content.copy_back(values[number], parameters[number].type.element)

    def _kernel(self, request: Request, survey: Survey, setting: Hashable) -> Specialised:
        """A number that a program changes becomes a parameter, unless it has to be a constant."""
        history = self._histories[self._interpreter.prototype(request.function), setting]
        for notes, varying, kernel in history.kernels:
            survey.begin(varying)
            if (changed := survey.differences(notes)) == []:
                return kernel
            history.varying |= frozenset(changed or ())
        varying = history.varying
        try:
            survey.begin(varying)
            compiled = build(request)
        except UnsupportedError:
            if not varying:
                raise
            survey.begin(varying := frozenset())
            compiled = build(request)
        kernel = Specialised(self._unit, request.name, compiled)
        history.kernels.appendleft((survey.notes, varying, kernel))
        return kernel


def _refuse_overlaps(contents: list[Any], written: list[int]) -> None:
    """Each list is copied apart, so a store through one would not be seen through another."""
    tables = [content for content in contents if isinstance(content, Packed)]
    for own in (contents[number] for number in written):
        if isinstance(own, Packed):
            shared = any(x is not own and not own.addresses.isdisjoint(x.addresses) for x in tables)
            if shared or own.has_repeats:
                raise InputError(
                    "the kernel writes to a list whose rows or records it reaches in two ways;"
                    " give each place a table of its own"
                )
