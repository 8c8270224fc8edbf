"""Decides whether a kernel can do without knowing its block's place in a cluster.

From sm_90 a shared address holds the block's rank in its top byte, so nearly every kernel reads the
rank. If it only finds the block's own memory with it, the rank is taken to be zero and the
addresses become plain offsets, which is right in a cluster of any size. Otherwise they keep it.
"""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, TypeVar

from warplift.ir import ops
from warplift.ir.asynchronous import CLUSTER
from warplift.ir.builder import Builder
from warplift.ir.core import ZERO, Function, Module, Value
from warplift.ir.identities import is_const
from warplift.ir.types import I32, LOCAL, SHARED

if TYPE_CHECKING:
    from warplift.sass.thread import Thread

Key = TypeVar("Key")
CLUSTERS = "thread-block clusters"  # the feature of the instructions that reach other blocks
RANK = "cluster_ctarank"
_RANK_SHIFT = 24
_KEEPING_ADDRESSES = frozenset({
    ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR, ops.ADD_WIDE, ops.TRUNC,
})  # fmt: skip


class _Role(IntEnum):
    """What a value makes of the rank."""

    RANK = 1
    ADDRESS = 2
    DATA = 3


def shared_address(thread: Thread, word: Value) -> Value:
    """The pointer for an address in a register."""
    kernel, b = thread.kernel, thread.b
    return b.offset(kernel.shared.address, b.add(word, -kernel.data.cubin.reserved_shared))


def settle_rank(module: Module) -> None:
    values = [value for function in module.functions for value in function.values()]
    ranks = [value for value in values if value.op is CLUSTER and value.attr == RANK]
    reaches_out = any(v.op is ops.ASSEMBLY and v.attr.feature == CLUSTERS for v in values)
    if reaches_out or (ranks and (module.shared_origin is not None or _is_data(module, ranks))):
        for function in module.functions:
            _count_from_first_block(function)
    elif ranks:
        for rank in ranks:
            assert rank.block is not None
            rank.block.body.remove(rank)
            rank.forward = ZERO
        for function in module.functions:
            function.resolve_operands()


def _count_from_first_block(function: Function) -> None:
    """The symbol's own address has the rank in it too, and one of the two must go."""
    args = (arg for value in function.values() for arg in value.args)
    symbol = next((arg for arg in args if arg.op is ops.SYMBOL and arg.type is SHARED), None)
    if symbol is None:
        return
    users = [v for v in function.values() if symbol in v.args and v.op is not ops.SPACECAST]
    b = Builder(function.blocks[0])
    body, b.block.body = b.block.body, []
    own = b.shl(b.emit(CLUSTER, I32, attr=RANK), _RANK_SHIFT)
    first = b.offset(symbol, b.neg(own))
    b.block.body += body
    for user in users:
        user.args = [first if arg is symbol else arg for arg in user.args]


def _is_data(module: Module, ranks: list[Value]) -> bool:
    """Whether the rank has an effect other than through a shared address."""
    roles = dict.fromkeys(ranks, _Role.RANK)
    returned: dict[tuple[Function, int], _Role] = {}
    known, before = roles.keys(), -1
    while before != (before := sum(roles.values()) + sum(returned.values())):
        for function in module.functions:
            for value in function.values():
                if value.op is ops.RESULT:
                    _note(roles, value, returned.get((value.args[0].attr, value.attr)))
                elif known.isdisjoint(value.args):
                    continue
                elif value.op is ops.CALL:
                    for parameter, arg in zip(value.attr.arguments, value.args):
                        _note(roles, parameter, roles.get(arg))
                elif value.op is ops.RETURN:
                    for number, arg in enumerate(value.args):
                        _note(returned, (function, number), roles.get(arg))
                elif value.op.removable:
                    _note(roles, value, _role(value, [roles.get(arg) for arg in value.args]))
                elif not _spills_address(value, roles):
                    return True
    return False


def _note(roles: dict[Key, _Role], key: Key, role: _Role | None) -> None:
    if role:
        roles[key] = role if roles.get(key, role) is role else _Role.DATA


def _spills_address(value: Value, roles: dict[Value, _Role]) -> bool:
    if value.op is not ops.STORE or value.args[0].type is not LOCAL:
        return False
    return [roles.get(arg) for arg in value.args] == [None, _Role.ADDRESS, None]


def _role(value: Value, operands: list[_Role | None]) -> _Role | None:
    op, last, roles = value.op, value.args[-1], set(filter(None, operands))
    if len(roles) > 1 or (op is ops.SELECT and operands[0]):
        return _Role.DATA
    (role,) = roles
    if role is _Role.DATA or op is ops.PHI or op is ops.SELECT:
        return role
    if role is _Role.RANK:
        shifts = op is ops.SHL and is_const(last, _RANK_SHIFT)
        scales = op is ops.MUL and is_const(last, 1 << _RANK_SHIFT)
        return _Role.ADDRESS if shifts or scales else _Role.DATA
    masks = op is ops.AND and last.op is ops.CONST and last.attr < 1 << _RANK_SHIFT
    if masks or value.type is SHARED or (op is ops.ICMP and all(operands)):
        return None
    return _Role.ADDRESS if op in _KEEPING_ADDRESSES else _Role.DATA
