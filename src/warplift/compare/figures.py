"""The metrics, or figures, that are compared. docs/compare.md defines each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from warplift.binary.cubin import INSTRUCTION_BYTES
from warplift.compare.builds import Build
from warplift.compare.occupancy import Occupancy
from warplift.instrument.probes import CATEGORIES, Category, Instruction
from warplift.runtime.cpu.counters import Counts
from warplift.targets.cpu.abi import LANES
from warplift.targets.preparation import frame_bytes

Number = int | float | None  # None if there was no run, or nothing to take a share of
_REGISTER_BANKS, _PORTS_PER_BANK = 2, 2


class Figure(NamedTuple):
    key: str
    title: str
    form: Literal["count", "mean", "share"] = "count"
    modelled: tuple[str, ...] = ()  # the levels at which it rests on a model

    def show(self, number: Number) -> str:
        if number is None:
            return "-"
        return format(number, {"count": ",", "mean": ",.2f", "share": ".1%"}[self.form])


_PTX, _BOTH = ("ptx",), ("ptx", "sass")
GROUPS: dict[str, tuple[Figure, ...]] = {
    "Main figures": (
        Figure("warp_instructions", "Warp instructions"),
        Figure("static_instructions", "Static instructions"),
        Figure("registers", "Registers"),
        Figure("simd_utilization", "SIMD utilisation", "share"),
        Figure("taken_branches", "Taken branches"),
        Figure("sectors_per_request", "Sectors per request", "mean"),
    ),
    "Instructions": (
        Figure("instructions_per_warp", "Instructions per warp", "mean"),
        Figure("thread_instructions", "Thread instructions"),
        Figure("instructions_per_thread", "Instructions per thread", "mean"),
        Figure("uniform_instructions", "On the uniform datapath"),
        Figure("code_bytes", "Code bytes", modelled=_PTX),
        Figure("executed_code_bytes", "Code bytes that ran", modelled=_PTX),
    ),
    "Occupancy": (
        Figure("occupancy", "Occupancy", "share", modelled=_PTX),
        Figure("resident_blocks", "Blocks per multiprocessor", modelled=_PTX),
    ),
    "Stalls in the control bits": (
        Figure("static_stall_cycles", "Static stall cycles"),
        Figure("stall_cycles", "Stall cycles that ran"),
        Figure("stall_cycles_per_instruction", "Per warp instruction", "mean"),
    ),
    "Control": (
        Figure("enabled_utilization", "Utilisation after guards", "share"),
        Figure("branches", "Branches"),
        Figure("divergent_branches", "Divergent branches"),
    ),
    "Registers": (
        Figure("spill_bytes", "Spill and refill bytes"),
        Figure("spill_instructions", "Spills and refills that ran"),
        Figure("median_reuse_distance", "Median reuse distance"),
        Figure("mean_reuse_distance", "Mean reuse distance", "mean"),
        Figure("register_bank_conflicts", "Register-bank conflicts", modelled=_BOTH),
        Figure("distinct_values", "Distinct values", "share"),
        Figure("uniform_results", "Results alike in all lanes", "share"),
    ),
    "Memory": (
        Figure("global_requests", "Global requests"),
        Figure("sectors", "Global sectors"),
        Figure("shared_requests", "Shared requests"),
        Figure("shared_bank_conflicts", "Shared bank conflicts"),
        Figure("bulk_bytes", "Bulk-copy bytes"),
        Figure("warpgroup_bytes", "Shared bytes read by wgmma"),
        Figure("global_footprint", "Global bytes touched"),
        Figure("shared_footprint", "Shared bytes touched"),
        Figure("local_footprint", "Local bytes touched"),
        Figure("constant_footprint", "Constant bytes touched"),
        Figure("shared_bytes", "Shared bytes declared"),
        Figure("local_bytes", "Stack bytes"),
    ),
}
FIGURES = {figure.key: figure for group in GROUPS.values() for figure in group}


def ratio(part: Number, whole: Number) -> float | None:
    return part / whole if part is not None and whole else None


def has_bank_conflict(row: Instruction) -> bool:
    in_banks = Counter(register % _REGISTER_BANKS for register in row.fetches)
    return max(in_banks.values(), default=0) > _PORTS_PER_BANK


def mix(rows: Sequence[Instruction], counts: Counts | None = None) -> dict[Category, int]:
    """The number of instructions in each category: static, or dynamic if given `counts`."""
    totals = dict.fromkeys(CATEGORIES, 0)
    for row, times in zip(rows, counts.tallies["issued"].tolist() if counts else [1] * len(rows)):
        totals[row.category] += times
    return totals


def measure(build: Build, counts: Counts | None, occupancy: Occupancy | None) -> dict[str, Number]:
    found = _static(build) | (_dynamic(build.probed.instructions, counts) if counts else {})
    if occupancy:
        found |= {"occupancy": occupancy.share, "resident_blocks": occupancy.blocks}
    return {key: found.get(key) for key in FIGURES}


def _stall_cycles(rows: Sequence[Instruction], times: Sequence[int]) -> int | None:
    """None for PTX, and for a listing without its instructions' bits."""
    stalls = [row.stall * count for row, count in zip(rows, times) if row.stall is not None]
    return sum(stalls) if len(stalls) == len(rows) > 0 else None


