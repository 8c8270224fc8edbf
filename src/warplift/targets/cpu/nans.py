"""Gives NaN results the GPU's bits, wherever a program can see them. `ir/nans.py` has the rules.

Below 64 bits a result stays *loose*, with whatever NaN the CPU made, while it only feeds more
arithmetic or comparisons. It is put right where its bits show, as in a store.

For doubles x86 has the GPU's rule, so the work is to keep LLVM from rewriting the arithmetic, as it
is free to change a NaN. Only an op that x86 lacks, or any on another CPU, picks its NaN by hand.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from warplift.ir import cfg, floats, nans, ops
from warplift.ir.builder import Builder, float_const
from warplift.ir.core import Function, Value, const
from warplift.ir.ops import CANONICALIZE, FloatCC, IntCC
from warplift.ir.types import BF16, F64, I16
from warplift.passes.legalize.lowering.shortcuts import is_bounded_sum
from warplift.targets.cpu.host import host
from warplift.targets.cpu.ops import DIFFERENCE, OPAQUE
from warplift.targets.preparation import is_plain_float

_MOVES = frozenset({ops.PHI, ops.SELECT, ops.VECTOR, ops.EXTRACT, ops.FLUSH})
_SIGNS = frozenset({ops.FNEG, ops.FABS})
_PRODUCTS = frozenset({ops.MMA, ops.QUAD_MMA})
_NEVER_NAN = frozenset({ops.SITOF, ops.UITOF, ops.SATURATE, ops.UNDEF})
_BLIND = frozenset({
    ops.FCMP, ops.FTOSI, ops.FTOUI, ops.SATURATE, ops.APPROX, ops.TO_TF32, ops.NARROW,
})  # fmt: skip


def correct_nans(function: Function) -> None:
    """Runs before lowering, as the arithmetic that an expansion makes follows no such rules."""
    cfg.sort_blocks(function)
    values = [value for value in function.values() if _is_float(value) or _float_operands(value)]
    loose = _find_loose(values)
    observers = [value for value in values if not _passes_bits(value) and not _is_blind(value)]
    observed = cfg.reachable(observers, _observed_operands)
    for block in list(function.blocks):
        b, body, block.body = Builder(block), block.body, []
        for value in body:
            block.body.append(value)
            if value in observed and value not in loose and _observed_operands(value):
                b.location = block.body.pop().location
                value.args = [_canonical(b, x) if x in loose else x for x in value.args]
                _place(b, value)
    for block in list(function.blocks):
        for phi in block.phis:
            if phi in observed and phi not in loose:
                _correct_on_edges(function, phi, loose)
    function.resolve_operands()


# Which NaNs are loose, and which can be seen


def _is_float(value: Value) -> bool:
    return value.type.element.kind == "float"


def _float_operands(value: Value) -> list[Value]:
    return [arg for arg in value.args if arg.type.element.kind == "float"]


def _passes_bits(value: Value) -> bool:
    """Whether its operands' NaNs show if, and only if, its own do."""
    op = value.op
    return op in _MOVES or op in _SIGNS or nans.is_shift(value) or nans.passes_payload(value)


def _is_blind(value: Value) -> bool:
    """Whether every NaN operand gives it the same result."""
    if value.op in _PRODUCTS:
        return value.args[0].type is not F64
    return value.op in _BLIND or (value.op in nans.ARITHMETIC and not _passes_bits(value))


def _observed_operands(value: Value) -> list[Value]:
    return [] if _is_blind(value) else _float_operands(value)


def _makes_canonical(value: Value) -> bool:
    if value.type.element is F64 or not _is_float(value) or is_bounded_sum(value):
        return False
    if value.op is ops.OUTPUT:
        return value.args[0].op in _PRODUCTS
    return value.op in (ops.APPROX, ops.WIDEN) or (
        value.op in nans.ARITHMETIC and not _passes_bits(value)
    )


def _may_hold_payload(value: Value) -> bool:
    if value.op is not ops.CONST:
        return not (value.op in _NEVER_NAN or is_bounded_sum(value) or _makes_canonical(value))
    type = value.type.element
    parts = (value.imm >> n * type.bits & type.mask for n in range(value.type.count))
    return any(nans.is_nan(type, bits) and bits != nans.canonical(type) for bits in parts)


def _find_loose(values: Sequence[Value]) -> set[Value]:
    """A move stays loose only if all that it may carry has the canonical NaN, or none."""
    moves = {value for value in values if value.op in _MOVES and value.type.bits <= 32}
    carriers: dict[Value, list[Value]] = defaultdict(list)
    for move in moves:
        for arg in _float_operands(move):
            carriers[arg].append(move)
    payloads = [value for value in carriers if value not in moves and _may_hold_payload(value)]
    exact = cfg.reachable(payloads, carriers.__getitem__)
    results = filter(_makes_canonical, values)
    return cfg.reachable(results, lambda x: [move for move in carriers[x] if move not in exact])


