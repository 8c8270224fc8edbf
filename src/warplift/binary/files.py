"""Detects a file's format by its content, and lists its members by translation unit."""

from __future__ import annotations

import errno
import io
import mmap
import os
import re
import stat
from collections import Counter
from dataclasses import replace
from pathlib import Path

from warplift.binary import hosts
from warplift.binary.cubin import reading
from warplift.binary.member import Kind, Member
from warplift.binary.reader import is_cubin, read_cubin
from warplift.errors import InputError

LUA_ARCH = "sm_75"  # PTX for the oldest architecture runs on all the others
_MOST_TEXT_BYTES = 256 << 20
_MOST_COPIED_BYTES = 64 << 20  # a copy stays whole if the file is rebuilt; a mapping costs less
_SNIFFED_BYTES = 4096
_LUA_FUNCTION = re.compile(r"function\b(?<!\wfunction)[ \w.:]{0,200}\(")  # literal first, for speed
_SPIRV_MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")
_SPIRV_TEXT = re.compile(r"(?:\s|;[^\n]*)*+Op(?:Capability|MemoryModel)\s")
_CODE = re.compile(r"\n|^\s*\.version\s|\bfunction\b.*\(.*\bend\b")
_SHOWN_CHARACTERS = 40
_ADVICE = {
    (b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed: unpack it",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text: save it as UTF-8",
    (b"!<thin>\n",): "is a thin archive, which holds only paths: name one of its objects",
    (b"\x1bLua",): "is compiled Lua: name its source",
}
_UNRELATED = "is not a cubin, fatbin, library, object, executable, listing, PTX, Lua or SPIR-V"


def read_groups(path: Path, hidden: bool, given: bytes | None = None) -> list[hosts.Group]:
    data = read_file(path) if given is None else memoryview(given)
    head = bytes(data[:_SNIFFED_BYTES])
    if is_cubin(head):
        content = bytes(data)
        return [[Member(path.name, "cubin", read_cubin(str(path), content).arch, content)]]
    if head.startswith(_SPIRV_MAGIC):
        return [[Member(path.name, "spirv", "spirv", bytes(data))]]
    for starts, advice in _ADVICE.items():
        if head.startswith(starts):
            raise InputError(f"{path} {advice}")
    text = head.rstrip(b"\0")  # PTX may be saved with the zero that ends a C string
    if text and b"\0" not in text and not hosts.is_host(head):
        members = _read_text(path, data)
        if len(members) == 1:
            return [[replace(members[0], name=path.name)]]
        groups = [[member] for member in members]
    else:
        with reading(str(path), "binary"):
            groups = hosts.find_groups(data, hidden)
    if not groups:
        what = "does not contain device code" if hosts.is_host(head) else _UNRELATED
        raise InputError(f"{path} {what if head else 'is empty'}")
    return _numbered(groups, path.stem)


def read_file(path: Path) -> memoryview:
    """Reads or maps a regular file. A pipe or a device is refused, since it may never end."""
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
        name, cause = str(path), getattr(error, "strerror", error)
        is_too_long = getattr(error, "errno", None) == errno.ENAMETOOLONG
        if is_too_long or _CODE.search(name):
            name = f"{name.strip()[:_SHOWN_CHARACTERS]!r}..."
            cause = "it looks like text, not a path; save it, or give load() its bytes (.encode())"
        raise InputError(f"cannot read {name}: {cause}") from None


def _read_text(path: Path, stored: memoryview) -> list[Member]:
    from warplift.binary import texts

    if len(stored) > _MOST_TEXT_BYTES:
        raise InputError(f"{path} is a text of over {_MOST_TEXT_BYTES:,} bytes, which is the limit")
    data = bytes(stored)
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
    if arch := texts.ptx_target(str(path), text):
        return [Member("", "ptx", arch, data)]
    if path.suffix == ".spvasm" or _SPIRV_TEXT.match(text):
        return [Member("", "spirv", "spirv", data)]
    if path.suffix != ".lua" and (members := texts.listings(str(path), text)):
        return members
    if path.suffix == ".lua" or _LUA_FUNCTION.search(text):
        return [Member("", "lua", LUA_ARCH, data)]
    return []


def _numbered(groups: list[hosts.Group], stem: str) -> list[hosts.Group]:
    """Names the members as cuobjdump does."""
    counts = Counter[Kind]()

    def named(member: Member) -> Member:
        counts[member.kind] += 1
        return replace(member, name=f"{stem}.{counts[member.kind]}.{member.arch}.{member.kind}")

    return [list(map(named, group)) for group in groups]
