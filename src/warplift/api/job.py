"""Lifting one unit as a job: plain data goes to a worker, and plain data comes back."""

from __future__ import annotations

import pickle
from dataclasses import astuple, dataclass, field, replace
from typing import Literal

from warplift import cache
from warplift.api.unit import check_passes, open_unit
from warplift.binary.member import Member
from warplift.binary.names import demangle
from warplift.errors import InputError, UnsupportedError
from warplift.targets.architectures import check_architecture

SUFFIXES = {"llvm": ".ll", "ptx": ".ptx", "spirv": ".spv", "ir": ".wir"}


@dataclass(frozen=True)
class Settings:
    """A wrong one is refused here, before any work is done."""

    form: str = "llvm"
    target_arch: str | None = None
    without: tuple[str, ...] = ()
    sources: bool = False
    explain: bool = False
    cached: bool = True

    def __post_init__(self) -> None:
        if self.form not in SUFFIXES:
            raise InputError(f"cannot lift to {self.form!r}; there are {', '.join(SUFFIXES)}")
        if (self.explain or self.sources) and self.form not in ("llvm", "ir"):
            raise InputError("explanations and sources are comments, which only llvm and ir have")
        if self.target_arch:
            check_architecture(self.target_arch)
        check_passes(self.without)


@dataclass
class Outcome:
    """How one kernel fared. It has `failed` if warplift or a worker did, not the kernel."""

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
    """What became of one cubin, PTX module or Lua file."""

    file: str
    unit: str
    arch: str
    code: bytes = field(default=b"", repr=False)  # a module of the kernels that lifted, if any did
    kernels: list[Outcome] = field(default_factory=list, repr=False)
    error: str | None = None  # why it could not be read, or why its worker gave nothing


@dataclass(frozen=True)
class Job:
    """It holds the unit's bytes, so a worker needs nothing but warplift."""

    file: str
    member: Member
    kernels: tuple[str, ...]
    settings: Settings

    def given_up(self, status: Literal["refused", "failed"], reason: str) -> Lifted:
        outcomes = [Outcome(name, status, reason) for name in self.kernels]
        return Lifted(self.file, self.member.name, self.member.arch, b"", outcomes, reason)


def run_job(job: Job) -> Lifted:
    try:
        with cache.turned_off(not job.settings.cached):
            # Reading a saved listing warns of what it lacks, which must be said every time.
            remember = cache.folder() and job.member.kind != "listing"
            code, outcomes = _remembered(job) if remember else _lift(job)
    except InputError as error:
        return job.given_up("refused", str(error))
    except UnsupportedError as reason:
        return replace(job.given_up("refused", str(reason)), error=None)
    return Lifted(job.file, job.member.name, job.member.arch, code, outcomes)


def _remembered(job: Job) -> tuple[bytes, list[Outcome]]:
    import llvmlite

    from warplift.api.caching import identity

    key = ("lift", identity(job.member), job.kernels, astuple(job.settings), llvmlite.__version__)
    if kept := cache.read(key):
        code, outcomes = pickle.loads(kept)
    else:
        code, outcomes = _lift(job)
        if all(outcome.status != "failed" for outcome in outcomes):
            cache.write(key, pickle.dumps((code, outcomes)))
    return code, outcomes


def _lift(job: Job) -> tuple[bytes, list[Outcome]]:
    from warplift.api.writing import write_unit  # a result from the cache needs no compiler

    return write_unit(open_unit(job.member, job.settings.without), job.kernels, job.settings)
