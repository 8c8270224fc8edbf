"""Textures and surfaces, given as objects."""

from collections.abc import Sequence

from warplift.frontends.ptx.body import Operand
from warplift.frontends.ptx.declarations import Variable
from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.operands import Operands, pack, unpack
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import ops
from warplift.ir.core import ZERO, Value
from warplift.ir.ops import Boundary, Detail, Geometry, IntCC, Operation, Sampling, Scope
from warplift.ir.textures import emit_fetch
from warplift.ir.types import F16, F32, I32, I64, INTEGERS, VOID, Type

_GEOMETRIES = {str(geometry): geometry for geometry in Geometry}
_MULTISAMPLED = Geometry.spelled(**{"2dms": "2d", "a2dms": "a2d"})
_FLAT = {name: geometry for name, geometry in _GEOMETRIES.items() if not geometry.is_cube}
_DETAILS = Detail.spelled(base="base", level="level", grad="gradients")
_RESULTS = {"u32": I32, "s32": I32, "f32": F32, "f16": F16, "f16x2": F16}
_BOUNDARIES = {str(boundary): boundary for boundary in Boundary}
_BITS = ("b8", "b16", "b32", "b64")
_COUNTS = {"v2": 2, "v4": 4}

# Operands


def _handle(i: Operands, operand: Operand) -> Value:
    target = operand.target
    if target and not (isinstance(target, Variable) and target.space == "reg"):
        raise Refusal(f"{operand.name} is a reference that the driver binds, not an object")
    return i.read(operand._replace(kind="register") if operand.kind == "address" else operand, I64)


def _leading(i: Operands, vector: Operand, types: Sequence[Type]) -> list[Value]:
    """Reads the first elements of a vector, which may be padded to four."""
    items = vector.items if vector.kind == "vector" else (vector,)
    if len(items) not in (len(types), 4):
        raise Refusal(f"it has {len(items)} registers where {len(types)} are expected")
    return list(map(i.read, items, types))


def _place(i: Operands, index: int, types: Sequence[Type]) -> list[Value]:
    """The object and the coordinates, from `[a, {x, y}]`."""
    items = i.operand(index, "list").items
    if len(items) != 2:
        raise Refusal("a sampler apart from its texture is not supported")
    return [_handle(i, items[0]), *_leading(i, items[1], types)]


# Textures


def _fetch(i: Operands, form: ops.Fetch, paired: bool = False) -> None:
    """Completes the form from the operands. Halves are `paired` in registers, or have one each."""
    vector, resident = i.results(0)
    targets = i.items(vector, 2 if paired else 4)
    mask = sum(1 << n for n in range(4) if targets[n >> paired].kind != "sink")
    rest = i.operands[2 + {Detail.LEVEL: 1, Detail.GRADIENTS: 2}.get(form.detail, 0) :]
    offset = bool(rest) and rest[0].kind == "vector"
    if offset and form.geometry.is_cube:
        raise Refusal("a cube takes no offsets")
    residency, compares = resident.kind != "sink", len(rest) > offset
    form = form._replace(mask=mask, offset=offset, compares=compares, residency=residency)

    results = emit_fetch(i.b, form, **_fetch_operands(i, form))
    if residency:
        i.write(resident, results.pop())
    for n, target in enumerate(each for each in targets if each.kind != "sink"):
        i.write_lanes(target, results[n << paired : n + 1 << paired])


def _fetch_operands(i: Operands, form: ops.Fetch) -> dict[str, list[Value]]:
    types = form.operand_groups
    together = ("handle", "sample", "layer", "coordinates")
    place = iter(_place(i, 1, [type for name in together[1:] for type in types[name]]))
    groups = {name: [next(place) for _ in types[name]] for name in together}
    apart = (name for name in types if types[name] and name not in together)
    for index, name in enumerate(apart, 2):
        groups[name] = _leading(i, i.operand(index), types[name])
    return groups


@semantics("tex", needs_branch=True)
def sample_texture(i: Operands) -> None:
    multisample = any(name in i.modifiers for name in _MULTISAMPLED)
    geometry = i.choice(_MULTISAMPLED if multisample else _GEOMETRIES)
    detail, result = i.choice(_DETAILS, Detail.BASE), i.word(_RESULTS)
    i.require("v2" if result == "f16x2" else "v4")
    sampling = i.choice({"f32": Sampling.FILTER, "s32": Sampling.TEXEL})
    if sampling is Sampling.TEXEL and (geometry.is_cube or detail is Detail.GRADIENTS):
        raise Refusal("its coordinates must be floats")
    form = ops.Fetch(geometry, sampling, detail, element=_RESULTS[result], multisample=multisample)
    _fetch(i, form, paired=result == "f16x2")


