"""`warplift diff`, on builds whose sources say what differs."""

import json

import pytest

from tests.frontends.ptx.texts import ptx, saved
from tests.support.toolchain import CUDA, build, nvcc, ptxas
from warplift.api.unit import Unit
from warplift.cli import main
from warplift.compare.diff.texts import _with_names_of

SOURCE = """
#include <cstdio>
#define KERNEL extern "C" __global__ void
#define T threadIdx.x
#if NEW
__constant__ int earlier[5] = {9, 9, 9, 9, 9};
__device__ int also_earlier[3] = {1, 1, 1};
KERNEL added(int *p) { p[T] = earlier[T] + also_earlier[T]; printf("added %d", *p); }
#else
KERNEL removed(int *p) { p[T] = 1; }
#endif
__constant__ int weights[4] = {1, 2, 3, 4}, other_weights[4] = {1, 2, 3, 4 + NEW};
__device__ int table[4] = {5, 6, 7, 8}, other_table[4] = {5, 6, 7, 8 + NEW};
__device__ __noinline__ int helper(int x) { return x * x + 11 + NEW; }

KERNEL same_code(float *p) { p[T] *= 3; }
KERNEL same_constants(int *p) { p[T] = weights[1] * p[T] + weights[3]; }
KERNEL same_table(int *p) { p[T] = table[T % 4]; }
KERNEL same_text(int *p) { printf("%d\\n", *p); }
namespace { __global__ void same_private(int *p) { *p += 2; } }
void keep() { same_private<<<1, 1>>>(nullptr); }

KERNEL changed_number(float *p, int n) { if (T < n) p[T] = p[T] * (NEW ? 2.5f : 1.5f); }
KERNEL changed_test(int *p, int n) { if (NEW ? p[T] <= n : p[T] < n) p[T] = 0; }
KERNEL changed_operands(int *p, int *q) { p[T] = NEW ? p[T] - q[T] : q[T] - p[T]; }
KERNEL changed_constants(int *p) { p[T] = other_weights[T % 4]; }
KERNEL changed_table(int *p) { p[T] = other_table[T % 4]; }
KERNEL changed_callee(int *p) { p[T] = helper(p[T]); }
KERNEL changed_text() { printf(NEW ? "new" : "old"); }
KERNEL __launch_bounds__(NEW ? 64 : 128) changed_bound(int *p) { *p = 1; }
KERNEL changed_order(int *p, int *q) {
  if (NEW) *p = 1, *q = 2;
  else *q = 2, *p = 1;
}
KERNEL changed_shared(int *p) {
  __shared__ int s[NEW ? 64 : 32];
  s[T] = p[T];
  __syncthreads();
  p[T] = s[T ^ 1];
}
"""
# Enough live values and independent loads for a limit on registers to change the schedule.
PRESSED = """
extern "C" __global__ void pressed(const float *in, float *out, int n, long d) {
  float sums[24] = {};
  for (int k = 0; k < n; k++)
#pragma unroll
    for (int j = 0; j < 24; j++) sums[j] += in[k * 24 + j] * in[threadIdx.x + k + j];
#pragma unroll
  for (int j = 0; j < 24; j++) out[threadIdx.x * 24 + j] = sums[j] + (n + d) / (d - threadIdx.x);
}
"""


def library(new, level="sass"):
    text = ptx(f"#define NEW {new}\n{SOURCE}", 90)
    return ptxas(text) if level == "sass" else saved(text)


@pytest.fixture
def diff(capsys):
    def call(*words):
        status = main(["diff", *map(str, words), "-j", "1"])
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def no_lifting(monkeypatch):
    monkeypatch.setattr(Unit, "lift", lambda _, name, *rest: pytest.fail(f"{name} was lifted"))
    monkeypatch.setenv("WARPLIFT_NO_CACHE", "1")


def names(out):
    found = json.loads(out)
    lists = ("same", "changed", "added", "removed")
    return {key: sorted(entry["demangled"] for entry in found[key]) for key in lists}


