"""What the generated methods call: the part that modules and blocks have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from warplift.errors import InputError
from warplift.spirv import tables
from warplift.spirv.builder.ids import Id, Type, Value, Words
from warplift.spirv.builder.operands import encode
from warplift.spirv.builder.results import RULES
from warplift.spirv.grammar import Instruction, Operand

if TYPE_CHECKING:
    from warplift.spirv.builder.module import Module

Result = TypeVar("Result", bound=Id)

_INPUTS = {opcode: instruction.inputs for opcode, instruction in tables.BY_OPCODE.items()}


class Emitter(ABC):
    module: Module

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
            encode(self.module, words, operands, arguments)
        except (TypeError, ValueError) as error:
            raise InputError(f"{instruction.name}: {error}") from None
        return words

    def _inputs(self, opcode: int, arguments: Sequence[Any]) -> Words:
        return self._encode(tables.BY_OPCODE[opcode], _INPUTS[opcode], arguments)

    def _statement(self, opcode: int, *arguments: Any) -> None:
        self._place([opcode, *self._inputs(opcode, arguments)])

    def _id(self, opcode: int, *arguments: Any) -> Id:
        return self._define([opcode], self._inputs(opcode, arguments), lambda: Id(self.module))

    def _type(self, opcode: int, *arguments: Any) -> Type:
        def make() -> Type:
            flat = (x for a in arguments for x in (a if isinstance(a, tuple) else [a]))
            return Type(self.module, tables.BY_OPCODE[opcode].name, tuple(flat))

        return self._define([opcode], self._inputs(opcode, arguments), make)

    def _value(self, opcode: int, type: Type | None, *arguments: Any) -> Value:
        inputs = self._inputs(opcode, arguments)
        name = tables.BY_OPCODE[opcode].name
        if type is None and name in RULES:
            try:
                type = RULES[name](*arguments)
            except (AttributeError, TypeError, ValueError) as error:
                raise InputError(f"{name}: cannot tell the result type: {error}") from None
        return self._typed(opcode, type, inputs)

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


_EXTENDED = tables.BY_NAME["OpExtInst"].opcode
_INPUTS[_EXTENDED] = (*_INPUTS[_EXTENDED][:2], Operand("IdRef", quantifier="*"))


class Imported:
    """The instructions of one extended set, for one scope."""

    _name: ClassVar[str]

    def __init__(self, scope: Emitter) -> None:
        self._scope = scope

    def _call(self, number: int, type: Type, *arguments: Any) -> Value:
        scope, instruction = self._scope, tables.extended_instructions(self._name)[number]
        inputs = scope._encode(instruction, instruction.operands, arguments)
        scope.module._requirements.add_extended(instruction)
        return scope._typed(_EXTENDED, type, [scope.module._import(self._name), number, *inputs])
