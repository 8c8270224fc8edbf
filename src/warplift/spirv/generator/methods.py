"""Writes the builder's method for each instruction."""

import re
from collections.abc import Iterator
from itertools import repeat

from warplift.spirv.builder.results import RULES
from warplift.spirv.generator.spelling import attribute_name, class_name, signature, snake_case
from warplift.spirv.grammar import Grammar, Instruction, Kind, Operand
from warplift.spirv.layout import ALSO_DECLARATIONS, Section, declares_type, section_of

# The scopes write these by themselves, or have methods that know more than the grammar does.
HANDWRITTEN = frozenset(
    {
        "OpCapability",
        "OpExtension",
        "OpExtInstImport",
        "OpMemoryModel",
        "OpEntryPoint",
        "OpFunction",
        "OpLabel",
        "OpFunctionParameter",
        "OpFunctionEnd",
        "OpTypeInt",
        "OpTypeArray",
        "OpTypeRuntimeArray",
        "OpTypeStruct",
        "OpTypeForwardPointer",
        "OpConstant",
        "OpSpecConstant",
        "OpSpecConstantOp",
        "OpVariable",
        "OpPhi",
        "OpSwitch",
        "OpExtInst",
        "OpExtInstWithForwardRefsKHR",
    }
)
# Families in which an id can be anything: the grammar does not tell values from the rest.
_LOOSE = ("", "@exclude", "Reserved", "Debug", "Annotation", "Mode-Setting", "Extension", "Graph")


def render_core(grammar: Grammar) -> list[str]:
    kinds = {kind.name: kind for kind in grammar.kinds}
    in_module, in_block = [], []
    for instruction in grammar.instructions:
        if instruction.name not in HANDWRITTEN:
            method = list(_core_method(instruction, kinds))
            in_function = section_of(instruction) is Section.FUNCTIONS
            in_block += method * in_function
            in_module += method * (not in_function or instruction.name in ALSO_DECLARATIONS)
    return [
        '"""A method for each core instruction."""',
        *["", "from __future__ import annotations", ""],
        "from warplift.spirv.generated import enums",
        "from warplift.spirv.generated.extended import ExtendedSets",
        "from warplift.spirv.operands import Id, Input, Label, Routine, Type, Value",
        *["", "", "class ModuleInstructions(ExtendedSets):", *in_module[1:]],
        *["", "", "class BlockInstructions(ExtendedSets):", *in_block[1:]],
    ]


def _core_method(instruction: Instruction, kinds: dict[str, Kind]) -> Iterator[str]:
    ids = [_id_class(instruction, operand) for operand in instruction.inputs]
    parameters, names = signature(instruction.inputs, kinds, ids)
    if instruction.name in RULES:
        star = [] if any(parameter.startswith("*") for parameter in parameters) else ["*"]
        parameters += [*star, "result_type: Type | None = None"]
    elif instruction.has_type:
        parameters.insert(0, "result_type: Type")
    if instruction.has_type:
        result, call, names = "Value", "return self._value", ["result_type", *names]
    elif declares_type(instruction):
        result, call = "Type", "return self._type"
    elif instruction.has_result:
        result, call = "Id", "return self._id"
    else:
        result, call = "None", "self._statement"
    body = f"{call}({', '.join([str(instruction.opcode), *names])})"
    return _method(instruction, parameters, result, body)


def _id_class(instruction: Instruction, operand: Operand) -> str:
    name = operand.name.lower()
    if instruction.family == "Control-Flow" and re.search("label|block|target", name):
        return "Label"
    if name in ("function", "entry point", "invoke"):
        return "Routine"
    if instruction.family == "Type-Declaration" and "type" in name:
        return "Type"
    if instruction.family in _LOOSE or re.search("type|func", name):
        return "Input" if instruction.name in RULES else "Id"
    return "Input"


def _method_name(name: str) -> str:
    return snake_case(re.sub(r"^Op(?=[A-Z])", "", name))


def _method(instruction: Instruction, takes: list[str], result: str, body: str) -> Iterator[str]:
    name = _method_name(instruction.name)
    needs = " or ".join(instruction.needs.capabilities)
    yield ""
    yield f"    def {name}({', '.join(['self', *takes])}) -> {result}:"
    yield f'        """{instruction.name}{f", which needs {needs}" if needs else ""}."""'
    yield f"        {body}"
    for alias in sorted(set(map(_method_name, instruction.aliases)) - {name}):
        yield f"    {alias} = {name}"


def render_extended(grammar: Grammar) -> list[str]:
    kinds = {kind.name: kind for kind in grammar.kinds}
    classes, accessors = [], []
    for extended in grammar.sets:
        name = class_name(extended.name)
        ids = "Id" if re.search("NonSemantic|DebugInfo", extended.name) else "Input"
        classes += ["", "", f"class {name}(Imported):", f'    _name = "{extended.name}"']
        for instruction in extended.instructions:
            parameters, names = signature(instruction.operands, kinds, repeat(ids))
            arguments = ["self._name", str(instruction.opcode), "result_type", *names]
            body = f"return self._scope._extended({', '.join(arguments)})"
            classes += _method(instruction, ["result_type: Type", *parameters], "Value", body)
        accessors += [
            "",
            "    @property",
            f"    def {attribute_name(extended.name)}(self) -> {name}:",
            f'        """The instructions of {extended.name}."""',
            f"        return {name}(self)",
        ]
    return [
        '"""A class for each extended set, with a method for each of its instructions."""',
        *["", "from __future__ import annotations", ""],
        "from warplift.spirv.generated import enums",
        "from warplift.spirv.operands import Emitter, Id, Imported, Input, Type, Value",
        *classes,
        *["", "", "class ExtendedSets(Emitter):", '    """Each is imported on first use."""'],
        *accessors,
    ]
