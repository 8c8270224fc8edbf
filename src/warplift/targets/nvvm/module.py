"""Writes kernels, with the functions and data that they use, as one LLVM module."""

from __future__ import annotations

import re
from collections.abc import Sequence

from warplift.errors import InputError, UnsupportedError
from warplift.ir import cfg, ops
from warplift.ir.copy import copy_module
from warplift.ir.core import Function, Global, Module
from warplift.ir.identities import IDENTITIES
from warplift.ir.types import BF16, pointer
from warplift.passes.cleanup import clean_up
from warplift.passes.guards import expand_guards
from warplift.passes.lowering import lower
from warplift.passes.polling import mark_polled_loads
from warplift.passes.rewrite import rewrite
from warplift.targets.llvm import LLVM_LOCK, binding, global_name, quoted
from warplift.targets.nvvm.asynchronous import asynchronous_rules
from warplift.targets.nvvm.function import FunctionWriter, is_native, llvm_type
from warplift.targets.nvvm.matrix import matrix_rules

TRIPLE = "nvptx64-nvidia-cuda"
_PTX_VERSION = "+ptx90"
_ARCHITECTURES = re.compile(r"sm_(75|8[06789]|90a?|(100|103|110|120|121)[af]?)")


def check_architecture(arch: str) -> None:
    if not _ARCHITECTURES.fullmatch(arch):
        raise InputError(f"cannot write code for {arch!r}: name one like sm_75, sm_90 or sm_120")


def _version(arch: str) -> int:
    return int(arch[3:].rstrip("af"))


def to_llvm(modules: Sequence[Module], arch: str) -> str:
    return ModuleWriter(arch).add(*modules).llvm()


def to_ptx(modules: Sequence[Module], arch: str) -> str:
    return ModuleWriter(arch).add(*modules).ptx()


class ModuleWriter:
    """Gathers kernels for one GPU. With `sources`, each line names the instruction it came from."""

    def __init__(self, arch: str, sources: bool = False) -> None:
        check_architecture(arch)
        self.arch = arch
        self.sources = sources
        self._instructions = matrix_rules(_version(arch)).then(asynchronous_rules(_version(arch)))
        self._variables: dict[Global, None] = {}
        self._functions: list[str] = []
        self._declarations: set[str] = set()

    def add(self, *modules: Module) -> ModuleWriter:
        """A kernel that is refused leaves nothing behind."""
        for original in modules:
            module, writer = copy_module(original), FunctionWriter(self.sources)
            for function in module.functions:
                mark_polled_loads(function)
                if any(value.op in self._instructions for value in function.values()):
                    rewrite(function, IDENTITIES.then(self._instructions))
                lower(function, is_native)
                expand_guards(function)
            clean_up(module)
            _check_portable(module, self.arch)
            for function in module.functions:
                _give_cases_own_edges(function)
                cfg.sort_blocks(function)
                writer.write(function, module)
            self._variables.update(dict.fromkeys(module.globals()))
            self._functions.append("\n".join(writer.lines).rstrip())
            self._declarations.update(writer.declarations)
        return self

    def llvm(self) -> str:
        variables, declarations = map(_define, self._variables), sorted(self._declarations)
        head = f'target triple = "{TRIPLE}"'
        sections = [head, "\n".join(variables), *self._functions, "\n".join(declarations)]
        return "\n\n".join(filter(None, sections)) + "\n"

    def ptx(self) -> str:
        with LLVM_LOCK:
            llvm = binding()
            parsed = llvm.parse_assembly(self.llvm())
            parsed.verify()
            target = llvm.Target.from_triple(TRIPLE)
            machine = target.create_target_machine(cpu=self.arch, features=_PTX_VERSION)
            return str(machine.emit_assembly(parsed))


def _give_cases_own_edges(function: Function) -> None:
    """LLVM wants a phi operand for each case of a switch, even where cases share a target."""
    for block in list(function.blocks):
        if block.terminator.op is ops.SWITCH:
            for target in [successor for successor in block.succs if successor.phis]:
                cfg.split_edge(function, block, target)


def _define(variable: Global) -> str:
    name, align = global_name(variable.name), f"align {max(variable.align, 1)}"
    space = llvm_type(pointer(variable.space)).removeprefix("ptr ")
    if variable.space == "shared":  # dynamic shared memory follows the static bytes
        linkage, start = ("internal", " undef") if variable.size else ("external", "")
        return f"{name} = {linkage} {space} global [{variable.size} x i8]{start}, {align}"

    data, parts, done = variable.data.ljust(variable.size, b"\0"), [], 0
    for offset, (target, addend) in sorted(variable.pointers.items()):
        address = (
            f"addrspacecast ({llvm_type(target.address.type)} {global_name(target.name)} to ptr)"
        )
        if addend:
            address = f"getelementptr (i8, ptr {address}, i64 {addend})"
        parts += [*_bytes(data[done:offset]), ("ptr", address)]
        done = offset + 8
    parts += _bytes(data[done:])
    if variable.pointers or not parts:
        types, values = ", ".join(part[0] for part in parts), ", ".join(map(" ".join, parts))
        parts = [(f"<{{ {types} }}>", f"<{{ {values} }}>")]
    kind = (
        f"internal {space} constant" if variable.fixed else f"{space} externally_initialized global"
    )
    return f"{name} = {kind} {' '.join(parts[0])}, {align}"


def _bytes(data: bytes) -> list[tuple[str, str]]:
    value = "c" + quoted(data) if any(data) else "zeroinitializer"
    return [(f"[{len(data)} x i8]", value)] if data else []


def _check_portable(module: Module, arch: str) -> None:
    """LLVM ends the process when it meets what an architecture lacks, so look first."""
    version, name = _version(arch), module.kernel.name
    if module.shared_origin is not None and version < 90:
        raise UnsupportedError(f"{name} counts on how sm_90 and later place shared memory")
    for function in module.functions:
        for value in function.values():
            if value.op is ops.ASSEMBLY:
                needed = value.attr.arch
                lacking = needed != arch if needed[-1] == "a" else version < _version(needed)
            else:
                bf16 = value.op is ops.FMA and value.type.element is BF16
                lacking = version < 80 and (bf16 or value.op is ops.REDUCE)
            if lacking:
                raise UnsupportedError(f"{name}: {arch} has nothing for {value.location}")
