"""Finds the fatbins and cubins in a library, executable, object or archive, of any system.

They are found by their magic numbers, since not every library keeps them where cuobjdump looks.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from warplift.binary import elf, fatbin
from warplift.binary.member import Member

_ARCHIVE = b"!<arch>\n"
_ARCHIVE_HEADER = struct.Struct("16s32x10s2s")
_FATBIN = re.compile(re.escape(fatbin.MAGIC))
_CUBIN = re.compile(rb"\x7fELF\x02\x01\x01.{9}[\x01\x02]\0\xbe\0", re.S)
_ELF_64, _PE = elf.MAGIC + b"\x02\x01", b"PE\0\0"


def is_host(head: bytes) -> bool:
    return head.startswith((elf.MAGIC, fatbin.MAGIC[:4], _ARCHIVE, b"MZ"))


def find_groups(data: memoryview) -> Iterator[list[Member]]:
    """The members of each translation unit. Raises ValueError if the file is damaged."""
    if data[: len(_ARCHIVE)] != _ARCHIVE:
        yield from _search(data)
        return
    for name, content in _archive_members(data):
        for group in _search(content):
            yield [replace(member, origin=name) for member in group]


def _search(data: memoryview) -> Iterator[list[Member]]:
    if len(data) < _least_size(data):
        raise ValueError("it ends too soon")
    position = searched = 0
    while found := _FATBIN.search(data, searched):
        start, searched = found.span()
        if start == position or fatbin.starts_fatbin(data[start:]):
            yield from _bare_cubins(data[position:start])
            members, length = fatbin.read_fatbin(data[start:])
            position = searched = start + length
            yield members
    yield from _bare_cubins(data[position:])


def _bare_cubins(data: memoryview) -> Iterator[list[Member]]:
    """Those that a program keeps as arrays of bytes, for the driver to load."""
    position = 0
    while found := _CUBIN.search(data, position):
        stored = data[found.start() :]
        stored = stored[: max(elf.least_size(bytes(stored[: elf.HEADER_BYTES])), elf.HEADER_BYTES)]
        position = found.start() + len(stored)
        yield [Member("", "cubin", elf.read_cubin("one part", bytes(stored)).arch, stored)]


def _least_size(data: memoryview) -> int:
    head = bytes(data[: elf.HEADER_BYTES])
    if head.startswith(_ELF_64):
        return max(elf.least_size(head.ljust(elf.HEADER_BYTES, b"\0")), elf.HEADER_BYTES)
    start = int.from_bytes(head[60:64], "little")
    if head.startswith(b"MZ") and data[start : start + len(_PE)] == _PE:
        count, optional_bytes = struct.unpack_from("<H12xH", data, start + 6)
        table = data[start + 24 + optional_bytes :][: 40 * count]
        return max(map(sum, struct.iter_unpack("<16xII16x", table)), default=0)
    return 0


def _archive_members(data: memoryview) -> Iterator[tuple[str, memoryview]]:
    """Several may have one name."""
    position, long_names = len(_ARCHIVE), b""
    while position < len(data):
        name, size, mark = _ARCHIVE_HEADER.unpack_from(data, position)
        if mark != b"`\n" or not size.strip().isdigit():
            raise ValueError("a member of the archive has no header")
        start = position + _ARCHIVE_HEADER.size
        if (end := start + int(size)) > len(data):
            raise ValueError("it ends too soon")
        name, position = name.rstrip(), end + end % 2
        if name == b"//":
            long_names = bytes(data[start:end])
        elif name[:1] == b"/" and name[1:].isdigit():
            name = re.split(rb"[\n\0]", long_names[int(name[1:]) :][:4096])[0]
        yield name.rstrip(b"/").decode(errors="replace"), data[start:end]
