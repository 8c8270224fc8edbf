"""Encodes the arguments of builder methods as instructions, for both modules and blocks."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Protocol, TypeVar

from warplift.errors import InputError
from warplift.spirv import tables
from warplift.spirv.builder.numbers import Constants, with_constants
from warplift.spirv.builder.requirements import Requirements
from warplift.spirv.builder.results import RULES
from warplift.spirv.grammar import Instruction, Operand
from warplift.spirv.literals import SINGLE, WORD, string_words
from warplift.spirv.operands import Choice, Emitter, Id, Input, Owner, Type, Value, Words

Result = TypeVar("Result", bound=Id)

_INPUTS = {opcode: instruction.inputs for opcode, instruction in tables.BY_OPCODE.items()}
_EXTENDED = tables.BY_NAME["OpExtInst"].opcode
_INPUTS[_EXTENDED] = (*_INPUTS[_EXTENDED][:2], Operand("IdRef", quantifier="*"))


class Parent(Owner, Constants, Protocol):
    """What functions, blocks and their instructions need of the module."""

    _requirements: Requirements

    def type_void(self) -> Type: ...
    def _import(self, set_name: str) -> Id: ...
    def _number(self, type: Type, value: float) -> list[int]: ...
    def _inputs(self, opcode: int, arguments: Sequence[Any]) -> Words: ...
    def _variable_inputs(self, pointer_type: Type, initializer: Input | None) -> Words: ...


class Encoder(Emitter):
    module: Parent
    _returns: Type | None = None  # in a function, the type of its result

    @abstractmethod
    def _place(self, words: Words) -> None:
        """Adds an instruction that has no result."""

    @abstractmethod
    def _define(self, head: Words, inputs: Words, make: Callable[[], Result]) -> Result:
        """Adds an instruction whose result goes between `head` and `inputs`."""

    def _encode(
        self, instruction: Instruction, operands: Sequence[Operand], arguments: Sequence[Any]
    ) -> Words:
        words: Words = []
        try:
            _append(self.module, words, operands, arguments)
        except (TypeError, ValueError) as error:
            raise InputError(f"{instruction.name}: {error}") from None
        return words

    def _inputs(self, opcode: int, arguments: Sequence[Any]) -> Words:
        return self._encode(tables.BY_OPCODE[opcode], _INPUTS[opcode], arguments)

    def _settled(self, opcode: int, type: Type | None, arguments: Sequence[Any]) -> Sequence[Any]:
        """The arguments, with values in place of numbers and locals."""
        operands = _INPUTS[opcode]
        for operand, argument in zip(operands, arguments):
            if isinstance(argument, Id) or (operand.quantifier == "*" and not argument):
                continue
            if operand.kind == "IdRef":
                name = tables.BY_OPCODE[opcode].name
                known = None if type is None else self._own_type(name, type)
                return with_constants(self.module, name, operands, arguments, known)
        return arguments

    def _statement(self, opcode: int, *given: Any) -> None:
        arguments = self._settled(opcode, self._returns, given)
        self._place([opcode, *self._inputs(opcode, arguments)])

    def _id(self, opcode: int, *arguments: Any) -> Id:
        return self._define([opcode], self._inputs(opcode, arguments), lambda: Id(self.module))

    def _type(self, opcode: int, *arguments: Any) -> Type:
        def make() -> Type:
            flat = (x for a in arguments for x in (a if isinstance(a, tuple) else [a]))
            return Type(self.module, tables.BY_OPCODE[opcode].name, tuple(flat))

        return self._define([opcode], self._inputs(opcode, arguments), make)

    def _value(self, opcode: int, type: Type | None, *given: Any) -> Value:
        arguments = self._settled(opcode, type, given)
        inputs = self._inputs(opcode, arguments)
        name = tables.BY_OPCODE[opcode].name
        if type is None and name in RULES:
            try:
                type = RULES[name](self.module, *arguments)
            except (AttributeError, TypeError, ValueError) as error:
                raise InputError(f"{name}: cannot tell the result type: {error}") from None
        return self._typed(opcode, type, inputs)

    def _extended(self, set_name: str, number: int, type: Type, *given: Any) -> Value:
        instruction = tables.extended_instructions(set_name)[number]
        name, operands = instruction.name, instruction.operands
        arguments: Sequence[Any] = given
        if not all(isinstance(argument, Id) for argument in given):
            known = self._own_type(name, type)
            arguments = with_constants(self.module, name, operands, given, known, set_name)
        inputs = self._encode(instruction, operands, arguments)
        self.module._requirements.add_extended(instruction)
        return self._typed(_EXTENDED, type, [self.module._import(set_name), number, *inputs])

    def _typed(self, opcode: int, type: Type | None, inputs: Words) -> Value:
        known = self._own_type(tables.BY_OPCODE[opcode].name, type)
        return self._define([opcode, known], inputs, lambda: Value(self.module, known))

    def _own_type(self, user: str, type: object) -> Type:
        if not isinstance(type, Type) or type.module is not self.module:
            raise InputError(f"{user}: expected a type of this module, and got {type!r}")
        return type

    def ext_inst(self, result_type: Type, set_name: str, number: int, *operands: Id) -> Value:
        """OpExtInst, for a set that is not in the grammar."""
        imported = self.module._import(set_name)
        return self._value(_EXTENDED, result_type, imported, number, operands)

    def ext_inst_with_forward_refs_khr(
        self, result_type: Type, set_name: str, number: int, *operands: Id
    ) -> Value:
        opcode = tables.BY_NAME["OpExtInstWithForwardRefsKHR"].opcode
        return self._value(opcode, result_type, self.module._import(set_name), number, operands)


def _append(
    module: Parent, words: Words, operands: Sequence[Operand], arguments: Sequence[Any]
) -> None:
    """Raises ValueError or TypeError on an argument that is wrong."""
    omitted = False
    for (kind, name, quantifier), argument in zip(operands, arguments):
        if kind == "IdRef" and isinstance(argument, Id) and argument.module is module:
            if not omitted:
                words.append(argument)
                continue
        if argument is None and quantifier:
            omitted = True
            continue
        for item in argument if quantifier == "*" else (argument,):
            if omitted:
                raise ValueError(f"{name or kind} cannot follow an operand that is left out")
            _append_one(module, words, kind, item)


def _append_one(module: Parent, words: Words, kind: str, argument: Any) -> None:
    category = tables.KINDS[kind].category
    if category == "Id":
        if kind != "IdRef" and isinstance(argument, int):
            _append_enum(module, [], kind.removeprefix("Id"), argument)
            argument = module.constant(module.type_int(32), int(argument))
        if not isinstance(argument, Id):
            raise TypeError(f"expected a value, type, block or function, and got {argument!r}")
        if argument.module is not module:
            raise ValueError(f"{argument!r} belongs to another module")
        words.append(argument)
    elif kind == "LiteralString":
        words += string_words(str.__str__(argument))
    elif kind == "LiteralFloat":
        words.append(SINGLE.encode(argument))
    elif category == "Literal":
        if isinstance(argument, Id):
            raise TypeError(f"expected a number, and got {argument!r}")
        words.append(WORD.encode(operator.index(argument)))
    elif category == "Composite":
        for base, half in zip(tables.KINDS[kind].bases, argument, strict=True):
            _append_one(module, words, base, half)
    else:
        _append_enum(module, words, kind, argument)


def _append_enum(module: Parent, words: Words, kind: str, argument: Any) -> None:
    if not isinstance(argument, Choice | Enum) or type(argument).__name__ != kind:
        raise TypeError(f"expected a member of {kind}, and got {argument!r}")
    words.append(argument.value)
    try:
        enumerants = tables.chosen(kind, argument.value)
    except KeyError as unknown:
        raise ValueError(f"{kind} has no value {unknown}") from None
    for enumerant in enumerants:
        if kind != "Capability":  # as an operand it only names a capability
            module._requirements.add(enumerant.name, enumerant.needs)
        if isinstance(argument, Choice):
            _append(module, words, enumerant.parameters, argument.arguments[enumerant.value])
