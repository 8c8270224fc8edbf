"""Reads what a launch must know of a valid module's kernels: parameters, sizes and local memory."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from warplift.errors import InputError
from warplift.spirv import literals, tables
from warplift.spirv.generated.enums import Decoration, ExecutionMode, ExecutionModel, StorageClass
from warplift.spirv.validator.model import Model, Node

_PARAMETER = "OpFunctionParameter"
_POINTER_BYTES = 8
_MOST_DESCRIBED_BYTES = 4096  # a larger type is only so many bytes


class DataType(NamedTuple):
    """A type as OpenCL C lays it out."""

    kind: str  # int, float, vector, array, struct or pointer; otherwise the opcode's own word
    size: int = 0  # 0 if it has none
    align: int = 1
    element: DataType | None = None  # of a vector or an array, or what a pointer points to
    storage: StorageClass | None = None  # of a pointer
    scalars: tuple[tuple[int, DataType], ...] = ()  # the numbers and pointers in it, by offset


class EntryPoint(NamedTuple):
    name: str
    parameters: list[DataType]
    parameter_names: list[str]  # empty for one that has none
    local_size: tuple[int, int, int] | None  # if it requires one
    local_bytes: int  # of the variables that it reaches in local memory
    instructions: int  # with those of its callees


def read_kernels(code: bytes) -> dict[str, EntryPoint]:
    reader = _Reader(Model(code))
    entries = reader.by_op["OpEntryPoint"]
    kernels = [node for node in entries if node.words[1] == ExecutionModel.Kernel]
    if entries and not kernels:
        model = tables.enumerants_by_value("ExecutionModel")[entries[0].words[1]].name
        raise InputError(f"it holds a {model} shader for Vulkan or OpenGL, and no OpenCL kernel")
    return {entry.name: entry for entry in map(reader.entry_point, kernels)}


class _Reader:
    def __init__(self, model: Model) -> None:
        self.definitions = model.definitions
        self.by_op: dict[str, list[Node]] = defaultdict(list)
        self.bodies: dict[Node, list[Node]] = {}
        self.types: dict[int, DataType] = {}
        self.packed: set[int] = set()
        self.names: dict[int, str] = {}
        body: list[Node] = []
        for node in model.nodes:
            self.by_op[node.op].append(node)
            if node.op == "OpFunction":
                body = self.bodies[node] = []
            elif self.bodies:
                body.append(node)
            elif node.op == "OpName":
                self.names[node.words[1]] = literals.string_from(node.words[2:])
            elif node.op == "OpDecorate" and node.words[2] == Decoration.CPacked.value:
                self.packed.add(node.words[1])
            elif node.op == "OpGroupDecorate" and node.words[1] in self.packed:
                self.packed.update(node.words[2:])
            elif node.op.startswith("OpType") and node.shape.result:
                self.types[node.id] = self._lay_out(node)

    def entry_point(self, node: Node) -> EntryPoint:
        function, name = node.at(2), literals.string_from(node.words[3:])
        if function not in self.bodies:
            raise InputError(f"the entry point {name} is not a function")
        reached = self._reached(function)
        variables = [self.types[n.words[1]] for n in reached if n.op == "OpVariable"]
        local = [v.element for v in variables if v.storage is StorageClass.Workgroup]
        return EntryPoint(
            name,
            [self.types[type] for type in function.at(4).words[3:]],
            [self.names.get(n.id, "") for n in self.bodies[function] if n.op == _PARAMETER],
            self._local_size(function),
            sum(type.size for type in local if type),
            sum(len(self.bodies.get(each, ())) for each in reached),
        )

    def _reached(self, function: Node) -> set[Node]:
        reached, pending = {function}, [function]
        while pending:
            node = pending.pop()
            for user in self.bodies.get(node, [node]):
                found = {user.at(position) for position in user.shape.uses} - reached
                reached |= found
                pending += found
        return reached

    def _local_size(self, function: Node) -> tuple[int, int, int] | None:
        wanted = [function.id, ExecutionMode.LocalSize(1, 1, 1).value]
        modes = (node.words for node in self.by_op["OpExecutionMode"])
        return next(((w[3], w[4], w[5]) for w in modes if w[1:3] == wanted), None)

    def _lay_out(self, node: Node) -> DataType:
        """Types are declared before their users, except for pointers."""
        kind, words = node.op.removeprefix("OpType").lower(), node.words
        if kind in ("int", "float") and words[2] in (8, 16, 32, 64):
            return DataType(kind, words[2] // 8, words[2] // 8)
        pointer = DataType("pointer", _POINTER_BYTES, _POINTER_BYTES)
        if kind == "pointer":
            return pointer._replace(
                element=self.types.get(words[3]), storage=StorageClass(words[2])
            )
        if kind == "struct":
            return _struct([self.types.get(w, pointer) for w in words[2:]], node.id in self.packed)
        if kind not in ("vector", "array"):
            return DataType(kind)
        element = self.types.get(words[2], pointer)
        count = words[3] if kind == "vector" else max(node.at(3).integer or 0, 0)
        size = element.size * (4 if (kind, count) == ("vector", 3) else count)
        described = range(count if 0 < size <= _MOST_DESCRIBED_BYTES else 0)
        scalars = tuple(pair for n in described for pair in _scalars(element, n * element.size))
        align = max(size, 1) if kind == "vector" else element.align
        return DataType(kind, size, align, element, None, scalars)


def _scalars(type: DataType, start: int) -> list[tuple[int, DataType]]:
    if type.kind in ("int", "float", "pointer"):
        return [(start, type)]
    return [(start + offset, scalar) for offset, scalar in type.scalars]


def _struct(members: list[DataType], is_packed: bool) -> DataType:
    if not all(member.size for member in members):
        return DataType("struct")
    size, align, scalars = 0, 1, list[tuple[int, DataType]]()
    for member in members:
        if not is_packed:
            size, align = size + -size % member.align, max(align, member.align)
        if size + member.size <= _MOST_DESCRIBED_BYTES:
            scalars += _scalars(member, size)
        size += member.size
    return DataType("struct", size + -size % align, align, scalars=tuple(scalars))
