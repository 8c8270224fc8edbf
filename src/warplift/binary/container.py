"""Opens any file that holds kernels, and says which of its members count."""

from __future__ import annotations

import mmap
import re
from collections import defaultdict
from pathlib import Path

from warplift.binary import fatbin
from warplift.binary.architectures import arch_version, takes_in
from warplift.binary.cubin import Cubin
from warplift.binary.member import LEVELS, Member
from warplift.errors import InputError

_ELF, _CUDA_MACHINE = b"\x7fELF", (190).to_bytes(2, "little")
_CONTAINERS = (_ELF, fatbin.MAGIC[:4], b"!<arch>\n", b"MZ")
_PTX_TARGET = re.compile(rb"^\s*\.target\s[^\n]*?\b(sm_\d+[af]?)", re.M)
LUA_ARCH = "sm_75"  # PTX for the oldest architecture runs on all the others


class Container:
    """Only headers are read here. A member is expanded when its content is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._groups = _read(path)  # each is one translation unit, in its various builds

    def architectures(self, level: str) -> list[str]:
        """Oldest first."""
        found = {m.arch for group in self._groups for m in group if LEVELS.get(m.kind) == level}
        return sorted(found, key=lambda arch: (arch_version(arch), arch))

    def editions(self, arch: str | None, level: str | None) -> list[list[Member]]:
        """The members to look in: machine code before PTX, and the newest architecture first.

        sm_90 and sm_90a make one edition. With no `level`, a translation unit gives its PTX only
        if it has no machine code.
        """
        if level not in (None, "sass", "ptx"):
            raise InputError(f"level must be 'sass' or 'ptx', not {level!r}")
        if arch is not None:
            arch_version(arch)
        takes_older_ptx = level == "ptx" or not self.architectures("sass")
        editions: dict[tuple[bool, int], list[Member]] = defaultdict(list)
        for group in self._groups:
            for member in _choose(group, arch, level, takes_older_ptx):
                editions[member.kind != "ptx", arch_version(member.arch)].append(member)
        if not editions:
            wanted = {"sass": "machine code", "ptx": "PTX", None: "code"}[level]
            which = f" for {arch}" if arch else ""
            raise InputError(f"{self.path} has no {wanted}{which}, only {self.summary()}")
        return [editions[key] for key in sorted(editions, reverse=True)]

    def summary(self) -> str:
        """As: machine code for sm_80, sm_90 and PTX for sm_90."""
        parts = [
            f"{title} for {', '.join(archs)}"
            for level, title in (("sass", "machine code"), ("ptx", "PTX"))
            if (archs := self.architectures(level))
        ]
        return " and ".join(parts) or "Lua source"


def _choose(
    group: list[Member], arch: str | None, level: str | None, takes_older_ptx: bool
) -> list[Member]:
    def at(wanted: str) -> list[Member]:
        return [m for m in group if LEVELS.get(m.kind) == wanted and level in (None, wanted)]

    def for_arch(members: list[Member]) -> list[Member]:
        return [member for member in members if arch is None or takes_in(arch, member.arch)]

    if sources := at("lua"):
        return [Member(m.name, m.kind, arch or m.arch, m.stored) for m in sources]
    if chosen := for_arch(at("sass")) or for_arch(at("ptx")):
        return chosen
    # A driver compiles the newest PTX that is no newer than its GPU.
    older = [m for m in at("ptx") if arch and arch_version(m.arch) <= arch_version(arch)]
    newest = sorted(older, key=lambda member: arch_version(member.arch))[-1:]
    return newest if takes_older_ptx else []


def _read(path: Path) -> list[list[Member]]:
    try:
        with path.open("rb") as file:
            head = file.read(20)
            if not head:
                raise InputError(f"{path} is empty")
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if head.startswith(_ELF) and head[18:] == _CUDA_MACHINE:
        return [[Member(path.name, "cubin", Cubin(path.name, data[:]).arch, data[:])]]
    if head.startswith(_CONTAINERS):
        try:
            groups = fatbin.read_fatbins(data, path.stem)
        except InputError as reason:
            raise InputError(f"{path} is damaged or cut: {reason}") from None
        if not any(groups):
            raise InputError(f"{path} does not contain device code")
        return groups
    if path.suffix == ".lua":
        return [[Member(path.name, "lua", LUA_ARCH, data[:])]]
    if target := _PTX_TARGET.search(data):
        return [[Member(path.name, "ptx", target[1].decode(), data[:])]]
    raise InputError(f"{path} is not a cubin, fatbin, library, object, executable, PTX or Lua")
