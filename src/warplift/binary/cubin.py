"""What a cubin holds: its sections, symbols, relocations and kernels."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from warplift.errors import InputError

INSTRUCTION_BYTES = 16
# The kinds of relocation that are told apart.
ADDRESS, GENERIC_ADDRESS, LOW_WORD, CALL = 2, 4, 0x38, 0x3A
_LOW_WORDS = (LOW_WORD, 0x3E, 0x70)  # also of a function, and of its entry in the unified table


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
    overhanging_copies: set[int] = field(default_factory=set)  # from PTX's .ignore_oob
    spills: set[int] = field(default_factory=set)  # the instructions that ptxas marks as such
    refusals: list[str] = field(default_factory=list)  # why its attributes cannot be lifted
    frame_bytes: int = 0
    is_encoded: bool = True  # a listing may give only the text of its instructions

    @property
    def is_code(self) -> bool:
        return self.name.startswith(".text.")


@dataclass(eq=False)
class Symbol:
    name: str
    section: Section | None  # None if another module defines it
    offset: int  # or, for shared memory that is not yet laid out, its alignment
    size: int
    is_function: bool
    is_section: bool
    is_kernel: bool = False
    is_shared: bool = False
    is_managed: bool = False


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
    block: tuple[int, int, int] | None = None  # if it requires one shape
    max_registers: int = 0
    cluster: tuple[int, int, int] | None = None
    explicit_cluster: bool = False
    grid_of_clusters: bool = False
    max_cluster_blocks: int = 0
    shared_offsets: dict[str, int] = field(default_factory=dict)  # if the cubin is not linked


@dataclass(eq=False)
class Cubin:
    name: str
    version: int  # 90 for sm_90
    specific: bool  # it uses what only that very architecture has
    linked: bool
    sections: dict[str, Section]
    symbols: list[Symbol]
    data: bytes = b""  # the file, for nvdisasm
    kernels: dict[str, KernelInfo] = field(default_factory=dict)
    separate_samplers: bool = False  # textures and samplers are independent, as in OpenCL
    ptx_version: int = 0  # the architecture that its source was compiled for, if it says
    family: bool = False  # it uses what only a target like sm_100f has
    code_only: bool = False  # it comes from a listing that has no attributes and no data

    @property
    def arch(self) -> str:
        return f"sm_{self.version}{'a' if self.specific else 'f' * self.family}"

    @property
    def reserved_shared(self) -> int:
        """The address of a kernel's first byte of shared memory."""
        return 0x400 if self.version >= 90 else 0

    def address_taken(self) -> list[Symbol]:
        """The functions that a pointer may lead to. Return addresses have addends."""
        found = (
            symbol
            for section in self.sections.values()
            for kind, symbol, addend in section.relocations.values()
            if symbol.is_function and (not section.is_code or (kind in _LOW_WORDS and not addend))
        )
        return list(dict.fromkeys(found))


@contextmanager
def reading(name: str, what: str) -> Iterator[None]:
    """Turns a parser's exceptions into an `InputError` which says that the file is damaged."""
    try:
        yield
    except (struct.error, LookupError, OverflowError):
        raise InputError(f"{name} is a damaged or cut {what}: its tables do not agree") from None
    except ValueError as reason:
        raise InputError(f"{name} is a damaged or cut {what}: {reason}") from None
