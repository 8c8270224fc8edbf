"""Textures and surfaces."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

from warplift.frontends.sass.banks import read_bank
from warplift.frontends.sass.operands import Operands, join_words
from warplift.frontends.sass.semantics.external import ExternalCall, external
from warplift.frontends.sass.semantics.memory import stored_value
from warplift.frontends.sass.semantics.packed import join_lanes
from warplift.frontends.sass.semantics.quads import spread_from
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import UR, ZERO_REGISTERS, Operand, R, Refusal
from warplift.ir import ops
from warplift.ir.builder import Builder, float_const
from warplift.ir.core import ZERO, Value
from warplift.ir.ops import Boundary, Detail, Geometry, Operation, Sampling, Scope
from warplift.ir.textures import emit_fetch
from warplift.ir.types import F16, F32, I16, I32, I64, VOID

_GEOMETRIES = {
    "1D": Geometry.LINE,
    "2D": Geometry.PLANE,
    "3D": Geometry.VOLUME,
    "CUBE": Geometry.CUBE,
    "ARRAY_CUBE": Geometry.CUBES,
    **dict.fromkeys(("ARRAY_1D", "1D_ARRAY"), Geometry.LINES),
    **dict.fromkeys(("ARRAY_2D", "2D_ARRAY"), Geometry.PLANES),
}
_BASE_LEVEL = float_const(F32, ops.BASE_LEVEL)
_STACK_POINTER, _FIRST_RESULT = R + 1, R + 4


# Operands


def _registers_from(i: Operands, first: Operand | None) -> Iterator[Value]:
    """Yields the registers from `first` up, or zeros if it is RZ or nvdisasm left it out."""
    if first and first.number not in ZERO_REGISTERS:
        yield from map(i.register, range(first.number, ZERO_REGISTERS[0]))
        raise Refusal("its operands do not fit the registers")
    while True:
        yield ZERO


def _take_register(i: Operands, index: int) -> Operand | None:
    is_per_lane = i.kind(index) == "register" and i.operands[index].number < UR
    return i.remove_plain(index) if is_per_lane else None


def _take_mask(i: Operands) -> int:
    """An optional last operand, with a bit for each component that is wanted."""
    return i.remove(len(i.operands) - 1).number if i.operands[-1].kind == "integer" else 0xF


def _take_handle(i: Operands, index: int) -> Value:
    """A handle that all lanes share: a word of a constant bank, or from sm_90 a register."""
    if i.kind(index) == "integer":
        bank, word = i.remove(index).number, i.remove(index).number
        handle = read_bank(i.thread, bank, 4 * word, ZERO, I32)
    else:
        handle = i.integer(index)  # the next register is zero: an object brings its own sampler
        i.remove(index)
        if i.kind(index) == "integer" and i.remove(index).number:
            raise Refusal("an offset from its handle is not known")
    if handle.op is ops.CONST:  # it lies after the parameters, where the driver would put it
        raise Refusal("its handle is a reference that the driver binds, not an object")
    return _object(i.b, handle)


def _object(b: Builder, word: Value) -> Value:
    """The hardware reads only an object's low word."""
    return word.args[0] if word.op is ops.TRUNC else b.resize(word, I64)


def _take_geometry(i: Operands) -> tuple[Geometry, int]:
    """The last operands: the geometry, and the mask of the components that are wanted."""
    mask, name = _take_mask(i), i.remove(len(i.operands) - 1).text
    if name not in _GEOMETRIES:
        raise Refusal(f"the geometry {name} is not known")
    return _GEOMETRIES[name], mask


def _offsets(b: Builder, word: Value, count: int, stride: int = 4, bits: int = 4) -> list[Value]:
    return [b.ashr(b.shl(word, 32 - bits - stride * n), 32 - bits) for n in range(count)]


def _direction(coordinates: list[Value]) -> list[Value]:
    """ptxas scales a direction onto the cube. The op does that too, and would round it twice."""
    if any(x.op is not ops.FMUL for x in coordinates):
        return coordinates
    for scale in coordinates[0].args:
        if scale.op is ops.APPROX and all(scale in x.args for x in coordinates):
            return [x.args[x.args[0] is scale] for x in coordinates]
    return coordinates


