"""Blackwell's tensor memory, and the products that work in it."""

from warplift.frontends.ptx.declarations import Variable
from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.frontends.ptx.semantics.warpgroup import descriptor_origin
from warplift.ir import ops
from warplift.ir.core import ZERO, Value, const
from warplift.ir.ops import Collector, CtaGroup, TmemKind, TmemOrder, TmemProduct, TmemShape
from warplift.ir.types import I16, I32, I64, VOID

_MOST_REGISTERS = 128
_REPEATS = {f"x{1 << power}": 1 << power for power in range(8)}
_KINDS = {f"kind::{kind}": kind for kind in TmemKind} | {"kind::tf32": TmemKind.F16}
# What each kind becomes with each size of block, where "" is none named.
_SCALINGS = {
    TmemKind.MXF8F6F4: dict.fromkeys(("", "scale_vec::1X", "block32"), TmemKind.MXF8F6F4),
    TmemKind.MXF4: dict.fromkeys(("", "scale_vec::2X", "block32"), TmemKind.MXF4),
    TmemKind.MXF4NVF4: dict.fromkeys(("scale_vec::2X", "block32"), TmemKind.MXF4)
    | dict.fromkeys(("scale_vec::4X", "block16"), TmemKind.MXF4NVF4),
}


def _is_pair(i: Operands) -> bool:
    return i.choice({"cta_group::1": False, "cta_group::2": True})


def _address(i: Operands, index: int) -> Value:
    operand = i.operand(index, "address")
    register, offset = operand.target, operand.number
    if not isinstance(offset, int) or operand.prefix or operand.suffix:
        raise Refusal("its address is not known")
    if not operand.name:
        return const(I32, offset)
    if not isinstance(register, Variable) or register.space != "reg" or register.type is not I32:
        raise Refusal("an address in tensor memory must be in a 32-bit register")
    return i.b.add(i.register(register), offset)


@semantics("tcgen05.alloc", types=("b32",), needs_branch=True)
def allocate(i: Operands) -> None:
    i.require("sync", "aligned")
    group = CtaGroup(_is_pair(i))
    i.b.emit(ops.TMEM_ALLOCATE, VOID, i.shared_address(0), i.word_at(1), attr=group)


@semantics("tcgen05.dealloc", types=("b32",), needs_branch=True)
def free(i: Operands) -> None:
    i.require("sync", "aligned")
    i.b.emit(ops.TMEM_FREE, VOID, i.word_at(0), i.word_at(1), attr=CtaGroup(_is_pair(i)))


@semantics("tcgen05.relinquish_alloc_permit", needs_branch=True)
def relinquish(i: Operands) -> None:
    i.require("sync", "aligned")
    i.b.emit(ops.TMEM_RELINQUISH, VOID, attr=CtaGroup(_is_pair(i)))


def _transfer(i: Operands, split_at: int) -> tuple[TmemShape, int, int]:
    """The shape, the number of registers and the split."""
    i.require("sync", "aligned")
    shape = i.choice({shape.value: shape for shape in TmemShape})
    if (registers := i.choice(_REPEATS) * shape.registers) > _MOST_REGISTERS:
        raise Refusal(f"it moves more than {_MOST_REGISTERS} registers")
    return shape, registers, i.immediate(split_at) & I32.mask if shape is TmemShape.HALVES else 0


def _load(i: Operands, form: ops.TmemLoad, address: Value) -> list[Value]:
    """Writes the registers, and gives all the results."""
    results = i.b.outputs(i.b.emit(ops.TMEM_LOAD, VOID, address, attr=form), form.result_types)
    for register, word in zip(i.items(0, form.registers), results):
        i.write(register, word)
    return results


@semantics("tcgen05.ld", types=("b32",), needs_branch=True)
def load(i: Operands) -> None:
    _load(i, ops.TmemLoad(*_transfer(i, 2), packed=i.has("pack::16b")), _address(i, 1))


@semantics("tcgen05.ld.red", types=("u32", "s32", "f32"), needs_branch=True)
def load_with_extreme(i: Operands) -> None:
    extreme = ops.TmemExtreme(i.choice({"max": True, "min": False}), i.data.signed)
    if i.data.element.kind == "float":
        extreme = ops.TmemExtreme(extreme.greatest, False, True, i.has("abs"), i.has("NaN"))
    form = ops.TmemLoad(*_transfer(i, 3), extreme)
    if form.shape not in (TmemShape.ROWS, TmemShape.HALVES) or form.registers < 2:
        raise Refusal("no load of this shape has a reduction")
    i.write(1, _load(i, form, _address(i, 2))[-1])


