"""What `warplift exec` was asked for."""

from typing import NamedTuple


class Options(NamedTuple):
    arch: str | None = None  # by default, one that the program has machine code for
    level: str | None = None
    checked: bool = True
    sanitize: bool = False