# Textures


def _write_components(i: Operands, components: Sequence[Value]) -> None:
    """Writes two to the second operand, and the rest to the first."""
    for index, pair in ((1, components[:2]), (0, components[2:])):
        words = [i.b.bits(component) for component in pair]
        if not words:
            i.operand(index, "register")
        elif words[0].type is I16 or len(words) == 1:
            i.write(index, join_lanes(i.b, words))
        else:
            i.write(index, i.b.pack(*words))


class _Fetch:
    """What every kind of texture fetch has: results, a geometry, sources and a handle."""

    def __init__(self, i: Operands, sampling: Sampling) -> None:
        if i.thread.kernel.cubin.separate_samplers:
            raise Refusal("a sampler apart from its texture is not supported")
        self._i = i
        i.has("NODEP")  # only says that helper lanes need no result
        self._missing = i.optional_outputs(0, most=1)
        geometry, mask = _take_geometry(i)
        self.first = _registers_from(i, _take_register(i, 2))
        self.second = _registers_from(i, _take_register(i, 2))
        self.handle = None if i.has("B") else _take_handle(i, 2)
        if halves := i.has("F16"):
            i.require("RN")
        self.form = ops.Fetch(
            geometry, sampling, Detail.BASE, mask, F16 if halves else I32,
            offset=i.has("AOFFI"), residency=bool(self._missing),
        )  # fmt: skip
        if geometry.is_cube and (self.form.offset or sampling is Sampling.TEXEL):
            raise Refusal("a cube takes no offsets, and no integer coordinates")

    def words(self, coordinates: int, others: int) -> Iterator[Value]:
        """The two sources hold one kind each, or with .SCR half of all the words each."""
        if self._i.has("SCR"):
            coordinates, others = (coordinates + others + 1) // 2, (coordinates + others) // 2
        return iter([*islice(self.first, coordinates), *islice(self.second, others)])

    def finish(self, form: ops.Fetch, groups: dict[str, list[Value]]) -> None:
        results = emit_fetch(self._i.b, form, **groups)
        for predicate in self._missing:
            self._i.write(predicate, self._i.b.not_(results.pop()))
        _write_components(self._i, results)


def _sample(i: Operands, sampling: Sampling, level: Value | bool) -> None:
    """`level` is the level of detail, or whether a register holds it."""
    b, fetch, type = i.b, _Fetch(i, sampling), I32 if sampling is Sampling.TEXEL else F32
    form = fetch.form._replace(multisample=type is I32 and i.has("MS"), compares=i.has("DC"))
    geometry = form.geometry
    others = [fetch.handle is None, level is True, form.offset, form.multisample, form.compares]
    words = fetch.words(geometry.is_layered + geometry.axes, sum(others))
    groups = {"layer": list(islice(words, geometry.is_layered))}
    coordinates = [b.cast(word, type) for word in islice(words, geometry.axes)]
    groups["coordinates"] = _direction(coordinates) if geometry.is_cube else coordinates
    if i.opcode == "TEX" and level is False and i.has("NDV"):
        form, spread = (
            form._replace(detail=Detail.GRADIENTS),
            map(spread_from, groups["coordinates"]),
        )
        groups["coordinates"], groups["dx"], groups["dy"] = map(list, zip(*spread))
    groups["handle"] = [fetch.handle or _object(b, next(words))]
    level = b.cast(next(words), type) if level is True else level
    if isinstance(level, Value) and level is not _BASE_LEVEL:
        form, groups["level"] = form._replace(detail=Detail.LEVEL), [level]
    if form.offset:
        layout = (8, 6) if i.opcode == "TLD4" else (4, 4)
        groups["offsets"] = _offsets(b, next(words), geometry.axes, *layout)
    groups["sample"] = list(islice(words, form.multisample))
    groups["depth"] = list(islice(words, form.compares))
    fetch.finish(form, groups)


