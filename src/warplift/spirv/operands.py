"""The operands of the builder's methods: ids, and enumerants that take parameters.

The generated code is written against these and `Emitter`, and knows nothing else of the builder.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from warplift.errors import InputError

# An instruction: its opcode, then its operands. Ids stay objects until the module is written.
Words: TypeAlias = "list[int | Id]"


class Owner(Protocol):
    """What an id needs of the module that it belongs to."""

    def name(self, target: Id, name: str) -> None: ...
    def _next_id(self) -> int: ...
    def _decorate(self, target: Id, decoration: Any) -> None: ...
    def _complete_pointer(self, pointer: ForwardPointer, pointee: Type) -> None: ...


class Emitter(Protocol):
    """What the generated methods call. Each adds an instruction, and returns its result."""

    def _statement(self, opcode: int, *arguments: Any) -> None: ...
    def _id(self, opcode: int, *arguments: Any) -> Id: ...
    def _type(self, opcode: int, *arguments: Any) -> Type: ...
    def _value(self, opcode: int, type: Type | None, *arguments: Any) -> Value: ...
    def _extended(self, set_name: str, number: int, type: Type, *arguments: Any) -> Value: ...


class Id:
    """Anything with an id. Each belongs to one module."""

    __slots__ = ("id", "module")

    def __init__(self, module: Owner) -> None:
        self.module = module
        self.id = module._next_id()

    def __index__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} %{self.id}>"

    def named(self, name: str) -> Self:
        """Gives it a name for debuggers and disassemblers."""
        self.module.name(self, name)
        return self

    def decorated(self, *decorations: Choice) -> Self:
        for decoration in decorations:
            self.module._decorate(self, decoration)
        return self


class Type(Id):
    """`op` is the instruction that declares it, as "OpTypeInt", and `operands` are its operands."""

    __slots__ = ("op", "operands")

    def __init__(self, module: Owner, op: str, operands: tuple[Any, ...]) -> None:
        super().__init__(module)
        self.op, self.operands = op, operands

    def __repr__(self) -> str:
        width = f" {self.operands[0]}" if self.op in ("OpTypeInt", "OpTypeFloat") else ""
        return f"<{self.op}{width} %{self.id}>"


class ForwardPointer(Type):
    """A pointer type that can be used before what it points to is declared."""

    __slots__ = ()

    def point_to(self, pointee: Type) -> None:
        self.module._complete_pointer(self, pointee)


class Value(Id):
    __slots__ = ("type",)

    def __init__(self, module: Owner, type: Type) -> None:
        self.module, self.id, self.type = module, module._next_id(), type


class Forward(Value):
    """Stands for a value that is made later."""

    __slots__ = ("target",)

    def __init__(self, module: Owner, type: Type) -> None:
        self.module, self.id, self.type = module, 0, type
        self.target: Value | None = None

    def bind(self, value: Value) -> None:
        if self.target is not None:
            raise InputError("this forward reference is bound already")
        if isinstance(value, Forward) and (value := value.latest()) is self:
            raise InputError("a forward reference cannot be bound to itself")
        if value.type is not self.type:
            raise InputError(f"a forward reference to {self.type} cannot be a {value.type}")
        self.target, self.id = value, value.id

    def latest(self) -> Value:
        """What it is bound to, which may be a forward reference that is not bound yet."""
        value: Value = self
        while isinstance(value, Forward) and value.target is not None:
            value = value.target
        return value

    def resolved(self) -> Value:
        if isinstance(value := self.latest(), Forward):
            raise InputError(f"a forward reference to {self.type} is used, and is not bound")
        return value

    def __index__(self) -> int:
        return self.resolved().id


class Mutable(ABC):
    """A `Local`, as something to read."""

    @abstractmethod
    def get(self) -> Value:
        """The value that it has at this point of the code."""


# What may stand for a value. A number, or a sequence of them, becomes a constant.
Input: TypeAlias = Value | Mutable | float | Sequence[Any]


class Label(Id):
    """A `Block`, as a place to branch to."""

    __slots__ = ()


class Routine(Id):
    """A `Function`, as something to call."""

    __slots__ = ("type",)
    type: Type


@dataclass(frozen=True)
class Choice:
    """An enumerant of a kind in which some take parameters."""

    value: int
    arguments: dict[int, tuple[Any, ...]]  # by the enumerant that they follow

    @classmethod
    def of(cls, value: int, *arguments: Any) -> Self:
        return cls(value, {value: arguments})

    @property
    def takes_ids(self) -> bool:
        return any(isinstance(argument, Id) for argument in self.arguments[self.value])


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


class Imported:
    """The base of each extended set's class, whose methods add instructions to `scope`."""

    def __init__(self, scope: Emitter) -> None:
        self._scope = scope
