"""One variant of a kernel as machine code, and what all its launches share."""

from __future__ import annotations

import pickle
import time
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from warplift import cache
from warplift.ir.core import Global, Module, collector_paused
from warplift.passes.steps import report_time
from warplift.runtime.arguments import address_of
from warplift.runtime.geometry import Extent
from warplift.runtime.gpus import GPUS
from warplift.runtime.storage import Storage
from warplift.targets import isolation
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.host import object_code, processor
from warplift.targets.cpu.layout import Layout, Variant
from warplift.targets.preparation import synchronises_grid

if TYPE_CHECKING:
    from warplift.targets.cpu.compile import Compilation

_BRIEF_OPS = 100_000  # of a warp: a few tenths of a millisecond
_MOST_RESIDENT_BYTES = 1 << 30  # of blocks that nothing promised would be resident together


class _Built(NamedTuple):
    """All that a launch needs unless it faults or calls a service. It holds no IR."""

    object: bytes
    layout: Layout
    variables: list[int | Global]  # by their places among the module's, unless a step made them
    most_ops: int | None
    calls_services: bool


class Compiled:
    def __init__(
        self, module: Module, variant: Variant, storage: Storage, identity: cache.Key | None
    ) -> None:
        """If an `identity` stands for the module, the cache can spare the whole pipeline."""
        self._module, self._variant, self.context = module, variant, storage.context
        own = module.globals()
        if identity is None:
            built = self._build(own)
        else:
            order = tuple((variable.name, variable.size, variable.data) for variable in own)
            key = "built", identity, order, variant, processor()
            built = pickle.loads(cache.remember(key, lambda: pickle.dumps(self._build(own))))
        self.layout, self.calls_services = built.layout, built.calls_services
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
        self.code = self.context.load_code(built.object)
        self.spare: list[Any] = []  # the memory of launches that have ended well

    def _translate(self) -> Compilation:
        from warplift.targets.cpu.compile import translate  # the cache may spare loading it too

        with collector_paused():
            return translate(self._module, self._variant)

    def _build(self, own: list[Global]) -> _Built:
        _expect_compiling(self._module.kernel.name, self._variant)
        program = self._translate()
        layout = self.layout_with_sites = program.layout
        start = time.perf_counter()
        code = object_code(program.text)
        report_time(start, "LLVM's compilation", self._module)
        places = {variable: number for number, variable in enumerate(own)}
        variables = [places.get(variable, variable) for variable in layout.globals]
        calls_services = any(site.op in cpu.SERVICES for site in layout.sites)
        bare = replace(layout, globals=[], sites=[])
        return _Built(code, bare, variables, program.most_ops, calls_services)

    @cached_property
    def layout_with_sites(self) -> Layout:
        return self._translate().layout

    def clusters_in(self, grid: Extent) -> int:
        """Workers take whole clusters, so the launcher counts those as its blocks."""
        return grid[0] * grid[1] * grid[2] // self._cluster_size

    def slots(self, blocks: int, cores: int, cooperative: bool) -> int:
        """How many blocks each core must be able to hold at once."""
        if not self.layout.may_wait:
            return 1
        return -(-(blocks if cooperative else min(blocks, self._most_resident)) // cores)


def _expect_compiling(name: str, variant: Variant) -> None:
    """Starts LLVM now, unless the cache has met the kernel, and so probably has its code too."""
    if cache.read(key := ("launched", name, variant)) is None:
        isolation.start_early()
        cache.write(key, b"")
