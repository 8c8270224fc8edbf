"""Finds the fatbins in a file, and their members."""

from __future__ import annotations

import mmap
import struct
from collections import Counter
from collections.abc import Iterator

from warplift.binary.compression import Compression
from warplift.binary.member import Kind, Member
from warplift.errors import InputError

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # with the version and the header's size
_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_KINDS: dict[int, Kind] = {1: "ptx", 2: "cubin", 8: "lto"}
_COMPRESSIONS: dict[int, Compression] = {0x2000: "lz4", 0x8000: "zstd"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


def read_fatbins(data: bytes | mmap.mmap, stem: str) -> list[list[Member]]:
    """The members of each fatbin, which is one translation unit built for several targets.

    Searching for their magic number serves for every kind of host file, whichever section
    holds them. Members are numbered as cuobjdump numbers them.
    """
    fatbins, counts, view = [], Counter[Kind](), memoryview(data)
    start = data.find(MAGIC, 0)
    while start >= 0:
        first = start + _HEADER.size
        if first > len(data) or (end := first + _HEADER.unpack_from(data, start)[0]) > len(data):
            raise InputError("a fatbin ends after the file")
        fatbins.append(list(_members(view[first:end], stem, counts)))
        start = data.find(MAGIC, end)
    return fatbins


def _members(entries: memoryview, stem: str, counts: Counter[Kind]) -> Iterator[Member]:
    while entries:
        if len(entries) < _ENTRY.size:
            raise InputError("a fatbin ends within a member")
        code, start, padded, packed, version, flags, size = _ENTRY.unpack_from(entries)
        if not _ENTRY.size <= start <= len(entries) - padded:
            raise InputError("a member lies outside its fatbin")
        stored, entries = entries[start : start + padded], entries[start + padded :]
        if kind := _KINDS.get(code):
            counts[kind] += 1
            arch = f"sm_{version}" + "".join(s for bit, s in _SUFFIXES.items() if flags & bit)
            compression = next((c for bit, c in _COMPRESSIONS.items() if flags & bit), None)
            name = f"{stem}.{counts[kind]}.{arch}.{kind}"
            yield Member(
                name, kind, arch, stored[:packed] if compression else stored, compression, size
            )
