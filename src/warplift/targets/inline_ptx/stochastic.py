"""Instruction selection for stochastic rounding. On other GPUs it is left to be lowered."""

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.ops import Stochastic
from warplift.ir.types import I32, INTEGERS
from warplift.targets.inline_ptx.assembly import Assembly, assemble, ptx_instruction, ptx_vector

_ARCHITECTURES = ("sm_100a", "sm_103a")


def rules(arch: str) -> Rules:
    return Rules({ops.STOCHASTIC: (_select,)} if arch in _ARCHITECTURES else {})


def _select(b: Builder, value: Value) -> Value | None:
    form, (random, *numbers) = value.attr_as(Stochastic), value.args
    count = 2 if form.bits == 16 else 4
    if len(numbers) != count:
        return None
    name = f"cvt.rs{'.relu' * form.relu}{'.satfinite' * form.saturate}.{form.format}x{count}.f32"
    text = ptx_instruction(name, "$", "$, $" if count == 2 else ptx_vector(count), "$")
    outputs = (INTEGERS[count * form.bits],)
    (packed,) = assemble(b, Assembly(text, "sm_100", outputs), *numbers, random)
    return packed if packed.type is I32 else b.or_(b.shl(random, 16), b.resize(packed, I32))
