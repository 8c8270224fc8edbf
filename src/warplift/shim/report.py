"""What the helpers have to tell: on standard error at once, and in a journal for `--report`."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from warplift.binary.names import demangle
from warplift.errors import printable_lines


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

    def _add(self, **entry: object) -> None:
        os.write(self.descriptor, json.dumps(entry).encode() + b"\n")

    def summary(self) -> dict[str, Any]:
        """Of all the processes together."""
        kernels: dict[str, dict[str, Any]] = {}
        unsupported, faults = set(), 0
        with open(f"/proc/self/fd/{self.descriptor}", "rb") as lines:
            for entry in map(json.loads, lines):
                if "unsupported" in entry:
                    unsupported.add(entry["unsupported"])
                    continue
                faults += "faults" in entry
                if not (name := entry.pop("kernel")):
                    continue
                fresh = {"name": name, "demangled": demangle(name), **asdict(KernelRecord())}
                total = kernels.setdefault(name, fresh)
                for key, value in entry.items():
                    total[key] += value
        found = list(kernels.values())
        return {"faults": faults, "kernels": found, "unsupported": sorted(unsupported)}
