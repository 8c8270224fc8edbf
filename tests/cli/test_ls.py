"""Finding a kernel by what it uses, and what is known of it without lifting."""

import json

import pytest

import warplift
from tests.frontends.ptx.texts import ptx, saved
from tests.support.toolchain import ptxas
from warplift.cli import main

SOURCE = """
#define KERNEL extern "C" __global__ void
#define MMA(type) asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type ".f32" \\
  " {%0, %1, %2, %3}, {%4, %4}, {%4}, {%0, %1, %2, %3};" \\
  : "+f"(p->x), "+f"(p->y), "+f"(p->z), "+f"(p->w) : "r"(n))
__device__ __noinline__ double square(double x) { return x * x; }
KERNEL brain(float4 *p, int n) { MMA("bf16"); }
KERNEL half(float4 *p, int n) { MMA("f16"); }
KERNEL calls(double *p) { *p = square(*p); }
KERNEL __launch_bounds__(96) __cluster_dims__(2, 3) bounded(int *p) {
  __shared__ int s[96];
  s[threadIdx.x] = 1;
  __syncthreads();
  *p = s[*p];
}
"""


def built(level):
    return ptxas(ptx(SOURCE, 90)) if level == "sass" else saved(ptx(SOURCE, 90))


def listed(capsys, *words):
    assert main(["ls", *map(str, words), "--json"]) == 0
    return {kernel["name"]: kernel for kernel in json.loads(capsys.readouterr().out)["kernels"]}


@pytest.mark.parametrize(
    ("level", "globs", "wanted"),
    [
        ("sass", ["HMMA*BF16*"], {"brain"}),
        ("sass", ["hmma"], {"brain", "half"}),
        ("sass", ["DMUL"], {"calls"}),
        ("sass", ["STG.E", "BAR"], {"bounded"}),
        ("sass", ["MMA"], set()),
        ("ptx", ["mma*bf16*"], {"brain"}),
        ("ptx", ["mul.f64"], {"calls"}),
    ],
)
def test_uses_keeps_the_kernels_with_such_an_opcode(capsys, level, globs, wanted):
    assert set(listed(capsys, built(level), *(f"--uses={glob}" for glob in globs))) == wanted


@pytest.mark.parametrize("level", ["sass", "ptx"])
def test_launch_bounds_and_sizes_are_as_declared(capsys, level):
    module, rows = warplift.load(built(level)), listed(capsys, built(level))
    bounded, plain = module["bounded"], module["brain"]
    assert (bounded.max_threads, bounded.cluster, bounded.shared_bytes) == (96, (2, 3, 1), 384)
    assert (plain.max_threads, plain.cluster, plain.block) == (None, None, None)
    assert (plain.shared_bytes, plain.parameter_bytes) == (0, 12)
    assert (rows["bounded"]["max_threads"], rows["bounded"]["cluster"]) == (96, [2, 3, 1])
    assert (plain.registers is None) == (level == "ptx")
    main(["ls", str(built(level)), "-k", "bounded"])
    assert capsys.readouterr().out.split()[-4:] == ["96", "2x3x1", "sm_90", "bounded"]
