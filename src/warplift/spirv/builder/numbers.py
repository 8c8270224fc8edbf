"""Makes constants of the Python numbers among an instruction's operands, if their types follow."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol, cast

from warplift.errors import InputError
from warplift.spirv.builder.results import Types, part_type, pointee_type
from warplift.spirv.grammar import Operand
from warplift.spirv.operands import Mutable, Routine, Type, Value

# Instructions that read their operands with one sign, whatever the types say.
_SIGN = re.compile(r"(?:Op(?:Atomic|Group|GroupNonUniform)?)?([SU])[A-Z][a-z]|([su])_")


class Constants(Types, Protocol):
    def type_int(self, width: int) -> Type: ...
    def constant(self, type: Type, value: Any) -> Value: ...


class _Call(NamedTuple):
    module: Constants
    ids: list[Any]  # the operands that are ids, with any numbers among them
    result: Type | None
    arguments: Sequence[Any]


# Gives the type of the operand at a position, or None if it does not follow.
Source = Callable[[_Call, int], Type | None]


def is_number(operand: object) -> bool:
    """A list or a tuple stands for a composite constant."""
    return isinstance(operand, Real | list | tuple)


def as_value(module: Constants, type: Type, operand: Any, sign: str = "") -> Any:
    """A number becomes a constant of `type`, and a local its value. `sign` is s, u or neither."""
    if isinstance(operand, Mutable):
        return operand.get()
    return module.constant(type, _checked(type, operand, sign)) if is_number(operand) else operand


def _checked(type: Type, number: Any, sign: str) -> Any:
    """`Module.constant` converts what it is given. An operand must be of the right kind already."""
    if isinstance(number, list | tuple):
        try:
            return [_checked(part_type(type, [n]), item, sign) for n, item in enumerate(number)]
        except (TypeError, ValueError):
            raise InputError(f"{number!r} is not a constant of {type}") from None
    if type.op == "OpTypeVector":
        return [_checked(type.operands[0], number, sign)] * int(type.operands[1])
    if not isinstance(number, Real) or isinstance(number, bool) != (type.op == "OpTypeBool"):
        raise InputError(f"{number!r} is not a constant of {type}")
    if type.op == "OpTypeInt" and not isinstance(number, Integral):
        raise InputError(f"{number!r} is not an integer, and the operand is an {type}")
    if type.op == "OpTypeInt" and sign:
        width = type.operands[0]
        least = -(1 << width - 1) if sign == "s" else 0
        if not least <= operator.index(cast(int, number)) < least + (1 << width):
            kind = "signed" if sign == "s" else "unsigned"
            raise InputError(f"{number} does not fit in {width} {kind} bits")
    return int(number) if isinstance(number, Integral) else number


def with_constants(
    module: Constants,
    name: str,
    operands: Sequence[Operand],
    arguments: Sequence[Any],
    result: Type | None,
    set_name: str | None = None,
) -> list[Any]:
    """The arguments of the instruction `name`, with values in place of numbers and locals."""
    ids = [
        item.get() if isinstance(item, Mutable) else item
        for operand, argument in zip(operands, arguments)
        if operand.kind == "IdRef"
        for item in (argument if operand.quantifier == "*" else [argument])
    ]
    call, sources = _Call(module, ids, result, arguments), _sources(name, set_name)
    try:
        values = iter([_settle(call, name, sources, position) for position in range(len(ids))])
    except (InputError, TypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None
    settled = list(arguments)
    for number, (operand, argument) in enumerate(zip(operands, arguments)):
        if operand.kind == "IdRef":
            is_many = operand.quantifier == "*"
            settled[number] = tuple(next(values) for _ in argument) if is_many else next(values)
    return settled


def _settle(call: _Call, name: str, sources: Sequence[Source], position: int) -> Any:
    if not is_number(operand := call.ids[position]):
        return operand
    type = sources[min(position, len(sources) - 1)](call, position)
    if type is None:
        raise InputError(
            f"the type of {operand!r} does not follow from the other operands;"
            f" write module.constant(type, {operand!r})"
        )
    signed = _SIGN.match(name)
    return as_value(call.module, type, operand, (signed[1] or signed[2]).lower() if signed else "")


def _type_of(operand: object) -> Type | None:
    return operand.type if isinstance(operand, Value) else None


def _unknown(_: _Call, __: int) -> None:
    return None


def _result(call: _Call, _: int) -> Type | None:
    return call.result


def _sibling(call: _Call, _: int) -> Type | None:
    return next(filter(None, map(_type_of, call.ids)), None)


def _like(*positions: int) -> Source:
    """The type of one of those operands, or else of the result."""
    return lambda call, _: next(
        filter(None, (_type_of(call.ids[n]) for n in positions)), call.result
    )


def _boolean(call: _Call, _: int) -> Type:
    return call.module.type_bool()


def _logical(call: _Call, position: int) -> Type:
    return _sibling(call, position) or call.result or call.module.type_bool()


def _word(call: _Call, _: int) -> Type:
    return call.module.type_int(32)


def _words(call: _Call, _: int) -> Type:
    """As many as the result has components."""
    word, result = call.module.type_int(32), call.result
    is_vector = result is not None and result.op == "OpTypeVector"
    return call.module.type_vector(word, result.operands[1]) if result and is_vector else word


def _index(call: _Call, position: int) -> Type:
    """Indices are signed, and those of structs must have 32 bits."""
    index = call.ids[position]
    is_wide = isinstance(index, Integral) and not -(1 << 31) <= int(index) < 1 << 31
    return call.module.type_int(64 if is_wide else 32)


def _size(call: _Call, _: int) -> Type:
    return call.module.type_int(call.module._address_bits)


def _pointee(position: int) -> Source:
    def source(call: _Call, _: int) -> Type | None:
        pointer = call.ids[position]
        return pointee_type(call.module, pointer) if isinstance(pointer, Value) else None

    return source


def _component(call: _Call, _: int) -> Type | None:
    """Of the vector or matrix that comes first."""
    type = _type_of(call.ids[0]) or call.result
    while type is not None and type.op in ("OpTypeVector", "OpTypeMatrix"):
        type = type.operands[0]
    return type


def _constituent(call: _Call, position: int) -> Type | None:
    return call.result and part_type(call.result, [position])


def _inserted(call: _Call, _: int) -> Type | None:
    composite = _type_of(call.ids[1]) or call.result
    return composite and part_type(composite, call.arguments[2])


def _parameter(call: _Call, position: int) -> Type | None:
    if not isinstance(callee := call.ids[0], Routine):
        return None
    if position >= len(types := callee.type.operands):
        raise InputError(f"the function takes {len(types) - 1} arguments")
    parameter: Type = types[position]
    return parameter


# The instructions, without their `Op`, and a source for each id. The last one repeats.
_RULES: dict[str, tuple[Source, ...]] = {
    "IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SRem SMod FRem FMod BitwiseOr BitwiseXor"
    " BitwiseAnd": (_like(0, 1),),
    "SNegate FNegate Not BitReverse CopyObject QuantizeToF16 ReturnValue GroupIAdd GroupFAdd"
    " GroupFMin GroupUMin GroupSMin GroupFMax GroupUMax GroupSMax"
    " GroupNonUniformBroadcastFirst": (_result,),
    "IEqual INotEqual UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan"
    " SLessThan ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual"
    " FOrdLessThan FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual"
    " FUnordLessThanEqual FOrdGreaterThanEqual FUnordGreaterThanEqual LessOrGreater Ordered"
    " Unordered Dot IAddCarry ISubBorrow UMulExtended SMulExtended": (_sibling,),
    "LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot": (_logical,),
    "ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical": (_like(0),),
    "BitFieldInsert": (_like(1), _like(0), _word),
    "BitFieldSExtract BitFieldUExtract GroupNonUniformBroadcast GroupNonUniformShuffle"
    " GroupNonUniformShuffleXor GroupNonUniformShuffleUp GroupNonUniformShuffleDown"
    " GroupNonUniformIAdd GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul"
    " GroupNonUniformSMin GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax"
    " GroupNonUniformUMax GroupNonUniformFMax GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr"
    " GroupNonUniformBitwiseXor GroupNonUniformQuadBroadcast"
    " GroupNonUniformQuadSwap": (_result, _word),
    "GroupBroadcast": (_result, _size),
    "BranchConditional GroupAll GroupAny GroupNonUniformAll GroupNonUniformAny"
    " GroupNonUniformBallot": (_boolean,),
    "Select": (_boolean, _like(1, 2)),
    "Store AtomicStore AtomicExchange AtomicCompareExchange AtomicCompareExchangeWeak AtomicIAdd"
    " AtomicISub AtomicSMin AtomicUMin AtomicSMax AtomicUMax AtomicAnd AtomicOr AtomicXor"
    " AtomicFAddEXT AtomicFMinEXT AtomicFMaxEXT": (_unknown, _pointee(0)),
    "AccessChain InBoundsAccessChain PtrAccessChain InBoundsPtrAccessChain VectorExtractDynamic"
    " GroupNonUniformBallotBitExtract": (_unknown, _index),
    "CopyMemorySized": (_unknown, _unknown, _size),
    "VectorInsertDynamic": (_result, _component, _index),
    "VectorTimesScalar MatrixTimesScalar": (_result, _component),
    "CompositeConstruct ConstantComposite SpecConstantComposite": (_constituent,),
    "CompositeInsert": (_inserted, _result),
    "FunctionCall": (_unknown, _parameter),
}
_CORE = {f"Op{name}": rule for names, rule in _RULES.items() for name in names.split()}

# In OpenCL.std and GLSL.std.450, every operand has the result's type, except in these.
_MATHS_SETS = ("OpenCL.std", "GLSL.std.450")
_EXCEPTIONS: dict[str, tuple[Source, ...]] = {
    "fract|frexp|lgamma_r|modf|sincos|Modf|Frexp": (_result, _unknown),
    "remquo|select": (_result, _result, _unknown),
    "ldexp|pown|rootn|Ldexp": (_result, _words),
    "(fast_)?distance|Distance|[su]_upsample": (_sibling,),
    "Refract": (_result, _result, _component),
    "vload.*": (_size, _unknown),
    "vstore.*": (_unknown, _size, _unknown),
    "prefetch": (_unknown, _size),
    "ilogb|nan|(fast_)?length|shuffle2?|printf|Length|Determinant|.*Struct|(Unp|P)ack.*|Find.*"
    "|Interpolate.*": (_unknown,),
}


def _sources(name: str, set_name: str | None) -> Sequence[Source]:
    if set_name not in _MATHS_SETS:
        return _CORE.get(name, (_unknown,))
    found = (rule for names, rule in _EXCEPTIONS.items() if re.fullmatch(names, name))
    return next(found, (_result,))
