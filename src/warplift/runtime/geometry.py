"""Checks a launch's grid, block and shared memory against CUDA's limits and the kernel's own."""

import math
import operator
from typing import Any

from warplift.errors import InputError
from warplift.ir.core import Module
from warplift.runtime.gpus import Gpu

Extent = tuple[int, int, int]

# CUDA's limits. Kernels are compiled on the promise that they hold.
MAX_GRID: Extent = (2**31 - 1, 65535, 65535)
MAX_BLOCK: Extent = (1024, 1024, 64)
MAX_CLUSTER_BLOCKS = 16  # more than 8 is not portable
_MAX_THREADS = 1024
_MAX_SHARED_BYTES = 227 * 1024


def check_geometry(
    module: Module, grid: Any, block: Any, shared_bytes: int
) -> tuple[Extent, Extent]:
    """Gives the grid and the block, each with three sizes."""
    grid, block = _extent("grid", grid, MAX_GRID), _extent("block", block, MAX_BLOCK)
    if module.block and block != module.block:
        raise InputError(
            f"the kernel requires a block of {_shown(module.block)} threads, not {_shown(block)}"
        )
    if math.prod(block) > (most := module.max_threads or _MAX_THREADS):
        raise InputError(f"a block may have at most {most} threads, not {math.prod(block)}")
    if not _is_within(shared_bytes, 0, _MAX_SHARED_BYTES):
        raise InputError(f"shared_bytes must be from 0 to {_MAX_SHARED_BYTES}")
    return grid, block


def check_residency(gpu: Gpu, grid: Extent, block: Extent, registers: int, shared: int) -> None:
    """All the blocks of a cooperative launch must fit on the GPU at once."""
    most = gpu.multiprocessors * gpu.resident_blocks(math.prod(block), registers, shared)
    if math.prod(grid) > most:
        raise InputError(
            f"too many blocks in cooperative launch (cudaErrorCooperativeLaunchTooLarge): it"
            f" synchronises {math.prod(grid)} blocks, and the {gpu.name} holds {most} such at once"
        )


def check_cluster(module: Module, grid: Extent, given: Any) -> Extent | None:
    """Gives the shape of the launch's clusters, or None if it has none."""
    own = module.cluster if module.explicit_cluster or module.cluster != (1, 1, 1) else None
    cluster = own if given is None else _extent("cluster", given, (MAX_CLUSTER_BLOCKS,) * 3)
    if cluster is None:
        return None
    if not all(cluster):
        raise InputError(
            "the kernel needs thread-block clusters whose shape its launch gives"
            " (.explicitcluster): pass cluster, or --cluster on the command line"
        )
    if own and all(own) and cluster != own:
        raise InputError(
            f"the kernel requires clusters of {_shown(own)} blocks, not {_shown(cluster)}"
        )
    most = min(module.max_cluster_blocks or MAX_CLUSTER_BLOCKS, MAX_CLUSTER_BLOCKS)
    if math.prod(cluster) > most:
        raise InputError(f"a cluster may have at most {most} blocks, not {math.prod(cluster)}")
    if any(blocks % size for blocks, size in zip(grid, cluster)):
        raise InputError(
            f"the grid counts blocks, and {_shown(grid)} of them do not make whole"
            f" thread-block clusters of {_shown(cluster)}"
        )
    return cluster


def _shown(extent: Extent) -> str:
    return str(extent[0] if extent[1:] == (1, 1) else extent)


def _is_within(number: Any, least: int, most: int) -> bool:
    try:
        return least <= operator.index(number) <= most
    except TypeError:
        return False


def _extent(name: str, given: Any, limits: Extent) -> Extent:
    if type(given) is int and 1 <= given <= limits[0]:
        return given, 1, 1
    sizes = list(given) if hasattr(given, "__iter__") and getattr(given, "ndim", True) else [given]
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"{name} must be an integer or up to three, not {given!r}")
    for axis, size, limit in zip("xyz", sizes, limits):
        if not _is_within(size, 1, limit):
            raise InputError(f"{name}.{axis} must be an integer from 1 to {limit}, not {size!r}")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z
