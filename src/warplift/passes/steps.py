"""A pipeline is a list of named steps, after any of which the IR can be printed or verified.

A step's full name is `pipeline.step`, such as `cpu.memory`. The switches are environment
variables, so that they reach every entry point and every worker process.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import filter as matching
from typing import Generic, TypeVar

from warplift.cache import switch
from warplift.errors import InputError, printable
from warplift.ir.core import Module

State = TypeVar("State")
PIPELINES = ("lift", "lua", "cpu", "spirv", "nvvm", "cuda")

verify_always = False  # as WARPLIFT_VERIFY, but the cache stays on; the tests set it


def report_time(start: float, what: str, module: Module) -> None:
    """If the switch asks for it. `start` is from `time.perf_counter`."""
    if switch("WARPLIFT_TIME_STEPS"):
        spent = (time.perf_counter() - start) * 1e3
        sys.stderr.write(f"{spent:9.2f} ms  {what} of {printable(module.kernel.name)}\n")


@dataclass
class Pipeline(Generic[State]):
    """Each step changes a module in place. The state holds it, and what steps tell later ones.

    A step that writes the target's code may return it as text, which is then what is printed.
    """

    name: str
    steps: dict[str, Callable[[State], object]]

    def run(self, module: Module, state: State, only: Iterable[str] | None = None) -> object:
        """Gives what the last step returned."""
        printed, code = self._printed(), None
        for step in self.steps if only is None else only:
            start = time.perf_counter()
            code = self.steps[step](state)
            report_time(start, f"{self.name}.{step}", module)
            if step in printed:
                from warplift.ir.text import show

                sys.stderr.write(f"; after {self.name}.{step} of {printable(module.kernel.name)}\n")
                sys.stderr.write(code if isinstance(code, str) else show(module))
            if verify_always or switch("WARPLIFT_VERIFY"):
                from warplift.ir.verify import verify

                verify(module, f"after {self.name}.{step}, ")
        return code

    def _printed(self) -> set[str]:
        found: set[str] = set()
        names = [f"{self.name}.{step}" for step in self.steps]
        for pattern in filter(None, os.environ.get("WARPLIFT_PRINT_AFTER", "").split(",")):
            pipelines = matching(PIPELINES, pattern.partition(".")[0])
            matches = matching(names, pattern)
            if not pipelines or (pipelines == [self.name] and not matches):
                known = names if pipelines else [f"{name}.*" for name in PIPELINES]
                raise InputError(f"WARPLIFT_PRINT_AFTER: {pattern!r} is none of {', '.join(known)}")
            found.update(name.partition(".")[2] for name in matches)
        return found
