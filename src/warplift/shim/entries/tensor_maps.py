"""Tensor maps, which a program holds as 128 bytes of its own."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from warplift.errors import InputError
from warplift.numerics.tensor_map import MOST_DIMENSIONS
from warplift.runtime.tensor_maps import SWIZZLES, TYPES, Description, Kind, with_address
from warplift.shim.caller import Caller
from warplift.shim.link import Pointer
from warplift.shim.status import CudaError, require
from warplift.shim.table import entry

_T = TypeVar("_T")
_SMALL_CLASS = 1  # of allocations


def _numbered(choices: Sequence[_T], number: int) -> _T:
    require(0 <= number < len(choices))
    return choices[number]


def _check_map(c: Caller, place: Pointer, oldest: int = 90) -> None:
    c.check_context()
    if c.driver.gpu.version < oldest:
        raise CudaError("NOT_SUPPORTED", why=f"this tensor map needs --arch sm_{oldest} or later")
    require(place)  # CUDA asks for an aligned one, but NVIDIA's Python bindings give none


def _set(place: Pointer, encode: Callable[[], bytes]) -> None:
    try:
        place.set(place.type.from_buffer_copy(encode()))
    except InputError as error:
        raise CudaError(why=f"cannot make the tensor map: {error}") from None


def _encode(
    c: Caller, place: Pointer, tensor: Sequence[Any], traversal: Sequence[Any], **box: Any
) -> None:
    """Every kind of map starts with the same arguments for its tensor, and ends alike too."""
    type, rank, address, sizes, strides = tensor
    steps, interleave, swizzle, promotion, fill = traversal
    description = Description(
        _numbered(list(TYPES), type),
        address,
        sizes.read(rank),
        strides.read(rank - 1) if rank > 1 else [],
        steps=steps.read(rank),
        interleave=_numbered((0, 16, 32), interleave),
        swizzle=_numbered(list(SWIZZLES), swizzle),
        fills_nan=_numbered((False, True), fill),
        promotion=_numbered(range(4), promotion),
        **box,
    )
    is_blackwells = description.element.bits < 8 or isinstance(description.swizzle, str)
    require(c.driver.gpu.version >= 100 or not is_blackwells)
    _set(place, description.encoded)


def _rank(tensor: Sequence[Any], least: int) -> int:
    require(least <= tensor[1] <= MOST_DIMENSIONS)
    return int(tensor[1])


@entry("cuTensorMapEncodeTiled")
def encode_tiled(c: Caller, place: Pointer, *rest: Any) -> None:
    _check_map(c, place)
    tensor, (box, *traversal) = rest[:5], rest[5:]
    _encode(c, place, tensor, traversal, box=box.read(_rank(tensor, 1)))


@entry("cuTensorMapEncodeIm2col")
def encode_im2col(c: Caller, place: Pointer, *rest: Any) -> None:
    _check_map(c, place)
    tensor, (lower, upper, channels, pixels, *traversal) = rest[:5], rest[5:]
    count = _rank(tensor, 3) - 2
    corners = list(zip(lower.read(count), upper.read(count)))
    _encode(c, place, tensor, traversal, box=(channels, pixels), kind=Kind.IM2COL, corners=corners)


@entry("cuTensorMapEncodeIm2colWide")
def encode_wide(c: Caller, place: Pointer, *rest: Any) -> None:
    _check_map(c, place, 100)
    tensor, (lower, upper, channels, pixels, *traversal) = rest[:5], rest[5:]
    _rank(tensor, 3)
    box = channels, _numbered((pixels, 128), traversal.pop(2))
    _encode(c, place, tensor, traversal, box=box, kind=Kind.WIDE, corners=[(lower, upper)])


@entry("cuTensorMapReplaceAddress")
def replace_address(c: Caller, place: Pointer, address: int) -> None:
    _check_map(c, place)
    _set(place, lambda: with_address(bytes(place.get()), address))


@entry("cuTensorMapSetAllocationClass")
def set_allocation_class(c: Caller, place: Pointer, wanted: int, result: Pointer) -> None:
    """No copy here reads beyond its box, so the class has no effect."""
    result.set_if_given(_SMALL_CLASS)
    _check_map(c, place)
    require(0 <= wanted < 3)
