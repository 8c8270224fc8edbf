"""What a kernel has of Lua's standard library."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from warplift.frontends.lua import arithmetic, coerce, data, operators, unsigned
from warplift.frontends.lua import values as v
from warplift.frontends.lua.builtins.registry import BUILTINS, Call, builtin
from warplift.frontends.lua.emitter import Emitter
from warplift.frontends.lua.flow import MAX_TABLE_FIELDS
from warplift.frontends.lua.tables import GROWING, Tables
from warplift.frontends.lua.values import LuaValue, Variant
from warplift.ir import floats, ops
from warplift.ir.builder import float_const
from warplift.ir.core import FALSE, TRUE, Value
from warplift.ir.ops import FloatCC, IntCC, Rounding

ELEMENTS = v.Builtin("the iterator of ipairs")
_METATABLES = "a kernel cannot use metatables"
_REASONS = {
    **dict.fromkeys(("string", "utf8", "tostring", "table.concat"), coerce.NO_STRINGS),
    **dict.fromkeys(("setmetatable", "getmetatable"), _METATABLES),
    **dict.fromkeys(("table.insert", "table.remove"), GROWING),
    "coroutine": "a kernel cannot use coroutines",
    "io": "a kernel has only `print`",
    "table.sort": "outside a kernel there is gpu.sort",
    "math.random": "pass an array of random numbers, or hash the thread's index",
}


def require_supported(b: Emitter, name: str) -> None:
    if name not in BUILTINS:
        reason = _REASONS.get(name) or _REASONS.get(name.partition(".")[0])
        b.refuse(f"`{name}` cannot run on a GPU" + (f": {reason}" if reason else ""))


def _by_case(b: Emitter, value: LuaValue, answer: Callable[[Variant], LuaValue]) -> LuaValue:
    return v.select(b, [(test, answer(item)) for test, item in v.cases(value)])


# The basic functions


@builtin("type")
def _type(b: Emitter, call: Call) -> LuaValue:
    return _by_case(b, call[0], lambda item: v.Static(b.at, v.lua_type(item.form)))


@builtin("tonumber")
def _tonumber(b: Emitter, call: Call) -> LuaValue:
    return call.number(0)


@builtin("assert")
def _assert(b: Emitter, call: Call) -> list[LuaValue]:
    b.require(v.truth(b, call[0]), call.text(1) or "assertion failed!")
    return [v.assuming(call[0], True), *call.values[1:]]


@builtin("error")
def _error(b: Emitter, call: Call) -> LuaValue:
    b.fault(call.text(0) or "an error was raised")


@builtin("select")
def _select(b: Emitter, call: Call) -> LuaValue | list[LuaValue]:
    rest = call.values[1:]
    if call.text(0) == "#":
        return v.of_integer(b.at, len(rest))
    first = call.constant(0)
    if not first or first < -len(rest):
        b.fault("the index of `select` is out of range")
    return rest[first - (first > 0) :]


@builtin("rawlen")
def _rawlen(b: Emitter, call: Call) -> LuaValue:
    return call.length(0)


@builtin("rawequal")
def _rawequal(b: Emitter, call: Call) -> LuaValue:
    return v.Boolean(b.at, operators.equal(call.tables, call[0], call[1]))


@builtin("ipairs", "pairs")
def _pairs(b: Emitter, call: Call) -> list[LuaValue]:
    for _, item in call.flow.table_cases(call[0], call.source(0)) if call.name == "pairs" else ():
        if not _is_list(call.tables, item):
            b.refuse("`pairs` has no fixed order, so a kernel takes it only for a list")
    return [v.Static(b.at, ELEMENTS), call[0], v.of_integer(b.at, 0)]


def _is_list(tables: Tables, table: Variant) -> bool:
    if isinstance(table, v.View):
        return table.form.rank > 0
    if isinstance(table.form, v.HostValue):
        return tables.host.keys(table.form) == list(range(1, tables.host.length(table.form) + 1))
    assert isinstance(table.form, v.Table)
    keys = {key for key in tables.flow.tables[table.form.name] if data.is_named(key)}
    return keys == set(range(1, len(keys) + 1))


@builtin(ELEMENTS.name)
def _next_element(b: Emitter, call: Call) -> list[LuaValue]:
    index = v.of_integer(b.at, b.add(call.integer(1), 1))
    element = call.tables.index(call[0], index)
    is_nil = operators.equal(call.tables, element, v.nil(b))
    return [v.or_nil(b, b.not_(is_nil), index, ""), element]


@builtin("table.unpack")
def _unpack(b: Emitter, call: Call) -> list[LuaValue]:
    first = call.constant(1) if call.has(1) else 1
    last = call.constant(2) if call.has(2) else coerce.constant_key(b, call.length(0))
    if not isinstance(last, int) or last - first >= MAX_TABLE_FIELDS:
        b.refuse(f"table.unpack needs a constant count, of at most {MAX_TABLE_FIELDS}, in a kernel")
    keys = (v.of_integer(b.at, n) for n in range(first, last + 1))
    return [call.tables.index(call[0], key, call.source(0)) for key in keys]


@builtin("table.pack")
def _pack(b: Emitter, call: Call) -> LuaValue:
    count = v.of_integer(b.at, len(call))
    return call.flow.new_table({**dict(enumerate(call.values, 1)), "n": count})


# math


@builtin("math.abs")
def _abs(b: Emitter, call: Call) -> LuaValue:
    rules = partial(b.unary, ops.ABS), partial(b.unary, ops.FABS), unsigned.absolute
    return arithmetic.on_either(b, *rules, call.number(0))


@builtin("math.floor", "math.ceil")
def _round(b: Emitter, call: Call) -> LuaValue:
    rounding = Rounding.DOWN if call.name == "math.floor" else Rounding.UP
    return arithmetic.to_whole(b, call.number(0), rounding)


@builtin("math.modf")
def _modf(b: Emitter, call: Call) -> list[LuaValue]:
    def fraction(x: Value) -> Value:
        whole = b.unary(ops.FROUND, x, Rounding.ZERO)
        return b.select(b.fcmp(FloatCC.OEQ, x, whole), float_const(x.type, 0), b.fsub(x, whole))

    x = call.number(0)
    return [arithmetic.to_whole(b, x, Rounding.ZERO), arithmetic.on_floats(b, fraction, x)]


@builtin("math.min", "math.max")
def _extreme(b: Emitter, call: Call) -> LuaValue:
    """Of equals, and where there is a NaN, the earlier stays."""
    best, least = call.number(0), call.name == "math.min"
    for x in call.numbers(len(call))[1:]:
        if all(n.is_integer is TRUE and n.big is FALSE for n in (best, x)):
            op = ops.SMIN if least else ops.SMAX
            best = v.of_integer(b.at, b.binary(op, best.integer, x.integer))
        else:
            better = arithmetic.compare(b, "lt", *((x, best) if least else (best, x)))
            best = coerce.number(b, v.choose(b, [(better, x)], best), call.name)
    return best


@builtin("math.fmod")
def _fmod(b: Emitter, call: Call) -> LuaValue:
    x, y = call.numbers(2)
    y = arithmetic.divisor(b, x, y, "bad argument #2 to 'fmod' (zero)")
    rules = lambda p, q: arithmetic.divide(b, p, q)[1], partial(call.library, "fmod")
    return arithmetic.on_either(b, *rules, unsigned.remainder, x, y)


@builtin("math.tointeger")
def _tointeger(b: Emitter, call: Call) -> LuaValue:
    def converted(item: Variant) -> LuaValue:
        if isinstance(item.form, str):
            b.refuse(coerce.NO_STRINGS)
        if not isinstance(item, v.Number):
            return v.nil(b, "math.tointeger was given no number")
        whole, exact = coerce.exact_integer(b, item)
        why = "the number has no integer representation"
        return v.or_nil(b, b.or_(exact, item.big), v.of_integer(b.at, whole, item.big), why)

    return _by_case(b, call[0], converted)


@builtin("math.type")
def _math_type(b: Emitter, call: Call) -> LuaValue:
    def named(item: Variant) -> LuaValue:
        if not isinstance(item, v.Number):
            return v.nil(b, "math.type was given no number")
        return v.choose(b, [(item.is_integer, v.Static(b.at, "integer"))], v.Static(b.at, "float"))

    return _by_case(b, call[0], named)


@builtin("math.ult")
def _ult(b: Emitter, call: Call) -> LuaValue:
    x, y = (coerce.bits(b, x, call.name) for x in call.numbers(2))
    return v.Boolean(b.at, b.icmp(IntCC.ULT, x, y))


@builtin("math.deg", "math.rad")
def _angle(b: Emitter, call: Call) -> LuaValue:
    factor = 180 / math.pi if call.name == "math.deg" else math.pi / 180
    return arithmetic.on_floats(b, lambda x: b.fmul(x, factor), call.number(0))


@builtin("math.sqrt")
def _sqrt(b: Emitter, call: Call) -> LuaValue:
    def root(x: Value) -> Value:
        if x.op is ops.CONST and (number := floats.decode(x.type, x.imm)) >= 0:
            return float_const(x.type, math.sqrt(number))
        return b.unary(ops.SQRT, x)

    return arithmetic.on_floats(b, root, call.number(0))


@builtin(*(f"math.{name}" for name in ("exp", "sin", "cos", "tan", "asin", "acos")))
def _elementary(b: Emitter, call: Call) -> LuaValue:
    function = partial(call.library, call.name.removeprefix("math."))
    return arithmetic.on_floats(b, function, call.number(0))


@builtin("math.atan")
def _atan(b: Emitter, call: Call) -> LuaValue:
    x = call.number(1) if call.has(1) else v.of_integer(b.at, 1)
    return arithmetic.on_floats(b, partial(call.library, "atan2"), call.number(0), x)


@builtin("math.log")
def _log(b: Emitter, call: Call) -> LuaValue:
    def to_base(x: Value, base: Value) -> Value:
        """Bases 2 and 10 have functions of their own, which are exact for their powers."""
        result = None
        special = {"log2": b.fcmp(FloatCC.OEQ, base, 2), "log10": b.fcmp(FloatCC.OEQ, base, 10)}
        if TRUE not in special.values():
            result = b.binary(ops.FDIV, call.library("log", x), call.library("log", base))
        for name, applies in special.items():
            if applies is not FALSE:
                exact = call.library(name, x)
                result = b.select(applies, exact, result or exact)
        assert result is not None
        return result

    if call.has(1):
        return arithmetic.on_floats(b, to_base, *call.numbers(2))
    return arithmetic.on_floats(b, partial(call.library, "log"), call.number(0))
