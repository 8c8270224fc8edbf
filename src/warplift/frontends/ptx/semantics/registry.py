"""The table from each instruction to its semantic function, or meaning, which emits its IR."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.operands import Operands

Build = Callable[[Operands], None]


class Meaning(NamedTuple):
    name: str
    build: Build
    types: Sequence[str]
    needs_branch: bool


MEANINGS: dict[str, list[Meaning]] = defaultdict(list)
_MOST_WORDS = 5  # in a name


def semantics(
    *names: str, types: Sequence[str] = (), needs_branch: bool = False
) -> Callable[[Build], Build]:
    """Give instructions a meaning: for these `types`, of which the first found becomes `i.data`.

    A guard becomes selects on the results. With `needs_branch` it becomes a branch instead, for
    effects that have no guard of their own.
    """

    def register(build: Build) -> Build:
        for name in names:
            MEANINGS[name].append(Meaning(name, build, types, needs_branch))
        return build

    return register


@lru_cache(maxsize=4096)
def find_meaning(words: tuple[str, ...]) -> Meaning:
    """The meaning with the longest name that the mnemonic's words start with."""
    for count in range(min(len(words), _MOST_WORDS), 0, -1):
        name = ".".join(words[:count])
        for meaning in MEANINGS.get(name, ()):
            if not meaning.types or any(word in meaning.types for word in words):
                return meaning
        if name in MEANINGS:
            raise Refusal(f"{name} is not known for this type")
    raise Refusal(f"the instruction {words[0]} is not known")