@pytest.mark.parametrize("level", ["sass", "ptx"])
def test_each_kernel_is_listed_as_its_name_says(diff, level):
    status, out, _ = diff(library(0, level), library(1, level), "--json")
    lists = names(out)
    assert status == 1
    assert {key: len(found) for key, found in lists.items()} == {
        "same": 5, "changed": 10, "added": 1, "removed": 1,
    }  # fmt: skip
    assert [name for key, found in lists.items() for name in found if key not in name] == []


def test_a_change_is_shown_as_cpp_with_its_sizes(diff):
    out = diff(library(0), library(1), "-k", "changed_number")[1]
    removed, added = ([x for x in out.splitlines() if x[:2] == sign + " "] for sign in "-+")
    assert len(removed) == len(added) == 1
    assert removed[0][1:].replace("1.5f", "2.5f") == added[0][1:]
    assert "shared memory 128 -> 256" in diff(library(0), library(1), "-k", "changed_shared")[1]


@pytest.mark.parametrize("level", ["sass", "ptx"])
@pytest.mark.usefixtures("no_lifting")
def test_equal_bytes_are_not_lifted(diff, level):
    status, out, _ = diff(library(0, level), library(0, level))
    assert (status, out) == (0, "16 same, 0 changed, 0 added, 0 removed (sm_90)\n")
    assert diff(library(0, level), library(1, level), "-k", "same_code")[0] == 0


def test_one_more_variable_does_not_change_the_names_of_the_rest():
    old = "void k() {\n  int v1 = f();\n  int v2 = g(v1, v1);\n  h(v2, v2);\n}"
    new = "void k() {\n  int v1 = e();\n  int v2 = f();\n  int v3 = g(v2, v2);\n  h(v3, v3);\n}"
    assert _with_names_of(old, new) == old.replace("{", "{\n  int v3 = e();")


def test_registers_and_scheduling_are_ignored(diff):
    command = [CUDA / "bin" / "ptxas", "-arch", "sm_90", "-maxrregcount", 40]
    free, pressed = ptxas(ptx(PRESSED, 90)), build(ptx(PRESSED, 90), ".ptx", command, ".cubin")
    status, out, _ = diff(free, pressed, "--json")
    (entry,) = json.loads(out)["same"]
    assert status == 0
    assert entry["old"]["registers"] > entry["new"]["registers"] == 40


def test_the_newest_architecture_that_both_have_is_taken(diff):
    def fatbin(*archs):
        targets = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs]
        source = "__global__ void k(int *p) {\n#ifdef __CUDA_ARCH__\n*p = __CUDA_ARCH__;\n#endif\n}"
        return nvcc(source, *targets, "-fatbin", suffix=".fatbin")

    assert diff(fatbin(80), fatbin(80, 90))[:2] == (
        0, "1 same, 0 changed, 0 added, 0 removed (sm_80)\n",
    )  # fmt: skip
    status, _, err = diff(fatbin(80), fatbin(80, 90), "--arch", "sm_90")
    assert status == 2
    assert "has no code for sm_90" in err


def test_a_refused_kernel_is_shown_as_instructions(diff, tmp_path):
    text = """.version 8.5 .target sm_90 .address_size 64
    .entry k(.param .u64 p) { .reg .b32 r; .reg .b64 a; ld.param.u64 a, [p];
      mov.u32 r, %aggr_smem_size; st.global.u32 [a + OFFSET], r; }"""
    status, out, _ = diff(*(ptxas(text.replace("OFFSET", offset)) for offset in ("4", "8")))
    assert status == 1
    assert "refused" in out
    assert [line[0] for line in out.splitlines() if "STG" in line] == ["-", "+"]


def test_a_glob_that_neither_file_matches_is_an_error(diff):
    status, _, err = diff(library(0), library(1), "-k", "absent")
    assert status == 2
    assert "matches 'absent'" in err
