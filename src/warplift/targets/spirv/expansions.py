"""Expands the ops that OpenCL lacks, or defines less exactly, into ones that it has."""

from warplift.ir import cfg, floats, ops
from warplift.ir.builder import IDENTITIES, Builder, Rules, float_const
from warplift.ir.core import ZERO, Function, Value, const
from warplift.ir.ops import Access, Atomic, FloatCC, IntCC, Operation
from warplift.ir.types import F32, F64, I32, I64, INTEGERS
from warplift.passes.legalize.lowering import lower
from warplift.passes.legalize.pointers import HALVES
from warplift.passes.rewrite import rewrite
from warplift.targets.preparation import FLOAT_UPDATES, is_plain_float, updated_float
from warplift.targets.spirv.ops import TO_SIGNED, TO_UNSIGNED

_RULES = Rules()


def expand_operations(kernel: Function, exact_division: bool) -> None:
    lower(kernel, is_plain_float)  # what the earlier steps have built
    in_double = Rules(dict.fromkeys((ops.FDIV, ops.SQRT), (_in_double,)))
    rules = _RULES if exact_division else _RULES.then(in_double)
    rewrite(kernel, HALVES.then(IDENTITIES).then(rules))


def _in_double(b: Builder, value: Value) -> Value | None:
    """OpenCL lets these be a few ulps off. Through doubles, rounding twice is harmless."""
    if value.type is not F32:
        return None
    return b.fconvert(b.emit(value.op, F64, *(b.fconvert(arg, F64) for arg in value.args)), F32)


@_RULES.on(ops.FMIN, ops.FMAX)
def _min_or_max(b: Builder, value: Value) -> Value:
    """OpenCL's fmin and fmax do not order the zeros."""
    (x, y), least = value.args, value.op is ops.FMIN
    wins = b.or_(b.fcmp(FloatCC.OLT if least else FloatCC.OGT, x, y), b.fcmp(FloatCC.UNO, y, y))
    tie = b.cast(b.binary(ops.OR if least else ops.AND, b.bits(x), b.bits(y)), x.type)
    return b.select(b.fcmp(FloatCC.OEQ, x, y), tie, b.select(wins, x, y))


@_RULES.on(ops.FTOSI, ops.FTOUI)
def _to_integer(b: Builder, value: Value) -> Value:
    (x,), type, signed = value.args, value.type, value.op is ops.FTOSI
    result = b.emit(TO_SIGNED if signed else TO_UNSIGNED, type, x)
    for order, limit, held in floats.saturation(x.type, type, signed):
        result = b.select(b.fcmp(order, x, float_const(x.type, limit)), const(type, held), result)
    return result


@_RULES.on(ops.FSHL, ops.FSHR)
def _funnel_shift(b: Builder, value: Value) -> Value:
    high, low, count = value.args
    left = b.and_(count, 31) if value.op is ops.FSHL else b.sub(const(I32, 32), b.and_(count, 31))
    return b.or_(b.shl(high, left), b.lshr(low, b.sub(const(I32, 32), left)))


@_RULES.on(ops.PACK)
def _pack(b: Builder, value: Value) -> Value:
    low, high = (b.resize(word, I64) for word in value.args)
    return b.or_(b.shl(high, 32), low)


@_RULES.on(ops.HIGH)
def _high(b: Builder, value: Value) -> Value:
    return b.low(b.lshr(value.args[0], 32))


@_RULES.on(ops.BITREVERSE)
def _reverse_bits(b: Builder, value: Value) -> Value:
    (x,), width = value.args, value.type.bits
    while width := width // 2:
        mask = value.type.mask // ((1 << width) + 1)
        x = b.or_(b.shl(b.and_(x, mask), width), b.and_(b.lshr(x, width), mask))
    return x


def expand_atomics(kernel: Function) -> None:
    """Updates of floats, `inc` and `dec` become compare-and-swap loops."""
    for value in reversed([v for v in kernel.values() if v.op is ops.ATOMIC]):  # splits cost less
        if value.attr_as(Atomic).operation in (*FLOAT_UPDATES, Operation.INC, Operation.DEC):
            _expand_to_cas_loop(kernel, value)
    kernel.resolve_operands()


def _expand_to_cas_loop(kernel: Function, atomic: Value) -> None:
    (address, operand, guard), bits, before = atomic.args, INTEGERS[atomic.type.bits], atomic.block
    assert before is not None
    after, loop = cfg.split_block(kernel, before, before.body.index(atomic) + 1), kernel.add_block()
    before.body.pop()
    b, attr = Builder(before), atomic.attr_as(Atomic)
    b.location = atomic.location
    first = b.load(bits, address, guard, Access(attr.scope))
    b.jump(loop)
    b.block, old = loop, loop.add_phi(bits, [first])
    if attr.operation in FLOAT_UPDATES:
        new = b.bits(updated_float(b, attr, b.cast(old, atomic.type), operand))
    elif attr.operation == Operation.INC:
        new = b.select(b.icmp(IntCC.UGE, old, operand), ZERO, b.add(old, 1))
    else:
        new = b.select(b.icmp(IntCC.ULT, b.add(old, -1), operand), b.add(old, -1), operand)
    seen = b.emit(ops.CMPXCHG, bits, address, old, new, guard, attr=attr)
    old.args, atomic.forward = [first, seen], b.cast(old, atomic.type)
    b.branch(b.and_(guard, b.icmp(IntCC.NE, seen, old)), loop, after)
