"""Bulk and tensor copies. They become inline PTX.

An operand in brackets names the first of several uniform registers, which hold the addresses and
coordinates one after the other.
"""

from dataclasses import dataclass, field
from itertools import product

from warplift.frontends.sass.clusters import CLUSTERS, shared_address
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.external import ExternalCall, external
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import R, Refusal
from warplift.frontends.sass.thread import Thread
from warplift.frontends.sass.waterfall import for_selected_lanes
from warplift.ir.core import Value
from warplift.ir.ops import Assembly
from warplift.ir.types import GENERIC, GLOBAL, I16, I32, I64

_BULK = "bulk and tensor copies (TMA)"
_COMPLETES = "mbarrier::complete_tx::bytes"
_DIMENSIONS = {f"{n}D": n for n in range(1, 6)}
_REDUCTIONS = {op.upper(): op for op in ("add", "min", "max", "inc", "dec", "and", "or", "xor")}
_REDUCED_TYPES = {
    **{name.upper(): name for name in ("s32", "u64", "s64", "f32", "f64")},
    "64": "u64",
    "F16": "noftz.f16",
    "BF16": "noftz.bf16",
}
_STACK_POINTER = R + 1


@dataclass
class _Instruction:
    """Builds an inline PTX instruction, one operand at a time."""

    thread: Thread
    name: str
    feature: str = _BULK
    _operands: list[str] = field(default_factory=list)
    _values: list[Value] = field(default_factory=list)

    def _refer(self, *values: Value) -> str:
        start = len(self._values)
        self._values += values
        return ", ".join(f"${number}" for number in range(start, len(self._values)))

    def add(self, value: Value, modifier: str = "") -> None:
        self.name += modifier
        self._operands.append(self._refer(value))

    def add_list(self, values: list[Value]) -> None:
        self._operands.append(f"{{{self._refer(*values)}}}")

    def add_shared(self, word: Value) -> None:
        self.add_address(shared_address(self.thread, word))

    def add_address(self, address: Value) -> None:
        self._operands.append(f"[{self._refer(address)}]")

    def add_tensor(self, tensor_map: Value, coordinates: list[Value]) -> None:
        tensor_map = self.thread.b.cast(tensor_map, GENERIC)
        self._operands.append(f"[{self._refer(tensor_map)}, {{{self._refer(*coordinates)}}}]")

    def add_receivers(self, mask: Value) -> None:
        self.feature = CLUSTERS
        self.add(self.thread.b.resize(mask, I16), ".multicast::cluster")

    def emit_with_policy(self, i: Operands) -> None:
        """Ends it with the cache policy, if the instruction has one."""
        if i.kind(last := len(i.operands) - 1) == "descriptor":
            self.add(
                i.b.pack(*i.registers(i.operand(last, "descriptor").number, 2)), ".L2::cache_hint"
            )
        self.emit()

    def emit(self) -> None:
        text = f"{self.name} {', '.join(self._operands)}".rstrip() + ";"
        self.thread.b.assembly(Assembly(text, self.feature, "sm_90"), *self._values)


def _register_run(i: Operands, index: int, count: int) -> list[Value]:
    operand = i.operand(index, "memory")
    if operand.number or len(operand.terms) != 1 or operand.terms[0].suffix not in ("", "64"):
        raise Refusal(f"operand {index + 1} is not a plain run of registers")
    return [i.register(operand.terms[0].number + n) for n in range(count)]


def _pair(i: Operands, index: int) -> Value:
    return i.b.pack(*_register_run(i, index, 2))


def _destination(i: Operands) -> str:
    """A copy's target space. sm_120 reaches only its own block, and calls the driver for more."""
    return "shared::cta" if i.thread.kernel.cubin.version >= 120 else "shared::cluster"


def _reduction(i: Operands) -> str:
    """The operation, and the type of the elements."""
    operation, type = i.choice(_REDUCTIONS), i.choice(_REDUCED_TYPES, "u32")
    i.has("RN")
    if operation in ("and", "or", "xor"):
        type = "b" + type[1:]
    return f"{operation}.{type if operation == 'add' else type.removeprefix('noftz.')}"


@semantics("UBLKCP", "UBLKRED", needs_branch=True)
@for_selected_lanes
def copy_bytes(i: Operands) -> None:
    """The third operand has the size, in units of 16 bytes, below the mask of the receivers."""
    b, extent = i.b, i.integer(2)
    to_global, from_global = (i.choice({"G": True, "S": False}) for _ in range(2))
    target = "global" if to_global else _destination(i) if from_global else "shared::cluster"
    source = "global" if from_global else "shared::cta"
    path = f"async.bulk.{target}.{source}.{'bulk_group' if to_global else _COMPLETES}"
    name = f"cp.{path}" if i.opcode == "UBLKCP" else f"cp.reduce.{path}.{_reduction(i)}"
    ptx = _Instruction(i.thread, name, _BULK if to_global or from_global else CLUSTERS)
    for index, is_global in enumerate((to_global, from_global)):
        if is_global:
            ptx.add_address(b.cast(_pair(i, index), GLOBAL))
        else:
            ptx.add_shared(*_register_run(i, index, 1))
    ptx.add(b.shl(b.and_(extent, 0xFFFF), 4))
    if not to_global:
        ptx.add_shared(_register_run(i, 0, 2)[1])
    if i.has("MULTICAST"):
        ptx.add_receivers(b.lshr(extent, 16))
    ptx.emit_with_policy(i)


