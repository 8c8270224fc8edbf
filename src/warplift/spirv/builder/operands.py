"""Turns the arguments of a builder method into words, and notes what they require."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Self, TypeVar

from warplift.spirv import tables
from warplift.spirv.builder.ids import Id, Words
from warplift.spirv.grammar import Operand
from warplift.spirv.literals import SINGLE, WORD, string_words

if TYPE_CHECKING:
    from warplift.spirv.builder.module import Module


@dataclass(frozen=True)
class Choice:
    """An enumerant of a kind in which some take parameters."""

    value: int
    arguments: dict[int, tuple[Any, ...]]  # by the enumerant that they follow

    @classmethod
    def of(cls, value: int, *arguments: Any) -> Self:
        return cls(value, {value: arguments})


class Flags(Choice):
    def __or__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        return type(self)(self.value | other.value, self.arguments | other.arguments)


Chosen = TypeVar("Chosen", bound=Choice)


class Plain:
    """A member of a `Choice` that takes no parameters."""

    def __init__(self, value: int) -> None:
        self._value = value

    def __get__(self, _: object, owner: type[Chosen]) -> Chosen:
        return owner.of(self._value)


def encode(
    module: Module, words: Words, operands: Sequence[Operand], arguments: Sequence[Any]
) -> None:
    """Appends to `words`. Raises ValueError or TypeError on an argument that is wrong."""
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
            _encode_one(module, words, kind, item)


def _encode_one(module: Module, words: Words, kind: str, argument: Any) -> None:
    category = tables.KINDS[kind].category
    if category == "Id":
        if kind != "IdRef" and isinstance(argument, int):
            argument = _enum_constant(module, kind.removeprefix("Id"), argument)
        words.append(own(module, argument))
    elif kind == "LiteralString":
        words += string_words(str.__str__(argument))
    elif kind == "LiteralFloat":
        words.append(SINGLE.encode(argument))
    elif category == "Literal":
        words.append(WORD.encode(operator.index(_not_an_id(argument))))
    elif category == "Composite":
        for base, half in zip(tables.KINDS[kind].bases, argument, strict=True):
            _encode_one(module, words, base, half)
    else:
        _encode_enum(module, words, kind, argument)


def _encode_enum(module: Module, words: Words, kind: str, argument: Any) -> None:
    if not isinstance(argument, Choice | Enum) or type(argument).__name__ != kind:
        raise TypeError(f"expected a member of {kind}, and got {argument!r}")
    words.append(argument.value)
    try:
        enumerants = tables.chosen(kind, argument.value)
    except KeyError as unknown:
        raise ValueError(f"{kind} has no value {unknown}") from None
    for enumerant in enumerants:
        module._requirements.add_operand(kind, enumerant)
        if isinstance(argument, Choice):
            encode(module, words, enumerant.parameters, argument.arguments[enumerant.value])


def _enum_constant(module: Module, kind: str, argument: int) -> Id:
    _encode_enum(module, [], kind, argument)
    return module.constant(module.type_int(32), int(argument))


def _not_an_id(argument: Any) -> Any:
    if isinstance(argument, Id):
        raise TypeError(f"expected a number, and got {argument!r}")
    return argument


def own(module: Module, argument: object) -> Id:
    if not isinstance(argument, Id):
        raise TypeError(f"expected a value, type, block or function, and got {argument!r}")
    if argument.module is not module:
        raise ValueError(f"{argument!r} belongs to another module")
    return argument
