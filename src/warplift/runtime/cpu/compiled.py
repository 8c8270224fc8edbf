"""One variant of a kernel as machine code, and what all its launches share."""

from __future__ import annotations

import copy
import math
import pickle
import time
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from warplift import cache
from warplift.ir.core import Global, Module, collector_paused
from warplift.ir.ops import SPECIAL, Special
from warplift.passes.steps import report_time
from warplift.runtime.arguments import address_of
from warplift.runtime.cpu.tiers import Object, Tiers, when_to_optimise
from warplift.runtime.geometry import Extent
from warplift.runtime.gpus import GPUS
from warplift.runtime.storage import Storage
from warplift.targets import isolation
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.host import processor
from warplift.targets.cpu.layout import Layout, Variant
from warplift.targets.preparation import synchronises_grid

if TYPE_CHECKING:
    from warplift.targets.cpu.compile import Compilation

_BRIEF_OPS = 100_000  # of a warp: a few tenths of a millisecond
_MANY_WARPS = 1024  # a launch of so many is real work, and may be timed
_SITES_AT_USUAL_PATIENCE = 4
_MOST_RESIDENT_BYTES = 1 << 30  # of blocks that nothing promised would be resident together


class _Built(NamedTuple):
    """All that a launch needs unless it faults or calls a service. It holds no IR."""

    object: Object
    layout: Layout
    variables: list[int | Global]  # by their places among the module's, unless a step made them
    most_ops: int | None
    calls_services: bool


class Compiled:
    def __init__(
        self,
        module: Module,
        variant: Variant,
        storage: Storage,
        identity: cache.Key | None,
        grid: Extent | None,
        any_size: bool,
    ) -> None:
        """If an `identity` stands for the module, the cache can spare the whole pipeline.

        `grid` is that of the first launch. With none, the code is optimised at once. Code for
        `any_size` of dynamic shared memory is found in the cache when the next size comes.
        """
        self._module, self._variant, self.context = module, variant, storage.context
        self._any_size, own, key = any_size, module.globals(), None
        if identity is None:
            built = self._build(own, grid)
        else:
            order = tuple((variable.name, variable.size, variable.data) for variable in own)
            key = "built", identity, order, variant, any_size, processor(), when_to_optimise()
            built = pickle.loads(cache.remember(key, lambda: pickle.dumps(self._build(own, grid))))
        self.layout, self.calls_services = built.layout, built.calls_services
        self._static_shared = self.layout.shared_bytes - variant.dynamic_shared
        self.variables = [storage[own[x] if isinstance(x, int) else x] for x in built.variables]
        self.addresses = list(map(address_of, self.variables))
        self.synchronises_grid = synchronises_grid(module)
        # So many are sure to be done sooner than other threads could start on them.
        self._cluster_size = self.layout.cluster_size
        warps = self.layout.warps * self._cluster_size
        self.few_blocks = _BRIEF_OPS // built.most_ops // warps if built.most_ops else 0
        threads = 32 * self.layout.warps
        fitting = max(g.multiprocessors * g.resident_blocks(threads, 0, 0) for g in GPUS.values())
        self._most_resident = min(fitting, _MOST_RESIDENT_BYTES // self.layout.worker_bytes or 1)
        self.tiers = Tiers(built.object, self.context.load_code, partial(_keep, key, built))
        self.spare: list[Any] = []  # the memory of launches that have ended well

    def _translate(self) -> Compilation:
        from warplift.targets.cpu.compile import translate  # the cache may spare loading it too

        with collector_paused():
            return translate(self._module, self._variant, self._any_size)

    def _build(self, own: list[Global], grid: Extent | None) -> _Built:
        _expect_compiling(self._module.kernel.name, self._variant)
        program = self._translate()
        layout = self.layout_with_sites = program.layout
        start = time.perf_counter()
        code = Object.of(program.text, self._suits_quick_code(layout, grid))
        report_time(start, "LLVM's compilation", self._module)
        places = {variable: number for number, variable in enumerate(own)}
        variables = [places.get(variable, variable) for variable in layout.globals]
        calls_services = any(site.op in cpu.SERVICES for site in layout.sites)
        bare = replace(layout, globals=[], sites=[])
        return _Built(code, bare, variables, program.most_ops, calls_services)

    def _suits_quick_code(self, layout: Layout, grid: Extent | None) -> bool:
        """It is for small launches, and can hand over only to code in this process."""
        if grid is None or self.context.memory.process:
            return False
        return math.prod(grid) * layout.warps < _MANY_WARPS

    @property
    def patience(self) -> float:
        """How many times as long as usual it stays in quick code: as it takes to optimise.

        Sanitized code takes three times as long to optimise, and gains less by it.
        """
        sites = self.layout.site_count if self.layout.watch else 0
        return max(sites / _SITES_AT_USUAL_PATIENCE, self.tiers.cost)

    def expect(self, grid: Extent | None) -> None:
        """Optimises the code before a launch that quick code does not suit."""
        if self.tiers.is_due or not self._suits_quick_code(self.layout, grid):
            self.tiers.optimise()

    @cached_property
    def layout_with_sites(self) -> Layout:
        return replace(self._translate().layout, shared_bytes=self.layout.shared_bytes)

    def resized(self, variant: Variant) -> Compiled | None:
        """The same code for a variant that differs only in having more shared memory, if it fits.

        It cannot serve less, since accesses that lie within the first size go unchecked.
        """
        size, first = variant.dynamic_shared, self._variant.dynamic_shared
        if variant.sanitize or variant._replace(dynamic_shared=first) != self._variant:
            return None
        if not first <= size <= self.layout.shared_room - self._static_shared:
            return None
        if _reads_shared_size(self._module):
            return None
        other = copy.copy(self)
        other.layout = replace(self.layout, shared_bytes=self._static_shared + size)
        other.spare = []
        vars(other).pop("layout_with_sites", None)
        return other

    def clusters_in(self, grid: Extent) -> int:
        """Workers take whole clusters, so the launcher counts those as its blocks."""
        return grid[0] * grid[1] * grid[2] // self._cluster_size

    def slots(self, blocks: int, cores: int, cooperative: bool) -> int:
        """How many blocks each core must be able to hold at once."""
        if not self.layout.may_wait:
            return 1
        return -(-(blocks if cooperative else min(blocks, self._most_resident)) // cores)


def _reads_shared_size(module: Module) -> bool:
    values = (value for function in module.functions for value in function.values())
    return any(value.op is SPECIAL and value.attr == Special.DYNAMIC_SMEM_SIZE for value in values)


def _keep(key: cache.Key | None, built: _Built, code: Object) -> None:
    if key:
        cache.write(key, pickle.dumps(built._replace(object=code)))


def _expect_compiling(name: str, variant: Variant) -> None:
    """Starts LLVM now, unless the cache has met the kernel, and so probably has its code too."""
    if cache.read(key := ("launched", name, variant)) is None:
        isolation.start_early()
        cache.write(key, b"")
