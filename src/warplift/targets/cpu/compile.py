"""The pipeline from a lifted kernel to LLVM IR for this CPU."""

import math
from dataclasses import dataclass, field

from warplift.analysis.loops import Loop
from warplift.analysis.polling import polling_loops, watches_other_blocks
from warplift.instrument.sites import Sites, Watch
from warplift.ir import ops
from warplift.ir.copy import copy_module
from warplift.ir.core import Module
from warplift.passes.legalize.lowering import lower
from warplift.passes.legalize.volatile import mark_polled_loads
from warplift.passes.simplify.cleanup import clean_up, remove_unused
from warplift.passes.simplify.loop_form import normalise_loops
from warplift.passes.steps import Pipeline
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.addresses import rejoin_addresses, split_addresses
from warplift.targets.cpu.clusters import specialise_cluster
from warplift.targets.cpu.divergence import close_loops, predicate_traps, sync_matrix_ops
from warplift.targets.cpu.layout import Layout, Variant
from warplift.targets.cpu.lower_memory import lower_memory
from warplift.targets.cpu.nans import correct_nans
from warplift.targets.cpu.native.probes import watch_routines
from warplift.targets.cpu.native.routine import ROUTINES
from warplift.targets.cpu.quotients import mark_quotients
from warplift.targets.cpu.shadow_memory import Area
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.suspension import is_lockstep, split_at_waits, whole_at_barriers
from warplift.targets.cpu.warpgroups import prepare_warpgroups
from warplift.targets.cpu.widened_accesses import mark_widened
from warplift.targets.cpu.writer.flow import write_kernel
from warplift.targets.preparation import is_plain_float, make_one_function, specialise


@dataclass
class Compilation:
    """A kernel on its way through the pipeline, and what the steps so far have found out."""

    module: Module
    variant: Variant
    any_size: bool = False  # of dynamic shared memory: the text is then the same for most
    layout: Layout = field(default_factory=Layout)
    sites: Sites = field(default_factory=Sites)  # the sanitizer's
    watch: Watch | None = None
    definedness: Area | None = None
    loops: list[Loop] = field(default_factory=list)
    polling: list[Loop] = field(default_factory=list)
    lockstep: bool = True
    starts_whole: bool = False  # every warp has all 32 lanes whenever it starts or resumes
    most_ops: int | None = None  # that a warp can run; None if it loops, or calls out
    shapes: Shapes = field(init=False)
    text: str = ""

    def __post_init__(self) -> None:
        self.kernel = self.module.kernel


def translate(original: Module, variant: Variant, any_size: bool = False) -> Compilation:
    c = Compilation(copy_module(original), variant, any_size)
    CPU.run(c.module, c)
    return c


def _probe_races(c: Compilation) -> None:
    if c.variant.sanitize:
        from warplift.instrument.races import probe_races  # other launches do not load it

        if c.module.shared_in_order:
            mark_polled_loads(c.kernel)
        c.watch = probe_races(c.module, c.sites, c.variant.distinct, bool(c.variant.cluster))


def _track_definedness(c: Compilation) -> None:
    if c.variant.sanitize:
        from warplift.targets.cpu.definedness.tracking import track_definedness

        c.definedness = track_definedness(c.module, c.sites, c.variant)


def _lower(c: Compilation) -> None:
    out_of_line = cpu.OUT_OF_LINE.union(ROUTINES, [ops.IN_CLUSTER])
    lower(c.kernel, lambda value: value.op in out_of_line or is_plain_float(value))
    clean_up(c.module)


def _normalise_loops(c: Compilation) -> None:
    mark_polled_loads(c.kernel)
    c.loops = normalise_loops(c.kernel)
    c.polling = polling_loops(c.loops)


def _lower_memory(c: Compilation) -> None:
    c.layout = Layout.of(c.module, c.variant)
    if c.definedness:  # which lies at a fixed distance from shared memory
        c.layout.shared_bytes = c.definedness.shared_bytes  # even if its last use has gone since
        c.layout.definedness_bytes = c.definedness.size
        c.layout.definedness_cleared = c.definedness.cleared_bytes
    elif c.any_size:
        c.layout.allow_other_sizes()
    c.layout.may_wait = watches_other_blocks(c.kernel, c.loops)
    lower_memory(c.kernel, c.layout, c.variant.checked)
    if c.watch:
        c.layout.watch = c.watch
        watch_routines(c.kernel)


def _split_addresses(c: Compilation) -> None:
    """The shapes assume lockstep, and their schedule then tells whether that holds."""
    shapes = Shapes(c.kernel, c.loops, c.variant.block)
    c.lockstep = not c.polling and is_lockstep(c.kernel, shapes.schedule)
    if c.lockstep and math.prod(c.variant.block) % LANES == 0:
        c.starts_whole = whole_at_barriers(c.kernel, shapes.schedule)
    split_addresses(c.kernel, shapes)
    if not c.loops and not c.kernel.has(*cpu.SERVICES, cpu.NATIVE):
        c.most_ops = sum(len(block.body) for block in c.kernel.blocks)
    remove_unused(c.kernel)


def _suspend(c: Compilation) -> None:
    waits = split_at_waits(c.kernel, c.lockstep, {loop.header for loop in c.polling})
    c.layout.suspends = waits or not c.lockstep  # that scheduler starts all the warps at once
    c.layout.may_wait &= c.layout.suspends  # a loop that waits either polls or has a barrier


def _close_loops(c: Compilation) -> None:
    c.loops = normalise_loops(c.kernel)  # a loop with a suspension point has been cut open
    close_loops(c.kernel, c.loops)


def _find_shapes(c: Compilation) -> None:
    c.shapes = Shapes(c.kernel, c.loops, c.variant.block, c.lockstep)
    if rejoin_addresses(c.kernel, c.shapes):
        c.shapes = Shapes(c.kernel, c.loops, c.variant.block, c.lockstep)


def _write(c: Compilation) -> str:
    """Gives the kernel's own LLVM IR, without the support routines."""
    own, support = write_kernel(c.kernel, c.shapes, c.layout, c.variant.checked, c.starts_whole)
    c.text = own + support
    return own


CPU = Pipeline[Compilation](
    "cpu",
    {
        "inline": lambda c: make_one_function(c.module),
        "races": _probe_races,
        "warpgroups": lambda c: prepare_warpgroups(c.kernel, c.variant.block),
        "specialise": lambda c: specialise(c.kernel, c.variant.block, c.variant.dynamic_shared),
        "cluster": lambda c: specialise_cluster(c.kernel, c.variant.cluster),
        "sync_matrix": lambda c: sync_matrix_ops(c.kernel),
        "definedness": _track_definedness,
        "nans": lambda c: correct_nans(c.kernel),
        "quotients": lambda c: mark_quotients(c.kernel),
        "lower": _lower,
        "traps": lambda c: predicate_traps(c.module),
        "loops": _normalise_loops,
        "memory": _lower_memory,
        "widened": lambda c: mark_widened(c.kernel),
        "addresses": _split_addresses,
        "suspend": _suspend,
        "close_loops": _close_loops,
        "shapes": _find_shapes,
        "write": _write,
    },
)
