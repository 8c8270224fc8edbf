"""Finds the kernels that use an opcode."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from itertools import accumulate

from warplift.api.selection import Selected, open_unit

_OPCODE = re.compile(r"(?:@\s*+!?\s*+\S++\s++)?([\w.:]*)")


def using(found: Sequence[Selected], globs: Sequence[str]) -> Iterator[Selected]:
    """Each unit, with only its kernels that have an opcode for every glob. None is lifted."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))  # most of the time is nvdisasm's
    try:
        yield from pool.map(partial(_search, [glob.upper() for glob in globs]), found)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _search(globs: Sequence[str], selected: Selected) -> Selected:
    unit = open_unit(selected.unit.member)  # a copy, so that a library's listings do not pile up
    unit.expected.update(selected.kernels)

    def has_all(name: str) -> bool:
        opcodes = set(map(_opcode, set(unit.instructions(name))))
        return all(any(_matches(opcode, glob) for opcode in opcodes) for glob in globs)

    return Selected(selected.unit, list(filter(has_all, selected.kernels)))


def _opcode(instruction: str) -> str:
    found = _OPCODE.match(instruction)
    return found[1].upper() if found else ""


@lru_cache(maxsize=1 << 14)
def _matches(opcode: str, glob: str) -> bool:
    """A glob may leave out the last modifiers: LDG and LDG.E both match LDG.E.128."""
    return any(fnmatchcase(start, glob) for start in accumulate(opcode.split("."), "{}.{}".format))
