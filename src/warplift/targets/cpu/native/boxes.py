"""Reads a tensor map, and finds the rows of a tensor that make up a box.

A *row* runs along the innermost dimension. In shared memory it is a run of 16-byte *chunks*.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warplift.ir.ops import BULK_UNIT, TensorCopy, Traversal
from warplift.numerics import tensor_map as layout
from warplift.numerics.tensor_map import Atomicity, Element, Field
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Routine, subroutine

_MOST_PARAMETER_BYTES = 1 << 15
_CHUNK_BITS = 8 * BULK_UNIT
_WIDE_GROUPS, _WIDE_GROUP = 4, 32  # of pixels, each of which has a halo in the mode with 128


class Rows(NamedTuple):
    """What all the rows of a box have in common."""

    element: Expr
    chunks: Expr
    packed: Expr  # the bytes that a chunk has in global memory
    slice: Expr  # the bytes of a row that lie together there
    leap: Expr  # from one slice to the next
    start: Expr  # the offset of the box in a row of the tensor, in bytes, and maybe negative
    end: Expr  # the bytes in a row of the tensor
    pitch: Expr  # in shared memory
    pattern: Expr  # the bits of a shared address that the swizzle changes
    atom: Expr
    flips: Expr
    fill: Expr
    rounds: Expr


class Axis(NamedTuple):
    """An outer dimension of the tensor. All are i64s."""

    first: Expr  # the instruction's coordinate
    size: Expr
    stride: Expr
    step: Expr


class Box(NamedTuple):
    rows: Rows
    height: Expr  # how many rows it has
    row: Callable[[Expr], tuple[Expr, Expr]]  # by number: its address, and whether it exists


class Map:
    """Reads the fields of a tensor map, as i64s."""

    def __init__(self, pointer: Expr) -> None:
        self.pointer = pointer

    def __getitem__(self, field: Field) -> Expr:
        word = (self.pointer + field.word).load("i32").to("i64")
        return word.field(field.start, field.width) + field.bias

    def joined(self, low: Field, high: Field) -> Expr:
        return self[low] | self[high] << 32

    def signed(self, field: Field) -> Expr:
        return (self[field] << 64 - field.width).ashr(64 - field.width)


def find_map(r: Routine, address: Expr, form: TensorCopy) -> Map:
    """A GPU aligns a map among the parameters by where its bank starts, which ours does not."""
    found, excess = Map(r.memory(address, layout.USED_BYTES)), address % layout.ALIGNMENT
    is_parameter = (address - r.field("launch", "inputs")).ult(_MOST_PARAMETER_BYTES)
    reason = f"a tensor map lies {{}} bytes past a multiple of {layout.ALIGNMENT}"
    r.trap_unless(excess.eq(0) | is_parameter, reason, excess)
    is_set = found.pointer.load(f"<{layout.USED_BYTES} x i8>").reduce("or").ne(0)
    r.trap_unless(is_set, "a tensor map is all zeros")
    reason = f"a copy in {form.rank} dimensions was given a tensor map with {{}}"
    r.trap_unless(found[layout.RANK].eq(form.rank), reason, found[layout.RANK])
    kind, fits = "a tiled", found[layout.IS_IM2COL].eq(bool(form.offset_widths))
    if form.offset_widths:
        is_wide = form.traversal is not Traversal.IM2COL
        kind = "a wide im2col" if is_wide else "an im2col"
        fits &= found[layout.IS_WIDE].eq(is_wide)
    r.trap_unless(fits, f"this copy needs {kind} tensor map, and was given another kind")
    return found


def _check_fields(r: Routine, map: Map) -> None:
    element, interleave = map[layout.ELEMENT], map[layout.INTERLEAVE]
    r.trap_unless(element < len(Element), "a tensor map has the unknown element type {}", element)
    r.trap_unless(interleave < 3, "a tensor map has an unknown interleave")
    reason = "an interleaved tensor of padded elements is not supported"
    r.trap_unless(interleave.eq(0) | (element < Element.B4X16_P64), reason)
    is_float = (element >= Element.F16) & (element <= Element.BF16)
    reason = "a tensor map of integers asks to be filled with NaNs"
    r.trap_unless(is_float | map[layout.FILLS_NAN].eq(0), reason)
    excess = map[layout.ADDRESS[0]] % BULK_UNIT
    r.trap_unless(excess.eq(0), "a tensor starts {} bytes past a multiple of 16", excess)


def _swizzle(r: Routine, map: Map, size: Expr) -> tuple[Expr, ...]:
    """The pitch of rows of that size, and then the pattern, its atom, and whether it flips."""
    is_96, mode = map[layout.SWIZZLES_96].ne(0), map[layout.SWIZZLE]
    width = is_96.select(96, BULK_UNIT << mode)
    is_swizzled, interleave = width.ne(BULK_UNIT), map[layout.INTERLEAVE]
    reason = "a tensor map's box has rows of {} bytes, which is more than its swizzle spans"
    r.trap_unless(~is_swizzled | interleave.ne(0) | (size <= width), reason, size)
    reason = "a tensor map with a 16-byte interleave and a swizzle is not supported"
    r.trap_unless(~is_swizzled | interleave.ne(1), reason)
    r.trap_unless(width.eq(32) | (interleave < 2), "a 32-byte interleave needs a 32-byte swizzle")
    atomicity = map[layout.ATOMICITY]
    reason = "a tensor map has wide atoms, but no swizzle of 128 bytes"
    r.trap_unless(atomicity.eq(Atomicity.B16) | width.eq(128), reason)
    atom = r.listed("i64", [16, 32, 32, 64])[atomicity]
    pattern = is_96.select(32, width) - atom
    return size.max(width), pattern, atom, atomicity.eq(Atomicity.B32_FLIP_8)


@subroutine
def _rows(r: Routine, pointer: Expr, column: Expr, is_im2col: bool) -> Sequence[Expr]:
    """In an interleaved tensor, the innermost dimension counts slices of 16 or 32 bytes."""
    _check_fields(r, map := Map(pointer))
    element, interleave, size = map[layout.ELEMENT], map[layout.INTERLEAVE], map[layout.SIZES[0]]
    is_sliced, is_padded = interleave.ne(0), element >= Element.B4X16_P64
    bits = r.listed("i64", [each.bits for each in Element])[element]
    bits, step = is_sliced.select(64 << interleave, bits), is_sliced.select(map[layout.STEPS[0]], 1)
    count = (map[layout.BOX[0]] + step - 1) // step
    if is_im2col:  # where a pixel is one slice
        count, size = is_sliced.select(1, count), is_sliced.select(1, size)
        column = is_sliced.select(0, column)
    box_bits = count * is_padded.select(8, bits)
    reason = "a tensor map's box has rows of {} bytes, which is not a multiple of 16"
    r.trap_unless((box_bits % _CHUNK_BITS).eq(0), reason, box_bits >> 3)
    reason = "a box starts at element {} of a row, which is not at a multiple of 16 bytes"
    r.trap_unless((column * bits % _CHUNK_BITS).eq(0), reason, column)
    packed, slice = is_padded.select(2 * bits, BULK_UNIT), is_sliced.select(bits >> 3, BULK_UNIT)
    pitch, pattern, atom, flips = _swizzle(r, map, box_bits >> 3)
    is_f32 = element.eq(Element.F32) | element.eq(Element.F32_FTZ)
    return Rows(
        element=element,
        chunks=box_bits // _CHUNK_BITS,
        packed=packed,
        slice=slice,
        leap=is_sliced.select(slice * step, packed),
        start=(column * bits).ashr(3),
        end=size * bits >> 3,
        pitch=pitch,
        pattern=pattern,
        atom=atom,
        flips=flips,
        fill=map[layout.FILLS_NAN].ne(0).select(layout.OUT_OF_BOUNDS_NAN, 0, "i16"),
        rounds=map[layout.ROUNDS_TO_TF32].ne(0) & is_f32,
    )


def _axes(map: Map, coordinates: Sequence[Expr]) -> list[Axis]:
    """From dimension 1 on."""
    return [
        Axis(first, map[size], map.joined(*stride) * layout.STRIDE_UNIT, map[step])
        for first, size, stride, step in zip(
            coordinates[1:], layout.SIZES[1:], layout.STRIDES, layout.STEPS[1:]
        )
    ]


def _locate(map: Map, axes: Sequence[Axis], coordinates: Sequence[Expr]) -> tuple[Expr, Expr]:
    address = map.joined(*layout.ADDRESS)
    exists = address.code.const("i1", True)
    for axis, coordinate in zip(axes, coordinates, strict=True):
        address, exists = address + coordinate * axis.stride, exists & coordinate.ult(axis.size)
    return address, exists


def _tile(r: Routine, map: Map, rows: Rows, coordinates: Sequence[Expr]) -> Box:
    axes = _axes(map, coordinates)
    counts = [(map[box] + axis.step - 1) // axis.step for box, axis in zip(layout.BOX[1:], axes)]
    if len(axes) > 1:  # an interleaved box has one group of channels
        counts[-2] = map[layout.INTERLEAVE].eq(0).select(counts[-2], 1)
    total = r.const("i64", 1)
    for count in counts:
        total *= count

    def row(number: Expr) -> tuple[Expr, Expr]:
        places = []
        for axis, count in zip(axes, counts):
            index = number if axis is axes[-1] else number % count
            places.append(axis.first + index * axis.step)
            number //= count
        return _locate(map, axes, places)

    return Box(rows, total, row)


def _four_rows(r: Routine, map: Map, rows: Rows, coordinates: Sequence[Expr]) -> Box:
    height, axes = map[layout.BOX[1]], _axes(map, coordinates[:2])
    r.trap_unless(height.eq(1), "a gather or scatter needs a box of one row, not of {}", height)
    chosen = r.const("<4 x i64>", 0)
    for number, coordinate in enumerate(coordinates[1:]):
        chosen = chosen.insert(number, coordinate)
    return Box(rows, r.const("i64", 4), lambda number: _locate(map, axes, [chosen[number]]))


def _image_axes(r: Routine, map: Map, coordinates: Sequence[Expr]) -> tuple[list[Axis], Axis]:
    """The dimensions of the images and then the batch's; and that of the groups of channels.

    An interleaved tensor has its width first, and those groups just before the batch.
    """
    interleave, (*inner, batch) = map[layout.INTERLEAVE], _axes(map, coordinates)
    is_sliced, zero = interleave.ne(0), r.const("i64", 0)
    width = Axis(coordinates[0], map[layout.SIZES[0]], 8 << interleave, map[layout.STEPS[0]])

    def either(sliced: Axis, plain: Axis) -> Axis:
        return Axis(*(is_sliced.select(*pair) for pair in zip(sliced, plain)))

    groups = either(inner[-1], Axis(zero, zero + 1, zero, zero))
    return [*(either(*pair) for pair in zip([width, *inner], inner)), batch], groups


def _walk(axis: Axis, lower: Expr, upper: Expr, number: Expr) -> tuple[Expr, Expr]:
    """Where so many steps lead along an axis that wraps from `upper` to `lower`, and how often."""
    ahead, across = ((upper - start + axis.step - 1) // axis.step for start in (axis.first, lower))
    wraps, rest = number >= ahead, number - ahead
    place = wraps.select(lower + rest % across * axis.step, axis.first + number * axis.step)
    return place, wraps.select(rest // across + 1, 0)


def _pixels(
    r: Routine, map: Map, rows: Rows, coordinates: Sequence[Expr], form: TensorCopy, offsets: Expr
) -> Box:
    (*image, batch), groups = _image_axes(r, map, coordinates)
    shifts, start = [], 0
    for width in form.offset_widths:
        shifts.append(offsets.to("i64").field(start, width))
        start += width
    is_wide, is_128 = form.traversal is not Traversal.IM2COL, form.traversal is Traversal.WIDE_128
    count = pixels = r.const("i64", _WIDE_GROUPS * _WIDE_GROUP) if is_128 else map[layout.PIXELS]
    if is_wide:
        count += shifts.pop(0) * (_WIDE_GROUPS if is_128 else 1)
    bounds = []
    for axis, (low, high) in zip(image, layout.corners(len(shifts))):
        lower, upper = map.signed(low), axis.size + map.signed(high)
        inside = (axis.first < upper) & (lower < upper if is_wide else lower <= axis.first)
        r.trap_unless(inside, "an im2col copy starts outside the corners of its tensor map")
        bounds.append((lower, upper))

    def row(number: Expr) -> tuple[Expr, Expr]:
        if is_128:  # the halos come last, with a pixel of each group's in turn
            group, pixel = (number - pixels) % _WIDE_GROUPS, (number - pixels) // _WIDE_GROUPS
            number = (number < pixels).select(number, (group + 1) * _WIDE_GROUP + pixel)
        places = [axis.first for axis in image]
        for n, (limits, shift) in enumerate(zip(bounds, shifts)):
            place, number = _walk(image[n], *limits, number)
            places[n] = place + shift
        places += [batch.first + number * batch.step, groups.first]
        return _locate(map, [*image, batch, groups], places)

    return Box(rows, count, row)


def find_box(
    r: Routine, form: TensorCopy, map: Map, offsets: Expr, coordinates: Sequence[Expr]
) -> Box:
    coordinates = [each.to("i64", signed=True) for each in coordinates]
    rows = Rows(*_rows(r, map.pointer, coordinates[0], bool(form.offset_widths)))
    if form.offset_widths:
        return _pixels(r, map, rows, coordinates, form, offsets)
    return (_tile if form.traversal is Traversal.TILE else _four_rows)(r, map, rows, coordinates)
