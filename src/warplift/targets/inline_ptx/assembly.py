"""Inline PTX, for the instructions that a compiler has no operation for."""

import itertools
import re
from typing import NamedTuple

from warplift.ir.builder import Builder
from warplift.ir.core import Value
from warplift.ir.op import Op
from warplift.ir.types import GENERIC, VOID, Type

ROUNDINGS = {"rn": "rn", "rz": "rz", "ru": "rp", "rd": "rm"}
SCOPES = {"block": "cta", "device": "gpu", "system": "sys"}


class Assembly(NamedTuple):
    text: str  # $0, $1 and so on are the results, and then the operands
    arch: str = "sm_75"  # the oldest that has it; one like sm_90a has it alone
    result_types: tuple[Type, ...] = ()
    updated: int = 0  # how many of the first results are tied to the first operands, which $n skips

    def takes(self, types: list[Type]) -> bool:
        named = [int(number) for number in re.findall(r"\$(\d+)", self.text)]
        count = len(self.result_types) + len(types) - self.updated
        tied = list(self.result_types[: self.updated])
        return max(named, default=-1) < count and types[: self.updated] == tied


ASSEMBLY = Op("nvvm.assembly", "* -> void", "Inline PTX.", "writes", attr=Assembly)


def assemble(b: Builder, instruction: Assembly, *args: Value) -> list[Value]:
    return b.outputs(b.emit(ASSEMBLY, VOID, *args, attr=instruction), instruction.result_types)


def state_space(address: Type) -> str:
    return "" if address is GENERIC else f".{address.space}"


def ptx_vector(registers: int) -> str:
    return "{" + ", ".join("$" * registers) + "}"


def ptx_instruction(name: str, *operands: str) -> str:
    """The text of an `Assembly`, with each $ given the next number."""
    numbers = itertools.count()
    return re.sub(r"\$", lambda _: f"${next(numbers)}", f"{name} {', '.join(operands)};")
