"""The study's plot, as SVG: a row for each figure, and a dot for each kernel and architecture."""

import math
from collections.abc import Sequence
from itertools import groupby

Row = tuple[str, str, list[tuple[str, float | None]]]  # a figure, its verdict, and its ratios

COLOURS = ("#3b74c9", "#e08a1e", "#1e9e74")
WIDTH, STEP, TOP = 900, 24, 56
CENTRE, PER_DOUBLING, DOUBLINGS = 560, 58, 4
EDGE = PER_DOUBLING * DOUBLINGS + 50  # where the ratios 0 and infinity go
STYLE = (
    "text{font:13px sans-serif;fill:#1b2230;dominant-baseline:central}"
    ".tick{text-anchor:middle;fill:#626c7d}.group{font-weight:bold}circle{opacity:.5}"
)


def position(ratio: float) -> float:
    if ratio in (0, math.inf):
        return CENTRE + (EDGE if ratio else -EDGE)
    return CENTRE + PER_DOUBLING * min(max(math.log2(ratio), -DOUBLINGS), DOUBLINGS)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{words}</text>'


def axes(bottom: int) -> list[str]:
    ticks = {0.0: "0", 1.0: "1", math.inf: "∞"}
    for doublings in range(1, DOUBLINGS + 1):
        times, last = 1 << doublings, doublings == DOUBLINGS
        ticks |= {times: f"{'≥' * last}{times}", 1 / times: f"{'≤' * last}1/{times}"}
    parts = []
    for ratio, label in ticks.items():
        x, colour = position(ratio), "#626c7d" if ratio == 1 else "#dfe3e9"
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="{colour}"/>')
        parts += [text(x, y, label, "tick") for y in (TOP - 10, bottom + 12)]
    return parts


def strip_plot(rows: Sequence[Row], archs: Sequence[str]) -> str:
    labels, dots, y = [text(16, 18, "Machine code over PTX", "group")], [], TOP - STEP // 2
    for number, (arch, colour) in enumerate(zip(archs, COLOURS)):
        x = CENTRE - 130 + 100 * number
        labels += [f'<rect x="{x}" y="13" width="10" height="10" fill="{colour}"/>']
        labels += [text(x + 16, 18, arch)]
    for verdict, group in groupby(rows, key=lambda row: row[1]):
        labels.append(text(16, y := y + STEP, f"PTX predicts {verdict}", "group"))
        for title, _, ratios in group:
            labels.append(text(28, y := y + STEP, title))
            labels.append(f'<path d="M{CENTRE - EDGE} {y}h{2 * EDGE}" stroke="#eef0f3"/>')
            for arch, ratio in ratios:
                if ratio is not None:
                    lane = archs.index(arch)
                    place = f'cx="{position(ratio):.1f}" cy="{y + 6 * (lane - 1)}"'
                    dots.append(f'<circle {place} r="3" fill="{COLOURS[lane]}"/>')
    bottom = y + STEP // 2
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
        *labels, *axes(bottom), "".join(dots), "</svg>\n",
    ])  # fmt: skip
