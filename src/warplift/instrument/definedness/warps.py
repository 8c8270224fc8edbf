"""The rules of the ops that move values between lanes.

A shadow follows its value among the lanes that are there once the op is done, so none waits again.
"""

from collections.abc import Sequence

from warplift.instrument.definedness.complaints import ABSENT_LANE
from warplift.instrument.definedness.ops import SCRATCH, SOLID, Use, site_bits
from warplift.instrument.definedness.shadows import DEFINED, Shadow
from warplift.instrument.definedness.tracker import Outcome, Tracker, rule, source
from warplift.ir import ops
from warplift.ir.core import ZERO, Value, const
from warplift.ir.lanes import shuffle_source
from warplift.ir.matrix import split_operands
from warplift.ir.op import Op
from warplift.ir.ops import IntCC, Product, Shuffle, ShuffleMode, Special
from warplift.ir.types import F16, I16, I32, VOID


def _present(t: Tracker) -> Value:
    return t.b.emit(ops.ACTIVE_MASK, I32)


def gravest_in_warp(t: Tracker, tag: Value) -> Value:
    if tag.op is ops.CONST:
        return tag
    return t.b.emit(ops.REDUCE, I32, tag, _present(t), attr=ops.Reduction(ops.Operation.UMAX))


def _shuffled(t: Tracker, x: Value, mode: ShuffleMode, lane: Value, clamp: Value) -> Value:
    if x.op is ops.CONST:
        return x
    if (key := (x, mode, lane, clamp)) not in t.in_block:
        t.in_block[key] = t.b.emit(
            ops.SHUFFLE, x.type, x, lane, clamp, _present(t), attr=Shuffle(mode)
        )
    return t.in_block[key]


source(ops.SHUFFLE)


def _from_absent_lane(t: Tracker, value: Value) -> Shadow:
    b, (_, distance, clamp, members), form = t.b, value.args, value.attr_as(Shuffle)
    if not t.may_meet_elsewhere(value):
        members = b.and_(members, _present(t))
    lane, in_range = shuffle_source(b, form.mode, b.special(Special.LANEID), distance, clamp)
    is_absent = b.and_(in_range, b.icmp(IntCC.EQ, b.and_(b.lshr(members, lane), 1), 0))
    tag = const(I32, SCRATCH | SOLID | site_bits(t.site("shuffle", ABSENT_LANE).imm))
    return Shadow(b.select(is_absent, tag, 0))


@rule(ops.SHUFFLE)
def _shuffle(t: Tracker, value: Value) -> Shadow:
    x, lane, clamp, members = value.args
    t.check(t[members], Use.OPERAND)
    (tag, mask, computed), how = t[x], (value.attr_as(Shuffle).mode, lane, clamp)
    moved = Shadow(_shuffled(t, tag, *how), mask and _shuffled(t, mask, *how), computed)
    return t.b.spoiled(moved, value.type, t[lane], t[clamp], _from_absent_lane(t, value))


@rule(ops.BALLOT, ops.MATCH, ops.REDUCE)
def _vote(t: Tracker, value: Value) -> Outcome:
    """Only a member's own bit of a ballot depends on its operand."""
    b, (x, members) = t.b, value.args
    t.check(t[members], Use.OPERAND)
    if t[x].is_defined:
        return None
    lanes = b.emit(ops.BALLOT, I32, b.is_set(t[x].tag), _present(t), attr=ops.CONVERGED)
    shadow = b.picked(b.and_(lanes, members), Shadow(gravest_in_warp(t, t[x].tag)))
    if value.op is ops.MATCH:
        return b.spoiled(shadow, I32, t[x])
    return shadow if value.op is ops.BALLOT else b.smeared(shadow)


def rearranged(t: Tracker, value: Value, count: int) -> list[Shadow]:
    """For an op that moves the bytes of its words about the warp, and has so many results."""
    b = t.b
    tags, computed = b.tags_alike([t[x] for x in value.args])
    anywhere = Shadow(gravest_in_warp(t, b.gravest(tags)), None, computed)
    if value.type is not VOID:
        return [b.picked(b.emit(value.op, I32, t.mask(value.args[0])), anywhere)]
    moved = b.emit(value.op, VOID, *map(t.mask, value.args), attr=value.attr)
    return [b.picked(mask, anywhere) for mask in b.outputs(moved, [I32] * count)]


