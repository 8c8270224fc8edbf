"""Pairs each kernel of one build with the same kernel of another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from warplift.api.selection import Selected
from warplift.api.unit import Facts, Unit
from warplift.architectures import arch_version
from warplift.binary.names import portable_name


class Build(NamedTuple):
    """A kernel, as one unit has it."""

    unit: Unit
    name: str

    @property
    def facts(self) -> Facts:
        return self.unit.kernels[self.name]


Edition = tuple[str, int]  # a level and an architecture
Editions = dict[Edition, list[Build]]  # newest first; a list holds the twins in several units


def pair_kernels(
    old: Sequence[Selected], new: Sequence[Selected]
) -> Iterator[tuple[Build | None, Build | None]]:
    """Takes each kernel for the newest architecture that both have it for, else the newest of each.

    A kernel that only one side has is paired with None.
    """
    before, after = _by_name(old), _by_name(new)
    for name in after | before:
        first, second = before.get(name, {}), after.get(name, {})
        if common := next((edition for edition in second if edition in first), None):
            yield from _pair_twins(first[common], second[common])
        else:
            yield from _pair_twins(next(iter(first.values()), []), next(iter(second.values()), []))


def _by_name(found: Sequence[Selected]) -> dict[str, Editions]:
    kernels: dict[str, Editions] = defaultdict(dict)
    for unit, names in found:
        edition = unit.level, arch_version(unit.arch)
        for name in names:
            kernels[portable_name(name)].setdefault(edition, []).append(Build(unit, name))
    return kernels


def _pair_twins(old: list[Build], new: list[Build]) -> Iterator[tuple[Build | None, Build | None]]:
    """Twins pair by their object file and their sizes where they can, and else in order."""
    old, new = _linked(old), _linked(new)
    for key in (_origin_and_facts, _origin, _facts) if len(old) + len(new) > 2 else ():
        waiting, unpaired = defaultdict(list), list[Build]()
        for build in reversed(old):
            waiting[key(build)].append(build)
        for build in new:
            if key(build) and waiting[key(build)]:
                yield waiting[key(build)].pop(), build
            else:
                unpaired.append(build)
        left = {build for builds in waiting.values() for build in builds}
        old, new = [build for build in old if build in left], unpaired
    yield from zip_longest(old, new)


def _linked(builds: list[Build]) -> list[Build]:
    """A program built with -rdc also keeps its code as it was before linking."""
    return [build for build in builds if build.facts.linked] or builds


def _origin(build: Build) -> str:
    return build.unit.member.origin


def _facts(build: Build) -> str:
    return repr(build.facts)


def _origin_and_facts(build: Build) -> str:
    return _origin(build) + _facts(build)
