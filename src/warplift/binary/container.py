"""Finds the cubins in a cubin, fatbin, shared library, executable, object or archive."""

from __future__ import annotations

import re
import tempfile
from collections import defaultdict
from pathlib import Path

from warplift.binary.cubin import Cubin
from warplift.binary.tools import run_tool
from warplift.errors import InputError

_ELF, _CUDA_MACHINE = b"\x7fELF", (190).to_bytes(2, "little")
_CONTAINERS = (_ELF, b"\x50\xed\x55\xba", b"!<arch>\n", b"MZ")
_ARCH = re.compile(r"sm_(\d+)([af]?)")


def arch_version(arch: str) -> int:
    if not (found := _ARCH.fullmatch(arch)):
        raise InputError(f"{arch!r} is not an architecture: write one like sm_90")
    return int(found[1])


class Container:
    """Cubins are unpacked one architecture at a time, when first asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._members: dict[str, list[str]] = defaultdict(list)
        self._unpacked: dict[str, list[Path]] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        try:
            with path.open("rb") as file:
                head = file.read(20)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        if head.startswith(_ELF) and head[18:] == _CUDA_MACHINE:
            arch = read_cubin(path).arch
            self._members[arch], self._unpacked[arch] = [path.name], [path]
        elif head.startswith(_CONTAINERS):
            self._list_members()
        else:
            what = "is not a cubin, fatbin, library, object or executable" if head else "is empty"
            raise InputError(f"{path} {what}")

    @property
    def architectures(self) -> list[str]:
        """Newest first."""
        return sorted(self._members, key=lambda arch: (arch_version(arch), arch), reverse=True)

    def editions(self, wanted: str | None) -> list[list[str]]:
        """The architectures to look in, newest first. sm_90 and sm_90a make one edition."""
        by_version: dict[int, list[str]] = defaultdict(list)
        for arch in self.architectures:
            by_version[arch_version(arch)].insert(0, arch)
        if wanted is None:
            return list(by_version.values())
        found = [arch for arch in by_version[arch_version(wanted)] if arch.startswith(wanted)]
        if not found:
            held = ", ".join(self.architectures)
            raise InputError(f"{self.path} has no code for {wanted}, only for {held}")
        return [found]

    def _cuobjdump(self, *flags: str, folder: Path | None = None) -> str:
        path = self.path.resolve()
        return run_tool("cuobjdump", *flags, path, about=str(self.path), folder=folder)

    def _list_members(self) -> None:
        listing = self._cuobjdump("-lelf")
        for name, arch in re.findall(r"^ELF file +\d+: (.*\.(sm_\w+)\.cubin)$", listing, re.M):
            self._members[arch].append(name)
        if not self._members:
            has_ptx = "PTX file" in self._cuobjdump("-lptx")
            raise InputError(f"{self.path} holds {'only PTX, and ' * has_ptx}no GPU machine code")

    def cubin_paths(self, arch: str) -> list[Path]:
        """The files stay for as long as this container does."""
        if arch not in self._unpacked:
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="warplift-")
            folder = Path(self._folder.name, arch)
            folder.mkdir(exist_ok=True)
            self._cuobjdump("-xelf", f".{arch}.cubin", folder=folder)
            self._unpacked[arch] = sorted(folder.iterdir(), key=_numbers_in_order)
        return self._unpacked[arch]


def _numbers_in_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), path.name)


def read_cubin(path: Path) -> Cubin:
    return Cubin(path.name, path.read_bytes())
