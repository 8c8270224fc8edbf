"""Parses a function's body into instructions, with each name resolved in its scope."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from warplift.frontends.ptx import declarations, expressions
from warplift.frontends.ptx.declarations import Signature, Variable
from warplift.frontends.ptx.errors import Malformed, unreadable
from warplift.frontends.ptx.expressions import MOST_NESTING, NAME, Float, Reference
from warplift.frontends.ptx.source import STRING, Routine, Source, Symbol
from warplift.ir.core import Location

# name:  a label, a special register, or a mistake
# pair:  p|q
# list:  (a, b), as a call has; or [a, b], as textures have
Kind = Literal["register", "number", "symbol", "name", "sink", "address", "vector", "pair", "list"]

_STATEMENT = re.compile(
    rf"""\s*+(?:
        (?P<brace>[{{}}])
      | (?P<label>{NAME})\s*+:
      | \.loc\s++(?P<loc>\d{{1,9}}\s++\d{{1,9}}\s++\d++
        (?:\s*+,\s*+function_name\s++[\w$.+]++\s*+,\s*+inlined_at(?:\s++\d++){{3}})?)
      | (?P<text>(?:[^;"]++|{STRING})*+)(?:;|\Z)
    )""",
    re.VERBOSE | re.ASCII,
)
_INSTRUCTION = re.compile(rf"(?:@ ?(!? ?{NAME}) )?([a-z]\w*+(?: ?\.[\w:]++)*+) ?(.*)", re.ASCII)
_NAMED = re.compile(rf"([-!]?) ?({NAME})(?:\.(\w++))?", re.ASCII)
_PAIR = re.compile(rf"({NAME}|_|\{{[^{{}}]*+\}}) ?\| ?({NAME}|_)")
_PROTOTYPE = re.compile(r"\.callprototype ?(?:\(([^()]*+)\))? ?_ ?(?:\(([^()]*+)\))?[\w. ]*+")
_BRACKETS = re.compile(r"[(\[{]|[)\]}]|,")
_LANES = {letter: lane for letters in ("xyzw", "rgba") for lane, letter in enumerate(letters)}
_MOST_DIGITS = 10
_MOST_TARGETS = 1 << 16


class Operand(NamedTuple):
    kind: Kind
    name: str = ""
    target: Symbol | None = None  # what the name stands for; of an address, its base
    number: int | Float = 0  # a literal, or an offset from the target
    items: tuple[Operand, ...] = ()  # of a symbol or an address, the register that indexes it
    prefix: str = ""  # - or !
    suffix: str = ""


class Targets(NamedTuple):
    """The labels that a branch may reach, or the functions that a call may."""

    names: tuple[str, ...]


Labelled = int | Signature | Targets  # a number is the index of an instruction


@dataclass(eq=False)
class Scope:
    outer: Scope | None = None
    labels: dict[str, Labelled] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    ranges: dict[str, tuple[Variable, int]] = field(default_factory=dict)

    def label(self, name: str) -> Labelled | None:
        scope: Scope | None = self
        while scope and name not in scope.labels:
            scope = scope.outer
        return scope.labels[name] if scope else None


class Instruction(NamedTuple):
    location: Location
    guard: Operand | None
    words: tuple[str, ...]  # the opcode, and then the modifiers
    operands: tuple[Operand, ...]
    scope: Scope


@dataclass
class Body:
    instructions: list[Instruction] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)  # those that are in memory

    def jumps(self) -> Iterator[tuple[str, Labelled | None]]:
        """Yields each label that a branch names, and its place. Others are for debuggers."""
        for instruction in self.instructions:
            if instruction.words[0] in ("bra", "brx") and instruction.operands:
                find, name = instruction.scope.label, instruction.operands[-1].name
                table = find(name)
                for label in table.names if isinstance(table, Targets) else (name,):
                    yield label, find(label)


def parse_body(source: Source, routine: Routine) -> Body:
    parser = _Parser(source, routine)
    try:
        parser.parse(routine.text)
    except Malformed as problem:
        raise problem.at(source.name, parser.line) from None
    return parser.body


class _Parser:
    def __init__(self, source: Source, routine: Routine) -> None:
        self.source = source
        self.body = Body()
        self.line = routine.body_line
        self.origin = ""  # the line of the source that the last .loc named
        self.origins: dict[tuple[str, ...], str] = {}  # by each .loc's file, line and column
        self.label = ""
        formals = {variable.name: variable for group in routine.signature for variable in group}
        self.scope = Scope(Scope(variables=formals))
        self.parsed: dict[str, Operand] = {}  # since the names last changed

    def parse(self, text: str) -> None:
        counted = 0
        for found in _STATEMENT.finditer(text):
            kind = str(found.lastgroup)
            start, statement = found.start(kind), found[kind]
            self.line, counted = self.line + text.count("\n", counted, start), start
            if kind == "text" and statement:
                if found.end(kind) == len(text):
                    raise Malformed("the last statement of the function has no semicolon")
                handle = self.directive if statement[0] == "." else self.instruction
                handle(" ".join(statement.split()))
            elif kind == "label":
                if statement in self.scope.labels:
                    raise Malformed(f"the label {statement} is defined twice")
                self.label, self.scope.labels[statement] = statement, len(self.body.instructions)
            elif kind == "loc":
                self.locate(statement.replace(",", " ").split())
            elif kind == "brace":
                self.nest(statement == "{")

    def locate(self, words: list[str]) -> None:
        """As in machine code, what is inlined from a header takes the line that calls it."""
        file, line = map(int, words[:2])
        known = line and file in self.source.files
        self.origin = f"{self.source.files[file]}:{line}" if known else ""
        if file in self.source.headers and "inlined_at" in words:
            self.origin = self.origins.get(tuple(words[-3:]), self.origin)
        self.origins[tuple(words[:3])] = self.origin

    def nest(self, deeper: bool) -> None:
        outer = self.scope.outer
        if not deeper and not (outer and outer.outer):
            raise Malformed("a brace closes nothing")
        if not deeper and (self.scope.variables or self.scope.ranges):
            self.parsed = {}
        self.scope = Scope(self.scope) if deeper or outer is None else outer

    def directive(self, text: str) -> None:
        word, _, rest = text.partition(" ")
        if word in (".branchtargets", ".calltargets"):
            self.scope.labels[self.label] = _targets(rest)
        elif prototype := _PROTOTYPE.fullmatch(text):
            groups = (
                declarations.parse_parameters(group, self.line) for group in prototype.groups()
            )
            self.scope.labels[self.label] = Signature(*groups)
        elif not text.startswith(".pragma"):  # which only advises the compiler
            self.declare(text)

    def declare(self, text: str) -> None:
        self.parsed = {}
        for variable, count in declarations.parse_declaration(text, self.line):
            if count is not None:
                if variable.space != "reg":
                    raise Malformed("only registers can be declared by a count")
                self.scope.ranges[variable.name] = variable, count
                continue
            self.scope.variables[variable.name] = variable
            if variable.space not in ("reg", "param"):
                self.body.variables.append(variable)

    def find(self, name: str) -> Symbol | None:
        scope: Scope | None = self.scope
        while scope:
            if variable := scope.variables.get(name) or _in_range(scope, name):
                return variable
            scope = scope.outer
        return self.source.symbols.get(name)

    def instruction(self, text: str) -> None:
        if not (found := _INSTRUCTION.fullmatch(text)):
            raise unreadable("instruction", text)
        guard, words = found[1] and self.operand(found[1]), _words(found[2])
        if words[0] == "call":
            operands = tuple(self.argument_list(part) for part in _split(found[3]))
        else:
            operands = tuple(map(self.operand, _split(found[3])))
        location = Location.line(self.source.name, self.line, text)
        location = location.with_source(self.origin) if self.origin else location
        instruction = Instruction(location, guard or None, words, operands, self.scope)
        self.body.instructions.append(instruction)

    def argument_list(self, text: str) -> Operand:
        is_list = text.startswith("(") and text.endswith(")")
        return Operand("list", items=self.items(text)) if is_list else self.operand(text)

    def items(self, bracketed: str) -> tuple[Operand, ...]:
        return tuple(map(self.operand, _split(bracketed[1:-1])))

    def operand(self, text: str) -> Operand:
        operand = self.parsed.get(text)
        if operand is None:
            operand = self.parsed[text] = self.new_operand(text)
        return operand

    def new_operand(self, text: str) -> Operand:
        if text == "_":
            return Operand("sink")
        if (named := _NAMED.fullmatch(text)) and named[2] != "WARP_SZ":
            return self.named(named[2], named[1], named[3] or "")
        if pair := _PAIR.fullmatch(text):
            return Operand("pair", items=tuple(map(self.operand, pair.groups())))
        if text[:1] + text[-1:] == "{}":
            return Operand("vector", items=self.items(text))
        if text[:1] + text[-1:] == "[]":
            items = self.items(text)
            if len(items) == 1 and items[0].kind in ("register", "symbol", "number", "name"):
                return items[0]._replace(kind="address")
            return Operand("list", items=items)
        value = expressions.evaluate(text)
        if isinstance(value, Reference):
            return self.offset(value)
        return Operand("number", number=value)

    def named(self, name: str, prefix: str = "", suffix: str = "") -> Operand:
        target = self.find(name)
        if not isinstance(target, Variable) or target.space != "reg":
            return Operand("symbol" if target else "name", name, target, 0, (), prefix, suffix)
        if target.shape or target.data.bits > 64:
            items = tuple(Operand("register", part.name, part) for part in target.parts)
            if _LANES.get(suffix, len(items)) < len(items):
                return items[_LANES[suffix]]._replace(prefix=prefix)
            return Operand("vector", name, None, 0, items, prefix, suffix)
        return Operand("register", name, target, 0, (), prefix, suffix)

    def offset(self, reference: Reference) -> Operand:
        operand = self.named(reference.name)
        if reference.generic or reference.byte is not None or operand.kind == "vector":
            raise Malformed(f"{reference.name} cannot be used so in an instruction")
        step = operand.target.data.bits // 8 if isinstance(operand.target, Variable) else 0
        operand = operand._replace(number=reference.offset + reference.elements * step)
        if not reference.register:
            return operand
        index = self.named(reference.register)
        if operand.kind != "symbol" or not step or index.kind != "register":
            raise Malformed(f"{reference.name} cannot be indexed by {reference.register}")
        return operand._replace(items=(index,))


def _in_range(scope: Scope, name: str) -> Variable | None:
    """Finds a register such as %r12 among those declared as %r<N>, and makes it on first use."""
    first = max(len(name.rstrip("0123456789")), len(name) - _MOST_DIGITS)
    for split in range(first, len(name)) if scope.ranges else ():
        model, count = scope.ranges.get(name[:split], (None, 0))
        if model and (number := int(name[split:])) < count:
            name = f"{model.name}{number}"  # %r01 is %r1
            return scope.variables.setdefault(name, Variable(name, "reg", model.data, model.shape))
    return None


def _targets(listed: str) -> Targets:
    """Parses a list of targets, in which L<3> stands for L0, L1 and L2."""
    names: list[str] = []
    for entry in listed.split(","):
        stem, counted, count = entry.strip().removesuffix(">").partition("<")
        number = expressions.whole_number(count) if counted else 1
        if len(names) + number > _MOST_TARGETS:
            raise Malformed(f"a list has more than {_MOST_TARGETS} targets")
        names += [f"{stem.strip()}{n}" for n in range(number)] if counted else [stem]
    return Targets(tuple(names))


@lru_cache(maxsize=4096)
def _words(mnemonic: str) -> tuple[str, ...]:
    return tuple(mnemonic.replace(" ", "").split("."))


def _split(text: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    if "{" not in text and "(" not in text and "[" not in text:
        return [part.strip() for part in text.split(",")] if text.strip() else []
    parts, depth, start = [], 0, 0
    for mark in _BRACKETS.finditer(text):
        if mark[0] != ",":
            depth += 1 if mark[0] in "([{" else -1
            if not 0 <= depth <= MOST_NESTING:
                raise Malformed(
                    f"brackets do not match, or are nested more than {MOST_NESTING} deep"
                )
        elif not depth:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()]
