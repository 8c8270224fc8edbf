"""The transcendental functions are written in Lua, in elementary.lua. These are its primitives."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from warplift.frontends.lua import arithmetic
from warplift.frontends.lua import values as v
from warplift.frontends.lua.builtins.registry import BUILTINS, Call, builtin
from warplift.frontends.lua.emitter import Emitter
from warplift.frontends.lua.host import HostReader
from warplift.frontends.lua.interpreter import Interpreter
from warplift.frontends.lua.values import LuaValue
from warplift.ir import floats, ops
from warplift.ir.builder import float_const
from warplift.ir.core import Value
from warplift.ir.ops import FloatCC, Rounding
from warplift.ir.types import F32, I32, INTEGERS


@cache
def library() -> tuple[HostReader, Any]:
    """Loads elementary.lua, and gives its reader and its table of functions."""
    interpreter = Interpreter(["fma", "f64", "i32", "i64"])
    names = [name for name in BUILTINS if name.startswith("primitive.")]
    primitives = {name.partition(".")[2].encode(): interpreter.stand_in(name) for name in names}
    path = Path(__file__).with_suffix(".lua")
    chunk = interpreter.load(path.name, path.read_bytes())
    return HostReader(interpreter), chunk(interpreter.lua.table_from(primitives))


def folded(name: str, operands: tuple[Value, ...]) -> Value | None:
    """Folds a function of constants with the C library, as Lua itself would."""
    if any(x.op is not ops.CONST for x in operands):
        return None
    function: Callable[..., float] = getattr(math, name)
    try:
        result = function(*(floats.decode(x.type, x.imm) for x in operands))
    except (ValueError, OverflowError):
        return None
    return float_const(operands[0].type, result)


def _float(b: Emitter, x: Value) -> LuaValue:
    return v.of_float(b.at, x, weak=False)


@builtin("primitive.like")
def _like(b: Emitter, call: Call) -> LuaValue:
    return _float(b, v.as_float(b, call.number(1), call.number(0).real.type))


@builtin("primitive.is_single")
def _is_single(b: Emitter, call: Call) -> LuaValue:
    return v.literal(b.at, call.number(0).real.type is F32)


@builtin("primitive.round")
def _round(b: Emitter, call: Call) -> LuaValue:
    return _float(b, b.unary(ops.FROUND, call.number(0).real, Rounding.NEAREST))


@builtin("primitive.copysign")
def _copysign(b: Emitter, call: Call) -> LuaValue:
    def combined(size: Value, sign: Value) -> Value:
        bit = size.type.sign_bit
        return b.cast(b.or_(b.and_(b.bits(size), ~bit), b.and_(b.bits(sign), bit)), size.type)

    return arithmetic.on_floats(b, combined, *call.numbers(2))


@builtin("primitive.scale")
def _scale(b: Emitter, call: Call) -> LuaValue:
    """x * 2^n, in two steps, so that each factor is a normal float."""
    (x, n) = (number.real for number in call.numbers(2))
    type, whole = x.type, b.emit(ops.FTOSI, I32, n, attr=Rounding.ZERO)
    for part in (half := b.ashr(whole, 1), b.sub(whole, half)):
        exponent = b.resize(b.add(part, floats.bias(type)), INTEGERS[type.bits])
        x = b.fmul(x, b.cast(b.shl(exponent, floats.FRACTION_BITS[type]), type))
    return _float(b, x)


@builtin("primitive.split")
def _split(b: Emitter, call: Call) -> list[LuaValue]:
    """m and e with x = m * 2^e and m between the roots of 1/2 and 2, for a positive finite x."""
    x = call.number(0).real
    type, digits = x.type, floats.FRACTION_BITS[x.type]
    tiny = b.fcmp(FloatCC.OLT, x, 2.0 ** (1 - floats.bias(type)))
    bits = b.bits(b.select(tiny, b.fmul(x, 2.0**digits), x))
    exponent = b.ashr(b.sub(bits, float_const(type, math.sqrt(0.5)).imm), digits)
    power = b.emit(ops.SITOF, type, b.resize(exponent, I32), attr=Rounding.NEAREST)
    mantissa = b.cast(b.sub(bits, b.shl(exponent, digits)), type)
    return [_float(b, mantissa), _float(b, b.select(tiny, b.fadd(power, -digits), power))]


@builtin("primitive.high_product")
def _high_product(b: Emitter, call: Call) -> LuaValue:
    return v.of_integer(b.at, b.binary(ops.UMULH, call.integer(0), call.integer(1)))
