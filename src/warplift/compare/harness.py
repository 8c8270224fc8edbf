"""Runs builds of a kernel one after another, each from the same inputs."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from copy import copy as shallow_copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from warplift.binary.names import demangle
from warplift.compare.builds import Build
from warplift.compare.outputs import Outputs
from warplift.errors import InputError, KernelFault, UnsupportedError
from warplift.instrument.probes import ProbedModule
from warplift.ir.core import Module
from warplift.runtime.arguments import Argument, address_of, as_array, bind
from warplift.runtime.cpu.counters import Counts, count
from warplift.runtime.launch import Launch
from warplift.runtime.memory import Bytes
from warplift.runtime.parameters import Parameter
from warplift.runtime.storage import Storage


@dataclass
class Call:
    """The arguments of a launch, as `Kernel.launch` takes them. Its arrays are only read."""

    grid: int | Sequence[int]
    block: int | Sequence[int]
    args: Sequence[object]
    shared_bytes: int = 0
    timeout: float | None = None  # for each run
    names: Mapping[int, str] = field(default_factory=dict)  # of arrays, by their `id`
    cluster: int | Sequence[int] | None = None


@dataclass
class Run:
    counts: Counts | None = None
    outputs: Outputs | None = None
    fault: str | None = None  # why there are neither


class Harness:
    """Runs each build in the same memory, so that addresses which a kernel stores match too."""

    def __init__(self, builds: Sequence[Build], call: Call, storage: Storage | None = None) -> None:
        self._storage, args = storage or Storage(), _as_arrays(call.args)
        names: dict[int, str] = {}
        given: dict[str, NDArray[Any]] = {}
        for number, arg in enumerate(args, 1):
            for part, array in enumerate(_arrays_in(arg)):
                name = call.names.get(id(array), f"argument {number}" + f".{part}" * bool(part))
                given[names.setdefault(id(array), name)] = array
        self.copies = _twins(list(given.values()), self._storage.context.memory.zeros)
        self._arrays = dict(zip(given, zip(given.values(), self.copies)))  # each input and its copy
        copies = {id(array): copy for array, copy in self._arrays.values()}
        self._parameters = _parameters(builds)
        self._args = [_over(arg, copies) for arg in args]
        try:
            signature = _signature(builds)
            self.launch = Launch.of(
                signature, call.grid, call.block, self._args, call.shared_bytes,
                checked=True, reachable=(), timeout=call.timeout, cluster=call.cluster,
                parameters=self._placed(signature),
            )  # fmt: skip
        except InputError as error:
            raise InputError(f"{builds[0].kernel.demangled}: {error}") from None

    def _placed(self, module: Module) -> list[Parameter]:
        """Where an aligned parameter lies, such as a tensor map, depends on the architecture."""
        placed = [shallow_copy(parameter) for parameter in self._parameters]
        for parameter, argument in zip(placed, module.kernel.arguments):
            parameter.slot = replace(parameter.slot, offset=argument.slot.offset)
        return placed

    def fresh_launch(self, build: Build) -> Launch:
        """Gives the arrays their first contents again, and the variables those of the build."""
        self._storage.start_again()
        for variable, data in build.unit.storage.made():  # as a program has set them
            own = self._storage[variable]
            pointers = {offset: own[offset : offset + 8].copy() for offset in variable.pointers}
            own[:] = data
            for offset, pointer in pointers.items():
                own[offset : offset + 8] = pointer
        for given, copy in self._arrays.values():
            copy[...] = given
        return replace(self.launch, arguments=bind(self._placed(build.typed), self._args))

    def run(self, build: Build, module: ProbedModule) -> Run:
        launch, storage = self.fresh_launch(build), self._storage
        variables = {name: (data.copy(), data) for name, data in _variables(build, storage)}
        try:
            with redirect_stdout(io.StringIO()) as printed:
                counts = count(module, storage, launch)
        except (KernelFault, UnsupportedError) as error:
            return Run(fault=str(error))
        outputs = Outputs(printed=printed.getvalue())
        for name, (before, after) in (self._arrays | variables).items():
            changed = _bytes(before).data != _bytes(after).data
            outputs.arrays[name] = after.copy() if changed else before
            outputs.changed.update([name] * changed)
        return Run(counts, outputs)


def _as_arrays(args: Sequence[object]) -> list[object]:
    """With NumPy's view in place of each tensor or buffer. One that is given twice has one view."""
    views: dict[int, NDArray[Any]] = {}

    def viewed(arg: object, name: str) -> object:
        if isinstance(arg, tuple):
            return tuple(viewed(member, f"{name}[{n}]") for n, member in enumerate(arg))
        if arg is None or isinstance(arg, Argument | np.generic | int | float):
            return arg
        return views.setdefault(id(arg), as_array(arg, name).data)

    return [viewed(arg, f"argument {number}") for number, arg in enumerate(args, 1)]


