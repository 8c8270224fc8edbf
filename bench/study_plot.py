"""The study's plots, as SVG."""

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
    """A row for each figure, and a dot for each kernel and architecture."""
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
    return picture(bottom + 30, [*labels, *axes(bottom), "".join(dots)])


def cycles_plot(kernels: dict[str, list[tuple[float, float]]], archs: Sequence[str]) -> str:
    """A row for each kernel. On each architecture it has a ratio of cycles and of instructions."""
    step, one, per_doubling = 20, 400, 170
    bottom = TOP + step * len(kernels)
    parts = [text(16, 18, "Machine code over PTX", "group")]
    for x, words in ((300, "● simulated cycles"), (440, "○ warp instructions")):
        parts.append(text(x, 18, words))
    for number, (arch, colour) in enumerate(zip(archs, COLOURS)):
        parts.append(
            f'<rect x="{620 + 90 * number}" y="13" width="10" height="10" fill="{colour}"/>'
        )
        parts.append(text(636 + 90 * number, 18, arch))
    for ratio in (0.5, 0.7, 1, 1.5, 2, 3, 4, 6):
        x, colour = one + per_doubling * math.log2(ratio), "#626c7d" if ratio == 1 else "#dfe3e9"
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="{colour}"/>')
        parts += [text(x, y, f"{ratio:g}", "tick") for y in (TOP - 10, bottom + 12)]
    for row, (name, pairs) in enumerate(kernels.items()):
        parts.append(text(28, middle := TOP + step * (row + 0.5), name))
        for lane, (pair, colour) in enumerate(zip(pairs, COLOURS)):
            y, (timed, counted) = (
                middle + 8 * lane - 4,
                (one + per_doubling * math.log2(r) for r in pair),
            )
            parts.append(
                f'<g stroke="{colour}"><path d="M{timed:.1f} {y}H{counted:.1f}" opacity=".35"/>'
                f'<circle cx="{counted:.1f}" cy="{y}" r="3" fill="#fff"/>'
                f'<circle cx="{timed:.1f}" cy="{y}" r="3.5" fill="{colour}" style="opacity:1"/></g>'
            )
    return picture(bottom + 30, parts)


def picture(height: int, parts: list[str]) -> str:
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
        *parts, "</svg>\n",
    ])  # fmt: skip