@semantics("TEX", needs_branch=True)
def sample_texture(i: Operands) -> None:
    _sample(i, Sampling.FILTER, float_const(F32, 0) if i.has("LZ") else i.has("LL"))


@semantics("TLD", needs_branch=True)
def load_texel(i: Operands) -> None:
    if i.has("CL"):  # PTX clamps a level that it is given
        _sample(i, Sampling.TEXEL, ZERO if i.has("LZ") else i.choice({"LL": True}))
    else:
        i.require("LZ")
        _sample(i, Sampling.TEXEL, False)


@semantics("TLD4", needs_branch=True)
def gather_texels(i: Operands) -> None:
    # The component comes first: a second .B says that the handle is in a register.
    _sample(i, i.choice({name: Sampling("gather." + name.lower()) for name in "RGBA"}), False)


@semantics("TXD", needs_branch=True)
def sample_by_gradients(i: Operands) -> None:
    b, fetch = i.b, _Fetch(i, Sampling.FILTER)
    form = fetch.form._replace(detail=Detail.GRADIENTS)
    axes, layered = form.geometry.axes, form.geometry.is_layered
    if axes > 2:
        raise Refusal("gradients in three dimensions are not known")
    groups = {"handle": [fetch.handle or _object(b, next(fetch.first))]}
    groups["coordinates"] = list(islice(fetch.first, axes))
    last = next(fetch.first) if layered or form.offset else ZERO  # the layer, below the offsets
    gradients = list(islice(fetch.second, 2 * axes))
    groups["layer"] = [b.and_(last, 0xFFFF)] * layered
    groups["dx"], groups["dy"] = gradients[0::2], gradients[1::2]
    groups["offsets"] = _offsets(b, b.lshr(last, 16), axes * form.offset)
    fetch.finish(form, groups)


# From sm_90 the driver supplies the gradient fetches for which there is no instruction.
_GRADIENT_CALLS = {
    f"__cuda_syscall_tex_grad{'_pred' * residency}_{geometry}_v4_{result}_f32"
    f"{'_offset' * offset}{'_depth_compare' * compares}": ops.Fetch(
        geometry, Sampling.FILTER, Detail.GRADIENTS, 0xF, F16 if result == "f16" else I32,
        offset, compares, residency=residency,
    )
    for geometry, result in product(Geometry, ("u32", "s32", "f32", "f16"))
    for residency, offset, compares in product((False, True), repeat=3)
    if not (offset and geometry.is_cube)
}  # fmt: skip


@external(*_GRADIENT_CALLS)
def sample_by_driver(call: ExternalCall) -> None:
    """Each vector has four words. The first two are in registers, and the others on the stack."""
    b, thread, form = call.b, call.thread, _GRADIENT_CALLS[call.name]
    handle, depth, _, *words = call.arguments(I64, *[I32] * 10)
    axes, layered = form.geometry.axes, form.geometry.is_layered
    stack = b.offset(thread.frame(), thread.read(_STACK_POINTER))
    results = emit_fetch(
        b,
        form,
        handle=[handle],
        layer=words[:layered],
        coordinates=words[layered : layered + axes],
        dx=words[4 : 4 + axes],
        dy=[b.load(I32, b.offset(stack, 4 * n)) for n in range(axes)],
        offsets=[b.load(I32, b.offset(stack, 16 + 4 * n)) for n in range(axes * form.offset)],
        depth=[depth] * form.compares,
    )
    if form.residency:
        thread.write(_FIRST_RESULT, b.resize(results.pop(), I32))
    if form.element is F16:
        results = [join_lanes(b, [*map(b.bits, results[n : n + 2])]) for n in (0, 2)]
    for register, word in enumerate(results, _FIRST_RESULT + 1):
        thread.write(register, word)


