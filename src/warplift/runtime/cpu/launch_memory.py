"""The memory that a launch's compiled code works in."""

from __future__ import annotations

import ctypes
import struct
import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from warplift.runtime.arguments import address_of
from warplift.runtime.cpu.compiled import Compiled
from warplift.runtime.cpu.faults import Surroundings, describe_fault
from warplift.runtime.cpu.services import Services
from warplift.runtime.geometry import Extent
from warplift.runtime.launch import Launch
from warplift.runtime.memory import Allocation
from warplift.runtime.reachable import Region
from warplift.runtime.regions import RegionTable
from warplift.runtime.threads import Task
from warplift.targets.cpu import abi

MOST_LISTED = 16  # more of a launch's arrays go in a table
_TURNS_PER_CORE = 64  # enough to even out uneven blocks; few enough that claiming one is free
_LAUNCH, _REGION, _WORD = abi.packing(abi.LAUNCH), abi.packing(abi.REGION), struct.Struct("Q")
_INPUTS_AT = abi.aligned(_LAUNCH.size)
_STOP_AT, _FAULTED_AT = (abi.offset_of("launch", name) for name in ("stop", "faulted"))
_NEXT_AT, _BLOCKS_AT = (abi.offset_of("launch", name) for name in ("next_block", "blocks"))
_TAKEOVER_AT, _WORKSPACE_AT = (abi.offset_of("launch", name) for name in ("takeover", "workspace"))
_SHADOW_AT, _UNWRITTEN_AT = (abi.offset_of("launch", name) for name in ("shadow", "unwritten"))
_WORKSPACE_BYTES = 16  # in which a cooperative launch's blocks count themselves
_GIVE_WAY = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0


