"""Loaded code: which part of an image a GPU would take, its kernels, and its variables."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from warplift import forks
from warplift.api.sass_unit import SassUnit
from warplift.api.selection import open_unit
from warplift.api.unit import Unit
from warplift.architectures import arch_version
from warplift.binary import elf, fatbin
from warplift.binary.cubin import KernelInfo
from warplift.binary.files import read_groups
from warplift.binary.member import Member
from warplift.errors import Error, InputError, UnsupportedError
from warplift.ir.core import Module
from warplift.runtime.geometry import Extent
from warplift.runtime.gpus import GPUS, PLAIN_SHARED_BYTES, Gpu
from warplift.runtime.storage import Storage
from warplift.shim.link import Link
from warplift.shim.options import Options
from warplift.shim.status import CudaError, require
from warplift.targets.preparation import frame_bytes, static_shared_bytes

_WRAPPER = b"\xb1CbF"  # nvcc's record that points to a fatbin
REQUIRED_CLUSTER = [f"REQUIRED_CLUSTER_{side}" for side in ("WIDTH", "HEIGHT", "DEPTH")]
_USUAL_GPU = 90
_UNKNOWN_REGISTERS = 32  # PTX does not say


def read_image(link: Link, address: int) -> bytes:
    """A fatbin, a cubin or PTX in the program's memory. Only its own bytes tell its length."""
    require(address)
    if link.read(address, 1) not in (_WRAPPER[:1], fatbin.MAGIC[:1], elf.MAGIC[:1]):
        return link.read_string(address)
    head = link.read(address, 16)
    if head.startswith(_WRAPPER):
        return read_image(link, int.from_bytes(head[8:], "little"))
    if head.startswith(fatbin.MAGIC):
        return link.read(address, 16 + int.from_bytes(head[8:], "little"))
    require(head.startswith(elf.MAGIC_64), "INVALID_IMAGE")
    return link.read(address, elf.file_size(link.read(address, elf.HEADER_BYTES)))


def members_of(name: str, image: bytes) -> list[Member]:
    is_text = b"\0" not in image.rstrip(b"\0")
    try:
        groups = read_groups(Path(name), False, image)
    except Error as error:
        is_ptx = is_text and b".version" in image
        raise CudaError("INVALID_PTX" if is_ptx else "INVALID_IMAGE", why=str(error)) from None
    members = [member for group in groups for member in group]
    require(all(member.kind in ("cubin", "ptx", "lto") for member in members), "INVALID_IMAGE")
    return members


def gpu_for(members: Sequence[Member]) -> Gpu:
    """The usual one if it can run the machine code, or else the nearest that can."""
    code = [m for m in members if m.kind == "cubin"] or [m for m in members if m.kind == "ptx"]
    able = [v for v in GPUS if any(arch_version(member.arch) == v for member in code)]
    if not able or any(runs_on(member, _USUAL_GPU) for member in code):
        return GPUS[_USUAL_GPU]
    return GPUS[min(able, key=lambda v: (v > _USUAL_GPU, abs(v - _USUAL_GPU)))]


