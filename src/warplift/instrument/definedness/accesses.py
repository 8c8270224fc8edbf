"""The rules of loads, stores and atomics, and of the other ops that have effects.

A shadow is written before its data and read after it, so that whoever sees the data sees both.
"""

from collections.abc import Sequence

from warplift.instrument.definedness.arithmetic import by_elements, logic_mask
from warplift.instrument.definedness.ops import (
    SHADOW_LOAD,
    SHADOW_STORE,
    ShadowLoad,
    ShadowStore,
    Use,
)
from warplift.instrument.definedness.shadows import DEFINED, Shadow
from warplift.instrument.definedness.tracker import Outcome, Tracker, before, rule, source
from warplift.ir import ops
from warplift.ir.core import TRUE, ZERO, Value, const
from warplift.ir.identities import CASTS
from warplift.ir.ops import Atomic, IntCC, Operation, WideSwap
from warplift.ir.printf import conversions
from warplift.ir.types import I32, I64, INTEGERS, VOID, Type, vector


def _is_tracked(t: Tracker, address: Value) -> bool:
    space = address.type.space
    return space in ("shared", "local", "generic") or (space == "global" and t.tracks_global)


source(
    ops.LOAD, ops.ATOMIC, ops.CMPXCHG, ops.SWAP_WIDE,
    when=lambda t, access: _is_tracked(t, access.args[0]),
)  # fmt: skip


def _check_access(t: Tracker, access: Value) -> None:
    address, guard = access.args[0], access.args[-1]
    t.check(t[guard], Use.GUARD)
    t.check(t[address], Use.ADDRESS, guard)


