"""Fills in the routines that are written in LLVM IR, in `templates/`.

In those, `${name}` is a constant, and `field(worker.block)` the address of a field of `%worker`.
"""

import re
from functools import cache
from importlib.resources import files
from string import Template

from warplift.ir import ops
from warplift.passes.legalize.pointers import LOCAL_WINDOW, SHARED_WINDOW
from warplift.targets.cpu import abi
from warplift.targets.cpu.layout import REGION_CACHE

_CONSTANTS = {
    **{fault.name: fault.value for fault in abi.Fault},
    "REGION_CACHE": REGION_CACHE,
    "REGION_BYTES": abi.REGION.itemsize,
    "TABLE_BYTES": abi.TABLE.itemsize,
    "HASH_FACTOR": f"{abi.HASH_FACTOR:X}",
    "LAST_BYTES": abi.LAST.itemsize,
    "LOCAL_WINDOW": LOCAL_WINDOW,
    "SHARED_WINDOW": SHARED_WINDOW,
    "SHARED_WORD": SHARED_WINDOW >> 32,
    "RANK_SHIFT": ops.RANK_SHIFT,
    "OFFSET_MASK": (1 << ops.RANK_SHIFT) - 1,
    "BARRIERS": abi.BARRIERS,
    **{name: number for number, name in enumerate(["STOPPED", "FINISHED", "PAUSED", "STUCK"])},
    "PATIENCE": 1024,  # the rounds that a block may run before it pauses
    "POLLING_COST": 512,  # what a round counts as, if lanes polled in it
    "MOST_STALLS": 32,
}


@cache
def _template(name: str) -> Template:
    def field(found: re.Match[str]) -> str:
        return f"getelementptr i8, ptr %{found[1]}, i64 {abi.offset_of(found[1], found[2])}"

    text = files(__package__).joinpath("templates", f"{name}.ll").read_text(encoding="utf-8")
    return Template(re.sub(r"field\((\w+)\.(\w+)\)", field, text))


def fill(name: str, /, **constants: object) -> str:
    return _template(name).substitute(_CONSTANTS, **constants)
