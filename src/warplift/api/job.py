"""The plain data that goes to a worker process to lift one unit, and that comes back."""

from dataclasses import dataclass, field
from typing import Literal

from warplift.api.unit import check_passes
from warplift.binary.member import Member
from warplift.binary.names import demangle
from warplift.errors import InputError
from warplift.targets.architectures import check_architecture

SUFFIXES = {"llvm": ".ll", "cuda": ".cu", "ptx": ".ptx", "spirv": ".spv", "ir": ".wir"}


@dataclass(frozen=True)
class Settings:
    """The options of a job. They are checked on construction, before any work is done."""

    form: str = "llvm"
    target_arch: str | None = None
    without: tuple[str, ...] = ()
    sources: bool = False
    explain: bool = False
    cached: bool = True

    def __post_init__(self) -> None:
        if self.form not in SUFFIXES:
            raise InputError(f"cannot lift to {self.form!r}; there are {', '.join(SUFFIXES)}")
        if (self.explain or self.sources) and self.form in ("ptx", "spirv"):
            raise InputError("explanations and sources are comments, for llvm, cuda or ir")
        if self.target_arch:
            check_architecture(self.target_arch)
        check_passes(self.without)


@dataclass
class Outcome:
    """The result for one kernel. "failed" means a fault of warplift or of a worker."""

    name: str
    status: Literal["lifted", "refused", "failed"] = "lifted"
    reason: str | None = None
    instructions: int | None = None
    params: list[str] | None = None
    values: int | None = None
    casts: int | None = None
    conflicts: int | None = None

    @property
    def demangled(self) -> str:
        return demangle(self.name)


@dataclass
class Lifted:
    """The result for one cubin, PTX module or Lua file."""

    file: str
    unit: str
    arch: str
    code: bytes = field(default=b"", repr=False)  # a module of the kernels that lifted, if any did
    kernels: list[Outcome] = field(default_factory=list, repr=False)
    error: str | None = None  # why it could not be read, or why its worker gave nothing


@dataclass(frozen=True)
class Job:
    """Some kernels of one unit to lift. It holds the unit's bytes, so a worker needs no file."""

    file: str
    member: Member
    kernels: tuple[str, ...]
    settings: Settings

    def failure(self, status: Literal["refused", "failed"], reason: str) -> Lifted:
        outcomes = [Outcome(name, status, reason) for name in self.kernels]
        return Lifted(self.file, self.member.name, self.member.arch, b"", outcomes, reason)
