"""Structuring and integer arithmetic. The host runs the C++, and traps on any overflow."""

import os
import random
import re
import subprocess

import numpy as np
import pytest

import warplift
from tests.support.toolchain import build
from tests.targets.cuda_cpp.random_flow import EDGES, LONGS, WORDS, Program
from warplift.errors import UnsupportedError
from warplift.targets.cuda_cpp import gotos

PTX_HEAD = ".version 8.0\n.target sm_90\n.address_size 64\n"
SIZE = 8 + WORDS + 2 * LONGS
HOST_HEAD = """
#include <climits>
#include <cstdio>
#include <cstdlib>
#define __global__
#define __device__
#define __forceinline__ inline
#define __trap abort
#define llmin min<long long>
#define llmax max<long long>
#define ullmin min<unsigned long long>
#define ullmax max<unsigned long long>
struct uint2 { unsigned x, y; };
uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> void run(void (*kernel)(T*)) {
  alignas(8) unsigned words[SIZE];
  for (int n = 0; n < RUNS && fread(words, sizeof words, 1, stdin); n++) {
    kernel((T*)words);
    fwrite(words, sizeof words, 1, stdout);
  }
}
"""
RUNS = 40
FIRST, COUNT = map(int, os.environ.get("WARPLIFT_FLOW_SEEDS", "0,16").split(","))  # set it for more
FLAGS = ["-std=c++17", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]


def decompiled(ptx):
    return warplift.load((PTX_HEAD + ptx).encode()).cuda()


def check(programs):
    text = decompiled("".join(program.ptx() for program in programs))
    calls = "".join(f"run({program.name});" for program in programs)
    source = f"enum {{ SIZE = {SIZE}, RUNS = {RUNS} }};{HOST_HEAD}{text}int main() {{ {calls} }}"
    pick = random.Random(0).choice
    inputs = [[pick([pick(EDGES), pick(range(2**32))]) for _ in range(SIZE)] for _ in range(RUNS)]
    given = np.array(inputs * len(programs), np.uint32).tobytes()
    command = [build(source, ".cpp", ["g++", *FLAGS], ".exe")]
    done = subprocess.run(command, input=given, capture_output=True, timeout=60)
    results = np.frombuffer(done.stdout, np.uint32).reshape(-1, SIZE).tolist()
    assert done.returncode == 0, "undefined behaviour"
    for number, program in enumerate(programs):
        expected = [program.run(words) for words in inputs]
        assert results[number * RUNS : (number + 1) * RUNS] == expected, program.name
    return text


def test_random_graphs_keep_their_results_and_never_overflow():
    text = check([Program(seed, 4 + seed % 5 * 5) for seed in range(FIRST, FIRST + COUNT)])
    assert all(word in text for word in ("switch (", "while (", "&&", " ? ", "else"))


def test_gotos_are_still_correct_cpp(monkeypatch):
    monkeypatch.setattr(gotos, "DEEPEST", 1)
    monkeypatch.setattr(gotos, "_MOST_FLAG_TESTS", 0)
    assert "goto " in check([Program(seed, 12) for seed in range(FIRST, FIRST + COUNT // 3)])


def kernel(*lines):
    head = ".visible .entry k(.param .u64 p) { .reg .pred %p; .reg .b32 %x, %y; .reg .b64 %a;"
    start = "ld.param.u64 %a, [p]; ld.global.u32 %x, [%a]; mov.b32 %y, 0;"
    return "\n".join([head, start, *lines, "done: st.global.u32 [%a+4], %y; ret; }"])


def deepest(text):
    return max(len(margin) for margin in re.findall(r"(?m)^ *", text)) // 2


def test_a_long_series_of_early_exits_stays_flat():
    step = "setp.eq.u32 %p, %x, {0}; @%p bra done; st.global.u32 [%a+{1}], %x; mov.b32 %y, {0};"
    text = decompiled(kernel(*(step.format(n * n, 8 + 4 * n * n) for n in range(340))))
    assert "goto" not in text and deepest(text) <= 3


def test_deeply_nested_branches_need_no_recursion():
    opening = [f"setp.eq.u32 %p, %x, {n * n}; @%p bra L{n};" for n in range(340)]
    closing = [f"L{n}: st.global.u32 [%a+{8 + 4 * n * n}], %x;" for n in reversed(range(340))]
    assert deepest(decompiled(kernel(*opening, *closing))) < 120


def test_a_long_chain_of_values_is_cut_into_lines():
    steps = (f"mad.lo.u32 %y, %y, %x, {n * n}; xor.b32 %y, %y, %x;" for n in range(350))
    assert max(map(len, decompiled(kernel(*steps)).splitlines())) <= 100


def test_loops_that_nest_too_deep_are_refused():
    opening = [f"L{n}: st.volatile.global.u32 [%a], {n};" for n in range(50)]
    ending = "ld.volatile.global.u32 %x, [%a]; setp.eq.u32 %p, %x, 0; @%p bra L{};"
    with pytest.raises(UnsupportedError, match="k: loops are nested more than 48 deep"):
        decompiled(kernel(*opening, *map(ending.format, reversed(range(50)))))
