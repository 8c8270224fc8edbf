"""A kernel's struct parameters, as named LLVM types whose fields the code selects."""

from typing import NamedTuple

from warplift.ir.core import Slot
from warplift.targets.nvvm.types import llvm_type


class Struct(NamedTuple):
    name: str  # with its sigil
    members: list[str]
    fields: dict[int, int]  # the number of the member that starts at each offset

    @staticmethod
    def of(name: str, slot: Slot) -> "Struct":
        members: list[str] = []
        fields, offset = {}, 0
        for part in slot.layout():
            fields[offset] = len(members)
            members.append(f"[{part} x i8]" if isinstance(part, int) else llvm_type(part.type))
            offset += part if isinstance(part, int) else part.type.size
        return Struct(name, members, fields)

    def definition(self) -> str:
        return f"{self.name} = type <{{ {', '.join(self.members)} }}>"

    def by_value(self, slot: Slot, previous_end: int) -> str:
        """As a parameter, aligned so that it lands at its original offset."""
        align = min(slot.offset & -slot.offset or 16, 16)
        while align <= slot.offset - previous_end:
            align *= 2
        return f'ptr byval({self.name}) align {align} "nvvm.grid_constant"'
