"""Where everything lies among a launch's inputs, and in the memory of one worker."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from warplift.ir.core import Global, Module, Value
from warplift.ir.ops import CLUSTER_WAIT
from warplift.targets.cpu.abi import LANES, LAST, TENSOR_BYTES, TENSOR_HEADER, WARP, WORKER, aligned
from warplift.targets.cpu.ops import Memory, Place
from warplift.targets.preparation import frame_bytes, static_shared_bytes

if TYPE_CHECKING:  # a launch that is not sanitized does not load it
    from warplift.instrument.sites import Watch

REGION_CACHE = aligned(WORKER.itemsize)  # in a worker: what each site last touched
_LEAST_ROOM = 16 << 10
_USUAL_ORIGIN = 1024  # as from sm_90, on which PTX that was recompiled from there may count


class Variant(NamedTuple):
    """What a kernel is specialised for."""

    block: tuple[int, int, int]
    dynamic_shared: int
    checked: bool
    cluster: tuple[int, int, int] | None = None  # if the launch is in clusters
    sanitize: bool = False
    distinct: bool = False  # no two arguments overlap, so the sanitizer can pass over inputs
    unwritten: bool = False  # for the sanitizer, device memory starts undefined, as under `exec`


@dataclass
class Layout:
    """The inputs are the parameters, then the address of the inputs and that of each global.

    A worker has its fields, each site's last region, shared memory, the warps, and tensor memory.
    A warp has its fields, the values that it saves while suspended, and then its stacks.
    """

    block: tuple[int, int, int] = (LANES, 1, 1)
    parameter_bytes: int = 0
    globals: list[Global] = field(default_factory=list)
    shared_bytes: int = 0
    shared_origin: int = 0  # where shared memory starts in its window
    stack_bytes: int = 0  # for one thread
    shared_room: int = 0  # if the code is for any shared size up to this, and reads which it is
    suspends: bool = False
    may_wait: bool = False  # for other blocks, so that a block pauses now and then
    sites: list[Value] = field(default_factory=list)  # what can fault, by the number it reports
    site_count: int = 0
    reasons: dict[int, str] = field(default_factory=dict)  # that native routines give for traps
    has_tensor_memory: bool = False
    cluster: tuple[int, int, int] = (1, 1, 1)
    clustered: bool = False  # its blocks are scheduled as clusters, if only of one
    saves_end: int = aligned(WARP.itemsize)
    watch: Watch | None = None  # if it is sanitized
    definedness_bytes: int = 0  # the sanitizer's record of what a block has written
    definedness_cleared: int = 0  # so many of those are zeros when a block starts

    @classmethod
    def of(cls, module: Module, variant: Variant) -> Layout:
        block, dynamic_shared, cluster = variant.block, variant.dynamic_shared, variant.cluster
        end = max((a.slot.offset + a.slot.size for a in module.kernel.arguments), default=0)
        variables = [variable for variable in module.globals() if variable.space != "shared"]
        shared = static_shared_bytes(module) + dynamic_shared
        origin = _USUAL_ORIGIN if module.shared_origin is None else module.shared_origin
        layout = cls(block, aligned(end, 16), variables, shared, origin, frame_bytes(module.kernel))
        layout.cluster = cluster or (1, 1, 1)
        layout.clustered = layout.cluster_size > 1 or module.kernel.has(CLUSTER_WAIT)
        return layout

    def add_site(self, value: Value) -> int:
        self.sites.append(value)
        self.site_count += 1
        return self.site_count - 1

    def add_slot(self, size: int) -> int:
        """Gives the offset, in a warp, of room for a saved value."""
        self.saves_end = aligned(self.saves_end, min(size, 64)) + size
        return self.saves_end - size

    def thread_at(self, warp: int, lane: int) -> tuple[int, int, int]:
        (x, y, _), linear = self.block, warp * LANES + lane
        return linear % x, linear // x % y, linear // (x * y)

    def bounds(self, place: Place) -> range:
        """The offsets that an access may have in its window: the stacks, or else shared memory."""
        if place.memory is Memory.LOCAL:
            return range(LANES * self.stack_bytes)
        _, start, size = place.array or ("", 0, None)
        return range(start, self.shared_bytes if size is None else start + size)

    def ends_with_launch(self, place: Place) -> bool:
        """Whether the code must read where those bounds end."""
        is_open = place.array is None or place.array.size is None
        return bool(self.shared_room) and place.memory is not Memory.LOCAL and is_open

    def allow_other_sizes(self) -> None:
        self.shared_room = _LEAST_ROOM
        while self.shared_room < self.shared_bytes:
            self.shared_room *= 4

    @property
    def warps(self) -> int:
        return -(-math.prod(self.block) // LANES)

    @property
    def cluster_size(self) -> int:
        return math.prod(self.cluster)

    @property
    def shared_at(self) -> int:
        return aligned(REGION_CACHE + LAST.itemsize * self.site_count)

    @property
    def definedness_at(self) -> int:
        return aligned(self.shared_at + (self.shared_room or self.shared_bytes))

    @property
    def warps_at(self) -> int:
        return self.definedness_at + aligned(self.definedness_bytes)

    @property
    def stacks_at(self) -> int:
        return aligned(self.saves_end)

    @property
    def warp_bytes(self) -> int:
        return self.stacks_at + LANES * self.stack_bytes + 128

    @property
    def warp_stride(self) -> int:
        """Warps that never wait run one after another, in the same memory."""
        return self.warp_bytes if self.suspends else 0

    @property
    def tensor_memory_at(self) -> int:
        return aligned(self.warps_at + self.warp_bytes + self.warp_stride * (self.warps - 1))

    @property
    def block_bytes(self) -> int:
        return self.tensor_memory_at + self.has_tensor_memory * (TENSOR_HEADER + TENSOR_BYTES)

    @cached_property
    def worker_bytes(self) -> int:
        """For the blocks of one cluster. Known only once the code is written."""
        return self.block_bytes * self.cluster_size
