"""A comparison as text for a terminal."""

import heapq
from collections.abc import Iterator

from warplift.compare.comparison import Comparison, Row

_MOST_LINES, _MOST_COLUMNS = 12, 60  # of source


def show_ratio(row: Row) -> str:
    if (ratio := row.ratio) is None:
        return "-"
    return format(ratio, ".1g" if 0 < ratio < 0.01 else ".2f")


def as_table(comparison: Comparison) -> str:
    first, second = comparison.sides
    lines = [comparison.title]
    width = max(len(first.title), len(second.title)) + 1
    lines += [f"  {side.title + ':':{width}} {side.build}" for side in comparison.sides]

    cells: list[tuple[list[str], str]] = []
    for title, rows in [*comparison.groups(), *_busiest_lines(comparison)]:
        headings = [] if cells else [first.title, second.title, "ratio"]
        cells += [([""], ""), ([title, *headings], "")]
        for row in rows:
            label = f"  {row.figure.title}{' *' * row.modelled}"
            cells.append(([label, *row.texts, show_ratio(row)], _cut(row.remark.strip())))
    widths = [max(len(line[n]) for line, _ in cells if len(line) > 1) for n in range(4)]
    for (label, *numbers), remark in cells:
        columns = (number.rjust(width + 3) for number, width in zip(numbers, widths[1:]))
        lines.append(f"{label.ljust(widths[0])}{''.join(columns)}   {remark}".rstrip())

    lines += ["", comparison.footnote, ""]
    sentence, *details = comparison.verdict()
    return "\n".join([*lines, sentence, *(f"  {detail}" for detail in details)])


def _busiest_lines(comparison: Comparison) -> Iterator[tuple[str, list[Row]]]:
    title, rows = comparison.lines()
    busiest = heapq.nlargest(_MOST_LINES, rows, key=lambda row: max(n or 0 for n in row.numbers))
    if len(rows) > _MOST_LINES:
        title += f": the {_MOST_LINES} busiest of {len(rows):,}"
    if rows:
        yield title, [row for row in rows if row in busiest]


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_COLUMNS else f"{text[: _MOST_COLUMNS - 3]}..."
