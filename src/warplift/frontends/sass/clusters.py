"""Decides whether a kernel can do without knowing its block's place in a cluster.

From sm_90 a shared address holds the block's rank in its top byte, so nearly every kernel reads the
rank. If it only finds the block's own memory with it, the rank is taken to be zero and the
addresses become plain offsets, which is right in a cluster of any size. Otherwise they keep it.
"""

from functools import reduce
from operator import or_
from typing import TypeVar

from warplift.frontends.sass.thread import Thread
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import ZERO, Function, Module, Value
from warplift.ir.identities import is_const
from warplift.ir.op import ops_of
from warplift.ir.ops import CLUSTER, RANK_SHIFT, Cluster, bulk, clusters, tensor_memory
from warplift.ir.types import I32, SHARED

Key = TypeVar("Key")
_REACHING_OUT = frozenset(ops_of(bulk) + ops_of(clusters) + ops_of(tensor_memory))
_VARIABLE_OFFSETS = range(0x400, 1 << 18)
_KEEPING_ADDRESSES = frozenset({ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR})
_TAKING_BYTES = frozenset({ops.FSHL, ops.FSHR, ops.PERMUTE})

# What a value may have made of the rank, as bits. A window has the rank in its top byte.
_Role = int
_NONE, _RANK, _WINDOW, _ADDRESS, _DATA = 0, 1, 2, 4, 8


def shared_address(thread: Thread, word: Value) -> Value:
    """The pointer for an address in a register."""
    kernel, b = thread.kernel, thread.b
    return b.offset(kernel.shared.address, b.add(word, -kernel.cubin.reserved_shared))


def resolve_cluster_rank(module: Module, reserved: int) -> None:
    """Folds the block's rank to zero if it only forms addresses of its own shared memory."""
    values = [value for function in module.functions for value in function.values()]
    ranks = [value for value in values if value.op is CLUSTER and value.attr is Cluster.CTARANK]
    reaches_out = any(map(_may_reach_out, values))
    if reaches_out or (ranks and (module.shared_origin is not None or _is_data(module, ranks))):
        for function in module.functions:
            _rebase_shared_memory(function, reserved)
    elif ranks:
        for rank in ranks:
            assert rank.block is not None
            rank.block.body.remove(rank)
            rank.forward = ZERO
        for function in module.functions:
            function.resolve_operands()


def _may_reach_out(value: Value) -> bool:
    return value.op in _REACHING_OUT or (isinstance(value.attr, ops.Arrival) and value.attr.remote)


def _rebase_shared_memory(function: Function, reserved: int) -> None:
    """Takes the rank out of the shared symbol's address, since the code's offsets hold it.

    The address 0 is left alone: matrix descriptors count from there, and have no rank.
    """
    args = (arg for value in function.values() for arg in value.args)
    symbol = next((arg for arg in args if arg.op is ops.SYMBOL and arg.type is SHARED), None)
    if symbol is None:
        return
    users = [v for v in function.values() if symbol in v.args and v.op is not ops.SPACECAST]
    users = [user for user in users if not is_const(user.args[-1], -reserved)]
    b = Builder(function.blocks[0])
    body, b.block.body = b.block.body, []
    own = b.shl(b.emit(CLUSTER, I32, attr=Cluster.CTARANK), RANK_SHIFT)
    first = b.offset(symbol, b.neg(own))
    b.block.body += body
    for user in users:
        user.args = [first if arg is symbol else arg for arg in user.args]


def _is_data(module: Module, ranks: list[Value]) -> bool:
    """Whether the rank has an effect other than through a shared address."""
    roles = dict.fromkeys(ranks, _RANK)
    returned: dict[tuple[Function, int], _Role] = {}
    known, before = roles.keys(), -1
    while before != (before := sum(roles.values()) + sum(returned.values())):
        for function in module.functions:
            for value in function.values():
                if value.op is ops.RESULT:
                    _note(roles, value, returned.get((value.args[0].callee, value.imm), _NONE))
                elif known.isdisjoint(value.args):
                    continue
                elif value.op is ops.CALL:
                    for parameter, arg in zip(value.callee.arguments, value.args):
                        _note(roles, parameter, roles.get(arg, _NONE))
                elif value.op is ops.RETURN:
                    for number, arg in enumerate(value.args):
                        _note(returned, (function, number), roles.get(arg, _NONE))
                elif value.op.removable:
                    _note(roles, value, _role(value, [roles.get(arg, _NONE) for arg in value.args]))
                elif any(roles.get(arg, _NONE) & ~_ADDRESS for arg in value.args):
                    return True
    return False


def _note(roles: dict[Key, _Role], key: Key, role: _Role) -> None:
    if role:
        roles[key] = roles.get(key, _NONE) | role


def _role(value: Value, operands: list[_Role]) -> _Role:
    op, roles = value.op, reduce(or_, operands)
    if op is ops.PHI or (op is ops.SELECT and not operands[0]):
        return roles
    result, amount = roles & _DATA, _constant(value.args[-1])
    if roles & _RANK:
        shifts = (op, amount) in ((ops.SHL, RANK_SHIFT), (ops.MUL, 1 << RANK_SHIFT))
        result |= _WINDOW if shifts else _DATA
    if roles & _WINDOW:  # ptxas makes an address by adding a variable's offset to it
        offsets = [_constant(arg) for arg, role in zip(value.args, operands) if not role]
        if op is ops.ADD and offsets and offsets[0] in _VARIABLE_OFFSETS:
            result |= _ADDRESS
        elif value.type is not SHARED:
            result |= _WINDOW if op is ops.ADD else _DATA
    if roles & _ADDRESS:  # its value is the compiler's choice, all but the top byte
        if op in _TAKING_BYTES or (op is ops.LSHR and amount >= RANK_SHIFT):
            result |= _DATA
        elif op in _KEEPING_ADDRESSES:
            result |= _ADDRESS
    return result


def _constant(value: Value, depth: int = 3) -> int:
    """A constant's value, or -1. It adds constants, as those of other blocks are not yet folded."""
    if value.op is ops.ADD and depth:
        x, y = (_constant(arg, depth - 1) for arg in value.args)
        return x + y & I32.mask if min(x, y) >= 0 else -1
    return int(value.imm) if value.op is ops.CONST else -1
