"""Classifies memory accesses and the data that they move."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from warplift.ir import ops
from warplift.ir.core import Value, signed_value
from warplift.ir.ops import Atomic, Operation
from warplift.ir.types import I8, I16, Type

STORES = (ops.STORE, ops.STORE_MATRIX)
_DIRECT = frozenset({ops.LOAD, ops.READ, ops.ATOMIC, ops.CMPXCHG, *STORES})
_HALVES = {0x10, 0x32, 0x54, 0x76}  # as a permutation selects them
_MASKS = {I8.mask: I8, I16.mask: I16}


def is_matrix_word(value: Value) -> bool:
    return value.op is ops.OUTPUT and value.args[0].op is ops.LOAD_MATRIX


def find_addresses(values: Iterable[Value]) -> dict[Value, Value]:
    """Each access, with its address."""
    return {
        value: value.args[0] if value.op in _DIRECT else value.args[0].args[0]
        for value in values
        if value.op in _DIRECT or (value.op is ops.OUTPUT and is_matrix_word(value))
    }


def base_and_offset(address: Value) -> tuple[Value, int]:
    offset = 0
    while address.op is ops.ELEMENT or address.op is ops.SPACECAST:
        if address.op is ops.ELEMENT:
            if address.args[1].op is not ops.CONST:
                break
            offset += signed_value(address.args[1]) * address.attr_as(Type).size
        address = address.args[0]
    return address, offset


def moved_type(value: Value) -> Type:
    return value.args[1].type if value.op in STORES else value.type


def only_moves(access: Value) -> bool:
    """Whether it is an atomic that swaps its operand in, and so does not care about its type."""
    is_swap = access.op is ops.ATOMIC and access.attr_as(Atomic).operation is Operation.XCHG
    return is_swap or access.op is ops.CMPXCHG


def part_taken(user: Value) -> Type | None:
    """i8 or i16, if `user` depends only on that low part of its first operand."""
    if user.op is ops.TRUNC and user.type in (I8, I16):
        return user.type
    if user.op is ops.AND and user.args[1].op is ops.CONST:
        return _MASKS.get(user.args[1].imm)
    return None


def _assembled_from(word: Value) -> Type | None:
    """i8 or i16, if permutes put the word together from elements of that type."""
    if word.op is ops.VECTOR:
        return _assembled_from(word.args[0])
    if word.op is not ops.PERMUTE or word.args[2].op is not ops.CONST:
        return None
    low, high, selector = word.args
    if low is high or ops.CONST in (low.op, high.op):  # it only reorders one word
        return None
    if ops.PERMUTE in (low.op, high.op):
        return I8
    return I16 if {selector.imm & 255, selector.imm >> 8} <= _HALVES else None


def packed_elements(accesses: Collection[Value], values: Iterable[Value]) -> dict[Value, Type]:
    """The accesses whose words are packed bytes or halves, each with the type of those."""
    found = _cut_into({access for access in accesses if access.op is ops.LOAD}, values)
    for access in accesses:
        if access.op is ops.STORE and (part := _assembled_from(access.args[1])):
            found[access] = part
    return found


def _cut_into(loads: Collection[Value], values: Iterable[Value]) -> dict[Value, Type]:
    """The loads whose words are only ever cut into bytes, or only into halves."""
    parts: dict[Value, list[Type | None]] = defaultdict(list)
    for user in values if loads else ():
        for arg in user.args:
            load = arg.args[0] if arg.op is ops.EXTRACT else arg
            if load not in loads or user.op is ops.EXTRACT:
                continue
            if user.op is not ops.LSHR or user.args[1].op is not ops.CONST:
                parts[load].append(part_taken(user))
            elif user.args[1].imm != 16:  # which leads to a byte or to a half
                parts[load].append(I8 if user.args[1].imm in (8, 24) else None)
    return {load: seen[0] for load, seen in parts.items() if seen[0] and len(set(seen)) == 1}
