"""A real GPU for each architecture: its sizes and limits, and how many blocks it holds at once."""

from typing import NamedTuple

from warplift.architectures import arch_version

KIB, GIB = 1 << 10, 1 << 30
WARP = 32
REGISTERS = 65_536  # of a multiprocessor, and the most that a block may have
PLAIN_SHARED_BYTES = 48 * KIB  # a block has more only if its kernel opts in
_SCHEDULERS = 4  # each has a quarter of the registers
_REGISTER_GRAIN = 256


class Gpu(NamedTuple):
    version: int
    name: str
    multiprocessors: int
    threads: int  # this and the next two are for each multiprocessor
    blocks: int
    shared_bytes: int
    memory_bytes: int
    l2_bytes: int
    clock_mhz: int
    memory_mhz: int
    bus_bits: int

    @property
    def reserved_shared_bytes(self) -> int:
        """What the driver keeps of each block's shared memory."""
        return KIB if self.version >= 80 else 0

    @property
    def block_shared_bytes(self) -> int:
        """The most that a kernel can opt in to."""
        return self.shared_bytes - self.reserved_shared_bytes

    def most_threads(self, registers: int) -> int:
        """The largest block that fits, with so many registers for each thread."""
        return min(self._warps_by_registers(registers) * WARP, 1024)

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        """How many such blocks one multiprocessor holds: CUDA's occupancy."""
        if threads > 1024:
            return 0
        return min(self.block_limits(threads, registers, shared_bytes).values())

    def block_limits(
        self, threads: int, registers: int, shared_bytes: int, barriers: int = 0
    ) -> dict[str, int]:
        """How many such blocks each resource of a multiprocessor allows, of those that they use."""
        warps, grain = -(-threads // WARP), 128 if self.version >= 80 else 256
        limits = {"warps": self.threads // WARP // warps}
        if registers:
            limits["registers"] = self._warps_by_registers(registers) // warps
        if needed := shared_bytes + self.reserved_shared_bytes:
            limits["shared memory"] = self.shared_bytes // (needed + -needed % grain)
        limits["blocks"] = self.blocks
        if barriers and self.version >= 90:
            limits["barriers"] = self.blocks * (2 if self.version in (90, 100) else 1) // barriers
        return limits

    def _warps_by_registers(self, registers: int) -> int:
        grains = max(-(-registers * WARP // _REGISTER_GRAIN), 1)
        return REGISTERS // _SCHEDULERS // (grains * _REGISTER_GRAIN) * _SCHEDULERS


GPUS = {
    gpu.version: gpu
    for gpu in [
        Gpu(70, "Tesla V100", 80, 2048, 32, 96 * KIB, 32 * GIB, 6144 * KIB, 1530, 877, 4096),
        Gpu(72, "Xavier", 8, 2048, 32, 96 * KIB, 32 * GIB, 512 * KIB, 1377, 1377, 256),
        Gpu(75, "TITAN RTX", 72, 1024, 16, 64 * KIB, 24 * GIB, 6144 * KIB, 1770, 7001, 384),
        Gpu(80, "A100", 108, 2048, 32, 164 * KIB, 80 * GIB, 40_960 * KIB, 1410, 1593, 5120),
        Gpu(86, "RTX A6000", 84, 1536, 16, 100 * KIB, 48 * GIB, 6144 * KIB, 1800, 8001, 384),
        Gpu(87, "Orin", 16, 1536, 16, 164 * KIB, 64 * GIB, 4096 * KIB, 1300, 1300, 256),
        Gpu(89, "RTX 4090", 128, 1536, 24, 100 * KIB, 24 * GIB, 73_728 * KIB, 2520, 10_501, 384),
        Gpu(90, "H100", 132, 2048, 32, 228 * KIB, 80 * GIB, 51_200 * KIB, 1980, 2619, 5120),
        Gpu(100, "B200", 148, 2048, 32, 228 * KIB, 180 * GIB, 129_536 * KIB, 1965, 3996, 7680),
        Gpu(103, "B300", 148, 2048, 32, 228 * KIB, 270 * GIB, 129_536 * KIB, 2032, 3996, 7680),
        Gpu(110, "Thor", 20, 1536, 24, 228 * KIB, 128 * GIB, 32_768 * KIB, 1575, 4266, 256),
        Gpu(120, "RTX 5090", 170, 1536, 24, 100 * KIB, 32 * GIB, 98_304 * KIB, 2407, 14_001, 512),
        Gpu(121, "GB10", 48, 1536, 24, 100 * KIB, 128 * GIB, 24_576 * KIB, 2418, 8533, 256),
    ]
}


def nearest_gpu(arch: str) -> Gpu:
    """The GPU of an architecture, or else of the last before it."""
    return GPUS[max((v for v in GPUS if v <= arch_version(arch)), default=min(GPUS))]
