"""Writes kernels, with the functions and data that they use, as one file of CUDA C++."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from warplift.errors import UnsupportedError
from warplift.ir.copy import copy_module
from warplift.ir.core import Function, Module, collector_paused
from warplift.passes.legalize.guards import expand_guards
from warplift.passes.library.folding import fold_library_calls
from warplift.passes.library.helpers import call_helpers
from warplift.passes.rolling.repeats import roll_repeats
from warplift.passes.rolling.unrolled import roll_loops
from warplift.passes.simplify.cleanup import clean_up
from warplift.passes.steps import Pipeline
from warplift.targets.architectures import check_architecture, default_target
from warplift.targets.cuda_cpp.canonical import canonicalise, drop_decided_tests, keep_endless_loops
from warplift.targets.cuda_cpp.declarations import Names
from warplift.targets.cuda_cpp.indices import scale_indices
from warplift.targets.cuda_cpp.kernel import FileScope, KernelWriter
from warplift.targets.cuda_cpp.loop_tests import make_reducible, split_loop_edges, unrotate_loops
from warplift.targets.cuda_cpp.operations import Preamble, bundle_registers, prepare
from warplift.targets.cuda_cpp.shared_arrays import split_shared_memory
from warplift.targets.cuda_cpp.signatures import Declaration
from warplift.targets.cuda_cpp.stores import order_stores
from warplift.targets.cuda_cpp.switches import gather_switches
from warplift.targets.cuda_cpp.symbols import is_declared, may_clash

Declarations = Callable[[str], Declaration]


def _undeclared(symbol: str) -> Declaration:
    return Declaration()


def to_cuda(modules: Sequence[Module], arch: str, declarations: Declarations = _undeclared) -> str:
    """`arch` is the one that the kernels came from."""
    writer = CudaWriter(arch, [module.kernel.name for module in modules], False, declarations)
    for module in modules:
        with collector_paused():
            writer.consume(copy_module(module))
    return writer.text()


def kernel_text(module: Module, arch: str, declarations: Declarations = _undeclared) -> str:
    """A kernel with its functions, types and variables, but no headers or helpers, to compare."""
    writer = CudaWriter(arch, [module.kernel.name], False, declarations)
    with collector_paused():
        writer.consume(copy_module(module))
    return writer.kernels[0]


class CudaWriter:
    """Collects kernels for one GPU. With `sources`, each statement names its instruction."""

    def __init__(
        self,
        arch: str,
        kernels: Iterable[str],
        sources: bool = False,
        declarations: Declarations = _undeclared,
    ) -> None:
        check_architecture(arch)
        self.arch, self.sources, self.declarations = default_target(arch), sources, declarations
        self.kernels: list[str] = []
        self._symbols = set(kernels)
        self._clashing = set(filter(may_clash, self._symbols))
        self.file = FileScope(Preamble(self._symbols), Names(self._is_taken))

    def _is_taken(self, name: str) -> bool:
        return name in self._symbols or name in self.file.preamble.names or is_declared(name)

    def check_mentions(self) -> None:
        """A kernel that is named like a function of CUDA's would be called in its place."""
        preamble = self.file.preamble
        words = (
            {*preamble.names, *re.findall(r"\w+(?=\()", preamble.text())} if self._clashing else ()
        )
        for name in sorted(self._clashing.intersection(words)):
            raise UnsupportedError(f"it needs CUDA's {name}, which is also the name of a kernel")

    def consume(self, module: Module, note: str = "") -> None:
        """The module is rewritten on the way, and is left empty.

        The note goes above the code, as comments. A refused kernel leaves nothing behind.
        """
        before, self.file = self.file, self.file.copy()
        try:
            self.kernels.append(str(CUDA.run(module, Job(module, self, note))))
        except BaseException:
            self.file = before
            raise
        for function in module.functions:
            function.dismantle()

    def text(self) -> str:
        return self.file.preamble.text() + "\n".join(self.kernels)


class Job(NamedTuple):
    """What the steps work on."""

    module: Module
    writer: CudaWriter
    note: str = ""


def _per_function(step: Callable[[Function], object]) -> Callable[[Job], None]:
    def run(job: Job) -> None:
        for function in job.module.functions:
            step(function)
        clean_up(job.module)

    return run


def _split_shared(job: Job) -> None:
    split_shared_memory(job.module)
    clean_up(job.module)


def _fold_library(job: Job) -> None:
    fold_library_calls(job.module, job.writer.arch)
    clean_up(job.module)


def _with_module(step: Callable[[Function, Module], object]) -> Callable[[Job], None]:
    return lambda job: _per_function(lambda function: step(function, job.module))(job)


def _as_it_is(step: Callable[[Function], object]) -> Callable[[Job], object]:
    """With no clean-up, which would undo it or find nothing."""
    return lambda job: list(map(step, job.module.functions))


def _write(job: Job) -> str:
    module, writer = job.module, job.writer
    try:
        text = KernelWriter(module, writer.file, writer.declarations, writer.sources).text(job.note)
        writer.check_mentions()
    except UnsupportedError as refusal:
        raise UnsupportedError(f"{module.kernel.name}: {refusal}") from None
    return text + "\n"


CUDA = Pipeline[Job](
    "cuda",
    {
        "shared_arrays": _split_shared,
        "library": _fold_library,
        "loops": _per_function(roll_loops),
        "repeats": _per_function(roll_repeats),
        "helpers": lambda job: call_helpers(job.module),
        "prepare": lambda job: prepare(job.module, job.writer.arch),
        "guards": _per_function(expand_guards),
        "reducible": _per_function(make_reducible),
        "decided": _with_module(drop_decided_tests),
        "switches": _per_function(gather_switches),
        "indices": _per_function(scale_indices),
        "canonical": _per_function(canonicalise),
        "loop_tests": _with_module(unrotate_loops),
        "endless_loops": _as_it_is(keep_endless_loops),
        "stores": _as_it_is(order_stores),
        "bundle": _per_function(bundle_registers),
        "loop_edges": _as_it_is(split_loop_edges),
        "write": _write,
    },
)
