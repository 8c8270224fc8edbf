"""The ops on floats that are no operator of C++, among them all those on halves."""

from warplift.ir import nans, ops
from warplift.ir.builder import IDENTITIES, NEAREST, Builder, Rules
from warplift.ir.core import Function, Value
from warplift.ir.floats import FRACTION_BITS
from warplift.ir.op import Op
from warplift.ir.ops import Approx, FloatCC, FloatMode, Rounding
from warplift.ir.types import BF16, F16, F32, F64, I8, I16, I32, I64, VOID, Type, vector
from warplift.passes.library.calls import LIBRARY, LIBRARY_PAIR, Pair
from warplift.passes.rewrite import rewrite
from warplift.targets.cuda_cpp.operations.calls import PURE_CALL, Call
from warplift.targets.cuda_cpp.operations.instructions import (
    Instruction,
    pure_instruction,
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
from warplift.targets.cuda_cpp.operations.types import HALVES, is_pair_of_halves, spell_constant
from warplift.targets.inline_ptx.assembly import ROUNDINGS

_ARITHMETIC: dict[Op, str] = {ops.FADD: "add", ops.FMUL: "mul", ops.FMA: "fma"}
_FUNCTIONS: dict[Op, str] = {ops.SQRT: "sqrt", ops.FABS: "fabs", ops.FMIN: "fmin", ops.FMAX: "fmax"}
_TO_WHOLE = {"rn": "rint", "rz": "trunc", "ru": "ceil", "rd": "floor"}
_APPROXIMATIONS = {Approx.EXP2: "ex2", Approx.LOG2: "lg2"}
_NUMBERS = {F32: "float", F64: "double", I8: "short", I16: "short", I32: "int", I64: "ll"} | HALVES
_EITHER_IS_NAN = define(
    "bool $either_is_nan(T a, T b)", "return isnan(a) | isnan(b);", template="typename T"
)
_IS_LESS_OR_GREATER = define(
    "bool $is_less_or_greater(T a, T b)", "return a < b | a > b;", template="typename T"
)
_RULES = Rules()

BOTH_RESULTS = Op(
    "cuda.both_results", "F -> G", "Those of a `library_pair`, as a vector.", attr=str
)


def is_native(value: Value, version: int) -> bool:
    """Whether it can be spelled for this architecture. Only ops on floats can."""
    op, type = value.op, value.type.element
    source = value.args[0].type.element if value.args else type
    if op is ops.FCONVERT:
        is_direct = F32 in (source, type) or (source is F64 and value.attr is Rounding.NEAREST)
        return is_direct and value.attr is not Rounding.ODD
    if op is ops.SITOF or op is ops.UITOF:
        return value.attr is not Rounding.ODD
    if op is ops.FTOSI or op is ops.FTOUI:
        return source is not BF16
    if op is ops.FLUSH or op is ops.SATURATE:
        return type is F32 or (type is F16 and op is ops.SATURATE)
    if source is BF16 and version < 80:
        return False
    if op in _ARITHMETIC:
        rounding, ftz = value.attr_as(FloatMode)
        if type in HALVES:
            return rounding is Rounding.NEAREST and not (ftz and type is BF16)
        return rounding is not Rounding.ODD and not (ftz and type is F64)
    if op is ops.FCMP and source in HALVES:
        return value.attr not in (FloatCC.ORD, FloatCC.UNO) or _tested_for_nan(value) is not None
    return op in _FUNCTIONS or op in (ops.FNEG, ops.FROUND, ops.FCMP, ops.APPROX, ops.CANONICALIZE)


def _of_operands(name: str, value: Value) -> Spelling:
    return call(name, *[FREE] * len(value.args))


def _on_halves(name: str, value: Value, suffix: str = "") -> Spelling:
    return _of_operands(f"__h{name}{'2' * (value.type.count == 2)}{suffix}", value)


def _rounded(value: Value, rounding: Rounding) -> Spelling:
    """With its rounding named, an op is never fused with another."""
    single = value.type is F32
    name = "fma" + "f" * single if value.op is ops.FMA else "df"[single] + _ARITHMETIC[value.op]
    return _of_operands(f"__{name}_{rounding}", value)


def unfused_product(product: Value) -> Spelling:
    return _rounded(product, Rounding.NEAREST)


@spells(*_ARITHMETIC)
def _arithmetic(value: Value) -> Spelling | None:
    (rounding, ftz), name, type = value.attr_as(FloatMode), _ARITHMETIC[value.op], value.type
    if ftz:
        helper = name + f"_{rounding}" * (rounding is not Rounding.NEAREST) + "_ftz"
        helper += f"_{type}" * (type is not F32)
        return pure_instruction(value, helper, f"{name}.{ROUNDINGS[rounding]}.ftz.{type}")
    if type.element in HALVES:
        return _on_halves(name, value, "_rn" * (value.op is ops.FMUL))
    if value.attr != NEAREST:
        return _rounded(value, rounding)
    return _of_operands("fma" + "f" * (type is F32), value) if value.op is ops.FMA else None


@spells(*_FUNCTIONS)
def _function(value: Value) -> Spelling:
    name = _FUNCTIONS[value.op]
    if value.type.element in HALVES:
        return _on_halves(name.removeprefix("f"), value)
    return _of_operands(name + "f" * (value.type is F32), value)


@spells(ops.FNEG)
def _negate(value: Value) -> Spelling | None:
    return _on_halves("neg", value) if value.type.element in HALVES else None


@spells(ops.FROUND)
def _round_to_whole(value: Value) -> Spelling:
    name, type = _TO_WHOLE[value.attr_as(Rounding)], value.type
    if type.element in HALVES:
        return call(f"h{'2' * (type.count == 2)}{name}", FREE)
    return call(name + "f" * (type is F32), FREE)


def _plus_zero(value: Value, suffix: str, negative: bool) -> Spelling:
    type = value.type
    zero = spell_constant(type, negative * (0x8000_8000 & type.mask))
    assert zero is not None
    return Spelling(f"__hadd{'2' * (type.count == 2)}{suffix}({{0}}, {zero.template})", (FREE,))


@spells(ops.SATURATE)
def _saturate(value: Value) -> Spelling:
    return call("__saturatef", FREE) if value.type is F32 else _plus_zero(value, "_sat", False)


@spells(ops.FLUSH)
def _flush(value: Value) -> Spelling:
    text = "add.rn.ftz.f32 $0, $1, 0f80000000;"
    return spell_instruction(value, Instruction("flush_subnormal", text, pure=True))


@spells(ops.CANONICALIZE)
def _canonicalize(value: Value) -> Spelling:
    """Adding -0 changes nothing else, and nvcc keeps a sum whose rounding is named."""
    if value.type.element in HALVES:
        return _plus_zero(value, "_rn", True)
    return Spelling(
        "__fadd_rn({0}, -0.0f)" if value.type is F32 else "__dadd_rn({0}, -0.0)", (FREE,)
    )


@spells(ops.APPROX)
def _approximate(value: Value) -> Spelling:
    """CUDA's other fast functions scale subnormals, where these flush them."""
    function, type = value.attr_as(Approx), value.type
    if function in (Approx.SIN, Approx.COS, Approx.TANH):
        return call(f"__{function}f", FREE)
    mnemonic = f"{_APPROXIMATIONS.get(function, function)}.approx.ftz.{type}"
    return pure_instruction(value, f"{function}_approx" + "_f64" * (type is F64), mnemonic)


def _tested_for_nan(test: Value) -> int | None:
    """The position of the only operand that may be a NaN."""
    x, y = test.args
    for position, other in enumerate((y, x)):
        if x is y or (other.op is ops.CONST and not nans.is_nan(other.type, other.imm)):
            return position
    return None


@spells(ops.FCMP)
def _compare(value: Value) -> Spelling | None:
    order, on_halves = value.attr_as(FloatCC), value.args[0].type in HALVES
    if order is FloatCC.ORD or order is FloatCC.UNO:
        if (position := _tested_for_nan(value)) is None:
            test = call_helper(_EITHER_IS_NAN, FREE, FREE)
        else:
            name = "__hisnan" if on_halves else "isnan"
            test = Spelling(f"{name}({{{position}}})", (*[None] * position, FREE))
        return test._replace(negated=order is FloatCC.ORD)
    if on_halves:
        return call(f"__h{order[1:]}{'' if order.is_ordered else 'u'}", FREE, FREE)
    if order is FloatCC.ONE or order is FloatCC.UEQ:
        return call_helper(_IS_LESS_OR_GREATER, FREE, FREE)._replace(negated=order is FloatCC.UEQ)
    return None


@spells(ops.FCONVERT)
def _convert(value: Value) -> Spelling | None:
    source, target, rounding = value.args[0].type, value.type, value.attr_as(Rounding)
    is_plain = rounding is Rounding.NEAREST or target.bits > source.bits
    if is_plain and source not in HALVES and target not in HALVES:
        return None
    return call(f"__{_NUMBERS[source]}2{_NUMBERS[target]}" + f"_{rounding}" * (not is_plain), FREE)


def _integer(type: Type, signed: bool) -> str:
    return "u" * (not signed) + _NUMBERS[type]


@spells(ops.SITOF, ops.UITOF)
def _from_integer(value: Value) -> Spelling | None:
    source, target, signed = value.args[0].type, value.type, value.op is ops.SITOF
    is_exact = source.bits <= FRACTION_BITS[target]
    if target not in HALVES and (is_exact or value.attr is Rounding.NEAREST):
        return None
    operand = Operand(Sign.SIGNED if signed else Sign.UNSIGNED, exact=source is I8)
    return call(f"__{_integer(source, signed)}2{_NUMBERS[target]}_{value.attr}", operand)


@spells(ops.FTOSI, ops.FTOUI)
def _to_integer(value: Value) -> Spelling:
    """A cast would be undefined for a float that is out of range."""
    source, signed = value.args[0].type, value.op is ops.FTOSI
    name = f"__{_NUMBERS[source]}2{_integer(value.type, signed)}_{value.attr}"
    return call(name, FREE, result=Sign.SIGNED if signed else Sign.UNSIGNED)


@spells(LIBRARY)
def _library(value: Value) -> Spelling:
    return _of_operands(value.attr_as(str), value)


@spells(BOTH_RESULTS)
def _library_pair(value: Value) -> Spelling:
    name, number = value.attr_as(str), _NUMBERS[value.args[0].type]
    body = f"{number}2 both;", f"{name}(x, &both.x, &both.y);", "return both;"
    return call_helper(define(f"{number}2 ${name.lstrip('_')}_of({number} x)", *body), FREE)


def fit_floats(function: Function) -> None:
    """Joins the ops that one of CUDA's functions does together."""
    if function.has(*_RULES):
        rewrite(function, IDENTITIES.then(_RULES))


@_RULES.on(ops.CANONICALIZE)
def _done_already(_: Builder, value: Value) -> Value | None:
    """PTX's neg and abs are arithmetic, and so is what flushes."""
    return value.args[0] if value.args[0].op in (ops.FNEG, ops.FABS, ops.FLUSH) else None


@_RULES.on(LIBRARY_PAIR)
def _both_results(b: Builder, value: Value) -> Value:
    name, type = value.attr_as(Pair)
    both = b.emit(BOTH_RESULTS, vector(type, 2), *value.args, attr=name)
    return b.emit(ops.OUTPUTS, VOID, *b.elements(both))


@_RULES.on(ops.VECTOR)
def _pair(b: Builder, value: Value) -> Value | None:
    if not is_pair_of_halves(value.type):
        return None
    (low, high), name = value.args, HALVES[value.type.element]
    if all(x.op is ops.FCONVERT and x.attr is Rounding.NEAREST for x in value.args):
        if low.args[0].type is F32 and high.args[0].type is F32:
            form = Call(f"__floats2{name}2_rn({{0}}, {{1}})")
            return b.emit(PURE_CALL, value.type, *low.args, *high.args, attr=form)
    if low is high:
        return b.emit(PURE_CALL, value.type, low, attr=Call(f"__{name}2{name}2({{0}})"))
    return None