def _static(build: Build) -> dict[str, Number]:
    module, facts = build.probed, build.unit.kernels[build.kernel.name]
    rows = module.instructions
    return {
        "static_instructions": len(rows),
        "code_bytes": INSTRUCTION_BYTES * len(rows),
        "registers": build.registers,
        "spill_bytes": sum(row.spilled_bytes for row in rows),
        "shared_bytes": build.shared_bytes,
        "local_bytes": frame_bytes(module.kernel)
        if facts.local_bytes is None
        else facts.local_bytes,
        "static_stall_cycles": _stall_cycles(rows, [1] * len(rows)),
    }


def _dynamic(rows: Sequence[Instruction], counts: Counts) -> dict[str, Number]:
    def total(name: str, among: list[bool] | slice = slice(None)) -> int:
        return int(counts.tallies[name][among].sum())

    issued, lanes = total("issued"), total("active_lanes")
    branches, reuses = [row.branches for row in rows], np.cumsum(counts.distances)
    median = int(np.searchsorted(2 * reuses, reuses[-1])) if reuses[-1] else None
    stalls = _stall_cycles(rows, counts.tallies["issued"].tolist())
    return {
        "stall_cycles": stalls,
        "stall_cycles_per_instruction": ratio(stalls, issued),
        "warp_instructions": issued,
        "instructions_per_warp": issued / counts.warps,
        "thread_instructions": lanes,
        "instructions_per_thread": lanes / counts.threads,
        "uniform_instructions": mix(rows, counts)["uniform"],
        "executed_code_bytes": INSTRUCTION_BYTES * int(np.count_nonzero(counts.tallies["issued"])),
        "simd_utilization": ratio(lanes, LANES * issued),
        "enabled_utilization": ratio(total("enabled_lanes"), LANES * issued),
        "branches": total("issued", branches),
        "taken_branches": total("any_enabled", branches),
        "divergent_branches": total("divided", branches),
        "spill_instructions": total("issued", [row.spilled_bytes > 0 for row in rows]),
        "median_reuse_distance": median,
        "mean_reuse_distance": ratio(counts.distance_sum, int(reuses[-1])),
        "register_bank_conflicts": total("issued", list(map(has_bank_conflict, rows))),
        "distinct_values": ratio(total("distinct_results"), total("result_lanes")),
        "uniform_results": ratio(total("uniform_results"), total("results")),
        "global_requests": total("global_requests"),
        "sectors": total("sectors"),
        "sectors_per_request": ratio(total("sectors"), total("global_requests")),
        "shared_requests": total("shared_requests"),
        "shared_bank_conflicts": total("shared_conflicts"),
        "bulk_bytes": total("moved_bytes", [row.category != "tensor" for row in rows]),
        "warpgroup_bytes": total("moved_bytes", [row.category == "tensor" for row in rows]),
        **{f"{space}_footprint": size for space, size in counts.footprint.items()},
    }


def by_instruction(rows: Sequence[Instruction], counts: Counts) -> list[dict[str, int]]:
    """The counts that make up the figures, for each instruction."""
    return [
        {
            "warp_instructions": int(tally["issued"]),
            "thread_instructions": int(tally["active_lanes"]),
            "enabled_thread_instructions": int(tally["enabled_lanes"]),
            "taken_branches": int(tally["any_enabled"]) * row.branches,
            "divergent_branches": int(tally["divided"]) * row.branches,
            "register_bank_conflicts": int(tally["issued"]) * has_bank_conflict(row),
            "values": int(tally["result_lanes"]),
            "distinct_values": int(tally["distinct_results"]),
            "global_requests": int(tally["global_requests"]),
            "sectors": int(tally["sectors"]),
            "shared_requests": int(tally["shared_requests"]),
            "shared_bank_conflicts": int(tally["shared_conflicts"]),
            "moved_bytes": int(tally["moved_bytes"]),
            **({} if row.stall is None else {"stall_cycles": int(tally["issued"]) * row.stall}),
        }
        for row, tally in zip(rows, counts.tallies)
    ]
