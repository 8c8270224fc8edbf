"""The things that instructions give and take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, TypeAlias

from warplift.errors import InputError

if TYPE_CHECKING:
    from warplift.spirv.builder.module import Module
    from warplift.spirv.generated.enums import Decoration

# An instruction: its opcode, then its operands. Ids stay objects until the module is written.
Words: TypeAlias = "list[int | Id]"


class Id:
    """Anything with an id. Each belongs to one module."""

    __slots__ = ("id", "module")

    def __init__(self, module: Module) -> None:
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

    def decorated(self, *decorations: Decoration) -> Self:
        for decoration in decorations:
            takes_ids = any(isinstance(a, Id) for a in decoration.arguments[decoration.value])
            (self.module.decorate_id if takes_ids else self.module.decorate)(self, decoration)
        return self


class Type(Id):
    """`op` is the instruction that declares it, as "OpTypeInt", and `operands` are its operands."""

    __slots__ = ("op", "operands")

    def __init__(self, module: Module, op: str, operands: tuple[Any, ...]) -> None:
        super().__init__(module)
        self.op, self.operands = op, operands

    def __repr__(self) -> str:
        return f"<{self.op} %{self.id}>"


class ForwardPointer(Type):
    """A pointer type that can be used before what it points to is declared."""

    __slots__ = ()

    def point_to(self, pointee: Type) -> None:
        self.module._complete_pointer(self, pointee)


class Value(Id):
    __slots__ = ("type",)

    def __init__(self, module: Module, type: Type) -> None:
        self.module, self.id, self.type = module, module._next_id(), type


class Forward(Value):
    """Stands for a value that is made later."""

    __slots__ = ("target",)

    def __init__(self, module: Module, type: Type) -> None:
        self.module, self.id, self.type = module, 0, type
        self.target: Value | None = None

    def bind(self, value: Value) -> None:
        if self.target is not None:
            raise InputError("this forward reference is bound already")
        if isinstance(value, Forward):
            value = value.resolved()
        if value.type is not self.type:
            raise InputError(f"a forward reference to {self.type} cannot be a {value.type}")
        self.target, self.id = value, value.id

    def resolved(self) -> Value:
        if self.target is None:
            raise InputError(f"a forward reference to {self.type} is used, and is not bound")
        return self.target

    def __index__(self) -> int:
        return self.resolved().id


class Label(Id):
    """A `Block`, as a place to branch to."""

    __slots__ = ()


class Routine(Id):
    """A `Function`, as something to call."""

    __slots__ = ("type",)
    type: Type
