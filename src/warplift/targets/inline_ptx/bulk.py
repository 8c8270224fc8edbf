"""Instruction selection for bulk and tensor copies."""

from collections.abc import Sequence
from functools import partial

from warplift.architectures import arch_version
from warplift.errors import UnsupportedError
from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.identities import is_const
from warplift.ir.ops import BulkCopy, BulkType, BulkUpdate, Scope, TensorCopy, Traversal
from warplift.ir.types import I16, I64, VOID
from warplift.targets.inline_ptx.assembly import ASSEMBLY, SCOPES, Assembly

_COMPLETES = "mbarrier::complete_tx::bytes"
_LOAD_MODES = {
    Traversal.TILE: "tile",
    Traversal.ROWS: "tile::gather4",
    Traversal.IM2COL: "im2col",
    Traversal.WIDE: "im2col::w",
    Traversal.WIDE_128: "im2col::w::128",
}
_STORE_MODES = {
    Traversal.TILE: "tile",
    Traversal.ROWS: "tile::scatter4",
    Traversal.IM2COL: "im2col_no_offs",
}
_HOPPERS = (Traversal.TILE, Traversal.IM2COL)


class _Instruction:
    """Builds an inline PTX instruction, one operand at a time."""

    def __init__(self, b: Builder, name: str) -> None:
        self._b, self._name = b, name
        self._operands: list[str] = []
        self._values: list[Value] = []

    def _refer(self, values: Sequence[Value]) -> str:
        start = len(self._values)
        self._values += values
        return ", ".join(f"${number}" for number in range(start, len(self._values)))

    def add(self, form: str, *values: Value, modifier: str = "") -> None:
        """Each `{}` of the form stands for one of the values."""
        self._name += modifier
        self._operands.append(form.format(*(self._refer([value]) for value in values)))

    def add_tensor(self, tensor_map: Value, coordinates: Sequence[Value]) -> None:
        self._operands.append(f"[{self._refer([tensor_map])}, {{{self._refer(coordinates)}}}]")

    def add_offsets(self, form: TensorCopy, offsets: Value) -> None:
        b, start, fields = self._b, 0, []
        for width in form.offset_widths:
            fields.append(b.resize(b.and_(b.lshr(offsets, start), (1 << width) - 1), I16))
            start += width
        if fields:
            self._operands.append(f"{{{self._refer(fields)}}}")

    def add_mask(self, mask: Value, modifier: str) -> None:
        self.add("{}", self._b.resize(mask, I16), modifier=modifier)

    def add_policy(self, policy: Value) -> None:
        if not is_const(policy, 0):
            self.add("{}", policy, modifier=".L2::cache_hint")

    def emit(self, arch: str = "sm_90") -> Value:
        text = f"{self._name} {', '.join(self._operands)}".rstrip() + ";"
        instruction = Assembly(text, arch)
        return self._b.emit(ASSEMBLY, VOID, *self._values, attr=instruction)


def _bulk_name(form: BulkCopy, path: str) -> str:
    """A reduction with no scope is atomic for the whole system."""
    if form.update is BulkUpdate.NONE:
        if form.scope is not Scope.THREAD:
            raise UnsupportedError("a bulk copy with a scope needs a newer PTX than LLVM writes")
        return f"cp.async.bulk.{path}"
    type: str = form.type
    if form.update in (BulkUpdate.AND, BulkUpdate.OR, BulkUpdate.XOR):
        type = "b" + type[1:]
    elif form.update is BulkUpdate.ADD and form.type in (BulkType.F16, BulkType.BF16):
        type = "noftz." + type
    return f"cp.reduce.async.bulk.{path}.{form.update}.{type}"


def _destination(form: BulkCopy | TensorCopy) -> str:
    return "shared::cluster" if form.remote else "shared::cta"


def _load(b: Builder, value: Value) -> Value:
    """`.ignore_oob` is newer than the PTX that LLVM writes, and changes no instruction."""
    (*copy, receivers, policy), form = value.args, value.attr_as(BulkCopy)
    ptx = _Instruction(b, _bulk_name(form, f"{_destination(form)}.global.{_COMPLETES}"))
    ptx.add("[{}], [{}], {}, [{}]", *copy)
    if form.multicast:
        ptx.add_mask(receivers, ".multicast::cluster")
    ptx.add_policy(policy)
    return ptx.emit()


def _store(b: Builder, value: Value) -> Value:
    *copy, mask, policy = value.args
    ptx = _Instruction(b, _bulk_name(value.attr_as(BulkCopy), "global.shared::cta.bulk_group"))
    ptx.add("[{}], [{}], {}", *copy)
    ptx.add_policy(policy)
    if is_const(mask, ops.EVERY_BYTE):
        return ptx.emit()
    ptx.add_mask(mask, ".cp_mask")
    return ptx.emit("sm_100")


