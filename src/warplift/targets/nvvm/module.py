"""Writes kernels, with the functions and data that they use, as one LLVM module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from warplift.architectures import arch_version
from warplift.cache import remember
from warplift.ir import cfg, ops
from warplift.ir.copy import copy_module
from warplift.ir.core import Function, Global, Module, collector_paused
from warplift.passes.legalize.divisors import guard_divisors
from warplift.passes.legalize.guards import expand_guards
from warplift.passes.legalize.lowering import lower
from warplift.passes.simplify.cleanup import clean_up
from warplift.passes.steps import Pipeline
from warplift.targets.architectures import check_architecture, default_target
from warplift.targets.backend import PTX_TRIPLE, compile_to_ptx
from warplift.targets.inline_ptx.selection import (
    check_supported,
    mark_volatile,
    select_instructions,
)
from warplift.targets.nvvm.data import AccessedTypes, define, mark_managed
from warplift.targets.nvvm.function import LOOP_METADATA, FunctionWriter, is_native
from warplift.targets.nvvm.ordering import keep_orderings
from warplift.targets.nvvm.symbols import Symbols


def as_comments(text: str) -> str:
    return "".join(f"; {line}\n" for line in text.splitlines())


def to_llvm(modules: Sequence[Module], arch: str) -> str:
    """`arch` is the one that the kernels came from."""
    return _writer_for(modules, default_target(arch)).llvm()


def to_ptx(modules: Sequence[Module], arch: str) -> str:
    return _writer_for(modules, arch).ptx()


def _writer_for(modules: Sequence[Module], arch: str) -> ModuleWriter:
    writer = ModuleWriter(arch, [module.kernel.name for module in modules])
    for module in modules:
        with collector_paused():
            writer.consume(copy_module(module))
    return writer


class ModuleWriter:
    """Collects kernels for one GPU. With `sources`, each line names its source instruction."""

    def __init__(self, arch: str, kernels: Iterable[str], sources: bool = False) -> None:
        check_architecture(arch)
        self.arch = arch = default_target(arch)
        self.sources = sources
        self._symbols = Symbols(kernels)
        self._variables: dict[Global, str] = {}
        # For sm_75, ptxas can crash on a kernel with many registers that some path leaves unset.
        self._undefined = "zeroinitializer" if arch_version(arch) == 75 else "undef"
        self._has_loops = False
        self._functions: list[str] = []
        self._declarations: set[str] = set()

    def consume(self, module: Module, note: str = "") -> None:
        """The module is rewritten on the way, and is left empty.

        The note goes above the code, as comments. A refused kernel leaves nothing behind.
        """
        NVVM.run(module, Job(module, self.arch))
        check_supported(module, self.arch)
        if arch_version(self.arch) < 90:  # each cluster is one block, or it was refused
            module.explicit_cluster = module.grid_of_clusters = False
        self._symbols.add_kernel(module.kernel)
        accessed = AccessedTypes(module.functions)
        writer = FunctionWriter(accessed, self._symbols, self.sources, self._undefined)
        for function in module.functions:
            writer.write(function, module)
        for variable in module.globals():
            if variable not in self._variables:
                self._variables[variable] = define(variable, accessed, self._symbols)
        self._functions.append(as_comments(note) + "\n".join(writer.code.lines).rstrip())
        self._has_loops |= writer.has_loops
        self._declarations.update(writer.code.declarations)
        for function in module.functions:
            function.dismantle()

    def llvm(self) -> str:
        variables, declarations = self._variables.values(), sorted(self._declarations)
        head = f'target triple = "{PTX_TRIPLE}"'
        sections = [head, "\n".join(variables), *self._functions, "\n".join(declarations)]
        sections += [LOOP_METADATA] * self._has_loops
        sections.append(mark_managed(self._variables, self._symbols))
        return "\n\n".join(filter(None, sections)) + "\n"

    def ptx(self) -> str:
        return generate_ptx(self.llvm(), self.arch)


def generate_ptx(text: str, arch: str) -> str:
    import llvmlite

    from warplift.targets.isolation import compile_isolated  # writing LLVM IR has no need of it

    key = ("ptx", text.encode(), arch, llvmlite.__version__)
    return remember(key, lambda: compile_isolated(compile_to_ptx, text, arch)).decode()


class Job(NamedTuple):
    """What the steps work on."""

    module: Module
    arch: str


def _split_switch_edges(function: Function, _: Job) -> None:
    """LLVM wants a phi operand for each case of a switch, even where cases share a target."""
    for block in list(function.blocks):
        if block.terminator.op is ops.SWITCH:
            for target in [successor for successor in block.succs if successor.phis]:
                cfg.split_edge(function, block, target)
    cfg.sort_blocks(function)


def _per_function(step: Callable[[Function, Job], object]) -> Callable[[Job], object]:
    return lambda job: [step(function, job) for function in job.module.functions]


NVVM = Pipeline[Job](
    "nvvm",
    {
        "volatile": lambda job: mark_volatile(job.module),
        "select": _per_function(lambda function, job: select_instructions(function, job.arch)),
        "divisors": _per_function(lambda function, _: guard_divisors(function)),
        "lower": _per_function(lambda function, _: lower(function, is_native)),
        "guards": _per_function(lambda function, _: expand_guards(function)),
        "orderings": _per_function(lambda function, job: keep_orderings(function, job.arch)),
        "clean_up": lambda job: clean_up(job.module),
        "switch_edges": _per_function(_split_switch_edges),
    },
)
