"""The CPU's step that looks for undefined values, and the rules of what only it has as ops."""

from __future__ import annotations

import math

from warplift.instrument.definedness.ops import (
    BYTES,
    SHADOW_LOAD,
    SHADOW_STORE,
    UNDEFINED_USE,
    ShadowLoad,
    Use,
)
from warplift.instrument.definedness.shadows import Shadow
from warplift.instrument.definedness.tracker import Outcome, Tracker, before, rule, source
from warplift.instrument.definedness.warps import across_quad, rearranged
from warplift.instrument.sites import Sites
from warplift.ir import cfg, ops
from warplift.ir.core import TRUE, Function, Module, Value, undef
from warplift.ir.ops import TmemLoad
from warplift.ir.types import F16, I32, I64, VOID
from warplift.passes.legalize.lowering import lower
from warplift.passes.legalize.rows import FROM_ROWS, TO_ROWS
from warplift.passes.lift.predicates import fold_implied_selects
from warplift.passes.simplify.cleanup import remove_unused
from warplift.targets.cpu.abi import LANES, aligned
from warplift.targets.cpu.definedness.inlining import inline_shadows
from warplift.targets.cpu.layout import Variant
from warplift.targets.cpu.shadow_memory import MIRROR, Area, Mirrored
from warplift.targets.cpu.warpgroups import GET, MULTIPLY, PUT, SLOTS, InPlace, Slots
from warplift.targets.preparation import frame_bytes, static_shared_bytes

# Plain loads and stores say best what these do.
_EXPANDED = (ops.COPY_ASYNC, ops.LOAD_MATRIX, ops.STORE_MATRIX, ops.SEND, ops.LOAD_COMBINED)
_IN_TENSOR_MEMORY = (
    ops.TMEM_ALLOCATE, ops.TMEM_LOAD, ops.TMEM_STORE, ops.TMEM_MMA, ops.TMEM_COPY, ops.TMEM_SHIFT,
)  # fmt: skip


def track_definedness(module: Module, sites: Sites, variant: Variant) -> Area:
    """Gives the memory that each block then needs. The kernel is one function by now."""
    kernel = module.kernel
    remove_unused(kernel)
    _show_skipped_loads(kernel)
    lower(kernel, lambda value: value.op not in _EXPANDED)
    area = Area(
        static_shared_bytes(module) + variant.dynamic_shared,
        frame_bytes(kernel),
        aligned(math.prod(variant.block), LANES),
        kernel.has(*_IN_TENSOR_MEMORY),
        variant.unwritten or kernel.has(ops.ALLOCATE),
    )
    _CpuTracker(kernel, sites, area).run()
    remove_unused(kernel)
    if math.prod(variant.cluster or ()) == 1:  # or an access may be to another block
        inline_shadows(kernel, area)
    for value in kernel.values():
        if value.op in (SHADOW_LOAD, SHADOW_STORE, UNDEFINED_USE):
            types = getattr(value.attr, "result_types", ())
            is_guarded = not types or value.attr_as(ShadowLoad).rare
            value.op, value.attr = MIRROR, Mirrored(area, value.op, value.attr, types, is_guarded)
    return area


def _show_skipped_loads(kernel: Function) -> None:
    """A load whose guard is false gives no defined value. Selects say so, where it matters."""
    chosen: dict[Value, Value] = {}
    cfg.sort_blocks(kernel)
    for block in kernel.blocks:
        body, block.body = block.body, []
        for value in body:
            block.body.append(value)
            is_element = value.op is ops.EXTRACT and value.args[0].type.bits > 32
            load = value.args[0] if is_element else value
            is_wide = value.type.bits > 32 and value.type.count > 1
            if load.op is ops.LOAD and load.args[1] is not TRUE and not is_wide:
                operands = load.args[1], value, undef(value.type)
                chosen[value] = select = Value(
                    ops.SELECT, value.type, operands, None, load.location
                )
                select.block = block
                block.body.append(select)
    if not chosen:
        return
    # A probe only looks at what an access has, under the same guard, so is no use of its own.
    probes = {x: x.args for x in kernel.values() if x.op.name.startswith("sanitizer.")}
    for value in kernel.values():
        kept = () if value in probes else value.args
        value.args = [x if chosen.get(x, value) is value else chosen[x] for x in kept]
    fold_implied_selects(kernel)
    for probe, watched in probes.items():
        probe.args = [x.resolved() for x in watched]
    remove_unused(kernel)


