"""A fixed sample of random programs. `bench/fuzz.py` runs more, and shrinks those that fail."""

import functools
import subprocess
import sys

import pytest

import warplift
from tests.support.random_programs.compare import Comparison, device_binary
from tests.support.random_programs.program import KERNELS_PER_SEED, generate, source
from tests.support.random_programs.reduce import reduce
from tests.support.random_programs.statements import render
from tests.support.sweeps import sweep
from tests.support.toolchain import ARCHITECTURES, ROOT
from warplift.passes.pipeline import PASSES, run_passes

pytestmark = pytest.mark.usefixtures("optimised")

SAMPLE = list(enumerate(ARCHITECTURES))
KERNELS = [(*each, number) for each in SAMPLE for number in range(KERNELS_PER_SEED)]
# The first kernels of seeds 1 and 5 take LLVM the longest.
FIRST_KERNELS = [(seed, arch, 0) for seed, arch in SAMPLE if seed not in (1, 5)]
OTHER_KERNELS = [each for each in KERNELS if each not in FIRST_KERNELS]
ONE_PASS = [(seed, arch, [name]) for seed, arch in (SAMPLE[2], SAMPLE[1]) for name in PASSES]


@functools.cache
def built(seed, arch):
    kernels = generate(seed)
    return kernels, Comparison(kernels, arch)


@pytest.mark.parametrize(("seed", "arch", "number"), sweep(FIRST_KERNELS, OTHER_KERNELS))
def test_lifted_kernel_agrees_with_host_build(seed, arch, number):
    kernels, comparison = built(seed, arch)
    assert comparison.differences(kernels[number]) == []


@pytest.mark.parametrize(
    ("seed", "arch", "without"),
    sweep([(2, 86, list(PASSES)), (2, 86, ["types"])], [(1, 80, list(PASSES)), *ONE_PASS]),
    ids=lambda x: "+".join(x) if isinstance(x, list) else None,
)
def test_leaving_passes_out_changes_no_result(seed, arch, without):
    kernels = generate(seed)
    assert Comparison(kernels, arch, without=without).differences(kernels[0]) == []


@pytest.mark.parametrize(
    ("seed", "arch", "target"), sweep([(4, 90, 90)], [(0, 75, 120), (6, 120, 100)])
)
def test_recompiled_kernel_agrees_with_host_build(seed, arch, target):
    kernels = generate(seed)
    comparison = Comparison(kernels, arch)
    assert comparison.recompile(target) == []
    assert comparison.differences(kernels[0]) == []


@pytest.mark.parametrize(("seed", "arch"), sweep([], [(0, 75), (2, 86), (4, 90), (6, 120)]))
def test_decompiled_kernel_agrees_with_host_build(seed, arch):
    kernels = generate(seed)
    comparison = Comparison(kernels, arch)
    assert comparison.decompile() == []
    assert [line for kernel in kernels for line in comparison.differences(kernel)] == []


@pytest.mark.parametrize(("seed", "arch"), SAMPLE[::3])
def test_every_pass_keeps_the_ir_valid(seed, arch):
    kernels = warplift.load(device_binary(generate(seed), arch)).kernels
    assert len(kernels) == KERNELS_PER_SEED
    for kernel in kernels:
        run_passes(kernel._unit.translate(kernel.name, counted=False))  # which verifies, in tests


def test_a_seed_names_the_same_program_in_another_process():
    script = f"from {generate.__module__} import *; print(source(generate(5)), end='')"
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=ROOT, text=True) == source(generate(5))


def test_reduction_keeps_only_what_the_failure_needs():
    kernel, needed = generate(0)[0], "results[2 * threads + id]"
    reduce(kernel, lambda candidate: needed in render(candidate.code))
    assert render(kernel.code).count("results[") == 1
    assert needed in render(kernel.code)
