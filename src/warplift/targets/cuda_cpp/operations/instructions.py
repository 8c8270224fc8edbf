"""Wraps inline PTX in helper functions, so that no kernel has `asm` in its body."""

import re
import textwrap
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import NamedTuple

from warplift.ir.core import Value
from warplift.ir.op import Op
from warplift.ir.types import F32, F64, I1, I8, I16, I32, INTEGERS, SHARED, VOID, Type, vector
from warplift.targets.cuda_cpp.operations.spelling import FREE, Operand, Spelling, define
from warplift.targets.cuda_cpp.operations.types import (
    bit_cast,
    member,
    spell_type,
    unsigned_if_integer,
)

_WIDTH = 94  # of a line of an asm statement, without its indentation
_LETTERS = {F32: "f", F64: "d", 1: "r", 8: "h", 16: "h", 32: "r", 64: "l"}
_IMMEDIATE = re.compile(r"(?<= )-?\d+(?=[,;])")
# The words of a mnemonic that say little, or that the operands say too.
_NOISE = re.compile(
    r"\.(sync|aligned|row\.col|mma_async|weak|tile|bulk_group|cta_group::1|b16|b32|b64"
    r"|mbarrier::[\w:]+)(?=\.|$)"
)
_SHORTER = {
    r"cp\.async\.bulk\.tensor(\.\dd)\.shared::\w+\.global": r"tma.load\1",
    r"cp\.async\.bulk\.tensor(\.\dd)\.global\.shared::cta": r"tma.store\1",
    r"cp\.reduce\.async\.bulk\.tensor(\.\dd)\.global\.shared::cta": r"tma.reduce\1",
    r"cp\.async\.bulk\.shared::\w+\.global": "bulk.load",
    r"cp\.async\.bulk\.global\.shared::cta": "bulk.store",
    r"\.(global|shared(::cta)?|m8n8)(?=\.|$)": "",
    r"shared::cluster": "cluster",
    r"multicast::cluster": "multicast",
    r"L2::cache_hint": "hint",
}


class Instruction(NamedTuple):
    """As an `Assembly`, but a vector operand stands for its registers, and so may the result."""

    name: str
    text: str
    outputs: tuple[Type, ...] = ()  # if the result is not simply the first registers
    given: int = -1  # which of those is the result, if that is no vector of them all
    updates: bool = False  # the result is the first operand, changed in place
    pure: bool = False


INSTRUCTION = Op("cuda.instruction", "* -> T", "Inline PTX.", "writes", attr=Instruction)


def name_for(text: str) -> str:
    """A helper's name, from the special register that it reads or its longest mnemonic."""
    if register := re.fullmatch(r"mov\.\w+ \$0, %([\w.]+);", text):
        return "read_" + register[1].replace(".", "_")
    mnemonic = _NOISE.sub("", max(re.findall(r"[a-z]\w*\.[\w.:]+", text), key=len))
    for pattern, shorter in _SHORTER.items():
        mnemonic = re.sub(pattern, shorter, mnemonic)
    return re.sub(r"\W+", "_", mnemonic) + "_if" * text.startswith("@")


