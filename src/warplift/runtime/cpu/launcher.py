"""Runs a kernel on all the cores of this CPU."""

from __future__ import annotations

import math
import os
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from warplift import cache, forks
from warplift.errors import KernelFault, UnsupportedError
from warplift.ir.core import Module
from warplift.ir.ops import ALLOCATE
from warplift.runtime.cpu.compiled import Compiled
from warplift.runtime.cpu.launch_memory import MOST_LISTED, LaunchMemory
from warplift.runtime.geometry import Extent
from warplift.runtime.launch import Launch
from warplift.runtime.memory import Memory, aligned_zeros
from warplift.runtime.reachable import Region, merged
from warplift.runtime.regions import RegionTable
from warplift.runtime.storage import Storage
from warplift.runtime.threads import Task
from warplift.targets.cpu.layout import Variant

if TYPE_CHECKING:  # a launch that is not sanitized does not load it
    from warplift.runtime.cpu.inspection import Inspection

_SHORT_SECONDS = 50e-6  # about what it costs to bring in another core
_HOT_SECONDS = 0.005  # a launch that takes so long in quick code has it optimised
_STUCK_SECONDS = 0.25  # and a block that takes so long does not stay in it
_STUCK_SHARE = 0.08  # of a kernel's patience, by which that grows
_tables: weakref.WeakKeyDictionary[Memory, tuple[Sequence[Region], RegionTable]]
_tables = weakref.WeakKeyDictionary()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class CpuKernel:
    """Compiles once for each shape of block and cluster.

    The first size of dynamic shared memory is a constant in the code, and later ones are not.
    """

    def __init__(self, module: Module, storage: Storage, identity: cache.Key | None = None) -> None:
        self.module, self.storage, self._identity = module, storage, identity
        self._allocates = any(function.has(ALLOCATE) for function in module.functions)
        if self._allocates:
            storage.context.heap()  # now, so that it is among the memory that is counted
        self._variants: dict[Variant, Compiled] = {}
        self._plain: dict[tuple[object, ...], Compiled] = {}  # by keys that are quicker to make
        self._lock = forks.RenewedLock()

    def compiled(self, variant: Variant, grid: Extent | None = (1, 1, 1)) -> Compiled:
        """`grid` is that of the launch to come. With none, the code is optimised at once."""
        with self._lock:
            if variant not in self._variants:
                any_size = any(
                    block == variant.block and size != variant.dynamic_shared
                    for block, size, *_ in self._variants
                )
                resized = (known.resized(variant) for known in self._variants.values())
                self._variants[variant] = next(filter(None, resized), None) or Compiled(
                    self.module, variant, self.storage, self._identity, grid, any_size
                )
            return self._variants[variant]

    def run(
        self,
        launch: Launch,
        serial: bool = False,
        prepare: Callable[[LaunchMemory], None] | None = None,
    ) -> None:
        """Lends the launch's arrays to the context, and runs it to its end.

        `serial` keeps it to one core. `prepare` may add to the memory before the code starts.
        """
        if launch.sanitize:
            self.inspect(launch).raise_any()
            return
        key = launch.block, launch.shared_bytes, launch.checked, launch.cluster
        grid = None if prepare else launch.grid  # counters do not survive a change of code
        if not (compiled := self._plain.get(key)):
            compiled = self._plain[key] = self.compiled(Variant(*key), grid)
        if compiled.tiers.provisional:
            compiled.expect(grid)
        blocks, together = compiled.clusters_in(launch.grid), compiled.synchronises_grid
        listed, table = _lend(launch, compiled.context.memory)
        if blocks <= compiled.few_blocks and not prepare:
            memory = _take(compiled, 1, 1)
            memory.fill(launch.grid, launch.arguments.data, together, listed, table)
            _run_briefly(memory, launch)
            return
        cores = 1 if serial else min(usable_cores(), blocks)
        slots = compiled.slots(blocks, cores, together)
        memory = LaunchMemory(compiled, cores * slots, launch)
        memory.cores, memory.slots = cores, slots
        memory.fill(launch.grid, launch.arguments.data, together, listed, table)
        if prepare:
            prepare(memory)
        _run_to_the_end(memory, launch)

    def inspect(self, launch: Launch) -> Inspection:
        """Runs it under the sanitizer. It raises nothing for what the kernel does."""
        from warplift.runtime.cpu.inspection import are_distinct, inspect

        shapes = launch.block, launch.shared_bytes, True, launch.cluster
        variant = Variant(*shapes, sanitize=True, distinct=are_distinct(launch))
        compiled = self.compiled(variant, launch.grid)
        if self._allocates:
            compiled.context.watch_heap()
        memory = _fresh_for_inspection(compiled, launch.grid, compiled.synchronises_grid, launch)
        lent = _lend(launch, compiled.context.memory)
        memory.fill(launch.grid, launch.arguments.data, compiled.synchronises_grid, *lent)
        return inspect(memory, launch.grid, partial(_run_to_the_end, memory, launch), launch)


