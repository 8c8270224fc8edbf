"""The declaration of an op, which drives the builder, the verifier and the text form.

A signature reads `operands -> result`. A lower-case word is that exact type. A capital letter is a
type variable: I and J are integers, F and G floats or vectors of floats, P and Q pointers, T and U
anything. A final `...` repeats the operand before it, and `*` is operands of mixed types.

An op's attribute is an `Option`, a frozen record, a number, a type, or something that the IR names.
"""

from __future__ import annotations

from enum import StrEnum
from types import ModuleType, NoneType
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, overload

if TYPE_CHECKING:  # so that a plain `Op` is any op
    import typing_extensions

    A = typing_extensions.TypeVar("A", default=Any)
else:
    A = TypeVar("A")

# pure:       a function of its operands
# reads:      may be deleted when unused, but not moved or merged
# writes:     must stay
# terminator: ends a block
Effect = Literal["pure", "reads", "writes", "terminator"]


class Option(StrEnum):
    """One of a few choices. Its value is its word in the text form."""

    __repr__ = str.__repr__

    @classmethod
    def spelled(cls, **words: str) -> dict[str, Self]:
        """The choices by the words that an instruction set has for them."""
        return {word: cls(value) for word, value in words.items()}


class Op(Generic[A]):
    @overload
    def __init__(self: Op[None], name: str, signature: str, doc: str, effect: Effect = ...): ...
    @overload
    def __init__(
        self, name: str, signature: str, doc: str, effect: Effect = ..., *, attr: type[A]
    ): ...
    def __init__(
        self, name: str, signature: str, doc: str, effect: Effect = "pure", attr: type = NoneType
    ) -> None:
        operands, _, self.result = signature.partition("-> ")
        self.name = name
        self.operands = tuple(operands.split())
        self.doc = doc
        self.effect = effect
        self.pure = effect == "pure"
        self.removable = effect in ("pure", "reads")
        self.attribute = attr
        self.commutative = False
        OPS[name] = self

    def __repr__(self) -> str:
        return self.name


def commutative(op: Op[A]) -> Op[A]:
    op.commutative = True
    return op


def ops_of(family: ModuleType) -> list[Op]:
    """Those that a file of `ops/` declares."""
    return [op for op in vars(family).values() if isinstance(op, Op)]


OPS: dict[str, Op] = {}
