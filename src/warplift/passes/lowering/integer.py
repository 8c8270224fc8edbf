"""Expansions of the integer ops that come from 32-bit machine code."""

from __future__ import annotations

from functools import reduce

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import ZERO, Value
from warplift.ir.identities import Rules
from warplift.ir.types import I64
from warplift.passes.simplify import expand_chain

INTEGER = Rules({ops.ICMP_CHAIN: (expand_chain,)})


@INTEGER.on(ops.ADD_WIDE)
def _add_wide(b: Builder, value: Value) -> Value:
    return reduce(b.add, [b.resize(term, I64) for term in value.args])


@INTEGER.on(ops.PERMUTE)
def _permute(b: Builder, value: Value) -> Value:
    (low, high, selector), result = value.args, ZERO
    for position in range(4):
        choice = b.lshr(selector, 4 * position)
        word = b.select(b.icmp("eq", b.and_(choice, 4), 0), low, high)
        byte = b.lshr(word, b.shl(b.and_(choice, 3), 3))
        byte = b.select(b.icmp("eq", b.and_(choice, 8), 0), byte, b.ashr(b.shl(byte, 24), 31))
        result = b.or_(result, b.shl(b.and_(byte, 255), 8 * position))
    return result
