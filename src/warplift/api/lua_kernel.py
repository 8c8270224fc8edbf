"""A Lua function as a kernel, which is compiled for the types of each launch's arguments."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from warplift import cache
from warplift.api.kernel import Kernel
from warplift.api.lua_unit import LuaUnit
from warplift.api.unit import Unit
from warplift.errors import Error, InputError, KernelFault, UnsupportedError
from warplift.frontends.lua import data
from warplift.frontends.lua.annotations import admits
from warplift.frontends.lua.data import SMALL, Argument, Record, Scalar, Scratch
from warplift.frontends.lua.driver import Compiled
from warplift.frontends.lua.emitter import REFUSED
from warplift.frontends.lua.output import WORDS
from warplift.frontends.lua.signature import Parameter
from warplift.ir import packing
from warplift.ir.core import Module

_OUTPUT = Scratch("output")
Types = tuple[Argument | None, ...]
_POSITION = re.compile(r"\b(block|thread) \((\d+), (\d+), (\d+)\)")


def classify(given: Any, name: str) -> tuple[Argument | None, Any]:
    """Gives an argument's type, and its value as the runtime takes it."""
    import numpy as np

    from warplift.runtime.arguments import as_array

    if given is None:
        return None, None
    if isinstance(given, int | float) and not isinstance(given, np.generic):
        if isinstance(given, int) and not -(1 << 63) <= given < 1 << 63:
            raise InputError(
                f"{name} is {given}, which does not fit in Lua's 64 bits; a u64 is a numpy.uint64"
            )
        plain = data.FLOAT if isinstance(given, float) else data.INTEGER
        small = isinstance(given, int) and abs(given) < SMALL
        return Argument(data.BOOLEAN if isinstance(given, bool) else plain, 0, small), given
    if isinstance(given, np.generic) and not given.dtype.names:
        array = None
    else:  # a record goes by its address, so even one that is given by value needs memory
        array = np.array(given) if isinstance(given, np.generic) else given
        array = array if isinstance(array, np.ndarray) else as_array(array, name).data
    dtype = (given if array is None else array).dtype
    if (element := data.from_numpy(dtype)) is None:
        raise InputError(
            f"{name} holds {dtype}, but a Lua kernel takes numbers, booleans and records"
        )
    if array is None:
        return Argument(element), given
    if not array.ndim and isinstance(element, Scalar):
        array = array.reshape(1)
    fortran = array.flags.f_contiguous and not array.flags.c_contiguous
    small = max(array.nbytes, *array.shape, 0) < SMALL
    return Argument(element, array.ndim, small, fortran), array


def _with_regions(types: Types, values: Mapping[int, Any]) -> Types:
    """Gives overlapping arrays one region, which records need to keep Lua's meaning."""
    if not any(type and isinstance(type.element, Record) for type in types):
        return types
    from warplift.runtime.arguments import address_of

    arrays = [n for n, type in enumerate(types) if type and not type.by_value and values[n].size]
    groups, end = list[list[int]](), 0
    for start, number in sorted((address_of(values[n]), n) for n in arrays):
        if start >= end:
            groups.append([])
        groups[-1].append(number)
        end = max(end, start + values[number].nbytes)
    regions = {n: ("overlap", min(group)) for group in groups if len(group) > 1 for n in group}
    return tuple(type and type._replace(region=regions.get(n)) for n, type in enumerate(types))


def is_small(grid: Any, block: Any) -> bool:
    try:
        parts = (part if isinstance(part, Iterable) else [part] for part in (grid, block))
        return math.prod(int(size) for part in parts for size in part) < SMALL
    except (TypeError, ValueError, OverflowError):  # the launch says what is wrong
        return False


def _in_lua_terms(fault: KernelFault) -> Error:
    """Rewrites a fault to count blocks and threads from 1, or as the refusal that it is."""

    def from_one(found: re.Match[str]) -> str:
        return f"{found[1]} {tuple(int(index) + 1 for index in found.groups()[1:])}"

    message = _POSITION.sub(from_one, str(fault))
    if REFUSED in message:
        return UnsupportedError(message.replace(REFUSED, "", 1))
    fault.args = (message,)  # it keeps its findings
    return fault


def _make_scratch(parameters: list[Parameter], given: Mapping[Any, Any]) -> dict[Any, Any]:
    """Makes the scratch arrays, of zeros. They overlap as the arrays that they shadow do."""
    import numpy as np

    from warplift.runtime.arguments import address_of

    regions = {key: key if type.region is None else type.region for key, type, _ in parameters}
    groups: dict[Hashable, list[Scratch]] = {}
    for key in regions:
        if isinstance(key, Scratch) and key.array is not None:
            groups.setdefault((key.purpose, key.fields, regions[key.array]), []).append(key)
    scratch: dict[Scratch, Any] = {Scratch("identities"): np.zeros(1, np.int64)}
    if _OUTPUT in regions:
        scratch[_OUTPUT] = np.zeros(WORDS, np.int64)
    for keys in groups.values():
        spans = [(address_of(given[key.array]), given[key.array].nbytes) for key in keys]
        least = min(start for start, _ in spans)
        zeros = np.zeros(max(map(sum, spans)) - least, np.uint8)
        scratch |= {key: zeros[start - least :][:size] for key, (start, size) in zip(keys, spans)}
    return scratch


