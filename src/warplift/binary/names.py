"""Demangles C++ symbols."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache

# A type that holds another twice over, many levels deep, would spell out to gigabytes.
_DOUBLING = re.compile(r"(S[0-9A-Z]*_)\1")
_MOST_DOUBLINGS = 20
_PRIVATE = re.compile(r"__nv_static_([0-9]{1,4})_")  # with -rdc, then a tag of that length
_LENGTH = re.compile(r"L?([1-9][0-9]{0,6})")
_BRACKET = re.compile(r"[<>(]")
_LOOSE_SPACE = re.compile(r" (?:(?!\w)|(?<!\w ))")


@cache
def _demangler() -> Callable[[str], str | None]:
    import ctypes

    runtime = ctypes.CDLL("libstdc++.so.6")
    function = runtime["__cxa_demangle"]
    function.restype = ctypes.c_void_p

    def call(symbol: str) -> str | None:
        if not (text := function(symbol.encode(errors="replace"), None, None, None)):
            return None
        name = ctypes.string_at(text).decode(errors="replace")
        runtime.free(ctypes.c_void_p(text))
        return name

    return call


def demangle(symbol: str) -> str:
    """The C++ declaration that `symbol` stands for, or `symbol` itself.

    C++'s own demangler takes only 1,024 characters. A longer symbol gives `ns::f<...>(...)`.
    """
    if private := _PRIVATE.match(symbol):
        symbol = symbol[private.end() + int(private[1]) + 1 :] or symbol
    if not symbol.startswith("_Z"):
        return symbol
    is_tame = len(set(_DOUBLING.findall(symbol))) <= _MOST_DOUBLINGS
    return (is_tame and _demangler()(symbol)) or _outline(symbol) or symbol


def _outline(symbol: str) -> str | None:
    nested = symbol.startswith("_ZN")
    parts, position = list[str](), len("_Z") + nested
    while (nested or not parts) and (length := _LENGTH.match(symbol, position)):
        position = length.end() + int(length[1])
        part = symbol[length.end() : position]
        parts.append("(anonymous namespace)" if part.startswith("_GLOBAL__N") else part)
    if not parts or position >= len(symbol):
        return None
    return "::".join(parts) + "<...>" * (symbol[position] == "I") + "(...)"


@lru_cache(maxsize=1 << 16)
def spellings(symbol: str) -> set[str]:
    """What a user may call it: `void ns::f<int>(int*)`, `ns::f<int>`, `ns::f`, `f` and so on."""
    declaration = demangle(symbol)
    text = declaration.replace("(anonymous namespace)::", "")
    depth, plain, position = 0, "", 0
    for bracket in _BRACKET.finditer(text + "("):
        if not depth:
            plain += text[position : bracket.start()]
            if bracket[0] == "(":
                text = text[: bracket.start()]
                break
        depth += {"<": 1, ">": -1, "(": 0}[bracket[0]]
        position = bracket.end()
    plain = plain.removeprefix("void ")
    short = {declaration.removeprefix("void "), text.removeprefix("void "), plain.split("::")[-1]}
    return {symbol, declaration, plain, *short} - {""} or {symbol}


def answers_to(symbol: str, name: str) -> bool:
    """Whether `name` is one of its spellings, with any spaces around the punctuation."""
    names = spellings(symbol)
    if name in names or name.isidentifier():
        return name in names
    return _LOOSE_SPACE.sub("", name) in {_LOOSE_SPACE.sub("", each) for each in names}
