"""Pairs of halves or of bfloat16s."""

from functools import reduce

from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics import compare
from warplift.frontends.sass.semantics.floating import extremes, write_result
from warplift.frontends.sass.semantics.packed import join_lanes
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import Refusal
from warplift.ir import ops
from warplift.ir.builder import float_const
from warplift.ir.core import Value, const
from warplift.ir.identities import is_const
from warplift.ir.op import Op
from warplift.ir.ops import CANONICALIZE, FloatCC, FloatMode, Rounding
from warplift.ir.types import BF16, F16, F32, I16, I32, Type, vector


def _pair(i: Operands, index: int, type: Type) -> Value:
    b, operand = i.b, i.operand(index)
    if operand.kind == "float":  # two immediates, the high one first
        high = i.float_immediate(operand, type, high_half=True)
        i.operand(index + 1, "float")
        return b.vector([i.float_immediate(i.remove(index + 1), type), high])
    word = i.bits(operand, I32)
    if operand.suffix in ("", "H1_H0"):
        return i.with_sign(operand, b.cast(word, vector(type, 2)))
    if operand.suffix == "H0_NH1":  # a complex number times i; a suffix names the high half first
        low, high = b.elements(i.with_sign(operand, b.cast(word, vector(type, 2))))
        return b.vector([b.unary(ops.FNEG, high), low])
    if operand.suffix == "F32":
        half = b.fconvert(b.cast(word, F32), type, Rounding.ZERO)
    elif operand.suffix in ("H0_H0", "H1_H1"):
        half = b.field(word, 16 * (operand.suffix == "H1_H1"), type)
    else:
        raise Refusal(f"the operand suffix .{operand.suffix} is not known")
    return b.vector([i.with_sign(operand, half)] * 2)


def _pairs(i: Operands, first: int, count: int) -> list[Value]:
    type = BF16 if i.has("BF16_V2") else F16
    return [_pair(i, first + n, type) for n in range(count)]


def _mode(i: Operands) -> FloatMode:
    return FloatMode(ftz=i.has("FTZ"))


def _arithmetic(i: Operands, op: Op, operands: list[Value], mode: FloatMode) -> Value:
    """With .F32 only the low halves count, and the result is widened after it is rounded."""
    b = i.b
    if not i.has("F32"):
        return b.emit(op, operands[0].type, *operands, attr=mode)
    halves = [b.extract(pair, 0) for pair in operands]
    return b.fconvert(b.emit(op, halves[0].type, *halves, attr=mode), F32)


@semantics("HADD2", "HADD2_32I")
def add(i: Operands) -> None:
    write_result(i, _arithmetic(i, ops.FADD, _pairs(i, 1, 2), _mode(i)))


@semantics("HMUL2", "HMUL2_32I")
def multiply(i: Operands) -> None:
    write_result(i, _arithmetic(i, ops.FMUL, _pairs(i, 1, 2), _mode(i)))


@semantics("HFMA2", "HFMA2_32I")
def multiply_add(i: Operands) -> None:
    i.has("MMA")  # the pipe that runs it
    b, (x, y, z), mode = i.b, _pairs(i, 1, 3), _mode(i)
    # -0 * 0 + z is how ptxas moves a constant of any type.
    moves = is_const(x, 0x8000_8000) and is_const(y, 0) and not mode.ftz
    if i.has("OOB"):
        if mode.ftz:
            raise Refusal("no form that also flushes is known")
        result = b.emit(ops.FMA_IN_BOUNDS, x.type, x, y, z)
    elif moves:
        result = z if z.op is ops.CONST else b.unary(CANONICALIZE, z)
    else:
        result = _arithmetic(i, ops.FMA, [x, y, z], mode)
    if i.has("RELU"):
        lanes = b.elements(result)
        result = b.vector([b.select(b.fcmp(FloatCC.UGT, lane, 0), lane, 0) for lane in lanes])
    write_result(i, result)


def _lanes(i: Operands, first: int) -> list[tuple[Value, Value]]:
    x, y = _pairs(i, first, 2)
    return list(zip(i.b.elements(x), i.b.elements(y)))


@semantics("HMNMX2")
def minimum_or_maximum(i: Operands) -> None:
    i.write(0, i.b.vector(extremes(i, 2, lambda: _lanes(i, 1))))


def _tests(i: Operands, lanes: list[tuple[Value, Value]]) -> list[Value]:
    order, ftz = i.choice(compare.FLOAT_ORDERS), i.has("FTZ")
    return [compare.fcmp(i.b, order, x, y, ftz) for x, y in lanes]


@semantics("HSET2")
def compare_to_pair(i: Operands) -> None:
    b, lanes, combiner = i.b, _lanes(i, 1), i.choice(compare.COMBINERS)
    tests = [b.binary(combiner, test, i.predicate(3)) for test in _tests(i, lanes)]
    if i.has("BF"):
        one = float_const(lanes[0][0].type, 1)
        i.write(0, b.vector([b.select(test, one, 0) for test in tests]))
    else:
        i.write(0, join_lanes(b, [b.select(test, const(I16, -1), 0) for test in tests]))


@semantics("HSETP2")
def compare_to_predicates(i: Operands) -> None:
    tests = _tests(i, _lanes(i, 2))
    if i.has("H_AND"):
        compare.write_predicates(i, reduce(i.b.and_, tests))
        return
    combiner = i.choice(compare.COMBINERS)
    for output, test in enumerate(tests):
        i.write(output, i.b.binary(combiner, test, i.predicate(4)))
