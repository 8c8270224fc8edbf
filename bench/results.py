"""A row of the table of speed targets, which `targets.py` prints."""

from typing import NamedTuple


class Result(NamedTuple):
    title: str
    target: str
    measured: str
    met: bool | None  # None if it could not be measured

    @property
    def verdict(self) -> str:
        return {True: "met", False: "**missed**", None: "not measured"}[self.met]


def _times(ratio: float, detail: str) -> str:
    return f"{ratio:.2f}×" + f" ({detail})" * bool(detail)


def at_most(title: str, limit: float, ratio: float, detail: str = "") -> Result:
    return Result(title, f"≤ {limit:g}×", _times(ratio, detail), ratio <= limit)


def at_least(title: str, limit: float, ratio: float, detail: str = "") -> Result:
    return Result(title, f"≥ {limit:g}×", _times(ratio, detail), ratio >= limit)


def missing(title: str, target: str, why: str) -> Result:
    """For a row whose input is not on this machine."""
    return Result(title, target, why, None)


def table(*rows: tuple[str, ...]) -> str:
    rule = ("---",) * len(rows[0])
    return "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], rule, *rows[1:]))
