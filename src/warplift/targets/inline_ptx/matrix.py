"""Instruction selection for the tensor-core ops. What a GPU lacks is left to be lowered."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from warplift.architectures import arch_version
from warplift.ir import matrix, ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.op import Op
from warplift.ir.ops import Conversion, Product, Rounding
from warplift.ir.types import F16, F32, I32, VOID, Type
from warplift.targets.inline_ptx import stochastic
from warplift.targets.inline_ptx.assembly import (
    ROUNDINGS,
    Assembly,
    assemble,
    ptx_instruction,
    ptx_vector,
)

_FP8 = ("e4m3", "e5m2")
_SCALED_KINDS = {1: "mxf8f6f4", 2: "mxf4", 4: "mxf4nvf4"}


class _Instruction(NamedTuple):
    text: str
    outputs: tuple[Type, ...]
    since: int = 75
    suffixes: str = ""  # if any, the target must end in one of them, as sm_120a and sm_120f do
    reversed: bool = False  # PTX has the operands in the other order


def rules(arch: str) -> Rules:
    version = arch_version(arch)

    def select(b: Builder, value: Value) -> Value | None:
        found = _INSTRUCTIONS[value.op](value)
        if not found or version < found.since or arch[-1] not in (found.suffixes or arch):
            return None
        assembly = Assembly(found.text, f"sm_{found.since}", found.outputs)
        results = assemble(b, assembly, *(value.args[::-1] if found.reversed else value.args))
        return b.emit(ops.OUTPUTS, VOID, *results) if value.type is VOID else results[0]

    return Rules(dict.fromkeys(_INSTRUCTIONS, (select,))).then(stochastic.rules(arch))


def _first_arch(form: Product) -> int:
    if form.a in ops.MINIFLOATS:
        if form.scaling or (form.sparse and form.sums is F16):
            return 120
        return 89 if form.a in _FP8 and form.b in _FP8 else 120
    if form.a == "f64":
        return 80 if form.m == 8 else 90
    if form.sparse or form.combine == ops.Combine.AND:
        return 80
    turing = form.m == 8 if form.sums is I32 else (form.a, form.k) == ("f16", 8)
    return 75 if turing else 80


def _matrices(form: Product | ops.QuadProduct) -> list[str]:
    groups = form.result_types, *matrix.split_operands(form, form.operand_types)[:3]
    return [ptx_vector(len(group)) for group in groups]


def _product(value: Value) -> _Instruction | None:
    form, since = value.attr_as(Product), _first_arch(value.attr_as(Product))
    if form.scaling == (ops.Format.UE8M0, 4):  # it needs PTX 9.1, and LLVM writes 9.0
        return None
    sums = "s32" if form.sums is I32 else form.sums.name
    # Plain mma.sp takes its layout in any order, but the 6- and 4-bit floats do not have it.
    words = ["mma", "sp::ordered_metadata" if since == 120 else "sp"][: 1 + form.sparse]
    words += ["sync.aligned", f"m{form.m}n8k{form.k}", "row.col"]
    operands = _matrices(form) + ["$", str(form.selector)] * form.sparse
    if form.scaling:
        scale, count = form.scaling
        words += [f"kind::{_SCALED_KINDS[count]}.block_scale.scale_vec::{count}X"]
        words += [sums, form.a, form.b, sums, scale]
        operands += ["$", "{$, $}"] * 2
    else:
        words += ["kind::f8f6f4"] * (since == 120) + ["satfinite"] * form.saturate
        words += [sums, form.a, form.b, sums]
    words += [form.combine, "popc"] * (form.a.padded_bits == 1)
    words += [ROUNDINGS[form.rounding]] * (form.rounding != Rounding.NEAREST)
    text = ptx_instruction(".".join(words), *operands)
    suffixes = "a" if form.packed and form.sparse else "af" * (since == 120)
    return _Instruction(text, form.d_registers, since, suffixes)


def _quad_product(value: Value) -> _Instruction:
    form = value.attr_as(ops.QuadProduct)
    name = f"mma.sync.aligned.m8n8k4.{form.a}.{form.b}.{form.d}.f16.f16.{form.c}"
    return _Instruction(ptx_instruction(name, *_matrices(form)), form.d_registers)


def _move_tiles(value: Value) -> _Instruction:
    (registers, bits, transposed), loads = value.attr_as(ops.Tiles), value.op is ops.LOAD_MATRIX
    if bits == 16:
        shape, count = "m8n8", registers
    elif loads:
        shape, count = ("m16n16", registers // 2) if transposed else ("m8n16", registers)
    else:
        shape, count = "m16n8", registers
    element = f"b{bits}" if bits >= 8 else f"b8x16.b{bits}x16_p{128 - 16 * bits}"
    name = f"matrix.sync.aligned.{shape}.x{count}{'.trans' * transposed}.shared.{element}"
    if loads:
        text = ptx_instruction("ld" + name, ptx_vector(registers), "[$]")
    else:
        text = ptx_instruction("st" + name, "[$]", ptx_vector(registers))
    outputs = (I32,) * registers if loads else ()
    since = 100 if bits < 16 else 75 if loads else 90
    return _Instruction(text, outputs, since, "af" * (bits < 16))


def _transpose(value: Value) -> _Instruction:
    return _Instruction("movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;", (value.type,))


def _cvt(conversion: Conversion) -> str:
    _, rounding, saturate, relu = conversion
    return f"cvt.{ROUNDINGS[rounding]}{'.satfinite' * saturate}{'.relu' * relu}"


def _to_tf32(value: Value) -> _Instruction:
    text = f"{_cvt(value.attr_as(Conversion))}.tf32.f32 $0, $1;"
    return _Instruction(text, (F32,), 100 if value.attr_as(Conversion).saturate else 90)


def _convert_pair(value: Value) -> _Instruction:
    """PTX keeps a pair of nibbles in a byte register, which LLVM does not have."""
    format, cvt = value.attr_as(Conversion).format, _cvt(value.attr_as(Conversion))
    nibbles = format.stride == 4
    if value.op is ops.WIDEN:
        text = f"{cvt}.{value.type}.{format}x2 $0, {'pair' if nibbles else '$1'};"
        text = f"{{ .reg .b8 pair, rest; mov.b16 {{pair, rest}}, $1; {text} }}" if nibbles else text
    else:
        sources = "$1, $2" if len(value.args) == 2 else "$1"
        text = f"{cvt}.{format}x2.{value.args[0].type} {'pair' if nibbles else '$0'}, {sources};"
        text = f"{{ .reg .b8 pair; {text} cvt.u16.u8 $0, pair; }}" if nibbles else text
    since, suffixes = (89, "") if format in _FP8 else (100, "af")
    return _Instruction(text, (value.type,), since, suffixes, reversed=True)


_INSTRUCTIONS: dict[Op, Callable[[Value], _Instruction | None]] = {
    ops.MMA: _product,
    ops.QUAD_MMA: _quad_product,
    ops.LOAD_MATRIX: _move_tiles,
    ops.STORE_MATRIX: _move_tiles,
    ops.TRANSPOSE: _transpose,
    ops.TO_TF32: _to_tf32,
    ops.NARROW: _convert_pair,
    ops.WIDEN: _convert_pair,
}
