"""The tensor cores' warp-wide instructions."""

from collections.abc import Sequence

from warplift.frontends.sass.operands import Operands, split_words
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.semantics.sync import flush_warp_sync
from warplift.frontends.sass.syntax import ZERO_REGISTERS, Refusal
from warplift.ir import matrix, ops
from warplift.ir.core import Value, undef
from warplift.ir.ops import Format, Product, QuadProduct, Tiles
from warplift.ir.types import F16, F32, F64, I16, I32, VOID, Type, vector

_SHAPES = {
    spelling.format(m, k): (m, k)
    for m in (8, 16)
    for k in (4, 8, 16, 32, 64, 128, 256)
    for spelling in ("{}8{}", "{}x8x{}")
}
_SUMS = {"F16": F16, "F32": F32}
_INTEGERS = Format.spelled(S8="s8", U8="u8", S4="s4", U4="u4")
_NARROW_FLOATS = {name.upper(): name for name in ops.MINIFLOATS}
_SCALES = Format.spelled(E8="ue8m0", UE4M3="ue4m3")
_ORDERS = ops.Major.spelled(ROW="row", COL="col")
_COMBINATIONS = ops.Combine.spelled(AND="and", XOR="xor")
_PACKED_BITS = {"8": 8, "U6x16P32TO8": 6, "U4x16P64TO8": 4}
_STEP_DISTANCE = 256  # how many values back an earlier step of the same product is looked for


def _fragment(i: Operands, index: int, types: Sequence[Type], order: str = "") -> list[Value]:
    """Consecutive registers, as these types."""
    b, operand = i.b, i.operand(index, "register")
    if operand.suffix not in ("", order.upper()):
        raise Refusal(f"the operand suffix .{operand.suffix} is not expected there")
    if types[0] is I32 and (operand.prefix or operand.absolute):
        raise Refusal("an operand has a sign or bars that are not expected there")
    width = types[0].bits // 32
    words = i.registers(operand.number, len(types) * width)
    whole = words if width == 1 else list(map(b.pack, words[::2], words[1::2]))
    return [i.with_sign(operand, b.cast(x, type)) for x, type in zip(whole, types)]


def _write_fragment(i: Operands, values: Sequence[Value]) -> None:
    b, operand = i.b, i.operand(0, "register")
    i.expect_plain(operand)
    words = [word for value in values for word in split_words(b, b.bits(value))]
    if operand.number not in ZERO_REGISTERS:
        if operand.number + len(words) > ZERO_REGISTERS[0]:
            raise Refusal("its result does not fit the registers")
        for n, word in enumerate(words):
            i.write_variable(operand.number + n, word)


def _matrices(i: Operands, form: Product) -> list[Value]:
    flush_warp_sync(i)
    factors = _fragment(i, 1, form.a_registers, "row") + _fragment(i, 2, form.b_registers, "col")
    addends = _fragment(i, 3, form.d_registers)
    if i.kind(4) == "predicate":  # when it is false, the sum starts afresh
        adds = i.take_predicate(4)
        addends = [i.b.select(adds, x, 0) for x in addends]
    return factors + addends


def _multiply(i: Operands, form: Product) -> None:
    form = form._replace(sparse=i.has("SP")).built_for(i.thread.kernel.cubin.version)
    if not form.has_known_shape or form.a.padded_bits != form.b.padded_bits:
        raise Refusal("its shape does not fit its types")
    operands = _matrices(i, form)
    if form.scaling:
        operands += _layout_and_scales(i, form.sparse)
    elif form.sparse:
        operands += i.words(4, 1)
    if form.sparse:
        form = form._replace(selector=i.immediate(7 if form.scaling else 5))
    _write_fragment(i, matrix.product(i.b, form, *operands))


def _layout_and_scales(i: Operands, sparse: bool) -> list[Value]:
    """A sparse A's layout precedes its scales. One uniform register has all four selectors."""
    b, choices = i.b, i.integer(6)
    byte_a, lanes_a, byte_b, lanes_b = (
        b.resize(b.and_(b.lshr(choices, start), mask), I16)
        for start, mask in ((0, 3), (2, 1), (3, 3), (5, 3))
    )
    return [*i.words(4, 1 + sparse), byte_a, lanes_a, *i.words(5, 1), byte_b, lanes_b]


@semantics("HMMA", needs_branch=True)
def multiply_halves(i: Operands) -> None:
    if i.has("884"):
        _multiply_in_quads(i)
        return
    element = i.choice({"BF16": Format.BF16, "TF32": Format.TF32}, Format.F16)
    _multiply(i, Product(*i.choice(_SHAPES), element, element, i.choice(_SUMS)))


@semantics("DMMA", needs_branch=True)
def multiply_doubles(i: Operands) -> None:
    _multiply(i, Product(*i.choice(_SHAPES), Format.F64, Format.F64, F64, rounding=i.rounding()))


@semantics("IMMA", needs_branch=True)
def multiply_integers(i: Operands) -> None:
    a, b = i.choice(_INTEGERS), i.choice(_INTEGERS)
    _multiply(i, Product(*i.choice(_SHAPES), a, b, I32, saturate=i.has("SAT")))


