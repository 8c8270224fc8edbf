"""Copying and filling memory."""

from typing import Any

from warplift.runtime.streams import Stream
from warplift.shim.arrays import CudaArray
from warplift.shim.caller import Caller
from warplift.shim.entries.devices import check_device
from warplift.shim.link import Pointer
from warplift.shim.objects import CudaStream
from warplift.shim.status import require
from warplift.shim.table import entry
from warplift.shim.transfers import Box, Copy, Fill, Place, Size, place_of

TO_DEVICE, TO_HOST, WITHIN_DEVICE, INFERRED = 1, 2, 3, 4  # the directions of a copy
HOST, DEVICE, ARRAY, UNIFIED = range(1, 5)  # the types of memory
_SMALL_BYTES, _FEW_PENDING = 64 << 10, 8
_DIRECTIONS = {"HtoD": TO_DEVICE, "DtoH": TO_HOST, "DtoD": WITHIN_DEVICE}


def make_copy(c: Caller, target: Box, source: Box, size: Size, direction: int) -> Copy:
    """An address tells where it lies. But a side that is said to be the device's must be known."""
    require(0 <= direction <= INFERRED, runtime="InvalidMemcpyDirection")
    if size.height * size.depth > 1:
        require(size.width <= min(target.pitch, source.pitch), runtime="InvalidPitchValue")
    if size.depth > 1:
        require(all(box.layer_pitch >= box.pitch * size.height for box in (target, source)))
    if not size.bytes:
        return Copy(c.driver, target, source, size, Place.DEVICE, Place.DEVICE)
    places = (
        place_of(c.driver, target, size, True, direction in (TO_DEVICE, WITHIN_DEVICE)),
        place_of(c.driver, source, size, False, direction in (TO_HOST, WITHIN_DEVICE)),
    )
    return Copy(c.driver, target, source, size, *places)


def for_later(c: Caller, copy: Copy) -> Copy:
    if copy.needs_program:
        c.driver.program.expect_agents(c.link)
    return copy


def _is_staged(copy: Copy, stream: Stream) -> bool:
    """A program that runs far ahead of its stream waits, or its data would pile up."""
    may_run_ahead = copy.size.bytes <= _SMALL_BYTES or stream.pending <= _FEW_PENDING
    return may_run_ahead and not stream.frontier().reached


def _copy_here(c: Caller, copy: Copy, stream: CudaStream, is_synchronous: bool) -> None:
    """The call waits for the stream in any case, but only a synchronous one promises to."""
    end, ordering = stream.queue.frontier(), c.driver.memory.ordering
    c.wait(stream.context, [end._replace(steps=())])
    c.usable(stream.context)
    steps = [stream.queue.step_aside(ordering, end)] if ordering else []
    try:
        with c.unlocked():
            copy.announce()
            copy.run(c.link)
    finally:
        if is_synchronous:
            c.has_seen(steps)
        elif steps:
            stream.queue.come_after(steps)


def perform(c: Caller, copy: Copy, handle: int | None) -> None:
    """With no stream it is synchronous. In any case it is done with ordinary host memory."""
    stream, places = c.stream(handle or 0), {copy.target_place, copy.source_place}
    capture = c.capture_of(stream)
    if handle is None:
        c.forbid_capture([capture])
    if capture or places == {Place.DEVICE} or (handle is not None and Place.PAGEABLE not in places):
        c.enqueue(stream, for_later(c, copy))
    elif (
        handle is None or copy.target_place is Place.PAGEABLE or not _is_staged(copy, stream.queue)
    ):
        _copy_here(c, copy, stream, handle is None or copy.target_place is Place.PAGEABLE)
    else:
        with c.unlocked():
            staged = copy.stage(c.link)
        c.enqueue(stream, for_later(c, staged))
    if c.driver.tracer and not capture:  # as with launches, so that the order is the program's
        c.synchronise(stream)


@entry("cudaMemcpy cudaMemcpyAsync")
def copy(
    c: Caller, target: int, source: int, size: int, direction: int, handle: int | None = None
) -> None:
    c.check_context()
    perform(c, make_copy(c, Box(target), Box(source), Size(size), direction), handle)


