"""Accesses that are not plain, atomics, fences and address spaces."""

from warplift.architectures import arch_version
from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import Function, Value
from warplift.ir.ops import Access, Atomic, Fence, Operation, Ordering, Scope
from warplift.ir.types import F32, F64, GENERIC, GLOBAL, I8, I16, I32, I64, LOCAL, SHARED, Type
from warplift.passes.rewrite import rewrite
from warplift.targets.cuda_cpp.operations.instructions import (
    Instruction,
    carrier,
    spell_instruction,
)
from warplift.targets.cuda_cpp.operations.spelling import (
    FREE,
    Operand,
    Sign,
    Spelling,
    call,
    call_helper,
    define,
)
from warplift.targets.cuda_cpp.operations.table import spells
from warplift.targets.cuda_cpp.operations.types import HALVES, has_members, is_pair_of_halves
from warplift.targets.inline_ptx.assembly import SCOPES, ptx_instruction, ptx_vector, state_space
from warplift.targets.inline_ptx.asynchronous import IN_CLUSTER_SPACE
from warplift.targets.inline_ptx.atomics import atomic_text, loses_subnormals

_SUFFIXES = {Scope.BLOCK: "_block", Scope.DEVICE: "", Scope.SYSTEM: "_system"}
_ATOMICS = {
    "add": "Add", "fadd": "Add", "and": "And", "or": "Or", "xor": "Xor", "xchg": "Exch",
    "smin": "Min", "smax": "Max", "umin": "Min", "umax": "Max", "inc": "Inc", "dec": "Dec",
}  # fmt: skip
_SPACE_NAMES = {"shared": "shared", "local": "local", "constant": "constant"}
_SPACE_NAMES["param"] = "grid_constant"
_LOAD_VOLATILE = define(
    "T $load_volatile(const T* address)", "return *(const volatile T*)address;", template="class T"
)
_STORE_VOLATILE = define(
    "void $store_volatile(T* address, T value)",
    "*(volatile T*)address = value;",
    template="class T",
)


def _moved(access: Value) -> Type:
    return access.args[1].type if access.op is ops.STORE else access.type


def _is_volatile(access: Value) -> bool:
    """Volatile has the widest scope. Local memory has no other."""
    attr = access.attr_as(Access)
    is_only_that = attr.volatile and not attr.mmio and not attr.acquires
    return not ops.is_plain(access) and (is_only_that or access.args[0].type is LOCAL)


def needs_only_volatile(access: Value) -> bool:
    """Whether a volatile lvalue means exactly this load or store."""
    type = _moved(access)
    return _is_volatile(access) and (type.kind == "int" or type in (F32, F64))


def _shared_sign(type: Type) -> Sign:
    return Sign.SAME if type.kind == "int" else Sign.ANY


@spells(ops.LOAD, ops.STORE)
def _access(value: Value) -> Spelling | None:
    type, loads = _moved(value), value.op is ops.LOAD
    sign = _shared_sign(type)
    address = Operand(sign, exact=True, pointee=type, written=not loads)
    if ops.is_plain(value):
        if not (loads and value.attr_as(Access).invariant and value.args[0].type is GLOBAL):
            return None
        if type.element.kind != "pointer" and (
            type.count == 1 or has_members(type) or is_pair_of_halves(type)
        ):
            return call("__ldg", address, result=sign)
    elif needs_only_volatile(value):
        if loads:
            return call_helper(_LOAD_VOLATILE, address, result=sign)
        return call_helper(_STORE_VOLATILE, address, Operand(sign, exact=True))
    return _access_instruction(value, type)


def _access_instruction(value: Value, type: Type) -> Spelling:
    access, address, held = value.attr_as(Access), value.args[0].type, carrier(type)
    if ops.is_plain(value):
        qualifiers, name = ".global.nc", "readonly"
    elif _is_volatile(value):
        qualifiers, name = ".volatile" * (address is not LOCAL) + state_space(address), "volatile"
    else:
        name = "mmio" if access.mmio else "acquire" if access.acquires else "relaxed"
        qualifiers = f".{name}{'.relaxed' * access.mmio}.{SCOPES[access.scope]}"
        qualifiers += state_space(GLOBAL if access.mmio else address)
        name += _SUFFIXES[access.scope]
    shape, element = f".v{held.count}" * (held.count > 1), type if type is I8 else held.element
    qualifiers += f"{shape}.{element if element.kind == 'float' else f'b{element.bits}'}"
    data, name = ptx_vector(held.count) if shape else "$", f"{name}_{type}".replace(".", "_")
    if value.op is ops.LOAD:
        text = ptx_instruction("ld" + qualifiers, data, "[$]")
        return spell_instruction(value, Instruction("load_" + name, text), [0])
    text = ptx_instruction("st" + qualifiers, "[$]", data)
    return spell_instruction(value, Instruction("store_" + name, text), [0, 1])


