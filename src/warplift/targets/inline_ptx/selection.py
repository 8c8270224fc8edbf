"""The steps that the targets for NVIDIA's GPUs share."""

from functools import cache

from warplift.architectures import arch_version
from warplift.errors import UnsupportedError
from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Rules
from warplift.ir.core import Function, Module
from warplift.ir.types import BF16
from warplift.passes.legalize.volatile import mark_exchanges, mark_polled_loads
from warplift.passes.rewrite import rewrite
from warplift.targets.inline_ptx import (
    bulk,
    clusters,
    matrix,
    system,
    tensor_memory,
    textures,
    warpgroup,
)
from warplift.targets.inline_ptx.assembly import ASSEMBLY, Assembly
from warplift.targets.inline_ptx.asynchronous import asynchronous_rules


def mark_volatile(module: Module) -> None:
    for function in module.functions:
        mark_polled_loads(function)
        if module.shared_in_order:
            mark_exchanges(function, function is module.kernel)


@cache
def _selection_rules(arch: str) -> Rules:
    rules = matrix.rules(arch).then(asynchronous_rules(arch_version(arch)))
    for family in (bulk, clusters, system, tensor_memory, textures, warpgroup):
        rules = rules.then(family.rules(arch))
    return rules


def select_instructions(function: Function, arch: str, pin_apart: bool = False) -> None:
    """Ops for which the GPU has an instruction, and a compiler no operation, become inline PTX."""
    warpgroup.select_fences(function, pin_apart)
    if function.has(*(rules := _selection_rules(arch))):
        rewrite(function, IDENTITIES.then(rules))


def check_supported(module: Module, arch: str) -> None:
    """Refuses what the architecture lacks, on which LLVM would end the process."""
    version, name = arch_version(arch), module.kernel.name
    if module.cluster != (1, 1, 1) and version < 90:
        raise UnsupportedError(f"{name}: {arch} has no thread-block clusters")
    if module.shared_origin is not None and version < 90:
        raise UnsupportedError(f"{name} counts on how sm_90 and later place shared memory")
    for function in module.functions:
        for value in function.values():
            if value.op is ASSEMBLY:
                needed = value.attr_as(Assembly).arch
                lacking = needed != arch if needed[-1] == "a" else version < arch_version(needed)
            else:
                bf16 = value.op is ops.FMA and value.type.element is BF16
                lacking = version < 80 and (bf16 or value.op is ops.REDUCE)
            if lacking:
                raise UnsupportedError(f"{name}: {arch} has nothing for {value.location}")
