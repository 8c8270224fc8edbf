"""Bulk and tensor copies.

An operand in brackets names the first of several uniform registers, which hold the addresses and
coordinates one after the other. A further register has a size or im2col's offsets in its low half,
and a mask in its high one.
"""

from itertools import product

from warplift.frontends.sass.clusters import shared_address
from warplift.frontends.sass.modifiers import SCOPES
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.external import ExternalCall, external
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import R, Refusal
from warplift.frontends.sass.waterfall import issued_once
from warplift.ir import ops
from warplift.ir.core import ZERO, Value, const
from warplift.ir.ops import BulkCopy, BulkType, BulkUpdate, Scope, TensorCopy, Traversal
from warplift.ir.types import GENERIC, GLOBAL, I16, I32, I64, VOID, Type

_RANKS = {f"{n}D": n for n in range(1, 6)}
_UPDATES = {each.upper(): each for each in BulkUpdate if each is not BulkUpdate.NONE}
_TYPES = {**{each.upper(): each for each in BulkType}, "64": BulkType.U64}
_TRAVERSALS = Traversal.spelled(
    GATHER4="rows", SCATTER4="rows", IM2COL="im2col", W="wide", W128="wide_128"
)
_NO_POLICY = const(I64, 0)
_STACK_POINTER = R + 1


def _register_run(i: Operands, index: int, count: int) -> list[Value]:
    operand = i.operand(index, "memory")
    if operand.number or len(operand.terms) != 1 or operand.terms[0].suffix not in ("", "64"):
        raise Refusal(f"operand {index + 1} is not a plain run of registers")
    return [i.register(operand.terms[0].number + n) for n in range(count)]


def _pointer(i: Operands, index: int, type: Type) -> Value:
    return i.b.cast(i.b.pack(*_register_run(i, index, 2)), type)


def _shared(i: Operands, index: int, count: int) -> list[Value]:
    return [shared_address(i.thread, word) for word in _register_run(i, index, count)]


def _policy(i: Operands) -> Value:
    if i.kind(last := len(i.operands) - 1) != "descriptor":
        return _NO_POLICY
    return i.b.pack(*i.registers(i.operand(last, "descriptor").number, 2))


def _size(i: Operands, index: int) -> Value:
    return i.b.mul(i.b.and_(i.integer(index), 0xFFFF), ops.BULK_UNIT)


def _mask(i: Operands) -> Value:
    return i.b.lshr(i.integer(2), 16)


def _loads_remotely(i: Operands) -> bool:
    """sm_120 reaches only its own block, and calls the driver for more."""
    return i.thread.kernel.cubin.version < 120


@semantics("UBLKCP", "UBLKRED", needs_branch=True)
@issued_once
def copy_bytes(i: Operands) -> None:
    b, size = i.b, _size(i, 2)
    to_global, from_global = (i.choice({"G": True, "S": False}) for _ in range(2))
    form = BulkCopy(scope=i.choice(SCOPES) if i.has("STRONG") else Scope.THREAD)
    if i.opcode == "UBLKRED" and not from_global:
        form = form._replace(update=i.choice(_UPDATES), type=i.choice(_TYPES, BulkType.U32))
        i.has("RN")
    if to_global and from_global:
        raise Refusal("a copy within global memory is not known")
    if to_global:
        mask = _mask(i) if i.has("DST_G_BYTE_MASK") else const(I32, ops.EVERY_BYTE)
        places = _pointer(i, 0, GLOBAL), *_shared(i, 1, 1)
        b.emit(ops.BULK_STORE, VOID, *places, size, mask, _policy(i), attr=form)
        return
    target, barrier = _shared(i, 0, 2)
    if not from_global:
        b.emit(ops.BULK_SEND, VOID, target, *_shared(i, 1, 1), size, barrier, attr=form)
        return
    form = form._replace(
        remote=_loads_remotely(i),
        multicast=i.has("MULTICAST"),
        overhangs=i.thread.address in i.thread.section.overhanging_copies,
    )
    source, receivers = _pointer(i, 1, GLOBAL), _mask(i) if form.multicast else ZERO
    b.emit(ops.BULK_LOAD, VOID, target, source, size, barrier, receivers, _policy(i), attr=form)


@semantics("UBLKPF", needs_branch=True)
@issued_once
def prefetch_bytes(i: Operands) -> None:
    i.require("L2")
    i.b.emit(ops.BULK_PREFETCH, VOID, _pointer(i, 0, GLOBAL), _size(i, 1), _policy(i))


@semantics("UMEMSETS", needs_branch=True)
@issued_once
def clear_bytes(i: Operands) -> None:
    i.require("64")
    if i.integer(1) is not ZERO:
        raise Refusal("only a fill with zeros is known")
    i.b.emit(ops.BULK_ZERO, VOID, i.address(0, "shared"), i.b.shl(i.integer(2), 3))


def _tensor_form(i: Operands) -> TensorCopy:
    form = TensorCopy(i.choice(_RANKS), i.choice(_TRAVERSALS, Traversal.TILE))
    if not form.is_possible:
        raise Refusal(f"its mode is not known for {form.rank} dimensions")
    return form


