"""The rules of the pure ops that can keep some bits defined while others are not."""

import itertools
from collections.abc import Callable
from functools import partial, reduce

from warplift.instrument.definedness.shadows import DEFINED, Shadow
from warplift.instrument.definedness.tracker import Outcome, Tracker, rule
from warplift.ir import ops
from warplift.ir.builder import index_type
from warplift.ir.core import Value, const
from warplift.ir.identities import uncast
from warplift.ir.ops import CONST, Conversion, IntCC
from warplift.ir.types import I1, I32, I64, INTEGERS

_FIELD_OPS = (ops.AND, ops.SHL, ops.LSHR)
_MOST_FIELD_OPS = 3
_BITWISE = (ops.AND, ops.OR, ops.XOR)
_LOGIC_DEPTH, _MOST_UNKNOWN = 2, 2


def _as_field(t: Tracker, x: Value) -> Shadow:
    """A shift or a mask computes something, unless it only serves to split or join a struct."""
    whole = x
    for _ in range(_MOST_FIELD_OPS):
        if whole.op in _FIELD_OPS and whole.args[1].op is CONST:
            whole = whole.args[0]
    return t[x] if t[x].mask is None else t[x]._replace(computed=t[whole].computed)


# Moves


@rule(ops.BITCAST, ops.PTRTOINT, ops.SPACECAST)
def _same(t: Tracker, value: Value) -> Shadow:
    return t[value.args[0]]


@rule(ops.INTTOPTR)
def _address(t: Tracker, value: Value) -> Shadow:
    """Where addresses wrap at 32 bits, the high word does not count."""
    shadow = t[value.args[0]]
    if shadow.mask is None or index_type(value.type) is I64:
        return shadow
    return t.b.picked(t.b.and_(shadow.mask, I32.mask), shadow)


def _differing_bits(x: Value, y: Value) -> int | None:
    """Where two integers may differ, if that is plain. ptxas packs predicates into a word so."""
    if x.op is CONST and y.op is CONST:
        return x.imm ^ y.imm
    for changed, kept in ((x, y), (y, x)):
        if changed.op in (ops.AND, ops.OR, ops.XOR) and changed.args[0] is kept:
            if (bits := changed.args[1]).op is CONST:
                return ~bits.imm if changed.op is ops.AND else bits.imm
    return None


@rule(ops.SELECT)
def _select(t: Tracker, value: Value) -> Shadow:
    """The condition does not matter where the two are equal."""
    b, (condition, yes, no), type = t.b, value.args, value.type
    control, chosen = t[condition], b.chosen(condition, t[yes], t[no], type)
    if control.is_defined or type.kind != "int" or ops.UNDEF in (yes.op, no.op):
        return b.spoiled(chosen, type, control)
    if type is not I1 and (bits := _differing_bits(yes, no)) is not None:
        mask = b.or_(b.mask_of(chosen, type), b.and_(b.mask_of(control, type), bits))
        return b.gathered(mask, chosen, control)
    same = b.not_(b.xor(yes, no)) if type is I1 else b.icmp(IntCC.EQ, yes, no)
    return b.spoiled(chosen, type, b.unless(same, control))


@rule(ops.VECTOR, ops.PACK)
def _join(t: Tracker, value: Value) -> Outcome:
    parts, b = [t[x] for x in value.args], t.b
    if value.op is ops.PACK:
        return b.gathered(b.pack(*map(t.mask, value.args)), *parts)
    if value.type.bits > 32:
        return parts
    return b.side_by_side(parts, value.type.element.bits, value.type)


@rule(ops.OUTPUTS)
def _results(t: Tracker, value: Value) -> Outcome:
    return [t[x] for x in value.args]


@rule(ops.EXTRACT, ops.OUTPUT)
def _element(t: Tracker, value: Value) -> Shadow:
    (whole,), bits = value.args, value.type.bits
    if value.op is ops.EXTRACT and whole.type.bits <= 32:
        return t.b.piece(t[whole], bits * value.imm, bits)
    return t.part(whole, value.imm)


@rule(ops.TRUNC, ops.HIGH)
def _narrow(t: Tracker, value: Value) -> Shadow:
    return t.b.piece(_as_field(t, value.args[0]), 32 * (value.op is ops.HIGH), value.type.bits)


@rule(ops.ZEXT, ops.SEXT)
def _widen(t: Tracker, value: Value) -> Shadow:
    (x,), is_signed = value.args, value.op is ops.SEXT
    if is_signed and t[x].mask is None:
        return t[x]
    return t[x]._replace(mask=t.b.resize(t.mask(x), value.type, is_signed))