@entry("cuMemcpy cuMemcpyAsync cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2")
@entry("cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoD_v2 cuMemcpyDtoDAsync_v2")
def copy_as_named(
    c: Caller, target: int, source: int, size: int, handle: int | None = None
) -> None:
    copy(c, target, source, size, _DIRECTIONS.get(c.declared.name[8:12], INFERRED), handle)


@entry("cuMemcpyPeer cuMemcpyPeerAsync cudaMemcpyPeer cudaMemcpyPeerAsync")
def copy_between(
    c: Caller, target: int, to: int, source: int, origin: int, size: int, handle: int | None = None
) -> None:
    for side in (to, origin):
        check_device(side) if c.is_runtime else c.given_context(side)
    copy(c, target, source, size, WITHIN_DEVICE, handle)


@entry("cuMemcpyBatchAsync_v2 cudaMemcpyBatchAsync")
def copy_batch(
    c: Caller,
    targets: Pointer,
    sources: Pointer,
    sizes: Pointer,
    count: int,
    hints: Pointer,
    starts: Pointer,
    hint_count: int,
    handle: int,
) -> None:
    for target, source, size in zip(targets.read(count), sources.read(count), sizes.read(count)):
        copy(c, target, source, size, INFERRED, handle)


@entry("cuMemcpyBatchAsync cudaMemcpyBatchAsync@12")
def copy_batch_with_index(c: Caller, *args: Any) -> None:
    *batch, failed, handle = args
    failed.set_if_given(-1)
    copy_batch(c, *batch, handle)  # type: ignore[call-arg]


def in_symbol(c: Caller, symbol: int, size: int, offset: int) -> int:
    address, length = c.variable(symbol)
    require(offset + size <= length)
    return address + offset


def symbol_copy(
    c: Caller, target: int, source: int, size: int, offset: int, direction: int
) -> Copy:
    """The function's name tells which side is the symbol."""
    if "ToSymbol" in c.declared.name:
        target, allowed = in_symbol(c, target, size, offset), TO_DEVICE
    else:
        source, allowed = in_symbol(c, source, size, offset), TO_HOST
    require(direction in (allowed, WITHIN_DEVICE, INFERRED), runtime="InvalidMemcpyDirection")
    return make_copy(c, Box(target), Box(source), Size(size), direction)


@entry("cudaMemcpyToSymbol cudaMemcpyToSymbolAsync cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync")
def copy_symbol(
    c: Caller,
    target: int,
    source: int,
    size: int,
    offset: int,
    direction: int,
    handle: int | None = None,
) -> None:
    perform(c, symbol_copy(c, target, source, size, offset, direction), handle)


@entry("cudaMemcpy2D cudaMemcpy2DAsync")
def copy_rows(
    c: Caller,
    target: int,
    target_pitch: int,
    source: int,
    source_pitch: int,
    width: int,
    height: int,
    direction: int,
    handle: int | None = None,
) -> None:
    c.check_context()
    boxes = Box(target, target_pitch), Box(source, source_pitch)
    perform(c, make_copy(c, *boxes, Size(width, height), direction), handle)


def _box(address: int, pitch: int, rows: int, x: int, y: int, z: int) -> Box:
    return Box(address + x + pitch * (y + rows * z), pitch, pitch * rows)


def texel_bytes(c: Caller, *arrays: int) -> int:
    """What a copy's width counts: the texels of its arrays, which must be alike, or else bytes."""
    sizes = {c.get(handle, CudaArray).texel.format.size for handle in arrays}
    require(len(sizes) <= 1)
    return max(sizes, default=1)


def described_copy(c: Caller, given: Any) -> Copy:
    """From any of the records that describe a copy."""
    return (_runtime_copy if c.is_runtime else _driver_copy)(c, given)


