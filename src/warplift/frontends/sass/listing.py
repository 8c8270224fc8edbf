"""The instructions and labels of each code section, as nvdisasm prints them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from warplift import cache
from warplift.binary.cubin import INSTRUCTION_BYTES, Cubin, Section
from warplift.binary.tools import TOOL_VARIABLE, find_nvdisasm, nvdisasm
from warplift.errors import InputError, UnsupportedError, printable
from warplift.ir.core import Location

Listing = Callable[[str], str]  # the text of a section, given its name

OLDEST_ARCHITECTURE = 70
_OLDEST_IN_CUDA_13 = 75
_NOT_WORTH_LEAVING, _MORE_EACH_RUN = 10_000 * INSTRUCTION_BYTES, 3_000 * INSTRUCTION_BYTES
_SOURCE_FILES = ("frontends/sass/listing.py", "binary/tools.py")  # all that a listing depends on
_LINE = re.compile(r"^(?:[ \t]+/\*([0-9a-f]+)\*/ +([^;\n]*);|(\S+):$)", re.M)
_FIRST_INSTRUCTION = re.compile(r"/\*0+\*/.*;")
_REMARK = re.compile(r"\(\*.*\*\)")
_SOURCES = re.compile(r"((?:^[ \t]*//## File .*\n)+)", re.M)
_SOURCE = re.compile(r'"([^"]*)", line (\d+)')


@dataclass
class Code:
    """One section. Instruction n lies at address 16 n."""

    instructions: list[Location]
    labels: dict[str, int]


def parse_section(text: str, keep_reuse: bool = False) -> Code:
    """Without the .reuse hints, which change no meaning, more lines hit the parser's cache."""
    code = Code([], {})
    if not keep_reuse:
        text = text.replace(".reuse", "")
    if "(*" in text:
        text = _REMARK.sub("", text)
    first, *rest = _SOURCES.split(text) if "//## File" in text else [text]
    _read(first, code)
    for comments, lines in zip(rest[::2], rest[1::2]):
        start, source = len(code.instructions), _source(comments)
        _read(lines, code)
        code.instructions[start:] = [at.with_source(source) for at in code.instructions[start:]]
    return code


def _read(lines: str, code: Code) -> None:
    for address, text, label in _LINE.findall(lines):
        if label:
            code.labels[label] = INSTRUCTION_BYTES * len(code.instructions)
        else:
            code.instructions.append(Location(int(address, 16), printable(text.rstrip())))


def _source(comments: str) -> str:
    """The file and line in nvdisasm's comments: the innermost that is not in a header."""
    places = [(file.replace("\\", "/"), line) for file, line in _SOURCE.findall(comments)]
    own = [place for place in places if "/include/" not in place[0]] or places[-1:]
    return printable("".join(f"{os.path.basename(file)}:{line}" for file, line in own[:1]))


def check_version(cubin: Cubin) -> None:
    if cubin.version < OLDEST_ARCHITECTURE:
        raise UnsupportedError(
            f"{cubin.name} is for {cubin.arch}; the oldest machine code that warplift reads is"
            f" for sm_{OLDEST_ARCHITECTURE}. If the file has PTX too, --level ptx takes that"
        )


class Disassembly:
    """A cubin's `Listing`, which has nvdisasm list a section when it is first asked for.

    nvdisasm takes as long to start as to list 20,000 instructions. So a small cubin is listed
    whole, and in a large one each run after the first brings along more of the small sections.
    """

    def __init__(self, cubin: Cubin, expected: Collection[str] = ()) -> None:
        """The `expected` kernels are all listed in the first run."""
        check_version(cubin)
        if cubin.version < _OLDEST_IN_CUDA_13 and not os.environ.get(TOOL_VARIABLE):
            raise UnsupportedError(
                f"{cubin.name} is for {cubin.arch}, which needs the nvdisasm of CUDA 12 or earlier:"
                f" name one with --nvdisasm or {TOOL_VARIABLE}"
            )
        self._cubin, self._expected, self._runs = cubin, expected, 0
        # Without its dataflow analysis nvdisasm is twice as fast; .nv.info has the same facts.
        self._flags = ("-c", "-ndf", *(["-gi"] if ".debug_line" in cubin.sections else []))
        self._key = cache.digest((cubin.data, cache.stamp(find_nvdisasm()), self._flags))
        self._texts: dict[str, str] = {}
        self._symbols = {  # nvdisasm knows a section by the number of a function in it
            symbol.section: number
            for number, symbol in enumerate(cubin.symbols)
            if symbol.is_function and symbol.section
        }

    def __call__(self, section: str) -> str:
        if not self._has(section):
            self._list(self._batch(self._cubin.sections[section]))
        if not _FIRST_INSTRUCTION.search(text := self._texts.get(section, "")):
            raise InputError(f"{self._cubin.name}: nvdisasm lists no code for {section}")
        return text

    def _has(self, section: str) -> bool:
        if section not in self._texts and (text := cache.read((self._key, section), _SOURCE_FILES)):
            self._texts[section] = text.decode()
        return section in self._texts

    def _batch(self, first: Section) -> set[Section]:
        """The sections to list along with one that is needed."""
        cubin, room = self._cubin, self._runs * _MORE_EACH_RUN
        pointed_to = (symbol.section for symbol in cubin.address_taken() if symbol.section)
        expected = (cubin.kernels[name].code for name in self._expected)
        batch = with_callees([first, *pointed_to, *expected])
        others = sorted(self._symbols.keys() - batch, key=lambda other: (other.size, other.index))
        if sum(other.size for other in others) <= _NOT_WORTH_LEAVING:
            return batch.union(others)
        for other in others:
            if other.size <= room and not self._has(other.name):
                batch.add(other)
                room -= other.size
        return batch

    def _list(self, batch: set[Section]) -> None:
        flags, self._runs = self._flags, self._runs + 1
        if batch < self._symbols.keys():
            flags += ("-fun", ",".join(map(str, sorted(map(self._symbols.__getitem__, batch)))))
        listing = nvdisasm(self._cubin.name, self._cubin.data, *flags)
        for text in listing.split("\n\t.section\t")[1:]:
            self._texts[section := text.partition(',"')[0]] = text
            cache.write((self._key, section), text.encode(), _SOURCE_FILES)


def with_callees(pending: list[Section]) -> set[Section]:
    found = set()
    while pending:
        if (section := pending.pop()) not in found:
            found.add(section)
            symbols = (relocation.symbol for relocation in section.relocations.values())
            pending += [each.section for each in symbols if each.is_function and each.section]
    return found
