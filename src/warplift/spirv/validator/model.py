"""A decoded module, in the form that the rules read."""

from __future__ import annotations

from dataclasses import dataclass, field

from warplift.spirv import literals, tables
from warplift.spirv.decoder import Shape, decode
from warplift.spirv.errors import BinaryError
from warplift.spirv.layout import declares_type


@dataclass(eq=False)
class Function:
    start: Node
    parameters: list[Node] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


@dataclass(eq=False)
class Block:
    label: Node
    body: list[Node] = field(default_factory=list)


class Model:
    def __init__(self, binary: bytes) -> None:
        self.header, decoded = decode(binary)
        self.size = len(binary) // 4
        self.nodes = [Node(self, *instruction) for instruction in decoded]
        self.definitions: dict[int, Node] = {}
        self.capabilities: set[str] = set()
        self.extensions: set[str] = set()
        self.forward_pointers: set[int] = set()
        for node in self.nodes:
            if node.shape.result:
                self.definitions.setdefault(node.id, node)
            elif node.op in ("OpCapability", "OpConditionalCapabilityINTEL"):
                name = tables.enumerants_by_value("Capability")[node.words[-1]].name
                self.capabilities |= tables.implied_by(name)
            elif node.op in ("OpExtension", "OpConditionalExtensionINTEL"):
                self.extensions.add(literals.string_from(node.words[node.shape.fields[-1].start :]))
            elif node.op == "OpTypeForwardPointer":
                self.forward_pointers.add(node.words[1])


class Node:
    """An instruction. Positions count its words, from the opcode's at 0."""

    __slots__ = ("block", "function", "model", "offset", "op", "shape", "words")

    def __init__(self, model: Model, offset: int, shape: Shape, words: list[int]) -> None:
        self.model, self.offset, self.shape, self.words = model, offset, shape, words
        self.op = shape.instruction.name
        self.function: Function | None = None
        self.block: Block | None = None

    def __str__(self) -> str:
        return f"%{self.id}"

    @property
    def id(self) -> int:
        return self.words[self.shape.result]

    def error(self, cause: str, position: int = 0) -> BinaryError:
        subject = f"{self} = {self.op}" if self.shape.result else self.op
        return BinaryError(self.offset + position, f"{subject}: {cause}")

    def require(self, condition: object, cause: str, position: int = 0) -> None:
        if not condition:
            raise self.error(cause, position)

    # What follows assumes that every id is defined.

    def at(self, position: int) -> Node:
        return self.model.definitions[self.words[position]]

    @property
    def type(self) -> Node:
        return self.at(1)

    def type_at(self, position: int) -> Node:
        """The type of the value at this position."""
        operand = self.at(position)
        if operand.shape.result != 2:
            raise self.error(f"{operand} is an {operand.op}, and not a value", position)
        return operand.type

    def named_type(self, position: int) -> Node:
        """The type that is itself at this position."""
        operand = self.at(position)
        if not declares_type(operand.shape.instruction):
            raise self.error(f"{operand} is an {operand.op}, and not a type", position)
        return operand

    def positions(self, first: int) -> range:
        return range(first, len(self.words))

    @property
    def is_constant(self) -> bool:
        return self.op.startswith(("OpConstant", "OpSpecConstant", "OpGraphConstant"))

    @property
    def integer(self) -> int | None:
        """The value of an integer constant that cannot be specialised."""
        if self.op not in ("OpConstant", "OpConstantNull") or self.type.op != "OpTypeInt":
            return None
        if self.op == "OpConstantNull":
            return 0
        bits = literals.bits_from(self.words[3:]) & (1 << self.type.width) - 1
        return bits - (self.type.words[3] and bits >> self.type.width - 1 << self.type.width)

    @property
    def is_debug(self) -> bool:
        return self.shape.is_debug

    # What follows is for types.

    @property
    def scalar(self) -> Node:
        return self.at(2) if self.op == "OpTypeVector" else self

    @property
    def count(self) -> int:
        return self.words[3] if self.op == "OpTypeVector" else 1

    @property
    def width(self) -> int:
        return self.scalar.words[2]

    @property
    def spelling(self) -> str:
        return f"{self} ({self._spelling(2)})"

    def _spelling(self, depth: int) -> str:
        if self.op == "OpTypeInt":
            return f"{'i' if self.words[3] else 'u'}{self.width}"
        if self.op == "OpTypeFloat":
            return f"f{self.width}"
        if depth and self.op in ("OpTypeVector", "OpTypeMatrix"):
            return f"{self.words[3]} × {self.at(2)._spelling(depth - 1)}"
        if depth and self.op == "OpTypePointer":
            storage = tables.enumerants_by_value("StorageClass")[self.words[2]].name
            return f"{storage} pointer to {self.at(3)._spelling(depth - 1)}"
        return self.op.removeprefix("OpType").lower()
