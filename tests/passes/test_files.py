"""Runs each `.ir` file under `tests/` through the steps that its first line names.

    ; run: lift.simplify            one step
    ; run: cpu.inline..memory       a range of steps

What follows the line `; result` is what they must give. `--update` rewrites that part. A file with
the line `; unchanged` has no result: the steps must leave it as it is. The line
`; sanitize` compiles for the sanitizer.

The files in this folder are also interpreted before and after the steps, and must do the same,
unless a line starts with `; not interpreted:`.
"""

import pytest

from tests.passes.single import SINGLE
from tests.support.interpreter import effects
from tests.support.toolchain import ROOT
from warplift.api.lua_unit import LUA
from warplift.ir.text import parse, show
from warplift.ir.verify import verify
from warplift.passes.pipeline import LIFT
from warplift.targets.cpu import compile as cpu
from warplift.targets.cuda_cpp import module as cuda
from warplift.targets.nvvm import module as nvvm
from warplift.targets.spirv import compile as spirv

FILES = sorted((ROOT / "tests").rglob("*.ir"))
RESULT, UNCHANGED = "; result\n", "; unchanged\n"
INTEL_CPU = spirv.Variant(sub_groups=True, for_intel_cpu=True)

# Each pipeline, and how its state is made from a module.
PIPELINES = {
    "pass": (SINGLE, lambda module: module),
    "lift": (LIFT, lambda module: module),
    "lua": (LUA, lambda module: module),
    "cpu": (cpu.CPU, lambda m: cpu.Compilation(m, cpu.Variant(m.block or (64, 1, 1), 0, True))),
    "nvvm": (nvvm.NVVM, lambda module: nvvm.Job(module, "sm_90")),
    "cuda": (cuda.CUDA, lambda module: cuda.Job(module, cuda.CudaWriter("sm_90", []))),
    "spirv": (spirv.SPIRV, lambda m: spirv.Program(m, INTEL_CPU._replace(block=m.block))),
}


def steps_of(path):
    name, _, span = path.read_text().splitlines()[0].removeprefix("; run: ").partition(".")
    steps, ends = list(PIPELINES[name][0].steps), span.split("..")
    return name, steps[steps.index(ends[0]) : steps.index(ends[-1]) + 1]


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT / "tests")))
def test_the_steps_give_the_result(path, pytestconfig):
    source, _, expected = path.read_text().partition(RESULT)
    name, steps = steps_of(path)
    pipeline, start = PIPELINES[name]
    module = parse(source)
    verify(module)
    before = show(module, sources=False)
    state = start(module)
    if "; sanitize\n" in source:
        state.variant = state.variant._replace(sanitize=True, distinct=True)
    code = pipeline.run(module, state, steps)
    result = code if isinstance(code, str) else show(module, sources=False)
    if UNCHANGED in source:
        assert result == before
    elif pytestconfig.getoption("--update"):
        path.write_text(source + RESULT + result)
    else:
        assert result == expected
    if path.is_relative_to(ROOT / "tests" / "passes") and "; not interpreted:" not in source:
        original = parse(source)
        for seed in range(60):
            assert effects(module, seed) == effects(original, seed), f"seed {seed}"


@pytest.mark.parametrize("name", PIPELINES)
def test_every_step_is_the_last_of_some_file(name):
    tested = {steps[-1] for pipeline, steps in map(steps_of, FILES) if pipeline == name}
    assert set(PIPELINES[name][0].steps) - tested <= {"input"}
