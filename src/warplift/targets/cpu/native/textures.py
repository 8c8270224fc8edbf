"""Texture fetches: from coordinates to the taps and weights that `texels.py` takes.

Lanes go in groups that share a texture and a level, so every choice of format or mode is a branch
on a scalar. Each index is brought into range, so the texels' addresses need no other check.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import combinations, product
from typing import NamedTuple

from warplift.errors import UnsupportedError
from warplift.ir import nans, ops
from warplift.ir.ops import Detail, Geometry, Sampling
from warplift.ir.textures import grouped
from warplift.ir.types import F16
from warplift.numerics.texture_descriptor import FACES, STEPS, AddressMode
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.native import texels
from warplift.targets.cpu.native.builder import Expr, vector_of
from warplift.targets.cpu.native.routine import (
    Routine,
    Row,
    per_lane,
    per_warp,
    row_offsets,
    subroutine,
)
from warplift.targets.cpu.native.texels import (
    ADDRESSES,
    FLOATS,
    GROUP,
    MOST_FOOTPRINTS,
    WORDS,
    Vectors,
    floor,
    magnitude,
    whole,
)
from warplift.targets.cpu.native.texture_records import Fields, find

Operands = dict[str, list[Expr]]  # as `grouped` names them, for one group of lanes
_FARTHEST = 2.0**30  # in texels
_EXTENTS = ("width", "height", "slices")


# Coordinates


def _limited(x: Expr, limit: float) -> Expr:
    """A NaN becomes 0."""
    return (magnitude(x) <= limit).select(
        x, (x > 0).select(limit, (x < 0).select(-limit, 0, "float"))
    )


def _half_up(product: Expr) -> Expr:
    return product + STEPS // 2 >> 8


class _Axis(NamedTuple):
    """Two neighbouring texels. One in the border has the index -1."""

    low: Expr
    high: Expr
    fraction: Expr  # the weight of the high one, in 256ths


@subroutine
def _locate(
    r: Routine, x: Expr, offset: Expr, size: Expr, mode: Expr, scales: Expr, between: Expr
) -> Sequence[Expr]:
    """An `_Axis`. Unless it looks `between` texels, only the low one counts."""
    x = _limited(x * scales.select(size.to("float", True), 1), _FARTHEST)
    start = floor(x)
    halves = whole(floor(x * (2 * STEPS)) - start * (2 * STEPS))  # exact, unlike x - start
    steps = between.select((halves + 1 >> 1) - STEPS // 2, 0)
    first, fraction = whole(start) + offset + steps.ashr(8), r.variable(steps & STEPS - 1)
    low, high = r.variable(first), r.variable(first + 1)
    inside = first.ult(size - 1)
    with r.when(texels.any_lane(~inside)):
        with r.when(mode.eq(int(AddressMode.CLAMP))):
            fraction.set(inside.select(fraction.get(), 0))
            for index in (low, high):
                index.set(index.get().max(0).min(size - 1))
        with r.when(mode.eq(int(AddressMode.BORDER))):
            for index in (low, high):
                index.set(index.get().ult(size).select(index.get(), -1))
        mirrors = mode.eq(int(AddressMode.MIRROR))
        with r.when(mirrors | mode.eq(int(AddressMode.WRAP))):
            period = size << mirrors.to("i32")
            turns = whole(floor(first.to("double", True) / period.to("double", True)))
            rest = first - turns * period
            for index, place in ((low, rest), (high, (rest + 1).eq(period).select(0, rest + 1))):
                index.set((place < size).select(place, period - 1 - place))
    return low.get(), high.get(), fraction.get()


def _larger(x: Expr, y: Expr) -> Expr:
    return (x > y).select(x, y)


def _onto_cube(direction: Sequence[Expr]) -> list[Expr]:
    """As ptxas's code does before a fetch: it multiplies by a reciprocal."""
    scale = 1 / reduce(_larger, map(magnitude, direction))
    return [x * scale for x in direction]


