"""One seed of the random programs, in three ways."""

import warplift
from bench.on_gpu.launching import ORIGINAL, RECOMPILED, in_three_ways
from tests.support.random_programs.compare import device_binary
from tests.support.random_programs.program import generate
from warplift.runtime.cuda.driver import first_gpu


def run(log, seed):
    kernels = generate(seed)[: 1 if log.quick else None]
    module = warplift.load(device_binary(kernels, first_gpu().version))
    same, notes = {ORIGINAL: 0, RECOMPILED: 0}, []
    for kernel in kernels:
        given = kernel.grid, kernel.block, *kernel.parameters.fresh_arguments().values()
        found = in_three_ways(module[kernel.name], *given, shared_bytes=kernel.shared_bytes)
        for way, outcome in found.items():
            same[way] += not outcome
            notes += [f"{kernel.name}, {way}: {outcome}"] * bool(outcome)
    counts = {"kernels": len(kernels), "original": same[ORIGINAL], "recompiled": same[RECOMPILED]}
    log.row(
        "Random programs", bool(notes), seed=seed, **counts, first_difference="".join(notes[:1])
    )
