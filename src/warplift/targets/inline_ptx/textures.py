"""Instruction selection for textures and surfaces."""

from collections.abc import Sequence

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.ops import Detail, Operation, Sampling, Scope
from warplift.ir.textures import grouped
from warplift.ir.types import F16, I1, I8, I16, I32, VOID, Type
from warplift.targets.inline_ptx.assembly import Assembly, assemble

_RULES = Rules()


def rules(arch: str) -> Rules:
    return _RULES


class _Template:
    """Numbers the results and operands of one PTX instruction, as its text mentions them."""

    def __init__(self, b: Builder, outputs: Sequence[Type] = ()) -> None:
        self._b, self._outputs = b, tuple(outputs)
        self._operands: list[Value] = []

    def results(self, count: int) -> str:
        return "{" + ", ".join(f"${n}" for n in range(count)) + "}"

    def scalar(self, value: Value) -> str:
        self._operands.append(value)
        return f"${len(self._outputs) + len(self._operands) - 1}"

    def vector(self, values: Sequence[Value]) -> str:
        """PTX has no vectors of three, and ignores a fourth element."""
        names = [self.scalar(value) for value in values]
        return "{" + ", ".join(names + names[-1:] * (len(names) == 3)) + "}"

    def address(self, handle: Value, *place: Value) -> str:
        name = self.scalar(handle)
        return f"[{name}, {self.vector(place)}]" if place else f"[{name}]"

    def emit(self, mnemonic: str, *operands: str) -> list[Value]:
        text = f"{mnemonic} {', '.join(operands)};"
        instruction = Assembly(text, result_types=self._outputs)
        return assemble(self._b, instruction, *self._operands)


# Textures


def _fetch_name(form: ops.Fetch) -> str:
    if form.sampling.gathered is not None:
        name = "tld4." + form.sampling[-1]
    else:
        name = "tex" + {Detail.LEVEL: ".level", Detail.GRADIENTS: ".grad"}.get(form.detail, "")
    result = "f16" if form.element is F16 else "f32" if form.compares else "u32"
    coordinate = "s32" if form.sampling is Sampling.TEXEL else "f32"
    return f"{name}.{form.geometry}{'ms' * form.multisample}.v4.{result}.{coordinate}"


@_RULES.on(ops.TEXTURE_FETCH)
def _fetch(b: Builder, value: Value) -> Value:
    form = value.attr_as(ops.Fetch)
    given, held = grouped(form, value.args), I16 if form.element is F16 else I32
    ptx = _Template(b, [held] * 4 + [I1] * form.residency)
    place = *given["sample"], *given["layer"], *given["coordinates"]
    operands = [
        ptx.results(4) + "|$4" * form.residency,
        ptx.address(*given["handle"], *place),
        *map(ptx.scalar, given["level"]),
        *(ptx.vector(given[name]) for name in ("dx", "dy", "offsets") if given[name]),
        *map(ptx.scalar, given["depth"]),
    ]
    outputs = ptx.emit(_fetch_name(form), *operands)
    results = [b.cast(outputs[n], form.element) for n in form.components]
    return b.emit(ops.OUTPUTS, VOID, *results, *outputs[4:])


@_RULES.on(ops.TEXTURE_EXTENT)
def _extent(b: Builder, value: Value) -> Value:
    """ptxas writes the same code for `suq`."""
    ptx, (handle, level) = _Template(b, [I32]), value.args
    return ptx.emit(f"txq.level.{value.attr}.b32", "$0", ptx.address(handle), ptx.scalar(level))[0]


@_RULES.on(ops.TEXTURE_SETTING, ops.SURFACE_LAYERS)
def _setting(b: Builder, value: Value) -> Value:
    ptx = _Template(b, [I32])
    name = "suq.array_size" if value.op is ops.SURFACE_LAYERS else f"txq.{value.attr}"
    return ptx.emit(name + ".b32", "$0", ptx.address(*value.args))[0]


# Surfaces


def _access_name(form: ops.SurfaceLoad | ops.SurfaceStore, uncached: str) -> str:
    cachings = {Scope.DEVICE: ".cg", Scope.SYSTEM: uncached}
    caching = cachings.get(form.scope, ".cs" * form.streams)
    data = f"v{form.size // 4}.b32" if form.size > 4 else f"b{8 * form.size}"
    return f"{form.geometry}{caching}.{data}.{form.boundary}"


def _in_register(type: Type) -> Type:
    return I16 if type is I8 else type


@_RULES.on(ops.SURFACE_LOAD)
def _load(b: Builder, value: Value) -> Value:
    form = value.attr_as(ops.SurfaceLoad)
    types = form.result_types
    ptx, name = _Template(b, [*map(_in_register, types)]), "suld.b." + _access_name(form, ".cv")
    words = ptx.emit(name, ptx.results(len(types)), ptx.address(*value.args))
    return b.emit(ops.OUTPUTS, VOID, *map(b.resize, words, types))


@_RULES.on(ops.SURFACE_STORE)
def _store(b: Builder, value: Value) -> Value:
    form, ptx = value.attr_as(ops.SurfaceStore), _Template(b)
    count = max(form.size // 4, 1)
    data = [b.resize(word, _in_register(word.type)) for word in value.args[-count:]]
    name = f"sust.{'p' if form.formatted else 'b'}.{_access_name(form, '.wt')}"
    ptx.emit(name, ptx.address(*value.args[:-count]), ptx.vector(data))
    return b.emit(ops.OUTPUTS, VOID)


@_RULES.on(ops.SURFACE_REDUCE)
def _reduce(b: Builder, value: Value) -> Value:
    form, ptx = value.attr_as(ops.SurfaceReduction), _Template(b)
    verb, kind = form.operation[-3:], "s" if form.operation.startswith("s") else "u"
    if form.formatted or form.operation in (Operation.AND, Operation.OR):
        kind = "b"
    name = f"sured.{'p' if form.formatted else 'b'}.{verb}.{form.geometry}.{kind}{form.type.bits}"
    ptx.emit(f"{name}.{form.boundary}", ptx.address(*value.args[:-1]), ptx.scalar(value.args[-1]))
    return b.emit(ops.OUTPUTS, VOID)
