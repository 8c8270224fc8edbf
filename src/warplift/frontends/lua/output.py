"""What a kernel's calls of `print` leave in a scratch array, and the text that Lua makes of it.

The array's first word counts the rest. Each call adds its site, its thread, and then a `Kind` and
64 bits for each value.
"""

from __future__ import annotations

import enum
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from lupa import lua54

from warplift.errors import KernelFault, UnsupportedError
from warplift.frontends.lua.interpreter import decode, encode

WORDS = 8 << 20
_MAKERS = b"""
local makers = { ["string.format"] = string.format, tostring = tostring }
makers[".."] = function(left, right) return left .. right end
function makers.print(...)
  local texts = {}
  for n = 1, select("#", ...) do texts[n] = tostring((select(n, ...))) end
  return table.concat(texts, "\\t") .. "\\n"
end
return function(name, ...)
  local fine, text = pcall(makers[name], ...)
  return fine, fine and text or text:gsub("^%[.-%]:%d+: ", ""):gsub(" %(local '%a+'%)$", "")
end
"""


class Kind(enum.IntEnum):
    NIL = 0
    BOOLEAN = 1
    INTEGER = 2
    BIG = 3  # a u64 from 2^63 up
    FLOAT = 4
    STRING = 5


class Text(NamedTuple):
    """A call of one of Lua's functions that make text. A part that is None is the next value."""

    function: str
    parts: tuple[Text | None, ...]

    @property
    def values(self) -> int:
        return sum(1 if part is None else part.values for part in self.parts)


class Prints:
    """A kernel's calls of `print`, and the strings that they may show."""

    def __init__(self) -> None:
        self._sites: list[tuple[str, Text, int]] = []
        self._strings: list[bytes] = []

    def add_site(self, place: str, text: Text) -> int:
        self._sites.append((place, text, 2 + 2 * text.values))
        return len(self._sites)  # from 1, as the array starts with zeros

    def add_string(self, string: str) -> int:
        self._strings.append(encode(string))
        return len(self._strings) - 1

    def show(self, array: Any, write: Callable[[bytes], None]) -> None:
        """Writes the lines thread by thread, so that their order does not depend on the device."""
        words, calls, start = array[1 : 1 + int(array[0])].tolist(), [], 0
        while start < len(words) and words[start]:
            calls.append(words[start : start + self._sites[words[start] - 1][2]])
            start += len(calls[-1])
        lines = []
        try:
            for site, _, *rest in sorted(calls, key=lambda call: call[1]):
                place, text, _ = self._sites[site - 1]
                lines.append(_made(place, text, map(self._value, rest[::2], rest[1::2])))
        finally:
            write(b"".join(lines))
        if array[0] >= WORDS:
            raise UnsupportedError(
                f"the launch called `print` too often; it has room for {len(calls):,} such lines"
            )

    def _value(self, kind: int, bits: int) -> Any:
        match kind:
            case Kind.BOOLEAN:
                return bool(bits)
            case Kind.INTEGER:
                return bits
            case Kind.BIG:
                return b"%d" % (bits % (1 << 64))
            case Kind.FLOAT:
                return struct.unpack("d", struct.pack("q", bits))[0]
            case Kind.STRING:
                return self._strings[bits]
        return None


@cache
def _maker() -> Any:
    """It has an interpreter to itself, whose functions no program can have changed."""
    return lua54.LuaRuntime(encoding=None).execute(_MAKERS)


def _made(place: str, text: Text, values: Iterator[Any]) -> bytes:
    parts = [next(values) if part is None else _made(place, part, values) for part in text.parts]
    fine, made = _maker()(text.function.encode(), *parts)
    if not fine:
        raise KernelFault(f"{place}: {decode(made)}")
    return bytes(made)
