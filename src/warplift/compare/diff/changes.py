"""Compares the kernels of two builds: by their bytes where those are equal, and else as C++."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from warplift import cache
from warplift.api.selection import open_unit
from warplift.api.unit import Facts, Unit
from warplift.binary.member import Member
from warplift.compare.diff.equal_bytes import EqualBytes
from warplift.compare.diff.pairs import Build

Status = Literal["same", "changed", "added", "removed"]
_JOB_INSTRUCTIONS = 40_000  # enough to pay for starting nvdisasm, and few enough to share out


class Version(NamedTuple):
    """One side of a change, as plain data."""

    name: str
    arch: str
    unit: str
    facts: Facts

    @classmethod
    def of(cls, build: Build) -> Version:
        return cls(build.name, build.unit.arch, build.unit.name, build.facts)


@dataclass
class Change:
    status: Status
    old: Version | None
    new: Version | None
    hunks: str = ""  # of a unified diff
    reason: str = ""  # why those are of instructions, and not of C++


class Job(NamedTuple):
    """Kernels of two units whose bytes differ. It holds the units' bytes, for another process."""

    old: Member
    new: Member
    changes: list[Change]
    cached: bool


def sort_out(pairs: Iterable[tuple[Build | None, Build | None]]) -> tuple[list[Change], list[Job]]:
    """Gives what can be said with no lifting, and the jobs that decide the rest."""
    known, jobs = list[Change](), list[Job]()
    by_units: dict[tuple[Unit, Unit], list[tuple[Version, Version]]] = defaultdict(list)
    for old, new in pairs:
        if old and new:
            by_units[old.unit, new.unit].append((Version.of(old), Version.of(new)))
        else:
            status: Status = "added" if new else "removed"
            known.append(Change(status, old and Version.of(old), new and Version.of(new)))
    for (first, second), versions in by_units.items():
        # Copies of the units, so that a library's cubins do not pile up.
        copies = open_unit(first.member), open_unit(second.member)
        copies[1].expected.update(new.name for _, new in versions)
        equal, rest = EqualBytes(*copies), []
        for before, after in versions:
            if (before.name, after.name) in equal:
                known.append(Change("same", before, after))
            else:
                rest.append(Change("changed", before, after))
        cached = cache.folder() is not None
        jobs += [Job(first.member, second.member, batch, cached) for batch in _batches(rest)]
    return known, jobs


def _batches(changes: list[Change]) -> Iterator[list[Change]]:
    batch, size = [], 0
    for change in changes:
        batch.append(change)
        size += sum(side.facts.instructions or 0 for side in (change.old, change.new) if side)
        if size >= _JOB_INSTRUCTIONS or change is changes[-1]:
            yield batch
            batch, size = [], 0


def decide(job: Job) -> list[Change]:
    """Lifts both sides of each change, and gives it its status and its diff."""
    from warplift.compare.diff.texts import compare_kernels  # equal bytes need no compiler

    old, new = open_unit(job.old), open_unit(job.new)
    names = [(c.old.name, c.new.name) for c in job.changes if c.old and c.new]
    old.expected.update(name for name, _ in names)
    new.expected.update(name for _, name in names)
    with cache.turned_off(not job.cached):
        for change, (before, after) in zip(job.changes, names):
            change.hunks, change.reason = compare_kernels(Build(old, before), Build(new, after))
            change.status = "changed" if change.hunks or change.reason else "same"
    return job.changes
