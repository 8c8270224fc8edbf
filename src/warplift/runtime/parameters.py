"""Infers the type of a bare Python number for each parameter, and checks arrays' dtypes."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from warplift.analysis.accesses import moved_type
from warplift.analysis.parameter_uses import Flow, ParameterUses, Role
from warplift.errors import InputError
from warplift.ir import floats, ops
from warplift.ir.core import Field, Module, Slot, Value
from warplift.ir.printf import conversions
from warplift.ir.types import BF16, F16, F32, F64, GLOBAL, I8, INTEGERS, PARAM, Type
from warplift.runtime.dlpack import BFLOAT16
from warplift.runtime.elements import FLOATS, element_of, other_element
from warplift.runtime.signatures import Declared, Form, read_declarations
from warplift.runtime.structs import Read, Shape, lay_out

_FORMATS = {F16: "<e", F32: "<f", F64: "<d"}
_INTEGER_ROLES = {Role.NUMBER, Role.SUM, Role.ADDRESS}
Dtypes = Mapping["Parameter", np.dtype[Any]]  # of the arrays in a launch


def parameters_of(module: Module, declarations: Sequence[str] = ()) -> list[Parameter]:
    """`declarations` are the parameters' types as C++ or PTX spells them, if they are known."""
    arguments, usage = module.kernel.arguments, ParameterUses(module)
    declared = read_declarations(declarations, [argument.slot.size for argument in arguments])
    return [
        Parameter(f"argument {number}", argument, argument.slot, usage, declaration)
        for number, (argument, declaration) in enumerate(zip(arguments, declared), 1)
    ]


