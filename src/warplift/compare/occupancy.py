"""How many blocks of a kernel a multiprocessor holds at once, and what keeps it from more."""

import math
from typing import NamedTuple

from warplift.compare.builds import Build
from warplift.runtime.geometry import Extent
from warplift.runtime.gpus import WARP, Gpu, nearest_gpu


class Occupancy(NamedTuple):
    share: float  # of the warps that a multiprocessor can hold
    limits: dict[str, int]  # the blocks that each resource would allow

    @classmethod
    def of(cls, build: Build, gpu: Gpu, block: Extent, dynamic_bytes: int) -> "Occupancy":
        """PTX has no count of registers, so they do not limit it."""
        used = (row.barrier for row in build.probed.instructions if row.barrier is not None)
        registers = 0 if build.level == "ptx" else build.registers
        needs = registers, build.shared_bytes + dynamic_bytes, max(used, default=-1) + 1
        limits = gpu.block_limits(threads := math.prod(block), *needs)
        return cls(min(limits.values()) * math.ceil(threads / WARP) * WARP / gpu.threads, limits)

    @property
    def blocks(self) -> int:
        return min(self.limits.values())

    @property
    def limiter(self) -> str:
        return ", ".join(name for name, blocks in self.limits.items() if blocks == self.blocks)


def gpu_for(build: Build, other: Build) -> Gpu:
    """PTX is taken to run on the GPU of the machine code beside it."""
    is_beside_code = (build.level, other.level) == ("ptx", "sass")
    return nearest_gpu((other if is_beside_code else build).kernel.arch)
