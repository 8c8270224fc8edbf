"""What `warplift.compare` gives."""

import math
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any

from warplift.api.kernel import Kernel
from warplift.compare.builds import Build
from warplift.compare.comparison import Comparison
from warplift.compare.figures import FIGURES, Number
from warplift.compare.harness import Call
from warplift.compare.outputs import Tolerance
from warplift.compare.page import as_page
from warplift.compare.table import as_table
from warplift.errors import InputError, printable


class Result(Comparison):
    """Two builds of a kernel, measured side by side. Printing it gives the command's table."""

    @property
    def figures(self) -> dict[str, tuple[Number, Number]]:
        """Each figure of the first build and of the second. None is one that was not measured."""
        return {key: self.row(key).numbers for key in FIGURES}

    @cached_property
    def first(self) -> dict[str, Any]:
        """All that is known of the first build, as in the command's JSON."""
        return self.sides[0].as_json()

    @cached_property
    def second(self) -> dict[str, Any]:
        return self.sides[1].as_json()

    def html(self) -> str:
        """The page that `--html` writes."""
        return as_page(self)

    def __str__(self) -> str:
        return as_table(self)

    def __repr__(self) -> str:
        return f"<warplift comparison of {printable(self.title)}: {self.verdict()[0]}>"


def compare(
    first: Kernel,
    second: Kernel,
    grid: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    *args: object,
    shared_bytes: int = 0,
    cluster: int | Sequence[int] | None = None,
    timeout: float | None = None,
    rtol: float = 0.0,
    atol: float = 0.0,
) -> Result:
    """Run two builds of a kernel from copies of the same arguments, and count what each does.

    With no `grid` and `block`, only the static figures are measured. Floats match if they differ
    by at most `atol`, plus `rtol` times the larger magnitude.
    """
    builds = _build(first), _build(second)
    for name, limit in {"rtol": rtol, "atol": atol}.items():
        if not (isinstance(limit, Real) and 0 <= float(limit) < math.inf):
            raise InputError(f"{name} must be a number from 0 up, not {limit!r}")
    call = None
    if grid is not None and block is not None:
        call = Call(grid, block, args, shared_bytes, timeout, cluster=cluster)
    elif grid is not None or block is not None or args or shared_bytes or cluster is not None:
        raise InputError("a launch needs both grid and block")
    return Result(builds, call, Tolerance(float(rtol), float(atol)))


def _build(kernel: object) -> Build:
    if not isinstance(kernel, Kernel):
        given = type(kernel).__name__
        raise InputError(f"compare takes two kernels, such as load(path)[name], and not a {given}")
    if kernel._unit.level not in ("sass", "ptx"):
        raise InputError(
            f"{kernel.unit} holds no PTX or machine code: load what .ptx() makes of it"
        )
    return Build(kernel.unit, kernel)