@rule(ops.SHL, ops.LSHR, ops.ASHR, ops.FSHL, ops.FSHR, ops.PERMUTE)
def _rearrange(t: Tracker, value: Value) -> Shadow:
    """The masks move as the bits do."""
    b, (*data, control) = t.b, value.args
    mask = b.emit(value.op, value.type, *map(t.mask, data), control)
    sources = [t[x] for x in data] if data[1:] else [t.smeared(*data)]
    return b.spoiled(b.picked(mask, *sources), value.type, t[control])


@rule(ops.BITREVERSE)
def _reverse(t: Tracker, value: Value) -> Shadow:
    shadow = t[value.args[0]]
    return shadow._replace(mask=shadow.mask and t.b.unary(ops.BITREVERSE, shadow.mask))


# Logic


def logic_mask(t: Tracker, is_and: bool, x: Value, x_mask: Value, y: Value, y_mask: Value) -> Value:
    """A defined zero decides an `and`, and a defined one an `or`."""
    b = t.b

    def passing(mask: Value, other: Value) -> Value:
        return (
            mask
            if mask is const(mask.type, 0)
            else b.and_(mask, other if is_and else b.not_(other))
        )

    return b.or_(b.or_(passing(x_mask, y), passing(y_mask, x)), b.and_(x_mask, y_mask))


@rule(ops.AND, ops.OR)
def _logic(t: Tracker, value: Value) -> Shadow:
    x, y = value.args
    mask = logic_mask(t, value.op is ops.AND, x, t.mask(x), y, t.mask(y))
    if value.op is ops.AND:
        return t.b.picked(mask, t.smeared(x, y))
    return t.b.picked(mask, _as_field(t, x), _as_field(t, y))


def _logic_below(x: Value, depth: int = _LOGIC_DEPTH) -> list[Value]:
    """It, and what the few bitwise ops that make it take."""
    below = x.args if depth and x.op in _BITWISE else ()
    return [x, *(each for arg in below for each in _logic_below(arg, depth - 1))]


def _in_case(case: dict[Value, Value], x: Value) -> Value:
    return case.get(x, x)


def _cancelling(t: Tracker, value: Value) -> Shadow | None:
    """For a formula that takes an operand twice, as `a ^ (a ^ b) & mask`: it tries each case."""
    left, right = (_logic_below(x) for x in value.args)
    twice = next((x for x in left if x in right and not t[x].is_defined), None)
    if twice is None:
        return None

    def evaluate(x: Value, given: Callable[[Value], Value], depth: int = _LOGIC_DEPTH + 1) -> Value:
        if x is twice or twice not in _logic_below(x, depth):
            return given(x)
        return b.binary(x.op, *(evaluate(arg, given, depth - 1) for arg in x.args))

    b, leaves = t.b, dict[Value, None]()
    evaluate(value, lambda x: leaves.setdefault(x) or x)
    unknown = [x for x in leaves if not t[x].is_defined]
    if len(unknown) > _MOST_UNKNOWN:
        return None
    ends = [(b.and_(x, b.not_(t.mask(x))), b.or_(x, t.mask(x))) for x in unknown]
    cases = [dict(zip(unknown, case)) for case in itertools.product(*ends)]
    first, *others = (evaluate(value, partial(_in_case, case)) for case in cases)
    mask = reduce(b.or_, [b.xor(first, other) for other in others])
    return b.picked(mask, *(t[x] for x in unknown))


@rule(ops.XOR)
def _exclusive_or(t: Tracker, value: Value) -> Shadow:
    if exact := _cancelling(t, value):
        return exact
    x, y = value.args
    if t[x].mask is None and t[y].mask is None:
        return t.smeared(x, y)
    return t.smeared(x, y)._replace(mask=t.b.or_(t.mask(x), t.mask(y)))


# Integers


def _is_raised_field(x: Value) -> bool:
    """Whether its low byte is known to be zero. Machine code joins such fields with a sum."""
    if x.op not in (ops.SHL, ops.MUL, ops.AND) or x.args[1].op is not CONST:
        return False
    return x.args[1].imm >= 8 if x.op is ops.SHL else not x.args[1].imm & 0xFF


def _carried(t: Tracker, x: Value, y: Value) -> Shadow:
    """An undefined bit may change those above it, and no others."""
    if t[x].mask is None and t[y].mask is None:
        return t.smeared(x, y)
    mask = t.b.or_(t.mask(x), t.mask(y))
    return t.smeared(x, y)._replace(mask=t.b.or_(mask, t.b.neg(mask)))


