"""Turns offsets in bytes into indices of elements."""

from __future__ import annotations

from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import Function, Value, const, signed_value
from warplift.ir.ops import CONST
from warplift.ir.types import I8, Type
from warplift.passes.rewrite import rewrite

_MAX_DEPTH = 3


def use_elements(function: Function, elements: dict[Value, Type]) -> None:
    def scale(b: Builder, value: Value) -> Value | None:
        element = elements.pop(value, None)
        if element is None or value.attr is not I8:
            return None
        address, offset = value.args
        offset, fixed = _without_constant(b, offset)
        for part in (offset, const(offset.type, fixed)):
            unit = next(t for t in (element, element.element, I8) if is_divisible(part, t.size))
            address = b.offset(address, divided(b, part, unit.size), unit)
        return address

    rewrite(function, IDENTITIES.then(Rules({ops.ELEMENT: (scale,)})))


def _without_constant(b: Builder, offset: Value, depth: int = _MAX_DEPTH) -> tuple[Value, int]:
    """Splits a constant off an offset, so that neighbouring accesses share the rest."""
    if offset.op is CONST:
        return const(offset.type, 0), offset.imm
    if offset.op is not ops.ADD or not depth:
        return offset, 0
    (x, first), (y, second) = (_without_constant(b, arg, depth - 1) for arg in offset.args)
    return (b.add(x, y), first + second) if first or second else (offset, 0)


def _factor(value: Value) -> int:
    if value.op is CONST:
        return signed_value(value)
    if value.op is ops.MUL and value.args[1].op is CONST:
        return signed_value(value.args[1])
    if value.op is ops.SHL and value.args[1].op is CONST and value.args[1].imm < value.type.bits:
        return 1 << value.args[1].imm
    return 1


def is_divisible(value: Value, size: int, depth: int = _MAX_DEPTH) -> bool:
    if (value.op is ops.ADD or value.op is ops.SUB) and depth and size > 1:
        return all(is_divisible(arg, size, depth - 1) for arg in value.args)
    return _factor(value) % size == 0


def divided(b: Builder, value: Value, size: int) -> Value:
    if size == 1:
        return value
    if value.op is ops.ADD or value.op is ops.SUB:
        return b.binary(value.op, *(divided(b, arg, size) for arg in value.args))
    quotient = _factor(value) // size
    if value.op is CONST:
        return const(value.type, quotient)
    if value.op is ops.SHL:
        return b.shl(value.args[0], quotient.bit_length() - 1)
    return b.mul(value.args[0], quotient)
