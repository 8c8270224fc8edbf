"""A kernel that is ready to be traced."""

from collections.abc import Callable

from warplift.api.sass_unit import SassUnit
from warplift.api.unit import Unit
from warplift.architectures import arch_version
from warplift.binary.cubin import INSTRUCTION_BYTES
from warplift.errors import UnsupportedError, printable
from warplift.instrument.probes import TRACING, Instruction, ProbedModule, Spelling
from warplift.passes.legalize.pointers import SHARED_WINDOW
from warplift.passes.simplify.cleanup import clean_up
from warplift.runtime.cpu.launch_memory import LaunchMemory
from warplift.runtime.geometry import Extent
from warplift.targets.preparation import static_shared_bytes
from warplift.trace.blocks import BlockWriter
from warplift.trace.folder import Folder
from warplift.trace.lines import Heading, Templates, line
from warplift.trace.opcodes import VERSIONS, nearest_version, simulable
from warplift.trace.ptx_opcodes import machine_words
from warplift.trace.recorder import Recorder

Prepare = Callable[[LaunchMemory], None]


class TracedKernel:
    def __init__(self, unit: Unit, name: str, registers: int, nearest: bool) -> None:
        """With `nearest`, what would stop Accel-Sim is written as what is most like it."""
        if unit.level not in ("sass", "ptx"):
            raise UnsupportedError(f"{unit.name} has neither machine code nor PTX to trace")
        probed = unit.lift(name, counted=True)
        assert isinstance(probed, ProbedModule)
        self.module = probed.with_only(TRACING)
        clean_up(self.module)
        self._name, self._registers, self._is_ptx = printable(name), registers, unit.level == "ptx"
        declared = unit.kernels[name].shared_bytes
        self._shared_bytes = static_shared_bytes(probed) if declared is None else declared
        self._first_offset = unit.cubin.reserved_shared if isinstance(unit, SassUnit) else 0
        self._version, rows = arch_version(unit.arch), probed.instructions
        spellings = [self._spelling(row) for row in rows]
        version, has_groups = nearest_version(self._version), _has_groups(spellings)
        safe = [simulable(x, row.category, version, has_groups) for x, row in zip(spellings, rows)]
        if nearest or self._is_ptx:
            self._version, spellings = version, safe
        self.obstacle = _obstacle(self._version, spellings, safe)
        pcs = [row.location.address for row in rows]
        if self._is_ptx:
            pcs = [INSTRUCTION_BYTES * number for number in range(len(rows))]
        self._templates = Templates(pcs, spellings)

    def _spelling(self, row: Instruction) -> Spelling:
        if not row.spelling.words:  # nothing leads to it
            return Spelling(("NOP",))
        return row.spelling._replace(words=machine_words(row)) if self._is_ptx else row.spelling

    def trace(
        self,
        folder: Folder,
        shape: tuple[Extent, Extent],
        dynamic_bytes: int,
        run: Callable[[Prepare], object],
    ) -> int:
        """`run(prepare)` must launch `module` on one core. Gives the warp instructions that ran."""
        recorders: list[Recorder] = []
        with folder.launch() as output:
            writer = BlockWriter(output.write, output.spill, shape, self._exit_line)

            def prepare(memory: LaunchMemory) -> None:
                window = SHARED_WINDOW + memory.compiled.layout.shared_origin - self._first_offset
                sizes = self._shared_bytes + dynamic_bytes, self._registers, self._version, window
                output.write(Heading(self._name, output.number, *shape, *sizes).text())
                recorders.append(Recorder(self._templates, writer, memory))

            try:
                run(prepare)
                recorders[0].finish()
            finally:
                for recorder in recorders:
                    recorder.close()
        return writer.lines

    def _exit_line(self, mask: int) -> bytes:
        return b"".join(line(self._templates.end + INSTRUCTION_BYTES, Spelling(("EXIT",)), mask))


def _has_groups(spellings: list[Spelling]) -> bool:
    return any(each.words[0] == "LDGDEPBAR" for each in spellings)


def _obstacle(version: int, spellings: list[Spelling], safe: list[Spelling]) -> str | None:
    """Why Accel-Sim may not run the trace."""
    advice = "with --nearest-opcodes it gets a trace that it can run"
    if version not in VERSIONS:
        known = ", ".join(f"sm_{each}" for each in VERSIONS)
        return f"Accel-Sim has tables for {known}, and none for sm_{version}; {advice}"
    awkward = sorted({".".join(own.words) for own, other in zip(spellings, safe) if own != other})
    return f"Accel-Sim may stop at {', '.join(awkward)}; {advice}" if awkward else None
