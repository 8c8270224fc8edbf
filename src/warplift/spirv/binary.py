"""The words of a module: its header, and the framing of its instructions."""

import sys
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex

from warplift.errors import InputError
from warplift.spirv import tables
from warplift.spirv.errors import BinaryError
from warplift.spirv.generated.grammar import GRAMMAR
from warplift.spirv.grammar import version_text, version_word

MAGIC = 0x07230203
HEADER_WORDS = 5
LONGEST_INSTRUCTION = 0xFFFF
GENERATOR = 0  # the number for tools that have none registered with Khronos


class Header(NamedTuple):
    version: int
    generator: int
    bound: int
    schema: int


def known_version(major: int, minor: int) -> int:
    if major != GRAMMAR.version >> 16 or not 0 <= minor <= GRAMMAR.version >> 8 & 0xFF:
        newest = version_text(GRAMMAR.version)
        raise InputError(f"SPIR-V has versions 1.0 to {newest}, and no {major}.{minor}")
    return version_word(major, minor)


def is_binary(data: bytes) -> bool:
    return data[:4] in (MAGIC.to_bytes(4, "little"), MAGIC.to_bytes(4, "big"))


def read(data: bytes) -> tuple[Header, list[int]]:
    """The header, and all the words, from a module of either byte order."""
    if not is_binary(data):
        raise BinaryError(0, f"this is not SPIR-V: it does not start with {MAGIC:#010x}")
    if len(data) % 4:
        raise BinaryError(len(data) // 4, "the module ends in the middle of a word")
    if len(data) < 4 * HEADER_WORDS:
        raise BinaryError(len(data) // 4, "the module ends inside its header")
    words = array("I")
    words.frombytes(data)
    if words[0] != MAGIC:
        words.byteswap()
    if words[1] & 0xFF0000FF:
        raise BinaryError(1, f"{words[1]:#010x} is not a version")
    return Header(*words[1:HEADER_WORDS]), words.tolist()


def pack(words: Sequence[Any]) -> bytes:
    """Little-endian. A word is an int, or has `__index__`."""
    packed = array("I", words)
    if sys.byteorder == "big":
        packed.byteswap()
    return packed.tobytes()


def write(version: int, bound: int, instructions: Iterable[Sequence[SupportsIndex]]) -> bytes:
    """Each instruction starts with its bare opcode."""
    words: list[SupportsIndex] = [MAGIC, version, GENERATOR, bound, 0]
    for instruction in instructions:
        opcode, count = int(instruction[0]), len(instruction)
        if count > LONGEST_INSTRUCTION:
            raise InputError(too_long(tables.BY_OPCODE[opcode].name, count))
        words += instruction
        words[-count] = count << 16 | opcode
    return pack(words)


def too_long(name: str, count: int) -> str:
    return f"{name} has {count:,} words, and an instruction holds at most {LONGEST_INSTRUCTION:,}"
