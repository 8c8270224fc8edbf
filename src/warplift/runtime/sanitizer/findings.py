"""What the sanitizer finds, as records and as text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from warplift.errors import KernelFault
from warplift.instrument.sites import Kind

Index = tuple[int, int, int]
_MOST_SHOWN = 5


@dataclass(frozen=True)
class Access:
    """One side of a finding. What is not known, or does not apply, is empty."""

    action: str  # as "write", "atomic update" or "barrier"
    instruction: str = ""
    source: str = ""  # as saxpy.cu:3
    thread: Index | None = None
    block: Index | None = None
    work: str = ""  # the launch or the copy that it is part of, where there are several

    def __str__(self) -> str:
        parts = (self.thread, f"thread {self.thread}"), (self.block, f"block {self.block}")
        who = " of ".join(text for known, text in (*parts, (self.work, self.work)) if known)
        text = self.action + f" by {who}" * bool(who)
        text += f", at {self.instruction}" * bool(self.instruction)
        return text + f" ({self.source})" * bool(self.source)


@dataclass(frozen=True)
class Address:
    array: str  # as "argument 2" or "shared memory"
    offset: int  # in bytes

    def __str__(self) -> str:
        return f"byte {self.offset} of {self.array}"


@dataclass(frozen=True)
class Finding:
    """One bug. It shows the first of `count` cases that differ only in threads and addresses."""

    kind: Kind
    problem: str
    accesses: tuple[Access, ...]
    address: Address | None = None
    advice: str = ""  # what would have prevented it
    count: int = 1

    @property
    def key(self) -> tuple[object, ...]:
        """The same for equal findings, whichever access came first."""
        places = sorted((x.action, x.source or x.instruction) for x in self.accesses)
        return self.kind, self.problem, *places

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        head = self.problem + f", at {self.address}" * bool(self.address)
        head += f" ({self.count:,} times)" * (self.count > 1)
        return "\n  ".join(filter(None, [head, *map(str, self.accesses), self.advice]))


class SanitizerFault(KernelFault):
    """A launch ran to its end, but the sanitizer found bugs in it."""

    findings: Sequence[Finding] = ()

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> SanitizerFault:
        fault = cls(listed(findings))
        fault.findings = findings
        return fault


def listed(findings: Sequence[Finding]) -> str:
    """The first few, and then the first of each other kind."""
    shown = list(findings[:_MOST_SHOWN])
    for finding in findings:
        if all(finding.kind is not other.kind for other in shown):
            shown.append(finding)
    rest = len(findings) - len(shown)
    return "\n".join([*map(str, shown), *[f"and {rest} more findings"] * bool(rest)])
