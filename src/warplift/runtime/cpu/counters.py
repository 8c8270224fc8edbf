"""Runs a probed kernel on the CPU, and adds up what its cores counted."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from warplift.instrument.probes import CONSTANT_PLACES, COUNTING, ProbedModule
from warplift.ir import ops
from warplift.ir.core import Module
from warplift.ir.types import SHARED
from warplift.passes.legalize.pointers import LOCAL_WINDOW, SHARED_WINDOW
from warplift.passes.simplify.cleanup import clean_up
from warplift.runtime.arguments import address_of
from warplift.runtime.cpu.launch_memory import LaunchMemory
from warplift.runtime.cpu.launcher import CpuKernel
from warplift.runtime.launch import Launch
from warplift.runtime.memory import aligned_zeros
from warplift.runtime.storage import Storage
from warplift.targets.cpu import abi
from warplift.targets.cpu.writer import counters

Space = Literal["global", "shared", "local", "constant"]
_ATOMICS = (ops.ATOMIC, ops.CMPXCHG, ops.SWAP_WIDE)


@dataclass
class Counts:
    warps: int
    threads: int
    tallies: NDArray[Any]  # a `counters.TALLY` for each instruction
    distances: NDArray[np.uint64]  # how often each reuse distance came up
    distance_sum: int
    footprint: dict[Space, int]  # distinct bytes


def count(probed: ProbedModule, storage: Storage, launch: Launch) -> Counts:
    module, counting = probed.with_only(COUNTING), _Counting(probed, storage, launch)
    clean_up(module)
    CpuKernel(module, storage).run(launch, _order_of_blocks_matters(module), counting.attach)
    return counting.counts(launch)


def _order_of_blocks_matters(module: Module) -> bool:
    """It decides float sums, atomics' retries, malloc's addresses, and which blocks start."""
    return any(
        value.op in (ops.ALLOCATE, ops.CANCEL_CLUSTER)
        or (value.op in _ATOMICS and value.args[0].type is not SHARED)
        for function in module.functions
        for value in function.values()
    )


def give_to_blocks(memory: LaunchMemory, workers: range, record: int) -> None:
    """Tells the workers at these addresses where their probes are to report."""
    for address in workers:
        np.frombuffer(memory.bytes, abi.WORKER, 1, address - memory.address)["counters"] = record


class _Map:
    """A stretch of memory, with a bit for each byte."""

    def __init__(self, space: Space, start: int, size: int) -> None:
        self.space, self.start, self.size = space, start, size
        self.bits = np.zeros(size // 32 + 1, np.uint32)

    def touched(self) -> int:
        self.bits[-1] &= (1 << self.size % 32) - 1  # a copy's last piece may overhang the array
        return int(np.bitwise_count(self.bits).sum())


class _Counting:
    """The memory that the cores of one launch count in."""

    def __init__(self, probed: ProbedModule, storage: Storage, launch: Launch) -> None:
        self.storage, self._lent = storage, launch.arrays
        used = [sorted({*row.reads, *row.writes}) for row in probed.instructions]
        self._firsts = np.array([0, *accumulate(map(len, used))], np.uint32)
        self._registers = np.array([register for row in used for register in row], np.uint32)
        self._maps: list[_Map] = []
        self._cores: list[tuple[NDArray[Any], NDArray[Any], NDArray[np.uint8]]] = []

    def attach(self, memory: LaunchMemory) -> None:
        self._make_maps(memory)
        layout, workers = memory.compiled.layout, memory.workers
        for first in workers[:: memory.slots]:  # the blocks on one core take turns
            blocks = range(first, first + memory.slots * layout.worker_bytes, layout.block_bytes)
            give_to_blocks(memory, blocks, self._add_core(blocks, layout.warps))

    def _make_maps(self, memory: LaunchMemory) -> None:
        layout = memory.compiled.layout
        constants = {address_of(data) for v, data in self.storage.made() if v.space == "constant"}
        self._maps = [
            _Map("shared", SHARED_WINDOW + layout.shared_origin, layout.shared_bytes),
            _Map("local", LOCAL_WINDOW, layout.stack_bytes),
            _Map("constant", counters.CONSTANT_WINDOW, CONSTANT_PLACES),
        ]
        (state,) = np.frombuffer(memory.bytes, abi.LAUNCH, 1)
        self._maps.append(_Map("constant", int(state["inputs"]), layout.parameter_bytes))
        sizes = {array.address: array.data.nbytes for array in self._lent}
        sizes |= {each.address: each.size for each in self.storage.context.memory}
        if (heap := self.storage.context.heap_memory) is not None:
            sizes[address_of(heap)] = heap.size
        for start, size in sizes.items():
            self._maps.append(_Map("constant" if start in constants else "global", start, size))
        entries = [(map.start, map.size, address_of(map.bits)) for map in self._maps]
        self._map_table = np.array(entries, counters.MAP)

    def _add_core(self, blocks: range, warps: int) -> int:
        """Gives the address of its counters."""
        own = aligned_zeros(counters.COUNTERS.itemsize).view(counters.COUNTERS)
        tallies = np.zeros(len(self._firsts) - 1, counters.TALLY)
        history_bytes = counters.HISTORY.itemsize + 8 * (int(self._registers.max(initial=0)) + 1)
        histories = aligned_zeros(len(blocks) * warps * history_bytes)
        own["tallies"], own["histories"] = address_of(tallies), address_of(histories)
        own["history_bytes"], own["warps"] = history_bytes, warps
        own["first_worker"], own["block_bytes"] = blocks.start, blocks.step
        own["firsts"], own["registers"] = address_of(self._firsts), address_of(self._registers)
        own["maps"] = own["last_map"] = address_of(self._map_table)
        own["maps_end"] = address_of(self._map_table) + self._map_table.nbytes
        self._cores.append((own, tallies, histories))
        return address_of(own)

    def counts(self, launch: Launch) -> Counts:
        blocks, block = math.prod(launch.grid), math.prod(launch.block)
        tallies = np.sum([tallies.view(np.uint64) for _, tallies, _ in self._cores], axis=0)
        footprint = dict.fromkeys(get_args(Space), 0)
        for map in self._maps:
            footprint[map.space] += map.touched()
        return Counts(
            warps=blocks * math.ceil(block / abi.LANES),
            threads=blocks * block,
            tallies=tallies.view(counters.TALLY),
            distances=np.sum([own["distances"][0] for own, _, _ in self._cores], axis=0),
            distance_sum=sum(int(own["distance_sum"][0]) for own, _, _ in self._cores),
            footprint=footprint,
        )
