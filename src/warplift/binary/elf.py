"""Reads a cubin from its ELF file."""

from __future__ import annotations

import struct
from typing import NamedTuple

from warplift.binary.attributes import describe_kernels
from warplift.binary.cubin import Cubin, Relocation, Section, Symbol, reading
from warplift.errors import UnsupportedError

MAGIC = b"\x7fELF"
HEADER_BYTES = 64
_CUDA_MACHINE = (190).to_bytes(2, "little")
_HEADER = struct.Struct("<8xB7xH14xQQI2xHHHHH")
_SECTION = struct.Struct("<II16xQQIIQ8x")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATIONS = {4: struct.Struct("<QIIq"), 9: struct.Struct("<QII")}  # with addends, and without
_RELOCATABLE, _NO_BITS = 1, 8
_FUNCTION, _SECTION_SYMBOL = 2, 3
_ENTRY, _SPACE, _SHARED = 0x10, 0xE0, 0x40
_ELSEWHERE = 0xFFFF  # a section's number that is too large for its field
# These take no room in the file, or hold a second form of the code.
_UNREAD = (".nv.shared", ".nv.local", ".nv_debug.shared", ".nv.merc", ".nv.capmerc")


class _Header(NamedTuple):
    abi: int
    type: int
    segments_start: int
    sections_start: int
    flags: int
    segment_bytes: int
    segments: int
    section_bytes: int
    sections: int
    names_index: int


class _SectionHeader(NamedTuple):
    name: int
    type: int
    start: int
    size: int
    link: int
    info: int
    align: int


def is_cubin(head: bytes) -> bool:
    return head.startswith(MAGIC) and head[18:20] == _CUDA_MACHINE


def least_size(head: bytes) -> int:
    """Where the tables of a 64-bit ELF file end. Linkers put them last."""
    header = _Header(*_HEADER.unpack_from(head))
    return max(
        header.segments_start + header.segments * header.segment_bytes,
        header.sections_start + header.sections * header.section_bytes,
    )


def read_cubin(name: str, data: bytes) -> Cubin:
    with reading(name, "cubin"):
        if not is_cubin(data):
            raise ValueError("it does not start as one")
        if data[4] == 1:
            raise UnsupportedError(f"{name} is 32-bit code, which warplift does not read")
        if len(data) < HEADER_BYTES or len(data) < least_size(data):
            raise ValueError("it ends too soon")
        header = _Header(*_HEADER.unpack_from(data))
        headers, sections = _read_sections(header, data)
        by_name = {section.name: section for section in sections}
        symbols = _read_symbols(by_name, sections)
        for entry, table in zip(headers, sections):
            if entry.type in _RELOCATIONS and "debug" not in sections[entry.info].name:
                _read_relocations(table, _RELOCATIONS[entry.type], sections[entry.info], symbols)
        # ABI version 8, of CUDA 13, moved the architecture to the second byte of the flags.
        moved = header.abi >= 8
        version = header.flags >> 8 * moved & 0xFF
        if version < 10:
            raise ValueError("it names no architecture")
        specific = bool(header.flags & (0x8 if moved else 0x800))
        cubin = Cubin(name, version, specific, header.type != _RELOCATABLE, by_name, symbols, data)
        describe_kernels(cubin)
        return cubin


def _read_sections(header: _Header, data: bytes) -> tuple[list[_SectionHeader], list[Section]]:
    start = header.sections_start
    first = _SectionHeader(*_SECTION.unpack_from(data, start))
    table = data[start : start + _SECTION.size * (header.sections or first.size)]
    headers = list(map(_SectionHeader._make, _SECTION.iter_unpack(table)))
    strings = headers[first.link if header.names_index == _ELSEWHERE else header.names_index]
    names = data[strings.start : strings.start + strings.size]
    sections, room = [], 2 * len(data)
    for index, entry in enumerate(headers):
        name, content = _string(names, entry.name), b""
        if entry.type != _NO_BITS and name != ".nv.global" and not name.startswith(_UNREAD):
            if entry.start + entry.size > len(data):
                raise ValueError(f"section {name} ends after the file")
            if (room := room - entry.size) < 0:
                raise ValueError("its sections overlap")
            content = data[entry.start : entry.start + entry.size]
        sections.append(Section(name, index, entry.size, entry.align, content))
    return headers, sections


def _string(table: bytes, start: int) -> str:
    if (end := table.find(0, start)) < 0:
        raise ValueError("a name lies outside its table")
    return table[start:end].decode(errors="replace")


def _read_symbols(by_name: dict[str, Section], sections: list[Section]) -> list[Symbol]:
    strings, symbols = by_name[".strtab"].data, list[Symbol]()
    for start, info, other, index, offset, size in _SYMBOL.iter_unpack(by_name[".symtab"].data):
        if index == _ELSEWHERE:
            (index,) = struct.unpack_from("<I", by_name[".symtab_shndx"].data, 4 * len(symbols))
        section, kind = sections[index] if 0 < index < len(sections) else None, info & 15
        symbol = Symbol(
            _string(strings, start),
            section,
            offset,
            size,
            is_function=kind == _FUNCTION,
            is_section=kind == _SECTION_SYMBOL,
            is_kernel=kind == _FUNCTION and bool(other & _ENTRY),
            is_shared=other & _SPACE == _SHARED,
        )
        symbols.append(symbol)
    return symbols


def _read_relocations(
    table: Section, layout: struct.Struct, target: Section, symbols: list[Symbol]
) -> None:
    for offset, kind, symbol, *addend in layout.iter_unpack(table.data):
        # Data may hold its addend in place; an instruction never does.
        in_place = b"" if target.is_code else target.data[offset : offset + 8]
        extra = addend[0] if addend else int.from_bytes(in_place, "little", signed=True)
        target.relocations[offset] = Relocation(kind, symbols[symbol], extra)
