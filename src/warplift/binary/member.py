"""One cubin, PTX module, listing, Lua file or SPIR-V module, as a container holds it."""

import mmap
from dataclasses import dataclass, fields
from typing import Any, Literal

from warplift.binary.compression import Compression, expand

Kind = Literal["cubin", "listing", "ptx", "lua", "spirv", "lto"]
LEVELS: dict[Kind, str] = {
    "cubin": "sass",
    "listing": "sass",
    "ptx": "ptx",
    "lua": "lua",
    "spirv": "spirv",
}


def release_pages(data: bytes | memoryview) -> None:
    """Drops the resident pages of a mapped file, which would otherwise count as used memory."""
    if isinstance(data, memoryview) and isinstance(data.obj, mmap.mmap):
        data.obj.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True, eq=False)
class Member:
    """One unit of code in a file. It holds its bytes, so it can be sent to another process."""

    name: str
    kind: Kind
    arch: str
    stored: bytes | memoryview
    compression: Compression | None = None
    size: int = 0  # of `stored`, once expanded
    part: tuple[int, int] | None = None  # its start and end, if several were compressed as one
    origin: str = ""  # the object file that it came from, in an archive
    is_string: bool = False  # PTX among a program's data, which it may fill in before use

    def content(self) -> bytes:
        """The decompressed bytes. They are not kept, so that a library's members do not pile up."""
        content = bytes(self.stored)
        release_pages(self.stored)
        if self.compression:
            content = expand(content, self.compression, self.size, self.name)
        if self.part:
            content = content[slice(*self.part)]
        return content.rstrip(b"\0") if self.kind == "ptx" else content

    def __reduce__(self) -> tuple[Any, ...]:
        values = (getattr(self, field.name) for field in fields(self))
        copied = tuple(bytes(v) if isinstance(v, memoryview) else v for v in values)
        release_pages(self.stored)
        return Member, copied
