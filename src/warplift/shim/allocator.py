"""The allocations of one program, of every kind."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

from warplift.runtime.gpus import GIB
from warplift.runtime.memory import Allocation, Memory
from warplift.shim.arena import PAGE, Arena, Zone
from warplift.shim.link import Link
from warplift.shim.objects import Block, Kind, Mapping, Pool
from warplift.shim.program import Program
from warplift.shim.report import Journal
from warplift.shim.status import CudaError, require

if TYPE_CHECKING:
    from warplift.shim.sanitizer import Sanitizer

_RAM = os.sysconf("SC_PHYS_PAGES") * PAGE


class Allocator:
    def __init__(self, program: Program, link: Link, journal: Journal, sanitize: bool) -> None:
        self._program = program
        # Addresses cost nothing, and spare ones let freed memory stay unused.
        self.arena = Arena(program, link, 4 * (_RAM + -_RAM % GIB), sanitize)
        self.memory = Memory(self.arena.device.zeros, self.arena.host.zeros)
        self.sanitizer: Sanitizer | None = None
        if sanitize:
            from warplift.shim import sanitizer  # few programs need it

            self.sanitizer = sanitizer.Sanitizer(self.memory, self.arena, journal)
        self.capacity = self.used_bytes = self.allocations = 0
        self.registered: tuple[Block, ...] = ()  # of the program's own memory
        self.reservations: set[range] = set()  # of virtual addresses
        self.mappings: dict[int, Mapping] = {}
        self.default_pools = {kind: Pool(kind, is_default=True) for kind in Kind}
        self.current_pools = dict(self.default_pools)
        self.graph_pool = Pool()
        self.planned = Memory()  # what graphs allocate, whether or not it is live now
        self.orphans: list[Block] = []  # which no graph can allocate again
        self._counting = threading.Lock()

    @property
    def free_bytes(self) -> int:
        """The GPU's memory is the host's, and there may be less of that."""
        return max(min(self.capacity, _RAM) - self.used_bytes, 0)

    def new_block(self, maker: str, address: int, size: int, kind: Kind) -> Block:
        self.allocations += 1
        name = f"allocation {self.allocations} ({maker})"
        return Block(name, address, size, kind=kind, id=self.allocations)

    def reserve(self, maker: str, size: int, kind: Kind) -> Block:
        """An address for it, at which nothing may be touched until it is made live."""
        while self.orphans:
            self._adopt(self.orphans.pop())
        require(size <= (self.free_bytes if kind is Kind.DEVICE else _RAM), "OUT_OF_MEMORY")
        return self.new_block(maker, self._zone(kind).allocate(size), size, kind)

    def _adopt(self, block: Block) -> None:
        """Its graphs are gone. If it is live, it becomes an allocation like any other."""
        self.planned.remove(block, freed=False)
        with self._counting:
            block.of_graph = False
            if self.memory.find(block.address) is not block:
                self._zone(block.kind).free(block.address, block.size)

    def _zone(self, kind: Kind) -> Zone:
        return self.arena.blocks if kind is Kind.DEVICE else self.arena.host

    def make_live(self, block: Block) -> None:
        if self.sanitizer:
            self.sanitizer.allocated(block)
        self.memory.add(block)
        self._count(block, 1)
        if block.context:
            block.context.blocks.add(block)

    def free(self, block: Block) -> None:
        """Streams' threads call it too."""
        with self._counting:
            self.memory.remove(block)
            keeps_address = block.of_graph
        if not keeps_address:  # a graph's memory comes back with its next launch
            self.memory.textures.revoke(block.address, block.size)
        if self.sanitizer:
            self.sanitizer.freed(block)
        self._count(block, -1)
        if block.context:
            block.context.blocks.discard(block)
        if block.kind in (Kind.DEVICE, Kind.MANAGED, Kind.PINNED):
            zone = self._zone(block.kind)
            (zone.discard if keeps_address else zone.free)(block.address, block.size)

    def count_bytes(self, size: int) -> None:
        with self._counting:
            self.used_bytes += size

    def _count(self, block: Block, sign: int) -> None:
        with self._counting:
            self.used_bytes += sign * block.size * (block.kind is Kind.DEVICE)
            if block.foreign:
                others = tuple(each for each in self.registered if each is not block)
                self.registered = others + (block,) * (sign > 0)
                self.memory.process = self._program if self.registered else None
            if block.pool:
                block.pool.add(sign * block.size)

    def find(self, address: int) -> Allocation | None:
        """What is live there, or else what a graph allocates there."""
        return self.memory.find(address) or self.planned.find(address)

    def block_at(self, address: int, *kinds: Kind, error: str = "INVALID_VALUE") -> Block:
        """The one that starts there, and that the program has not freed."""
        block = self.find(address)
        if not isinstance(block, Block) or block.address != address or block.is_freed:
            raise CudaError(error)
        require(block.kind in kinds, error)
        return block
