"""Gathers the jobs' findings into report.md and recordings.npz."""

import subprocess
from collections import defaultdict

import numpy as np

from tests.support.toolchain import ROOT

MOST_ROWS = 120
SECTIONS = {
    "Unfinished": "",
    "Test kernels": (
        "Each launch of `tests/execution/` ran on `cpu`, as NVIDIA's own code, and recompiled. The"
        " columns count those with the very bits of `cpu`. The tests then judged the GPU's results."
    ),
    "Tests that differ": (
        "One that passes all the same has an order of threads, an address or an approximation in"
        " its results."
    ),
    "Not run": "Why some of the tests' launches were made only on `cpu`.",
    "Random programs": "Each must have the bits of `cpu`.",
    "Times": "The best of several launches, in µs.",
    "MUFU's tables": (
        "A row fits if some integers a, b and c give all its results, as a + b·x + c·Q(x) cut"
        " toward zero. `coefficients` has the least and the greatest a, then b and c, for each row."
    ),
    "MUFU's hashes": "Of the results for all inputs in order: FNV-1a by words, in runs of 4,096.",
    "Approximate instructions": "",
    "NaNs": "",
    "Tensor cores": "The recordings are the registers of each thread.",
    "Textures": "",
    "Tensor maps": "The bits in which the driver's map differs from warplift's, by byte.",
}


def _table(rows):
    def line(cells):
        return "| " + " | ".join(" ".join(str(x).replace("|", "/").split()) for x in cells) + " |\n"

    columns = list(dict.fromkeys(name for row in rows for name in row))
    text = line(name.replace("_", " ") for name in columns) + line(["---"] * len(columns))
    text += "".join(line(row.get(name, "") for name in columns) for row in rows[:MOST_ROWS])
    return text + f"\nAnd {len(rows) - MOST_ROWS} more.\n" * (len(rows) > MOST_ROWS)


def _totals(rows):
    """A row for each file, from one for each test."""
    files = defaultdict(lambda: defaultdict(int))
    for row in rows:
        for name, count in row.items():
            if isinstance(count, int):
                files[row["test"].partition("::")[0]][name] += count
    return [{"file": name, **counts} for name, counts in files.items()]


def _commit():
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def write(folder, gpu, logs, seconds):
    """Gives the number of problems."""
    found = [row for log in logs for row in log.rows()]
    problems = sum(bad for _, bad, _ in found)
    name = gpu.api.cuDeviceGetName(100, 0)[1].partition(b"\0")[0].decode()
    text = (
        f"# {name}\n\nsm_{gpu.version}; a driver for CUDA {gpu.driver_version // 1000}."
        f"{gpu.driver_version % 1000 // 10}; warplift {_commit() or 'of an unknown commit'};"
        f" {seconds:.0f} s; {problems} problems.\n"
    )
    if "(warplift)" in name:
        text += "\n**This is no GPU, but `warplift exec`. Nothing here is evidence of hardware.**\n"
    for section, note in SECTIONS.items():
        ordered = sorted(found, key=lambda row: not row[1])
        if rows := [cells for where, _, cells in ordered if where == section]:
            shown = _totals(rows) if section == "Test kernels" else rows
            text += f"\n## {section}\n\n" + f"{note}\n\n" * bool(note) + _table(shown)
    (folder / "report.md").write_text(text)
    arrays = {name: array for log in logs for name, array in log.arrays().items()}
    np.savez_compressed(folder / "recordings.npz", **arrays)
    return problems
