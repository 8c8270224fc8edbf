"""Tells what a file is by its content, and gives its members."""

from __future__ import annotations

import mmap
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from warplift.binary import elf, hosts
from warplift.binary.cubin import reading
from warplift.binary.member import Kind, Member
from warplift.errors import InputError

LUA_ARCH = "sm_75"  # PTX for the oldest architecture runs on all the others
MOST_TEXT_BYTES = 512 << 20
_MOST_COPIED_BYTES = 64 << 20  # a copy stays whole if the file is rebuilt; a mapping costs less
_MOST_NAME_BYTES = 200  # which leaves room in a file's name for a number and a suffix
_SNIFFED_BYTES = 4096
_ADVICE = {
    (b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed: unpack it",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text: save it as UTF-8",
    (b"!<thin>\n",): "is a thin archive, which holds only paths: name one of its objects",
    (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03"): "is SPIR-V, which `warplift spirv` reads",
    (b"\x1bLua",): "is compiled Lua: name its source",
}
_UNRELATED = "is not a cubin, fatbin, library, object, executable, listing, PTX or Lua"


def read_groups(path: Path) -> list[list[Member]]:
    """The members of each translation unit."""
    data, name = read_file(path), _clipped(path.name)
    head = bytes(data[:_SNIFFED_BYTES])
    if elf.is_cubin(head):
        content = bytes(data)
        return [[Member(name, "cubin", elf.read_cubin(str(path), content).arch, content)]]
    for starts, advice in _ADVICE.items():
        if head.startswith(starts):
            raise InputError(f"{path} {advice}")
    if b"\0" in head.rstrip(b"\0") or hosts.is_host(head):
        with reading(str(path), "binary"):
            groups = [group for group in hosts.find_groups(data) if group]
        if groups:
            return _numbered(groups, _clipped(path.stem))
        if hosts.is_host(head) and (b"\0" in head or not head.startswith(b"MZ")):
            raise InputError(f"{path} does not contain device code")
    if b"\0" not in head.rstrip(b"\0") and head.strip(b"\0"):
        if len(data) > MOST_TEXT_BYTES:
            raise InputError(f"{path} is larger than the {MOST_TEXT_BYTES:,} bytes allowed a text")
        if members := _read_text(path, bytes(data)):
            alone = [[replace(members[0], name=name)]]
            return _numbered([[m] for m in members], _clipped(path.stem)) if members[1:] else alone
    raise InputError(f"{path} {_UNRELATED if head else 'is empty'}")


def read_file(path: Path) -> memoryview:
    """Only a regular file is opened, since a pipe or a device may never end."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            what = "Is a directory" if stat.S_ISDIR(status.st_mode) else "Is not a regular file"
            raise InputError(f"cannot read {path}: {what}")
        with open(path, "rb") as file:
            if status.st_size <= _MOST_COPIED_BYTES:
                return memoryview(file.read(_MOST_COPIED_BYTES))
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _read_text(path: Path, data: bytes) -> list[Member]:
    from warplift.binary import texts

    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if arch := texts.ptx_target(str(path), text):
        return [Member("", "ptx", arch, data)]
    if path.suffix != ".lua" and (members := texts.listings(str(path), text)):
        return members
    if path.suffix == ".lua" or re.search(r"\bfunction\b[ \w.:]{0,200}\(", text):
        return [Member("", "lua", LUA_ARCH, data)]
    return []


def _numbered(groups: Iterable[list[Member]], stem: str) -> list[list[Member]]:
    """Named as cuobjdump names them."""
    counts = Counter[Kind]()

    def named(member: Member) -> Member:
        counts[member.kind] += 1
        return replace(member, name=f"{stem}.{counts[member.kind]}.{member.arch}.{member.kind}")

    return [list(map(named, group)) for group in groups]


def _clipped(name: str) -> str:
    return os.fsencode(name)[:_MOST_NAME_BYTES].decode(errors="ignore")