def _run_to_the_end(memory: LaunchMemory, launch: Launch) -> None:
    finished = _run_workers(memory, launch.timeout)
    memory.finish(launch)
    if not finished:
        raise KernelFault(f"it was stopped after its timeout of {launch.timeout:g} s")


def _fresh_for_inspection(
    compiled: Compiled, grid: Extent, cooperative: bool, lender: Launch | None = None
) -> LaunchMemory:
    """Blocks that may order each other share a core, so that their clocks need no locks."""
    assert compiled.layout.watch
    if compiled.context.memory.process:
        raise UnsupportedError("kernels cannot be sanitized while host memory is registered")
    if compiled.tiers.provisional:
        compiled.expect(grid)
    blocks = compiled.clusters_in(grid)
    cores = 1 if compiled.layout.watch.has_global_flags else min(usable_cores(), blocks)
    slots = compiled.slots(blocks, cores, cooperative)
    memory = LaunchMemory(compiled, cores * slots, lender)
    memory.cores, memory.slots = cores, slots
    return memory


def _run_briefly(memory: LaunchMemory, lender: Launch | None = None) -> None:
    tiers = memory.compiled.tiers
    if tiers.code.run_briefly(memory.address, memory.workers[0]):
        memory.finish(lender)
    _keep(memory)
    if tiers.provisional:
        tiers.count_launch()


def _take(compiled: Compiled, cores: int, slots: int) -> LaunchMemory:
    """Memory that an earlier launch has left, if that is large enough."""
    try:
        memory: LaunchMemory = compiled.spare.pop()
    except IndexError:
        memory = LaunchMemory(compiled, cores * slots)
    if len(memory.workers) < cores * slots:
        memory = LaunchMemory(compiled, cores * slots)
    memory.cores, memory.slots = cores, slots
    return memory


def _keep(memory: LaunchMemory) -> None:
    memory.regions_in_use = None
    memory.compiled.spare.append(memory)


def _lend(launch: Launch, memory: Memory) -> tuple[Sequence[Region], RegionTable | None]:
    """The launch's arrays, as a short list and a table that leads on to the context's."""
    arrays = launch.arguments.arrays.values()
    rest: Sequence[Region]
    if len(arrays) > MOST_LISTED:
        listed, rest = [], merged(launch.arrays)
    else:
        listed = [(address, data.nbytes, data.flags.writeable) for _, data, address in arrays]
        if not launch.reachable:
            return listed, None
        rest = launch.reachable.regions
    known, table = _tables.get(memory, ((), memory.table))
    if known is not rest and known != rest:
        table = RegionTable(aligned_zeros, memory.table.address, len(rest))
        for region in rest:
            table.add(*region)
    _tables[memory] = rest, table
    return listed, table


def _run_workers(memory: LaunchMemory, timeout: float | None) -> bool:
    """The calling thread only waits, so that it can answer Ctrl-C. False if time ran out."""
    deadline, running = time.monotonic() + (timeout or math.inf), []
    try:
        if memory.compiled.tiers.provisional:
            running.append(first := Task(partial(memory.work_in_slices, _HOT_SECONDS)))
            deadline += _watch_quick_code(memory, first, deadline)
            if not (finished := first.wait(deadline)) or not memory.has_blocks_left:
                return finished
        for core in range(memory.cores):
            running.append(Task(partial(memory.work, core)))
        return all(task.wait(deadline) for task in running)
    finally:
        memory.stop()
        for task in running:  # until then they may still write to the caller's arrays
            task.wait()
        memory.flush()


def _watch_quick_code(memory: LaunchMemory, task: Task, deadline: float = math.inf) -> float:
    """Waits for a launch's slices, and optimises if they are slow. Gives the seconds compiling."""
    tiers, compiling = memory.compiled.tiers, 0.0
    stuck_at = time.monotonic() + _STUCK_SECONDS * max(_STUCK_SHARE * memory.compiled.patience, 1)
    if stuck_at < deadline and not task.wait(stuck_at):
        start = time.monotonic()
        memory.hand_over(tiers.takeover())
        compiling = time.monotonic() - start
    if not task.wait(deadline + compiling) or memory.is_stopped:
        return compiling
    if memory.seconds_in_slices < _HOT_SECONDS:
        tiers.count_launch(memory.seconds_in_slices)
        return compiling
    if not memory.has_blocks_left:
        tiers.optimise_next_time()
        return compiling
    start = time.monotonic()
    tiers.optimise()
    return compiling + time.monotonic() - start


