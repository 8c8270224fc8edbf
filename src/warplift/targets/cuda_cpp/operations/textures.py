"""Finds the accesses to textures and surfaces that CUDA has functions for."""

from collections.abc import Sequence

from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import Function, Value, const
from warplift.ir.ops import Boundary, Detail, Fetch, Geometry, Sampling, Scope
from warplift.ir.textures import grouped
from warplift.ir.types import F32, VOID, Type, vector
from warplift.passes.rewrite import rewrite
from warplift.targets.cuda_cpp.operations.calls import CALL, Call
from warplift.targets.cuda_cpp.operations.types import spell_type

_DETAILS = {Detail.BASE: "", Detail.LEVEL: "Lod", Detail.GRADIENTS: "Grad"}
_RULES = Rules()


def fit_textures(function: Function) -> None:
    if function.has(*_RULES):
        rewrite(function, IDENTITIES.then(_RULES))


def _shape(geometry: Geometry) -> str:
    return (
        "Cubemap" if geometry.is_cube else f"{geometry.axes}D"
    ) + "Layered" * geometry.is_layered


def _call(
    b: Builder, name: str, data: Type, result: Type, args: Sequence[Value], *last: str
) -> Value:
    places = ", ".join([*(f"{{{n}}}" for n in range(len(args))), *last])
    return b.emit(CALL, result, *args, attr=Call(f"{name}<{spell_type(data).template}>({places})"))


def _fetch_name(form: Fetch) -> str | None:
    if form.offset or form.compares or form.multisample or form.residency or form.element.bits < 32:
        return None
    if form.sampling is Sampling.FILTER:
        return f"tex{_shape(form.geometry)}{_DETAILS[form.detail]}"
    if form.sampling is Sampling.TEXEL:
        return (
            "tex1Dfetch" if (form.geometry, form.detail) == (Geometry.LINE, Detail.BASE) else None
        )
    return "tex2Dgather" if form.geometry is Geometry.PLANE else None


@_RULES.on(ops.TEXTURE_FETCH)
def _fetch(b: Builder, value: Value) -> Value | None:
    form = value.attr_as(Fetch)
    if not (name := _fetch_name(form)):
        return None
    given, channel = grouped(form, value.args), form.sampling.gathered
    args = [*given["handle"], *given["coordinates"], *given["layer"], *given["level"]]
    for steps in filter(None, (given["dx"], given["dy"])):
        padded = steps + [const(F32, 0)] * (len(steps) == 3)
        args.append(b.vector(padded) if len(steps) > 1 else steps[0])
    type = form.element if form.mask == 1 and channel is None else vector(form.element, 4)
    texel = b.elements(_call(b, name, type, type, args, *[str(channel)] * bool(channel)))
    return b.emit(ops.OUTPUTS, VOID, *(texel[n] for n in form.components))


@_RULES.on(ops.SURFACE_LOAD, ops.SURFACE_STORE)
def _surface_access(b: Builder, value: Value) -> Value | None:
    form = value.attr
    assert isinstance(form, ops.SurfaceLoad | ops.SurfaceStore)
    is_formatted = isinstance(form, ops.SurfaceStore) and form.formatted
    if form.scope is not Scope.BLOCK or form.streams or is_formatted or form.geometry.is_cube:
        return None
    handle, *rest = value.args
    layers, end = int(form.geometry.is_layered), form.geometry.is_layered + form.geometry.axes
    args, words = [handle, *rest[layers:end], *rest[:layers]], rest[end:]
    name = "surf" + _shape(form.geometry)
    mode = [f"cudaBoundaryMode{form.boundary.title()}"] * (form.boundary is not Boundary.TRAP)
    if isinstance(form, ops.SurfaceStore):
        data = b.vector(words) if len(words) > 1 else words[0]
        return _call(b, name + "write", data.type, VOID, [data, *args], *mode)
    word, count = form.result_types[0], len(form.result_types)
    type = vector(word, count) if count > 1 else word
    return b.emit(ops.OUTPUTS, VOID, *b.elements(_call(b, name + "read", type, type, args, *mode)))
