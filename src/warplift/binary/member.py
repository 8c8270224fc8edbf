"""One cubin, PTX module, listing or Lua file, as a container holds it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from warplift.binary.compression import Compression, expand

Kind = Literal["cubin", "listing", "ptx", "lua", "lto"]
LEVELS: dict[Kind, str] = {"cubin": "sass", "listing": "sass", "ptx": "ptx", "lua": "lua"}


@dataclass(frozen=True, eq=False)
class Member:
    """It needs no file, so it can be sent to another process or machine."""

    name: str
    kind: Kind
    arch: str
    stored: bytes | memoryview
    compression: Compression | None = None
    size: int = 0  # once expanded

    def content(self) -> bytes:
        """Expanded anew each time, so that a library's members do not pile up in memory."""
        content = bytes(self.stored)
        if self.compression:
            content = expand(content, self.compression, self.size, self.name)
        return content.rstrip(b"\0") if self.kind == "ptx" else content

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.name, self.kind, self.arch, bytes(self.stored), self.compression, self.size
        return Member, fields