@semantics("BMMA", needs_branch=True)
def multiply_bits(i: Operands) -> None:
    i.require("POPC")
    _multiply(i, Product(*i.choice(_SHAPES), Format.B1, Format.B1, I32, i.choice(_COMBINATIONS)))


@semantics("QMMA", "OMMA", needs_branch=True)
def multiply_narrow_floats(i: Operands) -> None:
    a, b = i.choice(_NARROW_FLOATS), i.choice(_NARROW_FLOATS)
    form = Product(*i.choice(_SHAPES), a, b, i.choice(_SUMS))
    if i.opcode == "OMMA" or "SF" in i.modifiers:
        i.require("SF")
        count = i.choice({"4X": 4}, 2) if i.opcode == "OMMA" else 1
        form = form._replace(scaling=ops.Scaling(i.choice(_SCALES), count))
        if form.sums is not F32 or (form.packed and (a, b) != (Format.E2M1, Format.E2M1)):
            raise Refusal("its types do not fit a product with scales")
    _multiply(i, form)


def _multiply_in_quads(i: Operands) -> None:
    """One step of HMMA.884, which gives two registers of D. The steps share an op if they can."""
    flush_warp_sync(i)
    b, d, c = i.b, i.choice(_SUMS), i.choice(_SUMS)
    orders = [_ORDERS.get(i.operand(n).suffix) for n in (1, 2)]
    if orders[0] is None or orders[1] is None or c.bits > d.bits:
        raise Refusal("its layouts or types are not known")
    form = QuadProduct(orders[0], orders[1], c, d)
    step = i.choice({f"STEP{n}": n for n in range(len(form.d_registers) // 2)})
    halves = (vector(F16, 2),) * 2
    factors = _fragment(i, 1, halves, form.a) + _fragment(i, 2, halves, form.b)
    addends = _fragment(i, 3, form.c_registers[:2])
    start = len(factors) + 2 * (step if c is d else step // 2)
    product = _join_earlier_step(b.block.body, form, factors, start, addends)
    if product is None:
        operands = [*factors, *map(undef, form.c_registers)]
        operands[start : start + 2] = addends
        product = b.emit(ops.QUAD_MMA, VOID, *operands, attr=form)
    _write_fragment(i, b.outputs(product, form.d_registers)[2 * step : 2 * step + 2])


def _join_earlier_step(
    body: list[Value], form: QuadProduct, factors: list[Value], start: int, addends: list[Value]
) -> Value | None:
    for position in reversed(range(len(body))[-_STEP_DISTANCE:]):
        product = body[position]
        if product.attr == form and list(product.args[: len(factors)]) == factors:
            break
    else:
        return None
    held, later = list(product.args[start : start + 2]), body[position + 1 :]
    if held != addends:
        casts = [x for x in later if x in addends]
        if held != [undef(x.type) for x in addends] or any(
            x.op is not ops.BITCAST or x.args[0] in later for x in casts
        ):
            return None
        body[position:] = [*casts, product, *(x for x in later if x not in casts)]
        product.args = (*product.args[:start], *addends, *product.args[start + 2 :])
    return product


def _tiles(i: Operands) -> Tiles:
    flush_warp_sync(i)
    count = i.choice({"2": 2, "4": 4}, 1)
    if i.has("16"):
        return Tiles(count, 16, i.choice({"M88": False, "MT88": True}))
    if i.opcode == "STSM":
        i.require("8", "MT168")
        return Tiles(count, 8, transposed=True)
    bits = i.choice(_PACKED_BITS)
    if bits < 8 and i.has("M816"):
        return Tiles(count, bits)
    i.require("MT1616")
    if count == 4:
        raise Refusal("it has more rows than a warp has lanes")
    return Tiles(2 * count, bits, transposed=True)


@semantics("LDSM", needs_branch=True)
def load_matrices(i: Operands) -> None:
    tiles = _tiles(i)
    loaded = i.b.emit(ops.LOAD_MATRIX, VOID, i.address(1, "shared"), attr=tiles)
    _write_fragment(i, i.b.outputs(loaded, [I32] * tiles.registers))


@semantics("STSM", needs_branch=True)
def store_matrices(i: Operands) -> None:
    tiles = _tiles(i)
    address, words = i.address(0, "shared"), i.words(1, tiles.registers)
    i.b.emit(ops.STORE_MATRIX, VOID, address, *words, attr=tiles)


@semantics("MOVM", needs_branch=True)
def move_matrix(i: Operands) -> None:
    flush_warp_sync(i)
    b, (word,) = i.b, i.words(1, 1)
    if i.has("16"):
        i.require("MT88")
        i.write(0, b.unary(ops.TRANSPOSE, word))
        return
    i.require("U4TO8", "M832")  # rows of 32 nibbles become rows of 32 bytes
    lane = i.b.special(ops.Special.LANEID)
    first, shift = b.or_(b.and_(lane, 28), b.and_(b.lshr(lane, 1), 1)), b.shl(b.and_(lane, 1), 4)
    nibbles = [b.lshr(matrix.from_lane(b, word, b.add(first, n)), shift) for n in (0, 2)]
    _write_fragment(i, [matrix.spread_to_bytes(b, four, 4) for four in nibbles])
