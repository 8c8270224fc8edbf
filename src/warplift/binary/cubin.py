"""Reads a cubin: its functions, parameters, sizes, data and relocations."""

from __future__ import annotations

import io
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from warplift.errors import InputError

INSTRUCTION_BYTES = 16
_SYMBOL = struct.Struct("<IBBHQQ")
_FUNCTION, _SECTION, _ENTRY = 2, 3, 0x10
_UNKNOWN = 0xFFFFFFFF
_MBARRIER_INIT = 0  # a kind of mbarrier instruction
_SPILL = 1  # a kind of annotation
_ACCELERATOR_TARGET = 0x09  # a record of .nv.compat


class _Attribute(IntEnum):
    """The EIATTR records of .nv.info that matter here."""

    MAX_THREADS = 0x05
    PARAMETER_BANK = 0x0A
    REQUIRED_THREADS = 0x10
    FRAME_SIZE = 0x11
    MIN_STACK_SIZE = 0x12
    PARAMETER = 0x17
    COLLECTIVE_ADDRESSES = 0x28
    COLLECTIVE_MASKS = 0x29
    REGISTERS = 0x2F
    BRANCH_TARGETS = 0x34
    MBARRIER_INSTRUCTIONS = 0x39
    CLUSTER_SIZE = 0x3D
    LARGE_PARAMETER = 0x45
    SEPARATE_SAMPLERS = 0x4D
    ANNOTATIONS = 0x55


@dataclass(eq=False)
class Section:
    name: str
    index: int
    size: int
    align: int
    data: bytes
    relocations: dict[int, Relocation] = field(default_factory=dict)
    # For code: each indirect branch's targets, and each collective's member-mask register.
    branch_targets: dict[int, tuple[int, ...]] = field(default_factory=dict)
    collectives: dict[int, int | None] = field(default_factory=dict)
    mbarrier_inits: set[int] = field(default_factory=set)  # which may be plain stores
    spills: set[int] = field(default_factory=set)  # the instructions that ptxas marks as such


@dataclass(eq=False)
class Symbol:
    name: str
    section: Section | None  # None if another module defines it
    offset: int
    size: int
    is_function: bool
    is_section: bool


class Relocation(NamedTuple):
    kind: int
    symbol: Symbol
    addend: int


class Parameter(NamedTuple):
    offset: int
    size: int


@dataclass(eq=False)
class KernelInfo:
    name: str
    code: Section
    instructions: int
    parameters: list[Parameter] = field(default_factory=list)
    parameter_base: int = 0  # in constant bank 0
    shared_bytes: int = 0  # static, less what the architecture reserves
    frame_bytes: int = 0
    stack_bytes: int | None = 0  # with its callees; None if they recurse
    registers: int = 0
    max_threads: int = 0
    cluster: tuple[int, int, int] = (1, 1, 1)


