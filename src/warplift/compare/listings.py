"""The code of a build, line by line, with how often each line ran."""

from collections.abc import Iterator
from typing import NamedTuple

from warplift.compare.comparison import Comparison, Side
from warplift.compare.figures import by_instruction
from warplift.instrument.probes import Instruction, ProbedModule
from warplift.ir.copy import copy_module
from warplift.ir.core import TRUE, Location, Module, Value
from warplift.ir.ops import ISSUED
from warplift.ir.text import show
from warplift.ir.types import VOID


class Line(NamedTuple):
    text: str
    location: Location | None = None  # its own, or that which it was lifted from; None for a label
    times: int | None = None  # that a warp ran it
    remarks: tuple[str, ...] = ()  # on what costs more there than it need
    details: str = ""


def code_lines(side: Side) -> Iterator[Line]:
    rows, counts = side.build.probed.instructions, side.run.counts
    source = ""
    for row, own in zip(rows, by_instruction(rows, counts) if counts else [None] * len(rows)):
        yield from (Line(f"{label}:") for label in row.labels)
        if row.location.source not in (source, ""):
            yield Line(f"// {(source := row.location.source)}")
        remarks = ("spill",) * bool(row.spilled_bytes)
        known = [row.category, *[f"stall: {row.stall}"] * (row.stall is not None)]
        if own is None:
            yield Line(row.location.text, row.location, None, remarks, "\n".join(known))
            continue
        details = [f"{key.replace('_', ' ')}: {number:,}" for key, number in own.items() if number]
        count, details = own["warp_instructions"], [*known, *details]
        remarks += tuple(_remarks(own))
        yield Line(row.location.text, row.location, count, remarks, "\n".join(details))


def _remarks(own: dict[str, int]) -> Iterator[str]:
    if own["divergent_branches"]:
        yield f"{own['divergent_branches']:,} divergent"
    if own["global_requests"]:
        yield f"{own['sectors'] / own['global_requests']:.3g} sectors"
    if own["shared_bank_conflicts"]:
        yield f"{own['shared_bank_conflicts'] / own['shared_requests']:.3g} conflicts"


def typed_lines(comparison: Comparison, side: Side) -> Iterator[Line]:
    """The typed IR with its counts. Passes move code, so it is counted in a run of its own."""
    module = side.build.typed
    blocks = [block for function in module.functions for block in function.blocks]
    times: list[int | None] = [None] * len(blocks)
    if comparison.harness and side.run.counts:
        if counts := comparison.harness.run(side.build, _probe_blocks(module)).counts:
            times = counts.tallies["issued"].tolist()
    values = ((value, n) for block, n in zip(blocks, times) for value in block.phis + block.body)
    for text in show(module, sources=False).splitlines():
        if text.startswith(" "):
            value, count = next(values)
            location = value.location or Location(0, "")
            yield Line(text.strip(), location, count, details=location.text)
        else:
            yield Line(text.partition(" data ")[0] if text.startswith("global") else text)


def _probe_blocks(original: Module) -> ProbedModule:
    module = ProbedModule(**vars(copy_module(original)))
    for function in module.functions:
        for block in function.blocks:
            probe = Value(ISSUED, VOID, (TRUE,), len(module.instructions))
            probe.block = block
            block.body.insert(0, probe)
            module.instructions.append(Instruction(Location(0, ""), "other"))
    return module
