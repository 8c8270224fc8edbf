"""Formats as CUDA's printf does: by handing each conversion to the host's C library."""

import ctypes
import re
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

from warplift.errors import KernelFault
from warplift.ir.printf import conversions

_MOST_BYTES = 1 << 24  # of one conversion

Read = Callable[[int, int], bytes]  # so many bytes at an address


@cache
def _snprintf() -> Any:
    return ctypes.CDLL(None).snprintf


def read_string(read: Read, address: int, most: int = -1) -> bytes:
    """Reads a C string, of at most `most` bytes if that is not negative."""
    text = bytearray()
    while len(text) != most and (byte := read(address + len(text), 1)) != b"\0":
        text += byte
    return bytes(text)


def format_text(read: Read, template: bytes, address: int) -> tuple[bytes, int]:
    """The text, and how many of the arguments at `address` it took."""
    parts, position, taken = [], 0, 0
    for found, arguments in conversions(template):
        values = [
            struct.unpack(code, read(address + offset, struct.calcsize(code)))[0]
            for offset, code in arguments
        ]
        unconverted = b"%" if found["kind"] == b"%" else found[0]
        text = _convert(read, found, values, arguments[-1].code) if values else unconverted
        parts += [template[position : found.start()], text]
        position, taken = found.end(), taken + len(values)
    return b"".join(parts) + template[position:], taken


def _convert(read: Read, found: re.Match[bytes], values: list[Any], code: str) -> bytes:
    *stars, value = values
    length = found["length"]
    if found["kind"] == b"s":
        length = b""
        value = read_string(read, value, _precision(found, stars)) if value else b"(null)"
    elif code == "d":  # a GPU's long double is a double
        length, value = b"", ctypes.c_double(value)
    elif code == "Q":
        value = ctypes.c_uint64(value)
    arguments = b"%" + found["options"] + length + found["kind"], *stars, value
    size = _snprintf()(None, ctypes.c_size_t(0), *arguments)
    if not 0 <= size <= _MOST_BYTES:
        raise KernelFault(f"printf cannot print its {found[0].decode()} in {_MOST_BYTES:,} bytes")
    buffer = ctypes.create_string_buffer(size + 1)
    _snprintf()(buffer, ctypes.c_size_t(size + 1), *arguments)
    return buffer.raw[:size]


def _precision(found: re.Match[bytes], stars: list[int]) -> int:
    """A conversion's precision, which is negative if it has none."""
    if found["precision"] is None:
        return -1
    return stars[-1] if found["precision"] == b"*" else int(found["precision"][:20] or 0)
