"""Disassembles a cubin with nvdisasm, into the instructions and labels of each code section."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from warplift.binary.cubin import Cubin
from warplift.binary.tools import run_tool
from warplift.errors import UnsupportedError
from warplift.ir.core import Location

OLDEST_ARCHITECTURE = 75
_LINE = re.compile(r"^(?:\s+/\*([0-9a-f]+)\*/ +(.*?) *(?:\(\*.*\*\) *)?;|(\S+):)$", re.M)


@dataclass
class Code:
    """One section. Instruction n lies at address 16 n."""

    instructions: list[Location]
    labels: dict[str, int]


class Listing:
    def __init__(self, cubin: Cubin) -> None:
        if cubin.version < OLDEST_ARCHITECTURE:
            raise UnsupportedError(
                f"{cubin.name} is for sm_{cubin.version}; the oldest architecture that warplift"
                f" reads is sm_{OLDEST_ARCHITECTURE}"
            )
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            Path(file.name).write_bytes(cubin.data)
            # Without its dataflow analysis nvdisasm is twice as fast; .nv.info has the same facts.
            text = run_tool("nvdisasm", "-c", "-ndf", file.name, about=cubin.name)
        sections = text.split("\n\t.section\t")[1:]
        self._texts = {section[: section.index(",")]: section for section in sections}

    def code(self, section: str, keep_reuse: bool = False) -> Code:
        """The .reuse hints change no meaning, and without them more instructions are alike."""
        lines = self._texts.get(section, "")
        code = Code([], {})
        for address, text, label in _LINE.findall(
            lines if keep_reuse else lines.replace(".reuse", "")
        ):
            if label:
                code.labels[label] = 16 * len(code.instructions)
            else:
                code.instructions.append(Location(int(address, 16), text))
        return code
