"""Typed views of raw memory, for code that the builder writes.

    class Node(Struct):
        count = Field("i32")

With that, `node.count` emits a load, and `node.count = 0` a store.
"""

from __future__ import annotations

from functools import cache
from typing import ClassVar, Generic, TypeVar

import numpy as np

from warplift.targets.cpu.abi import aligned
from warplift.targets.cpu.native.builder import Expr, Operand

_CODES = {"i1": "u1", "i32": "u4", "i64": "u8", "ptr": "u8"}


class Struct:
    """The memory at a pointer. Fields lie in the order of their declaration, and are aligned."""

    SIZE: ClassVar[int] = 0
    FIELDS: ClassVar[tuple[_Member, ...]] = ()

    def __init__(self, pointer: Expr) -> None:
        self.pointer, self.code = pointer, pointer.code

    def address_of(self, name: str) -> Expr:
        return self.pointer + next(each.offset for each in self.FIELDS if each.name == name)

    @classmethod
    @cache
    def dtype(cls) -> np.dtype[np.void]:
        """The same layout, for Python."""
        fields = [(x.name, _CODES[x.type], x.shape) for x in cls.FIELDS]
        return np.dtype(fields, align=True)


def _size_of(type: str) -> int:
    return int(_CODES[type][1])


def _put(place: Expr, type: str, item: Operand) -> None:
    item = item if isinstance(item, Expr) else place.code.const(type, item)
    assert item.type == type, f"{item.type} for {type}"
    place.store(item)


class _Member:
    def __init__(self, type: str, shape: tuple[int, ...] = ()) -> None:
        self.type, self.shape = type, shape

    def __set_name__(self, owner: type[Struct], name: str) -> None:
        self.name, self.offset = name, aligned(owner.SIZE, _size_of(self.type))
        owner.SIZE = self.offset + _size_of(self.type) * (self.shape or (1,))[0]
        owner.FIELDS += (self,)


class Field(_Member):
    def __get__(self, struct: Struct, _: object = None) -> Expr:
        return (struct.pointer + self.offset).load(self.type)

    def __set__(self, struct: Struct, item: Operand) -> None:
        _put(struct.pointer + self.offset, self.type, item)


class Elements:
    """An array of numbers or pointers."""

    def __init__(self, pointer: Expr, type: str) -> None:
        self.pointer, self.type = pointer, type

    def address_of(self, index: Operand) -> Expr:
        return self.pointer + index * _size_of(self.type)

    def __getitem__(self, index: Operand) -> Expr:
        return self.address_of(index).load(self.type)

    def __setitem__(self, index: Operand, item: Operand) -> None:
        _put(self.address_of(index), self.type, item)


class Array(_Member):
    def __init__(self, type: str, count: int) -> None:
        super().__init__(type, (count,))

    def __get__(self, struct: Struct, _: object = None) -> Elements:
        return Elements(struct.pointer + self.offset, self.type)


_Target = TypeVar("_Target", bound=Struct)


class Link(_Member, Generic[_Target]):
    """A pointer to a struct, or to the first of several."""

    def __init__(self, target: type[_Target]) -> None:
        super().__init__("ptr")
        self.target = target

    def __get__(self, struct: Struct, _: object = None) -> _Target:
        return self.target((struct.pointer + self.offset).load("ptr"))

    def __set__(self, struct: Struct, item: _Target) -> None:
        (struct.pointer + self.offset).store(item.pointer)


def nth(first: _Target, index: Operand, size: Operand = 0) -> _Target:
    """Of structs that lie side by side. Each takes `size` bytes, if that is more than it has."""
    step = size if isinstance(size, Expr) or size else aligned(first.SIZE, 8)
    return type(first)(first.pointer + index * step)
