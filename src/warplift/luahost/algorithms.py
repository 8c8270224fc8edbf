"""gpu.map and its kin, as launches of the kernels in kernels.lua.

A typed array gives a typed array, and a plain list a plain list. Sorting and filtering find
indices, so whatever a record or a row holds moves with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from warplift.errors import InputError
from warplift.frontends.lua import data
from warplift.frontends.lua.packing import Array
from warplift.luahost.arrays import TypedArray, is_whole
from warplift.luahost.guards import Contents, Results
from warplift.luahost.launcher import BLOCKS, Launcher, Shape
from warplift.luahost.tables import Tables, Unpacker
from warplift.luahost.views import Views

KERNELS_FILE = "<the call>"  # its name in messages, until host.lua puts the program's line there
_RUN = 64  # how many values one thread folds or merges
_TILE = (32, 8)
_MOST_ROWS = 65535 * _TILE[1]  # that a grid's y axis covers
_LIST, _TOTALS = 2, 3  # the positions of these among a kernel's parameters


class Algorithms:
    """Its public methods are the module's functions of those names."""

    def __init__(self, launcher: Launcher, views: Views, tables: Tables) -> None:
        self._launcher, self._views, self._tables = launcher, views, tables
        self._interpreter = tables.interpreter
        source = Path(__file__).with_name("kernels.lua").read_bytes()
        chunk = self._interpreter.load(KERNELS_FILE, source)
        self._kernels = chunk(self._interpreter.tools["gpu"])

    def map(self, function: Any = None, *lists: Any) -> Any:
        count = self._common_length("gpu.map", function, lists)
        threads = Shape.covering([count], BLOCKS[1])
        results = Results((count,), self._is_plain(lists[0]))
        return _finished(self._produce("map", threads, function, results, *lists))

    def map2d(self, function: Any = None, *given: Any) -> Any:
        self._launcher.require_function("gpu.map2d", function)
        if len(given) > 1 and all(is_whole(size) and size >= 0 for size in given[:2]):
            name, shape, plain = "map2d_indices", (int(given[0]), int(given[1])), False
            given = given[2:]
        elif given and self._is_table(given[0]):
            name, shape, plain = "map2d", self._grid_shape(given[0]), self._is_plain(given[0])
            if any(self._grid_shape(x) != shape for x in given[1:] if self._is_table(x)):
                raise InputError("gpu.map2d needs grids of one shape; make any other an upvalue")
            if self._interpreter.tools["parameters"](function) > len(given):
                name = "map2d_both"
        else:
            raise InputError("gpu.map2d needs a grid, or the numbers of rows and of columns")
        rows, columns = shape
        threads = Shape.covering([columns, min(rows, _MOST_ROWS), -(-rows // _MOST_ROWS)], _TILE)
        return _finished(self._produce(name, threads, function, Results(shape, plain), *given))

    def reduce(self, function: Any = None, values: Any = None, initial: Any = None, *_: Any) -> Any:
        values, initial, count = self._fold_arguments("gpu.reduce", function, values, initial)
        if not count:
            return initial
        while True:
            values, initial = self._fold(function, values, count, initial), None
            if (count := _runs(count)) == 1:
                break
        if isinstance(values, TypedArray):
            values = Unpacker(self._tables).unpack(values.element, values.array)
        return values[1]

    def scan(self, function: Any = None, values: Any = None, initial: Any = None, *_: Any) -> Any:
        values, initial, count = self._fold_arguments("gpu.scan", function, values, initial)
        if not count and (typed := self._views.find(values)):
            return TypedArray.zeros(typed.element, (0,))
        return _finished(self._scan(function, values, count, initial))

    def filter(self, function: Any = None, *lists: Any) -> Any:
        count = self._common_length("gpu.filter", function, lists)
        kept = TypedArray.zeros(data.BOOLEAN, (count,))
        self._launch("filter", Shape.covering([count], BLOCKS[1]), function, kept, *lists)
        return self._take(lists[0], np.flatnonzero(kept.array) + 1)

    def sort(self, values: Any = None, less: Any = None, *_: Any) -> Any:
        if self._is_table(less) and not self._is_table(values):  # as `map` has them
            values, less = less, values
        count, typed = self._length("gpu.sort", values), self._views.find(values)
        if less is not None and self._interpreter.kind(less) != "function":
            raise InputError("gpu.sort needs a list, and perhaps a function that compares")
        if typed and not typed.array.flags.writeable:
            raise InputError("this cannot change, as its place in its array was given to another")
        ordered = self._take(values, self._order(less, values, count))
        if typed:
            typed.bytes[:] = ordered.bytes
        else:
            self._tables.tools["assign"](values, ordered)
        return values

    def _order(self, less: Any, values: Any, count: int) -> Array:
        """Gives the indices of the values in their sorted order."""
        index = data.SCALARS["i64" if count >> 31 else "i32"]
        order, merged = (TypedArray.zeros(index, (count,)) for _ in range(2))
        order.array[:], contents, width = np.arange(1, count + 1), self._launcher.contents(), 1
        while width < count:
            run = min(2 * width, _RUN)
            threads = Shape.covering([-(-count // run)], BLOCKS[1])
            given = less, merged, values, order, width, run
            self._launch("sort", threads, *given, constant=[_LIST], contents=contents)
            order, merged, width = merged, order, 2 * width
        if not np.bincount(order.array, minlength=count + 1)[1:].all():
            raise InputError(
                "invalid order function for sorting: its answers contradict each other, as they"
                " may where a field is NaN"
            )
        return order.array

    def _take(self, values: Any, indices: Array) -> Any:
        typed = self._views.find(values)
        return typed.take(indices) if typed else self._tables.take(values, indices)

    def _fold(
        self, function: Any, values: Any, count: int, initial: Any, contents: Contents | None = None
    ) -> Any:
        """Gives the total of each run."""
        threads = Shape.covering([runs := _runs(count)], BLOCKS[1])
        given = function, Results((runs,), self._is_plain(values)), values, _RUN, initial
        constant = [_LIST] if runs > 1 else []  # one thread does fold in order
        return self._produce("reduce", threads, *given, constant=constant, contents=contents)

    def _scan(self, function: Any, values: Any, count: int, initial: Any) -> Any:
        totals, runs, contents = None, _runs(count), self._launcher.contents()
        if runs > 1:
            totals = self._fold(function, values, count, initial, contents)
            totals = self._scan(function, totals, runs, None)
        given = function, Results((count,), self._is_plain(values)), values, totals, _RUN, initial
        threads = Shape.covering([runs], BLOCKS[1])
        return self._produce("scan", threads, *given, constant=[_LIST, _TOTALS], contents=contents)

    def _launch(self, kernel: str, threads: Shape, *arguments: Any, **options: Any) -> None:
        name = kernel.partition("_")[0]
        self._launcher.launch(name, self._kernels[kernel.encode()], threads, arguments, **options)

    def _produce(
        self,
        kernel: str,
        threads: Shape,
        function: Any,
        results: Results,
        *rest: Any,
        **options: Any,
    ) -> Any:
        self._launch(kernel, threads, function, results, *rest, **options)
        if results.made is not None:
            return results.made
        empty = TypedArray.zeros(data.FLOAT, results.shape)
        return Unpacker(self._tables).unpack(data.FLOAT, empty.array) if results.plain else empty

    # Arguments

    def _is_table(self, value: Any) -> bool:
        return self._interpreter.kind(value) == "table"

    def _is_plain(self, values: Any) -> bool:
        return self._views.find(values) is None

    def _is_list(self, value: Any) -> bool:
        """Whether a value is a list, as opposed to a record or a number."""
        if typed := self._views.find(value):
            return typed.array.ndim > 0
        return self._is_table(value) and bool(self._count(value) or not any(value))

    def _count(self, table: Any) -> int:
        return int(self._interpreter.tools["length"](table))  # lupa's own ignores __len

    def _length(self, caller: str, values: Any) -> int:
        typed = self._views.find(values)
        if not self._is_table(values) or (typed and not typed.array.ndim):
            raise InputError(f"{caller} needs a list or an array")
        return self._count(values)

    def _common_length(self, caller: str, function: Any, lists: Sequence[Any]) -> int:
        self._launcher.require_function(caller, function)
        count = self._length(caller, lists[0] if lists else None)
        if any(self._count(x) != count for x in lists[1:] if self._is_table(x)):
            raise InputError(f"{caller} needs lists of one length; make any other table an upvalue")
        return count

    def _fold_arguments(
        self, caller: str, function: Any, values: Any, initial: Any
    ) -> tuple[Any, Any, int]:
        self._launcher.require_function(caller, function)
        if self._is_list(initial) and not self._is_list(values):  # as some libraries have them
            values, initial = initial, values
        return values, initial, self._length(caller, values)

    def _grid_shape(self, grid: Any) -> tuple[int, int]:
        if typed := self._views.find(grid):
            if typed.array.ndim < 2:
                raise InputError(f"gpu.map2d needs rows and columns, but is given {typed}")
            return typed.array.shape[0], typed.array.shape[1]
        if (width := self._tables.tools["width"](grid)) is None:
            raise InputError("gpu.map2d needs a list of rows that have one length")
        return self._count(grid), width


def _runs(count: int) -> int:
    return -(-count // _RUN)


def _finished(made: Any) -> Any:
    return made.without_plain_numbers() if isinstance(made, TypedArray) else made