@spells(ops.ATOMIC, ops.CMPXCHG)
def _atomic(value: Value) -> Spelling:
    attr, type, address = value.attr_as(Atomic), value.type, value.args[0].type
    name = "atomic" + ("CAS" if value.op is ops.CMPXCHG else _ATOMICS[attr.operation])
    name += "" if address is SHARED and attr.scope is Scope.BLOCK else _SUFFIXES[attr.scope]
    count = len(value.args) - 1
    if not _is_in_cuda(value):
        name += "_acquire" * attr.acquires + "_noftz" * loses_subnormals(value)
        letter = "s" if _atomic_sign(value) is Sign.SIGNED else "u"
        name += f"_{letter}{type.bits}" if type.kind == "int" else f"_{type}"
        return spell_instruction(value, Instruction(name, atomic_text(value)), range(count))
    sign = _atomic_sign(value)
    place = Operand(sign, exact=True, pointee=type, written=True)
    return call(name, place, *[Operand(sign)] * (count - 1), result=sign)


def _is_in_cuda(atomic: Value) -> bool:
    """CUDA's atomics are relaxed, and those on 16 bits are for generic addresses and the device."""
    attr, type = atomic.attr_as(Atomic), atomic.type
    if attr.acquires or loses_subnormals(atomic):
        return False
    if type is I16 or type.element in HALVES:
        return attr.scope is Scope.DEVICE and atomic.args[0].type is GENERIC
    return True


def _atomic_sign(atomic: Value) -> Sign:
    operation = atomic.attr_as(Atomic).operation
    if operation in (Operation.SMIN, Operation.SMAX):
        return Sign.SIGNED
    is_unsigned = operation in (Operation.UMIN, Operation.UMAX, Operation.INC, Operation.DEC)
    return Sign.UNSIGNED if is_unsigned or atomic.type in (I16, I64) else _shared_sign(atomic.type)


@spells(ops.FENCE)
def _fence(value: Value) -> Spelling:
    scope, ordering = value.attr_as(Fence)
    if ordering is Ordering.SEQ_CST:
        return call("__threadfence" + _SUFFIXES[scope])
    name, text = f"fence_{ordering}{_SUFFIXES[scope]}", f"fence.{ordering}.{SCOPES[scope]};"
    return spell_instruction(value, Instruction(name, text))


@spells(ops.IN_SPACE, IN_CLUSTER_SPACE)
def _in_space(value: Value) -> Spelling:
    space = "cluster_shared"
    if value.op is ops.IN_SPACE:
        space = _SPACE_NAMES.get(value.attr_as(Type).space, "global")
    return call("__is" + space.title().replace("_", ""), FREE)


@spells(ops.PTRTOINT)
def _address_in_space(value: Value) -> Spelling | None:
    space = _SPACE_NAMES.get(value.args[0].type.space)
    return call(f"__cvta_generic_to_{space}", FREE, result=Sign.UNSIGNED) if space else None


@spells(ops.INTTOPTR)
def _pointer_into_space(value: Value) -> Spelling | None:
    space = _SPACE_NAMES.get(value.type.space)
    return call(f"__cvta_{space}_to_generic", FREE) if space else None


def fit_memory(function: Function, arch: str) -> None:
    """Gives atomics the types that CUDA's have, and fences the orderings that the GPU's have."""
    rules = Rules({ops.ATOMIC: (_exchange_bits,)})
    if arch_version(arch) < 90:
        rules.on(ops.FENCE)(_fence_both_ways)
    if function.has(*rules):
        rewrite(function, IDENTITIES.then(rules))


def _exchange_bits(b: Builder, value: Value) -> Value | None:
    (address, new, guard), attr = value.args, value.attr_as(Atomic)
    if attr.operation is not Operation.XCHG or value.type in (I32, I64, F32):
        return None
    bits = b.bits(new)
    return b.cast(b.emit(ops.ATOMIC, bits.type, address, bits, guard, attr=attr), value.type)


def _fence_both_ways(_: Builder, value: Value) -> None:
    if value.attr_as(Fence).ordering in (Ordering.ACQUIRE, Ordering.RELEASE):
        value.attr = Fence(ops.scope_of(value), Ordering.ACQ_REL)
