"""The text form. `parse(show(module))` shows the same again.

    global @"table" constant size 8 align 4 data 0100000002000000
    kernel @"scale"(%0: ptr.global at 0 size 8 to f32) {
    b0:
      %1 = load f32 [thread] %0, i1 1  ; 0x00d0 LDG.E R2, [R2]
      %2 = fmul f32 [rn ftz] %1, f32 0x40000000
      store [thread] %0, %2, i1 1
      exit
    }

A line is `%name = op type [attribute] operands -> successors ; source`. A block's label lists its
predecessors, in the order of its phis' operands. Names and texts are JSON strings. A record shows
its fields in order, and then the names of the flags that are set.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from warplift.errors import InputError
from warplift.ir import ops, types
from warplift.ir.attributes import fields_of
from warplift.ir.core import (
    Block,
    Field,
    Function,
    Global,
    Location,
    Module,
    Slot,
    Value,
    const,
    undef,
)
from warplift.ir.op import OPS, Option
from warplift.ir.ops import Cases
from warplift.ir.types import VOID, Type

_SETTINGS = (
    "max_threads", "block", "min_blocks", "shared_origin", "shared_in_order", "cluster",
    "explicit_cluster", "grid_of_clusters", "max_cluster_blocks", "registers",
)  # fmt: skip


def show(module: Module, sources: bool = True) -> str:
    lines = [_show_global(variable) for variable in module.globals()]
    for name in _SETTINGS:
        if (setting := getattr(module, name)) != getattr(Module, name):
            numbers = () if setting is True else setting if type(setting) is tuple else (setting,)
            lines.append(" ".join([name, *map(str, numbers)]))
    for function in module.functions:
        lines += _show_function(function, function is module.kernel, sources)
    return "\n".join(lines) + "\n"


def _symbol(name: str) -> str:
    return "@" + json.dumps(name)


def _show_global(variable: Global) -> str:
    words = ["global", _symbol(variable.name), variable.space]
    words.append(f"size {variable.size} align {variable.align}")
    words += ["fixed"] * variable.fixed + ["managed"] * variable.managed
    words += [f"data {variable.data.hex()}"] * bool(variable.data)
    for offset, (target, addend) in variable.pointers.items():
        words.append(f"pointer {offset} {_symbol(target.name)} {addend}")
    return " ".join(words)


def _show_slot(slot: Slot | None) -> str:
    if slot is None:
        return ""
    words = [f" at {slot.offset} size {slot.size}", *["known"] * slot.known]
    words += [f"to {pointee}" for pointee in slot.pointees]
    for offset, (type, pointees, _) in sorted(slot.fields.items()):
        words += [f"field {offset} {type}", *(f"to {pointee}" for pointee in pointees)]
    return " ".join(words)


def _show_function(function: Function, is_kernel: bool, sources: bool) -> list[str]:
    used = {arg for value in function.values() for arg in (*value.args, value.attr)}
    named = [value for value in function.values() if value.type is not VOID or value in used]
    names = {value: f"%{number}" for number, value in enumerate(function.arguments + named)}
    labels = {block: f"b{number}" for number, block in enumerate(function.blocks)}

    def operand(value: Value) -> str:
        if value.op is ops.CONST:
            small = value.imm < 4096 and value.type.kind == "int"
            return f"{value.type} {value.imm if small else hex(value.imm)}"
        if value.op is ops.SYMBOL:
            return _symbol(value.variable.name)
        return f"{value.type} undef" if value.op is ops.UNDEF else names[value]

    def attribute(attr: Any, around: str = "{}") -> str:
        kind: Any = type(attr)
        if fields := fields_of(kind):
            items = [(name, getattr(attr, name)) for name in fields]
            words = [n * x if fields[n] is bool else attribute(x, "({})") for n, x in items]
            return around.format(" ".join(filter(None, words)))
        if isinstance(attr, tuple):
            return around.format(" ".join(map(attribute, attr)))
        if isinstance(attr, Value):
            return operand(attr)
        if isinstance(attr, Function):
            return _symbol(attr.name)
        return json.dumps(attr) if kind is str else "none" if attr is None else str(attr)

    kind = "kernel" if is_kernel else "inline" if function.inline else "function"
    arguments = ", ".join(f"{names[a]}: {a.type}{_show_slot(a.slot)}" for a in function.arguments)
    results = "".join(f"{type} " for type in function.results)
    lines = [f"{kind} {_symbol(function.name)}({arguments}) {results}{{"]
    for block in function.blocks:
        lines.append(" ".join([labels[block] + ":", *(labels[p] for p in block.preds)]))
        for value in block.phis + block.body:
            words = [f"{names[value]} ="] if value in names else []
            words += [value.op.name] + [value.type.name] * (value.type is not VOID)
            if value.attr is not None and (attr := attribute(value.attr)):
                words.append(f"[{attr}]")
            words += [", ".join(map(operand, value.args))] if value.args else []
            if value.op.effect == "terminator" and block.succs:
                words += ["->", *(labels[successor] for successor in block.succs)]
            if sources and value.location:
                words.append(f" ; {value.location.comment()}")
            lines.append("  " + " ".join(words))
    return [*lines, "}"]


_TOKEN = re.compile(r'@?"(?:[^"\\]|\\.)*"|;.*|->|[-%\w.]+(?:::[\w.]+)?|\S')


def parse(text: str) -> Module:
    return _Parser().parse(text)


def _location(comment: str) -> Location | None:
    if found := re.fullmatch(r"; (0x[0-9a-f]+) (.*)", comment):
        return Location(int(found[1], 16), found[2])
    found = re.fullmatch(r"; (.+?):(\d+) (.*)", comment)
    return Location.line(found[1], int(found[2]), found[3]) if found else None


class _Parser:
    def __init__(self) -> None:
        self.module = Module([])
        self.globals: dict[str, Global] = {}
        self.functions: dict[str, Function] = {}
        self.values: dict[str, Value] = {}
        self.blocks: dict[str, Block] = {}
        self.tokens: list[str] = []  # the rest of the line, reversed

    def parse(self, text: str) -> Module:
        lines = [_TOKEN.findall(line) for line in text.splitlines()]
        # Globals are declared first, because their initial values may name later ones.
        for step in (self.declare, self.line):
            for number, tokens in enumerate(lines, 1):
                self.tokens = tokens[::-1]
                try:
                    if tokens and tokens[0][0] != ";":
                        step()
                except (KeyError, IndexError, ValueError, TypeError) as error:
                    raise InputError(f"line {number}: cannot read this IR: {error}") from None
        return self.module

    def take(self, word: str | None = None) -> str:
        token = self.tokens.pop()
        if word and token != word:
            raise ValueError(f"expected {word}, found {token}")
        return token

    def accept(self, word: str) -> bool:
        return self.tokens[-1:] == [word] and bool(self.tokens.pop())

    def number(self, after: str | None = None) -> int:
        if after:
            self.take(after)
        return int(self.take(), 0)

    def name(self) -> str:
        return str(json.loads(self.take().removeprefix("@")))

    def function(self) -> Function:
        name = self.name()
        return self.functions.setdefault(name, Function(name))

    def block(self) -> Block:
        return self.blocks.setdefault(self.take(), Block())

    def declare(self) -> None:
        if self.accept("global"):
            name, space = self.name(), types.named(f"ptr.{self.take()}").space
            self.globals[name] = Global(name, space, self.number("size"), self.number("align"))

    def line(self) -> None:
        if self.accept("global"):
            self.initial_value()
        elif self.tokens[-1] in _SETTINGS:
            self.setting(self.take())
        elif self.tokens[-1] in ("kernel", "function", "inline"):
            self.signature()
        elif self.accept("}"):
            for name, value in self.values.items():
                if value.op is ops.UNDEF:
                    raise ValueError(f"{name} is never defined")
            self.module.functions[-1].resolve_operands()
            for value in self.module.functions[-1].values():
                if isinstance(value.attr, Value):
                    value.attr = value.attr.resolved()
        elif self.tokens[-2:-1] == [":"]:
            block = self.block()
            self.take(":")
            self.module.functions[-1].blocks.append(block)
            while self.tokens:
                block.preds.append(self.block())
        else:
            self.instruction()

    def setting(self, name: str) -> None:
        if name in ("block", "cluster"):
            setattr(self.module, name, (self.number(), self.number(), self.number()))
        else:
            setattr(self.module, name, getattr(Module, name) is False or self.number())

    def initial_value(self) -> None:
        variable = self.globals[self.name()]
        del self.tokens[-5:]
        variable.fixed, variable.managed = self.accept("fixed"), self.accept("managed")
        if self.accept("data"):
            variable.data = bytes.fromhex(self.take())
        while self.tokens:
            offset = self.number("pointer")
            variable.pointers[offset] = self.globals[self.name()], self.number()

    def signature(self) -> None:
        inline = self.take() == "inline"
        function = self.function()
        function.inline = inline
        self.module.functions.append(function)
        self.values, self.blocks = {}, {}
        self.take("(")
        while not self.accept(")"):
            name, _, type = self.take(), self.take(":"), types.named(self.take())
            self.values[name] = function.add_argument(type, self.slot())
            self.accept(",")
        while not self.accept("{"):
            function.results.append(types.named(self.take()))

    def slot(self) -> Slot | None:
        if not self.accept("at"):
            return None
        slot = Slot(self.number(), self.number("size"), self.accept("known"), self.pointees())
        while self.accept("field"):
            offset = self.number()
            slot.fields[offset] = Field(types.named(self.take()), self.pointees())
        return slot

    def pointees(self) -> tuple[Type, ...]:
        found = []
        while self.accept("to"):
            found.append(types.named(self.take()))
        return tuple(found)

    def instruction(self) -> None:
        block = self.module.functions[-1].blocks[-1]
        location = None
        if self.tokens[0][0] == ";":
            location = _location(self.tokens.pop(0))
        name = self.take() if self.tokens[-1][0] == "%" else None
        if name:
            self.take("=")
        op = OPS[self.take()]
        type = VOID if op.result == "void" else types.named(self.take())
        value = Value(op, type, (), self.attribute(op.attribute), location)
        args = []
        while self.tokens and not self.accept("->"):
            args.append(self.operand())
            self.accept(",")
        while self.tokens:
            block.succs.append(self.block())
        value.args, value.block = args, block
        (block.phis if op is ops.PHI else block.body).append(value)
        if name:
            if name in self.values:
                self.values[name].forward = value
            self.values[name] = value

    def attribute(self, kind: type) -> object:
        if kind is NoneType:
            return None
        if self.tokens[-1:] != ["["]:  # only a record of flags can be empty
            self.tokens += "]["
        return self.item(kind, "[]")

    def item(self, kind: Any, brackets: str = "") -> Any:
        if isinstance(kind, UnionType):
            return None if self.accept("none") else self.item(get_args(kind)[0])
        if get_origin(kind) is tuple or kind is Cases:
            self.take((brackets or "()")[0])
            items = []
            while not self.accept((brackets or "()")[1]):
                items.append(self.item(int if kind is Cases else get_args(kind)[0]))
            return Cases(zip(items[::2], items[1::2])) if kind is Cases else tuple(items)
        if brackets or fields_of(kind):
            self.take((brackets or "()")[0])
            fields = fields_of(kind).items()
            found = {n: self.accept(n) if k is bool else self.item(k) for n, k in fields}
            attr = kind(**found) if found else self.item(kind)
            self.take((brackets or "()")[1])
            return attr
        if issubclass(kind, Option):
            if (word := self.take()) not in list(kind):
                raise ValueError(f"expected one of {', '.join(kind)}; found {word}")
            return kind(word)
        readers: dict[type, Callable[[], Any]] = {int: self.number, str: self.name}
        readers |= {Function: self.function, Value: self.operand}
        return types.named(self.take()) if kind is Type else readers[kind]()

    def operand(self) -> Value:
        if self.tokens[-1][0] == "@":
            return self.globals[self.name()].address
        if self.tokens[-1][0] == "%":
            return self.values.setdefault(self.take(), Value(ops.UNDEF, VOID))
        type = types.named(self.take())
        return undef(type) if self.accept("undef") else const(type, self.number())
