"""Runs builds of a kernel one after another, each from the same inputs."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from copy import copy as shallow_copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warplift.binary.names import demangle
from warplift.compare.builds import Build
from warplift.compare.outputs import Outputs
from warplift.errors import InputError, KernelFault, UnsupportedError
from warplift.instrument.probes import ProbedModule
from warplift.ir.core import Module
from warplift.runtime.arguments import Argument, bind
from warplift.runtime.cpu.counters import Counts, count
from warplift.runtime.launch import Launch
from warplift.runtime.memory import aligned_zeros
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

    def __init__(self, builds: Sequence[Build], call: Call) -> None:
        self._arrays: dict[str, tuple[NDArray[Any], NDArray[Any]]] = {}  # each input and its copy
        self._storage = Storage()
        copies: dict[int, NDArray[Any]] = {}
        for number, arg in enumerate(call.args, 1):
            for part, array in enumerate(_arrays_in(arg)):
                if id(array) not in copies:
                    copies[id(array)] = copy = _aligned_like(array)
                    name = f"argument {number}" + f".{part}" * bool(part)
                    self._arrays[call.names.get(id(array), name)] = array, copy
        self._parameters = _parameters(builds)
        self._args = [_over(arg, copies) for arg in call.args]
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

    def run(self, build: Build, module: ProbedModule) -> Run:
        (storage := self._storage).start_again()
        variables = {name: (data.copy(), data) for name, data in _variables(build, storage)}
        for given, copy in self._arrays.values():
            copy[...] = given
        launch = replace(self.launch, arguments=bind(self._placed(build.typed), self._args))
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


def _aligned_like(array: NDArray[Any]) -> NDArray[Any]:
    """A like array, aligned as by cudaMalloc. The sectors of an access depend on that."""
    if array.dtype.hasobject:
        return array  # which binding refuses
    memory = aligned_zeros(array.nbytes)
    return np.ndarray(array.shape, array.dtype, memory, order="F" if np.isfortran(array) else "C")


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
