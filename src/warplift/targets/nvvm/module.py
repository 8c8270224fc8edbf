"""Writes kernels, with the functions and data that they use, as one LLVM module."""

from __future__ import annotations

import re
from collections.abc import Sequence

from warplift.errors import InputError, UnsupportedError
from warplift.ir import cfg, ops
from warplift.ir.copy import copy_module
from warplift.ir.core import Function, Global, Module
from warplift.ir.identities import IDENTITIES
from warplift.ir.types import BF16
from warplift.passes.cleanup import clean_up
from warplift.passes.divisors import guard_divisors
from warplift.passes.guards import expand_guards
from warplift.passes.lowering import lower
from warplift.passes.polling import mark_polled_loads
from warplift.passes.rewrite import rewrite
from warplift.targets.llvm import LLVM_LOCK, binding
from warplift.targets.nvvm.asynchronous import asynchronous_rules
from warplift.targets.nvvm.data import Contents, define
from warplift.targets.nvvm.function import LOOP_METADATA, FunctionWriter, is_native
from warplift.targets.nvvm.matrix import matrix_rules

TRIPLE = "nvptx64-nvidia-cuda"
_PTX_VERSION = "+ptx90"
_ARCHITECTURES = re.compile(r"sm_(75|8[06789]|90a?|(100|103|110|120|121)[af]?)")


def check_architecture(arch: str) -> None:
    if not _ARCHITECTURES.fullmatch(arch):
        raise InputError(f"cannot write code for {arch!r}: name one like sm_75, sm_90 or sm_120")


def as_comments(text: str) -> str:
    return "".join(f"; {line}\n" for line in text.splitlines())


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
        version, specific = _version(arch), arch[-1] in "af"
        self._instructions = matrix_rules(version, specific).then(asynchronous_rules(version))
        self._variables: dict[Global, str] = {}
        # For sm_75, ptxas can crash on a kernel with many registers that some path leaves unset.
        self._undefined = "zeroinitializer" if version == 75 else "undef"
        self._has_loops = False
        self._functions: list[str] = []
        self._declarations: set[str] = set()

    def add(self, *modules: Module, note: str = "") -> ModuleWriter:
        """The note goes above the code, as comments. A refused kernel leaves nothing behind."""
        for original in modules:
            module = copy_module(original)
            for function in module.functions:
                mark_polled_loads(function)
                if any(value.op in self._instructions for value in function.values()):
                    rewrite(function, IDENTITIES.then(self._instructions))
                guard_divisors(function)
                lower(function, is_native)
                expand_guards(function)
            clean_up(module)
            _check_portable(module, self.arch)
            contents = Contents(module.functions)
            writer = FunctionWriter(contents, self.sources, self._undefined)
            for function in module.functions:
                _give_cases_own_edges(function)
                cfg.sort_blocks(function)
                writer.write(function, module)
            for variable in module.globals():
                if variable not in self._variables:
                    self._variables[variable] = define(variable, contents)
            self._functions.append(as_comments(note) + "\n".join(writer.lines).rstrip())
            self._has_loops |= writer.has_loops
            self._declarations.update(writer.declarations)
        return self

    def llvm(self) -> str:
        variables, declarations = self._variables.values(), sorted(self._declarations)
        head = f'target triple = "{TRIPLE}"'
        sections = [head, "\n".join(variables), *self._functions, "\n".join(declarations)]
        sections += [LOOP_METADATA] * self._has_loops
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


def _check_portable(module: Module, arch: str) -> None:
    """LLVM ends the process when it meets what an architecture lacks, so look first."""
    version, name = _version(arch), module.kernel.name
    if module.cluster != (1, 1, 1) and version < 90:
        raise UnsupportedError(f"{name}: {arch} has no thread-block clusters")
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
