"""Lifts one cubin for `warplift lift`, a kernel at a time, so that memory stays flat."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from warplift.api.params import describe
from warplift.api.unit import open_unit
from warplift.binary.member import Member
from warplift.binary.names import demangle
from warplift.cli.explain import explain
from warplift.errors import UnsupportedError
from warplift.ir import ops, text
from warplift.ir.core import Module
from warplift.targets.nvvm import ModuleWriter, as_comments

SUFFIXES = {"llvm": ".ll", "ptx": ".ptx", "spirv": ".spv", "ir": ".wir"}
_CASTS = (ops.BITCAST, ops.PTRTOINT, ops.INTTOPTR)


@dataclass
class Job:
    member: Member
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
    instructions: int | None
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


class _Output:
    """Gathers a cubin's kernels in the form that the job asks for."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.shown: list[str] = []
        if job.form == "spirv":
            from warplift.targets.spirv.module import SpirvWriter  # its tables take a while to load

            self.spirv = SpirvWriter()
        elif job.form != "ir":
            self.nvvm = ModuleWriter(job.target_arch or job.member.arch, job.sources)

    def add(self, module: Module) -> None:
        note = explain(module) if self.job.explain else ""
        if self.job.form == "spirv":
            self.spirv.add(module)
        elif self.job.form == "ir":
            self.shown.append(as_comments(note) + text.show(module, self.job.sources))
        else:
            self.nvvm.add(module, note=note)

    def finish(self) -> bytes:
        if self.job.form == "spirv":
            return self.spirv.binary()
        if self.job.form == "ir":
            return "\n".join(self.shown).encode()
        return (self.nvvm.ptx() if self.job.form == "ptx" else self.nvvm.llvm()).encode()


def lift_cubin(job: Job) -> tuple[bytes, list[Outcome]]:
    """The code of the kernels that lift, which is empty if none does, and how each one fared."""
    unit, output, outcomes = open_unit(job.member, job.without), _Output(job), []
    for name in job.kernels:
        size = unit.kernels[name].instructions
        outcome = Outcome(name, demangle(name), unit.arch, unit.name, size)
        outcomes.append(outcome)
        try:
            module = unit.lift(name)
            output.add(module)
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
    return b"" if all(outcome.reason for outcome in outcomes) else output.finish(), outcomes
