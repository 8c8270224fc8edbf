"""Say which kernels differ between two builds, and how, in CUDA C++."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, Any

from warplift import cache
from warplift.binary.names import demangle
from warplift.cli.output import say, with_progress
from warplift.cli.selection import add_jobs_option, add_selection_options, process_count, selection
from warplift.errors import InputError, printable, printable_lines

if TYPE_CHECKING:
    from warplift.api.selection import Selected
    from warplift.compare.diff.changes import Change, Job, Version

_STATUSES = ("same", "changed", "added", "removed")
_SIZES = {
    "instructions": "instructions",
    "registers": "registers",
    "shared_bytes": "shared memory",
    "local_bytes": "stack",
    "parameter_bytes": "parameters",
}
_COLOURS = {"-": 31, "+": 32, "@": 36}  # of a diff's lines on a terminal


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help="a cubin, fatbin, library, executable, listing or PTX")
    add("new", metavar="NEW", help="another build of it")
    add("-k", "--kernel", metavar="GLOB", help="only the kernels that match")
    add_selection_options(parser)
    add("--json", action="store_true", help="the lists same, changed, added and removed, as JSON")
    add_jobs_option(parser)
    add("--no-cache", action="store_true", help="neither read nor write the disk cache")


def run(options: argparse.Namespace) -> int:
    from warplift.compare.diff.changes import sort_out
    from warplift.compare.diff.pairs import pair_kernels

    with cache.turned_off(options.no_cache):
        known, jobs = sort_out(pair_kernels(*_kernels(options)))
    with closing(_decided(jobs, process_count(options, len(jobs)))) as decided:
        changes = chain(known, chain.from_iterable(with_progress(decided, len(jobs), "Comparing")))
        counts = _print_json(changes, options) if options.json else _print_text(changes, options)
    return int(counts["same"] < counts.total())


def _kernels(options: argparse.Namespace) -> list[list[Selected]]:
    """Every build of the kernels of each file. It is enough that either has one."""
    chosen = [selection(options, file) for file in (options.old, options.new)]
    found = [each.search(options.kernel, every_build=True) for each in chosen]
    if not any(found):
        which = f"a kernel that matches {options.kernel!r}" if options.kernel else "a kernel"
        raise InputError(f"neither {options.old} nor {options.new} has {which}")
    if not options.json and any(each.container.hidden_members() for each in chosen):
        say("Code that lies among the files' data is left out: --hidden compares that too.")
    return found


def _decided(jobs: list[Job], processes: int) -> Generator[list[Change], None, None]:
    from warplift.compare.diff.changes import decide

    if processes == 1:
        yield from map(decide, jobs)
        return
    from concurrent.futures import BrokenExecutor

    from warplift.cli.workers import Workers

    with Workers(processes) as workers:
        try:
            yield from workers.map(decide, jobs)
        except BrokenExecutor as reason:
            raise InputError(f"a comparison was lost: {reason}") from None


def _print_json(changes: Iterator[Change], options: argparse.Namespace) -> Counter[str]:
    lists: dict[str, list[dict[str, Any]]] = {status: [] for status in _STATUSES}
    for change in changes:
        latest = _latest(change)
        entry: dict[str, Any] = {"name": latest.name, "demangled": demangle(latest.name)}
        entry |= {"old": _described(change.old), "new": _described(change.new)}
        if change.status == "changed":
            entry |= {"diff": _unified(change, options), "reason": change.reason or None}
        lists[change.status].append(entry)
    print(json.dumps({"old": options.old, "new": options.new, **lists}, indent=2))
    return Counter({status: len(entries) for status, entries in lists.items()})


def _described(version: Version | None) -> dict[str, Any] | None:
    if version is None:
        return None
    sizes = {key: getattr(version.facts, key) for key in _SIZES}
    return {"name": version.name, "arch": version.arch, "cubin": version.unit, **sizes}


def _print_text(changes: Iterator[Change], options: argparse.Namespace) -> Counter[str]:
    counts, architectures = Counter[str](), dict[str, None]()
    for change in changes:
        counts[change.status] += 1
        architectures[_change_in(change, "arch", "")] = None
        if change.status != "same":
            print(printable(f"{change.status}: {demangle(_latest(change).name)}"))
        if change.status == "changed":
            sizes = (_change_in(change, key, f"{title} ") for key, title in _SIZES.items())
            print("  " + ", ".join(filter(None, sizes)))
            if change.reason:
                print(printable(f"  Shown as instructions, as it is refused: {change.reason}"))
            print(_coloured(printable_lines(_unified(change, options))), flush=True)
    totals = ", ".join(f"{counts[status]:,} {status}" for status in _STATUSES)
    print(f"{totals} ({', '.join(architectures)})")
    return counts


def _latest(change: Change) -> Version:
    latest = change.new or change.old
    assert latest
    return latest


def _change_in(change: Change, key: str, title: str) -> str:
    """As "registers 32 -> 40", or "registers 32"; "" for a size that is not known."""
    sides = [side for side in map(_described, (change.old, change.new)) if side]
    values = dict.fromkeys(side[key] for side in sides)
    return "" if None in values else title + " -> ".join(map(str, values))


def _unified(change: Change, options: argparse.Namespace) -> str:
    return change.hunks and f"--- {options.old}\n+++ {options.new}\n{change.hunks}"


def _coloured(diff: str) -> str:
    if not sys.stdout.isatty():
        return diff
    return "".join(
        f"\033[{_COLOURS[line[0]]}m{line}\033[0m\n" if line[:1] in _COLOURS else line + "\n"
        for line in diff.splitlines()
    )
