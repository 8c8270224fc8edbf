"""Splits a binary module into instructions, and finds out what each of their words is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from warplift.spirv import binary, literals, tables
from warplift.spirv.errors import BinaryError
from warplift.spirv.grammar import Instruction, Operand


class Field(NamedTuple):
    """One operand: the words from `start` up to `end`, counted from the opcode's."""

    kind: str
    start: int
    end: int
    number: literals.Number | None = None  # for a literal whose type is given elsewhere
    half: int = 0  # 1 or 2 in a pair


@dataclass(eq=False)
class Shape:
    """An operand layout. Instructions that share one have the same fields and enumerants."""

    instruction: Instruction
    fields: list[Field] = field(default_factory=list)
    result: int = 0  # where the result is, or 0
    name_at: int = 0  # where the string is that fills the rest, in an instruction that names
    set_name: str | None = None  # in OpExtInst
    inner: Instruction | None = None  # in OpExtInst and OpSpecConstantOp

    @property
    def is_raw(self) -> bool:
        return bool(self.fields) and self.fields[-1].kind == RAW

    @property
    def is_debug(self) -> bool:
        """Whether it only describes the code, and so may stand almost anywhere."""
        if (name := self.set_name) is not None:
            return tables.is_non_semantic(name) or "DebugInfo" in name
        return self.instruction.name in ("OpLine", "OpNoLine")

    @cached_property
    def uses(self) -> list[int]:
        """Where the ids are, apart from the result."""
        return [f.start for f in self.fields if f.kind[:2] == "Id" and f.kind != "IdResult"]


# The offset of an instruction in the module, its shape and its words.
Decoded: TypeAlias = tuple[int, Shape, list[int]]
# A shape, or else the position of a word that tells more, and what each value of it leads to.
_Trie: TypeAlias = "Shape | tuple[int, dict[int, _Trie]]"

RAW = "Raw"  # the kind of a field that runs from an unknown word to the end
_NAMING = ("OpName", "OpMemberName", "OpString")
_DEFINE_CONTEXT = ("OpTypeInt", "OpTypeFloat", "OpExtInstImport")


def decode(data: bytes, keep_unknown: bool = False) -> tuple[binary.Header, list[Decoded]]:
    """Modules repeat a few shapes, so each shape is parsed once and then looked up.

    With `keep_unknown`, what a later grammar may define is a field of raw words, and no error.
    """
    header, words = binary.read(data)
    context = _Context(keep_unknown)
    decoded = context.decoded
    shapes: dict[int, _Trie] = {}
    offset, size = binary.HEADER_WORDS, len(words)
    while offset < size:
        first = words[offset]
        end = offset + (first >> 16)
        own = words[offset:end]
        known = shapes.get(first) if end <= size else None
        while isinstance(known, tuple):
            known = known[1].get(own[known[0]])
        if known is None or (known.name_at and not _is_one_string(own[known.name_at :])):
            parser = _ShapeParser(context, offset, first, own)
            known = parser.shape
            if parser.cacheable:
                _remember(shapes, own, parser.keys, known)
        decoded.append((offset, known, own))
        offset = end
    return header, decoded


def _is_one_string(words: list[int]) -> bool:
    return binary.pack(words).find(0) // 4 == len(words) - 1


def _remember(shapes: dict[int, _Trie], words: list[int], path: list[int], shape: Shape) -> None:
    key = words[0]
    for position in path:
        fork = shapes.setdefault(key, (position, {}))
        assert isinstance(fork, tuple)
        shapes, key = fork[1], words[position]
    shapes[key] = shape


class _Context:
    """What earlier instructions say about later ones. An id's first definition counts."""

    def __init__(self, keep_unknown: bool) -> None:
        self.keep_unknown = keep_unknown
        self.has_unknown = False
        self.decoded: list[Decoded] = []
        self.numbers: dict[int, literals.Number | None] = {}
        self.imports: dict[int, str] = {}
        self._types: dict[int, int] = {}
        self._scanned = 0

    def type_of(self, value: int) -> int:
        for _, shape, words in self.decoded[self._scanned :]:
            if shape.result == 2:
                self._types.setdefault(words[2], words[1])
        self._scanned = len(self.decoded)
        return self._types.get(value, 0)