@semantics("TXQ", needs_branch=True)
def query_size(i: Operands) -> None:
    mask, words = _take_mask(i), _registers_from(i, _take_register(i, 2))
    if i.remove(2).text != "TEX_HEADER_DIMENSION" or mask > 7:
        raise Refusal("PTX can ask only for a width, a height or a depth in this way")
    handle = _object(i.b, next(words)) if i.has("B") else _take_handle(i, 2)
    level, wanted = next(words), (each for n, each in enumerate(ops.Extent) if mask >> n & 1)
    _write_components(i, [i.b.emit(ops.TEXTURE_EXTENT, I32, handle, level, attr=x) for x in wanted])


# Surfaces

_BOUNDARIES = Boundary.spelled(TRAP="trap", IGN="zero")
_SCOPES = Scope.spelled(CTA="block", SM="block", GPU="device", SYS="system")
# The bytes that move, and whether a narrow load is signed.
_SIZES = {
    "U8": (1, False), "S8": (1, True), "U16": (2, False), "S16": (2, True),
    "64": (8, False), "128": (16, False),
}  # fmt: skip
_FORMATTED_SIZES = {"R": 4, "RG": 8, "RGBA": 16}
_REDUCTIONS = {name.upper(): name for name in ("add", "min", "max", "and", "or")}
_REDUCED_TYPES = {name: name for name in ("S32", "U64", "S64", "SD32", "SD64")}


def _surface(i: Operands, index: int) -> tuple[Geometry, Boundary, list[Value]]:
    """Also gives the object, which is the third operand, and the place, which is `index`."""
    geometry, place = i.choice(_GEOMETRIES), i.operand(index, "memory")
    if len(place.terms) != 1 or place.number or geometry.is_cube:
        raise Refusal("its coordinates are not in one group of registers")
    words = _registers_from(i, place.terms[0])
    coordinates, layer = list(islice(words, geometry.axes)), islice(words, geometry.is_layered)
    operands = [_take_handle(i, 2), *layer, *coordinates]
    return geometry, i.choice(_BOUNDARIES, Boundary.CLAMP), operands


def _caching(i: Operands) -> tuple[Scope, bool]:
    i.require("STRONG")
    return i.choice(_SCOPES), i.has("EF")


@semantics("SULD", needs_branch=True)
def load_surface(i: Operands) -> None:
    i.require("D", "BA")
    b, (size, signed) = i.b, i.choice(_SIZES, (4, False))
    geometry, boundary, place = _surface(i, 1)
    form = ops.SurfaceLoad(geometry, size, boundary, *_caching(i))
    words = b.outputs(b.emit(ops.SURFACE_LOAD, VOID, *place, attr=form), form.result_types)
    i.write(0, join_words(b, [b.resize(word, I32, signed) for word in words]))


@semantics("SUST", needs_branch=True)
def store_surface(i: Operands) -> None:
    if formatted := i.has("P"):
        size = i.choice(_FORMATTED_SIZES, 16)
    else:
        i.require("D", "BA")
        size, _ = i.choice(_SIZES, (4, False))
    geometry, boundary, place = _surface(i, 0)
    form = ops.SurfaceStore(geometry, size, boundary, *_caching(i), formatted)
    types = form.operand_types[len(place) :]
    data = map(i.b.resize, i.words(1, len(types)), types)
    i.b.emit(ops.SURFACE_STORE, VOID, *place, *data, attr=form)


@semantics("SURED", needs_branch=True)
def reduce_on_surface(i: Operands) -> None:
    i.require("D", "STRONG")
    i.choice({"GPU": True, "SYS": True})
    formatted, verb, kind = not i.has("BA"), i.choice(_REDUCTIONS), i.choice(_REDUCED_TYPES, "U32")
    if verb in ("min", "max") and formatted != kind.startswith("SD"):
        raise Refusal("PTX takes the sign from the surface if, and only if, it counts texels")
    operation = Operation.of(verb, signed=kind in ("S32", "S64"))
    geometry, boundary, place = _surface(i, 0)
    type = I64 if kind.endswith("64") else I32
    form = ops.SurfaceReduction(geometry, operation, type, boundary, formatted)
    i.b.emit(ops.SURFACE_REDUCE, VOID, *place, stored_value(i, 1, type), attr=form)
