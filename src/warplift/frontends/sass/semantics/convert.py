"""Conversions between integers and floats, and between float formats."""

import math

from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.floating import flush_if
from warplift.frontends.sass.semantics.packed import clamp, pack_pair
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.semantics.stochastic import round_stochastically
from warplift.frontends.sass.syntax import Refusal
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import ZERO, Value, const
from warplift.ir.ops import MINIFLOATS, Conversion, FloatCC, Format, Rounding
from warplift.ir.types import BF16, F16, F32, F64, I8, I16, I32, I64, Type, vector

_FLOATS = {"F16": F16, "BF16": BF16, "F32": F32, "F64": F64}
_INTEGERS = {
    f"{letter}{type.bits}": (type, letter == "S") for letter in "SU" for type in (I8, I16, I32, I64)
}
_TO_WHOLE = Rounding.spelled(ROUND="rn", TRUNC="rz", CEIL="ru", FLOOR="rd")
_HALVES = {"f16": F16, "bf16": BF16}
# The 16-bit format that holds each narrower one exactly.
_PAIRED_WITH: dict[str, str] = dict.fromkeys(MINIFLOATS, "f16")
_PAIRED_WITH[Format.UE8M0] = "bf16"
_PACKED_FORMATS = {name.upper(): name for name in ("f32", "tf32", *_HALVES, *MINIFLOATS)}
_PACKED_FORMATS["E8"] = Format.UE8M0
_UNSCALED = "4.5736980577097704378e-41", "H0"  # how nvdisasm prints 0x7f7f, twice 2**0


@semantics("I2F", "UI2F", "I2FP", "UI2FP")
def integer_to_float(i: Operands) -> None:
    target, (source, signed) = i.choice(_FLOATS, F32), i.choice(_INTEGERS, (I32, True))
    if source is I64 and i.kind(1) == "integer":
        raise Refusal("a 64-bit immediate is not known")
    x = i.integer(1, source) if source.bits >= 32 else i.part(1, source)
    i.write(0, i.b.emit(ops.SITOF if signed else ops.UITOF, target, x, attr=i.rounding()))


def _to_integer(i: Operands, sources: list[Value], type: Type, signed: bool) -> list[Value]:
    """Converts each float. Narrow results are extended to an i32."""
    b, rounding, nan_is_zero = i.b, i.choice(_TO_WHOLE, Rounding.NEAREST), i.has("NTZ")
    # A subnormal gives zero with or without flushing, unless it is rounded away from zero.
    ftz = i.has("FTZ") and rounding in (Rounding.UP, Rounding.DOWN)
    results = []
    for x in sources:
        op = ops.FTOSI if signed or type.bits < 32 else ops.FTOUI
        result = b.emit(op, I64 if type is I64 else I32, flush_if(b, ftz, x), attr=rounding)
        if type.bits < 32:
            result = clamp(b, result, type.bits, signed)
        native_zero = x.type is not F64 and type is not I64  # what the IR's op gives for a NaN
        if nan_is_zero != native_zero or (x.type is F64 and type.bits < 32):
            top = -type.sign_bit if signed else type.sign_bit
            for_nan = const(result.type, 0 if nan_is_zero else top)
            result = b.select(b.fcmp(FloatCC.UNO, x, x), for_nan, result)
        results.append(result)
    return results


@semantics("F2I", "UF2I")
def float_to_integer(i: Operands) -> None:
    type, signed = i.choice(_INTEGERS, (I32, True))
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
def convert_and_pack(i: Operands) -> None:
    if i.has("RS"):
        round_stochastically(i)
        return
    target, source = i.choice(_PACKED_FORMATS, "f16"), i.choice(_PACKED_FORMATS, "f32")
    if target == "f32":
        raise Refusal(f"a conversion from {source} to f32 is not known")
    conversion = Conversion(Format(target), i.rounding(), i.has("SATFINITE"), i.has("RELU"))
    is_directed = conversion.rounding in (Rounding.UP, Rounding.DOWN)
    if (source, target) == ("f32", "tf32") and not is_directed:
        i.require("PACK_B")
        i.write(0, i.b.unary(ops.TO_TF32, i.float(1), conversion))
    elif source == "f32" and target in _HALVES:
        _pack_halves(i, conversion)
    elif target in _PAIRED_WITH and source in ("f32", "bf16", _PAIRED_WITH[target]):
        _narrow_pair(i, source, conversion)
    elif _PAIRED_WITH.get(source) == target:
        i.write(0, _widened(i, _HALVES[target], conversion._replace(format=Format(source))))
    elif target == "bf16" and source in MINIFLOATS:
        _widen_to_bfloats(i, conversion._replace(format=Format(source)))
    else:
        raise Refusal(f"a conversion from {source} to {target} is not known")