class _ShapeParser:
    """Follows the grammar through one instruction."""

    def __init__(self, context: _Context, offset: int, first: int, words: list[int]) -> None:
        self._context, self._offset, self._words, self._at = context, offset, words, 1
        count, opcode = divmod(first, 1 << 16)
        known = tables.BY_OPCODE.get(opcode)
        if not known and not context.keep_unknown:
            raise BinaryError(offset, f"no instruction has the opcode {opcode}")
        self.shape = Shape(known or Instruction(f"OpUnknown({opcode}, {count})", opcode))
        name = self.shape.instruction.name
        if not count:
            raise self._error("its word count is 0", 0)
        if len(words) < count:
            raise self._error(f"it has {count} words, and the module ends after {len(words)}", 0)
        self.keys: list[int] = []  # the words on which the shape depends
        self.cacheable = name not in _DEFINE_CONTEXT
        if not known:
            self._keep_raw(1)
        self._operands(self.shape.instruction.operands)
        if self._at < count:
            raise self._error(f"its operands end after {self._at} of its {count} words")
        if name == "OpExtInstImport":
            context.imports.setdefault(words[1], literals.string_from(words[2:]))
        elif name in _DEFINE_CONTEXT and not self.shape.is_raw:
            context.numbers.setdefault(words[1], literals.number_type(name, *words[2:]))

    def _error(self, cause: str, at: int | None = None) -> BinaryError:
        word = self._offset + (self._at if at is None else at)
        return BinaryError(word, f"{self.shape.instruction.name}: {cause}")

    def _unknown(self, cause: str) -> None:
        """Handles the last word taken, which the grammar does not know."""
        if not self._context.keep_unknown:
            raise self._error(cause, self._at - 1)
        self._keep_raw(self.shape.fields.pop().start)

    def _keep_raw(self, start: int) -> None:
        self._context.has_unknown, self.cacheable, self._at = True, False, len(self._words)
        self.shape.fields.append(Field(RAW, start, self._at))

    def _operands(self, operands: Sequence[Operand]) -> None:
        for kind, name, quantifier in operands:
            if not quantifier or (quantifier == "?" and self._at < len(self._words)):
                self._operand(kind, name)
            while quantifier == "*" and self._at < len(self._words):
                self._operand(kind, name)
            if kind == "LiteralExtInstInteger":  # the set's own operands have followed
                return

    def _operand(self, kind: str, name: str, half: int = 0) -> None:
        if self._at == len(self._words):
            if self.shape.is_raw:
                return
            raise self._error(f"it ends before its operand {name or kind}", 0)
        category = tables.KINDS[kind].category
        if kind == "IdResult":
            self.shape.result = self._at
        if category == "Composite":
            for half, base in enumerate(tables.KINDS[kind].bases, 1):
                self._operand(base, name, half)
        elif category.endswith("Enum"):
            self._enum(kind)
        elif kind == "LiteralString":
            self._string()
        elif kind == "LiteralExtInstInteger":
            self._extended()
        elif kind == "LiteralSpecConstantOpInteger":
            self._specialised()
        elif kind == "LiteralContextDependentNumber":
            self.keys.append(1)
            self._number(self._words[1], "its type is not an integer or float type")
        elif kind == "LiteralInteger" and self.shape.instruction.name == "OpSwitch":
            self.cacheable = False
            self._number(self._context.type_of(self._words[1]), "its selector is no integer", half)
        else:
            self._take(kind, 1, literals.SINGLE if kind == "LiteralFloat" else None, half)

    def _take(
        self, kind: str, count: int, number: literals.Number | None = None, half: int = 0
    ) -> None:
        if self._at + count > len(self._words):
            raise self._error(f"it ends inside a literal of {count} words")
        self.shape.fields.append(Field(kind, self._at, self._at + count, number, half))
        self._at += count

    def _take_key(self, kind: str) -> int:
        self.keys.append(self._at)
        self._take(kind, 1)
        return self._words[self._at - 1]

    def _enum(self, kind: str) -> None:
        value = self._take_key(kind)
        try:
            enumerants = tables.chosen(kind, value)
        except KeyError as unknown:
            return self._unknown(f"{kind} has no value {unknown}")
        for enumerant in enumerants:
            self._operands(enumerant.parameters)

    def _string(self) -> None:
        if self.shape.instruction.name in _NAMING:
            self.shape.name_at = self._at
        else:
            self.cacheable = False
        length = binary.pack(self._words[self._at :]).find(0)
        if length < 0:
            raise self._error("a string has no NUL at its end")
        self._take("LiteralString", length // 4 + 1)

    def _number(self, type: int, complaint: str, half: int = 0) -> None:
        number = self._context.numbers.get(type)
        if number is None and self._context.has_unknown:  # which may have defined it
            return self._keep_raw(self._at)
        if number is None or (half and not isinstance(number, literals.Integer)):
            raise self._error(complaint, 1)
        self._take("LiteralContextDependentNumber", literals.word_count(number), number, half)

    def _extended(self) -> None:
        self.keys.append(self._at - 1)
        imported = self._words[self._at - 1]
        name = self.shape.set_name = self._context.imports.get(imported)
        if name is None:
            raise self._error(f"%{imported} is not an imported set", self._at - 1)
        number = self._take_key("LiteralExtInstInteger")
        self.shape.inner = tables.extended_instructions(name).get(number)
        operands = tables.extended_operands(name, number)
        if operands is None:
            return self._unknown(f"{name} has no instruction {number}")
        self._operands(operands)

    def _specialised(self) -> None:
        opcode = self._take_key("LiteralSpecConstantOpInteger")
        inner = self.shape.inner = tables.BY_OPCODE.get(opcode)
        if inner is None:
            return self._unknown(f"no instruction has the opcode {opcode}")
        if not tables.can_specialise(inner):
            raise self._error(f"the opcode {opcode} cannot make a constant", self._at - 1)
        self._operands(inner.inputs)
