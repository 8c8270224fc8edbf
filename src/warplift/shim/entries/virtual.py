"""Virtual memory: ranges of addresses, memory without one, and mappings between the two."""

import os
from dataclasses import replace

from warplift.shim.caller import Caller
from warplift.shim.entries.pools import FILE_DESCRIPTOR, READ_WRITE, check_handle_types, kind_at
from warplift.shim.link import Pointer
from warplift.shim.objects import Kind, Mapping, Physical
from warplift.shim.status import CudaError, NotSupported, require
from warplift.shim.table import entry

GRANULE = 2 << 20
_READ = 1
_NAME = "warplift-physical"


@entry("cuMemGetAllocationGranularity")
def granularity(c: Caller, result: Pointer, properties: Pointer, which: int) -> None:
    require(properties and which in (0, 1))
    result.set(GRANULE)


@entry("cuMemAddressReserve")
def reserve(c: Caller, result: Pointer, size: int, alignment: int, wanted: int, flags: int) -> None:
    require(result and size and not size % GRANULE and not alignment & alignment - 1 and not flags)
    start = c.driver.arena.addresses.reserve(c.link, size, max(alignment, GRANULE), wanted)
    c.allocator.reservations.add(range(start, start + size))
    result.set(start)


def _mappings(c: Caller, start: int, size: int) -> list[Mapping]:
    """Those that make up a range exactly."""
    found, at = [], start
    while at < start + size:
        require(at in c.allocator.mappings)
        found.append(c.allocator.mappings[at])
        at += found[-1].block.size
    require(found and at == start + size)
    return found


def _is_unmapped(c: Caller, start: int, size: int) -> bool:
    blocks = (mapping.block for mapping in c.allocator.mappings.values())
    return all(start + size <= x.address or x.address + x.size <= start for x in blocks)


@entry("cuMemAddressFree")
def free_addresses(c: Caller, start: int, size: int) -> None:
    require(range(start, start + size) in c.allocator.reservations and _is_unmapped(c, start, size))
    c.allocator.reservations.remove(range(start, start + size))
    c.driver.arena.addresses.release(c.link, start, size)


@entry("cuMemCreate")
def create(c: Caller, result: Pointer, size: int, properties: Pointer, flags: int) -> None:
    given = properties.get()
    require(result and size and not size % GRANULE and not flags)
    if kind_at(given.location, given.type) is not Kind.DEVICE:
        raise NotSupported("virtual memory on the host")
    check_handle_types(given.requestedHandleTypes)
    require(size <= c.allocator.free_bytes, "OUT_OF_MEMORY")
    descriptor = os.memfd_create(_NAME)
    os.fchmod(descriptor, 0o600)
    os.ftruncate(descriptor, size)
    c.allocator.count_bytes(size)
    result.set(c.handles.of(Physical(descriptor, size, bytes(given))))


def _physical(c: Caller, handle: int) -> Physical:
    return c.get(handle, Physical, "INVALID_VALUE")


def _drop(c: Caller, physical: Physical) -> None:
    physical.references -= 1
    if not physical.references:
        os.close(physical.descriptor)
        c.handles.drop(physical)
        c.allocator.count_bytes(-physical.size)


@entry("cuMemRelease")
def release(c: Caller, handle: int) -> None:
    physical = _physical(c, handle)
    mapped = sum(mapping.physical is physical for mapping in c.allocator.mappings.values())
    require(physical.references > mapped)
    _drop(c, physical)


@entry("cuMemMap")
def map_memory(c: Caller, start: int, size: int, offset: int, handle: int, flags: int) -> None:
    """Nothing may touch it until it is given access."""
    driver, physical = c.driver, _physical(c, handle)
    require(size and not (start | size | offset) % GRANULE and not flags)
    require(offset + size <= physical.size and _is_unmapped(c, start, size))
    covered = sum(
        len(range(max(start, r.start), min(start + size, r.stop)))
        for r in driver.allocator.reservations
    )
    require(covered == size)
    driver.arena.addresses.map(c.link, start, size, physical.descriptor, offset)
    physical.references += 1
    driver.allocator.mappings[start] = Mapping(
        physical, driver.allocator.new_block("cuMemMap", start, size, Kind.MAPPED)
    )


def _set_access(c: Caller, mapping: Mapping, access: int) -> None:
    if mapping.access == access:
        return
    if mapping.access:
        for context in list(c.driver.contexts):
            c.wait_for_context(context)
        c.driver.memory.remove(mapping.block, freed=not access)
        if not access:
            c.driver.memory.textures.revoke(mapping.block.address, mapping.block.size)
    mapping.access, mapping.block = access, replace(mapping.block, writable=access == READ_WRITE)
    if access:
        c.driver.memory.add(mapping.block)


@entry("cuMemUnmap")
def unmap(c: Caller, start: int, size: int) -> None:
    for mapping in _mappings(c, start, size):
        _set_access(c, mapping, 0)
        del c.allocator.mappings[mapping.block.address]
        _drop(c, mapping.physical)
    c.driver.arena.addresses.unmap(c.link, start, size)


@entry("cuMemSetAccess")
def set_access(c: Caller, start: int, size: int, descriptions: Pointer, count: int) -> None:
    require(count)
    for each in descriptions.read(count):
        require(kind_at(each.location, 1) is Kind.DEVICE and each.flags in (0, _READ, READ_WRITE))
        for mapping in _mappings(c, start, size):
            _set_access(c, mapping, each.flags)


def _mapping_at(c: Caller, address: int) -> Mapping:
    for mapping in c.allocator.mappings.values():
        if mapping.block.holds(address):
            return mapping
    raise CudaError


@entry("cuMemGetAccess")
def get_access(c: Caller, result: Pointer, location: Pointer, address: int) -> None:
    result.set(_mapping_at(c, address).access * (kind_at(location.get(), 1) is Kind.DEVICE))


@entry("cuMemRetainAllocationHandle")
def retain(c: Caller, result: Pointer, address: int) -> None:
    result.set(c.handles.of(physical := _mapping_at(c, address).physical))
    physical.references += 1


@entry("cuMemGetAllocationPropertiesFromHandle")
def get_properties(c: Caller, result: Pointer, handle: int) -> None:
    result.set(result.type.from_buffer_copy(_physical(c, handle).properties))


@entry("cuMemExportToShareableHandle")
def export(c: Caller, result: int, handle: int, type: int, flags: int) -> None:
    require(result and type == FILE_DESCRIPTOR and not flags)
    opened = c.driver.arena.addresses.open_there(c.link, _physical(c, handle).descriptor)
    c.pointer(result, "i32").set(opened)


@entry("cuMemImportFromShareableHandle")
def import_memory(c: Caller, result: Pointer, theirs: int, type: int) -> None:
    require(result and type == FILE_DESCRIPTOR and c.driver.program.is_file(theirs, _NAME))
    descriptor = os.open(c.driver.program.path_of(theirs), os.O_RDWR)
    properties = c.declared.api.type("CUmemAllocationProp_st")(1, FILE_DESCRIPTOR, (1,))
    physical = Physical(descriptor, os.fstat(descriptor).st_size, bytes(properties))
    c.allocator.count_bytes(physical.size)
    result.set(c.handles.of(physical))
