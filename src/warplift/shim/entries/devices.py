"""The one device, and what it says about itself."""

import ctypes
import hashlib
from functools import cache
from typing import Any

from warplift.runtime.geometry import MAX_BLOCK, MAX_GRID
from warplift.runtime.gpus import PLAIN_SHARED_BYTES, REGISTERS, WARP, Gpu
from warplift.runtime.images import LIMITS, PITCH_ALIGNMENT, TEXTURE_ALIGNMENT
from warplift.shim.caller import Caller
from warplift.shim.headers import names
from warplift.shim.link import Pointer
from warplift.shim.status import CudaError, require
from warplift.shim.table import entry

_BUS = "0000:01:00.0"
_SERVER_GPUS = (70, 80, 90, 100, 103)
_CAPABLE = """
    GPU_OVERLAP CAN_MAP_HOST_MEMORY CONCURRENT_KERNELS UNIFIED_ADDRESSING MANAGED_MEMORY
    STREAM_PRIORITIES_SUPPORTED GLOBAL_L1_CACHE_SUPPORTED LOCAL_L1_CACHE_SUPPORTED
    CONCURRENT_MANAGED_ACCESS COMPUTE_PREEMPTION_SUPPORTED CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
    COOPERATIVE_LAUNCH HOST_REGISTER_SUPPORTED READ_ONLY_HOST_REGISTER_SUPPORTED
    VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
    MEMORY_POOLS_SUPPORTED HOST_MEMORY_POOLS_SUPPORTED HOST_NUMA_MEMORY_POOLS_SUPPORTED
    CAN_USE_64_BIT_STREAM_MEM_OPS CAN_USE_STREAM_WAIT_VALUE_NOR IPC_EVENT_SUPPORTED
"""
# The fields whose names are not just their attribute's in another spelling.
_FIELDS = {
    "sharedMemPerBlock": "MAX_SHARED_MEMORY_PER_BLOCK",
    "sharedMemPerBlockOptin": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "sharedMemPerMultiprocessor": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "reservedSharedMemPerBlock": "RESERVED_SHARED_MEMORY_PER_BLOCK",
    "regsPerBlock": "MAX_REGISTERS_PER_BLOCK",
    "regsPerMultiprocessor": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "memPitch": "MAX_PITCH",
    "totalConstMem": "TOTAL_CONSTANT_MEMORY",
    "major": "COMPUTE_CAPABILITY_MAJOR",
    "minor": "COMPUTE_CAPABILITY_MINOR",
    "deviceOverlap": "GPU_OVERLAP",
    "memoryBusWidth": "GLOBAL_MEMORY_BUS_WIDTH",
    "persistingL2CacheMaxSize": "MAX_PERSISTING_L2_CACHE_SIZE",
    "accessPolicyMaxWindowSize": "MAX_ACCESS_POLICY_WINDOW_SIZE",
    "hostRegisterReadOnlySupported": "READ_ONLY_HOST_REGISTER_SUPPORTED",
    "memoryPoolSupportedHandleTypes": "MEMPOOL_SUPPORTED_HANDLE_TYPES",
    "deviceNumaId": "NUMA_ID",
}


@cache
def attributes(gpu: Gpu) -> dict[str, int]:
    """The real GPU's sizes and limits. A feature that warplift lacks is left out, as zero."""
    is_server, has_persisting = gpu.version in _SERVER_GPUS, gpu.version >= 80
    return {
        **dict.fromkeys(_CAPABLE.split(), 1),
        **{f"MAXIMUM_{name}": size for each in LIMITS.values() for name, size in each.items()},
        **{f"MAX_BLOCK_DIM_{axis}": size for axis, size in zip("XYZ", MAX_BLOCK)},
        **{f"MAX_GRID_DIM_{axis}": size for axis, size in zip("XYZ", MAX_GRID)},
        "COMPUTE_CAPABILITY_MAJOR": gpu.version // 10,
        "COMPUTE_CAPABILITY_MINOR": gpu.version % 10,
        "MULTIPROCESSOR_COUNT": gpu.multiprocessors,
        "WARP_SIZE": WARP,
        "MAX_THREADS_PER_BLOCK": 1024,
        "MAX_THREADS_PER_MULTIPROCESSOR": gpu.threads,
        "MAX_BLOCKS_PER_MULTIPROCESSOR": gpu.blocks,
        "MAX_REGISTERS_PER_BLOCK": REGISTERS,
        "MAX_REGISTERS_PER_MULTIPROCESSOR": REGISTERS,
        "MAX_SHARED_MEMORY_PER_BLOCK": PLAIN_SHARED_BYTES,
        "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": gpu.block_shared_bytes,
        "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": gpu.shared_bytes,
        "RESERVED_SHARED_MEMORY_PER_BLOCK": gpu.reserved_shared_bytes,
        "TOTAL_CONSTANT_MEMORY": 65536,
        "MAX_PITCH": 2**31 - 1,
        "TEXTURE_ALIGNMENT": TEXTURE_ALIGNMENT,
        "SURFACE_ALIGNMENT": TEXTURE_ALIGNMENT,
        "TEXTURE_PITCH_ALIGNMENT": PITCH_ALIGNMENT,
        "CLOCK_RATE": 1000 * gpu.clock_mhz,
        "MEMORY_CLOCK_RATE": 1000 * gpu.memory_mhz,
        "GLOBAL_MEMORY_BUS_WIDTH": gpu.bus_bits,
        "L2_CACHE_SIZE": gpu.l2_bytes,
        "MAX_PERSISTING_L2_CACHE_SIZE": gpu.l2_bytes * 5 // 8 * has_persisting,
        "MAX_ACCESS_POLICY_WINDOW_SIZE": ((1 << 27) - 4096) * has_persisting,
        "GENERIC_COMPRESSION_SUPPORTED": gpu.version >= 80,  # which no program can tell from none
        "ECC_ENABLED": is_server,
        "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 2 if is_server and gpu.version != 103 else 64,
        "ASYNC_ENGINE_COUNT": 2 + is_server,
        "CLUSTER_LAUNCH": gpu.version >= 90,
        "TENSOR_MAP_ACCESS_SUPPORTED": gpu.version >= 90,
        "MEM_SYNC_DOMAIN_COUNT": 4 if gpu.version >= 90 else 1,
        "MEMPOOL_SUPPORTED_HANDLE_TYPES": 1,
        "PCI_BUS_ID": 1,
        "NUMA_ID": -1,
    }


