"""Float arithmetic that is exact: in single, double and half precision, alone and packed.

PTX lets ptxas fuse a product and a sum that name no rounding. Here each is rounded as written.
"""

import math
from collections.abc import Callable
from functools import reduce

from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.frontends.ptx.types import FLOATS, HALVES
from warplift.ir import floats, ops
from warplift.ir.builder import Builder, float_const
from warplift.ir.core import Value, const
from warplift.ir.ops import CANONICALIZE, FloatCC, FloatMode, IntCC, Rounding
from warplift.ir.types import BF16, F16, F32

ROUNDINGS = Rounding.spelled(rn="rn", rz="rz", rm="rd", rp="ru")
_ANY_FLOAT = (*FLOATS, *HALVES)


def flusher(i: Operands) -> Callable[[Value], Value]:
    """A function that flushes a subnormal if the instruction has .ftz. Doubles never flush."""
    flushes = i.has("ftz")
    return lambda x: i.b.unary(ops.FLUSH, x) if flushes and x.type.bits < 64 else x


def rectified(b: Builder, x: Value) -> Value:
    """ReLU: what is negative becomes +0, and a NaN stays one."""
    return b.select(b.fcmp(FloatCC.OLE, x, 0), const(x.type, 0), x)


@semantics("add", "sub", "mul", "fma", types=(*_ANY_FLOAT, "f32x2"))
@semantics("mad", types=FLOATS)
def arithmetic(i: Operands) -> None:
    b, element, fused = i.b, i.data.element, i.name in ("fma", "mad")
    rounding = ROUNDINGS[i.word(ROUNDINGS if element.bits > 16 else ("rn",), "rn")]
    mode = FloatMode(rounding, element in (F16, F32) and i.has("ftz"))
    op, count = (ops.FMA, 3) if fused else (ops.FMUL if i.name == "mul" else ops.FADD, 2)
    if i.data.name == "f32x2":
        rows = list(zip(*(i.lanes(n + 1) for n in range(count))))
    else:  # all but the last may be halves, whose product a float holds exactly
        half = i.choice({"f16": F16, "bf16": BF16}, F32) if element is F32 else None
        narrow = [i.read(n, half) for n in range(1, count)]
        rows = [(*(b.fconvert(x, F32) if half else x for x in narrow), i.read(count))]
    if i.name == "sub":
        rows = [(x, b.unary(ops.FNEG, y)) for x, y in rows]
    if fused and element.bits == 16 and not mode.ftz and i.has("oob"):
        results = [b.emit(ops.FMA_IN_BOUNDS, row[0].type, *row) for row in rows]
    else:
        results = [b.emit(op, row[0].type, *row, attr=mode) for row in rows]
    if element in (F16, F32) and i.has("sat"):
        results = [b.unary(ops.SATURATE, x) for x in results]
    elif fused and element.bits == 16 and i.has("relu"):
        results = [rectified(b, x) for x in b.elements(results[0])]
    i.write_lanes(0, results)


@semantics("abs", "neg", types=_ANY_FLOAT)
def change_sign(i: Operands) -> None:
    """The hardware has no such instruction, and adds to zero instead."""
    b, op = i.b, ops.FABS if i.name == "abs" else ops.FNEG
    if "ftz" in i.modifiers:
        flush = flusher(i)
        i.write_lanes(0, [b.unary(CANONICALIZE, b.unary(op, flush(x))) for x in i.lanes(1)])
    else:
        i.write(0, b.unary(CANONICALIZE, b.unary(op, i.read(1))))


@semantics("copysign", types=FLOATS)
def copy_sign(i: Operands) -> None:
    b, size = i.b, i.b.unary(ops.FABS, i.read(2))
    i.write(0, b.select(b.icmp(IntCC.SLT, b.bits(i.read(1)), 0), b.unary(ops.FNEG, size), size))


@semantics("min", "max", types=_ANY_FLOAT)
def extreme(i: Operands) -> None:
    b, type, op = i.b, i.data.element, ops.FMIN if i.name == "min" else ops.FMAX
    flush, keeps_nan, signs, sizes = flusher(i), i.has("NaN"), i.has("xorsign"), i.has("abs")
    count = 3 if type is F32 and i.kind(3) else 2
    results = []
    for given in zip(*(i.lanes(n + 1) for n in range(count))):
        xs = [flush(b.unary(ops.FABS, x) if sizes else x) for x in given]
        result = reduce(lambda x, y: b.binary(op, x, y), xs)
        if signs:
            sign = b.and_(reduce(b.xor, map(b.bits, given)), type.sign_bit)
            result = b.unary(CANONICALIZE, b.cast(b.or_(b.bits(result), sign), type))
        for x in xs if keeps_nan else ():
            result = b.select(b.fcmp(FloatCC.ORD, x, x), result, float_const(type, math.nan))
        results.append(result)
    i.write_lanes(0, results)


@semantics("testp", types=FLOATS)
def classify(i: Operands) -> None:
    """Each class is a half-open range of the magnitude's bits. Zero counts as normal."""
    b, type = i.b, i.data.element
    least, infinity, end = 1 << floats.FRACTION_BITS[type], floats.infinity(type), type.sign_bit
    ranges = {
        "finite": (0, infinity), "infinite": (infinity, infinity + 1), "subnormal": (1, least),
        "number": (0, infinity + 1), "notanumber": (infinity + 1, end), "normal": (least, infinity),
    }  # fmt: skip
    name, size = i.word(ranges), b.bits(b.unary(ops.FABS, i.read(1)))
    first, after = ranges[name]
    within = b.icmp(IntCC.ULT, b.sub(size, first), after - first)
    i.write(0, b.or_(within, b.icmp(IntCC.EQ, size, 0)) if name == "normal" else within)