class Parameter:
    """One of a kernel's, or a member of one that is a struct. `argument` holds its bits."""

    def __init__(
        self, name: str, argument: Value, slot: Slot, usage: ParameterUses, declared: Declared
    ) -> None:
        self.name, self.slot = name, slot
        self._members: dict[Shape, list[Parameter | None]] = {}
        self.accepted: set[np.dtype[Any]] = set()  # of arrays, which need no second look
        self._argument, self._declared, self._usage = argument, declared, usage
        # The front end gave the type, and no pass had to find it.
        is_typed = self.slot.known or argument.type.element.kind == "float"
        self._is_exact = is_typed and not self.slot.evidence and argument.op is ops.ARGUMENT

    def members(self, shape: tuple[Shape, ...], names: Sequence[str]) -> list[Parameter | None]:
        """For each value in a tuple, its own parameter, with an offset in this one.

        None stands for a number that the code never reads.
        """
        if shape not in self._members:
            usage, (values, reads_more) = self._usage, self._usage.fields(self._argument)
            at = {(offset, value.type.size): value for value, offset in values.items()}
            reads = [Read(*place, usage.is_whole(value)) for place, value in at.items()]
            places = lay_out(self.name, shape, self.slot.size, reads, reads_more)
            self._members[shape] = [
                self._member(name, place.start, len(place), at) if place else None
                for name, place in zip(names, places)
            ]
        return self._members[shape]

    def _member(
        self, name: str, offset: int, size: int, reads: Mapping[tuple[int, int], Value]
    ) -> Parameter:
        if not (read := reads.get((offset, size))):  # it is read in pieces, or with its neighbours
            bits, slot = Value(ops.ARGUMENT, INTEGERS.get(8 * size, PARAM)), Slot(offset, size)
            return Parameter(name, bits, slot, self._usage, Declared())
        found = self.slot if read is self._argument else self.slot.fields.get(offset, Field(I8))
        slot = Slot(offset, size, pointees=found.pointees, evidence=found.evidence)
        return Parameter(name, read, slot, self._usage, Declared())

    @cached_property
    def _flow(self) -> Flow:
        return self._usage.of_parameter(self._argument)

    @cached_property
    def settled(self) -> Type | None:
        """The parameter's type, if its signature or its uses leave no doubt of it."""
        form, type, size = self._declared.form, self._argument.type, self.slot.size
        integer = INTEGERS.get(8 * size)
        if form in (Form.FLOAT, Form.INTEGER, Form.POINTER):
            return {Form.FLOAT: self._declared.type, Form.POINTER: GLOBAL}.get(form, integer)
        if self._struct():
            return None
        if self._is_exact:
            return type
        roles = {use.role for use in self._flow.uses}
        if Role.FLOAT in roles:
            types = {r.type for r in self._flow.uses if r.role is Role.FLOAT}
            types = {each for each in types if each.size == size}
            is_clear = type in types or (len(types) == 1 and roles.isdisjoint(_INTEGER_ROLES))
            return (type if type in types else types.pop()) if is_clear else None
        if Role.ADDRESS in roles and size == GLOBAL.size:
            return GLOBAL
        if roles & _INTEGER_ROLES:
            return integer if type.count == 1 and not self._flow.is_dissected else None
        return self._printed_as()

    def _printed_as(self) -> Type | None:
        """The type that printf's conversions give it. Hexadecimal ones may show any bits."""
        integer, found = INTEGERS[8 * self.slot.size], set[Type]()
        for template, offset in self._usage.printed(self._flow):
            for conversion, arguments in conversions(template):
                codes = {code for at, code in arguments if at == offset}
                if codes and conversion["kind"] not in b"xX":
                    found.add(F64 if "d" in codes else integer)
        return next((t for t in found if len(found) == 1 and t.size == self.slot.size), None)

    def _struct(self) -> str:
        """A description for messages if it is an aggregate, which no one number fills; else ""."""
        slot, type = self.slot, self._argument.type
        if self._declared.form is Form.PACKED:
            return f"is a {self._declared.text}"
        if type is PARAM and (8 * slot.size not in INTEGERS or len(slot.fields) > 1):
            return f"is a struct of {slot.size} bytes"
        return f"holds {type.count}" if type.count > 1 and type.element.kind == "float" else ""

    def check_array(self, dtype: np.dtype[Any]) -> None:
        if self.slot.size != GLOBAL.size:
            return  # which binding reports
        if not (self._is_exact and self._argument.type.kind == "pointer"):
            if self.settled is F64:
                raise InputError(f"{self.name} is an array, but the parameter is an f64")
            if wanted := other_element(
                dtype, self._argument, self.slot, self._declared, self._usage
            ):
                given = "bfloat16" if element_of(dtype) is BF16 else dtype
                raise InputError(
                    f"{self.name} holds {given}, but the kernel takes its elements as"
                    f" {'pointers' if wanted.kind == 'pointer' else wanted}: convert it, or if its"
                    " bytes are meant as they are, pass its .view(numpy.uint8)"
                )
        self.accepted.add(dtype)

    def encode(self, number: float, type: Type) -> bytes:
        if type.kind == "float":
            return _float_bytes(number, type, self.name)
        size = self.slot.size
        if isinstance(number, float) and (number if type.kind == "pointer" else number % 1):
            what = "a pointer" if type.kind == "pointer" else "an integer"
            if self._declared.form not in (Form.INTEGER, Form.POINTER) and size > 1:
                scalar = f"a NumPy scalar, or {number}:f{8 * size} on the command line"
                what += f", as the code uses it; for a float's bits, pass {scalar}"
            raise InputError(f"{self.name} is {number}, but the parameter is {what}")
        bits = 8 * size
        if not -(1 << bits - 1) <= number < 1 << bits:
            raise InputError(f"{self.name} is {number}, which does not fit in {bits} bits")
        return (int(number) % (1 << bits)).to_bytes(size, "little")

    def choose(self, number: float, arrays: Dtypes) -> Type:
        """The type for a number if `settled` is None. Raises if it would be a guess."""
        if what := self._struct():
            raise InputError(f"{self.name} is one number, but the parameter {what}: pass a tuple")
        size, is_float = self.slot.size, isinstance(number, float)
        integer = INTEGERS[8 * size]
        if not self._usage.is_used(self._argument):
            return FLOATS.get(size, integer) if is_float else integer
        if number == 0 and math.copysign(1, number) > 0:  # the same bits in every type
            return integer
        signs = [found for found in (self._hinted(), self._stored_in(arrays)) if found]
        types = set[Type]().union(*signs)
        if len(types) == 1 and (type := types.pop()).size == size:
            # One sign is enough for the number's own kind. To convert it takes both.
            if (type.kind == "float") == is_float or (
                len(signs) == 2 and not self._flow.is_dissected
            ):
                return type
        elif not signs and is_float and size > 2 and number % 1:
            return FLOATS[size]
        elif not signs and not is_float and (isinstance(number, bool) or self._takes_bits()):
            return integer
        raise InputError(_ask_for_a_type(self.name, number, size))

    def _hinted(self) -> set[Type]:
        """The types that its uses and its PTX suggest. Other data in its memory does not count."""
        integer = INTEGERS[8 * self.slot.size]
        shown = [use.type for use in self._flow.uses if use.role is not Role.BITS]
        for evidence in (self.slot.evidence, *(f.evidence for f in self.slot.fields.values())):
            for own in evidence[:1]:
                is_telling = own.type.kind == "float" or own.role in ("definition", "constant")
                shown += [own.type] * (is_telling and not own.nearby)
        shown += [integer] * (self._declared.form is Form.WORD)
        return {type if type.element.kind == "float" else integer for type in shown}

    def _stored_in(self, arrays: Dtypes) -> set[Type]:
        """The element types of the arrays that it may be stored into."""
        found = set()
        for other, dtype in arrays.items():
            writes = self._flow.writes & self._usage.accesses(other._argument)
            if writes and (element := element_of(dtype)):
                sizes = {self.slot.size, *(moved_type(access).element.size for access in writes)}
                if element.kind == "float":
                    found.add(element)
                elif element.size in sizes:
                    found.add(INTEGERS[8 * self.slot.size])
        return found

    def _takes_bits(self) -> bool:
        """Whether it is a byte, or is only tested or masked, or is printed in hexadecimal."""
        flow = self._flow
        is_mask = bool(flow.uses) and not flow.is_stored
        return self.slot.size == 1 or is_mask or any(self._usage.printed(flow))


