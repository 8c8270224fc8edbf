"""Reads the table of fingerprints, which `bench/library_fingerprints.py` makes from nvcc's output.

A line has the compilers, a call in terms of `x` and `y`, and the fingerprints that they gave:

    75,100 powf x 2.0: 1f0c... 8e42...

A line `anchors NEEDS: ...` has the anchors from which such calls are found, and the line
`routines: ...` the fingerprints of the subroutines with loops that they call.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntFlag
from functools import cache
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).with_name("fingerprints.txt")
# From sm_100 on, nvcc has another optimiser. Code from one is not taken to be the other's.
COMPILERS = (75, 100)


class Needs(IntFlag):
    """How to search from an anchor."""

    ONE, TWO, EXPONENTS = 1, 2, 4


class Form(NamedTuple):
    name: str
    operands: tuple[str, ...]  # each `x`, `y`, one of those between bars, or a number
    output: int | None = None  # of a function with two results


def compiler_of(version: int) -> int:
    return max(first for first in COMPILERS if first <= max(version, COMPILERS[0]))


def _lines() -> Iterator[tuple[list[str], list[int]]]:
    for line in TABLE.read_text().splitlines():
        if line and not line.startswith("#"):
            words, _, hashes = line.partition(":")
            yield words.split(), [int(each, 16) for each in hashes.split()]


@cache
def anchors() -> dict[int | None, Needs]:
    rows = ((words, hashes) for words, hashes in _lines() if words[0] == "anchors")
    return {anchor: Needs(int(words[1])) for words, hashes in rows for anchor in hashes}


@cache
def routines() -> frozenset[int]:
    return frozenset(x for words, hashes in _lines() if words == ["routines"] for x in hashes)


@cache
def forms(version: int) -> dict[int, Form]:
    """By their fingerprints, for the compiler of one architecture."""
    found = {}
    for (compilers, *words), hashes in _lines():
        if str(compiler_of(version)) in compilers.split(","):
            call, *operands = words
            name, _, output = call.partition(".")
            found.update(
                dict.fromkeys(hashes, Form(name, tuple(operands), int(output) if output else None))
            )
    return found
