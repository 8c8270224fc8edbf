"""Kernels' attributes, parameters and occupancy."""

import math
from bisect import bisect_left

from warplift.runtime.gpus import WARP
from warplift.shim import clusters
from warplift.shim.caller import Caller
from warplift.shim.code import REQUIRED_CLUSTER, Function
from warplift.shim.entries.devices import check_device
from warplift.shim.entries.launches import Configuration
from warplift.shim.headers import names
from warplift.shim.link import Pointer
from warplift.shim.status import require
from warplift.shim.table import entry

_FIELDS = {
    "sharedSizeBytes": "SHARED_SIZE_BYTES",
    "constSizeBytes": "CONST_SIZE_BYTES",
    "localSizeBytes": "LOCAL_SIZE_BYTES",
    "maxThreadsPerBlock": "MAX_THREADS_PER_BLOCK",
    "numRegs": "NUM_REGS",
    "ptxVersion": "PTX_VERSION",
    "binaryVersion": "BINARY_VERSION",
    "maxDynamicSharedSizeBytes": "MAX_DYNAMIC_SHARED_SIZE_BYTES",
    "preferredShmemCarveout": "PREFERRED_SHARED_MEMORY_CARVEOUT",
    "clusterDimMustBeSet": "CLUSTER_SIZE_MUST_BE_SET",
    "requiredClusterWidth": "REQUIRED_CLUSTER_WIDTH",
    "requiredClusterHeight": "REQUIRED_CLUSTER_HEIGHT",
    "requiredClusterDepth": "REQUIRED_CLUSTER_DEPTH",
    "clusterSchedulingPolicyPreference": "CLUSTER_SCHEDULING_POLICY_PREFERENCE",
    "nonPortableClusterSizeAllowed": "NON_PORTABLE_CLUSTER_SIZE_ALLOWED",
}
_SWITCHES = ("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", "CLUSTER_SIZE_MUST_BE_SET")


def _attributes(c: Caller, function: Function) -> dict[str, int]:
    with c.unlocked():  # PTX must be lifted to be measured
        uses = function.resources
    return {
        "MAX_THREADS_PER_BLOCK": function.most_threads(c.driver.gpu),
        "SHARED_SIZE_BYTES": uses.shared_bytes,
        "CONST_SIZE_BYTES": uses.constant_bytes,
        "LOCAL_SIZE_BYTES": uses.local_bytes,
        "NUM_REGS": uses.registers,
        "PTX_VERSION": uses.ptx_version,
        "BINARY_VERSION": uses.binary_version or c.driver.gpu.version,
        "MAX_DYNAMIC_SHARED_SIZE_BYTES": function.most_dynamic_bytes,
        "PREFERRED_SHARED_MEMORY_CARVEOUT": -1,
        **function.settings,
        **dict(zip(REQUIRED_CLUSTER, function.required_cluster or ())),
        "CLUSTER_SIZE_MUST_BE_SET": function.needs_clusters,
    }


def _attribute_name(which: int) -> str:
    name = names("CUfunction_attribute", "CU_FUNC_ATTRIBUTE_").get(which, "MAX")
    require(name != "MAX")
    return name


@entry("cuFuncGetAttribute cuKernelGetAttribute")
def get_attribute(c: Caller, result: Pointer, which: int, handle: int, device: int = 0) -> None:
    check_device(device)
    result.set(_attributes(c, c.function(handle)).get(_attribute_name(which), 0))


@entry("cudaFuncGetAttributes")
def get_attributes(c: Caller, result: Pointer, handle: int) -> None:
    c.check_context()
    known = _attributes(c, c.function(handle))
    result.fill(**{field: known.get(name, 0) for field, name in _FIELDS.items()})


@entry("cuFuncSetAttribute cudaFuncSetAttribute cudaKernelSetAttributeForDevice")
def set_attribute(c: Caller, handle: int, which: int, value: int, device: int = 0) -> None:
    check_device(device)
    function, name = c.function(handle), _attribute_name(which)
    if name == "MAX_DYNAMIC_SHARED_SIZE_BYTES":
        require(0 <= value <= c.driver.gpu.block_shared_bytes - function.resources.shared_bytes)
        if value < function.most_dynamic_bytes:
            c.driver.drop_plans()
    elif name == "PREFERRED_SHARED_MEMORY_CARVEOUT":
        require(-1 <= value <= 100)
    elif name in REQUIRED_CLUSTER or name in _SWITCHES:
        require(value >= 0)
        require(name in _SWITCHES or not function.clusters.shape, "NOT_PERMITTED")
        c.driver.drop_plans()
    else:
        require(name == "CLUSTER_SCHEDULING_POLICY_PREFERENCE" and 0 <= value <= 2)
    function.settings[name] = value


@entry("cuKernelSetAttribute")
def set_kernel_attribute(c: Caller, which: int, value: int, handle: int, device: int) -> None:
    set_attribute(c, handle, which, value, device)