def runs_on(member: Member, gpu: int) -> bool:
    """By CUDA's rules of compatibility."""
    version = arch_version(member.arch)
    if member.arch.endswith("a"):
        return version == gpu
    is_portable = member.kind == "ptx" and not member.arch.endswith("f")
    return version <= gpu and (is_portable or version // 10 == gpu // 10)


def choose(members: Sequence[Member], gpu: Gpu, options: Options) -> list[Member]:
    """What a driver would take. If no GPU was asked for, any code is better than none."""
    code = [member for member in members if member.kind != "lto"]
    fitting = [member for member in code if runs_on(member, gpu.version)]
    if not (choices := fitting or code * (options.arch is None)):
        has = ", ".join(dict.fromkeys(f"{m.kind} for {m.arch}" for m in members))
        why = f"there is no code for sm_{gpu.version}, only {has}; --arch chooses the GPU"
        raise CudaError("NO_BINARY_FOR_GPU", why=why)

    def merit(member: Member) -> tuple[bool, int, str]:
        is_wanted = (member.kind == "ptx") == (options.level == "ptx")
        return is_wanted, -abs(arch_version(member.arch) - gpu.version), member.arch

    best = max(map(merit, choices))
    return [member for member in choices if merit(member) == best]


class Library:
    """What CUDA calls a module or a library. Each context has its own copy of the variables."""

    handle = 0

    def __init__(self, members: Sequence[Member], managed: Storage) -> None:
        self.units = [open_unit(member) for member in members]
        self.managed = managed
        self._functions: dict[str, Function] = {}
        try:
            for unit in self.units:
                if isinstance(unit, SassUnit):
                    _ = unit.cubin  # which listing the kernels alone would read and not keep
            self._homes = {name: unit for unit in self.units for name in unit.kernels}
        except Error as error:
            kind = "INVALID_PTX" if self.units[0].level == "ptx" else "INVALID_IMAGE"
            raise CudaError(kind, why=str(error)) from None

    @property
    def kernel_names(self) -> Collection[str]:
        return self._homes.keys()

    @property
    def functions(self) -> list[Function]:
        """Those that have been asked for."""
        return list(self._functions.values())

    def function(self, name: str) -> Function:
        require(name in self._homes, "NOT_FOUND")
        if name not in self._functions:
            self._functions[name] = Function(self, self._homes[name], name)
        return self._functions[name]

    @cached_property
    def _variables(self) -> dict[str, Unit]:
        return {name: unit for unit in self.units for name in unit.variable_names()}

    def variable(self, name: str, storage: Storage) -> tuple[int, int]:
        """Its address and size."""
        require(name in self._variables, "NOT_FOUND", runtime="InvalidSymbol")
        unit = self._variables[name]
        try:
            with unit.lock:
                holder, start, size = unit.place(name)
        except UnsupportedError as error:
            raise CudaError("NOT_SUPPORTED", why=str(error)) from None
        return storage[holder].ctypes.data + start, size


class Resources(NamedTuple):
    registers: int
    shared_bytes: int
    local_bytes: int
    constant_bytes: int
    max_threads: int  # its launch bound, or 0
    ptx_version: int
    binary_version: int = 0  # 0 for PTX, which a driver compiles for its own GPU


class Clusters(NamedTuple):
    """What a kernel was compiled to require of them."""

    shape: Extent | None = None
    are_explicit: bool = False
    most_blocks: int = 0
    block: Extent | None = None  # if its grid counts clusters, and its launches give no block


class Function:
    """What CUDA calls a function or a kernel. It is lifted when it is first launched."""

    handle = 0

    def __init__(self, library: Library, unit: Unit, name: str) -> None:
        self.library, self.unit, self.name = library, unit, name
        self.parameters = list(unit.kernels[name].parameters or ())
        self.parameter_bytes = max(map(sum, self.parameters), default=0)
        self.settings: dict[str, int] = {}  # the attributes that the program has set
        self._lifted: Module | Error | None = None
        self._lock = forks.lock()

    def lifted(self) -> Module:
        with self._lock:
            if self._lifted is None:
                try:
                    self._lifted = self.unit.lift(self.name)
                except (UnsupportedError, InputError) as error:
                    self._lifted = error
        if isinstance(self._lifted, Error):
            raise self._lifted.with_traceback(None)
        return self._lifted

    @cached_property
    def for_sanitizer(self) -> Module:
        return self.unit.lift_for_sanitizer(self.name) or self.lifted()

    @cached_property
    def resources(self) -> Resources:
        version = arch_version(self.unit.arch)
        if isinstance(self.unit, SassUnit):
            cubin = self.unit.cubin
            info, bank = cubin.kernels[self.name], cubin.sections.get(".nv.constant3")
            sizes = info.shared_bytes, info.frame_bytes, bank.size if bank else 0
            versions = cubin.ptx_version or version, version
            return Resources(info.registers, *sizes, info.max_threads, *versions)
        try:
            module = self.lifted()
        except Error:  # its launch says why
            return Resources(_UNKNOWN_REGISTERS, 0, 0, 0, 0, version)
        constant = sum(x.size for x in module.globals() if x.space == "constant")
        sizes = static_shared_bytes(module), frame_bytes(module.kernel), constant
        registers = min(module.registers or _UNKNOWN_REGISTERS, _UNKNOWN_REGISTERS)
        return Resources(registers, *sizes, module.max_threads, version)

    @cached_property
    def clusters(self) -> Clusters:
        facts: KernelInfo | Module
        try:
            unit = self.unit
            facts = unit.cubin.kernels[self.name] if isinstance(unit, SassUnit) else self.lifted()
        except Error:  # its launch says why
            return Clusters()
        shape = facts.cluster if facts.cluster and all(facts.cluster) else None
        if isinstance(facts, Module) and not facts.explicit_cluster:
            shape = None
        block = facts.block if facts.grid_of_clusters else None
        return Clusters(shape, facts.explicit_cluster, facts.max_cluster_blocks, block)

    @property
    def required_cluster(self) -> Extent | None:
        x, y, z = (self.settings.get(name, 0) for name in REQUIRED_CLUSTER)
        return self.clusters.shape or ((x, y, z) if x or y or z else None)

    @property
    def needs_clusters(self) -> bool:
        return self.clusters.are_explicit or bool(self.settings.get("CLUSTER_SIZE_MUST_BE_SET"))

    def most_threads(self, gpu: Gpu) -> int:
        return min(gpu.most_threads(self.resources.registers), self.resources.max_threads or 1024)

    @property
    def most_dynamic_bytes(self) -> int:
        plain = max(PLAIN_SHARED_BYTES - self.resources.shared_bytes, 0)
        return self.settings.get("MAX_DYNAMIC_SHARED_SIZE_BYTES", plain)

    def resident_blocks(self, gpu: Gpu, threads: int, dynamic_bytes: int) -> int:
        """On each multiprocessor."""
        if dynamic_bytes > self.most_dynamic_bytes:
            return 0
        shared = self.resources.shared_bytes + dynamic_bytes
        return gpu.resident_blocks(threads, self.resources.registers, shared)