def carrier(type: Type) -> Type:
    """The type as which inline PTX takes this one."""
    if type is I8:
        return I16
    if type in (F32, F64) or type.kind in ("int", "void"):
        return type
    if type.element.bits >= 32 and type.element.kind != "pointer":
        return type
    return (
        INTEGERS[type.bits] if type.bits <= 32 or type.count == 1 else vector(I32, type.size // 4)
    )


def spell_instruction(
    value: Value, instruction: Instruction, operands: Sequence[int] | None = None
) -> Spelling:
    """`operands` are the positions of those that it takes, if it does not take them all."""
    positions = range(len(value.args)) if operands is None else operands
    spelling = _wrap(instruction, value.type, *(value.args[n].type for n in positions))
    taken = dict(zip(positions, spelling.operands))
    return spelling._replace(
        template=f"{spelling.template}({', '.join(f'{{{n}}}' for n in positions)})",
        operands=tuple(map(taken.get, range(len(value.args)))),
    )


def pure_instruction(value: Value, name: str, mnemonic: str) -> Spelling:
    """One that computes the value from all its operands."""
    registers = ", ".join(f"${n}" for n in range(len(value.args) + 1))
    return spell_instruction(value, Instruction(name, f"{mnemonic} {registers};", pure=True))


@lru_cache(maxsize=1 << 12)
def _wrap(instruction: Instruction, result: Type, *types: Type) -> Spelling:
    """The template is the function alone. Numbers in the PTX become its template arguments."""
    text, writer = instruction.text, _Writer(instruction.text)
    names = [*ascii_lowercase, *(f"x{n}" for n in range(len(types)))][: len(types)]
    operands = [_operand(text, type, type not in types[:n]) for n, type in enumerate(types)]
    parameters = [
        f"{'const ' * (type.kind == 'pointer' and not operand.written)}{writer.type(type)} {name}"
        for name, type, operand in zip(names, types, operands)
    ]
    if instruction.updates:
        writer.add(writer.outputs, "+", names[0], types[0])
        returned = names[0]
    else:
        returned = writer.add_result(instruction, result)
    for name, type in list(zip(names, types))[instruction.updates :]:
        writer.add_operand(name, type)
    numbers = _IMMEDIATE.findall(text) if text.count(";") == 1 else []
    for n in range(len(numbers)):
        text = _IMMEDIATE.sub(f"${writer.count}", text, count=1)
        writer.inputs.append(f'"n"(N{n})')
    helper = define(
        f"{writer.type(result)} ${instruction.name}({', '.join(parameters)})",
        *writer.statements(text, instruction.pure),
        *[f"return {returned};"] * (result is not VOID),
        template=", ".join(f"int N{n}" for n in range(len(numbers))),
    )
    function = f"${helper.name}" + f"<{', '.join(numbers)}>" * bool(numbers)
    sign = unsigned_if_integer(result)
    return Spelling(function, tuple(operands), sign, (helper,)).needing(*writer.needs)


def _operand(text: str, type: Type, is_first: bool) -> Operand:
    if type.kind != "pointer" or re.search(r"^(ld|prefetch|fence|multimem\.ld)|\.prefetch", text):
        return FREE
    is_source = re.search(r"cp\.async\.c[ag]|tensor|shared::\w+\.global", text)
    return Operand(written=type is SHARED or (is_first and not is_source))


class _Writer:
    """Collects the operands of an asm statement, which has no constraint for a predicate."""

    def __init__(self, text: str) -> None:
        self._has_tf32 = "tf32" in text  # which PTX does not take in a float's register
        self.outputs: list[str] = []
        self.inputs: list[str] = []
        self.needs: list[Spelling] = []
        self._locals: list[str] = []
        self._predicates: list[int] = []

    @property
    def count(self) -> int:
        return len(self.outputs) + len(self.inputs)

    def type(self, type: Type) -> str:
        self.needs.append(spell_type(type))
        return "void" if type is VOID else self.needs[-1].template

    def _cast(self, expression: str, source: Type, target: Type) -> str:
        if source is target:
            return expression
        if "pointer" in (source.kind, target.kind) or source.bits == 8 or target.bits == 8:
            return f"({self.type(target)}){expression}"
        self.needs.append(bit_cast(source, target))
        return self.needs[-1].template.format(expression)

    def add(self, constraints: list[str], access: str, name: str, type: Type) -> None:
        element = type.element
        for index in range(type.count):
            if type is I1:
                self._predicates.append(self.count)
            letter = _LETTERS.get(element) or _LETTERS[element.bits]
            place = name + member(type, index) if type.count > 1 else name
            if self._has_tf32 and element is F32 and not access:
                letter, place = "r", self._cast(place, F32, I32)
            constraints.append(f'"{access}{letter}"({place})')

    def add_operand(self, name: str, type: Type) -> None:
        held = carrier(type)
        if type.kind == "pointer" and type.space in ("shared", "local"):
            self.add(self.inputs, "", f"(unsigned)__cvta_generic_to_{type.space}({name})", I32)
        elif type.kind == "pointer":
            self.add(self.inputs, "", name, held)
        elif type is I1:
            self.add(self.inputs, "", f"(int){name}", I1)
        elif held.count > 1 and held is not type:
            self._locals.append(f"{self.type(held)} {name}_words = {self._cast(name, type, held)};")
            self.add(self.inputs, "", f"{name}_words", held)
        else:
            self.add(self.inputs, "", self._cast(name, type, held), held)

    def _add_output(self, name: str, type: Type, is_used: bool = True) -> str:
        held, unused = carrier(type), "" if is_used else "[[maybe_unused]] "
        held = I32 if self._has_tf32 and type is F32 else held
        self._locals.append(f"{unused}{self.type(I32 if type is I1 else held)} {name};")
        self.add(self.outputs, "=", name, held)
        return self._cast(name, held, type)

    def add_result(self, instruction: Instruction, type: Type) -> str:
        """Gives what the function returns."""
        if not instruction.outputs:
            return "" if type is VOID else self._add_output("result", type)
        parts = [
            self._add_output(f"r{n}", each, instruction.given in (n, -1))
            for n, each in enumerate(instruction.outputs)
        ]
        return parts[instruction.given] if instruction.given >= 0 else f"{{{', '.join(parts)}}}"

    def statements(self, text: str, pure: bool) -> list[str]:
        lines = self._ptx(text)
        parts = [", ".join(self.outputs), ", ".join(self.inputs)]
        parts += ['"memory"'] * (not pure and not re.match(r"(mma|mov|cvt|fma)", text))
        while parts and not parts[-1]:
            parts.pop()
        start = "asm(" if pure else "asm volatile("
        whole = start + " :".join([f'"{" ".join(lines)}"', *(f" {p}" * bool(p) for p in parts)])
        if len(whole) <= _WIDTH:
            return [*self._locals, whole + ");"]
        rows = [f'"{row} "' for line in lines for row in _wrapped(line) or [""]]
        rows[-1] = rows[-1][:-2] + '"'
        for part in parts:
            rows += _wrapped(f": {part}", "  ")
        return [*self._locals, start, *(f"    {row}" for row in rows[:-1]), f"    {rows[-1]});"]

    def _ptx(self, text: str) -> list[str]:
        tests = {number: f"p{n}" for n, number in enumerate(self._predicates)}
        text = text.replace("%", "%%")
        text = re.sub(r"\$(\d+)", lambda found: tests.get(int(found[1]), f"%{found[1]}"), text)
        lines = [line.strip() for line in text.splitlines()] or [""]
        if not tests:
            return lines
        first = len(self.outputs)
        before = [f"setp.ne.u32 {p}, %{n}, 0;" for n, p in tests.items() if n >= first]
        after = [f"selp.u32 %{n}, 1, 0, {p};" for n, p in tests.items() if n < first]
        *lines, last = f"{{ .reg .pred {', '.join(tests.values())};", *before, *lines, *after
        return [*lines, last + " }"]


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH - 6, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
