"""The tensor cores' products, and the instructions that move their matrices."""

from collections.abc import Sequence

from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics import widened_products
from warplift.frontends.ptx.semantics.floating import ROUNDINGS
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import matrix, ops
from warplift.ir.core import Value
from warplift.ir.ops import Format, Major, Product, QuadProduct, Tiles
from warplift.ir.types import F16, F32, F64, I16, I32, VOID, Type

_SCALES = Format.spelled(ue8m0="ue8m0", ue4m3="ue4m3")
ORDERS = {str(order): order for order in Major}
FACTORS = {str(format): format for format in Format if format not in _SCALES.values()}
SUMS = {"f16": F16, "f32": F32, "f64": F64, "s32": I32}
_SHAPES = {f"m{m}n8k{k}": (m, k) for m in (8, 16) for k in (4, 8, 16, 32, 64, 128, 256)}
_COMBINATIONS = {"and": ops.Combine.AND, "xor": ops.Combine.XOR}
# The counts of scales that each kind may have. If there is one, it need not be named.
_SCALED_KINDS = {"kind::mxf8f6f4": (1,), "kind::mxf4": (2,), "kind::mxf4nvf4": (2, 4)}
_COUNTS = {"x1": 1, "x2": 2, "x4": 4}
_PACKED_BITS = {"b6x16_p32": 6, "b4x16_p64": 4}


def read_fragment(i: Operands, index: int, types: Sequence[Type]) -> list[Value]:
    return [i.read(item, type) for item, type in zip(i.items(index, len(types)), types)]


def write_fragment(i: Operands, values: Sequence[Value]) -> None:
    for item, value in zip(i.items(0, len(values)), values):
        i.write(item, value)


def _sums_for(element: Format) -> tuple[Type, ...]:
    if element is Format.F16 or element in ops.MINIFLOATS:
        return F16, F32
    return ({Format.F64: F64, Format.BF16: F32, Format.TF32: F32}.get(element, I32),)


def with_options(i: Operands, form: Product) -> Product:
    """Reads the modifiers that go with its types, and checks that those fit each other."""
    a, b, sums = form.a, form.b, form.sums
    form = form.built_for(i.thread.kernel.source.version)
    alike = a is b or a.padded_bits == b.padded_bits <= 8
    if not alike or sums not in _sums_for(a) or sums not in _sums_for(b):
        raise Refusal("its types do not fit each other")
    if a is Format.B1:
        i.require("popc")
        return form._replace(combine=i.choice(_COMBINATIONS))
    if sums is F64:
        return form._replace(rounding=i.choice(ROUNDINGS, ops.Rounding.NEAREST))
    return form._replace(saturate=sums is I32 and i.has("satfinite"))


@semantics("mma", needs_branch=True)
def multiply(i: Operands) -> None:
    i.require("sync", "aligned")
    i.has("kind::f8f6f4")
    version = i.thread.kernel.source.version
    (m, k), orders = i.choice(_SHAPES), (i.choice(ORDERS), i.choice(ORDERS))
    d, a, b, c = i.choice(SUMS), i.choice(FACTORS), i.choice(FACTORS), i.choice(SUMS)
    if (m, k, a, b) == (8, 4, Format.F16, Format.F16) and c in (F16, d) and d in (F16, F32):
        quads = QuadProduct(*orders, c, d, emulated=version >= 80)
        factor = quads.operand_types[:2]
        operands = _read_fragments(i, factor, factor, quads.c_registers)
        product = i.b.emit(ops.QUAD_MMA, VOID, *operands, attr=quads)
        write_fragment(i, i.b.outputs(product, quads.d_registers))
        return
    form = with_options(i, Product(m, k, a, b, d, sparse=i.has("sp", "sp::ordered_metadata")))
    form = form._replace(scaling=_scaling(i, form) if i.has("block_scale") else None)
    if orders != (Major.ROW, Major.COLUMN) or c is not d or not form.has_known_shape:
        raise Refusal("its shape and layouts do not fit its types")
    operands = _read_fragments(i, form.a_registers, form.b_registers, form.d_registers)
    if form.sparse:
        operands.append(i.word_at(4))
        form = form._replace(selector=i.immediate(5) & 3)
    if form.scaling:
        for index in (4 + 2 * form.sparse, 6 + 2 * form.sparse):
            operands += [i.word_at(index), *read_fragment(i, index + 1, [I16, I16])]
    is_widened = widened_products.applies(form, version)
    write_fragment(i, (widened_products if is_widened else matrix).product(i.b, form, *operands))


def _read_fragments(i: Operands, *groups: Sequence[Type]) -> list[Value]:
    return [x for index, types in enumerate(groups, 1) for x in read_fragment(i, index, types)]


def _scaling(i: Operands, form: Product) -> ops.Scaling:
    counts = i.choice(_SCALED_KINDS)
    spellings = {f"scale_vec::{count}X": count for count in counts}
    scale, count = i.choice(_SCALES), i.choice(spellings, None if counts[1:] else counts[0])
    formats = ops.MINIFLOATS if count == 1 else (Format.E2M1,)
    fits = form.a in formats and form.b in formats and (scale is Format.UE8M0 or count == 4)
    if not fits or form.sums is not F32:
        raise Refusal("its types do not fit a product with scales")
    return ops.Scaling(scale, count)


def _tiles(i: Operands, shapes: Sequence[str]) -> Tiles:
    i.require("sync", "aligned")
    shape, count, transposed = i.word(shapes), i.choice(_COUNTS), i.has("trans")
    if shape == "m8n8":
        i.require("b16")
        return Tiles(count, 16, transposed)
    if shape == "m16n8" or (shape == "m16n16" and "b8" in i.modifiers):
        i.require("b8")
        bits = 8
    else:
        i.require("b8x16")
        bits = i.choice(_PACKED_BITS)
    tiles = Tiles(count * 2 if shape == "m16n16" else count, bits, transposed)
    if transposed != shape.startswith("m16") or tiles.registers > 4:
        raise Refusal("its shape does not fit its other modifiers")
    return tiles


@semantics("ldmatrix", needs_branch=True)
def load_matrices(i: Operands) -> None:
    tiles = _tiles(i, ("m8n8", "m8n16", "m16n16"))
    loaded = i.b.emit(ops.LOAD_MATRIX, VOID, i.shared_address(1), attr=tiles)
    write_fragment(i, i.b.outputs(loaded, [I32] * tiles.registers))


@semantics("stmatrix", needs_branch=True)
def store_matrices(i: Operands) -> None:
    tiles = _tiles(i, ("m8n8", "m16n8"))
    words = read_fragment(i, 1, [I32] * tiles.registers)
    i.b.emit(ops.STORE_MATRIX, VOID, i.shared_address(0), *words, attr=tiles)


@semantics("movmatrix", types=("b16",), needs_branch=True)
def transpose(i: Operands) -> None:
    i.require("sync", "aligned", "m8n8", "trans")
    i.write(0, i.b.unary(ops.TRANSPOSE, i.word_at(1)))
