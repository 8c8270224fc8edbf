"""Keeps what a division says about its lanes, which its lowering would hide from `shapes.py`.

In `i / width` and `i % width`, neighbouring lanes mostly share the quotient.
"""

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function, Value
from warplift.ir.op import Op

QUOTIENT = Op("cpu.quotient", "I I I -> I", "Its first operand, the quotient of the others.")
REMAINDER = Op("cpu.remainder", "I I I -> I", "Its first operand, the remainder of the others.")


def mark_quotients(kernel: Function) -> None:
    if not any(map(_is_by_variable, kernel.values())):
        return
    for block in kernel.blocks:
        b, body, block.body = Builder(block), block.body, []
        for value in body:
            if _is_by_variable(value):
                b.location = value.location
                result = b.emit(value.op, value.type, *value.args, attr=value.attr)
                marker = QUOTIENT if value.op in (ops.UDIV, ops.SDIV) else REMAINDER
                value.op, value.args, value.attr = marker, (result, *value.args), None
            block.body.append(value)


def _is_by_variable(value: Value) -> bool:
    return value.op in ops.DIVISIONS and value.args[1].op is not ops.CONST