class LaunchMemory:
    """In one allocation: the launch's fields, its inputs, its regions, and then the workers.

    Each core has a worker for each block, or cluster, that it may hold at once.
    """

    def __init__(self, compiled: Compiled, workers: int, lender: Launch | None = None) -> None:
        """Services may read the arrays of the `lender`."""
        self.compiled, self.cores, self.slots = compiled, 1, 1
        self.seconds_in_slices = 0.0
        self.regions_in_use: object = None  # the context's table may be replaced during a launch
        layout, addresses = compiled.layout, compiled.addresses
        at = _INPUTS_AT + layout.parameter_bytes
        self._regions_at = regions_at = at + 8 * (1 + len(addresses)) + _WORKSPACE_BYTES
        workers_at = abi.aligned(regions_at + _REGION.size * (1 + MOST_LISTED))
        size = workers_at + workers * layout.worker_bytes
        self.bytes = compiled.context.memory.zeros(size)
        self.address = start = address_of(self.bytes)
        self.workers = range(start + workers_at, start + size, layout.worker_bytes)
        self._view, inputs = self.bytes.data, start + _INPUTS_AT
        struct.pack_into(f"{1 + len(addresses)}Q", self._view, at, inputs, *addresses)
        _REGION.pack_into(self._view, regions_at, inputs, regions_at - _INPUTS_AT, True)
        if layout.shared_room:
            blocks = self.bytes[workers_at:].reshape(-1, layout.block_bytes)
            blocks[:, : abi.WORKER.itemsize].view(abi.WORKER)["shared_bytes"] = layout.shared_bytes
        self.services = Services(compiled, lender) if compiled.calls_services else None

    def fill(
        self,
        grid: Extent,
        parameters: bytes | bytearray,
        cooperative: bool,
        listed: Sequence[Region] = (),
        table: RegionTable | None = None,
    ) -> None:
        """Makes it ready for a launch. A `table` leads on to the context's."""
        memory, view, at = self.compiled.context.memory, self._view, self._regions_at
        self.regions_in_use = memory.table.current, memory.foreign_table.current, table
        regions = self.address + at
        for region in listed:
            _REGION.pack_into(view, at := at + _REGION.size, *region)
        process = self._process = memory.process
        if process:
            services, give_way, table = process.services, process.give_way, memory.foreign_table
        else:
            services, give_way = self.services.address if self.services else 0, _GIVE_WAY
        blocks = self.compiled.clusters_in(grid)
        turn = blocks // (self.cores * _TURNS_PER_CORE) or 1
        workspace = regions - _WORKSPACE_BYTES if cooperative else 0
        _LAUNCH.pack_into(
            view, 0, 0, False, *grid, blocks, turn, self.slots, workspace, 0,
            regions, len(listed) + 1, (table or memory.table).address, self.address + _INPUTS_AT,
            services, give_way, memory.textures.address,
            next(self.compiled.context.launch_numbers), 0, 0, 0,
        )  # fmt: skip
        view[_INPUTS_AT : _INPUTS_AT + len(parameters)] = parameters

    def hooks(self) -> tuple[int, int, int]:
        """The addresses of its stop flag, of a routine that gives way, and of its workspace."""
        return self.address + _STOP_AT, _GIVE_WAY, _WORD.unpack_from(self._view, _WORKSPACE_AT)[0]

    def attach(self, shadow: int) -> None:
        """Gives a filled launch the sanitizer's memory."""
        unwritten = self.compiled.context.memory.unwritten
        _WORD.pack_into(self._view, _SHADOW_AT, shadow)
        _WORD.pack_into(self._view, _UNWRITTEN_AT, unwritten.address if unwritten else 0)

    def work(self, core: int) -> None:
        """As a method, it keeps the memory alive for as long as a thread runs in it."""
        code, worker = self.compiled.tiers.code, self.workers[core * self.slots]
        if self._process:
            serve = self.services.serve if self.services else None
            self._process.run(code.object, self.address, worker, serve)
        else:
            code.run(self.address, worker)

    def work_in_slices(self, most_seconds: float) -> None:
        """Runs more and more blocks at a time on one core, and leaves the rest once time is up."""
        if self.compiled.layout.may_wait:  # a block could wait for one in a later slice
            self._work_in_one_slice()
            return
        (blocks,), end = _WORD.unpack_from(self._view, _BLOCKS_AT), 0
        start, self.seconds_in_slices = time.thread_time(), 0.0
        while end < blocks and self.seconds_in_slices < most_seconds and not self.is_stopped:
            _WORD.pack_into(self._view, _BLOCKS_AT, end := min(2 * end + 1, blocks))
            self.work(0)
            _WORD.pack_into(self._view, _NEXT_AT, end)
            self.seconds_in_slices = (time.thread_time() - start) / self.compiled.patience
        _WORD.pack_into(self._view, _BLOCKS_AT, blocks)

    def _work_in_one_slice(self) -> None:
        seconds: list[float] = []

        def work(core: int) -> None:
            start = time.thread_time()
            self.work(core)
            seconds.append(time.thread_time() - start)

        others = [Task(partial(work, core)) for core in range(1, self.cores)]
        work(0)
        for task in others:
            task.wait()
        self.seconds_in_slices = sum(seconds) / self.compiled.patience

    @property
    def has_blocks_left(self) -> bool:
        taken, blocks = (_WORD.unpack_from(self._view, at) for at in (_NEXT_AT, _BLOCKS_AT))
        return taken < blocks

    def hand_over(self, takeover: int) -> None:
        self.bytes[_TAKEOVER_AT:][:8].view(np.uint64)[0] = takeover  # in one store

    @property
    def is_stopped(self) -> bool:
        return bool(self._view[_STOP_AT])

    def stop(self) -> None:
        self._view[_STOP_AT] = True

    def flush(self) -> None:
        if self.services:
            self.services.flush()

    def finish(self, lender: Launch | None = None) -> None:
        """Raises the fault, if a worker had one."""
        (address,) = _WORD.unpack_from(self._view, _FAULTED_AT)
        if not address:
            return
        (worker,) = np.frombuffer(self.bytes, abi.WORKER, 1, address - self.address)
        failure = self.services.failures.get(address) if self.services else None
        raise describe_fault(
            worker, self.compiled.layout_with_sites, self.surroundings(lender), failure
        )

    def surroundings(self, lender: Launch | None) -> Surroundings:
        size = self._regions_at - _INPUTS_AT
        inputs = Allocation("the parameters", self.address + _INPUTS_AT, size)
        return Surroundings(self.compiled.context.memory, lender.arrays if lender else None, inputs)
