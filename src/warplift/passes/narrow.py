"""Narrows the phis and selects that carry a byte or a half in a whole register."""

from __future__ import annotations

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function, Value, undef
from warplift.ir.types import I32, INTEGERS, Type

_MOVES = (ops.PHI, ops.SELECT)


def narrow_moves(function: Function) -> None:
    widths = {move: bits for move, bits in _bits_needed(function).items() if bits < 32}
    if not widths:
        return
    b = Builder(function.blocks[0])
    # Each move stays for its old users, as the extension of a narrow twin.
    twins = {
        move: Value(move.op, INTEGERS[bits], (), None, move.location)
        for move, bits in widths.items()
    }

    def operands(move: Value) -> list[Value]:
        return [twins.get(arg, arg) for arg in move.args]

    for block in function.blocks:
        b.block, body, block.body = block, block.body, []
        phis, block.phis = block.phis, [twins.get(phi, phi) for phi in block.phis]
        for value in [phi for phi in phis if phi in twins] + body:
            if twin := twins.get(value):
                b.location, twin.block = value.location, block
                twin.args = operands(value)
                if value.op is ops.SELECT:
                    test, *arms = twin.args
                    twin.args = (test, *(_narrowed(b, arm, twin.type) for arm in arms))
                    block.body.append(twin)
                value.forward = b.resize(twin, I32)
            else:
                block.body.append(value)
    for phi in (twin for twin in twins.values() if twin.op is ops.PHI):
        assert phi.block is not None
        args = []
        for b.block, arg in zip(phi.block.preds, phi.args):
            end = b.block.body.pop()
            b.location = arg.location or end.location
            args.append(_narrowed(b, arg, phi.type))
            b.block.body.append(end)
        phi.args = args
    function.resolve_operands()


def _narrowed(b: Builder, value: Value, type: Type) -> Value:
    return undef(type) if value.op is ops.UNDEF else b.resize(value, type)


def _bits_needed(function: Function) -> dict[Value, int]:
    """For each phi and select of a word, how many low bits its users can see."""
    values = list(function.values())
    if not any(v.op is ops.TRUNC and v.args[0].op in _MOVES for v in values if v.type.bits < 32):
        return {}
    needed = {value: 8 for value in values if value.op in _MOVES and value.type is I32}
    for value in values:
        if value not in needed:
            bits = value.type.bits if value.op is ops.TRUNC else 32
            for arg in value.args:
                if needed.get(arg, 32) < bits:
                    needed[arg] = bits
    work = list(needed)
    for move in work:
        for arg in move.args:
            if needed.get(arg, 32) < needed[move]:
                needed[arg] = needed[move]
                work.append(arg)
    return needed
