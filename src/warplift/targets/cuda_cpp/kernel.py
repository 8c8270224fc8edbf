"""Writes one kernel, with the functions, types and variables that it needs before it."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field

from warplift.errors import UnsupportedError
from warplift.ir import cfg, ops
from warplift.ir.core import Function, Global, Module, Value
from warplift.ir.types import PARAM
from warplift.targets.cuda_cpp import symbols
from warplift.targets.cuda_cpp.body import BodyWriter
from warplift.targets.cuda_cpp.data import define_variables
from warplift.targets.cuda_cpp.declarations import Names
from warplift.targets.cuda_cpp.facts import Facts
from warplift.targets.cuda_cpp.layouts import Layout, find_sites
from warplift.targets.cuda_cpp.operations import Preamble
from warplift.targets.cuda_cpp.printer import COLUMNS, INDENT, Printer, comment, wrapped
from warplift.targets.cuda_cpp.roles import UNUSED, Roles
from warplift.targets.cuda_cpp.scratch import declare_scratch
from warplift.targets.cuda_cpp.signatures import (
    Declaration,
    Signature,
    check_scalar_offset,
    launch_attributes,
    result_fields,
    unused_type,
)
from warplift.targets.cuda_cpp.structs import struct_for
from warplift.targets.cuda_cpp.syntax import NOTHING, CType, Variable
from warplift.targets.readable import plain_name, short_name


@dataclass
class FileScope:
    """What the kernels of one file share."""

    preamble: Preamble
    names: Names
    variables: dict[Global, Layout] = field(default_factory=dict)
    structs: dict[tuple[str, str], str] = field(default_factory=dict)  # names, by their contents

    def copy(self) -> FileScope:
        parts = self.preamble.copy(), self.names.copy(), copy(self.variables), copy(self.structs)
        return FileScope(*parts)


class KernelWriter:
    def __init__(
        self,
        module: Module,
        file: FileScope,
        declaration_of: Callable[[str], Declaration],
        sources: bool,
    ) -> None:
        self._module, self._file, self._declaration_of = module, file, declaration_of
        self._printer = Printer(file.preamble, sources)
        self._declared = declaration_of(module.kernel.name)
        self._facts = Facts(module, self._declared.types)
        self._roles, self._sites = Roles(self._facts), find_sites(self._facts)
        self._sections: list[str] = []  # what goes before the kernel
        self._layouts: dict[Value, Layout] = {}
        self._signatures: dict[Function, Signature] = {}
        self._names = {function: Names(self._hides_something) for function in module.functions}
        self._objects: dict[Function, list[str]] = {function: [] for function in module.functions}
        self._file_names: set[str] = set()  # those that this kernel mentions
        self._qualifiers: dict[Variable, str] = {}

    def _hides_something(self, name: str) -> bool:
        is_used = name in self._file_names or name in self._file.preamble.names
        return is_used or name in symbols.KEYWORDS or symbols.is_macro(name)

    def text(self, note: str) -> str:
        kernel = self._module.kernel
        if not symbols.is_identifier(kernel.name):
            raise UnsupportedError("C++ cannot declare a function with this name")
        self._define_variables()
        self._signatures[kernel] = Signature(kernel.name, self._kernel_parameters())
        callees = [f for f in cfg.postorder(kernel, _callees) if f is not kernel]
        for function in callees:
            self._signatures[function] = self._signature(function)
        self._declare_scratch()
        self._file.preamble.reserve(self._file_names)
        bodies = {function: self._body(function) for function in (*callees, kernel)}
        recursive = {function for cycle in cfg.cycles(callees, _callees) for function in cycle}
        prototypes = [self._head(function) + ";" for function in callees if function in recursive]
        self._sections.append("\n".join(line for each in prototypes for line in wrapped(each)))
        for function in callees:
            self._sections.append(self._definition(function, [], bodies[function]))
        notes = [comment(line) for line in note.splitlines()]
        self._sections.append(self._in_scope(self._definition(kernel, notes, bodies[kernel])))
        return "\n\n".join(filter(None, self._sections))

    def _define_variables(self) -> None:
        file = self._file
        fresh, texts = define_variables(
            file.variables, self._sites, self._facts, file.names, self._printer
        )
        file.variables.update(fresh)
        self._sections.append("\n".join(texts))
        for root in self._sites:
            if root.op is ops.SYMBOL and root.variable in file.variables:
                layout = self._layouts[root] = file.variables[root.variable]
                self._file_names.update(member.name for member in layout.members)

    def _declare_scratch(self) -> None:
        """Shared memory that several functions use goes at the top of the file."""
        for root, sites in self._sites.items():
            if root not in self._layouts:
                user, *others = {site.function: None for site in sites}
                names = self._file.names if others else self._names[user]
                layout, lines = declare_scratch(root, sites, self._facts, names, self._printer)
                self._layouts[root] = layout
                if others:
                    self._sections += lines
                    self._file_names.update(member.name for member in layout.members)
                else:
                    self._objects[user] += [INDENT + line for line in lines]

    def _struct(self, wanted: str, alignas: str, fields: str) -> CType:
        structs = self._file.structs
        if (alignas, fields) not in structs:
            name = structs[alignas, fields] = self._file.names.fresh(wanted)
            self._sections.append(f"struct {alignas}{name} {{\n{fields}}};")
        self._file_names.add(structs[alignas, fields])
        return NOTHING._replace(struct=structs[alignas, fields])

    def _parameter(self, function: Function, number: int) -> Variable:
        """Until the body is written, its name only marks it as declared."""
        argument = function.arguments[number]
        role, use = self._roles.of_parameter([argument])
        role, type = role or f"p{number}", self._facts.type_of(argument)
        if function is self._module.kernel:
            declared, name = self._declared.parameter(number, len(function.arguments))
            role = plain_name(name, role)
            type = unused_type(declared, argument.slot.size) or type if use == UNUSED else type
        return Variable(type, role, role)

    def _kernel_parameters(self) -> list[Variable]:
        kernel, parameters, end = self._module.kernel, [], 0
        for number, argument in enumerate(kernel.arguments):
            parameters.append(parameter := self._parameter(kernel, number))
            if argument.type is PARAM:
                sites = self._sites.get(argument, [])
                struct = struct_for(
                    argument, parameter, end, sites, self._facts, self._roles, self._printer
                )
                self._layouts[argument] = struct.layout
                type = self._struct(self._struct_name(number), struct.alignas, struct.fields)
                parameter.type = type._replace(const=struct.is_addressed)
                self._qualifiers[parameter] = (
                    "__grid_constant__ {} {}" if struct.is_addressed else "{} {}"
                )
            else:
                check_scalar_offset(argument, end)
                if argument in self._facts.restricted:
                    self._qualifiers[parameter] = "{} __restrict__ {}"
            end = argument.slot.offset + argument.slot.size
        return parameters

    def _struct_name(self, number: int) -> str:
        declared, _ = self._declared.parameter(number, len(self._module.kernel.arguments))
        name = plain_name(declared.partition("<")[0].rpartition("::")[2], "Params")
        return name[0].upper() + name[1:]

    def _signature(self, function: Function) -> Signature:
        name = self._file.names.fresh(short_name(function.name))
        self._file_names.add(name)
        parameters = [self._parameter(function, n) for n in range(len(function.arguments))]
        results = result_fields(function, self._facts)
        if len(results) < 2:
            return Signature(name, parameters, results, results[0].type if results else NOTHING)
        fields = "".join(f"{INDENT}{self._printer.declaration(each)};\n" for each in results)
        return Signature(name, parameters, results, self._struct("Results", "", fields))

    def _body(self, function: Function) -> list[str]:
        known = self._facts, self._roles, self._layouts, self._signatures, self._file.preamble
        body, names = BodyWriter(function, *known).body(), self._names[function]
        for parameter in self._signatures[function].parameters:
            parameter.name = names.fresh(parameter.role)
        names.name_locals(body)
        return self._objects[function] + self._printer.lines(body)

    def _head(self, function: Function) -> str:
        signature, type = self._signatures[function], self._printer.type
        listed = ", ".join(
            self._qualifiers.get(each, "{} {}").format(type(each.type), each.name)
            for each in signature.parameters
        )
        if function is self._module.kernel:
            words = ['extern "C" __global__ void', *launch_attributes(self._module)]
        else:
            inlining = "__forceinline__" if function.inline else "__noinline__"
            words = ["static __device__", inlining, type(signature.result)]
        return f"{' '.join(words)} {signature.name}({listed})"

    def _definition(self, function: Function, notes: list[str], body: list[str]) -> str:
        paragraphs = [self._declaration_of(function.name).text]
        if function is self._module.kernel:
            paragraphs.append(" ".join(self._uses()))
        for text in paragraphs:
            notes += map(comment, textwrap.wrap(text, COLUMNS - 4, break_long_words=False))
        return "\n".join([*notes, *wrapped(self._head(function) + " {"), *body, "}"])

    def _uses(self) -> Iterator[str]:
        """What the parameters are used for, with those that are used alike together."""
        kernel, names = self._module.kernel, dict[str, list[str]]()
        for argument, parameter in zip(kernel.arguments, self._signatures[kernel].parameters):
            use = self._roles.of_parameter([argument]).use
            names.setdefault(use, []).append(parameter.name)
        yield from (f"{', '.join(alike)}: {use}." for use, alike in names.items())
        if self._module.block and not self._module.grid_of_clusters:
            yield f"A block must be {' by '.join(map(str, self._module.block))} threads."

    def _in_scope(self, definition: str) -> str:
        """A C function keeps its symbol in a namespace, where its name clashes with nothing."""
        name = self._module.kernel.name
        if not symbols.may_clash(name):
            return definition
        space = self._file.names.fresh(plain_name(name, "clashing") + "_kernel")
        lines = [f"namespace {space} {{", definition, "}"]
        if symbols.is_macro(name):
            lines = [
                f'#pragma push_macro("{name}")',
                f"#undef {name}",
                *lines,
                f'#pragma pop_macro("{name}")',
            ]
        return "\n".join(lines)


def _callees(function: Function) -> list[Function]:
    return list(dict.fromkeys(value.callee for value in function.values() if value.op is ops.CALL))
