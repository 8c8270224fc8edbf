"""Times lifted cubins against the same algorithms on Intel's OpenCL CPU runtime.

Run it as `uv run python bench/run_time.py`.
"""

import statistics
import sys
from dataclasses import dataclass

import numpy as np

import warplift
from bench.further_workloads import EVERY
from bench.intel import measure_intel
from bench.timing import (
    ROUNDS,
    Measurement,
    cubin_of,
    in_turns,
    measure_warplift,
    parse_options,
    print_head,
    print_row,
)
from bench.workloads import Shape

COLUMNS = (
    "Kernel",
    "Block",
    "Intel ms",
    "Unchecked ms",
    "Checked ms",
    "Unchecked / Intel",
    "Checked / Intel",
    "Compile s",
)


@dataclass(frozen=True)
class Comparison:
    name: str
    block: Shape
    intel: Measurement
    unchecked: Measurement
    checked: Measurement

    @property
    def sides(self) -> dict[str, Measurement]:
        return {"Intel": self.intel, "unchecked": self.unchecked, "checked": self.checked}

    @property
    def figures(self) -> list[float]:
        """The numeric columns of the table."""
        intel, unchecked, checked = (1e3 * side.best_seconds for side in self.sides.values())
        ratios = [unchecked / intel, checked / intel]
        return [intel, unchecked, checked, *ratios, self.unchecked.compile_seconds]

    def cells(self) -> tuple[str, ...]:
        return self.name, "{}×{}".format(*self.block), *(f"{x:.2f}" for x in self.figures)

    def mismatches(self) -> list[str]:
        wrong = ((label, side.mismatch) for label, side in self.sides.items() if side.mismatch)
        return [f"{self.name}, {label}: {mismatch}" for label, mismatch in wrong]


def compare(name: str, arch: int, repeat: int, rounds: int = ROUNDS) -> Comparison:
    kernel = warplift.load(cubin_of(name, arch))[name]
    work = EVERY[name](np.random.default_rng(0))
    sides = in_turns(
        lambda: measure_intel(name, work, repeat),
        lambda: measure_warplift(kernel, work, repeat, checked=False),
        lambda: measure_warplift(kernel, work, repeat, checked=True),
        rounds=rounds,
    )
    return Comparison(name, work.block, *sides)


def main() -> int:
    options = parse_options(__doc__, EVERY)
    print_head(options.arch, options.repeat, 2, *COLUMNS)
    rows = []
    for name in options.names:
        row = compare(name, options.arch, options.repeat)
        print_row(*row.cells())
        rows.append(row)

    *timing_columns, _compile_column = zip(*(row.figures for row in rows))
    means = (f"{statistics.geometric_mean(column):.2f}" for column in timing_columns)
    print_row("**Geometric mean**", "", *means, "")

    mismatches = [mismatch for row in rows for mismatch in row.mismatches()]
    for mismatch in mismatches:
        print(mismatch, file=sys.stderr)
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
