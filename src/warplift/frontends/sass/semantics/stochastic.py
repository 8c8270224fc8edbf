"""F2FP.RS, which rounds two floats with random bits."""

from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.syntax import Refusal
from warplift.ir import ops
from warplift.ir.ops import MINIFLOATS, Format
from warplift.ir.types import I32

_TARGETS = {format.upper(): format for format in (Format.F16, Format.BF16, *MINIFLOATS)}


def round_stochastically(i: Operands) -> None:
    form = ops.Stochastic(i.choice(_TARGETS), i.has("SATFINITE"), i.has("RELU"))
    is_small = form.format in MINIFLOATS
    i.require("F32", "PACK_AB_MERGE_C" if is_small else "PACK_AB")
    if is_small and not form.saturate:
        raise Refusal(f"this rounding to {form.format} is not known")
    random, numbers = i.integer(3), [i.float(1), i.float(2)]
    if is_small and random.op is ops.STOCHASTIC and random.attr == form and len(random.args) == 3:
        random, *numbers = *random.args, *numbers  # two in a row are one of PTX's, for four numbers
    i.write(0, i.b.emit(ops.STOCHASTIC, I32, random, *numbers, attr=form))
