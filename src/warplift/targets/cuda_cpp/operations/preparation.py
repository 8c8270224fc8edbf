"""The steps after which every op is an operator of C++, or has a spelling."""

from warplift.architectures import arch_version
from warplift.ir import ops
from warplift.ir.core import Module, Value
from warplift.passes.legalize.divisors import guard_divisors
from warplift.passes.legalize.lowering import lower
from warplift.targets.cuda_cpp.operations import floats
from warplift.targets.cuda_cpp.operations.integers import fit_integers
from warplift.targets.cuda_cpp.operations.memory import fit_memory
from warplift.targets.cuda_cpp.operations.payloads import keep_payloads
from warplift.targets.cuda_cpp.operations.services import recover_strings
from warplift.targets.cuda_cpp.operations.textures import fit_textures
from warplift.targets.cuda_cpp.operations.threads import fit_votes
from warplift.targets.inline_ptx.selection import (
    check_supported,
    mark_volatile,
    select_instructions,
)

_ON_INTEGERS = frozenset({ops.PERMUTE, ops.UMULH, *ops.DIVISIONS})


def prepare(module: Module, arch: str) -> None:
    """Refuses what the architecture lacks."""
    version = arch_version(arch)

    def is_native(value: Value) -> bool:
        return value.op in _ON_INTEGERS or floats.is_native(value, version)

    mark_volatile(module)
    for function in module.functions:
        recover_strings(function)
        fit_textures(function)
        select_instructions(function, arch, pin_apart=True)
        guard_divisors(function)
        lower(function, is_native)
        fit_integers(function)
        keep_payloads(function)
        floats.fit_floats(function)
        fit_memory(function, arch)
        fit_votes(function)
    check_supported(module, arch)
