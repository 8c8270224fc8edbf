"""Writes a unit's kernels as one module, holding only one kernel's IR at a time."""

from collections.abc import Sequence

from warplift.api.explain import explain
from warplift.api.job import Outcome, Settings
from warplift.api.params import describe
from warplift.api.unit import Unit
from warplift.errors import InputError, UnsupportedError
from warplift.ir.core import Module, collector_paused
from warplift.ir.identities import CASTS
from warplift.targets.architectures import default_target
from warplift.targets.nvvm.module import ModuleWriter, as_comments


def emit_unit(
    unit: Unit, kernels: Sequence[str], settings: Settings
) -> tuple[bytes, list[Outcome]]:
    """Returns one module of the kernels that lift (empty if none does), and each outcome."""
    unit.expected.update(kernels)
    output = _Emitter(unit, kernels, settings)
    outcomes = [Outcome(name, instructions=unit.kernels[name].instructions) for name in kernels]
    for outcome in outcomes:
        try:
            with collector_paused():  # until the kernel's IR is all garbage
                output.add(unit.lift(outcome.name), outcome)
        except UnsupportedError as error:
            outcome.status, outcome.reason = "refused", str(error)
        except InputError:
            raise
        except MemoryError:
            outcome.status, outcome.reason = "failed", f"{outcome.name}: out of memory"
        except Exception as bug:
            outcome.status, outcome.reason = "failed", f"{outcome.name}: a bug in warplift: {bug!r}"
    return b"" if all(outcome.reason for outcome in outcomes) else output.finish(), outcomes


class _Emitter:
    """Collects kernels into one module, in the output format that the settings name."""

    def __init__(self, unit: Unit, kernels: Sequence[str], settings: Settings) -> None:
        self.settings = settings
        self.shown: list[str] = []
        if settings.form == "spirv":
            from warplift.targets.spirv.module import SpirvWriter  # its tables take a while to load

            self.spirv = SpirvWriter()
        elif settings.form == "cuda":
            from warplift.targets.cuda_cpp.module import CudaWriter

            arch = settings.target_arch or unit.arch
            self.cuda = CudaWriter(arch, kernels, settings.sources, unit.declaration)
        elif settings.form != "ir":
            arch = settings.target_arch or default_target(unit.arch)
            self.nvvm = ModuleWriter(arch, kernels, settings.sources)

    def add(self, module: Module, outcome: Outcome) -> None:
        note = explain(module) if self.settings.explain else ""
        _measure(module, outcome)
        if self.settings.form == "spirv":
            self.spirv.add(module)
        elif self.settings.form == "cuda":
            self.cuda.consume(module, note)
        elif self.settings.form == "ir":
            from warplift.ir.text import show

            self.shown.append(as_comments(note) + show(module, self.settings.sources))
        else:
            self.nvvm.consume(module, note)

    def finish(self) -> bytes:
        if self.settings.form == "spirv":
            return self.spirv.binary()
        if self.settings.form == "cuda":
            return self.cuda.text().encode()
        if self.settings.form == "ir":
            return "\n".join(self.shown).encode()
        return (self.nvvm.ptx() if self.settings.form == "ptx" else self.nvvm.llvm()).encode()


def _measure(module: Module, outcome: Outcome) -> None:
    used = [value.op for function in module.functions for value in function.values()]
    outcome.params = [describe(argument).type for argument in module.kernel.arguments]
    outcome.values, outcome.conflicts = len(used), len(module.conflicts)
    outcome.casts = sum(map(used.count, CASTS))