def _work_together(memory: LaunchMemory) -> float:
    """The calling thread works too. Gives the seconds that its own share took."""
    others = [Task(partial(memory.work, core)) for core in range(1, memory.cores)]
    start = time.perf_counter()
    memory.work(0)
    seconds = time.perf_counter() - start
    for task in others:
        task.wait()
    return seconds


def _warm_up(memory: LaunchMemory) -> float:
    task = Task(partial(memory.work_in_slices, _HOT_SECONDS))
    try:
        return _watch_quick_code(memory, task)
    except BaseException:
        memory.stop()
        task.wait()
        raise


class StreamLauncher:
    """Launches one variant from streams' threads, on the context's own memory.

    Most such launches are short, so it keeps their memory, and uses one core while they stay so.
    """

    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        self._cores = usable_cores()
        self._short_blocks = 0  # the size of the last launch, if it was short
        self._doubt = self._next_doubt = 0  # short launches to see before believing in the next

    def run(self, grid: Extent, parameters: bytes, cooperative: bool = False) -> float:
        """Gives the seconds that it took, less any that went on compiling."""
        compiled = self.compiled
        if compiled.tiers.provisional:
            compiled.expect(grid)
        start = time.perf_counter()
        context, blocks = compiled.context, compiled.clusters_in(grid)
        if blocks <= compiled.few_blocks and not context.memory.process:
            memory = _take(compiled, 1, 1)
            memory.fill(grid, parameters, cooperative)
            _run_briefly(memory)
            return time.perf_counter() - start
        alone = blocks <= self._short_blocks and not self._doubt
        cores = 1 if alone else min(self._cores, blocks)
        slots = compiled.slots(blocks, cores, cooperative)
        memory = _take(compiled, cores, slots)
        memory.fill(grid, parameters, cooperative)
        end = self._work(memory, blocks, alone)
        if not context.failure:  # a launch that was stopped leaves its warps waiting
            _keep(memory)
        return end - start

    def inspect(self, grid: Extent, parameters: bytes, cooperative: bool = False) -> Inspection:
        """Runs a sanitized variant. It raises nothing for what the kernel does."""
        from warplift.runtime.cpu.inspection import inspect

        memory = _fresh_for_inspection(self.compiled, grid, cooperative)
        memory.fill(grid, parameters, cooperative)
        work = partial(self._work, memory, self.compiled.clusters_in(grid), False)
        return inspect(memory, grid, work, footprint=True)

    def observe(
        self,
        grid: Extent,
        parameters: bytes,
        cooperative: bool,
        prepare: Callable[[LaunchMemory], None],
    ) -> None:
        """Runs a probed kernel on one core. `prepare` adds to the memory before the code starts."""
        blocks = self.compiled.clusters_in(grid)
        slots = self.compiled.slots(blocks, 1, cooperative)
        memory = LaunchMemory(self.compiled, slots)
        memory.slots = slots
        memory.fill(grid, parameters, cooperative)
        prepare(memory)
        self._work(memory, blocks, False)

    def _work(self, memory: LaunchMemory, blocks: int, alone: bool) -> float:
        """Gives the time at which it ended, less the seconds that went on compiling."""
        context, compiling = self.compiled.context, 0.0
        context.running.add(memory)
        try:
            if context.failure:
                memory.stop()
            if self.compiled.tiers.provisional:
                compiling = _warm_up(memory)
                if memory.has_blocks_left:
                    _work_together(memory)
            else:
                self._learn(blocks, alone, _work_together(memory))
            end = time.perf_counter()
        finally:
            context.running.discard(memory)
            if memory.services:
                memory.flush()
        memory.finish()
        return end - compiling

    def _learn(self, blocks: int, alone: bool, seconds: float) -> None:
        """Each long launch that it took for a short one doubles its doubt."""
        if seconds < _SHORT_SECONDS:
            self._short_blocks = blocks
            self._doubt -= self._doubt > 0
            return
        self._short_blocks = 0
        if alone and seconds > 100 * _SHORT_SECONDS:
            self._doubt = self._next_doubt = 2 * self._next_doubt + 1
