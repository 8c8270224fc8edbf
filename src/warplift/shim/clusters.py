"""Thread-block clusters: which shapes a launch may have, and how many a GPU holds at once."""

from __future__ import annotations

import math
from typing import NamedTuple

from warplift.runtime.geometry import MAX_CLUSTER_BLOCKS, Extent
from warplift.runtime.gpus import Gpu
from warplift.shim.code import Function
from warplift.shim.status import CudaError

PORTABLE_BLOCKS = 8
AS_THE_FUNCTION_SAYS, PORTABLE, ANY_SIZE = range(3)  # a launch's modes for the size
_LARGE_CLUSTERS = (90, 100, 103)
# A cluster lies within one group of multiprocessors (a GPC). Real chips divide them less evenly.
_GROUPS = {90: 8, 100: 8, 103: 8, 110: 3, 120: 11, 121: 4}


class ClusterRequest(NamedTuple):
    """What the attributes of a launch say."""

    shape: Extent | None = None
    mode: int = AS_THE_FUNCTION_SAYS


def largest(gpu: Gpu, function: Function, mode: int) -> int:
    """The most blocks that one of its clusters may have."""
    if gpu.version not in _GROUPS:
        return 1
    is_allowed = function.settings.get("NON_PORTABLE_CLUSTER_SIZE_ALLOWED")
    is_large = (mode == ANY_SIZE if mode else is_allowed) and gpu.version in _LARGE_CLUSTERS
    most = MAX_CLUSTER_BLOCKS if is_large else PORTABLE_BLOCKS
    return min(function.clusters.most_blocks or most, most)


def lacks_shape(function: Function, request: ClusterRequest) -> bool:
    return function.needs_clusters and not (request.shape or function.required_cluster)


def shape_for(gpu: Gpu, function: Function, request: ClusterRequest) -> Extent | None:
    """None for a launch with no clusters."""
    if lacks_shape(function, request):
        raise _invalid(function, "it must be given a shape for its clusters")
    required = function.required_cluster
    if (shape := request.shape or required) is None:
        return None
    if required and shape != required:
        raise _invalid(function, f"it requires clusters of {required}, not {shape}")
    if not 0 < math.prod(shape) <= (most := largest(gpu, function, request.mode)):
        raise _invalid(function, f"its clusters may have from 1 to {most} blocks, not {shape}")
    return shape


def check_grid(function: Function, blocks: Extent, shape: Extent) -> None:
    if any(count % size for count, size in zip(blocks, shape)):
        raise _invalid(function, f"a grid of {blocks} does not make whole clusters of {shape}")


def _invalid(function: Function, why: str) -> CudaError:
    return CudaError("INVALID_CLUSTER_SIZE", why=f"{function.name}: {why}")


def resident_clusters(gpu: Gpu, size: int, resident_blocks: int) -> int:
    """On the whole GPU, if a multiprocessor holds so many blocks."""
    groups = _GROUPS.get(gpu.version, 1)
    pairs, larger = divmod(gpu.multiprocessors // 2, groups)
    return sum(2 * (pairs + (n < larger)) * resident_blocks // size for n in range(groups))
