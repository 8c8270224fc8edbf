"""Result types that follow from the operands, so that a caller need not give them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from warplift.spirv.builder.ids import Routine, Type, Value

_HOMOGENEOUS = ("OpTypeVector", "OpTypeMatrix", "OpTypeArray", "OpTypeRuntimeArray")


def _first(value: Value, *_: object) -> Type:
    return value.type


def _second(_: object, value: Value, *__: object) -> Type:
    return value.type


def _third(_: object, __: object, value: Value, *___: object) -> Type:
    return value.type


def _booleans(value: Value, *_: object) -> Type:
    module, type = value.module, value.type
    if type.op == "OpTypeVector":
        return module.type_vector(module.type_bool(), type.operands[1])
    return module.type_bool()


def _boolean(value: Value) -> Type:
    return value.module.type_bool()


def _component(vector: Value, *_: object) -> Type:
    return _part(vector.type, [0])


def _pointee(pointer: Value, *_: object) -> Type:
    if pointer.type.op != "OpTypePointer":
        raise TypeError(f"expected a typed pointer, and got a {pointer.type}")
    pointee: Type = pointer.type.operands[1]
    return pointee


def _part(type: Type, path: Iterable[int | None]) -> Type:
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


def _extracted(composite: Value, indexes: Iterable[int]) -> Type:
    return _part(composite.type, indexes)


def _chained(base: Value, indexes: Iterable[Value]) -> Type:
    pointee = _pointee(base)
    part = _part(pointee, map(base.module._integers.get, indexes))
    return base.type if part is pointee else base.module.type_pointer(base.type.operands[0], part)


def _stepped(base: Value, _: Value, indexes: Iterable[Value]) -> Type:
    return _chained(base, indexes)


def _returned(function: Routine, _: object) -> Type:
    returned: Type = function.type.operands[0]
    return returned


_NAMES: dict[Callable[..., Type], str] = {
    _first: "SNegate FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SRem SMod FRem FMod"
    " VectorTimesScalar MatrixTimesScalar ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical"
    " BitwiseOr BitwiseXor BitwiseAnd Not BitFieldInsert BitFieldSExtract BitFieldUExtract"
    " BitReverse BitCount LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot CopyObject"
    " VectorInsertDynamic QuantizeToF16",
    _second: "Select CompositeInsert GroupBroadcast GroupNonUniformBroadcast"
    " GroupNonUniformBroadcastFirst GroupNonUniformShuffle GroupNonUniformShuffleXor"
    " GroupNonUniformShuffleUp GroupNonUniformShuffleDown GroupAll GroupAny GroupNonUniformAll"
    " GroupNonUniformAny",
    _third: "GroupIAdd GroupFAdd GroupFMin GroupUMin GroupSMin GroupFMax GroupUMax GroupSMax"
    " GroupNonUniformIAdd GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul"
    " GroupNonUniformSMin GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax"
    " GroupNonUniformUMax GroupNonUniformFMax GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr"
    " GroupNonUniformBitwiseXor GroupNonUniformLogicalAnd GroupNonUniformLogicalOr"
    " GroupNonUniformLogicalXor",
    _booleans: "IsNan IsInf IsFinite IsNormal SignBitSet LessOrGreater Ordered Unordered IEqual"
    " INotEqual UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan"
    " ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan"
    " FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual"
    " FOrdGreaterThanEqual FUnordGreaterThanEqual PtrEqual PtrNotEqual",
    _boolean: "Any All",
    _component: "Dot VectorExtractDynamic",
    _pointee: "Load AtomicLoad AtomicExchange AtomicCompareExchange AtomicCompareExchangeWeak"
    " AtomicIIncrement AtomicIDecrement AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax"
    " AtomicUMax AtomicAnd AtomicOr AtomicXor AtomicFAddEXT AtomicFMinEXT AtomicFMaxEXT",
    _extracted: "CompositeExtract",
    _chained: "AccessChain InBoundsAccessChain",
    _stepped: "PtrAccessChain InBoundsPtrAccessChain",
    _returned: "FunctionCall",
}
RULES = {f"Op{name}": rule for rule, names in _NAMES.items() for name in names.split()}
