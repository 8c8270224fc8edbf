"""Making and freeing arrays and mipmapped arrays."""

from typing import Any

from warplift.runtime.images import Shape, limits
from warplift.shim.arrays import CudaArray, Mipmap, Texel
from warplift.shim.caller import Caller
from warplift.shim.entries.allocation import new_block, release
from warplift.shim.entries.devices import check_device
from warplift.shim.link import Pointer
from warplift.shim.objects import Kind
from warplift.shim.status import CudaError, NotSupported, require
from warplift.shim.table import entry

_LAYERED, _SURFACE, _CUBE, _GATHER = 1, 2, 4, 8
_SPARSE, _DEFERRED, _ALL_FLAGS = 0x40, 0x80, 0x1FF


def _checked_shape(sizes: tuple[int, int, int], flags: int, variant: str = "") -> Shape:
    if flags & (_SPARSE | _DEFERRED):
        raise NotSupported("an array that is sparse, or mapped later,")
    shape = Shape(*sizes, bool(flags & _LAYERED), bool(flags & _CUBE))
    require(shape.is_possible and flags <= _ALL_FLAGS and shape.fits("Texture", variant))
    require(shape.fits("Surface") or not flags & _SURFACE)
    if flags & _GATHER:
        require(shape.height and not shape.depth and shape.fits("Texture", "Gather"))
    return shape


def _new_array(c: Caller, texel: Texel, shape: Shape, flags: int) -> CudaArray:
    level = shape.dense(0, texel.format)
    block = new_block(c, level.slices * level.slice_pitch, Kind.DEVICE)
    if c.driver.sanitizer:  # it sees neither fetches nor stores to surfaces
        c.driver.sanitizer.exempt(block)
    c.context.owned.add(array := CudaArray(texel, shape, flags, block))
    c.handles.of(array)
    return array


def _create(c: Caller, result: Pointer, texel: Texel, sizes: Any, flags: int) -> None:
    c.check_context()
    require(result)
    result.set(_new_array(c, texel, _checked_shape(sizes, flags), flags).handle)


def _described(given: Any) -> tuple[Texel, tuple[int, int, int], int]:
    sizes = given.Width, given.Height, getattr(given, "Depth", 0)
    return Texel.of_driver(given.Format, given.NumChannels), sizes, getattr(given, "Flags", 0)


def _sizes(extent: Any) -> tuple[int, int, int]:
    return extent.width, extent.height, extent.depth


@entry("cuArrayCreate_v2 cuArray3DCreate_v2")
def create(c: Caller, result: Pointer, description: Pointer) -> None:
    _create(c, result, *_described(description.get()))


@entry("cudaMallocArray")
def create_flat(
    c: Caller, result: Pointer, channels: Pointer, width: int, height: int, flags: int
) -> None:
    _create(c, result, Texel.of_runtime(channels.get()), (width, height, 0), flags)


@entry("cudaMalloc3DArray")
def create_any(c: Caller, result: Pointer, channels: Pointer, extent: Any, flags: int) -> None:
    _create(c, result, Texel.of_runtime(channels.get()), _sizes(extent), flags)


def _create_mipmap(
    c: Caller, result: Pointer, texel: Texel, sizes: Any, flags: int, count: int
) -> None:
    context, shape, mipmap = c.context, _checked_shape(sizes, flags, "Mipmap"), Mipmap()
    require(result)
    try:
        for number in range(min(max(count, 1), shape.most_levels)):
            mipmap.levels.append(level := _new_array(c, texel, shape.at_level(number), flags))
            level.is_level = True
    except CudaError:
        _free(c, mipmap.levels)
        raise
    context.owned.add(mipmap)
    result.set(c.handles.of(mipmap))


@entry("cuMipmappedArrayCreate")
def create_mipmap(c: Caller, result: Pointer, description: Pointer, count: int) -> None:
    _create_mipmap(c, result, *_described(description.get()), count)


@entry("cudaMallocMipmappedArray")
def create_mipmap_for_runtime(
    c: Caller, result: Pointer, channels: Pointer, extent: Any, count: int, flags: int
) -> None:
    _create_mipmap(c, result, Texel.of_runtime(channels.get()), _sizes(extent), flags, count)


@entry("cuMipmappedArrayGetLevel cudaGetMipmappedArrayLevel")
def get_level(c: Caller, result: Pointer, handle: int, number: int) -> None:
    require(number < len(levels := c.get(handle, Mipmap).levels))
    result.set(levels[number].handle)


def _free(c: Caller, arrays: list[CudaArray], *others: Mipmap) -> None:
    if not arrays:
        return
    c.forbid_unsafe_call()
    owner = arrays[0].block.context or c.current()
    everything: list[CudaArray | Mipmap] = [*arrays, *others]
    for held in everything:
        owner.owned.discard(held)
        c.handles.drop(held)
    for array in arrays:
        release(c, array.block)


@entry("cuArrayDestroy cudaFreeArray")
def destroy(c: Caller, handle: int) -> None:
    context = c.context
    if handle or not c.is_runtime:
        require(not (array := c.get(handle, CudaArray)).is_level)
        _free(c, [array])
        c.usable(context)


@entry("cuMipmappedArrayDestroy cudaFreeMipmappedArray")
def destroy_mipmap(c: Caller, handle: int) -> None:
    context = c.context
    if handle or not c.is_runtime:
        mipmap = c.get(handle, Mipmap)
        _free(c, mipmap.levels, mipmap)
        c.usable(context)


@entry("cuArrayGetDescriptor_v2 cuArray3DGetDescriptor_v2")
def get_description(c: Caller, result: Pointer, handle: int) -> None:
    array = c.get(handle, CudaArray)
    record = result.type(*array.shape[:2], Format=array.texel.for_driver())
    record.NumChannels = array.texel.format.channels
    if "3D" in c.declared.name:
        record.Depth, record.Flags = array.shape.depth, array.flags
    else:
        require(not array.shape.depth)
    result.set(record)


@entry("cudaArrayGetInfo")
def get_info(c: Caller, channels: Pointer, extent: Pointer, flags: Pointer, handle: int) -> None:
    array = c.get(handle, CudaArray)
    channels.set_if_given(channels.type(*array.texel.for_runtime()))
    extent.set_if_given(extent.type(*array.shape[:3]))
    flags.set_if_given(array.flags)


@entry("cudaGetChannelDesc")
def get_channels(c: Caller, result: Pointer, handle: int) -> None:
    result.set(result.type(*c.get(handle, CudaArray).texel.for_runtime()))


@entry("cudaCreateChannelDesc", early=True)
def channel_description(c: Caller, result: Pointer, x: int, y: int, z: int, w: int, f: int) -> int:
    result.fill(x=x, y=y, z=z, w=w, f=f)
    return result.address


@entry("cuDeviceGetTexture1DLinearMaxWidth cudaDeviceGetTexture1DLinearMaxWidth")
def widest_linear(c: Caller, result: Pointer, *args: Any) -> None:
    *format, device = args
    check_device(device)
    Texel.of_runtime(format[0].get()) if c.is_runtime else Texel.of_driver(*format)
    result.set(*limits("Texture1DLinear"))