class Specialised(Kernel):
    """A kernel for one set of types. It takes the parameters' values, and adds the lengths."""

    def __init__(self, unit: Unit, name: str, compiled: Compiled) -> None:
        super().__init__(unit, name)
        self.compiled = compiled
        self._lifted = compiled.module
        self._has_scratch = any(isinstance(key, Scratch) for key, _, _ in compiled.parameters)

    def _identity(self) -> cache.Key | None:
        """Its code also depends on the values that it captures, so only its IR stands for it."""
        if not cache.folder():
            return None
        return "lua", cache.digest((packing.pack(self._lifted, lambda _: None),))

    def run(
        self,
        grid: Any,
        block: Any,
        given: Mapping[Any, Any],
        write: Callable[[bytes], None] | None = None,
        **options: Any,
    ) -> dict[Any, Any]:
        """`given` has the parameters' values by their keys. Gives the scratch arrays.

        `write` takes what the kernel prints, in place of Python's standard output.
        """
        parameters = self.compiled.parameters
        scratch = _make_scratch(parameters, given) if self._has_scratch else {}
        values = [scratch[key] if key in scratch else given[key] for key, _, _ in parameters]
        lengths = [n for (_, type, _), x in zip(parameters, values) if type.rank for n in x.shape]
        try:
            self.launch(grid, block, *values, *lengths, **options)
        except KernelFault as fault:
            raise _in_lua_terms(fault) from None
        finally:  # what led up to a fault is what one most wants to see
            if _OUTPUT in scratch:
                from warplift.runtime.context import write_to_stdout

                self.compiled.prints.show(scratch[_OUTPUT], write or write_to_stdout)
        return scratch


class LuaKernel(Kernel):
    """Its code and parameters are for the types that its comments declare, or else for those of
    its latest launch."""

    _unit: LuaUnit

    def __init__(self, unit: LuaUnit, name: str) -> None:
        super().__init__(unit, name)
        self._specialised: dict[tuple[Types, bool, bool], Specialised] = {}
        self._general: dict[Types | None, Module] = {}
        self._latest: Types | None = None

    def __repr__(self) -> str:
        return f"<warplift.Kernel {self.name!a} in Lua>"

    @property
    def demangled(self) -> str:
        return self.name

    @property
    def _lifted(self) -> Module:
        unit, types = self._unit, None
        if self._latest is not None and None in unit.declared(self.name):
            types = tuple(type and type._replace(small=False, region=None) for type in self._latest)
        if types not in self._general:
            if types is None:
                self._general[types] = unit.lift(self.name)
            else:
                self._general[types] = unit.for_any_launch(self.name, types).module
        return self._general[types]

    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *args: object,
        shared_bytes: int = 0,
        device: str = "cpu",
        checked: bool = True,
        reachable: Iterable[object] = (),
        timeout: float | None = None,
        cluster: int | Sequence[int] | None = None,
        sanitize: bool = False,
    ) -> None:
        """Run the kernel to its end, compiling it first if these types are new to it."""
        found = [classify(arg, f"{self.name}: argument {n}") for n, arg in enumerate(args, 1)]
        values = {number: value for number, (_, value) in enumerate(found)}
        types = _with_regions(tuple(type for type, _ in found), values)
        unit, small = self._unit, is_small(grid, block)
        key = types, bool(checked), small
        with unit.lock:
            if key not in self._specialised:
                admitted = self._admitted(types)
                compiled = unit.specialise(self.name, admitted, checked=checked, small_grid=small)
                self._specialised[key] = Specialised(unit, self.name, compiled)
        self._latest = types
        self._specialised[key].run(
            grid,
            block,
            values,
            shared_bytes=shared_bytes,
            device=device,
            checked=checked,
            reachable=reachable,
            timeout=timeout,
            cluster=cluster,
            sanitize=sanitize,
        )

    def _admitted(self, types: Types) -> Types:
        function = self._unit.syntax(self.name)[1]
        names = [parameter.name for parameter in function.parameters]
        if len(types) < len(names) or (len(types) > len(names) and not function.has_varargs):
            raise InputError(
                f"{function.at.place}: {self.name} takes {len(names)} arguments"
                f" ({', '.join(names)}), not {len(types)}"
            )
        for name, declared, given in zip(names, self._unit.declared(self.name), types):
            if declared and given and not (declared.by_value and given.by_value):
                if declared.rank != given.rank or not admits(declared.element, given.element):
                    raise InputError(
                        f"{function.at.place}: `{name}` of {self.name} is declared {declared}, but"
                        f" is given {given}; convert the argument, or change the comment"
                    )
        return types
