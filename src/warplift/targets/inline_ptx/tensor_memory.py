"""Instruction selection for the ops of tensor memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warplift.architectures import arch_version
from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import ZERO, Value
from warplift.ir.op import Op
from warplift.ir.ops import Collector, TmemKind, TmemProduct, TmemShape
from warplift.ir.types import I16, VOID
from warplift.targets.inline_ptx.assembly import ASSEMBLY, Assembly
from warplift.targets.inline_ptx.warpgroup import absolute_descriptor

# The targets that have an instruction. The first is named when another is refused.
_ALL = ("sm_100a", "sm_100f", "sm_103a", "sm_103f", "sm_110a", "sm_110f")
_SPECIFIC = ("sm_100a", "sm_103a", "sm_110a")
_WITH_INTEGERS = ("sm_100a", "sm_110a")
_SCALING_D = tuple(arch for arch in _ALL if arch_version(arch) < 110)
_REDUCING = tuple(arch for arch in _ALL if arch_version(arch) > 100)

_SCALE_BLOCKS = {TmemKind.MXF8F6F4: 32, TmemKind.MXF4: 32, TmemKind.MXF4NVF4: 16}
_SPARSE_BIT, _A_TYPE_AT, _TF32 = 4, 7, 2  # in an instruction descriptor


class _Instruction(NamedTuple):
    text: str
    args: Sequence[Value]
    targets: tuple[str, ...] = _ALL


def rules(arch: str) -> Rules:
    def select(b: Builder, value: Value) -> Value:
        text, args, targets = _INSTRUCTIONS[value.op](b, value)
        outputs = value.attr_as(ops.TmemLoad).result_types if value.op is ops.TMEM_LOAD else ()
        needed = arch if arch in targets else targets[0]
        instruction = Assembly(f"tcgen05.{text};", needed, outputs)
        return b.emit(ASSEMBLY, VOID, *args, attr=instruction)

    return Rules(dict.fromkeys(_INSTRUCTIONS, (select,)))


def _group(pair: bool) -> str:
    return f"cta_group::{1 + pair}"


def _vector(start: int, count: int) -> str:
    return "{" + ", ".join(f"${number}" for number in range(start, start + count)) + "}"


def _for_group(text: str, targets: tuple[str, ...] = _ALL) -> Callable[..., _Instruction]:
    """`{}` stands for the group."""
    return lambda _, value: _Instruction(text.format(_group(value.attr.pair)), value.args, targets)


def _transfer(form: ops.TmemLoad | ops.TmemStore) -> tuple[str, str]:
    """The modifiers that a load and a store share, and what follows their address."""
    split = f", {form.split}" if form.shape is TmemShape.HALVES else ""
    return f"sync.aligned.{form.shape}.x{form.registers // form.shape.registers}", split


def _load(_: Builder, value: Value) -> _Instruction:
    form = value.attr_as(ops.TmemLoad)
    (name, split), count, extreme = _transfer(form), form.registers, form.extreme
    if extreme is None:
        text = f"ld.{name}{'.pack::16b' * form.packed}.b32 {_vector(0, count)}, [${count}]"
        return _Instruction(text + split, value.args)
    name += f".{'max' if extreme.greatest else 'min'}"
    name += ".abs" * extreme.absolute + ".NaN" * extreme.keeps_nan
    name += ".f32" if extreme.floating else ".s32" if extreme.signed else ".u32"
    text = f"ld.red.{name} {_vector(0, count)}, ${count}, [${count + 1}]{split}"
    return _Instruction(text, value.args, _REDUCING)


def _store(_: Builder, value: Value) -> _Instruction:
    form = value.attr_as(ops.TmemStore)
    name, split = _transfer(form)
    text = f"st.{name}{'.unpack::16b' * form.packed}.b32 [$0]{split}, {_vector(1, form.registers)}"
    return _Instruction(text, value.args)


def _commit(b: Builder, value: Value) -> _Instruction:
    (pair, multicast), (barrier, blocks) = value.attr_as(ops.TmemCommit), value.args
    name = f"commit.{_group(pair)}.mbarrier::arrive::one.shared::cluster"
    if multicast:
        text = f"{name}.multicast::cluster.b64 [$0], $1"
        return _Instruction(text, (barrier, b.resize(blocks, I16)))
    return _Instruction(f"{name}.b64 [$0]", (barrier,))


def _copy(b: Builder, value: Value) -> _Instruction:
    (spread, bits, pair), (origin, address, matrix) = value.attr_as(ops.TmemCopy), value.args
    formats = f".b8x16.b{bits}x16_p{128 - 16 * bits}" if bits < 8 else ""
    text = f"cp.{_group(pair)}.{spread}{formats} [$0], $1"
    return _Instruction(text, (address, absolute_descriptor(b, matrix, origin)))


def _product_name(form: TmemProduct, descriptor: Value, sparse: bool) -> str:
    is_tf32 = descriptor.op is ops.CONST and descriptor.imm >> _A_TYPE_AT & 7 == _TF32
    kind = "tf32" if is_tf32 and form.kind is TmemKind.F16 else form.kind
    name = f"mma{'.ws' * form.weight_stationary}{'.sp' * sparse}.{_group(form.pair)}.kind::{kind}"
    if form.kind.is_scaled:
        name += f".block_scale.block{_SCALE_BLOCKS[form.kind]}"
    name += ".ashift" * form.shifts_a
    if form.collector is not Collector.DISCARD or form.buffer:
        buffer = f"b{form.buffer}" if form.weight_stationary else "a"
        name += f".collector::{buffer}::{form.collector}"
    return name


def _product_targets(form: TmemProduct, sparse: bool) -> tuple[str, ...]:
    if form.kind is TmemKind.I8:
        return _WITH_INTEGERS
    if sparse and form.kind in (TmemKind.MXF4, TmemKind.MXF4NVF4):
        return _SPECIFIC
    return _SCALING_D if form.d_shift else _ALL


def _multiply(b: Builder, value: Value) -> _Instruction:
    """The descriptor alone makes a product sparse or tf32: ptxas writes the same code without."""
    form = value.attr_as(TmemProduct)
    origin, d, left, right, descriptor, metadata, adds, *last = value.args
    sparse = metadata is not ZERO
    if descriptor.op is ops.CONST:
        sparse = bool(descriptor.imm & _SPARSE_BIT)
    left = left if form.a_in_tmem else absolute_descriptor(b, left, origin)
    args = d, left, absolute_descriptor(b, right, origin), descriptor, metadata, adds, *last
    operands = ["[$0]", "[$1]" if form.a_in_tmem else "$1", "$2", *["[$4]"] * sparse, "$3"]
    if form.kind.is_scaled:
        operands += ["[$6]", "[$7]", "$5"]
    elif form.weight_stationary:
        operands += ["$5", *["$6"] * form.masked]
    else:
        operands += [*[_vector(6, len(last))] * form.masked, "$5"]
        operands += [str(form.d_shift)] * (form.d_shift > 0)
    text = f"{_product_name(form, descriptor, sparse)} {', '.join(operands)}"
    return _Instruction(text, args, _product_targets(form, sparse))


def _order(_: Builder, value: Value) -> _Instruction:
    order = value.attr_as(ops.TmemOrder)
    return _Instruction(order + ".sync.aligned" * order.startswith("wait"), ())


_INSTRUCTIONS: dict[Op, Callable[[Builder, Value], _Instruction]] = {
    ops.TMEM_ALLOCATE: _for_group("alloc.{}.sync.aligned.shared::cta.b32 [$0], $1"),
    ops.TMEM_FREE: _for_group("dealloc.{}.sync.aligned.b32 $0, $1"),
    ops.TMEM_RELINQUISH: _for_group("relinquish_alloc_permit.{}.sync.aligned"),
    ops.TMEM_SHIFT: _for_group("shift.{}.down [$0]", _SPECIFIC),
    ops.TMEM_LOAD: _load,
    ops.TMEM_STORE: _store,
    ops.TMEM_ORDER: _order,
    ops.TMEM_COMMIT: _commit,
    ops.TMEM_COPY: _copy,
    ops.TMEM_MMA: _multiply,
}
