"""The base class of a unit: one cubin, PTX module or Lua file, which is read and lifted lazily."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from warplift import cache, forks
from warplift.binary.member import LEVELS, Member, release_pages
from warplift.binary.names import demangle, parameter_types
from warplift.errors import UnsupportedError
from warplift.ir.core import Global, Module, collector_paused

if TYPE_CHECKING:
    from warplift.runtime.storage import Storage
    from warplift.targets.cuda_cpp.signatures import Declaration

SANITIZED_WITHOUT = ("frame",)  # the passes that the sanitizer leaves out


def cache_key(member: Member) -> bytes:
    """A digest of a unit and of the tool that reads it, for use in the disk cache's keys."""
    from warplift.binary.tools import find_nvdisasm

    tool = cache.stamp(find_nvdisasm()) if member.kind == "cubin" else None
    stored = bytes(member.stored), member.compression, member.size, member.part
    release_pages(member.stored)
    return cache.digest((member.kind, member.name, member.arch, stored, tool))


def check_passes(without: Collection[str]) -> None:
    if without:
        from warplift.passes.pipeline import check_names

        check_names(without)


@dataclass(frozen=True)
class Facts:
    """What is known of a kernel without lifting it. None is what the input does not record."""

    instructions: int | None = None
    parameters: Sequence[tuple[int, int]] | None = None  # the offset and size of each
    registers: int | None = None
    shared_bytes: int | None = None
    local_bytes: int | None = None
    linked: bool = True  # False if it may still need other units
    max_threads: int | None = None
    block: tuple[int, int, int] | None = None  # if it requires one shape
    cluster: tuple[int, int, int] | None = None  # likewise

    @property
    def parameter_bytes(self) -> int | None:
        return None if self.parameters is None else max(map(sum, self.parameters), default=0)


class Globals(Protocol):
    """The globals that a unit's kernels share, by numbers that are the same in every process."""

    def number_of(self, variable: Global) -> int | None:
        """None if it is a kernel's own."""

    def global_numbered(self, number: int) -> Global: ...


class Unit(ABC):
    """A subclass implements `read_kernels` and `translate`, and keeps its constructor cheap."""

    def __init__(self, member: Member, without: Collection[str] = ()) -> None:
        self.member = member
        self.name = member.name
        self.arch = member.arch
        self.level = LEVELS[member.kind]
        self.without = tuple(without)
        self.expected: set[str] = set()  # kernels that will be lifted, and so are read together
        self.lock = forks.lock()  # its kernels share their globals and `storage`

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.member, self.without)

    @abstractmethod
    def read_kernels(self) -> Mapping[str, Facts]:
        """The kernels by symbol. It runs on every unit of a library, so should retain little."""

    @abstractmethod
    def translate(self, name: str, counted: bool) -> Module:
        """The front end's IR for a kernel; if `counted`, with a probe at each instruction."""

    def has_kernel(self, symbol: str) -> bool:
        """To search a cubin's bytes is ten times as quick as to read it."""
        is_unread = self.member.kind == "cubin" and "kernels" not in vars(self)
        if is_unread and symbol.isascii() and symbol.encode() not in self.member.content():
            return False
        return symbol in self.kernels

    def parameter_types(self, name: str) -> list[str]:
        """The parameters' types as the source declares them, or [] if that is not known."""
        return parameter_types(name)

    def parameter_names(self, name: str) -> list[str]:
        """Their names in debug information, or [] if there is none."""
        return []

    def declaration(self, symbol: str) -> Declaration:
        """What the decompiler is told of a function's source."""
        from warplift.targets.cuda_cpp.signatures import Declaration

        text = demangle(symbol)
        types, names = parameter_types(symbol), self.parameter_names(symbol)
        return Declaration(text * (text != symbol), types, names)

    def instructions(self, name: str) -> list[str]:
        """The text of each instruction of a kernel, and of the functions that it calls by name."""
        raise UnsupportedError(f"{self.name} has neither machine code nor PTX")

    def variable_names(self) -> list[str]:
        """The symbols of its `__device__` and `__constant__` variables."""
        return []

    def place(self, variable: str) -> tuple[Global, int, int]:
        """The global that holds a variable, and the variable's offset and size in it."""
        raise KeyError(variable)

    @property
    def shared_globals(self) -> Globals | None:
        """None if its lifted kernels are not to be cached."""
        return None

    def identity(self, name: str, without: tuple[str, ...] = ()) -> cache.Key | None:
        """What stands for a lifted kernel in the cache's keys, if it is cached."""
        if cache.folder() and self.shared_globals:
            return "kernel", self.cache_key, name, self.without + without
        return None

    @cached_property
    def cache_key(self) -> bytes:
        return cache_key(self.member)

    @cached_property
    def kernels(self) -> Mapping[str, Facts]:
        return self.read_kernels()

    @cached_property
    def storage(self) -> Storage:
        from warplift.runtime.storage import Storage  # lifting has no need of NumPy

        return Storage()

    def lift(self, name: str, counted: bool = False, without: tuple[str, ...] = ()) -> Module:
        """Translates a kernel and runs the passes, unless `counted`: they would fold its probes."""
        with self.lock, collector_paused():
            key = None if counted else self.identity(name, without)
            if key is None or (shared := self.shared_globals) is None:
                return self._lift(name, counted, without)
            from warplift.ir import packing

            if cached := cache.read(key):
                return packing.unpack(cached, shared.global_numbered)
            module = self._lift(name, counted, without)
            cache.write(key, packing.pack(module, shared.number_of))
            return module

    def _lift(self, name: str, counted: bool, without: tuple[str, ...]) -> Module:
        try:
            module = self.translate(name, counted)
        except RecursionError:
            raise UnsupportedError(f"{name}: its calls or pointers nest too deeply") from None
        if not counted:
            from warplift.passes.pipeline import run_passes

            run_passes(module, self.without + without)
        return module

    def lift_for_sanitizer(self, name: str) -> Module | None:
        """With its stack left in memory, where what is unwritten shows. None if it has none."""
        if self.level not in ("sass", "ptx") or self.kernels[name].local_bytes == 0:
            return None
        return self.lift(name, without=SANITIZED_WITHOUT)
