"""Spells in CUDA C++ the ops that are none of its operators, with the same bits for every input.

An op has CUDA's own name where that means exactly the same, and otherwise a helper function.
`prepare` is the first step on a module, and `bundle_registers` the last on each function.
"""

from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.types import I32, I64
from warplift.targets.cuda_cpp.operations import types
from warplift.targets.cuda_cpp.operations.bundles import bundle_registers
from warplift.targets.cuda_cpp.operations.calls import CALL, PURE_CALL, spell_call
from warplift.targets.cuda_cpp.operations.floats import unfused_product
from warplift.targets.cuda_cpp.operations.instructions import (
    INSTRUCTION,
    Instruction,
    spell_instruction,
)
from warplift.targets.cuda_cpp.operations.memory import needs_only_volatile
from warplift.targets.cuda_cpp.operations.preparation import prepare
from warplift.targets.cuda_cpp.operations.spelling import (
    FREE,
    UNSIGNED,
    Operand,
    Preamble,
    Sign,
    Spelling,
)
from warplift.targets.cuda_cpp.operations.table import SPELLERS, spells
from warplift.targets.cuda_cpp.operations.types import spell_constant, spell_type

__all__ = [
    "Operand", "Preamble", "Sign", "Spelling", "bundle_registers", "needs_only_volatile", "prepare",
    "spell", "spell_constant", "spell_type", "unfused_product",
]  # fmt: skip

spells(CALL, PURE_CALL)(spell_call)
spells(INSTRUCTION)(lambda value: spell_instruction(value, value.attr_as(Instruction)))
spells(ops.VECTOR)(types.vector)
spells(ops.EXTRACT)(types.extract)
spells(ops.BITCAST)(lambda value: types.bit_cast(value.args[0].type, value.type))


def spell(value: Value) -> Spelling | None:
    """None if it is one of C++'s own operators, casts, accesses or statements."""
    speller = SPELLERS.get(value.op)
    spelling = speller(value) if speller else None
    if spelling is None:
        return None
    if spelling.helpers or value.op is CALL:
        spelling = _with_unsigned_constants(spelling, value)
    return spelling.needing(*{spell_type(x.type): None for x in (value, *value.args)})


def _with_unsigned_constants(spelling: Spelling, value: Value) -> Spelling:
    """The integer parameters of helpers and votes are unsigned, and nvcc warns of a -1 there."""
    operands = [
        UNSIGNED if operand == FREE and arg.op is ops.CONST and arg.type in (I32, I64) else operand
        for operand, arg in zip(spelling.operands, value.args)
    ]
    return spelling._replace(operands=tuple(operands))
