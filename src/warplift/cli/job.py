"""Lifts one cubin for `warplift lift`, a kernel at a time, so that memory stays flat."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from warplift.api.params import describe
from warplift.api.unit import Unit
from warplift.binary.names import demangle
from warplift.cli.explain import explain
from warplift.errors import UnsupportedError
from warplift.ir import ops, text
from warplift.ir.core import Module
from warplift.targets.nvvm import ModuleWriter, as_comments

SUFFIXES = {"llvm": ".ll", "ptx": ".ptx", "ir": ".wir"}
_CASTS = (ops.BITCAST, ops.PTRTOINT, ops.INTTOPTR)


@dataclass
class Job:
    path: Path
    arch: str
    kernels: list[str]
    form: str
    target_arch: str | None
    without: list[str]
    sources: bool
    explain: bool = False


@dataclass
class Outcome:
    """One entry of the report."""

    name: str
    demangled: str
    arch: str
    cubin: str
    instructions: int
    status: Literal["lifted", "refused", "failed"] = "lifted"
    reason: str | None = None
    params: list[str] | None = None
    values: int | None = None
    casts: int | None = None
    conflicts: int | None = None

    def measure(self, module: Module) -> None:
        values = [value for function in module.functions for value in function.values()]
        self.params = [describe(argument).type for argument in module.kernel.arguments]
        self.values, self.conflicts = len(values), len(module.conflicts)
        self.casts = sum(value.op in _CASTS for value in values)


def lift_cubin(job: Job) -> tuple[str, list[Outcome]]:
    """The text of the kernels that lift, which is empty if none does, and how each one fared."""
    unit = Unit(job.path, job.arch, job.without)
    writer, shown, outcomes = ModuleWriter(job.target_arch or job.arch, job.sources), [], []
    for name in job.kernels:
        info = unit.cubin.kernels[name]
        outcome = Outcome(name, demangle(name), job.arch, job.path.name, info.instructions)
        outcomes.append(outcome)
        try:
            module = unit.lift(info)
            note = explain(module) if job.explain else ""
            if job.form == "ir":
                shown.append(as_comments(note) + text.show(module, job.sources))
            else:
                writer.add(module, note=note)
            outcome.measure(module)
        except UnsupportedError as error:
            outcome.status, outcome.reason = "refused", str(error)
        except (
            AssertionError,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ) as bug:
            outcome.status, outcome.reason = "failed", f"{name}: a bug in warplift: {bug!r}"
    if job.form == "ir" or all(outcome.reason for outcome in outcomes):
        return "\n".join(shown), outcomes
    return writer.ptx() if job.form == "ptx" else writer.llvm(), outcomes
