"""The names of types, their constants, and the ops that only move bits."""

import math
from functools import cache

from warplift.ir import floats
from warplift.ir.core import Value
from warplift.ir.types import BF16, F16, F32, F64, I1, I8, I16, I32, I64, Type
from warplift.targets.cuda_cpp.operations.spelling import (
    FREE,
    Helper,
    Operand,
    Sign,
    Spelling,
    call,
    define,
)

_NAMES = {
    I1: "bool", I8: "unsigned char", I16: "unsigned short", I32: "unsigned",
    I64: "unsigned long long", F16: "__half", BF16: "__nv_bfloat16", F32: "float", F64: "double",
}  # fmt: skip
_SIGNED_NAMES = {I8: "signed char", I16: "short", I32: "int", I64: "long long"}
_VECTOR_NAMES = {
    I8: "uchar", I16: "ushort", I32: "uint", I64: "ulonglong", F32: "float", F64: "double",
}  # fmt: skip
_HEADERS = {F16: "cuda_fp16.h", BF16: "cuda_bf16.h"}
HALVES = {F16: "half", BF16: "bfloat16"}  # as the names of CUDA's functions have them

_VECTOR = Helper(
    "Vector",
    """template <typename T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) $Vector {
  T items[N];
  __device__ __forceinline__ T& operator[](int n) { return items[n]; }
  __device__ __forceinline__ T operator[](int n) const { return items[n]; }
};""",
)
_BIT_CAST = define(
    "To $bit_cast(From from)",
    "To to;",
    "memcpy(&to, &from, sizeof to);",
    "return to;",
    template="typename To, typename From",
)
_BIT_CASTS = {
    (F32, I32): "__float_as_uint", (I32, F32): "__uint_as_float",
    (F64, I64): "__double_as_longlong", (I64, F64): "__longlong_as_double",
    **{(type, I16): f"__{name}_as_ushort" for type, name in HALVES.items()},
    **{(I16, type): f"__ushort_as_{name}" for type, name in HALVES.items()},
}  # fmt: skip


def is_pair_of_halves(type: Type) -> bool:
    return type.element in HALVES and type.count == 2


def has_members(type: Type) -> bool:
    """Whether it is one of CUDA's vectors, such as float4."""
    return type.element in _VECTOR_NAMES and 2 <= type.count <= 4 and type.size <= 16


@cache
def spell_type(type: Type, signed: bool = False) -> Spelling:
    """Only a scalar can have a sign, and every pointer is a void*."""
    element = type.element
    headers = (_HEADERS[element],) if element in _HEADERS else ()
    name = _NAMES.get(element, "void*")
    if type.count == 1:
        return Spelling(_SIGNED_NAMES.get(type, name) if signed else name, headers=headers)
    if is_pair_of_halves(type):
        return Spelling(name + "2", headers=headers)
    if has_members(type):
        return Spelling(f"{_VECTOR_NAMES[element]}{type.count}")
    return Spelling(f"$Vector<{name}, {type.count}>", helpers=(_VECTOR,), headers=headers)


def unsigned_if_integer(type: Type) -> Sign:
    return Sign.UNSIGNED if type.kind == "int" and type is not I1 else Sign.ANY


def float_literal(type: Type, bits: int) -> str:
    """The shortest decimal that gives a finite float. A half's is a float that rounds to it."""
    number = floats.decode(type, bits)
    if type is F64:
        return repr(number)
    for digits in range(9):
        short = float(f"{number:.{digits}e}")
        if floats.encode(type, floats.decode(F32, floats.encode(F32, short))) == bits:
            break
    return f"{short!r}f"


def spell_constant(type: Type, bits: int) -> Spelling | None:
    """None for what has a literal."""
    if type.count == 1 and type not in HALVES:
        if type.kind != "float" or math.isfinite(floats.decode(type, bits)):
            return None
    return Spelling(_constant(type, bits)).needing(spell_type(type))


def _constant(type: Type, bits: int) -> str:
    element = type.element
    if type.count > 1:
        items = [bits >> n * element.bits & element.mask for n in range(type.count)]
        return _vector_constant(type, items)
    if type.kind == "pointer":
        return f"(void*){bits:#x}"
    if type.kind == "int":
        return f"{bits:#x}" if bits > 9 else str(bits)
    if math.isnan(floats.decode(type, bits)):
        integer = I16 if type in HALVES else I32 if type is F32 else I64
        return f"{_BIT_CASTS[integer, type]}({bits:#x})"
    return (
        f"__float2{HALVES[type]}({_number(type, bits)})" if type in HALVES else _number(type, bits)
    )


def _number(type: Type, bits: int) -> str:
    if math.isfinite(floats.decode(type, bits)):
        return float_literal(type, bits)
    return "-" * (bits >= type.sign_bit) + ("HUGE_VAL" if type is F64 else "INFINITY")


def _vector_constant(type: Type, items: list[int]) -> str:
    element = type.element
    if is_pair_of_halves(type) and not any(math.isnan(floats.decode(element, x)) for x in items):
        low, high = (_number(element, item) for item in items)
        name = HALVES[element]
        return (
            f"__float2{name}2_rn({low})" if low == high else f"__floats2{name}2_rn({low}, {high})"
        )
    omitted = not any(items) and not has_members(type)
    return _vector_of(type, [] if omitted else [_constant(element, item) for item in items])


def _vector_of(type: Type, items: list[str]) -> str:
    name, listed = spell_type(type).template, ", ".join(items)
    if is_pair_of_halves(type):
        return f"__halves2{HALVES[type.element]}2({listed})"
    return f"make_{name}({listed})" if has_members(type) else name + "{{" + listed + "}}"


def vector(value: Value) -> Spelling:
    type = value.type
    in_braces = not has_members(type)  # where C++ narrows nothing
    operand = Operand(Sign.UNSIGNED, exact=True, written=True) if in_braces else FREE
    items = [f"{{{n}}}" for n in range(type.count)]
    return Spelling(_vector_of(type, items), (operand,) * type.count)


def member(type: Type, index: int) -> str:
    """What follows a vector to give an element, unless it is a pair of halves."""
    return "." + "xyzw"[index] if has_members(type) else f"[{index}]"


def extract(value: Value) -> Spelling:
    type = value.args[0].type
    if is_pair_of_halves(type):
        return call(f"__{('low', 'high')[value.imm]}2{HALVES[type.element]}", FREE)
    return Spelling("{0}" + member(type, value.imm), (FREE,), unsigned_if_integer(value.type))


def bit_cast(source: Type, target: Type) -> Spelling:
    if name := _BIT_CASTS.get((source, target)):
        sign = Sign.SIGNED if target is I64 else unsigned_if_integer(target)
        return call(name, FREE, result=sign)
    type = spell_type(target)
    name, sign = f"$bit_cast<{type.template}>", unsigned_if_integer(target)
    return call(name, Operand(exact=True), result=sign)._replace(helpers=(_BIT_CAST,)).needing(type)
