"""Demangles C++ symbols."""

from __future__ import annotations

import ctypes
from functools import cache


@cache
def _runtime() -> ctypes.CDLL:
    return ctypes.CDLL("libstdc++.so.6")


def demangle(symbol: str) -> str:
    """The C++ declaration that `symbol` stands for, or `symbol` itself."""
    if not symbol.startswith("_Z"):
        return symbol
    function = _runtime()["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    text = function(symbol.encode(), None, None, None)
    if not text:
        return symbol
    name = ctypes.string_at(text).decode(errors="replace")
    _runtime().free(ctypes.c_void_p(text))
    return name


@cache
def spellings(symbol: str) -> set[str]:
    """What a user may call it: `void ns::f<int>(int*)`, `ns::f<int>`, `ns::f`, `f` and so on."""
    declaration = demangle(symbol)
    text = declaration.replace("(anonymous namespace)::", "")
    depth, plain = 0, ""
    for position, character in enumerate(text):
        if character == "(" and not depth:
            text = text[:position]
            break
        depth += character == "<"
        plain += "" if depth else character
        depth -= character == ">"
    plain = plain.removeprefix("void ")
    short = {declaration.removeprefix("void "), text.removeprefix("void "), plain.split("::")[-1]}
    return {symbol, declaration, plain, *short}
