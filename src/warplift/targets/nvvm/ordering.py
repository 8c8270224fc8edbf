"""Keeps the scopes and orderings of atomics and accesses, where LLVM would lose them."""

from warplift.architectures import arch_version
from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import Function, Value
from warplift.ir.ops import Access, Atomic, Ordering, Scope
from warplift.ir.types import BF16, F32, F64, GENERIC, GLOBAL, INTEGERS, SHARED, VOID, Type
from warplift.passes.rewrite import rewrite
from warplift.targets.inline_ptx.assembly import Assembly, assemble
from warplift.targets.inline_ptx.atomics import atomic_text, loses_subnormals


def keep_orderings(function: Function, arch: str) -> None:
    """The function must have no guards left."""
    if not any(map(_may_change, function.values())):
        return
    rules = Rules({ops.LOAD: (_load,), ops.STORE: (_store,)})
    rules.on(ops.ATOMIC)(lambda b, value: _atomic(b, value, arch_version(arch)))
    rewrite(function, rules.then(IDENTITIES))


def _may_change(value: Value) -> bool:
    if value.op is ops.LOAD or value.op is ops.STORE:
        return not ops.is_plain(value)
    return value.op is ops.ATOMIC and not _is_default(value)


def _is_default(atomic: Value) -> bool:
    """LLVM writes every atomicrmw as PTX's plain atom: relaxed, for the device, and flushing."""
    attr = atomic.attr_as(Atomic)
    scope = "block" if atomic.args[0].type is SHARED else "device"
    return attr.scope == scope and not attr.acquires and not loses_subnormals(atomic)


def _atomic(b: Builder, value: Value, version: int) -> Value | None:
    (address, operand, _), type = value.args, value.type
    if _is_default(value) or (type.element is BF16 and version < 90):
        return None  # the latter becomes a loop of compare-and-swaps, which keep their scope
    held = type if type in (F32, F64) else INTEGERS[type.bits]
    instruction = Assembly(atomic_text(value), result_types=(held,))
    return b.cast(assemble(b, instruction, address, b.cast(operand, held))[0], type)


def _mmio_address(b: Builder, address: Value, access: Access) -> Value:
    """A device's register is in global memory, and LLVM writes .mmio only for that."""
    return b.cast(address, GLOBAL) if access.mmio and address.type is GENERIC else address


def _needs_integer(type: Type, access: Access) -> bool:
    """Whether LLVM must be given a vector as one integer, for it has no atomic vectors."""
    return access.scope != Scope.THREAD and type.count > 1 and type.bits <= 64


def _load(b: Builder, value: Value) -> Value | None:
    (address, guard), type, access = value.args, value.type, value.attr_as(Access)
    if type.bits > 64 and access.acquires:
        loaded = b.load(type, address, guard, access._replace(acquires=False, volatile=True))
        b.fence(Scope.BLOCK, Ordering.ACQUIRE)
        return loaded
    place = _mmio_address(b, address, access)
    moved = INTEGERS[type.bits] if _needs_integer(type, access) else type
    if place is address and moved is type:
        return None
    return b.cast(b.load(moved, place, guard, access), type)


def _store(b: Builder, value: Value) -> Value | None:
    (address, data, guard), access = value.args, value.attr_as(Access)
    place = _mmio_address(b, address, access)
    moved = b.bits(data) if _needs_integer(data.type, access) else data
    if place is address and moved is data:
        return None
    return b.emit(ops.STORE, VOID, place, moved, guard, attr=access)