def _offsets(i: Operands, form: TensorCopy) -> Value:
    return i.b.and_(i.integer(2), 0xFFFF) if form.offset_widths else ZERO


@semantics("UTMALDG", needs_branch=True)
@issued_once
def load_tensor(i: Operands) -> None:
    form = _tensor_form(i)._replace(
        remote=_loads_remotely(i), multicast=i.has("MULTICAST"), paired=i.has("2CTA")
    )
    (target, barrier), coordinates = _shared(i, 0, 2), _register_run(i, 0, 2 + form.coordinates)[2:]
    details = _mask(i) if form.multicast else ZERO, _offsets(i, form), _policy(i)
    places = target, _pointer(i, 1, GENERIC), barrier
    i.b.emit(ops.TENSOR_LOAD, VOID, *places, *details, *coordinates, attr=form)


@semantics("UTMASTG", "UTMAREDG", needs_branch=True)
@issued_once
def store_tensor(i: Operands) -> None:
    form = _tensor_form(i)
    if form.traversal in (Traversal.WIDE, Traversal.WIDE_128):
        raise Refusal("a store in a wide im2col mode is not known")
    if i.opcode == "UTMAREDG":
        form = form._replace(update=i.choice(_UPDATES))
    places = *_shared(i, 0, 1), _pointer(i, 1, GENERIC)
    coordinates = _register_run(i, 0, 1 + form.coordinates)[1:]
    i.b.emit(ops.TENSOR_STORE, VOID, *places, _policy(i), *coordinates, attr=form)


@semantics("UTMAPF", needs_branch=True)
@issued_once
def prefetch_tensor(i: Operands) -> None:
    i.require("L2")
    form = _tensor_form(i)
    operands = _pointer(i, 1, GENERIC), _offsets(i, form), _policy(i)
    i.b.emit(
        ops.TENSOR_PREFETCH, VOID, *operands, *_register_run(i, 0, form.coordinates), attr=form
    )


@semantics("UTMACCTL", needs_branch=True)
@issued_once
def control_tensor_map_cache(i: Operands) -> None:
    if i.choice({"PF": True, "IV": False}):
        i.b.emit(ops.TENSOR_MAP_PREFETCH, VOID, _pointer(i, 0, GENERIC))
    else:  # it is the same for every scope
        i.b.emit(ops.TENSOR_MAP_ACQUIRE, VOID, _pointer(i, 0, GENERIC), attr=Scope.SYSTEM)


# On sm_120 ptxas calls the driver for a copy that may reach another block. The cache policy, which
# is the last argument, changes no result.

_SYSCALL = "__cuda_syscall_cp_async_bulk"
_SPREADS = {"unicast": False, "multicast": True}
_TENSOR_SYSCALLS = {
    f"{_SYSCALL}_tensor_{rank}d_{traversal}_{spread}": TensorCopy(
        rank, traversal, remote=True, multicast=_SPREADS[spread]
    )
    for rank, traversal, spread in product(
        range(1, 6), (Traversal.TILE, Traversal.IM2COL), _SPREADS
    )
    if TensorCopy(rank, traversal).is_possible
}


def _passed_address(call: ExternalCall, address: Value) -> Value:
    return shared_address(call.thread, call.b.low(address))


def _passed_receivers(call: ExternalCall, mask: Value) -> Value:
    return call.b.and_(mask, 0xFFFF) if call.name.endswith("multicast") else ZERO


@external(*(f"{_SYSCALL}_{spread}" for spread in _SPREADS))
def copy_bytes_by_driver(call: ExternalCall) -> None:
    target, source, size, mask, barrier = call.arguments(I64, I64, I32, I32, I64)
    b, form = call.b, BulkCopy(remote=True, multicast=call.name.endswith("multicast"))
    copy = _passed_address(call, target), b.cast(source, GLOBAL), size
    signal = _passed_address(call, barrier), _passed_receivers(call, mask)
    b.emit(ops.BULK_LOAD, VOID, *copy, *signal, _NO_POLICY, attr=form)


@external(*_TENSOR_SYSCALLS)
def load_tensor_by_driver(call: ExternalCall) -> None:
    b, thread, form = call.b, call.thread, _TENSOR_SYSCALLS[call.name]
    target, tensor_map, *coordinates, mask, barrier = call.arguments(I64, I64, *[I32] * 6, I64)
    offsets = ZERO
    for n, width in enumerate(form.offset_widths):  # they are passed on the stack
        place = b.offset(thread.frame(), b.add(thread.read(_STACK_POINTER), 2 * n))
        offsets = b.add(offsets, b.shl(b.resize(b.load(I16, place), I32), n * width))
    target, barrier = _passed_address(call, target), _passed_address(call, barrier)
    places = target, b.cast(tensor_map, GENERIC), barrier
    details = _passed_receivers(call, mask), offsets, _NO_POLICY
    b.emit(ops.TENSOR_LOAD, VOID, *places, *details, *coordinates[: form.rank], attr=form)