def _arrays_in(arg: object) -> list[NDArray[Any]]:
    if isinstance(arg, tuple):
        return [array for member in arg for array in _arrays_in(member)]
    if isinstance(arg, Argument):
        return list(arg.arrays)
    return [arg] if isinstance(arg, np.ndarray) else []


def _over(arg: object, copies: dict[int, NDArray[Any]]) -> object:
    """The same argument, with the copy of each of its arrays."""
    if isinstance(arg, tuple):
        return tuple(_over(member, copies) for member in arg)
    if isinstance(arg, Argument):
        return arg.over([copies[id(array)] for array in arg.arrays])
    return copies.get(id(arg), arg)


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.ravel("A").view(np.uint8)


def _twins(arrays: list[NDArray[Any]], zeros: Callable[[int], Bytes]) -> list[NDArray[Any]]:
    """Like arrays, aligned as by cudaMalloc, since sectors depend on that. Overlaps are kept."""
    spans: list[list[int]] = []  # the start and the end of each group that overlaps
    span_of: dict[int, list[int]] = {}
    for array in sorted(arrays, key=address_of):
        start = address_of(array)
        if not spans or start >= spans[-1][1]:
            spans.append([start, start])
        spans[-1][1] = max(spans[-1][1], start + array.nbytes)
        span_of[id(array)] = spans[-1]
    memories: dict[int, Bytes] = {}
    twins = []
    for array in arrays:
        start, end = span = span_of[id(array)]
        if id(span) not in memories:
            memories[id(span)] = zeros(end - start)
        order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
        place = memories[id(span)], address_of(array) - start
        twins.append(np.ndarray(array.shape, array.dtype, *place, order=order))
    return twins


def _signature(builds: Sequence[Build]) -> Module:
    """A module with the builds' common parameters and the strictest of their launch bounds."""
    modules = [build.typed for build in builds]
    layouts = [[a.slot.size for a in m.kernel.arguments] for m in modules]
    if any(layout != layouts[0] for layout in layouts):
        sizes = " and ".join(f"({', '.join(map(str, each))})" for each in layouts)
        raise InputError(f"the builds take different parameters, of {sizes} bytes")
    most = min((module.max_threads for module in modules if module.max_threads), default=0)
    blocks = {module.block for module in modules if module.block}
    if len(blocks) > 1:
        shapes = " and ".join(map(str, sorted(blocks)))
        raise InputError(f"the builds require different blocks, of {shapes} threads")
    return replace(modules[0], max_threads=most, block=min(blocks, default=None))


def _parameters(builds: Sequence[Build]) -> list[Parameter]:
    """One `Parameter` for each argument, so that a bare number gives each build the same bits."""
    kernels = [build.kernel for build in sorted(builds, key=lambda build: build.level != "ptx")]
    choices = zip(*(kernel._parameters for kernel in kernels))
    return [max(each, key=lambda parameter: bool(parameter.settled)) for each in choices]


def _variables(build: Build, storage: Storage) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """The `__device__` variables, as live bytes."""
    for symbol in build.unit.variable_names():
        try:
            holder, start, size = build.unit.place(symbol)
        except UnsupportedError:
            continue  # a kernel that used it would have been refused
        if holder.space == "global":
            yield f"the bytes of {demangle(symbol)}", storage[holder][start : start + size]
