"""The copies that name an array in their arguments. The others that take one are in `copies.py`."""

from typing import Any

from warplift.shim.arrays import CudaArray
from warplift.shim.caller import Caller
from warplift.shim.entries import copies
from warplift.shim.entries.copies import INFERRED, TO_DEVICE, TO_HOST, WITHIN_DEVICE
from warplift.shim.link import Pointer
from warplift.shim.status import require
from warplift.shim.table import entry
from warplift.shim.transfers import Box, Size

_POINTER, _ARRAY = 1, 2  # the types of an operand in a batch
_ACCESS_ORDERS = range(1, 4)


def _copy(
    c: Caller, target: Box, source: Box, size: Size, direction: int, stream: int | None = None
) -> None:
    """The function's name tells which sides are arrays, and `direction` must agree."""
    c.check_context()
    name = c.declared.name
    outward = TO_HOST if "FromArray" in name else TO_DEVICE
    allowed = {WITHIN_DEVICE, INFERRED} | (set() if "ArrayToArray" in name else {outward})
    require(direction in allowed or not c.is_runtime, runtime="InvalidMemcpyDirection")
    copies.perform(c, copies.make_copy(c, target, source, size, direction), stream)


@entry("cudaMemcpy2DToArray cudaMemcpy2DToArrayAsync")
def rows_to_array(
    c: Caller, array: int, x: int, y: int, source: int, pitch: int, *rest: Any
) -> None:
    size = Size(*rest[:2])
    _copy(c, c.get(array, CudaArray).box(x, y, 0, size), Box(source, pitch), size, *rest[2:])


@entry("cudaMemcpy2DFromArray cudaMemcpy2DFromArrayAsync")
def rows_from_array(
    c: Caller, target: int, pitch: int, array: int, x: int, y: int, *rest: Any
) -> None:
    size = Size(*rest[:2])
    _copy(c, Box(target, pitch), c.get(array, CudaArray).box(x, y, 0, size), size, *rest[2:])


@entry("cudaMemcpy2DArrayToArray")
def rows_between_arrays(c: Caller, *args: int) -> None:
    size, sides = Size(*args[6:8]), (args[:3], args[3:6])
    target, source = (c.get(array, CudaArray).box(x, y, 0, size) for array, x, y in sides)
    _copy(c, target, source, size, args[8])


@entry("cudaMemcpyToArray cudaMemcpyToArrayAsync")
def to_array(c: Caller, array: int, x: int, y: int, source: int, count: int, *rest: Any) -> None:
    _copy(c, c.get(array, CudaArray).run(x, y, count), Box(source), Size(count), *rest)


@entry("cudaMemcpyFromArray cudaMemcpyFromArrayAsync")
def from_array(c: Caller, target: int, array: int, x: int, y: int, count: int, *rest: Any) -> None:
    _copy(c, Box(target), c.get(array, CudaArray).run(x, y, count), Size(count), *rest)


@entry("cudaMemcpyArrayToArray")
def between_arrays(c: Caller, *args: int) -> None:
    count, sides = args[6], (args[:3], args[3:6])
    target, source = (c.get(array, CudaArray).run(x, y, count) for array, x, y in sides)
    _copy(c, target, source, Size(count), args[7])


def _in_row(c: Caller, array: int, x: int, count: int) -> Box:
    return c.get(array, CudaArray).box(x, 0, 0, Size(count))


@entry("cuMemcpyHtoA_v2 cuMemcpyHtoAAsync_v2 cuMemcpyDtoA_v2")
def to_row(
    c: Caller, array: int, x: int, source: int, count: int, stream: int | None = None
) -> None:
    direction = TO_DEVICE if "HtoA" in c.declared.name else WITHIN_DEVICE
    _copy(c, _in_row(c, array, x, count), Box(source), Size(count), direction, stream)


@entry("cuMemcpyAtoH_v2 cuMemcpyAtoHAsync_v2 cuMemcpyAtoD_v2")
def from_row(
    c: Caller, target: int, array: int, x: int, count: int, stream: int | None = None
) -> None:
    direction = TO_HOST if "AtoH" in c.declared.name else WITHIN_DEVICE
    _copy(c, Box(target), _in_row(c, array, x, count), Size(count), direction, stream)


@entry("cuMemcpyAtoA_v2")
def between_rows(c: Caller, target: int, to: int, source: int, origin: int, count: int) -> None:
    copies.texel_bytes(c, target, source)
    boxes = _in_row(c, target, to, count), _in_row(c, source, origin, count)
    _copy(c, *boxes, Size(count), WITHIN_DEVICE)


def _operand(c: Caller, given: Any, size: Size, texel: int) -> Box:
    if given.type == _ARRAY:
        at = given.op.array.offset
        return c.get(given.op.array.array, CudaArray).box(at.x * texel, at.y, at.z, size)
    require(given.type == _POINTER)
    pitch = given.op.ptr.rowLength * texel or size.width
    return Box(given.op.ptr.ptr, pitch, pitch * (given.op.ptr.layerHeight or size.height))


@entry("cuMemcpy3DBatchAsync_v2 cudaMemcpy3DBatchAsync")
def copy_batch(c: Caller, count: int, batch: Pointer, flags: int, stream: int) -> None:
    c.check_context()
    require(count and not flags)
    checked = []
    for each in batch.read(count):
        sides, extent = (each.dst, each.src), each.extent
        texel = copies.texel_bytes(c, *(x.op.array.array for x in sides if x.type == _ARRAY))
        size = Size(extent.width * texel, extent.height, extent.depth)
        require(size.bytes and each.srcAccessOrder in _ACCESS_ORDERS)
        target, source = (_operand(c, side, size, texel) for side in sides)
        checked.append(copies.make_copy(c, target, source, size, INFERRED))
    for copy in checked:
        copies.perform(c, copy, stream)


@entry("cuMemcpy3DBatchAsync cudaMemcpy3DBatchAsync@12")
def copy_batch_with_index(
    c: Caller, count: int, batch: Pointer, failed: Pointer, flags: int, stream: int
) -> None:
    failed.set_if_given(-1)
    copy_batch(c, count, batch, flags, stream)