class Cubin:
    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self.data = data
        self.sections: dict[str, Section] = {}
        self.symbols: list[Symbol] = []
        self.kernels: dict[str, KernelInfo] = {}
        self.separate_samplers = False  # textures and samplers are independent, as in OpenCL
        try:
            self._read(ELFFile(io.BytesIO(data)))
        except (ELFError, struct.error, LookupError, ValueError, OverflowError) as error:
            raise InputError(f"{name} is a damaged or cut cubin: {error}") from None

    @property
    def arch(self) -> str:
        """As sm_90, or sm_90a if it uses what only that very architecture has."""
        compatibility = self.sections.get(".nv.compat")
        facts = _records(compatibility.data) if compatibility else {}
        specific = self._flagged_specific or facts.get(_ACCELERATOR_TARGET) == [(1,)]
        return f"sm_{self.version}{'a' * specific}"

    @property
    def reserved_shared(self) -> int:
        """The address of a kernel's first byte of shared memory."""
        return 0x400 if self.version >= 90 else 0

    def _read(self, elf: ELFFile) -> None:
        # ABI version 8 moved the architecture from the first byte of the flags to the second.
        flags, moved = elf["e_flags"], elf["e_ident"]["EI_ABIVERSION"] >= 8
        self.version: int = flags >> 8 * moved & 0xFF
        self._flagged_specific = bool(flags & (0x8 if moved else 0x800))
        headers = [(section.name, section.header) for section in elf.iter_sections()]
        sections = [self._section(index, *entry) for index, entry in enumerate(headers)]
        self.sections = {section.name: section for section in sections}
        self._read_symbols(sections)
        for section, (_, header) in zip(sections, headers):
            if header["sh_type"] in ("SHT_REL", "SHT_RELA") and "debug" not in section.name:
                self._read_relocations(section, sections[header["sh_info"]], header["sh_type"])
            elif section.name == ".nv.info":
                self._read_module_info(section)
            elif section.name.startswith(".nv.info."):
                self._read_function_info(section, sections[header["sh_info"]])
        for name, kernel in self.kernels.items():
            if shared := self.sections.get(f".nv.shared.{name}"):
                kernel.shared_bytes = max(shared.size - self.reserved_shared, 0)

    def _section(self, index: int, name: str, header: Any) -> Section:
        start, size = header["sh_offset"], header["sh_size"]
        empty = header["sh_type"] == "SHT_NOBITS" or name.startswith((".nv.shared", ".nv.local"))
        empty |= name == ".nv.global" or name.startswith(".nv.merc")
        if not empty and start + size > len(self.data):
            raise ValueError(f"section {name} ends after the file")
        data = b"" if empty else self.data[start : start + size]
        return Section(name, index, size, header["sh_addralign"], data)

    def _read_symbols(self, sections: list[Section]) -> None:
        strings = self.sections[".strtab"].data
        table = self.sections[".symtab"].data
        for start, info, other, index, offset, size in _SYMBOL.iter_unpack(table):
            name = strings[start : strings.index(0, start)].decode(errors="replace")
            section = sections[index] if 0 < index < len(sections) else None
            kind = info & 15
            self.symbols.append(
                Symbol(name, section, offset, size, kind == _FUNCTION, kind == _SECTION)
            )
            if kind == _FUNCTION and other & _ENTRY and section and size:
                self.kernels[name] = KernelInfo(name, section, size // INSTRUCTION_BYTES)

    def _read_relocations(self, table: Section, target: Section, kind: str) -> None:
        layout = "<QIIq" if kind == "SHT_RELA" else "<QII"
        for offset, type, symbol, *addend in struct.iter_unpack(layout, table.data):
            in_place = int.from_bytes(target.data[offset : offset + 8], "little", signed=True)
            relocation = Relocation(type, self.symbols[symbol], addend[0] if addend else in_place)
            target.relocations[offset] = relocation

    def _read_module_info(self, section: Section) -> None:
        records = _records(section.data)
        self.separate_samplers = bool(records[_Attribute.SEPARATE_SAMPLERS])
        for attribute in (_Attribute.REGISTERS, _Attribute.FRAME_SIZE, _Attribute.MIN_STACK_SIZE):
            for symbol, number in records[attribute]:
                if kernel := self.kernels.get(self.symbols[symbol].name):
                    if attribute is _Attribute.REGISTERS:
                        kernel.registers = number
                    elif attribute is _Attribute.FRAME_SIZE:
                        kernel.frame_bytes = number
                    else:
                        kernel.stack_bytes = None if number == _UNKNOWN else number

    def _read_function_info(self, section: Section, code: Section) -> None:
        records = _records(section.data)
        for words in records[_Attribute.BRANCH_TARGETS]:
            while words:
                address, _, count = words[:3]
                code.branch_targets[address], words = words[3 : 3 + count], words[3 + count :]
        addresses = sum(records[_Attribute.COLLECTIVE_ADDRESSES], ())
        masks = sum(records[_Attribute.COLLECTIVE_MASKS], ()) or [_UNKNOWN] * len(addresses)
        for address, mask in zip(addresses, masks):
            code.collectives[address] = mask & 0xFF if mask >> 8 == 0x50000 else None
        for words in records[_Attribute.MBARRIER_INSTRUCTIONS]:
            kinds = zip(words[::4], words[3::4])
            code.mbarrier_inits.update(at for at, kind in kinds if kind & 0xFF == _MBARRIER_INIT)
        for words in records[_Attribute.ANNOTATIONS]:
            code.spills.update(at for kind, at in zip(words[::2], words[1::2]) if kind == _SPILL)

        kernel = self.kernels.get(section.name.removeprefix(".nv.info."))
        if kernel is None:
            return
        found = [(place >> 16, size >> 18) for _, place, size in records[_Attribute.PARAMETER]]
        for _, place, size in records[_Attribute.LARGE_PARAMETER]:
            found.append((place >> 16, size & 0xFFFF))
        kernel.parameters = [Parameter(*entry) for entry in sorted(found)]
        for _, place in records[_Attribute.PARAMETER_BANK]:
            kernel.parameter_base = place & 0xFFFF
        for x, y, z in records[_Attribute.MAX_THREADS] + records[_Attribute.REQUIRED_THREADS]:
            kernel.max_threads = x * y * z
        for x, y, z in records[_Attribute.CLUSTER_SIZE]:
            kernel.cluster = x, y, z


def _records(data: bytes) -> dict[int, list[tuple[int, ...]]]:
    """The words of each record, by attribute. A short record's value is in its size field."""
    records, position = defaultdict(list), 0
    while position < len(data):
        form, attribute, size = struct.unpack_from("<BBH", data, position)
        position += 4
        if form == 4:
            records[attribute].append(struct.unpack_from(f"<{size // 4}I", data, position))
            position += size
        else:
            records[attribute].append((size,))
    return records