@rule(ops.ADD, ops.SUB)
def _sum(t: Tracker, value: Value) -> Shadow:
    x, y = value.args
    if value.op is ops.ADD and (_is_raised_field(x) or _is_raised_field(y)):
        return t.smeared(x, y)._replace(mask=t.b.or_(t.mask(x), t.mask(y)))
    return _carried(t, x, y)


@rule(ops.MUL)
def _product(t: Tracker, value: Value) -> Shadow:
    """A defined zero decides it."""
    b, (x, y) = t.b, value.args
    if y.op is CONST and y.imm.bit_count() == 1:
        return b.picked(b.mul(t.mask(x), y), t[x])._replace(computed=True)
    shadow = _carried(t, x, y)
    for factor, other in ((x, y), (y, x)):
        if factor.op is not CONST and not t[other].is_defined:
            counts = b.or_(b.is_set(factor), b.is_set(t[factor].tag))
            shadow = b.chosen(counts, shadow, DEFINED, value.type)
    return shadow


@rule(ops.ICMP)
def _compare(t: Tracker, value: Value) -> Outcome:
    """With a constant, the defined bits may be enough to decide it."""
    b, (x, y), order = t.b, value.args, value.attr_as(IntCC)
    if x.op is CONST:
        x, y, order = y, x, order.swapped
    if _tests_swap(t, x, y) or _tests_swap(t, y, x):
        return None
    if y.op is not CONST or (mask := t[x].mask) is None or x.type.kind != "int":
        return t.smeared(x, y)
    if order.is_equality:
        return b.unless(b.is_set(b.and_(b.xor(x, y), b.not_(mask))), t[x])
    sign = x.type.sign_bit * order.is_signed
    biased = b.xor(x, sign)
    ends = b.and_(biased, b.not_(mask)), b.or_(biased, mask)
    least, most = (b.icmp(order, b.xor(end, sign), y) for end in ends)
    return b.unless(b.not_(b.xor(least, most)), t[x])


def _tests_swap(t: Tracker, old: Value, expected: Value) -> bool:
    """Whether a loop asks if a word is still as it read it, which undefined neighbours are too."""
    swap = uncast(old)
    is_tested = swap.op is ops.CMPXCHG and uncast(swap.args[1]) is uncast(expected)
    return is_tested and not t[expected].is_defined


# Floats


def by_elements(t: Tracker, value: Value, *operands: tuple[Shadow, int]) -> Shadow:
    """For a result that is a pair. Each operand comes with the bits of one of its elements."""
    b, bits = t.b, value.type.element.bits
    if all(shadow.mask is None for shadow, _ in operands):
        return b.smeared(*(shadow for shadow, _ in operands))
    halves = []
    for n in range(2):
        fields = [
            b.resize(b.and_(b.lshr(b.mask_of(shadow, value.type), n * size), (1 << size) - 1), I32)
            for shadow, size in operands
        ]
        halves.append(b.select(b.is_set(reduce(b.or_, fields)), const(I32, (1 << bits) - 1), 0))
    mask = b.or_(halves[0], b.shl(halves[1], bits))
    return b.picked(mask, b.smeared(*(shadow for shadow, _ in operands)))


@rule(
    ops.FADD, ops.FMUL, ops.FMA, ops.FMA_IN_BOUNDS, ops.FDIV, ops.SQRT, ops.FNEG, ops.FABS,
    ops.FMIN, ops.FMAX, ops.FLUSH, ops.SATURATE, ops.CANONICALIZE, ops.FROUND, ops.APPROX,
    ops.FCONVERT,
)  # fmt: skip
def _floating(t: Tracker, value: Value) -> Shadow:
    if value.type.count == 1:
        return t.smeared(*value.args)
    return by_elements(t, value, *((t[x], x.type.element.bits) for x in value.args))


@rule(ops.WIDEN)
def _widen_pair(t: Tracker, value: Value) -> Shadow:
    return by_elements(t, value, (t[value.args[0]], value.attr_as(Conversion).format.stride))


@rule(ops.NARROW)
def _narrow_pair(t: Tracker, value: Value) -> Shadow:
    b, (first, *rest) = t.b, value.args
    parts = [t[first], t[rest[0]]] if rest else [b.piece(t[first], at, 16) for at in (0, 16)]
    stride = value.attr_as(Conversion).format.stride
    return b.side_by_side([b.smeared(part) for part in parts], stride, INTEGERS[16])
