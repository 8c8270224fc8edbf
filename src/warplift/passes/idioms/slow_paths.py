"""IEEE division, reciprocal and square root.

ptxas writes a few steps of Newton's method, and a range test that leads the operands they would get
wrong to a subroutine. The subroutine's name says which operation the two paths make together; the
last step of the short path says on what.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from warplift.ir import ops
from warplift.ir.builder import NEAREST, Builder, float_const
from warplift.ir.core import Value
from warplift.ir.ops import FloatMode
from warplift.ir.types import F32, F64
from warplift.passes.idioms.diamonds import Diamond, diamond_around

_ROUTINE = re.compile(
    r"\$__cuda_sm\w\w_(?P<operation>div|rcp|sqrt|dblrcp|dsqrt)_rn_(?:noftz_|(?P<ftz>ftz_))?"
    r"(?:f32_slowpath|f64_full|slowpath_v3|f64_mediumpath_v1)(?:_\d+)?$"
)
Signed = tuple[Value, bool]  # and whether it is negated


def bypass_slow_path(call: Value) -> Diamond | None:
    """Have both paths give the plain operation. The call is left, with those results unused."""
    routine = _ROUTINE.search(call.attr.name)
    assert call.block is not None
    diamond = diamond_around(call.block) if routine else None
    if routine is None or diamond is None:
        return None
    head, slow, fast = diamond.head, call.block, diamond.other(call.block)
    if not all(value.op.pure for value in diamond.contents(fast)):
        return None
    branch, b, found = head.body.pop(), Builder(head), False
    for phi in diamond.join.phis:
        result, word = diamond.incoming(phi, slow), diamond.incoming(phi, fast)
        if result.op is not ops.RESULT or result.args[0] is not call:
            continue
        bits = word.args[0] if word.op is ops.TRUNC or word.op is ops.HIGH else word
        if bits.op is not ops.BITCAST:
            continue
        b.location = bits.args[0].location
        if plain := _operation(b, bits.args[0], routine["operation"], bool(routine["ftz"])):
            plain = b.bits(plain) if word is bits else b.emit(word.op, word.type, b.bits(plain))
            phi.args = [
                plain if source in diamond.arms else arg
                for arg, source in zip(phi.args, diamond.join.preds)
            ]
            found = True
    head.body.append(branch)
    return diamond if found else None


def _operation(b: Builder, last_step: Value, name: str, ftz: bool) -> Value | None:
    def operand(term: Signed) -> Value:
        x = _hoisted(b, term[0])
        x = b.unary(ops.FNEG, x) if term[1] else x
        return b.unary(ops.FLUSH, x) if ftz else x

    for top, bottom, estimate in _corrections(last_step):
        if name.endswith("sqrt"):
            if bottom == estimate:
                return b.unary(ops.SQRT, operand(top))
        elif name == "div" or top[0] is float_const(last_step.type, -1 if top[1] else 1):
            quotient = b.binary(ops.FDIV, operand(top), operand(bottom))
            return b.unary(ops.FLUSH, quotient) if ftz else quotient
    return None


def _corrections(step: Value) -> Iterator[tuple[Signed, Signed, Signed]]:
    """Readings of `step` as estimate + (top - bottom * estimate) * factor."""
    if step.op is not ops.FMA or step.attr != NEAREST or step.type not in (F32, F64):
        return
    estimate = _signed(step.args[2])
    for operand in step.args[:2]:
        residual, negated = _signed(operand, may_flush=True)
        if residual.op is not ops.FMA:
            continue
        x, y, top = (_signed(arg) for arg in residual.args)
        for (bottom, sign), (same, other_sign) in ((x, y), (y, x)):
            if same is estimate[0]:
                is_added = sign ^ other_sign ^ estimate[1] == negated
                yield (top[0], top[1] ^ negated), (bottom, is_added), estimate


def _signed(value: Value, may_flush: bool = False) -> Signed:
    """Adding -0 is how machine code negates a float into a register."""
    value, negated = value.resolved(), False
    while value.op is ops.FNEG or (
        value.op is ops.FADD
        and value.args[1] is float_const(value.type, -0.0)
        and value.attr in (NEAREST, FloatMode(ftz=may_flush))
    ):
        value, negated = value.args[0].resolved(), negated ^ (value.op is ops.FNEG)
    return value, negated


def _hoisted(b: Builder, value: Value) -> Value:
    """An operand may have been put together in the short path, after the builder's block."""
    if value.block is None or value.block.preds != [b.block]:
        return value
    return b.emit(value.op, value.type, *(_hoisted(b, x) for x in value.args), attr=value.attr)
