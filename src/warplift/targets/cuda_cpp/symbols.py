"""Which names C++ can declare, and identifiers for what the input calls something else."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from warplift.targets.readable import plain_name

_IDENTIFIER = re.compile(r"[A-Za-z_$][A-Za-z0-9_$]*")
RESERVED = re.compile(r"__|_[A-Y]|cuda[A-Z]|CU[A-Z_]|NV_")
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t
    while xor xor_eq
"""
KEYWORDS = frozenset(_KEYWORDS.split())


class _HeaderNames(NamedTuple):
    """From `tools/header_names.py`. The `RESERVED` names are left out."""

    macros: frozenset[str]
    declared: frozenset[str]


@cache
def _header_names() -> _HeaderNames:
    lists = Path(__file__).with_name("header_names.txt").read_text().split("\n\n")
    return _HeaderNames(*(frozenset(each.split()) for each in lists))


def is_macro(name: str) -> bool:
    return name in _header_names().macros


def is_declared(name: str) -> bool:
    """Whether it has a meaning at the top of a file."""
    return name in _header_names().declared or is_macro(name) or name in KEYWORDS


def may_clash(name: str) -> bool:
    return is_declared(name) or RESERVED.match(name) is not None


def is_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name) is not None and name not in KEYWORDS


def variable_name(symbol: str) -> str:
    """The symbol itself where C++ can declare it, since the host finds the variable by that."""
    is_own = is_identifier(symbol) and not symbol.startswith(("$", "__"))
    return symbol if is_own else plain_name(symbol, "data")