@semantics("tld4", needs_branch=True)
def gather_texels(i: Operands) -> None:
    sampling = Sampling("gather." + i.word(("r", "g", "b", "a")))
    geometry = Geometry(i.word(("2d", "a2d", "cube", "acube")))
    element = _RESULTS[i.word(("u32", "s32", "f32"))]
    i.require("v4", "f32")
    _fetch(i, ops.Fetch(geometry, sampling, element=element))


@semantics("txq", "suq", types=("b32",), needs_branch=True)
def query(i: Operands) -> None:
    b, handle, of_texture = i.b, _handle(i, i.operand(1, "address")), i.name == "txq"
    if extent := i.word(tuple(ops.Extent), ""):
        level = i.word_at(2) if of_texture and i.has("level") else ZERO
        i.write(0, b.emit(ops.TEXTURE_EXTENT, I32, handle, level, attr=ops.Extent(extent)))
    elif of_texture and (setting := i.word(tuple(ops.Setting), "")):
        i.write(0, b.emit(ops.TEXTURE_SETTING, I32, handle, attr=ops.Setting(setting)))
    elif i.has("array_size"):
        i.write(0, b.emit(ops.SURFACE_LAYERS, I32, handle))
    else:
        raise Refusal("the numbers with which the driver answers this query are not known")


@semantics("istypep")
def is_reference(i: Operands) -> None:
    """As ptxas has it: a reference is marked by one of the top bits, which no object has."""
    bit = i.choice({"texref": 61, "samplerref": 62, "surfref": 63})
    i.write(0, i.b.icmp(IntCC.NE, i.b.and_(_handle(i, i.operand(1)), 1 << bit), 0))


# Surfaces


def _surface_place(i: Operands, index: int, geometry: Geometry) -> list[Value]:
    return _place(i, index, [I32] * (geometry.is_layered + geometry.axes))


def _access(i: Operands, cached: str, uncached: str) -> tuple[ops.SurfaceLoad, Type, int]:
    """The form, and the type and the number of the elements that move."""
    type, count = INTEGERS[i.data.bits], i.choice(_COUNTS, 1)
    if type.size * count > 16:
        raise Refusal("it moves more than 16 bytes")
    scope = i.choice({cached: Scope.BLOCK, "cg": Scope.DEVICE, uncached: Scope.SYSTEM}, Scope.BLOCK)
    geometry, boundary = i.choice(_FLAT), i.choice(_BOUNDARIES)
    return ops.SurfaceLoad(geometry, type.size * count, boundary, scope, i.has("cs")), type, count


@semantics("suld.b", types=_BITS, needs_branch=True)
def load_surface(i: Operands) -> None:
    b, (form, type, count) = i.b, _access(i, "ca", "cv")
    load = b.emit(ops.SURFACE_LOAD, VOID, *_surface_place(i, 1, form.geometry), attr=form)
    words = b.outputs(load, form.result_types)
    if type is I64:
        elements = list(map(b.pack, words[::2], words[1::2]))
    else:
        elements = [element for word in words for element in unpack(i, word, type)]
    for target, element in zip(i.items(0, count), elements):
        i.write(target, element, extend=i.data)


@semantics("sust.b", "sust.p", types=_BITS, needs_branch=True)
def store_surface(i: Operands) -> None:
    (access, type, count), formatted = _access(i, "wb", "wt"), i.name == "sust.p"
    if formatted and type is not I32:
        raise Refusal("a formatted store takes words")
    elements = [i.read(item, type, chop=True) for item in i.items(1, count)]
    if type is I64:
        words = [word for element in elements for word in unpack(i, element, I32)]
    else:
        step = 4 // type.size
        words = [pack(i, elements[n : n + step]) for n in range(0, count, step)]
    form, place = ops.SurfaceStore(*access, formatted), _surface_place(i, 0, access.geometry)
    i.b.emit(ops.SURFACE_STORE, VOID, *place, *words, attr=form)


@semantics("sured.b", "sured.p", needs_branch=True)
def reduce_on_surface(i: Operands) -> None:
    formatted = i.name == "sured.p"
    names = ("b32", "b64") if formatted else ("b32", "u32", "s32", "u64", "s64")
    data = i.data_type(names)
    operation = Operation.of(i.word(("add", "min", "max", "and", "or")), data.signed)
    geometry, type = Geometry(i.word(("1d", "2d", "3d"))), INTEGERS[data.bits]
    form = ops.SurfaceReduction(geometry, operation, type, i.choice(_BOUNDARIES), formatted)
    i.b.emit(ops.SURFACE_REDUCE, VOID, *_surface_place(i, 0, geometry), i.read(1, type), attr=form)
