"""What CUDA's handles and pointers stand for, apart from code and graphs."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, Protocol, TypeVar

from warplift.runtime.context import Context
from warplift.runtime.cpu.launcher import CpuKernel, StreamLauncher
from warplift.runtime.memory import Allocation
from warplift.runtime.storage import Storage
from warplift.runtime.streams import Record, Stream
from warplift.shim.code import Function, Library
from warplift.shim.graph import Capture, Node
from warplift.shim.status import CudaError
from warplift.targets.cpu.layout import Variant

_ids = itertools.count(1)


def new_id() -> int:
    return next(_ids)


class HasHandle(Protocol):
    handle: int


Held = TypeVar("Held", bound=HasHandle)


class Handles:
    """No handle is given twice, so a stale one is always found out. None is a valid address."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._next = itertools.count(0x0100_0000_0000_0000, 0x100)

    def of(self, held: HasHandle) -> int:
        if not held.handle:
            held.handle = next(self._next)
            self._objects[held.handle] = held
        return held.handle

    def find(self, handle: int, kind: type[Held]) -> Held | None:
        return found if isinstance(found := self._objects.get(handle), kind) else None

    def get(self, handle: int, kind: type[Held], error: str = "INVALID_HANDLE") -> Held:
        if (found := self.find(handle, kind)) is None:
            raise CudaError(error)
        return found

    def drop(self, held: HasHandle) -> None:
        self._objects.pop(held.handle, None)


@dataclass(eq=False)
class CudaContext:
    """The primary one keeps its handle when it is reset, and gets a new `device` when next used."""

    flags: int = 0
    device: Context | None = None
    handle: int = 0
    id: int = field(default_factory=new_id)
    settings: dict[str, int] = field(default_factory=dict)  # limits, and preferences for caches
    blocks: set[Block] = field(default_factory=set)
    owned: set[HasHandle] = field(default_factory=set)
    images: dict[int, Any] = field(default_factory=dict)  # texture and surface objects
    storages: dict[Library, Storage] = field(default_factory=dict)
    kernels: dict[Function, CpuKernel] = field(default_factory=dict)
    launchers: dict[tuple[Function, Variant], StreamLauncher] = field(default_factory=dict)
    legacy: CudaStream = field(init=False)


@dataclass(eq=False)
class CudaStream:
    context: CudaContext
    queue: Stream
    flags: int = 0
    priority: int = 0
    handle: int = 0
    id: int = field(default_factory=new_id)
    attributes: dict[int, bytes] = field(default_factory=dict)  # hints, which change no result
    capture: Capture | None = None
    dependencies: list[Node] = field(default_factory=list)  # of the next node that it captures
    shown: Any = None  # the array of those that the program was last given


@dataclass(eq=False)
class Event:
    context: CudaContext
    flags: int
    handle: int = 0
    record: Record | None = None
    captured: tuple[Capture, list[Node]] | None = None
    counts: Any = None  # if processes share it: how often it was recorded, and how often reached


class Kind(Enum):
    DEVICE = "device"
    MANAGED = "managed"
    PINNED = "pinned"
    REGISTERED = "registered"
    MAPPED = "mapped"  # of virtual memory
    IMPORTED = "imported"  # from another process


@dataclass(eq=False)
class Pool:
    kind: Kind = Kind.DEVICE
    most_bytes: int = 0
    is_default: bool = False
    handle: int = 0
    figures: dict[str, int] = field(default_factory=dict)  # its attributes, by CUDA's names

    def add(self, size: int) -> None:
        """Freed memory goes back at once, so a pool reserves just what it uses."""
        used = self.figures.get("USED_MEM_CURRENT", 0) + size
        for name in ("USED_MEM", "RESERVED_MEM"):
            self.figures[f"{name}_CURRENT"] = used
            self.figures[f"{name}_HIGH"] = max(self.figures.get(f"{name}_HIGH", 0), used)


@dataclass(eq=False)
class Block(Allocation):
    """An allocation that the program asked for."""

    kind: Kind = Kind.DEVICE
    context: CudaContext | None = None
    flags: int = 0
    pool: Pool | None = None
    id: int = 0
    is_freed: bool = False  # though a stream may not have got so far
    of_graph: bool = False  # then it has the same address each time that its graph is launched
    was_launched: bool = False
    advice: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Physical:
    """Memory with no address, for the program to map. It is a file, which may be shared."""

    descriptor: int
    size: int
    properties: bytes
    references: int = 1  # the program's handles, and its mappings
    handle: int = 0


@dataclass(eq=False)
class Mapping:
    physical: Physical
    block: Block
    access: int = 0


class Plan(NamedTuple):
    """A launch that has been checked, and that the program may repeat with any grid and values."""

    stream: Stream
    run: Callable[[tuple[int, int, int], bytes], None]
    parameter_bytes: int


@dataclass(eq=False)
class LogCallback:
    function: int
    data: int
    handle: int = 0
