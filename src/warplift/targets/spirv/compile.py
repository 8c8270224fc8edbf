"""The pipeline that lowers a lifted kernel until each of its ops has a SPIR-V equivalent."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from warplift.analysis.polling import polling_loops
from warplift.errors import UnsupportedError
from warplift.ir import cfg, ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.copy import copy_module
from warplift.ir.core import ZERO, Global, Module, Value, const
from warplift.ir.op import Op, ops_of
from warplift.ir.ops import Special, bulk, clusters, system, tensor_memory, textures, warpgroup
from warplift.ir.types import I32
from warplift.passes.legalize.guards import expand_guards
from warplift.passes.legalize.lowering import lower
from warplift.passes.legalize.volatile import mark_polled_loads
from warplift.passes.rewrite import rewrite
from warplift.passes.simplify.cleanup import clean_up, remove_unused
from warplift.passes.simplify.loop_form import normalise_loops
from warplift.passes.steps import Pipeline
from warplift.targets.preparation import is_plain_float, make_one_function, specialise
from warplift.targets.spirv.address_spaces import lower_address_spaces
from warplift.targets.spirv.collectives import can_run_natively, select_group_ops
from warplift.targets.spirv.coroutine import make_coroutine
from warplift.targets.spirv.errata import (
    hide_negations,
    hide_scaled_indices,
    spill_floats_at_barriers,
)
from warplift.targets.spirv.expansions import expand_atomics, expand_operations
from warplift.targets.spirv.if_conversion import if_convert
from warplift.targets.spirv.lockstep import insert_reconvergence, relax_converged_syncs
from warplift.targets.spirv.ops import ADDRESS, LOCAL_ID, THREAD_COUNT, THREAD_ID
from warplift.targets.spirv.strides import index_shared_memory, split_inductions, widen_indices
from warplift.targets.spirv.width import WIDE, is_latency_bound

_LACKING: dict[Op, str] = {
    **{op: f"the driver's {name}" for op, name in ops.SERVICES.items()},
    ops.CLOCK: "clocks",
    ops.ARRIVE: "barriers that some threads only arrive at",
    # Their lowerings count on no other warp running meanwhile.
    ops.MBARRIER_INIT: "mbarriers",
    ops.MBARRIER_ARRIVE: "mbarriers",
    ops.COUNTER_ARRIVE: "mbarriers",
}
_FAMILIES = {
    bulk: "bulk and tensor copies (TMA)",
    clusters: "thread-block clusters",
    system: "this instruction of NVIDIA's GPUs",
    tensor_memory: "tensor memory",
    textures: "textures and surfaces",
    warpgroup: "warpgroup MMA",
}
_MOST_SPILLED_BYTES = 128 << 10
# Refused unless they are lowered.
_UNITS = {op: name for family, name in _FAMILIES.items() for op in ops_of(family)}


class Variant(NamedTuple):
    """What a kernel is specialised for. By default, any block on any device."""

    block: tuple[int, int, int] | None = None
    dynamic_shared: int = 0
    sub_groups: bool = False  # the device has them, 32 wide, with shuffles and ballots
    exact_division: bool = False  # it will be built to round float division and roots correctly
    for_intel_cpu: bool = False
    local_bytes: int = 32 << 10  # of local memory; OpenCL promises this much
    spills_phis: bool = False  # the runtime's compiler has crashed without it


@dataclass
class Program:
    """A kernel on its way through the steps, with what they have found out about it."""

    module: Module
    variant: Variant
    polls: bool = False  # some loop may be waiting for another thread
    is_coroutine: bool = False
    has_warps: bool = False  # it needs sub-groups of 32
    flat: bool = False  # a work-group is one row of threads, so that its sub-groups are the warps
    traps: list[Value] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.kernel = self.module.kernel
        self.status = Global("status", "global", 4, 4)  # zero, or a trap's number, counted from 1

    @cached_property
    def globals(self) -> list[Global]:
        leaves = [value.attr_as(Value) for value in self.kernel.values() if value.op is ADDRESS]
        as_integers = [leaf.variable for leaf in leaves if leaf.op is ops.SYMBOL]
        return list(dict.fromkeys(self.module.globals() + as_integers))

    @cached_property
    def sub_group_size(self) -> int | None:
        """What it asks for. On a CPU runtime that is the width of the vectors."""
        if self.has_warps:
            return 32
        variant = self.variant
        may_choose = variant.for_intel_cpu and variant.sub_groups and not self.is_coroutine
        fills_rows = variant.block is not None and variant.block[0] % WIDE == 0
        return WIDE if may_choose and fills_rows and is_latency_bound(self.kernel) else None

    @property
    def variables(self) -> list[Global]:
        return [variable for variable in self.globals if variable.space in ("global", "constant")]


def translate(module: Module, variant: Variant) -> Program:
    program = Program(copy_module(module), variant)
    SPIRV.run(program.module, program)
    return program


def _specialise(p: Program) -> None:
    if p.module.cluster != (1, 1, 1):
        raise UnsupportedError("OpenCL cannot run thread-block clusters")
    specialise(p.kernel, p.variant.block, p.variant.dynamic_shared)
    for value in p.kernel.values():
        lacking = _LACKING.get(value.op)
        if value.op in ops.BARRIERS and value.args[1] is not ZERO:
            lacking = "barriers for part of a block"
        elif value.op in (ops.ATOMIC, ops.CMPXCHG) and value.type.bits < 32:
            lacking = "16-bit atomics"
        elif value.op is ops.SPECIAL and value.attr in ops.WORKSPACE:
            lacking = "cooperative launches"
        if lacking:
            raise UnsupportedError(f"OpenCL does not have {lacking}, at {value.location}")


def _lower(p: Program) -> None:
    lower(p.kernel, is_plain_float)
    for value in p.kernel.values():
        if value.op in _UNITS:
            raise UnsupportedError(f"OpenCL cannot run {_UNITS[value.op]}, at {value.location}")


def _find_polling(p: Program) -> None:
    mark_polled_loads(p.kernel)
    p.polls = bool(polling_loops(normalise_loops(p.kernel)))


def _keep_lockstep(p: Program) -> None:
    if not p.polls:
        relax_converged_syncs(p.kernel)
    insert_reconvergence(p.module, p.variant.block)


def _select_collectives(p: Program) -> None:
    p.is_coroutine = p.polls or not can_run_natively(p.kernel, p.variant.sub_groups)
    p.has_warps = not p.is_coroutine and select_group_ops(p.kernel)
    x, y, z = p.variant.block or (0, 0, 0)
    # Intel's CPU runtime makes sub-groups within each row.
    p.flat = p.has_warps and y * z > 1 and not (p.variant.for_intel_cpu and x % 32 == 0)


def _lower_traps(p: Program) -> None:
    """OpenCL cannot end a launch, so a trap stores its number and ends only its own thread."""
    for block in p.kernel.blocks:
        if block.terminator.op is ops.TRAP:
            p.traps.append(block.body.pop())
            b = Builder(block)
            b.store(p.status.address, const(I32, len(p.traps)))
            b.end(ops.EXIT)


def _make_coroutine(p: Program) -> None:
    if p.is_coroutine:
        make_coroutine(p.kernel, math.prod(p.variant.block or [1024]))
        _lower_traps(p)  # the scheduler has one, for a deadlock


def _linear_index(b: Builder, variant: Variant) -> tuple[Value, Value]:
    """The thread's index in its block, and the number of threads there."""
    index, count = ZERO, const(I32, 1)
    for axis, size in zip("xyz", variant.block or (0, 0, 0)):
        if size != 1:
            index = b.add(index, b.mul(b.special(Special(f"tid.{axis}")), count))
            count = b.mul(count, size or b.special(Special(f"ntid.{axis}")))
    return index, count


