"""A comparison as one HTML page, which has no script and fetches nothing.

Whatever comes from a file or the command line goes through `_element`, which escapes it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files
from string import Template

from warplift.compare import charts
from warplift.compare.comparison import Comparison, Row, Side
from warplift.compare.figures import GROUPS, Figure, ratio
from warplift.compare.listings import Line, code_lines, typed_lines
from warplift.compare.table import show_ratio

_SHADES = 8
_CHARTED = (
    "warp_instructions", "static_instructions", "executed_code_bytes", "registers",
    "simd_utilization", "taken_branches", "divergent_branches", "median_reuse_distance",
    "register_bank_conflicts", "distinct_values", "sectors_per_request", "shared_bank_conflicts",
    "shared_bytes", "local_bytes", "occupancy",
)  # fmt: skip
_BY_LINE = {
    "stall_cycles": "stall cycles", "divergent_branches": "divergent", "sectors": "sectors",
    "shared_bank_conflicts": "conflicts",
}  # fmt: skip
_DISTANCES = {"1": 1, "2": 2, "3–4": 4, "5–8": 8, "9–16": 16, "17–32": 32, "33–64": 64}


class _Markup(str):
    """Text that is HTML already."""


def _join(parts: Iterable[str]) -> _Markup:
    return _Markup("".join(part if isinstance(part, _Markup) else escape(part) for part in parts))


def _element(tag: str, style: str, *parts: str, **attributes: str) -> _Markup:
    named = {"class": style, **attributes}
    opening = "".join(f' {name}="{escape(text)}"' for name, text in named.items() if text)
    return _Markup(f"<{tag}{opening}>{_join(parts)}</{tag}>")


def as_page(comparison: Comparison) -> str:
    first, second = comparison.sides
    sentence, *details = comparison.verdict()
    mood = {True: "good", False: "bad", None: "neutral"}[comparison.outputs_match]
    parts: dict[str, Iterable[str]] = {
        "kernel": [comparison.title],
        "versus": [f"{first.title} against {second.title}"],
        "builds": [
            _element("li", "", _key(side, style), f" {side.build}")
            for side, style in zip(comparison.sides, ("first", "second"))
        ],
        "verdict": [
            _element("div", f"verdict {mood}", _element("b", "", sentence), *_paragraphs(details))
        ],
        "cards": _cards(comparison),
        "charts": _charts(comparison),
        "source": _source(comparison),
        "listings": _listings(comparison),
        "tables": [_table(comparison, title, rows) for title, rows in comparison.groups()],
        "note": [comparison.footnote],
        "style": [_Markup(_resource("page.css"))],
    }
    return Template(_resource("page.html")).substitute({k: _join(v) for k, v in parts.items()})


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _paragraphs(texts: Iterable[str]) -> list[_Markup]:
    return [_element("p", "", text) for text in texts]


def _key(side: Side, style: str) -> _Markup:
    return _element("span", f"key {style}", side.title)


def _cards(comparison: Comparison) -> Iterator[_Markup]:
    for figure in GROUPS["Main figures"]:
        row = comparison.row(figure.key)
        if row.numbers != (None, None):
            yield _element(
                "div", "card",
                _element("h3", "", figure.title),
                _element("div", "ratio", show_ratio(row), "×" * (row.ratio is not None)),
                _element("div", "faint", " → ".join(map(figure.show, row.numbers))),
            )  # fmt: skip


def _charts(comparison: Comparison) -> Iterator[_Markup]:
    first, second = comparison.sides
    legend = _key(first, "first"), _key(second, "second")

    def chart(title: str, svg: str) -> _Markup:
        caption = _element("figcaption", "", _element("h3", "", title), *legend)
        return _element("figure", "card", caption, _Markup(svg))

    rows = [row for row in map(comparison.row, _CHARTED) if row.ratio is not None]
    yield chart(f"{second.title} over {first.title}", charts.ratios(rows))
    title, rows = comparison.mix()
    yield chart(title, charts.paired_bars(title, rows))
    if first.run.counts and second.run.counts:
        title = "Register reuses by distance"
        yield chart(title, charts.paired_bars(title, list(_reuses(comparison))))


def _reuses(comparison: Comparison) -> Iterator[Row]:
    first, second = (side.run.counts.distances for side in comparison.sides if side.run.counts)
    start = 0
    for label, last in (_DISTANCES | {"more": len(first)}).items():
        a, b = (
            ratio(int(each[start : last + 1].sum()), int(each.sum())) for each in (first, second)
        )
        yield Row(Figure(label, label, "share"), (a, b))
        start = last + 1


def _table(comparison: Comparison, title: str, rows: list[Row]) -> _Markup:
    def line(tag: str, *cells: str) -> _Markup:
        return _element("tr", "", *(_element(tag, "", cell) for cell in cells))

    lines = [line("th", title, *(side.title for side in comparison.sides), "ratio")]
    for row in rows:
        label = row.figure.title + " *" * row.modelled
        lines.append(line("td", label, *row.texts, show_ratio(row)))
    return _element("div", "card", _element("table", "", *lines))


def _source(comparison: Comparison) -> Iterator[_Markup]:
    """The lines that have instructions, shaded by the second build's if it has any."""
    title, rows = comparison.lines()
    if not rows:
        return
    summed = [
        (side, key, heading)
        for side in comparison.sides
        for key, heading in _BY_LINE.items()
        if any(own.get(key) for own in side.lines.values())
    ]
    headings = [side.title for side in comparison.sides]
    headings += ["ratio", *(f"{side.title} {heading}" for side, _, heading in summed)]
    heats = [row.numbers[row.numbers[1] is not None] or 0 for row in rows]
    scale = min(filter(None, heats), default=1), max(heats)
    lines = [_element("tr", "label", *(_element("td", "count", text) for text in [*headings, ""]))]
    for row, heat in zip(rows, heats):
        sums = (side.lines.get(row.figure.key, {}).get(key) for side, key, _ in summed)
        numbers = *row.texts, show_ratio(row), *(f"{n:,}" if n else "" for n in sums)
        cells = [_element("td", "count", number) for number in numbers]
        cells += [_element("td", "place", row.figure.title), _element("td", "", row.remark)]
        lines.append(_element("tr", _shade(heat, *scale), *cells))
    yield _element("h2", "", "The source")
    yield _element("p", "faint", f"{title}, and their other counts.")
    code = _element("div", "code", _element("table", "", *lines), tabindex="0")
    yield _element("div", "listings", _element("section", "card", code))