@entry("cuFuncSetCacheConfig cuKernelSetCacheConfig cudaFuncSetCacheConfig")
@entry("cuFuncSetSharedMemConfig cudaFuncSetSharedMemConfig")
def set_preference(c: Caller, handle: int, preference: int, device: int = 0) -> None:
    """It changes no result, and there is no call that reads it."""
    check_device(device)
    c.function(handle)
    require(0 <= preference <= 3)


@entry("cuFuncGetName cuKernelGetName cudaFuncGetName")
def get_name(c: Caller, result: Pointer, handle: int) -> None:
    result.set(c.text(c.function(handle).name))


@entry("cuFuncGetParamInfo cuKernelGetParamInfo cudaFuncGetParamInfo")
def get_parameter(c: Caller, handle: int, index: int, offset: Pointer, size: Pointer) -> None:
    require(index < len(parameters := c.function(handle).parameters))
    offset.set(parameters[index][0])
    size.set_if_given(parameters[index][1])


@entry("cuFuncGetParamCount cuKernelGetParamCount cudaFuncGetParamCount")
def count_parameters(c: Caller, handle: int, result: Pointer) -> None:
    result.set(len(c.function(handle).parameters))


@entry("cuFuncLoad")
def load(c: Caller, handle: int) -> None:
    """A kernel is compiled for a block's shape, so only its launch can do more."""
    c.function(handle)


@entry("cuFuncIsLoaded")
def is_loaded(c: Caller, result: Pointer, handle: int) -> None:
    c.function(handle)
    result.set(True)


# Occupancy


@entry("cuOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessor")
@entry("cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
@entry("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def resident_blocks(
    c: Caller, result: Pointer, handle: int, threads: int, shared: int, flags: int = 0
) -> None:
    c.check_context()
    require(threads > 0 and flags in (0, 1))
    result.set(c.function(handle).resident_blocks(c.driver.gpu, threads, shared))


@entry("cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags")
def best_block(
    c: Caller,
    grid: Pointer,
    block: Pointer,
    handle: int,
    shared_for: int,
    shared: int,
    limit: int,
    flags: int = 0,
) -> None:
    """The largest of those that keep the most threads resident."""
    c.check_context()
    function, gpu = c.function(handle), c.driver.gpu
    require(limit >= 0)
    most, best = min(limit or 1024, function.most_threads(gpu)), (0, 0, 0)
    for padded in range(most + -most % WARP, 0, -WARP):
        threads = min(padded, most)
        if shared_for:
            with c.unlocked():
                shared = c.link.call(shared_for, threads)
        blocks = function.resident_blocks(gpu, threads, shared)
        best = max(best, (blocks * threads, threads * bool(blocks), blocks))
    grid.set(best[2] * gpu.multiprocessors)
    block.set(best[1])


@entry("cuOccupancyAvailableDynamicSMemPerBlock cudaOccupancyAvailableDynamicSMemPerBlock")
def spare_shared_bytes(c: Caller, result: Pointer, handle: int, blocks: int, threads: int) -> None:
    function, gpu = c.function(handle), c.driver.gpu
    require(threads > 0 and 0 < blocks <= function.resident_blocks(gpu, threads, 0))
    sizes = range(function.most_dynamic_bytes + 1)
    too_much = bisect_left(
        sizes, True, key=lambda x: function.resident_blocks(gpu, threads, x) < blocks
    )
    result.set(too_much - 1)


def _for_clusters(c: Caller, handle: int, pointer: Pointer) -> tuple[Function, Configuration, int]:
    """Also gives how many of the launch's blocks a multiprocessor holds."""
    c.check_context()
    function, given = c.function(handle), Configuration(c, pointer)
    require(threads := math.prod(function.clusters.block or given.shape[1]))
    return function, given, function.resident_blocks(c.driver.gpu, threads, given.shared_bytes)


@entry("cuOccupancyMaxActiveClusters cudaOccupancyMaxActiveClusters")
def resident_clusters(c: Caller, result: Pointer, handle: int, configuration: Pointer) -> None:
    function, given, each = _for_clusters(c, handle, configuration)
    shape = clusters.shape_for(c.driver.gpu, function, given.attributes.clusters)
    require(shape, "INVALID_CLUSTER_SIZE")
    result.set(clusters.resident_clusters(c.driver.gpu, math.prod(shape or ()), each))


@entry("cuOccupancyMaxPotentialClusterSize cudaOccupancyMaxPotentialClusterSize")
def largest_cluster(c: Caller, result: Pointer, handle: int, configuration: Pointer) -> None:
    function, given, each = _for_clusters(c, handle, configuration)
    if required := function.required_cluster:
        result.set(math.prod(required))
    else:
        mode = given.attributes.clusters.mode
        result.set(clusters.largest(c.driver.gpu, function, mode) * bool(each))
