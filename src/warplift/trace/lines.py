"""The text of a trace: its heading, and each instruction's line but for what a run decides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warplift.instrument.probes import Spelling
from warplift.ir.core import signed
from warplift.passes.legalize.pointers import LOCAL_WINDOW
from warplift.runtime.arguments import address_of
from warplift.runtime.geometry import Extent
from warplift.targets.cpu.writer.traces import ADDRESSES_BYTES, MOVE_BYTES, Template
from warplift.trace.opcodes import access_bytes

_FORMAT_VERSION = 5
_COLUMNS = (
    "[line_num] PC mask dest_num [reg_dests] opcode src_num [reg_srcs] mem_width"
    " [adrrescompress?] [mem_addresses] immediate"
)


class Heading(NamedTuple):
    name: str
    number: int
    grid: Extent
    block: Extent
    shared_bytes: int
    registers: int
    version: int
    shared_window: int

    def text(self) -> bytes:
        fields = {
            "kernel name": self.name,
            "kernel id": self.number,
            "grid dim": "({},{},{})".format(*self.grid),
            "block dim": "({},{},{})".format(*self.block),
            "shmem": self.shared_bytes,
            "nregs": self.registers,
            "binary version": self.version,
            "cuda stream id": 0,
            "shmem base_addr": f"{self.shared_window:#018x}",
            "local mem base_addr": f"{LOCAL_WINDOW:#018x}",
            "nvbit version": "warplift",
            "accelsim tracer version": _FORMAT_VERSION,
            "enable lineinfo": 0,
        }
        listed = "".join(f"-{name} = {value}\n" for name, value in fields.items())
        return f"{listed}\n#traces format = {_COLUMNS}\n\n\n".encode(errors="replace")


def line(pc: int, spelling: Spelling, mask: int = 0) -> tuple[bytes, bytes]:
    """What comes before any addresses, and what after."""
    target = [] if spelling.target is None else [spelling.target]
    written, read = ([len(each), *(f"R{n}" for n in each)] for each in (target, spelling.sources))
    width = access_bytes(spelling.words) if spelling.has_address else 0
    columns = f"{pc:04x}", f"{mask:08x}", *written, ".".join(spelling.words), *read, width
    immediate = signed(spelling.immediate & 0xFFFF_FFFF, 32)
    return "".join(f"{column} " for column in columns).encode(), b"%d \n" % immediate


class Templates:
    """The lines of a kernel's instructions, as a table for compiled code."""

    def __init__(self, pcs: Sequence[int], spellings: Sequence[Spelling]) -> None:
        lines = list(map(line, pcs, spellings))
        self._text = np.frombuffer(b"".join(map(b"".join, lines)) + bytes(MOVE_BYTES), np.uint8)
        self.table = table = np.zeros(len(lines), Template.dtype())
        table["head_bytes"] = [len(head) for head, _ in lines]
        table["tail_bytes"] = [len(tail) for _, tail in lines]
        table["mask_at"] = [head.index(b" ") + 1 for head, _ in lines]
        table["exits"] = [0xFFFF_FFFF * (each.words[0] == "EXIT") for each in spellings]
        sizes = table["head_bytes"] + table["tail_bytes"]
        table["text"] = address_of(self._text) + np.cumsum(sizes, dtype=np.uint64) - sizes
        self.longest = int(sizes.max(initial=0)) + ADDRESSES_BYTES + MOVE_BYTES
        self.end = max(pcs, default=0)
