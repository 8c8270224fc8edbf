"""Opens any file that holds kernels, and selects its members by architecture, level and name."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from warplift.architectures import arch_version, takes_in
from warplift.binary.files import read_groups
from warplift.binary.member import LEVELS, Member
from warplift.errors import InputError

_MOST_SUGGESTIONS = 8


class Container:
    """A file's members. Only headers are read; a member is decompressed when it is used."""

    def __init__(self, path: Path, hidden: bool = False, data: bytes | None = None) -> None:
        """With `data`, the path is only a name for it."""
        self.path = path
        self._hidden, self._data = hidden, data
        self._groups = read_groups(path, hidden, data)
        if all(member.kind == "lto" for group in self._groups for member in group):
            raise InputError(
                f"{path} holds only LTO-IR, and no machine code or PTX: link it with"
                " `nvcc -dlto -dlink` first"
            )

    @property
    def is_spirv(self) -> bool:
        return self._groups[0][0].kind == "spirv"

    def hidden_members(self) -> list[Member]:
        """The members among a host binary's data, which `hidden=True` would add."""
        if self._hidden or self._groups[0][0].name == self.path.name:  # or is its only member
            return []
        more = read_groups(self.path, True, self._data)[len(self._groups) :]
        return [member for group in more for member in group]

    def architectures(self, level: str) -> list[str]:
        """Those for which the file has code at this level, oldest first."""
        found = {m.arch for group in self._groups for m in group if LEVELS.get(m.kind) == level}
        return sorted(found, key=lambda arch: (arch_version(arch), arch))

    def editions(
        self, arch: str | None, level: str | None, unit: str | int | None = None
    ) -> list[list[Member]]:
        """The selected members, grouped by architecture: machine code before PTX, newest first.

        sm_90 and sm_90a make one group, or edition. With no `level`, a translation unit gives its
        PTX only if it has no machine code.
        """
        if level not in (None, "sass", "ptx"):
            raise InputError(f"level must be 'sass' or 'ptx', not {level!r}")
        if arch is not None:
            arch_version(arch)
        if self.is_spirv:
            if arch or level or unit is not None:
                raise InputError(
                    f"{self.path} is SPIR-V, which has no arch, level or unit to choose"
                )
            return self._groups
        takes_older_ptx = level == "ptx" or not self.architectures("sass")
        editions: dict[tuple[bool, int], list[Member]] = defaultdict(list)
        for group in self._groups if unit is None else self._named(str(unit), level):
            for member in _choose(group, arch, level, takes_older_ptx):
                editions[member.kind != "ptx", arch_version(member.arch)].append(member)
        if not editions:
            wanted = {"sass": "machine code", "ptx": "PTX", None: "code"}[level]
            which = f" for {arch}" if arch else ""
            if unit is not None:
                raise InputError(f"unit {unit} of {self.path} has no {wanted}{which}")
            raise InputError(f"{self.path} has no {wanted}{which}, only {self.summary()}")
        return [editions[key] for key in sorted(editions, reverse=True)]

    def _named(self, unit: str, level: str | None) -> list[list[Member]]:
        """The members that `unit` selects: by the number in a name, or a glob on name or object."""
        glob = f"*.{unit}.sm_*" if unit.isdigit() else unit

        def is_named(member: Member) -> bool:
            return any(n == unit or fnmatchcase(n, glob) for n in (member.name, member.origin))

        groups = [list(filter(is_named, group)) for group in self._groups]
        if not any(groups):
            names = [member.name for group in self._groups for member in group]
            shown = ", ".join(names[:_MOST_SUGGESTIONS])
            more = " and others" * (len(names) > _MOST_SUGGESTIONS)
            raise InputError(f"{self.path} has no unit named {unit!r}; it has {shown}{more}")
        if unit.isdigit() and level is None:  # the PTX of that number may be of other source
            return [group for group in groups if _has_machine_code(group)] or groups
        return groups

    def summary(self) -> str:
        """As: machine code for sm_80, sm_90 and PTX for sm_90."""
        parts = [
            f"{title} for {', '.join(archs)}"
            for level, title in (("sass", "machine code"), ("ptx", "PTX"))
            if (archs := self.architectures(level))
        ]
        other = "SPIR-V" if self.is_spirv else "Lua source"
        return " and ".join(parts) or other


def _has_machine_code(group: list[Member]) -> bool:
    return any(LEVELS.get(member.kind) == "sass" for member in group)


def _choose(
    group: list[Member], arch: str | None, level: str | None, takes_older_ptx: bool
) -> list[Member]:
    def at(wanted: str) -> list[Member]:
        return [m for m in group if LEVELS.get(m.kind) == wanted and level in (None, wanted)]

    def for_arch(members: list[Member]) -> list[Member]:
        return [member for member in members if arch is None or takes_in(arch, member.arch)]

    if sources := at("lua"):
        return [replace(member, arch=arch or member.arch) for member in sources]
    if chosen := for_arch(at("sass")) or for_arch(at("ptx")):
        return chosen
    # A driver compiles the newest PTX that is no newer than its GPU.
    older = [m for m in at("ptx") if arch and arch_version(m.arch) <= arch_version(arch)]
    newest = sorted(older, key=lambda member: arch_version(member.arch))[-1:]
    return newest if takes_older_ptx else []
