"""Launches a program's function values, compiling each again only when it must."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from warplift.api.lua_kernel import Specialised, is_small
from warplift.api.lua_unit import build
from warplift.api.unit import Unit
from warplift.errors import InputError, UnsupportedError
from warplift.frontends.lua.data import ROW, Record, Scratch
from warplift.frontends.lua.driver import FUNCTION, Given, Request
from warplift.frontends.lua.packing import Fields, Packed, overlap
from warplift.frontends.lua.values import Path
from warplift.luahost.arrays import TypedArray
from warplift.luahost.guards import Contents, Guards, Recorder, Results
from warplift.luahost.tables import Tables, Unpacker
from warplift.luahost.views import Views

BLOCKS = {1: (256,), 2: (16, 16), 3: (8, 8, 4)}  # unless a launch has its own, by its axes
_MOST_KERNELS = 32  # that are kept for one function


class Shape(NamedTuple):
    grid: Sequence[int]
    block: Sequence[int]
    extent: Sequence[int] = ()  # the threads that were asked for, if blocks were not

    @classmethod
    def covering(cls, threads: Sequence[int], block: Sequence[int]) -> Shape:
        threads = [*threads, *[1] * (len(block) - len(threads))]
        return cls([-(-n // size) for n, size in zip(threads, (*block, 1, 1))], block, threads)


class _History:
    """The kernels that one function has been compiled to, the latest first."""

    def __init__(self) -> None:
        self.kernels = deque[tuple[Guards, frozenset[Path], Specialised]](maxlen=_MOST_KERNELS)
        self.varying = frozenset[Path]()  # the upvalues that have been seen to change


class Launcher:
    """`defaults` are the options of a launch that does not have its own."""

    def __init__(self, unit: Unit, views: Views, tables: Tables, defaults: dict[str, Any]) -> None:
        self._unit, self._views, self._tables, self.defaults = unit, views, tables, defaults
        self._interpreter = tables.interpreter
        self._histories: dict[Hashable, _History] = defaultdict(_History)

    def require_function(self, caller: str, function: Any) -> None:
        if self._interpreter.kind(function) != "function":
            raise InputError(f"{caller} needs a function first")

    def contents(self) -> Contents:
        return Contents(self._views, self._tables)

    def launch(
        self,
        name: str,
        function: Any,
        shape: Shape,
        arguments: Sequence[Any],
        constant: Collection[int] = (),
        contents: Contents | None = None,
        **options: Any,
    ) -> None:
        """`constant` has the positions of the arguments that the kernel must not write. Launches
        that share their `contents` copy each plain list only once."""
        if not math.prod(shape.grid):
            return
        roots: dict[Path, Any] = {FUNCTION: function}
        roots |= {(key,): x for key, x in (*enumerate(arguments), *zip("xyz", shape.extent))}
        recorder = Recorder(contents or self.contents(), roots)
        small, checked = is_small(shape.grid, shape.block), options.get("checked", True)
        given = [Given(argument) for argument in arguments]
        request = Request(name, recorder, function, given, checked, small, shape.extent)
        kernel = self._kernel(request, recorder, (*roots, small, checked))
        written = {key for key, _ in kernel.compiled.written}
        if not written.isdisjoint(recorder.first_path((n,)) for n in constant):
            raise UnsupportedError(
                f"the function of gpu.{name} changes the values that it is given, but is not given"
                " them one after another; have it make a new record"
            )
        unpacker = Unpacker(self._tables, recorder.contents.identities)
        _run(kernel, recorder, unpacker, shape, self.defaults | options)

    def _kernel(self, request: Request, recorder: Recorder, setting: Hashable) -> Specialised:
        """Finds or compiles a kernel. A number that changes becomes a parameter if it can."""
        history = self._histories[self._interpreter.prototype(request.function), setting]
        for guards, varying, kernel in history.kernels:
            recorder.begin(varying)
            if (changed := recorder.differences(guards)) == []:
                return kernel
            history.varying |= frozenset(changed or ())
        varying = history.varying
        try:
            recorder.begin(varying)
            compiled = build(request)
        except UnsupportedError:
            if not varying:
                raise
            recorder.begin(varying := frozenset())
            compiled = build(request)
        kernel = Specialised(self._unit, request.name, compiled)
        history.kernels.appendleft((recorder.guards, varying, kernel))
        return kernel


def _run(
    kernel: Specialised,
    recorder: Recorder,
    unpacker: Unpacker,
    shape: Shape,
    options: dict[str, Any],
) -> None:
    """Plain lists are copied in, and back if the kernel writes them."""
    compiled = kernel.compiled
    types = {key: type for key, type, _ in compiled.parameters if not isinstance(key, Scratch)}
    values = {key: recorder.values[cast(Path, key)] for key in types}
    contents = {key: recorder.contents.of(values[key]) for key in types if not types[key].by_value}
    lists = {key: content for key, content in contents.items() if isinstance(content, Packed)}
    written = {key for key, _ in compiled.written if key in lists}
    _refuse_overlaps(lists, compiled.written, recorder)
    for key, content in contents.items():
        if isinstance(content, Results):
            values[key] = TypedArray.zeros(types[key].element, content.shape).array
        elif isinstance(content, Packed):
            array = content.to_array(types[key].element)
            values[key] = array.copy() if key in written else array
        elif content:
            values[key] = content.array
    scratch = kernel.run(shape.grid, shape.block, values, **options)
    for key in written:
        saved = {x.fields: scratch[x] for x in scratch if x[:2] == ("replaced", key)}
        unpacker.copy_back(lists[key], types[key].element, values[key], saved)
        recorder.contents.forget()
    for key, content in contents.items():
        if isinstance(content, Results):
            element, array = types[key].element, values[key]
            if isinstance(element, Record) and (row := element.field(ROW)):
                element, array = row.element, array[ROW]
            made = unpacker.unpack(element, array) if content.plain else TypedArray(array, element)
            content.made = made


def _refuse_overlaps(
    lists: dict[Hashable, Packed], written: set[tuple[Hashable, Fields]], recorder: Recorder
) -> None:
    """Each list is copied apart, so a store through one way would not be seen through another."""
    columns = [column for packed in lists.values() for column in packed.columns()]
    for column in (lists[key].column(fields) for key, fields in written if key in lists):
        own = np.sort(column.numbers)
        others: list[Any] = [x.numbers for x in columns if x is not column and x.key == column.key]
        others.append([number for number, key in recorder.keys_read() if key == column.key])
        if (own[1:] == own[:-1]).any() or any(overlap(own, x) for x in others):
            raise InputError(
                "the kernel changes a row or a record that it reaches in two ways; give each place"
                " a table of its own, or reach it only through its list"
            )