def _to_half(b: Builder, x: Value, conversion: Conversion) -> Value:
    target = _HALVES[conversion.format]
    half = b.fconvert(x, target, conversion.rounding)
    if conversion.relu:
        half = b.select(b.fcmp(FloatCC.UGT, half, 0), half, 0)
    if conversion.saturate:  # the largest finite number is the bit pattern before infinity
        infinite = b.fcmp(FloatCC.OEQ, b.unary(ops.FABS, half), math.inf)
        half = b.select(infinite, b.cast(b.sub(b.bits(half), 1), target), half)
    return half


def _pack_halves(i: Operands, conversion: Conversion) -> None:
    if i.choice({"PACK_AB": True, "MERGE_C": False}):
        i.write(0, i.b.vector([_to_half(i.b, i.float(n), conversion) for n in (2, 1)]))
    elif i.integer(2) is ZERO:
        i.write(0, _to_half(i.b, i.float(1), conversion))
    else:
        raise Refusal("how it merges a half with its last operand is not known")


def _narrow_pair(i: Operands, source: str, conversion: Conversion) -> None:
    """Converts two numbers to minifloats, and packs them below the last operand."""
    b, (format, rounding, saturate, relu) = i.b, conversion
    if format is Format.UE8M0:
        known = rounding in (Rounding.ZERO, Rounding.UP) and not relu
    else:
        known = rounding is Rounding.NEAREST and saturate
    if not known:
        raise Refusal(f"this rounding to {format} is not known")
    if source == "f32":
        i.require("PACK_AB_MERGE_C")
        numbers, rest = [i.float(2), i.float(1)], i.integer(3)
    else:
        i.require("UNPACK_B_MERGE_C")
        numbers, rest = [b.cast(_packed(i, I32), vector(_HALVES[source], 2))], i.integer(2)
        if source != _PAIRED_WITH[format]:
            numbers = [b.fconvert(x, F32) for x in b.elements(numbers[0])]
    pair = b.resize(b.emit(ops.NARROW, I16, *numbers, attr=conversion), I32)
    i.write(0, b.or_(pair, b.shl(rest, 2 * format.stride)))


def _packed(i: Operands, type: Type) -> Value:
    """The bits of a pair of numbers. An immediate is printed as the f32 that has those bits."""
    return i.b.field(i.b.bits(i.float(1)), 0, type) if i.kind(1) == "float" else i.part(1, type)


def _widened(i: Operands, half: Type, conversion: Conversion) -> Value:
    i.require("UNPACK_B")
    b, (format, rounding, saturate, relu) = i.b, conversion
    if rounding is not Rounding.NEAREST or saturate or (relu and format is Format.UE8M0):
        raise Refusal(f"this conversion from {format} is not known")
    pair = b.resize(_packed(i, I8 if format.stride == 4 else I16), I16)
    return b.emit(ops.WIDEN, vector(half, 2), pair, attr=conversion)


def _widen_to_bfloats(i: Operands, conversion: Conversion) -> None:
    """Converts two minifloats to bfloat16s. The last operand has a scale for each."""
    b, scales = i.b, i.operand(2)
    if (scales.text, scales.suffix) != _UNSCALED:
        raise Refusal("only scales of one are known")
    halves = b.elements(_widened(i, F16, conversion._replace(saturate=False)))
    exact = Conversion(Format.BF16, saturate=conversion.saturate)
    i.write(0, b.vector([_to_half(b, x, exact) for x in halves]))


@semantics("FRND", "UFRND")
def round_to_whole(i: Operands) -> None:
    x = flush_if(i.b, i.has("FTZ"), i.float(1, i.choice(_FLOATS, F32)))
    i.write(0, i.b.unary(ops.FROUND, x, i.choice(_TO_WHOLE, Rounding.NEAREST)))
