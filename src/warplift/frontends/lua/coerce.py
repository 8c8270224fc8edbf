"""Checks that a value has the type that its use needs, and converts it to and from data."""

from collections.abc import Hashable
from dataclasses import replace

from warplift.frontends.lua import data
from warplift.frontends.lua import values as v
from warplift.frontends.lua.data import Scalar
from warplift.frontends.lua.emitter import Emitter
from warplift.frontends.lua.syntax import Name, Source, spell
from warplift.frontends.lua.values import Boolean, LuaValue, Number, Static, Variant
from warplift.ir import ops
from warplift.ir.core import FALSE, TRUE, Value, const, signed_value
from warplift.ir.ops import FloatCC, IntCC, Rounding
from warplift.ir.types import F16, F32, I64, Type

UNDEFINED = "nothing of that name is defined"
NO_STRINGS = "a kernel cannot work on strings"
_HINTS = {"boolean": "; write `b and 1 or 0`", "number": "; compare it with something"}


def quoted(node: Source) -> str:
    text = spell(node) if node else "..."
    return "the value" if text == "..." else f"`{text}`"


def quoted_field(use: str, key: Hashable) -> str:
    if key == data.ROW:
        return use
    return f"{use[:-1]}[{key}]`" if isinstance(key, int) else f"{use[:-1]}.{key}`"


def source_of(item: Variant, node: Source) -> str:
    """Says where a value got its type, for the message about a conflict."""
    declared = isinstance(node, Name) and node.variable.at != item.at and node.variable.at.place
    return f"from {item.at.place}" + (f" (it is declared at {declared})" if declared else "")


def narrow(b: Emitter, value: LuaValue, wanted: str, use: str, node: Source) -> LuaValue:
    """Keeps only the value's cases of one Lua type. Nil and false are Lua's ways to have no value,
    so they fault if they happen. Any other case is refused as a conflict."""
    found = v.cases(v.refine(b, value))
    good = [case for case in found if v.lua_type(case[1].form) == wanted]
    for test, item in found:
        if v.lua_type(item.form) == wanted:
            continue
        what = f"{use} needs a {wanted}, but {quoted(node)} is"
        if v.is_nil(item) or (isinstance(item, Boolean) and item.value is FALSE):
            why = f": {item.why}" if isinstance(item, Static) and item.why else ""
            message = f"{what} {'nil' if v.is_nil(item) else 'false'} {source_of(item, node)}{why}"
            if not good:
                undefined = isinstance(item, Static) and item.why == UNDEFINED
                (b.refuse if undefined else b.fault)(message)
            b.require(b.not_(test), message, b.checked)
        elif good:
            other = good[0][1]
            b.refuse(
                f"{what} {v.noun(item.form)} {source_of(item, node)} on one path, and"
                f" {v.noun(other.form)} from {other.at.place} on another;"
                " give each type a variable of its own"
            )
        else:
            hint = _HINTS.get(v.lua_type(item.form), "") * (wanted in _HINTS)
            b.refuse(f"{what} {v.noun(item.form)} {source_of(item, node)}{hint}")
    return v.union(good)


def number(b: Emitter, value: LuaValue, use: str, node: Source = None) -> Number:
    narrowed = value if isinstance(value, Number) else narrow(b, value, "number", use, node)
    assert isinstance(narrowed, Number)
    return narrowed


def truncated(b: Emitter, x: Value) -> tuple[Value, Value]:
    """Gives the whole part of a float as an integer, and whether it fits."""
    fits = b.and_(b.fcmp(FloatCC.OGE, x, -(2.0**63)), b.fcmp(FloatCC.OLT, x, 2.0**63))
    return b.emit(ops.FTOSI, I64, x, attr=Rounding.ZERO), fits


