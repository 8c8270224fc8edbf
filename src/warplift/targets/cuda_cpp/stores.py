"""Puts neighbouring stores to one array in the order of their offsets, however they were issued."""

from itertools import pairwise

from warplift.ir import ops
from warplift.ir.core import Function, Value
from warplift.ir.types import GENERIC
from warplift.targets.cuda_cpp.addresses import Addresses


def order_stores(function: Function) -> None:
    addresses = Addresses([function])
    for block in function.blocks:
        body, run = list[Value](), list[Value]()
        for value in block.body:
            if run and not _may_pass(run[0], value, addresses):
                body += _in_order(run, addresses)
                run = []
            (run if value.op is ops.STORE and ops.is_plain(value) else body).append(value)
        block.body = body


def _may_pass(store: Value, later: Value, addresses: Addresses) -> bool:
    """Whether the store can wait until after it, or it is another store to the same array."""
    if later.op.pure:
        return True
    if later.op not in (ops.LOAD, ops.STORE) or not ops.is_plain(later):
        return False
    x, y = store.args[0], later.args[0]
    if later.op is ops.LOAD:
        return x.type is not y.type and GENERIC not in (x.type, y.type)
    return addresses.of(x)._replace(offset=0) == addresses.of(y)._replace(offset=0)


def _in_order(stores: list[Value], addresses: Addresses) -> list[Value]:
    def offset(store: Value) -> int:
        return addresses.of(store.args[0]).offset

    ordered = sorted(stores, key=offset)
    overlap = any(offset(x) + x.args[1].type.size > offset(y) for x, y in pairwise(ordered))
    return stores if overlap else ordered