def _face_of(direction: Sequence[Expr]) -> Expr:
    """A tie goes to z, and then to y."""
    (x, y, z), sizes = direction, [magnitude(each) for each in direction]
    on_z, on_y = sizes[2] >= _larger(sizes[0], sizes[1]), sizes[1] >= sizes[0]
    negative = on_z.select(z, on_y.select(y, x)) < 0
    return on_z.select(4, on_y.select(2, 0)) + negative.to("i32")


def _on_face(face: Expr, direction: Sequence[Expr]) -> tuple[Expr, Expr, Expr]:
    """The direction as s, t and m: two axes of a face, and the distance out to it."""
    (x, y, z), on_x, on_y = direction, face < 2, (face >> 1).eq(1)
    s = on_x.select(face.eq(0).select(-z, z), face.eq(5).select(-x, x))
    t = on_y.select(face.eq(2).select(z, -z), -y)
    return s, t, magnitude(on_x.select(x, on_y.select(y, z)))


def _flatten_cube(given: Operands) -> None:
    """Turns directions into normalized coordinates on a `face`, and gradients into theirs."""
    direction = given["coordinates"]
    face = _face_of(scaled := _onto_cube(direction))
    place = [(x + 1) * 0.5 for x in _on_face(face, scaled)[:2]]
    for name in ("dx", "dy") if given["dx"] else ():
        s, t, m = _on_face(face, [x + step for x, step in zip(direction, given[name])])
        given[name] = [(x / m + 1) * 0.5 - start for x, start in zip((s, t), place)]
    given["coordinates"], given["face"] = place, [face]


def _signed_field(x: Expr, start: int, bits: int) -> Expr:
    return (x << 32 - start - bits).ashr(32 - bits)


def _prepare(r: Routine, form: ops.Fetch, given: Operands) -> None:
    """Leaves two or three coordinates, each with an offset."""
    zero, offsets = r.const(WORDS, 0), given["offsets"]
    if form.geometry.is_cube:
        _flatten_cube(given)
    bits = 4 if form.sampling.gathered is None else 6
    given["offsets"] = [_signed_field(x, 0, bits) for x in offsets]
    if form.geometry.axes == 1:
        # A line is a plane at y = 0. ptxas lets its offset run on into that of y.
        is_plane = form.geometry is Geometry.LINE and form.sampling is Sampling.FILTER
        given["coordinates"].append(r.const(given["coordinates"][0].type, 0))
        given["offsets"] += [_signed_field(x, 4, 4) if is_plane else zero for x in offsets]
    given["offsets"] = given["offsets"] or [zero] * len(given["coordinates"])


# Levels of detail, in 256ths


def _length(gradient: Sequence[Expr]) -> Expr:
    """The hardware's estimate: the largest component, 11/32 of the next, and 1/4 of the third."""
    sizes = [magnitude(x) for x in gradient]
    for one, other in combinations(range(len(sizes)), 2):  # sorts them
        x, y = sizes[one], sizes[other]
        sizes[one], sizes[other] = _larger(x, y), (x > y).select(y, x)
    return reduce(Expr.__add__, (x * share for x, share in zip(sizes, (1, 11 / 32, 1 / 4))))


def _log2(x: Expr) -> Expr:
    """Within 2^-12, for a positive number."""
    bits = x.cast("i32")
    mantissa = (bits & (1 << 23) - 1 | 127 << 23).cast("float")
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = ((square * (1 / 7) + 1 / 5) * square + 1 / 3) * square + 1
    return ((bits >> 23) - 127).to("float", True) + series * ratio * 2.885390082  # 2 / ln 2


