"""Addresses as a root and a sum of scaled indices, so that an access can be written as `a[i]`."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.builder import index_type
from warplift.ir.core import Function, Value, signed, signed_value
from warplift.ir.types import GENERIC, GLOBAL, PARAM, Type

_MOST_TERMS, _MOST_TERMS_OF_POINTER = 4, 2
_LARGEST_FACTOR = 1 << 16


class Address(NamedTuple):
    root: Value
    offset: int = 0  # in bytes
    terms: tuple[tuple[Value, int], ...] = ()  # each index, and the bytes of its step

    def is_multiple_of(self, size: int) -> bool:
        return size > 0 and not any(n % size for n in (self.offset, *(n for _, n in self.terms)))


def is_object(root: Value) -> bool:
    """Whether it is the start of memory that the file declares: a variable, a struct or a stack."""
    is_struct = root.op is ops.ARGUMENT and root.type is PARAM and root.slot is not None
    return is_struct or root.op is ops.SYMBOL or root.op is ops.FRAME


def _is_step(value: Value) -> bool:
    if value.op is ops.SPACECAST:
        return {value.type, value.args[0].type} == {GLOBAL, GENERIC}
    return value.op is ops.ELEMENT


class Addresses:
    """A *folded* address is written out at each use. Any other is a pointer like any value."""

    def __init__(self, functions: list[Function]) -> None:
        self.steps: dict[Value, Address] = {}
        self.folded: set[Value] = set()
        users = defaultdict(list)
        values = [value for function in functions for value in function.values()]
        for value in values:
            for arg in value.args:
                if _is_step(arg):
                    users[arg].append(value)
        for value in filter(_is_step, values):
            self.steps[value] = self._extended(value)
            if _is_worth_folding(value, self.steps[value], users[value]):
                self.folded.add(value)

    def of(self, pointer: Value) -> Address:
        return self.steps[pointer] if pointer in self.folded else Address(pointer)

    def _extended(self, step: Value) -> Address:
        root, offset, terms = self.of(step.args[0])
        if step.op is ops.ELEMENT:
            index, size = _scaled_index(step)
            if index.op is ops.CONST:
                width = index_type(step.type)
                offset = signed(offset + signed_value(index) * size & width.mask, width.bits)
            else:
                terms = tuple((dict(terms) | {index: dict(terms).get(index, 0) + size}).items())
        return Address(root, offset, terms)


def _scaled_index(step: Value) -> tuple[Value, int]:
    """With a constant factor of the index taken into the size, which then divides more types."""
    index, size = step.args[1], step.attr_as(Type).size
    is_product = index.op in (ops.MUL, ops.SHL) and index.args[1].op is ops.CONST
    if is_product and index.type is index_type(step.type) and index.args[0].op is not ops.CONST:
        number = index.args[1].imm
        factor = number if index.op is ops.MUL else 1 << min(number, _LARGEST_FACTOR.bit_length())
        if 0 < factor <= _LARGEST_FACTOR:
            return index.args[0], size * factor
    return index, size


def _is_worth_folding(step: Value, address: Address, users: list[Value]) -> bool:
    if any(user.op is ops.PHI for user in users):
        return False
    indexing = [u for u in users if u.op is ops.ELEMENT and u.args[1].op is not ops.CONST]
    indexing = [user for user in indexing if _scaled_index(user)[0] not in dict(address.terms)]
    terms = len(address.terms)
    if is_object(address.root):
        return terms < _MOST_TERMS or not indexing
    if terms >= _MOST_TERMS_OF_POINTER:
        return len(users) == 1 and not indexing
    return not terms or (len(indexing) < 2 and all(u.block is step.block for u in indexing))
