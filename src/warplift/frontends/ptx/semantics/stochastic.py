"""Conversions that round with random bits."""

from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import ops
from warplift.ir.ops import MINIFLOATS, Format
from warplift.ir.types import F32, I16, I32

_TARGETS = {f"{format}x4": format for format in MINIFLOATS}
_TARGETS |= {"f16x2": Format.F16, "bf16x2": Format.BF16}


@semantics("cvt.rs")
def round_stochastically(i: Operands) -> None:
    i.require("f32")
    format, relu = i.choice(_TARGETS), i.has("relu")
    if format in MINIFLOATS:
        i.require("satfinite")
        form, random = ops.Stochastic(format, True, relu), i.word_at(2)
        numbers = [i.read(item, F32) for item in i.items(1, 4)]
    else:
        form, random = ops.Stochastic(format, i.has("satfinite"), relu), i.word_at(3)
        numbers = [i.read(1, F32), i.read(2, F32)]
    packed = i.b.emit(ops.STOCHASTIC, I32, random, *numbers, attr=form)
    i.write(0, i.b.resize(packed, I16 if format is Format.E2M1 else I32))