def _lower_thread_ids(p: Program) -> None:
    variant, flat = p.variant, p.flat

    def index(b: Builder, value: Value) -> Value | None:
        name, _, axis = value.attr_as(Special).partition(".")
        if name == "laneid" and not flat and variant.block and variant.block[0] % 32 == 0:
            return b.and_(b.special(Special.TID_X), 31)
        if name == "laneid":
            return b.and_(b.emit(LOCAL_ID, I32) if flat else _linear_index(b, variant)[0], 31)
        if name != "tid" or not flat:
            return None
        assert variant.block is not None
        (x, y, _), linear = variant.block, b.emit(LOCAL_ID, I32)
        row, plane = _small_quotient(b, linear, x), _small_quotient(b, linear, x * y)
        indices = b.sub(linear, b.mul(row, x)), b.sub(row, b.mul(plane, y)), plane
        return indices["xyz".index(axis)]

    rules = Rules({ops.SPECIAL: (index,)})
    rules.on(THREAD_ID)(lambda b, _: b.emit(LOCAL_ID, I32) if flat else None)
    rules.on(THREAD_ID, THREAD_COUNT)(
        lambda b, value: _linear_index(b, variant)[value.op is THREAD_COUNT]
    )
    rewrite(p.kernel, IDENTITIES.then(rules))


def _small_quotient(b: Builder, dividend: Value, divisor: int) -> Value:
    """Exact for operands up to 1024, since the error stays below 1024 / 2**20."""
    return b.lshr(b.mul(dividend, -(-(1 << 20) // divisor)), 20)


def _spill_floats(p: Program) -> None:
    if p.variant.for_intel_cpu and not p.is_coroutine:
        used = sum(variable.size for variable in p.module.globals() if variable.space == "shared")
        room = min(p.variant.local_bytes - used, _MOST_SPILLED_BYTES)
        threads = math.prod(p.variant.block or [1024])
        spill_floats_at_barriers(p.kernel, threads, room, p.variant.spills_phis)
        if p.kernel.has(THREAD_ID):
            _lower_thread_ids(p)


def _widen_indices(p: Program) -> None:
    widen_indices(p.kernel)
    remove_unused(p.kernel)
    if p.variant.for_intel_cpu:
        hide_scaled_indices(p.kernel)


def _order_blocks(p: Program) -> None:
    normalise_loops(p.kernel)  # some compilers get irreducible loops wrong
    cfg.sort_blocks(p.kernel)


SPIRV = Pipeline[Program](
    "spirv",
    {
        "inline": lambda p: make_one_function(p.module),
        "specialise": _specialise,
        "polling": _find_polling,
        "lower": _lower,
        "dead_code": lambda p: clean_up(p.module),
        "lockstep": _keep_lockstep,
        "if_convert": lambda p: if_convert(p.module),
        "collectives": _select_collectives,
        "address_spaces": lambda p: lower_address_spaces(p.module, p.variant.dynamic_shared),
        "inductions": lambda p: None if p.is_coroutine else split_inductions(p.kernel),
        "traps": _lower_traps,
        "coroutine": _make_coroutine,
        "index_shared": lambda p: index_shared_memory(p.kernel),
        "thread_ids": _lower_thread_ids,
        "atomics": lambda p: expand_atomics(p.kernel),
        "expand": lambda p: expand_operations(p.kernel, p.variant.exact_division),
        "hide_negations": lambda p: hide_negations(p.kernel) if p.variant.for_intel_cpu else None,
        "guards": lambda p: expand_guards(p.kernel),
        "clean_up": lambda p: clean_up(p.module),
        "spill_floats": _spill_floats,
        "widen_indices": _widen_indices,
        "order_blocks": _order_blocks,
    },
)