@rule(ops.TRANSPOSE)
def _transpose(t: Tracker, value: Value) -> Shadow:
    return rearranged(t, value, 1)[0]


# An element of a product is undefined if its row of A is, or its column of B, or its addend.


def across_quad(t: Tracker, tag: Value, op: Op = ops.UMAX) -> Value:
    for distance in (1, 2):
        other = _shuffled(t, tag, ShuffleMode.BUTTERFLY, const(I32, distance), const(I32, 31))
        tag = tag if other is tag else t.b.binary(op, tag, other)
    return tag


def _scale(t: Tracker, form: Product, operands: Sequence[Value], place: Value) -> Shadow:
    """What the lane at this place in each quad has of the scales that are used."""
    b, (word, first, _) = t.b, operands
    assert form.scaling
    used = b.shl(const(I32, (1 << 8 * form.scaling.parts) - 1), b.shl(b.resize(first, I32), 3))
    holds = b.icmp(IntCC.EQ, b.and_(b.special(Special.LANEID), 3), place)
    return b.picked(b.select(holds, b.and_(t.mask(word), used), 0), t[word])


def _line(t: Tracker, registers: Sequence[Value], *more: Shadow) -> Value:
    return across_quad(t, t.b.smeared(*(t[x] for x in registers), *more).tag)


@rule(ops.MMA)
def _product(t: Tracker, value: Value) -> Outcome:
    b, form = t.b, value.attr_as(Product)
    left, right, addends, layout, left_scales, right_scales = split_operands(form, value.args)
    halves = form.m // 8
    # Only some lanes of a quad hold a sparse A's layout, so it counts if none has it defined.
    sparse = Shadow(across_quad(t, t[layout[0]].tag, ops.UMIN)) if layout else DEFINED
    scales = [DEFINED] * 3
    if form.scaling:
        pair, single = (b.resize(each[2], I32) for each in (left_scales, right_scales))
        scales = [_scale(t, form, left_scales, b.add(b.shl(pair, 1), n)) for n in range(2)]
        scales.append(_scale(t, form, right_scales, single))
    rows = [_line(t, left[n::halves], sparse, scales[n]) for n in range(halves)]
    column, first = _line(t, right, scales[2]), b.shl(b.and_(b.special(Special.LANEID), 3), 3)
    columns = [
        _shuffled(t, column, ShuffleMode.INDEX, b.add(first, 4 * n), const(I32, 31))
        for n in range(2)
    ]
    sums = [t[x] for x in addends]
    if form.sums is F16:
        sums = [b.piece(pair, at, 16) for pair in sums for at in (0, 16)]
    sums = [Shadow(b.gravest([rows[n // 2], columns[n % 2], x.tag])) for n, x in enumerate(sums)]
    if form.sums is F16:
        return [b.side_by_side(sums[n : n + 2], 16, I32) for n in range(0, len(sums), 2)]
    return sums


@rule(ops.QUAD_MMA)
def _product_by_quads(t: Tracker, value: Value) -> Outcome:
    """The same product, of NaNs for what is undefined and of zeros for the rest."""
    b, form = t.b, value.attr_as(ops.QuadProduct)

    def marks(x: Value) -> Value:
        bits = x.type.element.bits
        parts = [b.smeared(b.piece(t[x], at, bits)) for at in range(0, 32, bits)]
        return b.cast(b.mask_of(b.side_by_side(parts, bits, I32), I32), x.type)

    product = b.emit(ops.QUAD_MMA, VOID, *map(marks, value.args), attr=form)
    anywhere = Shadow(gravest_in_warp(t, t.smeared(*value.args).tag))
    results = []
    for x in b.outputs(product, form.result_types):
        word = b.bits(x)
        parts = [b.field(word, at, I16) for at in (0, 16)] if form.d is F16 else [word]
        found = [Shadow(b.select(b.is_set(part), anywhere.tag, ZERO)) for part in parts]
        results.append(b.side_by_side(found, 16, I32) if form.d is F16 else found[0])
    return results
