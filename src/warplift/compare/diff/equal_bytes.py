"""Tells from bytes alone that a kernel is the same in two units."""

from __future__ import annotations

import re
from functools import cached_property

from warplift.api.ptx_unit import PtxUnit
from warplift.api.sass_unit import SassUnit
from warplift.api.unit import Unit
from warplift.binary.footprint import WORD, Footprints
from warplift.binary.names import portable_name
from warplift.frontends.ptx.expressions import NAME
from warplift.frontends.ptx.source import Routine

_WIDEST_READ = 32  # of a constant bank, in bytes
_PLACE = re.compile(r"(?m)^\s*+\.loc\b.*$")
_FUNCTION_NUMBER = re.compile(r"(?<=\$L__BB)\d+|(?<=__local_depot)\d+")


class EqualBytes:
    """`a in EqualBytes(old, new)`, for a pair of names: False only means that bytes cannot tell."""

    def __init__(self, old: Unit, new: Unit) -> None:
        self._old, self._new = old, new

    def __contains__(self, names: tuple[str, str]) -> bool:
        (old, new), (old_name, new_name) = (self._old, self._new), names
        if old_name == new_name and self._same_content:
            return True
        if isinstance(old, PtxUnit) and isinstance(new, PtxUnit):
            return _ptx_of(old, old_name) == _ptx_of(new, new_name)
        if not old.member.kind == new.member.kind == "cubin":
            return False
        before, after = self._footprints
        return before.of_kernel(old_name) == after.of_kernel(new_name) and not (
            self._changed_words and self._reads_any_changed_word(new_name)
        )

    @cached_property
    def _same_content(self) -> bool:
        return self._old.arch == self._new.arch and (
            self._old.member.content() == self._new.member.content()
        )

    @cached_property
    def _footprints(self) -> tuple[Footprints, Footprints]:
        assert isinstance(self._old, SassUnit) and isinstance(self._new, SassUnit)
        return Footprints(self._old.cubin), Footprints(self._new.cubin)

    @cached_property
    def _changed_words(self) -> dict[int, set[int]]:
        """By bank. Code that is the same in both reads no word that only one of them has."""
        before, after = (side.shared_banks for side in self._footprints)
        changed = {
            number: {at for at, word in words.items() if before[number].get(at, word) != word}
            for number, words in after.items()
            if number in before
        }
        return {number: offsets for number, offsets in changed.items() if offsets}

    def _reads_any_changed_word(self, name: str) -> bool:
        from warplift.frontends.sass.banks import places_read

        assert isinstance(self._new, SassUnit)
        for bank, offset in places_read(self._new.instructions(name), self._new.cubin.version):
            if words := self._changed_words.get(bank):
                if offset is None:
                    return True
                if not words.isdisjoint(range(offset - offset % WORD, offset + _WIDEST_READ)):
                    return True
        return False


def _ptx_of(unit: PtxUnit, name: str) -> list[object]:
    """The words of a kernel and of all that it names, less what other functions shift."""
    source = unit.data.source
    parts: list[object] = [source.settings["target"], source.settings.get("address_size")]
    numbers, order = {name: 0}, [name]

    def renamed(word: re.Match[str]) -> str:
        if word[0] not in source.symbols:
            return portable_name(word[0])
        if numbers.setdefault(word[0], len(order)) == len(order):
            order.append(word[0])
        return f"{portable_name(word[0])}<{numbers[word[0]]}>"

    for each in order:
        if isinstance(symbol := source.symbols[each], Routine):
            text = symbol.heading[0] + _FUNCTION_NUMBER.sub("", _PLACE.sub("", symbol.text))
        else:
            text = symbol.initializer
            parts.append({**vars(symbol), "name": portable_name(each), "line": 0, "initializer": 0})
        parts.append(re.sub(NAME, renamed, text).split())
    return parts
