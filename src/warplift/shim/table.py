"""The table of implemented functions, and how their arguments are taken from a request."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from warplift.shim.headers import Declaration
from warplift.shim.link import Link, Pointer, Request

_FIRST, _REGISTERS = 4, 6  # where a request's arguments start, and how many came in registers

Handler = TypeVar("Handler", bound=Callable[..., int | None])
Decoder = Callable[[Link, Request], Any]


class Entry(NamedTuple):
    handler: Callable[..., int | None]
    early: bool  # it works before CUDA is initialised


ENTRIES: dict[str, Entry] = {}


def entry(symbols: str, early: bool = False) -> Callable[[Handler], Handler]:
    """The handler takes a `Caller` and the C arguments. None means success.

    It serves the forms for per-thread streams too. `name@12` is for CUDA 12's runtime alone.
    """

    def register(handler: Handler) -> Handler:
        for symbol in symbols.split():
            assert symbol not in ENTRIES, symbol
            ENTRIES[symbol] = Entry(handler, early)
        return handler

    return register


def entry_for(declared: Declaration) -> Entry | None:
    special = f"{declared.name}@{declared.api.version // 1000}"
    return ENTRIES.get(special) or ENTRIES.get(declared.name)


def decoders(declared: Declaration) -> list[Decoder]:
    """By x86-64's convention: a record that no longer fits in registers goes on the stack."""
    types, found = declared.parameters, []
    if declared.result in declared.api.records:  # the caller passes a place for it
        types = [declared.result + "*", *types]
    register, stack = _FIRST, _FIRST + _REGISTERS
    for name in types:
        type = declared.api.type(name)
        words = -(-ctypes.sizeof(type) // 8)
        if words <= 2 and register + words <= _FIRST + _REGISTERS:
            at, register = register, register + words
        else:
            at, stack = stack, stack + words
        target = declared.api.type(name[:-1]) if name.endswith("*") else None
        found.append(_decoder(type, target, at, words))
    return found


def _decoder(type: Any, target: Any, at: int, words: int) -> Decoder:
    if target:
        return lambda link, request: Pointer(link, target, request[at])
    if type is ctypes.c_uint64:
        return lambda _, request: request[at]
    if issubclass(type, ctypes.Structure):
        pack = struct.Struct(f"{words}Q").pack
        return lambda _, request: type.from_buffer_copy(pack(*request[at : at + words]))
    return lambda _, request: type(request[at]).value