# Below 64 bits


def _canonical(b: Builder, x: Value) -> Value:
    type = x.type
    if type.count > 1:
        return b.vector([_canonical(b, half) for half in b.elements(x)])
    if type.bits == 16:
        is_nan = b.icmp(IntCC.SGT, b.and_(b.bits(x), ~type.sign_bit), floats.infinity(type))
    else:
        x = b.unary(OPAQUE, x)  # or LLVM takes a square root's own NaN to be as good
        is_nan = b.fcmp(FloatCC.UNO, x, x)
    return b.select(is_nan, const(type, nans.canonical(type)), x)


def _correct_on_edges(function: Function, phi: Value, loose: set[Value]) -> None:
    """On an edge of its own, the work stays out of the loop that it leaves."""
    block, args = phi.block, list(phi.args)
    assert block is not None
    for n, source in enumerate(block.preds):
        if args[n] in loose:
            b = Builder(cfg.split_edge(function, source, block) if source.succs[1:] else source)
            jump, b.location = b.block.body.pop(), args[n].location
            args[n] = _canonical(b, args[n])
            b.block.body.append(jump)
    phi.args = args


# Doubles


def _place(b: Builder, value: Value) -> None:
    """Puts back an op whose NaN can be seen, in a form that gives the GPU's."""
    if not nans.passes_payload(value):
        if (value.op in _SIGNS or value.op is ops.BITCAST) and value.args[0].type is F64:
            value.args = [b.unary(OPAQUE, value.args[0])]  # or LLVM moves the sign into a product
    elif _is_as_on_gpu(value):
        value.args = _faithful_operands(b, value)
        if value.op is ops.FADD and (negated := [x for x in value.args if _negates_double(x)]):
            (other,) = (x for x in value.args if x is not negated[0])
            value.forward = b.emit(DIFFERENCE, F64, other, negated[0].args[0])
            return
    else:
        result = b.emit(value.op, value.type, *value.args, attr=value.attr)
        result = b.unary(OPAQUE, result) if value.op is ops.SQRT else result
        value.forward = b.select(b.fcmp(FloatCC.UNO, result, result), _nan_of(b, value), result)
        return
    b.block.body.append(value)


def _negates_double(x: Value) -> bool:
    return x.op is ops.FNEG and x.type is F64


def _is_as_on_gpu(value: Value) -> bool:
    if value.op is ops.FCONVERT:
        return value.type is not BF16
    if host().family != "x86_64" or value.op in (ops.FMIN, ops.FMAX):
        return False
    return value.op in (ops.FDIV, ops.SQRT) or is_plain_float(value)


def _unmodified(x: Value) -> Value:
    while x.op in _SIGNS or x.op is OPAQUE or (x.op is CANONICALIZE and x.type is F64):
        x = x.args[0]
    return x


def _nan_of(b: Builder, value: Value) -> Value:
    nan = const(F64, nans.INVALID_DOUBLE)
    for x in map(_unmodified, reversed(nans.by_precedence(value))):
        nan = b.select(b.fcmp(FloatCC.UNO, x, x), x, nan)
    bits = b.or_(b.bits(b.unary(OPAQUE, nan)), nans.quiet_bit(F64))
    if value.type is F64:
        return b.cast(bits, F64)
    sign = b.and_(b.field(bits, 48, I16), BF16.sign_bit)
    return b.cast(b.or_(sign, b.and_(b.field(bits, 45, I16), ~BF16.sign_bit)), BF16)


def _faithful_operands(b: Builder, value: Value) -> list[Value]:
    """Operands that leave the sign of a NaN alone, and give LLVM nothing to fold."""
    operands, may_subtract = [], value.op is ops.FADD
    for x in value.args:
        plain = _unmodified(x)
        negated = _negates_double(x) and x.args[0].args[0] is plain  # made opaque
        if negated and may_subtract:  # the sum becomes a difference
            x, may_subtract = b.unary(ops.FNEG, b.unary(OPAQUE, plain)), False
        elif negated:
            x = b.fmul(b.unary(OPAQUE, plain), b.unary(OPAQUE, float_const(F64, -1)))
        elif x is not plain:
            x = b.unary(OPAQUE, b.select(b.fcmp(FloatCC.UNO, plain, plain), plain, x))
        elif x.type.bits > 16 and _invites_folding(value, x):
            x = b.unary(OPAQUE, x)
        operands.append(x)
    return operands


def _invites_folding(user: Value, x: Value) -> bool:
    if x.op is ops.CONST and user.op is not ops.SQRT:
        number = floats.decode(x.type, x.imm)
        return abs(number) in (0, 1) or not math.isfinite(number)
    return x.op not in (ops.FADD, ops.FMUL, ops.FMA, ops.LOAD)
