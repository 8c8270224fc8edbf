"""Binds a launch's arguments to the parameters that a SPIR-V kernel declares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from warplift.analysis.parameter_uses import ParameterUses
from warplift.errors import InputError
from warplift.ir import ops
from warplift.ir.core import Module, Slot, Value
from warplift.ir.types import GLOBAL, INTEGERS, PARAM, SHARED, Type
from warplift.runtime.elements import element_of
from warplift.runtime.launch import Launch
from warplift.runtime.parameters import Parameter
from warplift.runtime.signatures import Declared
from warplift.runtime.structs import Shape, lay_out


class Binder:
    def __init__(self, module: Module) -> None:
        """`module` is that of a `Signature`."""
        self._module, usage = module, ParameterUses(module)
        self._parameters = [
            _TypedParameter(f"argument {number}", argument, usage)
            for number, argument in enumerate(module.kernel.arguments, 1)
        ]

    def bind(
        self, grid: Any, block: Any, args: Sequence[object], shared: int, *rest: Any, **options: Any
    ) -> Launch:
        """Takes what `Launch.of` does."""
        parameters = self._parameters
        if len(args) == len(parameters) - 1 and parameters[-1].type is SHARED:
            if not shared:
                raise InputError(
                    "its last parameter is local memory: give its size in bytes, as an argument or"
                    " as shared_bytes (--shared-bytes)"
                )
            args = (*args, shared)
        elif shared:
            raise InputError("shared_bytes is for a last, local parameter that is left out")
        if len(args) == len(parameters):
            args = [parameter.checked(arg) for parameter, arg in zip(parameters, args)]
        checked, reachable, timeout = rest
        given = grid, block, args, 0, checked, reachable, timeout
        return Launch.of(self._module, *given, parameters, **options)


class _TypedParameter(Parameter):
    """Nothing checks accesses on OpenCL, so it is stricter than one whose type is recovered."""

    def __init__(self, name: str, argument: Value, usage: ParameterUses) -> None:
        super().__init__(name, argument, argument.slot, usage, Declared())
        self.type = argument.type

    def checked(self, arg: Any) -> object:
        name, type = self.name, self.type
        is_bare = isinstance(arg, int | float) and not isinstance(arg, np.generic)
        if type is SHARED:
            if not isinstance(arg, Integral) or isinstance(arg, bool) or int(arg) < 1:
                raise InputError(f"{name} is local memory, so takes its size: a number of bytes")
            return int(arg)
        if isinstance(arg, tuple):
            return self._checked_tuple(arg)
        if is_bare and type is not PARAM and not self.slot.known:
            raise InputError(
                f"{name} is {arg}, but only the parameter's size is known: pass a NumPy scalar of"
                f" {self.slot.size} bytes, or on the command line a typed number such as 7:i32"
            )
        if is_bare and type is PARAM:
            raise InputError(f"{name} is {arg}, but the parameter has several parts: pass a tuple")
        if type is GLOBAL and (is_bare or isinstance(arg, np.generic)):
            raise InputError(f"{name} is {arg}, but the parameter is a pointer: pass an array")
        if self.slot.known and type is not GLOBAL:
            if isinstance(arg, np.generic) and element_of(arg.dtype) is not type:
                raise InputError(f"{name} is a numpy.{arg.dtype}, but the parameter is an {type}")
            if arg is None or (isinstance(arg, float) and type.kind == "int"):
                raise InputError(f"{name} is {arg}, but the parameter is an {type}")
        return arg

    def _checked_tuple(self, given: tuple[object, ...]) -> tuple[object, ...]:
        if self.type is not PARAM:
            raise InputError(f"{self.name} is a tuple, but the parameter is no struct or vector")
        if not self.slot.fields:
            return given
        values, members = list(_flattened(given)), self._fields()
        if len(values) != len(members):
            raise InputError(
                f"{self.name} has {len(values)} values, and the parameter {len(members)}"
            )
        return tuple(member.checked(value) for member, value in zip(members, values))

    def _fields(self) -> list[_TypedParameter]:
        return [
            self._part(f"{self.name}[{number}]", type, Slot(offset, type.size, True, pointees))
            for number, (offset, (type, pointees, _)) in enumerate(self.slot.fields.items())
        ]

    def _part(self, name: str, type: Type, slot: Slot) -> _TypedParameter:
        return _TypedParameter(name, Value(ops.ARGUMENT, type, (), slot), self._usage)

    def members(self, shape: tuple[Shape, ...], names: Sequence[str]) -> list[Parameter | None]:
        """A struct that is declared as bytes takes values that have sizes, laid out as in C."""
        if self.slot.fields:
            return [*self._fields()]
        places = lay_out(self.name, shape, self.slot.size, (), reads_more=True)
        slots = [Slot(place.start, len(place)) for place in places if place]
        return [
            self._part(name, INTEGERS.get(8 * slot.size, PARAM), slot)
            for name, slot in zip(names, slots, strict=True)
        ]

    def check_array(self, dtype: np.dtype[Any]) -> None:
        """Bytes and records may hold anything."""
        if self.type is not GLOBAL and (self.slot.known or self.type is PARAM):
            raise InputError(f"{self.name} is an array, but the parameter is not a pointer")
        given, wanted = element_of(dtype), next(iter(self.slot.pointees), None)
        if given and wanted and given is not wanted and 1 not in (given.size, wanted.size):
            raise InputError(
                f"{self.name} holds {dtype}, but the parameter points to {wanted}: convert it, or"
                " if its bytes are meant as they are, pass its .view(numpy.uint8)"
            )


def _flattened(values: tuple[object, ...]) -> Iterator[object]:
    pending: list[object] = [values]
    while pending:
        if isinstance(value := pending.pop(), tuple):
            pending += reversed(value)
        else:
            yield value