def _listings(comparison: Comparison) -> Iterator[_Markup]:
    """Each line of IR links to the instruction that it was lifted from."""
    first, second = comparison.sides
    lifted = first if (first.build.level, second.build.level) == ("sass", "ptx") else second
    panes = {side: list(code_lines(side)) for side in comparison.sides}
    typed = list(typed_lines(comparison, lifted))
    ran = [line.times for lines in (*panes.values(), typed) for line in lines if line.times]
    scale = min(ran, default=1), max(ran, default=1)

    def pane(heading: str, rows: Iterable[_Markup]) -> _Markup:
        code = _element("div", "code", _element("table", "", *rows), tabindex="0")
        return _element("section", "card", _element("h3", "", heading), code)

    for (side, lines), style in zip(panes.items(), ("first", "second")):
        prefix = "i" * (side is lifted)
        rows = (_line(line, scale, name=prefix and f"{prefix}{n}") for n, line in enumerate(lines))
        yield pane(_key(side, style), rows)
    numbers = {_identity(line): n for n, line in enumerate(panes[lifted]) if line.location}
    links = (f"#i{numbers[key]}" if key in numbers else "" for key in map(_identity, typed))
    rows = (_line(line, scale, link=link) for line, link in zip(typed, links))
    yield pane(f"Typed IR, lifted from {lifted.title}", rows)


def _identity(line: Line) -> tuple[int, str] | None:
    return line.location and (line.location.address, line.location.text.replace(".reuse", ""))


def _shade(count: float | None, least: float, most: float) -> str:
    if not count:
        return "" if count is None else "idle"
    share = math.log(count / least) / math.log(most / least) if most > least else 0
    return f"heat{1 + round(share * (_SHADES - 1))}"


def _line(line: Line, scale: tuple[int, int], name: str = "", link: str = "") -> _Markup:
    if line.location is None:
        return _element("tr", "label", _element("td", "", line.text, colspan="3"))
    place = line.location.place.rpartition(":")[2] if line.location.text else ""
    return _Markup(
        _element(
            "tr", _shade(line.times, *scale),
            _element("td", "count", "" if line.times is None else f"{line.times:,}"),
            _element("td", "place", _element("a", "", place, href=link) if link else place),
            _element("td", "", line.text, *(_element("mark", "", text) for text in line.remarks)),
            id=name, title=line.details,
        ) + "\n"
    )  # fmt: skip
