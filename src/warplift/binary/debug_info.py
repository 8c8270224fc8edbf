"""Reads the names of functions' parameters from a cubin's DWARF, which `nvcc -G` writes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from warplift.binary.cubin import Cubin

_SUBPROGRAM, _PARAMETER = 0x2E, 0x05
_NAME, _LINKAGE_NAMES = 0x03, (0x6E, 0x2007)
_ADDRESS, _STRING, _REFERENCE = 0x01, 0x08, 0x10
_SIZES = {0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}
_BLOCKS = {0x0A: 1, 0x03: 2, 0x04: 4, 0x09: 0}  # the size of their length; 0 if that varies
_VARYING = (0x0D, 0x0F, 0x15)


class _Reader:
    """Raises IndexError or ValueError past the end."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data, self.position = data, position

    def number(self, size: int = 0) -> int:
        """Of so many bytes, or else in LEB128."""
        start = self.position
        if size:
            self.position += size
            return int.from_bytes(self.data[start : self.position], "little")
        while self.data[self.position] & 0x80:
            self.position += 1
        self.position += 1
        digits = self.data[start : self.position][:10]
        return sum((digit & 0x7F) << 7 * place for place, digit in enumerate(digits))

    def string(self) -> str:
        start, self.position = self.position, self.data.index(0, self.position) + 1
        return self.data[start : self.position - 1].decode(errors="replace")


class _Shape(NamedTuple):
    tag: int
    has_children: bool
    forms: list[tuple[int, int]]  # each attribute, with its form


def parameter_names(cubin: Cubin) -> dict[str, list[str]]:
    """By the functions' symbols. They are only for reading, so what is damaged is passed over."""
    info, shapes = (cubin.sections.get(name) for name in (".debug_info", ".debug_abbrev"))
    found: dict[str, list[str]] = {}
    if info is None or shapes is None:
        return found
    names, inside = list[str](), -1
    try:
        for depth, tag, texts in _entries(info.data, _shapes(shapes.data)):
            if tag == _SUBPROGRAM:
                symbols = (texts[each] for each in (*_LINKAGE_NAMES, _NAME) if each in texts)
                names, inside = [], depth + 1
                found[next(symbols, "")] = names
            elif depth < inside:
                inside = -1
            elif tag == _PARAMETER and depth == inside:
                names.append(texts.get(_NAME, ""))
    except (LookupError, ValueError):
        pass
    return found


def _shapes(data: bytes) -> dict[int, _Shape]:
    reader, shapes = _Reader(data), {}
    while code := reader.number():
        tag, has_children = reader.number(), bool(reader.number(1))
        forms = list(iter(lambda: (reader.number(), reader.number()), (0, 0)))
        shapes[code] = _Shape(tag, has_children, forms)
    return shapes


def _entries(data: bytes, shapes: dict[int, _Shape]) -> Iterator[tuple[int, int, dict[int, str]]]:
    """The depth, tag and strings of each entry of the first unit."""
    reader, depth = _Reader(data), 0
    end = reader.number(4) + reader.position
    version, _, address = reader.number(2), reader.number(4), reader.number(1)
    sizes = _SIZES | {_ADDRESS: address, _REFERENCE: address if version == 2 else 4}
    while reader.position < end:
        if not (code := reader.number()):
            depth -= 1
            continue
        texts = {}
        for attribute, form in shapes[code].forms:
            if form == _STRING:
                texts[attribute] = reader.string()
            elif form in _BLOCKS:
                length = reader.number(_BLOCKS[form])
                reader.position += length
            else:
                reader.number(0 if form in _VARYING else sizes[form])
        yield depth, shapes[code].tag, texts
        depth += shapes[code].has_children