def _runtime_copy(c: Caller, given: Any) -> Copy:
    """An array is on the device, whatever the direction says."""
    texel = texel_bytes(c, *filter(None, (given.dstArray, given.srcArray)))
    size = Size(given.extent.width * texel, given.extent.height, given.extent.depth)
    boxes, direction = [], getattr(given, "kind", WITHIN_DEVICE)
    for side, on_device in (("dst", TO_DEVICE), ("src", TO_HOST)):
        array, rows, at = (getattr(given, side + name) for name in ("Array", "Ptr", "Pos"))
        if not array:
            boxes.append(_box(rows.ptr, rows.pitch, rows.ysize, at.x, at.y, at.z))
            continue
        require(not rows.ptr)
        boxes.append(c.get(array, CudaArray).box(at.x * texel, at.y, at.z, size))
        direction |= on_device * (direction != INFERRED)
    return make_copy(c, boxes[0], boxes[1], size, direction)


def _driver_copy(c: Caller, given: Any) -> Copy:
    size = Size(given.WidthInBytes, given.Height, getattr(given, "Depth", 1))
    boxes, direction = [], 0
    for side, on_device in (("dst", TO_DEVICE), ("src", TO_HOST)):
        names = "MemoryType", "Pitch", "Height", "LOD", "XInBytes", "Y", "Z"
        type, pitch, rows, level, x, y, z = (getattr(given, side + name, 0) for name in names)
        require(type in (HOST, DEVICE, ARRAY, UNIFIED))
        if type == ARRAY:
            require(not level)
            boxes.append(c.get(getattr(given, side + "Array"), CudaArray).box(x, y, z, size))
        else:
            address = getattr(given, side + ("Host" if type == HOST else "Device"))
            pitch, rows = pitch or x + size.width, rows or y + size.height
            boxes.append(_box(address, pitch, rows, x, y, z))
        direction |= on_device * (type in (DEVICE, ARRAY))
    return make_copy(c, boxes[0], boxes[1], size, direction)


@entry("cuMemcpy2D_v2 cuMemcpy2DUnaligned_v2 cuMemcpy2DAsync_v2")
@entry("cuMemcpy3D_v2 cuMemcpy3DAsync_v2 cuMemcpy3DPeer cuMemcpy3DPeerAsync")
@entry("cudaMemcpy3D cudaMemcpy3DAsync cudaMemcpy3DPeer cudaMemcpy3DPeerAsync")
def copy_described(c: Caller, description: Pointer, handle: int | None = None) -> None:
    c.check_context()
    perform(c, described_copy(c, description.get()), handle)


# Fills


def make_fill(c: Caller, target: Box, size: Size, value: int, item: int) -> Fill:
    require(item in (1, 2, 4) and not target.address % item)
    if size.height * size.depth > 1:
        require(size.width <= target.pitch and not target.pitch % item)
    place = place_of(c.driver, target, size, True, True) if size.bytes else Place.DEVICE
    return Fill(c.driver, target, size, value, item, place)


def _fill(c: Caller, target: Box, size: Size, value: int, item: int, handle: int | None) -> None:
    """Even with no stream it does not wait, unless the host can see the memory."""
    stream = c.stream(handle or 0)
    c.enqueue(stream, fill := make_fill(c, target, size, value, item))
    if handle is None and fill.place is not Place.DEVICE:
        c.synchronise(stream)


def _item(c: Caller) -> int:
    return 4 if "D32" in c.declared.name else 2 if "D16" in c.declared.name else 1


@entry("cudaMemset cudaMemsetAsync cuMemsetD8_v2 cuMemsetD16_v2 cuMemsetD32_v2")
@entry("cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async")
def fill(c: Caller, target: int, value: int, count: int, handle: int | None = None) -> None:
    _fill(c, Box(target), Size(count * _item(c)), value, _item(c), handle)


@entry("cudaMemset2D cudaMemset2DAsync cuMemsetD2D8_v2 cuMemsetD2D16_v2 cuMemsetD2D32_v2")
@entry("cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async")
def fill_rows(
    c: Caller, target: int, pitch: int, value: int, width: int, rows: int, handle: int | None = None
) -> None:
    _fill(c, Box(target, pitch), Size(width * _item(c), rows), value, _item(c), handle)


@entry("cudaMemset3D cudaMemset3DAsync")
def fill_layers(c: Caller, rows: Any, value: int, extent: Any, handle: int | None = None) -> None:
    size = Size(extent.width, extent.height, extent.depth)
    _fill(c, _box(rows.ptr, rows.pitch, rows.ysize, 0, 0, 0), size, value, 1, handle)
