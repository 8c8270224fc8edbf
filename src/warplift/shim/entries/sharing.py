"""Memory and events that processes share. A handle says where they lie in a helper's arena."""

import ctypes
import os
import struct
from typing import Any

import numpy as np

from warplift.shim.arena import PAGE, whole_pages
from warplift.shim.caller import Caller
from warplift.shim.entries.events import INTERPROCESS, NO_TIMING
from warplift.shim.entries.pools import FILE_DESCRIPTOR, pool_of
from warplift.shim.link import Pointer
from warplift.shim.objects import Block, Event, Kind, Pool
from warplift.shim.status import CudaError, require
from warplift.shim.table import entry

_HANDLE = struct.Struct("5Q24x")  # the helper, its arena's descriptor and inode, an offset, a size


def _give(c: Caller, result: Pointer, address: int, size: int) -> None:
    arena = c.driver.arena
    file = os.getpid(), arena.descriptor, os.fstat(arena.descriptor).st_ino
    result.set(result.type.from_buffer_copy(_HANDLE.pack(*file, address - arena.start, size)))


def _open(c: Caller, handle: Any) -> tuple[int, int]:
    """Maps what it stands for, and gives the address and the size."""
    helper, theirs, inode, offset, size = _HANDLE.unpack(bytes(handle))
    require(helper != os.getpid(), "INVALID_CONTEXT")
    try:
        require(os.stat(path := f"/proc/{helper}/fd/{theirs}").st_ino == inode, "INVALID_HANDLE")
        descriptor = os.open(path, os.O_RDWR)
    except OSError:
        raise CudaError("INVALID_HANDLE") from None
    try:
        addresses, length = c.driver.arena.addresses, whole_pages(offset % PAGE + size)
        start = addresses.reserve(c.link, length)
        addresses.map(c.link, start, length, descriptor, offset - offset % PAGE)
    finally:
        os.close(descriptor)
    return start + offset % PAGE, size


@entry("cuIpcGetMemHandle cudaIpcGetMemHandle cuMemPoolExportPointer cudaMemPoolExportPointer")
def export_memory(c: Caller, result: Pointer, address: int) -> None:
    c.check_context()
    block = c.driver.memory.find(address)
    if not isinstance(block, Block) or block.kind is not Kind.DEVICE:
        raise CudaError
    require(bool(block.pool) == ("Pool" in c.declared.name))
    if c.driver.sanitizer:  # it does not see what the other process writes
        c.driver.sanitizer.exempt(block)
    _give(c, result, block.address, block.size)


@entry("cuIpcOpenMemHandle cuIpcOpenMemHandle_v2 cudaIpcOpenMemHandle")
def open_memory(c: Caller, result: Pointer, handle: Any, flags: int) -> None:
    context = c.context
    require(result)
    block = c.allocator.new_block("from another process", *_open(c, handle), Kind.IMPORTED)
    block.context = context
    c.allocator.make_live(block)
    result.set(block.address)


@entry("cuIpcCloseMemHandle cudaIpcCloseMemHandle")
def close_memory(c: Caller, address: int) -> None:
    block = c.allocator.block_at(address, Kind.IMPORTED)
    block.is_freed = True
    c.wait_for_context(c.current())
    c.allocator.free(block)
    skipped = address % PAGE
    c.driver.arena.addresses.release(c.link, address - skipped, whole_pages(skipped + block.size))


@entry("cuMemPoolExportToShareableHandle cudaMemPoolExportToShareableHandle")
def export_pool(c: Caller, result: int, handle: int, type: int, flags: int) -> None:
    """Each allocation's own handle says all there is, so this file is empty."""
    require(result and type == pool_of(c, handle).figures.get("EXPORT_HANDLE_TYPES") != 0)
    with open(os.memfd_create("warplift-pool"), "wb") as file:
        c.pointer(result, "i32").set(c.driver.arena.addresses.open_there(c.link, file.fileno()))


@entry("cuMemPoolImportFromShareableHandle cudaMemPoolImportFromShareableHandle")
def import_pool(c: Caller, result: Pointer, theirs: int, type: int, flags: int) -> None:
    require(type == FILE_DESCRIPTOR and c.driver.program.is_file(theirs, "warplift-pool"))
    result.set(c.handles.of(Pool(Kind.IMPORTED)))


@entry("cuMemPoolImportPointer cudaMemPoolImportPointer")
def import_from_pool(c: Caller, result: Pointer, pool: int, handle: Pointer) -> None:
    require(pool_of(c, pool).kind is Kind.IMPORTED)
    open_memory(c, result, handle.get(), 0)


@entry("cuIpcGetEventHandle cudaIpcGetEventHandle")
def export_event(c: Caller, result: Pointer, handle: int) -> None:
    counts = c.get(handle, Event).counts
    require(counts is not None, "INVALID_HANDLE")
    _give(c, result, counts.ctypes.data, counts.nbytes)


@entry("cuIpcOpenEventHandle cudaIpcOpenEventHandle")
def open_event(c: Caller, result: Pointer, handle: Any) -> None:
    event = Event(c.context, INTERPROCESS | NO_TIMING)
    address, _ = _open(c, handle)
    event.counts = np.ctypeslib.as_array((ctypes.c_uint64 * 2).from_address(address))
    event.context.owned.add(event)
    result.set(c.handles.of(event))