class _CpuTracker(Tracker):
    """Each slot of a warpgroup's accumulators has a second one, with its shadow packed."""

    def __init__(self, kernel: Function, sites: Sites, area: Area) -> None:
        super().__init__(kernel, sites, area.tracks_global)
        self.area = area
        forms = [value.attr for value in kernel.values()]
        self.slots = max((sum(x) for x in forms if isinstance(x, Slots)), default=0)
        self.has_half_sums = any(isinstance(x, InPlace) and x.product.sums is F16 for x in forms)

    def start(self) -> None:
        for slot in range(self.slots):
            self.b.emit(PUT, VOID, self.b.packed(self.unset(I32)), attr=Slots(self.slots + slot))


def _twin(t: Tracker, value: Value) -> Slots:
    assert isinstance(t, _CpuTracker)
    first, length = value.attr_as(Slots)
    return Slots(t.slots + first, length)


def _mirror(t: Tracker, value: Value, *operands: Value, results: int = 0) -> list[Value]:
    """Has a routine do to the shadow what the op does to the data.

    Its site is for a read, and those for a store follow it.
    """
    assert isinstance(t, _CpuTracker)
    form = Mirrored(t.area, value.op, value.attr, (I32,) * results)
    site = t.site("allocation of tensor memory" if value.op is ops.TMEM_ALLOCATE else "read")
    t.store_site()
    return t.b.outputs(t.b.emit(MIRROR, VOID, site, *operands, attr=form), form.result_types)


@rule(FROM_ROWS, TO_ROWS)
def _move_tiles(t: Tracker, value: Value) -> Outcome:
    return rearranged(t, value, 4 if value.op is TO_ROWS else value.attr_as(ops.Tiles).registers)


@rule(
    ops.BULK_LOAD, ops.BULK_STORE, ops.BULK_SEND, ops.BULK_ZERO, ops.TENSOR_LOAD, ops.TENSOR_STORE,
    ops.CANCEL_CLUSTER, ops.TMEM_ALLOCATE, ops.TMEM_MMA, ops.TMEM_COPY, ops.TMEM_SHIFT,
    always=True,
)  # fmt: skip
def _in_memory(t: Tracker, value: Value) -> None:
    _mirror(t, value, *value.args)


# Warpgroups

source(GET, ops.TMEM_LOAD)


@rule(PUT, always=True)
def _put(t: Tracker, value: Value) -> None:
    t.b.emit(PUT, VOID, t.b.packed(t[value.args[0]]), attr=_twin(t, value))


@rule(GET)
def _get(t: Tracker, value: Value) -> Shadow:
    assert isinstance(t, _CpuTracker)
    word = t.b.emit(GET, I32, attr=_twin(t, value))
    return t.b.unpacked(word) if t.has_half_sums else Shadow(t.b.and_(word, ~BYTES))


@rule(MULTIPLY, always=True)
def _multiply(t: Tracker, value: Value) -> None:
    """Its routine gets the tags of the rows in registers, and the descriptors of the rest."""
    form, (origin, *factors, adds, slots) = value.attr_as(InPlace).product, value.args
    *left, right = factors[: len(form.a_types) + 1]
    registers, descriptors = (left, [right]) if form.a_in_registers else ([], [*left, right])
    t.check(t.smeared(*descriptors, adds), Use.OPERAND)
    layout = across_quad(t, t[factors[-1]].tag, ops.UMIN) if form.sparse else t.smeared().tag
    rows = [across_quad(t, t.b.gravest([t.smeared(*registers[n::2]).tag, layout])) for n in (0, 1)]
    twins = t.b.emit(SLOTS, I64, attr=_twin(t, slots))
    _mirror(t, value, origin, adds, twins, *rows, *descriptors)


# Tensor memory


@before(ops.TMEM_MMA)
def _check_product(t: Tracker, value: Value) -> None:
    """A dense product has no use for the address of metadata."""
    _, d, a, b, descriptor, _, adds, *last = value.args
    t.check(t.smeared(d, a, b, descriptor, adds, *last), Use.OPERAND)


@rule(ops.TMEM_LOAD)
def _load_cells(t: Tracker, value: Value) -> Outcome:
    form = value.attr_as(TmemLoad)
    words = list(map(t.b.unpacked, _mirror(t, value, *value.args, results=form.registers)))
    return [*words, t.b.smeared(*words)]


@rule(ops.TMEM_STORE, always=True)
def _store_cells(t: Tracker, value: Value) -> None:
    address, *words = value.args
    t.check(t[address], Use.ADDRESS)
    _mirror(t, value, address, *(t.b.packed(t[x]) for x in words))
