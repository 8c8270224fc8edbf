"""Result types that follow from the operands, so that a caller need not give them."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from warplift.spirv.operands import Type, Value

_HOMOGENEOUS = ("OpTypeVector", "OpTypeMatrix", "OpTypeArray", "OpTypeRuntimeArray")


class Types(Protocol):
    """What the rules need of the module. Each rule takes it, and then the operands."""

    _integers: dict[Value, int]
    _address_bits: int

    def type_bool(self) -> Type: ...
    def type_vector(self, component_type: Type, component_count: int) -> Type: ...
    def type_pointer(self, storage_class: Any, type: Type) -> Type: ...


def _like_operand(index: int) -> Callable[..., Type]:
    return lambda _, *operands: operands[index].type


def _booleans(module: Types, value: Value, *_: object) -> Type:
    if value.type.op == "OpTypeVector":
        return module.type_vector(module.type_bool(), value.type.operands[1])
    return module.type_bool()


def pointee_type(_: Types, pointer: Value, *__: object) -> Type:
    if pointer.type.op != "OpTypePointer":
        raise TypeError(f"expected a typed pointer, and got a {pointer.type}")
    pointee: Type = pointer.type.operands[1]
    return pointee


def part_type(type: Type, path: Iterable[int | None]) -> Type:
    for index in path:
        if type.op in _HOMOGENEOUS:
            type = type.operands[0]
        elif type.op != "OpTypeStruct":
            raise TypeError(f"{type} has no parts")
        elif index is None or not 0 <= index < len(type.operands):
            raise ValueError(f"the index into {type} must be a constant below {len(type.operands)}")
        else:
            type = type.operands[index]
    return type


def _chained(module: Types, base: Value, indexes: Iterable[Value]) -> Type:
    pointee = pointee_type(module, base)
    part = part_type(pointee, map(module._integers.get, indexes))
    return base.type if part is pointee else module.type_pointer(base.type.operands[0], part)


def _stepped(module: Types, base: Value, _: Value, indexes: Iterable[Value]) -> Type:
    return _chained(module, base, indexes)


# The instructions, without their `Op`, and their rule.
_RULES: dict[str, Callable[..., Type]] = {
    "SNegate FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SRem SMod FRem FMod"
    " VectorTimesScalar MatrixTimesScalar ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical"
    " BitwiseOr BitwiseXor BitwiseAnd Not BitFieldInsert BitFieldSExtract BitFieldUExtract"
    " BitReverse BitCount LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot CopyObject"
    " VectorInsertDynamic QuantizeToF16": _like_operand(0),
    "Select CompositeInsert GroupBroadcast GroupNonUniformBroadcast GroupNonUniformBroadcastFirst"
    " GroupNonUniformShuffle GroupNonUniformShuffleXor GroupNonUniformShuffleUp"
    " GroupNonUniformShuffleDown GroupAll GroupAny GroupNonUniformAll"
    " GroupNonUniformAny": _like_operand(1),
    "GroupIAdd GroupFAdd GroupFMin GroupUMin GroupSMin GroupFMax GroupUMax GroupSMax"
    " GroupNonUniformIAdd GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul"
    " GroupNonUniformSMin GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax"
    " GroupNonUniformUMax GroupNonUniformFMax GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr"
    " GroupNonUniformBitwiseXor GroupNonUniformLogicalAnd GroupNonUniformLogicalOr"
    " GroupNonUniformLogicalXor": _like_operand(2),
    "IsNan IsInf IsFinite IsNormal SignBitSet LessOrGreater Ordered Unordered IEqual INotEqual"
    " UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan"
    " ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan"
    " FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual"
    " FOrdGreaterThanEqual FUnordGreaterThanEqual PtrEqual PtrNotEqual": _booleans,
    "Any All": lambda module, _: module.type_bool(),
    "Dot VectorExtractDynamic": lambda _, vector, __: part_type(vector.type, [0]),
    "Load AtomicLoad AtomicExchange AtomicCompareExchange AtomicCompareExchangeWeak"
    " AtomicIIncrement AtomicIDecrement AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax"
    " AtomicUMax AtomicAnd AtomicOr AtomicXor AtomicFAddEXT AtomicFMinEXT"
    " AtomicFMaxEXT": pointee_type,
    "CompositeExtract": lambda _, composite, indexes: part_type(composite.type, indexes),
    "AccessChain InBoundsAccessChain": _chained,
    "PtrAccessChain InBoundsPtrAccessChain": _stepped,
    "FunctionCall": lambda _, function, __: function.type.operands[0],
}
RULES = {f"Op{name}": rule for names, rule in _RULES.items() for name in names.split()}
