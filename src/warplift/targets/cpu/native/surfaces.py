"""Loads, stores and reductions on surfaces."""

from collections.abc import Sequence

from warplift.ir import ops
from warplift.ir.ops import Boundary, Geometry, Operation
from warplift.numerics.texture_descriptor import Kind
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Routine, per_lane
from warplift.targets.cpu.native.texture_records import Fields, find

_Form = ops.SurfaceLoad | ops.SurfaceStore | ops.SurfaceReduction
_LARGEST_HALF, _HALF_INFINITY = 0x7BFF, 0x7C00


def _coordinates(r: Routine, geometry: Geometry, place: Sequence[Expr]) -> list[Expr]:
    """x, y and the slice."""
    layer, coordinates = place[: geometry.is_layered], place[geometry.is_layered :]
    padded = [*coordinates[: geometry.axes], *[r.const("i32", 0)] * (3 - geometry.axes)]
    return [*padded[:2], *(layer or padded[2:])]


def _locate(
    r: Routine, form: _Form, record: Fields, place: Sequence[Expr], size: Expr, in_texels: bool
) -> tuple[Expr, Expr]:
    """Where so many bytes are, and whether the access is to be made."""
    (x, y, z), level = _coordinates(r, form.geometry, place), record.level(0)
    shift, size = record["size_shift"].to("i64"), size.to("i64")
    start = x.to("i64", True) << shift if in_texels else x.to("i64", True)
    r.trap_unless((start & size - 1).eq(0), "misaligned surface access, at byte {} of a row", x)
    last = (level["width"].to("i64") << shift) - size & -size
    if form.boundary is Boundary.CLAMP:
        start, y = start.min(last).max(0), y.min(level["height"] - 1).max(0)
        z = (z if form.geometry.is_layered else z.max(0)).umin(level["slices"] - 1)
    tests = {
        "x": (x, (start >= 0) & (start <= last)),
        "y": (y, y.ult(level["height"])),
        "layer" if form.geometry.is_layered else "z": (z, z.ult(level["slices"])),
    }
    inside = r.const("i1", 1)
    for name, (shown, fits) in tests.items():
        if form.boundary is Boundary.TRAP:
            r.trap_unless(fits, f"out-of-bounds surface access, with {name} = {{:#x}}", shown)
        inside &= fits
    row = y.to("i64") * level["row_pitch"] + z.to("i64") * level["slice_pitch"]
    return (level["address"] + row + start).to("ptr"), inside


@per_lane(ops.SURFACE_LOAD)
def _load(r: Routine, form: ops.SurfaceLoad, handle: Expr, *place: Expr) -> list[Expr]:
    record = find(r, handle, "surface")
    pointer, inside = _locate(r, form, record, place, r.const("i32", form.size), False)
    pointer = inside.select(pointer, record.address("zeros"))
    return [(pointer + 4 * n).load(type.name) for n, type in enumerate(form.result_types)]


@per_lane(ops.SURFACE_STORE)
def _store(r: Routine, form: ops.SurfaceStore, handle: Expr, *operands: Expr) -> None:
    record, words = find(r, handle, "surface"), operands[-max(form.size // 4, 1) :]
    size = 1 << record["size_shift"] if form.formatted else r.const("i32", form.size)
    pointer, inside = _locate(r, form, record, operands, size, form.formatted)
    with r.when(inside):
        if form.formatted:
            _store_channels(r, record, pointer, words)
        else:
            for n, word in enumerate(words):
                (pointer + 4 * n).store(word)


def _store_channels(r: Routine, record: Fields, pointer: Expr, words: Sequence[Expr]) -> None:
    """A channel that is given no word becomes 0."""
    bits = record["bits"]
    with r.loop(record["channels"]) as channel:
        word = r.const("i32", 0)
        for n, given in enumerate(words):
            word = channel.eq(n).select(given, word)
        code = _encoded(word, record["kind"], bits)
        for size in (1, 2, 4):
            with r.when(bits.eq(8 * size)):
                (pointer + channel * size).store(code.to(f"i{8 * size}"))


def _encoded(word: Expr, kind: Expr, bits: Expr) -> Expr:
    """Integers saturate."""
    largest = -1 >> 32 - bits
    signed = word.min(largest >> 1).max(~(largest >> 1))
    integer = kind.eq(int(Kind.SIGNED)).select(signed, word.umin(largest))
    real = bits.eq(16).select(_half_toward_zero(word), word)
    return kind.eq(int(Kind.FLOAT)).select(real, integer)


def _half_toward_zero(word: Expr) -> Expr:
    """A NaN keeps the top of its payload."""
    exponent, fraction = word.field(23, 8), word.field(0, 23)
    normal = ((exponent - 112 << 10) | fraction >> 13).min(_LARGEST_HALF)
    subnormal = (fraction | 1 << 23) >> (126 - exponent).umin(31)
    special = _HALF_INFINITY | (fraction >> 13).max(fraction.ne(0).to("i32"))
    finite = (exponent > 112).select(normal, subnormal)
    return word >> 16 & 0x8000 | exponent.eq(0xFF).select(special, finite)


@per_lane(ops.SURFACE_REDUCE)
def _reduce(r: Routine, form: ops.SurfaceReduction, handle: Expr, *operands: Expr) -> None:
    record, size = find(r, handle, "surface"), r.const("i32", form.type.size)
    if form.formatted:
        texel = 1 << record["size_shift"]
        r.trap_unless(texel.eq(size), "it reduces texels of {} bytes by another size", texel)
    pointer, inside = _locate(r, form, record, operands, size, form.formatted)

    def update(operation: Operation, wanted: Expr) -> None:
        name = operation.removeprefix("s")  # LLVM's min and max are signed
        with r.when(wanted):
            r.let(operands[-1].type, f"atomicrmw {name} {pointer}, {operands[-1]} monotonic")

    if form.formatted and form.operation[1:] in ("min", "max"):
        signed = record["kind"].eq(int(Kind.SIGNED))
        update(Operation.of(form.operation[1:], True), inside & signed)
        update(Operation.of(form.operation[1:], False), inside & ~signed)
    else:
        update(form.operation, inside)


@per_lane(ops.SURFACE_LAYERS)
def _layers(r: Routine, _: None, handle: Expr) -> Expr:
    return find(r, handle, "surface")["layers"]
