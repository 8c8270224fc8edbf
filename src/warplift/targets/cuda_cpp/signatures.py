"""The parameters and results of functions, and a kernel's launch attributes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warplift.errors import UnsupportedError
from warplift.ir import ops
from warplift.ir.core import Function, Module, Value
from warplift.ir.types import F32, F64, GENERIC
from warplift.passes.simplify.cleanup import returns
from warplift.targets.cuda_cpp.facts import Facts
from warplift.targets.cuda_cpp.syntax import NOTHING, CType, Variable, c_type

_REGISTERS, _REGISTER_GRAIN, _WARP = 65536, 8, 32


class Declaration(NamedTuple):
    """What a symbol and debug information say of a function. Any part may be empty."""

    text: str = ""  # the demangled signature
    types: Sequence[str] = ()  # of its parameters, in C++
    names: Sequence[str] = ()

    def parameter(self, number: int, count: int) -> tuple[str, str]:
        """Its type and name. The lists are passed over if the code has other parameters."""
        type, name = (each[number] if len(each) == count else "" for each in self[1:])
        return type, name


def unused_type(declared: str, size: int) -> CType | None:
    """For a parameter of which the code shows nothing but the size."""
    type = GENERIC if declared.endswith("*") else {"float": F32, "double": F64}.get(declared)
    return c_type(type) if type and type.size == size else None


@dataclass
class Signature:
    name: str
    parameters: list[Variable]
    results: list[Variable] = field(default_factory=list)  # several are the fields of a struct
    result: CType = NOTHING


def result_fields(function: Function, facts: Facts) -> list[Variable]:
    ends = returns(function)

    def type_of(number: int) -> CType:
        given = [
            end.args[number] for end in ends if end.args[number].op not in (ops.CONST, ops.UNDEF)
        ]
        return facts.type_of(given[0]) if given else c_type(function.results[number], True)

    return [Variable(type_of(n), name=f"r{n}") for n in range(len(function.results))]


def check_scalar_offset(argument: Value, previous_end: int) -> None:
    size, slot = max(argument.type.size, 1), argument.slot
    if slot.size != size or slot.offset != previous_end + -previous_end % size:
        raise UnsupportedError(f"C++ cannot put a parameter at offset {slot.offset}")


def launch_attributes(module: Module) -> list[str]:
    found, threads = [], math.prod(module.block) if module.block else module.max_threads
    blocks, ranks = module.min_blocks, module.max_cluster_blocks
    if module.block and module.grid_of_clusters:
        found, threads = [f"__block_size__({module.block})"], 0
    if threads or ranks:
        # nvcc does not take a limit on registers as well, but so many blocks imply it.
        blocks = blocks or _blocks_for(module.registers, threads)
        bounds = [threads or 1024, blocks, ranks][: 3 if ranks else 2 if blocks else 1]
        found.append(f"__launch_bounds__({', '.join(map(str, bounds))})")
    elif module.registers:
        found.append(f"__maxnreg__({module.registers})")
    if module.explicit_cluster or module.cluster != (1, 1, 1):
        shape = ", ".join(map(str, module.cluster)) if all(module.cluster) else ""
        found.append(f"__cluster_dims__({shape})")
    return found


def _blocks_for(registers: int, threads: int) -> int:
    if not registers or not threads:
        return 0
    each = (registers + -registers % _REGISTER_GRAIN) * (threads + -threads % _WARP)
    return max(_REGISTERS // each, 1)
