"""What `warplift exec` was asked for."""

from typing import NamedTuple


class Tracing(NamedTuple):
    folder: str
    compress: bool
    nearest_opcodes: bool


class Options(NamedTuple):
    arch: str | None = None  # by default, one that the program has machine code for
    level: str | None = None
    checked: bool = True
    sanitize: bool = False
    tracing: Tracing | None = None
