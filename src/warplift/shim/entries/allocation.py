"""Device, pitched, pinned, managed and registered memory."""

from typing import Any

from warplift.shim.arena import GRAIN
from warplift.shim.caller import Caller
from warplift.shim.link import Pointer
from warplift.shim.objects import Block, Kind
from warplift.shim.status import CudaError, require
from warplift.shim.table import entry
from warplift.shim.transfers import Free

_DEVICE_MAP, _READ_ONLY = 2, 8  # among the flags of pinned and of registered memory


def new_block(c: Caller, size: int, kind: Kind, flags: int = 0) -> Block:
    context = c.context
    c.forbid_unsafe_call()
    block = c.allocator.reserve(c.declared.name.removesuffix("_v2"), size, kind)
    block.context, block.flags = context, flags
    c.allocator.make_live(block)
    return block


def _allocate(c: Caller, size: int, kind: Kind, flags: int = 0) -> int:
    if size:
        return new_block(c, size, kind, flags).address
    c.check_context()
    c.forbid_unsafe_call()
    require(c.is_runtime or kind is Kind.PINNED)
    return 0


@entry("cuMemAlloc_v2 cudaMalloc")
def allocate(c: Caller, result: Pointer, size: int) -> None:
    result.set(0)
    result.set(_allocate(c, size, Kind.DEVICE))


@entry("cuMemAllocPitch_v2 cudaMallocPitch")
def allocate_rows(
    c: Caller, result: Pointer, pitch: Pointer, width: int, height: int, element: int = 4
) -> None:
    require(element in (4, 8, 16))
    pitch.set(padded := width + -width % GRAIN)
    allocate(c, result, padded * height)


@entry("cudaMalloc3D")
def allocate_layers(c: Caller, result: Pointer, extent: Any) -> None:
    require(result)
    pitch = extent.width + -extent.width % GRAIN
    address = _allocate(c, pitch * extent.height * extent.depth, Kind.DEVICE)
    result.fill(ptr=address, pitch=pitch, xsize=extent.width, ysize=extent.height)


@entry("cuMemAllocHost_v2 cuMemHostAlloc cudaMallocHost cudaHostAlloc")
def allocate_pinned(c: Caller, result: Pointer, size: int, flags: int = 0) -> None:
    require(result and flags < 8)
    result.set(_allocate(c, size, Kind.PINNED, flags))


@entry("cuMemAllocManaged cudaMallocManaged")
def allocate_managed(c: Caller, result: Pointer, size: int, flags: int) -> None:
    require(result and flags in (1, 2))
    result.set(_allocate(c, size, Kind.MANAGED, flags))


def release(c: Caller, block: Block) -> None:
    """As in CUDA, it first waits for all that may be using the memory."""
    c.forbid_unsafe_call()
    block.is_freed = True
    c.wait_for_context(block.context or c.current())
    Free(c.driver, block).run()


def freeable(c: Caller, address: int, *kinds: Kind) -> Block:
    try:
        return c.allocator.block_at(address, *kinds)
    except CudaError as error:
        found = c.driver.memory.find(address) or c.driver.memory.find_freed(address)
        if found and found.address == address and (not isinstance(found, Block) or found.is_freed):
            error.why = f"{c.declared.name}: {found.name} is not allocated; was it freed before?"
        raise


@entry("cuMemFree_v2 cudaFree")
def free(c: Caller, address: int) -> None:
    context = c.context
    if address:
        release(c, freeable(c, address, Kind.DEVICE, Kind.MANAGED, Kind.IMPORTED))
        c.usable(context)


@entry("cuMemFreeHost cudaFreeHost")
def free_pinned(c: Caller, address: int) -> None:
    context = c.context
    if address:
        release(c, freeable(c, address, Kind.PINNED))
        c.usable(context)


@entry("cuMemHostRegister cuMemHostRegister_v2 cudaHostRegister")
def register(c: Caller, address: int, size: int, flags: int) -> None:
    """The memory stays the program's alone, so from now on kernels run in the program."""
    driver, context = c.driver, c.context
    c.forbid_unsafe_call()
    require(address and size and flags < 16 and address + size < 1 << 47)
    require(address not in driver.arena.range)
    others = driver.allocator.registered
    is_apart = all(address + size <= x.address or x.address + x.size <= address for x in others)
    require(is_apart, "HOST_MEMORY_ALREADY_REGISTERED")
    require(driver.program.has_memory(c.link, address, size))
    block = driver.allocator.new_block(
        c.declared.name.removesuffix("_v2"), address, size, Kind.REGISTERED
    )
    block.context, block.flags, block.foreign = context, flags, True
    block.writable = not flags & _READ_ONLY
    driver.program.expect_agents(c.link)
    driver.arena.expose_device(c.link, True)
    driver.allocator.make_live(block)


@entry("cuMemHostUnregister cudaHostUnregister")
def unregister(c: Caller, address: int) -> None:
    c.check_context()
    require(address)
    release(c, c.allocator.block_at(address, Kind.REGISTERED, error="HOST_MEMORY_NOT_REGISTERED"))


def _host_block(c: Caller, address: int) -> Block:
    c.check_context()
    block = c.driver.memory.find(address)
    if not isinstance(block, Block) or block.kind not in (Kind.PINNED, Kind.REGISTERED):
        raise CudaError
    return block


@entry("cuMemHostGetDevicePointer_v2 cudaHostGetDevicePointer")
def device_pointer(c: Caller, result: Pointer, address: int, flags: int) -> None:
    require(not flags)
    _host_block(c, address)
    result.set(address)


@entry("cuMemHostGetFlags cudaHostGetFlags")
def host_flags(c: Caller, result: Pointer, address: int) -> None:
    result.set(_host_block(c, address).flags | _DEVICE_MAP)


@entry("cuMemGetInfo_v2 cudaMemGetInfo")
def memory_left(c: Caller, free: Pointer, total: Pointer) -> None:
    c.check_context()
    free.set_if_given(c.allocator.free_bytes)
    total.set_if_given(c.driver.gpu.memory_bytes)