@semantics("tcgen05.st", types=("b32",), needs_branch=True)
def store(i: Operands) -> None:
    form = ops.TmemStore(*_transfer(i, 1), packed=i.has("unpack::16b"))
    words = map(i.word_at, i.items(1 + (form.shape is TmemShape.HALVES), form.registers))
    i.b.emit(ops.TMEM_STORE, VOID, _address(i, 0), *words, attr=form)


@semantics(*(f"tcgen05.{order}" for order in TmemOrder), needs_branch=True)
def order(i: Operands) -> None:
    if "wait" in i.name:
        i.require("sync", "aligned")
    i.b.emit(ops.TMEM_ORDER, VOID, attr=TmemOrder(i.name.removeprefix("tcgen05.")))


@semantics("tcgen05.commit", types=("b64",), needs_branch=True)
def commit(i: Operands) -> None:
    i.require("mbarrier::arrive::one")
    form = ops.TmemCommit(_is_pair(i), i.has("multicast::cluster", "multicast::cluster::16b"))
    blocks = i.b.resize(i.read(1, I16), I32) if form.multicast else ZERO
    i.b.emit(ops.TMEM_COMMIT, VOID, i.shared_address(0), blocks, attr=form)


@semantics("tcgen05.cp", needs_branch=True)
def copy(i: Operands) -> None:
    spreads = (each for each in ops.TmemSpread if set(each.split(".")).issubset(i.modifiers))
    if (spread := next(spreads, None)) is None:
        raise Refusal("it names no shape")
    i.require(*spread.split("."))
    bits = i.choice({"b6x16_p32": 6, "b4x16_p64": 4}) if i.has("b8x16") else 8
    operands = descriptor_origin(i), _address(i, 0), i.read(1, I64)
    i.b.emit(ops.TMEM_COPY, VOID, *operands, attr=ops.TmemCopy(spread, bits, _is_pair(i)))


@semantics("tcgen05.shift", needs_branch=True)
def shift(i: Operands) -> None:
    i.require("down")
    i.b.emit(ops.TMEM_SHIFT, VOID, _address(i, 0), attr=CtaGroup(_is_pair(i)))


def _kind(i: Operands) -> TmemKind:
    if not (kind := i.choice(_KINDS)).is_scaled:
        return kind
    i.require("block_scale")
    return i.choice(_SCALINGS[kind], _SCALINGS[kind].get(""))


def _product(i: Operands) -> TmemProduct:
    """What the modifiers and A's operand say."""
    kind, pair, a_in_tmem = _kind(i), _is_pair(i), i.kind(1) == "address"
    stationary = not (kind.is_scaled or pair) and i.has("ws")
    buffers = ("b0", "b1", "b2", "b3") if stationary else ("a",)
    hints = {
        f"collector::{name}::{use}": (use, n) for n, name in enumerate(buffers) for use in Collector
    }
    use, buffer = i.choice(hints, (Collector.DISCARD, 0))
    shifts = a_in_tmem and not (kind.is_scaled or stationary) and i.has("ashift")
    return TmemProduct(kind, use, buffer, 0, pair, a_in_tmem, stationary, shifts_a=shifts)


@semantics("tcgen05.mma", needs_branch=True)
def multiply(i: Operands) -> None:
    form, sparse = _product(i), i.has("sp")
    left = _address(i, 1) if form.a_in_tmem else i.read(1, I64)
    metadata = _address(i, 3) if sparse else ZERO
    descriptor, at = i.word_at(3 + sparse), 4 + sparse
    last: list[Value] = []
    if form.kind.is_scaled:
        last, at = [_address(i, at), _address(i, at + 1)], at + 2
    elif form.weight_stationary:
        last = [i.read(at + 1, I64)] if i.kind(at + 1) else []
    elif i.kind(at) == "vector":
        last, at = list(map(i.word_at, i.items(at, 4 << form.pair))), at + 1
    form = form._replace(masked=bool(last) and not form.kind.is_scaled)
    if form.kind is TmemKind.F16 and not form.weight_stationary and i.kind(at + 1):
        form = form._replace(d_shift=i.immediate(at + 1))
        if not 0 <= form.d_shift < 16:
            raise Refusal("the scale of D is not from 0 to 15")
    matrices = descriptor_origin(i), _address(i, 0), left, i.read(2, I64)
    operands = *matrices, descriptor, metadata, i.predicate(at), *last
    i.b.emit(ops.TMEM_MMA, VOID, *operands, attr=form)
