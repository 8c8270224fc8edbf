"""Parses one instruction as nvdisasm prints it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

# Each register file's first variable number. The last register of a file is its constant one.
R, UR, P, UP, B = 0, 256, 512, 520, 528
FIRST_FREE_VARIABLE = 544
_FILES = {"R": R, "UR": UR, "P": P, "UP": UP, "B": B}
_LAST = {"register": 255, "predicate": 7, "barrier": 15}
ZERO_REGISTERS = (R + 255, UR + 255)
TRUE_PREDICATES = (P + 7, UP + 7)
_RETURN_ADDRESS = {"Rpc.LO": UR + 252, "Rpc.HI": UR + 253}  # numbers that no GPU's file reaches

Kind = Literal[
    "register", "predicate", "barrier", "integer", "float", "constant", "memory", "label", "symbol",
    "name", "descriptor", "tensor",
]  # fmt: skip


class Refusal(Exception):
    """An instruction cannot be lifted exactly. The lifter adds which one."""


@dataclass(slots=True)
class Operand:
    kind: Kind
    number: int = 0  # a variable, an integer, or an address's offset
    text: str = ""  # a float, label, symbol or name
    prefix: str = ""  # "-", "~" or "!"
    absolute: bool = False
    suffix: str = ""
    bank: int = 0
    terms: tuple[Operand, ...] = ()  # the registers that an address adds up


@dataclass(slots=True)
class Instruction:
    guard: Operand | None
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]


_INSTRUCTION = re.compile(r"((?:@\S+ +)?\w+(?:\.\w+)*) *(.*)")
_TOKEN = re.compile(
    r"\{.*\}|`\([^,]*\)|(?:[^ ,]|(?<=\]) (?=\[))*\([^,]*\)\S*?(?=,|$)|(?:[^ ,]|(?<=\]) )+"
)
_DECORATED = re.compile(r"([-~!]?)(\|?)(.*?)\|?((?:\.[A-Z0-9_x]+)*)\|?")
_REGISTER = re.compile(r"(U?R|U?P|B)([0-9]{1,3}|Z|T)")
_INTEGER = re.compile(r"-?0x[0-9a-f]{1,16}")
_FLOAT = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?(e[-+]?[0-9]+)?|INF|QNAN|SNAN)")
_CONSTANT = re.compile(r"c\[(0x[0-9a-f]{1,8})\] ?\[(.*)\]")
_MEMORY = re.compile(r"(?:desc\[UR\w+\])?\[([^\]]*)\]")
_TENSOR = re.compile(r"(?:tmem|idesc)\[([^\]]*)\]")
_DESCRIPTOR = re.compile(r"g?desc\[(UR\w+)\]((?:\.\w+)*)")
_SYMBOL = re.compile(r"32@(lo|hi)\(\(?([^ ()]+)(?: \+ (\S+?))?\)?\)")


@lru_cache(maxsize=1 << 16)
def parse_instruction(text: str) -> Instruction:
    found = _INSTRUCTION.fullmatch(text)
    if found is None:
        raise Refusal("it is not an instruction")
    head, rest = found.groups()
    operands: tuple[Operand, ...] = ()
    for piece in (rest,) if "{" in rest else rest.split(","):
        operands += _parse_operands(piece)
    return Instruction(*_parse_head(head), operands)


@lru_cache(maxsize=1 << 12)
def _parse_head(text: str) -> tuple[Operand | None, str, tuple[str, ...]]:
    *guard, mnemonic = text.split()
    opcode, *modifiers = mnemonic.split(".")
    return _parse_operand(guard[0][1:]) if guard else None, opcode, tuple(modifiers)


@lru_cache(maxsize=1 << 14)
def _parse_operands(text: str) -> tuple[Operand, ...]:
    """A few instructions have only a space between two of their operands."""
    return tuple(map(_parse_operand, _TOKEN.findall(text)))


@lru_cache(maxsize=1 << 14)
def _parse_operand(text: str) -> Operand:
    if _INTEGER.fullmatch(text):
        return Operand("integer", int(text, 16))
    if _FLOAT.fullmatch(text):
        return Operand("float", text=text)
    if text.startswith("`("):
        return Operand("label", text=text[2:-1])
    if symbol := _SYMBOL.fullmatch(text):
        half, name, addend = symbol.groups("0x0")
        terms = (_parse_operand(addend if "0x" in addend else f"`({addend.split('@')[0]})"),)
        return Operand("symbol", text=name, suffix=half, terms=terms)
    if descriptor := _DESCRIPTOR.fullmatch(text):
        return Operand("descriptor", _parse_operand(descriptor[1]).number, suffix=descriptor[2][1:])
    if text in _RETURN_ADDRESS:
        return Operand("register", _RETURN_ADDRESS[text])
    decorated = _DECORATED.fullmatch(text)
    assert decorated
    prefix, bar, core, suffix = decorated.groups()
    operand = _parse_core(core) or Operand("name", text=core)
    operand.prefix, operand.absolute, operand.suffix = prefix, bool(bar), suffix[1:]
    return operand


def _parse_core(text: str) -> Operand | None:
    if register := _REGISTER.fullmatch(text):
        file, index = register.groups()
        kind: Kind = "barrier" if file == "B" else "predicate" if "P" in file else "register"
        last = _LAST[kind]
        number = int(index) if index.isdigit() else last
        if number > last or index == ("Z" if kind == "predicate" else "T"):
            raise Refusal(f"there is no register {text}")
        return Operand(kind, _FILES[file] + number)
    if constant := _CONSTANT.fullmatch(text):
        return _parse_address("constant", constant[2], int(constant[1], 16))
    if memory := _MEMORY.fullmatch(text):
        return _parse_address("memory", memory[1])
    if tensor := _TENSOR.fullmatch(text):
        return _parse_address("tensor", tensor[1])
    return None


def _parse_address(kind: Kind, text: str, bank: int = 0) -> Operand:
    parts = [_parse_operand(part) for part in text.split("+")]
    offset = sum(part.number for part in parts if part.kind == "integer")
    terms = tuple(part for part in parts if part.kind != "integer")
    return Operand(kind, offset, bank=bank, terms=terms)