def _ask_for_a_type(name: str, number: float, size: int) -> str:
    bits, whole = 8 * size, not number % 1
    choices = [(f"float{bits}", f"f{bits}", number)] * (size > 1)
    choices += [(f"int{bits}", f"i{bits}", int(number))] if whole else []
    scalars = " or ".join(f"numpy.{kind}({value})" for kind, _, value in choices)
    words = [f"{value}:{short}" for _, short, value in choices] + [f"{number}:bf16"] * (size == 2)
    how = f" such as {scalars}, or {' or '.join(words)} on the command line" if choices else ""
    return (
        f"{name} is {number}, but neither the code nor a C++ signature settles the type of this"
        f" {size}-byte parameter: pass a NumPy scalar{how}"
    )


def bfloat16(number: float) -> np.generic:
    """NumPy has no such scalar of its own."""
    scalar: np.generic = np.frombuffer(_float_bytes(number, BF16, "an argument"), BFLOAT16)[0]
    return scalar


def _float_bytes(number: float, type: Type, name: str) -> bytes:
    if isinstance(number, float) and type in _FORMATS:
        with suppress(OverflowError):
            return struct.pack(_FORMATS[type], number)
    bits = floats.encode(type, number)  # which rounds a large integer only once
    if math.isinf(floats.decode(type, bits)) and abs(number) != math.inf:
        raise InputError(f"{name} is {number}, which is too large for {type}")
    return bits.to_bytes(type.size, "little")