@semantics("UBLKPF", needs_branch=True)
@for_selected_lanes
def prefetch_bytes(i: Operands) -> None:
    i.require("L2")
    ptx = _Instruction(i.thread, "cp.async.bulk.prefetch.L2.global")
    ptx.add_address(i.b.cast(_pair(i, 0), GLOBAL))
    ptx.add(i.b.shl(i.b.and_(i.integer(1), 0xFFFF), 4))
    ptx.emit_with_policy(i)


def _filter_offsets(i: Operands, dimensions: int) -> list[Value]:
    """The offsets of the im2col mode share the low half of the third operand."""
    b, count = i.b, dimensions - 2
    width = 16 // count
    fields = (b.and_(b.lshr(i.integer(2), width * n), (1 << width) - 1) for n in range(count))
    return [b.resize(offset, I16) for offset in fields]


def _tensor_load(thread: Thread, space: str, dimensions: int, im2col: bool) -> _Instruction:
    mode = "im2col" if im2col else "tile"
    name = f"cp.async.bulk.tensor.{dimensions}d.{space}.global.{mode}.{_COMPLETES}"
    return _Instruction(thread, name)


@semantics("UTMALDG", needs_branch=True)
@for_selected_lanes
def load_tensor(i: Operands) -> None:
    dimensions, im2col = i.choice(_DIMENSIONS), i.has("IM2COL")
    target, barrier, *coordinates = _register_run(i, 0, 2 + dimensions)
    ptx = _tensor_load(i.thread, _destination(i), dimensions, im2col)
    ptx.add_shared(target)
    ptx.add_tensor(_pair(i, 1), coordinates)
    ptx.add_shared(barrier)
    if im2col:
        ptx.add_list(_filter_offsets(i, dimensions))
    if i.has("MULTICAST"):
        ptx.add_receivers(i.b.lshr(i.integer(2), 16))
    ptx.emit_with_policy(i)


@semantics("UTMASTG", "UTMAREDG", needs_branch=True)
@for_selected_lanes
def store_tensor(i: Operands) -> None:
    dimensions, mode = i.choice(_DIMENSIONS), "im2col_no_offs" if i.has("IM2COL") else "tile"
    source, *coordinates = _register_run(i, 0, 1 + dimensions)
    path = f"async.bulk.tensor.{dimensions}d.global.shared::cta"
    name = f"cp.{path}" if i.opcode == "UTMASTG" else f"cp.reduce.{path}.{i.choice(_REDUCTIONS)}"
    ptx = _Instruction(i.thread, f"{name}.{mode}.bulk_group")
    ptx.add_tensor(_pair(i, 1), coordinates)
    ptx.add_shared(source)
    ptx.emit_with_policy(i)


@semantics("UTMAPF", needs_branch=True)
@for_selected_lanes
def prefetch_tensor(i: Operands) -> None:
    i.require("L2")
    dimensions, im2col = i.choice(_DIMENSIONS), i.has("IM2COL")
    name = f"cp.async.bulk.prefetch.tensor.{dimensions}d.L2.global{'.im2col' * im2col}"
    ptx = _Instruction(i.thread, name)
    ptx.add_tensor(_pair(i, 1), _register_run(i, 0, dimensions))
    if im2col:
        ptx.add_list(_filter_offsets(i, dimensions))
    ptx.emit_with_policy(i)


@semantics("UTMACCTL", needs_branch=True)
@for_selected_lanes
def control_tensor_map_cache(i: Operands) -> None:
    acquire = "fence.proxy.tensormap::generic.acquire.sys [$0], 128;"
    text = i.choice({"PF": "prefetch.tensormap [$0];", "IV": acquire})
    i.b.assembly(Assembly(text, _BULK, "sm_90"), i.b.cast(_pair(i, 0), GENERIC))


# On sm_120 ptxas calls the driver for a copy that may reach another block. The cache policy, which
# is the last argument, changes no result.

_SYSCALL = "__cuda_syscall_cp_async_bulk"
_SPREADS = ("unicast", "multicast")
_TENSOR_SYSCALLS = {
    f"{_SYSCALL}_tensor_{dimensions}d_{mode}_{spread}": (dimensions, mode == "im2col")
    for dimensions, mode, spread in product(_DIMENSIONS.values(), ("tile", "im2col"), _SPREADS)
}


@external(*(f"{_SYSCALL}_{spread}" for spread in _SPREADS))
def copy_bytes_by_driver(call: ExternalCall) -> None:
    target, source, size, receivers, barrier = call.arguments(I64, I64, I32, I32, I64)
    ptx = _Instruction(call.thread, f"cp.async.bulk.shared::cluster.global.{_COMPLETES}")
    ptx.add_shared(call.b.low(target))
    ptx.add_address(call.b.cast(source, GLOBAL))
    ptx.add(size)
    ptx.add_shared(call.b.low(barrier))
    if call.name.endswith("multicast"):
        ptx.add_receivers(receivers)
    ptx.emit()


@external(*_TENSOR_SYSCALLS)
def load_tensor_by_driver(call: ExternalCall) -> None:
    b, thread, (dimensions, im2col) = call.b, call.thread, _TENSOR_SYSCALLS[call.name]
    target, tensor_map, *coordinates, receivers, barrier = call.arguments(I64, I64, *[I32] * 6, I64)
    ptx = _tensor_load(thread, "shared::cluster", dimensions, im2col)
    ptx.add_shared(b.low(target))
    ptx.add_tensor(tensor_map, coordinates[:dimensions])
    ptx.add_shared(b.low(barrier))
    if im2col:
        stack = b.offset(thread.frame(), thread.read(_STACK_POINTER))
        ptx.add_list([b.load(I16, b.offset(stack, 2 * n)) for n in range(dimensions - 2)])
    if call.name.endswith("multicast"):
        ptx.add_receivers(receivers)
    ptx.emit()
