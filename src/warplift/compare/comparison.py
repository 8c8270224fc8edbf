"""Measures two builds side by side. The table, the JSON and the page all show what this finds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from warplift.compare import figures, sources
from warplift.compare.builds import Build
from warplift.compare.figures import FIGURES, GROUPS, Figure, Number, ratio
from warplift.compare.harness import Call, Harness, Run
from warplift.compare.occupancy import Occupancy, gpu_for
from warplift.compare.outputs import Difference, Tolerance, differences
from warplift.instrument.probes import CATEGORIES

EXACT = Tolerance()
_LIMITER = Figure("occupancy_limiter", "Limited by")


@dataclass(eq=False)
class Side:
    """One of the two builds, with the results of its run."""

    key: str  # in the JSON
    title: str
    build: Build
    run: Run
    occupancy: Occupancy | None  # if the shape of a block is known

    @cached_property
    def figures(self) -> dict[str, Number]:
        return figures.measure(self.build, self.run.counts, self.occupancy)

    @cached_property
    def lines(self) -> dict[str, dict[str, int]]:
        return sources.by_line(self.build.probed.instructions, self.run.counts)

    def as_json(self) -> dict[str, Any]:
        build, rows, counts = self.build, self.build.probed.instructions, self.run.counts
        counted = zip(rows, figures.by_instruction(rows, counts)) if counts else ()
        listing = [
            {"place": row.location.place, "text": row.location.text, "class": row.category}
            | {"source": row.location.source or None, "stall": row.stall, **own}
            for row, own in counted
        ]
        return {
            "file": build.file,
            "unit": build.unit.name,
            "kernel": build.kernel.name,
            "level": build.level,
            "arch": build.kernel.arch,
            "assembled": build.source is not None,
            "fault": self.run.fault,
            **self.figures,
            "occupancy_limiter": self.occupancy and self.occupancy.limiter,
            "block_limits": self.occupancy and self.occupancy.limits,
            "modelled": [key for key, figure in FIGURES.items() if build.level in figure.modelled],
            "static_mix": figures.mix(rows),
            "mix": figures.mix(rows, counts) if counts else None,
            "instructions": listing if counts else None,
            "lines": self.lines,
        }


@dataclass
class Row:
    figure: Figure
    numbers: tuple[Number, Number]
    modelled: bool = False
    words: tuple[str, str] | None = None  # in place of numbers
    remark: str = ""

    @property
    def texts(self) -> tuple[str, ...]:
        return self.words or tuple(map(self.figure.show, self.numbers))

    @property
    def ratio(self) -> float | None:
        """The second build's over the first's."""
        return ratio(self.numbers[1], self.numbers[0])


class Comparison:
    def __init__(
        self, builds: tuple[Build, Build], call: Call | None = None, tolerance: Tolerance = EXACT
    ) -> None:
        self.tolerance = tolerance
        modules = [build.probed for build in builds]  # a refusal comes before any run
        self.harness = Harness(builds, call) if call else None
        runs = [self.harness.run(*each) if self.harness else Run() for each in zip(builds, modules)]
        levels = [build.level for build in builds]
        keys = levels if levels[0] != levels[1] else ["first", "second"]
        occupancies = map(self._occupancy, builds, builds[::-1])
        self.sides = list(map(Side, keys, _titles(*builds), builds, runs, occupancies))
        self.title = " against ".join(dict.fromkeys(build.kernel.demangled for build in builds))
        self.footnote = (
            f"A ratio is {self.sides[1].title} over {self.sides[0].title}."
            " * rests on a model, not on anything that the code records."
        )
        first, second = (run.outputs for run in runs)
        self.differences = differences(first, second, tolerance) if first and second else []

    def _occupancy(self, build: Build, other: Build) -> Occupancy | None:
        launch = self.harness and self.harness.launch
        block, dynamic = (launch.block, launch.shared_bytes) if launch else (build.kernel.block, 0)
        return block and Occupancy.of(build, gpu_for(build, other), block, dynamic)

    @property
    def ratios(self) -> dict[str, float | None]:
        """The second build's figures over the first's."""
        return {key: self.row(key).ratio for key in FIGURES}

    @property
    def faulted(self) -> bool:
        return any(side.run.fault for side in self.sides)

    @property
    def outputs_match(self) -> bool | None:
        return not self.faulted and not self.differences if self.harness else None

    def row(self, key: str) -> Row:
        (first, second), figure = self.sides, FIGURES[key]
        modelled = any(side.build.level in figure.modelled for side in self.sides)
        return Row(figure, (first.figures[key], second.figures[key]), modelled)

    def groups(self) -> Iterator[tuple[str, list[Row]]]:
        """The figures that were measured, and then the mix."""
        for title, group in GROUPS.items():
            rows = [self.row(figure.key) for figure in group]
            if rows := [row for row in rows if row.numbers != (None, None)]:
                yield title, rows + [self._limiters()] * (title == "Occupancy")
        yield self.mix()

    def _limiters(self) -> Row:
        first, second = (side.occupancy.limiter if side.occupancy else "-" for side in self.sides)
        return Row(_LIMITER, (None, None), self.row("occupancy").modelled, (first, second))

    @cached_property
    def source_texts(self) -> dict[str, str]:
        """By their places, such as saxpy.cu:3, for the lines whose files can be read."""
        places = sources.in_order({place for side in self.sides for place in side.lines})
        return sources.texts(places, [side.build for side in self.sides if side.lines])

    def lines(self) -> tuple[str, list[Row]]:
        """The instructions of each source line: dynamic if both builds ran, else static."""
        key = f"{'warp' if self._both_ran else 'static'}_instructions"
        rows = []
        for place in sources.in_order({place for side in self.sides for place in side.lines}):
            first, second = (
                side.lines.get(place, {}).get(key, 0) if side.lines else None for side in self.sides
            )
            text = self.source_texts.get(place, "")
            rows.append(Row(Figure(place, place), (first, second), remark=text))
        return f"{FIGURES[key].title} by line", rows

    @property
    def _both_ran(self) -> bool:
        return all(side.run.counts for side in self.sides)

    def mix(self) -> tuple[str, list[Row]]:
        """The instruction mix: dynamic if both builds ran, else static."""
        ran = self._both_ran
        first, second = (
            figures.mix(side.build.probed.instructions, side.run.counts if ran else None)
            for side in self.sides
        )
        rows = [Row(Figure(name, name), (first[name], second[name])) for name in CATEGORIES]
        title = f"{'Warp' if ran else 'Static'} instructions by class"
        return title, [row for row in rows if any(row.numbers)]

    def verdict(self) -> list[str]:
        """A sentence on the outputs, and then its details."""
        if self.harness is None:
            return ["Static figures only: give --grid, --block and the arguments to run both."]
        if self.faulted:
            faults = [f"{side.title}: {side.run.fault}" for side in self.sides if side.run.fault]
            who = "Neither build ran" if len(faults) == 2 else "One build did not run"
            return [f"{who} to its end, so the outputs do not match.", *faults]
        if self.differences:
            titles = [side.title for side in self.sides]
            return ["Outputs differ.", *(found.describe(*titles) for found in self.differences)]
        outputs = [side.run.outputs for side in self.sides]
        if not any(each and (each.changed or each.printed) for each in outputs):
            return ["Outputs match, but neither build changed any array."]
        return ["Outputs match" + ("." if self.tolerance == EXACT else " within the tolerance.")]

    def as_json(self) -> dict[str, Any]:
        return {
            "kernel": self.sides[0].build.kernel.demangled,
            "sides": [side.key for side in self.sides],
            "outputs_match": self.outputs_match,
            "tolerance": self.tolerance._asdict(),
            "differences": list(map(_difference_as_json, self.differences)),
            "ratios": self.ratios,
            "source": self.source_texts,
            **{side.key: side.as_json() for side in self.sides},
        }


def _titles(first: Build, second: Build) -> tuple[str, str]:
    """Labels for the builds: the first of level, architecture and file that differs."""
    choices = (
        (first.level.upper(), second.level.upper()),
        (first.kernel.arch, second.kernel.arch),
        (Path(first.file).name, Path(second.file).name),
    )
    return next((pair for pair in choices if pair[0] != pair[1]), ("first", "second"))


def _difference_as_json(difference: Difference) -> dict[str, Any]:
    def plain(value: Any) -> object:
        """JSON has no NaN, infinity or complex number, so those are text."""
        item = value.item() if isinstance(value, np.generic) else value
        fits = isinstance(item, int | str | None) or (type(item) is float and math.isfinite(item))
        return item if fits else str(value)

    return asdict(difference) | {"values": list(map(plain, difference.values))}
