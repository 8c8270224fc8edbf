"""The module builder: types, constants, variables, functions, names and decorations."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, Self, TypeAlias, cast

from warplift.errors import InputError
from warplift.spirv import binary, literals, tables
from warplift.spirv.builder.encoder import Encoder, Result
from warplift.spirv.builder.function import Function
from warplift.spirv.builder.numbers import as_value
from warplift.spirv.builder.requirements import Requirements
from warplift.spirv.generated import enums
from warplift.spirv.generated.core import ModuleInstructions
from warplift.spirv.generated.enums import Decoration, Op, StorageClass
from warplift.spirv.grammar import NO_VERSION, Needs, version_word
from warplift.spirv.layout import Section
from warplift.spirv.operands import Forward, ForwardPointer, Id, Input, Type, Value, Words

Constant: TypeAlias = "float | Value | Sequence[Constant]"

_NON_SEMANTIC = Needs(extensions=("SPV_KHR_non_semantic_info",), version=version_word(1, 6))
_WHOLE_INTERFACES = version_word(1, 4)  # from here, an entry point lists variables of every class
_ALWAYS_IN_INTERFACES = (StorageClass.Input, StorageClass.Output)
_LONGEST_TEXT = 4 * 0xFFFF - 32  # bytes that fit in OpSource, beside its other operands


class Module(Encoder, ModuleInstructions):
    """Has a method for every instruction that stands outside functions, to call in any order."""

    def __init__(
        self,
        addressing: enums.AddressingModel,
        memory: enums.MemoryModel,
        version: tuple[int, int] | None = None,
    ) -> None:
        """With no `version`, the module gets the lowest that its contents allow."""
        self.module = self
        self._version = None if version is None else binary.known_version(*version)
        self._address_bits = 64 if addressing is enums.AddressingModel.Physical64 else 32
        self._bound = 1
        self._sections: dict[Section, list[Words]] = {section: [] for section in Section}
        self._interned: dict[tuple[object, ...], Id | None] = {}
        self._integers: dict[Value, int] = {}  # the constants that can index a struct
        self._functions: list[Function] = []
        self._entry_points: list[tuple[Function, Words]] = []
        self._forward_pointers: list[ForwardPointer] = []
        is_kernel = memory is enums.MemoryModel.OpenCL
        self._requirements = Requirements("Kernel" if is_kernel else "Shader")
        self._statement(Op.MemoryModel, addressing, memory)

    @classmethod
    def opencl(cls, version: tuple[int, int] | None = None) -> Self:
        return cls(enums.AddressingModel.Physical64, enums.MemoryModel.OpenCL, version)

    @classmethod
    def vulkan(cls, version: tuple[int, int] | None = None) -> Self:
        return cls(enums.AddressingModel.Logical, enums.MemoryModel.GLSL450, version)

    def capability(self, capability: enums.Capability) -> None:
        """Declares a capability that no instruction or operand implies."""
        (value,) = self._inputs(Op.Capability, [capability])
        self._requirements.add_capability(tables.enumerants_by_value("Capability")[int(value)].name)

    def extension(self, name: str) -> None:
        """Declares an extension that no instruction or operand implies."""
        self._inputs(Op.Extension, [name])
        self._requirements.add(name, Needs(extensions=(name,), version=NO_VERSION))

    # Types

    def type_int(self, width: int, signed: bool = False) -> Type:
        """OpTypeInt. OpenCL has no signed types: its instructions carry the sign."""
        return self._type(Op.TypeInt, width, int(signed))

    def type_array(self, element: Type, length: int | Value, *, stride: int | None = None) -> Type:
        """OpTypeArray. Arrays with different strides are different types."""
        if not isinstance(length, Id):
            length = self.constant(self.type_int(64 if length >> 32 else 32), length)
        return self._array(Op.TypeArray, (element, length), stride)

    def type_runtime_array(self, element: Type, *, stride: int | None = None) -> Type:
        return self._array(Op.TypeRuntimeArray, (element,), stride)

    def _array(self, op: Op, operands: tuple[Id, ...], stride: int | None) -> Type:
        array = self._aggregate(op, operands, self._inputs(op, operands), (stride,))
        return array if stride is None else array.decorated(Decoration.ArrayStride(stride))

    def type_struct(
        self,
        *members: Type,
        offsets: Sequence[int] = (),
        block: bool = False,
        name: str | None = None,
    ) -> Type:
        """OpTypeStruct. Structs that differ in any of the keywords are different types."""
        if offsets and len(offsets) != len(members):
            raise InputError(f"OpTypeStruct: {len(members)} members have {len(offsets)} offsets")
        inputs = self._inputs(Op.TypeStruct, [members])
        struct = self._aggregate(Op.TypeStruct, members, inputs, (tuple(offsets), block, name))
        for member, offset in enumerate(offsets):
            self.member_decorate(struct, member, Decoration.Offset(offset))
        if block:
            struct.decorated(Decoration.Block)
        return struct.named(name) if name else struct

    def _aggregate(self, op: Op, operands: tuple[Id, ...], inputs: Words, layout: object) -> Type:
        return self._define([op], inputs, lambda: Type(self, f"Op{op.name}", operands), layout)

    def type_forward_pointer(self, storage_class: StorageClass) -> ForwardPointer:
        """A pointer type for a recursive struct. `point_to` completes it."""
        pointer = ForwardPointer(self, "OpTypeForwardPointer", (storage_class,))
        self._statement(Op.TypeForwardPointer, pointer, storage_class)
        self._forward_pointers.append(pointer)
        return pointer

    def _complete_pointer(self, pointer: ForwardPointer, pointee: Type) -> None:
        if pointer.op == "OpTypePointer":
            raise InputError(f"{pointer} has its pointee already")
        operands = (pointer.operands[0], pointee)
        inputs = self._inputs(Op.TypePointer, operands)
        pointer.op, pointer.operands = "OpTypePointer", operands
        self._interned.setdefault((None, Op.TypePointer, *inputs), pointer)
        self._sections[Section.DECLARATIONS].append([Op.TypePointer, pointer, *inputs])

    # Constants and variables

    def constant(self, type: Type, value: Constant) -> Value:
        """A Boolean, an integer, a float (rounded to nearest) or a sequence of constants."""
        self._own_type("OpConstant", type)
        if isinstance(value, Value):
            if value.type is not type:
                raise InputError(f"a constant of {type} cannot be a {value.type}")
            return value
        if isinstance(value, Sequence):
            parts = self._parts(type, len(value))
            return self.constant_composite(type, *map(self.constant, parts, value))
        if type.op == "OpTypeBool":
            return self.constant_true(type) if value else self.constant_false(type)
        constant = self._typed(Op.Constant, type, [*self._number(type, value)])
        if type.op == "OpTypeInt":
            self._integers[constant] = int(value)
        return constant

    def constant_bits(self, type: Type, bits: int) -> Value:
        """The integer or float that has these bits."""
        number = self._number_type(type)
        if isinstance(number, literals.Integer):
            return self.constant(type, bits)
        if bits >> number.width:
            raise InputError(f"{bits:#x} does not fit in {number.width} bits")
        return self._typed(Op.Constant, type, [*literals.number_words(number, bits)])

    def spec_constant(self, type: Type, default: float) -> Value:
        if self._own_type("OpSpecConstant", type).op == "OpTypeBool":
            return self.spec_constant_true(type) if default else self.spec_constant_false(type)
        return self._typed(Op.SpecConstant, type, [*self._number(type, default)])

    def spec_constant_op(self, type: Type, op: Op, *operands: Value | int) -> Value:
        inner = tables.BY_OPCODE[op].inputs
        arguments: tuple[Any, ...] = operands
        if inner and inner[-1].quantifier == "*":
            arguments = (*operands[: len(inner) - 1], operands[len(inner) - 1 :])
        if len(arguments) != len(inner):
            raise InputError(f"OpSpecConstantOp: {op.name} takes {len(inner)} operands")
        return self._typed(Op.SpecConstantOp, type, [op, *self._inputs(op, arguments)])

    def _parts(self, type: Type, count: int) -> Sequence[Type]:
        parts: Sequence[Type] = ()
        if type.op == "OpTypeStruct":
            parts = type.operands
        elif type.op in ("OpTypeVector", "OpTypeMatrix"):
            parts = [type.operands[0]] * type.operands[1]
        elif type.op == "OpTypeArray" and self._integers.get(type.operands[1], count) == count:
            parts = [type.operands[0]] * count
        if len(parts) != count:
            raise InputError(f"a constant of {type} cannot have {count} parts")
        return parts

    def _number_type(self, type: Type) -> literals.Number:
        is_number = self._own_type("a literal", type).op in ("OpTypeInt", "OpTypeFloat")
        number = literals.number_type(type.op, *type.operands) if is_number else None
        if number is None:
            raise InputError(f"a number cannot have the type {type}")
        return number

    def _number(self, type: Type, value: float) -> list[int]:
        number = self._number_type(type)
        try:
            if isinstance(number, literals.Integer):
                bits = number.encode(operator.index(cast(int, value)))
            else:
                bits = number.encode(value if isinstance(value, int) else float(value))
        except (TypeError, ValueError) as error:
            raise InputError(f"{value!r} is not a {type}: {error}") from None
        return literals.number_words(number, bits)

    def variable(self, pointer_type: Type, initializer: Input | None = None) -> Value:
        """OpVariable, in the storage class of its type."""
        inputs = self._variable_inputs(pointer_type, initializer)
        return self._typed(Op.Variable, pointer_type, inputs)

    def _variable_inputs(self, pointer_type: Type, initializer: Input | None) -> Words:
        if self._own_type("OpVariable", pointer_type).op != "OpTypePointer":
            raise InputError(f"OpVariable: expected a pointer type, and got {pointer_type}")
        storage, pointee = pointer_type.operands
        return self._inputs(Op.Variable, (storage, as_value(self, pointee, initializer)))

    def built_in(self, which: enums.BuiltIn, type: Type) -> Value:
        """The one input variable for a built-in. `type` is what loading it gives."""
        key = ("built-in", which, type)
        if key not in self._interned:
            variable = self.variable(self.type_pointer(StorageClass.Input, type))
            self._interned[key] = variable.decorated(Decoration.BuiltIn(which))
        return cast(Value, self._interned[key])

    def forward(self, type: Type) -> Forward:
        """A value that can be used now, and is told what it is later, with `bind`."""
        return Forward(self, self._own_type("a forward reference", type))

    # Functions

    def function(
        self,
        name: str,
        return_type: Type,
        *parameter_types: Type,
        control: enums.FunctionControl = enums.FunctionControl.NONE,
    ) -> Function:
        function = Function(self, name, self.type_function(return_type, *parameter_types), control)
        self._functions.append(function)
        return function.named(name)

    def imported_function(self, name: str, return_type: Type, *parameter_types: Type) -> Function:
        """A function with no body, which the linker finds by its name."""
        function = self.function(name, return_type, *parameter_types)
        function._is_imported = True
        return function.decorated(Decoration.LinkageAttributes(name, enums.LinkageType.Import))

    def entry_point(
        self,
        model: enums.ExecutionModel,
        function: Function,
        *modes: enums.ExecutionMode,
        name: str | None = None,
    ) -> None:
        """OpEntryPoint. Its interface is whatever the function and its callees use."""
        inputs = self._inputs(Op.EntryPoint, (model, function, name or function.name))
        self._entry_points.append((function, [Op.EntryPoint, *inputs]))
        for mode in modes:
            (self.execution_mode_id if mode.takes_ids else self.execution_mode)(function, mode)

    def source_text(
        self, language: enums.SourceLanguage, version: int, file: str, text: str
    ) -> None:
        """OpSource, with as many OpSourceContinued as the text needs, cut between characters."""
        data = text.encode("utf-8", "surrogateescape")
        pieces: list[str] = []
        while data or not pieces:
            end = _LONGEST_TEXT
            while _LONGEST_TEXT - 3 < end < len(data) and data[end] & 0xC0 == 0x80:
                end -= 1
            pieces.append(data[:end].decode("utf-8", "surrogateescape"))
            data = data[end:]
        self.source(language, version, self.string(file), pieces[0])
        for piece in pieces[1:]:
            self.source_continued(piece)

    # Placing instructions

    def _next_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def _decorate(self, target: Id, decoration: Decoration) -> None:
        (self.decorate_id if decoration.takes_ids else self.decorate)(target, decoration)

    def _import(self, set_name: str) -> Id:
        key = ("import", set_name)
        if key not in self._interned:
            self._interned[key] = self._id(Op.ExtInstImport, set_name)
            if tables.is_non_semantic(set_name):
                self._requirements.add(set_name, _NON_SEMANTIC)
        return cast(Id, self._interned[key])

    def _place(self, words: Words) -> None:
        section = tables.section(int(words[0]))
        if section in (Section.EXECUTION_MODES, Section.NAMES, Section.ANNOTATIONS):
            if tuple(words) in self._interned:
                return
            self._interned[tuple(words)] = None
        elif section is Section.FUNCTIONS:
            section = Section.DECLARATIONS
        self._sections[section].append(words)

    def _define(
        self, head: Words, inputs: Words, make: Callable[[], Result], layout: object = None
    ) -> Result:
        key = (layout, *head, *inputs)
        if known := self._interned.get(key):
            return cast(Result, known)
        result = make()
        self._place([*head, result, *inputs])
        if _is_interned(int(head[0])):
            self._interned[key] = result
        return result

    # Writing

    def binary(self) -> bytes:
        """The module as it is now, in little-endian words. It can still be added to."""
        for pointer in self._forward_pointers:
            if pointer.op != "OpTypePointer":
                raise InputError(f"{pointer} was never told what it points to")
        functions = sorted(self._functions, key=lambda function: bool(function._blocks))
        bodies = {function: list(function._instructions()) for function in functions}
        sections = {**self._sections, Section.FUNCTIONS: list(chain(*bodies.values()))}
        requirements = self._requirements.copy()
        requirements.add_instructions(chain(*sections.values()))
        if not self._entry_points:
            requirements.add_capability("Linkage")
        version, capabilities, extensions = requirements.resolve(self._version)

        values = tables.enumerants_by_name("Capability")
        added: dict[Section, list[Words]] = {
            Section.CAPABILITIES: [[Op.Capability, values[name].value] for name in capabilities],
            Section.EXTENSIONS: [[Op.Extension, *literals.string_words(e)] for e in extensions],
            Section.ENTRY_POINTS: list(self._entry_instructions(bodies, version)),
        }
        ordered = (chain(added.get(section, ()), sections[section]) for section in Section)
        return binary.write(version, self._bound, chain.from_iterable(ordered))

    def _entry_instructions(
        self, bodies: dict[Function, list[Words]], version: int
    ) -> Iterator[Words]:
        uses: dict[Id, set[Id]] = {f: _ids_in(body) for f, body in bodies.items()}
        listed: list[Id] = []
        for words in self._sections[Section.DECLARATIONS]:
            instruction = tables.BY_OPCODE[int(words[0])]
            if instruction.has_type:
                uses[cast(Id, words[2])] = _ids_in([words[3:]])
            if "Variable" in instruction.name:
                if version >= _WHOLE_INTERFACES or words[3] in _ALWAYS_IN_INTERFACES:
                    listed.append(cast(Id, words[2]))
        for function, words in self._entry_points:
            reached: set[Id] = {function}
            pending: list[Id] = [function]
            while pending:
                found = uses.get(pending.pop(), set()) - reached
                reached |= found
                pending += found & uses.keys()
            yield [*words, *(variable for variable in listed if variable in reached)]


def _ids_in(instructions: list[Words]) -> set[Id]:
    words = set(chain.from_iterable(instructions))
    return {w.resolved() if isinstance(w, Forward) else w for w in words if isinstance(w, Id)}


@cache
def _is_interned(opcode: int) -> bool:
    """Whether equal declarations share an id. Specialisation constants and variables do not."""
    return tables.BY_OPCODE[opcode].name.startswith(("OpType", "OpConstant", "OpString", "OpUndef"))
