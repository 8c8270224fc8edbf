"""What the helpers have to tell: on standard error at once, and in a journal for `--report`."""

from __future__ import annotations

import json
import os
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from warplift.binary.names import demangle
from warplift.errors import printable_lines

if TYPE_CHECKING:
    from warplift.runtime.sanitizer.findings import Finding

_MOST_NAMED = 3  # of the leaks, in their note


@dataclass
class KernelRecord:
    launches: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    refusals: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


class Journal:
    """A file in memory, to which each helper adds lines of JSON."""

    def __init__(self) -> None:
        unnamed = os.memfd_create("warplift-report")
        self.descriptor = os.open(f"/proc/self/fd/{unnamed}", os.O_RDWR | os.O_APPEND)
        os.close(unnamed)
        self._said: set[str] = set()
        self.recent_faults: list[str] = []
        self._kernels: dict[str, KernelRecord] = {}
        self._repeats: dict[str, int] = {}  # of each finding, by its key, since they were saved
        self._recent_findings: set[str] = set()
        self._counting = threading.Lock()
        self._saved: dict[str, tuple[int, float, float]] = {}

    def say(self, message: str) -> bool:
        """Once for each process. False if it has been said before."""
        if message in self._said:
            return False
        self._said.add(message)
        with suppress(OSError):
            os.write(2, f"warplift: {printable_lines(message)}\n".encode(errors="replace"))
        return True

    def kernel(self, name: str) -> KernelRecord:
        return self._kernels.setdefault(name, KernelRecord())

    def refusal(self, kernel: str, reason: str) -> None:
        if self.say(f"cannot run {demangle(kernel)}: {reason}"):
            self._add(kernel=kernel, refusals=[reason])

    def fault(self, kernel: str, message: str) -> None:
        """With no kernel's name, it is a fault of the helper as a whole."""
        self._said.discard(text := f"{demangle(kernel)}: {message}" if kernel else message)
        self.say(text)
        self.recent_faults.append(text)
        self._add(kernel=kernel, faults=[message])

    def finding(self, kernel: str, finding: Finding) -> None:
        """An equal one is only counted. A race between streams is no one kernel's."""
        works = [access.work.rpartition(" in ")[0] for access in finding.accesses]
        key = repr((kernel, finding.key, sorted(works)))
        text = f"{demangle(kernel)}: {finding}" if kernel else str(finding)
        with self._counting:
            is_new = key not in self._repeats
            self._repeats[key] = 0 if is_new else self._repeats[key] + finding.count
            if key not in self._recent_findings:
                self._recent_findings.add(key)
                self.recent_faults.append(text)
        if is_new:
            self.say(text)
            self._add(key=key, finding={"kernel": kernel, "message": text, **finding.as_json()})

    def take_recent_faults(self) -> list[str]:
        with self._counting:
            faults, self.recent_faults, self._recent_findings = self.recent_faults, [], set()
        return faults

    def leaks(self, blocks: list[tuple[str, int]]) -> None:
        """Each has a name and a size. They are only a note."""
        if not blocks:
            return
        largest = sorted(blocks, key=lambda block: -block[1])[:_MOST_NAMED]
        named = [f"{name} of {size:,} bytes" for name, size in largest]
        named += [f"and {len(blocks) - len(largest):,} more"] * (len(blocks) > len(largest))
        total = sum(size for _, size in blocks)
        self.say(f"note: {total:,} bytes leak, as they are never freed: {', '.join(named)}")
        self._add(leaks=[{"allocation": name, "bytes": size} for name, size in blocks])

    def unsupported(self, what: str) -> None:
        self._add(unsupported=what)

    def save_counts(self) -> None:
        """Adds what has been counted since the last time."""
        for name, record in list(self._kernels.items()):
            now = record.launches, record.seconds, record.compile_seconds
            before, self._saved[name] = self._saved.get(name, (0, 0.0, 0.0)), now
            if now != before:
                keys = "launches", "seconds", "compile_seconds"
                self._add(kernel=name, **{k: a - b for k, a, b in zip(keys, now, before)})
        with self._counting:
            repeats, self._repeats = self._repeats, dict.fromkeys(self._repeats, 0)
        for key, count in repeats.items():
            if count:
                self._add(key=key, repeats=count)

    def _add(self, **entry: object) -> None:
        os.write(self.descriptor, json.dumps(entry).encode() + b"\n")

    def summary(self) -> dict[str, Any]:
        """Of all the processes together."""
        kernels: dict[str, dict[str, Any]] = {}
        findings: dict[str, dict[str, Any]] = {}
        unsupported, leaks, faults = set(), [], 0
        with open(f"/proc/self/fd/{self.descriptor}", "rb") as lines:
            for entry in map(json.loads, lines):
                if "unsupported" in entry:
                    unsupported.add(entry["unsupported"])
                    continue
                if "leaks" in entry:
                    leaks += entry["leaks"]
                    continue
                if "key" in entry:
                    given = entry.get("finding") or {"count": entry["repeats"]}
                    findings.setdefault(entry["key"], given | {"count": 0})["count"] += given[
                        "count"
                    ]
                    continue
                faults += "faults" in entry
                if not (name := entry.pop("kernel")):
                    continue
                fresh = {"name": name, "demangled": demangle(name), **asdict(KernelRecord())}
                total = kernels.setdefault(name, fresh)
                for key, value in entry.items():
                    total[key] += value
        return {
            "faults": faults + len(findings),
            "kernels": list(kernels.values()),
            "unsupported": sorted(unsupported),
            "findings": list(findings.values()),
            "leaks": leaks,
        }
