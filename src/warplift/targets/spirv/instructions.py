"""Writes each op of a lowered kernel as SPIR-V instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warplift import spirv
from warplift.ir import ops
from warplift.ir.core import Value, const
from warplift.ir.op import Op
from warplift.ir.ops import Access, Atomic, FloatCC, IntCC, Rounding, Special
from warplift.ir.types import F16, I1, I32, I64, Type, vector
from warplift.passes.legalize.spilling import RESTORE, SAVE
from warplift.spirv import enums
from warplift.spirv.enums import BuiltIn, MemoryAccess, MemorySemantics, Scope, StorageClass
from warplift.targets.preparation import stored_as
from warplift.targets.spirv import ops as spirv_ops

Emitter = Callable[[Any, Value], spirv.Value | None]
EMITTERS: dict[Op, Emitter] = {}

_STORAGE = {
    "shared": StorageClass.Workgroup,
    "local": StorageClass.Function,
    "param": StorageClass.Function,
}
_PLAIN: dict[Op, str] = {
    ops.ADD: "i_add", ops.SUB: "i_sub", ops.MUL: "i_mul", ops.AND: "bitwise_and",
    ops.OR: "bitwise_or", ops.XOR: "bitwise_xor", ops.FADD: "f_add", ops.FMUL: "f_mul",
    ops.FDIV: "f_div", ops.FNEG: "f_negate", ops.SELECT: "select", ops.POPCOUNT: "bit_count",
}  # fmt: skip
_LOGICAL = {ops.AND: "logical_and", ops.OR: "logical_or", ops.XOR: "logical_not_equal"}
_LIBRARY: dict[Op, str] = {
    ops.SMIN: "s_min", ops.SMAX: "s_max", ops.UMIN: "u_min", ops.UMAX: "u_max", ops.CLZ: "clz",
    ops.FMA: "fma", ops.SQRT: "sqrt", ops.FABS: "fabs",
}  # fmt: skip
_ROUNDINGS = {"rn": "rint", "rz": "trunc", "ru": "ceil", "rd": "floor"}
_RELATIONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less_than", "le": "less_than_equal",
    "gt": "greater_than", "ge": "greater_than_equal",
}  # fmt: skip
_CONVERSIONS: dict[Op, str] = {
    ops.TRUNC: "u_convert", ops.ZEXT: "u_convert", ops.SEXT: "s_convert",
    ops.SITOF: "convert_s_to_f", ops.UITOF: "convert_u_to_f",
    spirv_ops.TO_SIGNED: "convert_f_to_s", spirv_ops.TO_UNSIGNED: "convert_f_to_u",
    ops.PTRTOINT: "convert_ptr_to_u", ops.INTTOPTR: "convert_u_to_ptr",
}  # fmt: skip
_INDICES = {
    "tid": BuiltIn.LocalInvocationId,
    "ntid": BuiltIn.WorkgroupSize,
    "ctaid": BuiltIn.WorkgroupId,
    "nctaid": BuiltIn.NumWorkgroups,
}
_ARITHMETIC = {"add": "i_add", "smin": "s_min", "smax": "s_max", "umin": "u_min", "umax": "u_max"}
_ALL_MEMORY = (
    MemorySemantics.SequentiallyConsistent
    | MemorySemantics.WorkgroupMemory
    | MemorySemantics.CrossWorkgroupMemory
)
_RELAXED = MemorySemantics.Relaxed


def emits(*emitted: Op) -> Callable[[Emitter], Emitter]:
    def register(method: Emitter) -> Emitter:
        EMITTERS.update(dict.fromkeys(emitted, method))
        return method

    return register


def _scope(access: Value) -> Scope:
    return Scope.Workgroup if ops.scope_of(access) is ops.Scope.BLOCK else Scope.Device


def _memory_operands(value: Value, type: Type) -> MemoryAccess:
    aligned = MemoryAccess.Aligned(min(type.size, 16))
    return aligned if ops.is_plain(value) else aligned | MemoryAccess.Volatile


class InstructionWriter:
    """Pointers that are passed on point to bytes. In memory and in vectors they are i64."""

    def __init__(self, module: spirv.Module) -> None:
        self.module = module
        self.block: spirv.Block
        self.ids: dict[Value, spirv.Value] = {}
        self.passed_on: set[Value] = set()  # those with a use other than as an address
        self._wide: dict[Value, spirv.Value] = {}  # indices, in the 64 bits that OpenCL gives
        self._types: dict[Type, spirv.Type] = {}
        self._pointers: dict[tuple[spirv.Type, str], spirv.Type] = {}

    def type(self, type: Type) -> spirv.Type:
        if type not in self._types:
            self._types[type] = self._declare(type)
        return self._types[type]

    def _declare(self, type: Type) -> spirv.Type:
        module = self.module
        if type.kind == "pointer":
            return self.pointer_to(module.type_int(8), type.space)
        if type.count > 1 and type.bits > 32:
            return module.type_vector(self.in_memory(type.element), type.count)
        if stored_as(type).kind == "float":
            return module.type_float(type.bits)
        return module.type_bool() if type is I1 else module.type_int(type.bits)

    def in_memory(self, type: Type) -> spirv.Type:
        return self.type(I64 if type.kind == "pointer" else type)

    def pointer_to(self, pointee: spirv.Type, space: str) -> spirv.Type:
        if (pointee, space) not in self._pointers:
            storage = _STORAGE.get(space, StorageClass.CrossWorkgroup)
            self._pointers[pointee, space] = self.module.type_pointer(storage, pointee)
        return self._pointers[pointee, space]

    def id(self, value: Value) -> spirv.Value:
        if value not in self.ids:
            if value.op is ops.SYMBOL:  # of constant space, but retyped as a global pointer
                return self.ids[value.variable.address]
            self.ids[value] = self.constant(value.type, value.imm or 0)  # `undef` becomes zero
        return self.ids[value]

    def constant(self, type: Type, bits: int) -> spirv.Value:
        module, declared, element = self.module, self.type(type), type.element
        if type is I1:
            return module.constant(declared, bool(bits))
        if not bits and type.kind in ("pointer", "vector"):
            return module.constant_null(declared)
        if type.kind == "pointer":
            return module.spec_constant_op(declared, enums.Op.ConvertUToPtr, self.number(I64, bits))
        if type.count == 1 or type.bits <= 32:
            return module.constant_bits(declared, bits)
        items = (bits >> n * element.bits & element.mask for n in range(type.count))
        parts = [module.constant_bits(self.in_memory(element), item) for item in items]
        return module.constant(declared, parts)

    def number(self, type: Type, bits: int) -> spirv.Value:
        return self.id(const(type, bits))

    def apply(self, name: str, *operands: Any) -> spirv.Value:
        result: spirv.Value = getattr(self.block, name)(*operands)
        return result

    def recast(self, x: spirv.Value, type: spirv.Type) -> spirv.Value:
        """The same bits or address as another type."""
        if x.type is type:
            return x
        from_pointer, to_pointer = (t.op == "OpTypePointer" for t in (x.type, type))
        if from_pointer == to_pointer:
            return self.block.bitcast(type, x)
        if from_pointer:
            return self.recast(self.block.convert_ptr_to_u(self.type(I64), x), type)
        return self.block.convert_u_to_ptr(type, self.recast(x, self.type(I64)))

    # Arithmetic

    @emits(*_PLAIN)
    def plain(self, value: Value) -> spirv.Value:
        name = _LOGICAL.get(value.op) if value.type is I1 else None
        return self.apply(name or _PLAIN[value.op], *map(self.id, value.args))

    @emits(*_LIBRARY, ops.FROUND)
    def library(self, value: Value) -> spirv.Value:
        name = _LIBRARY.get(value.op) or _ROUNDINGS[value.attr_as(Rounding)]
        call = getattr(self.block.opencl_std, name)
        result: spirv.Value = call(self.type(value.type), *map(self.id, value.args))
        return result

    @emits(ops.ABS)
    def absolute(self, value: Value) -> spirv.Value:
        x, zero = self.id(value.args[0]), self.number(value.type, 0)
        return self.block.select(self.block.s_less_than(x, zero), self.block.i_sub(zero, x), x)

    @emits(ops.SHL, ops.LSHR, ops.ASHR)
    def shift(self, value: Value) -> spirv.Value:
        """SPIR-V leaves a shift by the width or more undefined."""
        (x, count), block, width = value.args, self.block, value.type.bits
        if count.op is ops.CONST:
            amount = self.number(value.type, min(count.imm, width - 1))
        else:
            amount = block.opencl_std.u_min(
                self.type(I32), self.id(count), self.number(I32, width - 1)
            )
            amount = amount if width == 32 else block.u_convert(self.type(value.type), amount)
        if value.op is ops.ASHR:
            return block.shift_right_arithmetic(self.id(x), amount)
        direction = "left" if value.op is ops.SHL else "right"
        shifted = self.apply(f"shift_{direction}_logical", self.id(x), amount)
        if count.op is ops.CONST and count.imm < width:
            return shifted
        fits = block.u_less_than(self.id(count), self.number(I32, width))
        return block.select(fits, shifted, self.number(value.type, 0))

    @emits(ops.ICMP)
    def compare_integers(self, value: Value) -> spirv.Value:
        type, order = value.args[0].type, value.attr_as(IntCC)
        operands, relation = map(self.id, value.args), _RELATIONS[order[-2:]]
        if type is I1:
            return self.apply(f"logical_{relation}", *operands)
        sign = "i" if order.is_equality else order[0]
        integers = (self.recast(x, self.in_memory(type)) for x in operands)
        return self.apply(f"{sign}_{relation}", *integers)

    @emits(ops.FCMP)
    def compare_floats(self, value: Value) -> spirv.Value:
        operands, order = map(self.id, value.args), value.attr_as(FloatCC)
        kind = "ord" if order.is_ordered else "unord"
        if order in (FloatCC.ORD, FloatCC.UNO):
            return self.apply(f"{kind}ered", *operands)
        return self.apply(f"f_{kind}_{_RELATIONS[order[1:]]}", *operands)

    @emits(*_CONVERSIONS)
    def convert(self, value: Value) -> spirv.Value:
        (x,), type = value.args, value.type
        if x in self._wide and type is I64 and value.op in (ops.ZEXT, ops.SEXT):
            return self._wide[x]
        if x.type is I1:
            true = self.number(type, -1 if value.op is ops.SEXT else 1)
            return self.block.select(self.id(x), true, self.number(type, 0))
        if type is I1:
            low_bit = self.block.bitwise_and(self.id(x), self.number(x.type, 1))
            return self.block.i_not_equal(low_bit, self.number(x.type, 0))
        return self.apply(_CONVERSIONS[value.op], self.type(type), self.id(x))

    @emits(ops.FCONVERT)
    def convert_float(self, value: Value) -> spirv.Value:
        """A half is kept as an integer, and is a float only while it is converted."""
        (x,), block = value.args, self.block
        if value.type is F16:
            result, half = self.type(F16), self.module.type_float(16)
            return block.bitcast(result, block.f_convert(half, self.id(x)))
        result = self.type(value.type)
        if x.type is F16:
            return block.f_convert(result, block.bitcast(self.module.type_float(16), self.id(x)))
        return block.f_convert(result, self.id(x))

    @emits(ops.BITCAST, ops.SPACECAST)
    def bitcast(self, value: Value) -> spirv.Value:
        return self.recast(self.id(value.args[0]), self.type(value.type))

    @emits(ops.VECTOR)
    def vector(self, value: Value) -> spirv.Value:
        element = self.in_memory(value.type.element)
        items = [self.recast(self.id(arg), element) for arg in value.args]
        return self.block.composite_construct(self.type(value.type), *items)

    @emits(ops.EXTRACT)
    def extract(self, value: Value) -> spirv.Value:
        item = self.block.composite_extract(self.id(value.args[0]), value.imm)
        return self.recast(item, self.type(value.type))

    # Memory

    def pointing_at(self, address: Value, type: Type) -> spirv.Value:
        pointer = self.pointer_to(self.in_memory(type), address.type.space)
        return self.recast(self.id(address), pointer)

    @emits(spirv_ops.ADDRESS)
    def address(self, value: Value) -> spirv.Value:
        return self.recast(self.id(value.attr_as(Value)), self.type(I64))

    @emits(ops.ELEMENT)
    def element(self, value: Value) -> spirv.Value:
        address, index = value.args
        base = self.pointing_at(address, value.attr_as(Type))
        moved = self.block.ptr_access_chain(base, self.id(index))
        return self.recast(moved, self.type(value.type)) if value in self.passed_on else moved

    @emits(spirv_ops.FIELD)
    def field(self, value: Value) -> spirv.Value:
        start = self.block.ptr_access_chain(*map(self.id, value.args))
        pointer = self.recast(start, self.pointer_to(self.in_memory(value.type), "param"))
        return self.recast(self.block.load(pointer, MemoryAccess.Aligned(1)), self.type(value.type))

    @emits(spirv_ops.COPY)
    def copy(self, value: Value) -> None:
        target, source = map(self.id, value.args)
        self.block.copy_memory_sized(target, source, self.number(I64, value.imm))

    @emits(ops.LOAD)
    def load(self, value: Value) -> spirv.Value:
        pointer = self.pointing_at(value.args[0], value.type)
        loaded = self.block.load(pointer, _memory_operands(value, value.type))
        return self.recast(self.acquired(value, loaded), self.type(value.type))

    def acquired(self, access: Value, result: spirv.Value) -> spirv.Value:
        if isinstance(access.attr, Access | Atomic) and access.attr.acquires:
            self.block.memory_barrier(Scope.Workgroup, _ALL_MEMORY)
        return result

    @emits(ops.STORE)
    def store(self, value: Value) -> None:
        address, data, _ = value.args
        stored = self.recast(self.id(data), self.in_memory(data.type))
        self.block.store(
            self.pointing_at(address, data.type), stored, _memory_operands(value, data.type)
        )

    @emits(ops.ATOMIC, ops.CMPXCHG)
    def atomic(self, value: Value) -> spirv.Value:
        address, *operands, _ = value.args
        pointer, scope = self.pointing_at(address, value.type), _scope(value)
        if value.type is I64:
            self.module.capability(enums.Capability.Int64Atomics)
        if value.op is ops.CMPXCHG:
            expected, new = map(self.id, operands)
            name, rest = "compare_exchange", [_RELAXED, new, expected]
        else:
            operation = value.attr_as(Atomic).operation
            name = (_ARITHMETIC | {"xchg": "exchange"}).get(operation, operation)
            rest = [self.id(operands[0])]
        return self.acquired(value, self.apply(f"atomic_{name}", pointer, scope, _RELAXED, *rest))

    def spill_slot(self, save: Value) -> spirv.Value:
        if save not in self.ids:
            type = save.args[0].type
            held = self.in_memory(I32 if type is I1 else type)
            self.ids[save] = self.block.function.variable(self.pointer_to(held, "local"))
        return self.ids[save]

    @emits(SAVE)
    def save(self, value: Value) -> None:
        (x,) = value.args
        if x.type is I1:
            kept = self.block.select(self.id(x), self.number(I32, 1), self.number(I32, 0))
        else:
            kept = self.recast(self.id(x), self.in_memory(x.type))
        self.block.store(self.spill_slot(value), kept, MemoryAccess.Volatile)

    @emits(RESTORE)
    def restore(self, value: Value) -> spirv.Value:
        kept = self.block.load(self.spill_slot(value.attr_as(Value)), MemoryAccess.Volatile)
        if value.type is I1:
            return self.block.i_not_equal(kept, self.number(I32, 0))
        return self.recast(kept, self.type(value.type))

    @emits(ops.FENCE)
    def fence(self, value: Value) -> None:
        self.block.memory_barrier(_scope(value), _ALL_MEMORY)

    # Threads

    @emits(ops.BARRIER)
    def barrier(self, _: Value) -> None:
        self.block.control_barrier(Scope.Workgroup, Scope.Workgroup, _ALL_MEMORY)

    @emits(ops.SLEEP)
    def sleep(self, _: Value) -> None:
        """Any pause up to the limit will do."""

    @emits(ops.SPECIAL, spirv_ops.LOCAL_ID)
    def index(self, value: Value) -> spirv.Value:
        name, _, axis = str(value.attr or Special.TID_X).partition(".")
        sizes = self.module.built_in(_INDICES[name], self.type(vector(I64, 3)))
        size = self.block.composite_extract(self.block.load(sizes), "xyz".index(axis))
        self._wide[value] = size
        return self.block.u_convert(self.type(I32), size)

    @emits(spirv_ops.GROUP_SHUFFLE)
    def shuffle(self, value: Value) -> spirv.Value:
        return self.block.group_non_uniform_shuffle(Scope.Subgroup, *map(self.id, value.args))

    @emits(spirv_ops.GROUP_BALLOT)
    def ballot(self, value: Value) -> spirv.Value:
        words = self.type(vector(I32, 4))
        ballot = self.block.group_non_uniform_ballot(words, Scope.Subgroup, self.id(value.args[0]))
        return self.block.composite_extract(ballot, 0)

    @emits(spirv_ops.GROUP_REDUCE)
    def reduce(self, value: Value) -> spirv.Value:
        name = "group_non_uniform_" + _ARITHMETIC.get(str(value.attr), f"bitwise_{value.attr}")
        return self.apply(name, Scope.Subgroup, enums.GroupOperation.Reduce, self.id(value.args[0]))
