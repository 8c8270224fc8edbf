"""Small launches run in quickly compiled code, and whatever takes long in optimised code."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.support.toolchain import cubin
from warplift.runtime.cpu import launcher, tiers
from warplift.targets.cpu import host

pytestmark = pytest.mark.skipif(host.host().family != "x86_64", reason="it has no quick code")

SOURCE = """
extern "C" __global__ void count(unsigned *out) {
  #pragma unroll 1
  for (int i = 0; i <= blockIdx.x; i++) atomicAdd(&out[blockIdx.x * blockDim.x + threadIdx.x], 1);
}
// The lanes are apart, in nested loops, when they wait for `go` halfway through their sums.
extern "C" __global__ void nested(unsigned *out, volatile int *go, int rounds) {
  unsigned x = threadIdx.x;
  for (int i = 0; i < rounds; i++) {
    #pragma unroll 1
    for (int j = 0; j < threadIdx.x % 5; j++) {
      x = x * 3 + j;
      while (i == rounds / 2 && j == 2 && !*go) {}
    }
    x ^= i;
  }
  out[threadIdx.x] = x;
}
// Each block waits for the one after it.
extern "C" __global__ void relay(volatile int *counts) {
  while (!counts[blockIdx.x + 1]) {}
  counts[blockIdx.x] = counts[blockIdx.x + 1] + 1;
}
extern "C" __global__ void long_sum(unsigned *out, int rounds) {
  unsigned x = threadIdx.x;
  #pragma unroll 1
  for (int i = 0; i < rounds; i++) {
    #pragma unroll 1
    for (int j = 0; j < threadIdx.x % 3; j++) x += 2 * i + j;
  }
  out[threadIdx.x] = x;
}
"""


@pytest.fixture
def compiled(monkeypatch):
    """The kinds of code that are asked for, in order. None is in the cache."""
    kinds, compile = [], host._compiled

    def watched(how, text):
        takes_over = "define i1 @run_blocks" in text
        code = compile(how, text)
        kinds.append("takeover" if takes_over else how.__name__.removeprefix("compile_"))
        return code

    monkeypatch.setattr(host, "_compiled", watched)
    monkeypatch.setattr(tiers, "cached_object_code", lambda _: None)
    monkeypatch.setattr(launcher, "_HOT_SECONDS", 60)
    monkeypatch.setattr(launcher, "_STUCK_SECONDS", 60)
    monkeypatch.delenv("WARPLIFT_OPTIMISE", raising=False)
    return kinds


def kernel(name):
    return warplift.load(cubin(SOURCE))[name]


def check_count(count, blocks):
    count.launch(blocks, 32, out := np.zeros((blocks, 32), np.uint32))
    assert (out == 1 + np.arange(blocks)[:, None]).all()


def test_a_large_launch_is_optimised_first(compiled):
    check_count(kernel("count"), 2000)
    assert compiled == ["for_cpu"]
    check_count(count := kernel("count"), 700)
    assert compiled[1:] == ["quickly"]
    check_count(count, 2000)
    assert compiled[2:] == ["for_cpu"]


def test_a_slow_launch_changes_code_between_blocks(compiled, monkeypatch):
    monkeypatch.setattr(launcher, "_HOT_SECONDS", 1e-9)
    check_count(kernel("count"), 700)
    assert compiled == ["quickly", "for_cpu"]


def test_a_slow_launch_that_is_over_leaves_optimising_to_the_next(compiled, monkeypatch):
    monkeypatch.setattr(launcher, "_HOT_SECONDS", 1e-9)
    check_count(count := kernel("count"), 1)
    assert compiled == ["quickly"]
    check_count(count, 1)
    assert compiled == ["quickly", "for_cpu"]


def test_blocks_that_wait_for_each_other_run_in_quick_code(compiled):
    counts = np.int32([0] * 9 + [1])
    kernel("relay").launch(9, 1, counts, timeout=20)
    assert counts.tolist() == list(range(10, 0, -1))
    assert compiled == ["quickly"]


def test_many_short_launches_are_optimised_in_the_background(compiled):
    count, deadline = kernel("count"), time.monotonic() + 60
    while len(compiled) < 2 and time.monotonic() < deadline:
        check_count(count, 2)
    check_count(count, 2)
    assert compiled == ["quickly", "for_cpu"]


def test_a_warp_changes_code_in_the_middle_of_its_loops(compiled, monkeypatch):
    monkeypatch.setattr(launcher, "_STUCK_SECONDS", 0.05)
    go, hand_over = np.zeros(1, np.int32), launcher.LaunchMemory.hand_over

    def then_go(memory, takeover):
        hand_over(memory, takeover)
        go[0] = 1

    monkeypatch.setattr(launcher.LaunchMemory, "hand_over", then_go)
    kernel("nested").launch(1, 64, out := np.zeros(64, np.uint32), go, 6, timeout=60)
    x = np.arange(64, dtype=np.uint32)
    for i in range(6):
        for j in range(4):
            x = np.where(j < np.arange(64) % 5, x * 3 + j, x)
        x ^= i
    assert_array_equal(out, x)
    assert compiled == ["quickly", "takeover"]


def test_a_warp_in_lockstep_does_too(compiled, monkeypatch):
    monkeypatch.setattr(launcher, "_STUCK_SECONDS", 0)
    monkeypatch.setattr(tiers, "_WORTH_OPTIMISING", np.inf)  # or that could run into the next test
    code, n = kernel("long_sum"), 3_000_000
    code.launch(1, 32, out := np.zeros(32, np.uint32), n)  # which may end before it can change
    code.launch(1, 32, again := np.zeros(32, np.uint32), n)
    expected = [(t + t % 3 * n * (n - 1) + t % 3 // 2 * n) % 2**32 for t in range(32)]
    assert out.tolist() == again.tolist() == expected
    assert compiled[:2] == ["quickly", "takeover"]


def test_the_choice_can_be_forced(compiled, monkeypatch):
    monkeypatch.setenv("WARPLIFT_OPTIMISE", "always")
    check_count(kernel("count"), 1)
    monkeypatch.setenv("WARPLIFT_OPTIMISE", "never")
    check_count(kernel("count"), 2000)
    assert compiled == ["for_cpu", "quickly"]
    monkeypatch.setenv("WARPLIFT_OPTIMISE", "soon")
    with pytest.raises(warplift.InputError, match="WARPLIFT_OPTIMISE is 'soon'"):
        check_count(kernel("count"), 1)