def exact_integer(b: Emitter, x: Number) -> tuple[Value, Value]:
    """Gives the Lua integer that equals the number, and whether there is one."""
    if x.is_integer is TRUE:
        return x.integer, b.not_(x.big)
    whole, fits = truncated(b, x.real)
    exact = b.and_(fits, b.fcmp(FloatCC.OEQ, b.unary(ops.FROUND, x.real, Rounding.ZERO), x.real))
    exact = b.and_(b.or_(x.is_integer, exact), b.not_(x.big))
    return b.select(x.is_integer, x.integer, whole), exact


def integer(b: Emitter, value: LuaValue, use: str, node: Source = None) -> Value:
    """Takes an integer as Lua's own functions do: a float will do, if it is whole."""
    return bits(b, signed(b, number(b, value, use, node), use), use)


def signed(b: Emitter, x: Number, use: str, guard: Value = TRUE) -> Number:
    """Refuses a big u64, for a use that takes only Lua's own numbers."""
    message = f"{use} is given a u64 of 2^63 or more, which no Lua integer holds"
    b.refuse_if(b.and_(guard, x.big), f"{message}; gpu.i64 wraps it")
    return replace(x, big=FALSE)


def bits(b: Emitter, x: Number, use: str) -> Value:
    """Gives the operand of a bitwise operator, which may be a whole float or a big u64."""
    whole, exact = exact_integer(b, replace(x, big=FALSE))
    b.require(exact, f"{use} needs an integer, but the number has no integer representation")
    return whole


def to_data(
    b: Emitter, value: LuaValue, scalar: Scalar, use: str, node: Source, guard: Value = TRUE
) -> Value:
    """Converts a value to a scalar type. A float may be rounded, but nothing else is lost."""
    if scalar.kind == "boolean":
        truth = narrow(b, value, "boolean", use, node)
        assert isinstance(truth, Boolean)
        return b.resize(truth.value, scalar.type)
    x = number(b, value, use, node)
    if scalar.kind == "float":
        return rounded_to(b, x, scalar.type)
    x = replace(x, big=FALSE) if scalar == data.U64 else signed(b, x, use, guard)
    whole, exact = exact_integer(b, x)
    conflict = f"{use} needs an integer ({scalar}), but {quoted(node)} is a float"
    conflict += f" {source_of(x, node)}"
    if not x.whole and exact is not TRUE:
        b.refuse(f"{conflict}; round it with math.floor, or use floats throughout")
    b.require(b.or_(b.not_(guard), exact), f"{conflict}, and has no integer representation")
    if scalar.type is not I64:
        fits = b.between(whole, *(const(I64, limit) for limit in scalar.limits))
        message = f"{use} is given an integer that does not fit {scalar}; gpu.{scalar} wraps it"
        b.require(b.or_(b.not_(guard), fits), message)
    return b.resize(whole, scalar.type)


def rounded_to(b: Emitter, x: Number, type: Type) -> Value:
    if type is F16:  # any integer that f32 rounds is too large for f16 anyway
        wider = F32 if x.is_integer is TRUE else x.real.type
        return b.fconvert(v.as_float(b, x, wider), F16)
    return v.as_float(b, x, type)


def from_data(b: Emitter, x: Value, scalar: Scalar) -> Variant:
    if scalar.kind == "boolean":
        return Boolean(b.at, b.icmp(IntCC.NE, x, 0))
    if scalar.kind == "float":
        real = b.fconvert(x, F32) if x.type is F16 else x
        return v.of_float(b.at, real, weak=scalar.name == "number")
    big = b.less(x, const(I64, 0)) if scalar == data.U64 else FALSE
    return v.of_integer(b.at, b.resize(x, I64, scalar.kind == "signed"), big)


def constant_key(b: Emitter, key: LuaValue) -> Hashable | None:
    if isinstance(key, Static) and isinstance(key.form, str):
        return key.form
    if isinstance(key, Number):
        index, exact = exact_integer(b, key)
        if exact is TRUE and index.op is ops.CONST:
            return signed_value(index)
    return None