def _send(b: Builder, value: Value) -> Value:
    path = f"shared::cluster.shared::cta.{_COMPLETES}"
    ptx = _Instruction(b, _bulk_name(value.attr_as(BulkCopy), path))
    ptx.add("[{}], [{}], {}, [{}]", *value.args)
    return ptx.emit()


def _prefetch(b: Builder, value: Value) -> Value:
    ptx = _Instruction(b, "cp.async.bulk.prefetch.L2.global")
    ptx.add("[{}], {}", *value.args[:2])
    ptx.add_policy(value.args[2])
    return ptx.emit()


def _zero(b: Builder, value: Value) -> Value:
    ptx = _Instruction(b, "st.bulk.weak.shared::cta")
    ptx.add("[{}], {}, 0", value.args[0], b.resize(value.args[1], I64))
    return ptx.emit("sm_100")


def _load_tensor(blackwell: str, b: Builder, value: Value) -> Value:
    target, tensor_map, barrier, receivers, offsets, policy, *coordinates = value.args
    form = value.attr_as(TensorCopy)
    path = f"{_destination(form)}.global.{_LOAD_MODES[form.traversal]}.{_COMPLETES}"
    ptx = _Instruction(
        b, f"cp.async.bulk.tensor.{form.rank}d.{path}{'.cta_group::2' * form.paired}"
    )
    ptx.add("[{}]", target)
    ptx.add_tensor(tensor_map, coordinates)
    ptx.add("[{}]", barrier)
    ptx.add_offsets(form, offsets)
    if form.multicast:
        ptx.add_mask(receivers, ".multicast::cluster")
    ptx.add_policy(policy)
    if form.traversal in _HOPPERS and not form.paired:
        return ptx.emit()
    is_special = form.remote or form.paired or form.traversal is Traversal.WIDE_128
    return ptx.emit(blackwell if is_special else "sm_100")


def _store_tensor(blackwell: str, b: Builder, value: Value) -> Value:
    (source, tensor_map, policy, *coordinates), form = value.args, value.attr_as(TensorCopy)
    path = f"async.bulk.tensor.{form.rank}d.global.shared::cta"
    name = f"cp.{path}" if form.update is BulkUpdate.NONE else f"cp.reduce.{path}.{form.update}"
    ptx = _Instruction(b, f"{name}.{_STORE_MODES[form.traversal]}.bulk_group")
    ptx.add_tensor(tensor_map, coordinates)
    ptx.add("[{}]", source)
    ptx.add_policy(policy)
    return ptx.emit("sm_90" if form.traversal in _HOPPERS else blackwell)


def _prefetch_tensor(blackwell: str, b: Builder, value: Value) -> Value:
    (tensor_map, offsets, policy, *coordinates), form = value.args, value.attr_as(TensorCopy)
    mode = _LOAD_MODES[form.traversal]
    ptx = _Instruction(b, f"cp.async.bulk.prefetch.tensor.{form.rank}d.L2.global.{mode}")
    ptx.add_tensor(tensor_map, coordinates)
    ptx.add_offsets(form, offsets)
    ptx.add_policy(policy)
    return ptx.emit("sm_90" if form.traversal in _HOPPERS else blackwell)


def _prefetch_map(b: Builder, value: Value) -> Value:
    ptx = _Instruction(b, "prefetch.tensormap")
    ptx.add("[{}]", *value.args)
    return ptx.emit()


def _order_map(b: Builder, value: Value) -> Value:
    ordering = "acquire" if value.op is ops.TENSOR_MAP_ACQUIRE else "release"
    scope = SCOPES[value.attr_as(Scope)]
    ptx = _Instruction(b, f"fence.proxy.tensormap::generic.{ordering}.{scope}")
    if value.args:
        ptx.add("[{}], 128", *value.args)
    return ptx.emit()


def _order_aliases(b: Builder, _: Value) -> Value:
    return _Instruction(b, "fence.proxy.alias").emit("sm_75")


def rules(arch: str) -> Rules:
    # Most of Blackwell's modes are only in the GPUs for data centres, and in code built for them.
    blackwell = arch if arch[-1] in "af" and 100 <= arch_version(arch) < 120 else "sm_100a"
    return Rules({
        ops.BULK_LOAD: (_load,),
        ops.BULK_STORE: (_store,),
        ops.BULK_SEND: (_send,),
        ops.BULK_PREFETCH: (_prefetch,),
        ops.BULK_ZERO: (_zero,),
        ops.TENSOR_LOAD: (partial(_load_tensor, blackwell),),
        ops.TENSOR_STORE: (partial(_store_tensor, blackwell),),
        ops.TENSOR_PREFETCH: (partial(_prefetch_tensor, blackwell),),
        ops.TENSOR_MAP_PREFETCH: (_prefetch_map,),
        ops.TENSOR_MAP_RELEASE: (_order_map,),
        ops.TENSOR_MAP_ACQUIRE: (_order_map,),
        ops.ALIAS_FENCE: (_order_aliases,),
    })  # fmt: skip
