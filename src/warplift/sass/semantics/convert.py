"""Conversions between integers and floats, and between float formats."""

from __future__ import annotations

from warplift.ir import floats, ops
from warplift.ir.core import Value, const
from warplift.ir.types import BF16, F16, F32, F64, I8, I16, I32, I64, Type
from warplift.sass.operands import Operands
from warplift.sass.semantics.floating import flush_if
from warplift.sass.semantics.packed import clamp, pack_pair
from warplift.sass.semantics.registry import semantics
from warplift.sass.syntax import Refusal

_FLOATS = {"F16": F16, "BF16": BF16, "F32": F32, "F64": F64}
INTEGERS = {
    f"{letter}{type.bits}": (type, letter == "S") for letter in "SU" for type in (I8, I16, I32, I64)
}
_TO_WHOLE = {"ROUND": "rn", "TRUNC": "rz", "CEIL": "ru", "FLOOR": "rd"}


@semantics("I2F", "UI2F", "I2FP", "UI2FP")
def integer_to_float(i: Operands) -> None:
    target, (source, signed) = i.choice(_FLOATS, F32), i.choice(INTEGERS, (I32, True))
    if source is I64 and i.kind(1) == "integer":
        raise Refusal("a 64-bit immediate is not known")
    x = i.integer(1, source) if source.bits >= 32 else i.part(1, source)
    i.write(0, i.b.emit(ops.SITOF if signed else ops.UITOF, target, x, attr=i.rounding()))


def _to_integer(i: Operands, sources: list[Value], type: Type, signed: bool) -> list[Value]:
    """Narrow results come extended to an i32."""
    b, rounding, nan_is_zero = i.b, i.choice(_TO_WHOLE, "rn"), i.has("NTZ")
    # A subnormal gives zero with or without flushing, unless it is rounded away from zero.
    ftz = i.has("FTZ") and rounding in ("ru", "rd")
    results = []
    for x in sources:
        op = ops.FTOSI if signed or type.bits < 32 else ops.FTOUI
        result = b.emit(op, I64 if type is I64 else I32, flush_if(b, ftz, x), attr=rounding)
        if type.bits < 32:
            result = clamp(b, result, type, signed)
        if nan_is_zero != (x.type is not F64 and type is not I64) or (
            x.type is F64 and type.bits < 32
        ):
            top = -type.sign_bit if signed else type.sign_bit
            for_nan = const(result.type, 0 if nan_is_zero else top)
            result = b.select(b.fcmp("uno", x, x), for_nan, result)
        results.append(result)
    return results


@semantics("F2I", "UF2I")
def float_to_integer(i: Operands) -> None:
    type, signed = i.choice(INTEGERS, (I32, True))
    i.write(0, *_to_integer(i, [i.float(1, i.choice(_FLOATS, F32))], type, signed))


@semantics("F2IP", "UF2IP")
def pack_floats_as_bytes(i: Operands) -> None:
    i.require("F32")
    signed = i.choice({"U8": False, "S8": True})
    high, low = _to_integer(i, [i.float(1), i.float(2)], I8, signed)
    i.write(0, pack_pair(i, high, low, I8))


@semantics("F2F", "UF2F")
def float_to_float(i: Operands) -> None:
    b, target, source, ftz = i.b, i.choice(_FLOATS), i.choice(_FLOATS), i.has("FTZ")
    x = flush_if(b, ftz and source is F32, i.float(1, source))
    i.write(0, flush_if(b, ftz and target is F32, b.fconvert(x, target, i.rounding())))


@semantics("F2FP", "UF2FP")
def pack_floats(i: Operands) -> None:
    i.require("PACK_AB")
    b, target, rounding = i.b, i.choice({"F16": F16, "BF16": BF16}, F16), i.rounding()
    i.has("F32")
    halves = [b.fconvert(i.float(n), target, rounding) for n in (2, 1)]
    if i.has("RELU"):
        halves = [b.select(b.fcmp("ugt", half, 0), half, 0) for half in halves]
    if i.has("SATFINITE"):  # the largest finite number is the bit pattern before infinity
        for n, half in enumerate(halves):
            infinite = b.fcmp(
                "oeq", b.unary(ops.FABS, half), const(target, floats.infinity(target))
            )
            halves[n] = b.select(infinite, b.cast(b.sub(b.bits(half), 1), target), half)
    i.write(0, b.vector(halves))


@semantics("FRND", "UFRND")
def round_to_whole(i: Operands) -> None:
    x = flush_if(i.b, i.has("FTZ"), i.float(1, i.choice(_FLOATS, F32)))
    i.write(0, i.b.unary(ops.FROUND, x, i.choice(_TO_WHOLE, "rn")))
