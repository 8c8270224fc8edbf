"""Digests of the bytes that a kernel depends on, by which two cubins can be seen to agree on it."""

from __future__ import annotations

from dataclasses import fields
from functools import cached_property

from warplift import cache
from warplift.binary.cubin import Cubin, Section, Symbol
from warplift.binary.names import portable_name

WORD = 4
_PREFIX = ".nv.constant"

Part = Section | Symbol  # a section of code or constants, or a variable in global memory


class Footprints:
    """No digest holds a section's number or a variable's place, which other kernels shift."""

    def __init__(self, cubin: Cubin) -> None:
        self._cubin = cubin
        self._contents: dict[Part, bytes] = {}
        self._banks: dict[str, dict[int, Section]] = {}  # by their kernel; "" for the whole cubin's
        for name, section in cubin.sections.items():
            number, _, kernel = name.removeprefix(_PREFIX).partition(".")
            if name.startswith(_PREFIX) and number.isdigit() and int(number):
                self._banks.setdefault(kernel, {})[int(number)] = section

    def of_kernel(self, name: str) -> bytes:
        """Its attributes, code, callees and literals: all but the banks that kernels share."""
        cubin, kernel = self._cubin, self._cubin.kernels[name]
        banks = self._banks.get(name, {})
        pointed_to = [symbol.section for symbol in self._address_taken if symbol.section]
        attributes = [
            getattr(kernel, each.name)
            for each in fields(kernel)
            if each.name not in ("name", "code")
        ]
        about = repr((cubin.arch, cubin.linked, cubin.separate_samplers, attributes, list(banks)))
        return cache.digest((about, self._reach([kernel.code, *banks.values(), *pointed_to])))

    @cached_property
    def shared_banks(self) -> dict[int, dict[int, object]]:
        """What each word of each shared bank holds, by the bank's number and the word's offset."""
        return {number: self._words(bank) for number, bank in self._banks.get("", {}).items()}

    @cached_property
    def _address_taken(self) -> list[Symbol]:
        return [symbol for symbol in self._cubin.address_taken() if not symbol.is_kernel]

    def _words(self, bank: Section) -> dict[int, object]:
        words: dict[int, object] = {
            offset: bank.data[offset : offset + WORD] for offset in range(0, bank.size, WORD)
        }
        for symbol in self._cubin.symbols:  # the host sets a variable by its name
            if symbol.section is bank and not symbol.is_section:
                name, start = portable_name(symbol.name), symbol.offset
                for offset in range(start - start % WORD, start + symbol.size, WORD):
                    words[offset] = words.get(offset), name, symbol.size, offset - start
        for start, (kind, symbol, addend) in bank.relocations.items():
            target = kind, addend, _label(symbol), self._reach(_parts(symbol))
            for offset in (start, start + WORD):
                words[offset] = words.get(offset), target, offset - start
        return words

    def _reach(self, starts: list[Part]) -> bytes:
        """A digest of these parts, and of all that their relocations lead to."""
        numbers = {part: number for number, part in enumerate(dict.fromkeys(starts))}
        order, described = list(numbers), list[cache.Key]()
        for part in order:
            links = []
            for offset, kind, symbol, addend in _relocations(part):
                for target in _parts(symbol):
                    if numbers.setdefault(target, len(order)) == len(order):
                        order.append(target)
                links.append(
                    (offset, kind, addend, _label(symbol), *map(numbers.get, _parts(symbol)))
                )
            described.append((self._content(part), repr(links)))
        return cache.digest(tuple(described))

    def _content(self, part: Part) -> bytes:
        if part not in self._contents:
            if isinstance(part, Section):
                skipped = ("name", "index", "data", "relocations")
                data, about = part.data, {k: v for k, v in vars(part).items() if k not in skipped}
            else:
                assert part.section
                data = part.section.data[part.offset : part.offset + part.size]
                about = {"size": part.size, "managed": part.is_managed}
            self._contents[part] = cache.digest((data, repr(about)))
        return self._contents[part]


def _parts(symbol: Symbol) -> list[Part]:
    """What holds the bytes of a symbol; nothing, if another module defines it."""
    if symbol.section is None:
        return []
    is_variable = symbol.section.name.startswith(".nv.global") and not symbol.is_section
    return [symbol if is_variable else symbol.section]


def _label(symbol: Symbol) -> tuple[str, int]:
    """What tells a symbol from others in its part. The name of a function there changes nothing."""
    parts = _parts(symbol)
    name = "" if parts and (symbol.is_function or symbol.is_section) else portable_name(symbol.name)
    return name, 0 if parts == [symbol] else symbol.offset


def _relocations(part: Part) -> list[tuple[int, int, Symbol, int]]:
    section, start = (part, 0) if isinstance(part, Section) else (part.section, part.offset)
    assert section
    return [
        (offset - start, *section.relocations[offset])
        for offset in sorted(section.relocations)
        if 0 <= offset - start < part.size
    ]
