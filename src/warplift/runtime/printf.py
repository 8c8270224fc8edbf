"""Formats as CUDA's printf does: by handing each conversion to the host's C library."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

_CONVERSION = re.compile(rb"%([-+ #0]*(?:\*|\d*)(?:\.(?:\*|\d*))?)(hh?|ll?|[zjt])?([%a-zA-Z])")
_MOST_BYTES = 1 << 16  # of one conversion

Read = Callable[[int, int], bytes]  # so many bytes at an address


@cache
def _snprintf() -> Any:
    return ctypes.CDLL(None).snprintf


def read_string(read: Read, address: int) -> bytes:
    text = bytearray()
    while (byte := read(address + len(text), 1)) != b"\0":
        text += byte
    return bytes(text)


def format_text(read: Read, template: bytes, arguments: int) -> tuple[bytes, int]:
    """The text, and how many arguments it took. Each lies at its own alignment."""
    taken = 0

    def take(code: str) -> Any:
        nonlocal arguments, taken
        size = struct.calcsize(code)
        start = arguments + -arguments % size
        arguments, taken = start + size, taken + 1
        return struct.unpack(code, read(start, size))[0]

    def convert(found: re.Match[bytes]) -> bytes:
        options, length, kind = found.groups(b"")
        if kind not in b"cdiouxXpeEfFgGaAs":
            return b"%" if kind == b"%" else found[0]
        values = [take("i") for _ in range(options.count(b"*"))]
        if kind == b"s":
            address = take("Q")
            length, value = b"", read_string(read, address) if address else b"(null)"
            values.append(value)
        elif kind in b"eEfFgGaA":
            values.append(ctypes.c_double(take("d")))
        elif kind == b"p" or (kind != b"c" and length and length[:1] != b"h"):
            values.append(ctypes.c_uint64(take("Q")))
        else:
            values.append(take("i"))
        buffer, room = ctypes.create_string_buffer(_MOST_BYTES), ctypes.c_size_t(_MOST_BYTES)
        size = _snprintf()(buffer, room, b"%" + options + length + kind, *values)
        return ctypes.string_at(buffer, min(max(size, 0), _MOST_BYTES - 1))

    return _CONVERSION.sub(convert, template), taken
