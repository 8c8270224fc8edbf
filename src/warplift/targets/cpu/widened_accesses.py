"""Finds the accesses that a compiler may have made wider than the program's own.

Aligned neighbours are loaded as one vector, with a gap or an end that the program does not read. An
atomic on a half or a byte becomes one on its word. A GPU faults on neither, so such an access may
hang over the end of an array. It then sees zeros there, and is a fault only if it needs or would
change those bytes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from warplift.analysis.demanded_bits import EVERY_BIT, operand_bits
from warplift.ir import cfg, ops
from warplift.ir.core import Function, Value
from warplift.ir.types import I1, I32
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.ops import Memory, Place


class _Use(NamedTuple):
    conditions: frozenset[tuple[Value, bool]]  # it has an effect only if these predicates are so
    bits: int

    def joined(self, other: _Use) -> _Use:
        """ptxas hoists a load out of a condition to merge it, so the surest uses alone count."""
        common, bits = self.conditions & other.conditions, 0
        for use in (self, other):
            bits |= use.bits if use.conditions == common else 0
        return _Use(common, bits)


_ALWAYS = _Use(frozenset(), EVERY_BIT)
_MOST_CONDITIONS = 8  # keeps a long chain of selects linear


def mark_widened(function: Function) -> None:
    """Sets `needed` in the place of each access that may be widened. Memory is lowered already."""
    accesses = [
        value
        for value in function.values()
        if value.op in (cpu.LOAD, cpu.ATOMIC)
        and value.attr_as(Place).memory not in (Memory.LOCAL, Memory.TRUSTED)
    ]
    uses = _demanded_bits(function)
    for load in (value for value in accesses if value.op is cpu.LOAD):
        size, bits = load.type.size, uses.get(load, _ALWAYS).bits
        needed = sum(1 << n for n in range(size) if bits >> 8 * n & 255)
        if size > 1 and load.type.kind != "float" and needed.bit_count() < size:
            load.attr = load.attr_as(Place)._replace(needed=needed)

    words = [value for value in accesses if value.type is I32]
    loaded = {value.args[1] for value in words if value.op is cpu.LOAD}
    atomics = [value.args for value in words if value.op is cpu.ATOMIC]
    swapped = {address for _, address, _, *operands in atomics if len(operands) == 2}
    containing = {args[1] for args in atomics if _is_rounded_down(args[1])} | swapped & loaded
    for value in words:
        if value.args[1] in containing:
            value.attr = value.attr_as(Place)._replace(needed=0)


def _is_rounded_down(address: Value, depth: int = 4) -> bool:
    """Whether it is x & ~2, x & ~3 or x - (x & 3), perhaps from some base."""
    op, args = address.op, address.args
    if op is ops.AND and args[1].op is ops.CONST:
        return ~args[1].imm & I32.mask in (2, 3)
    if op is ops.SUB and args[1].op in (ops.AND, ops.ZEXT):
        low = args[1].args[0] if args[1].op is ops.ZEXT else args[1]
        return low.op is ops.AND and low.args[1].op is ops.CONST and low.args[1].imm in (2, 3)
    through = op in (ops.PACK, ops.ADD, ops.TRUNC, ops.ZEXT) and depth > 0
    return through and any(_is_rounded_down(arg, depth - 1) for arg in args)


def _demanded_bits(function: Function) -> dict[Value, _Use]:
    """In one pass backwards. What a phi does with an operand is taken to need none of it."""
    cfg.sort_blocks(function)
    carried = (arg for block in function.blocks for phi in block.phis for arg in phi.args)
    uses = dict.fromkeys(carried, _ALWAYS._replace(bits=0))
    for block in reversed(function.blocks):
        for value in reversed(block.body):
            use = uses.get(value) if value.op.removable or _only_watches(value) else _ALWAYS
            for arg, new in _operand_uses(value, use) if use else ():
                uses[arg] = uses[arg].joined(new) if arg in uses else new
    return uses


def _only_watches(value: Value) -> bool:
    """The sanitizer's probes see values that the program does not need."""
    name = value.attr_as(cpu.Native).op.name if value.op is cpu.NATIVE else ""
    return name.startswith("sanitizer.") or name == "cpu.mirror"


def _operand_uses(value: Value, use: _Use) -> Iterator[tuple[Value, _Use]]:
    def under(condition: Value, truth: bool, bits: int) -> _Use:
        noted = condition.op is not ops.CONST and len(use.conditions) < _MOST_CONDITIONS
        return _Use(use.conditions | {(condition, truth)} if noted else use.conditions, bits)

    for n, arg in enumerate(value.args):
        if arg.block is None:
            continue
        if value.op is ops.SELECT and n:
            yield arg, under(value.args[0], n == 1, use.bits)
        elif value.op in cpu.ACCESSES and arg.type is not I1:
            yield arg, under(value.args[2], True, EVERY_BIT)
        else:
            yield arg, _Use(use.conditions, operand_bits(value, n, use.bits & value.type.mask))