def _level_from_gradients(record: Fields, given: Operands) -> Expr:
    """That of the longest of a quad's sides and, shortened, its diagonals."""
    sizes = [record.level(0)[name].to("float", True) for name in _EXTENTS]
    dx, dy = ([x * size for x, size in zip(given[name], sizes)] for name in ("dx", "dy"))
    diagonals = [x + y for x, y in zip(dx, dy)], [x - y for x, y in zip(dx, dy)]
    lengths = _length(dx), _length(dy), *(_length(each) * (11 / 16) for each in diagonals)
    return _log2(
        reduce(lambda most, x: _larger(x, most), lengths, record.pointer.code.const(FLOATS, 0))
    )


def _detail(r: Routine, form: ops.Fetch, record: Fields, given: Operands) -> Expr:
    if form.sampling is Sampling.TEXEL:
        (level,) = given["level"] or [r.const(WORDS, 0)]
        return level.umin(record["level_count"] - 1) * STEPS
    steps = r.const(WORDS, 0)
    if form.detail is not Detail.BASE:
        (level,) = given["level"] or [_level_from_gradients(record, given)]
        isotropic = (record["anisotropy"] <= 1) | record["mipmapped"].eq(0)
        isotropic |= ~texels.any_lane(level.ne(ops.BASE_LEVEL))
        r.trap_unless(isotropic, "anisotropic filtering of a mipmap is not supported")
        steps = whole(_limited(level, 256) * STEPS) + record["level_bias"]
    steps = steps.max(record["least_level"]).min(record["greatest_level"])
    blends = record["linear_levels"].ne(0) & (form.sampling is Sampling.FILTER)
    return blends.select(steps, steps + STEPS // 2 & -STEPS)


# Taps


def _slice_start(level: Fields, number: Expr) -> Expr:
    return level["address"] + number.to("i64") * level["slice_pitch"]


def _layer(form: ops.Fetch, level: Fields, given: Operands) -> Expr:
    """The slice of a texture with no third axis. A layer that is out of range is the last."""
    slices, faces = level["slices"], FACES if form.geometry.is_cube else 1
    parts = [layer.umin((slices // faces).max(1) - 1) * faces for layer in given["layer"]]
    parts += given.get("face", [])
    return reduce(Expr.__add__, parts).umin(slices - 1) if parts else slices.code.const(WORDS, 0)


def _addresses(
    record: Fields, level: Fields, xs: Sequence[Expr], ys: Sequence[Expr], z: Expr, outside: str
) -> list[Expr]:
    """Along x, and then y. `outside` names the texel that a negative index stands for."""
    start, other = _slice_start(level, z), record.address(outside).to("i64")
    columns = [(x, x.to("i64") << record["size_shift"].to("i64")) for x in xs]
    rows = [(y | z, start + y.to("i64") * level["row_pitch"]) for y in ys]
    return [((x | y) < 0).select(other, row + at) for (y, row), (x, at) in product(rows, columns)]


def _axes(
    r: Routine, form: ops.Fetch, record: Fields, level: Fields, given: Operands, between: Expr
) -> list[_Axis]:
    scales = record["normalized"].ne(0) | form.geometry.is_cube
    keeps_to_face = ~between & record["mipmapped"].eq(0) & form.geometry.is_cube
    axes = []
    for n, (x, offset) in enumerate(zip(given["coordinates"], given["offsets"])):
        mode = keeps_to_face.select(int(AddressMode.CLAMP), record["address_modes", n])
        if n and form.geometry is Geometry.LINES:
            axes.append(_Axis(offset, offset, offset))  # which is 0
        else:
            axes.append(_Axis(*_locate(r, x, offset, level[_EXTENTS[n]], mode, scales, between)))
    return axes


def _weights(share: Expr, a: Expr, b: Expr) -> list[Expr]:
    """Splits a share along x, and each side along y."""
    right = _half_up(share * a)
    left = share - right
    low_left, high_right = _half_up(left * (STEPS - b)), _half_up(right * b)
    return [low_left, right - high_right, left - low_left, high_right]


def _read_texel(
    r: Routine, form: ops.Fetch, record: Fields, number: Expr, given: Operands, to: Expr
) -> Expr:
    """Gives the lanes whose texel is outside."""
    level, tap = record.level(number), Vectors.new(r, 1, ADDRESSES)
    moved = (x + offset for x, offset in zip(given["coordinates"], given["offsets"]))
    x, y, *z = (at.ult(level[name]).select(at, -1) for at, name in zip(moved, _EXTENTS))
    (slice_,) = z or [_layer(form, level, given)]
    (tap[0],) = _addresses(record, level, [x], [y], slice_, "zeros")
    texels.read(r, record.pointer, tap.pointer, to)
    return (x | y | slice_) < 0


def _gather(
    r: Routine, form: ops.Fetch, record: Fields, number: Expr, given: Operands, to: Expr
) -> None:
    level, taps = record.level(number), Vectors.new(r, 4, ADDRESSES)
    x, y, *_ = _axes(r, form, record, level, given, r.const("i1", 1))
    found = _addresses(record, level, x[:2], y[:2], _layer(form, level, given), "border")
    for tap, addresses in enumerate(found):
        taps[tap] = addresses
    texels.gather(r, record.pointer, taps.pointer, r.const("i32", form.sampling.gathered or 0), to)


class _Footprints:
    """Collects the taps of a filtered fetch, a level at a time."""

    def __init__(self, r: Routine, record: Fields) -> None:
        self._r, self._record = r, record
        self.taps = Vectors.new(r, 4 * MOST_FOOTPRINTS, ADDRESSES)
        self.weights = Vectors.new(r, 4 * MOST_FOOTPRINTS)
        self.count = r.variable(r.const("i32", 0))

    def add(self, level: Fields, x: _Axis, y: _Axis, slice_: Expr, share: Expr) -> None:
        first = 4 * self.count.get()
        found = _addresses(self._record, level, x[:2], y[:2], slice_, "border")
        for n, weight in enumerate(_weights(share, x.fraction, y.fraction)):
            self.taps[first + n], self.weights[first + n] = found[n], weight
        self.count.set(self.count.get() + 1)

    def add_slices(self, level: Fields, x: _Axis, y: _Axis, z: _Axis, share: Expr) -> None:
        near = _half_up(share * (STEPS - z.fraction))
        with self._r.loop(2) as side:
            is_far = side.eq(1)
            self.add(level, x, y, is_far.select(z.high, z.low), is_far.select(share - near, near))


def _filter(
    r: Routine,
    form: ops.Fetch,
    record: Fields,
    first: Expr,
    detail: Expr,
    given: Operands,
    to: Expr,
) -> None:
    """`first` is the lower level. The fraction of the `detail` is the weight of the next."""
    upper, linear = detail & STEPS - 1, record["linear"].ne(0)
    two_levels = texels.any_lane(upper.ne(0)) & (first + 1 < record["level_count"])
    blends, footprints = linear | record["linear_levels"].ne(0), _Footprints(r, record)
    with r.loop(first + 1 + two_levels.to("i32"), first) as number:
        level, share = record.level(number), number.eq(first).select(STEPS - upper, upper)
        x, y, *z = _axes(r, form, record, level, given, linear)
        slice_ = z[0].low if z else _layer(form, level, given)
        with r.either(blends) as (several, one):
            with several:
                if z:
                    footprints.add_slices(level, x, y, z[0], share)
                else:
                    footprints.add(level, x, y, slice_, share)
            with one:
                (footprints.taps[0],) = _addresses(record, level, x[:1], y[:1], slice_, "border")
    taps, weights = footprints.taps.pointer, footprints.weights.pointer
    with r.either(blends) as (several, one):
        with several:
            texels.blend(r, record.pointer, taps, weights, footprints.count.get(), to)
        with one:
            texels.read(r, record.pointer, taps, to)


# Ops


def _group_operands(form: ops.Fetch, rows: Expr, start: Expr) -> Operands:
    types = form.operand_types
    vectors = []
    for type, offset in zip(types, row_offsets(types)):
        element = "float" if type.kind == "float" else type.name
        vectors.append((rows + offset + start * type.size).load(vector_of(element, GROUP)))
    return grouped(form, vectors)


@subroutine
def _fetch_rows(r: Routine, form: ops.Fetch, rows: Expr, components: Expr) -> None:
    """Fills four rows of words, from the rows of the operands."""
    waiting, fetched = r.variable(r.lanes), Vectors.new(r, 4)
    with r.repeat(lambda: waiting.get().ne(0)):
        r.lane = r.intrinsic("cttz", "i32", waiting.get(), r.const("i1", 1))
        start, leader = r.lane & -GROUP, r.lane & GROUP - 1
        given = _group_operands(form, rows, start)
        handles = given["handle"][0].to("i32")
        record = find(r, handle := Row(rows, "i64").at(r.lane).to("i32"), "texture")
        _prepare(r, form, given)
        detail = _detail(r, form, record, given)
        level = detail[leader] >> 8
        chosen = (waiting.get() >> start & r.listed("i32", [1 << n for n in range(GROUP)])).ne(0)
        chosen &= handles.eq(handle) & (detail >> 8).eq(level)
        if form.sampling is Sampling.FILTER:
            _filter(r, form, record, level, detail, given, fetched.pointer)
        elif form.sampling is Sampling.TEXEL:
            outside = _read_texel(r, form, record, level, given, fetched.pointer)
            if form.detail is Detail.LEVEL:
                reason = "what integer coordinates outside a given level read is not known"
                r.trap_unless(~texels.any_lane(outside & chosen), reason)
        else:
            _gather(r, form, record, level, given, fetched.pointer)
        for n in range(4):
            place = components + 4 * (LANES * n + start)
            place.store(chosen.select(fetched[n], place.load(WORDS)))
        waiting.set(waiting.get() & ~(chosen.cast(f"i{GROUP}").to("i32") << start))


@per_warp(ops.TEXTURE_FETCH, whole=False)
def _fetch(r: Routine, form: ops.Fetch, operands: list[Row], results: list[Row]) -> None:
    if form.multisample:
        raise UnsupportedError("the CPU cannot run fetches from multisampled textures")
    components = r.scratch(4 * 4 * LANES)
    plain = ops.Fetch(*form[:3], offset=form.offset)  # fetches that differ in no more share code
    _fetch_rows(r, plain, operands[0].pointer, components)
    for row, n in zip(results, form.components):
        words = Row(components + 4 * LANES * n, "i32").load()
        if form.element is F16:
            single = words.cast("float")
            words = single.eq(single).select(single.to("half").cast("i16"), nans.canonical(F16))
        row.store(words.cast(row.type))
    if form.residency:  # no texture is sparse
        results[-1].store(r.const(vector_of("i1", LANES), 1))


@per_lane(ops.TEXTURE_EXTENT)
def _extent(r: Routine, extent: ops.Extent, handle: Expr, number: Expr) -> Expr:
    record = find(r, handle, "texture", "surface")
    r.trap_unless(number.ult(record["level_count"]), "its texture has no level {}", number)
    size = record.level(number)[dict(zip(ops.Extent, _EXTENTS))[extent]]
    return record["cube"].ne(0).select(size // FACES, size) if extent is ops.Extent.DEPTH else size


@per_lane(ops.TEXTURE_SETTING)
def _setting(r: Routine, setting: ops.Setting, handle: Expr) -> Expr:
    record = find(r, handle, "texture")
    return {
        ops.Setting.LAYERS: record["layers"],
        ops.Setting.LEVELS: record["level_count"] * record["mipmapped"],
        ops.Setting.SAMPLES: r.const("i32", 0),  # only graphics makes multisampled textures
        ops.Setting.NORMALIZED: record["normalized"],
        ops.Setting.FILTER: record["linear"],
    }[setting]