def check_device(device: int) -> None:
    require(device == 0, "INVALID_DEVICE")


def _name(gpu: Gpu) -> str:
    return f"NVIDIA {gpu.name} (warplift)"


def _uuid(gpu: Gpu) -> bytes:
    return hashlib.sha256(_name(gpu).encode()).digest()[:16]


@entry("cuDeviceGetCount")
def count(c: Caller, result: Pointer) -> None:
    result.set(1)


@entry("cudaGetDeviceCount", early=True)
def count_for_runtime(c: Caller, result: Pointer) -> None:
    result.set(0)
    if not c.driver.is_initialised:
        c.driver.initialise(c.link)
    result.set(1)


@entry("cuDeviceGet")
def get(c: Caller, result: Pointer, ordinal: int) -> None:
    check_device(ordinal)
    result.set(0)


@entry("cudaGetDevice")
def current(c: Caller, result: Pointer) -> None:
    result.set(0)


@entry("cudaChooseDevice")
def choose(c: Caller, result: Pointer, wanted: Pointer) -> None:
    require(wanted)
    result.set(0)


@entry("cudaSetValidDevices")
def set_valid(c: Caller, devices: Pointer, count: int) -> None:
    require(count >= 0)
    for device in devices.read(count):
        check_device(device)


@entry("cuDeviceGetName")
def name(c: Caller, result: Pointer, room: int, device: int) -> None:
    check_device(device)
    require(room > 0)
    result.write_text(_name(c.driver.gpu), room)


@entry("cuDeviceGetUuid cuDeviceGetUuid_v2")
def uuid(c: Caller, result: Pointer, device: int) -> None:
    check_device(device)
    result.set(result.type.from_buffer_copy(_uuid(c.driver.gpu)))


@entry("cuDeviceTotalMem_v2")
def total_memory(c: Caller, result: Pointer, device: int) -> None:
    check_device(device)
    result.set(c.driver.gpu.memory_bytes)


@entry("cuDeviceComputeCapability")
def capability(c: Caller, major: Pointer, minor: Pointer, device: int) -> None:
    check_device(device)
    major.set(c.driver.gpu.version // 10)
    minor.set(c.driver.gpu.version % 10)


@entry("cuDeviceGetAttribute cudaDeviceGetAttribute")
def attribute(c: Caller, result: Pointer, which: int, device: int) -> None:
    check_device(device)
    name = names("CUdevice_attribute", "CU_DEVICE_ATTRIBUTE_").get(which, "MAX")
    require(name != "MAX")
    result.set(attributes(c.driver.gpu).get(name, 0))


@entry("cudaGetDeviceProperties cudaGetDeviceProperties_v2")
def properties(c: Caller, result: Pointer, device: int) -> None:
    check_device(device)
    gpu = c.driver.gpu
    known = attributes(gpu)
    plain = {name.replace("_", "").lower(): value for name, value in known.items()}
    values: dict[str, Any] = {"maxThreadsDim": MAX_BLOCK, "maxGridSize": MAX_GRID}
    values |= {field: known[name] for field, name in _FIELDS.items()}
    values |= {"name": _name(gpu).encode(), "totalGlobalMem": gpu.memory_bytes}
    for field, sizes in LIMITS.items():
        values[field] = tuple(sizes.values()) if len(sizes) > 1 else max(sizes.values())
    record = result.type()
    for field, _ in record._fields_:
        if value := values.get(field, plain.get(field.lower())):
            setattr(record, field, value)
    ctypes.memmove(ctypes.addressof(record.uuid), _uuid(gpu), 16)
    result.set(record)


@entry("cuDeviceGetPCIBusId cudaDeviceGetPCIBusId")
def bus(c: Caller, result: Pointer, room: int, device: int) -> None:
    check_device(device)
    result.write_text(_BUS, room)


@entry("cuDeviceGetByPCIBusId cudaDeviceGetByPCIBusId")
def by_bus(c: Caller, result: Pointer, text: Pointer) -> None:
    require(text.text().removesuffix(".0").lstrip("0:") == "1:00", "INVALID_DEVICE")
    result.set(0)


@entry("cuDeviceCanAccessPeer cudaDeviceCanAccessPeer")
def can_access_peer(c: Caller, result: Pointer, device: int, peer: int) -> None:
    check_device(device or peer)
    result.set(0)


@entry("cuDeviceGetP2PAttribute cudaDeviceGetP2PAttribute")
def peer_attribute(c: Caller, result: Pointer, which: int, device: int, peer: int) -> None:
    raise CudaError("INVALID_DEVICE")  # there is no other


@entry("cudaDeviceEnablePeerAccess cudaDeviceDisablePeerAccess")
def peer_access(c: Caller, peer: int, flags: int = 0) -> None:
    raise CudaError("INVALID_DEVICE")