def _load(t: Tracker, address: Value, type: Type, guard: Value = TRUE) -> list[Shadow]:
    """Of each element, if it is a wide vector."""
    b, element = t.b, type.element if type.bits > 32 else type
    if not _is_tracked(t, address):
        return [DEFINED] * (type.bits // element.bits)
    form = ShadowLoad(address.type, type.size)
    found = b.emit(SHADOW_LOAD, VOID, t.site("read"), address, guard, attr=form)
    results = b.outputs(found, form.result_types)
    words = [Shadow(tag, mask, False) for mask, tag in zip(results, results[form.words :])]
    if element.bits == 64:
        pairs = [words[n : n + 2] for n in range(0, form.words, 2)]
        return [b.gathered(b.pack(*(b.mask_of(x, I32) for x in pair)), *pair) for pair in pairs]
    if type.bits < 32:
        return [words[0]._replace(mask=b.resize(results[0], INTEGERS[type.bits]))]
    if element.bits == 32:
        return words
    return [b.piece(x, at, element.bits) for x in words for at in range(0, 32, element.bits)]


def _store(
    t: Tracker, address: Value, type: Type, parts: Sequence[Shadow], guard: Value, message: bool
) -> None:
    """`parts` are as `_load` gives them."""
    b, element = t.b, type.element if type.bits > 32 else type
    if all(part.is_defined for part in parts):
        define(t, address, type.size, guard)
        return
    if element.bits < 32 < type.bits:
        each = 32 // element.bits
        groups = [parts[n : n + each] for n in range(0, len(parts), each)]
        parts, element = [b.side_by_side(group, element.bits, I32) for group in groups], I32
    masks = [b.mask_of(part, element) for part in parts]
    if element.bits == 64:
        masks = [half(mask) for mask in masks for half in (b.low, b.high)]
    tags, computed = b.tags_alike(parts)
    tag = b.gravest(tags)
    if is_rare := not _is_tracked(t, address):  # so only an undefined value is of interest
        guard = b.and_(guard, b.is_set(tag))
    operands = b.full_tag(Shadow(tag, None, computed)), *(b.resize(mask, I32) for mask in masks)
    form = ShadowStore(address.type, type.size, message=message, rare=is_rare)
    b.emit(SHADOW_STORE, VOID, t.store_site(), address, *operands, guard, attr=form)


def define(t: Tracker, address: Value, size: int, guard: Value = TRUE) -> None:
    if _is_tracked(t, address):
        form = ShadowStore(address.type, size, defined=True)
        t.b.emit(SHADOW_STORE, VOID, ZERO, address, guard, attr=form)


def _check_operands(t: Tracker, value: Value) -> None:
    for x in value.args:
        t.check(t[x], Use.ADDRESS if x.type.kind == "pointer" else Use.OPERAND)


before(ops.LOAD, ops.STORE, ops.ATOMIC, ops.CMPXCHG, ops.SWAP_WIDE, ops.COUNTER_ARRIVE)(
    _check_access
)
before(
    *ops.BARRIERS, *ops.SERVICES, ops.SYNC_WARP, ops.ELECT, ops.MBARRIER_INIT, ops.MBARRIER_ARRIVE,
    ops.MBARRIER_TEST, ops.MBARRIER_AFTER_COPIES, ops.COUNTER_AFTER_COPIES, ops.BULK_LOAD,
    ops.BULK_STORE, ops.BULK_SEND, ops.BULK_ZERO, ops.TENSOR_LOAD, ops.TENSOR_STORE,
    ops.CANCEL_CLUSTER, ops.TMEM_ALLOCATE, ops.TMEM_FREE, ops.TMEM_LOAD, ops.TMEM_COPY,
    ops.TMEM_SHIFT, ops.TMEM_COMMIT,
)(_check_operands)  # fmt: skip


@before(ops.SURFACE_STORE, ops.SURFACE_REDUCE)
def _check_surface(t: Tracker, value: Value) -> None:
    assert isinstance(value.attr, ops.SurfaceStore | ops.SurfaceReduction)
    place = 1 + value.attr.geometry.is_layered + value.attr.geometry.axes
    t.check(t.smeared(*value.args[1:place]), Use.ADDRESS)
    t.check(t.smeared(*value.args[place:]), Use.OUTPUT)


@rule(
    ops.TEXTURE_FETCH, ops.SURFACE_LOAD, ops.TEXTURE_EXTENT, ops.TEXTURE_SETTING, ops.SURFACE_LAYERS
)
def _look_up(t: Tracker, value: Value) -> Shadow:
    """Only the low word of the object counts."""
    handle, *rest = value.args
    return t.b.smeared(t.b.piece(t[handle], 0, 32), *(t[x] for x in rest))


@rule(ops.LOAD)
def _plain_load(t: Tracker, value: Value) -> Outcome:
    address, guard = value.args
    if not _is_tracked(t, address):
        return None
    parts = _load(t, address, value.type, guard)
    return parts if len(parts) > 1 else parts[0]


@rule(ops.STORE, always=True, early=True)
def _plain_store(t: Tracker, value: Value) -> None:
    address, x, guard = value.args
    parts = [t.part(x, n) for n in range(x.type.count)] if x.type.bits > 32 else [t[x]]
    _store(t, address, x.type, parts, guard, not ops.is_plain(value))


@rule(ops.ATOMIC, early=True)
def _atomic(t: Tracker, value: Value) -> Shadow:
    """Of lanes at one address, one that leaves it defined must not hide one that does not."""
    b, (address, x, guard), operation = t.b, value.args, value.attr_as(Atomic).operation
    (old,) = _load(t, address, x.type, guard)
    if operation is Operation.XCHG:
        _store(t, address, x.type, [t[x]], guard, True)
        return old
    if operation in (Operation.AND, Operation.OR):
        is_and = operation is Operation.AND
        undecided = const(x.type, -is_and)  # stands for the old bits, which are not known yet
        new = b.picked(
            logic_mask(t, is_and, undecided, b.mask_of(old, x.type), x, t.mask(x)), old, t[x]
        )
    elif x.type.count > 1:
        new = by_elements(t, value, (old, 16), (t[x], 16))
    else:
        new = b.smeared(old, t[x])
    if not new.is_defined:
        changes = b.and_(guard, b.is_set(b.smeared(old, t[x]).tag))
        _store(t, address, x.type, [new], changes, False)
    return old


@rule(ops.CMPXCHG)
def _swap(t: Tracker, value: Value) -> Shadow:
    b, (address, expected, x, guard) = t.b, value.args
    (old,) = _load(t, address, x.type, guard)
    swapped = b.and_(guard, b.icmp(IntCC.EQ, value, expected))
    _store(t, address, x.type, [t[x]], swapped, False)
    return old


@rule(ops.SWAP_WIDE)
def _swap_wide(t: Tracker, value: Value) -> Outcome:
    b, (address, *halves, guard), type = t.b, value.args, vector(I64, 2)
    old = _load(t, address, type, guard)
    if value.attr_as(WideSwap).compares:
        for found, expected in zip(b.outputs(value, [I64, I64]), halves):
            guard = b.and_(guard, b.icmp(IntCC.EQ, found, expected))
    _store(t, address, type, [t[x] for x in halves[-2:]], guard, True)
    return old


@rule(ops.PRINT, always=True, early=True)
def _print(t: Tracker, value: Value) -> None:
    """What it prints is output. Only a constant format says where its arguments lie."""
    template, packed = value.args
    while template.op is ops.SPACECAST or template.op in CASTS:
        template = template.args[0]
    text = template.variable.data.partition(b"\0")[0] if template.op is ops.SYMBOL else b""
    for offset, code in (each for _, arguments in conversions(text) for each in arguments):
        address = t.b.offset(packed, offset)
        t.check(_load(t, address, I32 if code == "i" else I64)[0], Use.OUTPUT)


@rule(ops.MBARRIER_INIT, always=True, early=True)
def _initialise_mbarrier(t: Tracker, value: Value) -> None:
    define(t, value.args[0], I64.size)


@rule(ops.MBARRIER_ARRIVE, ops.MBARRIER_TEST, always=True, early=True)
def _use_mbarrier(t: Tracker, value: Value) -> None:
    t.check(_load(t, value.args[0], I64)[0], Use.OPERAND)
