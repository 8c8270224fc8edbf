"""Turns Python functions that write code into the functions of one LLVM module.

    @function
    def twice(warp: Warp, x: I32) -> I32:
        return x + x

The annotations give the types. A `bool` parameter is decided here, and makes a copy for each value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, wraps
from types import NoneType
from typing import Annotated, Any, TypeVar, cast, get_args, get_type_hints

from warplift.targets.cpu.native.builder import Expr, FunctionBuilder, Operand, Variable
from warplift.targets.cpu.native.structs import Struct
from warplift.targets.cpu.shadow_abi import Entry

I1 = Annotated[Expr, "i1"]
I32 = Annotated[Expr, "i32"]
I64 = Annotated[Expr, "i64"]
Pointer = Annotated[Expr, "ptr"]

_Build = TypeVar("_Build", bound=Callable[..., Any])
_ATTRIBUTES = 'attributes #0 = { nounwind "no-builtins" }'
_ENTRIES: dict[Entry, Callable[..., Any]] = {}


class _Code(FunctionBuilder):
    def __init__(self, module: dict[str, str]) -> None:
        super().__init__()
        self.module = module  # the text of each function, by its name


def fresh(code: FunctionBuilder, type: str, number: int = 0) -> Variable:
    return code.variable(code.const(type, number))


def give(code: FunctionBuilder, result: Expr | None = None) -> None:
    """Returns early."""
    code.leave("ret void" if result is None else f"ret {result}")


def give_if(condition: Expr, result: Expr | bool | None = None) -> None:
    code = condition.code
    with code.when(condition):
        give(code, code.const("i1", result) if isinstance(result, bool) else result)


@cache
def _signature(build: Callable[..., Any]) -> tuple[list[Any], Any]:
    *parameters, result = get_type_hints(build, include_extras=True).values()
    return parameters, result


def _llvm_type(hint: Any) -> str:
    return "void" if hint is NoneType else str(get_args(hint)[1]) if get_args(hint) else "ptr"


def _viewed(hint: Any, value: Expr) -> Any:
    return None if hint is NoneType else value if get_args(hint) else hint(value)


def _passed(code: FunctionBuilder, hint: Any, given: Struct | Operand) -> Expr:
    if isinstance(given, Struct):
        return given.pointer
    value = given if isinstance(given, Expr) else code.const(_llvm_type(hint), given)
    assert value.type == _llvm_type(hint), f"{value.type} for {_llvm_type(hint)}"
    return value


def _define(module: dict[str, str], build: Callable[..., Any], choices: Sequence[bool] = ()) -> str:
    name = ".".join([build.__module__.rpartition(".")[2], build.__name__, *map(str, choices)])
    if name not in module:
        module[name] = ""  # it may call itself
        (hints, result), code, left = _signature(build), _Code(module), iter(choices)
        own = {n: Expr(code, _llvm_type(x), f"%p{n}") for n, x in enumerate(hints) if x is not bool}
        made = build(*(_viewed(x, own[n]) if n in own else next(left) for n, x in enumerate(hints)))
        code.do("ret void" if made is None else f"ret {_passed(code, result, made)}")
        listed = ", ".join(map(str, own.values()))
        module[name] = code.text(f"{_llvm_type(result)} @{name}({listed}) #0")
    return name


def function(build: _Build) -> _Build:
    @wraps(build)
    def call(*given: Any) -> Any:
        (hints, result), code = _signature(build), cast(_Code, given[0].code)
        pairs = list(zip(hints, given, strict=True))
        name = _define(code.module, build, [x for hint, x in pairs if hint is bool])
        passed = [_passed(code, hint, x) for hint, x in pairs if hint is not bool]
        return _viewed(result, code.call(name, _llvm_type(result), *passed))

    return cast(_Build, call)


def entry(which: Entry) -> Callable[[_Build], _Build]:
    """A function that probes or Python can call too."""

    def register(build: _Build) -> _Build:
        _ENTRIES[which] = build
        return function(build)

    return register


def module_text() -> str:
    """It is loaded as a kernel's code is. Its entry point fills a table with the `Entry`s."""
    module: dict[str, str] = {}
    code = _Code(module)
    for which in Entry:
        address = Expr(code, "ptr", "@" + _define(module, _ENTRIES[which]))
        (Expr(code, "ptr", "%table") + 8 * which).store(address)
    code.do("ret i32 0")
    start = code.text("i32 @run_blocks(ptr %table, ptr %unused) #0").replace(" internal", "", 1)
    return "\n".join([start, *module.values(), _ATTRIBUTES, ""])
