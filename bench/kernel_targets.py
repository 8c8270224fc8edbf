"""The rows of `targets.py` on run time against Intel's, and a table and a plot of each kernel's."""

import argparse
import fnmatch
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from bench.further_workloads import EVERY, HELD_OUT
from bench.results import Result, at_most, table
from bench.run_time import COLUMNS, Comparison, compare
from warplift import cache


def measure(options: argparse.Namespace) -> list[Comparison]:
    with cache.turned_off():
        names = fnmatch.filter(EVERY, options.kernels)
        rows = [compare(name, options.arch, options.repeat, options.rounds) for name in names]
    if wrong := [mismatch for row in rows for mismatch in row.mismatches()]:
        sys.exit("\n".join(wrong))
    return rows


def summarise(rows: list[Comparison]) -> Iterator[Result]:
    """A slow kernel gets tuned for, and so leaves those held out. The worst is therefore of all."""

    def ratios(over: str, under: str) -> dict[str, float]:
        return {r.name: r.sides[over].best_seconds / r.sides[under].best_seconds for r in rows}

    unchecked, checking = ratios("unchecked", "Intel"), ratios("checked", "unchecked")
    title = "Run time against Intel's OpenCL runtime on the source"
    if fresh := [ratio for name, ratio in unchecked.items() if name in HELD_OUT]:
        yield at_most(f"{title}: {len(fresh)} kernels not tuned for", 0.9, geometric_mean(fresh))
    yield at_most(f"{title}: all {len(rows)}", 0.9, geometric_mean(unchecked.values()))
    worst = max(unchecked, key=unchecked.get)
    yield at_most("The same: the worst of them", 1.5, unchecked[worst], worst)
    yield at_most("The checked default, on top", 1.15, geometric_mean(checking.values()))


def details(rows: list[Comparison]) -> str:
    cells = ((*row.cells(), "no" if row.name in HELD_OUT else "yes") for row in rows)
    return table((*COLUMNS, "Tuned for"), *cells)


def plot(rows: list[Comparison], path: Path) -> None:
    rows = sorted(rows, key=lambda row: row.figures[3], reverse=True)
    figure = Figure((7.5, 0.22 * len(rows) + 1), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    for label, column, shift in (("unchecked", 3, 0.2), ("checked", 4, -0.2)):
        widths = [row.figures[column] - 1 for row in rows]
        axes.barh([place + shift for place in places], widths, 0.4, left=1, label=label)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xticks([1 / 8, 1 / 4, 1 / 2, 1, 2, 4], ["1/8", "1/4", "1/2", "1", "2", "4"])
    axes.set_yticks(places, [row.name for row in rows])
    axes.set_xlabel("Run time over that of Intel's OpenCL runtime; less is faster")
    axes.legend(loc="lower left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "warplift"}):
        figure.savefig(path, metadata={"Date": None})
