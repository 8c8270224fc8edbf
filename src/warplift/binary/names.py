"""Demangles C++ symbols."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache

# A type that holds another twice over, many levels deep, would spell out to gigabytes.
_DOUBLING = re.compile(r"(S[0-9A-Z]*_)\1")
_MOST_DOUBLINGS = 20
_PRIVATE = re.compile(r"__nv_static_([0-9]{1,4})_")  # with -rdc, then a tag of that length
_FILE_SCOPE = re.compile(r"([1-9][0-9]{1,3})(_GLOBAL__N|_INTERNAL)_")  # then a hash of the file
_NUMBERED = re.compile(r"^(\$str|__unnamed)[$_][0-9]+$")
_LENGTH = re.compile(r"L?([1-9][0-9]{0,6})")
_SCOPE = re.compile(r"\w+::")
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
    symbol = _without_tag(symbol)
    if not symbol.startswith("_Z"):
        return symbol
    is_tame = len(set(_DOUBLING.findall(symbol))) <= _MOST_DOUBLINGS
    return (is_tame and _demangler()(symbol)) or _outline(symbol) or symbol


def portable_name(symbol: str) -> str:
    """A symbol without the hashes and numbers that nvcc makes up, which differ between builds."""
    symbol, kept, position = _without_tag(symbol), "", 0
    while scope := _FILE_SCOPE.search(symbol, position):
        kept += f"{symbol[position : scope.start()]}{len(scope[2]) + 2}{scope[2]}_1"
        position = scope.end(1) + int(scope[1])
    return _NUMBERED.sub(r"\1", kept + symbol[position:])


def _without_tag(symbol: str) -> str:
    private = _PRIVATE.match(symbol)
    return (private and symbol[private.end() + int(private[1]) + 1 :]) or symbol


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
    """The names that select a symbol: each full spelling, with or without outer namespaces."""
    found = set(full_spellings(symbol))
    for name in full_spellings(symbol):
        while scope := _SCOPE.match(name):
            found.add(name := name[scope.end() :])
    return found - {""} or {symbol}


@lru_cache(maxsize=1 << 16)
def full_spellings(symbol: str) -> set[str]:
    """The qualified names of a symbol, as `void ns::f<int>(int*)`, `ns::f<int>` and `ns::f`."""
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
    forms = declaration, declaration.replace("(anonymous namespace)::", ""), text, plain
    return {symbol, declaration, *(form.removeprefix("void ") for form in forms)} - {""}


def parameter_types(symbol: str) -> list[str]:
    """The C++ types of a function's parameters, or [] if its symbol does not encode them."""
    declaration = demangle(symbol)
    if declaration == symbol or not declaration.endswith(")"):
        return []
    types, end, parentheses, angles = list[str](), len(declaration) - 1, 0, 0
    for position in reversed(range(end)):
        mark = declaration[position]
        if mark in "(," and not parentheses and not angles:
            types.append(declaration[position + 1 : end].strip())
            if mark == "(":
                return [] if types in ([""], ["..."]) else types[::-1]
            end = position
        parentheses += (mark in ")}") - (mark in "({")
        angles += 0 if parentheses else (mark == ">") - (mark == "<")
    return []


def answers_to(symbol: str, name: str, in_full: bool = False) -> bool:
    """Whether `name` is a spelling of `symbol`, ignoring spaces around punctuation."""
    names = full_spellings(symbol) if in_full else spellings(symbol)
    if name in names or name.isidentifier():
        return name in names
    return _LOOSE_SPACE.sub("", name) in {_LOOSE_SPACE.sub("", each) for each in names}
