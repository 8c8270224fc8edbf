"""printf, assert and the heap. The first two get their strings and their arguments back."""

import re
import struct
from collections import defaultdict

from warplift.analysis.accesses import base_and_offset
from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import TRUE, Function, Value
from warplift.ir.printf import conversions
from warplift.ir.types import F32, F64, GENERIC, GLOBAL, I32, I64, SHARED, VOID, Type
from warplift.passes.rewrite import rewrite
from warplift.passes.simplify.cleanup import remove_unused
from warplift.targets.cuda_cpp.operations.calls import CALL, Call
from warplift.targets.cuda_cpp.operations.spelling import (
    FREE,
    Helper,
    Operand,
    Sign,
    Spelling,
    call,
)
from warplift.targets.cuda_cpp.operations.table import spells

_LITERALS = ("$str", "__unnamed_")  # how the compiler's names for string literals start
_MOST_ARGUMENTS = 32  # that printf takes
_MOST_SEARCHED = 1024  # ops before a print, for the stores of its arguments
_ESCAPES = {b"\n": b"\\n", b"\t": b"\\t", b'"': b'\\"', b"\\": b"\\\\", b"?": b"\\?"}
# In a namespace, since the host's vprintf has other parameters.
_DRIVER = Helper(
    "driver",
    """#pragma nv_diag_suppress 338
namespace $driver {
extern "C" __device__ int vprintf(const void* format, const void* arguments);
}""",
)


@spells(ops.PRINT)
def _print_packed(_: Value) -> Spelling:
    return Spelling("$driver::vprintf({0}, {1})", (FREE, FREE), Sign.SIGNED, (_DRIVER,))


@spells(ops.FAIL)
def _fail(_: Value) -> Spelling:
    text = "(const char*)({%d})"
    return Spelling(f"__assert_fail({text % 0}, {text % 1}, {{2}}, {text % 3})", (FREE,) * 4)


@spells(ops.ALLOCATE)
def _allocate(_: Value) -> Spelling:
    return call("malloc", FREE)


@spells(ops.FREE)
def _free(_: Value) -> Spelling:
    return call("free", Operand(written=True))


@spells(ops.SET_CONDITION)
def _set_condition(_: Value) -> Spelling:
    return call("cudaGraphSetConditional", FREE, FREE)


def recover_strings(function: Function) -> None:
    if function.has(ops.PRINT, ops.FAIL):
        rewrite(function, IDENTITIES.then(Rules({ops.PRINT: (_printf,), ops.FAIL: (_assert,)})))
        remove_unused(function)
        _remove_unread_frames(function)


def _string_at(address: Value) -> bytes | None:
    """The string there, if nothing can change it."""
    root, offset = base_and_offset(address)
    if root.op is not ops.SYMBOL:
        return None
    variable = root.variable
    if not (variable.fixed or variable.name.startswith(_LITERALS)) or variable.pointers:
        return None
    text, end, _ = variable.data.ljust(variable.size, b"\0")[offset:].partition(b"\0")
    return text if end and offset >= 0 else None


def _literal(text: bytes) -> str:
    """As a template has it."""
    special = rb'[^ -~]|["\\]|(?<=\?)\?'  # the last would start a trigraph
    escaped = re.sub(special, lambda found: _ESCAPES.get(found[0], b"\\%03o" % found[0][0]), text)
    return '"' + escaped.decode().replace("{", "{{").replace("}", "}}") + '"'


def _assert(b: Builder, value: Value) -> Value | None:
    texts = [_string_at(value.args[n]) for n in (0, 1, 3)]
    literals = [_literal(text) for text in texts if text is not None]
    if len(literals) < len(texts):
        return None
    form = Call("__assert_fail({}, {}, {{0}}, {})".format(*literals))
    return b.emit(CALL, VOID, value.args[2], attr=form)


def _printf(b: Builder, value: Value) -> Value | None:
    format, buffer = _string_at(value.args[0]), value.args[1]
    if format is None or format.count(b"%") + format.count(b"*") > _MOST_ARGUMENTS:
        return None
    root, start = base_and_offset(buffer)
    stored = _stored_bytes(b, root)
    places: list[str] = []
    args: list[Value] = []
    for found, arguments in conversions(format):
        for offset, code in arguments:
            is_pointer = code == "Q" and found["kind"] in b"sp"
            type = GENERIC if is_pointer else {"i": I32, "Q": I64, "d": F64}[code]
            sources = [stored.get(start + offset + n) for n in range(struct.calcsize(code))]
            arg = _stored_value(b, sources, type) or b.load(type, b.offset(buffer, offset))
            if found["kind"] == b"s" and (text := _string_at(arg)) is not None:
                places.append(_literal(text))
            else:
                places.append(f"{{{len(args)}}}")
                args.append(arg.args[0] if _is_promotion(arg) else arg)
    template = f"printf({', '.join([_literal(format), *places])})"
    return b.emit(CALL, I32, *args, attr=Call(template, "stdio.h", signed=True, variadic=True))


def _is_promotion(value: Value) -> bool:
    return value.op is ops.FCONVERT and value.args[0].type is F32


def _stored_bytes(b: Builder, root: Value) -> dict[int, tuple[Value, int]]:
    """By their distance from `root`, the bytes that are known now: a value, and a byte of it."""
    stored: dict[int, tuple[Value, int]] = {}
    for value in reversed(b.block.body[-_MOST_SEARCHED:]):
        if value.op is ops.STORE and value.args[0].type not in (GLOBAL, SHARED):
            address, data, guard = value.args
            origin, offset = base_and_offset(address)
            if origin is not root or guard is not TRUE:
                break
            for n in range(data.type.size):
                stored.setdefault(offset + n, (data, n))
        elif not value.op.removable and (
            value.op is not ops.STORE or root.type in (GLOBAL, GENERIC)
        ):
            break
    return stored


def _stored_value(b: Builder, sources: list[tuple[Value, int] | None], type: Type) -> Value | None:
    if sources[0] is None:
        return None
    data, start = sources[0]
    if sources != [(data, start + n) for n in range(type.size)]:
        return None
    if data.type.size > 8:
        index, start = divmod(start, data.type.element.size)
        data = b.extract(data, index)
    if data.type.size == type.size:
        return b.cast(data, type)
    if data.op is ops.VECTOR and data.type.element.size == type.size:
        return b.cast(data.args[start // type.size], type)
    if data.type.size < type.size:
        return None
    return b.cast((b.high if start else b.low)(b.bits(data)), type)


def _remove_unread_frames(function: Function) -> None:
    """Drops the stores to a stack that only held arguments."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for value in function.values():
        for arg in value.args:
            users[arg].append(value)
    for frame in [value for value in function.values() if value.op is ops.FRAME]:
        pointers = [frame]
        for pointer in pointers:
            pointers += [user for user in users[pointer] if user.op is ops.ELEMENT]
        others = {user for p in pointers for user in users[p] if user.op is not ops.ELEMENT}
        if all(
            user.op is ops.STORE and base_and_offset(user.args[1])[0].type is not frame.type
            for user in others
        ):
            for block in function.blocks:
                block.body = [value for value in block.body if value not in others]
    remove_unused(function)
