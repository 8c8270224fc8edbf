"""Gives each function and variable of a cubin a name of its own.

A linker keeps each object's private names, such as $str, as they are. A listing refers to things
only by name, and nvdisasm tells such twins apart in a way that the cubin does not show.
"""

from __future__ import annotations

import struct

from warplift.binary import elf
from warplift.binary.cubin import Section, Symbol

_VARIABLES = (".nv.global", ".nv.constant3")
_PLACE = struct.Struct("<QQ")  # a section's start and size, at byte 24 of its header


def repeated(symbols: list[Symbol]) -> list[int]:
    """The numbers of the symbols whose names an earlier one has."""
    first: dict[str, int] = {}
    return [
        number
        for number, symbol in enumerate(symbols)
        if symbol.section and not symbol.is_section and symbol.name
        if symbol.is_function or symbol.section.name.startswith(_VARIABLES)
        if first.setdefault(symbol.name, number) != number
    ]


def with_unique_names(data: bytes, sections: list[Section], symbols: list[Symbol]) -> bytes:
    header = elf.read_header(data)
    headers = elf.read_section_headers(header, data)
    symtab, strtab = (next(s for s in sections if s.name == n) for n in (".symtab", ".strtab"))
    shstrtab = sections[elf.names_index(header, data)]
    file, tables = bytearray(data), {table: bytearray(table.data) for table in (strtab, shstrtab)}

    def rename(field: int, table: Section, name: str) -> None:
        struct.pack_into("<I", file, field, len(tables[table]))
        tables[table] += name.encode() + b"\0"

    def header_of(section: Section) -> int:
        return header.sections_start + elf.SECTION.size * section.index

    suffixes: dict[int, str] = {}  # by the code section, which shares them with those about it
    for number in repeated(symbols):
        symbol, suffix = symbols[number], f"_{number}"
        rename(headers[symtab.index].start + elf.SYMBOL.size * number, strtab, symbol.name + suffix)
        if symbol.section and symbol.section.name == f".text.{symbol.name}":
            suffixes[symbol.section.index] = suffix
    for section, entry in zip(sections, headers):
        if ending := suffixes.get(section.index if section.is_code else entry.info):
            if section is not symtab:
                rename(header_of(section), shstrtab, section.name + ending)
    for table, content in tables.items():
        _PLACE.pack_into(file, header_of(table) + 24, len(file), len(content))
        file += content
    return bytes(file)
